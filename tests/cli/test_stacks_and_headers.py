from pathlib import Path

import numpy as np
import pandas as pd
import SimpleITK as sitk
from scanner_files import save_ultrasonix

import napari_mixtures as nm


def test_a_folder_is_many_images_unless_it_is_asked_to_be_a_stack(run, save):
    planes = [save(f"scan/s{i}.tif", seed=i) for i in (8, 9, 10)]
    run("segment scan -o each")
    assert len(list(Path("each").glob("*.zarr"))) == 3
    for inputs, output in (("scan", "named"), (".", "found")):
        run(f"segment {inputs} --stack --spacing z=2 -o {output}")
        (made,) = Path(output).glob("scan*.zarr")
        np.testing.assert_array_equal(nm.read(made).data, planes)
        table = pd.read_csv(next(Path(output).glob("*.csv")))
        assert table.filter(like="volume").sum().item() == 3 * 30 * 48 * 0.5 * 0.5 * 2
    save("scan/s9.tif", seed=1)
    assert "changed" in run("segment scan --stack --spacing z=2 -o named", code=1).output


def test_a_header_stands_for_its_data_file(run, save):
    Path("in").mkdir()
    sitk.WriteImage(sitk.GetImageFromArray(save("a.tif")), "in/a.mhd")
    assert "the data of a.mhd" in run("segment in -o out").output
    save("a.tif", seed=1).tofile("in/a.raw")
    assert "changed" in run("segment in -o out", code=1).output


def test_rf_files_bring_their_own_sampling_rates(run):
    Path("rf").mkdir()
    rf = np.random.default_rng(0).normal(0, 500, (2, 16, 400))
    for mhz in (20, 40):
        save_ultrasonix(Path(f"rf/{mhz}.rf"), rf, sampling=mhz * 10**6)
    run("bmode rf --pitch-mm 0.3 --pixel-mm 0.1 -o out")
    depths = [nm.read(path).size("y") for path in sorted(Path("out").glob("*.zarr"))]
    assert depths == [154, 77]

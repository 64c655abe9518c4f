"""A batch accounts for every file that it was given."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pydicom
import pytest
from phantoms import noisy, regions
from PIL import Image

IMAGE = noisy(regions((30, 40))).clip(1, 254).astype(np.uint8)


def dicom(path, depth=0, series="1.2.3", orientation=(1, 0, 0, 0, 1, 0)):
    header = pydicom.Dataset()
    header.SOPClassUID, header.SeriesInstanceUID = pydicom.uid.MRImageStorage, series
    header.set_pixel_data(IMAGE, "MONOCHROME2", 8)
    header.ImagePositionPatient, header.ImageOrientationPatient = [0, 0, depth], list(orientation)
    header.PixelSpacing = [0.5, 0.5]
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    header.save_as(path, enforce_file_format=True)


def outputs(folder="out"):
    return sorted(path.name.split("_segmented")[0] for path in Path(folder).glob("*_segmented*"))


def skipped(result):
    lines = (
        line.removeprefix("Skipped ") for line in result.stdout.splitlines() if ": it " in line
    )
    return {Path(name).as_posix(): why for name, why in (line.split(": ") for line in lines)}


def test_three_tiffs_and_a_dicom_file_give_four_outputs(run, save):
    for name in "abc":
        save(f"in/{name}.tif")
    dicom("in/d.dcm")
    assert run("segment in -o out").stdout.splitlines()[-1] == "Done: 4."
    assert outputs() == list("abcd")


@pytest.mark.parametrize("given", ["study/series", "study"])
def test_a_series_stays_whole_and_what_lies_beside_it_is_done_or_named(run, save, given):
    for depth in range(3):
        dicom(f"study/series/IM{depth}", depth)
    dicom("study/series/scout.dcm", series="1.2.4", orientation=(0, 1, 0, 0, 0, -1))
    save("study/series/photo.tif")
    Path("study/series/notes.txt").write_text("notes")
    reasons = skipped(run(f"segment {given} -o out"))
    assert outputs() == ["photo", "series"]
    assert sorted(reasons) == ["study/series/notes.txt", "study/series/scout.dcm"]
    assert "no part of" in reasons["study/series/scout.dcm"]
    assert pd.read_csv("out/measurements.csv")["volume_mm3"].sum() == 3 * IMAGE.size / 4


@pytest.mark.parametrize("line", ["segment in -o out", "despeckle in -o out", "compare in"])
def test_every_file_of_a_folder_is_named(run, save, line):
    np.save("in_mask.npy", save("in/a.tif") > 0)
    Path("in_mask.npy").rename("in/mask.npy")
    save("in/deeper/b.tif"), save("in/.hidden.tif")
    Path("in/c.oib").write_bytes(b"an unknown format")
    Path("in/empty.png").touch()
    Path("in/gone.tif").symlink_to("nowhere")
    Path("in/twin.tif").symlink_to("a.tif")
    result = run(f"{line} --mask in/mask.npy --padding none", 1)
    passed = [".hidden.tif", "c.oib", "deeper", "mask.npy", "twin.tif"]
    assert sorted(skipped(result)) == [f"in/{name}" for name in passed]
    empty, gone = result.stderr.splitlines()
    assert "empty.png" in empty
    assert "gone.tif" in gone
    assert result.stdout.splitlines()[-1] == "Done: 1. Failed: 2. Skipped: 5."


def test_a_subfolder_that_is_named_too_is_not_called_skipped(run, save):
    save("in/a.tif"), save("in/deeper/b.tif")
    assert not skipped(run("segment in in/deeper -o out"))
    assert outputs() == ["a", "b"]


def test_outputs_among_the_slices_do_not_change_the_input(run):
    for depth in range(3):
        dicom(f"series/{depth}.dcm", depth)
    run("segment series -o series")
    assert "Finished earlier: 1." in run("segment series -o series").stdout


def test_an_output_that_is_named_alone_is_an_input(run, save):
    save("a.tif")
    run("despeckle a.tif -o out")
    run("despeckle out/a_despeckled.ome.zarr -o out")
    assert Path("out/a_despeckled_despeckled.ome.zarr").exists()


@pytest.mark.skipif(sys.platform != "linux", reason="Other systems refuse such names.")
@pytest.mark.parametrize("kind", ["zarr", "tif", "nii"])
def test_names_that_are_not_utf8(run, save, kind):
    save(os.fsdecode(b"d\xe9j\xe0/caf\xe9.tif")), save("plain.tif")
    run(f"segment d* -o out --format {kind}")
    run(f"segment plain.tif -o out --format {kind}")
    assert outputs() == ["caf%E9", "plain"]
    files = pd.read_csv("out/measurements.csv")["file"]
    assert files.tolist() == ["d%E9j%E0/caf%E9.tif"] * 3 + ["plain.tif"] * 3
    run(f"compare d* -o {kind}.csv --components 1")
    assert set(pd.read_csv(f"{kind}.csv")["file"]) == {files[0]}


def test_a_japanese_name_on_a_western_console(tmp_path):
    Image.fromarray(IMAGE).save(tmp_path / "細胞.png")
    (tmp_path / "壊.png").write_text("no picture")
    command = [sys.executable, "-m", "napari_mixtures", "segment", ".", "-o", "out"]
    env = os.environ | {"PYTHONIOENCODING": "cp1252"}
    result = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True)
    assert result.stdout.splitlines()[-1] == b"Done: 1. Failed: 1."
    assert rb"\u58ca.png" in result.stderr
    assert pd.read_csv(tmp_path / "out/measurements.csv")["file"].tolist() == ["細胞.png"] * 3

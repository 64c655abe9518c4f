from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from echoes import PROBE, rf_lines
from phantoms import disc, speckled

import napari_mixtures as nm


def envelope(name, seed=0):
    image = speckled(1 + disc(96, 30), (20, 60), 0.7, seed)
    Path(name).parent.mkdir(exist_ok=True)
    np.save(name, image)
    return image


def test_a_folder_gets_every_map_and_one_table(run):
    image, labels = envelope("in/a.npy"), 1 + disc(96, 30)
    envelope("in/b.npy", 1)
    np.save("in/grey.npy", nm.log_compress(image))
    np.save("labels.npy", labels)
    line = "maps in -o out --regions labels.npy --window 8"
    assert "--dynamic-range-db" in run(line, 1).output.replace("\n", "")
    expected = nm.envelope_maps(image, window=8)
    for name, values in expected.maps.items():
        item = None if name == "nakagami_m" else f"maps/{name}"
        assert np.array_equal(nm.read("out/a_maps.ome.zarr", item=item).data.compute(), values)
    table = pd.read_csv("out/maps_regions.csv")
    assert table["output"].unique().tolist() == ["a_maps.ome.zarr", "b_maps.ome.zarr"]
    assert table["low"][:12].tolist() == pytest.approx(expected.regions(labels)["low"].tolist())
    run(line, 1)
    assert pd.read_csv("out/maps_regions.csv").equals(table)


def test_other_runs_rows_and_the_users_notes_are_kept(run):
    envelope("a.npy"), envelope("b.npy", 1)
    run("maps a.npy -o out --no-tissues --grain 2,2")
    run("maps b.npy -o out --format tif")
    table = pd.read_csv("out/maps_regions.csv")
    assert table["file"].unique().tolist() == ["a.npy", "b.npy"]
    table.assign(note="mine").to_csv("out/maps_regions.csv", index=False)
    run("maps b.npy -o out --format tif")
    run("maps b.npy -o out --format tif --window 6 --overwrite")
    assert pd.read_csv("out/maps_regions.csv")["note"].tolist() == ["mine"] * 12
    assert "--window" in run("maps a.npy -o other --window 0", 2).output


def test_spectra_against_a_phantom(run):
    rf, phantom = (rf_lines(lines=24, samples=768, seed=seed) for seed in (0, 1))
    np.save("a.npy", rf), np.save("phantom.npy", phantom)
    line = "spectra a.npy -o a.zarr --sampling-mhz 40 --pitch-mm 0.3 --phantom phantom.npy"
    assert "--phantom-attenuation" in run(line, 2).output
    run(f"{line} --phantom-attenuation 0.5")
    expected = nm.spectral_maps(rf, phantom=phantom, phantom_attenuation=0.5, **PROBE)
    written = nm.read("a.zarr", item="maps/attenuation")
    np.testing.assert_array_equal(written.data.compute(), expected.attenuation)
    assert written.spacing == pytest.approx(expected.scan.spacing)
    assert pd.read_csv("a_regions.csv")["value"].tolist() == pytest.approx(expected.table["value"])

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import napari_mixtures as nm
from napari_mixtures.samples.ivus import beating_pullback, pullback


@pytest.fixture(scope="module")
def first_run(run_here, tmp_path_factory):
    """The folder and printed output of a run on two pullbacks and a broken file."""
    root = tmp_path_factory.mktemp("vessel")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(root)
        for seed, name in enumerate(["a", "=b"]):
            nm.write(pullback(frames=3, size=96, seed=seed).scan, f"in/{name}.tif")
        Path("in/broken.tif").write_text("no image")
        printed = run_here("vessel in -o out", code=1).output
        Path("in/broken.tif").unlink()
    return root, printed


@pytest.fixture
def folder(run, first_run):
    """The two pullbacks, in `in`."""
    shutil.copytree(first_run[0] / "in", "in")


@pytest.fixture
def traced(folder, first_run):
    """Their results, in `out`. Gives what the run printed."""
    shutil.copytree(first_run[0] / "out", "out")
    return first_run[1]


def test_a_folder_gets_labels_reports_and_one_table(traced):
    assert "broken.tif" in traced
    vessel = nm.trace_vessel(nm.read("in/a.tif"))
    np.testing.assert_array_equal(nm.read("out/a_vessel.ome.zarr").data, vessel.labels)
    pd.testing.assert_frame_equal(pd.read_csv("out/a_vessel_frames.csv"), vessel.table)
    lesions = pd.read_csv("out/lesions.csv")
    assert lesions["report"].tolist() == ["'=b_vessel.html", "a_vessel.html"]
    assert lesions["minimum_lumen_area_mm2"][1] == pytest.approx(vessel.minimum_lumen_area)


def test_a_rerun_keeps_what_the_user_added_and_takes_up_drawn_contours(run, traced):
    pd.read_csv("out/lesions.csv").assign(note="seen").to_csv("out/lesions.csv", index=False)
    Path("out/a_vessel.html").unlink()
    Path("out/a_vessel_frames.csv").write_text("mine")
    assert "finished earlier" in run("vessel in -o out").output
    assert Path("out/a_vessel.html").exists()
    assert Path("out/a_vessel_frames.csv").read_text() == "mine"

    square = [(40, 48), (48, 56), (56, 48), (48, 40)]
    nm.Contours.of({"lumen": {2: square}}).save("a.json")
    assert "--overwrite" in run("vessel in -o out --contours {name}.json", code=1).output
    run("vessel in -o out --contours {name}.json --overwrite")
    lesions = pd.read_csv("out/lesions.csv")
    assert lesions["note"].tolist() == ["seen", "seen"]
    assert lesions["minimum_lumen_area_mm2"][1] == pytest.approx(np.pi * (8 / 12) ** 2, rel=0.05)
    assert "names no file" in run("vessel in -o out --contours {name}.jsn", code=2).output


def test_gating_and_a_typed_scale(run, folder):
    sample = beating_pullback(frames=40, size=64, heart_rates=(140, 150), swing_mm=0.8)
    np.save("run.npy", sample.scan.data.compute())
    typed = "--axes tyx --spacing 0.1,0.1 --unit mm --frame-rate 30 --pullback-speed 0.5"
    run(f"vessel run.npy -o out --gate {typed}")
    table = pd.read_csv("out/run_vessel_frames.csv")
    assert table["frame"].tolist() == nm.gate(sample.scan).tolist()
    np.testing.assert_allclose(table["distance_mm"], table["frame"] / 60)
    assert "No heartbeat" in run("vessel in/a.tif -o out --gate", code=1).output


def test_other_files_in_the_folder_are_not_replaced(run, folder):
    Path("out").mkdir()
    for code, name in enumerate(("a_vessel.html", "lesions.csv"), 1):
        Path("out", name).write_text("mine")
        assert name in run("vessel in/a.tif -o out", code).output
        assert Path("out", name).read_text() == "mine"


def test_two_patients_pullbacks_of_one_name_never_share_contours_or_a_mask(run):
    for seed, patient in enumerate(["p1", "p2"]):
        nm.write(pullback(frames=2, size=96, seed=seed).scan, f"{patient}/lad.ome.tif")
    drawn = nm.Contours.of({"lumen": {1: [(40, 48), (48, 56), (56, 48), (48, 40)]}})
    drawn.save("lad.contours.json"), drawn.save("p1/lad.contours.json")
    for option in ("--contours {name}.contours.json", "--mask {name}.npy"):
        assert "{folder}/{name}" in run(f"vessel p1 p2 -o out {option}", code=2).output
    run("vessel p1 p2 -o out --contours {folder}/{name}.contours.json")
    for patient, borders in (("p1", 1), ("p2", 0)):
        assert pd.read_csv(f"out/{patient}_lad_vessel_frames.csv")["drawn"].sum() == borders
        assert f"report: {patient}_lad" in Path(f"out/{patient}_lad_vessel.html").read_text("utf-8")


def test_numbered_pictures_are_one_pullback_under_one_mask(run):
    film, mask = pullback(frames=3, size=64).scan.data.astype(np.uint8), np.ones((64, 64), np.uint8)
    mask[:, :8] = 0
    Path("lad").mkdir()
    for number, frame in enumerate(film):
        Image.fromarray(frame).save(f"lad/{number}.png")
    Image.fromarray(mask).save("mask.png")
    run("vessel lad --stack --mask mask.png -o out")
    expected = nm.trace_vessel(film, mask=mask).labels
    np.testing.assert_array_equal(nm.read("out/lad_vessel.ome.zarr").data, expected)

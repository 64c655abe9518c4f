"""`segment --objects`: labels, one CSV of objects, and counts in the CSV of classes."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tifffile
import zarr

import napari_mixtures as nm

CSV = Path("out/objects.csv")
LINE = "segment in -o out --classes 2 --objects 2 --no-split"


@pytest.fixture(autouse=True)
def nuclei(tmp_path):
    """Two images, each with a touching pair. "b" has a small nucleus and one at the edge too."""
    y, x = np.mgrid[:40, :64]
    pair = [(20, 14, 8), (20, 28, 8)]
    (tmp_path / "in").mkdir()
    for name, discs in (("a", pair), ("b", [*pair, (10, 46, 5), (34, 58, 8)])):
        mask = np.any([np.hypot(y - i, x - j) < radius for i, j, radius in discs], axis=0)
        image = np.random.default_rng(0).normal(30 + 90 * mask, 4).astype("uint16")
        about = {"imagej": True, "resolution": (2, 2), "metadata": {"unit": "mm"}}
        tifffile.imwrite(tmp_path / "in" / f"{name}.tif", image, **about)


def counts():
    return pd.read_csv(CSV).dropna(subset="id").groupby("file").size().tolist()


@pytest.mark.parametrize("kind", ["zarr", "tif"])
def test_a_folder_gives_what_python_gives(run, kind):
    assert "objects: 4" in run(f"{LINE} --split --format {kind}").output
    expected = nm.find_objects(nm.segment(nm.read("in/b.tif"), classes=2), 2)
    np.testing.assert_array_equal(nm.read(f"out/b_objects.ome.{kind}").data, expected.labels)
    rows = pd.read_csv(CSV).iloc[2:, 2:].reset_index(drop=True)
    pd.testing.assert_frame_equal(rows, expected.table, check_dtype=False)
    classes = pd.read_csv("out/measurements.csv").query("id == 2")
    assert classes[["objects", "density_per_mm2"]].to_numpy().tolist() == [
        [2, 2 / 640],
        [4, 4 / 640],
    ]


def test_filters_and_one_file(run):
    run(
        "segment in/b.tif -o b.tif --classes 2 "
        "--objects all --split --clear-border --limits area=30:"
    )
    assert len(pd.read_csv("b_objects.csv")) == np.max(nm.read("b_objects.tif").data) == 2


def test_a_rerun_skips_what_is_finished_and_restores_lost_rows(run):
    run(LINE)
    before = CSV.read_bytes(), Path("out/measurements.csv").read_bytes()
    assert "Finished earlier: 2" in run(LINE).output
    pd.read_csv(CSV, dtype=str).drop(index=2).to_csv(CSV, index=False)
    assert "Done: 1. Finished earlier: 1" in run(LINE).output
    assert (CSV.read_bytes(), Path("out/measurements.csv").read_bytes()) == before
    assert "other settings" in run(f"{LINE} --split", 1).output
    assert counts() == [1, 3]
    run(f"{LINE} --split --overwrite")
    run(f"{LINE} --split --format tif")
    assert counts() == [2, 4]
    shutil.rmtree("out/a_objects.ome.zarr"), Path("out/a_objects.ome.tif").unlink()
    run("segment in/b.tif -o out --classes 2 --objects 2 --no-split --format tif --overwrite")
    assert counts() == [3]


def test_a_note_stays_with_its_object_and_not_with_its_number(run):
    run(LINE)
    table = pd.read_csv(CSV, dtype=str)
    table["area_checked"] = ["", "small", "clump", "=edge"]
    table.to_csv(CSV, index=False)
    run(f"{LINE} --split --overwrite")
    rows = pd.read_csv(CSV).dropna(subset="area_checked").set_index("area_checked")
    assert rows["id"].fillna(0).to_dict() == {"small": 1, "=edge": 4, "clump": 0}
    assert rows.loc["clump", "centre_y_mm"] == pytest.approx(10)
    assert counts() == [2, 4]


def test_counts_go_with_the_labels_that_they_were_of(run):
    run(LINE)
    run("segment in -o out --classes 3 --overwrite")
    assert "objects" not in pd.read_csv("out/measurements.csv")
    assert pd.read_csv(CSV).empty
    assert not list(Path("out").glob("*_objects.*"))


@pytest.mark.parametrize("kind", ["zarr", "tif", "nii"])
def test_objects_can_be_added_to_earlier_labels_unless_those_were_edited(run, kind):
    line = f"segment in -o out --classes 2 --format {kind}"
    run(line)
    written = next(Path("out").glob("a_segmented*"))
    labels = nm.read(written, item="labels" if kind == "zarr" else None)
    settings = nm.read_record(written)["settings"]
    edited = replace(labels, data=np.ones(labels.data.shape, "uint8"), levels=())
    if kind == "zarr":
        zarr.open_array(written / "labels/classes/0", mode="r+")[:] = 1
    else:
        nm.write(edited, written, settings=settings, overwrite=True)
    assert "has been edited" in run(f"{line} --objects 2", 1).output
    assert counts() == [4]


def test_without_classes_objects_are_counted_as_in_the_docks_and_labels_alone_get_three(run):
    run("segment in -o out --objects all")
    assert (counts(), len(pd.read_csv("out/measurements.csv"))) == ([2, 4], 4)
    run("segment in -o plain")
    assert len(pd.read_csv("plain/measurements.csv")) == 6


def test_outputs_beside_the_inputs_are_not_taken_for_inputs(run):
    for _ in range(2):
        run("segment in -o in --classes 2 --objects 2 --no-split --format tif")
    assert len(pd.read_csv("in/objects.csv")) == 4


def test_a_file_of_the_users_is_never_lost(run):
    CSV.parent.mkdir()
    CSV.write_text("mine\n1\n")
    assert "no table of ours" in run(LINE, 2).output
    run(f"{LINE} --overwrite")
    assert Path("out/objects_old1.csv").read_text() == "mine\n1\n"


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--split", "--split needs --objects"),
        ("--objects two", "whole numbers"),
        ("--objects 2 --size 4 --no-split", "needs --split"),
        ("--objects 2 --min-size big", "must be a number"),
        ("--objects 2 --limits area", "like solidity=0.8:1"),
    ],
)
def test_bad_options_are_refused_before_any_work(run, options, words):
    assert words in run(f"segment in -o out {options}", 2).output
    assert not Path("out").exists()


def test_a_model_counts_the_same_class_in_a_field_that_is_nearly_full(run):
    run("fit in -o model.json --classes 2")
    full = np.zeros((40, 64), bool)
    full[3:-3, 3:-3] = True
    image = np.random.default_rng(0).normal(30 + 90 * full, 4).astype("uint16")
    tifffile.imwrite("in/c.tif", image)
    run("segment in -o out --model model.json --objects all --no-split")
    assert set(pd.read_csv(CSV)["class_id"]) == {2}
    assert counts() == [1, 3, 1]

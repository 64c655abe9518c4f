"""The CSV over several runs: one row a file and class, and nothing of the user's lost."""

import csv
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from napari_mixtures.data import locking

CSV = Path("out/measurements.csv")
PLAIN_FIT = "--family gaussian --features values --no-partial-volume --no-illumination"
"""These tests are of tables, so the fit is spared its choices."""


@pytest.fixture
def run(run):
    return lambda line, code=0: run(f"{line} {PLAIN_FIT}", code)


def table():
    return pd.read_csv(CSV, dtype=str, keep_default_na=False)


def edit(change):
    change(table()).to_csv(CSV, index=False)


@pytest.mark.parametrize(
    "runs",
    [
        ["mon", "mon tue"],
        ["tue", "mon tue", "tue"],
        ["mon tue", "mon", "./tue/../tue/scan.tif"],
        ["mon", "mon tue --classes 3 --seed 1 --overwrite"],
        ["mon tue", "mon --format tif"],
    ],
)
def test_a_file_has_one_row_for_each_class_however_it_was_given(run, save, runs):
    save("mon/scan.tif", (20, 48)), save("tue/scan.tif", (30, 48))
    for line in runs:
        run(f"segment {line} -o out")
    rows = pd.read_csv(CSV).groupby(pd.read_csv(CSV)["file"].str.extract("(mon|tue)")[0])
    assert rows["pixels"].agg(["count", "sum"]).to_numpy().tolist() == [[3, 960], [3, 1440]]
    assert len(list(Path("out").glob("*.zarr"))) == 2


def test_a_changed_input_keeps_its_output(run, save):
    save("mon/scan.tif"), save("tue/scan.tif")
    run("segment mon -o out")
    save("mon/scan.tif", (20, 48))
    run("segment mon tue -o out --overwrite")
    assert set(table()["output"]) == {"scan_segmented.ome.zarr", "tue_scan_segmented.ome.zarr"}


USER_COLUMNS = {
    "animal": ["007", "NA", "1.50"],
    "twice": ["=E2*2", "-5", 'a "b",\nc'],
    "slice": ["12"] * 3,
    "time_s": ["60"] * 3,
    "area_cm2": ["1.2", "1.2", "1.2"],
    "mean_diameter": ["1", "2", "3"],
    "std_diameter": ["4", "5", "6"],
    "later": [""] * 3,
}


@pytest.mark.parametrize(
    "line", ["a.tif", "b.tif", "a.tif --seed 1 --overwrite --intensities", "a.tif --format tif"]
)
def test_the_users_columns_and_rows_stay_as_they_were_typed(run, save, line):
    save("a.tif"), save("b.tif")
    run("segment a.tif -o out")
    first = table().iloc[0].to_dict()
    rows = [
        {"file": "Checked on Monday"},
        {"file": "a.tif", "output": first["output"], "name": "Total", "pixels": "1440"},
        first | {"file": "c.tif", "output": "by hand"},
        first | {"file": "d.tif"},
        first | {"id": "9"},
    ]
    edit(lambda old: pd.concat([old.assign(**USER_COLUMNS), pd.DataFrame(rows)]))
    edit(lambda old: old[["animal", *old.columns.drop("animal")]])
    before = table()
    run(f"segment {line} -o out")
    after = table()[before.columns]
    assert len(after) == len(before) + 3 * (line == "b.tif")
    noted = after[after["animal"] != ""]
    assert noted[list(USER_COLUMNS)].to_dict("list") == USER_COLUMNS
    assert noted["pixels"].tolist() == ["480"] * 3
    assert all(row in after.to_dict("records") for row in before[3:].to_dict("records"))


def test_a_note_outlives_its_row_and_no_stale_number_does(run, save):
    save("a.tif"), save("b.tif")
    run("segment a.tif b.tif -o out --intensities")
    edit(lambda old: old.assign(note=["one", "", "three", "", "five", ""]))
    shutil.rmtree("out/b_segmented.ome.zarr")
    run("segment a.tif -o out --classes 2 --unit cm --overwrite --no-intensities")
    after = table()
    assert after[["file", "id", "note"]].to_numpy().tolist() == [
        ["a.tif", "1", "one"],
        ["a.tif", "2", ""],
        ["a.tif", "3", "three"],
        ["b.tif", "2", "five"],
    ]
    assert after["pixels"].tolist()[2:] == ["", ""]
    assert after.filter(regex="mm2|^area|mean|std").columns.tolist() == ["area_cm2"]
    run("segment a.tif b.tif -o out --overwrite")
    assert table()["note"].tolist() == ["one", "", "three", "", "five", ""]
    assert table()["pixels"].tolist() == ["480"] * 6


def test_the_users_cells_move_aside_when_a_run_first_writes_their_heading(run, save):
    save("a.tif")
    run("segment a.tif -o out")
    edit(lambda old: old.assign(objects=["by eye", "1", "7"], objects_user=["", "", "taken"]))
    for options in ("", "--seed 1"):
        run(f"segment a.tif -o out --classes 3 --objects 2 --no-split --overwrite {options}")
        assert table().filter(like="objects").to_dict("list") == {
            "objects": ["", "1", ""],
            "objects_user": ["by eye", "", "taken"],
            "objects_user_user": ["", "", "7"],
        }


def test_slices_and_frames_replace_one_another(run, save):
    save("a.tif", (2, 30, 48), "ZYX")
    for options, count in [("--per-slice", 6), ("", 3), ("--axes tyx", 6), ("", 3)]:
        run(f"segment a.tif -o out --overwrite {options}")
        assert len(table()) == count
    assert not {"frame", "slice", "depth_mm"} & set(table())


def test_cells_under_no_heading_or_a_repeated_one_stay(run, save):
    save("a.tif")
    run("segment a.tif -o out")
    header, first, *rest = CSV.read_text("utf-8-sig").splitlines()
    CSV.write_text("\n".join([f"{header},n,n", f"{first},1,2,3,4", *rest]))
    run("segment a.tif -o out --no-intensities")
    header, first, *_ = csv.reader(CSV.read_text("utf-8-sig").splitlines())
    assert (header[-4:], first[-4:]) == (["n", "n", "", ""], ["1", "2", "3", "4"])


@pytest.mark.parametrize("content", [b"file;output;note\n", b"file,output,note\n,,caf\xe9\n"])
def test_a_table_that_was_saved_otherwise_is_refused_or_set_aside(run, save, content):
    save("a.tif")
    CSV.parent.mkdir()
    CSV.write_bytes(content)
    assert "UTF-8" in run("segment a.tif -o out", 2).stderr
    run("segment a.tif -o out --overwrite")
    assert Path("out/measurements_old1.csv").read_bytes() == content
    assert len(table()) == 3


def test_jobs_that_end_together_keep_every_row(run, save):
    names = [f"{name}.tif" for name in "ab"]
    for name in names:
        save(name)
    run(f"segment {' '.join(names)} -o out")
    whole = CSV.read_bytes()
    CSV.unlink()
    # Each job dawdles between reading the table and writing it.
    script = (
        "import sys, time; from napari_mixtures.cli import app; from napari_mixtures.batch import "
        "csv_rows; w = csv_rows.write_rows; "
        "csv_rows.write_rows = lambda *a: (time.sleep(1), w(*a)); app(sys.argv[1:])"
    )
    line = [sys.executable, "-c", script, "segment", "-o", "out", *PLAIN_FIT.split()]
    jobs = [subprocess.Popen([*line, name]) for name in names]
    assert [job.wait() for job in jobs] == [0] * 2
    assert CSV.read_bytes() == whole
    assert len(list(Path("out").iterdir())) == 3


def test_a_killed_jobs_lock_is_taken_over(run, save, monkeypatch):
    save("a.tif")
    CSV.parent.mkdir()
    Path("out/.nm-measurements.csv.lock").write_text('["another machine", 1, "", ""]')
    monkeypatch.setattr(locking, "TIMEOUT_SECONDS", 0.1)
    run("segment a.tif -o out")
    assert len(table()) == 3
    assert not list(Path("out").glob(".*"))


def test_notes_find_their_rows_after_pandas_has_saved_ids_as_floats(run, save):
    save("a.tif")
    run("segment a.tif -o out")
    noted = pd.read_csv(CSV).assign(note=["x", "y", "z"])
    pd.concat([noted, pd.DataFrame({"file": ["Total"]})]).to_csv(CSV, index=False)
    run("segment a.tif -o out --seed 1 --overwrite")
    assert table()[["id", "note"]].to_numpy().tolist() == [
        ["1", "x"],
        ["2", "y"],
        ["3", "z"],
        ["", ""],
    ]

import inspect
import os
import signal
import subprocess
import sys
from dataclasses import fields
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import napari_mixtures as nm
from napari_mixtures.cli import commands, demo
from napari_mixtures.io.zarr import writer as ome_zarr_writer


def imported_by(*arguments):
    command = [sys.executable, "-X", "importtime", "-m", "napari_mixtures", *arguments]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stderr.splitlines()
    return {line.split("|")[-1].strip() for line in lines}


def test_help_loads_nothing_heavy():
    loaded = imported_by("segment", "--help")
    assert "typer" in loaded
    assert not loaded & {"numpy", "numba", "dask", "qtpy", "napari"}


def test_work_loads_no_qt(tmp_path, save):
    save("a.tif")
    loaded = imported_by("segment", str(tmp_path / "a.tif"), "-o", str(tmp_path / "out"))
    assert "numba" in loaded
    assert not loaded & {"qtpy", "PyQt6", "PySide6", "napari", "matplotlib"}


@pytest.mark.parametrize("name", ["segment", "despeckle", "fit", "compare"])
def test_every_keyword_has_an_option(name):
    keywords = set(inspect.signature(getattr(nm, name)).parameters) - {"image", "progress"}
    assert keywords - set(inspect.signature(getattr(commands, name)).parameters) == set()


def test_despeckle(run, save):
    image = save("a.tif")
    run("despeckle a.tif -o out --strength 2 --padding none --maps labels")
    expected = nm.despeckle(image, strength=2, padding=None)
    path = "out/a_despeckled.ome.zarr"
    np.testing.assert_array_equal(nm.read(path).data, expected.filtered)
    np.testing.assert_array_equal(nm.read(path, item="labels").data, expected.labels)


def test_channels_can_be_picked(run, save):
    image = save("a.tif", (3, 30, 48), "CYX")
    run("segment a.tif -o out.zarr --channels 2,0 --no-image")
    expected = nm.segment(image[[2, 0]], axes="cyx").labels
    np.testing.assert_array_equal(nm.read("out.zarr").data, expected)
    assert "from 0 to 2" in run("segment a.tif -o other.zarr --channels 3", 1).stderr


def test_compare(run, save):
    image = save("a.tif")
    line = "compare a.tif --families gamma,gaussian --components 1,3"
    assert "components: 3" in run(line).stdout
    run(line + " -o scores.csv")
    expected = nm.compare(image, families=["gamma", "gaussian"], components=[1, 3]).table
    pd.testing.assert_frame_equal(pd.read_csv("scores.csv").drop(columns="file"), expected)
    assert "exists" in run(line + " -o scores.csv", 2).stderr


def test_bmode(run, rng):
    options = set(inspect.signature(commands.bmode).parameters)
    assert {field.name for field in fields(nm.BmodeSettings)} <= options
    rf = rng.normal(size=(2, 32, 200))
    np.save("rf.npy", rf)
    run("bmode rf.npy -o out.tif --preset ivus --band-mhz 25,55 --anticlockwise")
    expected, written = nm.bmode(rf, "ivus", band_mhz=(25, 55), clockwise=False), nm.read("out.tif")
    np.testing.assert_array_equal(written.data, expected.data)
    assert (written.axes, written.spacing, written.nodata) == ("tyx", expected.spacing, 0)
    assert nm.read_record("out.tif")["settings"]["options"]["band_mhz"] == [25, 55]


def test_demo_without_a_display_writes_results_and_a_picture(run, monkeypatch):
    monkeypatch.setattr(commands, "_has_display", lambda: False)
    monkeypatch.setattr(demo, "pullback", partial(demo.pullback, frames=3, size=128))
    said = run("demo").stdout
    assert all(str(path) in said for path in Path("mixtures-demo").iterdir())
    colours = np.asarray(Image.open("mixtures-demo/overview.png")).reshape(-1, 3)
    for tissue in nm.load_model("mixtures-demo/pullback_model.json").classes:
        assert (colours == list(bytes.fromhex(tissue.colour[1:]))).all(axis=1).sum() > 500
    run("demo -o mixtures-demo")
    Path("overview.png").write_text("mine")
    assert "exists" in run("demo -o .", 2).stderr
    assert "no display" in run("", 2).stderr


def test_with_a_display_napari_opens(run, monkeypatch):
    opened = []
    monkeypatch.setenv("DISPLAY", os.environ.get("DISPLAY", ":0"))
    monkeypatch.setattr(
        "napari_mixtures.widgets.launch.open_viewer", lambda demo: opened.append(demo)
    )
    run("")
    run("demo")
    assert (opened, list(Path().iterdir())) == ([False, True], [])


def test_a_job_that_is_told_to_stop_keeps_what_is_finished_and_no_more(run, save, monkeypatch):
    save("a.tif"), save("b.tif")
    finish = ome_zarr_writer.finish

    def stop_at_the_second(stored, record, progress):
        if record["settings"]["input"] == "b.tif":
            signal.raise_signal(signal.SIGTERM)
        finish(stored, record, progress)

    monkeypatch.setattr(ome_zarr_writer, "finish", stop_at_the_second)
    run("segment a.tif b.tif -o out", 128 + signal.SIGTERM)
    assert sorted(path.name for path in Path("out").iterdir()) == [
        "a_segmented.ome.zarr",
        "measurements.csv",
    ]


def test_despeckle_takes_strokes(run, save):
    image = save("a.tif")
    strokes = np.zeros(image.shape, np.uint8)
    strokes[5:25, 4], strokes[5:25, 40] = 2, 7
    np.save("strokes.npy", strokes)
    run("despeckle a.tif -o a.zarr --scribbles strokes.npy --reach near --maps labels")
    expected = nm.despeckle(image, scribbles=strokes, reach="near")
    assert np.array_equal(nm.read("a.zarr").data.compute(), expected.filtered)
    assert np.array_equal(nm.read("a.zarr", item="labels").data.compute(), expected.labels)

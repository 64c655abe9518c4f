import errno
import os

import numpy as np
import pandas as pd
import pytest
from experiments import discs, experiment, save, strokes
from qtpy.QtCore import QLockFile

import napari_mixtures as nm
from napari_mixtures.widgets.docks.project.dock import ProjectDock
from napari_mixtures.widgets.docks.project.shown_image import project_of


@pytest.fixture
def dock(viewer):
    dock = ProjectDock(viewer)
    viewer.window.add_dock_widget(dock)
    dock.confirm = lambda question: True
    return dock


@pytest.fixture
def settle(dock, qtbot):
    def settle():
        qtbot.waitUntil(lambda: not dock.busy, timeout=120_000)
        assert "went wrong" not in dock.status.value

    return settle


def test_from_a_folder_to_counts_with_strokes_a_review_and_a_report(dock, viewer, settle, tmp_path):
    for group, count in (("control", 2), ("treated", 4)):
        save(tmp_path / "plate" / group / f"{group}.tif", discs(count, count)[0])
    dock.painting.live.value = False
    dock.open_project(tmp_path / "study.mixtures", create=True)
    dock.listing.add([tmp_path / "plate"])
    settle()
    assert project_of(viewer.layers["control"])[1] == "control"
    layer = viewer.layers["control strokes"]
    layer.data_setitem(np.nonzero(strokes() == 1), 1)
    dock.painting.live.value = True
    settle()
    assert np.mean(viewer.layers["control labels"].data == discs(2)[1]) > 0.9
    layer.data_setitem(np.nonzero(strokes() == 2), 2)
    dock.counting.wanted.value = True
    settle()
    dock.painting.brush.renamed.emit(2, "Nuclei")
    settle()
    assert dock.counting.counted.value.startswith("Counted: Nuclei.")
    assert np.mean(viewer.layers["control labels"].data == discs(2)[1]) > 0.9
    assert dock.project.review().set_index("image")["state"]["treated"] == "not run"

    dock.run()
    settle()
    assert dock.images.rows.names == dock.project.review()["image"].tolist()
    dock.images.select("treated")
    settle()
    assert viewer.layers["treated objects"].data.max() == 4
    dock.review.edit()
    settle()
    viewer.layers["treated accepted"].fill((14, 14), 1)
    dock.report.export(tmp_path / "results")
    settle()
    table = pd.read_csv(tmp_path / "results" / "measurements.csv").dropna(subset="objects")
    assert table[["condition", "review", "name", "objects"]].values.tolist() == [
        ["control", "unreviewed", "Nuclei", 2],
        ["treated", "accepted", "Nuclei", 3],
    ]


def test_no_stroke_is_lost(dock, viewer, settle, tmp_path, monkeypatch):
    project = experiment(tmp_path, counts=(2, 3))
    project.set_settings(seed=7)
    dock.painting.live.value = False
    dock.open_project(project.path)
    settle()
    layer = viewer.layers["a0 strokes"]
    assert np.array_equal(layer.data, strokes())
    layer.paint((40, 40), 1)
    settle()
    assert project.strokes("a0")[40, 40] == 1
    layer.undo()
    settle()
    assert project.strokes("a0")[40, 40] == 0

    theirs = strokes()
    theirs[60, 60] = 2
    project.set_strokes("a0", theirs)  # from Python, behind the dock's back
    layer.paint((50, 30), 1)
    dock.step(1)
    assert project.strokes("a0")[[60, 50], [60, 30]].tolist() == [2, 1]
    settle()

    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full)
        viewer.layers["a1 strokes"].paint((5, 5), 2)
        with pytest.raises(OSError, match="the disk is full"):
            dock.step(1)
        assert "NOT saved" in dock.unsaved.value
    viewer.layers["a1 strokes"].paint((30, 5), 1)
    dock.painting.options.smoothing.value = 2
    viewer.layers.clear()
    assert project.strokes("a1")[[5, 30], 5].tolist() == [2, 1]
    assert dock.unsaved.value == ""
    assert project.settings == {"seed": 7, "smoothing": 2}


def test_one_napari_at_a_time_and_a_missing_image_is_found(dock, viewer, settle, tmp_path):
    project = experiment(tmp_path, counts=(2,))
    (tmp_path / "images").rename(tmp_path / "moved")
    other = QLockFile(str(project.path / "napari.lock"))
    assert other.tryLock(0)
    with pytest.raises(ValueError, match="open in another napari"):
        dock.open_project(project.path)
    other.unlock()

    dock.painting.live.value = False
    dock.open_project(project.path)
    settle()
    assert "a0.tif is missing" in dock.status.value
    dock.listing.find_missing(tmp_path)
    settle()
    dock.listing.scale.open_button.native.click()
    dock.listing.scale.width.value = "0.25"
    dock.listing.scale.apply()
    settle()
    assert nm.Project(project.path).scan("a0").spacing == (0.25, 0.25)
    assert viewer.layers["a0 strokes"].scale.tolist() == [0.25, 0.25]

    assert not other.tryLock(0)
    viewer.window.remove_dock_widget(dock.native)
    assert other.tryLock(0)
    other.unlock()


def test_a_dim_image_and_every_outline_can_be_seen(dock, viewer, settle, tmp_path):
    image = discs(gain=0.3)[0].astype(np.uint8)
    project = nm.Project(tmp_path / "study.mixtures")
    project.set_strokes(project.add(save(tmp_path / "dim.tif", image)), strokes())
    project.set_objects({"class_id": 2})
    dock.open_project(project.path)
    settle()
    assert viewer.layers["dim"].contrast_limits == [image.min(), image.max()]
    for dtype in (np.uint8, np.uint16, np.int32):
        colours = viewer.layers["dim objects"].colormap.map(np.arange(200, dtype=dtype))
        assert colours[0, 3] == 0
        assert (colours[1:, 3] == 1).all() and (colours[1:, :3].max(axis=1) == 1).all()

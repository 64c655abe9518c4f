"""Strokes are kept and offered again, through the Despeckle dock."""

import errno
import shutil

import numpy as np
import pytest
import tifffile
from dock_controls import buttons, press
from qtpy.QtWidgets import QMessageBox

from napari_mixtures.project.recovery import RecoveryStore, StoredDrawing
from napari_mixtures.widgets.layers.recovery import recorder
from napari_mixtures.widgets.layers.strokes import names_of, set_names


@pytest.fixture
def dock(open_dock, monkeypatch):
    monkeypatch.setattr(QMessageBox, "question", lambda *_: QMessageBox.StandardButton.Yes)
    return open_dock("Despeckle")


@pytest.fixture
def settle(qtbot, dock):
    def idle():
        return not (dock.recovery.pending or dock.runner.busy or recorder().pending)

    return lambda: qtbot.waitUntil(idle, timeout=60_000)


@pytest.fixture
def paint(viewer, dock, settle):
    def run(*places):
        press(dock, "Paint")
        settle()
        layer = dock.strokes.value
        for label, place in enumerate(places, 1):
            layer.paint(place, label)
        return layer

    return run


def test_strokes_names_and_scale_come_back_with_a_renamed_file(
    viewer, dock, paint, settle, rng, tmp_path, user_data_folder
):
    tifffile.imwrite(tmp_path / "patient.tif", rng.integers(0, 255, (40, 50), np.uint8))
    viewer.open(tmp_path / "patient.tif", plugin="napari-mixtures")
    layer = paint((5, 5), (30, 30), (20, 40))
    layer.undo()
    set_names(layer, {1: "Lumen"})
    press(dock, "Set…")
    dock.scale.width.value = "0.25"
    press(dock, "Apply")
    settle()
    (stored,) = RecoveryStore().drawings()
    assert np.array_equal(stored.labels((40, 50)), layer.data), "saved before any layer is closed"
    assert not buttons(dock, "Restore")
    for path in user_data_folder.rglob("*"):
        assert "patient" not in path.name
        assert path.is_dir() or b"patient" not in path.read_bytes()

    viewer.layers.clear()
    shutil.move(tmp_path / "patient.tif", tmp_path / "other.tif")
    (image,) = viewer.open(tmp_path / "other.tif", plugin="napari")
    settle()
    press(dock, "Restore")
    settle()
    restored = dock.strokes.value
    assert np.array_equal(restored.data, layer.data)
    assert names_of(restored) == {1: "Lumen"}
    assert image.scale.tolist() == restored.scale.tolist() == [0.25, 0.25]
    assert not buttons(dock, "Restore")
    restored.paint((20, 20), 3)
    viewer.layers.remove(restored)
    assert RecoveryStore().drawings() == [stored]
    assert np.array_equal(stored.labels((40, 50)), restored.data)


def test_new_strokes_replace_no_old_ones_and_can_be_cleared(viewer, dock, paint, settle, rng):
    pixels = rng.random((3, 40, 50))
    viewer.add_image(pixels)
    first = paint((1, 5, 5))
    viewer.layers.remove(first)
    viewer.layers.remove(paint((2, 30, 30)))
    paint()
    viewer.layers.clear()
    viewer.add_image(pixels + 1)
    settle()
    assert not buttons(dock, "Restore")
    assert len(RecoveryStore().drawings()) == 2

    dock.picker.image.value = viewer.add_image(pixels.copy())
    settle()
    press(dock, "Discard")
    settle()
    press(dock, "Restore")
    settle()
    assert np.array_equal(dock.strokes.value.data, first.data)
    press(dock, "Clear kept drawings…")
    assert not RecoveryStore().folder.exists()


def test_a_failed_save_is_shown_and_tried_again(viewer, dock, paint, rng, qtbot, monkeypatch):
    def full_disk(*_):
        raise OSError(errno.ENOSPC, "No space left")

    viewer.add_image(rng.random((40, 50)))
    with monkeypatch.context() as patch:
        patch.setattr(StoredDrawing, "save", full_disk)
        paint((5, 5))
        qtbot.waitUntil(lambda: dock.recovery.widget.native.isVisibleTo(dock.native))
        assert "NOT saved" in recorder().trouble
    qtbot.waitUntil(lambda: not recorder().trouble, timeout=60_000)
    assert len(RecoveryStore().drawings()) == 1

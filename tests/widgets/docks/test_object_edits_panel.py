"""Correcting objects with the mouse, and learning from them, in Measure and in a project."""

import json
from types import SimpleNamespace

import numpy as np
import pandas as pd
from dock_controls import press
from qtpy.QtWidgets import QMessageBox
from scipy import ndimage

import napari_mixtures as nm
from napari_mixtures.widgets.layers.corrections import Corrections
from napari_mixtures.widgets.layers.recovery import recorder
from napari_mixtures.widgets.panels.object_edits import keep_object

Y, X = np.mgrid[:40, :112]
CENTRES = [(20, 14), (20, 38), (20, 62), (20, 94)]
LABELS = ndimage.label(np.any([np.hypot(Y - y, X - x) < 8 for y, x in CENTRES], axis=0))[0]
IMAGE = np.random.default_rng(0).normal(30 + 90 * (LABELS > 0), 4)


def draw(viewer, image, *points):
    """Drag through pixels of an image, as napari tells the active layer of that."""
    layer = viewer.layers.selection.active
    event = SimpleNamespace(type="mouse_press", button=1, position=image.data_to_world(points[0]))
    steps = layer.mouse_drag_callbacks[-1](layer, event)
    for point in points:
        event.position = image.data_to_world(point)
        next(steps)
        event.type = "mouse_move"
    event.type = "mouse_release"
    next(steps, None)


def zoom_to(viewer, image, last_column):
    """Show an image's columns up to this one."""
    viewer.scene.camera.center = image.data_to_world((20, last_column / 2))
    viewer.scene.camera.zoom = viewer.canvas.size[1] / (last_column * image.scale[-1])


def test_edits_show_at_once_and_are_measured_undone_and_recovered(viewer, open_dock, qtbot, replay):
    image = viewer.add_image(IMAGE, name="cells", scale=(2, 2), translate=(5, 9))
    viewer.add_labels(10 * LABELS, scale=(2, 2), translate=(5, 9))
    dock = open_dock("Measure")
    dock.what.value = "objects"

    def table():
        qtbot.waitUntil(lambda: bool(dock.result.current) and not dock.runner.busy, timeout=60_000)
        return dock.result.current.table

    press(dock, "Delete")
    assert "objects first" in dock.status.value and dock.objects.edits.tool is None
    press(dock, "Find objects")
    table()
    layer = viewer.layers["cells objects"]
    press(dock, "Delete")
    draw(viewer, image, (20, 14))
    press(dock, "Split")
    draw(viewer, image, (2, 60), (38, 60))
    assert np.unique(layer.data).tolist() == [0, 20, 30, 40, 41] and not layer.editable
    keep_object(dock.picker.picked(), (1, 1), np.ones((4, 5), bool))
    assert table().query("edited")["id"].tolist() == [30, 41, 42]
    pd.testing.assert_frame_equal(replay(dock).tables["objects"], table())
    press(dock, "Undo")
    assert table()["id"].tolist() == [20, 30, 40, 41]
    press(dock, "Redo")
    assert table()["pixels"].iloc[-1] == 20
    viewer.layers.selection.active = image
    qtbot.waitUntil(lambda: "cells pen" not in viewer.layers)

    edits = Corrections.of(image)["edits"]
    recorder().finish()
    viewer.layers.clear()
    image = viewer.add_image(IMAGE)
    qtbot.waitUntil(lambda: dock.recovery.offered is not None)
    press(dock, "Restore")
    assert Corrections.of(image)["edits"] == edits


def test_learning_in_measure_keeps_the_users_strokes(
    viewer, open_dock, qtbot, finish, monkeypatch, tmp_path
):
    image = viewer.add_image(IMAGE, name="cells")
    segment = open_dock("Segment")
    segment.fit_options.live.value = False
    segment.painting.begin()
    strokes = segment.painting.layer
    strokes.data_setitem(np.nonzero((Y < 3) | ((Y == 20) & (X == 38))), 2)
    strokes.data_setitem(np.nonzero((Y == 18) & (LABELS > 0)), 1)
    users = strokes.data.copy()
    press(segment, "Segment")
    finish(segment)
    dock = open_dock("Measure")
    dock.what.value = "objects"

    def run(button):
        press(dock, button)
        qtbot.waitUntil(lambda: bool(dock.result.current) and not dock.runner.busy, timeout=60_000)
        finish(segment)  # It adds its other layers after the labels that Measure waits for.
        assert (strokes.data == users)[users > 0].all()

    run("Find objects")
    zoom_to(viewer, image, 76)
    run("Learn from this view")
    assert dock.objects.settings == {"class_id": [1], "borders": 3}
    assert strokes.data[20, [2, 7, 14, 94]].tolist() == [2, 3, 1, 0]
    assert len(dock.result.current.table) == 4

    press(dock, "Delete")
    draw(viewer, image, (20, 14))
    users[(LABELS == 1) & (users == 1)] = 2  # The edit contradicts this stroke.
    run("Learn from this view")
    assert (strokes.data[LABELS == 1] == 2).all()

    segment.result.require().result.model.save(tmp_path / "model.json")
    segment.ask_path = lambda *_: tmp_path / "model.json"
    press(segment, "Load model…")
    assert segment.given is not None
    monkeypatch.setattr(QMessageBox, "question", lambda *_: QMessageBox.StandardButton.Yes)
    run("Learn from this view")
    assert segment.given is None and segment.painting.layer is not strokes
    assert len(dock.result.current.table) == 3


def test_a_project_stores_edits_and_learns_for_every_image(
    viewer, open_dock, qtbot, tmp_path, monkeypatch
):
    project = nm.Project(tmp_path / "study.mixtures")
    for name, pixels in (("first", IMAGE), ("second", IMAGE[:, ::-1])):
        project.add(nm.write(nm.Scan(pixels, "yx"), tmp_path / f"{name}.ome.tif"))
    project.set_settings(classes=2)
    project.set_objects({"shapes": False})
    project.set_points("first", split_at=[(20, 90), (20, 98)])
    dock = open_dock("Project")
    dock.open_project(project.path)

    def table():
        qtbot.waitUntil(lambda: not dock.busy and dock.measured is not None, timeout=60_000)
        return dock.measured.tables["objects"]

    assert len(table()) == 5
    dock.tabs.setCurrentIndex(3)
    press(dock, "Merge")
    draw(viewer, viewer.layers["first"], (20, 90), (20, 98))
    assert table()["edited"].sum() == 1 and len(table()) == 4
    assert [edit["action"] for edit in project.annotations("first").edits] == ["merge"]

    zoom_to(viewer, viewer.layers["first"], 76)
    project.set_model(nm.segment(IMAGE, classes=2).model)
    answers = iter([QMessageBox.StandardButton.No, QMessageBox.StandardButton.Yes])
    monkeypatch.setattr(QMessageBox, "question", lambda *_: next(answers))
    press(dock, "Learn from this view")
    assert (
        "The model is kept" in dock.status.value and not viewer.layers["first strokes"].data.any()
    )
    press(dock, "Learn from this view")
    assert len(table()) == 4
    assert [tissue.name for tissue in project.classes] == ["Background", "Inside", "Border"]
    dock.step(1)
    assert len(table()) == 4 and dock.measured.recipe.steps["objects"].borders == 3
    assert (viewer.layers["second labels"].data == 3).any()
    dock.ask_path = lambda *_: tmp_path / "cells.geojson"
    press(dock, "ROIs…")
    table()
    features = json.loads((tmp_path / "cells.geojson").read_text())["features"]
    assert [found["properties"]["classification"]["name"] for found in features] == ["Inside"] * 4

    dock.segmenting.live.value = False
    table()
    press(dock, "Delete")
    for column, left in ((17, 3), (49, 2)):
        draw(viewer, viewer.layers["second"], (20, column))
        qtbot.waitUntil(lambda: not dock.busy and dock.measured is not None)
        assert len(np.unique(viewer.layers["second objects"].data)) == 1 + left
    dock.close_project()

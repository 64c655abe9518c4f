"""Painting in the Segment dock, in a real viewer."""

import dask.array as da
import numpy as np
import pytest
import zarr
from dock_controls import buttons
from qtpy.QtCore import QPoint, Qt

import napari_mixtures as nm
from napari_mixtures.features import texture
from napari_mixtures.segmentation.painting import live
from napari_mixtures.widgets.layers import strokes

BANDS = np.repeat([[1] * 40 + [2] * 40 + [3] * 40], 90, axis=0)
IMAGE = np.random.default_rng(0).normal(np.take([0, 40, 150, 190], BANDS), 6)


@pytest.fixture
def dock(open_dock):
    return open_dock("Segment")


@pytest.fixture
def settle(qtbot, dock):
    def wait():
        qtbot.waitUntil(lambda: not (dock.painting.pending or dock.runner.busy), timeout=120_000)
        return dock.status.value

    return wait


@pytest.fixture
def press(settle):
    def click(button):
        assert not button.native.isHidden()
        button.native.click()
        return settle()

    return click


def dab(layer, label, *at):
    rows = np.arange(20, 70)
    layer.data_setitem((*(np.full(50, i) for i in at[:-1]), rows, np.full(50, at[-1])), label)


def test_the_labels_follow_the_mouse_and_undo(viewer, dock, qtbot, settle, press, monkeypatch):
    viewer.show()
    viewer.add_image(IMAGE, name="bands")
    dock.fit_options.family.value = "student_t"
    computed, features = [], texture.Texture.__call__
    monkeypatch.setattr(texture.Texture, "__call__", lambda *a: computed.append(1) or features(*a))
    assert "Paint a stroke on each class" in press(dock.painting.new_button)
    layer, canvas = viewer.layers["bands strokes"], viewer.window._qt_viewer.canvas.native
    assert (viewer.layers.selection.active, layer.mode) == (layer, "paint")

    def drag(x):
        camera = viewer.scene.camera
        offsets = (np.array([(y, x) for y in range(20, 71, 10)]) - camera.center[1:]) * camera.zoom
        points = [canvas.rect().center() + QPoint(round(dx), round(dy)) for dy, dx in offsets]
        qtbot.mousePress(canvas, Qt.MouseButton.LeftButton, pos=points[0])
        for point in points[1:]:
            qtbot.mouseMove(canvas, point)
            qtbot.wait(20)
        qtbot.mouseRelease(canvas, Qt.MouseButton.LeftButton, pos=points[-1])
        return settle()

    def shown():
        return viewer.layers["bands labels"].data[80, [20, 60, 100]].tolist()

    def new_class():
        dock.painting.brush.activated.emit(dock.painting.brush.count() - 1)

    assert "another class" in drag(20)
    new_class()
    drag(60)
    assert shown() == [1, 2, 2]
    new_class()
    drag(100)
    assert shown() == [1, 2, 3]
    layer.undo()
    settle()
    assert shown() == [1, 2, 2]
    layer.redo()
    settle()
    assert shown() == [1, 2, 3]
    layer.mode, layer.brush_size = "erase", 15
    drag(100)
    assert shown() == [1, 2, 2]
    drag(60)
    assert "bands labels" not in viewer.layers
    assert len(computed) == 1


@pytest.mark.parametrize("reach", ["everywhere", "near"])
def test_names_where_next_and_accept(viewer, dock, replay, settle, press, reach):
    image = viewer.add_image(IMAGE, name="bands", scale=(2, 2), translate=(5, 9))
    press(dock.painting.new_button)
    layer, brush = dock.painting.layer, dock.painting.brush
    dock.fit_options.reach.value = reach
    layer.selected_label = 7
    brush.setEditText("it's <b>")
    brush.lineEdit().editingFinished.emit()
    dab(layer, 2, 20)
    dab(layer, 7, 100)
    painted = layer.data.copy()
    settle()
    labels = viewer.layers["bands labels"]
    assert viewer.layers[-1] == viewer.layers.selection.active == layer
    assert [tissue.name for tissue in dock.result.value.result.model.classes] == [
        "Class 2",
        "it's <b>",
    ]
    np.testing.assert_allclose(labels.colormap.map(7), layer.colormap.map(7))
    np.testing.assert_array_equal(replay(dock).labels, labels.data)

    press(dock.classes.next_button)
    assert 25 < image.world_to_data(viewer.scene.camera.center[1:])[1] < 95

    press(dock.accept_button)
    accepted = viewer.layers["bands accepted"]
    np.testing.assert_array_equal(accepted.data, labels.data)
    np.testing.assert_array_equal(layer.data, painted)
    accepted.paint((5, 5), 9)
    edited = accepted.data.copy()
    dab(layer, 3, 60)
    settle()
    assert (labels.visible, labels.data[45, 60]) == (True, 3)
    assert accepted.editable
    np.testing.assert_array_equal(accepted.data, edited)


def test_an_automatic_result_is_merged_renamed_and_corrected(viewer, dock, replay, settle, press):
    viewer.add_image(IMAGE, name="bands")
    press(dock.run_button)
    assert "Ctrl-click" in press(dock.classes.merge_button)
    table = dock.classes.table
    table.setSelectionMode(table.SelectionMode.MultiSelection)
    table.selectRow(0)
    table.selectRow(1)
    press(dock.classes.merge_button)
    table.item(0, 0).setText("Soft")
    assert np.mean(viewer.layers["bands labels"].data == np.where(BANDS == 3, 3, 1)) > 0.99

    press(dock.classes.correct_button)
    assert dock.painting.brush.currentText() == "Soft"
    dab(dock.painting.layer, 3, 60)
    settle()
    labels = viewer.layers["bands labels"].data
    assert np.mean(labels == np.where(BANDS == 1, 1, 3)) > 0.99
    again = replay(dock)
    np.testing.assert_array_equal(again.labels, labels)
    assert again.model.classes == dock.result.value.result.model.classes


def test_bayes_with_typed_priors_on_two_channels(viewer, dock, replay, settle, press):
    viewer.add_image(np.stack([IMAGE, IMAGE[::-1]]), name="bands")
    dock.picker.axes.value = "cyx"
    press(dock.painting.new_button)
    dock.fit_options.smoothing.value = 0
    dock.fit_options.priors.value, dock.fit_options.typed.value = "typed", "3, one"
    dab(dock.painting.layer, 1, 0, 20)
    dab(dock.painting.layer, 2, 1, 100)
    assert "Type the priors" in settle()
    dock.fit_options.typed.value = "3, 1"
    press(dock.run_button)
    np.testing.assert_allclose(dock.result.value.result.model.density.priors, [0.75, 0.25])
    np.testing.assert_array_equal(replay(dock).labels, dock.result.value.result.labels)
    kinds = [type(item).__name__ for item in dock.fit_view.plot.plotItem.items]
    assert kinds == ["ImageItem", *["ScatterPlotItem", "PlotDataItem"] * 2]


@pytest.mark.parametrize("lazy", [False, True])
def test_a_large_stack_shows_its_visible_frame_first(
    viewer, dock, settle, press, monkeypatch, lazy
):
    monkeypatch.setattr(strokes, "DENSE_PIXELS", 100)
    monkeypatch.setattr(live, "MAX_EAGER_PIXELS", 100)
    movie = np.array([IMAGE] * 4)
    viewer.add_image(da.from_array(movie, (1, -1, -1)) if lazy else movie, name="movie")
    dock.picker.axes.value = "tyx"
    press(dock.painting.new_button)
    layer, first = dock.painting.layer, []
    assert isinstance(layer.data, zarr.Array)
    viewer.layers.events.inserted.connect(lambda event: first.append(event.value.data))
    viewer.dims.set_current_step(0, 2)
    dab(layer, 1, 2, 20)
    dab(layer, 2, 2, 100)
    settle()
    expected = nm.segment(movie, axes="tyx", scribbles=layer.data[:]).labels
    np.testing.assert_array_equal(viewer.layers["movie labels"].data, expected)
    np.testing.assert_array_equal(first[0], expected)
    with monkeypatch.context() as patch:
        patch.setattr("napari_mixtures.model.posteriors.evidence", None)
        np.testing.assert_array_equal(first[0][2], expected[2])

    outcome = dock.result.value
    viewer.dims.set_current_step(0, 1)
    settle()
    assert dock.result.value is outcome
    press(dock.accept_button)
    np.testing.assert_array_equal(viewer.layers["movie accepted"].data[:], expected)


def test_strokes_on_another_grid_get_an_offer_and_live_can_be_off(viewer, dock, settle, press):
    viewer.add_image(IMAGE, name="bands")
    dock.painting.strokes.value = viewer.add_labels(np.zeros((5, 5), int))
    assert all(said in settle() for said in ("(5, 5)", "(90, 120)", "Press Paint"))
    dock.painting.live.value = False
    press(dock.painting.new_button)
    dab(dock.painting.layer, 1, 20)
    dab(dock.painting.layer, 2, 100)
    settle()
    assert dock.result.value is None
    press(dock.run_button)
    assert viewer.layers["bands labels"].data.max() == 2
    viewer.layers.remove(dock.painting.layer)
    assert not dock.fit_options.classes.native.isHidden()
    assert "3 " in press(dock.run_button)


def test_strokes_stay_with_their_image(viewer, dock, settle, press):
    viewer.add_image(IMAGE, name="bands")
    other = viewer.add_image(IMAGE[:, ::-1], name="other")
    press(dock.painting.new_button)
    layer = dock.painting.layer
    dab(layer, 1, 20)
    dab(layer, 2, 100)
    settle()
    layer.mode = "pan_zoom"
    press(dock.painting.new_button)
    assert (dock.painting.layer, layer.mode) == (layer, "paint")

    dock.picker.image.value = other
    assert "is for another image" in settle()
    assert dock.painting.layer is None


def test_measure_takes_the_classes_and_not_the_strokes(
    viewer, dock, replay, open_dock, settle, press
):
    viewer.add_image(IMAGE, name="bands")
    press(dock.painting.new_button)
    measure = open_dock("Measure")
    dab(dock.painting.layer, 1, 20)
    dab(dock.painting.layer, 2, 100)
    settle()
    assert measure.source.value.name == "bands labels"
    dock.classes.table.item(0, 0).setText("Dark")
    assert replay(dock).model.classes[0].name == "Dark"
    press(dock.accept_button)
    assert measure.source.value.name == "bands accepted"
    assert measure.source.value.features["class"].tolist() == ["Dark", "Class 2"]


def test_the_shares_of_a_painted_lazy_megapixel_are_counted(viewer, dock, settle, press):
    image = np.tile(IMAGE, (12, 9))[:1024, :1024].astype(np.float32)
    viewer.add_image(da.from_array(image), name="large")
    dock.fit_options.features.value, dock.fit_options.smoothing.value = "values", 0
    press(dock.painting.new_button)
    dab(dock.painting.layer, 1, 20)
    dab(dock.painting.layer, 2, 100)
    settle()
    counts = np.bincount(np.asarray(viewer.layers["large labels"].data).ravel())[1:]
    shown = dock.classes.table.frame["Share"].tolist()
    assert shown == [f"{share:.1%}" for share in counts / image.size]


def test_strokes_are_offered_when_their_image_comes_back(viewer, dock, settle, press, qtbot):
    viewer.add_image(IMAGE, name="bands")
    press(dock.painting.new_button)
    dab(dock.painting.layer, 1, 20)
    dab(dock.painting.layer, 2, 100)
    settle()
    before = {name: viewer.layers[f"bands {name}"].data.copy() for name in ("strokes", "labels")}
    viewer.layers.clear()
    viewer.add_image(IMAGE.copy(), name="again")
    qtbot.waitUntil(lambda: bool(buttons(dock, "Restore")), timeout=60_000)
    press(dock.recovery.restore_button)
    for name, expected in before.items():
        np.testing.assert_array_equal(viewer.layers[f"again {name}"].data, expected)

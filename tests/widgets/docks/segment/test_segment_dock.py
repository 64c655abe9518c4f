import threading

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from phantoms import agreement, dice, noisy, nuclei, regions
from qtpy.QtWidgets import QApplication
from scipy import ndimage

import napari_mixtures as nm
from napari_mixtures.widgets.launch import show_demo

TRUTH = regions(size=8)
IMAGE = noisy(TRUTH)


@pytest.fixture
def dock(open_dock):
    return open_dock("Segment")


@pytest.fixture
def run(dock, finish):
    def press():
        dock.run_button.native.click()
        finish(dock)
        return dock.status.value

    return press


def replayed(dock, viewer):
    """The result of the script that Copy as Python gives."""
    dock.copy(dock.outcome.script)
    names = {"viewer": viewer}
    exec(QApplication.clipboard().text(), names)
    return names["result"]


def test_the_demo_is_analysed_and_its_image_is_not_buried(viewer, finish):
    dock = show_demo(viewer)
    finish(dock)
    layers = viewer.layers
    assert agreement(layers["IVUS pullback labels"].data, layers["IVUS true classes"].data) > 0.98
    assert [one.name for one in layers if one.visible] == ["IVUS pullback", "IVUS pullback labels"]
    assert layers["IVUS pullback labels"].opacity < 0.5
    assert len(dock.outcome.result.classes) == 3
    assert "left out as padding" in dock.status.value
    assert "mm³" in dock.fit_view.table.frame.columns


def test_results_overlay_their_image_and_update_in_place(viewer, dock, run):
    placed = {"scale": (0.5, 2), "translate": (7, -3), "rotate": 30, "units": ("µm", "µm")}
    image = viewer.add_image(IMAGE, name="it's <b>", **placed)
    run()
    labels = viewer.layers["it's <b> labels"]
    np.testing.assert_array_equal(labels.data, nm.segment(IMAGE, spacing=(0.5, 2)).labels)
    for layer in viewer.layers:
        np.testing.assert_allclose(layer.data_to_world((9, 50)), image.data_to_world((9, 50)))
        assert layer.units == image.units
    assert dock.outcome.report.summary["area_µm2"].sum() == pytest.approx(IMAGE.size)

    dock.use(classes=2, family="student_t", smoothing=2)
    run()
    assert viewer.layers["it's <b> labels"] == labels
    assert (labels.data.max(), len(viewer.layers)) == (2, 6)
    np.testing.assert_array_equal(replayed(dock, viewer).labels, labels.data)

    labels.paint((40, 40), 9)
    painted = labels.data.copy()
    run()
    np.testing.assert_array_equal(labels.data, painted)
    assert len(viewer.layers) == 7


def test_regions_channels_and_frames(viewer, dock, run):
    movie = np.stack([IMAGE, noisy(TRUTH, seed=1)])
    viewer.add_image(np.stack([movie, 255 - movie[::-1]]), channel_axis=0, name=["red", "green"])
    dock.picker.axes.value = "tyx"
    dock.picker.channels.value = dock.picker.channels.choices
    square = np.array([[10, 10], [10, 60], [60, 60], [60, 10]])
    dock.picker.region.value = viewer.add_shapes(square, shape_type="polygon")
    assert "outside the region" in run()
    result = dock.outcome.result
    assert (result.scan.axes, result.model.channels.used) == ("tyxc", (0, 1))
    assert result.labels[:, 12:58, 12:58].all()
    assert not result.labels[:, 63:].any()
    np.testing.assert_array_equal(replayed(dock, viewer).labels, result.labels)
    for view in dock.fit_view.view.choices:
        dock.fit_view.view.value = view
        assert dock.fit_view.plot.plotItem.items


def test_a_lazy_image_gives_lazy_layers_and_if_large_estimates(viewer, dock, run, monkeypatch):
    viewer.add_image(da.from_array(IMAGE, 40), name="lazy")
    run()
    assert isinstance(viewer.layers["lazy labels"].data, da.Array)
    np.testing.assert_array_equal(viewer.layers["lazy labels"].data, nm.segment(IMAGE).labels)
    shares = np.bincount(nm.segment(IMAGE).labels.ravel())[1:] / IMAGE.size
    np.testing.assert_allclose(dock.outcome.report.summary["share"], shares)
    monkeypatch.setattr("napari_mixtures.measurement.summary.COUNTED", 0)
    run()
    assert "≈Share" in dock.fit_view.table.frame.columns


def test_names_stay_text_and_models_go_to_other_images(viewer, dock, run, tmp_path, monkeypatch):
    monkeypatch.setattr(
        type(dock), "ask_path", lambda _, title, kinds, name="model.json": tmp_path / name
    )
    viewer.add_image(IMAGE)
    run()
    dock.fit_view.table.item(0, 0).setText("=SUM(A1)")
    dock.export_button.native.click()
    assert pd.read_csv(tmp_path / "classes.csv")["name"][0] == "'=SUM(A1)"
    for _ in range(2):
        dock.save_button.native.click()
        assert dock.status.value == "Saved model.json."

    dock.picker.image.value = viewer.add_image(noisy(np.full((30, 30), 2)), name="other")
    dock.load_button.native.click()
    run()
    assert agreement(viewer.layers["other labels"].data, 2) > 0.99
    assert dock.fit_view.table.item(0, 0).text() == "=SUM(A1)"
    np.testing.assert_array_equal(replayed(dock, viewer).labels, viewer.layers["other labels"].data)


def test_light_and_gain_are_evened_out(viewer, dock, run):
    truth = regions((200, 200), size=7)
    image = noisy(truth, (90, 140, 190), 10)
    viewer.add_image(image * np.linspace(0.75, 1.25, 200), name="ramp")
    assert "uneven light corrected" in run()
    assert viewer.layers["ramp illumination"].data[:, -1].mean() > 1.15
    assert np.corrcoef(viewer.layers["ramp corrected"].data.ravel(), image.ravel())[0, 1] > 0.99

    dock.use_model(dock.outcome.given)
    dock.picker.image.value = viewer.add_image(image / 2, name="dim")
    assert "poorly" in run()
    dock.fit_options.adapt.value = True
    assert "poorly" not in run()
    assert agreement(viewer.layers["dim labels"].data, truth) > 0.99
    np.testing.assert_array_equal(replayed(dock, viewer).labels, dock.outcome.result.labels)
    dock.drop_button.native.click()
    assert not dock.fit_options.adapt.value


def test_docks_share_their_side_as_tabs(viewer, dock, open_dock, qtbot):
    viewer.show()
    first, second = dock.native.parent(), open_dock("Measure").native.parent()
    qtbot.waitUntil(lambda: first.parent().tabifiedDockWidgets(first) == [second])


def test_errors_are_sentences(viewer, dock, run):
    assert "Open an image" in run()
    viewer.add_image(np.ones((20, 20)))
    assert "constant" in run()
    dock.picker.region.value = viewer.add_labels(np.ones((5, 5), int))
    assert "(5, 5)" in run()
    dock.picker.region.value = viewer.add_labels(np.ones((20, 20), int), scale=(2, 2))
    assert "scale [2.0, 2.0]" in run()
    assert len(viewer.layers) == 3


@pytest.mark.parametrize("meanwhile", ["cancel", "remove", "switch", "close"])
def test_what_happens_during_a_run_puts_no_result_on_the_wrong_image(
    viewer, dock, finish, meanwhile
):
    release = threading.Event()

    def slow(chunk):
        release.wait(30)
        return chunk

    release.set()
    first = viewer.add_image(da.from_array(IMAGE, -1).map_blocks(slow, meta=IMAGE), name="first")
    second = viewer.add_image(IMAGE.T, name="second")
    release.clear()
    dock.run()
    if meanwhile == "cancel":
        dock.cancel.native.click()
    elif meanwhile == "remove":
        viewer.layers.remove(first)
    elif meanwhile == "switch":
        dock.picker.image.value = second
    else:
        viewer.window.remove_dock_widget(dock.native)
    release.set()
    finish(dock)
    assert "second labels" not in viewer.layers
    assert ("first labels" in viewer.layers) == (meanwhile == "switch")


def test_a_renamed_or_copied_result_is_kept(viewer, dock, run):
    viewer.add_image(IMAGE, name="bands")
    run()
    kept = viewer.layers["bands labels"]
    before, kept.name = kept.data.copy(), "three classes"
    data, style, _ = viewer.layers["bands detail"].as_layer_data_tuple()
    copy = viewer.add_image(data, name="bands detail copy", metadata=dict(style["metadata"]))
    dock.use(classes=2)
    run()
    assert viewer.layers["three classes"] == kept
    assert copy in viewer.layers
    np.testing.assert_array_equal(kept.data, before)
    assert viewer.layers["bands labels"].data.max() == 2


def test_the_script_follows_renamed_layers_and_classes(viewer, dock, run):
    image = viewer.add_image(IMAGE, name="bands")
    run()
    dock.fit_view.table.item(0, 0).setText("it's dark")
    image.name = "first"
    viewer.add_image(IMAGE.T, name="bands")
    again = replayed(dock, viewer)
    np.testing.assert_array_equal(again.labels, dock.outcome.result.labels)
    assert again.model.classes[0].name == "it's dark"
    viewer.layers.remove(image)
    dock.after[-1].native.click()
    assert "was removed" in dock.status.value


def test_the_dock_opens_on_the_count_that_suits_the_image(viewer, dock, run):
    image, inside = nuclei()
    viewer.add_image(image, name="nuclei")
    run()
    assert dice(viewer.layers["nuclei labels"].data == 2, inside) > 0.9
    assert len(replayed(dock, viewer).classes) == 2


def test_blends_give_a_layer_of_fractions_for_each_class(viewer, dock, run):
    viewer.add_image(noisy(TRUTH, noise=5), name="crisp")
    run()
    assert "crisp Class 1 fraction" not in viewer.layers
    blurred = ndimage.gaussian_filter(noisy(TRUTH, noise=0), 1.5) + noisy(TRUTH, (0, 0, 0), 3)
    dock.picker.image.value = viewer.add_image(da.from_array(blurred, 40), name="blurred")
    run()
    shown = [viewer.layers[f"blurred Class {k} fraction"].data for k in (1, 2, 3)]
    assert isinstance(shown[0], da.Array)
    np.testing.assert_array_equal(shown, nm.segment(blurred).fractions)


def test_doubt_stands_beside_the_table_and_in_its_csv(viewer, dock, run, rng):
    viewer.add_image(rng.normal(size=(96, 96)))
    dock.use(classes=3)
    run()
    assert "hardly differ" in dock.fit_view.unsure.value
    assert dock.outcome.report.summary["unsure"].str.contains("hardly differ").all()
    dock.picker.image.value = viewer.add_image(IMAGE)
    run()
    assert dock.fit_view.unsure.native.isHidden()


def test_a_second_contrast_does_not_hide_the_maps(viewer, dock, run):
    first = viewer.add_image(IMAGE, name="T1")
    viewer.add_image(IMAGE[::-1], name="FLAIR")
    dock.picker.image.value = first
    run()
    order = [viewer.layers.index(one) for one in ("FLAIR", "T1 uncertainty", "T1 labels")]
    assert order == sorted(order)

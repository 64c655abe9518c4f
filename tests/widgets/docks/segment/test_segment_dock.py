import threading

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from dock_controls import buttons, press, unfold
from phantoms import agreement, dice, noisy, nuclei, regions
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
    def segment():
        dock.run_button.native.click()
        finish(dock)
        return dock.status.value

    return segment


def test_the_demo_is_analysed_and_its_image_is_not_buried(viewer, finish):
    dock = show_demo(viewer)
    finish(dock)
    layers = viewer.layers
    assert agreement(layers["IVUS pullback labels"].data, layers["IVUS true classes"].data) > 0.98
    assert [layer.name for layer in layers if layer.visible] == [
        "IVUS pullback",
        "IVUS pullback labels",
    ]
    assert layers["IVUS pullback labels"].opacity < 0.5
    assert len(dock.result.value.result.classes) == 3
    assert "left out as padding" in dock.status.value
    assert "mm³" in dock.classes.table.frame.columns


def test_results_overlay_their_image_and_update_in_place(viewer, dock, replay, run):
    placed = {"scale": (0.5, 2), "translate": (7, -3), "rotate": 30, "units": ("µm", "µm")}
    image = viewer.add_image(IMAGE, name="it's <b>", **placed)
    run()
    labels = viewer.layers["it's <b> labels"]
    np.testing.assert_array_equal(labels.data, nm.segment(IMAGE, spacing=(0.5, 2)).labels)
    for layer in viewer.layers:
        np.testing.assert_allclose(layer.data_to_world((9, 50)), image.data_to_world((9, 50)))
        assert layer.units == image.units
    assert dock.result.value.report.summary["area_µm2"].sum() == pytest.approx(IMAGE.size)

    dock.use(classes=2, family="student_t", smoothing=2)
    run()
    assert viewer.layers["it's <b> labels"] == labels
    assert (labels.data.max(), len(viewer.layers)) == (2, 5)
    np.testing.assert_array_equal(replay(dock).labels, labels.data)

    labels.paint((40, 40), 9)
    painted = labels.data.copy()
    run()
    np.testing.assert_array_equal(labels.data, painted)
    assert len(viewer.layers) == 6


def test_regions_channels_and_frames(viewer, dock, replay, run):
    movie = np.stack([IMAGE, noisy(TRUTH, seed=1)])
    viewer.add_image(np.stack([movie, 255 - movie[::-1]]), channel_axis=0, name=["red", "green"])
    dock.picker.axes.value = "tyx"
    dock.picker.channels.value = dock.picker.channels.choices
    square = np.array([[10, 10], [10, 60], [60, 60], [60, 10]])
    dock.picker.region.value = viewer.add_shapes(square, shape_type="polygon")
    assert "outside the region" in run()
    result = dock.result.value.result
    assert (result.scan.axes, result.model.channels.used) == ("tyxc", (0, 1))
    assert result.labels[:, 12:58, 12:58].all()
    assert not result.labels[:, 63:].any()
    np.testing.assert_array_equal(replay(dock).labels, result.labels)
    for view in dock.fit_view.view.choices:
        dock.fit_view.view.value = view
        assert dock.fit_view.plot.plotItem.items


def test_a_lazy_image_gives_lazy_layers_and_if_large_estimates(viewer, dock, run, monkeypatch):
    viewer.add_image(da.from_array(IMAGE, 40), name="lazy")
    run()
    assert isinstance(viewer.layers["lazy labels"].data, da.Array)
    np.testing.assert_array_equal(viewer.layers["lazy labels"].data, nm.segment(IMAGE).labels)
    shares = np.bincount(nm.segment(IMAGE).labels.ravel())[1:] / IMAGE.size
    np.testing.assert_allclose(dock.result.value.report.summary["share"], shares)
    monkeypatch.setattr("napari_mixtures.measurement.summary.COUNTED", 0)
    run()
    assert "≈Share" in dock.classes.table.frame.columns


def test_names_stay_text_and_models_go_to_other_images(
    viewer, dock, replay, run, finish, tmp_path, monkeypatch
):
    monkeypatch.setattr(
        type(dock), "ask_path", lambda _, title, kinds, name="model.json": tmp_path / name
    )
    viewer.add_image(IMAGE)
    run()
    dock.classes.table.item(0, 0).setText("=SUM(A1)")
    dock.export_button.native.click()
    finish(dock)
    assert pd.read_csv(tmp_path / "classes.csv")["name"][0] == "'=SUM(A1)"
    for _ in range(2):
        dock.save_button.native.click()
        assert dock.status.value == "Saved model.json."

    dock.picker.image.value = viewer.add_image(noisy(np.full((30, 30), 2)), name="other")
    dock.load_button.native.click()
    run()
    assert agreement(viewer.layers["other labels"].data, 2) > 0.99
    assert dock.classes.table.item(0, 0).text() == "=SUM(A1)"
    np.testing.assert_array_equal(replay(dock).labels, viewer.layers["other labels"].data)


def test_light_and_gain_are_evened_out(viewer, dock, replay, run, finish):
    truth = regions((200, 200), size=7)
    image = noisy(truth, (90, 140, 190), 10)
    viewer.add_image(image * np.linspace(0.75, 1.25, 200), name="ramp")
    assert "uneven light corrected" in run()
    assert "ramp illumination" not in viewer.layers
    dock.more_maps["illumination"].native.click()
    finish(dock)
    assert viewer.layers["ramp illumination"].data[:, -1].mean() > 1.15
    assert np.corrcoef(viewer.layers["ramp corrected"].data.ravel(), image.ravel())[0, 1] > 0.99

    press(dock, "Use on other images")
    dock.picker.image.value = viewer.add_image(image / 2, name="dim")
    run()
    assert "poorly" in dock.classes.warning.value
    dock.fit_options.adapt.value = True
    run()
    assert not dock.classes.warning.value
    assert agreement(viewer.layers["dim labels"].data, truth) > 0.99
    np.testing.assert_array_equal(replay(dock).labels, dock.result.value.result.labels)
    dock.fit_options.start_over_button.native.click()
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


def test_the_script_follows_renamed_layers_and_classes(viewer, dock, replay, run):
    image = viewer.add_image(IMAGE, name="bands")
    run()
    dock.classes.table.item(0, 0).setText("it's dark")
    image.name = "first"
    viewer.add_image(IMAGE.T, name="bands")
    again = replay(dock)
    np.testing.assert_array_equal(again.labels, dock.result.value.result.labels)
    assert again.model.classes[0].name == "it's dark"
    viewer.layers.remove(image)
    assert dock.result.current is None


def test_the_dock_opens_on_the_count_that_suits_the_image(viewer, dock, replay, run):
    image, inside = nuclei()
    viewer.add_image(image, name="nuclei")
    run()
    assert dice(viewer.layers["nuclei labels"].data == 2, inside) > 0.9
    assert len(replay(dock).classes) == 2


def test_blends_give_a_layer_of_fractions_for_each_class(viewer, dock, run):
    viewer.add_image(noisy(TRUTH, noise=5), name="crisp")
    dock.use(classes=3)
    run()
    assert dock.more_maps["fractions"].native.isHidden()
    dock.more_maps["fractions"].value = True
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
    assert "hardly differ" in dock.classes.warning.value
    assert dock.result.value.measurements()["unsure"].str.contains("hardly differ").all()
    dock.picker.image.value = viewer.add_image(IMAGE)
    run()
    assert dock.classes.warning.native.isHidden()


def test_a_second_contrast_does_not_hide_the_maps(viewer, dock, run):
    first = viewer.add_image(IMAGE, name="T1")
    viewer.add_image(IMAGE[::-1], name="FLAIR")
    dock.picker.image.value = first
    run()
    order = [viewer.layers.index(name) for name in ("FLAIR", "T1 detail", "T1 labels")]
    assert order == sorted(order)


def test_few_layers_are_added_and_the_background_is_not_tinted(viewer, dock, run):
    viewer.add_image(nuclei()[0], name="a")
    run()
    maps = ["a Class 1 probability", "a Class 2 probability", "a detail", "a labels"]
    assert [layer.name for layer in viewer.layers[1:]] == maps
    assert viewer.layers["a labels"].colormap.map(np.array([1, 2], np.uint8))[:, 3].tolist() == [
        0,
        1,
    ]
    assert dock.status.value == "2 classes."
    family = dock.fit_options.family
    assert "rayleigh" not in family.choices
    family.value = family.choices[-1]
    assert (family.value, "rayleigh" in family.choices) == ("gamma", True)


def test_the_channel_that_is_left_out_is_named(viewer, dock, run, tmp_path):
    stains = np.stack([IMAGE, np.full_like(IMAGE, 7)])
    nm.write(nm.Scan(stains, "cyx", channel_names=("DAPI", "Cy5")), tmp_path / "a.ome.tif")
    viewer.open(tmp_path / "a.ome.tif", plugin="napari-mixtures")
    assert "Not used for the classes: Cy5." in run()


def test_a_corrected_model_stays_with_its_image(viewer, dock, run, qtbot):
    viewer.add_image(IMAGE, name="three")
    run()
    press(dock, "Correct")
    qtbot.waitUntil(lambda: not (dock.painting.pending or dock.runner.busy), timeout=120_000)
    viewer.layers.clear()
    image = nuclei()[0]
    viewer.add_image(image, name="two")
    assert not buttons(dock, "Start over")
    assert not buttons(dock, "CSV…") or dock.result.current is None
    run()
    expected = nm.segment(image, classes="auto").labels
    np.testing.assert_array_equal(viewer.layers["two labels"].data, expected)


def test_a_recipe_holds_the_settings_of_both_docks(
    viewer, dock, run, open_dock, finish, tmp_path, monkeypatch
):
    monkeypatch.setattr(type(dock), "ask_path", lambda *_: tmp_path / "recipe.json")
    viewer.add_image(IMAGE, name="a")
    measure = open_dock("Measure")
    measure.what.value, measure.objects.min_size.value = "objects", 12
    dock.fit_options.classes.value, dock.fit_options.smoothing.value = 2, 2
    run()
    unfold(dock)
    press(dock, "Save recipe…")
    finish(dock)
    recipe = nm.load_recipe(tmp_path / "recipe.json")
    analysis = nm.analyse(IMAGE, recipe)
    np.testing.assert_array_equal(analysis.labels, viewer.layers["a labels"].data)
    assert recipe.steps["objects"].min_size == 12

    model = nm.fit(IMAGE, classes=3)
    changed = recipe.updated(classes={"model": model, "classes": 3}, objects={"split": False})
    changed.save(tmp_path / "recipe.json", overwrite=True)
    press(dock, "Load recipe…")
    assert not measure.objects.split.value
    run()
    np.testing.assert_array_equal(viewer.layers["a labels"].data, nm.analyse(IMAGE, changed).labels)

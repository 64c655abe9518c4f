import dask.array as da
import numpy as np
import pytest
from phantoms import regions, speckled
from qtpy.QtWidgets import QApplication

import napari_mixtures as nm


@pytest.fixture
def dock(open_dock):
    return open_dock("Despeckle")


@pytest.fixture
def press(dock, finish):
    return lambda: (dock.run_button.clicked(), finish(dock))


def test_one_press_a_rerun_and_the_script(viewer, dock, press):
    press()
    assert "Open an image" in dock.status.value
    image = viewer.add_image(speckled(regions(), grain=1), name="scan", scale=(2, 2), gamma=0.7)
    press()
    layer = viewer.layers["scan despeckled"]
    assert np.array_equal(layer.data, nm.despeckle(image.data).filtered)
    assert (layer.scale.tolist(), layer.gamma) == ([2, 2], 0.7)
    assert layer.contrast_limits == image.contrast_limits
    assert [shown.name for shown in viewer.layers if shown.visible] == ["scan", "scan despeckled"]
    assert "scan detail" in viewer.layers
    dock.flip_button.clicked()
    assert not layer.visible

    dock.strength.value, dock.residual.value, dock.filter.value = 2, True, "published"
    press()
    assert viewer.layers["scan despeckled"] is layer
    assert layer.visible
    assert f"Mean {viewer.layers['scan residual'].data.mean():.2f}" in dock.residual_line.value
    dock.result.copy_button.clicked()
    namespace = {"viewer": viewer}
    exec(QApplication.clipboard().text(), namespace)
    assert (namespace["result"].filter, namespace["result"].strength) == ("published", 2)
    assert np.array_equal(namespace["result"].filtered, layer.data)

    dock.residual.value = False
    press()
    assert "scan residual" not in viewer.layers


def test_doppler_stays_a_colour_picture(viewer, dock, press):
    (image,) = viewer.open_sample("napari-mixtures", "doppler")
    dock.dynamic_range.value = 60
    press()
    layer = viewer.layers[f"{image.name} despeckled"]
    before, after = np.asarray(image.data), np.asarray(layer.data)
    flow = np.ptp(before, axis=-1) > 50
    assert (layer.rgb, after.dtype) == (True, np.uint8)
    assert np.array_equal(after[flow], before[flow])
    assert (
        np.abs(np.diff(after[..., 2] / 1, axis=0)).sum()
        < np.abs(np.diff(before[..., 2] / 1, axis=0)).sum()
    )
    assert "colour" in dock.summary.value


def test_a_lazy_cine_stays_lazy(viewer, dock, press):
    cine = speckled(regions((3, 64, 64)))
    viewer.add_image(da.from_array(cine, (1, 64, 64)), name="cine")
    dock.picker.axes.value, dock.residual.value = "tyx", True
    press()
    data = viewer.layers["cine despeckled"].data
    assert isinstance(data, da.Array)
    assert np.array_equal(data.compute(), nm.despeckle(cine, axes="tyx").filtered)


def test_channels_in_two_layers_get_a_layer_each(viewer, dock, press):
    for seed, name in enumerate("ab"):
        viewer.add_image(speckled(regions(), seed=seed), name=name)
    dock.picker.channels.value = list(dock.picker.channels.choices)
    press()
    assert np.array_equal(
        viewer.layers["a b despeckled"].data, dock.result.current.result.filtered[..., 1]
    )


def test_a_saved_model_filters_another_image(viewer, dock, press, tmp_path, monkeypatch):
    monkeypatch.setattr(type(dock), "ask_path", lambda *_: tmp_path / "model.json")
    first, second = speckled(regions(), grain=1.2), speckled(regions(seed=1))
    viewer.add_image(first)
    press()
    dock.save_button.clicked()
    dock.load_button.clicked()
    dock.picker.image.value = viewer.add_image(second, name="second")
    press()
    expected = nm.despeckle(second, nm.despeckle(first).model).filtered
    np.testing.assert_array_equal(viewer.layers["second despeckled"].data, expected)


def test_strokes_give_labels_and_guide_the_filter(viewer, dock, press, replay):
    truth = regions(classes=2, size=12)
    image = viewer.add_image(speckled(truth, (30, 90), 1), name="scan")
    dock.painting.new_button.clicked()
    strokes = viewer.layers["scan strokes"]
    strokes.data[::16] = truth[::16]
    dock.reach.value = "near"
    press()
    expected = nm.despeckle(image.data, scribbles=strokes.data, reach="near")
    assert np.array_equal(viewer.layers["scan labels"].data, expected.labels)
    assert np.array_equal(viewer.layers["scan despeckled"].data, expected.filtered)
    assert np.array_equal(replay(dock).filtered, expected.filtered)
    dock.picker.image.value = viewer.add_image(image.data[::-1])
    assert dock.strokes.value is None

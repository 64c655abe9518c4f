import dask.array as da
import dock_controls
import numpy as np
import pandas as pd
import pytest
from qtpy.QtWidgets import QApplication

import napari_mixtures as nm
from napari_mixtures.samples import polar


@pytest.fixture
def dock(open_dock):
    return open_dock("Spectral classes")


@pytest.fixture
def classify(dock, finish):
    def press():
        dock.run_button.clicked()
        finish(dock)
        return dock.result.current

    return press


def test_the_sample_from_one_press_to_files_and_a_script(viewer, dock, classify, tmp_path):
    viewer.open_sample("napari-mixtures", "coast")
    viewer.layers["Coast references"].show_selected_label = True
    classify()
    labels = viewer.layers["Coast blue labels"]
    assert np.mean(labels.data == polar.coast().labels) > 0.99
    assert labels.scale.tolist() == [30, 30]
    assert labels.features["class"].tolist() == list(polar.NAMES.values())
    assert [material.colour for material in dock.view.materials] == list(polar.COLOURS.values())
    dock.view.choice.value = 3
    assert len(dock.view.plot.listDataItems()) == 1 + 1 + 3  # histogram, mixture and bands
    dock.view.choice.value = 0
    assert dock.view.plot.listDataItems()[0].yData == pytest.approx(dock.view.materials[0].means)

    dock.view.table.item(0, 0).setText("=SUM('A1')")
    dock.rule.value, count = "manhattan", len(viewer.layers)
    classify()
    assert len(viewer.layers) == count
    for text, name in (("CSV…", "table.csv"), ("Save…", "saved.json"), ("Copy as Python", "")):
        dock.ask_path = lambda *_, name=name: tmp_path / name
        dock_controls.press(dock, text)
    assert pd.read_csv(tmp_path / "table.csv")["name"][0] == "'=SUM('A1')"
    assert nm.load_signatures(tmp_path / "saved.json").materials[0].name == "=SUM('A1')"
    namespace = {"viewer": viewer}
    exec(QApplication.clipboard().text(), namespace)
    np.testing.assert_array_equal(namespace["result"].labels, labels.data)
    assert namespace["result"].model.classes == dock.result.current.result.model.classes


def test_painting_a_lazy_layer_of_channels(viewer, dock, classify):
    sample = polar.coast(128)
    classify()
    assert "Open an image" in dock.status.value
    data = da.from_array(np.moveaxis(sample.scan.data, -1, 0), chunks=50)
    viewer.add_image(data, name="scene", axis_labels=("c", "y", "x"), translate=(0, 5, 9))
    classify()
    assert "New references" in dock.status.value
    dock.new_button.clicked()
    classify()
    assert "0 painted labels" in dock.status.value
    references = viewer.layers["scene references"]
    references.data[1] = sample.strokes * 2
    classify()
    labels = viewer.layers["scene labels"]
    assert isinstance(labels.data, da.Array)
    assert np.mean(np.asarray(labels.data[0]) == sample.labels * 2) > 0.95
    np.testing.assert_allclose(labels.get_color(6), references.get_color(6), atol=0.01)


def test_saved_signatures_whichever_band_is_the_image(viewer, dock, classify, tmp_path):
    first, second = polar.coast(128), polar.coast(128, seed=1)
    nm.classify_spectra(first.scan, first.strokes).signatures.save(tmp_path / "coast.json")
    layers = viewer.add_image(second.scan.data, channel_axis=2, name=["B1", "B2", "B3"])
    dock.picker.image.value = layers[2]
    dock.ask_path = lambda *_: tmp_path / "missing.json"
    dock.load_button.clicked()
    assert "Cannot load" in dock.status.value and dock.references.enabled
    dock.ask_path = lambda *_: tmp_path / "coast.json"
    dock.load_button.clicked()
    dock.view.table.item(1, 0).setText("Snow")
    result = classify().result
    assert np.mean(viewer.layers["B1 labels"].data == second.labels) > 0.95
    assert result.model.classes[1].name == "Snow" and not dock.references.enabled
    dock.load_button.clicked()
    assert dock.references.enabled

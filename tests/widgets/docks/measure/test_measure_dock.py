import numpy as np
import pandas as pd
import pytest
from qtpy.QtWidgets import QApplication

from napari_mixtures.samples.ivus import pullback


@pytest.fixture
def dock(open_dock):
    return open_dock("Measure")


@pytest.fixture
def press(viewer, dock, finish):
    """Runs the dock, and gives its table once the copied script has given the same."""

    def run():
        dock.run_button.clicked()
        finish(dock)
        assert dock.outcome is not None, dock.status.value
        dock.after[1].clicked()
        names = {"viewer": viewer}
        exec(QApplication.clipboard().text(), names)
        table = dock.outcome.report.table
        pd.testing.assert_frame_equal(getattr(names["result"], "table", names["result"]), table)
        return table

    return run


def test_classes_objects_and_agreement(viewer, dock, press, tmp_path, monkeypatch):
    labels = np.ones((3, 20, 20), np.uint8)
    labels[:, 2:6, 2:6] = labels[2, 10:12, 10:12] = 2
    place = {"scale": (2, 0.5, 0.5), "units": "mm"}
    viewer.add_image(10.0 * labels, name="cells", **place)
    features = {"index": [1, 2], "class": ["ground", "=cell"]}
    viewer.add_labels(labels, features=features, **place)
    assert press()["volume_mm3"].tolist() == [574, 26]
    assert dock.table.horizontalHeaderItem(1).text() == "Volume (mm³)"
    monkeypatch.setattr(type(dock), "ask_path", lambda *_: tmp_path / "table.csv")
    dock.after[0].clicked()
    assert pd.read_csv(tmp_path / "table.csv")["name"].tolist() == ["ground", "'=cell"]

    dock.task.per_slice.value = True
    press()
    assert dock.plot.listDataItems()[1].getData()[1].tolist() == [4, 4, 5]
    dock.table.cellClicked.emit(5, 0)
    assert viewer.dims.current_step[0] == 2

    dock.what.value = "objects"
    dock.task.options.specks.value = dock.task.options.fill_holes.value = False
    assert press()["volume_mm3"].tolist() == [24, 2]
    assert viewer.layers["cells objects"].features["index"].tolist() == [1, 2]
    dock.task.options.min_size.value = 100
    assert press().empty
    assert not viewer.layers["cells objects"].data.any()

    dock.what.value = "agreement"
    dock.run_button.clicked()
    assert "Choose a layer for 'My labels'" in dock.status.value
    dock.task.reference.value = viewer.add_labels(7 * (labels == 2), **place)
    assert press()[["id", "reference", "dice"]].to_numpy().tolist() == [[2, 7, 1]]


def test_the_axes_show_the_values(viewer, dock, press):
    sample = pullback(frames=3, size=64)
    viewer.add_image(sample.scan.data, axis_labels=tuple("tyx"))
    viewer.add_labels(sample.labels, axis_labels=tuple("tyx"))
    press()
    assert dock.chart.choices
    for chart in dock.chart.choices * 2:
        dock.chart.value = chart
        dock.plot.getViewBox().updateAutoRange()
        for side in ("left", "bottom"):
            axis = dock.plot.getAxis(side)
            factor = axis.autoSIPrefixScale * axis.scale  # as pyqtgraph draws them
            assert list(map(float, axis.tickStrings([0.5, 10], factor, 0.5))) == [0.5, 10]
            assert "(x" not in axis.labelString()

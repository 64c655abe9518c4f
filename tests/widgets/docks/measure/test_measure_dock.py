"""The Measure dock on labels that the user gives."""

import numpy as np
import pandas as pd
import pytest
from dock_controls import buttons, press

from napari_mixtures.samples.ivus import pullback

NAMES = {"index": [1, 2], "class": ["ground", "=cell"]}


@pytest.fixture
def dock(open_dock):
    return open_dock("Measure")


@pytest.fixture
def measure(dock, finish, replay):
    """Runs the dock, and gives its table once the copied script has given the same."""

    def run():
        press(dock, dock.run_button.text)
        finish(dock)
        assert dock.result.current is not None, dock.status.value
        again, table = replay(dock), dock.result.current.table
        if dock.what.value != "agreement":
            again = again.tables["objects" if dock.what.value == "objects" else "measurements"]
        pd.testing.assert_frame_equal(again, table)
        return table

    return run


def test_classes_objects_and_agreement(viewer, dock, measure, tmp_path, monkeypatch):
    labels = np.ones((3, 20, 20), np.uint8)
    labels[:, 2:6, 2:6] = labels[2, 10:12, 10:12] = 2
    place = {"scale": (2, 0.5, 0.5), "units": "mm"}
    viewer.add_image(10.0 * labels, name="cells", **place)
    viewer.add_labels(labels, features=NAMES, **place)
    assert measure()["volume_mm3"].tolist() == [574, 26]
    view = dock.table_view
    assert view.table.horizontalHeaderItem(1).text() == "Volume (mm³)"
    monkeypatch.setattr(type(dock), "ask_path", lambda *_: tmp_path / "table.csv")
    press(dock, "CSV…")
    assert pd.read_csv(tmp_path / "table.csv")["name"].tolist() == ["ground", "'=cell"]

    dock.measurements.per_slice.value = True
    measure()
    assert view.plot.listDataItems()[1].getData()[1].tolist() == [4, 4, 5]
    view.table.cellClicked.emit(5, 0)
    assert viewer.dims.current_step[0] == 2

    dock.what.value = "objects"
    dock.objects.specks.value = dock.objects.fill_holes.value = False
    assert measure()["volume_mm3"].tolist() == [24, 2]
    assert viewer.layers["cells objects"].features["index"].tolist() == [1, 2]
    dock.objects.min_size.value = 100
    assert measure().empty
    assert not viewer.layers["cells objects"].data.any()

    dock.what.value = "agreement"
    press(dock, "Compare")
    assert "Choose a layer for 'My labels'" in dock.status.value
    dock.reference.value = viewer.add_labels(7 * (labels == 2), **place)
    assert measure()[["id", "reference", "dice"]].to_numpy().tolist() == [[2, 7, 1]]


def test_only_the_region_is_measured_and_a_class_can_be_one(viewer, dock, measure):
    labels = np.ones((20, 30), np.uint8)
    labels[2:6, 2:6] = labels[10:15, 20:25] = 2
    viewer.add_image(10.0 * labels)
    viewer.add_labels(labels, features=NAMES)
    sides = viewer.add_labels(
        1 + (np.indices((20, 30))[1] >= 10).astype(np.uint8),
        features={"index": [1, 2], "class": ["left", "right"]},
    )
    dock.picker.region.value = viewer.add_labels((sides.data == 1).astype(np.uint8))
    assert measure()["pixels"].tolist() == [200 - 16, 16]
    dock.picker.region.value, dock.picker.region_class.value = sides, 2
    assert measure()["pixels"].tolist() == [400 - 25, 25]
    dock.what.value = "objects"
    assert measure()["pixels"].tolist() == [25]
    dock.what.value, dock.reference.value = (
        "agreement",
        viewer.add_labels(labels * (sides.data - 1)),
    )
    assert measure()["dice"].tolist() == [1, 1]


def test_a_result_is_not_exported_for_other_labels_or_another_image(viewer, dock, measure, qtbot):
    labels = np.ones((20, 30), np.uint8)
    first = viewer.add_image(np.zeros(labels.shape))
    layer = viewer.add_labels(labels)
    measure()
    layer.paint((5, 5), 2)
    qtbot.waitUntil(lambda: not buttons(dock, "CSV…"))
    assert "Out of date" in dock.result.notice.value
    measure()
    viewer.add_image(np.ones(labels.shape))
    viewer.layers.remove(first)
    qtbot.waitUntil(lambda: not dock.table_view.table.isVisibleTo(dock.native))
    assert not buttons(dock, "CSV…")


def test_small_sizes_and_long_times_get_readable_units(viewer, dock, measure, qtbot):
    labels = np.zeros((3, 20, 20), np.uint8)
    labels[:, 5:15, 5:15] = 1
    place = {"scale": (1800, 0.000863, 0.000863), "units": ("s", "mm", "mm")}
    viewer.add_image(10.0 * labels, **place)
    viewer.add_labels(labels, **place)
    measure()
    assert dock.scale.summary.value == "0.863 µm pixels, 30 min a frame."
    assert dock.table_view.plot.getAxis("bottom").labelText == "Time (min)"
    dock.what.value = "objects"
    assert "area_mm2" in measure()
    assert "median 74.5 µm²" in dock.summary.value
    assert dock.object_view.table.frame["Area (µm²)"][0] == pytest.approx(74.4769)


def test_the_axes_show_the_values(viewer, dock, measure):
    sample = pullback(frames=3, size=64)
    viewer.add_image(sample.scan.data, axis_labels=tuple("tyx"))
    viewer.add_labels(sample.labels, axis_labels=tuple("tyx"))
    measure()
    view = dock.table_view
    assert view.chart.choices
    for chart in view.chart.choices * 2:
        view.chart.value = chart
        view.plot.getViewBox().updateAutoRange()
        for side in ("left", "bottom"):
            axis = view.plot.getAxis(side)
            factor = axis.autoSIPrefixScale * axis.scale  # as pyqtgraph draws them
            assert list(map(float, axis.tickStrings([0.5, 10], factor, 0.5))) == [0.5, 10]
            assert "(x" not in axis.labelString()


def test_another_programs_numbered_objects_stay_as_they_are(viewer, dock, measure):
    labels = np.zeros((40, 60), np.uint16)
    for number, (row, column) in enumerate(np.ndindex(3, 5), 1):
        labels[2 + 12 * row : 10 + 12 * row, 5 + 9 * column : 14 + 9 * column] = 2 * number
    viewer.add_image(1.0 * labels, name="cells")
    viewer.add_labels(labels)
    dock.what.value = "objects"
    assert len(measure()) == 15
    np.testing.assert_array_equal(viewer.layers["cells objects"].data, labels)
    dock.objects.numbered.value = False
    assert len(measure()) == 3

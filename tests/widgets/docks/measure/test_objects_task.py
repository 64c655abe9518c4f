import numpy as np
import pandas as pd
import pytest

import napari_mixtures as nm
from napari_mixtures.widgets.docks.measure.object_options import ObjectOptions


@pytest.fixture
def counted(viewer, open_dock, finish, replay):
    """Two segmented frames of nuclei. Gives the dock, a way to press a button, and the image."""
    y, x = np.mgrid[:64, :96]
    discs = [(20, 14, 8), (20, 28, 8), (44, 60, 8), (12, 70, 5), (50, 20, 1.5)]
    masks = [np.hypot(y - i, x - j) < radius for i, j, radius in discs]
    film = np.stack([np.any(masks, axis=0), masks[2]])
    image = np.random.default_rng(0).normal(30 + 90 * film, 4)
    viewer.add_image(image, name="cells", axis_labels=tuple("tyx"), scale=(1, 2, 2))
    segment = open_dock("Segment")
    segment.run_button.clicked()
    finish(segment)
    dock = open_dock("Measure")
    dock.what.value = "objects"

    def press(button=dock.run_button):
        button.clicked()
        finish(dock)
        assert dock.outcome is not None, dock.status.value
        again = replay(dock)
        pd.testing.assert_frame_equal(getattr(again, "table", again), dock.outcome.report.table)
        return dock.outcome.report

    return dock, press, image


def test_the_obvious_path_gives_counts_for_each_frame(counted, tmp_path, monkeypatch):
    dock, press, image = counted
    table = press().table
    result = nm.segment(image, classes="auto", axes="tyx", spacing=(2, 2))
    expected = nm.find_objects(result, split=True, fill_holes=True, min_size="auto").table
    pd.testing.assert_frame_equal(table, expected)
    assert "Found 5 objects" in dock.summary.value
    monkeypatch.setattr(type(dock), "ask_path", lambda *_: tmp_path / "counts.csv")
    dock.after[2].clicked()
    assert pd.read_csv(tmp_path / "counts.csv")["objects"].tolist() == [4, 1]

    dock.what.value = "classes"
    dock.task.count.value = True
    assert press().table["objects"].dropna().tolist() == [4, 1]


def test_the_histogram_colours_filters_and_a_row_leads_to_its_object(viewer, counted):
    dock, press, _ = counted
    press()
    view, layer = dock.task.view, viewer.layers["cells objects"]
    view.coloured.value = True
    small, large, same = (tuple(layer.colormap.map(one)) for one in (1, 4, 5))
    assert small != large == same

    view.keep_button.clicked()
    assert "First drag" in dock.status.value
    view.range.setRegion((500, 1e6))
    assert len(press(view.keep_button).table) == layer.data.max() == 4
    assert "1 outside" in dock.summary.value
    dock.table.cellClicked.emit(3, 0)
    assert viewer.dims.current_step[0] == 1
    assert viewer.scene.camera.center[-2:] == pytest.approx((88, 120))
    assert layer.selected_label == 4
    assert len(press(dock.task.keep_all).table) == 5


def test_points_correct_the_split(viewer, counted):
    dock, press, _ = counted
    clicks = ([(1, 44, 56), (1, 44, 64), (1, 500, 0)], [(0, 20, 19)])
    for button, points in zip(dock.task.correct, clicks, strict=True):
        button.clicked()
        assert viewer.layers.selection.active.mode == "add"
        viewer.layers.selection.active.add(points)
    assert press().counts["objects"].tolist() == [3, 2]


def test_the_options_come_back_as_they_were(qtbot):
    one, other = (ObjectOptions(lambda: {1: "a", 2: "b", 3: "c"}) for _ in range(2))
    assert one.keywords()["class_id"] is None
    one.classes.value, one.size.value, one.min_size.value = [2, 3], 40, 5
    one.clear_border.value = True
    other.show(one.keywords())
    assert other.keywords() == one.keywords()
    assert other.keywords()["class_id"] == [2, 3]

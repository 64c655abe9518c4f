import dask.array as da
import numpy as np
import pandas as pd
import pytest
from dock_controls import press, unfold
from qtpy.QtWidgets import QApplication

BANDS = np.repeat([1, 2, 3], 40)[:, None] * np.ones(120, int)


def tissues(seed=0):
    return np.random.default_rng(seed).gamma(8, np.array([0, 1, 4, 14.0])[BANDS])


@pytest.fixture
def dock(open_dock):
    dock = open_dock("Compare models")
    dock.most.value = 3
    dock.families["student_t"].value = False
    return dock


def test_the_winner_goes_to_the_segment_dock_with_its_image(viewer, dock, finish, open_dock):
    viewer.add_image(tissues(1), name="other")
    dock.picker.image.value = image = viewer.add_image(tissues(), scale=(0.5, 0.5))
    dock.run_button.clicked()
    finish(dock)
    assert dock.summary.value == "Best for its size: 3 Gamma."
    for view in dock.view.view.choices:
        dock.view.view.value = view
        assert dock.view.plot.listDataItems()

    for _ in range(2):
        dock.maps_button.clicked()
        finish(dock)
    maps = [layer for layer in viewer.layers if "local K" in layer.name]
    assert [tuple(layer.scale) for layer in maps] == [(0.5, 0.5)] * 2
    np.testing.assert_array_equal(maps[-1].data, dock.result.current.comparison.maps().kl)

    dock.use_button.clicked()
    segmenter = open_dock("Segment")
    segmenter.run()
    finish(segmenter)
    assert segmenter.result.value.picked.layer is image
    assert segmenter.result.value.result.model.family == "gamma"

    dock.view.models.selectRow(dock.view.models.frame["Model"].tolist().index("2 Rayleigh"))
    dock.use_button.clicked()
    assert segmenter.fit_options.changed_from_default() == {"classes": 2, "family": "rayleigh"}


def test_regions_get_tests_files_and_a_script(viewer, dock, finish, tmp_path, monkeypatch):
    viewer.add_image(tissues())
    dock.by.value = "region"
    dock.run_button.clicked()
    assert "Pick a Labels or Shapes layer" in dock.status.value
    dock.picker.region.value = viewer.add_labels(BANDS)
    dock.run_button.clicked()
    finish(dock)
    assert dock.summary.value == "Best for its size: 1 Gamma, over 3 regions."
    assert dock.view.tests.frame["Lower KL"].tolist()[:3] == ["Gamma"] * 3

    monkeypatch.setattr(type(dock), "ask_path", lambda _, title, kinds, name: tmp_path / name)
    unfold(dock)
    press(dock, "CSV…")
    press(dock, "Tests as CSV…")
    table = dock.result.current.comparison.table
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "models.csv"), table)
    assert len(pd.read_csv(tmp_path / "welch.csv")) == 3 * 10

    press(dock, "Copy as Python")
    exec(QApplication.clipboard().text(), namespace := {"viewer": viewer})
    pd.testing.assert_frame_equal(namespace["result"].table, table)


def test_frames_of_a_lazy_loop_give_lazy_maps(viewer, dock, finish):
    viewer.add_image(da.stack([tissues(seed) for seed in range(4)]))
    dock.by.value, dock.frames.value = "frame", 2
    dock.run_button.clicked()
    finish(dock)
    assert dock.summary.value == "Best for its size: 3 Gamma, over 2 frames."
    dock.maps_button.clicked()
    finish(dock)
    assert isinstance(viewer.layers[-1].data, da.Array)


def test_several_channels_get_a_remedy_in_the_docks_own_words(viewer, dock, finish):
    viewer.add_image(np.dstack([tissues(seed) for seed in range(3)]), rgb=True)
    dock.run_button.clicked()
    finish(dock)
    assert "Click one in the list of Channels" in dock.status.value
    dock.picker.channels.value = dock.picker.channels.choices[1:2]
    dock.run_button.clicked()
    finish(dock)
    assert dock.summary.value == "Best for its size: 3 Gamma."

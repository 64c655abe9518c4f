"""What keeps long work off the main thread."""

import threading

import dask.array as da
import numpy as np
import pytest
from napari.utils.colormaps import DirectLabelColormap
from phantoms import noisy, regions
from qtpy.QtCore import QTimer

from napari_mixtures.data.tissue_class import TissueClass
from napari_mixtures.segmentation import result
from napari_mixtures.widgets.layers import volume_view
from napari_mixtures.widgets.layers.scans import label_colours

IMAGE = noisy(regions((6, 48, 40), size=5))


@pytest.fixture
def dock(viewer, open_dock):
    viewer.add_image(da.from_array(IMAGE, (1, -1, -1)), name="scan")
    return open_dock("Segment")


@pytest.fixture
def settle(qtbot, dock):
    runners = dock.runner, dock.volume_view.runner
    return lambda: qtbot.waitUntil(
        lambda: not any(runner.busy for runner in runners), timeout=120_000
    )


@pytest.fixture
def tiles(monkeypatch):
    """The tiles that the main thread has waited for, and the others."""
    waited, beside, real = [], [], result.posteriors_of
    free = threading.Event()

    def counted(*arguments):
        free.clear()
        (beside if free.wait(2) else waited).append(1)
        return real(*arguments)

    timer = QTimer(interval=1)
    timer.timeout.connect(free.set)
    timer.start()
    monkeypatch.setattr(result, "posteriors_of", counted)
    yield waited, beside
    timer.stop()


def test_neither_a_lazy_result_nor_its_volume_is_computed_on_the_main_thread(
    viewer, dock, settle, tiles, monkeypatch
):
    monkeypatch.setattr(volume_view, "QUICK_VOXELS", 0)
    dock.run()
    settle()
    viewer.dims.ndisplay = 3
    settle()
    waited, beside = tiles
    assert not waited
    assert len(beside) >= len(IMAGE)
    layer = viewer.layers["scan labels"]
    assert layer.visible
    monkeypatch.undo()
    np.testing.assert_array_equal(layer.data, dock.result.value.result.labels)


def test_turning_back_before_the_volume_is_ready_shows_the_labels(
    viewer, dock, settle, monkeypatch
):
    monkeypatch.setattr(volume_view, "QUICK_VOXELS", 0)
    dock.run()
    settle()
    viewer.dims.ndisplay = 3
    assert not viewer.layers["scan labels"].visible
    viewer.dims.ndisplay = 2
    assert viewer.layers["scan labels"].visible
    assert not dock.volume_view.runner.busy


def test_layers_come_one_at_a_time_and_stop_if_the_image_goes(viewer, dock, settle, qtbot):
    dock.run()
    qtbot.waitUntil(lambda: len(viewer.layers) > 1, timeout=120_000)
    assert dock.runner.busy
    viewer.layers.remove("scan")
    settle()
    assert "was removed" in dock.status.value


@pytest.mark.parametrize("dtype", ["uint8", "int8", "uint16"])
def test_class_colours_are_naparis_own(dtype):
    ours = label_colours([TissueClass.numbered(label) for label in (1, 2, 7, 300)])
    labels = np.array([[0, 1, 2], [7, 44, 127]], dtype)
    theirs = DirectLabelColormap(color_dict=ours.color_dict)
    np.testing.assert_array_equal(ours.map(labels), theirs.map(labels))

"""Closing a dock, and the faults of napari's that outlive it."""

import gc
import threading

import numpy as np
import pytest
from phantoms import noisy, regions
from qtpy.QtGui import QOpenGLContext

IMAGE = noisy(regions(size=8))
CLOSERS = {
    "cross": lambda frame: frame.title.close_button.click(),
    "eye": lambda frame: frame.title.hide_button.click(),
    "menu": lambda frame: frame.setVisible(False),
}


@pytest.mark.parametrize("way", CLOSERS)
def test_closing_stops_the_run_and_the_painting(viewer, open_dock, finish, qtbot, way):
    viewer.show()
    viewer.add_image(IMAGE, name="bands")
    dock = open_dock("Segment")
    dock.painting.new_button.native.click()
    strokes, frame, stopped = dock.painting.layer, dock.native.parent(), threading.Event()
    qtbot.waitUntil(lambda: not dock.painting.pending)

    def work(progress):
        try:
            while not stopped.wait(0.01):
                progress(0.5)
        finally:
            stopped.set()

    dock.start(work, lambda _: viewer.add_image(IMAGE))
    qtbot.wait(30)
    CLOSERS[way](frame)
    qtbot.waitUntil(stopped.is_set)
    strokes.paint((10, 10), 1)
    strokes.paint((60, 60), 2)
    assert not dock.painting.pending
    qtbot.wait(50)
    assert (len(viewer.layers), dock.runner.busy) == (2, False)

    if way == "cross":
        dock = open_dock("Segment")
        dock.painting.strokes.value = strokes
    else:
        frame.setVisible(True)
    qtbot.waitUntil(lambda: "bands labels" in viewer.layers, timeout=120_000)
    finish(dock)


def test_a_dock_that_floats_or_is_behind_a_tab_goes_on(viewer, open_dock, finish, qtbot):
    viewer.show()
    viewer.add_image(IMAGE, name="bands")
    dock = open_dock("Segment")
    dock.run()
    dock.native.parent().setFloating(True)
    dock.native.parent().setFloating(False)
    open_dock("Measure")
    finish(dock)
    assert "bands labels" in viewer.layers


def test_layers_are_removed_in_the_canvas_context_after_the_dock_has_gone(viewer, open_dock, qtbot):
    viewer.show()
    viewer.add_image(IMAGE)
    viewer.window.remove_dock_widget(open_dock("Segment").native)
    gc.collect()
    canvas = viewer.window._qt_viewer.canvas.native
    qtbot.waitUntil(canvas.isValid)
    canvas.doneCurrent()
    viewer.layers.pop()
    assert QOpenGLContext.currentContext() is canvas.context()


@pytest.mark.parametrize("dock_first", [True, False])
def test_a_pointer_may_rest_on_the_3d_view(viewer, open_dock, finish, dock_first):
    viewer.add_image(np.stack([IMAGE] * 3), name="bands")
    if dock_first:
        open_dock("Segment")
    viewer.mouse_over_canvas, viewer.cursor.viewbox = True, (0, 0)
    viewer.dims.ndisplay = 3
    dock = open_dock("Segment")
    dock.run()
    finish(dock)
    assert "classes" in dock.status.value
    viewer.layers.selection.active = viewer.layers["bands labels"]
    viewer.mouse_over_canvas = False

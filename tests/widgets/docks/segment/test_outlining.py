"""The Outline tool, with a real mouse and keyboard."""

import numpy as np
import pytest
from dock_controls import press
from experiments import save
from qtpy.QtCore import QPoint, Qt

import napari_mixtures as nm
from napari_mixtures.widgets.layers.corrections import Corrections

Y, X = np.indices((100, 140))
LEFT, RIGHT = np.hypot(Y - 50, X - 40) < 20, np.hypot(Y - 45, X - 105) < 14
IMAGE = np.random.default_rng(0).normal(50 + 100 * (LEFT | RIGHT), 8)


class Hand:
    """Works the tool on a viewer's canvas, at the rows and columns of its first layer."""

    def __init__(self, viewer, tool, qtbot):
        self.viewer, self.tool, self.qtbot = viewer, tool, qtbot
        self.canvas = viewer.window._qt_viewer.canvas.native

    def drag(self, *points, button=Qt.MouseButton.LeftButton):
        camera, image = self.viewer.scene.camera, self.viewer.layers[0]
        world = np.multiply(points, image.scale[-2:]) + image.translate[-2:]
        offsets = (world - camera.center[1:]) * camera.zoom
        places = [self.canvas.rect().center() + QPoint(round(x), round(y)) for y, x in offsets]
        self.qtbot.mousePress(self.canvas, button, pos=places[0])
        for place in places[1:]:
            self.qtbot.mouseMove(self.canvas, place)
            self.qtbot.wait(20)
        self.qtbot.mouseRelease(self.canvas, button, pos=places[-1])

    def key(self, key):
        self.qtbot.keyClick(self.canvas, key)
        return self.settle()

    def settle(self):
        self.qtbot.waitUntil(lambda: not self.tool.runner.busy, timeout=120_000)
        return self.tool.outline and self.tool.outline.labels > 0


@pytest.fixture
def dock(viewer, open_dock):
    viewer.show()
    return open_dock("Segment")


def test_clicks_and_a_box_become_strokes_and_an_object(viewer, dock, qtbot):
    image = viewer.add_image(IMAGE, name="discs", scale=(0.5, 0.5), translate=(30, -8))
    hand = Hand(viewer, dock.outlining, qtbot)
    press(dock, "Outline")
    hand.drag((50, 40))
    assert np.mean((first := hand.settle()) != LEFT) < 0.005
    hand.drag((50, 54), button=Qt.MouseButton.RightButton)
    assert not hand.settle()[50, 54]
    assert np.array_equal(hand.key(Qt.Key.Key_Backspace), first)
    assert hand.key(Qt.Key.Key_Escape) is None and not len(dock.outlining.pen.layer.data)

    dock.outlining.keep_as.value = 2
    hand.drag((50, 40))
    hand.key(Qt.Key.Key_Return)  # before the outline is on show
    strokes = viewer.layers["discs strokes"]
    assert np.array_equal(strokes.data, 2 * first)

    dock.outlining.keep_as.value = 0
    hand.drag((28, 88), (40, 100), (62, 122))
    assert np.mean((boxed := hand.settle()) != RIGHT) < 0.005
    hand.key(Qt.Key.Key_Return)
    annotations = nm.Annotations(edits=Corrections.of(image)["edits"])
    result = nm.analyse(nm.Scan(IMAGE), nm.Recipe(objects={}), annotations)
    labels = result.results["objects"].labels
    assert np.array_equal(labels == labels[45, 105], boxed)

    hand.key(Qt.Key.Key_Escape)
    assert [layer.name for layer in viewer.layers] == ["discs", "discs strokes"]
    strokes.undo()
    assert not strokes.data.any()


def test_an_outline_is_carried_and_a_refused_click_is_forgotten(viewer, dock, qtbot):
    stack = np.array([IMAGE, IMAGE, IMAGE, np.full_like(IMAGE, 50)])
    viewer.add_image(np.where(Y < 10, np.nan, stack), name="stack", rgb=False)
    hand = Hand(viewer, dock.outlining, qtbot)
    press(dock, "Outline")
    hand.drag((4, 40))
    assert hand.settle() is None and "outside the region" in dock.status.value
    hand.drag((50, 40))
    assert hand.settle().any(axis=(1, 2)).tolist() == [False, True, False, False]
    dock.outlining.through.value = dock.outlining.through.choices[1]
    assert hand.settle()[:, 50, 40].tolist() == [True, True, True, False]
    press(dock, "Keep")
    assert viewer.layers["stack strokes"].data[:, 50, 40].tolist() == [1, 1, 1, 0]


def test_a_project_saves_what_is_kept(viewer, open_dock, qtbot, tmp_path):
    viewer.show()
    dock = open_dock("Project")
    save(tmp_path / "plate" / "discs.tif", IMAGE.astype(np.float32))
    dock.open_project(tmp_path / "study.mixtures", create=True)
    dock.listing.add([tmp_path / "plate"])
    qtbot.waitUntil(lambda: not dock.busy, timeout=120_000)
    dock.measuring.count.value = True
    dock.tabs.setCurrentIndex(1)
    hand = Hand(viewer, dock.segmenting.outlining, qtbot)
    press(dock, "Outline")
    hand.tool.keep_as.value = 0
    hand.drag((50, 40))
    hand.drag((50, 54), button=Qt.MouseButton.RightButton)
    cut = hand.settle()
    hand.key(Qt.Key.Key_Return)
    qtbot.waitUntil(lambda: not dock.busy, timeout=120_000)
    objects = np.asarray(viewer.layers["discs objects"].data)
    assert np.array_equal(objects == objects[50, 40], cut)

    hand.tool.keep_as.value = 2
    hand.drag((45, 105))
    disc = hand.settle()
    hand.key(Qt.Key.Key_Return)
    dock.close_project()
    assert hand.tool.pen is None
    dock.open_project(tmp_path / "study.mixtures")
    qtbot.waitUntil(lambda: not dock.busy, timeout=120_000)
    assert np.array_equal(viewer.layers["discs strokes"].data, 2 * disc)

    dock.on_show().layer("mask").data_setitem(np.nonzero(np.indices(disc.shape)[1] < 110), 1)
    dock.tabs.setCurrentIndex(1)
    press(dock, "Outline")
    hand.drag((45, 103))
    assert np.nonzero(hand.settle())[1].max() == 109 < np.nonzero(disc)[1].max()
    dock.close_project()

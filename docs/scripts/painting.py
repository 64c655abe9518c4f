"""Take the screenshots in docs/painting.md. Needs a display."""

from pathlib import Path

import napari
from PIL import Image
from qtpy.QtWidgets import QApplication
from skimage import data

IMAGES = Path(__file__).parents[1] / "images"


def settle():
    for _ in range(20):
        QApplication.processEvents()
        while dock.runner.busy or dock.painting.pending:
            QApplication.processEvents()


def paint(name, *strokes):
    """Paint the next class with straight strokes, each (y, x, y, x)."""
    brush, layer = dock.painting.brush, dock.painting.layer
    if layer.data.any():
        brush.activated.emit(brush.count() - 1)
    brush.renamed.emit(layer.selected_label, name)
    for y0, x0, y1, x1 in strokes:
        for step in range(201):
            at = (y0 + (y1 - y0) * step / 200, x0 + (x1 - x0) * step / 200)
            layer.paint(at, layer.selected_label, refresh=False)
    layer.refresh()
    settle()


def shoot(name):
    viewer.reset_view()
    settle()
    picture = Image.fromarray(viewer.screenshot(canvas_only=False, flash=False)).convert("RGB")
    picture.quantize(method=Image.Quantize.FASTOCTREE).save(IMAGES / name, optimize=True)


viewer = napari.Viewer()
viewer.window.resize(1366, 768)
viewer.open_sample("napari-mixtures", "histology")
dock = viewer.window.add_plugin_dock_widget("napari-mixtures", "Segment")[1]
dock.painting.new_button.native.click()
paint("Stained gland", (40, 60, 235, 150), (300, 75, 480, 135), (230, 400, 275, 420))
paint("Stroma", (270, 160, 470, 205), (60, 485, 330, 470), (350, 20, 420, 25))
shoot("painting-everywhere.png")

viewer.layers.clear()
viewer.theme = "light"
viewer.add_image(data.coins(), name="Coins")
dock.painting.new_button.native.click()
dock.fit_options.reach.value = "near"
paint("Background", (88, 30, 88, 350), (160, 30, 160, 250), (228, 60, 228, 350))
paint("Coin", (124, 196, 124, 216), (186, 330, 186, 364))
shoot("painting-near.png")
viewer.close()

"""Take the screenshot in the README and docs/segment.md. Needs a display."""

from pathlib import Path

import napari
from PIL import Image
from qtpy.QtTest import QTest

from napari_mixtures.widgets.launch import show_demo

viewer = napari.Viewer()
viewer.window.resize(1366, 768)
dock = show_demo(viewer)
while dock.runner.busy:
    QTest.qWait(50)
QTest.qWait(300)
viewer.reset_view()
picture = Image.fromarray(viewer.screenshot(canvas_only=False, flash=False)).convert("RGB")
picture.quantize(dither=Image.Dither.NONE).save(
    Path(__file__).parents[1] / "images" / "segment.png", optimize=True
)
viewer.close()

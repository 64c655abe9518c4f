"""Take the screenshot in docs/objects.md, of the benchmark's simulated nuclei. Needs a display."""

import runpy
from pathlib import Path

import napari
import numpy as np
from PIL import Image
from qtpy.QtTest import QTest

DOCS = Path(__file__).parents[1]
nuclei = runpy.run_path(str(DOCS.parent / "benchmarks" / "objects.py"))["nuclei"]

viewer = napari.Viewer()
viewer.window.resize(1366, 768)
image, _ = nuclei(np.random.default_rng(0), (440, 400), 12)
viewer.add_image(image, name="nuclei", scale=(0.5, 0.5), units="µm")
for name in ("Segment", "Measure"):
    frame, dock = viewer.window.add_plugin_dock_widget("napari-mixtures", name)
    if name == "Measure":
        dock.what.value = "objects"
    dock.run_button.clicked()
    while dock.runner.busy:
        QTest.qWait(50)
    frame.setVisible(name == "Measure")
QTest.qWait(300)
viewer.reset_view()
picture = Image.fromarray(viewer.screenshot(canvas_only=False, flash=False)).convert("RGB")
picture.quantize(dither=Image.Dither.NONE).save(DOCS / "images" / "objects.png", optimize=True)
viewer.close()

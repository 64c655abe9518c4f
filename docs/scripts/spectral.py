"""Print the table in docs/spectral-methods.md, and take the dock's screenshot. Needs a display."""

from pathlib import Path

import napari
import numpy as np
from PIL import Image
from qtpy.QtWidgets import QApplication
from scipy import ndimage

import napari_mixtures as nm
from napari_mixtures.samples.polar import coast

first, second = coast(), coast(seed=1)
inner = ndimage.maximum_filter(first.labels, 5) == ndimage.minimum_filter(first.labels, 5)
print("| Rule | Away from borders | All pixels | All pixels of another scene |")
print("| --- " * 4 + "|")
for rule in ("likelihood", "manhattan"):
    result = nm.classify_spectra(first.scan, first.strokes, rule=rule)
    other = nm.classify_spectra(second.scan, result.signatures, rule=rule)
    right = result.labels == first.labels
    shares = right[inner].mean(), right.mean(), np.mean(other.labels == second.labels)
    print(f'| `"{rule}"` |', " | ".join(f"{share:.2%}" for share in shares), "|")

viewer = napari.Viewer()
viewer.window.resize(1366, 768)
viewer.open_sample("napari-mixtures", "coast")
dock = viewer.window.add_plugin_dock_widget("napari-mixtures", "Spectral classes")[1]
dock.run()
while dock.runner.busy:
    QApplication.processEvents()
dock.view.choice.value = 4
for _ in range(20):
    QApplication.processEvents()
viewer.reset_view()
picture = Image.fromarray(viewer.screenshot(canvas_only=False, flash=False)).convert("RGB")
picture.quantize(method=Image.Quantize.FASTOCTREE).save(
    Path(__file__).parents[1] / "images" / "spectral.png", optimize=True
)
viewer.close()

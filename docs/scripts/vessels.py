"""The screenshot in vessels.md, and its figures for the simulated pullbacks. Needs a display."""

from pathlib import Path

import napari
import numpy as np
from PIL import Image
from qtpy.QtTest import QTest

import napari_mixtures as nm
from napari_mixtures.samples.ivus import beating_pullback, pullback

sample = pullback()
vessel = nm.trace_vessel(sample.scan)
for name, least in (("lumen", 3), ("vessel", 2)):
    found, true = vessel.labels >= least, sample.anatomy >= least
    sizes = found.sum(axis=(1, 2)), true.sum(axis=(1, 2))
    dice = 2 * (found & true).sum(axis=(1, 2)) / sum(sizes)
    print(f"{name}: mean Dice {dice.mean():.3f}, area {np.divide(*sizes).mean() - 1:+.1%}")

beating = beating_pullback(size=128, heart_rates=(60, 100))
picked = nm.gate(beating.scan)
errors = np.abs(picked[:, None] - beating.stillest).min(axis=1)
print(f"gate: {len(picked)} of {len(beating.stillest)} beats, at most {errors.max()} frames out")

viewer = napari.Viewer()
viewer.window.resize(1366, 768)
viewer.open_sample("napari-mixtures", "heartbeat")
dock = viewer.window.add_plugin_dock_widget("napari-mixtures", "Vessel")[1]
dock.results.angle.value = 90
dock.run()
while dock.runner.busy:
    QTest.qWait(50)
QTest.qWait(300)
viewer.reset_view()
picture = Image.fromarray(viewer.screenshot(canvas_only=False, flash=False)).convert("RGB")
picture.quantize(dither=Image.Dither.NONE).save(
    Path(__file__).parents[1] / "images" / "vessel.png", optimize=True
)
viewer.close()

"""Follow the tutorials in napari, and take their screenshots. Needs a display.

Name some of nuclei, brain and ivus to take only theirs.
"""

import os
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import napari
import numpy as np
from PIL import Image
from qtpy.QtTest import QTest

from napari_mixtures.ultrasound.vessel.outlines import pulled

IMAGES = Path(__file__).parents[1] / "images"
# What is drawn here must not go into the user's recovery store, or be offered from it.
DATA_HOME = TemporaryDirectory()
os.environ["XDG_DATA_HOME"] = DATA_HOME.name


def open_dock(viewer, name):
    dock = viewer.window.add_plugin_dock_widget("napari-mixtures", name)[1]
    QTest.qWait(200)
    return dock


def shoot(dock, name):
    QTest.qWait(100)
    while dock.runner.busy:
        QTest.qWait(50)
    QTest.qWait(300)
    dock.viewer.reset_view()
    picture = Image.fromarray(dock.viewer.screenshot(canvas_only=False, flash=False)).convert("RGB")
    picture.quantize(dither=Image.Dither.NONE).save(IMAGES / f"{name}.png", optimize=True)


def nuclei(viewer):
    viewer.open_sample("napari-mixtures", "nuclei")
    dock = open_dock(viewer, "Segment")
    dock.run_button.clicked()
    shoot(dock, "tutorial-nuclei-classes")
    dock = open_dock(viewer, "Measure")
    dock.what.value = "objects"
    dock.run_button.clicked()
    shoot(dock, "tutorial-nuclei-objects")


def brain(viewer):
    viewer.open_sample("napari-mixtures", "brain")
    dock = open_dock(viewer, "Segment")
    dock.picker.channels.native.selectAll()
    dock.fit_options.classes.value = 3
    dock.run_button.clicked()
    shoot(dock, "tutorial-brain-classes")
    dock = open_dock(viewer, "Measure")
    dock.run_button.clicked()
    shoot(dock, "tutorial-brain-volumes")


def ivus(viewer):
    viewer.open_sample("napari-mixtures", "heartbeat")
    dock = open_dock(viewer, "Vessel")
    dock.results.angle.value = 20
    dock.run_button.clicked()
    shoot(dock, "vessel")
    dock.results.gated.value = True
    shoot(dock, "tutorial-ivus-gated")
    frame = int(dock.result.current.frames[5])
    dock.go_to(frame)
    points = pulled(dock.editor.outlines(frame)["lumen"], 0, np.array([-6, 0]))
    dock.editor.changed("lumen", frame, points)
    shoot(dock, "tutorial-ivus-gated")
    report = dock.result.current.report
    dock.go_to(report.summary["minimum_lumen_frame"])
    shoot(dock, "tutorial-ivus-composition")


for tutorial in (nuclei, brain, ivus):
    if tutorial.__name__ in (sys.argv[1:] or [tutorial.__name__]):
        viewer = napari.Viewer()
        viewer.window.resize(1366, 768)
        tutorial(viewer)
        viewer.close()

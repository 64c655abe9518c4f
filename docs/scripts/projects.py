"""Take the pictures of the Project dock and its report. Needs a display, and chromium."""

import subprocess
import tempfile
from pathlib import Path

import napari
from PIL import Image
from qtpy.QtTest import QTest

from napari_mixtures.samples.experiment import sample_project

IMAGES = Path(__file__).parents[1] / "images"


def settle():
    QTest.qWait(100)
    while dock.busy:
        QTest.qWait(50)


def keep(picture, name):
    picture.convert("RGB").quantize(dither=Image.Dither.NONE).save(IMAGES / name, optimize=True)


with tempfile.TemporaryDirectory() as scratch:
    folder = Path(scratch)
    viewer = napari.Viewer()
    viewer.window.resize(1366, 768)
    dock = viewer.window.add_plugin_dock_widget("napari-mixtures", "Project")[1]
    project = sample_project(folder)
    project.exclude("treated_3")
    dock.open_project(project.path)
    dock.measuring.count.value = True
    for action in (
        dock.run,
        dock.review.accept,
        lambda: dock.tabs.setCurrentIndex(2),
    ):
        settle()
        action()
    QTest.qWait(300)
    keep(Image.fromarray(viewer.screenshot(canvas_only=False, flash=False)), "project.png")
    page = dock.project.export(folder / "results").report
    viewer.close()
    options = ["--headless", "--no-sandbox", "--hide-scrollbars", "--window-size=1000,1280"]
    shot = folder / "page.png"
    subprocess.run(["chromium", *options, f"--screenshot={shot}", page.as_uri()], check=True)
    keep(Image.open(shot), "project-report.png")

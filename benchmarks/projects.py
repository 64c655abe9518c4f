"""A project of 1,000 images beside one of ten: opening it, saving a stroke, and memory.

    python benchmarks/projects.py [--images N] [--no-dock] [--run]

Each size is measured in a process of its own. The dock needs a display. `--run` also labels and
measures every image, which takes minutes. Times are of the CPU, and memory needs Linux.
"""

import argparse
import multiprocessing
import re
import statistics
import tempfile
import time
import tracemalloc
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import tifffile

import napari_mixtures as nm

FEW = 10
SIDE = 128
REPEATS = 7


def make_project(folder, count):
    """Create a project of images of discs on noise, with strokes on the first."""
    rng, (y, x) = np.random.default_rng(0), np.indices((SIDE, SIDE))
    inside = np.hypot(y % 32 - 16, x % 32 - 16) < 9
    (folder / "images").mkdir(parents=True)
    for number in range(count):
        image = rng.poisson(40 + 80 * inside).astype(np.uint16)
        tifffile.imwrite(folder / "images" / f"{number}.tif", image)
    project = nm.Project(folder / "study.mixtures")
    project.add_all(folder / "images")
    project.set_strokes("0", (1 + inside) * (y == 16))
    return project.path


def milliseconds(action):
    """The median time of `REPEATS` calls, after one call to warm up."""
    times = []
    for _ in range(REPEATS + 1):
        start = time.process_time()
        action()
        times.append(1000 * (time.process_time() - start))
    return statistics.median(times[1:])


def resident(key="VmRSS"):
    return int(re.search(rf"{key}:\s+(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def in_python(path, run):
    found = {"Open, ms": milliseconds(lambda: nm.Project(path))}
    found["Open and list the names, ms"] = milliseconds(lambda: nm.Project(path).names)
    tracemalloc.start()
    project = nm.Project(path)
    found["Held by the open project, KiB"] = tracemalloc.get_traced_memory()[0] / 1024
    tracemalloc.stop()
    strokes = project.strokes("0")
    found["Save strokes, ms"] = milliseconds(lambda: project.set_strokes("0", strokes))
    if run:
        project.run()
        found["Peak of a whole run, MiB"] = resident("VmHWM")
    return found


def in_dock(path):
    import napari
    from qtpy.QtTest import QTest

    viewer = napari.Viewer()
    dock = viewer.window.add_plugin_dock_widget("napari-mixtures", "Project")[1]
    dock.segmenting.live.value = False

    def reopen():
        dock.close_project()
        dock.open_project(path)
        while dock.busy:
            QTest.qWait(10)

    found = {"Open in the dock and show an image, ms": milliseconds(reopen)}
    bar = dock.images.verticalScrollBar()
    for row in range(0, bar.maximum() + 1, 6):
        bar.setValue(row)
        dock.images.viewport().repaint()
    found["napari after scrolling through the table, MiB"] = resident()
    viewer.close()
    return found


def alone(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=int, default=1000)
    parser.add_argument("--no-dock", action="store_true")
    parser.add_argument("--run", action="store_true")
    options = parser.parse_args()
    columns = []
    with tempfile.TemporaryDirectory() as scratch:
        for count in (FEW, options.images):
            path = make_project(Path(scratch, str(count)), count)
            columns.append(alone(in_python, path, options.run))
            columns[-1] |= {} if options.no_dock else alone(in_dock, path)
    print(f"| | {FEW} images | {options.images:,} images | Ratio |\n| --- | --- | --- | --- |")
    for title, few in columns[0].items():
        many = columns[1][title]
        print(f"| {title} | {few:.3g} | {many:.3g} | {many / few:.2f} |")

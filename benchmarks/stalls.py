"""The longest time for which napari's main thread does not answer, in each step of common work.

    python benchmarks/stalls.py [SCENE ...]

It needs a display; on a server, put `xvfb-run -a` before it. A timer ticks on the main thread, and
a stall is the gap between two ticks. Each scene has a process of its own, so that it pays for its
imports. Steps that begin with "napari" use nothing of the plugin, and show what the viewer itself
takes on this machine.
"""

import argparse
import gc
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import napari
import numpy as np
from large import make_volume
from qtpy.QtCore import QEventLoop, QTimer

PLUGIN = "napari-mixtures"
TICK_MS = 5
QUIET_TICKS = 60
"""A step is over once nothing has been at work for so many ticks."""


class CollectorClock:
    """The time that Python's garbage collector has taken. It stops every thread."""

    def __init__(self):
        self.seconds = self.start = 0.0
        gc.callbacks.append(self.count)

    def count(self, phase, _):
        if phase == "start":
            self.start = time.perf_counter()
        else:
            self.seconds += time.perf_counter() - self.start


class Session:
    def __init__(self, folder):
        self.collector = CollectorClock()
        self.folder, self.viewer, self.docks = folder, napari.Viewer(), []
        self.viewer.window.resize(1366, 768)
        self.step(None, lambda: self.viewer.add_image(np.eye(64)))
        self.step(None, lambda: self.viewer.add_labels(np.eye(64, dtype=np.uint8)))
        self.step(None, self.viewer.layers.clear)

    def step(self, title, action):
        """Do something in the event loop, wait for all that follows, and print the worst stall."""
        loop, timer, idle, returned = QEventLoop(), QTimer(), [], []
        ticks = [(time.perf_counter(), self.collector.seconds)]

        def tick():
            ticks.append((time.perf_counter(), self.collector.seconds))
            idle.append(bool(returned) and not any(map(at_work, self.docks)))
            if len(idle) > QUIET_TICKS and all(idle[-QUIET_TICKS:]):
                loop.quit()

        timer.timeout.connect(tick)
        timer.start(TICK_MS)
        QTimer.singleShot(0, lambda: returned.append(action()))
        loop.exec()
        timer.stop()
        if title:
            gaps, collecting = np.diff(ticks, axis=0).T
            seconds = ticks[-QUIET_TICKS][0] - ticks[0][0]
            print(
                f"| {title} | {seconds:.2f} | {max(gaps):.2f} | {max(gaps - collecting):.2f} |",
                flush=True,
            )

    def open(self, name, title=None):
        add = self.viewer.window.add_plugin_dock_widget
        self.step(title, lambda: self.docks.append(add(PLUGIN, name)[1]))
        return self.docks[-1]

    def lazy_image(self, depth, side, chunk, pyramid=False):
        import napari_mixtures as nm

        path = self.folder / "volume.zarr"
        make_volume(path, depth, side, (1, chunk, chunk))
        data = nm.read(path).data.squeeze()
        if pyramid:
            scan = nm.read(nm.write(data, self.folder / "pyramid.zarr"))
            data = [scan.data, *scan.levels]
        self.step(None, lambda: self.viewer.add_image(data, contrast_limits=(0, 4000)))

    def show_in(self, dimensions):
        self.viewer.dims.ndisplay = dimensions

    def next_plane(self):
        self.viewer.dims.set_current_step(0, self.viewer.dims.current_step[0] + 1)


def at_work(dock):
    painting = getattr(dock, "painting", None)
    busy = dock.runner.busy or dock.volume_view.runner.busy or getattr(dock, "busy", False)
    return busy or getattr(painting, "pending", False)


def sample(session):
    viewer = session.viewer
    session.step("Open the IVUS sample", lambda: viewer.open_sample(PLUGIN, "pullback"))
    dock = session.open("Segment", "Open Segment")
    session.step("Its first run", dock.run)
    session.step("Its second run", dock.run)
    session.open("Measure", "Open Measure")
    stack = np.ones((16, 384, 384), np.uint8)
    session.step("napari adds an image", lambda: viewer.add_image(stack))
    session.step("napari adds labels", lambda: viewer.add_labels(stack))


def objects(session):
    session.lazy_image(1, 4096, 1024)
    session.step("Segment a lazy 4096² image", session.open("Segment").run)
    dock = session.open("Measure")
    dock.what.value = "objects"
    session.step("Find its objects", dock.run)
    plane = np.ones((4096, 4096), np.uint32)
    session.step("napari adds 4096² labels", lambda: session.viewer.add_labels(plane))


def volume(session):
    session.lazy_image(64, 512, 512)
    session.step("napari shows a lazy 64 x 512² image in 3-D", lambda: session.show_in(3))
    session.step(None, lambda: session.show_in(2))
    session.step("Segment it", session.open("Segment").run)
    session.step("Step to the next plane", session.next_plane)
    session.step("Show the result in 3-D", lambda: session.show_in(3))


def painting(session):
    session.lazy_image(1, 4096, 1024, pyramid=True)
    dock = session.open("Segment")
    session.step("Start to paint on a lazy 4096² pyramid", lambda: dock.painting.begin(()))

    def stroke(label, row, column):
        dock.painting.layer.paint_polygon(np.add([[0, 0], [0, 20], [20, 0]], (row, column)), label)

    session.step(None, lambda: stroke(1, 26, 81))
    session.step("The stroke that first gives labels", lambda: stroke(2, 26, 172))
    session.step("Another stroke", lambda: stroke(1, 170, 81))


def project(session):
    from napari_mixtures.samples.experiment import sample_project

    study = sample_project(session.folder)
    name, truth = next(
        (name, study.reference(name)) for name in study.names if study.reference(name) is not None
    )
    study.set_strokes(name, np.where(np.arange(len(truth))[:, None] % 32, 0, truth))
    dock = session.open("Project")
    session.step("Open a project", lambda: dock.open_project(session.folder / "nuclei.mixtures"))
    session.step("Run it", dock.run)
    session.step("Step to its next image", lambda: dock.step(1))


SCENES = {scene.__name__: scene for scene in (sample, objects, volume, painting, project)}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("scenes", nargs="*", metavar="SCENE", help=f"of {', '.join(SCENES)}")
    parser.add_argument("--here", action="store_true", help="run in this process")
    options = parser.parse_args()
    if options.here:
        for name in options.scenes:
            with tempfile.TemporaryDirectory() as folder:
                os.environ["XDG_DATA_HOME"] = folder  # Keep its strokes out of the recovery store.
                session = Session(Path(folder))
                SCENES[name](session)
                session.viewer.close()
        return
    print("| Step | Seconds | Longest stall, s | Without garbage collection, s |")
    print("| --- | --- | --- | --- |", flush=True)
    for name in options.scenes or SCENES:
        subprocess.run([sys.executable, __file__, "--here", name], check=True)


if __name__ == "__main__":
    main()

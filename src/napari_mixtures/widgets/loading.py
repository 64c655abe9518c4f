"""Slow work that napari calls on its main thread and waits for: imports, and making samples."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from typing import TypeVar

from npe2 import PluginContext
from qtpy.QtCore import QEventLoop, Qt, QThread, QTimer
from qtpy.QtWidgets import QApplication, QProgressDialog

T = TypeVar("T")

POLL_MS = 10
SHARED_IMPORTS = (".docks.measure.dock", ".docks.segment.dock")
"""Between them, these import the libraries that the docks need. No import makes a Qt object."""


def activate(context: PluginContext) -> None:
    """Import the plugin while the viewer goes on drawing. napari calls it before any command."""
    if _has_window():
        wait_for(lambda: [import_module(name, __package__) for name in SHARED_IMPORTS])


def wait_for(work: Callable[[], T]) -> T:
    """Return the result of `work`, which must not touch Qt, and keep the viewer drawing meanwhile.

    A modal dialog shows that it is busy, and keeps the user from giving the command twice.
    """
    if not _has_window():
        return work()
    dialog = QProgressDialog("Loading Mixtures…", None, 0, 0, QApplication.activeWindow())
    dialog.setWindowTitle("Mixtures")
    dialog.setWindowModality(Qt.WindowModality.ApplicationModal)
    dialog.show()
    loop, timer = QEventLoop(), QTimer(dialog)
    with ThreadPoolExecutor(1, "napari-mixtures") as pool:
        future = pool.submit(work)
        timer.timeout.connect(lambda: loop.quit() if future.done() else None)
        timer.start(POLL_MS)
        loop.exec()
    timer.stop()
    dialog.reset()
    dialog.deleteLater()
    return future.result()


def _has_window() -> bool:
    """Whether this is Qt's main thread, with a window on the screen."""
    application = QApplication.instance()
    if not isinstance(application, QApplication) or QThread.currentThread() != application.thread():
        return False
    return any(window.isVisible() for window in application.topLevelWidgets())

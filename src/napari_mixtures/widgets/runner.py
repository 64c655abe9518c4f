"""Work off the main thread, with progress and Cancel."""

import logging
from collections.abc import Callable, Generator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

from qtpy.QtCore import QObject, QTimer, Signal

from ..data.progress import Progress
from .docks.docking import Docking

POLL_MS = 10
_OVER = object()
_CANCELLERS: set[Callable[[], None]] = set()


@dataclass
class _Run:
    deliver: Callable[[Any], object]
    future: Future = field(default_factory=Future)
    done: float = 0.0
    cancelled: bool = False
    steps: Generator | None = None

    def progress(self, done: float) -> None:
        if self.cancelled:
            raise CancelledError
        self.done = done


class Runner(QObject):
    """Runs one job at a time. A newer job cancels the one before, whose result is dropped.

    The worker touches nothing of Qt's: a timer on the main thread watches it, and dies with the
    dock, so a job may outlive its dock harmlessly. A job is `dropped` if its dock is closed.
    """

    progressed = Signal(float)
    failed = Signal(str)
    dropped = Signal()
    busy_changed = Signal(bool)

    def __init__(self, docking: Docking) -> None:
        super().__init__(docking)
        self._pool = ThreadPoolExecutor(1, "napari-mixtures")
        self._runs: list[_Run] = []
        self._timer = QTimer(self)
        self._timer.setInterval(POLL_MS)
        self._timer.timeout.connect(self._poll)
        self.destroyed.connect(_canceller(self._runs))

    @property
    def busy(self) -> bool:
        return bool(self._runs)

    def start(self, work: Callable[[Progress], Any], deliver: Callable[[Any], object]) -> None:
        """Call `work(progress)` in the background, then `deliver` its result on this thread.

        If `deliver` is a generator, the viewer answers the user wherever it yields, and the job may
        be cancelled there.
        """
        _cancel(self._runs)
        run = _Run(deliver)
        run.future = self._pool.submit(work, run.progress)
        self._watch(run)

    def _watch(self, run: _Run) -> None:
        self._runs.append(run)
        self._timer.start()
        self.busy_changed.emit(True)

    def cancel(self) -> None:
        _cancel(self._runs)
        self._timer.stop()
        self.busy_changed.emit(False)

    def _poll(self) -> None:
        if not self.parent().is_open:
            self.cancel()
            self.dropped.emit()
            return
        run = self._runs[0]
        self.progressed.emit(run.done)
        if not run.future.done():
            return
        self.cancel()  # A delivery finds the runner idle, so that it can start the next job.
        try:
            steps = run.steps or run.deliver(run.future.result())
            if isinstance(steps, Generator) and next(steps, _OVER) is not _OVER and not self.busy:
                run.steps = steps
                self._watch(run)
        except Exception as error:
            self.failed.emit(sentence(error))


def sentence(error: Exception) -> str:
    """An error as a message for the user. The traceback of an unexpected one is logged."""
    if isinstance(error, ValueError | OSError):
        return str(error)
    if isinstance(error, MemoryError):
        return "There is not enough memory. Open the image lazily, or analyse a part of it."
    logging.getLogger("napari_mixtures").error("Unexpected error", exc_info=error)
    return f"Something went wrong ({type(error).__name__}: {error}). napari's log has the details."


def _canceller(runs: list[_Run]) -> Callable[[], None]:
    """A function that cancels these runs. It is kept alive, or Qt could call it once collected."""

    def cancel() -> None:
        _cancel(runs)
        _CANCELLERS.discard(cancel)

    _CANCELLERS.add(cancel)
    return cancel


def _cancel(runs: list[_Run]) -> None:
    while runs:
        run = runs.pop()
        run.cancelled = True
        run.future.cancel()

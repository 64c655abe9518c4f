"""Saving each change to a layer as it is made, off the main thread."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from typing import Any

from napari.layers import Layer
from qtpy.QtCore import QObject, QTimer, Signal

from .runner import POLL_MS, sentence

RETRY_MS = 3000
"""The pause after a failure, such as a full disk."""
EVENTS = ("paint", "set_data", "data", "metadata", "scale", "units")
"""The events after which a layer may need saving. Undo and redo emit only `set_data`."""
SaveJob = Callable[[], bool]
"""Saves something in the background, and returns whether it had changed."""


@dataclass(eq=False)
class _Watch:
    layers: Sequence[Layer]
    kind: str
    prepare: Callable[[], SaveJob]
    dirty: bool
    saving: Future | None = None


class Autosave(QObject):
    """Saves the layers that it watches, whether or not their dock is on show.

    Attributes
    ----------
    saved : Signal(str)
        Gives the kind of drawing that has changed on the disk.
    trouble : str
        Why something is not saved, or "". `troubled` is emitted when this changes.
    """

    saved = Signal(str)
    troubled = Signal()

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.trouble = ""
        self._pool = ThreadPoolExecutor(1, "napari-mixtures-save")
        self._watches: list[_Watch] = []
        self._timer = QTimer(self)
        self._timer.setSingleShot(True)
        self._timer.timeout.connect(self._step)

    @property
    def pending(self) -> bool:
        """Whether a change has yet to be saved."""
        return any(watch.dirty or watch.saving for watch in self._watches)

    def watch(
        self,
        layers: Sequence[Layer],
        kind: str,
        prepare: Callable[[], SaveJob],
        dirty: bool = False,
    ) -> None:
        """Save the first of these layers after any of them has changed, and at once if `dirty`.

        `prepare` is called on the main thread, where it reads the layers and returns the job.
        """
        self._watches.append(_Watch(layers, kind, prepare, dirty))
        for layer in layers:
            for name in EVENTS:
                if name in layer.events.emitters:
                    layer.events[name].connect(self._mark_dirty)
        self._timer.start(0)

    def finish(self) -> None:
        """Wait until all is saved, or has failed to be."""
        for _ in range(2):  # the save in hand, and then any stroke since
            for watch in self._watches:
                self._start(watch)
                wait([watch.saving] if watch.saving else [])
                self._collect(watch)

    def release(self, layer: Layer | None = None) -> None:
        """Save all, and stop watching a `layer`, or all layers.

        Raises `OSError` if the save fails. The layers are then still watched.
        """
        self.finish()
        ended = [watch for watch in self._watches if layer is None or watch.layers[0] == layer]
        if any(watch.dirty for watch in ended):
            raise OSError(self.trouble)
        self._watches = [watch for watch in self._watches if watch not in ended]

    def _mark_dirty(self, event: Any) -> None:
        """Only set a flag, since a paint event may come before its pixels are written."""
        for watch in self._watches:
            watch.dirty |= event.source in watch.layers
        self._timer.start(0)

    def _step(self) -> None:
        failed = False
        for watch in self._watches:
            if self._collect(watch):
                self._start(watch)
            else:
                failed = True
        if self.pending:
            self._timer.start(RETRY_MS if failed else POLL_MS)

    def _start(self, watch: _Watch) -> None:
        if watch.dirty and watch.saving is None:
            watch.dirty = False
            try:
                watch.saving = self._pool.submit(watch.prepare())
            except Exception as error:  # It is reported and tried again, like a failed save.
                watch.saving = Future()
                watch.saving.set_exception(error)

    def _collect(self, watch: _Watch) -> bool:
        """Take the result of a save that has ended. Return False if it failed."""
        if watch.saving is None or not watch.saving.done():
            return True
        done, watch.saving = watch.saving, None
        try:
            changed = done.result()
        except Exception as error:
            watch.dirty = True
            self._set_trouble(
                f"'{watch.layers[0].name}' is NOT saved. {sentence(error)} Keep napari open: "
                "saving is tried again every few seconds."
            )
            return False
        self._set_trouble("")
        if changed:
            self.saved.emit(watch.kind)
        return True

    def _set_trouble(self, trouble: str) -> None:
        if trouble != self.trouble:
            self.trouble = trouble
            self.troubled.emit()

"""Saving each stroke as it is made, off the main thread."""

from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, replace

from napari.layers import Labels
from qtpy.QtCore import QObject, QTimer, Signal

from ....project.drawing import Drawing
from ...runner import POLL_MS, sentence

RETRY_MS = 3000
"""After a failure, such as a full disk."""
EVENTS = ("paint", "set_data", "data")
"""Undo and redo announce nothing but the redrawing."""


@dataclass(eq=False)
class _Watch:
    layer: Labels
    drawing: Drawing
    dirty: bool = False
    saving: Future | None = None


class Autosave(QObject):
    """Saves the layers that it watches, whether or not their dock is on show.

    `saved` gives the kind of labels that changed. `trouble` is why some are not saved, or "".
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
        return any(one.dirty or one.saving for one in self._watches)

    def watch(self, layer: Labels, drawing: Drawing) -> None:
        self._watches.append(_Watch(layer, drawing))
        for name in EVENTS:
            getattr(layer.events, name).connect(self._stir)

    def finish(self) -> None:
        """Wait until all is saved, or has failed to be."""
        for _ in range(2):  # the save in hand, and then any stroke since
            for one in self._watches:
                self._start(one)
                wait([one.saving] if one.saving else [])
                self._collect(one)

    def release(self) -> None:
        """Save all and watch nothing more. If that fails, the layers must stay."""
        self.finish()
        if self.pending:
            raise OSError(self.trouble)
        for one in self._watches:
            for name in EVENTS:
                getattr(one.layer.events, name).disconnect(self._stir)
        self._watches.clear()

    def _stir(self, event: object) -> None:
        """Only a flag, since a paint event may come before its pixels do."""
        for one in self._watches:
            one.dirty |= one.layer == getattr(event, "source", None)
        self._timer.start(0)

    def _step(self) -> None:
        failed = False
        for one in self._watches:
            if self._collect(one):
                self._start(one)
            else:
                failed = True
        if self.pending:
            self._timer.start(RETRY_MS if failed else POLL_MS)

    def _start(self, one: _Watch) -> None:
        if one.dirty and one.saving is None:
            one.dirty, drawing = False, one.drawing
            drawing.labels = replace(drawing.labels, array=one.layer.data)
            one.saving = self._pool.submit(drawing.save)

    def _collect(self, one: _Watch) -> bool:
        """False if a save has just failed."""
        if one.saving is None or not one.saving.done():
            return True
        done, one.saving = one.saving, None
        try:
            changed = done.result()
        except Exception as error:
            one.dirty = True
            self._set_trouble(
                f"'{one.layer.name}' is NOT saved. {sentence(error)} Keep napari open: saving is "
                "tried again every few seconds."
            )
            return False
        self._set_trouble("")
        if changed:
            self.saved.emit(one.drawing.kind)
        return True

    def _set_trouble(self, trouble: str) -> None:
        if trouble != self.trouble:
            self.trouble = trouble
            self.troubled.emit()

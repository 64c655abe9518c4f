"""The Segment dock's choice of a strokes layer, and its watch on that layer."""

from collections.abc import Callable

from napari.layers import Image, Labels
from qtpy.QtCore import QTimer, Signal

from ....data.checks import MAX_CLASSES
from ....data.strokes import Strokes
from ....data.tissue_class import TissueClass
from ....prepare.source import Source
from ....prepare.stroke_reading import read_strokes
from ...layers.outputs import is_result
from ...layers.strokes import paintable, scribbles_of
from ...panels.classes import ClassesPanel
from ...panels.strokes import StrokesChooser
from ...runner import Runner
from ..base import Dock

SETTLE_MS = 15
"""Events that come this close together count as one change."""


class Painting(StrokesChooser):
    """Follows the layer that is chosen under Strokes. Put `chooser` in a form.

    Attributes
    ----------
    layer : Labels or None
    layer_changed : Signal
        Emitted when another layer, or none, is chosen.
    strokes_changed : Signal(list)
        Gives the painted IDs after each stroke, erasure, undo or redo, if Live is ticked.
    """

    layer_changed = Signal()
    strokes_changed = Signal(list)

    def __init__(self, dock: Dock, panel: ClassesPanel, paint: Callable[[], None]) -> None:
        super().__init__(dock, paint)
        self.brush, self.live = panel.brush, panel.live
        self.layer: Labels | None = None
        self._seen: Strokes | None = None

        self._reader = Runner(dock.docking)
        self._reader.failed.connect(dock.complain)
        self._timer = self._single_shot(self._read_strokes, SETTLE_MS)
        self._converter = self._single_shot(self.convert, 0)
        self.brush.chosen.connect(self.pick_up)
        # magicgui does not announce a change to None.
        self.strokes.native.currentIndexChanged.connect(lambda _: self._follow_choice())
        self.live.changed.connect(self.again)
        dock.docking.reopened.connect(self.again)

    @property
    def pending(self) -> bool:
        """Whether the strokes may have changed since `strokes_changed` was last emitted."""
        return self._timer.isActive() or self._converter.isActive() or self._reader.busy

    @property
    def is_live(self) -> bool:
        return self.layer is not None and self.live.value and self.dock.docking.is_open

    def keep_on_top(self) -> None:
        """Move the strokes above any results."""
        layers = self.viewer.layers
        if self.layer in layers and any(map(is_result, layers[layers.index(self.layer) :])):
            active = layers.selection.active
            layers.move(layers.index(self.layer), len(layers))
            layers.selection.active = active

    def again(self) -> None:
        """Emit `strokes_changed` soon if Live is ticked, even for the same strokes."""
        self._seen = None
        self._schedule_read()

    def convert(self) -> None:
        """Turn strokes that were opened as a picture into a layer to paint on."""
        if isinstance(self.strokes.value, Image):
            try:
                paintable(self.strokes, self.dock.picker.picked())
            except ValueError:
                self.strokes.value = None
                raise

    def _follow_choice(self) -> None:
        layer = self.strokes.value
        if isinstance(layer, Image):
            self._converter.start()  # Not now, since adding a layer refills the box.
            layer = None
        if layer == self.layer:
            return
        for name in ("paint", "set_data"):  # Undo and redo emit only `set_data`.
            if self.layer is not None:
                getattr(self.layer.events, name).disconnect(self._schedule_read)
            if layer is not None:
                getattr(layer.events, name).connect(self._schedule_read)
        self.layer = layer
        self.brush.follow(layer)
        self.layer_changed.emit()
        self.again()

    def _schedule_read(self) -> None:
        if self.is_live:
            self._timer.start()

    def _read_strokes(self) -> None:
        if self.layer is not None:
            picked = self.dock.picker.picked()
            scribbles, _ = scribbles_of(self.layer, picked)
            source = Source(picked.scan)
            self._reader.start(lambda _: read_strokes(scribbles, source), self._compare)

    def _compare(self, strokes: Strokes) -> None:
        seen, self._seen = self._seen, strokes
        if self.layer is not None and (seen is None or not strokes.same_as(seen)):
            self.strokes_changed.emit(list(strokes.classes))
            self.brush.know(map(TissueClass.numbered, strokes.classes[:MAX_CLASSES]))

    def _single_shot(self, action: Callable[[], None], interval: int) -> QTimer:
        timer = QTimer(self)
        timer.setSingleShot(True)
        timer.setInterval(interval)
        timer.timeout.connect(self.dock.guarded(action))
        return timer

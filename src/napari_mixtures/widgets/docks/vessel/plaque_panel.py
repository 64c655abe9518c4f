"""The plaque's composition on the canvas, and the strokes that retrain its classes."""

from dataclasses import replace
from functools import partial
from typing import Any

from magicgui.widgets import ComboBox
from napari.utils import Colormap
from qtpy.QtCore import QTimer, Signal
from qtpy.QtWidgets import QVBoxLayout, QWidget

from ....data.tissue_class import TissueClass
from ....io.writing.maps import record_of
from ....model.json_file import plain
from ....ultrasound.vessel.parts import COMPOSITION, ECHO_CLASSES
from ...layers.outputs import RECORD
from ...layers.scans import label_colours, label_features
from ..base import Dock, row
from .history import ContourHistory
from .results_panel import caption
from .stroke_layer import StrokeLayer
from .study import Study

CLASSES = "classes"
NOTHING = "nothing"


class PlaquePanel(QWidget):
    """`painted` says that new strokes have been added to the image's `ContourHistory`."""

    painted = Signal()

    def __init__(self, dock: Dock) -> None:
        super().__init__()
        self._dock = dock
        self._study: Study | None = None
        probabilities = [(f"Probability: {tissue.name}", tissue.id) for tissue in COMPOSITION]
        self.shown = ComboBox(
            choices=[("Composition", CLASSES), *probabilities, ("Not shown", NOTHING)],
            tooltip="Soft plaque is yellow, fibrous green, calcified white and shadow violet. "
            "These are classes of echo, and not histology.",
        )
        brushes = [
            dock.button(
                tissue.name,
                f"Paint on {tissue.name.lower()} plaque, to retrain the classes.",
                partial(self.paint, tissue),
            )
            for tissue in ECHO_CLASSES
        ]
        done = dock.button("Done", "Put down the brush, to drag borders again.", self._put_down)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.setSpacing(3)
        self._rows = [row(caption("Plaque"), self.shown), row(caption("Paint"), *brushes, done)]
        for line in self._rows:
            layout.addWidget(line.native)

        # napari announces a stroke before it is written, and an undo only as a redraw.
        self._timer = QTimer(self)
        self._timer.setSingleShot(True)
        self._timer.timeout.connect(dock.guarded(self._record_strokes))
        dock.viewer.layers.events.connect(self._on_layer_event)
        dock.runner.busy_changed.connect(self._schedule)
        self.shown.changed.connect(dock.guarded(self._show_chosen))

    @property
    def shows_probability(self) -> bool:
        return self.shown.value not in (CLASSES, NOTHING)

    def paint(self, tissue: TissueClass) -> None:
        """Pick up the brush for a class."""
        assert self._study is not None
        layer = StrokeLayer(self._study).ensure()
        self._dock.viewer.layers.selection.active = layer
        layer.visible, layer.mode, layer.selected_label = True, "paint", tissue.id

    def show_strokes(self) -> None:
        """Show the strokes that the image's history has now."""
        if self._study is not None:
            history = ContourHistory.of(self._study.picked.layer)
            StrokeLayer(self._study).show(history.now.strokes)

    def show_study(self, study: Study) -> None:
        """Add or update the layers of the composition, the strokes and any chosen probability."""
        self._study, vessel, outputs = study, study.vessel, study.picked.outputs("vessel")
        layer = outputs.show(
            "composition",
            vessel.composition_frames(lazy=True),
            "labels",
            visible=self.shown.value == CLASSES,
            opacity=0.4,
            colormap=label_colours(COMPOSITION),
            features=label_features(COMPOSITION),
        )
        layer.metadata[RECORD] = record_of(vessel, None) | {"classes": plain(COMPOSITION)}
        self.show_strokes()
        if self.shows_probability:
            tissue = COMPOSITION[self.shown.value - 1]
            outputs.show(
                "probability",
                vessel.posterior_frames(lazy=True)[tissue.id - 1],
                name=f"{tissue.name.lower()} probability",
                colormap=Colormap([tissue.colour + "00", tissue.colour], name=tissue.name),
                contrast_limits=(0, 1),
                opacity=0.8,
            )
        elif (probability := outputs.find("probability")) is not None:
            self._dock.viewer.layers.remove(probability)

    def _show_chosen(self) -> None:
        if self._study is not None:
            self.show_study(self._study)
            layer = self._study.picked.outputs("vessel").find("composition")
            assert layer is not None
            layer.visible = self.shown.value == CLASSES

    def _put_down(self) -> None:
        self._dock.viewer.layers.selection.active = self._dock.picker.image.value

    def _record_strokes(self) -> None:
        study = self._study
        if study is None or self._dock.runner.busy:
            return
        if (strokes := StrokeLayer(study).take_changes()) is not None:
            history = ContourHistory.of(study.picked.layer)
            history.push(replace(history.now, strokes=strokes))
            self.painted.emit()

    def _on_layer_event(self, event: Any) -> None:
        if event.type in ("paint", "set_data", "data"):
            self._schedule()

    def _schedule(self, *_: object) -> None:
        self._timer.start()

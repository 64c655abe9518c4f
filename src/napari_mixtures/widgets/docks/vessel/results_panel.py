"""What the Vessel dock shows of a traced pullback: the frame, the tools, and the lesion."""

from collections.abc import Sequence

import pandas as pd
from magicgui.widgets import CheckBox, ComboBox, Container, Label, Slider
from napari.viewer import ViewerModel
from qtpy.QtCore import QEvent
from qtpy.QtWidgets import QAbstractSpinBox, QHeaderView, QVBoxLayout, QWidget

from ....ultrasound.vessel.arcs import KINDS
from ....ultrasound.vessel.lesion import Report
from ....ultrasound.vessel.wording import composition_figures, frame_in_words, main_figures
from ...panels.table import ROW_HEIGHT, Table
from ..base import ERROR_COLOUR, row, text_line
from .long_views import LongViews
from .study import Study

FIGURES_SHOWN = 8
"""The lesion's first figures, which fit a small screen. The rest are scrolled to."""


class ResultsPanel(QWidget):
    """`buttons` are its rows for reviewing, drawing, arcs, excluding and marking, then for files.

    Its `views` lie below napari's canvas, and are shown and enabled along with it.
    """

    def __init__(self, viewer: ViewerModel, buttons: Sequence[Container], plaque: QWidget) -> None:
        super().__init__()
        review, drawing, arcs, counting, marking, *files = buttons
        self.arc_kind = ComboBox(
            choices=[(kind.capitalize(), kind) for kind in KINDS],
            tooltip="What casts the shadow of a new arc: calcium, plaque with no bright edge, or a "
            "guide wire.",
        )
        arcs.insert(0, self.arc_kind)
        self.views = LongViews(viewer)
        self.angle = Slider(label="Angle", max=179, tooltip="The cut's angle, from 12 o'clock.")
        self.angle.native.findChild(QAbstractSpinBox).setFixedWidth(30)
        self.gated = CheckBox(
            text="One frame a beat",
            tooltip="Show and report only each heartbeat's stillest frame, found from the images.",
        )
        self.frame_line, self.warning = text_line(), text_line()
        self.warning.native.setStyleSheet(f"color: {ERROR_COLOUR}")
        self.figures = Table(most_rows=FIGURES_SHOWN)
        self.figures.horizontalHeader().hide()
        self._cutting = row(caption("Angle"), self.angle)
        counting.insert(0, self.gated)
        self._along = [line.native for line in (self._cutting, counting, marking)]
        self._is_pullback = False
        self.destroyed.connect(self.views.frame.deleteLater)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.setSpacing(3)
        parts = [self.frame_line, review, drawing, arcs, self._cutting, counting, marking, plaque]
        for part in (*parts, *files, self.figures, self.warning):
            layout.addWidget(getattr(part, "native", part))

    def show_study(self, study: Study, new: bool) -> None:
        """Show the areas, figures and warnings. For a `new` pullback, also zoom out."""
        self._table, self._vessel = study.vessel.table, study.vessel
        with self.gated.changed.blocked():
            self.gated.value = bool(study.vessel.drawn.beats)
        self._is_pullback = len(self._table) > 1
        for part in self._along:
            part.setVisible(self._is_pullback)
        self._follow()
        try:
            report, warnings = study.report, study.report.warnings
        except ValueError as error:
            report, warnings = None, [str(error)]
        self.views.show_areas(study.vessel, study.frames, report)
        drawn = study.vessel.drawn
        if between := {*drawn.lumen, *drawn.vessel, *drawn.arcs} - set(study.frames.tolist()):
            uncounted = f"Corrected frames between beats, which do not count: {len(between)}."
            warnings = [*warnings, uncounted]
        self.warning.value, self.warning.visible = " ".join(warnings), bool(warnings)
        figures = _figures(report) if report else []
        self.figures.fill(
            pd.DataFrame([figure[:2] for figure in figures], columns=["name", "value"])
        )
        header = self.figures.horizontalHeader()
        header.setStretchLastSection(False)
        header.setSectionResizeMode(0, QHeaderView.ResizeMode.Stretch)
        self.figures.setFixedHeight(FIGURES_SHOWN * ROW_HEIGHT + 4)
        for index, (*_, meaning) in enumerate(figures):
            self.figures.item(index, 0).setToolTip(meaning)
        if new:
            self.views.show_all(len(self._table))

    def event(self, event: QEvent) -> bool:
        if event.type() in (QEvent.Type.Show, QEvent.Type.Hide, QEvent.Type.EnabledChange):
            self._follow()
        return super().event(event)

    def _follow(self) -> None:
        self.views.setEnabled(self.isEnabled())
        self.views.show_below_canvas(self if self.isVisible() and self._is_pullback else None)

    def show_frame(self, frame: int) -> None:
        cells = self._table.iloc[frame]
        self.views.show_frame(frame)
        self.frame_line.value = frame_in_words(cells, self._vessel)
        self.frame_line.native.setStyleSheet(f"color: {ERROR_COLOUR}" if cells["doubtful"] else "")


def caption(text: str) -> Label:
    """The word at the start of a row of controls."""
    label = Label(value=text)
    label.min_width = label.max_width = 52
    return label


def _figures(report: Report) -> list[tuple[str, str, str]]:
    """The title, value and meaning of the lesion's first figures, its composition, and the rest."""
    meaning = "Its share of the lesion's plaque. These are classes of echo, and not histology."
    shares = [(name, share, meaning) for name, share, _ in composition_figures(report)]
    figures, first = main_figures(report), FIGURES_SHOWN - len(shares)
    return [*figures[:first], *shares, *figures[first:]]

"""What the Vessel dock shows of a traced pullback: its long views, the frame, and the lesion."""

from collections.abc import Sequence

import pandas as pd
from magicgui.widgets import CheckBox, Container, Slider
from napari.viewer import ViewerModel
from qtpy.QtWidgets import QAbstractSpinBox, QVBoxLayout, QWidget

from ....ultrasound.vessel.wording import frame_in_words, main_figures
from ...panels.table import ROW_HEIGHT, Table
from ..base import ERROR_COLOUR, row, text_line
from .long_views import LongViews
from .study import Study

FIGURES_SHOWN = 5
"""The lesion's first figures, which fit a small screen. The rest are scrolled to."""


class ResultsPanel(QWidget):
    """`buttons` are its rows for reviewing, drawing, marking, and then those for files."""

    def __init__(self, viewer: ViewerModel, buttons: Sequence[Container]) -> None:
        super().__init__()
        review, drawing, marking, *files = buttons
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
        self._cutting = row(self.angle, self.gated)
        self._along = [self.views, self._cutting.native, marking.native]
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.setSpacing(3)
        parts = [self.views, self._cutting, self.frame_line, review, drawing, marking]
        for part in (*parts, self.figures, self.warning, *files):
            layout.addWidget(getattr(part, "native", part))

    def show_study(self, study: Study, new: bool) -> None:
        """Show the areas, figures and warnings. For a `new` pullback, also zoom out."""
        self._table, self._vessel = study.vessel.table, study.vessel
        with self.gated.changed.blocked():
            self.gated.value = study.beats is not None
        for part in self._along:
            part.setVisible(len(self._table) > 1)
        try:
            report, warnings = study.report, study.report.warnings
        except ValueError as error:
            report, warnings = None, [str(error)]
        self.views.show_areas(study.vessel, study.frames, report)
        self.warning.value, self.warning.visible = " ".join(warnings), bool(warnings)
        figures = main_figures(report) if report else []
        self.figures.fill(
            pd.DataFrame([figure[:2] for figure in figures], columns=["name", "value"])
        )
        self.figures.setFixedHeight(FIGURES_SHOWN * ROW_HEIGHT + 4)
        for index, (*_, meaning) in enumerate(figures):
            self.figures.item(index, 0).setToolTip(meaning)
        if new:
            self.views.show_all(len(self._table))

    def show_frame(self, frame: int) -> None:
        cells = self._table.iloc[frame]
        self.views.show_frame(frame)
        self.frame_line.value = frame_in_words(cells, self._vessel)
        self.frame_line.native.setStyleSheet(f"color: {ERROR_COLOUR}" if cells["doubtful"] else "")

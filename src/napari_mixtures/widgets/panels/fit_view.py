"""The plot of a fitted mixture over its histogram, and the table of its classes."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import combinations
from typing import Self

import numpy as np
import pandas as pd
import pyqtgraph as pg
from magicgui.widgets import ComboBox
from napari.viewer import ViewerModel
from qtpy.QtCore import QRectF
from qtpy.QtWidgets import QPlainTextEdit

from ...data.decision import Decision
from ...data.progress import Progress
from ...data.spread import thinned
from ...measurement import fit_plots as pictures
from ...measurement.summary import channel_titles, class_summary, describe, summary_for_display
from ...model.api import Model
from ...segmentation.painting.result import PaintedSegmentation
from ...segmentation.painting.training import Examples
from ...segmentation.result import Segmentation
from ..docks.base import ERROR_COLOUR, text_line
from .plots import Plot
from .table import Table

TRACE, WHY = "trace", "why"
OBJECTIVES = {"kmeans": "squared distance", "moments": "moment residual"}
MOST_PLOTTED = 8
"""Pairs are offered among this many channels."""
PAINTED_POINTS = 300


@dataclass(frozen=True, eq=False)
class FitReport:
    """All that a `FitView` shows. Making it takes time, so do that off the main thread.

    Attributes
    ----------
    model : Model
    values : (D, N) ndarray
        The model's features at a sample of pixels.
    channels : list of str
        The names of the channels that it uses.
    summary : DataFrame
        From `class_summary`.
    line : str
        From `describe`.
    examples : dict of int to ndarray
        For each painted class, its features (D, N) at some painted pixels.
    decisions, unsure
        As in `Segmentation`.
    """

    model: Model
    values: np.ndarray
    channels: list[str]
    summary: pd.DataFrame
    line: str
    examples: Examples
    decisions: Mapping[str, Decision]
    unsure: str

    @classmethod
    def of(cls, result: Segmentation, progress: Progress | None = None) -> Self:
        model, titles = result.model, channel_titles(result.scan)
        channels = [titles[index] for index in model.channels.used]
        examples = result.examples if isinstance(result, PaintedSegmentation) else {}
        if "priors" in model.settings and len(examples) == len(model.classes):
            values = pictures.in_proportion(model, examples)
        else:
            values = pictures.fitted_values(model, result.survey.sample)
        summary, line = class_summary(result, progress), describe(result)
        return cls(
            model, values, channels, summary, line, examples, result.decisions, result.unsure
        )


class FitView:
    """Add `parts` to a dock. They stay hidden until there is a fit."""

    def __init__(self, viewer: ViewerModel, table: bool = True) -> None:
        self.report: FitReport | None = None
        self.plot, self.table = Plot(viewer, 160), Table()
        self.table.setToolTip("Double-click a class to rename it.")
        self.view = ComboBox(choices=lambda _: self._views(), tooltip="What the plot shows.")
        self.view.changed.connect(self._draw)
        self.why = QPlainTextEdit()
        self.why.setReadOnly(True)
        self.why.setFixedHeight(160)
        self.unsure = text_line()
        self.unsure.native.setStyleSheet(f"color: {ERROR_COLOUR}")
        self.parts = [self.view, self.plot, self.why, *([self.unsure, self.table] if table else [])]
        self.hide()

    def hide(self) -> None:
        for part in (self.view, self.plot, self.why, self.unsure, self.table):
            part.hide()

    def show(self, report: FitReport) -> None:
        self.report = report
        with self.view.changed.blocked():
            self.view.reset_choices()
        self.view.visible = True
        self.why.setPlainText("\n".join(map(_reason, report.decisions.items())))
        self._draw()
        if self.table in self.parts:
            self.unsure.value = f"Unsure. {report.unsure}" if report.unsure else ""
            self.unsure.visible = bool(report.unsure)
            colours = [tissue.colour for tissue in report.model.classes]
            self.table.fill(summary_for_display(report.summary), colours, names=True)

    def _views(self) -> list[tuple[str, object]]:
        if self.report is None:
            return []
        names = self.report.channels
        pairs = combinations(range(min(len(names), MOST_PLOTTED)), 2)
        views: list[tuple[str, object]] = [
            (f"{names[j]} against {names[i]}", f"{i} {j}") for i, j in pairs
        ]
        views = views or [("Histogram and classes", "0")]
        views.append(("What was chosen, and why", WHY))
        if len(self.report.model.trace) > 1:
            views.append(("Progress of the fit", TRACE))
        return views

    def _draw(self) -> None:
        if self.report is None:
            return
        model, plot = self.report.model, self.plot
        colours = [tissue.colour for tissue in model.classes]
        self.why.setVisible(self.view.value == WHY)
        plot.setVisible(self.view.value != WHY)
        if self.view.value == WHY:
            return
        if self.view.value == TRACE:
            plot.begin("round", OBJECTIVES.get(model.settings.get("method", ""), "log-likelihood"))
            plot.line(np.arange(len(model.trace)), model.trace, colours[0])
        elif len(self.report.channels) == 1:
            picture = pictures.histogram(model, self.report.values)
            centres = (picture.edges[1:] + picture.edges[:-1]) / 2
            plot.begin("pixel value", None)
            plot.bars(picture.edges, picture.heights)
            plot.line(centres, picture.curves.sum(axis=0), dashed=True)
            for curve, colour in zip(picture.curves, colours, strict=True):
                plot.line(centres, curve, colour)
            # A pile of clipped pixels must not flatten the rest.
            plot.setYRange(0, min(picture.heights.max(), 2 * np.sort(picture.heights)[-3:][0]) or 1)
        else:
            self._draw_scatter(self.report, colours)

    def _draw_scatter(self, report: FitReport, colours: list[str]) -> None:
        i, j = map(int, self.view.value.split())
        picture = pictures.scatter(report.model, report.values, (i, j))
        self.plot.begin(report.channels[i], report.channels[j])
        palette = np.array([pg.mkColor(colour + "50").getRgb() for colour in colours], np.uint8)
        regions = pg.ImageItem(palette[picture.regions], axisOrder="col-major", levels=(0, 255))
        regions.setRect(QRectF(*picture.box[0], *np.ptp(picture.box, axis=0)))
        self.plot.addItem(regions)
        if len(report.examples) < len(colours):
            self.plot.points(*picture.points)
        offset = report.model.channels.offset[[i, j], None]
        for tissue, ellipse in zip(report.model.classes, picture.ellipses, strict=True):
            if tissue.id in report.examples:
                x, y = thinned(report.examples[tissue.id][[i, j]], PAINTED_POINTS) + offset
                self.plot.points(x, y, tissue.colour)
            self.plot.line(ellipse[0], ellipse[1], tissue.colour)
        self.plot.setRange(xRange=picture.box[:, 0], yRange=picture.box[:, 1], padding=0)


def _reason(named: tuple[str, Decision]) -> str:
    name, decision = named
    words = {"True": "yes", "False": "no", "None": "none"}
    value = words.get(str(decision.value), str(decision.value).strip("[]").replace("_", "-"))
    return f"• {name.replace('_', ' ').capitalize()}: {value}. {decision.evidence}"

"""A fit, shown: its plot, and the table of its classes."""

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
from ...data.spread import thinned
from ...measurement import pictures
from ...measurement.summary import class_summary, describe
from ...model.api import Model
from ...segmentation.painting.result import PaintedSegmentation
from ...segmentation.painting.training import Examples
from ...segmentation.result import Segmentation
from ..docks.base import ERROR_COLOUR, text_line
from .plots import Plot
from .table import Table, cell_text

TRACE, WHY = "trace", "why"
OBJECTIVES = {"kmeans": "squared distance", "moments": "moment residual"}
MOST_PLOTTED = 8
"""Pairs are offered among this many channels."""
PAINTED_POINTS = 300
POWERS = {"2": "²", "3": "³"}


@dataclass(frozen=True, eq=False)
class FitReport:
    """All that the view needs. Making it takes time, so that is done in the background."""

    model: Model
    values: np.ndarray
    channels: list[str]
    summary: pd.DataFrame
    line: str
    examples: Examples
    decisions: Mapping[str, Decision]
    unsure: str

    @classmethod
    def of(cls, result: Segmentation) -> Self:
        model, names = result.model, result.scan.channel_names
        channels = [names[c] if names else f"channel {c}" for c in model.channels.used]
        examples = result.examples if isinstance(result, PaintedSegmentation) else {}
        if "priors" in model.settings and len(examples) == len(model.classes):
            values = pictures.in_proportion(model, examples)
        else:
            values = pictures.fitted_values(model, result.survey.sample)
        summary, line = class_summary(result).assign(unsure=result.unsure), describe(result)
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
            colours = [one.colour for one in report.model.classes]
            self.table.fill(_for_display(report.summary), colours, names=True)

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
        return views + [("Progress of the fit", TRACE)] * (len(self.report.model.trace) > 1)

    def _draw(self) -> None:
        if self.report is None:
            return
        model, plot = self.report.model, self.plot
        colours = [one.colour for one in model.classes]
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
        for one, ellipse in zip(report.model.classes, picture.ellipses, strict=True):
            if one.id in report.examples:
                x, y = thinned(report.examples[one.id][[i, j]], PAINTED_POINTS) + offset
                self.plot.points(x, y, one.colour)
            self.plot.line(ellipse[0], ellipse[1], one.colour)
        self.plot.setRange(xRange=picture.box[:, 0], yRange=picture.box[:, 1], padding=0)


def _reason(named: tuple[str, Decision]) -> str:
    name, decision = named
    words = {"True": "yes", "False": "no", "None": "none"}
    value = words.get(str(decision.value), str(decision.value).strip("[]").replace("_", "-"))
    return f"• {name.replace('_', ' ').capitalize()}: {value}. {decision.evidence}"


def _for_display(summary: pd.DataFrame) -> pd.DataFrame:
    about = "≈" if summary["estimated"].all() else ""
    extent = summary.columns[summary.columns.str.match("area|volume")][0]
    unit = extent.partition("_")[2]
    title = unit[:-1] + POWERS.get(unit[-1], "") if unit else extent.capitalize()

    def joined(prefix: str) -> pd.Series:
        columns = summary.loc[:, summary.columns.str.match(prefix)]
        columns = columns.T.drop_duplicates().T  # grey that is stored as RGB
        return columns.map(lambda value: cell_text(float(f"{value:.3g}"))).agg(" / ".join, axis=1)

    return pd.DataFrame(
        {
            "Class": summary["name"],
            about + "Share": summary["share"].map("{:.1%}".format),
            about + title: summary[extent].map(
                lambda size: float(f"{size:.2g}") if about else size
            ),
            about + "Mean": joined("mean"),
            about + "SD": joined("std"),
        }
    )

"""A small plot that follows napari's theme."""

from collections.abc import Sequence
from html import escape

import numpy as np
import pyqtgraph as pg
from napari.utils.theme import get_theme
from napari.viewer import ViewerModel
from qtpy.QtCore import QSize, Qt

NEUTRAL = "#8a919c"
"""Legible on both themes."""


class Plot(pg.PlotWidget):
    def __init__(self, viewer: ViewerModel, height: int = 150) -> None:
        super().__init__(enableMenu=False)
        self._viewer = viewer
        self.setFixedHeight(height)
        self.setMouseEnabled(False, False)
        self.hideButtons()
        self.plotItem.setContentsMargins(1, 1, 1, 4)  # room for the tails of letters
        self.setAntialiasing(True)
        for side in ("bottom", "left"):
            # Only before an axis has a title: later, this call itself picks a factor and keeps it.
            self.getAxis(side).enableAutoSIPrefix(False)
        self._legend = self.addLegend(offset=(-2, 2), verSpacing=-6, labelTextSize="8pt")
        viewer.events.theme.connect(self._follow_theme)
        self._follow_theme()

    def sizeHint(self) -> QSize:
        # pyqtgraph asks for a width that squeezes the canvas.
        return QSize(200, self.height())

    def begin(self, x: str, y: str | None) -> None:
        """Clear the plot and name its axes. With no name, the y axis is hidden."""
        self.clear()
        self.showAxis("left", y is not None)
        for side, title in (("bottom", x), ("left", y)):
            self.getAxis(side).setTicks(None)
            if title is not None:
                self.setLabel(side, escape(title))
        self.enableAutoRange()

    def line(
        self,
        x: Sequence[float] | np.ndarray,
        y: Sequence[float] | np.ndarray,
        colour: str = NEUTRAL,
        name: str | None = None,
        dashed: bool = False,
    ) -> None:
        """A curve, which is in the legend if it has a `name`."""
        style = Qt.PenStyle.DashLine if dashed else Qt.PenStyle.SolidLine
        pen = pg.mkPen(colour, width=1 if dashed else 2, style=style)
        self.plot(np.asarray(x), np.asarray(y), pen=pen, name=name and escape(name))

    def bars(
        self, edges: np.ndarray, heights: np.ndarray, colours: np.ndarray | None = None
    ) -> None:
        """A histogram, in a grey that lies behind curves, or in `colours` (N, 4) from 0 to 1."""
        if colours is None:
            self.plot(
                edges, heights, stepMode="center", fillLevel=0, brush=NEUTRAL + "70", pen=None
            )
            return
        brushes = [pg.mkBrush(*(255 * colour).astype(int)) for colour in colours]
        sides = {"x0": edges[:-1], "x1": edges[1:], "height": heights}
        self.addItem(pg.BarGraphItem(**sides, brushes=brushes, pen=pg.mkPen(None)))

    def points(self, x: np.ndarray, y: np.ndarray, colour: str = NEUTRAL, size: int = 2) -> None:
        self.addItem(pg.ScatterPlotItem(x, y, size=size, pen=None, brush=colour))

    def wheelEvent(self, event: pg.QtGui.QWheelEvent) -> None:
        # The wheel scrolls the dock.
        event.ignore()

    def _follow_theme(self) -> None:
        theme = get_theme(self._viewer.theme)
        self.setBackground(theme.background.as_hex())
        self._legend.setLabelTextColor(theme.text.as_hex())
        for _, label in self._legend.items:
            label.setText(label.text)  # its new colour shows only now
        for side in ("bottom", "left"):
            self.getAxis(side).setPen(theme.text.as_hex())
            self.getAxis(side).setTextPen(theme.text.as_hex())

"""The pullback from its side, above the plot of its areas. Both show the frame and the marks."""

from functools import partial
from typing import Any

import numpy as np
import pyqtgraph as pg
from napari.viewer import ViewerModel
from qtpy.QtCore import Qt, Signal
from qtpy.QtWidgets import QVBoxLayout, QWidget

from ....ultrasound.vessel.lesion import Report
from ....ultrasound.vessel.long_view import LongView, borders_in_cut
from ....ultrasound.vessel.parts import BORDER_COLOURS, BORDERS
from ....ultrasound.vessel.result import Vessel
from ...panels.plots import NEUTRAL, Plot

MARKS = {
    "Distal": ("the distal reference", "#3fb950"),
    "Start": ("the lesion's first", "#4f9cf9"),
    "End": ("the lesion's last", "#4f9cf9"),
    "Proximal": ("the proximal reference", "#3fb950"),
}
"""The frames that can be marked: each one's description and colour."""
POWERS_OF_TEN = {1: "", 10**3: "10³ ", 10**6: "10⁶ ", 10**9: "10⁹ "}
DOUBT_COLOUR = "#ff3b6b"
AXIS_WIDTH = 46
"""In pixels, for both, so that a frame lies at the same place in each."""


class LongViews(QWidget):
    """`chosen` gives a frame that was clicked, and `marked` a mark's name and its new frame."""

    chosen = Signal(int)
    marked = Signal(str, int)

    def __init__(self, viewer: ViewerModel) -> None:
        super().__init__()
        self.cut, self.areas = _Strip(viewer, 150), _Strip(viewer, 120)
        self.cut.hideAxis("bottom")
        self.cut.getAxis("left").setStyle(showValues=False, tickLength=0)
        self.cut.setLabel("left", "Long view")
        self.areas.setXLink(self.cut)
        self.picture = pg.ImageItem(axisOrder="col-major")
        self.cut.addItem(self.picture)
        self.borders = [self._curve(self.cut, name) for name in BORDERS for _ in range(2)]
        self.curves = [self._curve(self.areas, name) for name in BORDERS]
        self.doubts = pg.ScatterPlotItem(size=6, pen=None, brush=DOUBT_COLOUR, symbol="t1")
        self.drawn = pg.ScatterPlotItem(size=6, pen=None, brush=BORDER_COLOURS["lumen"])
        self.lesion = pg.LinearRegionItem(movable=False, brush=MARKS["Start"][1] + "30", pen=None)
        for item in (self.lesion, self.doubts, self.drawn):
            self.areas.addItem(item)
        self.cursors = [pg.InfiniteLine(pen=pg.mkPen(NEUTRAL, width=1.5)) for _ in range(2)]
        self.marks = {name: self._mark(name) for name in MARKS}
        self._frames = np.zeros(1, int)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.setSpacing(0)
        for plot, cursor in zip((self.cut, self.areas), self.cursors, strict=True):
            plot.addItem(cursor)
            plot.pointed.connect(lambda x: self.chosen.emit(self._nearest(x)))
            layout.addWidget(plot)
        self.cut.setToolTip("The pullback from its side. Click to see a frame; scroll to zoom.")
        self.areas.setToolTip(
            "Lumen and vessel areas. Drag the lesion's blue ends or the green references. "
            "Triangles are doubtful frames, and dots are drawn ones."
        )

    def show_cut(self, vessel: Vessel, view: LongView, angle: int, frames: np.ndarray) -> None:
        """The cut at one of the view's angles. Each frame that counts stands for those near it."""
        count, field = len(view.frames), vessel.rays.catheter.field
        nearest = frames[np.searchsorted((frames[1:] + frames[:-1]) / 2, np.arange(count))]
        self.picture.setImage(view.grey[nearest, angle, ::-1], levels=(0, 255))
        self.picture.setRect(-0.5, -field, count, 2 * field)
        crossings = borders_in_cut(vessel, view.degrees[angle], frames).reshape(4, -1)
        for curve, heights in zip(self.borders, crossings, strict=True):
            curve.setData(frames, heights)
        self.cut.setYRange(-field, field, padding=0)

    def show_areas(self, vessel: Vessel, frames: np.ndarray, report: Report | None) -> None:
        self._frames, table = frames, vessel.table.iloc[frames]
        lumen, outer = (table.filter(like=f"{name}_area").to_numpy()[:, 0] for name in BORDERS)
        for curve, areas in zip(self.curves, (lumen, outer), strict=True):
            curve.setData(frames, areas)
        top = np.nan_to_num([lumen, outer]).max() or 1
        doubtful, drawn = table["doubtful"].to_numpy(), table["drawn"].to_numpy() & (lumen > 0)
        self.doubts.setData(frames[doubtful], np.full(doubtful.sum(), 0.05 * top))
        self.drawn.setData(frames[drawn], lumen[drawn])
        self.areas.setYRange(0, 1.15 * top, padding=0)
        # The axis has room for neither a longer title nor more than three digits.
        factor = 1000 ** int(np.clip(np.log10(top) // 3, 0, 3))
        self.areas.getAxis("left").setScale(1 / factor)
        unit = f"{vessel.unit or 'px'}²"
        self.areas.setLabel("left", f"{POWERS_OF_TEN[factor]}{unit}")
        at = (report.references[0], *report.lesion, report.references[1]) if report else (None,) * 4
        for line, frame in zip(self.marks.values(), at, strict=True):
            line.setVisible(frame is not None)
            line.setValue(frame or 0)
        self.lesion.setRegion(report.lesion if report else (0, 0))

    def show_all(self, count: int) -> None:
        """Zoom out to a pullback of so many frames."""
        room = 0.5 + count / 100
        for plot in (self.cut, self.areas):
            plot.setLimits(xMin=-room, xMax=count - 1 + room, minXRange=min(count, 8))
        self.cut.setXRange(-room, count - 1 + room, padding=0)

    def show_frame(self, frame: int) -> None:
        for cursor in self.cursors:
            cursor.setValue(frame)
        low, high = self.cut.viewRange()[0]
        if not low <= frame <= high:
            self.cut.setXRange(frame - (high - low) / 2, frame + (high - low) / 2, padding=0)

    def _nearest(self, x: float) -> int:
        return int(self._frames[np.abs(self._frames - x).argmin()])

    def _curve(self, plot: Plot, name: str) -> pg.PlotDataItem:
        # Qt draws a long, jagged line slowly if it is any wider.
        return plot.plot(pen=pg.mkPen(BORDER_COLOURS[name], width=1), connect="finite")

    def _mark(self, name: str) -> pg.InfiniteLine:
        pens = {
            "pen": pg.mkPen(MARKS[name][1], width=2),
            "hoverPen": pg.mkPen(MARKS[name][1], width=5),
        }
        line = pg.InfiniteLine(movable=True, **pens)
        line.setCursor(Qt.CursorShape.SizeHorCursor)
        line.sigDragged.connect(lambda line: self.chosen.emit(self._nearest(line.value())))
        line.sigPositionChangeFinished.connect(partial(self._dropped, name))
        line.setZValue(1)
        self.areas.addItem(line)
        return line

    def _dropped(self, name: str, line: pg.InfiniteLine) -> None:
        self.marked.emit(name, self._nearest(line.value()))


class _Strip(Plot):
    """A plot over the frames, which the wheel zooms. `pointed` gives where it is clicked or
    dragged over."""

    pointed = Signal(float)

    def __init__(self, viewer: ViewerModel, height: int) -> None:
        super().__init__(viewer, height)
        self.getAxis("left").setWidth(AXIS_WIDTH)
        self.getAxis("left").enableAutoSIPrefix(False)
        self.disableAutoRange()
        box = self.getViewBox()
        box.mouseClickEvent = box.mouseDragEvent = self._point

    def wheelEvent(self, event: Any) -> None:
        box = self.getViewBox()
        at = box.mapSceneToView(self.mapToScene(event.position().toPoint()))
        box.scaleBy(x=0.998 ** event.angleDelta().y(), center=at)
        event.accept()

    def _point(self, event: Any, axis: int | None = None) -> None:
        event.accept()
        self.pointed.emit(self.getViewBox().mapSceneToView(event.scenePos()).x())

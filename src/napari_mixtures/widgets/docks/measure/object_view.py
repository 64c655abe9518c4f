"""Objects in a dock: their counts, a histogram of any column, and colours by it."""

from collections.abc import Callable

import numpy as np
import pandas as pd
import pyqtgraph as pg
from magicgui.widgets import CheckBox, ComboBox
from napari.layers import Labels
from napari.utils.colormaps import DirectLabelColormap, ensure_colormap, label_colormap
from qtpy.QtWidgets import QVBoxLayout, QWidget

from ....objects.result import Objects
from ...panels.picker import Picked
from ...panels.plots import Plot
from ...panels.table import Table
from ..base import Dock, row
from .task import MOST_ROWS, in_words, starting

BINS = 32
"""Of the histogram, and so of the colours."""
LEAST_SEEN = 80
"""In pixels of the screen: how large an object is shown, at least, when its row is clicked."""


class ObjectView(QWidget):
    """`keep(column, low, high)` is called when the user has chosen a range.

    `recoloured` is called once the layer has other colours.
    """

    def __init__(
        self,
        dock: Dock,
        keep: Callable[[str, float | None, float | None], object],
        recoloured: Callable[[], object],
    ) -> None:
        super().__init__()
        self.viewer, self._keep, self._recoloured = dock.viewer, keep, recoloured
        self.objects: Objects | None = None
        self.layer: Labels | None = None
        self._ends = (0.0, 0.0)
        self.counts, self.plot = Table(most_rows=3), Plot(dock.viewer, height=100)
        self.counts.setToolTip("The number of objects in each frame, and their density.")
        self.plot.setToolTip("Drag the two lines to choose a range.")
        self.range = pg.LinearRegionItem(brush="#3b7dd820", pen=pg.mkPen("#3b7dd8", width=3))
        self.column = ComboBox(choices=lambda _: self._columns(), tooltip="What the plot shows.")
        self.coloured = CheckBox(text="Colour", tooltip="Colour the objects by this, as the bars.")
        self.keep_button = dock.button(
            "Keep range", "Leave out the objects that are not between the lines.", self._keep_range
        )
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.setSpacing(3)
        self._choices = row(self.column, self.coloured, self.keep_button)
        self._choices.native.layout().setStretch(0, 1)
        for part in (self.counts, self._choices.native, self.plot):
            layout.addWidget(part)
        self.column.changed.connect(self._draw)
        self.coloured.changed.connect(self._draw)
        self.hide()

    def present(self, objects: Objects, layer: Labels) -> None:
        self.objects, self.layer = objects, layer
        counts = objects.counts[starting(objects.counts, "frame", "objects", "density", "median")]
        self.counts.fill(counts.head(MOST_ROWS).rename(columns=self._in_words))
        with self.column.changed.blocked():
            self.column.reset_choices()
        self._draw()
        self.show()

    def _in_words(self, column: str) -> str:
        return in_words(column, self.objects.scan.unit if self.objects else None)

    def _columns(self) -> list[tuple[str, str]]:
        """The size first."""
        if self.objects is None:
            return []
        names = dict.fromkeys([self.objects.tally.size, *self.objects.table.columns.drop("id")])
        return [(self._in_words(name), name) for name in names]

    def _draw(self) -> None:
        if self.objects is None or self.layer is None or self.column.value is None:
            return
        values = self.objects.table[self.column.value].astype(float)
        heights, edges = np.histogram(values.dropna(), BINS)
        colours = ensure_colormap("viridis").map(np.linspace(0.1, 1, BINS))
        self.plot.begin(self._in_words(self.column.value), "Objects")
        self.plot.bars(edges, heights, colours if self.coloured.value else None)
        self.plot.addItem(self.range)
        self.range.setBounds(edges[[0, -1]])
        self.range.setRegion(edges[[0, -1]])
        self._ends = edges[0], edges[-1]
        if self.coloured.value:
            self.layer.colormap = _by_bin(values, edges, colours)
        elif isinstance(self.layer.colormap, DirectLabelColormap):
            self.layer.colormap = label_colormap(49)  # napari's own
        self._recoloured()

    def _keep_range(self) -> None:
        chosen = zip(self.range.getRegion(), self._ends, strict=True)
        low, high = (None if at == end else float(f"{at:.4g}") for at, end in chosen)
        if low is None and high is None:
            raise ValueError("First drag the lines at the ends of the histogram.")
        self._keep(self.column.value, low, high)


def _by_bin(values: pd.Series, edges: np.ndarray, colours: np.ndarray) -> DirectLabelColormap:
    known = values.dropna()
    own = dict(zip(known.index + 1, colours[np.digitize(known, edges[1:-1])], strict=True))
    return DirectLabelColormap(color_dict={None: "grey", 0: "transparent", **own})


def go_to(picked: Picked, layer: Labels, cells: pd.Series) -> None:
    """Bring the object of a row of the table to the middle of the view, and select its label."""
    viewer, spatial = picked.viewer, picked.scan.spatial_axes
    box = cells.filter(regex=r"^bbox-\d$").to_numpy(float).reshape(2, -1)
    middle = dict(zip(spatial, (box.sum(axis=0) - 1) // 2, strict=True))
    middle |= {"t": cells["frame"]} if "frame" in cells else {}
    here = zip(picked.axes, layer.world_to_data(viewer.dims.point), strict=True)
    world = layer.data_to_world([middle.get(axis, index) for axis, index in here])
    viewer.dims.set_point(range(viewer.dims.ndim - layer.ndim, viewer.dims.ndim), world)
    camera, shown = viewer.scene.camera, viewer.dims.displayed
    camera.center = tuple(world[dim - viewer.dims.ndim] for dim in shown)
    side = np.max(np.ptp(box, axis=0) * layer.extent.step[[picked.axes.index(a) for a in spatial]])
    camera.zoom = max(camera.zoom, LEAST_SEEN / side)
    layer.selected_label = int(cells["id"])

"""An image's objects in a dock: a histogram of any column, a range filter, and their table."""

from collections.abc import Callable

import numpy as np
import pandas as pd
import pyqtgraph as pg
from magicgui.widgets import CheckBox, ComboBox
from napari.layers import Labels
from napari.utils.colormaps import DirectLabelColormap, ensure_colormap

from ...measurement.wording import (
    ColumnFormat,
    counted,
    distinct_columns,
    for_display,
    format_quantity,
)
from ..docks.base import Dock, row
from .navigation import go_to_row
from .picker import Picked
from .plots import Plot
from .settings import refill
from .table import MAX_ROWS, Table, label_swatches, starting_with

BINS = 32
"""Of the histogram, and so of the colours."""
TABLE_COLUMNS = ("id", "frame", "area", "volume", "mean", "solidity", "eccentricity")
UNPLOTTED = ("id", "bbox", "touches_border")
"""The starts of the headings whose histograms would say nothing."""


def describe_objects(objects: pd.DataFrame, measurements: pd.DataFrame) -> str:
    """A sentence with the number of objects, their median size, and in one frame their density."""
    words = [counted(len(objects), "object")]
    if len(objects):
        size = starting_with(objects, "area", "volume")[0]
        unit = "" if ColumnFormat.of(size).unit else " pixels"
        words.append(f"median {format_quantity(size, objects[size].median())}{unit}")
    if "frame" in measurements and (frames := measurements["frame"].nunique()) > 1:
        words[0] += f" in {frames:,} frames"
    else:
        densities = (
            name for name in starting_with(measurements, "density") if ColumnFormat.of(name).unit
        )
        words += [format_quantity(name, float(measurements[name].sum())) for name in densities]
    return f"Found {', '.join(words)}."


class ObjectView:
    """Add `parts` to a dock. `keep_range(column, low, high)` is called with the user's range."""

    def __init__(
        self, dock: Dock, keep_range: Callable[[str, float | None, float | None], object]
    ) -> None:
        self._keep_range = keep_range
        self._shown: tuple[Picked, Labels] | None = None
        self._objects = pd.DataFrame()
        self._plain_colours = None
        self._style, self._ends = ColumnFormat(""), (0.0, 0.0)
        self.column = ComboBox(choices=lambda _: self._columns(), tooltip="What the plot shows.")
        self.coloured = CheckBox(text="Colour", tooltip="Colour the objects by this, as the bars.")
        self.keep_button = dock.button(
            "Keep range", "Leave out the objects that are not between the lines.", self._keep
        )
        choices = row(self.column, self.coloured, self.keep_button)
        choices.native.layout().setStretch(0, 1)
        self.plot = Plot(dock.viewer, height=100)
        self.plot.setToolTip("Drag the two lines to choose a range.")
        self.range = pg.LinearRegionItem(brush="#3b7dd820", pen=pg.mkPen("#3b7dd8", width=3))
        self.table = Table(most_rows=4)
        self.table.setToolTip("Click a row to go to its object.")
        self.parts = [choices, self.plot, self.table]
        self.column.changed.connect(self._draw)
        self.coloured.changed.connect(self._draw)
        self.table.cellClicked.connect(self._go_to)

    def show(self, picked: Picked, objects: pd.DataFrame, layer: Labels) -> None:
        """Show the table of the objects step, whose numbered objects are in this layer."""
        if not isinstance(layer.colormap, DirectLabelColormap):
            self._plain_colours = layer.colormap
        self._shown, self._objects, chosen = (picked, layer), objects, self.column.value
        self.table.fill(for_display(objects[starting_with(objects, *TABLE_COLUMNS)]))
        refill(self.column)
        if chosen in self.column.choices:
            with self.column.changed.blocked():
                self.column.value = chosen
        self._draw()

    def _columns(self) -> list[tuple[str, str]]:
        """The size comes first."""
        objects = self._objects.select_dtypes("number")
        ordered = dict.fromkeys([*starting_with(objects, "area", "volume"), *objects])
        names = distinct_columns(objects[[n for n in ordered if not n.startswith(UNPLOTTED)]])
        return [(ColumnFormat.of(name, objects[name]).heading, name) for name in names]

    def _draw(self) -> None:
        if self._shown is None or self.column.value not in self._objects:
            return
        layer, column = self._shown[1], self._objects[self.column.value]
        self._style = ColumnFormat.of(self.column.value, column)
        values = (column.astype(float) * self._style.factor).set_axis(self._objects["id"]).dropna()
        heights, edges = np.histogram(values, BINS)
        colours = ensure_colormap("viridis").map(np.linspace(0.1, 1, BINS))
        self.plot.begin(self._style.heading, "Objects")
        self.plot.bars(edges, heights, colours if self.coloured.value else None)
        self.plot.addItem(self.range)
        self._ends = edges[0], edges[-1]
        self.range.setBounds(self._ends)
        self.range.setRegion(self._ends)
        if self.coloured.value:
            by_id = dict(zip(values.index, colours[np.digitize(values, edges[1:-1])], strict=True))
            layer.colormap = DirectLabelColormap(
                color_dict={None: "grey", 0: "transparent", **by_id}
            )
        elif isinstance(layer.colormap, DirectLabelColormap) and self._plain_colours is not None:
            layer.colormap = self._plain_colours
        self.table.recolour(label_swatches(layer, self._objects["id"].head(MAX_ROWS)))

    def _keep(self) -> None:
        low, high = (
            None if line == end else float(f"{line / self._style.factor:.4g}")
            for line, end in zip(self.range.getRegion(), self._ends, strict=True)
        )
        if low is None and high is None:
            raise ValueError("First drag the lines at the ends of the histogram.")
        self._keep_range(self.column.value, low, high)

    def _go_to(self, index: int) -> None:
        if self._shown is not None and self._shown[1] in self._shown[0].viewer.layers:
            picked, layer = self._shown
            go_to_row(picked, cells := self._objects.iloc[index])
            layer.selected_label = int(cells["id"])

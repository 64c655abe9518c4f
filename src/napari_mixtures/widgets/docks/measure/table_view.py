"""The Measure dock's table of classes, and its plot of any column over time or depth."""

import pandas as pd
from magicgui.widgets import ComboBox
from napari.viewer import ViewerModel

from ....measurement.wording import ColumnFormat, distinct_columns, for_display
from ...panels.navigation import go_to_row
from ...panels.plots import Plot
from ...panels.settings import refill
from ...panels.table import MAX_ROWS, Table, label_swatches, starting_with
from .measuring import Measurement

MAX_CURVES = 12
QUANTITIES = ("area", "volume", "objects", "density", "share", "mean")
"""The starts of the headings that can be plotted."""
TABLE_COLUMNS = ("name", "frame", "slice", *QUANTITIES, "std", "reference", "dice", "hausdorff")


class TableView:
    """Add `parts` to the dock."""

    def __init__(self, viewer: ViewerModel) -> None:
        self._shown: Measurement | None = None
        self.chart = ComboBox(choices=lambda _: self._charts(), tooltip="What the plot shows.")
        self.plot, self.table = Plot(viewer), Table(most_rows=5)
        self.table.setToolTip("Click a row to go to its frame or slice.")
        self.parts = [self.table, self.chart, self.plot]
        self.chart.changed.connect(self._draw)
        self.table.cellClicked.connect(self._go_to)

    def show(self, measurement: Measurement) -> None:
        self._shown, table = measurement, measurement.table
        columns = [name for name in starting_with(table, *TABLE_COLUMNS) if "_pixels" not in name]
        columns += starting_with(table, "hausdorff_pixels")
        swatches = label_swatches(measurement.layer, table["id"].head(MAX_ROWS))
        self.table.fill(for_display(table[columns].rename(columns={"name": "class"})), swatches)
        refill(self.chart)
        self.chart.visible = bool(self.chart.choices)
        self.plot.setVisible(bool(self.chart.choices))
        self._draw()

    def _abscissa(self, table: pd.DataFrame) -> str | None:
        """The column to plot along, if there is more than one place and there are few classes."""
        along = starting_with(table, "depth", "slice", "time", "frame")
        few = table["id"].nunique() <= MAX_CURVES
        return along[0] if along and few and table[along[0]].nunique() > 1 else None

    def _charts(self) -> list[tuple[str, str]]:
        if self._shown is None or self._abscissa(table := self._shown.table) is None:
            return []
        names = distinct_columns(table[starting_with(table, *QUANTITIES, "dice")])
        return [(ColumnFormat.of(name, table[name]).heading, name) for name in names]

    def _draw(self) -> None:
        """A curve for each class. Over depth, it is the mean of the frames."""
        if self._shown is None or not (y := self.chart.value):
            return
        table = self._shown.table
        x = str(self._abscissa(table))
        x_style, y_style = ColumnFormat.of(x, table[x]), ColumnFormat.of(y, table[y])
        self.plot.begin(x_style.heading, y_style.heading)
        means = table[y].astype(float).groupby([table["id"], table[x]]).mean()
        ids = pd.Series(table["id"].unique())
        for class_id, colour in zip(ids, label_swatches(self._shown.layer, ids), strict=True):
            curve = means[class_id]
            self.plot.line(curve.index * x_style.factor, curve * y_style.factor, colour)

    def _go_to(self, index: int) -> None:
        if self._shown is not None:
            go_to_row(self._shown.picked, self._shown.table.iloc[index])

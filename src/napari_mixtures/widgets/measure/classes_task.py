"""Each class's size and intensity, over time or depth."""

import pandas as pd
from magicgui.widgets import CheckBox, ComboBox, Widget
from napari.layers import Labels

from ...measurement.classes import measure
from ..picker import Picked
from ..scripts import call_script
from ..stroke_layers import names_of
from .task import Chart, Job, Report, Task, chosen_labels, class_colours, starting

MOST_CURVES = 12


class ClassesTask(Task):
    title, action, name = "Class sizes and intensity", "Measure", "classes"

    def __init__(self, labels: ComboBox, axes: ComboBox) -> None:
        self.labels, self.axes = labels, axes
        self.per_slice = CheckBox(
            text="Slice by slice", tooltip="An area for each slice, and a plot over depth."
        )
        self.widgets = [labels, self.per_slice]

    def idle(self) -> list[Widget]:
        return [] if "z" in (self.axes.value or "") else [self.per_slice]

    def job(self, picked: Picked) -> Job:
        layer, labels, code = chosen_labels(self.labels, picked)
        names, per_slice = names_of(layer), self.per_slice.value and not self.idle()
        return Job(
            lambda progress: measure(
                labels, picked.scan, names=names, per_slice=per_slice, progress=progress
            ),
            lambda table: _report(layer, table),
            call_script("measure", code, picked.arguments[0], names=names, per_slice=per_slice),
        )


def _report(layer: Labels, table: pd.DataFrame) -> Report:
    if not table["pixels"].any():
        raise ValueError(f"'{layer.name}' has no labels to measure.")
    quantities = starting(table, "area", "volume", "share", "mean")
    shown = ["name", *starting(table, "frame", "slice"), *quantities, *starting(table, "std")]
    line = f"Measured all {table['pixels'].sum():,} labelled pixels of '{layer.name}'."
    charts = {}
    along = starting(table, "depth", "time", "frame")
    if along and table[along[0]].nunique() > 1 and table["id"].nunique() <= MOST_CURVES:
        x = along[0]
        if {"frame", "slice"} <= set(table):
            line += " The plot averages the frames."
        means = table.groupby(["id", x], as_index=False)[quantities].mean()
        means["colour"] = class_colours(layer, means["id"])
        for y in quantities:
            curves = [(c[x], c[y], c["colour"].iloc[0], None) for _, c in means.groupby("id")]
            charts[y] = Chart(x, y, curves)
    return Report(line, table, shown, class_colours(layer, table["id"]), charts)

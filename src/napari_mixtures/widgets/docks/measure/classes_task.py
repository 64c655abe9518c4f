"""Each class's size and intensity, over time or depth."""

from typing import Any

import pandas as pd
from magicgui.widgets import CheckBox, ComboBox, Widget
from napari.layers import Labels

from ....data.progress import Progress, part
from ....measurement.classes import measure
from ...layers.strokes import names_of
from ...panels.picker import Picked
from ...scripts import call_script
from .objects_task import ObjectsTask
from .task import Chart, Job, Report, Task, chosen_labels, class_colours, starting

MOST_CURVES = 12


class ClassesTask(Task):
    title, action, name = "Class sizes and intensity", "Measure", "classes"

    def __init__(self, labels: ComboBox, axes: ComboBox, objects: ObjectsTask) -> None:
        self.labels, self.axes, self.objects = labels, axes, objects
        self.per_slice = CheckBox(
            text="Slice by slice", tooltip="An area for each slice, and a plot over depth."
        )
        self.count = CheckBox(
            text="Count objects", tooltip="Add their number and density, as Objects finds them."
        )
        self.widgets = [labels, self.per_slice, self.count]

    def idle(self) -> list[Widget]:
        return [] if "z" in (self.axes.value or "") else [self.per_slice]

    def job(self, picked: Picked) -> Job:
        layer, labels, code = chosen_labels(self.labels, picked)
        names, per_slice = names_of(layer), self.per_slice.value and not self.idle()
        options: dict[str, Any] = {"names": names, "per_slice": per_slice}
        if per_slice and self.count.value:
            raise ValueError("Objects are not counted slice by slice. Untick one of the two.")
        call = self.objects.call(picked) if self.count.value else None
        more = {"limits": dict(self.objects.limits), "shapes": bool(self.objects.limits)}

        def work(progress: Progress) -> pd.DataFrame:
            found = call.run(**more, progress=part(progress, 0, 0.8)) if call else None
            rest = part(progress, 0.8 * bool(call), 1)
            return measure(labels, picked.scan, objects=found, progress=rest, **options)

        counted = {"objects": call.expression(**more)} if call else {}
        script = call_script("measure", code, picked.arguments[0], **options, **counted)
        return Job(work, lambda table: _report(layer, table), script)


def _report(layer: Labels, table: pd.DataFrame) -> Report:
    if not table["pixels"].any():
        raise ValueError(f"'{layer.name}' has no labels to measure.")
    quantities = starting(table, "area", "volume", "objects", "density", "share", "mean")
    shown = ["name", *starting(table, "frame", "slice"), *quantities, *starting(table, "std")]
    line = f"Measured all {table['pixels'].sum():,} labelled pixels of '{layer.name}'."
    charts = {}
    along = starting(table, "depth", "time", "frame")
    if along and table[along[0]].nunique() > 1 and table["id"].nunique() <= MOST_CURVES:
        x = along[0]
        if {"frame", "slice"} <= set(table):
            line += " The plot averages the frames."
        means = (
            table.groupby(["id", x], as_index=False)[quantities]
            .mean()
            .astype(dict.fromkeys(quantities, float))
        )
        means["colour"] = class_colours(layer, means["id"])
        for y in quantities:
            curves = [(c[x], c[y], c["colour"].iloc[0], None) for _, c in means.groupby("id")]
            charts[y] = Chart(x, y, curves)
    return Report(line, table, shown, class_colours(layer, table["id"]), charts)

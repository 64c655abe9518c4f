"""The Measure dock."""

from dataclasses import dataclass
from typing import Any

from magicgui.widgets import ComboBox
from napari.layers import Labels
from napari.viewer import ViewerModel

from ....measurement.tables import write_csv
from ...layers.outputs import owner_of
from ...panels.picker import Picked
from ...panels.plots import Plot
from ...panels.scale_editor import ScaleEditor
from ...panels.table import Table
from ..base import Dock, form, row, text_line
from .agreement_task import AgreementTask
from .classes_task import ClassesTask
from .objects_task import ObjectsTask
from .task import MOST_ROWS, Job, Report, Task, in_words

PERCENTAGES = ("share",)


@dataclass(frozen=True, eq=False)
class Outcome:
    picked: Picked
    report: Report
    script: str


class MeasureDock(Dock):
    PAGE = "measure.md"

    def __init__(self, napari_viewer: ViewerModel) -> None:
        super().__init__(napari_viewer)
        self.outcome: Outcome | None = None
        self.source = self.picker.labels_box(
            "Labels",
            "A segmentation of the image, or labels of your own.",
            results=True,
        )
        objects = ObjectsTask(self)
        tasks = [
            ClassesTask(self.source, self.picker.axes, objects),
            objects,
            AgreementTask(self.picker, self.source),
        ]
        self.tasks = {task.name: task for task in tasks}
        self.what = ComboBox(
            label="What",
            choices=[(task.title, task.name) for task in tasks],
            tooltip="What to measure.",
        )
        self.controls = list(dict.fromkeys(one for task in tasks for one in task.widgets))
        self.advanced = self.folded("Advanced", form(*objects.advanced))
        self.run_button = self.button("Measure", "Work through every pixel.", self.run)
        self.scale = ScaleEditor(self)
        self.summary = text_line()
        self.chart = ComboBox(choices=lambda _: self._charts(), tooltip="What the plot shows.")
        self.plot, self.table = Plot(self.viewer), Table(most_rows=5)
        self.table.setToolTip("Click a row to go to it.")
        self.after = row(
            self.button("CSV…", "Export the whole table.", self._export),
            self.button("Copy as Python", "Copy the call that gives this result.", self._copy),
            self.button("Counts…", "Export the count of each frame.", self._export_counts),
        )
        inputs = dict.fromkeys([self.what, *self.picker.widgets, *self.controls])
        self.add(
            form(*inputs),
            self.advanced,
            self.scale.widget,
            self.run_button,
            self.activity,
            self.summary,
            objects.view,
            self.chart,
            self.plot,
            self.table,
            self.after,
        )
        self.what.changed.connect(self._switch)
        self.chart.changed.connect(self._draw)
        self.table.cellClicked.connect(self._go_to)
        for box in (self.source, self.picker.axes):
            box.changed.connect(self._show_controls)
        self.picker.image.changed.connect(self._offer_labels)
        self.viewer.layers.events.inserted.connect(self._offer_new, position="last")
        self._offer_labels()
        self._switch()

    @property
    def task(self) -> Task:
        return self.tasks[self.what.value]

    def run(self) -> None:
        picked = self.picker.picked()
        self.carry_out(picked, self.task.job(picked))

    def carry_out(self, picked: Picked, job: Job) -> None:
        def show(done: Any) -> None:
            report = job.show(done)
            self._show(Outcome(picked, report, report.script or job.script))

        self.say("")
        self.start(job.work, show)

    def rescaled(self) -> None:
        """The table's sizes are no longer true, so it is made again."""
        super().rescaled()
        if self.outcome is not None and self.outcome.picked.layer == self.picker.image.value:
            self._switch()
            self.run()

    def _follow_layers(self) -> None:
        super()._follow_layers()
        self._show_controls()

    def _offer_labels(self) -> None:
        """Choose the image's topmost classes, and not its strokes or another image's labels."""
        labels = [one for one in self.source.choices if isinstance(one, Labels)]
        if found := list(filter(self._holds_classes, labels)):
            self.source.value = found[-1]
        elif labels and self.source.value not in labels:
            self.source.value = labels[0]

    def _offer_new(self, event: Any) -> None:
        layer = event.value
        offered = isinstance(layer, Labels) and layer in self.source.choices
        if offered and (self._holds_classes(layer) or not isinstance(self.source.value, Labels)):
            self.source.value = layer

    def _holds_classes(self, layer: Labels) -> bool:
        image = self.picker.image.value
        return bool(image and owner_of(layer) == str(image.unique_id) and "class" in layer.features)

    def _switch(self) -> None:
        self.runner.cancel()
        self.outcome = None
        self.say("")
        self.run_button.text = self.task.action
        for part in (self.summary, self.chart, self.plot, self.table, self.after):
            part.hide()
        self.tasks["objects"].view.hide()
        self.advanced.setVisible(bool(self.task.advanced))
        self._show_controls()

    def _show_controls(self) -> None:
        for control in self.controls:
            control.visible = control in self.task.widgets and control not in self.task.idle()

    def _show(self, outcome: Outcome) -> None:
        self.outcome, report = outcome, outcome.report
        shown = report.table[list(report.shown)].head(MOST_ROWS)
        for name in set(PERCENTAGES) & set(shown):
            shown = shown.assign(**{name: shown[name].map("{:.1%}".format, na_action="ignore")})
        shown = shown.rename(columns=self._in_words)
        self.table.fill(shown, report.colours)
        with self.chart.changed.blocked():
            self.chart.reset_choices()
        self.chart.visible = bool(report.charts)
        self.plot.setVisible(bool(report.charts))
        self._draw()
        self.after.show()
        self.after[2].visible = report.counts is not None
        cut = f" The first {MOST_ROWS} rows are shown, and the CSV has them all."
        self.summary.value = report.line + cut * (len(report.table) > MOST_ROWS)
        self.summary.show()

    def _charts(self) -> list[tuple[str, str]]:
        names = self.outcome.report.charts if self.outcome else ()
        return [(self._in_words(name), name) for name in names]

    def _draw(self) -> None:
        if self.outcome and self.chart.value:
            chart = self.outcome.report.charts[self.chart.value]
            self.plot.begin(self._in_words(chart.x), self._in_words(chart.y))
            for curve in chart.curves:
                self.plot.line(*curve)

    def _go_to(self, index: int) -> None:
        """Show the frame and slice that a row is about."""
        outcome = self._done()
        layer, axes, dims = outcome.picked.layer, outcome.picked.axes, self.viewer.dims
        if layer not in self.viewer.layers:
            return
        cells = outcome.report.table.iloc[index]
        point = list(layer.world_to_data(dims.point))
        for column, axis in (("frame", "t" if "t" in axes else "z"), ("slice", "z")):
            if column in cells and axis in axes:
                point[axes.index(axis)] = cells[column]
        dims.set_point(range(dims.ndim - layer.ndim, dims.ndim), layer.data_to_world(point))
        self.task.go_to(outcome.picked, index)

    def _in_words(self, column: str) -> str:
        return in_words(column, self._done().picked.scan.unit)

    def _export(self) -> None:
        self._save(self._done().report.table, self.task.name)

    def _export_counts(self) -> None:
        self._save(self._done().report.counts, "counts")

    def _save(self, table: Any, name: str) -> None:
        if path := self.ask_path("Export the table", "Table (*.csv)", f"{name}.csv"):
            write_csv(table, path)
            self.say(f"Saved {path.name}.")

    def _copy(self) -> None:
        self.copy(self._done().script)

    def _done(self) -> Outcome:
        if self.outcome is None:
            raise ValueError(f"Press {self.task.action} first.")
        return self.outcome

"""The Segment dock."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from napari.viewer import ViewerModel

from ..measurements.tables import write_csv
from ..model import Model
from ..model_file import load_model
from ..progress import Progress, part
from ..results import Segmentation
from ..scan import Array
from ..segmentation import segment
from .dock import Dock, form, row
from .fit_options import FitOptions
from .fit_view import FitReport, FitView
from .maps import gather_maps, show_maps
from .picker import Picked

FITTING = ("classes", "family", "method", "spatial")
"""The options that a given model has already settled."""
MODEL_FILES = "Mixtures model (*.json)"


@dataclass(frozen=True, eq=False)
class Outcome:
    picked: Picked
    result: Segmentation
    maps: dict[str, Array]
    report: FitReport
    script: str


class SegmentDock(Dock):
    def __init__(self, napari_viewer: ViewerModel) -> None:
        super().__init__(napari_viewer)
        self.outcome: Outcome | None = None
        self.loaded: tuple[Model, Path] | None = None
        self.fit_options = options = FitOptions()
        self.fit_view = FitView(self.viewer)
        self.fit_view.table.renamed.connect(self._rename)
        self.run_button = self.button(
            "Segment", "Find the classes and add them as layers.", self.run
        )
        self.load_button = self.button("Load model…", "Apply a saved model as it is.", self._load)
        self.after = row(
            self.button("CSV…", "Export the table of classes.", self._export),
            self.button("Save model…", "Keep the model, to apply to other images.", self._save),
            self.button("Copy as Python", "Copy the call that gives this result.", self._copy),
        )
        self.after.hide()
        advanced = form(
            options.family, options.method, options.spatial, options.seed, options.padding
        )
        self.add(
            form(*self.picker.widgets, options.classes, options.smoothing),
            self.folded("Advanced", advanced, self.load_button),
            self.run_button,
            self.activity,
            *self.fit_view.parts,
            self.after,
        )

    def run(self) -> None:
        picked, options = self.picker.picked(), self.fit_options.changed_from_default()
        model, source = None, []
        if self.loaded is not None:
            model, path = self.loaded
            source = [f"nm.load_model({str(path)!r})"]
            options = {name: value for name, value in options.items() if name not in FITTING}
        script = picked.python("segment", *source, **options)

        def work(progress: Progress) -> Outcome:
            result = segment(
                picked.scan, model, mask=picked.mask, progress=part(progress, 0, 0.8), **options
            )
            return Outcome(picked, result, gather_maps(result), FitReport.of(result), script)

        self.say("")
        self.start(work, self._show)

    def use(self, **options: Any) -> None:
        """Set options by their keywords' names, and stop using any loaded model."""
        self.use_model(None)
        for name, value in options.items():
            getattr(self.fit_options, name).value = value

    def use_model(self, path: Path | None) -> None:
        """Apply the model in a file from now on, or with None go back to fitting."""
        self.loaded = None if path is None else (load_model(path), path)
        self.load_button.text = "Load model…" if path is None else "Stop using the model"
        for name in FITTING:
            getattr(self.fit_options, name).enabled = path is None
        if self.loaded is not None:
            self.fit_options.smoothing.value = min(
                self.loaded[0].prior.strength, self.fit_options.smoothing.max
            )
            self.say(f"Segment will apply {self.loaded[1].name}.")

    def _show(self, outcome: Outcome) -> None:
        outputs = outcome.picked.outputs("segment")
        show_maps(outputs, outcome.result, outcome.maps)
        outputs.drop_others()
        self.outcome = outcome
        self.fit_view.show(outcome.report)
        self.after.show()
        self.say(outcome.report.line)

    def _rename(self, index: int, name: str) -> None:
        outcome = self._done()
        model = outcome.result.model
        model = model.renamed({model.classes[index].id: name})
        summary = outcome.report.summary.assign(name=[one.name for one in model.classes])
        report = replace(outcome.report, model=model, summary=summary)
        renamed = replace(outcome, result=replace(outcome.result, model=model), report=report)
        self.guarded(lambda: self._show(renamed))()

    def _load(self) -> None:
        if self.loaded is not None:
            self.use_model(None)
            self.say("Segment will fit a new model.")
        elif path := self.ask_path("Load a model", MODEL_FILES):
            self.use_model(path)

    def _save(self) -> None:
        if path := self.ask_path("Save the model", MODEL_FILES, "model.json"):
            self._done().result.model.save(path)
            self.say(f"Saved {path.name}.")

    def _export(self) -> None:
        if path := self.ask_path("Export the classes", "Table (*.csv)", "classes.csv"):
            write_csv(self._done().report.summary, path)
            self.say(f"Saved {path.name}.")

    def _copy(self) -> None:
        self.copy(self._done().script)

    def _done(self) -> Outcome:
        if self.outcome is None:
            raise ValueError("Press Segment first.")
        return self.outcome

"""The Segment dock."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from napari.viewer import ViewerModel

from ....data.progress import Progress, part
from ....data.scan import Array
from ....measurement.tables import write_csv
from ....segmentation.painting.live import preview_labels
from ....segmentation.painting.result import PaintedSegmentation
from ....segmentation.painting.uncertainty import Place, least_certain
from ....segmentation.result import Segmentation
from ...layers.results import LABELS_OPACITY, adding_maps, gather_maps, show_maps
from ...layers.scans import label_features
from ...layers.strokes import add_labels, classes_of, editable_copy, scribbles_of, set_names
from ...panels.fit_options import FitOptions
from ...panels.fit_view import FitReport, FitView
from ...panels.given import Given, ask_to_load, ask_to_save
from ...panels.scale_editor import ScaleEditor
from ...scripts import Code
from ..base import Dock, form, row, text_line
from .atlas_layers import AtlasLayers
from .outcome import Outcome
from .painting import Painting


class SegmentDock(Dock):
    PAGE = "segment.md"

    def __init__(self, napari_viewer: ViewerModel) -> None:
        super().__init__(napari_viewer)
        self.outcome: Outcome | None = None
        self.given: Given | None = None
        self._places: list[Place] = []
        self._job = ""
        self._waiting: Callable[[], None] | None = None
        """What must wait for the `_job` in hand, and not cancel it."""
        self.runner.failed.connect(self._finish)
        self.runner.dropped.connect(self._finish)
        self.cancel.clicked.connect(self._finish)
        self.fit_options = options = FitOptions()
        options.classes.value = "auto"
        self.atlas = AtlasLayers(self.picker)
        self.scale = ScaleEditor(self)
        self.fit_view = FitView(self.viewer)
        self.fit_view.table.renamed.connect(self._rename_row)
        self.painting = painting = Painting(self, self._paint, self._repaint)
        painting.brush.renamed.connect(self._rename)
        painting.strokes.native.currentIndexChanged.connect(lambda _: self._offer())
        options.smoothing.changed.connect(painting.again)
        options.features.changed.connect(painting.again)
        self.atlas.box.native.itemSelectionChanged.connect(self._atlas_changed)
        self.picker.image.changed.connect(self.atlas.box.reset_choices)

        button = self.button
        self.run_button = button("Segment", "Find the classes and add them as layers.", self.run)
        self.load_button = button("Load model…", "Apply a saved model as it is.", self._load)
        self.drop_button = button("Start over", "Go back to finding the classes.", self._drop)
        self.merge_button = button("Merge", "Join the classes selected in the table.", self._merge)
        self.correct_button = button("Correct", "Paint where this is wrong.", self._correct)
        self.next_button = button("Where next?", "Go to the least certain region.", self._next)
        self.accept_button = button("Accept", "Copy the labels to a layer of yours.", self._accept)
        self.export_button = button("CSV…", "Export the table of classes.", self._export)
        self.save_button = button("Save model…", "Keep it, to apply to other images.", self._save)
        copy = button("Copy as Python", "Copy the call that gives this result.", self._copy)
        self.in_use = text_line()
        self.edits = row(
            self.merge_button, self.correct_button, self.next_button, self.accept_button
        )
        self.after = row(self.export_button, self.save_button, copy)
        advanced = form(
            self.atlas.box,
            options.family,
            options.features,
            options.weights,
            options.install,
            options.partial_volume,
            options.method,
            options.spatial,
            options.illumination,
            options.seed,
            options.padding,
        )
        self.add(
            form(*self.picker.widgets, *painting.widgets, options.classes, options.smoothing),
            self.scale.widget,
            self.folded("Advanced", advanced, painting.advanced, self.load_button, options.adapt),
            self.in_use,
            row(self.run_button, self.drop_button),
            self.edits,
            self.activity,
            *self.fit_view.parts,
            self.after,
        )
        painting.follow()
        self._offer()

    def run(self, fresh: bool = True) -> None:
        """Segment what is picked. Unless `fresh`, painting reuses what it knows of the image."""
        self.painting.convert()
        options, given = self.fit_options.changed_from_default(), self.given
        if given is not None and given.model.prior.strength != 1:
            options.setdefault("smoothing", 1.0)
        if self.painting.layer is not None or self.atlas.layers:
            options.pop("classes", None)
        if self.painting.layer is not None:
            self._run_painted(options | self.painting.options(given is not None), fresh)
            return
        picked = self.picker.picked()
        atlas, plane = self.atlas.picked(picked), picked.plane()
        work = partial(Outcome.unpainted, picked, given, atlas, options, plane)
        self.say("")
        self.start(work, self._deliver)

    def use(self, **options: Any) -> None:
        """Set options by their keywords' names, and stop using any model, strokes or atlas."""
        self.atlas.box.value = []
        self.painting.strokes.value = None
        self.use_model(None)
        for name, value in options.items():
            getattr(self.fit_options, name).value = value

    def rescaled(self) -> None:
        super().rescaled()
        self.painting.again()

    def use_model(self, given: Given | None) -> None:
        """Apply this model from now on, or with None go back to fitting."""
        self.given = given
        self.fit_options.follow(None if given is None else given.model)
        self._offer()
        self.painting.again()

    def _run_painted(self, options: dict[str, Any], fresh: bool) -> None:
        """First the labels on show, and then all the rest, which the next stroke may overtake."""
        layer, given = self.painting.layer, self.given
        assert layer is not None
        picked, live = self.painting.session(fresh)
        scribbles, code = scribbles_of(layer, picked)
        models = [given.code] if given else []
        written = options
        if atlas := self.atlas.picked(picked):
            written, options = options | {"priors": atlas.code}, options | {"priors": atlas.maps}
        script = picked.python("segment", *models, scribbles=Code(code), **written)
        plane = picked.plane()
        self.painting.brush.know(given.model.classes if given else ())

        def first(progress: Progress) -> tuple[Segmentation, Array]:
            model = given.model if given else None
            result = live.segment(scribbles, model, part(progress, 0, 0.5), **options)
            return result, preview_labels(result, plane, part(progress, 0.5, 1))

        def then(found: tuple[Segmentation, Array]) -> None:
            result, labels = found
            classes, before = classes_of(layer, result.model.ids.tolist()), result.model.classes
            pairs = zip(classes, before, strict=True)
            names = {one.id: one.name for one, was in pairs if one.name != was.name}
            result = result.with_classes(classes)
            outputs = picked.outputs("segment")
            show_maps(outputs, result, {"labels": labels})
            if not outputs.shown[0].visible:
                outputs.shown[0].visible = True
            self.painting.keep_on_top()

            def rest(progress: Progress) -> Outcome:
                result.started(progress)
                maps = gather_maps(result) | ({"labels": labels} if picked.scan.lazy else {})
                return Outcome(picked, result, maps, FitReport.of(result), script, None, names)

            self.start(rest, self._deliver)

        self._job = "update"
        self.start(first, then)

    def _repaint(self, ids: list[int]) -> None:
        if self._must_wait("accept", self.painting.again):
            return
        if len(ids) > 1 or self.given is not None:
            self.run(fresh=False)
            return
        self.runner.cancel()
        self._finish()
        if self.outcome is not None and self.outcome.given is None:  # its strokes have gone
            outcome, self.outcome = self.outcome, None
            self.fit_view.hide()
            self._offer()
            outcome.picked.outputs("segment").drop_others()
        first = "Now choose another class under Brush, and paint it."
        self.say(first if ids else "Paint a stroke on each class. The background is a class too.")

    def _deliver(self, outcome: Outcome) -> Iterator[None]:
        outputs = partial(outcome.picked.outputs, "segment")
        yield from adding_maps(outputs, outcome.result, outcome.maps)
        self._show(outcome)

    def _show(self, outcome: Outcome) -> None:
        outputs = outcome.picked.outputs("segment")
        show_maps(outputs, outcome.result, outcome.maps)
        outputs.drop_others()
        self.outcome, self._places = outcome, []
        self.fit_view.show(outcome.report)
        self._offer()
        self.say(outcome.report.line)
        self._finish(go_on=True)

    def _offer(self) -> None:
        """Show the controls that apply now."""
        outcome, painting = self.outcome, self.painting.layer is not None
        atlas = ", ".join(f"'{one.name}'" for one in self.atlas.layers)
        used = [self.given.title] if self.given else []
        used += [f"the atlas {atlas}"] if atlas else []
        self.fit_options.classes.visible = not (painting or atlas)
        self.drop_button.visible = self.in_use.visible = bool(used)
        self.in_use.value = f"Using {' and '.join(used)}." if used else ""
        self.edits.visible = self.after.visible = outcome is not None
        onward = outcome is not None and outcome.given is not None and not painting
        self.correct_button.visible = onward
        self.merge_button.visible = not atlas and (onward or (painting and self.given is not None))
        self.next_button.visible = outcome is not None and isinstance(
            outcome.result, PaintedSegmentation
        )
        self.keep_room_for_progress(painting)

    def _atlas_changed(self) -> None:
        self._offer()
        self.painting.again()

    def _paint(self) -> None:
        self.painting.begin(self.given.model.classes if self.given else ())

    def _correct(self) -> None:
        self.use_model(self._done().given)
        self._paint()

    def _merge(self) -> None:
        outcome, layer = self._done(), self.painting.layer
        ids = outcome.result.model.ids[self.fit_view.table.selected_rows].tolist()
        given = outcome.given if layer is None else self.given
        if len(ids) < 2 or given is None:
            raise ValueError("Ctrl-click two or more classes in the table, and press Merge.")
        painted = (
            outcome.result.strokes.classes
            if isinstance(outcome.result, PaintedSegmentation)
            else []
        )
        ids.sort(key=lambda one: one not in painted)
        if ids[1] in painted or ids[0] not in given.model.ids:
            raise ValueError("Strokes hold these classes apart. Paint them with one brush instead.")
        self.use_model(given.merged(ids))
        if layer is not None:
            set_names(layer, {}, without=ids[1:])
            layer.selected_label = ids[0]
            self.painting.brush.refresh()
        self.fit_view.table.clearSelection()
        self.run(fresh=False)

    def _rename_row(self, index: int, name: str) -> None:
        self._rename(self._done().result.model.classes[index].id, name)

    def _rename(self, one: int, name: str) -> None:
        """Wherever the class with this ID is known."""
        if self.painting.layer is not None:
            set_names(self.painting.layer, {one: name})
            self.painting.brush.refresh()
        self.given = self.given and self.given.renamed(one, name)
        outcome = self.outcome
        if self._must_wait("update", lambda: self._rename(one, name)):
            return
        if outcome is None or one not in outcome.result.model.ids:
            return
        if self.painting.layer is not None and outcome.given is not None and self.given is None:
            return  # an automatic result, whose classes are not the painted ones
        self.guarded(lambda: self._show(outcome.renamed(one, name)))()

    def _next(self) -> None:
        if self._must_wait("update", self._next):
            return
        outcome = self._done()

        def visit(places: list[Place]) -> None:
            if not places:
                self.say("No region is in doubt.")
                return
            self._places = places[1:] + places[:1]
            self.painting.go_to(outcome.picked, places[0])
            self.say("The middle of the view is in doubt. Paint it, or press again for another.")

        if self._places or not isinstance(result := outcome.result, PaintedSegmentation):
            visit(self._places)
        else:
            self.start(lambda progress: least_certain(result, progress), visit)

    def _accept(self) -> None:
        if self._must_wait("update", self._accept):
            return
        outcome = self._done()
        picked, result = outcome.picked, outcome.result

        def add(labels: Any) -> None:
            if shown := picked.outputs("segment").find("labels"):
                shown.visible = False
            classes = result.model.classes
            style = {"opacity": LABELS_OPACITY, "features": label_features(classes)}
            layer = add_labels(self.viewer, picked.layer, "accepted", labels, classes, **style)
            self.say(f"'{layer.name}' is yours to edit. Nothing here will change it.")
            self._finish(go_on=True)

        self._job = "accept"
        placed = picked.outputs("segment").on_image
        self.start(lambda progress: editable_copy(placed(result.in_bulk().labels), progress), add)

    def _must_wait(self, job: str, action: Callable[[], None]) -> bool:
        """Whether this job is in hand, in which case the action will follow it."""
        if busy := self.runner.busy and self._job == job:
            self._waiting = action
        return busy

    def _finish(self, *_: object, go_on: bool = False) -> None:
        waiting, self._waiting, self._job = self._waiting, None, ""
        if go_on and waiting is not None:
            waiting()

    def _load(self) -> None:
        if given := ask_to_load(self):
            self.use_model(given)
            smoothing = self.fit_options.smoothing
            smoothing.value = min(given.model.prior.strength, smoothing.max)

    def _drop(self) -> None:
        self.atlas.box.value = []
        self.use_model(None)
        self.say("Segment will find the classes anew.")

    def _save(self) -> None:
        ask_to_save(self, self._done().result.model)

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

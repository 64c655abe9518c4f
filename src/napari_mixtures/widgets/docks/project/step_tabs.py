"""The Project dock's Segment and Measure tabs, made of the panels of the docks with those names.

Each change of a setting is saved as it is made.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from magicgui.widgets import CheckBox
from napari.layers import Labels
from qtpy.QtGui import QColor
from qtpy.QtWidgets import QColorDialog

from ....analysis.recipe import Recipe
from ....data.progress import Progress
from ....measurement.summary import channel_titles, pool_frames
from ....model.api import Model
from ....project.preview import Measured, segmentation_of, uncertain_places
from ....project.training import TrainingSet
from ....segmentation.painting.uncertainty import Place
from ....stains.vectors import checked_stains
from ...panels.class_table import ClassTable
from ...panels.classes import TYPED, ClassesPanel
from ...panels.later_steps import LaterSteps
from ...panels.object_learning import Training, confirm_new_model
from ...panels.object_view import ObjectView, describe_objects
from ...panels.objects import MeasurementsPanel, ObjectsPanel
from ...panels.outlining import OutlineTool
from ...panels.picker import Picked
from ...panels.stains import StainsPanel
from ...panels.step_panel import ShownResults
from ..base import column, form, row, text_line

if TYPE_CHECKING:
    from .dock import ProjectDock


def _channel_names(dock: "ProjectDock") -> Sequence[str]:
    """Those that the classes step sees of the image on show: its own, or its separated stains."""
    if dock.current is None:
        return ()
    if (step := dock.opened().steps.get("stains")) is not None:
        return checked_stains(step["stains"], step["names"])[0]
    return channel_titles(dock.current.scan)


class SegmentTab:
    """The classes step, the brush, and the classes of the image on show. Add its `parts`."""

    def __init__(self, dock: "ProjectDock") -> None:
        self.dock = dock
        self.panel = panel = ClassesPanel(dock, partial(self._use_model, None), in_project=True)
        self.stains = StainsPanel()
        self.brush, self.live = panel.brush, panel.live
        self.paint_button = dock.button(
            "Paint",
            "A stroke on each class, the background too. Each is saved at once.",
            self.pick_up_brush,
        )
        self.mask_button = dock.button(
            "Region",
            "Paint where this image is to be analysed. With nothing painted, all of it is.",
            lambda: dock.on_show().pick_up("mask"),
        )
        colour = dock.button("Colour…", "Of the brush's class.", self._choose_colour)
        self.outlining = OutlineTool(
            dock, lambda: dock.on_show().picked, self._strokes_layer, self.brush, self._saved_mask
        )
        self.classes = ClassTable(dock, self)
        self.results = column(self.classes.buttons, self.classes.warning, self.classes.table)
        self.parts = [
            row(self.paint_button, self.outlining.button, self.mask_button, colour),
            self.outlining.widget,
            form(*self.stains.widgets, *panel.basic),
            dock.folded("Advanced", panel.advanced, dock.recipes.widget),
            panel.in_use,
            self.results,
        ]
        panel.changed.connect(dock.guarded(self._save))
        self.stains.changed.connect(dock.guarded(self._save_stains))
        self.live.changed.connect(dock.guarded(dock.relabel))
        self.brush.chosen.connect(dock.guarded(self._resume_painting))
        self.brush.renamed.connect(lambda *named: dock.guarded(partial(self.rename, *named))())

    def show_image(self) -> None:
        """Show the project's settings, and the classes on the layer that is to be painted."""
        project, shown = self.dock.project, self.dock.current
        self.outlining.put_down()
        self.panel.show(project.settings if project else {})
        self._show_stains()
        self.brush.follow(shown.drawn.get("strokes") if shown else None)
        self.results.hide()

    def show_result(self, measured: Measured) -> None:
        assert self.dock.preview is not None
        training, accepted = self.dock.preview.training, "accepted" in self.dock.on_show().drawn
        uses = "one given model for all images, which strokes correct" if training.given else ""
        fit = self.dock.preview.fit
        is_painted = fit is not None and fit.model.is_painted and not training.given
        self.panel.set_state(training.given, is_painted, uses)
        self.results.setVisible(bool(measured.tables))
        if measured.tables:
            self.classes.buttons.visible = not accepted
            self.classes.show(
                pool_frames(measured.tables["measurements"]),
                self.dock.opened().classes,
                measured.note,
                can_correct=not is_painted,
                can_merge=not is_painted,
            )

    # The buttons of the class table

    def correct(self) -> None:
        self.pick_up_brush()
        self.dock.say("Choose a class under Brush, and paint where the labels are wrong.")

    def merge(self, ids: list[int]) -> None:
        assert self.dock.preview is not None
        training = self.dock.preview.training
        painted = training.stroke_ids
        ids = sorted(ids, key=lambda class_id: class_id not in painted)
        if ids[1] in painted or (training.given and ids[0] not in training.given.ids):
            raise ValueError("Strokes hold these classes apart. Paint them with one brush instead.")
        self._use_model(lambda model: (training.given or model).merged(ids))

    def rename(self, class_id: int, name: str | None, colour: str | None = None) -> None:
        self.dock.opened().set_class(class_id, name, colour)
        self.dock.name_classes()
        self.dock.relabel()

    def uncertain_places(self) -> tuple[Picked, Callable[[Progress], list[Place]]]:
        shown = self.dock.on_show()
        return shown.picked, partial(uncertain_places, self.dock.opened().folder, shown.entry)

    def pick_up_brush(self) -> None:
        self.brush.follow(self.dock.on_show().pick_up("strokes"))

    def _strokes_layer(self) -> Labels:
        self.brush.follow(layer := self.dock.on_show().layer("strokes"))
        return layer

    def _use_model(self, change: Callable[[Model], Model] | None) -> None:
        """Give the project a `change` of the model of the image on show, or with None no model."""
        project, entry = self.dock.opened(), self.dock.on_show().entry

        def work(progress: Progress) -> None:
            result = segmentation_of(project.folder, entry, progress) if change else None
            project.set_model(change(result.model) if change and result else None)

        self.dock.work(work, lambda _: None)

    def _saved_mask(self) -> Any:
        self.dock.autosave.finish()
        return self.dock.on_show().entry.marks("mask")

    def _resume_painting(self) -> None:
        shown = self.dock.on_show()
        shown.pick_up(next(k for k, layer in shown.drawn.items() if layer == self.brush.layer))

    def _choose_colour(self) -> None:
        layer = self.brush.layer or self.dock.on_show().layer("strokes")
        (tissue,) = self.dock.opened().folder.classes([max(int(layer.selected_label), 1)])
        if (colour := QColorDialog.getColor(QColor(tissue.colour), self.dock.native)).isValid():
            self.rename(tissue.id, None, colour.name())

    def _show_stains(self) -> None:
        project, shown = self.dock.project, self.dock.current
        step = Recipe(**project.steps).steps.get("stains") if project else None
        self.stains.show_step(step, self.panel["channels"])
        self.stains.offer(shown is not None and (shown.scan.is_colour or step is not None))
        self.panel.set_channels(() if step else _channel_names(self.dock))

    def _save_stains(self) -> None:
        """Channels mean something else with and without stains, so they change together."""
        step = self.stains.step
        self.dock.opened().set_step("stains", vars(step) if step else None)
        self.panel.set(channels=step and self.stains["channels"])

    def _save(self) -> None:
        project = self.dock.opened()
        if self.panel["priors"] == TYPED:
            raise ValueError("Type the priors as a number for each class, such as 3, 1.")
        try:
            project.set_settings(**self.panel.settings)
        except ValueError:
            self.panel.show(project.settings)
            raise
        self._show_stains()
        self.dock.relabel()


class MeasureTab:
    """The steps after the classes, and the objects of the image on show. Add its `parts`."""

    def __init__(self, dock: "ProjectDock") -> None:
        self.dock = dock
        self.count = CheckBox(
            text="Count objects", tooltip="Find and measure each nucleus, cell or pore."
        )
        self.measurements = MeasurementsPanel()
        self.objects = ObjectsPanel(
            dock,
            lambda: dock.on_show().picked,
            lambda channels: dock.segmenting.panel.set(channels=channels),
            self._training,
        )
        self.later = LaterSteps(dock, lambda: dock.on_show().picked)
        self.summary = text_line()
        self._recipe_key: str | None = None
        self.view = ObjectView(dock, self.objects.keep_range)
        self._controls = column(*self.objects.parts)
        self.results = column(self.summary, *self.view.parts)
        top = row(self.count, self.measurements.per_slice)
        self.parts = [top, self._controls, self.results, self.later.widget]
        for control in (self.count, self.objects, self.measurements, self.later):
            control.changed.connect(dock.guarded(self._save))

    def show_image(self) -> None:
        """Show how the project counts and measures."""
        project, shown = self.dock.project, self.dock.current
        manifest = project.folder.manifest if project else None
        with self.count.changed.blocked():
            self.count.value = bool(manifest and manifest.objects is not None)
        if manifest is None or manifest.objects is not None:
            self.objects.show((manifest and manifest.objects) or {})
        self.measurements.show(manifest.steps.get("measurements", {}) if manifest else {})
        self.measurements.per_slice.visible = shown is not None and "z" in shown.scan.axes
        self.name_classes()
        self.objects.set_image(shown.scan if shown else None)
        self.later.set_image(shown.scan if shown else None, _channel_names(self.dock))
        if manifest is None or manifest.objects is not None:
            self.later.show(manifest.steps if manifest else {})
        self._show_controls()
        self.clear()

    def clear(self) -> None:
        """Hide the tables, and remove the layers of the steps after the objects."""
        self.results.hide()
        self.later.clear()

    def name_classes(self) -> None:
        classes = self.dock.project.classes if self.dock.project else ()
        self.objects.set_classes({tissue.id: tissue.name for tissue in classes})

    def show_result(self, measured: Measured) -> None:
        assert self.dock.preview is not None
        shown, training = self.dock.on_show(), self.dock.preview.training
        channels = training.manifest.settings.get("channels")
        is_imported = shown.opened.metadata.is_imported
        names = () if training.given or is_imported else _channel_names(self.dock)
        fit = self.dock.preview.fit
        default = [0] if "stains" in training.manifest.steps else None
        answered = range(len(names)) if fit is not None and fit.model.is_painted else default
        self.objects.set_image(shown.scan, names, channels or answered)
        recipe_key = measured.recipe.key if measured.recipe else None
        if measured.tables or recipe_key != self._recipe_key:
            self._recipe_key = recipe_key
        elif self.objects.edits.has_unmeasured_edits:  # Their outlines stay, for further edits.
            self.clear()
            return
        layer, table = (
            shown.show_objects(measured.labels.get("objects")),
            measured.tables.get("objects"),
        )
        self.results.setVisible(layer is not None)
        if layer is None or table is None or measured.recipe is None:
            self.later.clear()
            return
        self.later.set_image(shown.scan, _channel_names(self.dock))
        results = ShownResults(
            shown.picked, measured.tables, measured.labels, layer, measured.pooled
        )
        self.later.show_results(results)
        self.objects.edits.show(results)
        self.view.show(shown.picked, table, layer)
        self.summary.value = describe_objects(table, measured.tables["measurements"])
        if self.objects["class_id"] is None and not is_imported:  # The background is a guess.
            classes = self.dock.opened().folder.classes(measured.foreground)
            self.summary.value += f" Counted: {', '.join(tissue.name for tissue in classes)}."

    def _training(self) -> Training:
        dock, project, shown = self.dock, self.dock.opened(), self.dock.on_show()
        if TrainingSet.of(project.folder).given is not None:
            confirm_new_model(dock)
            project.set_model(None)
        training = TrainingSet.of(project.folder)

        def refit(names: Mapping[int, str]) -> None:
            dock.autosave.finish()
            for class_id, name in names.items():
                project.set_class(class_id, name)
            dock.name_classes()
            dock.segmenting.live.value = True
            dock.segmenting.panel.set(shared=True)

        return Training(shown.layer("strokes"), training.stroke_ids, refit)

    def _save(self) -> None:
        project = self.dock.opened()
        project.set_objects(self.objects.effective_settings() if self.count.value else None)
        project.set_step("measurements", self.measurements.settings)
        for name in self.later.panels:
            project.set_step(name, self.later.settings.get(name) if self.count.value else None)
        self._show_controls()
        self.dock.relabel()

    def _show_controls(self) -> None:
        for widget in (self._controls, self.later.widget):
            widget.setVisible(self.count.value)

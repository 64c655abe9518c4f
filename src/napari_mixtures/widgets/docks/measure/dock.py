"""The Measure dock: the steps of a recipe after the classes, on one image."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from operator import attrgetter
from typing import Any, cast
from uuid import UUID

from magicgui.widgets import CheckBox, ComboBox
from napari.layers import Labels, Layer
from napari.viewer import ViewerModel
from qtpy.QtCore import QTimer

from ....analysis.api import IN_MEMORY
from ....analysis.recipe import Recipe
from ....analysis.steps.object_classes import PooledFit
from ....data.checks import MAX_CLASSES
from ....data.progress import Progress, part
from ....engine.prefetch import prefetch_plane
from ....engine.tiles import NamedArray
from ....io.writing.maps import record_of
from ....measurement.summary import channel_titles
from ....measurement.tables import write_csv
from ....measurement.wording import counted
from ...launch import plugin_dock
from ...layers.corrections import Corrections
from ...layers.outputs import RECORD, is_result, owner_of
from ...layers.state import layer_state
from ...layers.strokes import add_strokes, names_of, set_names
from ...panels.later_steps import LaterSteps
from ...panels.object_learning import Training, confirm_new_model
from ...panels.object_points import points_layers
from ...panels.object_view import ObjectView, describe_objects
from ...panels.objects import MeasurementsPanel, ObjectsPanel
from ...panels.recipes import MeasureSteps, RecipeButtons
from ...panels.regions import RegionsPanel
from ...panels.scale_editor import ScaleEditor
from ...panels.step_panel import ShownResults
from ...panels.to_folder import Work, apply_to_folder_button
from ..base import CSV_FILES, Dock, column, form, row, text_line
from ..recovery_offer import RecoveryOffer
from ..result_holder import ResultHolder
from ..segment.segmented import Segmented, segmented_of
from .measuring import FILTERS, AnalysisRequest, Measurement, agreement_job
from .table_view import TableView

TASKS = {
    "classes": ("Class sizes and intensity", "Measure"),
    "objects": ("Objects", "Find objects"),
    "agreement": ("Agreement with my labels", "Compare"),
}
"""For each choice under What, its title and the text of the button."""


class MeasureDock(Dock):
    """Measures the classes or objects of a layer of labels, or compares two such layers.

    Attributes
    ----------
    result : ResultHolder of Measurement
    """

    PAGE = "measure.md"

    def __init__(self, napari_viewer: ViewerModel) -> None:
        super().__init__(napari_viewer)
        self.picker.whole_files = True
        self._measured: tuple[Any, Any] = (None, None)
        """`_layer_inputs` and `_search_inputs` as they were for the result."""
        self._offered: tuple[Any, ...] = ()
        self._known_regions: list[UUID] = []
        self._awaited: Any = None
        """The state of the labels that the Segment dock has been asked to replace."""

        self.what = ComboBox(
            label="What",
            choices=[(title, name) for name, (title, _) in TASKS.items()],
            tooltip="What to measure.",
        )
        self.source = self.picker.labels_box(
            "Labels", "A segmentation of the image, or labels of your own.", results=True
        )
        self.reference = self.picker.labels_box(
            "My labels", "The Labels layer to compare with.", "Choose a layer", results=True
        )
        self.pairs = ComboBox(
            label="Pair by",
            choices=[("Best overlap", "overlap"), ("Same number", "id")],
            tooltip="Which class each of your labels is compared with.",
        )
        self.partly_drawn = CheckBox(
            text="Only where I have painted",
            tooltip="Otherwise, what you have not painted counts as background.",
        )
        self.count = CheckBox(
            text="Count objects", tooltip="Add each class's number of objects, and their density."
        )
        self.measurements = MeasurementsPanel()
        self.objects = ObjectsPanel(self, self.picker.picked, self._count_in, self._training)
        self.later = LaterSteps(self, self.picker.picked)
        self.regions = self.picker.labels_box(
            "Layer",
            "The regions to count in: painted here, opened from a file, or accepted in Segment.",
            nothing="None",
        )
        self._regions_panel = cast(RegionsPanel, self.later.panels["regions"])
        self._regions_panel.settings_form.insert(0, self.regions)
        self.recovery = RecoveryOffer(self)
        self.recovery.keep_strokes(self.regions, "regions")
        self.recovery.keep_corrections()
        self.scale = ScaleEditor(self)
        self.recipes = RecipeButtons(self, self._recipe_job, self._use_recipe)
        self._agreement = (self.reference, self.pairs, self.partly_drawn)
        self.result: ResultHolder[Measurement] = ResultHolder(
            self,
            "Measure",
            attrgetter("script"),
            [self.what, self.source, self.count, self.regions, *self._agreement],
            lambda: [self._steps(), self._points(), self._corrections()],
        )
        self.run_button = self.button("Measure", "Work through every pixel.", self.run)
        self.summary = text_line()
        self.table_view = TableView(self.viewer)
        self.object_view = ObjectView(self, self.objects.keep_range)
        self.export_button = self._export("CSV…", "the whole table", "table", attrgetter("table"))
        self.counts_button = self._export(
            "Counts…",
            "the count of each frame",
            "counts",
            lambda measurement: measurement.analysis.results["objects"].counts,
        )
        self.folder_button = apply_to_folder_button(self, self._work_on_image)

        self._object_controls = column(*self.objects.parts)
        self._views = {
            False: column(*self.table_view.parts),
            True: column(*self.object_view.parts),
        }
        image, *rest = self.picker.widgets
        per_slice = self.measurements.per_slice
        self.add(
            form(self.what, image, self.source, *rest, *self._agreement, per_slice, self.count),
            self.recovery.widget,
            self._object_controls,
            self.scale.widget,
            self.run_button,
            self.result.notice,
            self.result.panel(
                self.summary,
                row(self.export_button, self.counts_button, self.folder_button),
                *self._views.values(),
                self.result.copy_button,
            ),
            self.later.widget,
            self.recipes.widget,
        )

        self.pin_activity()

        # Layers are looked at once they have settled, and not in the middle of napari's events.
        self._timer = QTimer(self.native)
        self._timer.setSingleShot(True)
        self._timer.timeout.connect(self.guarded(self._follow_labels))
        self.viewer.layers.events.connect(self._on_layer_event)
        self.viewer.layers.events.inserted.connect(self._offer_new_labels, position="last")
        self.what.changed.connect(self._switch)
        self.picker.image.changed.connect(self._offer_labels)
        self.source.changed.connect(self.guarded(self._follow_labels))
        self.regions.changed.connect(self._on_regions_chosen)
        for box in (self.picker.region, self.regions):
            box.changed.connect(self._keep_labels_apart)
        for control in (self.count, self.picker.axes, self.objects, self.measurements, self.later):
            control.changed.connect(self._on_settings_changed)
        self.result.outdated.connect(self.guarded(self._on_outdated))
        self.result.changed.connect(self._on_result_changed)
        self.picker.image.changed.connect(self._on_result_changed)
        self._shared = MeasureSteps.of(self.viewer)
        self._shared.loaded.connect(self._show_shared_steps)
        self._show_shared_steps()
        self._offer_labels()
        self._switch()

    def run(self) -> None:
        """Measure what the controls describe."""
        self._follow_labels()
        picked, layer = self.picker.picked(), self._chosen(self.source)
        if self.what.value == "agreement":
            options = {"pairs": self.pairs.value, "partly_drawn": self.partly_drawn.value}
            job = agreement_job(picked, layer, self._chosen(self.reference), **options)
            self.result.compute(job, partial(self._show, (None, None), ()))
            return
        request = AnalysisRequest.of(picked, layer, self._steps(), self._regions_layer)
        inputs, last = (self._layer_inputs(), self._search_inputs()), self.result.value
        last = last if inputs == self._measured else None
        numbering, plane = self.what.value == "objects", picked.plane()

        def work(progress: Progress) -> Measurement:
            measurement = request.run(last, part(progress, 0, 0.9))
            if not numbering or (analysis := measurement.analysis) is None:
                return measurement
            axes, results = picked.scan.label_axes, analysis.results
            names = [n for n in results if n != "classes" and analysis.recipe.steps[n].suffix]
            arrays = [results[name].labels for name in names]
            arrays = prefetch_plane(arrays, axes, plane, part(progress, 0.9, 1))
            labels = {n: NamedArray(array, axes) for n, array in zip(names, arrays, strict=True)}
            return replace(measurement, table=results["objects"].table, labels=labels)

        self.result.compute(work, partial(self._show, inputs, request.annotations.edits))

    def paint_regions(self) -> None:
        if not isinstance(self.regions.value, Labels):
            self.regions.value = add_strokes(self.viewer, self.picker.picked().layer, "regions")
            self.regions.value.opacity = 0.3
        layer = self.viewer.layers.selection.active = self.regions.value
        layer.visible, layer.mode = True, "paint"

    def rescaled(self) -> None:
        """Measure again, in the new unit."""
        self.say("The scale is set.")
        if (last := self.result.value) is not None and last.picked.layer == self.picker.image.value:
            self.run()

    # The inputs

    def _chosen(self, box: ComboBox) -> Layer:
        if box.value is None:
            raise ValueError(f"Choose a layer for '{box.label}'. Segment the image, or paint one.")
        return box.value

    @property
    def _counts_objects(self) -> bool:
        counting = self.count.value and not self._per_slice
        return self.what.value == "objects" or (self.what.value == "classes" and counting)

    @property
    def _per_slice(self) -> bool:
        is_offered = self.what.value == "classes" and "z" in (self.picker.axes.value or "")
        return is_offered and self.measurements["per_slice"]

    @property
    def _regions_layer(self) -> Layer | None:
        return self.regions.value if "regions" in self._steps() else None

    def _steps(self) -> dict[str, Any]:
        """The settings of the recipe's steps after the classes."""
        settings = self.measurements.settings.items()
        steps = {"objects": self.objects.effective_settings()} if self._counts_objects else {}
        steps |= self.later.settings if self.what.value == "objects" else {}
        measuring = {k: v for k, v in settings if k != "per_slice" or self._per_slice}
        return steps | {"measurements": measuring}

    def _points(self) -> dict[str, Any]:
        layers = points_layers(self.viewer, self.picker.image.value).items()
        return {keyword: layer.data.tolist() for keyword, layer in layers if len(layer.data)}

    def _corrections(self) -> dict[str, Any]:
        image = self.picker.image.value
        return {} if image is None else Corrections.of(image).keywords

    def _layer_inputs(self) -> list[Any]:
        """The state of the pixels that are measured."""
        _, axes, used = self.picker.in_use()
        layers = (layer for layer in (*used, self.source.value) if layer is not None)
        choices = list(self.picker.channels.value), self.picker.region_class.value
        return [axes, choices, [layer_state(layer) for layer in layers]]

    def _search_inputs(self) -> list[Any]:
        """All else that the objects depend on before they are filtered."""
        return [self.objects.effective_settings() | FILTERS, self._points()]

    def _on_result_changed(self) -> None:
        self.later.set_state(self.result.is_for_this_image, self.result.current is not None)

    def _on_outdated(self) -> None:
        """Redo a result whose settings have changed, if that is quick. Otherwise its objects go."""
        last = self.result.value
        if last is None or self.runner.busy:
            return
        layers, search = self._measured
        is_quick = last.picked.scan.data.size <= IN_MEMORY or search == self._search_inputs()
        if layers == self._layer_inputs() and is_quick:
            self.run()
        elif (outputs := last.picked.outputs("objects")).find("objects") is not None:
            outputs.drop_others()
            self.later.clear()
            if last.layer in self.viewer.layers:
                last.layer.visible = True

    # Following the viewer

    def _offer_labels(self) -> None:
        """Choose the image's topmost classes, and not its strokes or another image's labels."""
        labels = [layer for layer in self.source.choices if isinstance(layer, Labels)]
        if found := self._layers_of_classes():
            self.source.value = found[-1]
        elif labels and self.source.value not in labels:
            self.source.value = labels[0]
        self._timer.start()

    def _keep_labels_apart(self) -> None:
        """Move on from labels that have just become a region, such as a map of the tumour."""
        regions, known = self._region_layers(), self._known_regions
        self._known_regions = [layer.unique_id for layer in regions]
        is_new = self.source.value in regions and self.source.value.unique_id not in known
        if is_new and (found := self._layers_of_classes()):
            self.source.value = found[-1]

    def _region_layers(self) -> list[Layer]:
        """The layers that say where to measure, or where the Segment dock has segmented."""
        runs = (segmented_of(layer)[0] for layer in self.source.choices if is_result(layer))
        layers = [self.picker.region.value, self.regions.value]
        return list(filter(None, layers + [run.picked.region for run in runs if run]))

    def _layers_of_classes(self) -> list[Labels]:
        """The image's segmentations and their accepted copies, but for those that are regions."""
        owners = [str(image.unique_id) for image in self.picker.file_layers()]
        regions = self._region_layers()
        return [
            layer
            for layer in self.source.choices
            if isinstance(layer, Labels) and layer not in regions
            if owner_of(layer) in owners and "class" in layer.features
        ]

    def _on_regions_chosen(self, layer: Layer | None) -> None:
        """Regions that were accepted in Segment bring their classes' names."""
        if (names := names_of(layer)) and max(names) <= MAX_CLASSES:
            self._regions_panel.set(names=[names.get(k, "") for k in range(1, max(names) + 1)])

    def _offer_new_labels(self, event: Any) -> None:
        layer = event.value
        if not (isinstance(layer, Labels) and layer in self.source.choices):
            return
        is_classes = owner_of(layer) is not None and "class" in layer.features
        if is_classes or not isinstance(self.source.value, Labels):
            self.source.value = layer

    def _on_layer_event(self, event: Any) -> None:
        if event.type in ("inserted", "removed", "data", "features", "metadata", "scale", "units"):
            self._timer.start()

    def _follow_labels(self) -> None:
        """Offer the classes of the chosen labels, and the image that they were segmented from."""
        self._keep_labels_apart()
        layer = self.source.value
        segmented, is_exact = segmented_of(layer)
        if segmented is not None and segmented.picked.layer not in self.viewer.layers:
            segmented = None
        source = segmented and (layer.unique_id, segmented.picked.arguments[0])
        if segmented is not None and source != self._offered:
            self._offered = source or ()
            self.picker.choose(segmented.picked)
            self.source.value = layer
        self.objects.set_classes(names_of(layer))
        names, channels = list[str](), None
        if (
            segmented is not None
            and is_exact
            and not (segmented.request.given or segmented.request.stains)
        ):
            request, used = segmented.request, segmented.result.model.channels.used
            names = channel_titles(segmented.picked.scan)
            channels = request.step.channels or (
                used if len(used) == 1 or request.painted else None
            )
        self.objects.set_image(self.picker.geometry(), names, channels)
        self.later.set_image(self.picker.geometry(), self._measured_channels(segmented))
        self._update_controls()
        if is_exact and self._awaited is not None and self._awaited != layer_state(layer):
            self._awaited = None
            self.run()

    def _measured_channels(self, segmented: Segmented | None) -> list[str]:
        """The titles of the channels that are measured, which may be separated stains."""
        if segmented is not None and segmented.request.stains:
            return channel_titles(segmented.request.scan)
        with suppress(ValueError):
            return channel_titles(self.picker.picked().scan)
        return []

    def _count_in(self, channels: list[int] | None) -> None:
        """Have the Segment dock find the classes in these channels, and then measure them."""
        segmented, _ = segmented_of(self.source.value)
        if segmented is not None:
            segment = self._segment_dock()
            segment.picker.choose(segmented.picked)
            segment.picker.choose_channels(channels)
            self._awaited = layer_state(self.source.value)
            segment.run()
            self.say("The Segment dock is finding the classes again.")

    def _training(self) -> Training:
        """The Segment dock's strokes on this image. Its new labels are then measured."""
        picked, segment = self.picker.picked(), self._segment_dock()
        segmented, _ = segmented_of(self.source.value)
        segment.picker.choose(segmented.picked if segmented else picked)
        is_painted = segmented is not None and segmented.request.painted
        if segment.given is not None:
            confirm_new_model(self)
            segment.fit_options.start_over_button.native.click()
            is_painted = False
        painted = segmented.result.model.ids.tolist() if segmented and is_painted else ()
        if not is_painted:  # Any other strokes may use the class IDs for other things.
            segment.painting.strokes.value = add_strokes(self.viewer, picked.layer, "strokes")
        elif segment.painting.layer is None:
            raise ValueError("In the Segment dock, choose the strokes that gave these labels.")
        strokes = segment.painting.layer

        def refit(names: Mapping[int, str]) -> None:
            self.result.hold(None)
            self._awaited = layer_state(self.source.value)
            set_names(strokes, names)
            segment.painting.brush.refresh()
            segment.run(fresh=False)
            self.say("The Segment dock is learning from this view.")

        return Training(strokes, painted, refit)

    def _segment_dock(self) -> Any:
        """The Segment dock, opened behind this one if need be."""
        dock = plugin_dock(self.viewer, "Segment")
        if (frame := self.native.parentWidget()) is not None:
            QTimer.singleShot(0, frame.raise_)
        return dock

    # Showing

    def _switch(self) -> None:
        self.runner.cancel()
        self.result.hold(None)
        self.later.clear()
        self.objects.edits.put_down()
        self.say("")
        self.run_button.text = self.result.action = TASKS[self.what.value][1]
        self._on_settings_changed()

    def _on_settings_changed(self) -> None:
        self._shared.settings = self._steps()
        self._update_controls()
        self.result.refresh()

    def _update_controls(self) -> None:
        task = self.what.value
        for control in self._agreement:
            control.visible = task == "agreement"
        has_slices = "z" in (self.picker.axes.value or "")
        self.measurements.per_slice.visible = task == "classes" and has_slices
        self.count.visible = task == "classes" and not self._per_slice
        self._object_controls.setVisible(self._counts_objects)
        self.later.widget.setVisible(task == "objects")
        self.recipes.widget.visible = task != "agreement"
        segmented, _ = segmented_of(self.source.value)
        has_stains = segmented is not None and segmented.request.stains is not None
        self.picker.offer_channels(task != "agreement" and not has_stains)

    def _show(
        self, inputs: tuple[Any, Any], edits: Sequence[Any], measurement: Measurement
    ) -> None:
        self._measured, table, layer = inputs, measurement.table, measurement.layer
        numbered = "touches_border" in table
        for is_for_objects, view in self._views.items():
            view.setVisible(is_for_objects == numbered)
        self.counts_button.visible = numbered and "frame" in table
        self.folder_button.visible = measurement.analysis is not None
        if measurement.analysis is None:
            self.summary.value = f"Mean Dice is {table['dice'].mean():.3f}; 1 is full agreement."
        elif numbered:
            self._show_objects(measurement, edits)
            return
        elif not table["pixels"].any():
            raise ValueError(f"'{layer.name}' has no labels to measure there.")
        else:
            pixels = counted(table["pixels"].sum(), "pixel")
            self.summary.value = f"Measured {pixels} of '{layer.name}'."
        self.table_view.show(measurement)

    def _show_objects(self, measurement: Measurement, edits: Sequence[Any]) -> None:
        assert measurement.analysis is not None and measurement.unfiltered is not None
        picked, results = measurement.picked, measurement.analysis.results
        objects, outputs = results["objects"], picked.outputs("objects")
        if outputs.find("objects") is None and is_result(measurement.layer):
            measurement.layer.visible = False  # Its colours would tint the objects'.
        labels = measurement.labels
        layer = outputs.show(
            "objects", labels["objects"].array, "labels", features=objects.features
        )
        layer.metadata[RECORD] = record_of(objects, None)
        self.object_view.show(picked, objects.table, layer)
        tables = measurement.analysis.tables
        fitted = PooledFit(measurement.analysis.fitted_recipe.steps.get("object_classes"))
        shown = ShownResults(picked, tables, labels, layer, fitted)
        self.later.show_results(shown)
        self.objects.edits.show(shown, edits)
        sentences = [describe_objects(objects.table, results["measurements"].table)]
        if filtered := len(measurement.unfiltered["objects"].table) - len(
            (objects.unedited or objects).table
        ):
            sentences.append(f"{filtered:,} more are filtered out.")
        if self.objects["class_id"] is None and "class_id" in objects.decisions:
            sentences.append(objects.decisions["class_id"].evidence)
        self.summary.value = " ".join(sentences)

    # Recipes and exports

    def _export(self, text: str, what: str, name: str, table: Callable[[Any], Any]) -> Any:
        def write(measurement: Measurement, path: Any) -> None:
            write_csv(table(measurement), path)

        return self.result.export_button(text, f"Export {what}.", CSV_FILES, f"{name}.csv", write)

    def _show_shared_steps(self) -> None:
        steps = dict(self._shared.settings)
        self.objects.show(steps.get("objects", {}))
        self.measurements.show(steps.get("measurements", {}))
        self.later.show(steps)
        if "objects" in steps:
            self.what.value = "objects"
        elif steps:
            self.what.value, self.count.value = "classes", False
        self._on_settings_changed()

    def _recipe_job(self) -> Callable[[Progress], Recipe]:
        segmented, _ = segmented_of(self.source.value)
        steps = self._steps()
        if "object_classes" in steps:  # Other images are to get this image's classes.
            analysis = self.result.require().analysis
            assert analysis is not None
            steps["object_classes"] = analysis.fitted_recipe.steps["object_classes"]
        return lambda _: segmented.recipe_for_other_images(steps) if segmented else Recipe(**steps)

    def _use_recipe(self, recipe: Recipe, code: str) -> None:
        self._segment_dock().use_recipe(recipe, code)
        self.say("The recipe is loaded, here and in the Segment dock.")

    def _work_on_image(self) -> Work:
        """Labels that are the user's own go into the project as the image's accepted ones."""
        measurement = self.result.require()
        picked, layer = measurement.picked, measurement.layer
        segmented, is_exact = segmented_of(layer)
        request = AnalysisRequest.of(picked, layer, self._steps(), self._regions_layer)
        if segmented is None or not segmented.picked.has_same_scan(picked):
            return picked, request.recipe, request.annotations
        step = segmented.step_for_project()
        annotations = segmented.request.annotations
        if not is_exact:
            annotations = replace(annotations, accepted=request.annotations.accepted)
        annotations = replace(annotations, regions=request.annotations.regions)
        if picked.mask is not None:
            annotations = replace(annotations, mask=picked.mask)
        return picked, request.recipe.updated(classes=step), annotations

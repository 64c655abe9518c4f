"""The Segment dock: the classes step of a recipe, on one image."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from operator import attrgetter
from typing import Any
from uuid import UUID

from magicgui.widgets import CheckBox, Container
from napari.layers import Labels, Layer
from napari.viewer import ViewerModel

from ....analysis.annotations import Annotations
from ....analysis.recipe import Recipe
from ....data.progress import Progress, part
from ....data.tissue_class import TissueClass
from ....engine.prefetch import prefetch_plane
from ....measurement.tables import write_csv
from ....segmentation.painting.live import LiveSegmenter, preview_labels
from ....segmentation.painting.result import PaintedSegmentation
from ....segmentation.painting.uncertainty import Place, least_certain
from ....segmentation.result import Segmentation
from ...layers.outputs import RESULT
from ...layers.results import (
    LABELS_OPACITY,
    adding_maps,
    gather_maps,
    labels_style,
    optional_maps,
    show_maps,
)
from ...layers.scans import label_features
from ...layers.state import layer_state
from ...layers.strokes import add_labels, classes_of, editable_copy, scribbles_of, set_names
from ...panels.class_table import ClassTable
from ...panels.classes import SMALL_BUTTON_WIDTH, ClassesPanel
from ...panels.fit_options import SPECKLE_FAMILIES
from ...panels.fit_view import FitView
from ...panels.given import Given, ask_to_load, ask_to_save
from ...panels.outlining import OutlineTool
from ...panels.picker import Picked
from ...panels.recipes import MeasureSteps, RecipeButtons
from ...panels.scale_editor import ScaleEditor
from ...panels.stains import StainsPanel
from ...panels.to_folder import Work, apply_to_folder_button
from ...scripts import Code
from ..base import CSV_FILES, Dock, form, row
from ..recovery_offer import RecoveryOffer
from ..result_holder import ResultHolder
from .atlas_layers import AtlasLayers
from .painting import Painting
from .segmented import SEGMENTED, Request, Segmented

GROUP = "segment"
"""The dock's name for its layers, in `Outputs`."""
OPTIONAL_MAPS = {
    "uncertainty": ("Uncertainty", "1 where the two likeliest classes are level."),
    "fractions": ("Fractions", "Each class's share of each pixel."),
    "illumination": ("Lighting", "The uneven light that was found, and the image without it."),
}


class SegmentDock(Dock):
    """Finds the classes of an image, by itself, from strokes, or with a given model.

    Attributes
    ----------
    result : ResultHolder of Segmented
    """

    PAGE = "segment.md"

    def __init__(self, napari_viewer: ViewerModel) -> None:
        super().__init__(napari_viewer)
        self.picker.whole_files, self.picker.may_be_region = True, self._is_not_own_result
        self._image_models: dict[UUID | None, Given] = {}
        """The models from Correct and Merge, by the ID of the one image that each is used on."""
        self._pinned: tuple[Given, UUID | None] | None = None
        """A model for all images, and the ID of any image that it came from and leaves alone."""
        self._names: dict[int, str] = {}
        """Class names from a recipe that has no model."""
        self._live: tuple[object, Callable[[], LiveSegmenter]] | None = None
        self._accepting = False

        self.fit_options = panel = ClassesPanel(self, self._start_over, in_project=False)
        self.stains = StainsPanel()
        self.atlas = AtlasLayers(self.picker)
        self.scale = ScaleEditor(self)
        self.painting = Painting(self, panel, self._paint)
        self.outlining = OutlineTool(self, self.picker.picked, self._strokes_layer, panel.brush)
        self.outlining.button.max_width = SMALL_BUTTON_WIDTH
        self.painting.chooser.append(self.outlining.button)
        self.recovery = RecoveryOffer(self)
        self.recovery.keep_strokes(self.painting.strokes)
        self.result: ResultHolder[Segmented] = ResultHolder(
            self, "Segment", attrgetter("script"), inputs=self._inputs
        )
        self.classes = ClassTable(self, self)
        self.fit_view = FitView(self.viewer, table=False)
        self.recipes = RecipeButtons(self, self._recipe_job, self.use_recipe)
        self.more_maps = {
            name: CheckBox(text=text, tooltip=f"Add as layers: {tooltip}")
            for name, (text, tooltip) in OPTIONAL_MAPS.items()
        }

        button, result = self.button, self.result
        self.run_button = button("Segment", "Find the classes and add them as layers.", self.run)
        self.accept_button = button("Accept", "Copy the labels to a layer of yours.", self._accept)
        self.classes.buttons.append(self.accept_button)
        self.load_button = button("Load model…", "Apply a saved model as it is.", self._load)
        self.save_button = button("Save model…", "Keep the classes in a file.", self._save)
        self.pin_button = button(
            "Use on other images", "Apply these classes to every image that you choose.", self._pin
        )
        self.folder_button = apply_to_folder_button(self, self.work_on_image)
        self.export_button = button("CSV…", "Export the table of classes.", self._export)
        self._notice = Container(widgets=[result.notice], labels=False)
        self._notice.margins = (0, 0, 0, 0)
        self.add(
            form(*self.picker.widgets, *self.stains.widgets, self.painting.chooser, *panel.basic),
            self.outlining.widget,
            self.recovery.widget,
            self.scale.widget,
            self.folded(
                "Advanced",
                form(self.atlas.box),
                panel.advanced,
                self.recipes.widget,
                row(self.load_button, self.save_button),
                self.recovery.clear_button,
            ),
            panel.in_use,
            self.run_button,
            self._notice,
            result.panel(
                self.classes.buttons,
                self.classes.warning,
                self.classes.table,
                row(*self.more_maps.values()),
                row(self.export_button, result.copy_button),
                row(self.pin_button, self.folder_button),
                self.folded("The fit", *self.fit_view.parts),
            ),
        )
        self.pin_activity()

        panel.changed.connect(self._on_settings_changed)
        self.stains.changed.connect(self._on_settings_changed)
        panel.live.changed.connect(self._update_controls)
        panel.brush.renamed.connect(self.rename)
        self.atlas.box.changed.connect(self._on_settings_changed)
        # Qt does not announce a choice that refilling the list makes, nor magicgui one of None.
        self.picker.image.native.currentIndexChanged.connect(lambda _: self._on_image_changed())
        self.picker.image.changed.connect(self._on_image_changed)
        self.painting.layer_changed.connect(self._update_controls)
        self.painting.strokes_changed.connect(self._on_strokes_changed)
        result.outdated.connect(self.painting.again)
        for box in self.more_maps.values():
            box.changed.connect(self.guarded(self._regather_maps))
        self._update_controls()

    @property
    def given(self) -> Given | None:
        """The model that is applied to the chosen image in place of a new fit."""
        if self._image_id in self._image_models:
            return self._image_models[self._image_id]
        if self._pinned is None:
            return None
        given, source_id = self._pinned
        return given if source_id is None or source_id != self._image_id else None

    def run(self, fresh: bool = True) -> None:
        """Segment the chosen image. Unless `fresh`, painting reuses the image's features."""
        self.painting.convert()
        request, optional = self._request(), self._optional_maps()
        self._accepting = False
        if request.painted:
            self._run_painted(request, optional, fresh)
            return
        plane, names = request.picked.plane(), self._names_for(request)

        def work(progress: Progress) -> Segmented:
            result = request.step.segment(request.scan, request.annotations, part(progress, 0, 0.7))
            segmented = Segmented.of(request, result, optional, part(progress, 0.7, 0.9))
            levels, axes = segmented.maps["labels"], result.scan.label_axes
            segmented.maps["labels"] = prefetch_plane(levels, axes, plane, part(progress, 0.9, 1))
            return segmented.with_names(names(result))

        self.result.compute(work, self._show)

    def use(self, **settings: Any) -> None:
        """Set options by their keywords, and stop using any model, strokes or atlas."""
        self.painting.strokes.value = None
        self._drop_models()
        if isinstance(settings.get("padding"), bool):
            settings["padding"] = "auto" if settings["padding"] else None
        self.fit_options.set(**settings)

    def use_recipe(self, recipe: Recipe, code: str) -> None:
        """Take a recipe's settings and model. `code` is the Python that gives the recipe."""
        step = recipe.steps["classes"].without_refit()
        self._drop_models()
        self._names = {tissue.id: tissue.name for tissue in step.listed}
        if step.model is not None:
            self._pinned = Given(step.model, f"{code}.model", "the recipe's model"), None
        self._update_controls()
        self.fit_options.show_step(step)
        self.stains.show_step(stains := recipe.steps.get("stains"), step.channels)
        MeasureSteps.of(self.viewer).load(recipe)
        self._on_settings_changed()
        if self.picker.image.value is not None:
            self.picker.choose_channels(None if stains else step.channels)
        self.say("The recipe is loaded. Press Segment.")

    def work_on_image(self) -> Work:
        """The current result's image, recipe and annotations, for Apply to a folder."""
        segmented = self.result.require()
        step = segmented.step_for_project()
        later = MeasureSteps.of(self.viewer).settings
        recipe = Recipe(stains=segmented.request.stains, classes=step, **later)
        return segmented.picked, recipe, segmented.request.annotations

    def rescaled(self) -> None:
        self.say("The scale is set.")

    # The buttons of the class table

    def correct(self) -> None:
        segmented = self.result.require()
        fitted_by = None if segmented.request.given else segmented.request.step
        self._image_models[self._image_id] = replace(segmented.model, fitted_by=fitted_by)
        self._on_settings_changed()
        self._paint()

    def merge(self, ids: list[int]) -> None:
        segmented, layer = self.result.require(), self.painting.layer
        given = segmented.model if layer is None else self.given
        result = segmented.result
        painted = result.strokes.classes if isinstance(result, PaintedSegmentation) else []
        ids = sorted(ids, key=lambda class_id: class_id not in painted)
        if given is None or ids[1] in painted or ids[0] not in given.model.ids:
            raise ValueError("Strokes hold these classes apart. Paint them with one brush instead.")
        self._image_models[self._image_id] = given.merged(ids)
        self._update_controls()
        if layer is not None:
            set_names(layer, {}, without=ids[1:])
            layer.selected_label = ids[0]
            self.painting.brush.refresh()
        self.run(fresh=False)

    def rename(self, class_id: int, name: str) -> None:
        """Rename a class on the strokes, in the given model and in the result."""
        if self.painting.layer is not None:
            set_names(self.painting.layer, {class_id: name})
            self.painting.brush.refresh()
        if self._image_id in self._image_models and self.given is not None:
            self._image_models[self._image_id] = self.given.renamed(class_id, name)
        elif self._pinned is not None and self.given is not None:
            self._pinned = self.given.renamed(class_id, name), self._pinned[1]
        self._update_controls()
        if (segmented := self.result.current) is not None:
            self._show_now(renamed := segmented.with_names({class_id: name}))
            self.result.hold(renamed)

    def uncertain_places(self) -> tuple[Picked, Callable[[Progress], list[Place]]]:
        segmented = self.result.require()
        return segmented.picked, partial(least_certain, segmented.result)

    def pick_up_brush(self) -> None:
        self.painting.pick_up()

    # Running

    @property
    def _image_id(self) -> UUID | None:
        return None if (image := self.picker.image.value) is None else image.unique_id

    def _inputs(self) -> list[Any]:
        """What a result depends on, besides the picker."""
        key = self.given and self.given.key
        stains = self.stains.step and self.stains.settings
        return [self.fit_options.settings, stains, self.painting.layer, self.atlas.layers, key]

    def _picked(self) -> tuple[Picked, Sequence[int] | None]:
        """The image, and the channels of it or of its stains in which to find the classes."""
        picked, channels = self.picker.picked_with_all_channels()
        return picked, self.stains["channels"] if self.stains.step else channels

    def _request(self) -> Request:
        picked, channels = self._picked()
        values, code = {}, {}
        if self.painting.layer is not None:
            values["strokes"], text = scribbles_of(self.painting.layer, picked)
            code["strokes"] = Code(text)
        if atlas := self.atlas.picked(picked):
            values["atlas"], code["atlas"] = atlas.maps, atlas.code
        step = self.fit_options.step(channels=channels)
        annotations = Annotations(mask=picked.mask, **values)
        return Request(picked, step, self.given, annotations, code, self.stains.step)

    def _names_for(self, request: Request) -> Callable[[Segmentation], dict[int, str]]:
        """Gives the names for a new automatic fit: an atlas's, the last fit's, or a recipe's."""
        if request.given is not None:
            return lambda _: {}
        if atlas := self.atlas.picked(request.picked):
            return lambda _: atlas.names
        last, names = self.result.value, self._names
        if last is None or last.picked.layer != request.picked.layer or last.request.code:
            return lambda _: names
        count = len(last.result.classes)
        return lambda result: names | dict(last.names) if len(result.classes) == count else names

    def _run_painted(self, request: Request, optional: list[str], fresh: bool) -> None:
        """Show the labels in view first, and then the rest, which the next stroke may cancel."""
        layer, model, snapshot = self.painting.layer, request.step.model, self.result.snapshot()
        assert layer is not None
        (picked, keywords), plane = request.for_model, request.picked.plane()
        if request.annotations.atlas is not None:
            keywords["priors"] = request.annotations.atlas
        key = picked.arguments, [layer_state(used) for used in (*picked.layers, *self._region())]

        def segmenter() -> LiveSegmenter:
            return LiveSegmenter(request.scan if request.stains else picked.scan, picked.mask)

        if fresh or self._live is None or self._live[0] != key:
            self._live = key, cache(segmenter)
        live, strokes = self._live[1], request.annotations.strokes
        self.painting.brush.know(model.classes if model else ())

        def label(progress: Progress) -> tuple[Segmentation, Any]:
            result = live().segment(strokes, model, part(progress, 0, 0.5), **keywords)
            return result, preview_labels(result, plane, part(progress, 0.5, 1))

        def painted_classes(result: Segmentation) -> list[TissueClass]:
            return classes_of(layer, result.ids.tolist())

        def show_labels(labelled: tuple[Segmentation, Any]) -> Iterator[None]:
            result, labels = labelled
            last, named = self.result.value, result.with_classes(painted_classes(result))
            background = last.background if last and last.picked.layer == picked.layer else None
            yield from _adding_labels(picked, named, labels)
            self._show_layers(picked, named, {"labels": labels}, background)
            self.painting.keep_on_top()
            self.start(partial(measure, result, labels), show_all)

        def measure(result: Segmentation, labels: Any, progress: Progress) -> Segmented:
            result.compute_now(part(progress, 0, 0.5))
            segmented = Segmented.of(request, result, optional, part(progress, 0.5, 1))
            if picked.scan.lazy:
                segmented.maps["labels"] = labels
            return segmented

        def show_all(segmented: Segmented) -> Iterator[None]:
            segmented = segmented.with_classes(painted_classes(segmented.result))
            yield from self._show(segmented)
            self.result.hold(segmented, snapshot)

        self.start(label, show_labels)

    def _region(self) -> list[Layer]:
        return [] if self.picker.region.value is None else [self.picker.region.value]

    def _on_strokes_changed(self, ids: list[int]) -> None:
        if self._accepting and self.runner.busy:
            return  # The copy is finished first.
        if len(ids) > 1 or self.given is not None:
            self.guarded(partial(self.run, fresh=False))()
            return
        self.runner.cancel()
        if (last := self.result.value) is not None and last.request.painted:
            self.result.hold(None)
            self.guarded(lambda: last.picked.outputs(GROUP).drop_others())()
        first = "Now choose another class under Brush, and paint it."
        self.say(first if ids else "Paint a stroke on each class. The background is a class too.")

    # Showing

    def _show(self, segmented: Segmented) -> Iterator[None]:
        outputs = partial(segmented.picked.outputs, GROUP)
        yield from adding_maps(outputs, segmented.result, segmented.maps)
        yield from _adding_labels(segmented.picked, segmented.result, segmented.maps["labels"])
        self._show_now(segmented)

    def _show_now(self, segmented: Segmented) -> None:
        request, result, report = segmented.request, segmented.result, segmented.report
        labels = self._show_layers(
            segmented.picked, result, segmented.maps, segmented.background, final=True
        )
        segmented.attach_to(labels, exact=True)
        if self._pinned is not None and self._pinned[1] == segmented.picked.layer.unique_id:
            self._pinned = segmented.model, self._pinned[1]
        self.classes.show(
            report.summary,
            result.classes,
            segmented.warning,
            can_correct=not request.painted,
            can_merge="atlas" not in request.code and not (request.painted and not request.given),
        )
        self.fit_view.show(report)
        for name, box in self.more_maps.items():
            box.visible = name in optional_maps(result)
        if result.model.family in SPECKLE_FAMILIES:
            self.fit_options.offer_speckle(True)
        self.say(report.line)

    def _show_layers(
        self,
        picked: Picked,
        result: Segmentation,
        maps: dict[str, Any],
        background: int | None,
        final: bool = False,
    ) -> Layer:
        """Return the layer of labels. If its labels are new, the objects of the old ones go."""
        outputs = picked.outputs(GROUP)
        before = outputs.find("labels")
        state = None if before is None else layer_state(before)
        show_maps(outputs, result, maps, background, final)
        labels = outputs.shown[-1]
        if final:
            outputs.drop_others()
        if layer_state(labels) != state or SEGMENTED not in labels.metadata:
            labels.metadata.pop(SEGMENTED, None)
            picked.outputs("objects").drop_others()
            if not labels.visible:
                labels.visible = True
        return labels

    def _optional_maps(self) -> list[str]:
        return [name for name, box in self.more_maps.items() if box.value]

    def _regather_maps(self) -> None:
        segmented, optional = self.result.require(), self._optional_maps()

        def work(_: Progress) -> Segmented:
            maps = gather_maps(segmented.result, optional).items()
            return replace(
                segmented, maps={role: segmented.maps.get(role, new) for role, new in maps}
            )

        self.result.compute(work, self._show)

    def _update_controls(self) -> None:
        image = self.picker.image.value
        self.stains.offer(image is not None and image.rgb)
        self.picker.offer_channels(self.stains.step is None)
        given, atlas = self.given, ", ".join(f"'{layer.name}'" for layer in self.atlas.layers)
        uses = [given.title] if given else []
        if atlas:
            uses.append(f"the atlas {atlas}")
        elif self._pinned is not None and not given:
            uses.append("these classes on other images too")
        painted = self.painting.layer is not None
        model = given.model if given else None
        self.fit_options.set_state(model, painted, " and ".join(uses), bool(atlas))
        self._notice.visible = not (painted and self.fit_options.live.value)

    def _on_settings_changed(self) -> None:
        self._update_controls()
        self.result.refresh()
        self.painting.again()

    def _on_image_changed(self) -> None:
        self.atlas.box.reset_choices()
        self._update_controls()
        if (last := self.result.value) is not None and self.status.value == last.report.line:
            self.say("")

    def _is_not_own_result(self, layer: Layer) -> bool:
        """A run would replace such a region. Its accepted copy can be one."""
        return layer.metadata.get(RESULT, ())[:2] != (str(self._image_id), GROUP)

    # The other buttons

    def _paint(self) -> None:
        self.painting.begin(self.given.model.classes if self.given else ())

    def _strokes_layer(self) -> Labels:
        self._paint()
        return self.painting.strokes.value

    def _accept(self) -> None:
        segmented = self.result.require()
        picked, result = segmented.picked, segmented.result
        on_image = picked.outputs(GROUP).on_image

        def add(labels: Any) -> None:
            if shown := picked.outputs(GROUP).find("labels"):
                shown.visible = False
            style = {"opacity": LABELS_OPACITY, "features": label_features(result.classes)}
            layer = add_labels(
                self.viewer, picked.layer, "accepted", labels, result.classes, **style
            )
            segmented.attach_to(layer, exact=False)
            self.say(f"'{layer.name}' is yours to edit. Nothing here will change it.")
            self._accepting = False
            if self.result.current is None:
                self.painting.again()

        self.start(lambda progress: editable_copy(on_image(result.in_bulk().labels), progress), add)
        self._accepting = True

    def _export(self) -> None:
        segmented = self.result.require()
        if path := self.ask_path("Export the classes", CSV_FILES, "classes.csv"):
            self.start(
                lambda progress: write_csv(segmented.measurements(progress), path),
                lambda _: self.say(f"Saved {path.name}."),
            )

    def _pin(self) -> None:
        segmented = self.result.require()
        if self._pinned is None or self.given is not self._pinned[0]:
            self._pinned = segmented.model, self._image_id
        self._update_controls()
        self.say("Choose another image, and press Segment.")

    def _load(self) -> None:
        if given := ask_to_load(self):
            self._image_models, self._pinned = {}, (given, None)
            self.fit_options.set(smoothing=None)

    def _save(self) -> None:
        ask_to_save(self, self.result.require().result.model)

    def _recipe_job(self) -> Callable[[Progress], Recipe]:
        """Without strokes, the controls say all that a recipe holds, even before a run."""
        later = MeasureSteps.of(self.viewer).settings
        if self.painting.layer is not None or self.result.current is not None:
            segmented = self.result.require()
            return lambda _: segmented.recipe_for_other_images(later)
        channels = None if self.picker.image.value is None else self._picked()[1]
        step = self.fit_options.step(channels=channels)
        recipe = Recipe(stains=self.stains.step, classes=step, **later)
        return lambda _: recipe

    def _drop_models(self) -> None:
        self.atlas.box.value = []
        self._image_models, self._pinned, self._names = {}, None, {}

    def _start_over(self) -> None:
        self._drop_models()
        self.fit_options.set(adapt=False)
        self.say("Segment will find the classes anew.")


def _adding_labels(picked: Picked, result: Segmentation, labels: Any) -> Iterator[None]:
    """Add any new layer of labels hidden, and let the viewer answer the user before it is drawn."""
    if (outputs := picked.outputs(GROUP)).find("labels") is None:
        outputs.show("labels", labels, "labels", visible=False, **labels_style(result.classes))
        yield

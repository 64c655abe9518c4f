"""What the Measure dock computes: a recipe's later steps on a layer of labels, or an agreement."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import pandas as pd
from napari.layers import Layer

from ....analysis.annotations import Annotations
from ....analysis.api import Analysis, run_steps
from ....analysis.recipe import Recipe
from ....analysis.step_cache import StepCache
from ....analysis.steps.classes import ClassesStep, ClassLabels
from ....data.progress import Progress, part
from ....data.scan import Array
from ....engine.label_cache import cache_in_memory, cached, caching
from ....engine.tiles import NamedArray
from ....measurement.agreement import agreement
from ....measurement.wording import ColumnFormat
from ...layers.corrections import Corrections
from ...layers.state import LayerState, layer_state
from ...layers.strokes import names_of
from ...panels.object_points import placed_points
from ...panels.picker import Picked, aligned_layer
from ...scripts import Code, call_script
from ..segment.segmented import segmented_of

FILTERS = {"limits": None, "clear_border": False}
"""The settings of the objects step that only select among its objects, and their defaults."""


@dataclass(frozen=True, eq=False)
class Measurement:
    """A result of the Measure dock.

    Attributes
    ----------
    picked : Picked
    layer : Layer
        The labels that were measured.
    table : DataFrame
        What CSV… exports.
    script : str
    analysis : Analysis or None
        None for an agreement.
    unfiltered : mapping of str to Result
        The results of the classes and objects steps before any of the `FILTERS`.
    held : StepCache
        The later steps' results, for the next measurement of the same unfiltered objects.
    labels : mapping of str to NamedArray
        The numbered labels that are to be shown, by step.
    """

    picked: Picked
    layer: Layer
    table: pd.DataFrame
    script: str
    analysis: Analysis | None = None
    unfiltered: Mapping[str, Any] | None = None
    held: StepCache = field(default_factory=StepCache)
    labels: Mapping[str, NamedArray] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class AnalysisRequest:
    """The arguments of `analyse` that measure a layer of labels, and the same as Python.

    Attributes
    ----------
    picked : Picked
    layer : Layer
    recipe : Recipe
    annotations : Annotations
    finished : mapping of str to Result
        The result of the classes step, if the Segment dock has computed it.
    script : str
    regions : LayerState or None
        The state of the layer of regions.
    """

    picked: Picked
    layer: Layer
    recipe: Recipe
    annotations: Annotations
    finished: Mapping[str, Any]
    script: str
    regions: LayerState | None

    @classmethod
    def of(
        cls,
        picked: Picked,
        layer: Layer,
        steps: Mapping[str, Mapping[str, Any]],
        regions: Layer | None = None,
    ) -> "AnalysisRequest":
        """With these settings for the `steps` after the classes.

        Labels that are just as the Segment dock made them are measured as that run's result. Any
        others are measured as accepted labels. Their model, if known, still guides the splitting.
        """
        segmented, is_exact = segmented_of(layer)
        if segmented is not None and not segmented.picked.has_same_scan(picked):
            segmented = None
        names, stains = names_of(layer), segmented.request.stain_settings if segmented else {}
        steps = {"stains": stains, **steps} if stains else steps
        placed = placed_points(picked) | Corrections.of(picked.layer).keywords
        placed = placed if "objects" in steps else {}
        if segmented is not None and is_exact and picked.mask is None:
            request = segmented.request
            step, annotations = request.step, request.annotations
            finished = {
                "classes": ClassLabels.of(request.scan if stains else picked.scan, segmented.result)
            }
            settings = request.settings | ({"listed": names} if segmented.names else {})
            settings |= {"model": Code(request.given.code)} if request.given else {}
            code: dict[str, Any] = {**request.code, **request.picked.mask_code}
        else:
            labels, text = aligned_layer(layer, picked.layer, picked.axes, mask=False)
            step, settings, finished = ClassesStep(listed=names), {"listed": names}, {}  # type: ignore[arg-type]
            annotations = Annotations(accepted=labels, mask=picked.mask)
            code = {"accepted": Code(text), **picked.mask_code}
            if (
                segmented is not None
                and "objects" in steps
                and "atlas" not in segmented.request.code
            ):
                source = ClassesStep(**segmented.applying, model=segmented.result.model)
                annotations = replace(annotations, accepted_from=source)
                keywords = {**segmented.applying, "model": Code(segmented.model.code)}
                code["accepted_from"] = Code(f"nm.Recipe(classes={keywords!r}).steps['classes']")
        if regions is not None:
            numbered, text = aligned_layer(regions, picked.layer, picked.axes, mask=False)
            annotations, code["regions"] = replace(annotations, regions=numbered), Code(text)
        script = call_script(
            "analyse",
            picked.arguments[0],
            _expression("Recipe", classes=settings, **steps),
            _expression("Annotations", **code, **placed),
        )
        recipe = Recipe(classes=step, **steps)
        state = None if regions is None else layer_state(regions)
        return cls(picked, layer, recipe, replace(annotations, **placed), finished, script, state)

    def run(self, last: Measurement | None, progress: Progress) -> Measurement:
        """Run the steps. `last` is an earlier measurement with the same unfiltered objects."""
        scan, recipe, step = self.picked.scan, self.recipe, self.recipe.steps.get("objects")
        if step is None:
            analysis = run_steps(scan, recipe, self.annotations, progress, finished=self.finished)
            table = analysis.tables["measurements"]
            return Measurement(self.picked, self.layer, table, self.script, analysis)
        if (unfiltered := last.unfiltered if last else None) is None:
            skipped = {**self.finished, "measurements": None}
            if (classes := skipped.get("classes")) is not None:
                with caching(cache_in_memory):
                    labels = cached(classes.labels, classes.scan, part(progress, 0, 0.2))
                skipped["classes"] = replace(classes, labels=labels)
            first = {name: recipe.steps.get(name) for name in ("stains", "classes", "objects")}
            everything = Recipe(**first).updated(objects=FILTERS)
            unedited, share = replace(self.annotations, edits=()), part(progress, 0.2, 0.8)
            results = run_steps(scan, everything, unedited, share, finished=skipped).results
            unfiltered = {name: results[name] for name in ("classes", "objects")}
        objects = unfiltered["objects"]
        for column in step.limits or ():
            if column not in objects.table and ColumnFormat.of(column).unit:
                heading = ColumnFormat.of(column).heading
                raise ValueError(f"These objects have no {heading} to keep. Press Keep all.")
        held, inputs = last.held if last else StepCache(), self.regions
        finished = {**unfiltered, "objects": None} | held.finished(inputs, recipe, self.annotations)
        if finished["objects"] is None:
            kept = objects.filtered(step.limits, clear_border=step.clear_border)
            finished["objects"] = kept.edited(self.annotations.edits)
        analysis = run_steps(
            scan, recipe, self.annotations, part(progress, 0.8, 1), finished=finished
        )
        held.keep(inputs, recipe, self.annotations, analysis.computed)
        table = analysis.tables["measurements"]
        return Measurement(self.picked, self.layer, table, self.script, analysis, unfiltered, held)


def agreement_job(
    picked: Picked, layer: Layer, reference: Layer, **options: Any
) -> Callable[[Progress], Measurement]:
    """A job that compares two layers of labels within the region, by `agreement`'s `options`."""
    if reference == layer:
        raise ValueError(f"Both layers are '{layer.name}'. Choose two different ones.")
    (labels, code), (truth, truth_code) = (_in_region(picked, each) for each in (layer, reference))
    scan = picked.scan
    options |= {"names": names_of(layer), "axes": scan.label_axes}
    options |= {"spacing": scan.spacing, "unit": scan.unit}
    script = call_script("agreement", code, truth_code, **options)
    return lambda progress: Measurement(
        picked, layer, agreement(labels, truth, progress=progress, **options), script
    )


def _in_region(picked: Picked, layer: Layer) -> tuple[Array, str]:
    labels, code = aligned_layer(layer, picked.layer, picked.axes, mask=False)
    if picked.mask is None:
        return labels, code
    return labels * (picked.mask != 0), f"{code} * ({picked.mask_code['mask']} != 0)"


def _expression(call: str, **keywords: Any) -> str:
    return f"nm.{call}({', '.join(f'{name}={value!r}' for name, value in keywords.items())})"

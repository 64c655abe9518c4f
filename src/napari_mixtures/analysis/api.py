"""`analyse`: apply a recipe to one image."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import pandas as pd

from ..data.decision import Decision
from ..data.grid import align_as_stored
from ..data.progress import Progress, part, silent
from ..data.result import Layout, Result
from ..data.scan import Array, Scan, as_scan
from ..data.tissue_class import TissueClass
from ..engine.label_cache import Cache, cache_in_memory, cached, caching
from ..engine.running import client, compute
from .annotations import CONTENT, Annotations
from .background import model_foreground
from .recipe import Recipe
from .steps import STEPS
from .steps.base import subject_name

IN_MEMORY = 2**25
"""A lazy scan with at most this many values is read into memory, so that it is decoded once."""


@dataclass(frozen=True, eq=False)
class Analysis(Result):
    """What `analyse` returns.

    Attributes
    ----------
    scan : Scan
        What was classified and measured: the image, or the densities of its stains.
    recipe : Recipe
    results : mapping of str to Result
        By step. "classes" has the maps of a `Segmentation`, and "objects" is an `Objects`. The
        cells, or without them the objects, have the columns that later steps add.
    computed : mapping of str to Result
        The same as each step returned it.
    labels : array
        Each pixel's class.
    tables : mapping of str to DataFrame
        "measurements", and one for each further step of the recipe, such as "objects". They have
        the columns of the CSVs that a folder or a project gives.
    """

    scan: Scan
    recipe: Recipe = field(repr=False)
    computed: Mapping[str, Any] = field(repr=False)

    MAPS: ClassVar[Mapping[str, Layout]] = {"labels": Layout.LABELS, "image": Layout.IMAGE}

    @cached_property
    def results(self) -> Mapping[str, Any]:
        return _revised(self.computed)

    @property
    def fitted_recipe(self) -> Recipe:
        """The recipe with the model of the object classes that was fitted to this image, if any."""
        found = self.computed.get("object_classes")
        return self.recipe.updated(object_classes=found and found.step)

    @property
    def labels(self) -> Array:
        return self.results["classes"].labels

    @property
    def tables(self) -> Mapping[str, pd.DataFrame]:
        layouts = {name: self.recipe.steps[name].layout for name in self.results}
        return {layout.name: self.results[name].table for name, layout in layouts.items() if layout}

    @property
    def classes(self) -> Sequence[TissueClass]:
        return self.results["classes"].classes

    @property
    def decisions(self) -> Mapping[str, Decision]:
        return {k: v for result in self.results.values() for k, v in result.decisions.items()}

    @property
    def record(self) -> dict[str, Any]:
        return self.results["classes"].record


def analyse(
    image: Any,
    recipe: Recipe | None = None,
    annotations: Annotations | None = None,
    *,
    progress: Progress | None = None,
) -> Analysis:
    """Run every step of a recipe on one image, as the docks, a folder and a project do.

    Parameters
    ----------
    image : Scan or array
        The labels of a large lazy one are lazy.
    recipe : Recipe, optional
        From `load_recipe`, `Project.recipe` or `Recipe`. By default the classes are found and
        measured, and no objects are counted.
    annotations : Annotations, optional
        This image's strokes, mask and the like.
    progress : callable, optional
        Called with the share done. Raise an exception in it to cancel.

    Returns
    -------
    Analysis

    Examples
    --------
    >>> from skimage import data
    >>> recipe = Recipe(classes={"classes": 2}, objects={})
    >>> list(analyse(data.coins(), recipe).tables)
    ['objects', 'measurements']
    """
    if not isinstance(recipe, Recipe | None):
        kind = "a path" if isinstance(recipe, str | Path) else f"a {type(recipe).__name__}"
        raise ValueError(f"The recipe must come from Recipe or load_recipe, but is {kind}.")
    return run_steps(image, recipe or Recipe(), annotations or Annotations(), part(progress, 0, 1))


def run_steps(
    image: Any,
    recipe: Recipe,
    annotations: Annotations,
    progress: Progress,
    *,
    finished: Mapping[str, Any] | None = None,
    cache: Cache = cache_in_memory,
) -> Analysis:
    """`analyse`, for callers that hold some results or have a disk.

    Parameters
    ----------
    finished : mapping of str to Result, optional
        The `Analysis.computed` of steps that need not run again.
    cache : callable, optional
        Keeps lazy labels from being computed again by each later pass. By default they are
        compressed in memory.
    """
    results = dict(finished or {})
    recipe.check_complete()
    scan, annotations = prepared(
        results["classes"].scan if "classes" in results else image, annotations
    )
    pinned = _with_foreground(recipe, scan)
    steps = [step for name, step in pinned.steps.items() if name not in results]
    for done, step in enumerate(steps):
        share = part(progress, done / len(steps), (done + 1) / len(steps))
        is_cached = scan.lazy and step.suffix is not None
        earlier, running = _revised(results), part(share, 0, 0.3 if is_cached else 1)
        with caching(cache):
            result = step.run(scan, annotations, earlier, running)
            if is_cached:
                labels = cached(result.labels, result.scan, part(share, 0.3, 1))
                result = replace(result, labels=labels)
        results[step.name] = result
        scan = result.scan if step.replaces_scan else scan
    progress(1)
    return Analysis(scan, recipe, results)


def _with_foreground(recipe: Recipe, scan: Scan) -> Recipe:
    """A recipe whose model, if it has one, chooses the classes to count, and not each image."""
    counting, model = recipe.steps.get("objects"), recipe.model
    if model is None or counting is None or counting.class_id or counting.numbered:
        return recipe
    is_colour = scan.is_colour and "stains" not in recipe.steps
    ids = model_foreground(model, is_colour, counting.borders)
    return recipe.updated(objects={"class_id": ids or None})


def _revised(computed: Mapping[str, Any]) -> dict[str, Any]:
    """Steps' results, with the objects of the last revision in place of those that it revised."""
    results = dict(computed)
    for name, result in computed.items():
        if STEPS[name].revises:
            results[subject_name(results)] = result.objects
    return results


def scan_to_classify(scan: Scan, recipe: Recipe) -> Scan:
    """The scan that the recipe's classes are found in, such as the densities of its stains."""
    for step in recipe.steps.values():
        if step.replaces_scan:
            scan = step.run(scan, Annotations(), {}, silent).scan
    return scan


def prepared(image: Any, annotations: Annotations) -> tuple[Scan, Annotations]:
    """Apply the annotated scale to an image, and align the annotations with the result.

    A small lazy image is read into memory. Annotations that were made on another file's content
    raise `ValueError`.
    """
    stored = as_scan(image)
    if annotations.content and stored.metadata.get(CONTENT) not in (None, annotations.content):
        raise ValueError("These annotations were made on another image.")
    scan = annotations.scale.applied_to(stored)
    aligned = {
        name: align_as_stored(getattr(annotations, name), stored, scan, name)
        for name in ("strokes", "mask", "accepted", "regions")
    }
    return in_memory(scan), replace(annotations, **aligned)


def in_memory(scan: Scan) -> Scan:
    """The same scan read into memory, unless it is large or a cluster is to compute it."""
    if not scan.lazy or scan.data.size > IN_MEMORY or client() is not None:
        return scan
    return replace(scan, data=compute(scan.data)[0], levels=())

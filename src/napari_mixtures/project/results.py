"""Each image's analysis, stored under a key of its pixels, its annotations and the recipe.

A stored result is never changed. Whatever would change it gives another key, and so another folder.
"""

import json
import os
import re
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from ..analysis.api import Analysis, run_steps
from ..analysis.recipe import Recipe
from ..analysis.step_cache import StepCache
from ..analysis.steps.base import subject_name
from ..analysis.steps.classes import ClassesStep
from ..analysis.steps.object_classes import MeasuredImage, ObjectClassesStep, examples_by_row
from ..batch.runner import Attempt, reason, run_each
from ..data.atomic import OutputExistsError, SaveError, saving, scratch, staged
from ..data.progress import Progress, part, silent
from ..data.tissue_class import TissueClass
from ..engine.label_cache import cache_labels
from ..engine.tiles import NamedArray
from ..io.naming import printable_name
from ..model.json_file import digest_of, plain
from ..objects.classification.tables import class_shares, with_classes
from ..reports.pictures import overlay
from .entry import ACCEPTED_FROM, Entry
from .folder import ProjectFolder
from .label_store import open_labels, read_labels, sweep_abandoned, write_labels
from .training import ProjectFit, TrainingSet, anonymous, stored_model

KEPT_RESULTS = 3
"""For each image, so that runs with other settings at the same time each keep their own."""
KEY = re.compile("[0-9a-f]{16}")
POOR_FIT = "The model fits it poorly. Paint a stroke of each class on it."


@dataclass(frozen=True)
class Summary:
    """What the review and the report need of a result.

    Attributes
    ----------
    image, annotations : str
        Digests of the file's content as it was read, and of the annotations.
    steps : dict of str to str
        The `Recipe.digests` that made it.
    labels : str
        The digest of the class labels.
    ids : list of int
        The model's classes.
    objects : int or None
    doubt : float
        The model's misfit, plus the Dice that the least certain class is expected to lose.
    note : str
        Any sign that the labels are wrong.
    decisions : dict
        The choices that were made for this image, as JSON.
    numbered : bool
        Whether its objects came from another program.
    """

    image: str
    annotations: str
    steps: dict[str, str]
    labels: str
    ids: list[int]
    objects: int | None
    doubt: float
    note: str
    decisions: dict[str, Any]
    numbered: bool = False


@dataclass(frozen=True)
class StoredResult:
    """The `folder` of one of an `entry`'s results."""

    entry: Entry
    folder: Path

    @classmethod
    def latest(cls, entry: Entry) -> Self | None:
        """The result that was last made or used, whether or not it is up to date."""
        folders = _by_last_use(entry)
        return cls(entry, folders[0]) if folders else None

    @cached_property
    def summary(self) -> Summary:
        return Summary(**json.loads((self.folder / "summary.json").read_bytes()))

    @property
    def is_of_present_image(self) -> bool:
        """Whether the pixels and annotations are still those that it was made from."""
        summary, entry = self.summary, self.entry
        return (summary.image, summary.annotations) == (image_key(entry), entry.annotations_key())

    def labels(self, step: str) -> NamedArray | None:
        """A copy of a step's labels, or None if it made none."""
        return read_labels(self.folder / step) if (self.folder / step).exists() else None

    def tables(self, classes: Sequence[TissueClass]) -> dict[str, pd.DataFrame]:
        """Each table by name, with the present names of these classes."""
        stored = json.loads((self.folder / "tables.json").read_bytes())
        tables = {
            name: pd.DataFrame(
                {title: pd.Series(cells, dtype=kind) for title, kind, cells in table}
            )
            for name, table in stored.items()
        }
        names, rows = {entry.id: entry.name for entry in classes}, tables["measurements"]
        rows["name"] = [names.get(*known) for known in zip(rows["id"], rows["name"], strict=True)]
        return tables

    def as_measured(self, table: pd.DataFrame) -> MeasuredImage:
        """Its `table` of cells or objects, with the image's examples and columns."""
        metadata = self.entry.metadata
        return MeasuredImage(table, metadata.examples, metadata.columns)

    def overlay(self, classes: Sequence[TissueClass]) -> bytes:
        """A JPEG of the image with these classes drawn on it. It is kept for the next call."""
        path = self.folder / f"{digest_of([(c.id, c.colour) for c in classes])[:8]}.jpg"
        if not path.exists():
            objects = self.folder / "objects"
            outlined = open_labels(objects) if objects.exists() else None
            jpeg = overlay(
                self.entry.scan(), open_labels(self.folder / "classes"), classes, outlined
            )
            with saving(self.folder), staged(path, overwrite=True) as stand_in:
                stand_in.write_bytes(jpeg)
        return path.read_bytes()

    def thumbnail(self) -> bytes:
        """The last `overlay` that was drawn, or no bytes."""
        drawn = sorted(self.folder.glob("*.jpg"), key=os.path.getmtime)
        return drawn[-1].read_bytes() if drawn else b""


@dataclass(frozen=True, eq=False)
class ProjectRun:
    """A project's model and recipe, ready to be applied to its images.

    Attributes
    ----------
    fit : ProjectFit
    recipe : Recipe
        Its classes are numbered and not named, so that renaming one changes no result's key.
    drawn : sequence of TissueClass
        The classes that overlays show.
    classifying : ObjectClassesStep or None
        It is fitted to all the images, so it is no part of `recipe` or of a stored result. It is
        applied to a result's `tables` when they are read.
    """

    fit: ProjectFit
    recipe: Recipe
    drawn: Sequence[TissueClass]
    classifying: ObjectClassesStep | None

    @classmethod
    def of(cls, fit: ProjectFit, progress: Progress, objects: Mapping | None = None) -> Self:
        """The run of a fit. `objects` overrides the project's keywords of `find_objects`."""
        recipe = fit.recipe(progress, objects)
        recipe.check_complete()
        counting, classifying = recipe.steps.get("objects"), recipe.steps.get("object_classes")
        drawn = fit.folder.classes(counting.class_id if counting else fit.foreground(progress))
        recipe = recipe.updated(classes=unnamed_step(fit), object_classes=None)
        return cls(fit, recipe, drawn, classifying)

    @cached_property
    def measured(self) -> list[MeasuredImage]:
        """If objects are classified, those of the included images whose results are up to date."""
        held = self.fit.folder.object_tables
        tables, images = {}, []
        for entry in self.fit.folder.included() if self.classifying else ():
            with suppress(OSError, ValueError):  # The run reports an image that has no result.
                result = self._stored(entry, _input_keys(entry))
                if (table := held.get(result.folder)) is None:
                    stored = result.tables(())
                    table = stored[subject_name(stored)]
                tables[result.folder] = table
                images.append(result.as_measured(table))
        held.clear()
        held.update(tables)
        return images

    @cached_property
    def whole_recipe(self) -> Recipe:
        """`recipe` with named classes, and object classes that are fitted to what is `measured`."""
        step = self.classifying
        if step is not None and step.model is None and self.measured:
            step = step.fitted(self.measured, self.fit.model.channels.used)
        return self.recipe.updated(classes=self.fit.classes_step, object_classes=step)

    def tables(self, result: StoredResult) -> dict[str, pd.DataFrame]:
        """An image's tables by name, as `analyse` gives them with the `whole_recipe`."""
        tables = result.tables(self.fit.folder.manifest.classes)
        if self.classifying is None:
            return tables
        image, metadata = result.as_measured(tables[subject_name(tables)]), result.entry.metadata
        model = self.whole_recipe.steps["object_classes"].fitted([image]).model
        classified = with_classes(image.table, model, examples_by_row(image.table, image.examples))
        frames = dict(zip(metadata.axes, metadata.shape, strict=True)).get("t")
        shares = class_shares(classified, model, frames)
        return tables | {subject_name(tables): classified, "object_classes": shares}

    def recipe_for(self, entry: Entry) -> Recipe:
        """An image's recipe. For accepted labels it omits the model, so refits do not matter."""
        if not entry.metadata.accepted:
            return self.recipe
        return self.recipe.updated(
            classes=ClassesStep(listed=self.recipe.steps["classes"].model.classes)
        )

    def result(
        self, entry: Entry, progress: Progress, held: StepCache | None = None
    ) -> tuple[StoredResult, bool]:
        """An image's result, and whether it had to be computed.

        Steps that need not run again are taken from `held`, and the others are put there.
        """
        entry.confirmed()
        recipe, inputs = self.recipe_for(entry), _input_keys(entry)
        stored = self._stored(entry, inputs)
        if computed := not stored.folder.exists():
            held, base = held or StepCache(), step_inputs(entry)
            scan, annotations = entry.scan(), entry.annotations()
            finished = held.finished(base, recipe, annotations)
            with saving(entry.cache), scratch(entry.cache) as workspace:
                cache, share = partial(cache_labels, workspace), part(progress, 0, 0.85)
                analysis = run_steps(
                    scan, recipe, annotations, share, finished=finished, cache=cache
                )
                if _input_keys(entry) != inputs:  # It was painted on or replaced meanwhile.
                    return self.result(entry, progress)
                if not analysis.scan.lazy:  # Lazy labels are read from the workspace.
                    held.keep(base, recipe, annotations, analysis.computed)
                with suppress(OutputExistsError), staged(stored.folder, False, durable=True) as new:
                    self._store(entry, analysis, inputs, new, part(progress, 0.85, 1))
        stored.overlay(self.drawn)
        with suppress(OSError):
            os.utime(stored.folder, ns=(now := time.time_ns(), now))
            for older in _by_last_use(entry)[KEPT_RESULTS:]:
                with scratch(entry.cache) as hidden:
                    older.rename(hidden / older.name)
            sweep_abandoned(entry.cache)
        entry.remember("failure", None)
        return stored, computed

    def _stored(self, entry: Entry, inputs: Sequence[str]) -> StoredResult:
        """Where an image's result for these `_input_keys` is, or is to be."""
        return StoredResult(entry, entry.cache / digest_of(inputs, self.recipe_for(entry).key)[:16])

    def _store(
        self,
        entry: Entry,
        analysis: Analysis,
        inputs: Sequence[str],
        folder: Path,
        progress: Progress,
    ) -> None:
        """Write an analysis to `folder` as labels, summary.json and tables.json."""
        scan, classes = analysis.scan, analysis.results["classes"]
        digests = {
            name: write_labels(
                folder / name, name, NamedArray(result.labels, scan.label_axes), scan, (), progress
            ).digest
            for name, result in analysis.results.items()
            if analysis.recipe.steps[name].suffix
        }
        ids, doubt, note, decisions = [listed.id for listed in classes.classes], 0.0, "", {}
        if not classes.accepted:
            segmentation, quality = classes.segmentation, classes.fit_quality
            # An image may be unlike the other painted ones, and yet the model has learnt from it.
            fully_painted = entry.drawn("strokes").ids == sorted(ids)
            doubt = 1 - expected_dice(segmentation.sample_posteriors)
            doubt += 0 if fully_painted else quality["misfit"]
            note = quality["unsure"] or (
                POOR_FIT if quality["poor_fit"] and not fully_painted else ""
            )
            source = segmentation.survey if self.fit.shared else segmentation
            decisions = {
                k: v for k, v in source.decisions.items() if k not in ("classes", "unsure")
            }
        objects = analysis.tables.get("objects")
        summary = Summary(
            image=inputs[0],
            annotations=inputs[1],
            steps=analysis.recipe.digests,
            labels=digests["classes"],
            ids=ids,
            objects=None if objects is None else len(objects),
            doubt=round(doubt, 3),
            note=note,
            decisions=decisions,
            numbered=classes.numbered,
        )
        (folder / "summary.json").write_text(json.dumps(plain(summary)))
        tables = {name: _as_json(table) for name, table in analysis.tables.items()}
        (folder / "tables.json").write_text(json.dumps(tables))


def run_project(
    folder: ProjectFolder,
    progress: Progress,
    objects: Mapping[str, Any] | None = None,
    listener: Callable[[Attempt], object] = lambda attempt: None,
) -> tuple[ProjectRun, list[Attempt]]:
    """Fit if need be, and bring every image that is not excluded up to date.

    An image that fails has its reason recorded, and the run goes on.

    Parameters
    ----------
    folder : ProjectFolder
    progress : callable
    objects : mapping, optional
        Keywords of `find_objects` that override the project's.
    listener : callable, optional
        Is given each image's `Attempt` as soon as it ends.

    Returns
    -------
    run : ProjectRun
    attempts : list of Attempt
        Each item is an `Entry`, and each result a `StoredResult` and whether it was computed.
    """
    entries, attempts = folder.included(), []
    share = 1 / (len(entries) + 2)
    fit = ProjectFit.current(folder, part(progress, 0, share))
    run = ProjectRun.of(fit, part(progress, share, 2 * share), objects)
    for attempt in run_each(entries, run.result, part(progress, 2 * share, 1), fatal=(SaveError,)):
        if attempt.error is not None and attempt.item.folder.exists():
            attempt.item.remember("failure", printable_name(reason(attempt.error)))
        attempts.append(attempt)
        listener(attempt)
    return run, attempts


def fitted_recipe(folder: ProjectFolder, progress: Progress) -> Recipe:
    """The project's analysis with its models. Object classes need every image measured first."""
    if "object_classes" in folder.manifest.steps:
        return run_project(folder, progress)[0].whole_recipe
    return ProjectFit.current(folder, progress).recipe(progress)


def accept(
    folder: ProjectFolder, entry: Entry, labels: NamedArray, progress: Progress = silent
) -> None:
    """Keep labels as an image's accepted ones, with the step that has labelled it, if any."""
    source = entry.folder / ACCEPTED_FROM
    if not entry.metadata.accepted:
        model = stored_model(folder) if StoredResult.latest(entry) else None
        with saving(entry.folder):
            source.unlink(missing_ok=True)
            if model is not None:
                fit = ProjectFit(folder, model, TrainingSet.of(folder))
                Recipe(classes=unnamed_step(fit)).save(source)
    folder.draw(entry, "accepted", labels, entry.scan(), progress)
    entry.update(accepted=True, numbered=False)  # The labels are on the disk before they count.


def unnamed_step(fit: ProjectFit) -> ClassesStep:
    """The classes step with numbered classes, so that renaming a class leaves every result."""
    return replace(fit.classes_step, model=anonymous(fit.model))


def image_key(entry: Entry) -> str:
    """A digest of the file's content and of how it is read, which is quick for any size."""
    metadata = entry.metadata
    return digest_of(
        entry.locate().fingerprint.digest, metadata.item, metadata.axes, metadata.scale
    )


def expected_dice(posteriors: np.ndarray) -> float:
    """The lowest expected Dice, over classes, of the labels that posteriors (K, ...) give.

    The posteriors are taken as the probabilities of the true classes. Unlike the share of uncertain
    pixels, this does not shrink when the background is large.
    """
    probabilities = posteriors.reshape(len(posteriors), -1)
    probabilities = probabilities[:, probabilities.any(axis=0)]
    chosen = probabilities.argmax(axis=0) == np.arange(len(probabilities))[:, None]
    sizes, intersections = (
        probabilities.sum(axis=1) + chosen.sum(axis=1),
        (probabilities * chosen).sum(axis=1),
    )
    present = chosen.any(axis=1)
    return float((2 * intersections[present] / sizes[present]).min(initial=1))


def step_inputs(entry: Entry) -> tuple[str, str, str]:
    """The `inputs` of a `StepCache`."""
    return image_key(entry), entry.drawings_key(), entry.pixels_key()


def _input_keys(entry: Entry) -> tuple[str, str, str]:
    return image_key(entry), entry.annotations_key(), entry.pixels_key()


def _by_last_use(entry: Entry) -> list[Path]:
    """The folders of an image's results, the latest first."""
    times = {}
    for folder in entry.cache.glob("*"):
        with suppress(FileNotFoundError):
            times[folder] = folder.stat().st_mtime_ns
    return sorted((path for path in times if KEY.fullmatch(path.name)), key=times.__getitem__)[::-1]


def _as_json(table: pd.DataFrame) -> list[tuple[Any, str, list[Any]]]:
    """Each column's heading, type and cells. JSON keeps every digit."""
    return [
        (name, str(column.dtype), column.astype(object).where(column.notna(), None).tolist())
        for name, column in table.items()
    ]

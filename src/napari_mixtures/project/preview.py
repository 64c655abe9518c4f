"""The labels of the one image that is being looked at, without a run of the others."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ..analysis.api import IN_MEMORY
from ..analysis.recipe import Recipe
from ..data.progress import Progress, part
from ..data.scan import Array
from ..io.label_chunks import lazy_if_zarr
from ..segmentation.painting.live import preview_labels
from .entry import Entry
from .folder import ProjectFolder
from .results import Run, StoredResult, image_key, unnamed_step
from .training import ProjectFit


@dataclass(frozen=True, eq=False)
class Preview:
    """What can be shown of an image at once.

    Attributes
    ----------
    levels : list of array
        The model's labels and any coarser copies. An accepted image has none.
    ids : sequence of int
        The model's classes.
    fit : ProjectFit or None
        Given if the image is small enough for `measure` to follow.
    stored : StoredResult or None
        Given if the model is not applied anew, and the image has a result.
    classes : tuple
        The result of the classes step and the annotations' key, if that has just been computed.
    """

    levels: list[Array] = field(default_factory=list)
    ids: Sequence[int] = ()
    fit: ProjectFit | None = None
    stored: StoredResult | None = None
    classes: tuple[Any, ...] = ()

    def measure(self, entry: Entry, progress: Progress) -> tuple[Run, StoredResult]:
        """Run the remaining steps on the image, and store its result."""
        assert self.fit is not None
        run = Run.of(self.fit, part(progress, 0, 0.3))
        unchanged = self.classes and self.classes[1] == _inputs(entry)
        finished = {"classes": self.classes[0]} if unchanged else None
        return run, run.result(entry, part(progress, 0.3, 1), finished)[0]


def preview(
    folder: ProjectFolder, entry: Entry, plane: Mapping[str, int], live: bool, progress: Progress
) -> Preview:
    """If `live`, with a model of all the strokes so far, and otherwise as the last run left it.

    Of a large scan only the `plane` at these indices is computed.
    """
    stored = StoredResult.latest(entry)
    stored = stored if stored and stored.summary.image == image_key(entry) else None
    if not live:
        return _as_stored(entry, stored)
    fit = ProjectFit.current(folder, part(progress, 0, 0.5))
    step, inputs = unnamed_step(fit), _inputs(entry)
    small, ids = entry.scan().data.size <= IN_MEMORY, fit.model.ids.tolist()
    if entry.metadata.accepted:
        return Preview(fit=fit if small else None)
    digests = Recipe(**fit.training.manifest.steps, classes=step).digests
    same_model = stored and all(
        stored.summary.steps.get(name) == digests.get(name) for name in ("stains", "classes")
    )
    if small and stored and same_model and stored.is_of_present_image:
        return Preview(_as_stored(entry, stored).levels, ids, fit)
    scan, annotations = fit.training.scan(entry), entry.annotations()
    if small:
        classes = step.run(scan, annotations, {}, part(progress, 0.5, 1))
        return Preview([classes.labels], ids, fit, classes=(classes, inputs))
    result = step.segment(scan, annotations, part(progress, 0.5, 0.7))
    labels, *coarser = preview_labels(result, dict(plane), part(progress, 0.7, 1))
    return Preview([step.with_strokes(labels, scan, annotations), *coarser], ids)


def _as_stored(entry: Entry, stored: StoredResult | None) -> Preview:
    if stored is None or entry.metadata.accepted:
        return Preview(stored=stored if stored and stored.is_of_present_image else None)
    labels = lazy_if_zarr(entry.on_image_axes(stored.labels("classes")))
    return Preview([labels], stored.summary.ids, stored=stored)


def _inputs(entry: Entry) -> tuple[str, str]:
    return image_key(entry), entry.annotations_key()

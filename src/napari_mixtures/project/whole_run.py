"""Labelling and measuring every image. What is up to date is passed over, so a run resumes."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ..data.progress import Progress, part, silent
from .durable import SaveError
from .entry import Entry
from .folder import Folder
from .image_tables import Measures, background_of, update_tables
from .labelling import update_labels
from .training import Fitted, current

VOTERS = 3
"""So many images say which class is the background, since one of them may be blank."""

Listener = Callable[[Entry, bool, Exception | None], object]
"""Hears of each image, whether anything was computed for it, and any error."""


@dataclass(frozen=True, eq=False)
class Run:
    """What a run went by, the images that it has `finished`, and why the others `failed`."""

    fitted: Fitted
    measures: Measures
    finished: list[Entry]
    failed: dict[str, str]


def run(
    folder: Folder,
    progress: Progress,
    objects: Mapping[str, Any] | None = None,
    listener: Listener | None = None,
) -> Run:
    """Fit if need be, and bring every image that is not excluded up to date.

    An image that fails is noted, and the run goes on. `objects` stand in for the project's.
    """
    progress = _Watched(progress)
    entries = [one for one in folder.entries() if not one.facts.excluded]
    share = 1 / (len(entries) + 2)
    fitted = current(folder, part(progress, 0, share))
    measures = _measures(folder, fitted, objects, fitted.basis.entries[:VOTERS], progress, share)
    made = Run(fitted, measures, [], {})
    for done, entry in enumerate(entries, 2):
        step, worked, failure = part(progress, done * share, (done + 1) * share), False, None
        step(0)
        try:
            worked = update(folder, entry, fitted, measures, step)
            made.finished.append(entry)
        except Exception as error:
            if progress.cancelled or isinstance(error, SaveError):
                raise
            known = isinstance(failure := error, ValueError | OSError)
            made.failed[entry.name] = str(error) if known else f"{type(error).__name__}: {error}"
        entry.note_failure(made.failed.get(entry.name))
        if listener is not None:
            listener(entry, worked, failure)
    progress(1)
    return made


def update(
    folder: Folder, entry: Entry, fitted: Fitted, measures: Measures, progress: Progress
) -> bool:
    """Label and measure one image. Accepted labels stay as they are. False if all was current."""
    labelled = not entry.facts.accepted and update_labels(entry, fitted, part(progress, 0, 0.5))
    classes = folder.classes([*entry.labels.ids, *(one.id for one in measures.classes)])
    measured = update_tables(entry, replace(measures, classes=classes), part(progress, 0.5, 1))
    return labelled or measured


def measures_of(folder: Folder, fitted: Fitted, labelled: Entry) -> Measures:
    """What a run would measure, if this one image were to say which class is the background."""
    return _measures(folder, fitted, None, [labelled], _Watched(silent), 0)


def _measures(
    folder: Folder,
    fitted: Fitted,
    objects: Mapping[str, Any] | None,
    voters: Sequence[Entry],
    progress: "_Watched",
    share: float,
) -> Measures:
    """The background is chosen once, so that the same classes are counted in every image."""
    classes = folder.classes(fitted.model.ids.tolist())
    objects = fitted.basis.manifest.objects if objects is None else objects
    if unknown := set((objects or {}).get("class_id") or ()) - {one.id for one in classes}:
        raise ValueError(
            f"Objects of class {min(unknown)} are to be counted, but the classes are "
            f"{[one.id for one in classes]}. Choose among those."
        )
    if objects is not None and len(classes) < 2:
        raise ValueError(
            "The images that were sampled show one class, and so no objects. Paint the objects "
            "and their background, or set the number of classes."
        )
    votes = Counter[int | None]()
    for entry in voters:
        try:
            if not entry.facts.accepted:
                update_labels(entry, fitted, lambda _: progress(share))
            votes[background_of(entry, classes)] += 1
        except Exception as error:  # The image fails again when its turn comes.
            if progress.cancelled or isinstance(error, SaveError):
                raise
    return Measures(classes, max(votes, key=votes.__getitem__, default=classes[0].id), objects)


@dataclass
class _Watched:
    """Tells an exception by which the caller cancels from one that an image causes."""

    progress: Progress
    cancelled: bool = False

    def __call__(self, done: float) -> None:
        try:
            self.progress(done)
        except BaseException:
            self.cancelled = True
            raise

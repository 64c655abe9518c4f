"""The labels of the one image that is being looked at, without a run of the others."""

from collections.abc import Sequence
from dataclasses import dataclass

from ..data.progress import Progress, part
from ..data.scan import Array
from ..engine.tiles import Named
from ..segmentation.painting.live import preview_labels
from .entry import IN_MEMORY, Entry
from .folder import Folder
from .image_tables import objects_of, summary_of
from .label_store import lazy_if_stored
from .labelling import pinned, segmented, update_labels
from .training import Basis, Fitted, current
from .whole_run import measures_of, update

ONE_CLASS = "Now choose another class under Brush, and paint it. The background is a class too."


@dataclass(frozen=True, eq=False)
class Preview:
    """The model's labels and any coarser copies, as `levels`. Accepted images have none.

    `fitted` is given if the image is small enough to be measured at once.
    """

    levels: list[Array]
    ids: Sequence[int] = ()
    objects: Named | None = None
    fitted: Fitted | None = None
    hint: str = ""


def look_at(
    folder: Folder, entry: Entry, plane: dict[str, int], live: bool, progress: Progress
) -> Preview:
    """If `live`, with a model of all the strokes so far, and otherwise as the last run left it.

    Of a large scan only the `plane` at these indices is computed.
    """
    if not live:
        return _kept(entry)
    painted = Basis.of(folder)
    if len({one for own in painted.entries for one in own.drawn("strokes").ids}) == 1:
        return Preview([], hint=ONE_CLASS)
    fitted = current(folder, part(progress, 0, 0.5))
    if entry.scan().data.size <= IN_MEMORY:
        if not entry.facts.accepted:
            update_labels(entry, fitted, part(progress, 0.5, 1))
        return _kept(entry, fitted)
    if entry.facts.accepted:
        return Preview([])
    result = segmented(entry, fitted, part(progress, 0.5, 0.7))
    labels, *coarser = preview_labels(result, plane, part(progress, 0.7, 1))
    return Preview([pinned(labels, entry, result), *coarser], result.model.ids.tolist())


def measure_one(folder: Folder, entry: Entry, preview: Preview, progress: Progress) -> Named | None:
    """Bring the image's tables and its overlay up to date, and give its objects."""
    assert preview.fitted is not None
    update(folder, entry, preview.fitted, measures_of(folder, preview.fitted, entry), progress)
    entry.note_failure(None)
    return objects_of(entry)


def _kept(entry: Entry, fitted: Fitted | None = None) -> Preview:
    notes = entry.labels.notes
    measured = notes and summary_of(entry).get("labels") == notes["digest"]
    objects = objects_of(entry) if measured else None
    if entry.facts.accepted or not notes:
        return Preview([], (), objects, fitted)
    return Preview([lazy_if_stored(entry.array(entry.computed))], notes["classes"], objects, fitted)

"""Each image's review status, and the order in which to review them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from math import nan
from typing import Self

from .entry import Entry
from .file_reference import ChangedImageError
from .results import StoredResult, image_key

STATES = ("failed", "changed", "unreviewed", "not run", "accepted", "excluded")
"""In the order of the review."""


@dataclass(frozen=True)
class ReviewStatus:
    """One image's row in the review. It has no number from other pixels or annotations.

    Attributes
    ----------
    image : str
    state : str
        One of `STATES`.
    doubt : float
        The model's misfit, plus the Dice that the least certain class is expected to lose.
    note : str
        Why it failed, or any sign that its labels are wrong.
    objects : int or None
    painted : bool
    steps : mapping of str to str
        The `Recipe.digests` that its numbers depend on.
    """

    image: str
    state: str
    doubt: float = nan
    note: str = ""
    objects: int | None = None
    painted: bool = False
    steps: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, entry: Entry) -> Self:
        """An image's status now. An error in reading it gives the state "failed" or "changed"."""
        status = cls(entry.name, "not run")
        try:
            status = replace(status, painted=bool(entry.drawn("strokes").ids))
            if entry.metadata.excluded:
                return replace(status, state="excluded")
            entry.confirmed()
            if failure := entry.recall("failure"):
                return replace(status, state="failed", note=failure)
            return status._with_result(entry, StoredResult.latest(entry))
        except (ValueError, OSError) as error:
            state = "changed" if isinstance(error, ChangedImageError) else "failed"
            return replace(status, state=state, note=str(error))

    def is_outdated(self, steps: Mapping[str, str]) -> bool:
        """Whether its numbers come from other settings than these `Recipe.digests`."""
        names = {*steps, *self.steps} - ({"classes"} if self.state == "accepted" else set())
        return bool(self.steps) and any(steps.get(name) != self.steps.get(name) for name in names)

    def _with_result(self, entry: Entry, result: StoredResult | None) -> Self:
        accepted = entry.metadata.accepted
        status = replace(self, state="accepted") if accepted else self
        if result is None:
            return status
        summary = result.summary
        # Accepting labels as they are changes no number, so the count stays until the next run.
        unedited = accepted and summary.labels == entry.drawn("accepted").digest
        if not (result.is_of_present_image or (unedited and summary.image == image_key(entry))):
            return status
        status = replace(status, objects=summary.objects, steps=summary.steps)
        if accepted:
            return status
        return replace(status, state="unreviewed", doubt=summary.doubt, note=summary.note)


def most_doubtful_first(entries: Iterable[Entry]) -> list[ReviewStatus]:
    """The images' statuses in the order of `STATES`, then those with a note, then by doubt."""

    def rank(status: ReviewStatus) -> tuple[int, bool, float]:
        doubt = status.doubt if status.state == "unreviewed" else 0.0
        return STATES.index(status.state), not status.note, -doubt

    return sorted(map(ReviewStatus.of, entries), key=rank)

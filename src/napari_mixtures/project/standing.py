"""Where each image stands in the review, and the order in which to look at them."""

from collections.abc import Iterable
from dataclasses import dataclass
from math import nan

from .entry import Entry
from .image_tables import summary_of

STATES = ("failed", "unreviewed", "not run", "accepted", "excluded")
"""In the order of the review."""


@dataclass(frozen=True)
class Standing:
    """One image's row in the review.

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
    recipe : str
        That of the model which labelled it.
    """

    image: str
    state: str
    doubt: float = nan
    note: str = ""
    objects: int | None = None
    painted: bool = False
    recipe: str = ""

    @classmethod
    def of(cls, entry: Entry) -> "Standing":
        try:
            facts, painted = entry.facts, bool(entry.drawn("strokes").ids)
            notes, summary = entry.labels.notes, summary_of(entry)
        except ValueError as error:
            return cls(entry.name, "failed", note=str(error))
        if facts.excluded:
            return cls(entry.name, "excluded", painted=painted)
        if failure := entry.failure:
            return cls(entry.name, "failed", note=failure, painted=painted)
        objects = summary.get("objects") if summary.get("labels") == notes.get("digest") else None
        if facts.accepted or not notes:
            state = "accepted" if facts.accepted else "not run"
            return cls(entry.name, state, objects=objects, painted=painted)
        note = notes["note"]
        return cls(
            entry.name, "unreviewed", notes["doubt"], note, objects, painted, notes["recipe"]
        )

    @property
    def rank(self) -> tuple[int, bool, float]:
        doubt = self.doubt if self.state == "unreviewed" else 0.0
        return STATES.index(self.state), not self.note, -doubt


def most_doubtful_first(entries: Iterable[Entry]) -> list[Standing]:
    return sorted(map(Standing.of, entries), key=lambda one: one.rank)

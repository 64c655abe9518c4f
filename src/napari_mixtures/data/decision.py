"""The record of a setting that was chosen automatically, with the reason."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Decision:
    """One choice that bears on a result.

    Attributes
    ----------
    value : str, number, bool, list or None
        What was chosen.
    evidence : str
        Why, in a sentence.
    keyword : str
        The argument that overrides it.
    """

    value: Any
    evidence: str
    keyword: str

    @classmethod
    def given(cls, keyword: str, value: Any) -> "Decision":
        """The decision for a `keyword` that the caller set to `value`."""
        return cls(value, "As it was asked for.", keyword)

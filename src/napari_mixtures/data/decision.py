"""What was chosen for the user, and why."""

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
        """A choice that the caller made."""
        return cls(value, "As it was asked for.", keyword)

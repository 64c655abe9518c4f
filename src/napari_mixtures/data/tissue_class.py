"""A class's ID, name and colour."""

import re
from dataclasses import dataclass
from typing import Annotated, Self

from annotated_types import Interval, Predicate

from .checks import MAX_ID
from .fields import Name

COLOURS = (
    *("#3b7dd8", "#35b779", "#f2b134", "#e4572e", "#b565d8", "#3cc8d4"),
    *("#f28cb8", "#a3c43a", "#a9713c", "#7a74e8", "#9aa5b1", "#f5e6a8"),
)


def is_colour(text: object) -> bool:
    """Whether a value is a colour of the form "#rrggbb"."""
    return isinstance(text, str) and bool(re.fullmatch("#[0-9a-fA-F]{6}", text))


@dataclass(frozen=True)
class TissueClass:
    """A class of pixels: its value `id` in the labels, its `name`, and a "#rrggbb" `colour`."""

    id: Annotated[int, Interval(ge=1, le=MAX_ID)]
    name: Name
    colour: Annotated[str, Predicate(is_colour)]

    @classmethod
    def numbered(cls, number: int) -> Self:
        """The class with this ID, the name "Class N" and a default colour."""
        return cls(number, f"Class {number}", COLOURS[(number - 1) % len(COLOURS)])

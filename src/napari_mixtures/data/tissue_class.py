"""A class's ID, name and colour."""

from dataclasses import dataclass
from typing import Self

COLOURS = (
    *("#3b7dd8", "#35b779", "#f2b134", "#e4572e", "#b565d8", "#3cc8d4"),
    *("#f28cb8", "#a3c43a", "#a9713c", "#7a74e8", "#9aa5b1", "#f5e6a8"),
)


@dataclass(frozen=True)
class TissueClass:
    """`id` is the class's value in the labels, and `colour` is "#rrggbb"."""

    id: int
    name: str
    colour: str

    @classmethod
    def numbered(cls, number: int) -> Self:
        return cls(number, f"Class {number}", COLOURS[(number - 1) % len(COLOURS)])

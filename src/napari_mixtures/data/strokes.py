"""Painted pixels, held sparsely: a huge, nearly empty labels array costs only what is painted."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from . import checks
from .spread import evenly


@dataclass(frozen=True, eq=False)
class Strokes:
    """`places` are rising flat indices into `shape` (t, z, y, x), and `ids` what is painted there.

    Strokes that are `still` were given without a time axis, and hold for every frame.
    """

    shape: tuple[int, ...]
    places: np.ndarray
    ids: np.ndarray
    still: bool = False

    @cached_property
    def classes(self) -> list[int]:
        """The painted IDs, rising."""
        return np.unique(self.ids).tolist()

    @property
    def points(self) -> np.ndarray:
        """(4, N): where each painted pixel is along t, z, y and x."""
        return np.array(np.unravel_index(self.places, self.shape))

    def same_as(self, other: "Strokes") -> bool:
        equal = np.array_equal(self.places, other.places) and np.array_equal(self.ids, other.ids)
        return equal and self.shape == other.shape

    def only(self, kept: np.ndarray | slice) -> Self:
        return replace(self, places=self.places[kept], ids=self.ids[kept])

    def sampled(self, most: int = 1000) -> Self:
        """At `most` this many of each class's pixels, evenly spread, and class after class."""
        each = [evenly(np.flatnonzero(self.ids == one), most) for one in self.classes]
        return self.only(np.hstack(each))

    def shrunk(self, shape: tuple[int, ...]) -> Self:
        """On a coarser grid over the same extent."""
        points = (self.points.T * shape // self.shape).T
        places, first = np.unique(np.ravel_multi_index(tuple(points), shape), return_index=True)
        return replace(self, shape=shape, places=places, ids=self.ids[first])

    def indices(self, region: tuple[slice, ...], ids: np.ndarray) -> np.ndarray:
        """(T, Z, Y, X) for a region: the index in `ids` of what is painted, and -1 elsewhere."""
        out = np.full([part.stop - part.start for part in region], -1, np.int8)
        order = np.argsort(ids)
        low, high = [part.start for part in region[1:]], [part.stop - 1 for part in region[1:]]
        for volume, frame in zip(out, np.r_[region[0]] * (not self.still), strict=True):
            first, last = (np.ravel_multi_index((frame, *at), self.shape) for at in (low, high))
            near = self.only(slice(*np.searchsorted(self.places, [first, last + 1])))
            at = near.points[1:].T - low
            inside = ((at >= 0) & (at < volume.shape)).all(axis=1)
            volume[tuple(at[inside].T)] = order[np.searchsorted(ids[order], near.ids[inside])]
        return out


def check_count(ids: list[int], least: int) -> None:
    if not least <= len(ids) <= checks.MAX_CLASSES:
        held = f"only label {ids[0]}" if len(ids) == 1 else f"{len(ids)} labels"
        raise ValueError(
            f"The strokes have {held}. Paint from 2 to {checks.MAX_CLASSES} classes, each with a "
            "label of its own; the background is a class too."
        )

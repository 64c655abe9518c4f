"""Painted pixels, stored sparsely so that memory depends only on how much is painted."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from . import checks
from .spread import strided_subsample


@dataclass(frozen=True, eq=False)
class Strokes:
    """The painted pixels of one scan.

    Attributes
    ----------
    shape : tuple of int
        The scan's size along t, z, y and x.
    places : int ndarray of shape (N,)
        The painted pixels' flat indices into `shape`, rising.
    ids : int ndarray of shape (N,)
        The class ID that is painted at each.
    still : bool
        Whether the strokes were given without a time axis, and so apply to every frame.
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
        """Whether both have the same shape, and the same IDs at the same pixels."""
        equal = np.array_equal(self.places, other.places) and np.array_equal(self.ids, other.ids)
        return equal and self.shape == other.shape

    def only(self, kept: np.ndarray | slice) -> Self:
        """The painted pixels that a mask, indices or a slice select."""
        return replace(self, places=self.places[kept], ids=self.ids[kept])

    def sampled(self, most: int = 1000) -> Self:
        """Up to `most` evenly spaced pixels of each class, ordered by class."""
        by_class = [
            strided_subsample(np.flatnonzero(self.ids == class_id), most)
            for class_id in self.classes
        ]
        return self.only(np.hstack(by_class))

    def shrunk(self, shape: tuple[int, ...]) -> Self:
        """The strokes on a coarser grid of this `shape` (t, z, y, x) over the same extent."""
        points = (self.points.T * shape // self.shape).T
        places, first = np.unique(np.ravel_multi_index(tuple(points), shape), return_index=True)
        return replace(self, shape=shape, places=places, ids=self.ids[first])

    def indices(self, region: tuple[slice, ...], ids: np.ndarray) -> np.ndarray:
        """A dense int8 array (T, Z, Y, X) of a `region`, which is slices along t, z, y and x.

        It holds the position in `ids` of the painted class, and -1 where nothing is painted.
        """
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


def check_class_count(ids: list[int], least: int) -> None:
    """Raise a `ValueError` if there are fewer than `least` painted IDs, or too many."""
    if not least <= len(ids) <= checks.MAX_CLASSES:
        held = f"only label {ids[0]}" if len(ids) == 1 else f"{len(ids)} labels"
        raise ValueError(
            f"The strokes have {held}. Paint from 2 to {checks.MAX_CLASSES} classes, each with a "
            "label of its own; the background is a class too."
        )

"""Painted pixels, held sparsely: a huge, nearly empty labels array costs only what is painted."""

import re
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import product
from typing import Any, Self

import numpy as np

from ...data import checks
from ...data.grid import lay_on
from ...engine.tiles import GRID, Named, Region, over_regions
from ...prepare.source import Source
from .class_mixtures import SAMPLES, evenly

STILL_FRAMES = 8
"""Strokes that serve every frame are learnt from on this many."""
BOX = (1, 16, 2048, 2048)
"""Strokes are read in boxes of this size along t, z, y and x."""


@dataclass(frozen=True, eq=False)
class Strokes:
    """`places` are rising flat indices into `shape` (t, z, y, x), and `ids` what is painted there.

    Strokes that are `still` were given without a time axis, and hold for every frame.
    """

    shape: tuple[int, ...]
    places: np.ndarray
    ids: np.ndarray
    still: bool = False

    @classmethod
    def read(cls, given: Any, source: Source, name: str = "scribbles") -> Self:
        """A copy of what is painted in an array on the source's grid, with 0 where nothing is."""
        named = Named(*lay_on(given, source.scan, name))
        still = "t" not in named.axes and source.shape[0] > 1
        shape = (1 if still else source.shape[0], *source.shape[1:])
        boxes = _stored_boxes(given, named.axes, shape)
        if boxes is None:
            starts = (range(0, size, step) for size, step in zip(shape, BOX, strict=True))
            boxes = [_box(corner, BOX, shape) for corner in product(*starts)]
        found = over_regions(partial(_painted, name, shape), [named], boxes) if boxes else []
        places = np.concatenate([np.zeros(0, np.int64), *(where for where, _ in found)])
        ids = np.concatenate([np.zeros(0, np.uint8), *(values for _, values in found)])
        order = np.argsort(places, kind="stable")
        places, ids = places[order], ids[order]
        if still:
            frames = np.unique(np.linspace(0, source.shape[0] - 1, STILL_FRAMES).astype(int))
            places = np.add.outer(frames * np.prod(shape), places).ravel()
            ids = np.tile(ids, len(frames))
        return cls(source.shape, places, ids, still)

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

    def sampled(self, most: int = SAMPLES) -> Self:
        """At `most` this many of each class's pixels, evenly spread, and class after class."""
        each = [evenly(np.flatnonzero(self.ids == one), most) for one in self.classes]
        return self.only(np.hstack(each))

    def shrunk(self, shape: tuple[int, ...]) -> Self:
        """On a coarser grid over the same extent."""
        points = (self.points.T * shape // self.shape).T
        places, first = np.unique(np.ravel_multi_index(tuple(points), shape), return_index=True)
        return replace(self, shape=shape, places=places, ids=self.ids[first])

    def indices(self, region: Region, ids: np.ndarray) -> np.ndarray:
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


def _painted(
    name: str, shape: tuple[int, ...], box: Region, values: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    at = np.unravel_index(np.flatnonzero(values != 0), values.shape)
    places = np.ravel_multi_index([i + part.start for i, part in zip(at, box, strict=True)], shape)
    return places, checks.painted_ids(name, values[at])


def _stored_boxes(given: Any, axes: str, shape: tuple[int, ...]) -> list[Region] | None:
    """The chunks that were ever written, if this is a zarr array that can list them cheaply."""
    if not type(given).__module__.startswith("zarr"):
        return None
    import zarr.storage  # slow to import, unless it has been
    from zarr.core.sync import collect_aiterator

    listed = isinstance(given.store, zarr.storage.MemoryStore | zarr.storage.LocalStore)
    if not listed or given.fill_value:
        return None
    sides = dict(zip(axes, given.shards or given.chunks, strict=True))
    steps = [sides.get(axis, 1) for axis in GRID]
    prefix, boxes = f"{given.path}/".lstrip("/"), []
    for key in collect_aiterator(given.store.list_prefix(prefix)):
        if numbers := re.fullmatch(r"c?[./]?(\d+(?:[./]\d+)*)", key.removeprefix(prefix)):
            at = dict(zip(axes, map(int, re.split("[./]", numbers[1])), strict=True))
            corner = [at.get(axis, 0) * step for axis, step in zip(GRID, steps, strict=True)]
            boxes.append(_box(corner, steps, shape))
    return boxes


def _box(corner: Any, sides: Any, shape: tuple[int, ...]) -> Region:
    spans = zip(corner, sides, shape, strict=True)
    return tuple(slice(start, min(start + side, size)) for start, side, size in spans)

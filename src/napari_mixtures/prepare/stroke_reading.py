"""Reading what is painted. A huge, nearly empty array costs only what is painted in it."""

import re
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from ..data import checks
from ..data.grid import lay_on
from ..data.strokes import Strokes
from ..engine.tiles import GRID, Named, Region, over_regions
from .source import Source

STILL_FRAMES = 8
"""Strokes that serve every frame are learnt from on this many."""
BOX = (1, 16, 2048, 2048)
"""Strokes are read in boxes of this size along t, z, y and x."""


def read_strokes(given: Any, source: Source, name: str = "scribbles") -> Strokes:
    """A copy of what is painted in an array on the source's grid, with 0 where nothing is."""
    named = Named(*lay_on(given, source.scan, name))
    still = "t" not in named.axes and source.shape[0] > 1
    shape = (1 if still else source.shape[0], *source.shape[1:])
    boxes = stored_boxes(given, named.axes, shape)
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
    return Strokes(source.shape, places, ids, still)


def _painted(
    name: str, shape: tuple[int, ...], box: Region, values: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    at = np.unravel_index(np.flatnonzero(values != 0), values.shape)
    places = np.ravel_multi_index([i + part.start for i, part in zip(at, box, strict=True)], shape)
    return places, checks.painted_ids(name, values[at])


def stored_boxes(given: Any, axes: str, shape: tuple[int, ...]) -> list[Region] | None:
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

"""Reading a labels array of painted strokes into a sparse list of pixels.

The array is read box by box, so memory grows with the painted area and not with the array's size.
"""

import re
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from ..data import checks
from ..data.grid import align_to_image
from ..data.strokes import Strokes
from ..engine.tiles import GRID, NamedArray, Region, map_regions
from .source import Source

STILL_FRAMES = 8
"""Strokes without a time axis are repeated on this many evenly spaced frames for training."""
BOX_SHAPE = (1, 16, 2048, 2048)
"""The size of the boxes in which the array is read, in pixels along t, z, y and x."""


def read_strokes(given: Any, source: Source, name: str = "scribbles") -> Strokes:
    """Copy the non-zero pixels of a labels array.

    Parameters
    ----------
    given : array or Scan
        Class IDs on the image's grid, with 0 where nothing is painted.
    source : Source
        The image.
    name : str
        What error messages call the array.

    Returns
    -------
    Strokes
    """
    named = NamedArray(*align_to_image(given, source.scan, name))
    still = "t" not in named.axes and source.shape[0] > 1
    shape = (1 if still else source.shape[0], *source.shape[1:])
    boxes = stored_boxes(given, named.axes, shape)
    if boxes is None:
        starts = (range(0, size, step) for size, step in zip(shape, BOX_SHAPE, strict=True))
        boxes = [_box(corner, BOX_SHAPE, shape) for corner in product(*starts)]
    pixels_by_box = (
        map_regions(partial(_painted_pixels, name, shape), [named], boxes) if boxes else []
    )
    places = np.concatenate([np.zeros(0, np.int64), *(indices for indices, _ in pixels_by_box)])
    ids = np.concatenate([np.zeros(0, np.uint8), *(values for _, values in pixels_by_box)])
    order = np.argsort(places, kind="stable")
    places, ids = places[order], ids[order]
    if still:
        frames = np.unique(np.linspace(0, source.shape[0] - 1, STILL_FRAMES).astype(int))
        places = np.add.outer(frames * np.prod(shape), places).ravel()
        ids = np.tile(ids, len(frames))
    return Strokes(source.shape, places, ids, still)


def _painted_pixels(
    name: str, shape: tuple[int, ...], box: Region, values: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the flat indices into `shape`, and the IDs, of the non-zero `values` of a `box`."""
    coordinates = np.unravel_index(np.flatnonzero(values != 0), values.shape)
    places = np.ravel_multi_index(
        [i + span.start for i, span in zip(coordinates, box, strict=True)], shape
    )
    return places, checks.painted_ids(name, values[coordinates])


def stored_boxes(given: Any, axes: str, shape: tuple[int, ...]) -> list[Region] | None:
    """List the chunks of a zarr array that have been written. All others hold only 0.

    `axes` names the array's axes, and `shape` is its size along t, z, y and x. The result is one
    box along those four axes for each chunk. It is None unless `given` is a zarr array with a fill
    value of 0, stored in memory or on a local disk.
    """
    if not type(given).__module__.startswith("zarr"):
        return None
    import zarr.storage  # slow to import, unless it has been
    from zarr.core.sync import collect_aiterator

    is_listable = isinstance(given.store, zarr.storage.MemoryStore | zarr.storage.LocalStore)
    if not is_listable or given.fill_value:
        return None
    sides = dict(zip(axes, given.shards or given.chunks, strict=True))
    steps = [sides.get(axis, 1) for axis in GRID]
    prefix, boxes = f"{given.path}/".lstrip("/"), []
    for key in collect_aiterator(given.store.list_prefix(prefix)):
        if numbers := re.fullmatch(r"c?[./]?(\d+(?:[./]\d+)*)", key.removeprefix(prefix)):
            chunk_index = dict(zip(axes, map(int, re.split("[./]", numbers[1])), strict=True))
            corner = [
                chunk_index.get(axis, 0) * step for axis, step in zip(GRID, steps, strict=True)
            ]
            boxes.append(_box(corner, steps, shape))
    return boxes


def _box(corner: Any, sides: Any, shape: tuple[int, ...]) -> Region:
    """Return the box with this first `corner` and these `sides`, cropped to `shape`."""
    spans = zip(corner, sides, shape, strict=True)
    return tuple(slice(start, min(start + side, size)) for start, side, size in spans)

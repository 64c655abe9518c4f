"""Where one more stroke would help most."""

from collections.abc import Iterator
from math import prod

import numpy as np
from scipy import ndimage

from ...data.progress import Progress
from ...data.spread import spread
from ...engine.tiles import Named, Region, over_regions
from .result import PaintedSegmentation

PLACES = 5
WINDOW, WINDOW_CELLS = 21, 7
"""Doubt is averaged over this many pixels or cells, so that a region outranks a sharp border."""
SIDE, LOOKED_AT, LOOKED_AT_LAZILY = 1024, 64, 8
"""A large image is searched in this many squares of this side, spread over it."""
SURE = 0.02

Place = tuple[int, int, int, int]


def least_certain(result: PaintedSegmentation, progress: Progress) -> list[Place]:
    """Up to `PLACES` unpainted places along t, z, y and x, the most doubtful first."""
    painted = result.strokes.points
    if result.reached is None:
        named = Named(result.uncertainty, result.scan.label_axes)
        most = LOOKED_AT_LAZILY if result.scan.lazy else LOOKED_AT
        regions = _squares(result.source.shape, most)

        def search(region: Region, doubt: np.ndarray) -> list[tuple[float, Place]]:
            marked = result.strokes.indices(region, result.model.ids) >= 0
            return list(_peaks(doubt, marked, [np.r_[part] for part in region], WINDOW))

        found = [one for some in over_regions(search, [named], regions, progress) for one in some]
    else:
        # The blocks only place borders. What might have gone either way was settled on the cells.
        found = []
        for frame, claims in result.reached.claims.items():
            marked = np.zeros(claims.doubt.shape, bool)
            marked[claims.grid.cells_of(painted[1:, painted[0] == frame])] = True
            along = [np.array([frame]), *claims.grid.centres]
            found += _peaks(claims.doubt[None], marked[None], along, WINDOW_CELLS)
    return [place for _, place in sorted(found, reverse=True)[:PLACES]]


def _squares(shape: tuple[int, ...], most: int) -> list[Region]:
    sides = (1, 1, SIDE, SIDE)
    spans = [
        [slice(start, min(start + side, size)) for start in range(0, size, side)]
        for size, side in zip(shape, sides, strict=True)
    ]
    counts = [len(axis) for axis in spans]
    places = np.transpose(np.unravel_index(spread(prod(counts), most), counts))
    return [tuple(axis[i] for axis, i in zip(spans, at, strict=True)) for at in places]


def _peaks(
    doubt: np.ndarray, marked: np.ndarray, along: list[np.ndarray], window: int
) -> Iterator[tuple[float, Place]]:
    """Well-parted peaks of `doubt` (T, Z, Y, X), whose positions are `along` each axis."""
    size = (1, 1, window, window)
    mean = ndimage.uniform_filter(doubt, size, mode="constant")
    mean[ndimage.maximum_filter(marked, size) | (doubt == 0)] = 0
    for _ in range(PLACES):
        at = np.unravel_index(mean.argmax(), mean.shape)
        if mean[at] < SURE:
            return
        t, z, y, x = (int(axis[i]) for axis, i in zip(along, at, strict=True))
        yield float(mean[at]), (t, z, y, x)
        mean[tuple(slice(max(i - 2 * window, 0), i + 2 * window) for i in at)] = 0

"""Uncertainty sampling: finding where another stroke would help most.

References
----------
.. [1] Lewis and Gale (1994). A sequential algorithm for training text classifiers.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from math import prod

import numpy as np
from scipy import ndimage

from ...data.progress import Progress
from ...data.spread import spread
from ...data.strokes import Strokes
from ...engine.tiles import NamedArray, Region, map_regions
from ..result import Segmentation
from .result import PaintedSegmentation

Place = tuple[int, int, int, int]
"""A pixel's indices along t, z, y and x."""


@dataclass(frozen=True)
class UncertaintyTuning:
    """Values chosen empirically, and limits that bound the time of a search."""

    max_places: int = 5
    """The number of places returned."""
    window_pixels: int = 21
    """The side of the square in which uncertainty is averaged, so a region outranks a border."""
    window_cells: int = 7
    """The same for `reach="near"`, in cells of its coarse grid."""
    min_uncertainty: float = 0.02
    """A place whose mean uncertainty, from 0 to 1, is lower than this is not returned."""
    tile_side: int = 1024
    """An image is searched in square tiles of this side, in pixels."""
    max_tiles: int = 64
    """The most tiles searched, spread evenly over the image."""
    max_lazy_tiles: int = 8
    """The same for a lazy image, whose tiles must first be computed."""


TUNING = UncertaintyTuning()


def least_certain(
    result: Segmentation, progress: Progress, strokes: Strokes | None = None
) -> list[Place]:
    """Return the unpainted places of highest mean uncertainty, the most uncertain first.

    `strokes` are the painted pixels of a result that does not hold its own.
    """
    seeded = None
    if isinstance(result, PaintedSegmentation):
        strokes, seeded = result.strokes, result.seeded
    if seeded is None or strokes is None:
        named = NamedArray(result.uncertainty, result.scan.label_axes)
        most = TUNING.max_lazy_tiles if result.scan.lazy else TUNING.max_tiles
        regions = _tiles(result.source.shape, most)

        def search(region: Region, uncertainty: np.ndarray) -> list[tuple[float, Place]]:
            is_painted = np.zeros(uncertainty.shape, bool)
            if strokes is not None:
                is_painted = strokes.indices(region, result.model.ids) >= 0
            return list(
                _peaks(
                    uncertainty, is_painted, [np.r_[span] for span in region], TUNING.window_pixels
                )
            )

        peaks = [
            peak
            for tile_peaks in map_regions(search, [named], regions, progress)
            for peak in tile_peaks
        ]
    else:
        # The labels were decided on the coarse grid, so their uncertainty is found there.
        peaks, painted = [], strokes.points
        for frame, coarse in seeded.painted_frames.items():
            is_painted = np.zeros(coarse.uncertainty.shape, bool)
            is_painted[coarse.grid.cells_of(painted[1:, painted[0] == frame])] = True
            positions = [np.array([frame]), *coarse.grid.centres]
            peaks += _peaks(
                coarse.uncertainty[None], is_painted[None], positions, TUNING.window_cells
            )
    return [place for _, place in sorted(peaks, reverse=True)[: TUNING.max_places]]


def _tiles(shape: tuple[int, ...], most: int) -> list[Region]:
    """Return up to `most` tiles, spread evenly over an image of `shape` (t, z, y, x)."""
    sides = (1, 1, TUNING.tile_side, TUNING.tile_side)
    spans = [
        [slice(start, min(start + side, size)) for start in range(0, size, side)]
        for size, side in zip(shape, sides, strict=True)
    ]
    counts = [len(axis) for axis in spans]
    indices = np.transpose(np.unravel_index(spread(prod(counts), most), counts))
    return [tuple(axis[i] for axis, i in zip(spans, index, strict=True)) for index in indices]


def _peaks(
    uncertainty: np.ndarray, is_painted: np.ndarray, positions: list[np.ndarray], window: int
) -> Iterator[tuple[float, Place]]:
    """Yield (mean uncertainty, place) for well separated local maxima, the highest first.

    `uncertainty` and `is_painted` are (T, Z, Y, X), and `positions` gives their image coordinates
    along each axis. `window` is the side of the averaging square.
    """
    size = (1, 1, window, window)
    mean = ndimage.uniform_filter(uncertainty, size, mode="constant")
    mean[ndimage.maximum_filter(is_painted, size) | (uncertainty == 0)] = 0
    for _ in range(TUNING.max_places):
        peak = np.unravel_index(mean.argmax(), mean.shape)
        if mean[peak] < TUNING.min_uncertainty:
            return
        t, z, y, x = (int(axis[i]) for axis, i in zip(positions, peak, strict=True))
        yield float(mean[peak]), (t, z, y, x)
        mean[tuple(slice(max(i - 2 * window, 0), i + 2 * window) for i in peak)] = 0

"""The labels of whole cells, grown from nuclei tile by tile.

Lengths are in pixels of the finest axis, and `steps` is a pixel's length along z, y and x.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import scipy
from scipy import ndimage
from skimage.segmentation import expand_labels

from ...engine.tiles import Region, Tile
from ..watershed import distance_transform
from .channels import smoothed
from .propagation import propagate

REACH = 8.0
"""In nuclear radii: the longest path from a nucleus to a pixel of its cell."""
SMOOTHING = 1 / 8
"""In nuclear radii: the sigma by which the stain is smoothed."""
NUCLEAR_BLUR = 3 * SMOOTHING
"""In nuclear radii: how far a nucleus's own brightness spreads in the smoothed stain."""
RIM = 0.5
"""In nuclear radii: the width of the ring in which the cytoplasm's brightness is read."""
EDGE_SHARE = 0.3
"""A cell ends at this share of its stain's brightness. It is below a half since cells thin out."""
DIMMEST_SHARE = 0.25
"""A cell that is dimmer than this share of the typical cell is taken to be that bright."""
LENGTH_COST = 0.1
"""The change in log brightness that costs a path as much as a length of one nuclear radius."""
DARK_PERCENTILE = 5
"""The background is no darker than this, so that a small black patch does not lower it."""
NOISE_SIGMAS = 3.0
"""How far above the background a stained pixel must be, in deviations of the smoothed noise."""


class StainLevels(NamedTuple):
    """A smoothed stain's typical heights above the background, in the image's unit."""

    rim: float
    """Just outside a nucleus."""
    peak: float
    """The 99th percentile around a nucleus."""
    noise: float
    """The standard deviation of the noise."""

    @property
    def is_membrane(self) -> bool:
        """Whether the stain is dark next to the nuclei, and clearly bright further out."""
        return self.rim < DIMMEST_SHARE * self.peak and self.peak > 2 * NOISE_SIGMAS * self.noise


@dataclass(frozen=True, eq=False)
class StainGrowth:
    """Grows nuclei of a typical `radius` over a stain of the cytoplasm or of the membrane."""

    steps: np.ndarray
    radius: float

    @property
    def reach(self) -> float:
        return REACH * self.radius

    def sample(self, region: Region, nuclei: np.ndarray, stain: np.ndarray) -> np.ndarray:
        """Return (N, 3): the `StainLevels` of each nucleus in one frame (1, Z, Y, X)."""
        seeds, _ = _as_seeds(nuclei[0])
        height = self._height(stain[0])
        distance, nearest = self._nearest(seeds)
        zones = nearest * (distance <= self.reach)
        peaks = _by_label(partial(np.percentile, q=99), height, zones, seeds.max())
        detail = height - smoothed(height, np.sqrt(3) * self._sigmas(SMOOTHING))
        # Smoothing to twice the sigma takes two thirds of the deviation of white noise away.
        noise = 1.5 * scipy.stats.median_abs_deviation(
            detail, None, scale="normal", nan_policy="omit"
        )
        rims = self._rims(height, distance, nearest, seeds.max())
        return np.column_stack([rims, peaks, np.full(len(peaks), noise)])

    def over_cytoplasm(
        self, levels: StainLevels, seeds: np.ndarray, stain: np.ndarray
    ) -> np.ndarray:
        """Grow `seeds` (Z, Y, X) as far as the stain is bright. A dim cell has a lower limit."""
        height = self._height(stain)
        distance, nearest = self._nearest(seeds)
        rims = self._rims(height, distance, nearest, seeds.max())
        rims = np.append(levels.rim, np.nan_to_num(rims, nan=levels.rim))
        edges = EDGE_SHARE * rims.clip(DIMMEST_SHARE * levels.rim, levels.rim)
        edges = np.maximum(edges, NOISE_SIGMAS * levels.noise)
        if not edges[0] > 0:
            return seeds
        # A nucleus that is bright in this stain must not pay for the step down to its cytoplasm.
        outside = distance / self.radius - NUCLEAR_BLUR
        rings = nearest * ((outside > 0) & (outside <= RIM) & (height > edges[nearest]))
        tops = _by_label(partial(np.percentile, q=90), height, rings, seeds.max())
        tops = np.append(np.inf, np.nan_to_num(tops, nan=np.inf))
        height = np.where(outside > 0, height, np.minimum(height, tops[nearest + seeds]))
        log_height = np.log1p(np.maximum(height, 0) / edges[0]).astype(np.float32)
        floors = np.log1p(edges / edges[0])
        return _fill_holes(self._propagate(seeds, log_height, floors))

    def within_membrane(
        self, levels: StainLevels, seeds: np.ndarray, stain: np.ndarray
    ) -> np.ndarray:
        """Grow `seeds` (Z, Y, X) through the dark, and then up to the crest of the membrane."""
        height, outside = self._height(stain), seeds.max() + 1
        edge = max(levels.rim + EDGE_SHARE * (levels.peak - levels.rim), np.finfo("f4").tiny)
        no_floors = np.full(outside + 1, -np.inf)
        is_dark = height < edge
        depth = np.where(is_dark | (seeds > 0), height / edge, np.nan)
        interiors = _fill_holes(self._propagate(seeds, depth, no_floors))
        interiors[is_dark & (interiors == 0)] = outside
        cells = self._propagate(interiors, height / edge, no_floors)
        return _fill_holes(cells * (cells != outside))

    def _propagate(self, seeds: np.ndarray, height: np.ndarray, floors: np.ndarray) -> np.ndarray:
        return propagate(seeds, height, floors, self.steps, LENGTH_COST / self.radius, self.reach)

    def _sigmas(self, radii: float) -> np.ndarray:
        return radii * self.radius / self.steps

    def _height(self, stain: np.ndarray) -> np.ndarray:
        """The smoothed stain (Z, Y, X), less a background that is even over the widest cell."""
        coarse = smoothed(stain, self._sigmas(RIM))
        if (known := np.isfinite(coarse)).any():
            darkest = np.percentile(coarse[known], DARK_PERCENTILE)
            coarse = np.where(known, np.maximum(coarse, darkest), coarse[known].max())
        window = (1, *np.ceil(2 * self.reach / self.steps[1:]).astype(int))
        return smoothed(stain, self._sigmas(SMOOTHING)) - ndimage.grey_opening(coarse, window)

    def _nearest(self, seeds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each pixel's distance from the nearest seed, and its label, which is 0 on the seeds."""
        is_free, long = seeds == 0, np.greater(seeds.shape, 1) | [False, False, True]
        squeezed = seeds.reshape(np.compress(long, seeds.shape))  # SciPy is slower with more axes.
        indices = ndimage.distance_transform_edt(squeezed == 0, self.steps[long], False, True)
        nearest = squeezed[tuple(indices)].reshape(seeds.shape)
        return distance_transform(is_free, self.steps), nearest * is_free

    def _rims(
        self, height: np.ndarray, distance: np.ndarray, nearest: np.ndarray, count: int
    ) -> np.ndarray:
        """(count,) The median height just outside each seed, given the maps from `_nearest`."""
        return _by_label(
            np.median, height, nearest * (distance <= max(RIM * self.radius, 1)), count
        )


def grow_ring(steps: np.ndarray, width: float, seeds: np.ndarray, stain: np.ndarray) -> np.ndarray:
    """Give each pixel within `width` of the `seeds` (Z, Y, X) to the nearest one."""
    return expand_labels(seeds, width * (1 + 1e-9), steps)


def grow_tile(
    grow: Callable[[np.ndarray, np.ndarray], np.ndarray],
    tile: Tile,
    nuclei: np.ndarray,
    stain: np.ndarray,
    unfiltered: np.ndarray | None = None,
) -> np.ndarray:
    """Return the cells of one tile, with the IDs of their nuclei. Arrays are (T, Z, Y, X).

    Parameters
    ----------
    grow : callable
        ``grow(seeds, stain)`` returns the labels of one frame, from seeds numbered from 1.
    stain : ndarray
        NaN where no cell may grow.
    unfiltered : ndarray, optional
        Non-zero on all nuclei, including those that were left out of `nuclei`. These keep their
        cytoplasm from the neighbours, and get no label.
    """
    cells = nuclei.copy()
    for t in np.flatnonzero(nuclei.any(axis=(1, 2, 3))):
        seeds, ids = _as_seeds(nuclei[t])
        if unfiltered is not None:
            seeds[(unfiltered[t] != 0) & (seeds == 0)] = len(ids)
        grown = grow(seeds, stain[t]) * (np.isfinite(stain[t]) | (seeds > 0))
        cells[t] = np.append(ids, ids.dtype.type(0))[grown]
    return tile.crop(cells)


def typical_levels(samples: Sequence[np.ndarray]) -> StainLevels:
    """The medians of the rows from `StainGrowth.sample`, which are 0 if there are none."""
    rows = np.vstack([np.empty((0, 3)), *samples])
    rows = rows[np.isfinite(rows).all(axis=1)]
    return StainLevels(*(np.median(rows, axis=0).clip(0).tolist() if len(rows) else (0, 0, 0)))


def _as_seeds(nuclei: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return `seeds` numbered from 1 without gaps, and `ids` such that `ids[seeds]` is `nuclei`."""
    ids = np.union1d(nuclei[nuclei != 0], np.zeros(1, nuclei.dtype))
    return np.searchsorted(ids, nuclei).astype(np.int32), ids


def _by_label(function: Callable, values: np.ndarray, labels: np.ndarray, count: int) -> np.ndarray:
    """(count,) A function of each label's finite values, or NaN for a label without any."""
    results, labels = np.full(count, np.nan), labels * np.isfinite(values)
    for index, box in enumerate(ndimage.find_objects(labels, count)):
        if box is not None:
            results[index] = function(values[box][labels[box] == index + 1])
    return results


def _fill_holes(labels: np.ndarray) -> np.ndarray:
    """Give each label (Z, Y, X) the unlabelled pixels that it encloses in a plane, in place."""
    in_plane = ndimage.generate_binary_structure(3, 1) & (np.arange(3) == 1)[:, None, None]
    for label, box in enumerate(ndimage.find_objects(labels), 1):
        if box is not None:
            enclosed = ndimage.binary_fill_holes(labels[box] == label, in_plane)
            labels[box][enclosed & (labels[box] == 0)] = label
    return labels

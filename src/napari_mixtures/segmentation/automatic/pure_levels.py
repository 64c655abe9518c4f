"""Estimate the levels of inner tissue classes from their pure pixels.

In thick slices most pixels of a thin tissue, such as the cortex, are mixed with a neighbour. Its
histogram then has no mode, and its median depends on where the thresholds started. Mixed pixels lie
on gradients, so the flattest pixels show the tissue's own level.
"""

from dataclasses import dataclass, replace

import numpy as np

from ...data.spread import thinned
from ...features.averaged import Averaged
from .levels import LevelFit
from .thresholds import Thresholds


@dataclass(frozen=True)
class PureLevelTuning:
    """The tuned values of the search for pure pixels."""

    gradient_sigma: float = 0.7
    """In pixels. The smoothing before gradients are taken, so that noise does not set them."""
    flat_fraction: float = 0.2
    """The fraction of all pixels that count as flat. From 0.1 to 0.3, brains' Dice is the same."""
    prior_pixels: int = 20
    """The histogram's level counts as this many flat pixels, so a class with none keeps it."""
    iterations: int = 5
    """Alternations of levels and thresholds. Brains settle in three to five."""
    max_offset: float = 0.05
    """In gaps between levels. Thresholds this far from midway are those of objects."""


TUNING = PureLevelTuning()


def tissue_weight(thresholds: Thresholds) -> float:
    """1 if the thresholds lie midway between the levels, as for tissues, down to 0 for objects."""
    levels = thresholds.levels
    offsets = np.abs(thresholds.cuts - _midpoints(levels)) / np.diff(levels).clip(1e-30)
    return float(np.interp(offsets.max(), (0, TUNING.max_offset), (1, 0)))


def pure_thresholds(found: LevelFit) -> Thresholds:
    """The fit's thresholds, with each inner level moved to the median of its flat pixels.

    The outer classes keep their levels, which are the ends of the histogram.
    """
    thresholds, block = found.thresholds, found.smoothed
    if min(block.valid.shape[-2:]) < 2:
        return thresholds
    smoothed = Averaged(TUNING.gradient_sigma, found.noise.grain)(block).values[0]
    indices = thinned(np.flatnonzero(block.valid))
    gradients = np.hypot(*(part.ravel()[indices] for part in np.gradient(smoothed, axis=(-2, -1))))
    flat = block.flat[0, indices[gradients <= np.quantile(gradients, TUNING.flat_fraction)]]
    levels = thresholds.levels.copy()
    for _ in range(TUNING.iterations):
        labels = np.searchsorted(_midpoints(levels), flat)
        for k in range(1, len(levels) - 1):
            prior = np.full(TUNING.prior_pixels, thresholds.levels[k])
            levels[k] = np.median(np.r_[flat[labels == k], prior])
    shifts = tissue_weight(thresholds) * (levels - thresholds.levels)
    return replace(
        thresholds, levels=thresholds.levels + shifts, cuts=thresholds.cuts + _midpoints(shifts)
    )


def _midpoints(levels: np.ndarray) -> np.ndarray:
    return (levels[:-1] + levels[1:]) / 2

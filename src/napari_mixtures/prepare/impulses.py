"""Salt-and-pepper noise: lone pixels at the ends of a channel's range, which say nothing."""

import numpy as np

from ..data.block import Block
from ..engine.kernels import box_taps, smooth
from ..mixture.samples import distinct

EVIDENT = 0.015
"""The share of pixels that must be impulses. Fewer may be points that are sought."""
JUMP = 0.25
"""An impulse differs from its neighbours by more than this share of the range."""
FEWEST = 2.5
"""It has more than this many neighbours that are no impulse, and so is no saturated region."""
LEVELS = 8
"""In an image of fewer values, the ends are classes."""
HALO = np.array([0, 1, 1])


def impulse_values(sample: Block) -> tuple[np.ndarray | None, float]:
    """Each channel's two ends (C, 2) if it evidently has impulses there, and their share.

    A clipped tail lies only among its own kind. Impulses lie at the other end of the range too, and
    there outnumber the next value, which the zeros among a few photons do not.
    """
    pixels = sample.pixels
    if distinct(pixels, LEVELS) < LEVELS:
        return None, 0.0
    ends = np.array([pixels.min(axis=1), pixels.max(axis=1)]).T
    if np.mean((pixels == ends[:, :1]) | (pixels == ends[:, 1:])) < EVIDENT:
        return None, 0.0
    shares = []
    for values, (low, high) in zip(sample.values, ends, strict=True):
        around, lone = _surroundings(values, sample.valid, low, high)
        known = sample.valid & np.isfinite(around)
        dark = around <= np.median(around[known]) if known.any() else known
        inner, count = values[sample.valid & (values > low) & (values < high)], 0
        for end, beside, side in (
            (high, inner.max(initial=low), dark),
            (low, inner.min(initial=high), known & ~dark),
        ):
            own = np.count_nonzero(lone & _scattered(values == end) & side)
            count += max(int(own - np.count_nonzero((values == beside) & side)), 0)
        shares.append(2 * count / pixels.shape[1])
    return (ends if np.mean(shares) > EVIDENT else None), float(np.mean(shares))


def repaired(block: Block, ends: np.ndarray) -> Block:
    """With each impulse replaced by the mean of its neighbours in the plane that are none."""
    planes = block.values.copy()
    for values, (low, high) in zip(planes, ends.astype(planes.dtype), strict=True):
        around, lone = _surroundings(values, block.valid, low, high)
        np.copyto(values, around, where=lone)
    return block.with_values(planes)


def _scattered(where: np.ndarray) -> np.ndarray:
    """Those of some pixels that have at most one other beside them, and so form no line."""
    return where & (9 * smooth(where, box_taps(HALO.tolist())) < 2.5)


def _surroundings(
    values: np.ndarray, valid: np.ndarray, low: float, high: float
) -> tuple[np.ndarray, np.ndarray]:
    """The mean of the neighbours between the ends, or NaN; and which pixels are impulses."""
    ended, window = (values == low) | (values == high), box_taps(HALO.tolist())
    sound = valid & ~ended
    weight = smooth(sound, window)
    around = low + smooth((values - low) * sound, window) / np.where(
        9 * weight > FEWEST, weight, np.nan
    )
    return around, valid & ended & (np.abs(values - around) > JUMP * (high - low))

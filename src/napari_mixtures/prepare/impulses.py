"""Detect and replace salt-and-pepper noise: isolated pixels at the ends of a channel's range."""

from dataclasses import dataclass

import numpy as np

from ..data.block import Block
from ..engine.kernels import box_taps, smooth
from ..mixture.samples import count_distinct

HALO = np.array([0, 1, 1])
"""How far `replace_impulses` reads along z, y and x, in pixels."""


@dataclass(frozen=True)
class ImpulseTuning:
    """The tuned values of the detection of impulses."""

    min_fraction: float = 0.015
    """The fraction of pixels that must be impulses. Fewer may be the points that are sought."""
    min_jump: float = 0.25
    """An impulse differs from its neighbours' mean by more than this fraction of the range."""
    min_neighbours: int = 3
    """Of its 8 neighbours, this many are not at an end, so it is not in a saturated region."""
    min_values: int = 8
    """In an image with fewer distinct values, the two ends are classes."""


TUNING = ImpulseTuning()


def detect_impulses(sample: Block) -> tuple[np.ndarray | None, float]:
    """Detect salt-and-pepper noise in a sample.

    Clipped pixels lie among others like them, whereas impulses also lie among pixels from the other
    half of the range. There they outnumber the next value, which the zeros of a low photon count do
    not.

    Returns
    -------
    ends : ndarray of shape (C, 2), or None
        Each channel's minimum and maximum, if there are enough impulses.
    fraction : float
        The estimated fraction of pixels that are impulses.
    """
    pixels = sample.pixels
    if count_distinct(pixels, TUNING.min_values) < TUNING.min_values:
        return None, 0.0
    ends = np.array([pixels.min(axis=1), pixels.max(axis=1)]).T
    if np.mean((pixels == ends[:, :1]) | (pixels == ends[:, 1:])) < TUNING.min_fraction:
        return None, 0.0
    fractions = []
    for values, (low, high) in zip(sample.values, ends, strict=True):
        neighbour_means, is_impulse = _neighbour_means(values, sample.valid, low, high)
        known = sample.valid & np.isfinite(neighbour_means)
        dark = neighbour_means <= np.median(neighbour_means[known]) if known.any() else known
        inner, count = values[sample.valid & (values > low) & (values < high)], 0
        for end, next_value, side in (
            (high, inner.max(initial=low), dark),
            (low, inner.min(initial=high), known & ~dark),
        ):
            at_end = np.count_nonzero(is_impulse & _isolated(values == end) & side)
            count += max(int(at_end - np.count_nonzero((values == next_value) & side)), 0)
        fractions.append(2 * count / pixels.shape[1])
    return (ends if np.mean(fractions) > TUNING.min_fraction else None), float(np.mean(fractions))


def replace_impulses(block: Block, ends: np.ndarray) -> Block:
    """Replace each impulse at the `ends` (C, 2) by the mean of its neighbours in the plane."""
    planes = block.values.copy()
    for values, (low, high) in zip(planes, ends.astype(planes.dtype), strict=True):
        neighbour_means, is_impulse = _neighbour_means(values, block.valid, low, high)
        np.copyto(values, neighbour_means, where=is_impulse)
    return block.with_values(planes)


def _isolated(where: np.ndarray) -> np.ndarray:
    """The pixels of a mask that have at most one other among their 8 neighbours."""
    return where & (9 * smooth(where, box_taps(HALO.tolist())) < 2.5)


def _neighbour_means(
    values: np.ndarray, valid: np.ndarray, low: float, high: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return the 3 x 3 mean of the pixels between the ends (NaN if too few), and the impulses."""
    is_end, window = (values == low) | (values == high), box_taps(HALO.tolist())
    usable = valid & ~is_end
    weight = smooth(usable, window)
    weight = np.where(9 * weight > TUNING.min_neighbours - 0.5, weight, np.nan)
    means = low + smooth((values - low) * usable, window) / weight
    is_far = np.abs(values - means) > TUNING.min_jump * (high - low)
    return means, valid & is_end & is_far

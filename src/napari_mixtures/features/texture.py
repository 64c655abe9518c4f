"""What a pixel's surroundings look like: the features that painted classes are told apart by."""

from collections.abc import Iterable

import numpy as np

from ..data.block import Block
from ..engine.kernels import ONE, Taps, gaussian_taps, local_means, reach

WIDTHS = (1, 2, 4, 8)
"""The windows, as multiples of the finest."""
ACROSS = 0.5
"""Slices are mixed once, in this share of the finest window, so a plane needs only a few others."""


def feature_count(channels: int) -> int:
    """How many features there are for this many channels."""
    return 2 * channels + 3


def halo(finest: float, ratios: np.ndarray) -> np.ndarray:
    fine, small, medium, wide = (reach(_window(finest * times, ratios)) for times in WIDTHS)
    return np.maximum(fine + wide, small + medium + [0, 1, 1]) + reach(_across(finest, ratios))


def features(block: Block, finest: float, unit: float) -> Block:
    """Each channel's local mean, then its contrast with the surroundings; edges at two scales;
    and roughness.

    The means are in the block's units. The rest are in roots of `unit`, which evens their spread.
    """
    fine, small, medium, wide = (_window(finest * times, block.ratios) for times in WIDTHS)
    mean = local_means(block.valid)
    values = block.values
    if reach(across := _across(finest, block.ratios)).any():
        values = mean(values, across)
    channels = len(values)
    out = np.empty((feature_count(channels), *block.valid.shape), np.float32)
    values = values / np.float32(unit)
    level = mean(values, fine)
    np.multiply(level, np.float32(unit), out=out[:channels])
    # Channel by channel, since planes that are used again at once are still in the cache.
    surroundings = _sparse(wide, finest, block.ratios)
    for own, root in zip(level, out[channels:-3], strict=True):
        contrast = own - mean(own, surroundings)
        np.copysign(np.sqrt(np.abs(contrast, out=root), out=root), contrast, out=root)
    out[-3] = _steepness(level, block.ratios)
    out[-2] = _steepness(mean(values, medium), block.ratios)
    out[-1] = mean(_root_length(values, (own - mean(own, small) for own in values)), medium)
    return block.with_values(out)


def _window(width: float, ratios: np.ndarray) -> Taps:
    return gaussian_taps(width * ratios * (0, 1, 1))


def _sparse(window: Taps, finest: float, ratios: np.ndarray) -> Taps:
    """With only as many taps as values that are smooth at the `finest` width need."""
    steps = np.maximum(2 * finest * ratios, 1).astype(int)
    z, y, x = (
        taps * (np.arange(len(taps)) % step == 0) for taps, step in zip(window, steps, strict=True)
    )
    return z, y, x


def _across(finest: float, ratios: np.ndarray) -> Taps:
    return gaussian_taps(ACROSS * finest * ratios)[0], ONE, ONE


def _steepness(level: np.ndarray, ratios: np.ndarray) -> np.ndarray:
    axes = [axis for axis in (-2, -1) if level.shape[axis] > 1]
    return _root_length(level, (_slope(one, a, ratios[a]) for a in axes for one in level))


def _slope(values: np.ndarray, axis: int, ratio: float) -> np.ndarray:
    """`np.gradient` times the ratio, in a third of the time."""
    slope = np.empty_like(values)
    rows, out = values.swapaxes(0, axis), slope.swapaxes(0, axis)
    np.subtract(rows[2:], rows[:-2], out=out[1:-1])
    out[0], out[-1] = 2 * (rows[1] - rows[0]), 2 * (rows[-1] - rows[-2])
    return np.multiply(slope, np.float32(ratio / 2), out=slope)


def _root_length(like: np.ndarray, parts: Iterable[np.ndarray]) -> np.ndarray:
    """The square root of the length of the vector with these parts, which are written over."""
    total = np.zeros_like(like[0])
    for part in parts:
        total += np.square(part, out=part)
    return np.sqrt(np.sqrt(total, out=total), out=total)

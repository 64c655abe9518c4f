"""Which of a sample's channels say something, and the bounds beyond which a pixel is a fault."""

from dataclasses import replace

import numpy as np

from ..data.block import Block
from ..data.spread import thinned
from ..mixture.estimator import check_variety
from ..model.api import Intake
from ..model.evidence import take_in

SAME = 0.98
"""Channels that agree this often are copies: grey stored as RGB, with some coloured lettering."""


def choose_intake(sample: Block, classes: int) -> tuple[Intake, Block]:
    """The intake for a sample, and the sample taken in without its hot and dead pixels."""
    pixels = sample.pixels
    if pixels.size == 0:
        raise ValueError(
            "There is no pixel to analyse: the mask is empty, or all that it covers is NaN, "
            "nodata or padding."
        )
    check_variety(pixels, classes, "image")
    used = informative_channels(pixels)
    low, high = np.array([_bounds(sample.values[c], sample.valid, pixels[c]) for c in used]).T
    # float32 has seven digits: spend them on the differences, where those are small.
    offset = np.where(np.abs(low) > 30 * (high - low), low, 0.0)
    intake = Intake(len(pixels), used, offset, low, high)
    taken = take_in(intake, without_faults(intake, sample))
    try:
        check_variety(taken.pixels, classes, "image")
    except ValueError:
        # What looked like faults, or like a copy, is all the variety that there is.
        used = tuple(np.flatnonzero(np.ptp(pixels, axis=1) > 0).tolist())
        low, high = pixels[list(used)].min(axis=1), pixels[list(used)].max(axis=1)
        intake = Intake(
            len(pixels), used, np.zeros(len(used)), low.astype(float), high.astype(float)
        )
        taken = take_in(intake, sample)
    return intake, taken


def without_faults(intake: Intake, block: Block) -> Block:
    """A block in which the pixels beyond the intake's bounds are not valid."""
    valid = block.valid.copy()
    for channel, least, most in zip(intake.used, intake.low, intake.high, strict=True):
        valid &= (block.values[channel] >= least) & (block.values[channel] <= most)
    return replace(block, valid=valid)


def informative_channels(pixels: np.ndarray) -> tuple[int, ...]:
    """The channels that are neither constant nor a copy of an earlier one."""
    some, used = thinned(pixels), list[int]()
    for channel in np.flatnonzero(pixels.max(axis=1) > pixels.min(axis=1)).tolist():
        if not any(_copies(some[channel], some[other]) for other in used):
            used.append(channel)
    return tuple(used)


def _copies(one: np.ndarray, other: np.ndarray) -> bool:
    # Two sparse channels agree on their empty background, and are not copies for that.
    lit = (one > one.min()) | (other > other.min())
    return bool(lit.any() and np.mean(one[lit] == other[lit]) >= SAME)


def _bounds(values: np.ndarray, valid: np.ndarray, pixels: np.ndarray) -> tuple[float, float]:
    """A whole range further out than both the bulk of the pixels and any 2 x 2 group of them.

    A small bright object is such a group, and a hot pixel is not.
    """
    low, high = np.quantile(thinned(pixels, 2**14), [0.005, 0.995]).tolist()
    corners = [(..., y, x) for y in np.s_[:-1, 1:] for x in np.s_[:-1, 1:]]
    whole = valid[corners[0]] & valid[corners[1]] & valid[corners[2]] & valid[corners[3]]
    a, b, c, d = (values[corner] for corner in corners)
    low = float(np.maximum(np.maximum(a, b), np.maximum(c, d)).min(initial=low, where=whole))
    high = float(np.minimum(np.minimum(a, b), np.minimum(c, d)).max(initial=high, where=whole))
    if low == high:
        low, high = float(pixels.min()), float(pixels.max())
    return 2 * low - high, 2 * high - low

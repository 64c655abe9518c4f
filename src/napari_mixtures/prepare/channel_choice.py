"""Which of a sample's channels say something, and the bounds beyond which a pixel is a fault."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..data.block import Block
from ..data.decision import Decision
from ..data.spread import thinned
from ..mixture.estimator import check_variety
from ..model.channels import Channels
from .overlay import grey_tolerance

CHANCE = 4.0
"""A correlation of under this many standard errors may be chance."""
SAME = 0.98
"""Channels that agree this often are copies: grey stored as RGB, with some coloured lettering."""
ALL_BUT_OVERLAYS = 0.85
"""If this share of a colour picture's detail is grey, the rest is a scanner's marks."""


def choose_channels(
    sample: Block, classes: int, wanted: Sequence[int] | None = None
) -> tuple[Channels, Block]:
    """The channels that are `wanted`, or say something, and the sample in those without faults."""
    pixels = sample.pixels
    if pixels.size == 0:
        raise ValueError(
            "There is no pixel to analyse: the mask is empty, or all that it covers is NaN, "
            "nodata or padding."
        )
    check_variety(pixels, classes, "image")
    if wanted is not None and max(wanted) >= len(pixels):
        raise ValueError(f"channels={list(wanted)} must be from 0 to {len(pixels) - 1}.")
    used = tuple(wanted or channels_with_signal(sample))
    low, high = np.array([_bounds(sample.values[c], sample.valid, pixels[c]) for c in used]).T
    # float32 has seven digits: spend them on the differences, where those are small.
    offset = np.where(np.abs(low) > 30 * (high - low), low, 0.0)
    channels = Channels(len(pixels), used, offset, low, high)
    taken = channels(without_faults(channels, sample))
    try:
        check_variety(taken.pixels, classes, "image")
    except ValueError:
        # What looked like faults, or like a copy, is all the variety that there is.
        used = tuple(wanted or np.flatnonzero(np.ptp(pixels, axis=1) > 0).tolist())
        check_variety(pixels[list(used)], classes, "image")
        low, high = pixels[list(used)].min(axis=1), pixels[list(used)].max(axis=1)
        channels = Channels(
            len(pixels), used, np.zeros(len(used)), low.astype(float), high.astype(float)
        )
        taken = channels(sample)
    return channels, taken


def without_faults(channels: Channels, block: Block) -> Block:
    """A block in which the pixels beyond the channels' bounds are not valid."""
    return replace(block, valid=block.valid & ~channels.beyond(block).any(axis=0))


def channel_decision(channels: Channels, wanted: Sequence[int] | None) -> Decision:
    if wanted is not None:
        return Decision.given("channels", list(channels.used))
    if len(channels.used) == channels.count:
        return Decision(list(channels.used), "Every channel says something.", "channels")
    return Decision(
        list(channels.used), "The others are constant, repeat these, or are only noise.", "channels"
    )


def informative_channels(pixels: np.ndarray) -> tuple[int, ...]:
    """The channels that are neither constant nor a copy of an earlier one."""
    some, used = thinned(pixels), list[int]()
    for channel in np.flatnonzero(pixels.max(axis=1) > pixels.min(axis=1)).tolist():
        if not any(_copies(some[channel], some[other]) for other in used):
            used.append(channel)
    return tuple(used)


def channels_with_signal(sample: Block) -> tuple[int, ...]:
    """The informative channels, less any that is only noise beside one that shows something.

    Such a channel resembles neither its own neighbouring pixels nor any other channel.
    """
    used = informative_channels(sample.pixels)
    pairs = np.zeros_like(sample.valid)
    pairs[..., :-1] = sample.valid[..., :-1] & sample.valid[..., 1:]
    if len(used) < 2 or len(at := thinned(np.flatnonzero(pairs), 2**15)) < 100:
        return used
    own, beside = (sample.flat.take(at + step, axis=1)[list(used)] for step in (0, 1))
    with np.errstate(invalid="ignore", divide="ignore"):
        alike = np.abs(np.corrcoef(own, beside)[: len(used)]) * len(at) ** 0.5
    np.fill_diagonal(alike, 0)
    if not (alike[:, len(used) :].diagonal() > 4 * CHANCE).any():
        return used
    return tuple(c for c, row in zip(used, alike, strict=True) if not (row < CHANCE).all())


def grey_channel(sample: Block) -> tuple[int] | None:
    """Green alone, if this is a grey picture with coloured marks on it."""
    marked = len(informative_channels(sample.pixels)) > 1 if sample.valid.any() else False
    return (1,) if marked and grey_tolerance(sample, ALL_BUT_OVERLAYS) else None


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

"""Choose the informative channels, and the bounds beyond which a pixel is hot or dead."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import ceil

import numpy as np

from ..data.block import Block
from ..data.decision import Decision
from ..data.spread import thinned
from ..engine.running import in_parallel
from ..engine.tiles import PIXELS_A_JOB
from ..mixture.estimator import check_variety
from ..model.channels import Channels
from .overlay import grey_tolerance


@dataclass(frozen=True)
class ChannelChoiceTuning:
    """The tuned values of the choice of channels."""

    significance: float = 4.0
    """A correlation of fewer standard errors than this may be chance."""
    duplicate_fraction: float = 0.98
    """Channels that are equal at this fraction of pixels are copies. That allows for coloured
    lettering on grey that is stored as RGB."""
    grey_fraction: float = 0.85
    """If this fraction of a colour image's detail is grey, the rest is a scanner's overlay."""


TUNING = ChannelChoiceTuning()


def choose_channels(
    sample: Block, classes: int, wanted: Sequence[int] | None = None
) -> tuple[Channels, Block]:
    """Choose the channels to analyse, and the plausible range of each.

    Parameters
    ----------
    sample : Block
    classes : int
        A ValueError is raised if there are fewer distinct values than this.
    wanted : sequence of int, optional
        The channels to use. By default, all that have signal.

    Returns
    -------
    channels : Channels
    block : Block
        The sample in those channels, with hot and dead pixels marked invalid.
    """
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
    low, high = np.array(
        [_plausible_bounds(sample.values[c], sample.valid, pixels[c]) for c in used]
    ).T
    # float32 has seven digits: spend them on the differences, where those are small.
    offset = np.where(np.abs(low) > 30 * (high - low), low, 0.0)
    channels = Channels(len(pixels), used, offset, low, high)
    block = channels(without_faulty_pixels(channels, sample))
    try:
        check_variety(block.pixels, classes, "image")
    except ValueError:
        # What looked like faults, or like a copy, is all the variety that there is.
        used = tuple(wanted or np.flatnonzero(np.ptp(pixels, axis=1) > 0).tolist())
        check_variety(pixels[list(used)], classes, "image")
        low, high = pixels[list(used)].min(axis=1), pixels[list(used)].max(axis=1)
        channels = Channels(
            len(pixels), used, np.zeros(len(used)), low.astype(float), high.astype(float)
        )
        block = channels(sample)
    return channels, block


def without_faulty_pixels(channels: Channels, block: Block) -> Block:
    """Mark invalid the hot and dead pixels: those beyond the bounds of any channel."""
    return replace(block, valid=block.valid & ~channels.beyond(block).any(axis=0))


def channel_decision(
    channels: Channels, wanted: Sequence[int] | None, first_stain: bool = False
) -> Decision:
    """Record which channels are used, and why."""
    if wanted is not None:
        return Decision.given("channels", list(channels.used))
    if first_stain:
        return Decision([0], "Of separated stains, the first is taken to mark nuclei.", "channels")
    if len(channels.used) == channels.count:
        return Decision(list(channels.used), "Every channel says something.", "channels")
    return Decision(
        list(channels.used), "The others are constant, repeat these, or are only noise.", "channels"
    )


def informative_channels(pixels: np.ndarray) -> tuple[int, ...]:
    """The channels of pixels (C, N) that are neither constant nor a copy of an earlier one."""
    subsample, used = thinned(pixels), list[int]()
    for channel in np.flatnonzero(pixels.max(axis=1) > pixels.min(axis=1)).tolist():
        if not any(_are_copies(subsample[channel], subsample[other]) for other in used):
            used.append(channel)
    return tuple(used)


def channels_with_signal(sample: Block) -> tuple[int, ...]:
    """The informative channels, without those of pure noise if another channel has structure.

    A channel is pure noise if it correlates neither with its neighbouring pixels nor with any other
    channel.
    """
    used = informative_channels(sample.pixels)
    pairs = np.zeros_like(sample.valid)
    pairs[..., :-1] = sample.valid[..., :-1] & sample.valid[..., 1:]
    if len(used) < 2 or len(indices := thinned(np.flatnonzero(pairs), 2**15)) < 100:
        return used
    centres, neighbours = (sample.flat.take(indices + step, axis=1)[list(used)] for step in (0, 1))
    with np.errstate(invalid="ignore", divide="ignore"):
        z_scores = np.abs(np.corrcoef(centres, neighbours)[: len(used)]) * len(indices) ** 0.5
    np.fill_diagonal(z_scores, 0)
    if not (z_scores[:, len(used) :].diagonal() > 4 * TUNING.significance).any():
        return used
    return tuple(
        c for c, row in zip(used, z_scores, strict=True) if not (row < TUNING.significance).all()
    )


def grey_channel(sample: Block) -> tuple[int] | None:
    """Return the green channel's index if an RGB sample is grey with a coloured overlay."""
    has_colour = len(informative_channels(sample.pixels)) > 1 if sample.valid.any() else False
    return (1,) if has_colour and grey_tolerance(sample, TUNING.grey_fraction) else None


def _are_copies(first: np.ndarray, second: np.ndarray) -> bool:
    # Two sparse channels agree on their empty background, and are not copies for that.
    nonzero = (first > first.min()) | (second > second.min())
    return bool(
        nonzero.any() and np.mean(first[nonzero] == second[nonzero]) >= TUNING.duplicate_fraction
    )


def _plausible_bounds(
    values: np.ndarray, valid: np.ndarray, pixels: np.ndarray
) -> tuple[float, float]:
    """The bounds beyond which a pixel of one channel (T, Z, Y, X) is hot or dead.

    The range of 99% of the valid `pixels` (N,) is widened to include any value that a 2 x 2 group
    shares, as a small bright object does. The bounds lie that whole range further out on each side.
    """
    low, high = np.quantile(thinned(pixels, 2**14), [0.005, 0.995]).tolist()

    def of_groups(function: np.ufunc, array: np.ndarray) -> np.ndarray:
        pairs = function(array[..., :-1, :], array[..., 1:, :])
        return function(pairs[..., :-1], pairs[..., 1:])

    def shared_range(frames: slice) -> tuple[float, float]:
        whole = True if valid[frames].all() else of_groups(np.logical_and, valid[frames])
        return (
            float(of_groups(np.maximum, values[frames]).min(initial=low, where=whole)),
            float(of_groups(np.minimum, values[frames]).max(initial=high, where=whole)),
        )

    step = ceil(PIXELS_A_JOB / valid[0].size)
    ranges = in_parallel(shared_range, [slice(t, t + step) for t in range(0, len(valid), step)])
    low, high = min(ends[0] for ends in ranges), max(ends[1] for ends in ranges)
    if low == high:
        low, high = float(pixels.min()), float(pixels.max())
    return 2 * low - high, 2 * high - low

"""Detect overlays on a grey image: Doppler colour, calipers and a scanner's lettering."""

from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from ..data.block import Block

MIN_LINE_LENGTH = 5
"""A drawn line has at least this many equal pixels in a row."""


@dataclass(frozen=True)
class OverlayTuning:
    """The tuned values of the detection of colour. Differences are fractions of the range."""

    max_tint: float = 0.06
    """Lossy compression makes a grey pixel's channels differ by less than this."""
    exact_tint: float = 0.01
    """A pixel whose channels differ by no more than this is certainly grey."""
    grey_fraction: float = 0.3
    """An image is grey if this fraction of its pixels that are not black are certainly grey."""


TUNING = OverlayTuning()


def grey_tolerance(sample: Block, fraction: float | None = None) -> float | None:
    """Return how far a grey pixel's channels may differ, or None unless the sample is grey RGB(A).

    The tolerance is in image units. `fraction` overrides the fraction of pixels that must be grey.
    """
    if len(sample.values) not in (3, 4):
        return None
    # A scanner's flat coloured banner may be larger than the tissue, so flat pixels are ignored.
    varied = sample.valid & (sample.values != np.roll(sample.values, 1, axis=-1)).any(axis=0)
    if not varied.any():
        return None
    pixels = sample.flat[:, np.flatnonzero(varied)[:: 1 + int(varied.sum()) // 2**15]]
    if len(pixels) == 4 and np.mean(pixels[3] == np.median(pixels[3])) < TUNING.grey_fraction:
        return None
    darkest, brightest = pixels[:3].min(axis=0), pixels[:3].max(axis=0)
    low, high = np.quantile(brightest, [0.001, 0.999]).tolist()
    not_black = brightest >= low + TUNING.max_tint * (high - low)
    grey = np.mean((brightest - darkest)[not_black] <= TUNING.exact_tint * (high - low)) >= (
        fraction or TUNING.grey_fraction
    )
    return TUNING.max_tint * (high - low) if grey else None


def as_grey(block: Block, tolerance: float) -> Block:
    """Set every channel to the grey level, and mark the coloured pixels invalid."""
    darkest, brightest = block.values[:3].min(axis=0), block.values[:3].max(axis=0)
    tint = brightest - darkest
    values = np.broadcast_to(darkest + tint / 2, block.values.shape)
    return replace(block, values=values, valid=block.valid & (tint <= tolerance))


def drawn_lines(values: np.ndarray, faintest: float) -> np.ndarray:
    """Return a mask of the horizontal and vertical lines that were drawn on `values` (..., Y, X).

    A line is a run of equal pixels that exceed twice a neighbour across it by `faintest`, where
    black is 0. Speckle has no such runs, and where it saturates it falls away gradually.
    """
    drawn = np.zeros(values.shape, bool)
    for plane, marks in ((values, drawn), (values.swapaxes(-1, -2), drawn.swapaxes(-1, -2))):
        same = plane[..., 1:] == plane[..., :-1]
        count = max(plane.shape[-1] - MIN_LINE_LENGTH + 1, 0)
        runs = reduce(
            np.logical_and, (same[..., i : i + count] for i in range(MIN_LINE_LENGTH - 1))
        )
        if not runs.any():
            continue
        middle = plane[..., MIN_LINE_LENGTH // 2 : MIN_LINE_LENGTH // 2 + count]
        limit = 2 * middle + faintest
        steep = np.zeros_like(runs)
        steep[..., 1:, :] = middle[..., 1:, :] > limit[..., :-1, :]
        steep[..., :-1, :] |= middle[..., :-1, :] > limit[..., 1:, :]
        runs &= steep
        for start in range(MIN_LINE_LENGTH):
            marks[..., start : start + count] |= runs
    return drawn

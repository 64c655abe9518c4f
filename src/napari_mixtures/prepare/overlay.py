"""What is drawn over a grey image: Doppler flow, calipers, a scanner's lettering."""

from dataclasses import replace
from functools import reduce

import numpy as np

from ..data.block import Block

TINT = 0.06
"""Lossy compression parts a grey pixel's channels by less than this share of the image's range."""
GREY = 0.01
MOSTLY = 0.3
"""An image is grey if this share of its lit pixels have channels that agree to within `GREY`."""
MIN_LINE_LENGTH = 5
"""A drawn line has this many equal pixels in a row."""


def grey_tolerance(sample: Block, share: float = MOSTLY) -> float | None:
    """How far a grey pixel's channels may part, or None unless this `share` of RGB(A) is grey."""
    if len(sample.values) not in (3, 4):
        return None
    # A scanner's flat coloured banner may be larger than the tissue, so flat pixels have no say.
    varied = sample.valid & (sample.values != np.roll(sample.values, 1, axis=-1)).any(axis=0)
    if not varied.any():
        return None
    pixels = sample.flat[:, np.flatnonzero(varied)[:: 1 + int(varied.sum()) // 2**15]]
    if len(pixels) == 4 and np.mean(pixels[3] == np.median(pixels[3])) < MOSTLY:
        return None
    least, most = pixels[:3].min(axis=0), pixels[:3].max(axis=0)
    low, high = np.quantile(most, [0.001, 0.999]).tolist()
    lit = most >= low + TINT * (high - low)
    grey = np.mean((most - least)[lit] <= GREY * (high - low)) >= share
    return TINT * (high - low) if grey else None


def as_grey(block: Block, tolerance: float) -> Block:
    """Every channel set to the grey level, with the coloured pixels left out."""
    least, most = block.values[:3].min(axis=0), block.values[:3].max(axis=0)
    tint = most - least
    values = np.broadcast_to(least + tint / 2, block.values.shape)
    return replace(block, values=values, valid=block.valid & (tint <= tolerance))


def drawn_lines(values: np.ndarray, faintest: float) -> np.ndarray:
    """Where (..., Y, X) has drawn lines: runs of one value, twice as bright as a pixel beside them.

    Black is 0, and a line is at least `faintest`. Speckle has no such runs, and where it saturates
    it falls away gently.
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
        bar = 2 * middle + faintest
        steep = np.zeros_like(runs)
        steep[..., 1:, :] = middle[..., 1:, :] > bar[..., :-1, :]
        steep[..., :-1, :] |= middle[..., :-1, :] > bar[..., 1:, :]
        runs &= steep
        for start in range(MIN_LINE_LENGTH):
            marks[..., start : start + count] |= runs
    return drawn

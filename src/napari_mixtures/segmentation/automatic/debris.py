"""Pixels that should have no say in where the classes lie: specks of debris, and gaps."""

from dataclasses import replace

import numpy as np
from scipy import ndimage

from ...data.block import Block
from ...data.noise import Noise
from ...data.spread import thinned

TAILS = 0.02
"""The share of pixels at each end that is outside the bulk. Specks of debris cover under 1%."""
FENCE = 0.5
"""How far beyond the bulk debris lies, as a share of the bulk's range. That is 4 deviations from
the mean of Gaussian noise."""
GAPS = 0.05
"""A pile at the lowest value is gaps up to this share of the pixels. A larger one is a class."""
CORES = 0.6
"""The share of the brightest class that must surround debris, for that to be the class's own core.
The skirts of sparse nuclei all do, and most nuclei beside real debris do not."""


def without_gaps(block: Block) -> Block:
    """The block without a small pile at a channel's lowest value, such as zeros in a mask."""
    valid = block.valid.copy()
    for plane, some in zip(block.values, thinned(block.pixels), strict=True):
        for gap in (some.min(), 0):  # Interpolation can leave some values below the zeros.
            valid &= plane != gap if np.mean(some <= gap) < GAPS else True
    return replace(block, valid=valid)


def without_debris(block: Block, noise: Noise, tails: float = TAILS) -> tuple[Block, float]:
    """The block without gaps and debris, and the share of its pixels that is debris.

    Debris lies far beyond all but the `tails` in some channel, on the scale of the `noise`.
    """
    valid, near = without_gaps(block).valid, block.valid.copy()
    for plane, some in zip(block.values, thinned(block.pixels), strict=True):
        ends = np.quantile(noise.levelled(some), [tails, 1 - tails])
        least, most = noise.unlevelled(ends + np.array([-FENCE, FENCE]) * np.ptp(ends))
        near &= (plane >= least) & (plane <= most) if np.ptp(ends) else True
    share = np.count_nonzero(valid & ~near) / (np.count_nonzero(valid) or 1)
    return replace(block, valid=valid & near if (valid & near).any() else block.valid), float(share)


def are_cores(debris: np.ndarray, brightest: np.ndarray) -> bool:
    """Whether what passed for `debris` is the middle of objects whose skirts are the `brightest`
    class. That is so where objects cover too little to be in the bulk. Both are (T, Z, Y, X)."""
    if debris.sum() < brightest.sum() / 20:  # Specks on a large region are joined to it too.
        return False
    pieces = ndimage.label((debris | brightest).reshape(-1, debris.shape[-1]))[0].ravel()
    return bool(np.isin(pieces[brightest.ravel()], pieces[debris.ravel()]).mean() > CORES)

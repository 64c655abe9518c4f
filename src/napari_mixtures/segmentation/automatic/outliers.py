"""Find pixels that should not move the classes: outliers such as debris, and unfilled gaps.

References
----------
.. [1] Tukey (1977). Exploratory Data Analysis. The fences here are his, with wider quantiles.
"""

from dataclasses import dataclass, replace

import numpy as np

from ...data.block import Block
from ...data.noise import Noise
from ...data.spread import thinned


@dataclass(frozen=True)
class OutlierTuning:
    """The limits beyond which a pixel is an outlier or a gap."""

    tail: float = 0.02
    """The fraction of pixels at each end that does not set the fences. Debris covers under 1%."""
    fence: float = 0.5
    """How far beyond the remaining pixels a fence lies, as a fraction of their range. For Gaussian
    noise that is 4 standard deviations from the mean."""
    max_gap_fraction: float = 0.05
    """Pixels at the minimum value are gaps up to this fraction. More of them are a class."""


TUNING = OutlierTuning()


def without_gaps(block: Block) -> Block:
    """Mark invalid a small spike at 0 or at a channel's minimum, such as zeros inside a mask."""
    valid = block.valid.copy()
    for channel, values in zip(block.values, thinned(block.pixels), strict=True):
        for gap_value in (values.min(), 0):  # Interpolation can leave values below the zeros.
            if np.mean(values <= gap_value) < TUNING.max_gap_fraction:
                valid &= channel != gap_value
    return replace(block, valid=valid)


def without_outliers(block: Block, noise: Noise) -> tuple[Block, bool]:
    """Mark invalid the gaps, and the pixels that are beyond a fence in any channel.

    The fences are set after the variance-stabilising transform of the `noise`.

    Returns
    -------
    inliers : Block
        It is the whole block if no pixel would remain.
    has_outliers : bool
        Whether any pixel but a gap is beyond a fence.
    """
    valid = without_gaps(block).valid
    inside = block.valid.copy()
    for channel, values in zip(block.values, thinned(block.pixels), strict=True):
        low, high = np.quantile(noise.stabilise_variance(values), [TUNING.tail, 1 - TUNING.tail])
        if margin := TUNING.fence * (high - low):
            stabilised = noise.stabilise_variance(channel)
            inside &= (stabilised >= low - margin) & (stabilised <= high + margin)
    inliers = replace(block, valid=valid & inside) if (valid & inside).any() else block
    return inliers, bool((valid & ~inside).any())

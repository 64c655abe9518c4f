"""The contextual prior: neighbourhood means, mixing proportions from neighbours, and a vote."""

import numpy as np

from ..data.block import Block
from ..engine.kernels import Taps, box_taps, local_mean, reach, smooth
from ..mixture.density import Density
from ..mixture.families import Gaussian

STEPS = 3
"""Each of the three steps reaches one neighbour further."""
NEAR = 0.4
"""An axis has neighbours if its pixels are less than 1/NEAR times as long as the finest."""


def neighbourhood(ratios: np.ndarray) -> Taps:
    return box_taps((ratios > NEAR).astype(int).tolist())


def neighbourhood_means(block: Block) -> Block:
    return block.with_values(local_mean(block.values, block.valid, neighbourhood(block.ratios)))


def log_proportions(density: Density, means: Block) -> np.ndarray:
    """log π, (components, T, Z, Y, X): each Gaussian's density summed over the neighbourhood.

    Sums are carried beside the log of their scale, since the densities underflow at outliers.
    """
    gaussians = Gaussian(density.components.means, density.components.covariances)
    logs = gaussians.log_density(means.flat).reshape(-1, *means.valid.shape)
    scale = logs.max(axis=0)
    sums = np.exp(np.maximum(logs - scale, -40))
    scale[~means.valid] = np.finfo(scale.dtype).min / 2
    for axis in np.flatnonzero(reach(neighbourhood(means.ratios))) - 3:
        before, after = ((..., part, *[slice(None)] * (-1 - axis)) for part in np.s_[:-1, 1:])
        peak = scale.copy()
        np.maximum(peak[before], scale[after], out=peak[before])
        np.maximum(peak[after], scale[before], out=peak[after])
        total = sums * np.exp(np.maximum(scale - peak, -40))
        for here, there in ((before, after), (after, before)):
            total[here] += sums[there] * np.exp(np.maximum(scale[there] - peak[here], -40))
        sums, scale = total, peak
    return np.log(sums / sum(sums))


def vote(posteriors: np.ndarray, block: Block) -> np.ndarray:
    """A pixel whose neighbours all share another label takes it, and their mean posteriors."""
    window = neighbourhood(block.ratios)
    counting = (np.ones_like(window[0]), np.ones_like(window[1]), np.ones_like(window[2]))
    own = (
        posteriors.argmax(axis=0) == np.arange(len(posteriors))[:, None, None, None, None]
    ) & block.valid
    others = smooth(block.valid, counting) - 1
    outvoted = ((smooth(own, counting) == others) & ~own).any(axis=0) & (others > 1) & block.valid
    agreed = (smooth(posteriors, counting) - posteriors)[:, outvoted]
    posteriors[:, outvoted] = np.maximum(agreed, 0) / others[outvoted]
    return posteriors

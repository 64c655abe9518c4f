"""The contextual prior: mixing proportions from the neighbours' densities, and then a vote."""

from dataclasses import dataclass

import numpy as np

from ..data.block import Block
from ..engine.kernels import smooth, softmax
from ..features.neighbourhood import Neighbourhood
from ..mixture.density import Density
from ..mixture.families import Gaussian
from .base import Evidence, Prior, force


@dataclass(frozen=True)
class Contextual(Prior):
    name = "contextual"

    def halo(self, ratios: np.ndarray) -> np.ndarray:
        return 2 * Neighbourhood().halo(ratios)

    def __call__(self, evidence: Evidence, slices: slice) -> np.ndarray:
        means, density, forced = evidence.features(), evidence.mixture.density, evidence.forced
        joint = density.log_likelihoods(means.flat)
        joint += log_proportions(density, means).reshape(joint.shape)
        energy = force(evidence.mixture.by_class(joint).reshape(-1, *means.valid.shape), forced)
        voted = vote(softmax(energy, means.valid), means)
        if forced is not None:  # No vote overrules a stroke.
            voted = np.where(forced >= 0, softmax(energy, means.valid), voted)
        return voted[:, :, slices]


def log_proportions(density: Density, means: Block) -> np.ndarray:
    """log π, (components, T, Z, Y, X): each Gaussian's density summed over the neighbourhood.

    Sums are carried beside the log of their scale, since the densities underflow at outliers.
    """
    gaussians = Gaussian(density.components.means, density.components.covariances)
    logs = gaussians.log_density(means.flat).reshape(-1, *means.valid.shape)
    scale = logs.max(axis=0)
    sums = np.exp(np.maximum(logs - scale, -40))
    scale[~means.valid] = np.finfo(scale.dtype).min / 2
    for axis in np.flatnonzero(Neighbourhood().halo(means.ratios)) - 3:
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
    z, y, x = (np.ones(1 + n, np.float32) for n in Neighbourhood().halo(block.ratios))
    counting = (z, y, x)
    own = (
        posteriors.argmax(axis=0) == np.arange(len(posteriors))[:, None, None, None, None]
    ) & block.valid
    others = smooth(block.valid, counting) - 1
    outvoted = ((smooth(own, counting) == others) & ~own).any(axis=0) & (others > 1) & block.valid
    agreed = (smooth(posteriors, counting) - posteriors)[:, outvoted]
    posteriors[:, outvoted] = np.maximum(agreed, 0) / others[outvoted]
    return posteriors

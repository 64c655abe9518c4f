"""The spatial prior of the contextual Student-t mixture.

A pixel's mixing proportions are proportional to the components' Gaussian densities, summed over its
3 x 3 (x 3) neighbourhood. A final vote relabels isolated pixels.
"""

from dataclasses import dataclass

import numpy as np

from ..data.block import Block
from ..engine.kernels import smooth, softmax
from ..features.neighbourhood import Neighbourhood
from ..mixture.density import Density
from ..mixture.families import Gaussian
from .base import Evidence, Prior, clamp_labels


@dataclass(frozen=True)
class Contextual(Prior):
    """Per-pixel mixing proportions from the neighbours, followed by a unanimous vote."""

    name = "contextual"

    def halo(self, ratios: np.ndarray) -> np.ndarray:
        return 2 * Neighbourhood().halo(ratios)

    def __call__(self, evidence: Evidence, slices: slice) -> np.ndarray:
        means, density, fixed_labels = (
            evidence.features(),
            evidence.mixture.density,
            evidence.fixed_labels,
        )
        joint = density.log_likelihoods(means.flat)
        joint += log_proportions(density, means).reshape(joint.shape)
        energy = clamp_labels(
            evidence.mixture.by_class(joint).reshape(-1, *means.valid.shape), fixed_labels
        )
        voted = vote(softmax(energy, means.valid), means)
        if fixed_labels is not None:  # Painted pixels keep their class.
            voted = np.where(fixed_labels >= 0, softmax(energy, means.valid), voted)
        return voted[:, :, slices]


def log_proportions(density: Density, means: Block) -> np.ndarray:
    """Return the log mixing proportions, of shape (components, T, Z, Y, X).

    `means` holds each pixel's neighbourhood mean. Gaussian densities underflow at outliers, so the
    neighbourhood sums are accumulated as log-sum-exp, with the log scale kept apart.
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
    """Relabel each pixel whose valid neighbours all agree on another class.

    Such a pixel gets the mean of its neighbours' posteriors. `posteriors` (K, T, Z, Y, X) is
    changed in place and returned.
    """
    z, y, x = (np.ones(1 + radius, np.float32) for radius in Neighbourhood().halo(block.ratios))
    box = (z, y, x)
    one_hot = (
        posteriors.argmax(axis=0) == np.arange(len(posteriors))[:, None, None, None, None]
    ) & block.valid
    neighbours = smooth(block.valid, box) - 1
    outvoted = (
        ((smooth(one_hot, box) == neighbours) & ~one_hot).any(axis=0)
        & (neighbours > 1)
        & block.valid
    )
    agreed = (smooth(posteriors, box) - posteriors)[:, outvoted]
    posteriors[:, outvoted] = np.maximum(agreed, 0) / neighbours[outvoted]
    return posteriors

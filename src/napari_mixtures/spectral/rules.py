"""Decision rules: how well the window around each pixel matches each material's signature.

Each takes a model with one Gaussian for each of K materials, a block of the image and a window, and
returns an array (K, T, Z, Y, X) that is 0 where the block is not valid.
"""

from math import log

import numpy as np
from scipy.special import expit, logit

from ..data.block import Block
from ..engine.kernels import Taps, box_taps, local_mean, softmax
from ..model import posteriors
from ..model.api import Model
from .signatures import PARAMETERS


def window_taps(window: int, ratios: np.ndarray) -> Taps:
    """A box of `window` pixels along the finest axis, and of equal physical size along the others.

    `ratios` is the finest spacing divided by the spacing along z, y and x.
    """
    return box_taps(np.rint(window // 2 * ratios).astype(int).tolist())


def distances(model: Model, block: Block, taps: Taps) -> np.ndarray:
    """Σ |Δμ| + |Δσ| over the bands, between each window and each material, in the image's units."""
    values, components = model.channels(block).values, model.density.components
    deviations = np.sqrt(np.diagonal(components.covariances, axis1=1, axis2=2))
    total = np.zeros((len(deviations), *block.valid.shape), np.float32)
    for (k, band), deviation in np.ndenumerate(deviations):
        # Standardising first keeps the variance precise in float32, for windows that match.
        z = (values[band] - float(components.means[k, band])) / float(deviation)
        mean, square = local_mean(np.stack([z, z * z]), block.valid, taps)
        spread = np.sqrt(np.maximum(square - mean * mean, 0))
        total[k] += float(deviation) * (np.abs(mean) + np.abs(spread - 1))
    return total * block.valid


def by_distance(model: Model, block: Block, taps: Taps) -> np.ndarray:
    """Memberships that go as the inverse square of the distance, and sum to 1."""
    distance = np.maximum(distances(model, block, taps), np.finfo(np.float32).tiny)
    weights = np.square(distance.min(axis=0) / distance)
    return weights / sum(weights) * block.valid


def by_likelihood(model: Model, block: Block, taps: Taps) -> np.ndarray:
    """The window's mean of each pixel's posteriors.

    Summing log-likelihoods instead would give every window that holds two materials to the material
    with the largest variance.
    """
    energy = posteriors.evidence(model, block).log_likelihoods()
    return np.minimum(local_mean(softmax(energy, block.valid), block.valid, taps), 1) * block.valid


def unknown_probability(model: Model, block: Block, taps: Taps) -> np.ndarray:
    """The probability (T, Z, Y, X) that a window shows none of the materials.

    An unknown material's pixels are taken to follow the nearest material's Gaussian, but with a
    wider spread. This is the contaminated normal model of Tukey (1960).
    """
    x, density, spread = model.channels(block).flat, model.density, PARAMETERS.unknown_spread
    peaks = density.log_densities(density.components.means.T).diagonal().astype(np.float32)
    half_squares = (peaks[:, None] - density.log_densities(x)).min(axis=0).astype(np.float32)
    volume, prior = len(x) * log(spread), float(logit(PARAMETERS.unknown_share))
    # The cap keeps a hot pixel from deciding for its whole window.
    log_ratios = np.minimum(half_squares * (1 - spread**-2) - volume, volume - prior)
    mean = local_mean(log_ratios.reshape(1, *block.valid.shape), block.valid, taps)[0]
    return expit(PARAMETERS.independent_pixels * mean + prior) * block.valid


RULES = {"likelihood": by_likelihood, "manhattan": by_distance}

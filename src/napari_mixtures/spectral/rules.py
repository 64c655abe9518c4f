"""How well the window around each pixel matches each material's signature."""

import numpy as np

from ..data.block import Block
from ..engine.kernels import Taps, box_taps, local_mean, softmax
from ..model import posteriors
from ..model.api import Model


def window_taps(window: int, ratios: np.ndarray) -> Taps:
    """A box that is `window` pixels across along the finest axis, and as long along the others."""
    return box_taps(np.rint(window // 2 * ratios).astype(int).tolist())


def distances(model: Model, block: Block, taps: Taps) -> np.ndarray:
    """Σ |Δμ| + |Δσ| over the bands, between each window and each material: (K, T, Z, Y, X)."""
    values, components = model.channels(block).values, model.density.components
    deviations = np.sqrt(np.diagonal(components.covariances, axis1=1, axis2=2))
    total = np.zeros((len(deviations), *block.valid.shape), np.float32)
    for (k, band), deviation in np.ndenumerate(deviations):
        # In the material's own terms, float32 has digits left for the variance where it matters.
        z = (values[band] - float(components.means[k, band])) / float(deviation)
        mean, square = local_mean(np.stack([z, z * z]), block.valid, taps)
        spread = np.sqrt(np.maximum(square - mean * mean, 0))
        total[k] += float(deviation) * (np.abs(mean) + np.abs(spread - 1))
    return total * block.valid


def by_distance(model: Model, block: Block, taps: Taps) -> np.ndarray:
    """Memberships that go as the inverse square of the distance, and sum to 1."""
    far = np.maximum(distances(model, block, taps), np.finfo(np.float32).tiny)
    near = np.square(far.min(axis=0) / far)
    return near / sum(near) * block.valid


def by_likelihood(model: Model, block: Block, taps: Taps) -> np.ndarray:
    """The window's mean of each pixel's posteriors.

    By the sum of log-likelihoods, the material with the widest spread would take every window that
    holds two others.
    """
    energy = posteriors.evidence(model, block).log_likelihoods()
    return np.minimum(local_mean(softmax(energy, block.valid), block.valid, taps), 1) * block.valid


RULES = {"likelihood": by_likelihood, "manhattan": by_distance}

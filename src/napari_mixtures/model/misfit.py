"""How far an image has drifted from a model.

A class may be commoner or rarer than it was, and that alone is no drift.
"""

from dataclasses import replace

import numpy as np

from ..data.block import Block
from ..data.spread import thinned
from ..mixture.density import Density, normalise
from ..mixture.goodness import ks_distance
from ..mixture.samples import Samples
from .api import Model
from .posteriors import compute_features, evidence

POOR = 0.1
"""A misfit above this moves the borders between classes."""
PIXELS, KS_POINTS = 4096, 128
RAREST = 0.02
"""A class with less of the image than this says little about the model."""
STRANGE = 2.0
"""A pixel is unlike a painted class if it is this many deviations from it in a typical feature."""


def unbounded_features(model: Model, block: Block, most: int = PIXELS) -> np.ndarray:
    """Some pixels (D, N) as the model's mixture sees them, but not held to its bounds."""
    unbounded = replace(model, channels=model.channels.unbounded())
    return thinned(compute_features(unbounded, block).pixels, most).astype(float)


def with_baseline_misfit(model: Model, x: np.ndarray) -> Model:
    """A new model with its `own_misfit`, from the features of what it was fitted to."""
    return replace(model, own_misfit=misfit(model, x))


def misfit(model: Model, x: np.ndarray) -> float:
    """How much worse a model describes these features than it did its own image's."""
    if not x.size:
        return 0.0
    distance = _strange_share(model, x) if model.added_features else _distance(model, x)
    return max(distance - model.own_misfit, 0.0)


def misfit_of_sample(model: Model, sample: Block) -> float:
    """The `misfit` of an image's sample, and for a model with experts what they add to it.

    They add the rise in their doubt, and any change in the classes' shares as far as there is
    doubt or drift to explain it.
    """
    drift = misfit(model, unbounded_features(model, sample))
    if not model.experts or not sample.valid.any():
        return drift
    shares, doubt = shares_and_doubt(
        thinned(evidence(model, sample).log_likelihoods()[:, sample.valid], 4 * PIXELS)
    )
    own = np.array(model.own_shares)
    change = np.mean(np.abs(shares - own) / (shares + own + RAREST))
    grown = max(doubt - model.own_doubt, 0)
    return float(1 - (1 - drift) * (1 - grown) * (1 - change * np.sqrt(max(doubt, drift))))


def shares_and_doubt(odds: np.ndarray) -> tuple[np.ndarray, float]:
    """From log-odds (K, N): each class's share, and 1 less the Dice overlap that is expected."""
    chances = normalise(odds.astype(float))[0]
    taken = chances.argmax(axis=0) == np.arange(len(odds))[:, None]
    sizes, rare = (chances + taken).sum(axis=1), RAREST * odds.shape[1] + 1e-9
    overlaps = (2 * (chances * taken).sum(axis=1) + rare) / (sizes + rare)
    return taken.sum(axis=1) / max(odds.shape[1], 1), float(1 - overlaps.mean())


def _distance(model: Model, x: np.ndarray) -> float:
    """The largest Kolmogorov-Smirnov distance, in any channel, from the best mix of components."""
    density = model.density
    chances, weights = normalise(density.log_likelihoods(x))[0], density.weights + 0.01
    for _ in range(20):
        weights = weights * (chances @ (1 / (weights @ chances))) / x.shape[1]
        weights = model.mixture.tie_weights(weights) + 1e-9
    distances = []
    for channel, values in enumerate(x):
        samples = Samples.of(values[None])
        alone = Density(density.components.marginal([channel]), weights, samples.clipping(False))
        distances.append(ks_distance(samples, alone, KS_POINTS))
    return max(distances)


def _strange_share(model: Model, x: np.ndarray) -> float:
    """Of the pixels that each class finds less likely than its components find their own rims."""
    strange = np.ones(x.shape[1], bool)
    for own in model.mixture.classes:
        steps = np.linalg.cholesky(own.components.covariances).sum(axis=2)
        rims = own.log_densities((own.components.means + STRANGE * steps).T).diagonal()
        weights = own.weights / own.weights.sum()
        strange &= own.log_mixture(x) < weights @ (rims + np.log(weights))
    return float(strange.mean())

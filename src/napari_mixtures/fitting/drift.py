"""How far an image has drifted from a model, and the gain that brings it back.

A class may be commoner or rarer than it was, and that is no drift.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ..mixture.density import Density, normalise
from ..mixture.goodness import ks_distance
from ..mixture.samples import Samples
from ..model import Model
from ..spatial.block import Block
from ..spatial.evidence import class_densities
from ..spatial.posteriors import described
from .intake import thinned

POOR, POOR_IF_PAINTED = 0.1, 0.2
"""A misfit above this moves the borders between classes. Strokes never cover all of an image's
values, so a painted model misfits even its own."""
STRANGE = 2.0
"""A pixel is unlike a painted class if it is this many deviations from it in a typical feature."""
MOST_GAIN = 16
WORTH_A_BACKGROUND = 0.05
"""The log-likelihood a pixel that must be gained before a drift is more than one of exposure."""

Drift = tuple[np.ndarray, np.ndarray]
"""Gains, and the shifts that follow them."""


def unbounded_features(model: Model, block: Block, most: int) -> np.ndarray:
    """Some pixels (D, N) as the model's mixture sees them, but not held to its bounds."""
    intake = model.intake
    unbounded = replace(
        intake, low=np.full_like(intake.low, -1e30), high=np.full_like(intake.high, 1e30)
    )
    return thinned(described(replace(model, intake=unbounded), block).pixels, most).astype(float)


def misfit(model: Model, sample: Block) -> float:
    """The largest Kolmogorov-Smirnov distance, in any channel, from the best mix of components.

    For classes that are told by their texture, it is the share of pixels that look like none.
    """
    if not sample.valid.any():
        return 0.0
    x, density = unbounded_features(model, sample, 2**14), model.density
    if model.intake.texture is not None:
        return _strange_share(model, x)
    likelihoods, weights = density.log_likelihoods(x), density.weights
    for _ in range(20):
        weights = normalise(likelihoods + np.log(weights + 1e-9)[:, None])[0].mean(axis=1)
    distances = []
    for channel, values in enumerate(x):
        samples = Samples.of(values[None])
        alone = Density(density.components.marginal([channel]), weights, samples.clipping(False))
        distances.append(ks_distance(samples, alone))
    return max(distances)


def fit_gain(model: Model, x: np.ndarray) -> tuple[float, float]:
    """The likeliest gain for a frame's `unbounded_features`, and the shift that follows it.

    Exposure multiplies everything, bleaching leaves the background as it was, and stray light
    only adds.
    """
    if not x.size or not np.ptp(x):
        return 1.0, 0.0
    if len(x) == 1:
        samples = Samples.of(x).binned(256)
        x, weights = samples.x, samples.weights / samples.weights.sum()
    else:
        x = thinned(x, 1024)
        weights = np.full(x.shape[1], 1 / x.shape[1])
    density, offset = model.density, model.intake.offset[:, None]
    log_weights = np.log((density.weights + 1 / len(density.weights)) / 2)[:, None]
    # Hot pixels must not steer it.
    least = density.log_densities(density.components.means.T.copy()).max() - 30
    channels, texture = x[: len(offset)] + offset, x[len(offset) :]

    def scores(gains: np.ndarray, shifts: np.ndarray) -> np.ndarray:
        levels = (channels[:, None] - shifts[:, None]) / gains[:, None] - offset[..., None]
        # The features of texture are square roots.
        trials = np.concatenate([levels, texture[:, None] / np.sqrt(gains)[:, None]])
        joint = density.log_densities(trials.reshape(len(x), -1)) + log_weights
        each = np.maximum(normalise(joint)[1], least).reshape(len(gains), -1) @ weights
        return each - (len(channels) + len(texture) / 2) * np.log(gains)

    def best(drift: Callable[[np.ndarray], Drift], price: float) -> tuple[float, float, float]:
        """Among the drifts at places from -1 to 1."""
        centre, reach = 0.0, 1.0
        for count in (57, 11, 11):
            places = centre + np.linspace(-reach, reach, count)
            gains, shifts = drift(places)
            found = scores(gains, shifts)
            at = found.argmax()
            centre, reach = places[at], places[1] - places[0]
        return float(found[at]) - price, float(gains[at]), float(shifts[at])

    means = model.means.mean(axis=1)
    middle = channels.mean(axis=0) @ weights - (means.min() + means.max()) / 2
    return max(
        best(lambda at: (MOST_GAIN**at, 0 * at), 0),
        best(lambda at: (MOST_GAIN**at, means.min() * (1 - MOST_GAIN**at)), WORTH_A_BACKGROUND),
        best(lambda at: (1**at, middle + np.ptp(means) * at), WORTH_A_BACKGROUND),
    )[1:]


def _strange_share(model: Model, x: np.ndarray) -> float:
    """Of the pixels that each class finds less likely than its components find their own rims."""
    strange = np.ones(x.shape[1], bool)
    for own in class_densities(model):
        steps = np.linalg.cholesky(own.components.covariances).sum(axis=2)
        rims = own.log_densities((own.components.means + STRANGE * steps).T).diagonal()
        weights = own.weights / own.weights.sum()
        strange &= own.log_mixture(x) < weights @ (rims + np.log(weights))
    return float(strange.mean())

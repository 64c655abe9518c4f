"""How far an image has drifted from a model, and the gain that brings it back.

A class may be commoner or rarer than it was, and that is no drift.
"""

from dataclasses import replace

import numpy as np

from ..mixture.density import Density, normalise
from ..mixture.goodness import ks_distance
from ..mixture.samples import Samples
from ..model import Model
from ..spatial import contextual
from ..spatial.block import Block
from ..spatial.evidence import features
from .intake import thinned

POOR, POOR_IF_PAINTED = 0.1, 0.2
"""A misfit above this moves the borders between classes. Strokes never cover all of an image's
values, so a painted model misfits even its own."""
MOST_GAIN = 16
WORTH_A_BACKGROUND = 0.05
"""The log-likelihood a pixel that must be gained before the darkest class is held still."""


def channel_values(model: Model, block: Block, most: int) -> np.ndarray:
    """Some pixels (D, N) in the image's units, averaged as the model's mixture sees them."""
    intake = model.intake
    unbounded = replace(
        intake, low=np.full_like(intake.low, -1e30), high=np.full_like(intake.high, 1e30)
    )
    values = features(replace(model, intake=unbounded), block)
    if model.prior.kind == "contextual" and model.prior.strength:
        values = contextual.neighbourhood_means(values)
    return thinned(values.pixels[: len(intake.used)], most) + intake.offset[:, None]


def misfit(model: Model, sample: Block) -> float:
    """The largest Kolmogorov-Smirnov distance, in any channel, from the best mix of components."""
    if not sample.valid.any():
        return 0.0
    x = channel_values(model, sample, 2**14) - model.intake.offset[:, None]
    density = _in_channels(model)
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
    """The likeliest gain for a frame's `channel_values`, and the value that it multiplies from.

    That is 0 for a change of exposure. Bleaching leaves the background as it was.
    """
    if not x.size or not np.ptp(x):
        return 1.0, 0.0
    if len(x) == 1:
        samples = Samples.of(x).binned(256)
        x, weights = samples.x, samples.weights / samples.weights.sum()
    else:
        x = thinned(x, 1024)
        weights = np.full(x.shape[1], 1 / x.shape[1])
    density, offset = _in_channels(model), model.intake.offset[:, None]
    log_weights = np.log((density.weights + 1 / len(density.weights)) / 2)[:, None]
    # Hot pixels must not steer it.
    least = density.log_densities(density.components.means.T.copy()).max() - 30

    def best(origin: float, price: float) -> tuple[float, float, float]:
        centre, reach = 0.0, np.log(MOST_GAIN)
        for count in (57, 11, 11):
            logs = centre + np.linspace(-reach, reach, count)
            trials = (x[:, None] - origin) * np.exp(-logs)[:, None] + origin - offset[..., None]
            joint = density.log_densities(trials.reshape(len(x), -1)) + log_weights
            scores = np.maximum(normalise(joint)[1], least).reshape(count, -1) @ weights
            scores -= len(x) * logs
            centre, reach = logs[scores.argmax()], logs[1] - logs[0]
        return float(scores.max()) - price, float(np.exp(centre)), origin

    background = float(model.means.mean(axis=1).min())
    return max(best(0.0, 0.0), best(background, WORTH_A_BACKGROUND))[1:]


def _in_channels(model: Model) -> Density:
    """The mixture in the channels alone, without any features of texture."""
    components = model.density.components.marginal(range(len(model.intake.used)))
    return replace(model.density, components=components)

"""The gain and shift that bring a frame back to a model.

Exposure multiplies everything, bleaching leaves the background as it was, and stray light only
adds. Each is searched for by likelihood, with the classes' shares fitted anew.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from ...data.spread import thinned
from ...mixture.density import TINY, normalise
from ...mixture.samples import Samples
from ...model.api import Model
from ...model.misfit import misfit

MOST_GAIN = 16
NOTICED, LIKELIER = 0.03, 0.005
"""A drift must take away this much misfit, or gain this much log-likelihood a pixel."""
WORTH_A_SHIFT = 0.05
"""The log-likelihood a pixel that must be gained before a drift is more than one of exposure."""
FAMILIAR = 0.03
"""Among drifts that fit alike, this price for each nat between their shares and the model's
decides."""
STRAY = 20
"""The log-odds against a hot pixel, or any other that belongs to no class."""
BINS, VECTORS, ROUNDS = 256, 512, 4

Drift = tuple[np.ndarray, np.ndarray]
"""Gains, and the shifts that follow them."""


def fit_gain(model: Model, x: np.ndarray) -> tuple[float, float]:
    """The gain for a frame's `unbounded_features`, and the shift that follows it."""
    if not x.size or not np.ptp(x, axis=1).any():
        return 1.0, 0.0
    frame, means = _Frame.of(model, x), model.means.mean(axis=1)
    level = (x[: len(model.channels.used)].mean(axis=1) + model.channels.offset).mean()
    middle = level - (means.min() + means.max()) / 2
    score, gain, shift = max(
        frame.best(lambda at: (MOST_GAIN**at, 0 * at), 0),
        frame.best(lambda at: (MOST_GAIN**at, means.min() * (1 - MOST_GAIN**at)), WORTH_A_SHIFT),
        frame.best(lambda at: (1**at, middle + np.ptp(means) * at), WORTH_A_SHIFT),
    )
    undone = _undone(model, x, (np.array([gain]), np.array([shift])))[:, 0]
    mended = misfit(model, x) - misfit(model, undone)
    # A model that fits its own image loosely can always gain a little, and a textured one a lot.
    likelier = score - frame.scores((np.ones(1), np.zeros(1)))[0] > LIKELIER + model.own_misfit / 2
    evident = likelier and not model.added_features and mended > -NOTICED
    return (gain, shift) if evident or mended > NOTICED else (1.0, 0.0)


def _undone(model: Model, x: np.ndarray, drift: Drift) -> np.ndarray:
    """Features (D, N) as they were before each drift, (D, drifts, N)."""
    gains, shifts = (part[:, None] for part in drift)
    offset, channels = model.channels.offset[:, None, None], len(model.channels.used)
    levels = (x[:channels, None] + offset - shifts) / gains - offset
    return np.concatenate([levels, x[channels:, None] / gains**model.features.gain_power])


@dataclass(frozen=True, eq=False)
class _Frame:
    """A frame's features, and the log-density among them of a `stray` pixel."""

    model: Model
    samples: Samples
    clipped: tuple[bool, bool]
    stray: float

    @classmethod
    def of(cls, model: Model, x: np.ndarray) -> Self:
        samples = Samples.of(x if len(x) == 1 else thinned(x, VECTORS))
        ends = samples.clipping(model.density.components.positive)
        variances = np.diagonal(model.density.components.covariances, axis1=1, axis2=2)
        spans = np.ptp(np.quantile(x, [0.001, 0.999], axis=1), axis=0)
        stray = -np.log(np.maximum(spans, np.sqrt(variances.min(axis=0)))).sum() - STRAY
        clipped = ends.low is not None, ends.high is not None
        return cls(model, samples.binned(BINS) if len(x) == 1 else samples, clipped, stray)

    def best(self, drift: Callable[[np.ndarray], Drift], price: float) -> tuple[float, ...]:
        """The score, gain and shift of the best of the drifts at places from -1 to 1."""
        centre, reach = 0.0, 1.0
        for count in (85, 11, 11):
            places = np.clip(centre + np.linspace(-reach, reach, count), -1, 1)
            gains, shifts = drift(places)
            scores = self.scores((gains, shifts))
            at = scores.argmax()
            centre, reach = places[at], 2 * reach / (count - 1)
        return float(scores[at]) - price, float(gains[at]), float(shifts[at])

    def scores(self, drift: Drift) -> np.ndarray:
        """Each drift's mean log-likelihood, with the components' shares that suit it."""
        chances, scale = normalise(np.maximum(self._log_likelihoods(drift), self.stray))
        usual = self.model.density.weights[:, None] + 1e-9
        weights = self.samples.weights / self.samples.weights.sum()
        shares = np.tile(self.model.mixture.tie_weights(usual + 1 / len(usual)) / 2, len(scale))
        for _ in range(ROUNDS):
            mixed = np.einsum("kd,kdn->dn", shares, chances)
            shares = shares * np.einsum("kdn,dn->kd", chances, weights / mixed)
            shares = self.model.mixture.tie_weights(shares) + 1e-9
        scores = (np.log(np.einsum("kd,kdn->dn", shares, chances)) + scale) @ weights
        return scores - FAMILIAR * (shares * np.log(shares / usual)).sum(axis=0)

    def _log_likelihoods(self, drift: Drift) -> np.ndarray:
        """(K, drifts, N), as densities of the frame's own values."""
        density, x = self.model.density, _undone(self.model, self.samples.x, drift)
        logs = density.log_densities(x.reshape(len(x), -1)).reshape(-1, *x.shape[1:])
        added = self.model.added_features * (self.model.features.gain_power - 1)
        logs -= (len(x) + added) * np.log(drift[0])[:, None]
        if density.components.positive:
            logs[:, x[0] <= 0] = -np.inf
        half = self.samples.steps[0] / 2 / drift[0]
        if self.clipped[0]:
            logs[..., 0] = np.log(density.components.cdf(x[0, :, 0] + half) + TINY)
        if self.clipped[1]:
            logs[..., -1] = np.log(1 - density.components.cdf(x[0, :, -1] - half) + TINY)
        return logs

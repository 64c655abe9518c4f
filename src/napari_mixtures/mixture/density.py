"""A fitted mixture: components, their weights, and the ends at which samples are clipped."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from .families import Components
from .families.base import column, log_sum
from .samples import Clipping

TINY = 1e-300
ROUNDING = 2e-7
"""A clipped value is still known after float32 has rounded it by this share."""


@dataclass(frozen=True, eq=False)
class Density:
    """p(x) = Σ w_k f_k(x). Bayes' rule uses `priors`, where given, in place of the weights."""

    components: Components
    weights: np.ndarray
    clipping: Clipping = field(default_factory=Clipping)
    priors: np.ndarray | None = None

    @property
    def log_priors(self) -> np.ndarray:
        return np.log(np.maximum(self.weights if self.priors is None else self.priors, TINY))

    def log_densities(self, x: np.ndarray) -> np.ndarray:
        """log f_k(x), (K, N). In a positive family, 0 is read as a small value that was rounded."""
        if self.components.positive:
            small = max(self.clipping.step / 4, 1e-9 * self.components.means.min())
            x = np.where(x > 0, x, x.dtype.type(small))
        return self.components.log_density(x)

    def log_likelihoods(self, x: np.ndarray) -> np.ndarray:
        """As `log_densities`, but a clipped sample gets the probability of all that it may be."""
        likelihoods = self.log_densities(x)
        for where, end in self.clipped(x):
            tail = self._log_tails[end != self.clipping.low]
            np.copyto(likelihoods, tail, where=where, casting="same_kind")
        return likelihoods

    def clipped(self, x: np.ndarray) -> Iterator[tuple[np.ndarray, float]]:
        """For each end of the detector's range, which samples lie on it, and its value."""
        low, high = self.clipping.low, self.clipping.high
        if low is not None:
            yield x <= low + ROUNDING * abs(low), low
        if high is not None:
            yield x >= high - ROUNDING * abs(high), high

    def log_mixture(self, x: np.ndarray) -> np.ndarray:
        """The log of the `log_likelihoods`' mean under the priors, (N,)."""
        shares = self.log_priors - np.logaddexp.reduce(self.log_priors)
        if self.components.positive or (self.clipping.low, self.clipping.high) != (None, None):
            return log_sum(self.log_likelihoods(x) + column(shares, x))
        return self.components.log_mixture(x, shares)

    def posteriors(self, x: np.ndarray) -> np.ndarray:
        """Bayes' rule, (K, N)."""
        return normalise(self.log_likelihoods(x) + self.log_priors[:, None])[0]

    def cdf(self, values: np.ndarray) -> np.ndarray:
        return self.weights @ self.components.cdf(values)

    def take(self, index: np.ndarray) -> Self:
        priors = None if self.priors is None else self.priors[index]
        components = self.components.take(index)
        return replace(self, components=components, weights=self.weights[index], priors=priors)

    def by_rising_mean(self) -> Self:
        return self.take(np.argsort(self.components.means.mean(axis=1), kind="stable"))

    @cached_property
    def _log_tails(self) -> tuple[np.ndarray, np.ndarray]:
        low, high, step = self.clipping.low, self.clipping.high, self.clipping.step
        below, above = self.components.cdf(
            np.array([(low or 0) + step / 2, (high or 0) - step / 2])
        ).T
        return np.log(below + TINY)[:, None], np.log(1 - above + TINY)[:, None]


def normalise(log_joint: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Posteriors (K, N), written over `log_joint`, and the log of what they were divided by."""
    peak = log_joint.max(axis=0)
    log_joint -= peak
    # Stopping short of underflow keeps later products clear of slow subnormal numbers.
    posteriors = np.exp(np.maximum(log_joint, -80, out=log_joint), out=log_joint)
    total = posteriors.sum(axis=0)
    posteriors /= total
    return posteriors, peak + np.log(total)

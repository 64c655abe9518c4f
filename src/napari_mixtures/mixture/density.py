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
"""The floor of a probability whose logarithm is taken."""
ROUNDING = 2e-7
"""The relative error within which a value counts as clipped, since float32 rounds it."""


@dataclass(frozen=True, eq=False)
class Density:
    """The mixture p(x) = Σ w_k f_k(x). Its methods take samples of shape (D, N).

    Attributes
    ----------
    components : Components
        The K distributions f_k.
    weights : ndarray of shape (K,)
        The mixing proportions w_k.
    clipping : Clipping
        The ends of the detector's range, at which samples are censored.
    priors : ndarray of shape (K,), optional
        Used in place of the weights in Bayes' rule.
    """

    components: Components
    weights: np.ndarray
    clipping: Clipping = field(default_factory=Clipping)
    priors: np.ndarray | None = None

    @property
    def log_priors(self) -> np.ndarray:
        """The log of the priors, or of the weights if there are none, (K,)."""
        return np.log(np.maximum(self.weights if self.priors is None else self.priors, TINY))

    def log_densities(self, x: np.ndarray) -> np.ndarray:
        """log f_k(x), (K, N). In a positive family, 0 is read as a small value that was rounded."""
        if self.components.positive:
            small = max(self.clipping.step / 4, 1e-9 * self.components.means.min())
            x = np.where(x > 0, x, x.dtype.type(small))
        return self.components.log_density(x)

    def log_likelihoods(self, x: np.ndarray) -> np.ndarray:
        """As `log_densities`, but a clipped sample gets the log-probability of the whole tail."""
        likelihoods = self.log_densities(x)
        for where, end in self.clipped(x):
            tail = self._log_tails[end != self.clipping.low]
            np.copyto(likelihoods, tail, where=where, casting="same_kind")
        return likelihoods

    def clipped(self, x: np.ndarray) -> Iterator[tuple[np.ndarray, float]]:
        """For each clipped end, yield a mask of the samples that lie on it, and its value."""
        low, high = self.clipping.low, self.clipping.high
        if low is not None:
            yield x <= low + ROUNDING * abs(low), low
        if high is not None:
            yield x >= high - ROUNDING * abs(high), high

    def log_mixture(self, x: np.ndarray) -> np.ndarray:
        """log Σ prior_k · likelihood_k, (N,), with the priors scaled to sum to 1."""
        log_priors = self.log_priors - np.logaddexp.reduce(self.log_priors)
        if self.components.positive or (self.clipping.low, self.clipping.high) != (None, None):
            return log_sum(self.log_likelihoods(x) + column(log_priors, x))
        return self.components.log_mixture(x, log_priors)

    def posteriors(self, x: np.ndarray) -> np.ndarray:
        """Each component's posterior probability by Bayes' rule, (K, N)."""
        return normalise(self.log_likelihoods(x) + self.log_priors[:, None])[0]

    def cdf(self, values: np.ndarray) -> np.ndarray:
        """The mixture's cumulative distribution at one channel's values (N,)."""
        return self.weights @ self.components.cdf(values)

    def take(self, index: np.ndarray) -> Self:
        """The components at these indices. Their weights are not renormalised."""
        priors = None if self.priors is None else self.priors[index]
        components = self.components.take(index)
        return replace(self, components=components, weights=self.weights[index], priors=priors)

    def by_rising_mean(self) -> Self:
        """The same mixture, with its components sorted by their mean over the channels."""
        return self.take(np.argsort(self.components.means.mean(axis=1), kind="stable"))

    @cached_property
    def _log_tails(self) -> tuple[np.ndarray, np.ndarray]:
        """Each component's log-probability (K, 1) below the low end, and above the high end."""
        low, high, step = self.clipping.low, self.clipping.high, self.clipping.step
        below, above = self.components.cdf(
            np.array([(low or 0) + step / 2, (high or 0) - step / 2])
        ).T
        return np.log(below + TINY)[:, None], np.log(1 - above + TINY)[:, None]


def normalise(log_joint: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Turn log joint probabilities (K, N) into posteriors, in place.

    Returns the posteriors (K, N), and the log of their normaliser (N,), which is the log evidence.
    """
    peak = log_joint.max(axis=0)
    log_joint -= peak
    # Stopping short of underflow keeps later products clear of slow subnormal numbers.
    posteriors = np.exp(np.maximum(log_joint, -80, out=log_joint), out=log_joint)
    total = posteriors.sum(axis=0)
    posteriors /= total
    return posteriors, peak + np.log(total)

"""Goodness of fit of a mixture to one channel's samples."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import special

from .density import TINY, Density, normalise
from .em import Problem
from .samples import Samples

KL_BINS = 64
"""Bins of the histogram from which the Kullback-Leibler divergence is taken."""
KS_POINTS = 4096
"""With more different values, the CDFs are compared at this many: KS is then within 0.0005."""


@dataclass(frozen=True)
class Goodness:
    """The scores of one fitted mixture.

    Attributes
    ----------
    parameters : int
        The number of free parameters.
    kl, ks : float
        The Kullback-Leibler divergence in nats, and the Kolmogorov-Smirnov distance.
    log_likelihood : float
        The mean over the samples, in nats. It is the only score for which higher is better.
    aic, bic : float
        Akaike's and the Bayesian information criterion.
    """

    parameters: int
    kl: float
    ks: float
    log_likelihood: float
    aic: float
    bic: float

    @classmethod
    def of(cls, problem: Problem, density: Density) -> Self:
        """Score a density on the problem's samples."""
        samples = problem.samples
        count, total = samples.weights.sum(), log_likelihood(samples, density)
        free = density.components.free_parameters(problem.constraints) + len(density.weights) - 1
        return cls(
            free,
            kl_divergence(samples, density),
            ks_distance(samples, density),
            float(total / count),
            2 * free - 2 * total,
            float(free * np.log(count) - 2 * total),
        )


def quantile_edges(samples: Samples, bins: int) -> np.ndarray:
    """The inner edges of up to `bins` bins of equal weight. The two outer bins are unbounded.

    Such bins resolve a dark tissue as finely as a bright one. Edges lie halfway between recorded
    values, so that rounding to integers does not count as misfit.
    """
    values, below = samples.x[0], np.cumsum(samples.weights)
    last = np.searchsorted(below, below[-1] * np.arange(1, bins) / bins)
    last = np.unique(np.minimum(last, len(values) - 2))
    return (values[last] + values[last + 1]) / 2


def bin_probabilities(cdf: np.ndarray) -> np.ndarray:
    """Each bin's probability, from a CDF at the inner edges along the last axis."""
    return np.maximum(np.diff(cdf, prepend=0, append=1), TINY)


def kl_divergence(samples: Samples, density: Density, edges: np.ndarray | None = None) -> float:
    """Kullback-Leibler divergence of the histogram from the mixture, in nats."""
    edges = quantile_edges(samples, KL_BINS) if edges is None else edges
    counts = np.bincount(np.searchsorted(edges, samples.x[0]), samples.weights)
    return float(
        special.rel_entr(counts / counts.sum(), bin_probabilities(density.cdf(edges))).sum()
    )


def ks_distance(samples: Samples, density: Density, points: int = KS_POINTS) -> float:
    """The Kolmogorov-Smirnov distance, evaluated at about this many `points`.

    A recorded value stands for the whole interval that is rounded or clipped to it.
    """
    indices, clipping = samples.bin_starts(points), density.clipping
    frequencies = samples.weights / samples.weights.sum()
    values, empirical = samples.x[0, indices], np.cumsum(frequencies)[indices]
    cdf_below, cdf_above = (density.cdf(values + side * samples.steps[0] / 2) for side in (-1, 1))
    if clipping.low is not None:
        cdf_below[0] = 0
    if clipping.high is not None:
        cdf_above[-1] = 1
    return float(
        max(
            np.abs(cdf_above - empirical).max(),
            np.abs(cdf_below - empirical + frequencies[indices]).max(),
        )
    )


def log_likelihood(samples: Samples, density: Density) -> float:
    """The samples' total log-likelihood in nats, comparable between families."""
    joint = density.log_likelihoods(samples.x) + np.log(density.weights)[:, None]
    scores = normalise(joint)[1]
    if density.clipping.low != samples.clipping(positive=False).low:
        # Only the positive families give a stray 0 a probability, where the others give a density.
        scores[0] -= np.log(samples.steps[0])
    return float(scores @ samples.weights)

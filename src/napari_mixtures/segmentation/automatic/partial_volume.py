"""A partial-volume mixture for one channel, in which each class has several Gaussian components.

A class has one pure component, and shares mixed components with the classes next to it. The
darkest and brightest classes also have tail components, for the values beyond their levels.

References
----------
.. [1] Santago and Gage (1993). Quantification of MR brain images by mixture density and partial
   volume modeling. IEEE Transactions on Medical Imaging 12(3).
"""

from dataclasses import dataclass, replace

import numpy as np

from ...mixture.class_mixture import ClassMixture
from ...mixture.density import Density, normalise
from ...mixture.em import Problem
from ...mixture.families import Gaussian


@dataclass(frozen=True)
class PartialVolumeTuning:
    """The layout of the components, and the limits of their fit."""

    mixed_components: int = 6
    """Between each two classes. It is even, since a half-and-half one would belong to neither."""
    overlap: float = 0.5
    """The least standard deviation of a mixed or tail component, as a fraction of the range of
    values that it stands for. Adjacent components then sum to a smooth density."""
    min_weight: float = 1e-6
    """A mixed or tail component with less weight is dropped."""
    iterations: int = 60


TUNING = PartialVolumeTuning()


def fit_partial_volume(
    problem: Problem, levels: np.ndarray, cuts: np.ndarray
) -> tuple[Density, tuple[float, ...]]:
    """Fit the noise variance and the weights by EM, with the components' means held fixed.

    Parameters
    ----------
    problem : Problem
        Holds one channel's samples.
    levels : ndarray of shape (K,)
        The pure classes' means, in rising order.
    cuts : ndarray of shape (K - 1,)
        The thresholds between them.

    Returns
    -------
    density : Density
        Its `priors` are set so that Bayes' rule changes class at the `cuts`.
    positions : tuple of float
        For each component, its class's index, or for a mixed one a number between two indices.
    """
    positions, means, spreads, groups = _lay_out_components(problem.samples.x[0], levels, cuts)
    x, sample_weights = problem.samples.x, problem.samples.weights
    n_classes = len(levels)
    group_sizes = np.bincount(groups)
    weights = 1 / group_sizes[groups]
    weights[n_classes + (n_classes - 1) * TUNING.mixed_components :] /= 20  # The tails start small.
    noise_variance = np.diff(levels).min() ** 2 / 16
    for _ in range(TUNING.iterations):
        variances = np.maximum(noise_variance, problem.constraints.floor[0]) + spreads**2
        components = Gaussian(means[:, None], variances[:, None, None])
        density = Density(components, weights / weights.sum(), problem.clipping)
        posteriors = normalise(density.log_likelihoods(x) + density.log_priors[:, None])[0]
        counts = posteriors * sample_weights
        totals = counts.sum(axis=1)
        squares = np.vecdot(counts, np.square(x - means[:, None]))
        noise_variance *= np.sum(squares / variances**2) / np.sum(totals / variances)
        weights = (np.bincount(groups, totals) / group_sizes)[groups] + 1e-12 * sample_weights.sum()

    is_pure = np.arange(len(means)) < n_classes
    kept = np.flatnonzero((density.weights > TUNING.min_weight) | is_pure)
    density = density.take(kept)
    density = replace(density, weights=density.weights / density.weights.sum())
    owners = np.rint(positions[kept]).astype(int)
    log_joint = density.log_densities(cuts[None]) + density.log_priors[:, None]
    log_odds = np.diff(ClassMixture(density, tuple(owners)).by_class(log_joint), axis=0).diagonal()
    priors = density.weights * np.exp(-np.r_[0, np.cumsum(log_odds.clip(-5, 5))])[owners]
    return replace(density, priors=priors / priors.sum()), tuple(positions[kept].tolist())


def _lay_out_components(
    values: np.ndarray, levels: np.ndarray, cuts: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Place the pure components, then the mixed ones, then the tails, for sorted `values`.

    Returns each component's position among the classes, its mean, its standard deviation without
    noise, and the index of the group whose weight it shares.
    """
    n_classes = len(levels)
    gaps = np.diff(levels)
    fractions = np.arange(1, TUNING.mixed_components + 1) / (TUNING.mixed_components + 1)
    mixed = np.add.outer(np.arange(n_classes - 1), fractions).ravel()
    knots = np.insert(levels, np.arange(1, n_classes), cuts)
    mixed_means = np.interp(2 * mixed, np.arange(len(knots)), knots)
    below = _tail_means(levels[0], values[0], gaps[0])
    above = _tail_means(levels[-1], values[-1], gaps[-1])

    pure = np.arange(n_classes)
    positions = np.r_[pure, mixed, np.zeros(len(below)), np.full(len(above), n_classes - 1)]
    means = np.r_[levels, mixed_means, below, above]
    ranges = np.r_[
        np.zeros(n_classes),
        gaps.repeat(len(fractions)) * fractions[0],
        (levels[0] - below) / 2,
        (above - levels[-1]) / 2,
    ]
    tail_groups = 2 * n_classes - 1 + np.arange(len(below) + len(above))
    groups = np.r_[pure, n_classes + mixed.astype(int), tail_groups]
    return positions, means, TUNING.overlap * ranges, groups


def _tail_means(level: float, end: float, gap: float) -> np.ndarray:
    """Means from an outer class's `level` towards the values' `end`, at doubling distances."""
    distances = gap / 4 * 2.0 ** np.arange(12)
    return level + np.sign(end - level) * distances[distances < 1.5 * abs(end - level)]

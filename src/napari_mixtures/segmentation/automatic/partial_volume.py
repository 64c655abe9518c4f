"""Classes of several Gaussian components: the pure class, its blends with its neighbours, and for
the outer two whatever lies beyond them."""

from dataclasses import replace

import numpy as np

from ...mixture.class_mixture import ClassMixture
from ...mixture.density import Density, normalise
from ...mixture.em import Problem
from ...mixture.families import Gaussian

BLENDS = np.arange(1, 7) / 7
"""The next class's share in each blend. None is a half, which would belong to neither."""
OVERLAP = 0.5
"""A component that stands for a range of values has at least this share of it as its deviation."""
RAREST = 1e-6
"""A component with less weight is dropped."""
ROUNDS = 60


def blended(
    problem: Problem, levels: np.ndarray, cuts: np.ndarray
) -> tuple[Density, tuple[float, ...]]:
    """The mixture for one channel's samples, and each component's position among the classes.

    A pure class's position is its index, and a blend's lies between two. The means are fixed by the
    `levels` and the `cuts` between them. EM fits the noise and the weights, which a pair's blends
    share. The classes' priors then move Bayes' rule to those thresholds.
    """
    x, weights, count = problem.samples.x, problem.samples.weights, len(levels)
    inner = np.add.outer(np.arange(count - 1), BLENDS).ravel()
    knots = np.insert(levels, np.arange(1, count), cuts)
    below, above = (_beyond(levels[end], x[0, end], np.diff(levels)[end]) for end in (0, -1))
    positions = np.r_[np.arange(count), inner, 0 * below, 0 * above + count - 1]
    means = np.r_[levels, np.interp(2 * inner, np.arange(len(knots)), knots), below, above]
    gaps = np.diff(levels).repeat(len(BLENDS)) * BLENDS[0]
    spans = OVERLAP * np.r_[0 * levels, gaps, (levels[0] - below) / 2, (above - levels[-1]) / 2]
    outer = 2 * count + np.arange(len(below) + len(above))
    groups = np.unique(
        np.r_[np.arange(count), count + inner.astype(int), outer], return_inverse=True
    )[1]
    members, floor = np.bincount(groups), problem.constraints.floor[0]
    shares, noise = 1 / members[groups], np.diff(levels).min() ** 2 / 16
    shares[count + len(inner) :] /= 20
    for _ in range(ROUNDS):
        variances = np.maximum(noise, floor) + spans**2
        components = Gaussian(means[:, None], variances[:, None, None])
        density = Density(components, shares / shares.sum(), problem.clipping)
        counts = normalise(density.log_likelihoods(x) + density.log_priors[:, None])[0] * weights
        squares = np.vecdot(counts, np.square(x - means[:, None]))
        noise *= np.sum(squares / variances**2) / np.sum(counts.sum(axis=1) / variances)
        shares = (np.bincount(groups, counts.sum(axis=1)) / members)[groups] + 1e-12 * weights.sum()
    kept = np.flatnonzero((density.weights > RAREST) | (np.arange(len(means)) < count))
    density = density.take(kept)
    density = Density(density.components, density.weights / density.weights.sum(), density.clipping)
    owners = np.rint(positions[kept]).astype(int)
    joint = density.log_densities(cuts[None]) + density.log_priors[:, None]
    leads = np.diff(ClassMixture(density, tuple(owners)).by_class(joint), axis=0).diagonal()
    priors = density.weights * np.exp(-np.r_[0, np.cumsum(leads.clip(-5, 5))])[owners]
    return replace(density, priors=priors / priors.sum()), tuple(positions[kept].tolist())


def _beyond(level: float, end: float, gap: float) -> np.ndarray:
    """Means from an outer class's level towards the end of the values, each twice as far out."""
    steps = gap / 4 * 2.0 ** np.arange(12)
    return level + np.sign(end - level) * steps[steps < 1.5 * abs(end - level)]

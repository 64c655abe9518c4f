"""Partial-volume mixtures on a one-channel histogram, fitted without chance.

A pixel on a border is a blend of two classes, so between each pair of neighbouring classes lie
components whose means are tied to theirs (Santago and Gage 1993). All share one variance.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ..engine.jit import kernel
from .samples import Samples

BINS = 128
"""For up to eight classes. Finer bins change no level by a hundredth of the gap between two."""
BLENDS = 7
"""Components between two classes: enough that they overlap in an image with 6% of noise."""
ROUNDS, TOLERANCE = 300, 1e-7


@dataclass(frozen=True, eq=False)
class UniformHistogram:
    """Equal bins with these `centres`, and the `shares` of the samples in them."""

    centres: np.ndarray
    shares: np.ndarray

    @classmethod
    def of(cls, samples: Samples, classes: int) -> Self:
        """Each value is spread over its quantisation step, so that rounding leaves no comb."""
        values, below = samples.x[0], np.cumsum(samples.weights) / samples.weights.sum()
        bins = max(BINS, 16 * classes)
        half = min(samples.steps[0], np.ptp(values) / (4 * classes)) / 2.001 or 1.0
        edges = np.linspace(values[0] - half, values[-1] + half, bins + 1)
        corners = np.c_[values - half, values + half].ravel()
        shares = np.diff(np.interp(edges, corners, np.c_[np.r_[0, below[:-1]], below].ravel()))
        return cls((edges[1:] + edges[:-1]) / 2, shares)

    def tempered(self, power: float) -> "UniformHistogram":
        """With the shares raised to a power under 1, so that a class counts whatever its size."""
        return UniformHistogram(self.centres, self.shares**power / np.sum(self.shares**power))

    def quartiles(self, borders: np.ndarray) -> np.ndarray:
        """(3, classes), of the values between these rising borders."""
        half = (self.centres[1] - self.centres[0]) / 2
        edges = np.r_[self.centres - half, self.centres[-1] + half]
        below = np.r_[0, np.cumsum(self.shares + 1e-12)]
        ends = np.r_[0, np.interp(borders, edges, below), below[-1]]
        return np.interp(ends[:-1] + np.outer([0.25, 0.5, 0.75], np.diff(ends)), below, edges)

    def k_means(self, count: int) -> np.ndarray:
        """The rising means of the best k-means partition, by dynamic programming (Fisher 1958)."""
        x = self.centres - self.centres[0]
        sums = [np.r_[0, np.cumsum((self.shares + 1e-12) * x**power)] for power in range(3)]
        weight, total, squares = (one - one[:, None] for one in sums)
        cost = np.where(weight > 0, squares - total**2 / np.where(weight > 0, weight, 1), np.inf)
        best, starts = cost[0], []
        for _ in range(count - 1):
            options = best[:, None] + cost
            best = options.min(axis=0)
            starts.append(options.argmin(axis=0))
        cuts = [len(x)]
        for start in reversed(starts):
            cuts.insert(0, start[cuts[0]])
        return self.centres[0] + np.diff(sums[1][[0, *cuts]]) / np.diff(sums[0][[0, *cuts]])


@dataclass(frozen=True, eq=False)
class BlendFit:
    """The pure classes' rising `levels`, their `deviation`, and each round's log-likelihood."""

    levels: np.ndarray
    deviation: float
    trace: tuple[float, ...]

    @classmethod
    def of(cls, histogram: UniformHistogram, start: np.ndarray) -> Self:
        """EM from these levels. The blends of each pair of classes share one weight."""
        count, x = len(start), histogram.centres
        unit, pure = x[1] - x[0], np.eye(count)
        steps = np.arange(1, BLENDS + 1)[:, None] / (BLENDS + 1)
        mixes = [(1 - steps) * pure[k] + steps * pure[k + 1] for k in range(count - 1)]
        groups = np.r_[np.arange(count), count + np.arange(count - 1).repeat(BLENDS)]
        levels, variance, trace = _fit(
            histogram.shares, np.vstack([pure, *mixes]), groups, (start - x[0]) / unit
        )
        deviation = float(np.sqrt(variance) * unit)
        return cls(x[0] + unit * np.sort(levels), deviation, tuple((trace - np.log(unit)).tolist()))


@kernel
def _fit(
    shares: np.ndarray, mixes: np.ndarray, groups: np.ndarray, levels: np.ndarray
) -> tuple[np.ndarray, float, np.ndarray]:
    """In units of bins. Each row of `mixes` is a component's share of each class."""
    size, count = mixes.shape
    members, variance, score = np.zeros(groups.max() + 1), 0.25, -np.inf
    for group in groups:
        members[group] += 1
    weights, terms = np.full(len(members), 1 / len(members)), np.empty(size)
    for x, share in enumerate(shares):
        variance += share * np.min((x - levels) ** 2)
    trace = np.full(ROUNDS, np.nan)
    for done in range(ROUNDS):
        means = (mixes * levels).sum(axis=1)
        heights = (weights / members)[groups] / np.sqrt(2 * np.pi * variance)
        counts, totals, squares, before, score = np.zeros(size), np.zeros(size), 0.0, score, 0.0
        for x, share in enumerate(shares):
            density = 1e-300
            for k in range(size):
                distance = (x - means[k]) ** 2 / variance
                # Far out, a power stands in for the exponential, which would underflow.
                bell = np.exp(-distance / 2) if distance < 60 else 3e-10 / distance**2
                terms[k] = heights[k] * bell
                density += terms[k]
            score += share * np.log(density)
            for k in range(size):
                own = share * terms[k] / density
                counts[k] += own
                totals[k] += own * x
                squares += own * (x - means[k]) ** 2
        trace[done] = score
        if abs(score - before) < TOLERANCE:
            break
        # The least-squares problem for the levels is tridiagonal, and Gauss-Seidel solves it.
        for _ in range(3):
            for j in range(count):
                pull, stiffness = 0.0, 1e-12
                for k in range(size):
                    pull += mixes[k, j] * (totals[k] - counts[k] * means[k])
                    stiffness += mixes[k, j] ** 2 * counts[k]
                levels[j] += pull / stiffness
                means += mixes[:, j] * (pull / stiffness)
        variance, weights = max(squares, 0.25), np.zeros(len(members))
        for k in range(size):
            weights[groups[k]] += counts[k]
    return levels, variance, trace[: done + 1]

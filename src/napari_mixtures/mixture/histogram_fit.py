"""Deterministic fits to one channel's histogram: exact k-means, and a partial-volume mixture.

References
----------
.. [1] Fisher (1958). On grouping for maximum homogeneity.
.. [2] Santago and Gage (1993). Quantification of MR brain images by mixture density and partial
   volume modeling. IEEE Transactions on Medical Imaging 12(3).
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from ..engine.jit import kernel
from .samples import Samples


@dataclass(frozen=True)
class HistogramFitTuning:
    """The resolution and limits of a fit to a histogram."""

    min_bins: int = 128
    """It serves up to eight classes. Finer bins move no level by 1% of the gap between two."""
    mixed_components: int = 7
    """Between each two classes. So many overlap in an image with 6% of noise."""
    max_iterations: int = 300
    tolerance: float = 1e-7
    """In nats per sample."""


TUNING = HistogramFitTuning()


@dataclass(frozen=True, eq=False)
class UniformHistogram:
    """A histogram with equal bins: their `centres` (B,), and `frequencies` (B,) that sum to 1."""

    centres: np.ndarray
    frequencies: np.ndarray

    @classmethod
    def of(cls, samples: Samples, n_classes: int) -> Self:
        """Bin one channel's samples finely enough for `n_classes`.

        Each value is spread over its quantisation step, so that rounding leaves no empty bins.
        """
        values, cumulative = samples.x[0], np.cumsum(samples.weights) / samples.weights.sum()
        bins = max(TUNING.min_bins, 16 * n_classes)
        half_step = min(samples.steps[0], np.ptp(values) / (4 * n_classes)) / 2.001 or 1.0
        edges = np.linspace(values[0] - half_step, values[-1] + half_step, bins + 1)
        last = np.maximum(np.searchsorted(values, edges + half_step, "right") - 1, 0)
        above = np.clip((values[last] + half_step - edges) / (2 * half_step), 0, 1)
        below = cumulative[last] - above * samples.weights[last] / samples.weights.sum()
        frequencies = np.maximum(np.diff(below), 0)
        return cls((edges[1:] + edges[:-1]) / 2, frequencies)

    def tempered(self, power: float) -> "UniformHistogram":
        """Raise the frequencies to a `power` and renormalise. Below 1, small classes gain."""
        return UniformHistogram(
            self.centres, self.frequencies**power / np.sum(self.frequencies**power)
        )

    def quartiles(self, thresholds: np.ndarray) -> np.ndarray:
        """The three quartiles (3, K) of each class that the rising thresholds (K - 1,) delimit."""
        half_bin = (self.centres[1] - self.centres[0]) / 2
        edges = np.r_[self.centres - half_bin, self.centres[-1] + half_bin]
        cumulative = np.r_[0, np.cumsum(self.frequencies + 1e-12)]
        ends = np.r_[0, np.interp(thresholds, edges, cumulative), cumulative[-1]]
        return np.interp(ends[:-1] + np.outer([0.25, 0.5, 0.75], np.diff(ends)), cumulative, edges)

    def k_means(self, count: int) -> np.ndarray:
        """The rising means (count,) of the optimal k-means partition, by dynamic programming."""
        x = self.centres - self.centres[0]
        sums = [np.r_[0, np.cumsum((self.frequencies + 1e-12) * x**power)] for power in range(3)]
        weight, total, squares = (cumulative - cumulative[:, None] for cumulative in sums)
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
class PartialVolumeFit:
    """A Gaussian mixture of pure classes, and of pixels that mix two adjacent classes.

    The mixed components' means are evenly spaced between the pure ones, and all share a variance.

    Attributes
    ----------
    levels : ndarray of shape (K,)
        The pure classes' means, in rising order.
    deviation : float
        The shared standard deviation.
    trace : tuple of float
        The mean log-likelihood at each iteration.
    """

    levels: np.ndarray
    deviation: float
    trace: tuple[float, ...]

    @classmethod
    def of(cls, histogram: UniformHistogram, start: np.ndarray) -> Self:
        """Run EM from the levels `start` (K,). Each pair's mixed components share one weight."""
        count, x = len(start), histogram.centres
        bin_width, pure = x[1] - x[0], np.eye(count)
        n_mixed = TUNING.mixed_components
        steps = np.arange(1, n_mixed + 1)[:, None] / (n_mixed + 1)
        mixed = [(1 - steps) * pure[k] + steps * pure[k + 1] for k in range(count - 1)]
        groups = np.r_[np.arange(count), count + np.arange(count - 1).repeat(n_mixed)]
        levels, variance, trace = _fit_levels(
            histogram.frequencies,
            np.vstack([pure, *mixed]),
            groups,
            (start - x[0]) / bin_width,
            TUNING.max_iterations,
            TUNING.tolerance,
        )
        deviation = float(np.sqrt(variance) * bin_width)
        return cls(
            x[0] + bin_width * np.sort(levels),
            deviation,
            tuple((trace - np.log(bin_width)).tolist()),
        )


def _fit_levels(
    frequencies: np.ndarray,
    fractions: np.ndarray,
    groups: np.ndarray,
    levels: np.ndarray,
    max_iterations: int,
    tolerance: float,
) -> tuple[np.ndarray, float, np.ndarray]:
    """Run EM in units of bins, and return the levels, the variance and the trace.

    `fractions` (J, K) is how much of each class each component holds. Components with the same
    entry of `groups` (J,) share a weight. `levels` (K,) is the start, and is overwritten.
    """
    distances = np.subtract.outer(np.arange(len(frequencies)), levels) ** 2
    variance, trace = 0.25 + frequencies @ distances.min(axis=1), np.empty(max_iterations)
    sizes = np.bincount(groups)
    scratch = np.empty((5, len(groups)))
    scratch[0] = 1 / (len(sizes) * sizes[groups])
    variance, iterations = _iterate(
        frequencies, fractions, groups, levels, variance, tolerance, trace, scratch
    )
    return levels, variance, trace[:iterations]


@kernel
def _iterate(
    frequencies: np.ndarray,
    fractions: np.ndarray,
    groups: np.ndarray,
    levels: np.ndarray,
    variance: float,
    tolerance: float,
    trace: np.ndarray,
    scratch: np.ndarray,
) -> tuple[float, int]:
    """The loop of `_fit_levels`. It fills `trace`, and returns the variance and its iterations.

    The first row of `scratch` (5, J) holds the components' weights.
    """
    n_components, n_classes = fractions.shape
    weights, means, counts, totals, terms = (
        scratch[0],
        scratch[1],
        scratch[2],
        scratch[3],
        scratch[4],
    )
    score = -np.inf
    for iteration in range(len(trace)):
        for k in range(n_components):
            means[k] = counts[k] = totals[k] = 0.0
            for j in range(n_classes):
                means[k] += fractions[k, j] * levels[j]
        previous, score, squares, height = score, 0.0, 0.0, 1 / math.sqrt(2 * np.pi * variance)
        for x in range(len(frequencies)):
            density = 1e-300
            for k in range(n_components):
                distance = (x - means[k]) * (x - means[k]) / variance
                # Far out, a power stands in for the exponential, which would underflow.
                gaussian = math.exp(-distance / 2) if distance < 60 else 3e-10 / distance / distance
                terms[k] = weights[k] * height * gaussian
                density += terms[k]
            score += frequencies[x] * math.log(density)
            for k in range(n_components):
                responsibility = frequencies[x] * terms[k] / density
                counts[k] += responsibility
                totals[k] += responsibility * x
                squares += responsibility * (x - means[k]) * (x - means[k])
        trace[iteration] = score
        if abs(score - previous) < tolerance:
            return variance, iteration + 1
        # The least-squares problem for the levels is tridiagonal, and Gauss-Seidel solves it.
        for _ in range(3):
            for j in range(n_classes):
                gradient, curvature = 0.0, 1e-12
                for k in range(n_components):
                    gradient += fractions[k, j] * (totals[k] - counts[k] * means[k])
                    curvature += fractions[k, j] * fractions[k, j] * counts[k]
                levels[j] += gradient / curvature
                for k in range(n_components):
                    means[k] += fractions[k, j] * gradient / curvature
        variance = squares if squares > 0.25 else 0.25
        for k in range(n_components):
            shared, members = 0.0, 0
            for other in range(n_components):
                if groups[other] == groups[k]:
                    shared, members = shared + counts[other], members + 1
            weights[k] = shared / members
    return variance, len(trace)

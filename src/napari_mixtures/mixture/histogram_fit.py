"""Deterministic fits to one channel's histogram: exact k-means, and a partial-volume mixture.

References
----------
.. [1] Fisher (1958). On grouping for maximum homogeneity.
.. [2] Santago and Gage (1993). Quantification of MR brain images by mixture density and partial
   volume modeling. IEEE Transactions on Medical Imaging 12(3).
"""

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
        corners = np.c_[values - half_step, values + half_step].ravel()
        frequencies = np.diff(
            np.interp(edges, corners, np.c_[np.r_[0, cumulative[:-1]], cumulative].ravel())
        )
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


@kernel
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
    n_components, n_classes = fractions.shape
    group_sizes, variance, score = np.zeros(groups.max() + 1), 0.25, -np.inf
    for group in groups:
        group_sizes[group] += 1
    weights, terms = np.full(len(group_sizes), 1 / len(group_sizes)), np.empty(n_components)
    for x, frequency in enumerate(frequencies):
        variance += frequency * np.min((x - levels) ** 2)
    trace = np.full(max_iterations, np.nan)
    for iteration in range(max_iterations):
        means = (fractions * levels).sum(axis=1)
        heights = (weights / group_sizes)[groups] / np.sqrt(2 * np.pi * variance)
        counts, totals, squares, previous, score = (
            np.zeros(n_components),
            np.zeros(n_components),
            0.0,
            score,
            0.0,
        )
        for x, frequency in enumerate(frequencies):
            density = 1e-300
            for k in range(n_components):
                distance = (x - means[k]) ** 2 / variance
                # Far out, a power stands in for the exponential, which would underflow.
                gaussian = np.exp(-distance / 2) if distance < 60 else 3e-10 / distance**2
                terms[k] = heights[k] * gaussian
                density += terms[k]
            score += frequency * np.log(density)
            for k in range(n_components):
                responsibility = frequency * terms[k] / density
                counts[k] += responsibility
                totals[k] += responsibility * x
                squares += responsibility * (x - means[k]) ** 2
        trace[iteration] = score
        if abs(score - previous) < tolerance:
            break
        # The least-squares problem for the levels is tridiagonal, and Gauss-Seidel solves it.
        for _ in range(3):
            for j in range(n_classes):
                gradient, curvature = 0.0, 1e-12
                for k in range(n_components):
                    gradient += fractions[k, j] * (totals[k] - counts[k] * means[k])
                    curvature += fractions[k, j] ** 2 * counts[k]
                levels[j] += gradient / curvature
                means += fractions[:, j] * (gradient / curvature)
        variance, weights = max(squares, 0.25), np.zeros(len(group_sizes))
        for k in range(n_components):
            weights[groups[k]] += counts[k]
    return levels, variance, trace[: iteration + 1]

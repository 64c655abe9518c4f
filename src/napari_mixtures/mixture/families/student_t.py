"""Student's t: a Gaussian whose heavy tails let it ignore outliers."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import special

from ...engine.jit import kernel
from .base import Components, Constraints, column
from .gaussian import Gaussian, ellipsoids

FIRST_DOF = 8.0
DOF_RANGE = (0.5, 200.0)


@dataclass(frozen=True, eq=False)
class StudentT(Components):
    location: np.ndarray
    scatter: np.ndarray
    dof: np.ndarray

    name = "student_t"
    title = "Student-t"
    multivariate = True
    iterative = True

    @classmethod
    def estimate(
        cls, x: np.ndarray, weights: np.ndarray, constraints: Constraints, previous: Self | None
    ) -> Self:
        counts = weights.sum(axis=1)
        dof = np.full(len(weights), constraints.dof or FIRST_DOF)
        if previous is not None:
            distances = previous.ellipsoids.squared_distances(x)
            if constraints.dof is None:
                dof = _likelier_dof(previous.dof, distances, weights / counts[:, None], len(x))
            weights = weights * (dof[:, None] + len(x)) / (dof[:, None] + distances)
        return cls(*ellipsoids(x, weights, counts, constraints), dof)

    def log_density(self, x: np.ndarray) -> np.ndarray:
        density = self.ellipsoids.squared_distances(x)
        density /= column(self.dof, x)
        np.log1p(density, out=density)
        density *= column(-(self.dof + len(x)) / 2, x)
        density += column(_log_normaliser(self.dof, len(x)) - self.ellipsoids.log_volume, x)
        return density

    def log_mixture(self, x: np.ndarray, log_weights: np.ndarray) -> np.ndarray:
        """With one whole ν for all, as painted classes have, no term needs a log or an exp."""
        dof = float(self.dof[0])
        if (self.dof != dof).any() or not (dof.is_integer() and dof <= FIRST_DOF):
            return super().log_mixture(x, log_weights)
        power = (dof + len(x)) / 2
        heights = log_weights + _log_normaliser(self.dof, len(x)) - self.ellipsoids.log_volume
        starts = np.exp(np.minimum((heights.max() - heights) / power, 30)).astype(x.dtype)
        distances = self.ellipsoids.squared_distances(x)
        least, total = _power_sum(distances, starts, starts / x.dtype.type(dof), int(2 * power))
        return np.log(total) - power * np.log(least) + float(heights.max())

    def cdf(self, x: np.ndarray) -> np.ndarray:
        return special.stdtr(self.dof[:, None], (x - self.location) / np.sqrt(self.scatter[:, 0]))

    @property
    def means(self) -> np.ndarray:
        return self.location

    @property
    def covariances(self) -> np.ndarray:
        return self.scatter

    def free_parameters(self, constraints: Constraints) -> int:
        fitted_dofs = len(self.dof) if constraints.dof is None else 0
        return self.ellipsoids.free_parameters(constraints) + fitted_dofs

    @cached_property
    def ellipsoids(self) -> Gaussian:
        return Gaussian(self.location, self.scatter)


def _log_normaliser(dof: np.ndarray, channels: int) -> np.ndarray:
    gammas = special.gammaln((dof + channels) / 2) - special.gammaln(dof / 2)
    return gammas - channels / 2 * np.log(np.pi * dof)


def _likelier_dof(
    dof: np.ndarray, distances: np.ndarray, shares: np.ndarray, channels: int
) -> np.ndarray:
    """One Newton step in log ν on the likelihood itself, taken only where it gains.

    The usual update, through the latent scales, needs thousands of rounds on nearly Gaussian data.
    """

    def likelihood(nu: np.ndarray) -> np.ndarray:
        tails = np.vecdot(shares, np.log1p(distances / nu[:, None]))
        return _log_normaliser(nu, channels) - (nu + channels) / 2 * tails

    h = 0.01
    below, here, above = (likelihood(dof * np.exp(step)) for step in (-h, 0, h))
    curvature = np.maximum(2 * here - above - below, 1e-15)
    step = np.clip(h * (above - below) / (2 * curvature), -0.5, 0.5)
    moved = np.clip(dof * np.exp(step), *DOF_RANGE)
    return np.where(likelihood(moved) > here, moved, dof)


@kernel
def _power_sum(
    distances: np.ndarray, starts: np.ndarray, slopes: np.ndarray, halves: int
) -> tuple[np.ndarray, np.ndarray]:
    """The least t = start + slope · distance, and Σ (least / t)^(halves / 2), over components."""
    count, pixels = distances.shape
    f, run = distances.dtype.type, 1024
    least, total = np.full(pixels, np.inf, distances.dtype), np.zeros(pixels, distances.dtype)
    ratio, term = np.empty(run, distances.dtype), np.empty(run, distances.dtype)
    floor = f(1e-30 ** (2 / halves))  # keeps clear of slow subnormal numbers
    for at in range(0, pixels, run):
        low, out = least[at : at + run], total[at : at + run]
        for k in range(count):
            row, start, slope = distances[k, at : at + run], starts[k], slopes[k]
            for n in range(len(row)):
                t = row[n] = start + slope * row[n]
                low[n] = t if t < low[n] else low[n]
        for k in range(count):
            row = distances[k, at : at + run]
            for n in range(len(row)):
                r = low[n] / row[n]
                r = ratio[n] = r if r > floor else floor
                term[n] = np.sqrt(r) if halves % 2 else r
            for _ in range((halves - 1) // 2):
                for n in range(len(row)):
                    term[n] *= ratio[n]
            for n in range(len(row)):
                out[n] += term[n]
    return least, total

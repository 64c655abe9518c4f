"""Student's t family, whose heavy tails make a fit robust to outliers.

References
----------
.. [1] Peel and McLachlan (2000). Robust mixture modelling using the t distribution.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import special

from ...engine.jit import kernel
from .base import Components, Constraints, column
from .gaussian import Gaussian, weighted_covariances

INITIAL_DOF = 8.0
DOF_RANGE = (0.5, 200.0)
"""The bounds of a fitted ν. At the upper one the distribution is practically Gaussian."""


@dataclass(frozen=True, eq=False)
class StudentT(Components):
    """Multivariate t distributions.

    Attributes
    ----------
    location : ndarray of shape (K, D)
    scatter : ndarray of shape (K, D, D)
        These two are also given as `means` and `covariances`, which need not exist for a small ν.
    dof : ndarray of shape (K,)
        The degrees of freedom ν.
    """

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
        dof = np.full(len(weights), constraints.dof or INITIAL_DOF)
        if previous is not None:
            distances = previous._gaussian.squared_distances(x)
            if constraints.dof is None:
                dof = _update_dof(previous.dof, distances, weights / counts[:, None], len(x))
            weights = weights * (dof[:, None] + len(x)) / (dof[:, None] + distances)
        return cls(*weighted_covariances(x, weights, counts, constraints), dof)

    def log_density(self, x: np.ndarray) -> np.ndarray:
        density = self._gaussian.squared_distances(x)
        density /= column(self.dof, x)
        np.log1p(density, out=density)
        density *= column(-(self.dof + len(x)) / 2, x)
        density += column(
            _log_normaliser(self.dof, len(x)) - self._gaussian.half_log_determinant, x
        )
        return density

    def log_mixture(self, x: np.ndarray, log_weights: np.ndarray) -> np.ndarray:
        """log Σ w_k f_k(x), (N,). If all have one small integer ν, it avoids most logarithms."""
        dof = float(self.dof[0])
        if (self.dof != dof).any() or not (dof.is_integer() and dof <= INITIAL_DOF):
            return super().log_mixture(x, log_weights)
        power = (dof + len(x)) / 2
        log_peaks = (
            log_weights + _log_normaliser(self.dof, len(x)) - self._gaussian.half_log_determinant
        )
        starts = np.exp(np.minimum((log_peaks.max() - log_peaks) / power, 30)).astype(x.dtype)
        distances = self._gaussian.squared_distances(x)
        smallest, total = _power_sum(distances, starts, starts / x.dtype.type(dof), int(2 * power))
        return np.log(total) - power * np.log(smallest) + float(log_peaks.max())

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
        return self._gaussian.free_parameters(constraints) + fitted_dofs

    @cached_property
    def _gaussian(self) -> Gaussian:
        """Gaussians with the same locations and scatters, for Mahalanobis distances."""
        return Gaussian(self.location, self.scatter)


def _log_normaliser(dof: np.ndarray, channels: int) -> np.ndarray:
    gammas = special.gammaln((dof + channels) / 2) - special.gammaln(dof / 2)
    return gammas - channels / 2 * np.log(np.pi * dof)


def _update_dof(
    dof: np.ndarray, distances: np.ndarray, weights: np.ndarray, channels: int
) -> np.ndarray:
    """Take one Newton step in log ν (K,) on the likelihood, and keep it where that rises.

    `distances` (K, N) are squared Mahalanobis distances, and each row of `weights` (K, N) sums to
    1. The usual update, through the latent scales, needs thousands of iterations on Gaussian data.
    """

    def likelihood(nu: np.ndarray) -> np.ndarray:
        tails = np.vecdot(weights, np.log1p(distances / nu[:, None]))
        return _log_normaliser(nu, channels) - (nu + channels) / 2 * tails

    h = 0.01
    below, here, above = (likelihood(dof * np.exp(step)) for step in (-h, 0, h))
    curvature = np.maximum(2 * here - above - below, 1e-15)
    step = np.clip(h * (above - below) / (2 * curvature), -0.5, 0.5)
    moved = np.clip(dof * np.exp(step), *DOF_RANGE)
    return np.where(likelihood(moved) > here, moved, dof)


@kernel
def _power_sum(
    distances: np.ndarray, starts: np.ndarray, slopes: np.ndarray, twice_power: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the smallest t (N,) over the components, and Σ (smallest / t)^(twice_power / 2).

    Here t = start + slope · distance. `distances` (K, N) is overwritten.
    """
    count, pixels = distances.shape
    cast, chunk = distances.dtype.type, 1024
    smallest, total = np.full(pixels, np.inf, distances.dtype), np.zeros(pixels, distances.dtype)
    ratio, term = np.empty(chunk, distances.dtype), np.empty(chunk, distances.dtype)
    floor = cast(1e-30 ** (2 / twice_power))  # keeps clear of slow subnormal numbers
    for first in range(0, pixels, chunk):
        low, out = smallest[first : first + chunk], total[first : first + chunk]
        for k in range(count):
            row, start, slope = distances[k, first : first + chunk], starts[k], slopes[k]
            for n in range(len(row)):
                t = row[n] = start + slope * row[n]
                low[n] = t if t < low[n] else low[n]
        for k in range(count):
            row = distances[k, first : first + chunk]
            for n in range(len(row)):
                r = low[n] / row[n]
                r = ratio[n] = r if r > floor else floor
                term[n] = np.sqrt(r) if twice_power % 2 else r
            for _ in range((twice_power - 1) // 2):
                for n in range(len(row)):
                    term[n] *= ratio[n]
            for n in range(len(row)):
                out[n] += term[n]
    return smallest, total

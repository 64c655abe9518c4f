"""The Gaussian family, and the weighted covariances that Student's t also uses."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import special

from ...engine.jit import kernel
from .base import Components, Constraints, column


@dataclass(frozen=True, eq=False)
class Gaussian(Components):
    """Multivariate normal distributions, with `mean` (K, D) and `covariance` (K, D, D)."""

    mean: np.ndarray
    covariance: np.ndarray

    name = "gaussian"
    title = "Gaussian"
    multivariate = True

    @classmethod
    def estimate(
        cls, x: np.ndarray, weights: np.ndarray, constraints: Constraints, previous: Self | None
    ) -> Self:
        return cls(*weighted_covariances(x, weights, weights.sum(axis=1), constraints))

    def log_density(self, x: np.ndarray) -> np.ndarray:
        density = self.squared_distances(x)
        density *= -0.5
        density -= column(self.half_log_determinant + len(x) / 2 * np.log(2 * np.pi), x)
        return density

    def cdf(self, x: np.ndarray) -> np.ndarray:
        return special.ndtr((x - self.mean) / np.sqrt(self.covariance[:, 0]))

    @property
    def means(self) -> np.ndarray:
        return self.mean

    @property
    def covariances(self) -> np.ndarray:
        return self.covariance

    def free_parameters(self, constraints: Constraints) -> int:
        k, d = self.mean.shape
        triangle = d * (d + 1) // 2
        counts = {"full": k * triangle, "tied": triangle, "diag": k * d, "round": 1}
        return k * d + counts[constraints.covariance]

    def squared_distances(self, x: np.ndarray) -> np.ndarray:
        """Squared Mahalanobis distances, (K, N)."""
        if len(x) == 1:  # NumPy is as quick for one channel, and has nothing to compile.
            distances = x - self.mean.astype(x.dtype)
            distances *= self._whiteners[:, 0].astype(x.dtype)
            return np.square(distances, out=distances)
        return _squared_distances(
            np.require(x, requirements=("C", "W")),
            np.array(self.mean, x.dtype, order="C"),
            np.array(self._whiteners, x.dtype, order="C"),
        )

    @property
    def half_log_determinant(self) -> np.ndarray:
        """Half the log-determinant of each covariance, (K,)."""
        return -np.log(np.diagonal(self._whiteners, axis1=1, axis2=2)).sum(axis=1)

    @cached_property
    def _whiteners(self) -> np.ndarray:
        """The inverse of each covariance's Cholesky factor, (K, D, D)."""
        if self.mean.shape[1] == 1:
            return self.covariance**-0.5
        return np.linalg.inv(np.linalg.cholesky(self.covariance))


def weighted_covariances(
    x: np.ndarray, weights: np.ndarray, counts: np.ndarray, constraints: Constraints
) -> tuple[np.ndarray, np.ndarray]:
    """Return the weighted means (K, D) and constrained covariances (K, D, D) of x (D, N).

    The sums of squares under `weights` (K, N) are divided by `counts` (K,). For a Gaussian these
    are the sums of the weights; for Student's t they are the sums of the responsibilities.
    """
    means = np.vecdot(weights[:, None], x) / weights.sum(axis=1)[:, None]
    squares = np.empty((len(means), len(x), len(x)))
    if len(x) == 1:
        squares[:, 0, 0] = np.vecdot(weights, np.square(x - means))
    else:
        for k, (mean, weight) in enumerate(zip(means, weights, strict=True)):
            centred = x - mean[:, None]
            scaled = centred * weight
            # BLAS's matrix product is slow when it is very thin.
            squares[k] = np.vecdot(scaled[:, None], centred) if len(x) < 6 else scaled @ centred.T
    if constraints.covariance in ("tied", "round"):
        squares[:] = squares.sum(axis=0) / counts.sum()
    else:
        squares /= counts[:, None, None]
    floor, identity = constraints.floor, np.eye(len(x))
    if constraints.covariance == "round":
        squares[:] = identity * max(np.trace(squares[0]) / len(x), floor.min())
        return means, squares
    if constraints.covariance == "diag" or len(x) == 1:
        return means, np.maximum(squares, floor) * identity
    # Raising the eigenvalues, in units of the floor, is the likeliest fit that respects it.
    units = np.sqrt(np.outer(floor, floor))
    values, vectors = np.linalg.eigh(squares / units)
    raised = (vectors * np.maximum(values, 1)[:, None]) @ vectors.swapaxes(1, 2)
    return means, (raised + raised.swapaxes(1, 2)) / 2 * units


@kernel
def _squared_distances(x: np.ndarray, means: np.ndarray, whiteners: np.ndarray) -> np.ndarray:
    """‖W (x - μ)‖², (K, N), for lower-triangular W, in chunks that stay in the L1 cache."""
    channels, count = x.shape
    out = np.zeros((len(means), count), x.dtype)
    chunk = 512
    row = np.empty(chunk, x.dtype)
    for start in range(0, count, chunk):
        size = min(chunk, count - start)
        for k in range(len(means)):
            total = out[k, start : start + size]
            for i in range(channels):
                for n in range(size):
                    row[n] = 0
                for j in range(i + 1):
                    values, mean, weight = (
                        x[j, start : start + size],
                        means[k, j],
                        whiteners[k, i, j],
                    )
                    for n in range(size):
                        row[n] += weight * (values[n] - mean)
                for n in range(size):
                    total[n] += row[n] * row[n]
    return out

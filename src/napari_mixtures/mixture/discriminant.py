"""Mixture discriminant analysis: Gaussian components with one covariance, for many features.

The covariance is diagonal plus low rank, so it is small to store. Because it is shared, the
components' log-likelihoods differ by a linear function of the features.

References
----------
.. [1] Hastie and Tibshirani (1996). Discriminant analysis by Gaussian mixtures.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from ..data.fields import Matrix, Vector
from ..engine.jit import kernel


@dataclass(frozen=True, eq=False)
class Discriminant:
    """J Gaussian components whose covariance is diag(variances) + factors.T @ factors.

    Attributes
    ----------
    weights : ndarray of shape (J,)
    means : ndarray of shape (J, D)
    variances : ndarray of shape (D,)
    factors : ndarray of shape (R, D)
    """

    weights: Vector
    means: Matrix
    variances: Vector
    factors: Matrix

    def take(self, which: np.ndarray) -> Self:
        """The components at these indices."""
        return replace(self, weights=self.weights[which], means=self.means[which])

    def by_class(self, x: np.ndarray, owners: np.ndarray) -> np.ndarray:
        """Each class's log-likelihood (K, N) at x (D, N), up to a term that all classes share.

        `owners` (J,) is each component's class index. A class takes its best component's value.
        """
        slopes, intercepts = self._linear_map
        weights = _as_stored(self.weights)
        log_weights = np.log(weights / np.bincount(owners, weights)[owners])
        slopes, intercepts = (
            np.ascontiguousarray(a, "f") for a in (slopes, intercepts + log_weights)
        )
        return _class_maxima(np.require(x, np.float32, ("C", "W")), slopes, intercepts, owners)

    @cached_property
    def _linear_map(self) -> tuple[np.ndarray, np.ndarray]:
        """The slopes (J, D) and intercepts (J,) of each log-likelihood minus the first's."""
        means, variances, factors = map(_as_stored, (self.means, self.variances, self.factors))
        offsets, scaled = means - means[0], factors / variances
        inner = np.eye(len(factors)) + scaled @ factors.T  # Woodbury's identity
        slopes = offsets / variances - np.linalg.solve(inner, scaled @ offsets.T).T @ scaled
        return slopes, -np.vecdot(slopes, means[0] + offsets / 2)


def _as_stored(values: np.ndarray) -> np.ndarray:
    """Round to float32, as a model file does, so that saving a model changes no label."""
    return values.astype(np.float32).astype(float, order="C")


@kernel
def _class_maxima(
    x: np.ndarray, slopes: np.ndarray, intercepts: np.ndarray, owners: np.ndarray
) -> np.ndarray:
    """For each class, the maximum (K, N) over its components of slopes @ x + intercepts.

    The first component's slopes must be 0. Terms are summed in a fixed order, so that a sample's
    result does not depend on its position in the array.
    """
    n_features, n_samples = x.shape
    out = np.full((owners.max() + 1, n_samples), -np.inf, np.float32)
    out[owners[0]] = intercepts[0]
    chunk = 512
    sums = np.empty((len(slopes), chunk), np.float32)
    for start in range(0, n_samples, chunk):
        stop = min(start + chunk, n_samples)
        for j in range(1, len(slopes)):
            sums[j] = intercepts[j]
        for i in range(0, n_features - 3, 4):
            a, b, c, d = x[i, start:], x[i + 1, start:], x[i + 2, start:], x[i + 3, start:]
            for j in range(1, len(slopes)):
                row, (s, t, u, v) = sums[j], slopes[j, i : i + 4]
                for n in range(stop - start):
                    row[n] += (s * a[n] + t * b[n]) + (u * c[n] + v * d[n])
        for j in range(1, len(slopes)):
            row, best = sums[j], out[owners[j], start:stop]
            for i in range(n_features - n_features % 4, n_features):
                a, s = x[i, start:], slopes[j, i]
                for n in range(stop - start):
                    row[n] += s * a[n]
            for n in range(stop - start):
                best[n] = row[n] if row[n] > best[n] else best[n]
    return out

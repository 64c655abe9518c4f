"""Gaussians with one covariance, for many dimensions: mixture discriminant analysis.

See Hastie and Tibshirani (1996). The covariance is a diagonal and a few factors, so that it is
small to store, and telling the components apart is one linear map.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from ..data.fields import Matrix, Vector
from ..engine.jit import kernel


@dataclass(frozen=True, eq=False)
class Discriminant:
    """Components with `weights` (J,) and `means` (J, D).

    Their covariance is diag(`variances`) + `factors`.T @ `factors`.
    """

    weights: Vector
    means: Matrix
    variances: Vector
    factors: Matrix

    def take(self, which: np.ndarray) -> Self:
        """The components at these indices."""
        return replace(self, weights=self.weights[which], means=self.means[which])

    def by_class(self, x: np.ndarray, owners: np.ndarray) -> np.ndarray:
        """Each class's log-likelihood (K, N) at x (D, N), less a term that all share.

        The likeliest of the components that a class `owners` stands for it.
        """
        slopes, intercepts = self._linear_map
        weights = _rounded(self.weights)
        shares = np.log(weights / np.bincount(owners, weights)[owners])
        slopes, intercepts = (np.ascontiguousarray(a, "f") for a in (slopes, intercepts + shares))
        return _greatest(np.require(x, np.float32, ("C", "W")), slopes, intercepts, owners)

    @cached_property
    def _linear_map(self) -> tuple[np.ndarray, np.ndarray]:
        """It is taken against the first component, which then costs nothing."""
        means, variances, factors = map(_rounded, (self.means, self.variances, self.factors))
        apart, scaled = means - means[0], factors / variances
        inner = np.eye(len(factors)) + scaled @ factors.T  # Woodbury's identity
        slopes = apart / variances - np.linalg.solve(inner, scaled @ apart.T).T @ scaled
        return slopes, -np.vecdot(slopes, means[0] + apart / 2)


def _rounded(values: np.ndarray) -> np.ndarray:
    """To the digits that a model file keeps."""
    return values.astype(np.float32).astype(float, order="C")


@kernel
def _greatest(
    x: np.ndarray, slopes: np.ndarray, intercepts: np.ndarray, owners: np.ndarray
) -> np.ndarray:
    """For each owner, the greatest of its rows of slopes @ x + intercepts. The first has no slope.

    Sums are in one order, so that a sample gets the same bits wherever it lies.
    """
    planes, count = x.shape
    out = np.full((owners.max() + 1, count), -np.inf, np.float32)
    out[owners[0]] = intercepts[0]
    run = 512
    sums = np.empty((len(slopes), run), np.float32)
    for start in range(0, count, run):
        stop = min(start + run, count)
        for j in range(1, len(slopes)):
            sums[j] = intercepts[j]
        for i in range(0, planes - 3, 4):
            a, b, c, d = x[i, start:], x[i + 1, start:], x[i + 2, start:], x[i + 3, start:]
            for j in range(1, len(slopes)):
                row, (s, t, u, v) = sums[j], slopes[j, i : i + 4]
                for n in range(stop - start):
                    row[n] += (s * a[n] + t * b[n]) + (u * c[n] + v * d[n])
        for j in range(1, len(slopes)):
            row, best = sums[j], out[owners[j], start:stop]
            for i in range(planes - planes % 4, planes):
                a, s = x[i, start:], slopes[j, i]
                for n in range(stop - start):
                    row[n] += s * a[n]
            for n in range(stop - start):
                best[n] = row[n] if row[n] > best[n] else best[n]
    return out

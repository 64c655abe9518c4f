"""The Gamma family, which describes speckle after resampling has averaged neighbours.

References
----------
.. [1] Vegas-Sánchez-Ferrero, Martín-Fernández and Sanches. A Gamma mixture model for IVUS imaging.
   In Multi-Modality Atherosclerosis Imaging and Diagnosis.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import special

from .base import Components, Constraints, column, gamma_shape


@dataclass(frozen=True, eq=False)
class Gamma(Components):
    """Densities x^(a - 1) exp(-x / b) / (b^a Γ(a)), with `shape` a (K,) and `scale` b (K,)."""

    shape: np.ndarray
    scale: np.ndarray

    name = "gamma"
    title = "Gamma"
    positive = True

    @classmethod
    def estimate(
        cls, x: np.ndarray, weights: np.ndarray, constraints: Constraints, previous: Self | None
    ) -> Self:
        mean, shape = mean_and_shape(x[0], weights)
        shape = np.minimum(shape, np.maximum(mean**2 / constraints.floor, 1))
        return cls(shape, mean / shape)

    def log_density(self, x: np.ndarray) -> np.ndarray:
        mean = self.shape * self.scale
        density = log_unit_gamma(x / column(mean, x), self.shape)
        density -= np.log(x)
        return density

    def cdf(self, x: np.ndarray) -> np.ndarray:
        return special.gammainc(self.shape[:, None], np.maximum(x, 0) / self.scale[:, None])

    @property
    def means(self) -> np.ndarray:
        return (self.shape * self.scale)[:, None]

    @property
    def covariances(self) -> np.ndarray:
        return (self.shape * self.scale**2)[:, None, None]


def mean_and_shape(values: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The maximum-likelihood mean and shape (K,) of values (N,), under weights (K, N)."""
    counts = weights.sum(axis=1)
    mean = weights @ values / counts
    return mean, gamma_shape(np.log(mean) - weights @ np.log(values) / counts)


def log_unit_gamma(ratio: np.ndarray, shape: np.ndarray) -> np.ndarray:
    """The log-density of log(ratio), for ratios (K, N) that are Gamma with mean 1.

    Written about the mean, so that float32 suffices for a narrow class far from 0.
    """
    density = np.log(ratio)
    density -= ratio - 1
    density *= column(shape, ratio)
    density += column(shape * np.log(shape) - shape - special.gammaln(shape), ratio)
    return density

"""The Rayleigh family: the envelope of raw, fully developed speckle."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from .base import Components, Constraints, column

VARIANCE_PER_SIGMA_SQUARED = 2 - np.pi / 2


@dataclass(frozen=True, eq=False)
class Rayleigh(Components):
    """Densities (x / σ²) exp(-x² / 2σ²), with scale `sigma` (K,)."""

    sigma: np.ndarray

    name = "rayleigh"
    title = "Rayleigh"
    positive = True

    @classmethod
    def estimate(
        cls, x: np.ndarray, weights: np.ndarray, constraints: Constraints, previous: Self | None
    ) -> Self:
        half_power = weights @ x[0] ** 2 / (2 * weights.sum(axis=1))
        return cls(np.sqrt(np.maximum(half_power, constraints.floor / VARIANCE_PER_SIGMA_SQUARED)))

    def log_density(self, x: np.ndarray) -> np.ndarray:
        density = np.square(x / column(self.sigma, x))
        density *= -0.5
        density += np.log(x)
        density -= column(2 * np.log(self.sigma), x)
        return density

    def cdf(self, x: np.ndarray) -> np.ndarray:
        return -np.expm1(-0.5 * (np.maximum(x, 0) / self.sigma[:, None]) ** 2)

    @property
    def means(self) -> np.ndarray:
        return self.sigma[:, None] * np.sqrt(np.pi / 2)

    @property
    def covariances(self) -> np.ndarray:
        return self.sigma[:, None, None] ** 2 * VARIANCE_PER_SIGMA_SQUARED

"""The Nakagami family: an echo's amplitude when its power is Gamma."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import special

from .base import Components, Constraints, column
from .gamma import log_unit_gamma, mean_and_shape


@dataclass(frozen=True, eq=False)
class Nakagami(Components):
    """Distributions under which x² is Gamma, with shape `m` (K,) and mean `omega` (K,)."""

    m: np.ndarray
    omega: np.ndarray

    name = "nakagami"
    title = "Nakagami"
    positive = True

    @classmethod
    def estimate(
        cls, x: np.ndarray, weights: np.ndarray, constraints: Constraints, previous: Self | None
    ) -> Self:
        omega, m = mean_and_shape(x[0] ** 2, weights)
        # A narrow class's variance is Ω / 4m.
        return cls(np.minimum(m, np.maximum(omega / (4 * constraints.floor), 1)), omega)

    def log_density(self, x: np.ndarray) -> np.ndarray:
        density = log_unit_gamma(np.square(x / column(np.sqrt(self.omega), x)), self.m)
        density -= np.log(x / 2)
        return density

    def cdf(self, x: np.ndarray) -> np.ndarray:
        power = np.maximum(x, 0) ** 2 * (self.m / self.omega)[:, None]
        return special.gammainc(self.m[:, None], power)

    @property
    def means(self) -> np.ndarray:
        return (special.poch(self.m, 0.5) * np.sqrt(self.omega / self.m))[:, None]

    @property
    def covariances(self) -> np.ndarray:
        return (self.omega[:, None] - self.means**2)[:, None]

"""The Rice family: the magnitude of a constant signal in complex Gaussian noise.

It describes MRI magnitudes, and speckle with a coherent echo.

References
----------
.. [1] Sijbers et al. (1998). Maximum-likelihood estimation of Rician distribution parameters.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import special

from .base import Components, Constraints, column

NEWTON_STEPS = 20
"""At most. Four usually reach the `TOLERANCE`."""
TOLERANCE = 1e-4
"""A step in ν² of this fraction of σ² ends the search: the next would be about its square."""
MIN_SIGNAL = 1e-3
"""A ν² below this fraction of the mean square is 0. The density then differs by under 1e-6."""
QUADRATURE_SNR = 30.0
"""From this ν/σ, the library's series for the CDF is long, and a quadrature is as exact."""
SERIES_SNR = 300.0
"""From this ν/σ, differences of Bessel functions lose more digits than two terms of a series."""


@dataclass(frozen=True, eq=False)
class Rice(Components):
    """`nu` (K,) is the signal's magnitude, and `sigma` (K,) the noise's deviation in each part."""

    nu: np.ndarray
    sigma: np.ndarray

    name = "rice"
    title = "Rice"
    positive = True
    automatic = False

    def __post_init__(self) -> None:
        if (self.nu < 0).any():
            raise ValueError("a Rice distribution's nu cannot be negative")

    @classmethod
    def estimate(
        cls, x: np.ndarray, weights: np.ndarray, constraints: Constraints, previous: Self | None
    ) -> Self:
        frequencies = weights / weights.sum(axis=1)[:, None]
        floor = float(constraints.floor[0])
        nu, variance = np.transpose([_maximum_likelihood(x[0], row, floor) for row in frequencies])
        return cls(nu, np.sqrt(variance))

    def log_density(self, x: np.ndarray) -> np.ndarray:
        # With the scaled Bessel function, the exponent is a square that cannot overflow.
        sigma = column(self.sigma, x)
        ratio = x / sigma
        density = np.log(ratio * special.i0e(ratio * column(self.nu / self.sigma, x)))
        density -= np.square((x - column(self.nu, x)) / sigma) / 2
        density -= np.log(sigma)
        return density

    def cdf(self, x: np.ndarray) -> np.ndarray:
        nodes, node_weights = np.polynomial.hermite_e.hermegauss(8)
        rows = []
        for nu, sigma in zip(self.nu, self.sigma, strict=True):
            squares, signal = np.square(np.maximum(x, 0) / sigma), nu / sigma
            if signal < QUADRATURE_SNR:
                rows.append(special.chndtr(squares, 2, signal**2))
            else:  # The part along the signal, for each value of the part across it.
                along = np.sqrt(np.maximum(squares - nodes[:, None] ** 2, 0))
                rows.append(np.average(special.ndtr(along - signal), 0, node_weights))
        return np.array(rows)

    @property
    def means(self) -> np.ndarray:
        q = np.square(self.nu / self.sigma) / 4
        laguerre = (1 + 2 * q) * special.i0e(q) + 2 * q * special.i1e(q)
        return (self.sigma * np.sqrt(np.pi / 2) * laguerre)[:, None]

    @property
    def covariances(self) -> np.ndarray:
        signal, mean = self.nu / self.sigma, self.means[:, 0] / self.sigma
        series = 1 - 0.5 / np.maximum(signal, SERIES_SNR) ** 2
        relative = np.where(signal < SERIES_SNR, 2 + signal**2 - mean**2, series)
        return (relative * self.sigma**2)[:, None, None]


def _maximum_likelihood(
    x: np.ndarray, frequencies: np.ndarray, floor: float
) -> tuple[float, float]:
    """ν and σ², which solve ν = <x I₁/I₀(xν/σ²)> and 2σ² = <x²> - ν², with σ² at least `floor`.

    ν = 0 always solves them, so Newton's method in ν² runs on their difference over ν³.
    """
    counted = frequencies > 1e-14 * frequencies.max()
    x, frequencies = x[counted], frequencies[counted]
    mean = frequencies @ x
    sample_variance = frequencies @ np.square(x - mean)
    power = mean**2 + sample_variance
    signal = max(mean**2 - sample_variance, power / 4)
    for _ in range(NEWTON_STEPS):
        nu, variance = np.sqrt(signal), max((power - signal) / 2, floor)
        z = np.maximum(x * (nu / variance), 1e-100)
        ratio = special.i1e(z) / special.i0e(z)
        ratio_slope = np.where(z < SERIES_SNR, 1 - ratio / z - ratio**2, 0.5 / z**2)
        gap = frequencies @ (x * ratio) - nu
        slope = (
            frequencies
            @ (x**2 * ratio_slope)
            / variance
            * (1 + (variance > floor) * signal / variance)
            - 1
        )
        step = 2 * signal * gap / max(3 * gap - nu * slope, abs(gap), 1e-300)
        signal = min(max(signal + step, signal / 4), mean**2)
        if signal < MIN_SIGNAL * power:
            return 0.0, max(power / 2, floor)
        if abs(step) < TOLERANCE * variance:
            break
    nu, variance = np.sqrt(signal), max((power - signal) / 2, floor)
    # With outliers there are two maxima, and the one at 0 may be the higher.
    rayleigh_variance = max(power / 2, floor)
    log_likelihood = frequencies @ np.log(special.i0e(x * (nu / variance))) - np.log(variance)
    log_likelihood -= (sample_variance + (mean - nu) ** 2) / (2 * variance)
    return (
        (nu, variance)
        if log_likelihood > -np.log(rayleigh_variance) - power / (2 * rayleigh_variance)
        else (0.0, rayleigh_variance)
    )

"""An envelope's statistics from the means of four functions of its amplitude."""

from functools import cache

import numpy as np
from scipy import special

from .homodyned_k import alpha_and_k

SHAPES = (0.01, 1e4)
"""The least and the most Nakagami m or Gamma shape that is reported."""


def terms(amplitudes: np.ndarray) -> np.ndarray:
    """A, A², log A and A² log A, along a new first axis."""
    power, log = np.square(amplitudes), np.log(amplitudes)
    return np.array([amplitudes, power, log, power * log])


def shapes(means: np.ndarray, unit: float) -> list[np.ndarray]:
    """Nakagami m and Ω, Gamma shape and SNR, from the first three `terms` of A / `unit`.

    The two shapes are the likeliest, and SNR is the mean over the deviation.
    """
    mean, power, log = means[:3].astype(float)
    variance = np.maximum(power - np.square(mean), power / (4 * SHAPES[1]))
    m, shape = (_shape(gap) for gap in (np.log(power) - 2 * log, np.log(mean) - log))
    return [m, power * unit**2, shape, mean / np.sqrt(variance)]


def clustering(means: np.ndarray) -> list[np.ndarray]:
    """Homodyned-K α and k, from the `terms`."""
    _, power, log, product = means.astype(float)
    return list(alpha_and_k(2 * log - np.log(power), 2 * (product / power - log)))


def _shape(gap: np.ndarray) -> np.ndarray:
    """The a for which log a - ψ(a) = gap, from a table: the result is near 1 / (2 gap)."""
    gaps, inverses = _table()
    return 1 / np.interp(gap, gaps, inverses)


@cache
def _table() -> tuple[np.ndarray, np.ndarray]:
    shape = np.geomspace(*SHAPES[::-1], 1024)
    return np.log(shape) - special.digamma(shape), 1 / shape

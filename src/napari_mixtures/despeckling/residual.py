"""Check that a filter removed only speckle, by comparing its residual with a Rayleigh variable."""

from dataclasses import dataclass, field
from math import pi, sqrt
from typing import Self

import numpy as np

from ..mixture.families import Rayleigh

RAYLEIGH_MEAN = sqrt(pi / 2)
"""The mean of a Rayleigh distribution with σ = 1."""
RAYLEIGH_RATIO = sqrt(pi / (4 - pi))
"""A Rayleigh distribution's mean over its deviation."""
BIN_EDGES = np.linspace(0, 4.5, 91)


@dataclass(frozen=True, eq=False)
class ResidualCheck:
    """The distribution of a residual Y/σ̂, which should be Rayleigh with σ = 1.

    Attributes
    ----------
    mean : float
        It should be 1.253. A filter that does nothing gives that too.
    ratio : float
        The mean over the standard deviation. It should be 1.91.
    edges : ndarray of shape (bins + 1,)
    density, rayleigh : ndarray of shape (bins,)
        The residual's probability density in each bin, and the expected one.
    """

    mean: float
    ratio: float
    edges: np.ndarray = field(repr=False)
    density: np.ndarray = field(repr=False)
    rayleigh: np.ndarray = field(repr=False)

    @classmethod
    def of(cls, residual: np.ndarray) -> Self:
        """From a residual's finite values. With none, `mean` and `ratio` are NaN."""
        values, widths = residual[np.isfinite(residual)].astype(float), np.diff(BIN_EDGES)
        mean, deviation = (values.mean(), values.std()) if values.size else (np.nan, np.nan)
        density = np.histogram(values, BIN_EDGES)[0] / (max(values.size, 1) * widths)
        rayleigh = np.diff(Rayleigh(np.ones(1)).cdf(BIN_EDGES)[0]) / widths
        return cls(
            float(mean),
            float(mean / deviation) if deviation else np.inf,
            BIN_EDGES,
            density,
            rayleigh,
        )

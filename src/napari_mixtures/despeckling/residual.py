"""Whether what a filter took out is speckle: its residual beside a unit Rayleigh distribution."""

from dataclasses import dataclass, field
from math import pi, sqrt
from typing import Self

import numpy as np

from ..mixture.families import Rayleigh

RAYLEIGH_MEAN = sqrt(pi / 2)
RAYLEIGH_RATIO = sqrt(pi / (4 - pi))
"""A Rayleigh distribution's mean over its deviation."""
EDGES = np.linspace(0, 4.5, 91)


@dataclass(frozen=True, eq=False)
class ResidualCheck:
    """`mean` should be `RAYLEIGH_MEAN`, and `ratio`, the mean over the deviation, `RAYLEIGH_RATIO`.

    A filter that did nothing would pass the first test and not the second. `density` is the
    histogram between the `edges`, and `rayleigh` is what it should be.
    """

    mean: float
    ratio: float
    edges: np.ndarray = field(repr=False)
    density: np.ndarray = field(repr=False)
    rayleigh: np.ndarray = field(repr=False)

    @classmethod
    def of(cls, residual: np.ndarray) -> Self:
        """From a residual's finite values. With none, `mean` and `ratio` are NaN."""
        values, widths = residual[np.isfinite(residual)].astype(float), np.diff(EDGES)
        mean, deviation = (values.mean(), values.std()) if values.size else (np.nan, np.nan)
        density = np.histogram(values, EDGES)[0] / (max(values.size, 1) * widths)
        rayleigh = np.diff(Rayleigh(np.ones(1)).cdf(EDGES)[0]) / widths
        return cls(
            float(mean), float(mean / deviation) if deviation else np.inf, EDGES, density, rayleigh
        )

"""A Potts model in a square window, for features that have pooled the evidence already."""

from dataclasses import dataclass, replace
from typing import Annotated, Self

import numpy as np
from annotated_types import Interval

from ..engine.kernels import box_taps
from .base import Evidence, Prior
from .mean_field import MeanField

BETA = 8.0
"""The log-odds that a neighbourhood wholly of one class gives to that class."""
TEMPER = 0.3
"""The share of their log-likelihood that features count for: they overlap, and so say too much."""
STRONGEST = 5.0
"""The most log-odds that a pixel's features count for."""
SWEEPS = 4


@dataclass(frozen=True)
class BoxPotts(Prior):
    """The window reaches `radius` pixels each way."""

    radius: Annotated[float, Interval(ge=0, le=32)] = 4.0

    name = "box"

    def zoomed(self, factor: float) -> Self:
        return replace(self, radius=self.radius * factor)

    def halo(self, ratios: np.ndarray) -> np.ndarray:
        return self._field(ratios).halo

    def __call__(self, evidence: Evidence, slices: slice) -> np.ndarray:
        return self._field(evidence.block.ratios)(evidence, slices)

    def _field(self, ratios: np.ndarray) -> MeanField:
        radii = np.round(self.radius * np.sqrt(max(self.strength, 1)) * ratios).astype(int)
        beta = BETA * min(self.strength, 1)
        return MeanField(box_taps(radii.tolist()), beta, TEMPER, STRONGEST / TEMPER, TEMPER, SWEEPS)

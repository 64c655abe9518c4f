"""A Potts Markov random field with a square neighbourhood.

Texture models from version 1 of the model file use it. Their labels depend on the values here.
"""

from dataclasses import dataclass, replace
from typing import Annotated, Self

import numpy as np
from annotated_types import Interval

from ..engine.kernels import box_taps
from .base import Evidence, Prior
from .mean_field import MeanField


@dataclass(frozen=True)
class BoxPottsTuning:
    """The values with which version 1 texture models were fitted."""

    beta: float = 8.0
    """The log-odds that a class gains from a neighbourhood wholly of that class."""
    temper: float = 0.3
    """The factor on log-likelihoods, which overstate the evidence of correlated features."""
    max_log_odds: float = 5.0
    """The cap on a pixel's log-odds, after `temper`."""
    sweeps: int = 4
    """The number of mean-field iterations."""


TUNING = BoxPottsTuning()


@dataclass(frozen=True)
class BoxPotts(Prior):
    """A Potts prior whose neighbourhood extends `radius` pixels in each direction."""

    radius: Annotated[float, Interval(ge=0, le=32)] = 4.0

    name = "box"

    def zoomed(self, factor: float) -> Self:
        return replace(self, radius=self.radius * factor)

    def halo(self, ratios: np.ndarray) -> np.ndarray:
        return self.mean_field(ratios).halo

    def __call__(self, evidence: Evidence, slices: slice) -> np.ndarray:
        return self.mean_field(evidence.block.ratios)(evidence, slices)

    def mean_field(self, ratios: np.ndarray) -> MeanField:
        radii = np.round(self.radius * np.sqrt(max(self.strength, 1)) * ratios).astype(int)
        return MeanField(
            window=box_taps(radii.tolist()),
            beta=TUNING.beta * min(self.strength, 1),
            prior_weight=TUNING.temper,
            max_log_odds=TUNING.max_log_odds / TUNING.temper,
            temper=TUNING.temper,
            sweeps=TUNING.sweeps,
        )

"""The Potts prior under weighed features, most of which have pooled their neighbours already."""

from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np
from annotated_types import Interval

from ..data.fields import Share
from ..engine.kernels import gaussian_taps
from .mean_field import MeanField
from .potts import BETA, Potts

LEAST_BETA = 2.0
"""The log-odds that neighbours give where features have pooled them. More erodes thin vessels."""
THIN, THICKEST = 12.0, 50.0
"""In pixels: between these thicknesses of the thinnest class, evidence is pooled more and more."""
POOLED = 0.1
"""The share of that thickness over which it is. Twice this loses the fainter nuclei."""


@dataclass(frozen=True)
class WeighedPotts(Potts):
    """It is `Potts` as far as single pixels' values have a `share` of the weight.

    `thickness` is the thinnest class's, in pixels. The final log-odds are multiplied by
    `confidence`, to make them probabilities.
    """

    share: Share = 1.0
    thickness: Annotated[float, Interval(ge=0, le=THICKEST)] = 0.0
    confidence: Annotated[float, Interval(ge=0.01, le=4)] = 1.0

    name = "weighed"

    @property
    def beta(self) -> float:
        """The log-odds that a neighbourhood wholly of one class gives to that class."""
        pulled = max(self.share, 1 - 1 / max(self.strength, 1))
        return min(self.strength, 1) * (LEAST_BETA + pulled * (BETA - LEAST_BETA))

    def halo(self, ratios: np.ndarray) -> np.ndarray:
        """That of any share and thickness, so that kept features serve the next stroke too."""
        ends = (replace(self, share=share, thickness=THICKEST) for share in (0, 1))
        return sum(one._field(ratios).halo * (0, 1, 1) for one in ends) + (ratios > 0) * (1, 0, 0)

    def _field(self, ratios: np.ndarray) -> MeanField:
        z, y, x = (self.share * one for one in self.grain)
        sweeps = 3 + round(2 * self.share)
        plain = Potts(self.strength, self.share * self.width, (z, y, x), sweeps=sweeps)
        field = plain._field(ratios)
        thickness = self.thickness * min(self.strength, 1) + THIN * (self.strength**0.5 - 1)
        wide = POOLED * max(thickness - THIN, 0) * (1 - self.share)
        across, down, along = map(_longer, field.pool, gaussian_taps(wide * ratios * (0, 1, 1)))
        return replace(
            field, pool=(across, down, along), beta=self.beta, confidence=self.confidence
        )


def _longer(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    return max(one, other, key=len)

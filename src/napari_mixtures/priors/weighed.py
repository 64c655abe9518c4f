"""The Potts prior under weighed features, most of which have pooled their neighbours already."""

from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np
from annotated_types import Interval

from ..data.fields import Share
from .base import Evidence
from .mean_field import MeanField
from .potts import BETA, Potts
from .snapping import Snapping

LEAST_BETA = 2.0
"""The log-odds that neighbours give where features have pooled them. More erodes thin vessels."""
THICKEST = 50.0
"""In pixels: thicker classes are treated as this thick."""
SNAPPED = 0.12
"""The width of the windows in which borders are snapped to edges, as a share of the thickness.
Twice this loses the fainter nuclei."""


@dataclass(frozen=True)
class WeighedPotts(Potts):
    """It is `Potts` as far as single pixels' values have a `share` of the weight.

    The last log-odds are multiplied by `confidence`, to make them probabilities. Borders are then
    snapped to edges, in windows that suit the `thickness` of the thinnest class, in pixels.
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
        ends = (replace(self, share=share) for share in (0, 1))
        within = sum(one._field(ratios).halo * (0, 1, 1) for one in ends)
        return within + (ratios > 0) * (1, 0, 0) + Snapping(self._snapped(THICKEST), ratios).halo

    def __call__(self, evidence: Evidence, slices: slice) -> np.ndarray:
        snapping = Snapping(self._snapped(self.thickness), evidence.block.ratios)
        return snapping(super().__call__(evidence, slices), evidence, slices)

    def _snapped(self, thickness: float) -> float:
        return SNAPPED * thickness * min(self.strength, self.strength**0.5)

    def _field(self, ratios: np.ndarray) -> MeanField:
        z, y, x = (self.share * one for one in self.grain)
        sweeps = 3 + round(2 * self.share)
        plain = Potts(self.strength, self.share * self.width, (z, y, x), sweeps=sweeps)
        return replace(plain._field(ratios), beta=self.beta, confidence=self.confidence)

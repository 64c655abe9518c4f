"""The default spatial prior: a Potts model whose neighbourhood is sized to the noise."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from annotated_types import Interval

from ..data.noise import WHITE, remaining, widths
from ..engine.kernels import gaussian_taps
from .base import Evidence, Prior
from .mean_field import MeanField

BETA = 7.0
"""The log-odds that a neighbourhood wholly of one class gives to that class."""
NEAREST = 0.8
"""The neighbourhood's width in pixels where there is no noise to average."""
STRONGEST = (4.0, 20.0)
"""The most log-odds that a pixel's own values count for, in a very noisy image and a clean one."""


@dataclass(frozen=True)
class Potts(Prior):
    """Where classes are `textured`, neighbours repeat each other's errors, so it is wider."""

    textured: bool = False
    sweeps: Annotated[int, Interval(ge=1, le=5)] = 5

    name = "potts"

    def halo(self, ratios: np.ndarray) -> np.ndarray:
        return self._field(ratios).halo

    def __call__(self, evidence: Evidence, slices: slice) -> np.ndarray:
        return self._field(evidence.block.ratios)(evidence, slices)

    def _field(self, ratios: np.ndarray) -> MeanField:
        weak, strong = min(self.strength, 1), np.sqrt(max(self.strength, 1))
        pool, spread = (1.0, 2.0) if self.textured else (0.3, 0.5)
        scale = strong * self.width
        pooled = widths(pool * scale * weak, self.grain, ratios)
        left = float(remaining(self.width * weak, self.grain, ratios))
        area = float(np.prod(np.hypot(self.grain[1:], WHITE) / WHITE))
        window = widths(np.hypot(NEAREST * strong, spread * scale), self.grain, ratios)
        return MeanField(
            window=gaussian_taps(window),
            beta=BETA * weak,
            # A class's prior counts once for each independent look at a region, not once a pixel.
            # In full it would erode the small classes of a noisy image.
            trust=left,
            strongest=float(np.interp(left, (0, 1), STRONGEST)),
            temper=area ** (-0.25 * weak),
            sweeps=self.sweeps,
            pool=gaussian_taps((0, *pooled[1:])),
        )

"""The detail-preserving filter as Vegas-Sánchez-Ferrero, Martín-Fernández and Sanches give it."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ..engine.kernels import Taps, box_taps, reach, smooth
from ..model import detail

RADIUS = 5
"""Of the 11 x 11 window."""


@dataclass(frozen=True, eq=False)
class PublishedFilter:
    """E + C (Y - E), where E is the class-conditional mean in a `window` and C is the detail."""

    window: Taps
    ratios: np.ndarray

    @classmethod
    def of(cls, ratios: np.ndarray, strength: float = 1.0) -> Self:
        """`strength` scales the window's radius. Each plane is filtered alone."""
        plane = ratios * [0, 1, 1]
        return cls(box_taps(np.rint(RADIUS * strength * plane).astype(int).tolist()), plane)

    @property
    def halo(self) -> np.ndarray:
        return np.maximum(reach(self.window), detail.halo(self.ratios))

    def __call__(self, values: np.ndarray, posteriors: np.ndarray) -> np.ndarray:
        """One channel (T, Z, Y, X), filtered."""
        shares = np.maximum(smooth(posteriors, self.window), 1e-12)
        mean = sum(posteriors * (smooth(posteriors * values, self.window) / shares))
        return mean + detail.detail(posteriors, self.ratios) * (values - mean)

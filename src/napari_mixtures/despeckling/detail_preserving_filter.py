"""The speckle filter that ``filter="published"`` selects.

References
----------
.. [1] Vegas-Sánchez-Ferrero, Martín-Fernández and Sanches (2014). A Gamma mixture model for IVUS
       imaging. In Multi-Modality Atherosclerosis Imaging and Diagnosis.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ..engine.kernels import Taps, box_taps, smooth, window_radii
from ..model import detail

RADIUS = 5
"""In pixels: the source's window is 11 x 11."""


@dataclass(frozen=True, eq=False)
class DetailPreservingFilter:
    """Gives E + C (Y - E) for an image Y.

    E is the class-conditional mean in the box `window`. C, the detail coefficient, is the gradient
    magnitude of the class posteriors, from 0 to 1. `ratios` is the finest spacing divided by the
    spacing along z, y and x, with 0 for z.
    """

    window: Taps
    ratios: np.ndarray

    @classmethod
    def of(cls, ratios: np.ndarray, strength: float = 1.0) -> Self:
        """`strength` scales the window's radius. Each plane is filtered alone."""
        plane = ratios * [0, 1, 1]
        return cls(box_taps(np.rint(RADIUS * strength * plane).astype(int).tolist()), plane)

    @property
    def halo(self) -> np.ndarray:
        """How many pixels along z, y and x the output depends on."""
        return np.maximum(window_radii(self.window), detail.halo(self.ratios))

    def __call__(self, values: np.ndarray, posteriors: np.ndarray) -> np.ndarray:
        """Filter one channel (T, Z, Y, X), given its class `posteriors` (K, T, Z, Y, X)."""
        shares = np.maximum(smooth(posteriors, self.window), 1e-12)
        mean = sum(posteriors * (smooth(posteriors * values, self.window) / shares))
        return mean + detail.detail(posteriors, self.ratios) * (values - mean)

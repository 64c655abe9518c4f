"""The speckle's own units: lengths in grains, and differences in its deviations."""

from dataclasses import dataclass

import numpy as np

from ..data.noise import Noise
from ..engine.kernels import ONE, Taps, gaussian_taps
from ..model.speckle_levels import SpeckleLevel

PIXEL = 0.7
"""The grain that white speckle is taken to have, in pixels."""
LONGEST = np.array([1, 6, 6])
"""Along z, y and x, no grain is longer in space than this many times that along the finest axis."""
FINE = 1.2
"""In grains. Speckle's deviation is that which a window of this width leaves."""
TOUCHING = gaussian_taps((0, 0.7, 0.7))
"""A pixel and those that touch it."""


def grain_sizes(grain: tuple[float, float, float], ratios: np.ndarray) -> np.ndarray:
    """The unit of length along z, y and x, in pixels."""
    sizes = np.hypot(grain, PIXEL * ratios)
    # Along a coarse axis, anatomy that changes from pixel to pixel would pass for a grain.
    return np.minimum(sizes, ratios * sizes[ratios.argmax()] * LONGEST)


def window(width: float, sizes: np.ndarray) -> Taps:
    """A Gaussian in the plane, `width` times the `sizes` along y and x.

    One that is wider than `FINE` skips pixels, so it suits only planes that are smooth already.
    """
    _, y, x = gaussian_taps((0, *(width * sizes)))
    for taps, size in zip((y, x), sizes, strict=True):
        if (stride := int(width * size / 2.4)) > 1 and width > FINE:
            taps[np.arange(len(taps)) % stride > 0] = 0
            taps /= 2 * taps.sum() - taps[0]
    return ONE, y, x


@dataclass(frozen=True)
class Scale:
    """A channel's values in knees above its origin, where float32 serves any image."""

    level: SpeckleLevel

    def relative(self, values: np.ndarray) -> np.ndarray:
        return ((values - self.level.origin) / self.level.knee).astype(np.float32, copy=False)

    def absolute(self, relative: np.ndarray) -> np.ndarray:
        return relative * self.level.knee + self.level.origin

    def levelled(self, relative: np.ndarray) -> np.ndarray:
        """On a scale on which the speckle's deviation is 1 at any brightness."""
        return Noise(growth=self.level.growth).levelled(relative) / self.level.deviation

    def deviation(self, relative: np.ndarray) -> np.ndarray:
        """The speckle's deviation at this brightness."""
        return self.level.deviation * (1 + np.maximum(relative, 0)) ** self.level.growth

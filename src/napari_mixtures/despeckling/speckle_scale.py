"""The filter's units: lengths in speckle grains, and values in its standard deviations."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from ..data.noise import Noise
from ..engine.kernels import IDENTITY_TAPS, Taps, gaussian_taps
from ..model.speckle_levels import SpeckleLevel

WHITE_GRAIN = 0.7
"""In pixels: the unit of length for uncorrelated speckle."""
MAX_ELONGATION = np.array([1, 6, 6])
"""Along z, y and x: the most that a grain may be longer in space than along the finest axis."""
FINE_SIGMA = 1.2
"""In grains. The speckle's standard deviation is measured after smoothing by this much."""
ADJACENT_WINDOW = gaussian_taps((0, 0.7, 0.7))
"""Covers a pixel and its eight neighbours."""
ZERO, ONE = np.float32(0), np.float32(1)
"""For kernels, in which a plain number would make the arithmetic float64."""


def flattened(*arrays: np.ndarray) -> list[np.ndarray]:
    """The arrays as one-dimensional ones for a kernel. A contiguous array is not copied."""
    return [np.require(array, requirements=("C", "W")).reshape(-1) for array in arrays]


def grain_sizes(grain: tuple[float, float, float], ratios: np.ndarray) -> np.ndarray:
    """The unit of length in pixels along z, y and x, which is called a grain.

    `grain` is the sigma of the speckle's correlation in pixels, and `ratios` is the finest spacing
    divided by the spacing along each axis.
    """
    sizes = np.hypot(grain, WHITE_GRAIN * ratios)
    # Along a coarse axis, anatomy that changes from pixel to pixel would pass for a grain.
    return np.minimum(sizes, ratios * sizes[ratios.argmax()] * MAX_ELONGATION)


def grain_window(width: float, sizes: np.ndarray) -> Taps:
    """A Gaussian window in the plane, whose sigma is `width` grains of `sizes` (y, x) pixels.

    One that is wider than `FINE_SIGMA` skips pixels for speed, so its input must be smooth already.
    """
    return _grain_window(width, *sizes.tolist())


@lru_cache(64)
def _grain_window(width: float, *sizes: float) -> Taps:
    _, y, x = gaussian_taps((0, *(width * size for size in sizes)))
    for taps, size in zip((y, x), sizes, strict=True):
        if (stride := int(width * size / 2.4)) > 1 and width > FINE_SIGMA:
            taps[np.arange(len(taps)) % stride > 0] = 0
            taps /= 2 * taps.sum() - taps[0]
    return IDENTITY_TAPS, y, x


@dataclass(frozen=True)
class SpeckleScale:
    """Converts one channel's values to units in which float32 serves any image.

    Relative values are (value - origin) / knee, where `level.origin` is the darkest value and
    `level.knee` is about a twentieth of the typical brightness. All methods keep the array's shape.
    """

    level: SpeckleLevel

    def relative(self, values: np.ndarray) -> np.ndarray:
        """Relative values, from values in the image's units."""
        return ((values - self.level.origin) / self.level.knee).astype(np.float32, copy=False)

    def absolute(self, relative: np.ndarray) -> np.ndarray:
        """Values in the image's units, from relative values."""
        return relative * self.level.knee + self.level.origin

    def stabilise_variance(self, relative: np.ndarray) -> np.ndarray:
        """Variance-stabilised values, in which the speckle's standard deviation is always 1."""
        return Noise(growth=self.level.growth).stabilise_variance(relative) / self.level.deviation

    def deviation(self, relative: np.ndarray) -> np.ndarray:
        """The speckle's standard deviation at these relative values, in relative units."""
        return self.level.deviation * (1 + relative).clip(1, np.inf) ** self.level.growth

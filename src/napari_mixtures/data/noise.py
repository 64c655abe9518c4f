"""Windows that are sized to the grain of an image's noise."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

WHITE = (2 * np.pi) ** -0.5
"""The width of a Gaussian correlation whose area is one pixel."""


def widths(width: float | np.ndarray, grain: Sequence[float], ratios: np.ndarray) -> np.ndarray:
    """A window's `width` along z, y and x: round in space, or narrower across a finer grain."""
    sizes = np.hypot(grain, WHITE)
    return width * np.minimum(ratios, np.sqrt(sizes / sizes[ratios > 0].max()))


def remaining(width: float | np.ndarray, grain: Sequence[float], ratios: np.ndarray) -> np.ndarray:
    """The share of the noise's variance that a Gaussian window leaves."""
    relative = widths(width, grain, ratios) / np.hypot(grain, WHITE)
    return np.prod(1 + 2 * relative**2, axis=-1) ** -0.5


WIDEST_WINDOW = 8.0
GRAINS = 1.8
FAINT = 0.05
"""Noise with less than this share of the variance is too faint to judge the image by."""
CLARITY = 30
"""At this ratio of the signal's variance to the noise's, a histogram shows the classes. A wider
window would blur more edges than it averaged noise."""


@dataclass(frozen=True)
class Noise:
    """`share` is the noise's part of the image's variance, once the values are `levelled`.

    `grain` is the deviation, in pixels along z, y and x, of a Gaussian fitted to the noise's
    correlation; 0 for white noise. The noise's deviation goes as the brightness above `origin` to
    the power `growth`: 0 if it is added, 0.5 for photon counts, 1 for speckle in an envelope.
    """

    share: float = 0.0
    grain: tuple[float, float, float] = (0.0, 0.0, 0.0)
    growth: float = 0.0
    origin: float = 0.0
    knee: float = 1.0
    halved: "Noise | None" = None
    """If each row and column is there twice, the noise of the image without that."""

    def levelled(self, values: np.ndarray) -> np.ndarray:
        """Values on a scale on which the noise is equally strong everywhere (Box-Cox).

        `knee`, a small brightness, is added first so that the darkest pixels stay finite.
        """
        if self.growth == 0:
            return values
        # NumPy vectorises log and exp on most processors, and log1p and expm1 on few.
        relative = np.log(np.maximum(values - self.origin, 0) / self.knee + 1)
        power = 1 - self.growth
        if abs(power) < 0.01:
            return np.expm1(power * relative) / power if power else relative
        return (np.exp(power * relative) - 1) / power

    def unlevelled(self, levelled: np.ndarray) -> np.ndarray:
        """The values that `levelled` gives these for."""
        if self.growth == 0:
            return levelled
        power = 1 - self.growth
        relative = levelled if power == 0 else np.log1p(np.maximum(power * levelled, -0.9)) / power
        return self.origin + self.knee * np.expm1(relative)

    def width(self, ratios: np.ndarray) -> float:
        """The window that spans the grain and leaves the signal `CLARITY` times the noise."""
        if self.halved is not None:
            return min(2 * self.halved.width(ratios), 1.5 * WIDEST_WINDOW)
        wanted = (1 - min(self.share, 0.9)) / (CLARITY * max(self.share, 1e-9))
        ladder = np.arange(0, WIDEST_WINDOW, 0.05)
        left = remaining(ladder[:, None], self.grain, ratios)
        clear = ladder[min(int(np.sum(left > wanted)), len(ladder) - 1)]
        # However faint it is beside the whole image's contrast, speckle frays every border.
        grains = GRAINS * np.sqrt(self.grain[1] * self.grain[2] * min(self.share / FAINT, 1))
        return round(float(min(max(clear, grains), WIDEST_WINDOW)), 2)

"""Windows that are sized to the grain of an image's noise."""

from collections.abc import Sequence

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

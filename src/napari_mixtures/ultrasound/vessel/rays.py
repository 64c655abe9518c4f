"""Log-polar coordinates about an IVUS catheter.

The radius grows by a fixed ratio from one sample of a ray to the next. A larger vessel is then the
same pattern further along the rays, so tracing needs no scale. The network was trained with these
constants, so changing one needs a new training.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...engine.jit import kernel
from .catheter import Catheter

RAYS = 96
"""How many rays there are. They run clockwise from 12 o'clock."""
SAMPLES = 144
"""Along each ray. They span 3% of the field's radius to all of it."""
LOG_RADIUS_STEP = 0.024
"""The step in log radius between samples. It is about half the thickness of a thin media."""
POINTS_PER_SAMPLE = (4, 2)
"""How many points across and along the ray are read for each sample."""
ANGLES = 2 * np.pi * np.arange(RAYS) / RAYS
"""Each ray's angle in radians."""


@dataclass(frozen=True)
class Rays:
    """Converts between pixels, radii and positions about a catheter.

    A radius is in the scan's unit. A position is in samples along a ray: at position i, there are i
    samples nearer to the catheter.
    """

    catheter: Catheter

    def radius(self, position: np.ndarray) -> np.ndarray:
        """The radii at these positions, in the same shape."""
        return self.catheter.field * np.exp(LOG_RADIUS_STEP * (position - SAMPLES))

    def position(self, radius: np.ndarray | float) -> np.ndarray:
        """The positions of these radii, in the same shape, and at least 0."""
        share = np.maximum(radius / self.catheter.field, np.exp(-LOG_RADIUS_STEP * SAMPLES))
        return SAMPLES + np.log(share) / LOG_RADIUS_STEP

    def points(self, radius: np.ndarray, angle: np.ndarray | float = ANGLES) -> np.ndarray:
        """The (row, column) of each radius and angle in radians, as (..., 2)."""
        (row, column), (height, width) = self.catheter.centre, self.catheter.pixel
        rows, columns = radius * np.cos(angle) / height, radius * np.sin(angle) / width
        return np.stack([row - rows, column + columns], axis=-1)

    def polar(self, rows: np.ndarray, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The angle of each pixel, in rays from 0 to `RAYS`, and its radius."""
        (row, column), (height, width) = self.catheter.centre, self.catheter.pixel
        up, right = (row - rows) * height, (columns - column) * width
        return np.arctan2(right, up) % (2 * np.pi) * (RAYS / (2 * np.pi)), np.hypot(up, right)

    def unwrap(self, frame: np.ndarray) -> np.ndarray:
        """Read a frame (y, x) at 8 points in each sample: (8, rays, samples), NaN outside it."""
        return look_up(frame, self._points)

    @cached_property
    def _points(self) -> np.ndarray:
        """The rows and columns (8, rays, samples, 2) that `unwrap` reads."""
        across, along = ((np.arange(count) + 0.5) / count for count in POINTS_PER_SAMPLE)
        angle = ANGLES[:, None] + (across[:, None, None, None] - 0.5) * (2 * np.pi / RAYS)
        radius = self.radius(np.arange(SAMPLES) + along[:, None, None])
        return self.points(radius, angle).reshape(-1, RAYS, SAMPLES, 2)


def look_up(frame: np.ndarray, points: np.ndarray) -> np.ndarray:
    """A frame's values at (..., 2) rows and columns, interpolated linearly, or NaN outside it."""
    flat = np.ascontiguousarray(points, float).reshape(-1, 2)
    return _bilinear(np.require(frame, np.float32, ("C", "W")), flat).reshape(points.shape[:-1])


@kernel
def _bilinear(frame: np.ndarray, points: np.ndarray) -> np.ndarray:
    values = np.full(len(points), np.nan, np.float32)
    height, width = frame.shape
    for i in range(len(points)):
        y, x = points[i, 0], points[i, 1]
        if 0 <= y <= height - 1 and 0 <= x <= width - 1:
            row, column = min(int(y), height - 2), min(int(x), width - 2)
            down, right = y - row, x - column
            upper = frame[row, column] * (1 - right) + frame[row, column + 1] * right
            lower = frame[row + 1, column] * (1 - right) + frame[row + 1, column + 1] * right
            values[i] = upper * (1 - down) + lower * down
    return values

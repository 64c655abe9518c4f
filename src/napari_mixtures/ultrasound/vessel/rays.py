"""Frames unwrapped about the catheter, and borders wrapped back.

Samples along a ray grow in step with the radius. A larger vessel is then the same pattern further
along the rays, so tracing needs no scale.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...engine.jit import kernel
from .catheter import Catheter

RAYS = 96
"""Clockwise from 12 o'clock."""
SAMPLES = 144
"""Along each ray. They span 3% of the field's radius to all of it."""
GROWTH = 0.024
"""From one sample's logarithm of the radius to the next: about half a thin media."""
FINER = (4, 2)
"""How many points across and along the ray are read for each sample."""
ANGLES = 2 * np.pi * np.arange(RAYS) / RAYS


@dataclass(frozen=True)
class Rays:
    """A border is an array (..., rays) of positions: at position i, i samples are inside it."""

    catheter: Catheter

    def radius(self, position: np.ndarray) -> np.ndarray:
        return self.catheter.field * np.exp(GROWTH * (position - SAMPLES))

    def position(self, radius: np.ndarray | float) -> np.ndarray:
        share = np.maximum(radius / self.catheter.field, np.exp(-GROWTH * SAMPLES))
        return SAMPLES + np.log(share) / GROWTH

    def points(self, radius: np.ndarray, angle: np.ndarray | float = ANGLES) -> np.ndarray:
        """Rows and columns, along a new last axis."""
        (row, column), (height, width) = self.catheter.centre, self.catheter.pixel
        rows, columns = radius * np.cos(angle) / height, radius * np.sin(angle) / width
        return np.stack([row - rows, column + columns], axis=-1)

    def polar(self, rows: np.ndarray, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Pixels' angles, counted in rays, and their radii."""
        (row, column), (height, width) = self.catheter.centre, self.catheter.pixel
        up, right = (row - rows) * height, (columns - column) * width
        return np.arctan2(right, up) % (2 * np.pi) * (RAYS / (2 * np.pi)), np.hypot(up, right)

    def unwrap(self, frame: np.ndarray) -> np.ndarray:
        """(points of a sample, rays, samples), with NaN where the frame has it or has ended."""
        return look_up(frame, self._points)

    @cached_property
    def _points(self) -> np.ndarray:
        across, along = ((np.arange(count) + 0.5) / count for count in FINER)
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

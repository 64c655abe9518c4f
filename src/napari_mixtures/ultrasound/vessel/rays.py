"""Frames unwrapped about the catheter, and borders wrapped back.

Samples along a ray grow in step with the radius. A window of so many samples is then a share of
the radius, so tracing needs no scale and treats large and small vessels alike.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage

from ..rf.scan_conversion import Grid
from .catheter import Catheter

RAYS = 96
"""Clockwise from 12 o'clock."""
GROWTH = 0.018
"""From one sample's logarithm of the radius to the next."""
FINER = (4, 2)
"""How many points across and along the ray are averaged into a sample."""
SPECKLE = (0.6, 1.0)
"""The width of the window that then evens out the speckle, in rays and samples."""
ANGLES = 2 * np.pi * np.arange(RAYS) / RAYS


@dataclass(frozen=True)
class Rays:
    """A border is an array (..., rays) of positions: at position i, i samples are inside it."""

    catheter: Catheter

    @property
    def samples(self) -> int:
        return int(np.log(self.catheter.field / self.catheter.radius) / GROWTH)

    def radius(self, position: np.ndarray) -> np.ndarray:
        return self.catheter.radius * np.exp(GROWTH * position)

    def position(self, radius: np.ndarray) -> np.ndarray:
        return np.log(np.maximum(radius / self.catheter.radius, 1)) / GROWTH

    def points(self, radius: np.ndarray, angle: np.ndarray = ANGLES) -> np.ndarray:
        """Rows and columns, along a new first axis."""
        (row, column), (height, width) = self.catheter.centre, self.catheter.pixel
        return np.stack(
            [row - radius * np.cos(angle) / height, column + radius * np.sin(angle) / width]
        )

    def polar(self, rows: np.ndarray, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Pixels' angles, counted in rays, and their radii."""
        (row, column), (height, width) = self.catheter.centre, self.catheter.pixel
        up, right = (row - rows) * height, (columns - column) * width
        return np.arctan2(right, up) % (2 * np.pi) * (RAYS / (2 * np.pi)), np.hypot(up, right)

    def unwrap(self, frame: np.ndarray) -> np.ndarray:
        """(rays, samples), with NaN where the frame has it or has ended."""
        last = np.array(frame.shape)[:, None, None] - 1
        inside = np.all((self._positions >= 0) & (self._positions <= last), axis=0)
        fine = Grid(self._positions, inside).resample(frame)
        known = inside & np.isfinite(fine)
        total, weight = (
            part.reshape(RAYS, FINER[0], -1, FINER[1]).mean(axis=(1, 3))
            for part in (np.where(known, fine, 0), known)
        )
        valid = weight >= 0.5
        total, weight = ndimage.gaussian_filter(
            [total, weight], SPECKLE, mode=("wrap", "nearest"), axes=(1, 2)
        )
        return np.divide(total, weight, out=np.full(total.shape, np.nan, np.float32), where=valid)

    @cached_property
    def _positions(self) -> np.ndarray:
        across = (np.arange(RAYS * FINER[0]) + 0.5) / FINER[0] - 0.5
        along = (np.arange(self.samples * FINER[1]) + 0.5) / FINER[1]
        return self.points(self.radius(along), across[:, None] * (2 * np.pi / RAYS))

"""What an unwrapped frame shows of blood and wall: brightness, grain, and how speckle persists."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import ndimage

EXTREME = 0.01
"""The share of a frame's samples that is darker than its black, and brighter than its white."""
WINDOW = (1.0, 1.5)
"""In rays and samples: the Gaussian over which speckle is compared, a few grains wide."""
FAINTEST = 0.002
"""Speckle below this share of the grey range, half a step of 8 bits, counts as none."""
CUES = ("level", "root of the level", "grain", "known", "persistence")


@dataclass(frozen=True, eq=False)
class Unwrapped:
    """One frame along the rays.

    `grey` is (rays, samples) in the image's own values, with NaN where unknown. `level` is the same
    from 0 at the frame's black to 1 at its white, with 0 where unknown. `speckle` is what each of a
    sample's points differs from it, on that scale. A `blank` frame has no contrast.
    """

    grey: np.ndarray
    level: np.ndarray
    speckle: np.ndarray
    blank: bool

    @classmethod
    def of(cls, points: np.ndarray) -> Self:
        """From what `Rays.unwrap` gives."""
        known = np.isfinite(points)
        count = known.sum(axis=0, dtype=np.float32)
        valid = 2 * count >= len(points)
        grey = np.where(known, points, 0).sum(axis=0) / np.where(valid, count, np.nan)
        black, white = np.quantile(grey[valid], [EXTREME, 1 - EXTREME]) if valid.any() else (0, 0)
        if np.isclose(black, white, rtol=1e-6, atol=0):
            return cls(grey, np.zeros_like(grey), np.zeros_like(points), True)
        span = np.float32(white - black)
        level = np.where(valid, (grey - np.float32(black)) / span, 0).clip(0, 1)
        return cls(grey, level, np.where(known & valid, (points - grey) / span, 0), False)

    def cues(self, neighbours: Sequence["Unwrapped"] = ()) -> np.ndarray:
        """(rays, samples, cues), as in `CUES`.

        Persistence is the local correlation of the speckle with that of the neighbouring frames.
        Blood flows, so its speckle is new in every frame, and the wall's is not.
        """
        power = np.mean(self.speckle**2, axis=0)
        persistence = np.zeros_like(power)
        others = [one.speckle for one in neighbours if not one.blank]
        if others:
            shared = np.mean([np.mean(self.speckle * one, axis=0) for one in others], axis=0)
            theirs = np.mean([np.mean(one**2, axis=0) for one in others], axis=0)
            shared, both = ndimage.gaussian_filter(
                [shared, (power + theirs) / 2], WINDOW, mode=("wrap", "nearest"), axes=(1, 2)
            )
            persistence = shared / (both + FAINTEST**2)
        grain = np.minimum(power**0.25, 1)
        cues = [self.level, np.sqrt(self.level), grain, np.isfinite(self.grey), persistence]
        return np.stack(cues, axis=-1, dtype=np.float32)

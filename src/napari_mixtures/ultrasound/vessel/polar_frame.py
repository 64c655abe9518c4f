"""An IVUS frame resampled along rays from the catheter, and the features that the network reads.

The network was trained with these constants, so changing one needs a new training.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import ndimage

CLIPPED_SHARE = 0.01
"""The share of a frame's samples that is clipped at each end when its grey range is normalised."""
CORRELATION_SIGMAS = (1.0, 1.5)
"""In rays and samples: the Gaussian sigmas of the window in which speckle is correlated."""
MIN_SPECKLE = 0.002
"""Speckle below this share of the grey range, half a step of 8 bits, counts as none."""
FEATURES = ("level", "root of the level", "grain", "known", "persistence")


@dataclass(frozen=True, eq=False)
class PolarFrame:
    """One frame in polar coordinates about the catheter.

    Attributes
    ----------
    grey : ndarray of shape (rays, samples)
        In the image's units, and NaN where unknown.
    level : ndarray of shape (rays, samples)
        `grey` scaled from 0 at the frame's black to 1 at its white, and 0 where unknown.
    speckle : ndarray of shape (points, rays, samples)
        How each point that was read within a sample differs from their mean, on the scale of
        `level`.
    blank : bool
        Whether the frame has no contrast.
    """

    grey: np.ndarray
    level: np.ndarray
    speckle: np.ndarray
    blank: bool

    @classmethod
    def of(cls, points: np.ndarray) -> Self:
        """From the values (points, rays, samples) that `Rays.unwrap` reads."""
        known = np.isfinite(points)
        count = known.sum(axis=0, dtype=np.float32)
        valid = 2 * count >= len(points)
        grey = np.where(known, points, 0).sum(axis=0) / np.where(valid, count, np.nan)
        black, white = (
            np.quantile(grey[valid], [CLIPPED_SHARE, 1 - CLIPPED_SHARE]) if valid.any() else (0, 0)
        )
        if np.isclose(black, white, rtol=1e-6, atol=0):
            return cls(grey, np.zeros_like(grey), np.zeros_like(points), True)
        span = np.float32(white - black)
        level = np.where(valid, (grey - np.float32(black)) / span, 0).clip(0, 1)
        return cls(grey, level, np.where(known & valid, (points - grey) / span, 0), False)

    def features(self, neighbours: Sequence["PolarFrame"] = ()) -> np.ndarray:
        """The network's input (rays, samples, 5), in the order of `FEATURES`.

        Persistence is the local correlation of the speckle with that of the adjacent frames. Blood
        flows, so its speckle is new in every frame, and the wall's is not.
        """
        power = np.mean(self.speckle**2, axis=0)
        persistence = np.zeros_like(power)
        others = [frame.speckle for frame in neighbours if not frame.blank]
        if others:
            covariance = np.mean(
                [np.mean(self.speckle * speckle, axis=0) for speckle in others], axis=0
            )
            other_power = np.mean([np.mean(speckle**2, axis=0) for speckle in others], axis=0)
            covariance, variance = ndimage.gaussian_filter(
                [covariance, (power + other_power) / 2],
                CORRELATION_SIGMAS,
                mode=("wrap", "nearest"),
                axes=(1, 2),
            )
            persistence = covariance / (variance + MIN_SPECKLE**2)
        grain = np.minimum(power**0.25, 1)
        planes = [self.level, np.sqrt(self.level), grain, np.isfinite(self.grey), persistence]
        return np.stack(planes, axis=-1, dtype=np.float32)

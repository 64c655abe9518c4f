"""Gaussian smoothing of each channel, sized to the correlation length of the noise."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ..data.block import Block
from ..data.fields import Grain, Width
from ..data.noise import Noise, window_sigmas
from ..engine.kernels import Taps, gaussian_taps, local_mean, window_radii
from .base import Features


@dataclass(frozen=True)
class Averaged(Features):
    """Each channel's Gaussian-weighted local mean.

    Attributes
    ----------
    width : float
        Standard deviation of the Gaussian, in pixels along the finest axis.
    grain : tuple of float
        Correlation length of the noise along z, y and x, in pixels. The Gaussian is narrower along
        an axis whose grain is finer.
    """

    width: Width
    grain: Grain

    name = "averaged"
    reason = "The classes vary within themselves, and single pixels are too noisy to show how."

    @classmethod
    def sized_to(cls, sample: Block, noise: Noise) -> Self:
        """Choose the width that suppresses the noise, plus up to 1 pixel for texture."""
        width = noise.smoothing_sigma(sample.ratios)
        return cls(round(width + min(4 * width, 1), 2) or 1.0, noise.grain)

    def halo(self, ratios: np.ndarray) -> np.ndarray:
        return window_radii(self._window(ratios))

    def __call__(self, block: Block) -> Block:
        return block.with_values(local_mean(block.values, block.valid, self._window(block.ratios)))

    def _window(self, ratios: np.ndarray) -> Taps:
        return gaussian_taps(window_sigmas(self.width, self.grain, ratios))

"""Each channel's mean in a Gaussian window that follows the noise's grain."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ..data.block import Block
from ..data.fields import Grain, Width
from ..data.noise import Noise, widths
from ..engine.kernels import Taps, gaussian_taps, local_mean, reach
from .base import Features


@dataclass(frozen=True)
class Averaged(Features):
    """`width` is the window's deviation, and `grain` the noise's, both in pixels."""

    width: Width
    grain: Grain

    name = "averaged"
    reason = "The classes vary within themselves, and single pixels are too noisy to show how."

    @classmethod
    def sized_to(cls, sample: Block, noise: Noise) -> Self:
        """Up to a pixel wider than the noise needs, for texture and impulses."""
        width = noise.width(sample.ratios)
        return cls(round(width + min(4 * width, 1), 2) or 1.0, noise.grain)

    def halo(self, ratios: np.ndarray) -> np.ndarray:
        return reach(self._window(ratios))

    def __call__(self, block: Block) -> Block:
        return block.with_values(local_mean(block.values, block.valid, self._window(block.ratios)))

    def _window(self, ratios: np.ndarray) -> Taps:
        return gaussian_taps(widths(self.width, self.grain, ratios))

"""The mean over each pixel's 3 x 3 (x 3) neighbourhood, which the contextual mixture models."""

from dataclasses import dataclass

import numpy as np

from ..data.block import Block
from ..engine.kernels import box_taps, local_mean
from .base import Features

MIN_RATIO = 0.4
"""An axis is averaged over only if the finest pixel size divided by its own exceeds this."""


@dataclass(frozen=True)
class Neighbourhood(Features):
    """Each channel's mean over 3 pixels along every axis that is sampled finely enough."""

    name = "neighbourhood"
    reason = "The contextual mixture is defined on 3 x 3 means."

    def halo(self, ratios: np.ndarray) -> np.ndarray:
        return (ratios > MIN_RATIO).astype(int)

    def __call__(self, block: Block) -> Block:
        window = box_taps(self.halo(block.ratios).tolist())
        return block.with_values(local_mean(block.values, block.valid, window))

"""Each channel's mean over 3 x 3 (x 3) pixels, as the contextual mixture was published."""

from dataclasses import dataclass

import numpy as np

from ..data.block import Block
from ..engine.kernels import box_taps, local_mean
from .base import Features

NEAR = 0.4
"""An axis has neighbours if its pixels are less than 1 / `NEAR` times as long as the finest."""


@dataclass(frozen=True)
class Neighbourhood(Features):
    name = "neighbourhood"
    reason = "The contextual mixture is defined on 3 x 3 means."

    def halo(self, ratios: np.ndarray) -> np.ndarray:
        return (ratios > NEAR).astype(int)

    def __call__(self, block: Block) -> Block:
        window = box_taps(self.halo(block.ratios).tolist())
        return block.with_values(local_mean(block.values, block.valid, window))

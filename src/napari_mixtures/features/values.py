"""Each pixel's own values."""

from dataclasses import dataclass

import numpy as np

from ..data.block import Block
from .base import Features


@dataclass(frozen=True)
class Values(Features):
    name = "values"
    reason = "The pixels' own values tell the classes apart."

    def halo(self, ratios: np.ndarray) -> np.ndarray:
        return np.zeros(3, int)

    def __call__(self, block: Block) -> Block:
        return block

"""The identity features: each pixel's channel values."""

from dataclasses import dataclass

import numpy as np

from ..data.block import Block
from ..data.noise import Noise
from .base import Features, FeatureSet


@dataclass(frozen=True)
class Values(Features):
    """The channels, unchanged."""

    name = "values"
    reason = "The pixels' own values tell the classes apart."

    @classmethod
    def suits(cls, sample: Block, noise: Noise) -> bool:
        return True

    def sets(self, channels: int) -> list[FeatureSet]:
        return [FeatureSet(self.name, channels, max_components=3)]

    def halo(self, ratios: np.ndarray) -> np.ndarray:
        return np.zeros(3, int)

    def __call__(self, block: Block) -> Block:
        return block

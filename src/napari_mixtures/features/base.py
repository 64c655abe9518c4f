"""What the pipeline needs from a kind of features."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from ..data.block import Block
from ..data.noise import Noise


@dataclass(frozen=True)
class Features(ABC):
    """A function from a block's channels to the planes that a mixture describes.

    The first planes are the channels themselves, perhaps averaged, in the image's units. Any
    others follow. A kind's dataclass fields are all that the model file keeps of it, so they hold
    numbers, text or tuples, with limits from `data.fields`.
    """

    name: ClassVar[str]
    """What `features=` and the model file call it."""
    reason: ClassVar[str] = ""
    """Why a fit chooses them, if it ever does so by itself."""
    gain_power: ClassVar[float] = 1.0
    """The added planes grow as this power of the image's brightness."""

    @classmethod
    def sized_to(cls, sample: Block, noise: Noise) -> Self:
        """The features that suit an image, from a sample of it and its noise."""
        return cls()

    def count(self, channels: int) -> int:
        """How many planes there are for this many channels."""
        return channels

    def zoomed(self, factor: float) -> Self:
        """For an image in which every structure is `factor` times as many pixels across."""
        return self

    @abstractmethod
    def halo(self, ratios: np.ndarray) -> np.ndarray:
        """How many pixels away, along z, y and x, a pixel can change another's features."""

    @abstractmethod
    def __call__(self, block: Block) -> Block:
        """The block with float32 planes (`count`, T, Z, Y, X) in place of its channels."""

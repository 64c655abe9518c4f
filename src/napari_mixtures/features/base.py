"""What the pipeline needs from a kind of features."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import ClassVar, NamedTuple, Self

import numpy as np

from ..data.block import Block
from ..data.noise import Noise
from ..data.progress import Progress

FEW_PLANES = 16
"""Strokes show the shape of a class in up to this many dimensions. In more, classes share one."""
SHRINKAGE = 0.07
"""That suits a bank of filters with one component a class. Several need twice as much."""


class FeatureSet(NamedTuple):
    """A kind's first `planes`, with one component for each stroke of a class, up to `components`.

    With any `shrinkage`, all have one covariance, which is drawn that far towards a sphere, and
    applying them is one linear map. If the first so many are the channels' `levels` and the last
    is roughness, they can tell haze.
    """

    name: str
    planes: int
    components: int
    shrinkage: float = 0.0
    levels: int = 0


@dataclass(frozen=True, eq=False)
class Planes:
    """The features of one slice: `values` (D, T, Y, X), with one for each pixel."""

    values: np.ndarray

    @property
    def nbytes(self) -> int:
        return self.values.nbytes

    def at(self, t: np.ndarray, y: np.ndarray, x: np.ndarray) -> np.ndarray:
        """(D, N) at these pixels."""
        _, _, height, width = self.values.shape
        return self.values.reshape(len(self.values), -1).take((t * height + y) * width + x, axis=1)

    def on_pixels(self, planes: np.ndarray) -> np.ndarray:
        """Other planes on the grid of the `values`, with one for each pixel."""
        return planes


@dataclass(frozen=True)
class Features(ABC):
    """A function from a block's channels to the planes that a mixture describes.

    Unless it `needs_strokes`, the first planes are the channels, perhaps averaged, in the image's
    units. A kind's dataclass fields are all that the model file keeps of it, so they hold
    numbers, text or tuples, with limits from `data.fields`.
    """

    name: ClassVar[str]
    """What `features=` and the model file call it."""
    reason: ClassVar[str] = ""
    """Why a fit chooses them, if it ever does so by itself."""
    gain_power: ClassVar[float] = 1.0
    """The added planes grow as this power of the image's brightness."""
    weighed_with: ClassVar[tuple[str, ...]] = ("values", "texture", "ridges")
    """The kinds that strokes weigh against this one, when it is asked for and adds planes."""
    needs_strokes: ClassVar[bool] = False
    """Whether there are too many planes to find classes in without strokes."""
    pretrained: ClassVar[bool] = False
    """Whether they come from a network, whose weights may be in a folder."""

    @classmethod
    def suits(cls, sample: Block, noise: Noise) -> bool:
        """Whether `features="auto"` lets strokes weigh this kind on such an image."""
        return False

    @classmethod
    def sized_to(cls, sample: Block, noise: Noise) -> Self:
        """The features that suit an image, from a sample of it and its noise."""
        return cls()

    def spanning(self, shape: tuple[int, ...]) -> Self:
        """For an image of this shape along t, z, y and x, if their scale follows its size."""
        return self

    def with_weights(self, folder: str | None, progress: Progress) -> Self:
        """With any pretrained weights loaded: those in a `folder`, or else its own."""
        return self

    def count(self, channels: int) -> int:
        """How many planes there are for this many channels."""
        return channels

    def sets(self, channels: int) -> list[FeatureSet]:
        """The ways in which strokes try these features, each of which gets a weight."""
        count = self.count(channels)
        return [FeatureSet(self.name, count, 8, 2 * SHRINKAGE * (count > FEW_PLANES))]

    def zoomed(self, factor: float) -> Self:
        """For an image in which every structure is `factor` times as many pixels across."""
        return self

    @abstractmethod
    def halo(self, ratios: np.ndarray) -> np.ndarray:
        """How many pixels away, along z, y and x, a pixel can change another's features."""

    @abstractmethod
    def __call__(self, block: Block) -> Block:
        """The block with float32 planes (`count`, T, Z, Y, X) in place of its channels."""

    def by_slice(self, block: Block, rows: slice, columns: slice) -> Callable[[int], Planes]:
        """A function that gives these rows and columns of any one slice.

        A kind with many planes overrides it, so as never to hold those of a whole block.
        """
        halo = self.halo(block.ratios)
        near = [
            slice(max(part.start - reach, 0), part.stop + reach)
            for part, reach in zip((rows, columns), halo[1:].tolist(), strict=True)
        ]
        whole = cache(lambda: self(block.part((slice(0, None), slice(0, None), *near))).values)
        y, x = (
            slice(part.start - wide.start, part.stop - wide.start)
            for part, wide in zip((rows, columns), near, strict=True)
        )
        return lambda z: Planes(np.ascontiguousarray(whole()[:, :, z, y, x]))

    def slice_by_slice(self, block: Block) -> Block:
        """What a call gives, for a kind that overrides `by_slice`."""
        _, depth, height, width = block.valid.shape
        slices = map(self.by_slice(block, slice(0, height), slice(0, width)), range(depth))
        return block.with_values(np.stack([one.on_pixels(one.values) for one in slices], axis=2))

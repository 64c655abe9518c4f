"""The interface that every kind of features implements.

Array shapes use C for channels, D for feature planes, T for frames and N for pixels. `ratios` is
the finest pixel size divided by the pixel size along z, y and x, and 0 along an axis of length 1.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from itertools import product
from math import ceil
from typing import ClassVar, NamedTuple, Self

import numpy as np
from dask.array.core import normalize_chunks

from ..data.block import BLOCK_AXES, Block
from ..data.noise import Noise
from ..data.progress import Progress
from ..engine.tiles import PIXELS_A_JOB, Output, map_tiles

MAX_FULL_COVARIANCE_PLANES = 16
"""With more feature planes, strokes are too few to estimate a covariance for each component."""
SHRINKAGE = 0.07
"""Covariance shrinkage for a filter bank with one component per class, chosen empirically.
With several components per class it is doubled."""
BAND_PIXELS = 2**15
"""Features are classified in bands of about this many pixels, which stay in a processor's cache."""

Band = tuple[slice, slice]
"""Some of a slice's frames, and some of its rows."""


class FeatureSet(NamedTuple):
    """The specification of one classifier that is trained on strokes.

    Attributes
    ----------
    name : str
        The classifier's name in a model file and in `decisions`.
    planes : int
        It uses this many of the extractor's planes, counted from the first.
    max_components : int
        A class has one mixture component per stroke, up to this many.
    shrinkage : float
        If 0, each component has its own covariance. Otherwise all share one, which is shrunk by
        this fraction towards a multiple of the identity, and the classifier is linear.
    intensity_planes : int
        If not 0, this many leading planes are local mean intensities and the last plane is local
        roughness, so that a smooth background class can be recognised at any intensity.
    """

    name: str
    planes: int
    max_components: int
    shrinkage: float = 0.0
    intensity_planes: int = 0


@dataclass(frozen=True, eq=False)
class Planes:
    """The features of one z slice at every pixel, as `values` of shape (D, T, Y, X)."""

    values: np.ndarray

    @property
    def nbytes(self) -> int:
        return self.values.nbytes

    def at(self, t: np.ndarray, y: np.ndarray, x: np.ndarray) -> np.ndarray:
        """Return the features (D, N) at the pixels with indices `t`, `y` and `x`, each (N,)."""
        _, _, height, width = self.values.shape
        return self.values.reshape(len(self.values), -1).take((t * height + y) * width + x, axis=1)

    def bands(self) -> Iterator[tuple[Band, "Planes"]]:
        """Yield bands that together cover the pixels, each with its features."""
        for frames, rows in cut_into_bands(*self.values.shape[1:]):
            yield (frames, rows), Planes(np.ascontiguousarray(self.values[:, frames, rows]))

    def on_pixels(self, planes: np.ndarray) -> np.ndarray:
        """Resample `planes` (..., Y, X) from the grid of `values` to the pixel grid.

        Here the two grids are the same. A subclass may hold its values on a coarser one.
        """
        return planes


def cut_into_bands(frames: int, height: int, width: int) -> Iterator[Band]:
    """Divide frames of this size into bands of about `BAND_PIXELS`."""
    rows = ceil(height / ceil(height * width / BAND_PIXELS))
    together = max(BAND_PIXELS // (height * width), 1)
    for t, y in product(range(0, frames, together), range(0, height, rows)):
        yield slice(t, t + together), slice(y, y + rows)


@dataclass(frozen=True)
class Features(ABC):
    """A feature extractor: a function from a block's channels to feature planes.

    Unless `needs_strokes` is set, the first C planes are the channels, possibly smoothed, in the
    image's units. A subclass's dataclass fields are all that a model file stores of it, so they
    must be numbers, text or tuples, with limits from `data.fields`.
    """

    name: ClassVar[str]
    """The value of `features=` that selects this kind, and its `kind` in a model file."""
    reason: ClassVar[str] = ""
    """The sentence that `decisions` gives when an automatic fit chooses this kind."""
    gain_power: ClassVar[float] = 1.0
    """Multiplying the image by g multiplies the planes after the first C by g ** `gain_power`."""
    weighed_with: ClassVar[tuple[str, ...]] = ("values", "texture", "ridges")
    """The other kinds that join the ensemble when this one is requested with strokes."""
    needs_strokes: ClassVar[bool] = False
    """Whether there are too many planes for an unsupervised fit."""
    pretrained: ClassVar[bool] = False
    """Whether the planes come from a pretrained network, whose weights must be loaded."""

    @classmethod
    def suits(cls, sample: Block, noise: Noise) -> bool:
        """Return whether `features="auto"` adds this kind to the ensemble for this image."""
        return False

    @classmethod
    def sized_to(cls, sample: Block, noise: Noise) -> Self:
        """Create the extractor with its fields estimated from an image's `sample` and `noise`."""
        return cls()

    def spanning(self, shape: tuple[int, ...]) -> Self:
        """Return a copy scaled to an image of `shape` (t, z, y, x), if its size matters."""
        return self

    def with_weights(self, folder: str | None, progress: Progress) -> Self:
        """Return a copy with its network loaded, from `folder` if that is not None."""
        return self

    def count(self, channels: int) -> int:
        """Return the number of planes D for an image with this many channels."""
        return channels

    def sets(self, channels: int) -> list[FeatureSet]:
        """Return the classifiers that are trained on these features when there are strokes."""
        count = self.count(channels)
        shrinkage = 2 * SHRINKAGE if count > MAX_FULL_COVARIANCE_PLANES else 0.0
        return [FeatureSet(self.name, count, max_components=8, shrinkage=shrinkage)]

    def zoomed(self, factor: float) -> Self:
        """Return a copy for an image in which structures are `factor` times as many pixels wide."""
        return self

    @abstractmethod
    def halo(self, ratios: np.ndarray) -> np.ndarray:
        """Return the radius (3,) of a pixel's receptive field, in pixels along z, y and x."""

    @abstractmethod
    def __call__(self, block: Block) -> Block:
        """Return the block with float32 planes (D, T, Z, Y, X) in place of its channels."""

    def in_parts(self, block: Block) -> Block:
        """Return `self(block)`, computed in parts on all cores. This suits a fit's large sample."""
        (frames, depth, height, width), halo = block.valid.shape, self.halo(block.ratios)
        if block.valid.size <= 2 * PIXELS_A_JOB or not halo.any():
            return self(block)
        rows = ceil(height / 2) if frames == 1 and height > 4 * halo[1] else height
        sides = max(PIXELS_A_JOB // (depth * height * width), 1), depth, rows, width
        output = Output(BLOCK_AXES, lead=(self.count(len(block.values)),))
        chunks = normalize_chunks(sides, block.valid.shape)
        values = map_tiles(
            lambda tile: tile.crop(self(block.part(tile.region)).values),
            [],
            chunks,
            halo.tolist(),
            output,
        )
        return block.with_values(values)

    def by_slice(self, block: Block, rows: slice, columns: slice) -> Callable[[int], Planes]:
        """Return a function from a z index to that slice's features in `rows` and `columns`.

        This default computes all slices on the first call. A kind with many planes overrides it to
        compute one slice at a time, which saves memory.
        """
        halo = self.halo(block.ratios)
        padded = [
            slice(max(span.start - radius, 0), span.stop + radius)
            for span, radius in zip((rows, columns), halo[1:].tolist(), strict=True)
        ]
        all_slices = cache(
            lambda: self(block.part((slice(0, None), slice(0, None), *padded))).values
        )
        y, x = (
            slice(span.start - padded_span.start, span.stop - padded_span.start)
            for span, padded_span in zip((rows, columns), padded, strict=True)
        )
        return lambda z: Planes(np.ascontiguousarray(all_slices()[:, :, z, y, x]))

    def slice_by_slice(self, block: Block) -> Block:
        """Implement `__call__` by stacking slices, for a kind that overrides `by_slice`."""
        _, depth, height, width = block.valid.shape
        slices = map(self.by_slice(block, slice(0, height), slice(0, width)), range(depth))
        return block.with_values(
            np.stack([planes.on_pixels(planes.values) for planes in slices], axis=2)
        )

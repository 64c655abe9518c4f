"""What a pretrained network sees in each patch of a plane.

It runs on windows that are fixed in the scan and overlap, so any block finds the same features.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import product
from math import ceil
from typing import Annotated, NamedTuple, Self

import numpy as np
from annotated_types import Interval

from ..data.block import Block
from ..data.fields import Name, Positive
from ..data.noise import Noise
from ..data.progress import Progress
from ..data.spread import thinned
from . import network
from .base import Features, FeatureSet, Planes
from .coarse_planes import CoarsePlanes

ACROSS = 32
"""The painted image is about so many patches across, as the pictures that trained the network."""
PATCH = (3.5, 24.0)
"""In pixels: the least and the greatest side of a patch. The greatest bounds the halo."""
WINDOW, STRIDE = 48, 32
"""In patches. Most pictures are one window."""
BULK = (0.005, 0.998)
"""These quantiles of a window become black and white."""
FLATTEST = 0.25
"""They are at least this share of the painted image's apart, so that an empty window stays so."""
SHRINKAGE = 0.9
"""Strokes cover few patches, beside the number of features."""


@dataclass(frozen=True)
class Deep(Features):
    """The `width` features of each `patch`, whose side is in pixels, by these `weights`.

    They are a name or a folder, and their file has this SHA-256 `digest`. `span` is the painted
    image's range of values. Its pixels are each `zoom` pixels of this one.
    """

    span: Positive
    patch: Annotated[float, Interval(ge=PATCH[0], le=PATCH[1])] = 14.0
    weights: Name = network.WEIGHTS
    digest: Name = ""
    width: Annotated[int, Interval(ge=1, le=2048)] = 384
    zoom: Annotated[float, Interval(ge=1 / 8, le=8)] = 1.0

    name = "deep"
    needs_strokes = True
    pretrained = True

    @classmethod
    def sized_to(cls, sample: Block, noise: Noise) -> Self:
        return cls(float(np.ptp(np.quantile(thinned(sample.pixels), BULK))) or 1.0)

    def spanning(self, shape: tuple[int, ...]) -> Self:
        side = np.clip((shape[2] * shape[3]) ** 0.5 / ACROSS, *PATCH)
        return replace(self, patch=round(float(side), 2))

    def with_weights(self, folder: str | None, progress: Progress) -> Self:
        found = network.load(weights := folder or self.weights, progress)
        if self.digest not in ("", found.digest):
            raise ValueError(
                f"The model needs other weights than those of {weights}: it was painted with "
                f"{self.weights}, of SHA-256 {self.digest[:12]}."
            )
        return replace(self, weights=weights, digest=found.digest, width=found.width)

    def count(self, channels: int) -> int:
        return self.width

    def sets(self, channels: int) -> list[FeatureSet]:
        return [FeatureSet(self.name, self.width, 1, SHRINKAGE)]

    def zoomed(self, factor: float) -> Self:
        return replace(self, zoom=self.zoom * factor)

    def halo(self, ratios: np.ndarray) -> np.ndarray:
        return np.r_[0, np.ceil((WINDOW + 2) * self._sides(ratios))].astype(int)

    def __call__(self, block: Block) -> Block:
        return self.slice_by_slice(block)

    def by_slice(self, block: Block, rows: slice, columns: slice) -> Callable[[int], Planes]:
        sizes = zip(block.origin[2:], block.valid.shape[2:], self._sides(block.ratios), strict=True)
        down, along = (
            _Axis.of(part, *size) for part, size in zip((rows, columns), sizes, strict=True)
        )

        def planes(z: int) -> Planes:
            run = network.load(self.weights)
            sums = np.zeros((self.width, len(block.valid), down.size, along.size), np.float32)
            total = np.zeros(sums.shape[2:], np.float32)
            for y, x in product(down.windows(), along.windows()):
                weight = np.outer(y.weights, x.weights)
                total[y.target, x.target] += weight
                for t, valid in enumerate(block.valid[:, z]):
                    pixels = np.ix_(y.pixels, x.pixels)
                    if (inside := valid[pixels]).any():
                        values = block.values[:, t, z, pixels[0], pixels[1]]
                        picture = self._picture(values, inside)
                        found = run(picture, (y.patches, x.patches))[:, y.source, x.source]
                        sums[:, t, y.target, x.target] += weight * found
            return CoarsePlanes(sums / total, down.places, along.places)

        return planes

    def _sides(self, ratios: np.ndarray) -> np.ndarray:
        return np.maximum(self.patch * self.zoom * ratios[1:], 1)

    def _picture(self, values: np.ndarray, valid: np.ndarray) -> np.ndarray:
        """RGB from 0 to 1. Other channels are shared among the three, and grey fills the rest."""
        colours = [values[c::3] if c < len(values) else values for c in range(3)]
        picture = np.array([sum(own) / np.float32(len(own)) for own in colours])
        low, high = np.quantile(thinned(picture[:, valid]), BULK).tolist()
        return ((picture - low) / max(high - low, FLATTEST * self.span)).clip(0, 1) * valid


class _Window(NamedTuple):
    """Along one axis: the block's `pixels` that make so many `patches`.

    Those at `source` are wanted at `target`, with `weights` that fall towards the window's ends.
    """

    pixels: np.ndarray
    patches: int
    source: slice
    target: slice
    weights: np.ndarray


class _Axis(NamedTuple):
    """A block from pixel `start` to `stop` of its scan, in which a patch has this `side`.

    It wants a run of patches of this `size` from the `first`, in which its pixels have `places`.
    """

    start: int
    stop: int
    side: float
    first: int
    size: int
    places: np.ndarray

    @classmethod
    def of(cls, wanted: slice, start: int, size: int, side: float) -> Self:
        places = (start + np.arange(wanted.start, wanted.stop) + 0.5) / side - 0.5
        places = places.clip(0, ceil((start + size) / side) - 1)
        first = int(places[0])
        return cls(start, start + size, side, first, ceil(places[-1]) + 1 - first, places - first)

    def windows(self) -> Iterator[_Window]:
        """Those that hold a wanted patch. None is begun where the last one reached the edge."""
        end, last = ceil(self.stop / self.side), self.first + self.size
        for low in range(max(self.first - WINDOW + STRIDE, 0) // STRIDE * STRIDE, last, STRIDE):
            high = min(low + WINDOW, end)
            own = np.arange(max(low, self.first), min(high, last))
            if len(own) and (low == 0 or high > low - STRIDE + WINDOW):
                pixels = np.arange(round(low * self.side), round(high * self.side))
                source, target = (slice(own[0] - at, own[-1] + 1 - at) for at in (low, self.first))
                weights = np.minimum(own - low + 1, low + WINDOW - own).astype(np.float32)
                pixels = np.minimum(pixels, self.stop - 1) - self.start
                yield _Window(pixels, high - low, source, target, weights)

"""What a pixel's surroundings look like: the features that painted classes are told apart by."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import Annotated, Self

import numpy as np
from annotated_types import Gt, Interval

from ..data.block import Block
from ..data.fields import Positive, Width
from ..data.noise import Noise
from ..engine.kernels import ONE, Taps, gaussian_taps, local_mean, reach
from .base import Features, FeatureSet, Planes
from .coarse_planes import every_other

WIDTHS = (1, 2, 4, 8)
"""The windows, as multiples of the finest."""
ACROSS = 0.5
"""Slices are mixed once, in this share of the finest window, so a plane needs only a few others."""


FINEST = 2.0
"""The narrowest window's deviation in pixels, in the image that is painted."""


@dataclass(frozen=True)
class Texture(Features):
    """Each channel's local mean, then its contrast with the surroundings; edges at two scales; and
    roughness.

    The means are in the image's units. The rest are in roots of `unit`, which evens their spread.
    Lengths are in the pixels of the painted image, each of which is `zoom` pixels of this one.
    """

    finest: Annotated[Width, Gt(0)]
    unit: Positive
    zoom: Annotated[float, Interval(ge=1 / 8, le=8)] = 1.0

    name = "texture"
    gain_power = 0.5
    weighed_with = ("ridges",)

    @classmethod
    def suits(cls, sample: Block, noise: Noise) -> bool:
        return True

    @classmethod
    def sized_to(cls, sample: Block, noise: Noise) -> Self:
        return cls(FINEST, sample.deviation)

    def count(self, channels: int) -> int:
        return 2 * channels + 3

    def sets(self, channels: int) -> list[FeatureSet]:
        (own,) = super().sets(channels)
        return [own if own.shrinkage else own._replace(levels=channels)]

    def zoomed(self, factor: float) -> Self:
        return replace(self, zoom=self.zoom * factor)

    def halo(self, ratios: np.ndarray) -> np.ndarray:
        ratios = ratios * self.zoom
        fine, small, medium, wide = (reach(_window(self.finest * n, ratios)) for n in WIDTHS)
        across = reach(_across(self.finest, ratios))
        return np.maximum(fine + wide, small + medium + [0, 1, 1]) + across + [0, 1, 1]

    def by_slice(self, block: Block, rows: slice, columns: slice) -> Callable[[int], Planes]:
        own = partial(Features.by_slice, self, block)
        if self.finest * self.zoom * block.ratios[1:].min() < FINEST:
            return own(rows, columns)
        return every_other(own, (rows, columns), block.origin[2:], block.valid.shape[2:])

    def __call__(self, block: Block) -> Block:
        ratios, channels = block.ratios * self.zoom, len(block.values)
        fine, small, medium, wide = (_window(self.finest * n, ratios) for n in WIDTHS)

        def mean(planes: np.ndarray, taps: Taps) -> np.ndarray:
            return local_mean(planes, block.valid, taps)

        values = block.values
        if reach(across := _across(self.finest, ratios)).any():
            values = mean(values, across)
        out = np.empty((self.count(channels), *block.valid.shape), np.float32)
        values = values / np.float32(self.unit)
        level = mean(values, fine)
        np.multiply(level, np.float32(self.unit), out=out[:channels])
        # Channel by channel, since planes that are used again at once are still in the cache.
        surroundings = _sparse(wide, self.finest, ratios)
        for own, root in zip(level, out[channels:-3], strict=True):
            contrast = own - mean(own, surroundings)
            np.copysign(np.sqrt(np.abs(contrast, out=root), out=root), contrast, out=root)
        out[-3] = _steepness(level, ratios)
        out[-2] = _steepness(mean(values, medium), ratios)
        out[-1] = mean(_root_length(values, (own - mean(own, small) for own in values)), medium)
        return block.with_values(out)


def _window(width: float, ratios: np.ndarray) -> Taps:
    return gaussian_taps(width * ratios * (0, 1, 1))


def _sparse(window: Taps, finest: float, ratios: np.ndarray) -> Taps:
    """With only as many taps as values that are smooth at the `finest` width need."""
    steps = np.maximum(2 * finest * ratios, 1).astype(int)
    z, y, x = (
        taps * (np.arange(len(taps)) % step == 0) for taps, step in zip(window, steps, strict=True)
    )
    return z, y, x


def _across(finest: float, ratios: np.ndarray) -> Taps:
    return gaussian_taps(ACROSS * finest * ratios)[0], ONE, ONE


def _steepness(level: np.ndarray, ratios: np.ndarray) -> np.ndarray:
    axes = [axis for axis in (-2, -1) if level.shape[axis] > 1]
    return _root_length(level, (_slope(one, a, ratios[a]) for a in axes for one in level))


def _slope(values: np.ndarray, axis: int, ratio: float) -> np.ndarray:
    """`np.gradient` times the ratio, in a third of the time."""
    slope = np.empty_like(values)
    rows, out = values.swapaxes(0, axis), slope.swapaxes(0, axis)
    np.subtract(rows[2:], rows[:-2], out=out[1:-1])
    out[0], out[-1] = 2 * (rows[1] - rows[0]), 2 * (rows[-1] - rows[-2])
    return np.multiply(slope, np.float32(ratio / 2), out=slope)


def _root_length(like: np.ndarray, parts: Iterable[np.ndarray]) -> np.ndarray:
    """The square root of the length of the vector with these parts, which are written over."""
    total = np.zeros_like(like[0])
    for part in parts:
        total += np.square(part, out=part)
    return np.sqrt(np.sqrt(total, out=total), out=total)

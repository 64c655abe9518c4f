"""Texture features: local mean, local contrast, edge strength and roughness.

The constants here define the features that saved models were trained on, and must not change.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import Annotated, Self

import numpy as np
from annotated_types import Gt, Interval

from ..data.block import Block
from ..data.fields import Positive, Width
from ..data.noise import Noise
from ..engine.kernels import IDENTITY_TAPS, Taps, gaussian_taps, local_mean, window_radii
from .base import Features, FeatureSet, Planes
from .coarse_planes import subsample_by_two

MIN_SIGMA = 2.0
"""Standard deviation of the finest Gaussian, in pixels of the training image."""
SIGMA_MULTIPLES = (1, 2, 4, 8)
"""The four Gaussians' standard deviations, as multiples of the finest."""
Z_SIGMA_FRACTION = 0.5
"""A volume is smoothed along z only once, by this fraction of the finest standard deviation."""


@dataclass(frozen=True)
class Texture(Features):
    """2 C + 3 texture planes for C channels.

    In order, they are each channel's local mean, each channel's difference of Gaussians, the
    gradient magnitude at two scales, and roughness (the local mean magnitude of the high-pass
    image). The means are in the image's units. The rest are divided by `unit` and compressed by a
    square root, which makes their variance more even.

    Attributes
    ----------
    finest : float
        Standard deviation of the finest Gaussian, in pixels of the training image.
    unit : float
        The training image's standard deviation.
    zoom : float
        The training image's pixel size divided by the current image's. It scales every filter.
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
        return cls(MIN_SIGMA, sample.deviation)

    def count(self, channels: int) -> int:
        return 2 * channels + 3

    def sets(self, channels: int) -> list[FeatureSet]:
        (feature_set,) = super().sets(channels)
        return [
            feature_set
            if feature_set.shrinkage
            else feature_set._replace(intensity_planes=channels)
        ]

    def zoomed(self, factor: float) -> Self:
        return replace(self, zoom=self.zoom * factor)

    def halo(self, ratios: np.ndarray) -> np.ndarray:
        ratios = ratios * self.zoom
        fine, small, medium, wide = (
            window_radii(_in_plane_kernel(self.finest * n, ratios)) for n in SIGMA_MULTIPLES
        )
        along_z = window_radii(_z_kernel(self.finest, ratios))
        return np.maximum(fine + wide, small + medium + [0, 1, 1]) + along_z + [0, 1, 1]

    def by_slice(self, block: Block, rows: slice, columns: slice) -> Callable[[int], Planes]:
        full_resolution = partial(Features.by_slice, self, block)
        if self.finest * self.zoom * block.ratios[1:].min() < MIN_SIGMA:
            return full_resolution(rows, columns)
        return subsample_by_two(
            full_resolution, (rows, columns), block.origin[2:], block.valid.shape[2:]
        )

    def __call__(self, block: Block) -> Block:
        ratios, channels = block.ratios * self.zoom, len(block.values)
        fine, small, medium, wide = (
            _in_plane_kernel(self.finest * n, ratios) for n in SIGMA_MULTIPLES
        )

        def mean(planes: np.ndarray, taps: Taps) -> np.ndarray:
            return local_mean(planes, block.valid, taps)

        values = block.values
        if window_radii(along_z := _z_kernel(self.finest, ratios)).any():
            values = mean(values, along_z)
        out = np.empty((self.count(channels), *block.valid.shape), np.float32)
        values = values / np.float32(self.unit)
        smoothed = mean(values, fine)
        np.multiply(smoothed, np.float32(self.unit), out=out[:channels])
        # One channel at a time, so that each plane stays in the processor's cache.
        surroundings = _dilated(wide, self.finest, ratios)
        for channel, target in zip(smoothed, out[channels:-3], strict=True):
            contrast = channel - mean(channel, surroundings)
            np.copysign(np.sqrt(np.abs(contrast, out=target), out=target), contrast, out=target)
        out[-3] = _sqrt_gradient_magnitude(smoothed, ratios)
        out[-2] = _sqrt_gradient_magnitude(mean(values, medium), ratios)
        out[-1] = mean(
            _sqrt_norm(values, (channel - mean(channel, small) for channel in values)), medium
        )
        return block.with_values(out)


def _in_plane_kernel(sigma: float, ratios: np.ndarray) -> Taps:
    """Return a Gaussian kernel along y and x, with `sigma` in pixels of the finest axis."""
    return gaussian_taps(sigma * ratios * (0, 1, 1))


def _dilated(window: Taps, finest: float, ratios: np.ndarray) -> Taps:
    """Keep only every few taps of `window`, for an input that is smoothed by `finest` pixels."""
    steps = np.maximum(2 * finest * ratios, 1).astype(int)
    z, y, x = (
        taps * (np.arange(len(taps)) % step == 0) for taps, step in zip(window, steps, strict=True)
    )
    return z, y, x


def _z_kernel(finest: float, ratios: np.ndarray) -> Taps:
    """Return the Gaussian kernel that smooths along z only."""
    return gaussian_taps(Z_SIGMA_FRACTION * finest * ratios)[0], IDENTITY_TAPS, IDENTITY_TAPS


def _sqrt_gradient_magnitude(channels: np.ndarray, ratios: np.ndarray) -> np.ndarray:
    """Return the root of the in-plane gradient magnitude (T, Z, Y, X), over all channels."""
    axes = [axis for axis in (-2, -1) if channels.shape[axis] > 1]
    return _sqrt_norm(
        channels,
        (_derivative(channel, axis, ratios[axis]) for axis in axes for channel in channels),
    )


def _derivative(values: np.ndarray, axis: int, ratio: float) -> np.ndarray:
    """Return `np.gradient(values, axis=axis) * ratio`, in a third of the time that NumPy takes."""
    slope = np.empty_like(values)
    rows, out = values.swapaxes(0, axis), slope.swapaxes(0, axis)
    np.subtract(rows[2:], rows[:-2], out=out[1:-1])
    out[0], out[-1] = 2 * (rows[1] - rows[0]), 2 * (rows[-1] - rows[-2])
    return np.multiply(slope, np.float32(ratio / 2), out=slope)


def _sqrt_norm(like: np.ndarray, components: Iterable[np.ndarray]) -> np.ndarray:
    """Return the root of the Euclidean norm over `components`, which are overwritten.

    The result, and each component, has the shape of `like[0]`.
    """
    total = np.zeros_like(like[0])
    for component in components:
        total += np.square(component, out=component)
    return np.sqrt(np.sqrt(total, out=total), out=total)

"""A multiscale Gaussian-derivative filter bank, for ridges, sheets, blobs and edges.

The Hessian's eigenvalues distinguish these shapes regardless of their orientation [1]_. The
constants here define the filter bank that saved models were trained on, and must not change.

References
----------
.. [1] Frangi, Niessen, Vincken and Viergever (1998). Multiscale vessel enhancement filtering.
.. [2] Lindeberg (1998). Feature detection with automatic scale selection.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache
from typing import Annotated, NamedTuple, Self

import numpy as np
from annotated_types import Interval, Len

from ..data.block import Block
from ..data.fields import Positive, Value
from ..data.noise import Noise
from ..data.spread import thinned
from ..engine.kernels import Taps, gaussian_taps, local_mean, window_radii
from .base import SHRINKAGE, Band, Features, FeatureSet, Planes, cut_into_bands
from .derivatives import derivatives_2d, derivatives_3d, signed_sqrt

MIN_SIGMA = 0.7
"""Standard deviation of the finest Gaussian, in pixels. It doubles from each scale to the next."""
SCALES_2D = 6
SCALES_3D = 4
"""A volume has fewer scales, because a wide halo costs more there."""
FINE_SCALES = 3
"""The finest scales, which also get a classifier of their own. Only they smooth along z."""
MAX_CHANNELS = 3
"""An image with more channels is reduced to this many principal components."""
MAX_ANISOTROPY = 4
"""Slices that are further apart than this, in pixels, are filtered in 2-D."""
SQRT_KNEE = 0.02
"""Larger responses, in image standard deviations, are compressed by a square root."""
STENCIL = np.array([[-1], [0], [1]])
"""The offsets of a central difference, in steps."""


@dataclass(frozen=True)
class Ridges(Features):
    """The smoothed image, gradient magnitude and Hessian eigenvalues at several scales.

    The first three groups of planes are the unsmoothed image and the local mean magnitude of two
    differences of Gaussians. Then each scale adds four groups, or five in 3-D. A group has one
    plane for each row of `mixes`.

    Attributes
    ----------
    unit : float
        The training image's standard deviation, by which the channels are divided.
    mixes : tuple of tuple of float
        Each row holds the weights of one linear combination of the channels that is filtered.
    centres : tuple of float
        The median of each combination in the training image, which is subtracted.
    volume : bool
        Whether the filters are three-dimensional.
    zoom : float
        The training image's pixel size divided by the current image's. It scales every filter.
    """

    unit: Positive
    mixes: Annotated[tuple[tuple[Value, ...], ...], Len(1, MAX_CHANNELS)]
    centres: Annotated[tuple[Value, ...], Len(1, MAX_CHANNELS)]
    volume: bool = False
    zoom: Annotated[float, Interval(ge=1 / 8, le=8)] = 1.0

    name = "ridges"
    weighed_with = ()
    needs_strokes = True

    @classmethod
    def suits(cls, sample: Block, noise: Noise) -> bool:
        return True

    @classmethod
    def sized_to(cls, sample: Block, noise: Noise) -> Self:
        pixels = thinned(sample.pixels, 2**13).astype(float)
        mixes = np.eye(len(pixels))
        if len(pixels) > MAX_CHANNELS:
            mixes = (
                np.linalg.eigh(np.cov(pixels, bias=True))[1].T[: -MAX_CHANNELS - 1 : -1].round(6)
            )
        centres = tuple(np.median(mixes @ pixels, axis=1).tolist())
        volume = bool(sample.ratios[0] * MAX_ANISOTROPY >= 1)
        return cls(sample.deviation, tuple(map(tuple, mixes.tolist())), centres, volume)

    def count(self, channels: int) -> int:
        if {len(mix) for mix in self.mixes} != {channels} or len(self.centres) != len(self.mixes):
            raise ValueError(f"the mixes of the ridges are not of {channels} channels")
        return self._plane_count(SCALES_3D if self.volume else SCALES_2D)

    def sets(self, channels: int) -> list[FeatureSet]:
        return [
            FeatureSet("ridges", self._plane_count(FINE_SCALES), 1, SHRINKAGE),
            FeatureSet("shapes", self.count(channels), 1, SHRINKAGE),
            FeatureSet("context", self.count(channels), 16, 2 * SHRINKAGE),
        ]

    def zoomed(self, factor: float) -> Self:
        return replace(self, zoom=self.zoom * factor)

    def halo(self, ratios: np.ndarray) -> np.ndarray:
        windows, steps = zip(*self._scales(ratios), strict=True)
        return sum(map(window_radii, windows)) + steps[-1]

    def __call__(self, block: Block) -> Block:
        return self.slice_by_slice(block)

    def by_slice(self, block: Block, rows: slice, columns: slice) -> Callable[[int], Planes]:
        scales, count = self._scales(block.ratios), len(self.mixes)

        @cache
        def blurred(scale: int) -> np.ndarray:
            """The mixed channels smoothed to this scale, or unsmoothed for scale -1."""
            if scale >= 0:
                return local_mean(blurred(scale - 1), block.valid, scales[scale][0])
            mixed = np.empty((count, *block.valid.shape), np.float32)
            for out, mix, centre in zip(mixed, self.mixes, self.centres, strict=True):
                terms = (
                    channel * np.float32(weight)
                    for channel, weight in zip(block.values, mix, strict=True)
                    if weight
                )
                out[...] = (sum(terms) - np.float32(centre)) / np.float32(self.unit)
            return mixed

        def planes(z: int) -> Planes:
            in_slice = (..., slice(z, z + 1), slice(None), slice(None))
            leading = [blurred(-1)[:, :, z, rows, columns]]
            for group, (fine, coarse) in enumerate(((-1, 1), (0, 2)), 1):
                band = np.abs(blurred(fine)[in_slice] - blurred(coarse)[in_slice])
                window = gaussian_taps(2 * group * self.zoom * block.ratios * (0, 1, 1))
                means = local_mean(band, block.valid[in_slice], window)
                leading.append(means[:, :, 0, rows, columns])
            levels = []
            for scale, (_, steps) in enumerate(scales):
                # Multiplying each derivative by sigma makes the scales comparable (Lindeberg 1998).
                sigmas = MIN_SIGMA * 2**scale * self.zoom * block.ratios
                factors = (sigmas / steps.clip(1)).astype(np.float32)
                depth, step = block.valid.shape[1], int(steps[0])
                slices = np.clip([z - step, z, z + step], 0, depth - 1) if self.volume else [z]
                top, left = max(rows.start - steps[1], 0), max(columns.start - steps[2], 0)
                image = blurred(scale)[
                    ..., top : rows.stop + steps[1], left : columns.stop + steps[2]
                ]
                image = image if len(slices) == depth == 1 else image[:, :, slices]
                corner = int(rows.start - top), int(columns.start - left)
                steps = np.array([1, *steps[1:]])
                levels.append(_Level(np.ascontiguousarray(image), steps, factors, *corner))
            signed_sqrt((stacked := np.array(leading)).reshape(-1), SQRT_KNEE)
            return _ScaleSpace(stacked, levels)

        return planes

    def _plane_count(self, scales: int) -> int:
        """Return the number of planes up to and including this many scales."""
        return len(self.mixes) * (3 + scales * (4 + self.volume))

    def _scales(self, ratios: np.ndarray) -> list[tuple[Taps, np.ndarray]]:
        """Return each scale's kernel and its finite-difference step (3,), in pixels.

        The kernel smooths the previous scale to this one. It is dilated (à trous), because its
        input is already smooth.
        """
        ratios = self.zoom * ratios * (self.volume, 1, 1)
        scales: list[tuple[Taps, np.ndarray]] = []
        for scale in range(SCALES_3D if self.volume else SCALES_2D):
            sigmas = MIN_SIGMA * 2**scale * ratios
            increments = sigmas * (0.75**0.5 if scale else 1) * (scale < FINE_SCALES, 1, 1)
            dilations = np.maximum(sigmas / 2, 1).astype(int)
            z, y, x = (
                taps * (np.arange(len(taps)) % dilation == 0)
                for taps, dilation in zip(gaussian_taps(increments), dilations, strict=True)
            )
            steps = np.maximum(np.rint(sigmas / (2 * MIN_SIGMA)), 1).astype(int) * (ratios > 0)
            steps[0] = min(steps[0], scales[-1][1][0]) if scale >= FINE_SCALES else steps[0]
            scales.append(((z, y, x), steps))
        return scales


class _Level(NamedTuple):
    """One scale of one slice.

    Attributes
    ----------
    image : ndarray, shape (C, T, 1 or 3, Y, X)
        The smoothed slice. In a volume, it lies between the two slices that its derivatives read.
    steps, factors : ndarray, shape (3,)
        The spacing of the finite differences in `image`, and the factor on each, along z, y and x.
    top, left : int
        The row and column of `image` at which the planes start.
    """

    image: np.ndarray
    steps: np.ndarray
    factors: np.ndarray
    top: int
    left: int

    def around(self, t: np.ndarray, y: np.ndarray, x: np.ndarray) -> "_Level":
        """Return the 3 x 3 stencils of N pixels, as a level of one row of N pixels."""
        channels, _, depth, height, width = self.image.shape
        rows = np.clip(y + self.top + self.steps[1] * STENCIL, 0, height - 1)
        columns = np.clip(x + self.left + self.steps[2] * STENCIL, 0, width - 1)
        slices = t * depth + np.arange(depth)[:, None]
        indices = ((slices[:, None] * height + rows) * width)[:, :, None] + columns
        stencils = self.image.reshape(channels, -1).take(indices, axis=1)
        steps = np.array([1, 1, len(t)])
        return _Level(stencils.reshape(channels, 1, depth, 3, -1), steps, self.factors, 1, len(t))


class _ScaleSpace(Planes):
    """One slice's smoothed images, from which its planes are derived wherever they are read.

    They take a third of the planes' memory, and deriving a band is as quick as fetching it.

    Parameters
    ----------
    leading : ndarray, shape (3, C, T, Y, X)
        The groups of planes that are not derivatives.
    levels : list of _Level
    """

    def __init__(self, leading: np.ndarray, levels: list[_Level]) -> None:
        self._leading, self._levels = leading, levels

    @property
    def nbytes(self) -> int:
        return self._leading.nbytes + sum(level.image.nbytes for level in self._levels)

    @property
    def values(self) -> np.ndarray:  # type: ignore[override]
        return self._derived(slice(None), slice(0, None))

    def bands(self) -> Iterator[tuple[Band, Planes]]:
        for band in cut_into_bands(*self._leading.shape[2:]):
            yield band, Planes(self._derived(*band))

    def at(self, t: np.ndarray, y: np.ndarray, x: np.ndarray) -> np.ndarray:
        levels = [level.around(t, y, x) for level in self._levels]
        return _ScaleSpace(self._leading[:, :, None, None, t, y, x], levels).values[:, 0, 0]

    def _derived(self, frames: slice, rows: slice) -> np.ndarray:
        """Return the planes (D, T, Y, X) of these `frames` and `rows`."""
        leading, is_volume = self._leading[:, :, frames, rows], self._levels[0].image.shape[2] > 1
        shape, derivatives = leading.shape[1:], derivatives_3d if is_volume else derivatives_2d
        out = np.empty((3 + len(self._levels) * (4 + is_volume), *shape), np.float32)
        out[:3], by_level = leading, out[3:].reshape(len(self._levels), -1, *shape)
        for (image, steps, factors, top, left), groups in zip(self._levels, by_level, strict=True):
            start = int(is_volume), top + rows.start, left
            for c, t in np.ndindex(shape[:2]):
                derivatives(image[c, frames][t], *start, steps, factors, tuple(groups[:, c, t]))
            signed_sqrt(groups.reshape(-1), SQRT_KNEE)
        return out.reshape(-1, *shape[1:])

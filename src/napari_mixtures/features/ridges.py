"""Ridges, sheets, blobs and edges at several scales, from Gaussian derivatives.

The eigenvalues of the Hessian tell those shapes apart whichever way they lie (Frangi et al. 1998).
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from typing import Annotated, Self

import numpy as np
from annotated_types import Interval, Len

from ..data.block import Block
from ..data.fields import Positive, Value
from ..data.noise import Noise
from ..data.spread import thinned
from ..engine.kernels import Taps, gaussian_taps, local_mean, reach
from .base import SHRINKAGE, Features, FeatureSet, Planes
from .derivatives import plane_shapes, squash, volume_shapes

FINEST = 0.7
"""The narrowest window's deviation in pixels. Each scale after it is twice as wide."""
SCALES, VOLUME_SCALES = 6, 4
"""How many there are. A volume has fewer, since its halo costs more."""
FINE = 3
"""The first so many scales are also tried by themselves, and are all that mix slices."""
MIXES = 3
"""Of more channels than this, so many principal components are filtered."""
THICKEST = 4
"""Slices that are over this many pixels apart are filtered one by one."""
KNEE = 0.02
"""In the image's deviations: responses beyond this count by their root, so that no edge rules."""


@dataclass(frozen=True)
class Ridges(Features):
    """At each scale, the local mean, the gradient's length and the Hessian's eigenvalues.

    They are those of each of the `mixes` of the channels, less its `centres`, in `unit`s. In a
    `volume` they are three-dimensional. Lengths are in the pixels of the painted image, each of
    which is `zoom` pixels of this one.
    """

    unit: Positive
    mixes: Annotated[tuple[tuple[Value, ...], ...], Len(1, MIXES)]
    centres: Annotated[tuple[Value, ...], Len(1, MIXES)]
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
        x = thinned(sample.pixels, 2**13).astype(float)
        mixes = np.eye(len(x))
        if len(x) > MIXES:
            mixes = np.linalg.eigh(np.cov(x, bias=True))[1].T[: -MIXES - 1 : -1].round(6)
        centres = tuple(np.median(mixes @ x, axis=1).tolist())
        volume = bool(sample.ratios[0] * THICKEST >= 1)
        return cls(sample.deviation, tuple(map(tuple, mixes.tolist())), centres, volume)

    def count(self, channels: int) -> int:
        if {len(one) for one in self.mixes} != {channels} or len(self.centres) != len(self.mixes):
            raise ValueError(f"the mixes of the ridges are not of {channels} channels")
        return self._planes(VOLUME_SCALES if self.volume else SCALES)

    def sets(self, channels: int) -> list[FeatureSet]:
        return [
            FeatureSet("ridges", self._planes(FINE), 1, SHRINKAGE),
            FeatureSet("shapes", self.count(channels), 1, SHRINKAGE),
            FeatureSet("context", self.count(channels), 16, 2 * SHRINKAGE),
        ]

    def zoomed(self, factor: float) -> Self:
        return replace(self, zoom=self.zoom * factor)

    def halo(self, ratios: np.ndarray) -> np.ndarray:
        windows, steps = zip(*self._scales(ratios), strict=True)
        return sum(map(reach, windows)) + steps[-1]

    def __call__(self, block: Block) -> Block:
        return self.slice_by_slice(block)

    def by_slice(self, block: Block, rows: slice, columns: slice) -> Callable[[int], Planes]:
        scales, count = self._scales(block.ratios), len(self.mixes)

        @cache
        def blurred(scale: int) -> np.ndarray:
            if scale >= 0:
                return local_mean(blurred(scale - 1), block.valid, scales[scale][0])
            mixed = np.empty((count, *block.valid.shape), np.float32)
            for out, mix, centre in zip(mixed, self.mixes, self.centres, strict=True):
                parts = (
                    one * np.float32(share)
                    for one, share in zip(block.values, mix, strict=True)
                    if share
                )
                out[...] = (sum(parts) - np.float32(centre)) / np.float32(self.unit)
            return mixed

        def planes(z: int) -> Planes:
            shape = (len(block.valid), rows.stop - rows.start, columns.stop - columns.start)
            out = np.empty((self._planes(len(scales)) // count, count, *shape), np.float32)
            own, size = (..., slice(z, z + 1), slice(None), slice(None)), 4 + self.volume
            out[0] = blurred(-1)[:, :, z, rows, columns]
            for at, (fine, coarse) in enumerate(((-1, 1), (0, 2)), 1):
                change = np.abs(blurred(fine)[own] - blurred(coarse)[own])
                window = gaussian_taps(2 * at * self.zoom * block.ratios * (0, 1, 1))
                out[at] = local_mean(change, block.valid[own], window)[:, :, 0, rows, columns]
            squash(out[:3].reshape(-1), KNEE)
            for scale, (_, steps) in enumerate(scales):
                # Derivatives are per deviation of the window, so they are alike at every scale.
                per = (FINEST * 2**scale * self.zoom * block.ratios / steps.clip(1)).astype("f")
                shapes = volume_shapes if self.volume else plane_shapes
                for c, t in np.ndindex(count, len(block.valid)):
                    found = tuple(out[3 + scale * size :][:size, c, t])
                    shapes(blurred(scale)[c, t], z, rows.start, columns.start, steps, per, found)
                squash(out[3 + scale * size :][:size].reshape(-1), KNEE)
            return Planes(out.reshape(-1, *shape))

        return planes

    def _planes(self, scales: int) -> int:
        return len(self.mixes) * (3 + scales * (4 + self.volume))

    def _scales(self, ratios: np.ndarray) -> list[tuple[Taps, np.ndarray]]:
        """The window that leads to each scale from the last, and the step of its differences.

        What is smooth already needs only every so many taps.
        """
        ratios = self.zoom * ratios * (self.volume, 1, 1)
        scales: list[tuple[Taps, np.ndarray]] = []
        for scale in range(VOLUME_SCALES if self.volume else SCALES):
            widths = FINEST * 2**scale * ratios
            added = widths * (0.75**0.5 if scale else 1) * (scale < FINE, 1, 1)
            gaps = np.maximum(widths / 2, 1).astype(int)
            z, y, x = (
                taps * (np.arange(len(taps)) % gap == 0)
                for taps, gap in zip(gaussian_taps(added), gaps, strict=True)
            )
            steps = np.maximum(np.rint(widths / (2 * FINEST)), 1).astype(int) * (ratios > 0)
            steps[0] = min(steps[0], scales[-1][1][0]) if scale >= FINE else steps[0]
            scales.append(((z, y, x), steps))
        return scales

"""Each channel less the haze beneath it: a top-hat transform (Meyer 1979)."""

from dataclasses import dataclass, replace
from math import ceil
from typing import Annotated, Self

import numpy as np
from annotated_types import Interval
from scipy import ndimage

from ..data.block import Block
from ..data.fields import Share, Value
from ..data.noise import Noise
from ..engine.kernels import box_taps, local_mean
from .base import Features

CELLS = 4
"""The background is found on cells of which this many span the radius."""
WIDEST = 128
"""In pixels: the largest radius, which bounds the halo."""


@dataclass(frozen=True)
class BackgroundSubtracted(Features):
    """The background is what remains of a plane once all that is narrower than twice the `radius`,
    in pixels, is gone. A `share` of its departure from the usual `level` is taken away.
    """

    radius: Annotated[float, Interval(ge=1, le=WIDEST)]
    level: Value = 0.0
    share: Share = 1.0

    name = "flattened"
    reason = "Bright objects lie on an uneven background, which is taken away."

    @classmethod
    def sized_to(cls, sample: Block, noise: Noise) -> Self:
        plain = cls(WIDEST / 2)
        return replace(plain, level=float(np.median(plain.background(sample)[:, sample.valid])))

    def zoomed(self, factor: float) -> Self:
        return replace(self, radius=float(np.clip(self.radius * factor, 1, WIDEST)))

    def halo(self, ratios: np.ndarray) -> np.ndarray:
        sides, reach = self._cells(ratios)
        return np.r_[0, sides * (2 * reach + 3)]

    def __call__(self, block: Block) -> Block:
        excess = self.background(block) - np.float32(self.level)
        return block.with_values(block.values - np.float32(self.share) * excess)

    def background(self, block: Block) -> np.ndarray:
        """(C, T, Z, Y, X). The cells are fixed in the scan, so that any block finds the same."""
        sides, reach = self._cells(block.ratios)
        sums, counts, places = block.values * block.valid, block.valid.astype(np.float32), []
        for axis, side in zip((-2, -1), sides, strict=True):
            pixels = block.origin[axis] + np.arange(block.valid.shape[axis])
            starts = np.flatnonzero(np.diff(pixels // side, prepend=-1))
            sums, counts = (np.add.reduceat(one, starts, axis) for one in (sums, counts))
            lower, part = np.divmod(2 * pixels + 1 - side, 2 * side)
            places.append((lower - pixels[0] // side, (part / (2 * side)).astype(np.float32)))
        window, known = (1, 1, 1, *(2 * reach + 1)), counts > 0
        lowest = ndimage.minimum_filter(np.where(known, sums / counts.clip(1), np.inf), window)
        opened = ndimage.maximum_filter(np.where(known, lowest, -np.inf), window)
        cells = local_mean(np.where(known, opened, 0), known, box_taps((0, 1, 1)))
        for axis, (lower, part) in zip((-2, -1), places, strict=True):
            before, after = (cells.take(at, axis, mode="clip") for at in (lower, lower + 1))
            cells = before + (after - before) * part.reshape(-1, *[1] * (-1 - axis))
        return cells

    def _cells(self, ratios: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Along y and x: a cell's side in pixels, and the radius in cells."""
        radii = self.radius * ratios[1:]
        sides = np.array([max(ceil(radius / CELLS), 1) for radius in radii])
        return sides, np.rint(radii / sides).astype(int)

"""Means of a block over a grid of cells in each plane, and interpolation back to its pixels."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from ..data.block import Block


@dataclass(frozen=True, eq=False)
class CellGrid:
    """Cells that are fixed to the scan, so that they do not depend on how it is cut into blocks.

    Attributes
    ----------
    means : ndarray of shape (C, T, Z, rows, columns)
        The mean of each cell's valid pixels, or 0 if it has none.
    valid : bool ndarray of shape (T, Z, rows, columns)
        Whether it has any.
    positions : list of (ndarray, ndarray)
        Along y and x, for each pixel: the last cell whose centre is not beyond it, and the
        fraction of the way to the next.
    """

    means: np.ndarray
    valid: np.ndarray
    positions: list[tuple[np.ndarray, np.ndarray]]

    @classmethod
    def of(cls, block: Block, sides: Sequence[int] | np.ndarray) -> Self:
        """Average a block in cells with these `sides`, in pixels along y and x."""
        is_complete, positions = block.valid.all(), []
        sums = block.values if is_complete else block.values * block.valid
        counts = (
            np.ones((1, 1, 1, 1), np.float32) if is_complete else block.valid.astype(np.float32)
        )
        for axis, side in zip((-2, -1), sides, strict=True):
            pixels = block.origin[axis] + np.arange(block.valid.shape[axis])
            starts = np.flatnonzero(np.diff(pixels // side, prepend=-1))
            sums = np.add.reduceat(sums, starts, axis)
            if is_complete:
                lengths = np.diff(starts, append=len(pixels)).astype(np.float32)
                counts = counts * lengths.reshape(-1, *[1] * (-1 - axis))
            else:
                counts = np.add.reduceat(counts, starts, axis)
            lower, fraction = np.divmod(2 * pixels + 1 - side, 2 * side)
            positions.append(
                (lower - pixels[0] // side, (fraction / (2 * side)).astype(np.float32))
            )
        return cls(sums / counts.clip(1), np.broadcast_to(counts, sums.shape[1:]) > 0, positions)

    def on_pixels(self, cells: np.ndarray) -> np.ndarray:
        """Interpolate values (..., rows, columns) linearly to the block's pixels (..., Y, X)."""
        for axis, (lower, fraction) in zip((-2, -1), self.positions, strict=True):
            before, after = (cells.take(index, axis, mode="clip") for index in (lower, lower + 1))
            cells = before + (after - before) * fraction.reshape(-1, *[1] * (-1 - axis))
        return cells

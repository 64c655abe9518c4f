"""`Block`: the pixels and the mask that every array function is given."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from .spread import thinned

BLOCK_AXES = "ctzyx"


@dataclass(frozen=True, eq=False)
class Block:
    """A box of pixels, with a mask of those that may be used.

    Attributes
    ----------
    values : float ndarray of shape (C, T, Z, Y, X)
        Finite everywhere. Nothing is smoothed along T, so that axis holds either the frames of a
        time-lapse or the patches of a sample.
    valid : bool ndarray of shape (T, Z, Y, X)
        False for padding, missing values and pixels outside the user's mask.
    ratios : ndarray of shape (3,)
        The finest spacing divided by the spacing along z, y and x, and 0 along an axis of length 1.
        Multiplying a window's width by it makes the window isotropic in space.
    origin : tuple of int
        The index of the first pixel in the scan, along t, z, y and x.
    """

    values: np.ndarray
    valid: np.ndarray
    ratios: np.ndarray
    origin: tuple[int, ...] = (0, 0, 0, 0)

    @property
    def region(self) -> tuple[slice, ...]:
        """Where the block lies in its scan, along t, z, y and x."""
        ends = zip(self.origin, self.valid.shape, strict=True)
        return tuple(slice(start, start + size) for start, size in ends)

    @property
    def deviation(self) -> float:
        """The root of the channels' mean variance over valid pixels, or 1 if that is 0."""
        return float(np.sqrt(thinned(self.pixels).var(axis=1, dtype=float).mean())) or 1.0

    @property
    def pixels(self) -> np.ndarray:
        """The valid values, (C, N), which may be a view."""
        if self.valid.all():
            return self.flat
        # A plain mask copies whole runs, which is several times quicker than along an axis.
        planes = [plane[self.valid.ravel()] for plane in self.flat]
        return np.array(planes) if len(planes) > 1 else planes[0][None]

    @property
    def flat(self) -> np.ndarray:
        """All values, (C, N)."""
        return self.values.reshape(len(self.values), -1)

    def frame(self, index: int, region: tuple[slice, ...]) -> Self:
        """The patch at an `index` along T, with its origin set to its `region` of the scan."""
        frame, origin = slice(index, index + 1), tuple(part.start for part in region)
        return replace(self, values=self.values[:, frame], valid=self.valid[frame], origin=origin)

    def part(self, box: tuple[slice, ...]) -> Self:
        """The block cropped to a `box` of slices along its own t, z, y and x."""
        origin = tuple(at + part.start for at, part in zip(self.origin, box, strict=True))
        values, valid = self.values[(slice(None), *box)], self.valid[box]
        return replace(self, values=values, valid=valid, origin=origin)

    def with_values(self, values: np.ndarray) -> Self:
        """A block with other `values` (any C, T, Z, Y, X), and the same mask and geometry."""
        return replace(self, values=values)

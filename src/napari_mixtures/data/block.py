"""The form in which every array function gets its pixels."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from .spread import thinned

BLOCK_AXES = "ctzyx"


@dataclass(frozen=True, eq=False)
class Block:
    """Pixels `values` (C, T, Z, Y, X), and which of them are `valid` (T, Z, Y, X).

    Nothing is smoothed across T, so it holds a time-lapse's frames or a fit's patches alike.
    Values are floating point, and finite even where they are not valid. `ratios` is how many
    pixels along z, y and x are as long as one along the finest axis; 0 along an axis of length 1.
    `origin` is its first pixel's index in the scan.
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
        """Of the valid values, taken over all channels together, and 1 if they are constant."""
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
        """One of a sample's patches, which lies in this `region` of its scan."""
        one, origin = slice(index, index + 1), tuple(part.start for part in region)
        return replace(self, values=self.values[:, one], valid=self.valid[one], origin=origin)

    def part(self, box: tuple[slice, ...]) -> Self:
        """What lies in a box along the block's own t, z, y and x."""
        origin = tuple(at + part.start for at, part in zip(self.origin, box, strict=True))
        values, valid = self.values[(slice(None), *box)], self.valid[box]
        return replace(self, values=values, valid=valid, origin=origin)

    def with_values(self, values: np.ndarray) -> Self:
        return replace(self, values=values)

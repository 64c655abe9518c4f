"""Where a scan's padding is: found on an overview, and refined in each block."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import ndimage

from ...engine.overview import Overview
from ...engine.tiles import Region
from .recognition import Outside, refine

OVERVIEW_CELLS = 2**22
OVERVIEW_PLANES = 24


@dataclass(frozen=True, eq=False)
class Padding:
    """`where` is on the overview: the padding if that is `exact`, or else where it may be."""

    value: np.ndarray
    ringing: float
    overview: Overview
    where: np.ndarray
    share: float
    """Of the overview's points."""
    named: bool
    """Whether the user gave its value."""
    shrunk: tuple[float, ...] = (1, 1, 1, 1)
    """In a coarser copy of the scan, how many times longer a pixel is along t, z, y and x."""

    @classmethod
    def of(cls, outside: Outside, overview: Overview, named: bool) -> Self:
        where = outside.where
        if not overview.exact:
            # Between the points, and in the frames that were not read, the rim may lie elsewhere.
            skipped = [
                len(p) < size for p, size in zip(overview.points, overview.shape, strict=True)
            ]
            where = ndimage.maximum_filter(where, (1, 3 if skipped[1] else 1, 9, 9))
            where &= ~outside.enclosed
            if skipped[0]:
                where = where.any(axis=0, keepdims=True)
        return cls(
            outside.value, outside.ringing, overview, where, float(outside.where.mean()), named
        )

    @property
    def exact(self) -> bool:
        return self.overview.exact and max(self.shrunk) == 1

    def within(self, region: Region, values: np.ndarray) -> np.ndarray:
        """The padding (T, Z, Y, X) in a region that holds these values (C, T, Z, Y, X)."""
        if self.exact:
            return self.where[region]
        points = (
            (np.r_[part] + 0.5) * by - 0.5 for part, by in zip(region, self.shrunk, strict=True)
        )
        near = self.overview.nearest(self.where, tuple(points))
        return refine(values, self.value, self.ringing, near)

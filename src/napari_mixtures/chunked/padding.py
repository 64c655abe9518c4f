"""Where a scan's padding is: found on an overview, and refined in each block."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import ndimage

from ..spatial.padding import Outside, refine
from .overview import Overview
from .tiles import Region

OVERVIEW_CELLS = 2**22
OVERVIEW_PLANES = 24


@dataclass(frozen=True, eq=False)
class Padding:
    """`where` is on the overview: the padding if that is `exact`, or else where it may be."""

    value: np.ndarray
    ringing: float
    overview: Overview
    where: np.ndarray

    @classmethod
    def of(cls, outside: Outside, overview: Overview) -> Self:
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
        return cls(outside.value, outside.ringing, overview, where)

    @property
    def exact(self) -> bool:
        return self.overview.exact

    def within(self, region: Region, values: np.ndarray) -> np.ndarray:
        """The padding (T, Z, Y, X) in a region that holds these values (C, T, Z, Y, X)."""
        if self.exact:
            return self.where[region]
        return refine(values, self.value, self.ringing, self.overview.nearest(self.where, region))

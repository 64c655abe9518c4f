"""Where a scan's padding is: found on an overview, and refined in each block."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import ndimage

from ...engine.overview import Overview
from ...engine.tiles import Region
from .recognition import PaddingRegion, refine_padding

OVERVIEW_CELLS = 2**22
"""The most pixels in the subsampled overview on which padding is detected."""
OVERVIEW_PLANES = 24
"""The most planes in it."""


@dataclass(frozen=True, eq=False)
class Padding:
    """The constant region around a scan's field of view.

    Attributes
    ----------
    value : ndarray of shape (C,)
        Its value in each channel.
    ringing : float
        How far lossy compression has moved that value near its rim, in image units.
    overview : Overview
        The subsampled grid on which it was detected.
    where : ndarray of bool
        On that grid (T, Z, Y, X): the padding if it is `exact`, or else where it may be.
    share : float
        The fraction of the overview that is padding.
    named : bool
        Whether the user gave its value.
    shrunk : tuple of float
        For a pyramid level, the downsampling factors along t, z, y and x.
    """

    value: np.ndarray
    ringing: float
    overview: Overview
    where: np.ndarray
    share: float
    named: bool
    shrunk: tuple[float, ...] = (1, 1, 1, 1)

    @classmethod
    def of(cls, found: PaddingRegion, overview: Overview, named: bool) -> Self:
        """From the region that was found on an overview, dilated if that skipped any pixels."""
        where = found.where
        if not overview.exact:
            # Between the points, and in the frames that were not read, the rim may lie elsewhere.
            skipped = [
                len(points) < size
                for points, size in zip(overview.points, overview.shape, strict=True)
            ]
            where = ndimage.maximum_filter(where, (1, 3 if skipped[1] else 1, 9, 9))
            where &= ~found.enclosed
            if skipped[0]:
                where = where.any(axis=0, keepdims=True)
        return cls(found.value, found.ringing, overview, where, float(found.where.mean()), named)

    @property
    def exact(self) -> bool:
        """Whether `where` has an entry for every pixel of the scan."""
        return self.overview.exact and max(self.shrunk) == 1

    def within(self, region: Region, values: np.ndarray) -> np.ndarray:
        """The padding (T, Z, Y, X) in a region that holds these values (C, T, Z, Y, X)."""
        if self.exact:
            return self.where[region]
        points = (
            (np.r_[part] + 0.5) * factor - 0.5
            for part, factor in zip(region, self.shrunk, strict=True)
        )
        near = self.overview.nearest(self.where, tuple(points))
        return refine_padding(values, self.value, self.ringing, near)

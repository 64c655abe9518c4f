"""A strided subsample of a whole scan, for estimates such as padding and the bias field."""

from dataclasses import dataclass
from math import ceil, prod, sqrt
from typing import Self

import numpy as np

from ..data.scan import arrange
from .tiles import GRID, NamedArray, Region, map_regions, region_values
from .waves import boxes, whole


@dataclass(frozen=True, eq=False)
class Overview:
    """A regular grid of points in a scan, which depends only on the scan's shape.

    Attributes
    ----------
    shape : tuple of int
        The scan's size along t, z, y and x.
    frames, slices : int ndarray
        The points' indices along t and z.
    stride : int
        The pixels between points along y and x.
    """

    shape: tuple[int, ...]
    frames: np.ndarray
    slices: np.ndarray
    stride: int

    @classmethod
    def of(cls, shape: tuple[int, ...], cells: int, planes: int) -> Self:
        """The grid of up to about `cells` points on up to `planes` planes, in a scan of `shape`."""
        frames = min(shape[0], planes if shape[1] == 1 else max(planes // shape[1], 2))
        slices = min(shape[1], max(planes // frames, 1))
        stride = ceil(sqrt(frames * slices * prod(shape[2:]) / cells))
        return cls(shape, _even_indices(shape[0], frames), _even_indices(shape[1], slices), stride)

    @property
    def points(self) -> tuple[np.ndarray, ...]:
        """The points' indices along each of t, z, y and x."""
        rows, columns = (np.arange(0, size, self.stride) for size in self.shape[2:])
        return self.frames, self.slices, rows, columns

    @property
    def exact(self) -> bool:
        """Whether every pixel is a point."""
        return tuple(map(len, self.points)) == self.shape

    def read(self, named: NamedArray) -> np.ndarray:
        """The values at the points, (..., t, z, y, x)."""
        array = named.array
        for axis, points in (("t", self.frames), ("z", self.slices)):
            if axis in named.axes and len(points) < self.shape[GRID.index(axis)]:
                array = array[tuple(points if a == axis else slice(None) for a in named.axes)]
        array = array[tuple(slice(None, None, self.stride if a in "yx" else 1) for a in named.axes)]
        if isinstance(array, np.ndarray):
            return arrange(array, named.axes, named.order)
        shape = list(map(len, self.points))
        steps = dict(zip(named.axes, array.chunksize, strict=True))
        regions = boxes(whole(shape), [steps.get(axis, 1) for axis in GRID])
        pieces = map_regions(region_values, [NamedArray(array, named.axes)], regions)
        values = np.empty((*pieces[0].shape[:-4], *shape), array.dtype)
        for region, piece in zip(regions, pieces, strict=True):
            values[..., region[0], region[1], region[2], region[3]] = piece
        return values

    def nearest(self, values: np.ndarray, region: Region) -> np.ndarray:
        """Upsample the points' `values` (..., t, z, y, x) to a `region` by nearest neighbour."""
        for axis, (points, part) in enumerate(zip(self.points, region, strict=True), -4):
            if values.shape[axis] > 1:
                middles = (points[1:] + points[:-1]) / 2
                values = values.take(np.searchsorted(middles, np.r_[part]), axis)
        return values


def _even_indices(size: int, count: int) -> np.ndarray:
    return np.linspace(0, size - 1, count).round().astype(int)

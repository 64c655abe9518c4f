"""One frame as a bounded grid of cells: all that `reach="near"` needs and no stroke changes."""

from dataclasses import dataclass
from functools import cached_property
from math import prod
from typing import Self

import numpy as np
from scipy import ndimage

from ....data.block import Block
from ....engine.kernels import Taps, gaussian_taps, local_mean
from ....engine.overview import Overview
from ....engine.tiles import Named, Region
from ....model.channels import Channels
from ....prepare.source import Source
from .graph import Graph

CELLS = 20_000
READ_PIXELS, READ_PLANES = 2**22, 64
"""The cells are averaged from at most this many pixels, on at most this many planes."""
COLOUR = 0.7
"""The width in pixels of the window that takes the worst of the noise out of a pixel's values."""
WALK_BLUR, CUT_BLUR = 0.6, 0.2
"""The widths in cells of the windows before the two graphs."""
FLOW_BLUR = 0.6
"""And of that before optical flow."""


@dataclass(frozen=True, eq=False)
class Grid:
    """Cells at these `centres`, in pixels along z, y and x."""

    centres: tuple[np.ndarray, ...]

    def cells_of(self, points: np.ndarray) -> tuple[np.ndarray, ...]:
        """The cell that is nearest to each point (3, N)."""
        return tuple((self._at(axis, points[axis]) + 0.5).astype(int) for axis in range(3))

    def shrunk(self, by: np.ndarray) -> "Grid":
        return Grid(tuple((at + 0.5) / n - 0.5 for at, n in zip(self.centres, by, strict=True)))

    def enlarged(self, values: np.ndarray, region: Region) -> np.ndarray:
        """`values` (K, *cells), interpolated to the pixels of a region's z, y and x."""
        for axis in range(3):
            at = self._at(axis, np.r_[region[1 + axis]])
            low = at.astype(int)
            part = (at - low).astype(np.float32).reshape(-1, *[1] * (2 - axis))
            high = np.minimum(low + 1, len(self.centres[axis]) - 1)
            values = values.take(low, 1 + axis) * (1 - part) + values.take(high, 1 + axis) * part
        return values

    def _at(self, axis: int, pixels: np.ndarray) -> np.ndarray:
        return np.interp(pixels, self.centres[axis], np.arange(len(self.centres[axis])))


@dataclass(frozen=True, eq=False)
class Scene:
    """The cells that are `inside`, with their `colours` (C, cells) and `sizes` along z, y and x."""

    grid: Grid
    inside: np.ndarray
    sizes: np.ndarray
    colours: np.ndarray
    paths: Graph
    borders: Graph

    @classmethod
    def of(cls, source: Source, box: Region, channels: Channels, unit: float) -> Self:
        """For a `box` in one frame, with the values in `unit`s."""
        cells = _Cells.of(source, box, channels, unit)
        paths, borders = (
            Graph.of(cells.blurred(blur), cells.inside, cells.sizes, both)
            for blur, both in ((WALK_BLUR, False), (CUT_BLUR, True))
        )
        colours = cells.mean(colour_window(cells.ratios))[:, cells.inside]
        return cls(cells.grid, cells.inside, cells.sizes, colours, paths, borders)

    @property
    def nbytes(self) -> int:
        edges = len(self.paths.a) + len(self.borders.a)
        return self.colours.nbytes + 24 * edges

    def on_grid(self, values: np.ndarray) -> np.ndarray:
        """Values (K, cells) on the grid. A cell outside takes the nearest: pixels may lie in it."""
        planes = np.zeros((len(values), *self.inside.shape), values.dtype)
        planes[:, self.inside] = values
        return planes if self.inside.all() else planes[(slice(None), *self._nearest)]

    def spread(self, planes: np.ndarray, width: float) -> np.ndarray:
        """Planes on the grid, averaged in a window of this `width` in cells."""
        window = gaussian_taps(width / self.sizes)
        return local_mean(planes.astype(np.float32), np.ones_like(self.inside), window)

    @cached_property
    def _nearest(self) -> np.ndarray:
        return ndimage.distance_transform_edt(
            ~self.inside, self.sizes, return_distances=False, return_indices=True
        )


def picture(source: Source, channels: Channels, unit: float, box: Region) -> np.ndarray:
    """A box's cells in grey, smooth enough to see motion in."""
    cells = _Cells.of(source, box, channels, unit)
    return cells.blurred(FLOW_BLUR).mean(axis=0) * cells.inside


@dataclass(frozen=True, eq=False)
class _Cells:
    """A `block` of pixels, of which those at `pick` are the centres of cells of this `side`."""

    block: Block
    pick: tuple
    grid: Grid
    ratios: np.ndarray
    side: float
    sizes: np.ndarray

    @classmethod
    def of(cls, source: Source, box: Region, channels: Channels, unit: float) -> Self:
        block, points = _read(source, box)
        block = block.with_values(channels(block).values / np.float32(unit))
        shape = np.array(block.valid.shape[1:])
        gaps = np.array([np.ptp(at) / (len(at) - 1) if len(at) > 1 else 1 for at in points])
        ratios = np.where(shape > 1, block.ratios / gaps, 0)
        strides = _strides(shape, ratios)
        picks = [slice(min(s // 2, n - 1), None, s) for s, n in zip(strides, shape, strict=True)]
        sizes = np.where(shape > 1, strides / np.maximum(ratios, 1e-12), np.inf)
        side = sizes.min() if (shape > 1).any() else 1.0
        grid = Grid(tuple(at[part] for at, part in zip(points, picks, strict=True)))
        return cls(block, (..., 0, *picks), grid, ratios, side, np.minimum(sizes / side, 1e6))

    @property
    def inside(self) -> np.ndarray:
        return self.block.valid[self.pick]

    def mean(self, window: Taps) -> np.ndarray:
        return local_mean(self.block.values, self.block.valid, window)[self.pick]

    def blurred(self, width: float) -> np.ndarray:
        return self.mean(gaussian_taps(width * self.side * self.ratios))


def colour_window(ratios: np.ndarray) -> Taps:
    return gaussian_taps(COLOUR * ratios)


def box_around(points: np.ndarray, frame: int, shape: tuple[int, ...]) -> Region:
    """The part of a frame that a scene covers: all of it, or of a huge one that near the points.

    It is snapped to a coarse grid, so that most new strokes leave it as it is.
    """
    whole = (slice(frame, frame + 1), *(slice(0, size) for size in shape[1:]))
    if prod(shape[2:]) <= READ_PIXELS:
        return whole
    step = 2 ** int(np.log2(max(np.ptp(points[2:], axis=1).max(), 256)))
    low, high = points[2:].min(axis=1) // step - 1, points[2:].max(axis=1) // step + 2
    ends = zip(np.maximum(low * step, 0), np.minimum(high * step, shape[2:]), strict=True)
    return (*whole[:2], *(slice(int(start), int(stop)) for start, stop in ends))


def _read(source: Source, box: Region) -> tuple[Block, list[np.ndarray]]:
    """A bounded copy of a box, and where its pixels lie along z, y and x."""
    shape = tuple(part.stop - part.start for part in box)
    overview = Overview.of(shape, READ_PIXELS, READ_PLANES)

    def read(named: Named) -> np.ndarray:
        return overview.read(Named(named.array[named.index(box)], named.axes))

    raw, mask = read(source.image), None if source.mask is None else read(source.mask)
    points = [at + part.start for at, part in zip(overview.points, box, strict=True)]
    block, padding = source.preprocessing.block(None, raw, mask), source.padding
    if padding is not None:
        outside = padding.overview.nearest(padding.where, tuple(points))
        if not padding.exact:
            apart = np.abs(block.values.T - padding.value).T
            outside = outside & (apart <= padding.ringing).all(axis=0)
        block = Block(block.values, block.valid & ~outside, block.ratios)
    if source.illumination is not None:
        block = block.with_values(source.illumination.corrected(block.values, points))
    return block, points[1:]


def _strides(shape: np.ndarray, ratios: np.ndarray) -> np.ndarray:
    """The least strides that leave about `CELLS` cells, as near to cubes as can be."""
    side = 1
    while True:
        strides = np.maximum(np.round(side * ratios / max(ratios.max(), 1e-12)), 1).astype(int)
        if prod(np.maximum(shape / strides, 1)) <= CELLS:
            return strides
        side += 1

"""One frame, downsampled to a bounded number of cells for seeded segmentation.

Nothing here depends on the strokes' classes, so it is cached from one stroke to the next. Array
shapes use C for channels, K for classes and N for the valid cells.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from math import prod
from typing import Self

import numpy as np
from scipy import ndimage

from ....data.block import Block
from ....engine.kernels import Taps, gaussian_taps, local_mean
from ....engine.overview import Overview
from ....engine.tiles import NamedArray, Region
from ....features.coarse_planes import CoarsePlanes
from ....model.channels import Channels
from ....prepare.source import Source
from .graph import CellGraph

MAX_READ_PIXELS = 2**22
"""The cells are averaged from at most this many pixels of the image."""
MAX_READ_SLICES = 64
"""Those pixels come from at most this many slices."""


@dataclass(frozen=True)
class CoarseImageTuning:
    """Values chosen empirically, on photographs and ultrasound images with known outlines."""

    max_cells: int = 20_000
    """The size of the grid. More cells keep thinner parts, and take longer."""
    denoising_sigma: float = 0.7
    """Standard deviation of the Gaussian that denoises a pixel's colour, in pixels."""
    walk_sigma: float = 0.6
    """Standard deviation of the smoothing before the random walker, in cells."""
    cut_sigma: float = 0.2
    """Standard deviation of the smoothing before the graph cut, in cells."""
    flow_sigma: float = 0.6
    """Standard deviation of the smoothing before optical flow, in cells."""


TUNING = CoarseImageTuning()


@dataclass(frozen=True, eq=False)
class CoarseGrid:
    """A rectangular grid, given by its cells' `centres` along z, y and x, in image pixels."""

    centres: tuple[np.ndarray, ...]

    def cells_of(self, points: np.ndarray) -> tuple[np.ndarray, ...]:
        """Return the z, y and x indices of the cell nearest to each of the `points` (3, pixels)."""
        return tuple((self._coordinates(axis, points[axis]) + 0.5).astype(int) for axis in range(3))

    def downsampled(self, by: np.ndarray) -> "CoarseGrid":
        """Return the same grid in the pixels of an image that is downsampled `by` (3,) factors."""
        return CoarseGrid(
            tuple(
                (centres + 0.5) / factor - 0.5
                for centres, factor in zip(self.centres, by, strict=True)
            )
        )

    def interpolate(self, values: np.ndarray, region: Region) -> np.ndarray:
        """Interpolate `values` (K, *grid shape) linearly to the pixels (K, Z, Y, X) of `region`."""
        z, y, x = (self._coordinates(axis, np.r_[region[1 + axis]]) for axis in range(3))
        fraction = (z % 1).astype(np.float32)[:, None, None]
        below, above = (values.take(index.astype(int), axis=1) for index in (z, np.ceil(z)))
        slices = below * (1 - fraction) + above * fraction
        return CoarsePlanes(slices, y, x).on_pixels(slices)

    def _coordinates(self, axis: int, pixels: np.ndarray) -> np.ndarray:
        """Convert pixel positions along an axis to fractional cell indices."""
        return np.interp(pixels, self.centres[axis], np.arange(len(self.centres[axis])))


@dataclass(frozen=True, eq=False)
class CoarseImage:
    """The cells of one frame, with their colours and graphs.

    Attributes
    ----------
    grid : CoarseGrid
    inside : ndarray of bool, shape of the grid
        Which cells are valid: inside the mask, and not padding.
    sizes : ndarray, shape (3,)
        The physical sides of a cell along z, y and x, relative to the shortest.
    colours : ndarray, shape (C, N)
        The denoised colour at the centre of each valid cell.
    walk_graph, cut_graph : CellGraph
        The graphs for the random walker and for the graph cut.
    """

    grid: CoarseGrid
    inside: np.ndarray
    sizes: np.ndarray
    colours: np.ndarray
    walk_graph: CellGraph
    cut_graph: CellGraph

    @classmethod
    def of(
        cls, block: Block, points: Sequence[np.ndarray], max_cells: int = TUNING.max_cells
    ) -> Self:
        """Downsample one frame's `block`, whose pixels lie at `points` along z, y and x."""
        cells = _CellSampler.of(block, points, max_cells)
        walk_graph, cut_graph = (
            CellGraph.of(cells.blurred(sigma), cells.inside, cells.sizes, diagonals)
            for sigma, diagonals in ((TUNING.walk_sigma, False), (TUNING.cut_sigma, True))
        )
        colours = cells.mean(denoising_kernel(cells.ratios))[:, cells.inside]
        return cls(cells.grid, cells.inside, cells.sizes, colours, walk_graph, cut_graph)

    @property
    def nbytes(self) -> int:
        """The approximate size in memory, which the cache counts."""
        edges = len(self.walk_graph.a) + len(self.cut_graph.a)
        return self.colours.nbytes + 40 * edges

    def to_grid(self, values: np.ndarray) -> np.ndarray:
        """Scatter `values` (K, N) to (K, *grid shape). An invalid cell copies the nearest valid."""
        planes = np.zeros((len(values), *self.inside.shape), values.dtype)
        for plane, cells in zip(planes, values, strict=True):
            plane[self.inside] = cells
        return planes if self.inside.all() else planes[(slice(None), *self._nearest_valid)]

    def smooth(self, planes: np.ndarray, width: float) -> np.ndarray:
        """Smooth `planes` (K, *grid shape) by a Gaussian of standard deviation `width` cells."""
        window = gaussian_taps(width / self.sizes)
        return local_mean(planes.astype(np.float32), np.ones_like(self.inside), window)

    @cached_property
    def rim(self) -> np.ndarray:
        """Whether each valid cell (N,) is the first or last of its row or column."""
        is_end = np.zeros_like(self.inside)
        for axis in (1, 2):
            counts = self.inside.cumsum(axis)
            is_end |= (counts == 1) | (counts == counts.take([-1], axis))
        return is_end[self.inside]

    @cached_property
    def _nearest_valid(self) -> np.ndarray:
        return ndimage.distance_transform_edt(
            ~self.inside, self.sizes, return_distances=False, return_indices=True
        )


def grey_cells(source: Source, channels: Channels, unit: float, box: Region) -> np.ndarray:
    """Return a `box` as a smoothed grey image on its grid of cells, for optical flow."""
    cells = _CellSampler.of(*read_overview(source, channels, unit, box), TUNING.max_cells)
    return cells.blurred(TUNING.flow_sigma).mean(axis=0) * cells.inside


@dataclass(frozen=True, eq=False)
class _CellSampler:
    """The pixels from which the cells' colours are averaged.

    Attributes
    ----------
    block : Block
        A subsampled copy of the box, with at most `MAX_READ_PIXELS` pixels.
    centre_index : tuple
        The index into `block` that selects the cells' centres.
    grid : CoarseGrid
    ratios : ndarray, shape (3,)
        The image's finest pixel size divided by the block's, along z, y and x.
    side : float
        The shortest side of a cell, in the image's finest pixels.
    sizes : ndarray, shape (3,)
        The sides of a cell, relative to the shortest.
    """

    block: Block
    centre_index: tuple
    grid: CoarseGrid
    ratios: np.ndarray
    side: float
    sizes: np.ndarray

    @classmethod
    def of(cls, block: Block, points: Sequence[np.ndarray], max_cells: int) -> Self:
        shape = np.array(block.valid.shape[1:])
        gaps = np.array(
            [
                np.ptp(positions) / (len(positions) - 1) if len(positions) > 1 else 1
                for positions in points
            ]
        )
        ratios = np.where(shape > 1, block.ratios / gaps, 0)
        strides = _strides(shape, ratios, max_cells)
        selections = [
            slice(min(stride // 2, size - 1), None, stride)
            for stride, size in zip(strides, shape, strict=True)
        ]
        sizes = np.where(shape > 1, strides / np.maximum(ratios, 1e-12), np.inf)
        side = sizes.min() if (shape > 1).any() else 1.0
        grid = CoarseGrid(
            tuple(
                positions[selection]
                for positions, selection in zip(points, selections, strict=True)
            )
        )
        return cls(block, (..., 0, *selections), grid, ratios, side, np.minimum(sizes / side, 1e6))

    @property
    def inside(self) -> np.ndarray:
        return self.block.valid[self.centre_index]

    def mean(self, window: Taps) -> np.ndarray:
        """Return the local mean in `window` at each cell's centre, (C, *grid shape)."""
        return local_mean(self.block.values, self.block.valid, window)[self.centre_index]

    def blurred(self, width: float) -> np.ndarray:
        """Return `mean` for a Gaussian of standard deviation `width` cells."""
        return self.mean(gaussian_taps(width * self.side * self.ratios))


def denoising_kernel(ratios: np.ndarray) -> Taps:
    """Return the Gaussian kernel that denoises a pixel's colour."""
    return gaussian_taps(TUNING.denoising_sigma * ratios)


def box_around(points: np.ndarray, frame: int, shape: tuple[int, ...]) -> Region:
    """Return the box of `frame` that the grid covers, along t, z, y and x.

    That is the whole frame, unless a slice has over `MAX_READ_PIXELS` pixels. It is then the
    surroundings of the painted `points` (4, pixels), rounded outwards in large steps so that most
    new strokes leave the box, and so the cache, unchanged.
    """
    whole = (slice(frame, frame + 1), *(slice(0, size) for size in shape[1:]))
    if prod(shape[2:]) <= MAX_READ_PIXELS:
        return whole
    step = 2 ** int(np.log2(max(np.ptp(points[2:], axis=1).max(), 256)))
    low, high = points[2:].min(axis=1) // step - 1, points[2:].max(axis=1) // step + 2
    ends = zip(np.maximum(low * step, 0), np.minimum(high * step, shape[2:]), strict=True)
    return (*whole[:2], *(slice(int(start), int(stop)) for start, stop in ends))


def read_overview(
    source: Source, channels: Channels, unit: float, box: Region
) -> tuple[Block, list[np.ndarray]]:
    """Return a subsampled copy of a box, and its pixels' image positions along z, y and x.

    The values are the `channels` divided by `unit`.
    """
    shape = tuple(span.stop - span.start for span in box)
    overview = Overview.of(shape, MAX_READ_PIXELS, MAX_READ_SLICES)

    def read(named: NamedArray) -> np.ndarray:
        return overview.read(NamedArray(named.array[named.index(box)], named.axes))

    raw, mask = read(source.image), None if source.mask is None else read(source.mask)
    points = [positions + span.start for positions, span in zip(overview.points, box, strict=True)]
    block, padding = source.preprocessing.block(None, raw, mask), source.padding
    if padding is not None:
        outside = padding.overview.nearest(padding.where, tuple(points))
        if not padding.exact:
            difference = np.abs(block.values.T - padding.value).T
            outside = outside & (difference <= padding.ringing).all(axis=0)
        block = Block(block.values, block.valid & ~outside, block.ratios)
    if source.illumination is not None:
        block = block.with_values(source.illumination.corrected(block.values, points))
    return block.with_values(channels(block).values / np.float32(unit)), points[1:]


def _strides(shape: np.ndarray, ratios: np.ndarray, max_cells: int) -> np.ndarray:
    """Return the smallest strides (3,) that give nearly cubic cells, up to `max_cells` of them."""
    side = 1
    while True:
        strides = np.maximum(np.round(side * ratios / max(ratios.max(), 1e-12)), 1).astype(int)
        if prod(np.maximum(shape / strides, 1)) <= max_cells:
            return strides
        side += 1

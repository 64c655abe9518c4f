"""`Source`: a scan with its mask and corrections. All pixels reach a block through it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate
from math import ceil
from typing import Any, Self

import dask.array as da
import numpy as np

from ..data import checks
from ..data.block import Block
from ..data.grid import align_to_image
from ..data.progress import Progress, silent
from ..data.scan import Array, Scan
from ..engine.running import compute
from ..engine.tiles import (
    GRID,
    Chunks,
    NamedArray,
    Output,
    Region,
    Tile,
    cut_for_tiles,
    map_regions,
    map_tiles,
    with_halo,
)
from . import impulses
from .drawn.seams import HALO as SEAM_HALO
from .drawn.seams import Seams
from .illumination.correction import Illumination
from .overlay import as_grey
from .padding import recognition as local_padding
from .padding.extent import Padding

TILE_SIDE = 512
"""The most pixels along y or x in a tile, without its halo."""
HALOS_A_TILE = 6
"""In memory, the tiles of planes grow to this many halos wide, but to twice `TILE_SIDE` at most."""
TILE_DEPTH = 16
"""The slices in a tile, if the whole scan is being computed."""
TILE_PIXELS = 2**18
"""Small planes are grouped into tiles of about this many pixels."""


@dataclass(frozen=True, eq=False)
class Preprocessing:
    """Turns stored values into a `Block`. It holds no pixels, so every dask task can carry it.

    `ratios` is as in `Block`, `nodata` is the scan's, and the other attributes are as in `Source`.
    """

    ratios: np.ndarray
    nodata: float | None = None
    padding: Padding | None = None
    tint: float | None = None
    illumination: Illumination | None = None
    alpha: bool = False
    impulses: np.ndarray | None = None
    seams: Seams | None = None
    drawn: np.ndarray | None = None

    def block(self, region: Region | None, raw: np.ndarray, mask: np.ndarray | None) -> Block:
        """Convert `raw` (C, T, Z, Y, X) or (T, Z, Y, X), which lies in this `region` of the scan.

        Pixels that are not finite, nodata, transparent or 0 in the `mask` become invalid. The
        other corrections depend on position, so they are made only if there is a region.
        """
        raw = raw.reshape(-1, *raw.shape[-4:])
        values = np.array(raw, np.result_type(raw.dtype.type, np.float32), order="C")
        valid = np.ones(raw.shape[1:], bool)
        if raw.dtype.kind == "f":
            valid &= np.isfinite(values).all(axis=0)
        if self.nodata is not None:
            valid &= (values != values.dtype.type(self.nodata)).all(axis=0)
        if not valid.all():
            np.copyto(values, 0, where=~valid)
        if self.seams is not None and region is not None:
            values = self.seams.filled(values, region)
            valid &= self.seams.filled(valid.astype(np.float32), region) == 1
        if self.drawn is not None and region is not None:
            corner = np.repeat([span.start for span in region[-2:]], 2)
            for top, bottom, left, right in np.maximum(self.drawn - corner, 0).tolist():
                valid[..., top:bottom, left:right] = False
        if mask is not None:
            valid &= mask != 0
        if self.alpha:
            valid &= values[-1] != 0
            values[-1] = 0
        if self.padding is not None and region is not None:
            valid &= ~self.padding.within(region, values)
        if self.impulses is not None and region is not None:
            values = impulses.replace_impulses(
                Block(values, valid, self.ratios), self.impulses
            ).values
        if self.illumination is not None and region is not None:
            values = self.illumination.corrected(values, region)
        origin = (0, 0, 0, 0) if region is None else tuple(part.start for part in region)
        block = Block(values, valid, self.ratios, origin)
        return block if self.tint is None else as_grey(block, self.tint)


@dataclass(frozen=True, eq=False)
class Source:
    """A scan, with the part of it to analyse and the corrections to apply as it is read.

    Attributes
    ----------
    scan : Scan
    mask : NamedArray, optional
        Non-zero where to analyse.
    padding : Padding, optional
        The region around the field of view, which is excluded.
    bulk : bool
        Whether a lazy scan gets thick tiles, which suit computing it all and not viewing a plane.
    tint : float, optional
        If given, RGB is read as grey, without the pixels whose channels differ by more than this.
    illumination : Illumination, optional
        The bias field and gains to divide out.
    alpha : bool
        Whether the last channel is opacity. It is read as 0, and transparent pixels are excluded.
    impulses : ndarray of shape (C, 2), optional
        Each channel's minimum and maximum, if isolated pixels with those values are to be replaced.
    seams : Seams, optional
        The rows and columns to fill in from their neighbours.
    drawn : int ndarray of shape (N, 4), optional
        Boxes to exclude from every plane, as top, bottom, left and right: black tiles and text.
    split : bool
        Whether a small image in memory is cut in two for a second core. A wide halo undoes the
        gain.
    """

    scan: Scan
    mask: NamedArray | None = None
    padding: Padding | None = None
    bulk: bool = False
    tint: float | None = None
    illumination: Illumination | None = None
    alpha: bool = False
    impulses: np.ndarray | None = None
    seams: Seams | None = None
    drawn: np.ndarray | None = None
    split: bool = True

    @classmethod
    def of(cls, scan: Scan, mask: Any = None) -> Self:
        """Check a scan and its mask, and copy what the caller could change afterwards."""
        checks.real_values("image", scan.data.dtype)
        if 0 in scan.data.shape:
            raise ValueError(f"The image is empty: its shape is {scan.data.shape}.")
        if scan.size("c") > checks.MAX_CHANNELS:
            raise ValueError(
                f"The image has {scan.size('c')} channels, and the most is {checks.MAX_CHANNELS}. "
                f"Check axes={scan.axes!r}, or pick some channels."
            )
        if not scan.lazy:
            scan = replace(scan, data=scan.data.copy())
        alpha = scan.size("c") > 1 and scan.channel_names[-1:] == ("alpha",)
        return cls(scan, None if mask is None else on_grid("mask", mask, scan), alpha=alpha)

    @property
    def shape(self) -> tuple[int, ...]:
        """The lengths along t, z, y and x."""
        return tuple(self.scan.size(axis) for axis in GRID)

    @property
    def image(self) -> NamedArray:
        """The scan's array, with the names of its axes."""
        return NamedArray(self.scan.data, self.scan.axes)

    @property
    def ratios(self) -> np.ndarray:
        """How many pixels along z, y and x span one along the finest axis; 0 for length 1."""
        steps = np.array([self.scan.step(axis) for axis in "zyx"])
        long = np.array(self.shape[1:]) > 1
        return long * steps[long].min() / steps if long.any() else np.array([0.0, 0.0, 1.0])

    @property
    def preprocessing(self) -> Preprocessing:
        return Preprocessing(
            self.ratios,
            self.scan.nodata,
            self.padding,
            self.tint,
            self.illumination,
            self.alpha,
            self.impulses,
            self.seams,
            self.drawn,
        )

    def output(self, dtype: Any = np.float32, planes: int | None = None) -> Output:
        """Describe a result of one value per pixel, or with a first axis of `planes`."""
        axes = self.scan.label_axes
        return Output(axes, dtype) if planes is None else Output("k" + axes, dtype, (planes,))

    def map(
        self,
        function: Callable[..., np.ndarray],
        halo: Sequence[int] | np.ndarray,
        output: Output,
        extras: Sequence[NamedArray] = (),
        progress: Progress = silent,
    ) -> Array:
        """Apply `function(block, tile, *extras)` to every tile, and return the assembled result.

        Each block extends beyond its tile by the `halo`, in pixels along z, y and x. The function
        returns the tile's part only, as `tile.crop` gives it. The result is lazy if the scan is.
        """
        masks = [] if self.mask is None else [self.mask]
        run = partial(_on_block, function, self.preprocessing, bool(masks))
        inputs, reach = [self.image, *masks, *extras], self._total_halo(halo)
        tiles = self.tiles(reach)
        if self.bulk:
            inputs = [cut_for_tiles(named, tiles, reach) for named in inputs]
        return map_tiles(run, inputs, tiles, reach, output, progress)

    def at(
        self,
        points: np.ndarray,
        function: Callable[[Block, Region], Sequence[np.ndarray] | np.ndarray],
        halo: Sequence[int] | np.ndarray,
    ) -> np.ndarray:
        """Pick points (4, N) from the planes of `function(block, region)`, as (planes, N).

        Only the tiles that hold a point are read, with the same blocks that `map` would use.
        """
        return self.within_tiles(points, partial(_pick_points, function), halo)

    def within_tiles(
        self,
        points: np.ndarray,
        function: Callable[[Block, Tile, np.ndarray], np.ndarray],
        halo: Sequence[int] | np.ndarray,
    ) -> np.ndarray:
        """As `at`, but `function(block, tile, points)` itself returns (planes, n).

        It is given the n points that lie in its tile, relative to the block's first pixel.
        """
        reach = self._total_halo(halo)
        edges = [[0, *accumulate(sizes)] for sizes in self.tiles(reach)]
        counts = [len(axis) - 1 for axis in edges]
        cells = [
            np.searchsorted(bounds, index, "right") - 1
            for bounds, index in zip(edges, points, strict=True)
        ]
        tiles = np.ravel_multi_index(cells, counts)
        order = np.argsort(tiles, kind="stable")
        starts = np.flatnonzero(np.diff(tiles[order], prepend=-1))
        by_region: dict[tuple, list[tuple[Tile, np.ndarray]]] = {}
        for members in np.split(order, starts[1:]):
            index = np.unravel_index(tiles[members[0]], counts)
            box = tuple(slice(*bounds[i : i + 2]) for bounds, i in zip(edges, index, strict=True))
            tile = with_halo(box, edges, reach)
            by_region.setdefault(region_key(tile.region), []).append((tile, members))
        run = partial(_at_points, function, self.preprocessing, points, by_region)
        inputs = [self.image, *([] if self.mask is None else [self.mask])]
        regions = [tuple(slice(*ends) for ends in key) for key in by_region]
        found = np.hstack(map_regions(run, inputs, regions))
        taken = np.hstack([members for group in by_region.values() for _, members in group])
        order[taken] = np.arange(len(order))
        return found.take(order, axis=1)

    def _total_halo(self, halo: Sequence[int] | np.ndarray) -> list[int]:
        """A function's halo plus the one that the preprocessing needs."""
        inexact = self.padding is not None and not self.padding.exact
        preprocessing_halo = (
            inexact * local_padding.HALO
            + (self.impulses is not None) * impulses.HALO
            + (self.seams is not None) * SEAM_HALO
        )
        return (np.array(halo) + preprocessing_halo).tolist()

    def tiles(self, halo: Sequence[int] = (0, 0, 0)) -> Chunks:
        """The tiles' lengths along t, z, y and x, for a `halo` in pixels along z, y and x."""
        (frames, depth, height, width), side = self.shape, TILE_SIDE
        if not self.scan.lazy:
            if depth == 1:
                side = min(max(side, HALOS_A_TILE * max(halo[1:])), 2 * side)
            # Even parts, and at least two where that is worth a second core.
            worth_splitting = np.prod(self.shape) >= 2**17 and (
                frames < 4 or np.prod(self.shape) < 2**19
            )
            rows = max(ceil(height / side), 1 + (self.split and worth_splitting and height > 128))
            height, width = ceil(height / rows), ceil(width / ceil(width / side))
        height, width = min(height, side), min(width, side)
        planes = max(TILE_PIXELS // (height * width), 1)
        if self.scan.lazy and not self.bulk:
            stored = dict(zip(self.scan.axes, self.scan.data.chunksize, strict=True))
            if depth > 1:
                # A slice comes with its two neighbours, and the three should still fit the cache.
                height, width = min(height, TILE_SIDE // 2), min(width, TILE_SIDE // 2)
            frames, depth = stored.get("t", 1), min(stored.get("z", 1), planes)
        else:
            depth = min(depth, max(planes, TILE_DEPTH))
        frames = min(frames, max(planes // depth, 1))
        return da.core.normalize_chunks((frames, depth, height, width), self.shape)


def on_grid(name: str, given: Any, scan: Scan) -> NamedArray:
    """Align a mask or labels with a scan's axes. It is copied unless both are lazy."""
    array, axes = align_to_image(given, scan, name, mask=name == "mask")
    if not isinstance(array, da.Array):
        return NamedArray(array.copy(), axes)
    return NamedArray(array if scan.lazy else compute(array)[0], axes)


def region_key(region: Region) -> tuple[tuple[int, int], ...]:
    """A hashable form of a region: the start and stop along each axis."""
    return tuple((part.start, part.stop) for part in region)


def _at_points(
    function: Callable[[Block, Tile, np.ndarray], np.ndarray],
    preprocessing: Preprocessing,
    points: np.ndarray,
    by_region: dict[tuple, list[tuple[Tile, np.ndarray]]],
    region: Region,
    raw: np.ndarray,
    mask: np.ndarray | None = None,
) -> np.ndarray:
    block = preprocessing.block(region, raw, mask)
    corner, tiles = np.array(block.origin)[:, None], by_region[region_key(region)]
    return np.hstack(
        [function(block, tile, points[:, members] - corner) for tile, members in tiles]
    )


def _pick_points(function: Callable, block: Block, tile: Tile, points: np.ndarray) -> np.ndarray:
    return np.array([plane[tuple(points)] for plane in function(block, tile.region)])


def _on_block(
    function: Callable[..., np.ndarray],
    preprocessing: Preprocessing,
    masked: bool,
    tile: Tile,
    raw: np.ndarray,
    *rest: np.ndarray,
) -> np.ndarray:
    block = preprocessing.block(tile.region, raw, rest[0] if masked else None)
    return function(block, tile, *rest[masked:])

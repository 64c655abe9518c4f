"""A scan with the part of it to analyse: the one way in which pixels reach a block."""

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
from ..data.grid import lay_on
from ..data.progress import Progress, silent
from ..data.scan import Array, Scan
from ..engine.running import compute
from ..engine.tiles import (
    GRID,
    Chunks,
    Named,
    Output,
    Region,
    Tile,
    cut_for_tiles,
    map_tiles,
    over_regions,
    with_halo,
)
from . import impulses
from .illumination.correction import Illumination
from .overlay import as_grey
from .padding import recognition as local_padding
from .padding.extent import Padding

TILE_SIDE = 512
TILE_DEPTH = 16
TILE_PIXELS = 2**18


@dataclass(frozen=True, eq=False)
class Preprocessing:
    """Turns stored values into a `Block`. Small, so that it can travel with every task."""

    ratios: np.ndarray
    nodata: float | None = None
    padding: Padding | None = None
    tint: float | None = None
    illumination: Illumination | None = None
    alpha: bool = False
    impulses: np.ndarray | None = None

    def block(self, region: Region | None, raw: np.ndarray, mask: np.ndarray | None) -> Block:
        """`raw` is (C, T, Z, Y, X), or has no C. With no `region`, only the mask applies."""
        raw = raw.reshape(-1, *raw.shape[-4:])
        values = np.array(raw, np.result_type(raw.dtype.type, np.float32), order="C")
        valid = np.ones(raw.shape[1:], bool)
        if raw.dtype.kind == "f":
            valid &= np.isfinite(values).all(axis=0)
        if self.nodata is not None:
            valid &= (values != values.dtype.type(self.nodata)).all(axis=0)
        if not valid.all():
            np.copyto(values, 0, where=~valid)
        if mask is not None:
            valid &= mask != 0
        if self.alpha:
            valid &= values[-1] != 0
            values[-1] = 0
        if self.padding is not None and region is not None:
            valid &= ~self.padding.within(region, values)
        if self.impulses is not None and region is not None:
            values = impulses.repaired(Block(values, valid, self.ratios), self.impulses).values
        if self.illumination is not None and region is not None:
            values = self.illumination.corrected(values, region)
        origin = (0, 0, 0, 0) if region is None else tuple(part.start for part in region)
        block = Block(values, valid, self.ratios, origin)
        return block if self.tint is None else as_grey(block, self.tint)


@dataclass(frozen=True, eq=False)
class Source:
    """`bulk` makes lazy tiles thick, which suits computing everything and not viewing a plane."""

    scan: Scan
    mask: Named | None = None
    padding: Padding | None = None
    bulk: bool = False
    tint: float | None = None
    """If given, RGB is read as grey, without the pixels whose channels part by more than this."""
    illumination: Illumination | None = None
    alpha: bool = False
    """Whether the last channel is opacity: it is read as 0, and is 0 where pixels are left out."""
    impulses: np.ndarray | None = None
    """Each channel's two ends, if lone pixels there are to be replaced."""
    split: bool = True
    """Whether a small image in memory is shared between two cores. A wide halo undoes the gain."""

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
    def image(self) -> Named:
        return Named(self.scan.data, self.scan.axes)

    @property
    def ratios(self) -> np.ndarray:
        """See `Block.ratios`."""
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
        )

    def output(self, dtype: Any = np.float32, planes: int | None = None) -> Output:
        """One value a pixel, or a first axis of that many `planes`."""
        axes = self.scan.label_axes
        return Output(axes, dtype) if planes is None else Output("k" + axes, dtype, (planes,))

    def map(
        self,
        function: Callable[..., np.ndarray],
        halo: Sequence[int] | np.ndarray,
        output: Output,
        extras: Sequence[Named] = (),
        progress: Progress = silent,
    ) -> Array:
        """`function(block, tile, *extras)` over the scan. It gives the part that `tile` keeps."""
        masks = [] if self.mask is None else [self.mask]
        run = partial(_on_block, function, self.preprocessing, bool(masks))
        inputs = [self.image, *masks, *extras]
        if self.bulk:
            inputs = [cut_for_tiles(named, self.tiles(), self._reach(halo)) for named in inputs]
        return map_tiles(run, inputs, self.tiles(), self._reach(halo), output, progress)

    def at(
        self,
        points: np.ndarray,
        function: Callable[[Block, Region], Sequence[np.ndarray] | np.ndarray],
        halo: Sequence[int] | np.ndarray,
    ) -> np.ndarray:
        """The planes that `function(block, region)` gives, at some points (4, N), as (planes, N).

        Only the tiles that hold a point are read, and they are those that `map` would read.
        """
        return self.within_tiles(points, partial(_picked, function), halo)

    def within_tiles(
        self,
        points: np.ndarray,
        function: Callable[[Block, Tile, np.ndarray], np.ndarray],
        halo: Sequence[int] | np.ndarray,
    ) -> np.ndarray:
        """As `at`, but `function(block, tile, points)` gives (planes, N) at the block's points."""
        edges, reach = [[0, *accumulate(sizes)] for sizes in self.tiles()], self._reach(halo)
        counts = [len(axis) - 1 for axis in edges]
        cells = [np.searchsorted(e, at, "right") - 1 for e, at in zip(edges, points, strict=True)]
        tiles = np.ravel_multi_index(cells, counts)
        order = np.argsort(tiles, kind="stable")
        starts = np.flatnonzero(np.diff(tiles[order], prepend=-1))
        wanted: dict[tuple, list[tuple[Tile, np.ndarray]]] = {}
        for members in np.split(order, starts[1:]):
            at = np.unravel_index(tiles[members[0]], counts)
            box = tuple(slice(*e[i : i + 2]) for e, i in zip(edges, at, strict=True))
            tile = with_halo(box, edges, reach)
            wanted.setdefault(region_key(tile.region), []).append((tile, members))
        run = partial(_at_points, function, self.preprocessing, points, wanted)
        inputs = [self.image, *([] if self.mask is None else [self.mask])]
        regions = [tuple(slice(*ends) for ends in key) for key in wanted]
        found = np.hstack(over_regions(run, inputs, regions))
        taken = np.hstack([members for some in wanted.values() for _, members in some])
        order[taken] = np.arange(len(order))
        return found.take(order, axis=1)

    def _reach(self, halo: Sequence[int] | np.ndarray) -> list[int]:
        inexact = self.padding is not None and not self.padding.exact
        own = inexact * local_padding.HALO + (self.impulses is not None) * impulses.HALO
        return (np.array(halo) + own).tolist()

    def tiles(self) -> Chunks:
        """The tiles' lengths along t, z, y and x."""
        frames, depth, height, width = self.shape
        if not self.scan.lazy:
            # Even parts, and at least two where that is worth a second core.
            few = np.prod(self.shape) >= 2**17 and (frames < 4 or np.prod(self.shape) < 2**19)
            rows = max(ceil(height / TILE_SIDE), 1 + (self.split and few and height > 128))
            height, width = ceil(height / rows), ceil(width / ceil(width / TILE_SIDE))
        height, width = min(height, TILE_SIDE), min(width, TILE_SIDE)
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


def on_grid(name: str, given: Any, scan: Scan) -> Named:
    """A mask or labels laid on a scan: a copy, unless both are lazy."""
    array, axes = lay_on(given, scan, name, mask=name == "mask")
    if not isinstance(array, da.Array):
        return Named(array.copy(), axes)
    return Named(array if scan.lazy else compute(array)[0], axes)


def region_key(region: Region) -> tuple[tuple[int, int], ...]:
    return tuple((part.start, part.stop) for part in region)


def _at_points(
    function: Callable[[Block, Tile, np.ndarray], np.ndarray],
    preprocessing: Preprocessing,
    points: np.ndarray,
    wanted: dict[tuple, list[tuple[Tile, np.ndarray]]],
    region: Region,
    raw: np.ndarray,
    mask: np.ndarray | None = None,
) -> np.ndarray:
    block = preprocessing.block(region, raw, mask)
    corner, tiles = np.array(block.origin)[:, None], wanted[region_key(region)]
    return np.hstack([function(block, tile, points[:, own] - corner) for tile, own in tiles])


def _picked(function: Callable, block: Block, tile: Tile, points: np.ndarray) -> np.ndarray:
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

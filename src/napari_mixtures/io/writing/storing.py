"""Computing maps block by block into Zarr arrays, and halving those into pyramids.

Every format starts here. A task writes whole files of its own, so it needs no lock, may run on any
worker that sees the folder, and can be run again if that worker is lost.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial, reduce
from itertools import product
from math import prod
from pathlib import Path
from typing import Any

import dask
import dask.array as da
import numpy as np
import zarr

from ...data.atomic import sweep_if_abandoned
from ...data.progress import Progress, part
from ...data.scan import SPATIAL, Scan, arrange
from ...engine.running import compute
from ...engine.tiles import GRID, Named, Region, over_regions, tile_order
from ...engine.waves import boxes, waves, whole
from ...prepare.source import Source
from .maps import Map

SMALL_PLANE = 2**14
"""Planes of fewer pixels share a chunk. Larger ones can each be read alone."""


@dataclass(frozen=True, eq=False)
class Level:
    """An array of a pyramid, each of whose pixels spans `factors` of the finest."""

    array: Any
    factors: tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Stored:
    """A map's full resolution, and the least and greatest value (2, C) of its channels.

    `halved` is its pyramid's second level, if that was made in the same pass.
    """

    map: Map
    folder: Path
    array: Any
    ranges: np.ndarray
    halved: Level | None = None


def store(
    maps: Sequence[Map],
    folders: Sequence[Path],
    progress: Progress,
    source: Named | None = None,
    coarsest: int | None = None,
) -> list[Stored]:
    """Compute maps of one grid together, so that they share their work, each into its `0`.

    `source` is the image that they are made from, if it is not the first of them. If they are to
    get a `pyramid` in space down to a `coarsest` side, each block is halved while it is in memory.
    """
    scan = maps[0].scan
    shape, block = [scan.size(axis) for axis in GRID], _block(scan)
    arrays = [
        _create(folder / "0", one, [one.scan.size(axis) for axis in one.axes])
        for one, folder in zip(maps, folders, strict=True)
    ]
    halved = [_second_level(*one, coarsest) for one in zip(maps, folders, arrays, strict=True)]
    inputs = [Named(one.scan.data, one.scan.axes) for one in maps]
    targets = [
        (array, level, one.axes, one.classes is not None, one.scan.nodata)
        for array, level, one in zip(arrays, halved, maps, strict=True)
    ]
    groups, found = list(waves(shape, block, source or inputs[0])), []
    for done, regions in enumerate(groups):
        step = part(progress, done / len(groups), (done + 1) / len(groups))
        found += over_regions(partial(_put_all, targets), inputs, regions, step)
        step(1)
    ranges = (
        np.array([np.min([r[0] for r in own], axis=0), np.max([r[1] for r in own], axis=0)])
        for own in zip(*found, strict=True)
    )
    return [Stored(*one) for one in zip(maps, folders, arrays, ranges, halved, strict=True)]


def pyramid(stored: Stored, side: int, axes: str, progress: Progress) -> list[Level]:
    """Halve along `axes` until a plane is within `side`, each level from the stored one before."""
    one = stored.map
    levels = [Level(stored.array, (1,) * len(one.axes)), *filter(None, [stored.halved])]
    made = len(levels)
    while max(levels[-1].array.shape[-2:]) > side:
        finer, halves = levels[-1], _halves(one, levels[-1], side, axes)
        shape = -(-np.array(finer.array.shape) // halves)
        array = _create(stored.folder / str(len(levels)), one, shape.tolist())
        halve = partial(_halve, finer.array, array, halves.tolist())
        halve = partial(halve, one.classes is not None, one.scan.nodata)
        parts = boxes(whole(array.shape), array.shards or array.chunks)
        jobs = [dask.delayed(partial(halve, box), traverse=False)() for box in parts]
        left = 4.0 ** (made - len(levels))
        compute(*jobs, progress=part(progress, 1 - left, 1 - left / 4))
        levels.append(Level(array, tuple((halves * finer.factors).tolist())))
    return levels


def _halves(one: Map, finer: Level, side: int, axes: str) -> np.ndarray:
    """1 or 2 for each axis. An axis waits while its pixels are much longer than the others'."""
    shape = np.array(finer.array.shape)
    sizes = np.array([one.scan.step(axis) for axis in one.axes]) * finer.factors
    able = np.array([axis in axes for axis in one.axes]) & (shape > 1)
    able[-2:] |= shape[-2:] > side
    return 1 + (able & (sizes < 1.5 * sizes[able].min()))


def _second_level(one: Map, folder: Path, array: Any, side: int | None) -> Level | None:
    """An empty level with a file for each of the `array`'s, if no pixel would span two of those."""
    if side is None or max(array.shape[-2:]) <= side:
        return None
    halves = _halves(one, Level(array, (1,) * array.ndim), side, SPATIAL)
    shape, shard = np.array(array.shape), np.array(array.shards or array.chunks)
    if (shard % halves)[shard < shape].any():
        return None
    shape, shard = ((-(-lengths // halves)).tolist() for lengths in (shape, shard))
    return Level(_create(folder / "1", one, shape, shard), tuple(halves.tolist()))


def _block(scan: Scan) -> list[int]:
    """The shape along t, z, y and x of the tiles in which a result is computed in bulk."""
    grid = Scan(da.empty([scan.size(axis) for axis in GRID], chunks=-1), GRID)
    return [lengths[0] for lengths in Source(grid, bulk=True).tiles()]


def _create(folder: Path, one: Map, shape: Sequence[int], shard: list[int] | None = None) -> Any:
    """An array with a file for each `shard`, by default for each block and channel."""
    block = dict(zip(GRID, _block(one.scan), strict=True))
    shard = shard or [min(block.get(a, 1), size) for a, size in zip(one.axes, shape, strict=True)]
    chunk = shard if prod(shard[-2:]) < SMALL_PLANE else [1] * len(shard[:-2]) + shard[-2:]
    return zarr.create_array(
        zarr.storage.LocalStore(folder),
        shape=tuple(shape),
        dtype=one.dtype,
        chunks=tuple(chunk),
        shards=None if chunk == shard else tuple(shard),
        compressors=zarr.codecs.BloscCodec(cname="zstd", clevel=1, shuffle="shuffle"),
        dimension_names=tuple(one.axes),
        # Zarr's own test for a blank chunk takes longer than compressing it, so `_put` makes one.
        config={"write_empty_chunks": True},
    )


def _put_all(targets: Sequence[tuple], region: Region, *pieces: np.ndarray) -> list[np.ndarray]:
    ranges = []
    for (array, level, axes, labels, nodata), piece in zip(targets, pieces, strict=True):
        values = piece.reshape(-1, *piece.shape[-4:]).astype(array.dtype, copy=False)
        box, own = Named(array, axes).index(region), arrange(values, tile_order("c"), axes)
        _put(array, box, own)
        if level is not None:
            spans = (side.indices(size) for side, size in zip(box, array.shape, strict=True))
            pairs = zip(spans, level.factors, strict=True)
            box = tuple(slice(start // n, -(-stop // n)) for (start, stop, _), n in pairs)
            _put(level.array, box, _halved(own, level.factors, labels, nodata))
        known = (c if (valid := _valid(c, nodata)) is None else c[valid] for c in values)
        ends = [(c.min(), c.max()) if c.size else (np.inf, -np.inf) for c in known]
        ranges.append(np.array(ends, float).T)
    return ranges


def _put(array: Any, box: Region, values: np.ndarray) -> None:
    try:
        if values.any():
            array[box] = values
    finally:
        sweep_if_abandoned(array.store.root / "zarr.json")


def _halve(
    finer: Any, array: Any, halves: list[int], labels: bool, nodata: float | None, box: Region
) -> None:
    """Fill a box of the next level, a few planes at a time to keep memory small."""
    block = np.empty([side.stop - side.start for side in box], array.dtype)
    step = [*block.shape[:-3], *(-(-size // 4) for size in block.shape[-3:-2]), *block.shape[-2:]]
    for some in boxes(box, step):
        under = (slice(s.start * n, s.stop * n) for s, n in zip(some, halves, strict=True))
        at = (slice(s.start - b.start, s.stop - b.start) for s, b in zip(some, box, strict=True))
        block[tuple(at)] = _halved(finer[tuple(under)], halves, labels, nodata)
    _put(array, box, block)


def _halved(
    values: np.ndarray, halves: Sequence[int], labels: bool, nodata: float | None
) -> np.ndarray:
    """The commonest label or the mean of each cell. An odd last pixel counts twice."""
    odd = [(0, size % n) for size, n in zip(values.shape, halves, strict=True)]
    values = np.pad(values, odd, "edge") if np.any(odd) else values
    if not labels:
        return _mean(values, halves, nodata).astype(values.dtype)
    starts = product(*([slice(i, None, n) for i in range(n)] for n in halves))
    return _commonest([np.ascontiguousarray(values[start]) for start in starts])


def _commonest(corners: list[np.ndarray]) -> np.ndarray:
    """The label that most corners have, and the first corner's of those that tie."""
    best, most = corners[0].copy(), np.zeros(corners[0].shape, np.uint8)
    for i, corner in enumerate(corners[:-1]):
        votes = reduce(np.add, ((corner == other).view(np.uint8) for other in corners[i + 1 :]))
        best += (votes > most) * (corner - best)
        np.maximum(most, votes, out=most)
    return best


def _mean(values: np.ndarray, halves: Sequence[int], nodata: float | None) -> np.ndarray:
    """The mean of each cell's pixels that have data, or its first pixel if none has."""
    valid = _valid(values, nodata)
    if valid is None:
        mean = _averaged(values, halves)
    else:
        total, share = _averaged(np.where(valid, values, 0), halves), _averaged(valid, halves)
        mean = values[tuple(np.s_[::n] for n in halves)].astype(total.dtype)
        np.divide(total, share, out=mean, where=share > 0)
    return mean if values.dtype.kind == "f" else np.rint(mean)


def _averaged(values: np.ndarray, halves: Sequence[int]) -> np.ndarray:
    """Dividing comes first, so that no sum overflows."""
    values = values * np.result_type(values.dtype, np.float32).type(1 / prod(halves))
    for axis in np.flatnonzero(np.array(halves) > 1):
        before = (slice(None),) * axis
        values = values[(*before, np.s_[::2])] + values[(*before, np.s_[1::2])]
    return values


def _valid(values: np.ndarray, nodata: float | None) -> np.ndarray | None:
    """Where there is data, or None if that is everywhere."""
    if nodata is None and values.dtype.kind != "f":
        return None
    valid = np.isfinite(values) if nodata is None else np.isfinite(values) & (values != nodata)
    return None if valid.all() else valid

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

from ..data.atomic import sweep_if_abandoned
from ..data.progress import Progress, part
from ..data.scan import Scan, arrange
from ..engine.running import compute
from ..engine.tiles import GRID, Named, Region, over_regions, tile_order
from ..engine.waves import boxes, waves, whole
from ..prepare.source import Source
from .maps import Map

SMALL_PLANE = 2**14
"""Planes of fewer pixels share a chunk. Larger ones can each be read alone."""


@dataclass(frozen=True, eq=False)
class Stored:
    """A map's full resolution, and the least and greatest value (2, C) of its channels."""

    map: Map
    folder: Path
    array: Any
    ranges: np.ndarray


@dataclass(frozen=True, eq=False)
class Level:
    """An array of a pyramid, each of whose pixels spans `factors` of the finest."""

    array: Any
    factors: tuple[int, ...]


def store(
    maps: Sequence[Map], folders: Sequence[Path], progress: Progress, source: Named | None = None
) -> list[Stored]:
    """Compute maps of one grid together, so that they share their work, each into its `0`.

    `source` is the image that they are made from, if it is not the first of them.
    """
    scan = maps[0].scan
    shape, block = [scan.size(axis) for axis in GRID], _block(scan)
    arrays = [
        _create(folder / "0", one, [one.scan.size(axis) for axis in one.axes])
        for one, folder in zip(maps, folders, strict=True)
    ]
    inputs = [Named(one.scan.data, one.scan.axes) for one in maps]
    targets = [(a, one.axes, one.scan.nodata) for a, one in zip(arrays, maps, strict=True)]
    groups, found = list(waves(shape, block, source or inputs[0])), []
    for done, regions in enumerate(groups):
        step = part(progress, done / len(groups), (done + 1) / len(groups))
        found += over_regions(partial(_put_all, targets), inputs, regions, step)
        step(1)
    ranges = (
        np.array([np.min([r[0] for r in own], axis=0), np.max([r[1] for r in own], axis=0)])
        for own in zip(*found, strict=True)
    )
    return [Stored(*one) for one in zip(maps, folders, arrays, ranges, strict=True)]


def pyramid(stored: Stored, side: int, axes: str, progress: Progress) -> list[Level]:
    """Halve along `axes` until a plane is within `side`, each level from the stored one before.

    An axis waits while its pixels are much longer than the others'.
    """
    one = stored.map
    steps = np.array([one.scan.step(axis) for axis in one.axes])
    levels = [Level(stored.array, (1,) * len(steps))]
    while max(levels[-1].array.shape[-2:]) > side:
        finer = levels[-1]
        shape, sizes = np.array(finer.array.shape), steps * finer.factors
        able = np.array([axis in axes for axis in one.axes]) & (shape > 1)
        able[-2:] |= shape[-2:] > side
        halves = 1 + (able & (sizes < 1.5 * sizes[able].min()))
        array = _create(stored.folder / str(len(levels)), one, (-(-shape // halves)).tolist())
        halve = partial(_halve, finer.array, array, halves.tolist())
        halve = partial(halve, one.classes is not None, one.scan.nodata)
        parts = boxes(whole(array.shape), array.shards or array.chunks)
        jobs = [dask.delayed(partial(halve, box), traverse=False)() for box in parts]
        compute(
            *jobs, progress=part(progress, 1 - 4.0 ** (1 - len(levels)), 1 - 4.0 ** -len(levels))
        )
        levels.append(Level(array, tuple((halves * finer.factors).tolist())))
    return levels


def _block(scan: Scan) -> list[int]:
    """The shape along t, z, y and x of the tiles in which a result is computed in bulk."""
    grid = Scan(da.empty([scan.size(axis) for axis in GRID], chunks=-1), GRID)
    return [lengths[0] for lengths in Source(grid, bulk=True).tiles()]


def _create(folder: Path, one: Map, shape: Sequence[int]) -> Any:
    """An array with a file for each block and channel."""
    block = dict(zip(GRID, _block(one.scan), strict=True))
    shard = [min(block.get(axis, 1), size) for axis, size in zip(one.axes, shape, strict=True)]
    chunk = shard if prod(shard[-2:]) < SMALL_PLANE else [1] * len(shard[:-2]) + shard[-2:]
    return zarr.create_array(
        zarr.storage.LocalStore(folder),
        shape=tuple(shape),
        dtype=one.dtype,
        chunks=tuple(chunk),
        shards=None if chunk == shard else tuple(shard),
        compressors=zarr.codecs.BloscCodec(cname="zstd", clevel=1, shuffle="shuffle"),
        dimension_names=tuple(one.axes),
    )


def _put_all(targets: Sequence[tuple], region: Region, *pieces: np.ndarray) -> list[np.ndarray]:
    ranges = []
    for (array, axes, nodata), piece in zip(targets, pieces, strict=True):
        values = piece.reshape(-1, *piece.shape[-4:]).astype(array.dtype, copy=False)
        _put(array, Named(array, axes).index(region), arrange(values, tile_order("c"), axes))
        known = (c if (valid := _valid(c, nodata)) is None else c[valid] for c in values)
        ends = [(c.min(), c.max()) if c.size else (np.inf, -np.inf) for c in known]
        ranges.append(np.array(ends, float).T)
    return ranges


def _put(array: Any, box: Region, values: np.ndarray) -> None:
    try:
        array[box] = values
    finally:
        sweep_if_abandoned(array.store.root / "zarr.json")


def _halve(
    finer: Any, array: Any, halves: list[int], labels: bool, nodata: float | None, box: Region
) -> None:
    """Fill a box of the next level, a plane at a time to keep memory small."""
    block = np.empty([side.stop - side.start for side in box], array.dtype)
    for plane in boxes(box, [1] * len(box[:-2]) + list(block.shape[-2:])):
        under = (slice(s.start * n, s.stop * n) for s, n in zip(plane, halves, strict=True))
        values = finer[tuple(under)]
        odd = [(0, size % n) for size, n in zip(values.shape, halves, strict=True)]
        values = np.pad(values, odd, "edge")
        starts = product(*([slice(i, None, n) for i in range(n)] for n in halves))
        corners = [np.ascontiguousarray(values[start]) for start in starts]
        at = tuple(s.start - b.start for s, b in zip(plane[:-2], box, strict=False))
        block[at] = (_commonest(corners) if labels else _mean(corners, nodata))[(0,) * len(at)]
    _put(array, box, block)


def _commonest(corners: list[np.ndarray]) -> np.ndarray:
    """The label that most corners have, and the first corner's of those that tie."""
    best, most = corners[0].copy(), np.zeros(corners[0].shape, np.uint8)
    for i, corner in enumerate(corners[:-1]):
        votes = reduce(np.add, ((corner == other).view(np.uint8) for other in corners[i + 1 :]))
        best += (votes > most) * (corner - best)
        np.maximum(most, votes, out=most)
    return best


def _mean(corners: list[np.ndarray], nodata: float | None) -> np.ndarray:
    """The mean of the corners that have data, or the first corner if none has."""
    values = np.array(corners, np.result_type(corners[0].dtype, np.float32))
    valid = _valid(values, nodata)
    values /= len(corners)
    if valid is None:
        mean = values.sum(axis=0)
    else:
        share = valid.mean(axis=0, dtype=values.dtype)
        mean = corners[0].astype(values.dtype)
        np.divide(values.sum(axis=0, where=valid), share, out=mean, where=share > 0)
    return mean if corners[0].dtype.kind == "f" else np.rint(mean)


def _valid(values: np.ndarray, nodata: float | None) -> np.ndarray | None:
    """Where there is data, or None if that is everywhere."""
    valid = np.isfinite(values) if nodata is None else np.isfinite(values) & (values != nodata)
    return None if valid.all() else valid

"""Compute maps block by block into Zarr arrays, and downsample those into pyramids.

Every output format starts from these arrays. A task writes whole files that no other task writes,
so it needs no lock, may run on any worker that sees the folder, and can be retried.
"""

from collections.abc import Callable, Sequence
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
from ...engine.running import compute, threads
from ...engine.tiles import GRID, TASKS_A_THREAD, NamedArray, Region, stream_regions, tile_order
from ...engine.waves import boxes, whole
from ...prepare.source import Source
from ..zarr.shards import write_files
from .maps import Map

SMALL_PLANE = 2**14
"""Planes of fewer pixels share a chunk. Larger ones can each be read alone."""
SMALL_HALVED_PLANE = 2**17
"""The same for a pyramid's second level. Zarr reads a few such planes as quickly as one."""
BLOSC_BLOCK = 2**19
"""The bytes that are compressed at a time. Blosc's own, smaller choice is slower and packs less."""


@dataclass(frozen=True, eq=False)
class StoredLevel:
    """One level of a pyramid: a Zarr `array`, and its downsampling `factors` along each axis."""

    array: Any
    factors: tuple[int, ...]


@dataclass(frozen=True, eq=False)
class StoredMap:
    """A map that has been computed into a Zarr array.

    Attributes
    ----------
    map : Map
    folder : Path
        Holds a subfolder for each pyramid level, of which "0" is the full resolution.
    array : zarr.Array
        The full resolution, with the axes `map.axes`.
    ranges : ndarray of shape (2, C)
        Each channel's minimum and maximum.
    halved : StoredLevel or None
        The second level, if it was made in the same pass.
    """

    map: Map
    folder: Path
    array: Any
    ranges: np.ndarray
    halved: StoredLevel | None = None


def store(
    maps: Sequence[Map],
    folders: Sequence[Path],
    progress: Progress,
    source: NamedArray | None = None,
    coarsest: int | None = None,
) -> list[StoredMap]:
    """Compute maps of one grid in a single pass, so that they share their intermediate results.

    Parameters
    ----------
    maps : sequence of Map
    folders : sequence of Path
        One for each map. Its array is written to the subfolder "0".
    progress : callable
    source : NamedArray, optional
        The image that the maps are computed from. Its chunks decide the order of the blocks.
    coarsest : int, optional
        The longest side, in pixels, of the coarsest level of a pyramid that will follow. The second
        level is then written too, while each block is in memory.

    Returns
    -------
    list of StoredMap
    """
    scan = maps[0].scan
    shape, block = [scan.size(axis) for axis in GRID], _block_shape(scan)
    arrays = [
        _create_array(folder / "0", map_, [map_.scan.size(a) for a in map_.axes])
        for map_, folder in zip(maps, folders, strict=True)
    ]
    halved = [
        _second_level(map_, folder, array, coarsest)
        for map_, folder, array in zip(maps, folders, arrays, strict=True)
    ]
    inputs = [NamedArray(map_.scan.data, map_.scan.axes) for map_ in maps]
    targets = [
        (array, level, map_.axes, map_.classes is not None, map_.scan.nodata)
        for array, level, map_ in zip(arrays, halved, maps, strict=True)
    ]
    regions, writer = boxes(whole(shape), block), partial(_write_region, targets)
    block_ranges = dict(stream_regions(writer, inputs, regions, progress, source)).values()
    ranges = (
        np.array([np.min(by_block, axis=0)[0], np.max(by_block, axis=0)[1]])
        for by_block in zip(*block_ranges, strict=True)
    )
    return [
        StoredMap(*fields) for fields in zip(maps, folders, arrays, ranges, halved, strict=True)
    ]


def pyramid(stored: StoredMap, side: int, axes: str, progress: Progress) -> list[StoredLevel]:
    """Write the coarser levels of a stored map, and return all its levels, finest first.

    Each level halves the one before along `axes`, until y and x are at most `side` pixels.
    """
    map_ = stored.map
    levels = [StoredLevel(stored.array, (1,) * len(map_.axes)), *filter(None, [stored.halved])]
    made = len(levels)
    while max(levels[-1].array.shape[-2:]) > side:
        finer, steps = levels[-1], _downsampling_steps(map_, levels[-1], side, axes)
        shape = -(-np.array(finer.array.shape) // steps)
        array = _create_array(stored.folder / str(len(levels)), map_, shape.tolist())
        halve = partial(_downsample_box, finer.array, array, steps.tolist())
        halve = partial(halve, map_.classes is not None, map_.scan.nodata)
        parts = boxes(whole(array.shape), array.shards or array.chunks)
        count = min(TASKS_A_THREAD * threads(), len(parts))
        groups = (partial(_for_each, halve, parts[first::count]) for first in range(count))
        jobs = [dask.delayed(group, traverse=False)() for group in groups]
        remaining = 4.0 ** (made - len(levels))
        compute(*jobs, progress=part(progress, 1 - remaining, 1 - remaining / 4))
        levels.append(StoredLevel(array, tuple((steps * finer.factors).tolist())))
    return levels


def _for_each(function: Callable[[Region], None], regions: Sequence[Region]) -> None:
    for region in regions:
        function(region)


def _downsampling_steps(map_: Map, finer: StoredLevel, side: int, axes: str) -> np.ndarray:
    """The factor, 1 or 2, along each of the map's axes from the level `finer` to the next.

    An axis is not halved while its pixels are 1.5 or more times as long as the shortest.
    """
    shape = np.array(finer.array.shape)
    sizes = np.array([map_.scan.step(axis) for axis in map_.axes]) * finer.factors
    eligible = np.array([axis in axes for axis in map_.axes]) & (shape > 1)
    eligible[-2:] |= shape[-2:] > side
    return 1 + (eligible & (sizes < 1.5 * sizes[eligible].min()))


def _second_level(map_: Map, folder: Path, array: Any, side: int | None) -> StoredLevel | None:
    """Create the empty second level, with one file for each file of the full-resolution `array`.

    Returns None if no pyramid is needed, or if a coarse pixel would straddle two files.
    """
    if side is None or max(array.shape[-2:]) <= side:
        return None
    steps = _downsampling_steps(map_, StoredLevel(array, (1,) * array.ndim), side, SPATIAL)
    shape, shard = np.array(array.shape), np.array(array.shards or array.chunks)
    if (shard % steps)[shard < shape].any():
        return None
    shape, shard = ((-(-lengths // steps)).tolist() for lengths in (shape, shard))
    return StoredLevel(_create_array(folder / "1", map_, shape, shard), tuple(steps.tolist()))


def _block_shape(scan: Scan) -> list[int]:
    """The shape along t, z, y and x of the tiles in which a result is computed in bulk."""
    grid = Scan(da.empty([scan.size(axis) for axis in GRID], chunks=-1), GRID)
    return [lengths[0] for lengths in Source(grid, bulk=True).tiles()]


def _create_array(
    folder: Path,
    map_: Map,
    shape: Sequence[int],
    shard: list[int] | None = None,
) -> Any:
    """Create an empty Zarr array with one file a `shard`, by default one a block and channel."""
    block = dict(zip(GRID, _block_shape(map_.scan), strict=True))
    least = SMALL_PLANE if shard is None else SMALL_HALVED_PLANE
    shard = shard or [min(block.get(a, 1), size) for a, size in zip(map_.axes, shape, strict=True)]
    by_plane = prod(shard[-2:]) >= least
    chunk = [1] * len(shard[:-2]) + shard[-2:] if by_plane else shard
    return zarr.create_array(
        zarr.storage.LocalStore(folder),
        shape=tuple(shape),
        dtype=map_.dtype,
        chunks=tuple(chunk),
        shards=None if chunk == shard else tuple(shard),
        compressors=_codec(map_),
        dimension_names=tuple(map_.axes),
    )


def _codec(map_: Map) -> Any:
    """The compressor for a map.

    The low bits of a deep image are noise. LZ4 on its bit planes then packs about as well as
    Zstandard does, in under half the time.
    """
    codec = partial(zarr.codecs.BloscCodec, blocksize=BLOSC_BLOCK)
    if map_.classes is None and map_.dtype.kind in "iu" and map_.dtype.itemsize > 1:
        return codec(cname="lz4", clevel=5, shuffle="bitshuffle")
    return codec(cname="zstd", clevel=1, shuffle="shuffle")


def _write_region(
    targets: Sequence[tuple], region: Region, *pieces: np.ndarray
) -> list[np.ndarray]:
    """Write one region of every map, and return each map's minima and maxima (2, C) in it.

    A target is a map's array, its second level or None, its axes, whether it is labels, and its
    nodata value. A piece is that map's values in the region, with t, z, y and x last.
    """
    ranges = []
    for (array, level, axes, labels, nodata), piece in zip(targets, pieces, strict=True):
        values = piece.reshape(-1, *piece.shape[-4:]).astype(array.dtype, copy=False)
        box, ordered = NamedArray(array, axes).index(region), arrange(values, tile_order("c"), axes)
        _put(array, box, ordered)
        if level is not None:
            spans = (side.indices(size) for side, size in zip(box, array.shape, strict=True))
            pairs = zip(spans, level.factors, strict=True)
            box = tuple(slice(start // n, -(-stop // n)) for (start, stop, _), n in pairs)
            _put(level.array, box, _downsample(ordered, level.factors, labels, nodata))
        channels = (
            channel if (valid := _valid(channel, nodata)) is None else channel[valid]
            for channel in values
        )
        extremes = [
            (channel.min(), channel.max()) if channel.size else (np.inf, -np.inf)
            for channel in channels
        ]
        ranges.append(np.array(extremes, float).T)
    return ranges


def _put(array: Any, box: Region, values: np.ndarray) -> None:
    """Write `values` to a box of a Zarr array, unless they are all 0, which is its fill value."""
    try:
        write_files(array, box, values)
    finally:
        sweep_if_abandoned(array.store.root / "zarr.json")


def _downsample_box(
    finer: Any, array: Any, steps: list[int], labels: bool, nodata: float | None, box: Region
) -> None:
    """Fill a box of the next level, a few planes at a time to keep memory small."""
    block = np.empty([side.stop - side.start for side in box], array.dtype)
    step = [*block.shape[:-3], *(-(-size // 4) for size in block.shape[-3:-2]), *block.shape[-2:]]
    for slab in boxes(box, step):
        source_box = (slice(s.start * n, s.stop * n) for s, n in zip(slab, steps, strict=True))
        target_box = (
            slice(s.start - b.start, s.stop - b.start) for s, b in zip(slab, box, strict=True)
        )
        block[tuple(target_box)] = _downsample(finer[tuple(source_box)], steps, labels, nodata)
    _put(array, box, block)


def _downsample(
    values: np.ndarray, steps: Sequence[int], labels: bool, nodata: float | None
) -> np.ndarray:
    """Reduce each cell of shape `steps` to its majority label, or to its mean for an image.

    An axis of odd length is padded by repeating its last pixel.
    """
    odd = [(0, size % n) for size, n in zip(values.shape, steps, strict=True)]
    values = np.pad(values, odd, "edge") if np.any(odd) else values
    if not labels:
        return _mean_of_valid(values, steps, nodata).astype(values.dtype)
    starts = product(*([slice(i, None, n) for i in range(n)] for n in steps))
    return _majority_label([np.ascontiguousarray(values[start]) for start in starts])


def _majority_label(corners: list[np.ndarray]) -> np.ndarray:
    """The commonest value at each position of equally shaped arrays. The earliest wins a tie."""
    best, most = corners[0].copy(), np.zeros(corners[0].shape, np.uint8)
    for i, corner in enumerate(corners[:-1]):
        votes = reduce(np.add, ((corner == other).view(np.uint8) for other in corners[i + 1 :]))
        best += (votes > most) * (corner - best)
        np.maximum(most, votes, out=most)
    return best


def _mean_of_valid(values: np.ndarray, steps: Sequence[int], nodata: float | None) -> np.ndarray:
    """The mean of each cell's pixels that have data, or its first pixel if none has."""
    valid = _valid(values, nodata)
    if valid is None:
        mean = _block_mean(values, steps)
    else:
        total, share = _block_mean(np.where(valid, values, 0), steps), _block_mean(valid, steps)
        mean = values[tuple(np.s_[::n] for n in steps)].astype(total.dtype)
        np.divide(total, share, out=mean, where=share > 0)
    return mean if values.dtype.kind == "f" else np.rint(mean)


def _block_mean(values: np.ndarray, steps: Sequence[int]) -> np.ndarray:
    """The mean of each cell of shape `steps`. Floats are divided first, to avoid overflow."""
    dtype, is_float = np.result_type(values.dtype, np.float32), values.dtype.kind == "f"
    share = dtype.type(1 / prod(steps))
    values = values * share if is_float else values
    for axis in np.flatnonzero(np.array(steps) > 1):
        before = (slice(None),) * axis
        values = np.add(values[(*before, np.s_[::2])], values[(*before, np.s_[1::2])], dtype=dtype)
    return values if is_float else values * share


def _valid(values: np.ndarray, nodata: float | None) -> np.ndarray | None:
    """Where there is data, or None if that is everywhere."""
    if nodata is None and values.dtype.kind != "f":
        return None
    valid = np.isfinite(values) if nodata is None else np.isfinite(values) & (values != nodata)
    return None if valid.all() else valid

"""Label images chunk by chunk, at a cost in proportion to the chunks that hold a label."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import product
from math import prod
from typing import Any, NamedTuple

import dask.array as da
import numpy as np
import zarr

from ..data import checks
from ..data.progress import Progress, silent
from ..data.scan import Scan, arrange
from ..engine.tiles import GRID, NamedArray, Region, stream_regions
from ..engine.waves import boxes, whole
from ..model.json_file import digest_of
from ..prepare.stroke_reading import stored_boxes

CHUNK_SIDE = 512
"""In pixels. Smaller planes share a chunk. Stored digests depend on this value."""
CHUNKS_A_TASK = 16
"""So many chunks along z or t are read together, since each of dask's tasks has a cost."""
DENSE_PIXELS = 2**26
"""Labels with more pixels are held in compressed chunks, and not in a NumPy array."""


class LabelSummary(NamedTuple):
    """The `ids` in some labels, a `digest` of their pixels, and how many `chunks` hold any."""

    ids: list[int]
    digest: str
    chunks: int


def summarise(
    labels: NamedArray,
    name: str = "labels",
    copy: NamedArray | None = None,
    progress: Progress = silent,
) -> LabelSummary:
    """Check that labels are whole numbers, and describe them whatever their type and chunks.

    Parameters
    ----------
    labels : NamedArray
    name : str
        What an error calls them.
    copy : NamedArray, optional
        A blank array of the same size, which is given their pixels in the same pass.
    progress : callable, optional
    """
    ids, digests = set[int](), []
    describe = partial(_describe_chunk, name, copy is not None)
    for region, (found, digest, pixels) in _map_chunks(describe, labels, progress):
        ids.update(found)
        digests.append(([side.start for side in region], digest))
        if copy is not None:
            copy.array[copy.index(region)] = arrange(pixels, GRID, copy.axes)
    return LabelSummary(sorted(ids), digest_of(_shape(labels), sorted(digests)), len(digests))


def labelled_regions(labels: NamedArray) -> list[Region]:
    """The places along t, z, y and x of the chunks that hold a label."""
    return [region for region, _ in _map_chunks(lambda pixels: True, labels, silent)]


def blank(shape: Sequence[int], axes: str, dtype: Any = np.uint8) -> NamedArray:
    """Zeros that can be painted on: a NumPy array, or a zarr array in memory if they are many."""
    if prod(shape) <= DENSE_PIXELS:
        return NamedArray(np.zeros(shape, dtype), axes)
    chunks = chunk_shape(NamedArray(np.broadcast_to(0, shape), axes), axes)
    return NamedArray(zarr.zeros(tuple(shape), chunks=chunks, dtype=dtype), axes)


def copied(labels: NamedArray, dtype: Any = None) -> tuple[NamedArray, LabelSummary]:
    """A copy in memory that can be painted on, and its summary."""
    copy = blank(labels.array.shape, labels.axes, dtype or labels.array.dtype)
    return copy, summarise(labels, copy=copy)


def labels_scan(labels: NamedArray, scan: Scan) -> Scan:
    """Labels with an image's geometry. They may lack its time axis."""
    axes = "".join(axis for axis in scan.label_axes if axis != "t" or "t" in labels.axes)
    array = arrange(lazy_if_zarr(labels.array), labels.axes, axes)
    return replace(scan.with_labels(da.empty(scan.label_shape, chunks=-1)), data=array, axes=axes)


def lazy_if_zarr(array: Any) -> Any:
    """A zarr array as a dask array, and any other as it is."""
    is_zarr = isinstance(array, zarr.Array)
    return da.from_array(array, array.chunks, name=False) if is_zarr else array


def chunk_shape(labels: NamedArray, axes: str) -> tuple[int, ...]:
    """The lengths of a chunk of these labels along `axes`."""
    frames, slices, *plane = _shape(labels)
    plane = [min(size, CHUNK_SIDE) for size in plane]
    depth = min(CHUNK_SIDE**2 // prod(plane), slices)
    chunk = (min(CHUNK_SIDE**2 // prod(plane) // depth, frames), depth, *plane)
    return tuple(chunk[GRID.index(axis)] for axis in axes)


def _describe_chunk(name: str, with_pixels: bool, pixels: np.ndarray) -> tuple[Any, str, Any]:
    """A chunk's IDs, the digest of its pixels in their smallest type, and perhaps those pixels."""
    flat = pixels.ravel()
    run_starts = np.append(flat[:1], flat[1:][flat[1:] != flat[:-1]])
    ids = checks.painted_ids(name, np.unique(run_starts[run_starts != 0]))
    pixels = np.array(np.rint(pixels) if pixels.dtype.kind == "f" else pixels, ids.dtype, order="C")
    return ids.tolist(), hashlib.sha256(pixels.data).hexdigest(), pixels if with_pixels else None


def _map_chunks(
    function: Callable[[np.ndarray], Any], labels: NamedArray, progress: Progress
) -> Iterator[tuple[Region, Any]]:
    """The place of each chunk that holds a label, and `function` of its (t, z, y, x) pixels."""
    shape, chunk = _shape(labels), chunk_shape(labels, GRID)
    if (written := stored_boxes(labels.array, labels.axes, shape)) is None:
        stacked = 0 if shape[1] == chunk[1] else 1
        steps = [n * CHUNKS_A_TASK if axis == stacked else n for axis, n in enumerate(chunk)]
        regions = boxes(whole(shape), steps)
    else:
        corners = sorted({corner for box in written for corner in _corners(box, chunk)})
        spans = (zip(corner, chunk, shape, strict=True) for corner in corners)
        regions = [tuple(slice(at, min(at + n, size)) for at, n, size in span) for span in spans]
    found = stream_regions(partial(_each_chunk, function, chunk), [labels], regions, progress)
    return (pair for _, pairs in found for pair in pairs)


def _each_chunk(
    function: Callable, chunk: Sequence[int], region: Region, pixels: np.ndarray
) -> list[tuple[Region, Any]]:
    """The place of each chunk of a `region` that holds a label, and `function` of its pixels."""
    pairs = zip(boxes(region, chunk), boxes(whole(pixels.shape), chunk), strict=True)
    return [(place, function(pixels[box])) for place, box in pairs if pixels[box].any()]


def _corners(box: Region, chunk: Sequence[int]) -> Iterator[tuple[int, ...]]:
    """The first index of each chunk that a box touches."""
    spans = zip(box, chunk, strict=True)
    return product(*(range(side.start // n * n, side.stop, n) for side, n in spans))


def _shape(labels: NamedArray) -> tuple[int, ...]:
    sizes = dict(zip(labels.axes, map(int, labels.array.shape), strict=True))
    return tuple(sizes.get(axis, 1) for axis in GRID)

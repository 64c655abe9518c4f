"""Lazy labels that several passes will read are computed once, and kept in compressed blocks.

A dask array is computed again by each pass over it. Whoever runs a recipe knows where its labels
can be kept, so that caller sets the cache, and the analyses below it use that.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from pathlib import Path
from typing import Any
from uuid import uuid4

import dask.array as da
import numpy as np
from numcodecs import Zstd

from ..data.progress import Progress
from ..data.scan import Array, Scan, arrange
from .tiles import GRID, NamedArray, from_blocks, stream_regions
from .waves import Region

Cache = Callable[[Array, Scan, Progress], Array]
"""Computes and stores the lazy labels of a scan, and returns a lazy array that reads them."""

_active: ContextVar[tuple[Cache | None, set[str]]] = ContextVar("label_cache")
"""The cache, and the names of the arrays that it has returned."""


@contextmanager
def caching(cache: Cache | None) -> Iterator[None]:
    """Within this context and thread, `cached` uses `cache`."""
    token = _active.set((cache, set()))
    try:
        yield
    finally:
        _active.reset(token)


def cached(labels: Array, scan: Scan, progress: Progress) -> Array:
    """The same `labels` of a `scan`. Lazy ones go through the cache, if one is active."""
    cache, names = _active.get((None, set[str]()))
    if cache is None or not isinstance(labels, da.Array) or labels.name in names:
        return labels
    stored: Any = cache(labels, scan, progress)
    names.add(stored.name)
    return stored


def cache_labels(workspace: Path | None, labels: Any, scan: Scan, progress: Progress) -> Array:
    """Compute a scan's lazy `labels`, and return a lazy array that reads them back.

    They are kept in a new folder in `workspace`, which any cluster's workers must see. Without a
    workspace they are kept in this process's memory, for as long as the returned array exists.
    A map of probabilities hardly compresses, so it is kept only in a workspace.
    """
    if workspace is None and labels.dtype.kind == "f":
        return labels
    folder = workspace and workspace.absolute() / uuid4().hex
    if folder:
        folder.mkdir()
    named = NamedArray(labels, scan.label_axes)
    lengths = dict(zip(named.axes, labels.chunks, strict=True))
    chunks = tuple(lengths.get(axis, (1,)) for axis in GRID)
    regions, image = da.core.slices_from_chunks(chunks), NamedArray(scan.data, scan.axes)
    found = stream_regions(partial(_compress, folder), [named], regions, progress, image)
    blocks = {_name(regions[index]): data for index, data in found if data is not None}
    edges = [np.cumsum((0, *sizes)).tolist() for sizes in chunks]
    reader = partial(_reader, folder, blocks, edges, labels.dtype)
    return arrange(from_blocks(reader, chunks, labels.dtype), GRID, named.axes)


def cache_in_memory(labels: Array, scan: Scan, progress: Progress) -> Array:
    """`cache_labels` without a workspace."""
    return cache_labels(None, labels, scan, progress)


def _name(region: Region) -> str:
    return "-".join(str(side.start) for side in region)


def _compress(folder: Path | None, region: Region, labels: np.ndarray) -> bytes | None:
    """Return a block's compressed pixels, or else write them to a file in `folder`."""
    data = Zstd(level=1).encode(np.ascontiguousarray(labels))
    if folder is None:
        return data
    (folder / _name(region)).write_bytes(data)
    return None


def _reader(
    folder: Path | None, blocks: Mapping[str, bytes], edges: list, dtype: Any, index: tuple
) -> Callable[[], np.ndarray]:
    """The function that reads the block with this `index`. It holds no other block."""
    region = tuple(slice(*axis[i : i + 2]) for axis, i in zip(edges, index, strict=True))
    stored = folder / _name(region) if folder else blocks[_name(region)]
    return partial(_decompress, stored, [side.stop - side.start for side in region], dtype)


def _decompress(stored: Path | bytes, shape: list[int], dtype: Any) -> np.ndarray:
    labels = np.empty(shape, dtype)
    Zstd().decode(stored.read_bytes() if isinstance(stored, Path) else stored, labels)
    return labels

"""Run a function over tiles of arrays, each tile with a halo: at once, or as a lazy array.

The function sees every array in the order (..., t, z, y, x), whatever its own axes are, and sees
nothing beyond the image's edge. The result therefore depends on neither tiling nor chunking.
"""

import uuid
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import accumulate, pairwise, product
from math import prod
from typing import Any

import dask.array as da
import numpy as np
from dask.highlevelgraph import HighLevelGraph, Layer, MaterializedLayer
from dask.task_spec import DataNode, Task, TaskRef

from ..data.progress import Progress, silent
from ..data.scan import Array, arrange
from .running import compute, run_all

GRID = "tzyx"
Region = tuple[slice, ...]
"""A box along t, z, y and x."""
Chunks = tuple[tuple[int, ...], ...]
LARGE_CHUNK = 2**21
"""In bytes. Cutting up smaller chunks would cost more in tasks than it saved in memory."""


@dataclass(frozen=True, eq=False)
class Named:
    """An array and its axes. Those other than t, z, y and x are never split."""

    array: Array
    axes: str

    @property
    def order(self) -> str:
        return tile_order(self.axes)

    def index(self, region: Region) -> tuple[slice, ...]:
        return tuple(region[GRID.index(a)] if a in GRID else slice(None) for a in self.axes)

    def task(self, region: Region) -> Any:
        """What stands in a graph for a region: the values, or a task that joins the chunks."""
        index = self.index(region)
        if not isinstance(self.array, da.Array):
            return Task(None, arrange, self.array[index], self.axes, self.order)
        spans = [_spans(edges, part) for edges, part in zip(self._edges, index, strict=True)]
        shape = tuple(axis[-1][2].stop for axis in spans)
        pieces = [tuple(zip(*piece, strict=True)) for piece in product(*spans)]
        join = partial(_join, shape, self.array.dtype, [piece[1:] for piece in pieces], self.axes)
        return Task(None, join, *(TaskRef((self.array.name, *piece[0])) for piece in pieces))

    @cached_property
    def _edges(self) -> list[list[int]]:
        return [[0, *accumulate(sizes)] for sizes in self.array.chunks]


@dataclass(frozen=True)
class Tile:
    """`region` is what was read, and `keep` the part of that which the tile must give."""

    region: Region
    keep: Region

    def crop(self, array: np.ndarray) -> np.ndarray:
        frames, slices, rows, columns = self.keep
        return array[..., frames, slices, rows, columns]

    def narrowed(self, halo: Sequence[int] | np.ndarray) -> tuple[Region, "Tile"]:
        """The box within a smaller `halo` of what is kept, and the tile that reads only that."""
        own = with_halo(self.keep, [[one.stop - one.start] for one in self.region], halo)
        pairs = zip(self.region, own.region, strict=True)
        region = tuple(slice(at.start + one.start, at.start + one.stop) for at, one in pairs)
        return own.region, Tile(region, own.keep)


@dataclass(frozen=True)
class Output:
    """What a tile function gives: `lead` holds the lengths of the axes that are not split."""

    axes: str
    dtype: Any = np.float32
    lead: tuple[int, ...] = ()


def tile_order(axes: str) -> str:
    return "".join(axis for axis in axes if axis not in GRID) + GRID


def map_tiles(
    function: Callable[..., np.ndarray],
    inputs: Sequence[Named],
    chunks: Chunks,
    halo: Sequence[int],
    output: Output,
    progress: Progress = silent,
) -> Array:
    """`function(tile, *pieces)` for each tile, put together; lazily if any input is lazy.

    `chunks` are the tiles' lengths along t, z, y and x, and `halo` is along z, y and x.
    """
    lengths = dict(zip(GRID, chunks, strict=True))
    lead = iter(output.lead)
    out_chunks = tuple(lengths[a] if a in GRID else (next(lead),) for a in output.axes)
    edges = [[0, *accumulate(sizes)] for sizes in chunks]
    if any(isinstance(named.array, da.Array) for named in inputs):
        name = f"mixtures-{uuid.uuid4().hex}"
        task = partial(_tile_task, function, inputs, edges, halo, output)
        graph = _graph(name, tuple(map(len, out_chunks)), task, inputs)
        return da.Array(
            graph, name, out_chunks, meta=np.empty((0,) * len(out_chunks), output.dtype)
        )

    result = Named(np.empty(tuple(map(sum, out_chunks)), output.dtype), output.axes)

    def fill(box: Region) -> None:
        tile = with_halo(box, edges, halo)
        pieces = (arrange(n.array[n.index(tile.region)], n.axes, n.order) for n in inputs)
        target = arrange(result.array[result.index(box)], result.axes, result.order)
        target[...] = function(tile, *pieces)

    boxes = product(*([slice(*pair) for pair in pairwise(axis)] for axis in edges))
    run_all([partial(fill, box) for box in boxes], progress)
    return result.array


def cut_for_tiles(named: Named, chunks: Chunks, halo: Sequence[int]) -> Named:
    """A lazy array with any large chunks cut where the tiles' halos end.

    A tile then waits with only its own parts of them, and not with every chunk that it touches.
    """
    array = named.array
    if not isinstance(array, da.Array) or prod(array.chunksize) * array.itemsize <= LARGE_CHUNK:
        return named
    edges = []
    for axis, own in zip(named.axes, named._edges, strict=True):
        cuts = set(own)
        if axis in GRID:
            reach = (0, *halo)[GRID.index(axis)]
            ends = accumulate(chunks[GRID.index(axis)][:-1])
            cuts |= {min(max(end + side, 0), own[-1]) for end in ends for side in (-reach, reach)}
        edges.append(sorted(cuts))
    name, lengths = f"cut-{uuid.uuid4().hex}", tuple(tuple(np.diff(e).tolist()) for e in edges)
    graph = _graph(name, tuple(map(len, lengths)), partial(_cut_task, named, edges), [named])
    return Named(da.Array(graph, name, lengths, meta=array), named.axes)


def read_regions(named: Named, regions: Sequence[Region]) -> np.ndarray:
    """Equally shaped regions of one frame each, as (..., region, z, y, x). A chunk is read once."""
    return np.concatenate(over_regions(_values, [named], regions), axis=-4)


def over_regions(
    function: Callable[..., Any],
    inputs: Sequence[Named],
    regions: Sequence[Region],
    progress: Progress = silent,
) -> list[Any]:
    """`function(region, *pieces)` for each region, now, in one pass. Only its results are kept."""
    if not any(isinstance(named.array, da.Array) for named in inputs):
        results = []
        for region in regions:
            pieces = (arrange(n.array[n.index(region)], n.axes, n.order) for n in inputs)
            results.append(function(region, *pieces))
            progress(len(results) / len(regions))
        return results
    name = f"regions-{uuid.uuid4().hex}"
    graph = _graph(name, (len(regions),), partial(_region_task, function, inputs, regions), inputs)
    boxed = da.Array(graph, name, ((1,) * len(regions),), meta=np.empty(0, object))
    return compute(boxed, progress=progress)[0].tolist()


class _OnDemand(Layer):
    """A graph layer that makes a task only when it is needed.

    dask's own overlap lists every chunk's tasks, so showing one plane of a huge scan would take
    longer the longer the scan is.
    """

    has_legacy_tasks = False

    def __init__(self, name: str, blocks: tuple[int, ...], task: Callable[[tuple], Task]) -> None:
        super().__init__()
        self.name, self.blocks, self.task = name, blocks, task

    def __contains__(self, key: object) -> bool:
        return isinstance(key, tuple) and key[0] == self.name

    def __getitem__(self, key: tuple) -> Task:
        if key not in self:
            raise KeyError(key)
        return self.task(key)

    def __iter__(self) -> Iterator[tuple]:
        return product([self.name], *map(range, self.blocks))

    def __len__(self) -> int:
        return prod(self.blocks)

    def is_materialized(self) -> bool:
        return False

    def get_output_keys(self) -> set[tuple]:
        return set(self)

    def cull(self, keys: set, all_hlg_keys: object) -> tuple[Layer, Mapping]:
        tasks = {key: self.task(key) for key in keys if key in self}
        return MaterializedLayer(tasks), {key: task.dependencies for key, task in tasks.items()}


def _graph(name: str, blocks: tuple[int, ...], task: Callable, inputs: Sequence[Named]) -> Any:
    lazy = [named.array for named in inputs if isinstance(named.array, da.Array)]
    graph = HighLevelGraph.from_collections(name, _OnDemand(name, blocks, task), lazy)
    # `from_array` leaves its store bare in the graph, which makes dask list the keys of all the
    # scan's chunks and tiles before it computes any.
    stores = {key: {key: DataNode(key, store)} for key, store in stores_of(graph).items()}
    return HighLevelGraph({**graph.layers, **stores}, graph.dependencies)


def stores_of(graph: HighLevelGraph) -> dict[str, Any]:
    """What `dask.array.from_array` was given anywhere in a graph, by its key."""
    layers = graph.layers.items()
    found = {key: layer[key] for key, layer in layers if str(key).startswith("original-")}
    return {key: one.value if isinstance(one, DataNode) else one for key, one in found.items()}


def _tile_task(
    function: Callable[..., np.ndarray],
    inputs: Sequence[Named],
    edges: list[list[int]],
    halo: Sequence[int],
    output: Output,
    key: tuple,
) -> Task:
    at = [dict(zip(output.axes, key[1:], strict=True)).get(axis, 0) for axis in GRID]
    box = tuple(slice(*axis[i : i + 2]) for axis, i in zip(edges, at, strict=True))
    tile = with_halo(box, edges, halo)
    run = partial(_run_tile, function, tile, output)
    return Task(key, run, *(named.task(tile.region) for named in inputs))


def _cut_task(named: Named, edges: list[list[int]], key: tuple) -> Task:
    parts = (slice(*axis[i : i + 2]) for axis, i in zip(edges, key[1:], strict=True))
    spans = (_spans(own, part)[0] for own, part in zip(named._edges, parts, strict=True))
    chunk, index, _ = zip(*spans, strict=True)
    return Task(key, partial(_copied, index), TaskRef((named.array.name, *chunk)))


def _copied(index: Region, chunk: np.ndarray) -> np.ndarray:
    return np.array(chunk[index])


def _run_tile(function: Callable, tile: Tile, output: Output, *pieces: np.ndarray) -> np.ndarray:
    result = arrange(function(tile, *pieces), tile_order(output.axes), output.axes)
    # A copy frees the halo, but fresh memory is slow to get, so a thin halo stays.
    thin = isinstance(result.base, np.ndarray) and 4 * result.nbytes > 3 * result.base.nbytes
    return np.array(result, output.dtype, order="K" if thin else "C", copy=None if thin else True)


def _region_task(
    function: Callable, inputs: Sequence[Named], regions: Sequence[Region], key: tuple
) -> Task:
    region = regions[key[1]]
    return Task(key, partial(_boxed, function, region), *(named.task(region) for named in inputs))


def _boxed(function: Callable, region: Region, *pieces: np.ndarray) -> np.ndarray:
    box = np.empty(1, object)
    box[0] = function(region, *pieces)
    return box


def _values(region: Region, piece: np.ndarray) -> np.ndarray:
    return piece


def with_halo(box: Region, edges: list[list[int]], halo: Sequence[int] | np.ndarray) -> Tile:
    """The tile that keeps a box. `edges` are those of all the tiles, along t, z, y and x."""
    region = tuple(
        slice(max(part.start - int(reach), 0), min(part.stop + int(reach), axis[-1]))
        for part, axis, reach in zip(box, edges, (0, *halo), strict=True)
    )
    keep = (slice(p.start - r.start, p.stop - r.start) for p, r in zip(box, region, strict=True))
    return Tile(region, tuple(keep))


def _spans(edges: list[int], part: slice) -> list[tuple[int, slice, slice]]:
    """The chunks that a slice crosses: each one's number, its part, and where that part goes."""
    start, stop, _ = part.indices(edges[-1])
    spans = []
    for i in range(bisect_right(edges, start) - 1, bisect_left(edges, stop)):
        low, high = max(start, edges[i]), min(stop, edges[i + 1])
        spans.append((i, slice(low - edges[i], high - edges[i]), slice(low - start, high - start)))
    return spans


def _join(shape: tuple, dtype: Any, places: list, axes: str, *chunks: np.ndarray) -> np.ndarray:
    if len(chunks) == 1 and isinstance(chunks[0], np.ndarray) and chunks[0].shape == shape:
        return arrange(np.asarray(chunks[0], dtype), axes, tile_order(axes))
    joined = np.empty(shape, dtype)
    for chunk, (source, target) in zip(chunks, places, strict=True):
        joined[target] = chunk[source]
    return arrange(joined, axes, tile_order(axes))

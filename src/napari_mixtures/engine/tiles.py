"""Run a function over overlapping tiles of arrays, at once or as a lazy dask array.

A tile is read with a halo: a margin of neighbouring pixels, which is cropped from the result. The
function is given every array with its axes in the order (..., t, z, y, x), and the halo stops at
the image's edge. The result therefore depends on neither tiling nor chunking.
"""

import uuid
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import accumulate, chain, islice, pairwise, product
from math import prod
from typing import Any

import dask.array as da
import numpy as np
from dask.blockwise import Blockwise, blockwise_token
from dask.highlevelgraph import HighLevelGraph, Layer, MaterializedLayer
from dask.task_spec import DataNode, GraphNode, Task, TaskRef

from ..data.progress import Progress, part, silent
from ..data.scan import Array, arrange
from .running import client, compute, in_parallel, map_on_cluster, threads
from .waves import Region, waves

GRID = "tzyx"
Chunks = tuple[tuple[int, ...], ...]
"""The lengths of the tiles along each of t, z, y and x."""
LARGE_CHUNK = 2**21
"""In bytes. Cutting up smaller chunks would cost more in tasks than it saved in memory."""
PIXELS_A_JOB = 2**18
"""Small regions in memory go to a thread together, up to this size. Each job has a fixed cost."""
PIXELS_A_THREAD = 2**25
"""A wave's size for each thread: eight large tiles, so that threads seldom idle at a wave's end."""
PIXELS_A_TASK = 2**26
"""The size of a wave that is one task on a cluster. A smaller one reads more chunks for halos."""
TASKS_A_THREAD = 4
"""A cluster gets at least this many waves for each thread, so that its threads finish together."""
INSPECTED_TASKS = 1024
"""So many of a graph layer's tasks stand for them all. A wrong guess costs only time."""

# Once a block this large has been freed, glibc reuses smaller ones, and no longer asks the system
# for fresh pages for each tile's arrays. See M_MMAP_THRESHOLD in mallopt(3). No page is touched.
np.empty(2**25 - 2**16, np.uint8)


@dataclass(frozen=True, eq=False)
class NamedArray:
    """An array, and a letter for each of its axes. Only t, z, y and x are divided into tiles."""

    array: Array
    axes: str

    @property
    def order(self) -> str:
        """The axes as a tile function is given them: any others, and then t, z, y and x."""
        return tile_order(self.axes)

    def index(self, region: Region) -> tuple[slice, ...]:
        """The slices of this array that select a `region` along t, z, y and x."""
        return tuple(region[GRID.index(a)] if a in GRID else slice(None) for a in self.axes)

    def task(self, region: Region) -> Any:
        """A dask task that gives a `region` of the array, with its axes in `order`."""
        index = self.index(region)
        if not isinstance(self.array, da.Array):
            return Task(None, arrange, self.array[index], self.axes, self.order)
        spans = [_spans(edges, side) for edges, side in zip(self._edges, index, strict=True)]
        shape = tuple(axis[-1][2].stop for axis in spans)
        pieces = [tuple(zip(*piece, strict=True)) for piece in product(*spans)]
        join = partial(_join, shape, self.array.dtype, [piece[1:] for piece in pieces], self.axes)
        return Task(None, join, *(TaskRef((self.array.name, *piece[0])) for piece in pieces))

    @cached_property
    def _edges(self) -> list[list[int]]:
        return [[0, *accumulate(sizes)] for sizes in self.array.chunks]


@dataclass(frozen=True)
class Tile:
    """`region` is a tile's box in the scan, with its halo. `keep` is the box inside that halo.

    `keep` is relative to the start of `region`. Both are slices along t, z, y and x.
    """

    region: Region
    keep: Region

    def crop(self, array: np.ndarray) -> np.ndarray:
        """Remove the halo from an array (..., T, Z, Y, X) that covers `region`."""
        frames, slices, rows, columns = self.keep
        return array[..., frames, slices, rows, columns]

    def narrowed(self, halo: Sequence[int] | np.ndarray) -> tuple[Region, "Tile"]:
        """Reduce the halo to these pixels along z, y and x.

        Returns the box to crop this tile's arrays to, and the `Tile` of the cropped arrays.
        """
        inner = with_halo(self.keep, [[span.stop - span.start] for span in self.region], halo)
        region = tuple(
            slice(outer.start + span.start, outer.start + span.stop)
            for outer, span in zip(self.region, inner.region, strict=True)
        )
        return inner.region, Tile(region, inner.keep)


@dataclass(frozen=True)
class Output:
    """A tiled result's `axes` and `dtype`. `lead` is the lengths of its axes other than tzyx."""

    axes: str
    dtype: Any = np.float32
    lead: tuple[int, ...] = ()


def tile_order(axes: str) -> str:
    """Reorder axis letters so that any others come first, followed by all of t, z, y and x."""
    return "".join(axis for axis in axes if axis not in GRID) + GRID


def map_tiles(
    function: Callable[..., np.ndarray],
    inputs: Sequence[NamedArray],
    chunks: Chunks,
    halo: Sequence[int],
    output: Output,
    progress: Progress = silent,
) -> Array:
    """Apply a function to each tile, and assemble the results.

    Parameters
    ----------
    function : callable
        Called as ``function(tile, *pieces)``, with a `Tile` and each input's part (..., T, Z, Y,
        X). It returns an array with the same axis order, without the halo.
    inputs : sequence of NamedArray
    chunks : tuple of tuple of int
        The tiles' lengths along t, z, y and x.
    halo : sequence of int
        In pixels along z, y and x.
    output : Output
    progress : callable, optional
        Called with the fraction done, unless the result is lazy.

    Returns
    -------
    array
        With the axes of `output`. It is a dask array if any input is one.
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

    result = NamedArray(np.empty(tuple(map(sum, out_chunks)), output.dtype), output.axes)

    def fill(box: Region) -> None:
        tile = with_halo(box, edges, halo)
        pieces = (arrange(n.array[n.index(tile.region)], n.axes, n.order) for n in inputs)
        target = arrange(result.array[result.index(box)], result.axes, result.order)
        target[...] = function(tile, *pieces)

    boxes = product(*([slice(*pair) for pair in pairwise(axis)] for axis in edges))
    in_parallel(fill, list(boxes), progress)
    return result.array


def from_blocks(
    reader: Callable[[tuple[int, ...]], Callable[[], np.ndarray]], chunks: Chunks, dtype: Any
) -> da.Array:
    """A lazy array with these `chunks`. ``reader(index)`` gives the function that reads a block."""
    name = f"stored-{uuid.uuid4().hex}"
    graph = _graph(name, tuple(map(len, chunks)), partial(_block_task, reader), [])
    return da.Array(graph, name, chunks, meta=np.empty((0,) * len(chunks), dtype))


def cut_for_tiles(named: NamedArray, chunks: Chunks, halo: Sequence[int]) -> NamedArray:
    """Split a dask array's large chunks where the tiles' halos end. Others are returned as given.

    A waiting tile then keeps only the parts that it needs in memory. `chunks` are the tiles'
    lengths along t, z, y and x, and `halo` is in pixels along z, y and x.
    """
    array = named.array
    is_large = isinstance(array, da.Array) and prod(array.chunksize) * array.itemsize > LARGE_CHUNK
    if not (is_large and any(halo)):
        return named
    edges = []
    for axis, chunk_edges in zip(named.axes, named._edges, strict=True):
        cuts = set(chunk_edges)
        if axis in GRID:
            reach = (0, *halo)[GRID.index(axis)]
            ends = accumulate(chunks[GRID.index(axis)][:-1])
            cuts |= {
                min(max(end + side, 0), chunk_edges[-1]) for end in ends for side in (-reach, reach)
            }
        edges.append(sorted(cuts))
    name, lengths = f"cut-{uuid.uuid4().hex}", tuple(tuple(np.diff(e).tolist()) for e in edges)
    graph = _graph(name, tuple(map(len, lengths)), partial(_cut_task, named, edges), [named])
    return NamedArray(da.Array(graph, name, lengths, meta=array), named.axes)


def read_regions(named: NamedArray, regions: Sequence[Region]) -> np.ndarray:
    """Read equally shaped regions of one frame each, as (..., region, z, y, x), in one pass."""
    return np.concatenate(map_regions(region_values, [named], regions), axis=-4)


def map_regions(
    function: Callable[..., Any],
    inputs: Sequence[NamedArray],
    regions: Sequence[Region],
    progress: Progress = silent,
) -> list[Any]:
    """Compute ``function(region, *pieces)`` for each region in one pass, and list the results.

    `pieces` are each input's part (..., T, Z, Y, X). They are freed as soon as they have been used.
    """
    if not any(isinstance(named.array, da.Array) for named in inputs):
        largest = max((prod(s.stop - s.start for s in region) for region in regions), default=1)
        count = max(PIXELS_A_JOB // largest, 1)
        jobs = [regions[first : first + count] for first in range(0, len(regions), count)]
        done = in_parallel(
            lambda job: [_on_region(function, inputs, r) for r in job], jobs, progress
        )
        return list(chain.from_iterable(done))
    if not _is_local(inputs):  # Each wave would repeat any work on the whole array.
        return _compute_regions(function, inputs, regions, progress)
    results = dict(stream_regions(function, inputs, regions, progress))
    return [results[index] for index in range(len(regions))]


def stream_regions(
    function: Callable[..., Any],
    inputs: Sequence[NamedArray],
    regions: Sequence[Region],
    progress: Progress = silent,
    source: NamedArray | None = None,
) -> Iterator[tuple[int, Any]]:
    """As `map_regions`, but yield each region's index and result, in any order.

    Lazy inputs are computed in waves, which follow the chunks of `source`. That is the image from
    which the inputs are computed, and by default the input with the largest chunks. On a cluster a
    wave is one task, whose graph the worker makes and runs, so the scheduler has little to do.
    """
    lazy = [named for named in inputs if isinstance(named.array, da.Array)]
    if not lazy:
        for index, region in enumerate(regions):
            yield index, _on_region(function, inputs, region)
            progress((index + 1) / len(regions))
        return
    if source is None or not isinstance(source.array, da.Array):
        source = max(lazy, key=lambda named: prod(named.array.chunksize))
    stored = dict(zip(source.axes, source.array.chunksize, strict=True))
    chunk = [stored.get(axis, 1) for axis in GRID]
    channels = dict(zip(source.axes, source.array.shape, strict=True)).get("c", 1)
    done = 0
    if client() is not None and _is_local(inputs) and prod(chunk) <= PIXELS_A_TASK:
        groups = waves(regions, chunk, PIXELS_A_TASK // channels, TASKS_A_THREAD * threads())
        batches = [[regions[index] for index in group] for group in groups]
        for wave, results in map_on_cluster(partial(_compute_serially, function, inputs), batches):
            yield from zip(groups[wave], results, strict=True)
            progress((done := done + len(results)) / len(regions))
        return
    for group in waves(regions, chunk, PIXELS_A_THREAD * threads() // channels):
        step = part(progress, done / len(regions), (done := done + len(group)) / len(regions))
        results = _compute_regions(function, inputs, [regions[index] for index in group], step)
        yield from zip(group, results, strict=True)
        step(1)


def _on_region(function: Callable[..., Any], inputs: Sequence[NamedArray], region: Region) -> Any:
    """``function(region, *pieces)``, for inputs that are in memory."""
    return function(region, *(arrange(n.array[n.index(region)], n.axes, n.order) for n in inputs))


def _is_local(inputs: Sequence[NamedArray]) -> bool:
    """Whether any part of the inputs can be computed alone, from the stored chunks near it.

    That is not known of a reduction or a rechunking, or of what is held in memory or on a cluster.
    """
    graphs = (named.array.dask for named in inputs if isinstance(named.array, da.Array))
    return all(_is_local_layer(graph, name) for graph in graphs for name in graph.layers)


def _is_local_layer(graph: HighLevelGraph, name: Any) -> bool:
    layer, below = graph.layers[name], graph.dependencies[name]
    if isinstance(layer, Blockwise):  # An argument or a keyword may be a cluster's future.
        keys = [argument.key for argument, _ in layer.indices if isinstance(argument, TaskRef)]
        placeholders = set(map(blockwise_token, range(len(layer.indices))))
        return {*keys, *layer.task.dependencies} - placeholders <= graph.layers.keys()
    if isinstance(layer, _OnDemandLayer) or _store_in(graph, name) is not None:
        return True
    # Slicing and joining take each block from one block of another array.
    inputs = (list(_keys_in(task, graph)) for task in islice(layer.values(), INSPECTED_TASKS))
    return all(len(keys) == 1 and keys[0][0] in below for keys in inputs)


def _keys_in(task: Any, graph: HighLevelGraph) -> Iterator[tuple]:
    """The keys of the blocks that a task reads. dask writes some tasks as nested tuples."""
    if isinstance(task, GraphNode):
        yield from (key if isinstance(key, tuple) else (key,) for key in task.dependencies)
    elif isinstance(task, tuple) and task and isinstance(task[0], str) and task[0] in graph.layers:
        yield task
    elif isinstance(task, tuple | list):
        yield from chain.from_iterable(_keys_in(argument, graph) for argument in task)


def _store_in(graph: HighLevelGraph, name: Any) -> Any:
    """What `dask.array.from_array` was given, if this layer holds just that, and else None."""
    layer = graph.layers[name]
    if graph.dependencies[name] or not layer.is_materialized() or name not in layer:
        return None
    store = layer[name].value if isinstance(layer[name], DataNode) else layer[name]
    return store if hasattr(store, "shape") else None


def _region_results(
    function: Callable[..., Any], inputs: Sequence[NamedArray], regions: Sequence[Region]
) -> da.Array:
    """A lazy array of objects, with ``function(region, *pieces)`` for each region."""
    name = f"regions-{uuid.uuid4().hex}"
    graph = _graph(name, (len(regions),), partial(_region_task, function, inputs, regions), inputs)
    return da.Array(graph, name, ((1,) * len(regions),), meta=np.empty(0, object))


def _compute_regions(
    function: Callable, inputs: Sequence[NamedArray], regions: Sequence[Region], progress: Progress
) -> list[Any]:
    return compute(_region_results(function, inputs, regions), progress=progress)[0].tolist()


def _compute_serially(
    function: Callable, inputs: Sequence[NamedArray], regions: Sequence[Region]
) -> list[Any]:
    return _region_results(function, inputs, regions).compute(scheduler="synchronous").tolist()


class _OnDemandLayer(Layer):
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


def _graph(name: str, blocks: tuple[int, ...], task: Callable, inputs: Sequence[NamedArray]) -> Any:
    """The dask graph of an array with this many `blocks`, whose tasks are made by ``task(key)``."""
    lazy = [named.array for named in inputs if isinstance(named.array, da.Array)]
    graph = HighLevelGraph.from_collections(name, _OnDemandLayer(name, blocks, task), lazy)
    # `from_array` leaves its store bare in the graph, which makes dask list the keys of all the
    # scan's chunks and tiles before it computes any.
    stores = ((key, _store_in(graph, key)) for key in graph.layers)
    wrapped = {key: {key: DataNode(key, store)} for key, store in stores if store is not None}
    return HighLevelGraph({**graph.layers, **wrapped}, graph.dependencies)


def _tile_task(
    function: Callable[..., np.ndarray],
    inputs: Sequence[NamedArray],
    edges: list[list[int]],
    halo: Sequence[int],
    output: Output,
    key: tuple,
) -> Task:
    """The task that computes the output block with this dask `key`."""
    at = [dict(zip(output.axes, key[1:], strict=True)).get(axis, 0) for axis in GRID]
    box = tuple(slice(*axis[i : i + 2]) for axis, i in zip(edges, at, strict=True))
    tile = with_halo(box, edges, halo)
    run = partial(_run_tile, function, tile, output)
    return Task(key, run, *(named.task(tile.region) for named in inputs))


def _block_task(reader: Callable, key: tuple) -> Task:
    return Task(key, reader(key[1:]))


def _cut_task(named: NamedArray, edges: list[list[int]], key: tuple) -> Task:
    """The task that copies the block with this `key` out of the larger chunk that holds it."""
    parts = (slice(*axis[i : i + 2]) for axis, i in zip(edges, key[1:], strict=True))
    spans = (
        _spans(chunk_edges, part)[0] for chunk_edges, part in zip(named._edges, parts, strict=True)
    )
    chunk, index, _ = zip(*spans, strict=True)
    return Task(key, partial(_copied, index), TaskRef((named.array.name, *chunk)))


def _copied(index: Region, chunk: np.ndarray) -> np.ndarray:
    return np.array(chunk[index])


def _run_tile(function: Callable, tile: Tile, output: Output, *pieces: np.ndarray) -> np.ndarray:
    """Call a tile function, and give its result the axes and type of `output`."""
    result = arrange(function(tile, *pieces), tile_order(output.axes), output.axes)
    # A copy frees the halo, but fresh memory is slow to get, so a thin halo stays.
    thin = isinstance(result.base, np.ndarray) and 4 * result.nbytes > 3 * result.base.nbytes
    return np.array(result, output.dtype, order="K" if thin else "C", copy=None if thin else True)


def _region_task(
    function: Callable, inputs: Sequence[NamedArray], regions: Sequence[Region], key: tuple
) -> Task:
    region = regions[key[1]]
    return Task(key, partial(_boxed, function, region), *(named.task(region) for named in inputs))


def _boxed(function: Callable, region: Region, *pieces: np.ndarray) -> np.ndarray:
    """A function's result in an object array of length 1, which dask can treat as a block."""
    box = np.empty(1, object)
    box[0] = function(region, *pieces)
    return box


def region_values(region: Region, piece: np.ndarray) -> np.ndarray:
    """The function for `map_regions` that only reads."""
    return piece


def with_halo(box: Region, edges: list[list[int]], halo: Sequence[int] | np.ndarray) -> Tile:
    """The `Tile` for a `box`, with a `halo` in pixels along z, y and x.

    `edges` lists the tile boundaries along t, z, y and x. The halo stops at the last of each.
    """
    region = tuple(
        slice(max(part.start - int(reach), 0), min(part.stop + int(reach), axis[-1]))
        for part, axis, reach in zip(box, edges, (0, *halo), strict=True)
    )
    keep = (slice(p.start - r.start, p.stop - r.start) for p, r in zip(box, region, strict=True))
    return Tile(region, tuple(keep))


def _spans(edges: list[int], part: slice) -> list[tuple[int, slice, slice]]:
    """For each chunk that a slice crosses: its index, its slice, and where that goes in the result.

    `edges` are the chunk boundaries along the axis.
    """
    start, stop, _ = part.indices(edges[-1])
    spans = []
    for i in range(bisect_right(edges, start) - 1, bisect_left(edges, stop)):
        low, high = max(start, edges[i]), min(stop, edges[i + 1])
        spans.append((i, slice(low - edges[i], high - edges[i]), slice(low - start, high - start)))
    return spans


def _join(shape: tuple, dtype: Any, places: list, axes: str, *chunks: np.ndarray) -> np.ndarray:
    """Join chunks into an array of `shape`. `places` has each one's source and target slices."""
    if len(chunks) == 1 and isinstance(chunks[0], np.ndarray) and chunks[0].shape == shape:
        return arrange(np.asarray(chunks[0], dtype), axes, tile_order(axes))
    joined = np.empty(shape, dtype)
    for chunk, (source, target) in zip(chunks, places, strict=True):
        joined[target] = chunk[source]
    return arrange(joined, axes, tile_order(axes))

"""Connected parts of a mask of any size.

Each tile is labelled alone, and only a few numbers for each part are kept to join the tiles by.
dask-image's `label` holds every labelled chunk until the last is done, and numbers by chunk.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate
from typing import Any, Self

import dask.array as da
import numpy as np
from scipy import ndimage, sparse
from skimage.measure import label

from ..data.progress import Progress
from ..data.scan import Array
from ..engine.tiles import Chunks, Named, Output, Region, Tile, map_tiles, over_regions, with_halo

FACES = ndimage.generate_binary_structure(4, 1) & (np.arange(3) == 1)[:, None, None, None]
"""Pixels (t, z, y, x) are joined if they share a face within one frame."""


def _as_it_is(tile: Tile, mask: np.ndarray) -> np.ndarray:
    return mask


@dataclass(frozen=True, eq=False)
class Tiled:
    """A mask that is made tile by tile, as `function(tile, *inputs)` over all of `tile.region`.

    The function may give integers, which differ between frames. Neighbours are then joined only if
    they have the same one. `halo` is along z, y and x.
    """

    inputs: Sequence[Named]
    chunks: Chunks
    halo: Sequence[int] = (1, 1, 1)
    function: Callable[..., np.ndarray] = _as_it_is

    @property
    def lazy(self) -> bool:
        return any(isinstance(named.array, da.Array) for named in self.inputs)

    def each(self, function: Callable[..., Any], progress: Progress) -> dict[tuple, Any]:
        """`function(tile, mask)` for every tile, by the tile's corner."""
        edges = [[0, *accumulate(sizes)] for sizes in self.chunks]
        tiles = [
            with_halo(box, edges, self.halo) for box in da.core.slices_from_chunks(self.chunks)
        ]
        sharing: dict[tuple, list[Tile]] = {}
        for tile in tiles:  # Where halos reach the image's edges, several tiles read one region.
            sharing.setdefault(_ends(tile.region), []).append(tile)
        regions = [same[0].region for same in sharing.values()]
        run = partial(_on_region, self.function, function, sharing)
        found = over_regions(run, self.inputs, regions, progress)
        return dict(sorted(pair for pairs in found for pair in pairs))


@dataclass(frozen=True, eq=False)
class Components:
    """The parts, in the order of their first pixels.

    Attributes
    ----------
    sizes : (N,) ndarray
        In pixels.
    boxes : (N, 2, 4) ndarray
        The first index, and one past the last, along t, z, y and x.
    numbers : dict
        The part for each of a tile's own labels, by the tile's corner.
    kept : dict
        Those labels, if the mask is in memory.
    """

    mask: Tiled
    sizes: np.ndarray
    boxes: np.ndarray
    numbers: dict[tuple, np.ndarray]
    kept: dict[tuple, np.ndarray]

    @classmethod
    def of(cls, mask: Tiled, progress: Progress) -> Self:
        shape = tuple(map(sum, mask.chunks))
        tiles = mask.each(partial(_survey, shape, not mask.lazy), progress)
        found = list(tiles.values())
        starts = np.cumsum([0] + [len(tile["sizes"]) for tile in found])
        faces: dict[tuple, list[tuple]] = {}
        for start, tile in zip(starts, found, strict=False):
            for face, (places, labels) in tile["faces"].items():
                faces.setdefault(face, []).append(
                    (places, np.where(labels, start + labels - 1, -1))
                )
        links = np.hstack([np.empty((2, 0), int), *map(_facing, faces.values())])
        graph = sparse.coo_array((np.ones(links.shape[1]), tuple(links)), (starts[-1],) * 2)
        count, part = sparse.csgraph.connected_components(graph, directed=False)

        sizes, firsts, boxes = (
            np.concatenate([tile[key] for tile in found]) for key in ("sizes", "firsts", "boxes")
        )
        first = np.full(count, np.iinfo(np.int64).max)
        np.minimum.at(first, part, firsts)
        part = np.argsort(np.argsort(first))[part]
        whole = np.tile([shape, (0,) * 4], (count, 1, 1))
        np.minimum.at(whole[:, 0], part, boxes[:, 0])
        np.maximum.at(whole[:, 1], part, boxes[:, 1])
        numbers = dict(zip(tiles, np.split(part, starts[1:-1]), strict=True))
        kept = {corner: tile["labels"] for corner, tile in tiles.items() if "labels" in tile}
        return cls(mask, np.bincount(part, sizes), whole, numbers, kept)

    @property
    def at_edge(self) -> np.ndarray:
        """Whether each part touches the image's edge. A picture has none along z."""
        lengths = np.array([sum(sizes) for sizes in self.mask.chunks[1:]])
        touching = (self.boxes[:, 0, 1:] == 0) | (self.boxes[:, 1, 1:] == lengths)
        return touching[:, lengths > 1].any(axis=1)

    def painted(self, values: np.ndarray) -> Array:
        """An image with one of `values` on each part, and 0 elsewhere. Lazy if the mask is."""
        mask = self.mask
        tables = {corner: np.insert(values[parts], 0, 0) for corner, parts in self.numbers.items()}
        paint = partial(_paint, mask.function, tables, self.kept)
        output = Output(mask.inputs[0].axes, values.dtype)
        return map_tiles(paint, mask.inputs, mask.chunks, mask.halo, output)


def _ends(region: Region) -> tuple:
    return tuple((side.start, side.stop) for side in region)


def _corner(tile: Tile) -> tuple[int, ...]:
    return tuple(side.start + kept.start for side, kept in zip(tile.region, tile.keep, strict=True))


def _on_region(
    make: Callable, function: Callable, sharing: dict, region: Region, *pieces: np.ndarray
) -> list[tuple]:
    return [(_corner(tile), function(tile, make(tile, *pieces))) for tile in sharing[_ends(region)]]


def _labelled(mask: np.ndarray) -> np.ndarray:
    if mask.dtype == bool:
        return ndimage.label(mask, FACES)[0]
    return label(mask.reshape(-1, *mask.shape[2:]), connectivity=1).reshape(mask.shape)


def _paint(make: Callable, tables: dict, kept: dict, tile: Tile, *pieces: np.ndarray) -> np.ndarray:
    corner = _corner(tile)
    return tables[corner][kept[corner] if kept else _labelled(tile.crop(make(tile, *pieces)))]


def _survey(shape: tuple[int, ...], keep: bool, tile: Tile, mask: np.ndarray) -> dict[str, Any]:
    core, corner, faces = tile.crop(mask), _corner(tile), {}
    labels = _labelled(core)
    for axis in (1, 2, 3):
        kept = tile.keep[axis]
        for end, beyond in ((0, kept.start - 1), (-1, kept.stop)):
            if 0 <= beyond < mask.shape[axis]:
                across = mask[(*tile.keep[:axis], beyond, *tile.keep[axis + 1 :])]
                going_on = (labels.take(end, axis) * (core.take(end, axis) == across)).ravel()
                runs = np.flatnonzero(np.diff(going_on, prepend=-1))
                place = list(corner)
                place[axis] += labels.shape[axis] if end else 0
                faces[axis, *place] = runs, going_on[runs]
    # Labels are numbered in the order in which they first occur.
    firsts = np.flatnonzero(np.diff(np.maximum.accumulate(labels.ravel()), prepend=0))
    points = np.add(np.unravel_index(firsts, labels.shape), np.array(corner)[:, None])
    boxes = np.array([_ends(box) for box in ndimage.find_objects(labels)], int).reshape(-1, 4, 2)
    return {
        "sizes": np.bincount(labels.ravel())[1:],
        "firsts": np.ravel_multi_index(points, shape),
        "boxes": boxes.swapaxes(1, 2) + corner,
        "faces": faces,
    } | ({"labels": labels.astype(np.min_scalar_type(len(firsts)))} if keep else {})


def _facing(sides: list[tuple]) -> np.ndarray:
    """(2, N): the labels that both tiles say go on across a face, from each one's runs along it."""
    starts = np.union1d(*(runs for runs, _ in sides))
    pairs = np.stack([own[np.searchsorted(runs, starts, "right") - 1] for runs, own in sides])
    return pairs[:, (pairs >= 0).all(axis=0)]

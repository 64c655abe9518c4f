"""Connected parts of a mask of any size.

Each tile is labelled alone, and only a few numbers for each part are kept to join the tiles by.
dask-image's `label` holds every labelled chunk until the last is done, and numbers by chunk.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
from scipy import ndimage, sparse

from ..data.progress import Progress
from ..data.scan import Array
from ..engine.tiles import Named, Output, Tile, map_tiles
from .labelled import Labelled

FACES = ndimage.generate_binary_structure(4, 1) & (np.arange(3) == 1)[:, None, None, None]
"""Pixels (t, z, y, x) are joined if they share a face within one frame."""


@dataclass(frozen=True, eq=False)
class Components:
    """The parts, in the order of their first pixels, with their `sizes` in pixels and whether they
    are `enclosed`, away from the image's edge. `numbers` gives the part for each of a tile's own
    labels, by the tile's corner."""

    grid: Labelled
    mask: Named
    sizes: np.ndarray
    enclosed: np.ndarray
    numbers: dict[tuple[int, ...], np.ndarray]

    @classmethod
    def of(cls, grid: Labelled, mask: Named, progress: Progress) -> Self:
        regions = grid.regions()
        found = grid.with_neighbours(partial(_survey, grid.shape), [mask], regions, progress)
        starts = np.cumsum([0] + [len(tile["sizes"]) for tile in found])
        faces: dict[tuple, list[np.ndarray]] = {}
        for start, tile in zip(starts, found, strict=False):
            for face, labels in tile["faces"].items():
                faces.setdefault(face, []).append(start + labels - 1)
        links = np.hstack([np.empty((2, 0), int), *map(np.stack, faces.values())])
        graph = sparse.coo_array((np.ones(links.shape[1]), tuple(links)), (starts[-1],) * 2)
        count, part = sparse.csgraph.connected_components(graph, directed=False)

        sizes, firsts, at_edge = (
            np.concatenate([tile[key] for tile in found]) for key in ("sizes", "firsts", "at_edge")
        )
        first = np.full(count, np.iinfo(np.int64).max)
        np.minimum.at(first, part, firsts)
        part = np.argsort(np.argsort(first))[part]
        corners = [tuple(side.start for side in region) for region in regions]
        numbers = dict(zip(corners, np.split(part, starts[1:-1]), strict=True))
        return cls(grid, mask, np.bincount(part, sizes), np.bincount(part, at_edge) == 0, numbers)

    def painted(self, values: np.ndarray) -> Array:
        """An image with one of `values` on each part, and 0 elsewhere. Lazy if the mask is."""
        tables = {corner: np.insert(values[parts], 0, 0) for corner, parts in self.numbers.items()}
        output = Output(self.mask.axes, values.dtype)
        return map_tiles(partial(_paint, tables), [self.mask], self.grid.tiles, (0, 0, 0), output)


def _paint(tables: dict, tile: Tile, mask: np.ndarray) -> np.ndarray:
    return tables[tuple(side.start for side in tile.region)][ndimage.label(mask, FACES)[0]]


def _survey(shape: tuple[int, ...], tile: Tile, mask: np.ndarray) -> dict[str, Any]:
    labels, count = ndimage.label(tile.crop(mask), FACES)
    corner = [side.start + kept.start for side, kept in zip(tile.region, tile.keep, strict=True)]
    at_edge, faces = np.zeros(count + 1, bool), {}
    for axis in (axis for axis in (1, 2, 3) if shape[axis] > 1):
        kept = tile.keep[axis]
        for end, beyond in ((0, kept.start - 1), (-1, kept.stop)):
            own = labels.take(end, axis)
            if not 0 <= beyond < mask.shape[axis]:
                at_edge[own] = True
                continue
            # The tiles on both sides see the same patches on a face, and in the same order.
            across = mask[(*tile.keep[:axis], beyond, *tile.keep[axis + 1 :])]
            patches = ndimage.label((own > 0) & across, FACES.take(1, axis))[0]
            place = list(corner)
            place[axis] += labels.shape[axis] if end else 0
            faces[axis, *place] = own.flat[_firsts(patches)]
    points = np.add(np.unravel_index(_firsts(labels), labels.shape), np.array(corner)[:, None])
    return {
        "sizes": np.bincount(labels.ravel())[1:],
        "firsts": np.ravel_multi_index(points, shape),
        "at_edge": at_edge[1:],
        "faces": faces,
    }


def _firsts(labels: np.ndarray) -> np.ndarray:
    """The flat index at which each label first occurs. They are numbered in that order."""
    return np.flatnonzero(np.diff(np.maximum.accumulate(labels.ravel()), prepend=0))

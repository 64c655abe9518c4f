"""The tiles in which objects are found. They depend on the image's shape, and not on its chunks."""

from collections.abc import Sequence
from math import ceil, prod

import dask.array as da
import numpy as np

from ..engine.tiles import Chunks

TILE_2D = (1, 1024, 1024)
"""Pixels along z, y and x. With its halo, a tile takes a few hundred megabytes at most to split."""
TILE_3D = (96, 192, 192)
"""The same for a volume."""
HALO_RADII = 3
"""The halo in typical radii. It holds an object on the tile's edge, and its neighbour's centre."""
HALO_RANGE_2D = (64, 512)
"""The least and greatest halo, in pixels of the finest axis."""
HALO_RANGE_3D = (8, 64)
"""The same for a volume."""


def tile_chunks(shape: Sequence[int], halo: Sequence[int] = (0, 0, 0)) -> Chunks:
    """Divide a shape (t, z, y, x) into even tiles. An axis that a halo would span stays whole."""
    largest = TILE_2D if shape[1] == 1 else TILE_3D
    sides = [
        length if length <= side + 2 * reach else ceil(length / ceil(length / side))
        for length, side, reach in zip(shape[1:], largest, halo, strict=True)
    ]
    if prod(shape[:2]) == 1 and prod(TILE_2D) / 2 < prod(sides) == prod(shape):
        longer = 1 + int(shape[3] > shape[2])  # A plane that is one tile would leave a core idle.
        sides[longer] = ceil(sides[longer] / 2)
    return da.core.normalize_chunks((max(prod(TILE_2D) // prod(sides), 1), *sides), shape)


def split_halo(shape: Sequence[int], steps: np.ndarray, radius: float) -> list[int]:
    """Return the halo along z, y and x for splitting objects of a typical `radius`.

    `shape` is (t, z, y, x). `steps` (z, y, x) and `radius` are in pixels of the finest axis.
    """
    reach = np.clip(HALO_RADII * radius, *(HALO_RANGE_3D if min(shape[1:]) > 1 else HALO_RANGE_2D))
    return np.maximum(np.ceil(reach / steps), 2).astype(int).tolist()

"""The bounded, well-spread sample of patches that a fit reads in place of the whole scan."""

from collections.abc import Sequence
from math import ceil, prod

import dask.array as da
import numpy as np

from ..data.block import Block
from ..data.scan import Array
from ..data.spread import spread, thinned
from .running import compute
from .tiles import Region

WHOLE = 2**19
"""A scan of up to this many pixels is its own sample."""
PIXELS = 2**18
SLABS = 8
"""Patches come from this many frames or runs of slices, since a plane is often read whole."""
FLAT_PATCH, DEEP_PATCH = (1, 64, 64), (4, 32, 32)


def spread_regions(shape: tuple[int, ...], seed: int, wanted: Array | None = None) -> list[Region]:
    """Patches spread over a shape (t, z, y, x), or over where `wanted` of that shape is true."""
    if prod(shape) <= WHOLE:
        return [(slice(t, t + 1), *(slice(0, n) for n in shape[1:])) for t in range(shape[0])]
    patch = np.minimum((1, *(DEEP_PATCH if shape[1] > 1 else FLAT_PATCH)), shape)
    grid = -(-np.array(shape) // patch)
    total = PIXELS * (2 if patch[1] > 1 else 1) // patch.prod()
    slabs, occupied = np.arange(grid[0] * grid[1]), None
    if wanted is not None:
        padded = da.pad(da.asarray(wanted), [(0, extra) for extra in grid * patch - shape])
        (cells,) = compute(da.coarsen(np.any, padded, dict(enumerate(patch.tolist()))))
        if cells.any():
            occupied = cells.reshape(len(slabs), -1)
            slabs = np.flatnonzero(occupied.any(axis=1))
    rng = np.random.default_rng(seed)
    slabs = slabs[spread(len(slabs), max(SLABS, total // (grid[2] * grid[3])), rng.random())]
    regions = []
    for slab in slabs:
        cells = np.arange(grid[2] * grid[3]) if occupied is None else np.flatnonzero(occupied[slab])
        for cell in cells[spread(len(cells), ceil(total / len(slabs)), rng.random())]:
            at = (*divmod(slab, grid[1]), *divmod(cell, grid[3]))
            corner = np.minimum(at * patch, shape - patch)
            regions.append(tuple(map(slice, corner.tolist(), (corner + patch).tolist())))
    return regions


def pooled(samples: Sequence[Block]) -> Block:
    """Several scans' samples as one, cut into patches of one shape."""
    if len(samples) == 1:
        return samples[0]
    patch = DEEP_PATCH if any(sample.valid.shape[1] > 1 for sample in samples) else FLAT_PATCH
    each = max(2 * PIXELS // (prod(patch) * len(samples)), 4)
    values, valid = [], []
    for sample in samples:
        inside = _cut(sample.valid, patch)
        used = np.flatnonzero(inside.any(axis=(1, 2, 3)))
        used = thinned(used, each)
        values.append(_cut(sample.values, patch)[:, used])
        valid.append(inside[used])
    ratios = np.max([sample.ratios for sample in samples], axis=0)
    return Block(np.concatenate(values, axis=1), np.concatenate(valid), ratios)


def _cut(array: np.ndarray, patch: tuple[int, int, int]) -> np.ndarray:
    """(..., T, Z, Y, X) as (..., patches, *patch), filled out with zeros."""
    extra = [(0, -size % side) for size, side in zip(array.shape[-3:], patch, strict=True)]
    array = np.pad(array, [(0, 0)] * (array.ndim - 3) + extra)
    split = [
        n for size, side in zip(array.shape[-3:], patch, strict=True) for n in (size // side, side)
    ]
    array = np.moveaxis(array.reshape(*array.shape[:-3], *split), (-5, -3), (-3, -2))
    return array.reshape(*array.shape[:-7], -1, *patch)

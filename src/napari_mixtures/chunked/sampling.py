"""The bounded, well-spread sample of patches that a fit reads in place of the whole scan."""

from collections.abc import Sequence
from math import ceil, prod

import dask.array as da
import numpy as np

from ..scan import Array
from ..spatial.block import Block
from .running import compute
from .source import Source
from .tiles import Region, read_regions

WHOLE = 2**19
"""A scan of up to this many pixels is its own sample."""
PIXELS = 2**18
SLABS = 8
"""Patches come from this many frames or runs of slices, since a plane is often read whole."""
FLAT_PATCH, DEEP_PATCH = (1, 64, 64), (4, 32, 32)
SCATTERED, SCATTERED_FROM = 2**16, 2**24
GOLDEN = (5**0.5 - 1) / 2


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
    slabs = _stratified(slabs, max(SLABS, total // (grid[2] * grid[3])), rng)
    regions = []
    for slab in slabs:
        cells = np.arange(grid[2] * grid[3]) if occupied is None else np.flatnonzero(occupied[slab])
        for cell in _stratified(cells, ceil(total / len(slabs)), rng):
            at = (*divmod(slab, grid[1]), *divmod(cell, grid[3]))
            corner = np.minimum(at * patch, shape - patch)
            regions.append(tuple(map(slice, corner.tolist(), (corner + patch).tolist())))
    return regions


def read_patches(source: Source, regions: Sequence[Region]) -> Block:
    """The regions as one block, with any padding still in it."""
    mask = None if source.mask is None else read_regions(source.mask, regions)
    return source.screen.block(None, read_regions(source.image, regions), mask)


def scattered(source: Source, seed: int) -> Block | None:
    """Single pixels from all over an image that is larger than its patches, but cheap to read.

    Patches misjudge the shares of large regions, which is all that a plain mixture's weights are.
    """
    size = prod(source.shape)
    if not WHOLE < size <= SCATTERED_FROM or prod(source.shape[:2]) > SLABS:
        return None
    jitter = np.random.default_rng(seed).random(SCATTERED)
    chosen = ((np.arange(SCATTERED) + jitter) * (size / SCATTERED)).astype(int)
    found = pixels_at(source, np.array(np.unravel_index(chosen, source.shape)))
    return Block(found[:-1, None, None, None], found[-1, None, None, None] > 0, source.ratios)


def pixels_at(source: Source, points: np.ndarray) -> np.ndarray:
    """(C + 1, N): the channels at these points (4, N), and then whether each is valid."""
    return source.at(points, _planes, (0, 0, 0))


def _planes(block: Block, region: Region) -> list[np.ndarray]:
    return [*block.values, block.valid]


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
        used = used[np.argsort(np.arange(len(used)) * GOLDEN % 1)[:each]]
        values.append(_cut(sample.values, patch)[:, used])
        valid.append(inside[used])
    ratios = np.max([sample.ratios for sample in samples], axis=0)
    return Block(np.concatenate(values, axis=1), np.concatenate(valid), ratios)


def _stratified(items: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """One item from each of `count` equal runs. Golden steps keep the picks from lining up."""
    if count >= len(items):
        return items
    runs = np.arange(count)
    places = (runs + (rng.random() + runs * GOLDEN) % 1) * len(items) / count
    return items[np.unique(places.astype(int))]


def _cut(array: np.ndarray, patch: tuple[int, int, int]) -> np.ndarray:
    """(..., T, Z, Y, X) as (..., patches, *patch), filled out with zeros."""
    extra = [(0, -size % side) for size, side in zip(array.shape[-3:], patch, strict=True)]
    array = np.pad(array, [(0, 0)] * (array.ndim - 3) + extra)
    split = [
        n for size, side in zip(array.shape[-3:], patch, strict=True) for n in (size // side, side)
    ]
    array = np.moveaxis(array.reshape(*array.shape[:-3], *split), (-5, -3), (-3, -2))
    return array.reshape(*array.shape[:-7], -1, *patch)

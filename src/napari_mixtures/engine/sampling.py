"""Choose the patches that a fit reads in place of the whole scan. Their total size is bounded."""

from collections.abc import Sequence
from math import prod

import numpy as np

from ..data.block import Block
from ..data.spread import spread, thinned
from .tiles import Region

PLANE_PATCH = (1, 64, 64)
"""A patch's size along z, y and x in a scan with one slice."""
VOLUME_PATCH = (4, 32, 32)
"""A patch's size along z, y and x in a scan with several slices."""
THOROUGH_PATCH = (1, 128, 128)
"""The same in a thorough sample of a scan with one slice."""
SLABS = 8
"""Patches come from this many frames or runs of slices, since a plane is often read whole."""
WHOLE_SCAN_PIXELS = 2**19
"""A scan of up to this many pixels is sampled whole."""
THOROUGH_PIXELS = 2**21
"""The pixels in a thorough sample, which has larger patches from three times as many slabs. With a
quarter as many, the seed moves a brain's volumes by several percent."""


def patch_shape(shape: tuple[int, ...], thorough: bool) -> np.ndarray:
    """A patch's size along t, z, y and x, in a scan of `shape`. `thorough` ones are larger."""
    depth, height, width = VOLUME_PATCH if shape[1] > 1 else PLANE_PATCH
    return np.minimum(
        (1, depth, *THOROUGH_PATCH[1:]) if thorough else (1, depth, height, width), shape
    )


def spread_regions(
    shape: tuple[int, ...], seed: int, thorough: bool = False, wanted: np.ndarray | None = None
) -> list[Region]:
    """Choose patches that are spread evenly over a scan.

    Parameters
    ----------
    shape : tuple of int
        The scan's size along t, z, y and x.
    seed : int
    thorough : bool, default False
        Whether to take a larger sample, of larger patches.
    wanted : bool ndarray, optional
        Which cells may be chosen, in the grid that divides the scan into patches.

    Returns
    -------
    list of tuple of slice
        Each patch's box along t, z, y and x. All have one frame and the same shape.
    """
    if prod(shape) <= (THOROUGH_PIXELS if thorough else WHOLE_SCAN_PIXELS):
        return [(slice(t, t + 1), *(slice(0, n) for n in shape[1:])) for t in range(shape[0])]
    patch = patch_shape(shape, thorough)
    grid = -(-np.array(shape) // patch)
    total = (
        THOROUGH_PIXELS if thorough else WHOLE_SCAN_PIXELS // (1 if patch[1] > 1 else 2)
    ) // patch.prod()
    rng, planes = np.random.default_rng(seed), grid[2] * grid[3]
    if wanted is not None and wanted.any():
        cells = np.flatnonzero(wanted)
        cells = cells[spread(len(cells), total, rng.random())]
    else:
        most = max(SLABS * (3 if thorough else 1), total // planes)
        slabs = spread(grid[0] * grid[1], most, rng.random())
        per_slab = max(total // len(slabs), 1)
        cells = np.hstack(
            [slab * planes + spread(planes, per_slab, rng.random()) for slab in slabs]
        )
    return [cell_region(cell, shape, patch) for cell in cells.tolist()]


def cell_region(cell: int, shape: tuple[int, ...], patch: np.ndarray) -> Region:
    """The box of the patch with the flat index `cell`, in the grid of patches over `shape`.

    A patch that would overhang the scan is moved inside it. Sizes are along t, z, y and x.
    """
    index = np.unravel_index(cell, -(-np.array(shape) // patch))
    corner = np.minimum(index * patch, shape - patch)
    return tuple(map(slice, corner.tolist(), (corner + patch).tolist()))


def pool_samples(samples: Sequence[Block]) -> Block:
    """Join several scans' samples into one block of bounded size, with its patches along T."""
    if len(samples) == 1:
        return samples[0]
    patch = tuple(np.max([patch_shape(sample.valid.shape, True)[1:] for sample in samples], axis=0))
    per_sample = max(THOROUGH_PIXELS // (prod(patch) * len(samples)), 4)
    values, valid = [], []
    for sample in samples:
        inside = _cut_into_patches(sample.valid, patch)
        used = np.flatnonzero(inside.any(axis=(1, 2, 3)))
        used = thinned(used, per_sample)
        values.append(_cut_into_patches(sample.values, patch)[:, used])
        valid.append(inside[used])
    ratios = np.max([sample.ratios for sample in samples], axis=0)
    return Block(np.concatenate(values, axis=1), np.concatenate(valid), ratios)


def _cut_into_patches(array: np.ndarray, patch: tuple[int, ...]) -> np.ndarray:
    """Cut (..., T, Z, Y, X) into (..., patches, *patch), padding with zeros."""
    extra = [(0, -size % side) for size, side in zip(array.shape[-3:], patch, strict=True)]
    array = np.pad(array, [(0, 0)] * (array.ndim - 3) + extra)
    split = [
        n for size, side in zip(array.shape[-3:], patch, strict=True) for n in (size // side, side)
    ]
    array = np.moveaxis(array.reshape(*array.shape[:-3], *split), (-5, -3), (-3, -2))
    return array.reshape(*array.shape[:-7], -1, *patch)

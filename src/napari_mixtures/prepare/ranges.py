"""One pass over a whole scan, for the range of values in each cell of a coarse grid."""

from functools import partial

import dask.array as da
import numpy as np

from ..engine.tiles import Region, over_regions
from .source import Preprocessing, Source

BOX = 2**22
"""About this many pixels are read at a time."""


def cell_ranges(source: Source, cell: np.ndarray) -> np.ndarray:
    """(2, channels, *cells): the least and the greatest value that a 2 x 2 group of pixels shares.

    A hot pixel is no such group. A cell with nothing to analyse has NaN.
    """
    steps = cell.copy()
    for axis in (3, 2, 1, 0):
        most = 4 * cell[axis] if axis > 1 and cell[1] > 1 else source.shape[axis]
        times = min(
            max(BOX // steps.prod(), 1), 16 if axis == 3 else np.inf, -(-most // cell[axis])
        )
        steps[axis] *= int(times)
    regions = da.core.slices_from_chunks(da.core.normalize_chunks(steps.tolist(), source.shape))
    inputs = [source.image, *([] if source.mask is None else [source.mask])]
    found = over_regions(partial(_ranges, source.preprocessing, cell), inputs, regions)
    ranges = np.empty((2, source.scan.size("c"), *-(-np.array(source.shape) // cell)))
    for region, part in zip(regions, found, strict=True):
        cells = (
            slice(side.start // n, -(-side.stop // n)) for side, n in zip(region, cell, strict=True)
        )
        ranges[(slice(None), slice(None), *cells)] = part
    return ranges


def _ranges(
    preprocessing: Preprocessing,
    cell: np.ndarray,
    region: Region,
    raw: np.ndarray,
    mask: np.ndarray | None = None,
) -> np.ndarray:
    block = preprocessing.block(region, raw, mask)
    values = block.values if block.valid.all() else np.where(block.valid, block.values, np.nan)
    ends = []
    for shared, outermost in ((np.fmax, np.fmin), (np.fmin, np.fmax)):
        end = values
        for axis, side in ((3, 2), (4, 2)):
            first = end.take(np.arange(0, end.shape[axis], side), axis)
            end = shared(
                first, end.take(np.arange(1, end.shape[axis] + 1, side), axis, mode="clip")
            )
        for axis, side in enumerate(np.add(cell, (0, 0, 1, 1)) // (1, 1, 2, 2), 1):
            end = outermost.reduceat(end, np.arange(0, end.shape[axis], side), axis)
        ends.append(end)
    return np.array(ends)

"""Group a scan's blocks into batches (waves), so that memory does not grow with the scan.

Given all blocks at once, dask keeps each chunk until the last neighbouring block has read its
overlap. That can be a whole cross-section of the scan.
"""

from collections.abc import Iterator, Sequence
from itertools import product
from math import ceil, lcm, prod

import dask.array as da

from .running import threads
from .tiles import GRID, NamedArray, Region

PIXELS_A_THREAD = 2**25
"""A wave's size for each thread: eight large tiles, so that threads seldom idle at a wave's end."""


def boxes(within: Sequence[slice], step: Sequence[int]) -> list[Region]:
    """Divide the box `within` into boxes of the shape `step`, or smaller at its far edges."""
    parts = (
        [slice(start, min(start + n, part.stop)) for start in range(part.start, part.stop, n)]
        for part, n in zip(within, step, strict=True)
    )
    return list(product(*parts))


def whole(shape: Sequence[int]) -> Region:
    """The slices that cover an array of this shape."""
    return tuple(slice(0, size) for size in shape)


def waves(shape: Sequence[int], block: Sequence[int], source: NamedArray) -> Iterator[list[Region]]:
    """Divide `shape` into boxes of the size `block`, both along t, z, y and x, and yield batches.

    Each batch is aligned with the dask chunks of `source`, so that few chunks are read twice.
    """
    stored = {}
    if isinstance(source.array, da.Array):
        stored = dict(zip(source.axes, source.array.chunksize, strict=True))
    chunk = [stored.get(axis, 1) for axis in GRID]
    pixels = PIXELS_A_THREAD * threads() // _channel_count(source)
    wave = [min(lcm(b, c), size) for b, c, size in zip(block, chunk, shape, strict=True)]
    if prod(wave) > pixels:
        wave = [ceil(c / b) * b for b, c in zip(block, chunk, strict=True)]
    while 2 * prod(map(min, wave, shape)) <= pixels:
        growable = [axis for axis, size in enumerate(shape) if wave[axis] < size]
        if not growable:
            break
        # Grow the side with the fewest chunks, where a halo costs most. Frames have no halo.
        grown = min(reversed(growable), key=lambda axis: (axis == 0, wave[axis] / chunk[axis]))
        wave[grown] *= 2
    return (boxes(box, block) for box in boxes(whole(shape), wave))


def _channel_count(source: NamedArray) -> int:
    """The length of an array's "c" axis, or 1 if it has none."""
    return source.array.shape[source.axes.index("c")] if "c" in source.axes else 1

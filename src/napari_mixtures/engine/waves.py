"""A pass over a whole scan in bounded waves of blocks, so that memory does not grow with it.

Given everything at once, dask holds each chunk until the last of its neighbours has used it as a
halo, and that is a whole cross-section of the scan or more.
"""

from collections.abc import Iterator, Sequence
from itertools import product
from math import ceil, lcm, prod

import dask.array as da

from .running import threads
from .tiles import GRID, Named, Region

PIXELS_A_THREAD = 2**25
"""Eight thick tiles: threads then idle little at a wave's end, and few chunks are read twice."""


def boxes(within: Sequence[slice], step: Sequence[int]) -> list[Region]:
    """A box cut into boxes of this shape, smaller at its far edges."""
    parts = (
        [slice(start, min(start + n, part.stop)) for start in range(part.start, part.stop, n)]
        for part, n in zip(within, step, strict=True)
    )
    return list(product(*parts))


def whole(shape: Sequence[int]) -> Region:
    return tuple(slice(0, size) for size in shape)


def waves(shape: Sequence[int], block: Sequence[int], source: Named) -> Iterator[list[Region]]:
    """The blocks of a shape (t, z, y, x), in groups that keep to the source's chunks."""
    stored = {}
    if isinstance(source.array, da.Array):
        stored = dict(zip(source.axes, source.array.chunksize, strict=True))
    chunk = [stored.get(axis, 1) for axis in GRID]
    pixels = PIXELS_A_THREAD * threads() // source_channels(source)
    wave = [min(lcm(b, c), size) for b, c, size in zip(block, chunk, shape, strict=True)]
    if prod(wave) > pixels:
        wave = [ceil(c / b) * b for b, c in zip(block, chunk, strict=True)]
    while 2 * prod(map(min, wave, shape)) <= pixels:
        short = [axis for axis, size in enumerate(shape) if wave[axis] < size]
        if not short:
            break
        # Grow the side with the fewest chunks, where a halo costs most. Frames have no halo.
        grown = min(reversed(short), key=lambda axis: (axis == 0, wave[axis] / chunk[axis]))
        wave[grown] *= 2
    return (boxes(box, block) for box in boxes(whole(shape), wave))


def source_channels(source: Named) -> int:
    return source.array.shape[source.axes.index("c")] if "c" in source.axes else 1

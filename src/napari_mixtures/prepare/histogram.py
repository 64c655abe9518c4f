"""A fine histogram of every pixel that is analysed, from one pass over the chunks.

Counts add up exactly, in any order, where sums of powers would round differently for each
chunking. So whatever is computed from them is the same for any chunks.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import dask.array as da
import numpy as np

from ..data.block import Block
from ..data.progress import Progress, part
from ..engine.running import compute
from ..engine.tiles import GRID, Output, Tile
from ..mixture.samples import Samples
from ..model.channels import Channels
from .source import Source

LEVELS = 2**18
"""Enough to keep every value of a 16-bit image, whose bounds lie up to three ranges apart."""


def full_histogram(sources: Sequence[Source], channels: Channels, progress: Progress) -> Samples:
    """The values in the one channel that is used, less its offset, and how often each occurs.

    Pixels beyond its bounds are faults, and are not counted.
    """
    low, high = float(channels.low[0]), float(channels.high[0])
    # A power of two leaves whole numbers as they are.
    step = 2.0 ** np.ceil(np.log2((high - low) / (LEVELS - 3)))
    first = np.floor(low / step) - 1
    function = partial(_levels, channels, step, first)
    counts = np.zeros(LEVELS, np.int64)
    for done, source in enumerate(sources):
        scan = replace(source.scan, data=da.asarray(source.scan.data, name=False))
        lazy = replace(source, scan=scan, bulk=True)
        levels = lazy.map(function, (0, 0, 0), Output(GRID, np.uint32))
        each = levels.map_blocks(_counts, chunks=(1, 1, 1, LEVELS), dtype=np.int64)
        total = each.sum(axis=(0, 1, 2)).reshape(-1, LEVELS).sum(axis=0)
        share = part(progress, done / len(sources), (done + 1) / len(sources))
        counts += compute(total, progress=share)[0]
    values = (first + np.arange(1, LEVELS)) * step - channels.offset[0]
    return Samples.of(values[None], counts[1:])


def _levels(channels: Channels, step: float, first: float, block: Block, tile: Tile) -> np.ndarray:
    """Each pixel's bin, and 0 for one that is not counted."""
    values = tile.crop(block.values[channels.used[0]])
    low, high = float(channels.low[0]), float(channels.high[0])
    counted = tile.crop(block.valid) & (values >= low) & (values <= high)
    return np.where(counted, np.rint(values.clip(low, high).astype(float) / step) - first, 0)


def _counts(levels: np.ndarray) -> np.ndarray:
    return np.bincount(levels.ravel(), minlength=LEVELS).reshape(1, 1, 1, -1)

"""A fine histogram of every analysed pixel, from one pass over the chunks.

Counts add exactly in any order, whereas sums of powers would round differently for each chunking.
So moments that are computed from the histogram do not depend on the chunks.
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

BINS = 2**18
"""Enough to keep every value of a 16-bit image, whose bounds lie up to three ranges apart."""


def full_histogram(sources: Sequence[Source], channels: Channels, progress: Progress) -> Samples:
    """Count the values of the one used channel over all the sources, without hot and dead pixels.

    The returned samples have the channel's offset subtracted, and the counts as their weights.
    """
    low, high = float(channels.low[0]), float(channels.high[0])
    # A power of two leaves whole numbers as they are.
    step = 2.0 ** np.ceil(np.log2((high - low) / (BINS - 3)))
    first = np.floor(low / step) - 1
    function = partial(_bin_indices, channels, step, first)
    counts = np.zeros(BINS, np.int64)
    for done, source in enumerate(sources):
        scan = replace(source.scan, data=da.asarray(source.scan.data, name=False))
        lazy = replace(source, scan=scan, bulk=True)
        bins = lazy.map(function, (0, 0, 0), Output(GRID, np.uint32))
        chunk_counts = bins.map_blocks(_count_bins, chunks=(1, 1, 1, BINS), dtype=np.int64)
        total = chunk_counts.sum(axis=(0, 1, 2)).reshape(-1, BINS).sum(axis=0)
        source_progress = part(progress, done / len(sources), (done + 1) / len(sources))
        counts += compute(total, progress=source_progress)[0]
    values = (first + np.arange(1, BINS)) * step - channels.offset[0]
    return Samples.of(values[None], counts[1:])


def _bin_indices(
    channels: Channels, step: float, first: float, block: Block, tile: Tile
) -> np.ndarray:
    """Each pixel's bin, and 0 for one that is not counted."""
    values = tile.crop(block.values[channels.used[0]])
    low, high = float(channels.low[0]), float(channels.high[0])
    counted = tile.crop(block.valid) & (values >= low) & (values <= high)
    return np.where(counted, np.rint(values.clip(low, high).astype(float) / step) - first, 0)


def _count_bins(bins: np.ndarray) -> np.ndarray:
    return np.bincount(bins.ravel(), minlength=BINS).reshape(1, 1, 1, -1)

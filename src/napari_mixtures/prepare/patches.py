"""Reading a few patches or pixels of a source."""

from collections.abc import Sequence
from math import prod

import numpy as np

from ..data.block import Block
from ..engine.sampling import SLABS, WHOLE
from ..engine.tiles import Region, read_regions
from .source import Source

SCATTERED, SCATTERED_FROM = 2**16, 2**24


def read_patches(source: Source, regions: Sequence[Region]) -> Block:
    """The regions as one block, with any padding still in it."""
    mask = None if source.mask is None else read_regions(source.mask, regions)
    return source.preprocessing.block(None, read_regions(source.image, regions), mask)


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

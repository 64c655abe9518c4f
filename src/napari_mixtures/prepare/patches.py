"""Read a few patches, or single pixels, of a source."""

from collections.abc import Sequence
from math import ceil, prod, sqrt

import numpy as np

from ..data.block import Block
from ..engine.sampling import SLABS, WHOLE_SCAN_PIXELS
from ..engine.tiles import Region, read_regions
from .source import Source

SCATTERED_PIXELS = 2**16
"""How many single pixels are sampled."""
MAX_SCATTERED_IMAGE = 2**24
"""The most pixels in an image that is read whole to sample them."""


def read_patches(source: Source, regions: Sequence[Region]) -> Block:
    """Read regions of equal shape as one block, stacked along t. Padding is still valid in it."""
    mask = None if source.mask is None else read_regions(source.mask, regions)
    return source.preprocessing.block(None, read_regions(source.image, regions), mask)


def scattered_pixels(source: Source, seed: int) -> Block | None:
    """Take a stratified sample of single pixels from the whole image, as a block (C, 1, 1, 1, N).

    It estimates the classes' proportions better than patches do. Returns None if the patches
    already cover the image, or if the image is too large to read.
    """
    size = prod(source.shape)
    if not WHOLE_SCAN_PIXELS < size <= MAX_SCATTERED_IMAGE or prod(source.shape[:2]) > SLABS:
        return None
    jitter = np.random.default_rng(seed).random(SCATTERED_PIXELS)
    indices = ((np.arange(SCATTERED_PIXELS) + jitter) * (size / SCATTERED_PIXELS)).astype(int)
    pixels = pixels_at(source, np.array(np.unravel_index(indices, source.shape)))
    return Block(pixels[:-1, None, None, None], pixels[-1, None, None, None] > 0, source.ratios)


def reduced_plane(source: Source, t: int, z: int) -> Block | None:
    """Subsample one plane to about `SCATTERED_PIXELS`. Return None if it is too large to read."""
    height, width = source.shape[2:]
    if height * width > MAX_SCATTERED_IMAGE:
        return None
    stride = ceil(sqrt(height * width / SCATTERED_PIXELS))
    points = np.mgrid[t : t + 1, z : z + 1, :height:stride, :width:stride]
    pixels = pixels_at(source, points.reshape(4, -1)).reshape(-1, *points.shape[1:])
    return Block(pixels[:-1], pixels[-1] > 0, source.ratios * (0, 1, 1))


def pixels_at(source: Source, points: np.ndarray) -> np.ndarray:
    """Return an array (C + 1, N): the channels at points (4, N), and then whether each is valid."""
    return source.at(points, _channels_and_mask, (0, 0, 0))


def _channels_and_mask(block: Block, region: Region) -> list[np.ndarray]:
    return [*block.values, block.valid]


def sample_stride(block: Block) -> int:
    """Return 2 if a sample is large enough to be judged by every second row and column, or else 1.

    That loses next to nothing once it has been smoothed over a pixel or more.
    """
    return 1 + (block.valid.size > 2**18 and min(block.valid.shape[2:]) > 1)


def subsampled(block: Block, stride: int) -> Block:
    """Keep one row and one column in `stride`. Lengths stay in the pixels of the given block."""
    kept = np.s_[..., ::stride, ::stride]
    values, valid = (np.ascontiguousarray(array[kept]) for array in (block.values, block.valid))
    return Block(values, valid, block.ratios / (1, stride, stride))

"""What the objects of an image are like, from a few of its tiles: their size and their light."""

from collections.abc import Sequence
from dataclasses import replace

import dask.array as da
import numpy as np

from ..data.progress import Progress, part
from ..engine.tiles import Chunks, Named, Region, over_regions
from .joining import ball
from .masks import GROUND
from .splitting import DARKEST, Light, Splitter, Window, windows
from .terrain import depth_in, hills

SAMPLED_TILES = 4
ROUNDS = 2
"""Of splitting and taking the parts' size again. With more, crowded objects would grow together."""
SPECK = 0.15
"""In usual sizes: anything smaller is a speck. Half an object at the image's edge is not."""
LOW = 0.25
"""A quantile of pixels. Those above it may lie in clumps, and those below it in specks."""
RIMMED = (0.55, 0.75)
"""The brightness of objects' middles over their rims', as trust in it goes from none to full. A
stained envelope has less, and is brightest just where two objects meet."""


def usual_size(sizes: np.ndarray) -> float:
    """The median of sizes without their specks, however many those are.

    Each counts by its root: fragments would outvote whole objects, and clumps outweigh them.
    """
    if not len(sizes):
        return 1.0
    sizes = sizes[sizes >= SPECK * _quantile(sizes, LOW, sizes)]
    return _quantile(sizes, 0.5, np.sqrt(sizes))


def sampled(
    inputs: Sequence[Named], chunks: Chunks, has_image: bool, progress: Progress
) -> list[Window]:
    """Windows that are spread evenly over the pixels of the mask, which is the first input."""
    regions = da.core.slices_from_chunks(chunks)
    if len(regions) > SAMPLED_TILES:
        counts = np.cumsum(over_regions(_count, inputs[:1], regions, part(progress, 0, 0.9)))
        shares = (np.arange(SAMPLED_TILES) + 0.5) / SAMPLED_TILES
        regions = [regions[i] for i in np.unique(np.searchsorted(counts, shares * counts[-1]))]
    tiles = over_regions(_copies, inputs, regions, part(progress, 0.9, 1))
    return [one for pieces in tiles for one in windows(has_image, *pieces) if one.mask.max() > 0]


def calibrated(
    sample: Sequence[Window], steps: np.ndarray, size: float | None, progress: Progress
) -> Splitter:
    """A splitter for objects like the sample's. A `size` in pixels is taken as it is."""
    dimensions = max(sum(length > 1 for length in one.mask.shape) for one in sample)
    depths = [depth_in(one.mask > 0, steps) for one in sample]
    splitter = Splitter(size or 1.0, steps, dimensions, _light(sample, depths))
    if size:
        return splitter
    # The balls that fit inside the mask are the first guess, since touching does not enlarge them.
    radii, sizes = np.hstack([_summits(depth, steps) for depth in depths])
    usual = ball(dimensions) * _quantile(radii, LOW, sizes) ** dimensions / steps.prod()
    for done in range(ROUNDS):
        progress(done / ROUNDS)
        splitter = replace(splitter, usual=usual)
        parts = [np.bincount(splitter.split(one)[0].ravel())[1:] for one in sample]
        usual = usual_size(np.concatenate(parts))
    return replace(splitter, usual=usual)


def _light(sample: Sequence[Window], depths: Sequence[np.ndarray]) -> Light | None:
    """Each channel counts by how well it tells the objects from their background."""
    images = [(one.channels, one.mask) for one in sample if one.channels is not None]
    if not images:
        return None
    inside = np.hstack([channels[:, mask > 0] for channels, mask in images]).astype(float)
    outside = np.hstack([channels[:, mask == GROUND] for channels, mask in images])
    known, outside = np.isfinite(inside).all(axis=0), outside[:, np.isfinite(outside).all(axis=0)]
    if not (known.any() and outside.size):
        return None
    inside, ground = inside[:, known], np.median(outside, axis=1).astype(float)
    rise = inside.mean(axis=1) - ground
    spread = inside.var(axis=1) + rise**2
    weights = np.divide(rise, spread, out=np.zeros_like(rise), where=spread > 0)
    if not weights.any():
        return None
    weights /= weights @ rise
    depth = np.concatenate([one[one > 0] for one in depths])[known]
    brightness, deepest = weights @ (inside - ground[:, None]), np.quantile(depth, 0.9)
    rim, middle = depth <= max(deepest / 3, depth.min()), depth >= deepest / 2
    hollow = np.median(brightness[middle]) / max(np.median(brightness[rim]), DARKEST)
    # Objects that are told by texture vary by more than they rise above their background.
    trust = float(np.interp(hollow, RIMMED, (0, 1)) / max(brightness.std(), 1))
    return Light(weights, -weights @ ground, trust)


def _summits(depth: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """(2, N): the depth and the size of each hill."""
    labels = hills(depth, depth > 0, steps)
    peaks = np.zeros(labels.max() + 1, np.float32)
    np.maximum.at(peaks, labels.ravel(), depth.ravel())
    return np.stack([peaks, np.bincount(labels.ravel())])[:, 1:]


def _quantile(values: np.ndarray, share: float, weights: np.ndarray) -> float:
    return float(np.quantile(values, share, weights=weights, method="inverted_cdf"))


def _count(region: Region, mask: np.ndarray) -> int:
    return int(np.count_nonzero(mask > 0))


def _copies(region: Region, *pieces: np.ndarray) -> list[np.ndarray]:
    return [np.ascontiguousarray(piece) for piece in pieces]

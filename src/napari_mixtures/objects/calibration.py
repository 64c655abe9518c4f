"""What the objects of an image are like, from a few of its tiles: their size and their light."""

from collections.abc import Sequence
from dataclasses import replace

import dask.array as da
import numpy as np

from ..data.progress import Progress, part
from ..engine.tiles import Chunks, Named, Region, over_regions
from .masks import BACKGROUND
from .merging import unit_ball_volume
from .parameters import SplitParameters
from .splitting import BrightnessProjection, Splitter, Window, windows
from .usual import usual_size, weighted_quantile
from .watershed import distance_transform, watershed_basins

SAMPLED_TILES = 4
"""The number of tiles from which the objects' size and brightness are estimated."""


def sample_windows(
    inputs: Sequence[Named], chunks: Chunks, has_image: bool, progress: Progress
) -> list[Window]:
    """Windows that are spread evenly over the pixels of the mask, which is the first input."""
    regions = da.core.slices_from_chunks(chunks)
    if len(regions) > SAMPLED_TILES:
        counts = np.cumsum(over_regions(_count, inputs[:1], regions, part(progress, 0, 0.9)))
        shares = (np.arange(SAMPLED_TILES) + 0.5) / SAMPLED_TILES
        regions = [regions[i] for i in np.unique(np.searchsorted(counts, shares * counts[-1]))]
    tiles = over_regions(_copies, inputs, regions, part(progress, 0.9, 1))
    return [
        window
        for pieces in tiles
        for window in windows(has_image, *pieces)
        if window.mask.max() > 0
    ]


def calibrate_splitter(
    sample: Sequence[Window], steps: np.ndarray, size: float | None, progress: Progress
) -> Splitter:
    """A splitter for objects like the sample's. A `size` in pixels is taken as it is."""
    dimensions = max(sum(length > 1 for length in window.mask.shape) for window in sample)
    depths = [distance_transform(window.mask > 0, steps) for window in sample]
    splitter = Splitter(size or 1.0, steps, dimensions, _light(sample, depths))
    if size:
        return splitter
    # The balls that fit inside the mask are the first guess, since touching does not enlarge them.
    radii, sizes = np.hstack([_summits(depth, steps) for depth in depths])
    usual = (
        unit_ball_volume(dimensions)
        * weighted_quantile(radii, 0.25, sizes) ** dimensions
        / steps.prod()
    )
    for done in range(2):
        progress(done / 2)
        splitter = replace(splitter, typical_size=usual)
        parts = [np.bincount(splitter.split(window)[0].ravel())[1:] for window in sample]
        usual = usual_size(np.concatenate(parts))
    return replace(splitter, typical_size=usual)


def _light(sample: Sequence[Window], depths: Sequence[np.ndarray]) -> BrightnessProjection | None:
    """Each channel counts by how well it tells the objects from their background."""
    images = [(window.channels, window.mask) for window in sample if window.channels is not None]
    if not images:
        return None
    inside = np.hstack([channels[:, mask > 0] for channels, mask in images]).astype(float)
    outside = np.hstack([channels[:, mask == BACKGROUND] for channels, mask in images])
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
    depth = np.concatenate([depth[depth > 0] for depth in depths])[known]
    brightness, deepest = weights @ (inside - ground[:, None]), np.quantile(depth, 0.9)
    rim, middle = depth <= max(deepest / 3, depth.min()), depth >= deepest / 2
    hollow = np.median(brightness[middle]) / max(
        np.median(brightness[rim]), SplitParameters.min_brightness
    )
    # Objects that are told by texture vary by more than they rise above their background.
    trust = float(
        np.interp(hollow, SplitParameters.hollow_range, (0, 1)) / max(brightness.std(), 1)
    )
    return BrightnessProjection(weights, -weights @ ground, trust)


def _summits(depth: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """(2, N): the depth and the size of each hill."""
    labels = watershed_basins(depth, depth > 0, steps)
    peaks = np.zeros(labels.max() + 1, np.float32)
    np.maximum.at(peaks, labels.ravel(), depth.ravel())
    return np.stack([peaks, np.bincount(labels.ravel())])[:, 1:]


def _count(region: Region, mask: np.ndarray) -> int:
    return int(np.count_nonzero(mask > 0))


def _copies(region: Region, *pieces: np.ndarray) -> list[np.ndarray]:
    return [np.ascontiguousarray(piece) for piece in pieces]

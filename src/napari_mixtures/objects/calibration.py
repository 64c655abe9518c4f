"""Estimate the typical size and brightness of an image's objects, from a few of its tiles."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import dask.array as da
import numpy as np
from scipy import ndimage

from ..data.progress import Progress, part
from ..data.spread import thinned
from ..engine.running import in_parallel
from ..engine.tiles import Chunks, NamedArray, Region, map_regions
from .holes import assign_holes, concave_holes
from .masks import BACKGROUND, FILLED, FOREGROUND
from .parameters import SplitParameters
from .splitting import BrightnessProjection, Splitter, Window, unit_ball_volume, windows
from .typical_size import estimate_typical_size, weighted_quantile
from .watershed import distance_transform, watershed_basins

SAMPLED_TILES = 4
"""The number of tiles from which the objects' size and brightness are estimated."""
TRIAL_RADIUS = 6
"""In pixels. Larger objects are subsampled to about this radius for the estimate."""


def sample_windows(
    inputs: Sequence[NamedArray], chunks: Chunks, has_image: bool, progress: Progress
) -> list[Window]:
    """Read windows that are spread evenly over the foreground.

    `inputs` are the mask, the image if `has_image`, and any posterior. `chunks` are the tiles'
    lengths along t, z, y and x.
    """
    regions = da.core.slices_from_chunks(chunks)
    if len(regions) > SAMPLED_TILES:
        counts = np.cumsum(map_regions(_count, inputs[:1], regions, part(progress, 0, 0.9)))
        shares = (np.arange(SAMPLED_TILES) + 0.5) / SAMPLED_TILES
        regions = [regions[i] for i in np.unique(np.searchsorted(counts, shares * counts[-1]))]
    tiles = map_regions(_copies, inputs, regions, part(progress, 0.9, 1))
    every = (window for arrays in tiles for window in windows(has_image, *arrays))
    return [window for window in every if (window.mask == FOREGROUND).any()]


def calibrate_splitter(
    sample: Sequence[Window],
    steps: np.ndarray,
    size: float | None,
    parameters: SplitParameters,
    progress: Progress,
) -> Splitter:
    """Return a splitter for objects like those in the sample.

    The typical size is that of the objects after one trial split, which is scaled by the balls that
    fit in the foreground. It is not iterated, since each split would then confirm the last one's
    error. The trial is made at the least resolution that shows the objects' necks.

    Parameters
    ----------
    sample : sequence of Window
    steps : (3,) ndarray
        A pixel's length along z, y and x, relative to the finest.
    size : float or None
        The typical size in pixels, or None to estimate it.
    parameters : SplitParameters
    progress : callable
    """
    dimensions = max(sum(length > 1 for length in window.mask.shape) for window in sample)
    strides, whole = _strides(sample, steps), sample
    kept: tuple = (..., *(slice(None, None, stride) for stride in strides))
    sample = [window.part(kept) for window in whole]
    is_long = np.greater(sample[0].mask.shape, 1)
    coarse = np.where(is_long, steps * strides / (steps * strides)[is_long].min(), 1)
    projection = _fit_projection(sample, coarse, parameters)
    if size:
        return Splitter(size, steps, dimensions, projection, parameters)
    if strides.max() > 1:  # A gap between objects must be recognised while it has a shape.
        for window, original in zip(sample, whole, strict=True):
            window.mask[concave_holes(original.mask, parameters)[kept]] = BACKGROUND
    visible = [k for k, window in enumerate(sample) if (window.mask == FOREGROUND).any()]
    radius = _inscribed_radius([sample[k] for k in visible], coarse, projection, parameters)
    ball = unit_ball_volume(dimensions) * radius**dimensions / coarse.prod()
    splitter = Splitter(ball, coarse, dimensions, projection, parameters)

    def trial(index: int) -> np.ndarray:
        window = sample[index]
        labels, _ = splitter.split(window)
        assign_holes(labels, window.mask, ball, parameters)
        inside = labels > 0
        ids, brightness = labels[inside], _pixel_weights(window, inside, projection, parameters)
        sizes = _full_sizes(labels, window.mask, whole[index].mask, strides)
        return np.stack([sizes, np.bincount(ids, brightness)])[:, 1:]

    sizes, masses = np.hstack(in_parallel(trial, visible, progress))
    return replace(splitter, typical_size=estimate_typical_size(sizes, masses), steps=steps)


def _full_sizes(
    labels: np.ndarray, mask: np.ndarray, full_mask: np.ndarray, strides: np.ndarray
) -> np.ndarray:
    """Return the size in pixels of `full_mask` (Z, Y, X) that each label from 0 up stands for.

    `labels` and `mask` are subsampled from it by the `strides` (3,).
    """
    beside = ndimage.maximum_filter(labels, np.where(strides > 1, 3, 1))
    grown = np.where(mask == BACKGROUND, beside, labels)
    for axis, stride in enumerate(strides):
        grown = grown.repeat(stride, axis)
    owners = grown[tuple(map(slice, full_mask.shape))][full_mask == FOREGROUND]
    count = partial(np.bincount, minlength=labels.max() + 1)
    return count(owners) + count(labels[mask == FILLED]) * strides.prod()


def _strides(sample: Sequence[Window], steps: np.ndarray) -> np.ndarray:
    """Return the strides (3,) along z, y and x that leave objects about `TRIAL_RADIUS` in radius.

    The radius is taken as three times the mean distance to the background, as it is in a disc.
    Holes and specks lower that, so they err towards the full resolution.
    """
    masks = [window.mask == FOREGROUND for window in sample]
    total = sum(in_parallel(lambda mask: float(distance_transform(mask, steps).sum()), masks))
    radii = 3 * total / sum(map(np.count_nonzero, masks)) / steps
    radii = np.minimum(radii, np.min([mask.shape for mask in masks], axis=0) / 2)
    return np.rint(radii / TRIAL_RADIUS).clip(min=1).astype(int)


def _pixel_weights(
    window: Window,
    pixels: np.ndarray,
    projection: BrightnessProjection | None,
    parameters: SplitParameters,
) -> np.ndarray:
    """Return the positive brightness (N,) of the `pixels`, a mask (Z, Y, X).

    As a weight, it makes dim noise count little.
    """
    if projection is None or window.channels is None:
        return np.ones(np.count_nonzero(pixels), np.float32)
    return projection(_values_in(window.channels, pixels)).clip(min=parameters.min_brightness)


def _values_in(channels: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    """Return `channels[:, pixels]`, which NumPy does several times faster channel by channel."""
    return np.stack([channel[pixels] for channel in channels])


def _inscribed_radius(
    sample: Sequence[Window],
    steps: np.ndarray,
    projection: BrightnessProjection | None,
    parameters: SplitParameters,
) -> float:
    """Return the typical radius of the balls that fit in the foreground, in the finest pixels.

    Each local maximum of the distance is weighted by the total brightness of its basin.
    """

    def peaks_and_weights(window: Window) -> np.ndarray:
        # A ball must lie within the window too, or those at its edge would be too large.
        margins = [(1, 1) if length > 1 else (0, 0) for length in window.mask.shape]
        foreground = np.pad(window.mask == FOREGROUND, margins)
        distance = distance_transform(foreground, steps)
        basins = watershed_basins(distance, foreground, steps).labels()[foreground] - 1
        peaks = np.zeros(basins.max() + 1, np.float32)
        np.maximum.at(peaks, basins, distance[foreground])
        brightness = _pixel_weights(window, window.mask == FOREGROUND, projection, parameters)
        return np.stack([peaks, np.bincount(basins, brightness)])

    radii, weights = np.hstack(in_parallel(peaks_and_weights, sample))
    return weighted_quantile(radii, parameters.radius_quantile, weights)


def _fit_projection(
    sample: Sequence[Window], steps: np.ndarray, parameters: SplitParameters
) -> BrightnessProjection | None:
    """Weight each channel by how well it tells the objects from their background, if any does."""
    images = [(window.channels, window.mask) for window in sample if window.channels is not None]
    if not images:
        return None
    inside = np.hstack([_values_in(channels, mask > 0) for channels, mask in images]).astype(float)
    outside = thinned(
        np.hstack([_values_in(channels, mask == BACKGROUND) for channels, mask in images])
    )
    known, outside = np.isfinite(inside).all(axis=0), outside[:, np.isfinite(outside).all(axis=0)]
    if not (known.any() and outside.size):
        return None
    inside, background = inside[:, known], np.median(outside, axis=1).astype(float)
    contrast = inside.mean(axis=1) - background
    power = inside.var(axis=1) + contrast**2
    weights = np.divide(contrast, power, out=np.zeros_like(contrast), where=power > 0)
    if not weights.any():
        return None
    weights /= weights @ contrast
    brightness = weights @ (inside - background[:, None])

    distances = in_parallel(
        lambda mask: distance_transform(mask, steps)[mask], [mask > 0 for _, mask in images]
    )
    distance = np.concatenate(distances)[known]
    radius = np.quantile(distance, 0.9)
    rim = np.median(brightness[distance <= max(radius / 3, distance.min())])
    centre = np.median(brightness[distance >= radius / 2])
    exponent = np.interp(
        centre / max(rim, parameters.min_brightness), parameters.hollow_range, (0, 1)
    )
    # Objects that are told by texture vary by more than they differ from their background.
    exponent *= parameters.brightness_exponent / max(brightness.std(), 1)
    return BrightnessProjection(weights, -weights @ background, float(exponent))


def _count(region: Region, mask: np.ndarray) -> int:
    return int(np.count_nonzero(mask > 0))


def _copies(region: Region, *arrays: np.ndarray) -> list[np.ndarray]:
    return [np.ascontiguousarray(array) for array in arrays]

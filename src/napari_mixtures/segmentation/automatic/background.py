"""Decide whether one channel shows objects, and measure them and their background."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ...data.block import Block
from ...data.noise import Noise, remaining_variance
from ...data.spread import thinned
from ...engine.run_lengths import RunComponents
from ...engine.sampling import THOROUGH_PATCH
from ...features.averaged import Averaged
from ...features.flattened import MAX_RADIUS, BackgroundSubtracted
from ...features.local_contrast import TUNING as LOCAL_CONTRAST
from ...features.local_contrast import LocalContrast
from ...mixture.histogram_fit import UniformHistogram
from ...mixture.samples import Samples
from ...prepare.patches import sample_stride, subsampled
from .outliers import without_outliers
from .thresholds import object_thresholds


@dataclass(frozen=True)
class BackgroundTuning:
    """The tuned values of background subtraction. A pair is the two ends of a linear ramp."""

    radius_factor: float = 2.0
    """The top-hat's radius, in typical object radii. A clump of a few objects fits within it."""
    min_radius: float = 6
    """In pixels. A smaller top-hat would follow the noise."""
    contrast: tuple[float, float] = (5.2, 6.4)
    """Contrast, in background IQRs, over which the weight ramps from 0 to 1. After subtraction,
    photographs and ultrasound have up to 5."""
    contrast_gain: tuple[float, float] = (1.0, 1.3)
    """The factor by which subtraction raises that contrast, over which the weight ramps up too."""
    background_edges: tuple[float, float] = (0.06, 0.1)
    """The fraction of the image's edges that are in the background, over which the weight ramps
    down. The background under nuclei has up to 0.04, and a tissue has more."""
    largest_object: tuple[float, float] = (0.5, 0.7)
    """The largest object's fraction of the foreground, over which the weight ramps down. One body,
    such as a head, is not a field of objects."""
    significance: float = 5.0
    """An outline lies at least this many deviations above the background. The deviation is that of
    the background's bright side after smoothing, so it includes drift and glow."""
    bright_side: float = 0.84
    """The quantile of the background that lies one such deviation above its median."""
    min_outline: float = 0.02
    """It also lies at least this fraction of the typical object's height above it. Tuned."""
    noise_margin: float = 15.0
    """The image is smoothed until that outline is this many deviations of the noise alone. With
    less, a haze that nearly reaches the outline breaks into specks."""
    max_width: float = 0.05
    """The widest such smoothing, as a fraction of the top-hat's radius."""
    height_ratio: float = 1.6
    """Objects differ if the brightest are this many times as high as the dimmest."""
    single_body: float = 0.9
    """Above this fraction, the foreground is a single body. Tuned."""
    uneven_body: float = 0.1
    """A body is uneven if its IQR is this fraction of its height above the background. Tuned."""


TUNING = BackgroundTuning()


class _Foreground(NamedTuple):
    """A threshold, and the objects' median `height` above the background's, in image units.

    `contrast` is that height in interquartile ranges of the background.
    """

    threshold: float
    height: float
    contrast: float


class Background(NamedTuple):
    """The two ways to take account of a channel's background.

    Attributes
    ----------
    subtracted : BackgroundSubtracted
        Its `share` is the fraction of the background to subtract, and is 0 if that does not help.
    objects : LocalContrast or None
        None unless the channel shows many objects on a background, even or not.
    unequal_objects : float
        Roughly the number of objects, if they differ so much in brightness that no one threshold
        outlines them all. Otherwise 0.
    is_too_large : bool
        Whether no objects were found, but the foreground is too wide for the top-hat or the block.
    """

    subtracted: BackgroundSubtracted
    objects: LocalContrast | None = None
    unequal_objects: float = 0.0
    is_too_large: bool = False


def estimate_background(block: Block, noise: Noise) -> Background:
    """Size a top-hat filter to the bright objects in a one-channel block, or else the dark ones."""
    stride = sample_stride(block)
    whole = _smooth(block, noise)
    smoothed = subsampled(whole, stride)
    subtracted, objects, unequal, is_too_large = _under_bright_objects(whole, smoothed)
    values = thinned(smoothed.pixels[0])
    median = np.median(values)
    if not objects and values.mean() < median:
        negated = (part.with_values(-part.values) for part in (whole, smoothed))
        _, dark, unequal, is_too_large = _under_bright_objects(*negated)
        objects = dark and replace(dark, baseline=-dark.baseline, dark=True)
    if objects:
        residuals = thinned(subsampled(block, stride).pixels[0]) - values
        is_background = np.sign(objects.signed_height) * (values - median) <= 0
        width = _noise_width(float(np.std(residuals[is_background])), objects, noise, block.ratios)
        objects = replace(objects, width=width)
    return Background(subtracted, objects, unequal, is_too_large)


def _noise_width(
    deviation: float, objects: LocalContrast, noise: Noise, ratios: np.ndarray
) -> float:
    """The least smoothing under which noise of this `deviation` stays below the lowest outline."""
    widths = np.linspace(0, TUNING.max_width * objects.radius, 41)
    remaining = deviation * np.sqrt(remaining_variance(widths[:, None], noise.grain, ratios))
    is_too_noisy = TUNING.noise_margin * remaining > LOCAL_CONTRAST.outline * objects.min_height
    return round(float(widths[is_too_noisy[:-1].sum()]), 2)


def _under_bright_objects(whole: Block, smoothed: Block) -> Background:
    """Measure a `whole` smoothed sample, mostly on its copy that is `smoothed` and subsampled."""
    subtracted, radii, halos, stride = smoothed, [], [], sample_stride(whole)
    foreground = before = _find_foreground(smoothed)
    for _ in range(2):  # An uneven background makes objects look larger, so they are sized twice.
        typical = stride * _typical_radius(subtracted, foreground.threshold)
        radii.append(TUNING.radius_factor * typical)
        radius = float(np.clip(radii[-1], TUNING.min_radius, MAX_RADIUS))
        features = BackgroundSubtracted(round(radius, 1))
        halos.append(features.halo(smoothed.ratios).tolist())
        if halos[-1] in halos[:-1]:
            break  # The filter is the same on its grid of cells.
        background = features.background(smoothed)
        subtracted = smoothed.with_values(smoothed.values - background)
        foreground = _find_foreground(subtracted)
    weight = np.interp(foreground.contrast, TUNING.contrast, (0, 1))
    if weight:
        edges = _edge_fraction(smoothed, background, int(radius / 3 / stride))
        weight *= np.interp(edges, TUNING.background_edges, (1, 0))
        # The gaps between crowded objects may be a pixel wide, so these need every pixel.
        height, width = whole.valid.shape[2:]
        limits = (background + foreground.threshold).repeat(stride, -1).repeat(stride, -2)
        largest = _largest_object_fraction(whole, limits[0, ..., :height, :width])
        weight *= np.interp(largest, TUNING.largest_object, (1, 0))
    benefit = np.interp(foreground.contrast / before.contrast, TUNING.contrast_gain, (0, 1))
    level = float(np.median(thinned(background[0][smoothed.valid])))
    features = replace(features, level=level, share=round(float(weight * benefit), 2))
    if weight <= 0.5:
        widest = min(MAX_RADIUS, max(whole.valid.shape[2:]) / 2)
        return Background(features, is_too_large=radii[0] > widest)
    flattened = smoothed.with_values(smoothed.values - features.share * (background - level))
    objects = _local_contrast(flattened, features)
    return Background(features, objects, _count_unequal(flattened, objects))


def _count_unequal(flattened: Block, objects: LocalContrast) -> float:
    """The inverse Simpson index of the objects' areas, or 0 unless their peaks are unequal."""
    cell = objects.radius * flattened.ratios[1:].max() / LOCAL_CONTRAST.cells_per_radius
    flattened = subsampled(flattened, max(round(cell), 1))
    heights = flattened.with_values(flattened.values - np.float32(objects.baseline))
    outline = LOCAL_CONTRAST.outline * objects.object_heights(heights)
    inside = heights.valid & (heights.values > outline)[0]
    components = RunComponents.of(inside)
    ids, count = components.labels()[inside], components.count
    peaks = np.append(0, components.maxima(heights.values[0]))
    dimmest, brightest = np.quantile(peaks[thinned(ids)], [0.05, 0.98]) if count else (0, 0)
    if brightest <= TUNING.height_ratio * dimmest:
        return 0.0
    return float(1 / np.square(np.bincount(ids) / len(ids)).sum())


def _local_contrast(flattened: Block, features: BackgroundSubtracted) -> LocalContrast:
    """Measure the objects' height, and the least that the background's variation cannot explain."""
    threshold, height, _ = _find_foreground(flattened)
    values = thinned(flattened.pixels[0])
    baseline, upper = np.quantile(values[values <= threshold], [0.5, TUNING.bright_side]).tolist()
    outline = max(TUNING.significance * (upper - baseline), TUNING.min_outline * height)
    min_height = min(outline, threshold - baseline) / LOCAL_CONTRAST.outline
    return LocalContrast(
        features.radius, features.level, features.share, baseline, height, min_height
    )


def is_uneven_body(block: Block, noise: Noise) -> bool:
    """Whether the foreground of one channel is a single object that varies widely inside."""
    smoothed = _smooth(block, noise)
    threshold, height, _ = _find_foreground(smoothed)
    values = thinned(smoothed.pixels[0])
    iqr = np.ptp(np.quantile(values[values >= min(threshold, values.max())], [0.25, 0.75]))
    return bool(
        iqr > TUNING.uneven_body * height
        and _largest_object_fraction(smoothed, threshold) > TUNING.single_body
    )


def _smooth(block: Block, noise: Noise) -> Block:
    width = float(np.hypot(noise.smoothing_sigma(block.ratios), 1))
    return Averaged(width, noise.grain).in_parts(block)


def _find_foreground(block: Block) -> _Foreground:
    values = thinned(block.pixels)[:, None, None, None]
    subsample = Block(values, np.ones(values.shape[1:], bool), block.ratios)
    inliers, _ = without_outliers(subsample, Noise())
    histogram = UniformHistogram.of(Samples.of(inliers.pixels), 2)
    thresholds = object_thresholds(histogram, 2)
    lower, medians, upper = histogram.quartiles(thresholds)
    height = float(medians[1] - medians[0])
    return _Foreground(float(thresholds[0]), height, height / float(upper[0] - lower[0]))


def _largest_object_fraction(block: Block, threshold: float | np.ndarray) -> float:
    """The fraction of the foreground that is in the largest connected object of its plane.

    A patch of a larger plane may hold just one of many objects, so there it must span the patch.
    """
    planes = ((block.values[0] > threshold) & block.valid).reshape(-1, *block.valid.shape[2:])
    are_patches = len(planes) > 1 and block.valid.shape[1:] == THOROUGH_PATCH
    planes = planes[thinned(np.arange(len(planes)), 32 if are_patches else 8), None]
    gaps = RunComponents.of(~np.pad(planes, [(0, 0), (0, 0), (1, 1), (1, 1)]))
    is_surround = gaps.first_pixels % np.prod(gaps.shape[1:]) == 0  # The other gaps are holes.
    objects = RunComponents.of(~gaps.painted(is_surround))
    areas, boxes = objects.sizes, objects.boxes
    order = np.argsort(-areas, kind="stable")
    largest = order[np.unique(boxes[order, 0, 0], return_index=True)[1]]
    if are_patches:
        largest = largest[(np.ptp(boxes[largest, :, 2:], axis=1) == planes.shape[2:]).any(axis=1)]
    return int(areas[largest].sum()) / max(int(areas.sum()), 1)


def _typical_radius(block: Block, threshold: float) -> float:
    """Twice the foreground's area over its perimeter, in pixels. For a disc that is its radius."""
    valid = block.valid
    foreground = (block.values[0] > threshold) & valid
    crossings = 0
    for before, after in (np.s_[..., :-1, :], np.s_[..., 1:, :]), (np.s_[..., :-1], np.s_[..., 1:]):
        crossed = (foreground[before] != foreground[after]) & valid[before] & valid[after]
        crossings += int(np.count_nonzero(crossed))
    perimeter = crossings * np.pi / 4  # Crofton's formula, from two directions
    return 2 * np.count_nonzero(foreground) / (perimeter + 1)


def _edge_fraction(block: Block, background: np.ndarray, lag: int) -> float:
    """The regression slope of the background's differences on the image's, over `lag` pixels."""
    rows = np.s_[..., ::4, :]
    valid = block.valid[rows][..., lag:] & block.valid[rows][..., :-lag]
    image_steps, background_steps = (
        (x[0][rows][..., lag:] - x[0][rows][..., :-lag])[valid] for x in (block.values, background)
    )
    energy = np.sum(image_steps * image_steps, dtype=float)
    return float(np.sum(image_steps * background_steps, dtype=float) / max(energy, 1e-30))

"""Test whether a sample is an empty field: nothing but noise on a smooth drift.

The image is averaged in squares of 2 to 16 pixels a side. At each scale, a finite difference of
high order cancels the drift, such as vignetting. What remains of noise has no outliers, and falls
in proportion to the squares' side. Objects leave outliers, or else do not average away.
"""

from dataclasses import dataclass
from math import ceil

import numpy as np

from ..data.block import Block
from ..engine.running import in_parallel
from ..engine.tiles import PIXELS_A_JOB


@dataclass(frozen=True)
class EmptinessTuning:
    """The tuned values of the test for an empty field."""

    sides: tuple[int, ...] = (2, 4, 8, 16)
    """In pixels. Over wider squares, vignetting no longer cancels."""
    order: int = 6
    """The order of the finite difference."""
    min_differences: int = 100
    """A scale with fewer differences is not judged. Two scales are needed."""
    max_deviations: float = 7.5
    """A larger difference, in standard deviations, is an object. Gaussian noise reaches 5.5, and
    photon noise more where the field is brightest."""
    max_growth: float = 1.5
    """The factor by which the differences may exceed what the finest scale's noise predicts."""
    grains_per_side: float = 4.0
    """Correlated noise averages as white noise does over squares of this many grains."""
    interpolated_growth: float = 3.0
    """If they grow by this factor from the first scale to the second, the image has no fine noise.
    It was interpolated, so the coarser scales are judged. Sharp edges give up to 2.8."""
    max_pixels: int = 2**16
    """About this many pixels are compared with their neighbours."""
    point_factor: float = 2.0
    """A pixel is outlying beyond this many times the noise's 99th percentile. For Gaussian noise
    that is 5 standard deviations, and for a few photons it is more."""
    max_point_fraction: float = 5e-4
    """Single outlying pixels are a camera's hot pixels up to this fraction, and else objects."""
    min_unimodality: float = 2.6
    """The least kurtosis minus squared skewness of the noise. Gaussian and Poisson noise have 3,
    Rayleigh noise 2.85, and two classes that are mixed pixel by pixel have down to 1."""


TUNING = EmptinessTuning()


def is_empty(sample: Block, grain: float = 0.0) -> bool:
    """Whether nothing stands out from the noise and drift in any channel of a sample.

    `grain` is the noise's correlation length within a plane, in pixels.
    """
    planes = sample.values if sample.valid.all() else np.where(sample.valid, sample.values, np.nan)
    return all(_averages_away(values, grain) and _is_unimodal(values) for values in planes)


def _averages_away(values: np.ndarray, grain: float) -> bool:
    """Whether planes (T, Z, Y, X), with NaN where they are not valid, are noise at every scale."""
    parts = np.array_split(values, min(len(values), ceil(values.size / PIXELS_A_JOB)))
    counts, squares, peaks = np.moveaxis(np.array(in_parallel(_differences_by_scale, parts)), -1, 0)
    levels = {}
    scales = zip(TUNING.sides, counts.sum(0), squares.sum(0), peaks.max(0), strict=True)
    for side, count, total, peak in scales:
        if count < TUNING.min_differences:
            break
        deviation = np.sqrt(total / count)
        if peak > TUNING.max_deviations * deviation:
            return False
        levels[side] = side * deviation
    finest = TUNING.grains_per_side * grain
    first, second, third, *_ = TUNING.sides
    if second in levels and levels[second] > TUNING.interpolated_growth * levels[first]:
        finest = max(finest, third)
    judged = [level for side, level in levels.items() if side >= finest]
    return len(judged) > 1 and max(judged) <= TUNING.max_growth * judged[0]


def _differences_by_scale(values: np.ndarray) -> np.ndarray:
    """For each scale, the finite differences' number, sum of squares and greatest magnitude.

    They are taken along y and x of planes (..., Y, X). Those that involve a NaN are left out.
    """
    rows = []
    for side in TUNING.sides:
        a, b, c, d = _corners(values)
        if side == 2:  # The median of four ignores a hot pixel.
            a, b = np.minimum(a, b), np.maximum(a, b)
            c, d = np.minimum(c, d), np.maximum(c, d)
            values = (np.maximum(a, c) + np.minimum(b, d)) / 2
        else:
            values = (a + b + c + d) / 4
        both = np.hstack([np.diff(values, TUNING.order, axis).ravel() for axis in (-2, -1)])
        sizes = np.abs(both[np.isfinite(both)])
        rows.append([len(sizes), np.square(sizes, dtype=float).sum(), sizes.max(initial=0)])
    return np.array(rows)


def _is_unimodal(values: np.ndarray) -> bool:
    """Whether the pixels' departures from their neighbours have one mode and few outliers."""
    step = max(int(np.sqrt(values.size / TUNING.max_pixels)), 1)
    shifts = np.s_[:-4:step, 2:-2:step, 4::step]
    ring = [values[..., y, x] for y in shifts for x in shifts]
    residuals = ring.pop(4) - np.median(ring, axis=0)
    residuals = residuals[np.isfinite(residuals)].astype(float)
    if not residuals.any():
        return True
    is_point = np.abs(residuals) > TUNING.point_factor * np.quantile(np.abs(residuals), 0.99)
    noise = residuals[~is_point]
    z = (noise - noise.mean()) / (noise.std() or 1)
    squares = z * z
    unimodality = np.mean(squares * squares) - np.mean(squares * z) ** 2
    return bool(
        is_point.mean() <= TUNING.max_point_fraction and unimodality > TUNING.min_unimodality
    )


def _corners(values: np.ndarray) -> list[np.ndarray]:
    """The four pixels of each whole square of 2 x 2 in planes (..., Y, X)."""
    height, width = (size // 2 * 2 for size in values.shape[-2:])
    return [values[..., y:height:2, x:width:2] for y in (0, 1) for x in (0, 1)]

"""Thresholds between the classes of one channel, from its histogram.

Two rules are blended. A tissue has one intensity, so the threshold between two tissues lies midway
between their levels. Objects such as nuclei each have their own intensity, so the threshold between
them and the background lies much nearer the background.

References
----------
.. [1] Santago and Gage (1993). Quantification of MR brain images by mixture density and partial
   volume modeling. IEEE Transactions on Medical Imaging 12(3).
.. [2] Li and Lee (1993). Minimum cross entropy thresholding. Pattern Recognition 26(4).
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import ndimage

from ...features.local_contrast import TUNING as LOCAL_CONTRAST
from ...features.local_contrast import LocalContrast
from ...mixture.histogram_fit import PartialVolumeFit, UniformHistogram
from ...mixture.samples import Samples


@dataclass(frozen=True)
class ThresholdTuning:
    """The tuned values of the two threshold rules."""

    exponent: float = 0.5
    """The histogram's counts are raised to this power. At 1, the fit spends a class on the shape of
    a large one, and gives none to a small one such as a brain's fluid."""
    mode_smoothing: float = 0.1
    """The smoothing of the histogram before its modes are sought, as a fraction of the smallest gap
    between levels. Tuned."""
    mode_prominence: float = 0.2
    """A level moves all the way to its mode if the histogram falls by this fraction of the mode's
    height towards both thresholds. Tuned."""
    object_skew: tuple[float, float] = (0.4, 0.8)
    """The skew of the brightest class, in gaps between levels, over which the object rule's weight
    ramps from 0 to 1. Brains have up to 0.4, and nuclei 0.9 or more."""
    background_peak: tuple[float, float] = (0.5, 1.0)
    """The darkest class's peak over the highest other peak, over which that weight ramps too. It is
    far above 1 for nuclei, and under 0.3 for the pores in rock."""
    clipped_fraction: float = 0.02
    """The object rule clips this fraction of the brightest pixels, so that a few very bright
    objects do not raise the threshold over the dim ones."""
    min_clip_height: float = 8
    """It never clips lower than this above the median, in units of the distance from the 2nd
    percentile to the median. That unit is two standard deviations of a dominant background."""


TUNING = ThresholdTuning()


@dataclass(frozen=True, eq=False)
class Thresholds:
    """The classes of one channel.

    Attributes
    ----------
    levels : ndarray of shape (K,)
        Each class's typical value, in rising order.
    cuts : ndarray of shape (K - 1,)
        The thresholds between them.
    histogram : UniformHistogram
        Of the values that were fitted.
    trace : tuple of float
        The log-likelihood per pixel at each iteration of the fit.
    """

    levels: np.ndarray
    cuts: np.ndarray
    histogram: UniformHistogram
    trace: tuple[float, ...]

    @classmethod
    def of(cls, values: np.ndarray, n_classes: int, exponent: float | None = None) -> Self:
        """Fit values (N,) with little noise. `exponent` overrides that of the tuning."""
        histogram = UniformHistogram.of(Samples.of(values[None]), n_classes)
        tempered = histogram.tempered(exponent or TUNING.exponent)
        fit = PartialVolumeFit.of(tempered, tempered.k_means(n_classes))
        fitted = fit.levels
        # An inner class has mixed pixels on both sides, so its median is nearer its true level.
        fitted[1:-1] = histogram.quartiles(_midpoints(fitted))[1, 1:-1]
        tissue_levels = _move_to_modes(histogram, fitted)
        tissue_cuts = _midpoints(tissue_levels)

        object_cuts = object_thresholds(histogram, n_classes)
        object_levels = histogram.quartiles(object_cuts)[1]
        is_background = histogram.centres < object_cuts.min(initial=np.inf)
        background_peak = histogram.frequencies[is_background].max(initial=1e-30)
        object_peak = histogram.frequencies[~is_background].max(initial=1e-30)
        weight = np.interp(_brightest_skew(histogram, fitted), TUNING.object_skew, (0, 1))
        weight *= np.interp(background_peak / object_peak, TUNING.background_peak, (0, 1))
        return cls(
            tissue_levels + weight * (object_levels - tissue_levels),
            tissue_cuts + weight * (object_cuts - tissue_cuts),
            histogram,
            fit.trace,
        )

    @classmethod
    def of_objects(cls, values: np.ndarray, n_classes: int, features: LocalContrast) -> Self:
        """Cut normalised values (N,) at the objects' outline, and grade the objects by k-means."""
        histogram = UniformHistogram.of(Samples.of(values[None]), n_classes)
        baseline, height = features.baseline, features.signed_height
        outline = baseline + LOCAL_CONTRAST.outline * height
        grades = np.array([baseline + height])
        if n_classes > 2:
            # An object's rim, which is below the common height, would pull the grades down.
            inside = (histogram.centres - baseline) / height > 1
            objects = UniformHistogram(histogram.centres, histogram.frequencies * inside + 1e-12)
            grades = objects.k_means(n_classes - 1)
        levels, cuts = np.sort(np.r_[baseline, grades]), np.sort(np.r_[outline, _midpoints(grades)])
        return cls(levels, cuts, histogram, ())

    def labels(self, values: np.ndarray) -> np.ndarray:
        """Return the class index of each value."""
        return np.searchsorted(self.cuts, values)

    def last_class_gain(self) -> float:
        """The log-likelihood, in nats per pixel, that a fit with one class fewer would lose."""
        fewer = self.histogram.tempered(TUNING.exponent).k_means(len(self.levels) - 1)
        with_all = PartialVolumeFit.of(self.histogram, self.levels)
        return with_all.trace[-1] - PartialVolumeFit.of(self.histogram, fewer).trace[-1]


def object_thresholds(histogram: UniformHistogram, n_classes: int) -> np.ndarray:
    """Return thresholds (K - 1,): background from objects, then between grades of objects.

    They come from k-means on the square root of the height above the darkest values, which puts
    the first near Li's threshold.
    """
    x = histogram.centres
    frequencies = histogram.frequencies + 1e-12
    quantiles = [0.001, 0.02, 0.5, 1 - TUNING.clipped_fraction]
    origin, low, median, ceiling = np.interp(quantiles, np.cumsum(frequencies), x)
    ceiling = max(ceiling, median + TUNING.min_clip_height * (median - low))
    # The small second terms keep the values strictly rising.
    roots = np.sqrt(np.maximum(x - origin, 0)) + 1e-6 * np.sqrt(x - x[0])
    clipped = np.minimum(roots, np.sqrt(ceiling - origin)) + 1e-6 * roots
    first = _midpoints(UniformHistogram(clipped, frequencies).k_means(min(n_classes, 2)))
    objects = UniformHistogram(roots, frequencies * (roots > first.max(initial=0)))
    grades = _midpoints(objects.k_means(max(n_classes - 1, 1)))
    return origin + np.sort(np.r_[first, grades]) ** 2


def _midpoints(levels: np.ndarray) -> np.ndarray:
    return (levels[:-1] + levels[1:]) / 2


def _brightest_skew(histogram: UniformHistogram, levels: np.ndarray) -> float:
    """How far the top level falls when it is iterated to its class's median.

    The unit is the gap that then remains between it and the next level.
    """
    if len(levels) == 1:
        return 0.0
    moved = levels.copy()
    for _ in range(20):
        moved[-1] = histogram.quartiles(_midpoints(moved))[1, -1]
    return float((levels[-1] - moved[-1]) / max(moved[-1] - moved[-2], 1e-30))


def _move_to_modes(histogram: UniformHistogram, levels: np.ndarray) -> np.ndarray:
    """Move each level towards its class's mode, in proportion to the mode's prominence."""
    x = histogram.centres
    moved = levels.copy()
    sigma = TUNING.mode_smoothing * np.diff(levels).min(initial=np.ptp(x)) / (x[1] - x[0])
    smoothed = ndimage.gaussian_filter1d(histogram.frequencies, max(sigma, 0.5), mode="constant")
    for k, bins in enumerate(np.split(np.arange(len(x)), np.searchsorted(x, _midpoints(levels)))):
        if smoothed[bins].any():
            heights = smoothed[bins] / smoothed[bins].max()
            at_lower_cut = heights[0] if k > 0 else 0
            at_upper_cut = heights[-1] if k < len(levels) - 1 else 0
            prominence = 1 - max(at_lower_cut, at_upper_cut)
            mode = np.average(x[bins], weights=heights**16)
            moved[k] += min(prominence / TUNING.mode_prominence, 1) * (mode - levels[k])
    return moved

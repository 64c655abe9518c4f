"""Find the classes of one channel, as intensity levels with thresholds between them.

The usual fit smooths the image and leaves out its outliers. Either step can remove a real class:
smoothing erases a pattern as fine as the noise, and sparse spots are outliers. So there are four
candidate fits, with and without each step, and the first whose classes are distinct is kept.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from ...data.block import Block
from ...data.decision import Decision
from ...data.noise import Noise
from ...data.spread import thinned
from ...features.averaged import Averaged
from ...features.local_contrast import LocalContrast
from ...mixture.histogram_fit import UniformHistogram
from ...mixture.samples import Samples, count_distinct
from .outliers import without_outliers
from .stability import stability_decision
from .thresholds import Thresholds


@dataclass(frozen=True)
class LevelTuning:
    """The tuned values of the search for one channel's classes."""

    max_pixels: int = 2**17
    """Pixels that are fitted. A class of 0.02% then has 26."""
    stabilising_noise: tuple[float, float] = (0.15, 0.35)
    """The noise's fraction of the variance, over which variance stabilisation ramps from none to
    full. Under fainter noise it would move thresholds that the anatomy should set."""
    suspect_noise: float = 0.7
    """Above this fraction of the variance, the measured noise may really be a fine pattern."""
    min_gain: float = 0.004
    """The log-likelihood, in nats per pixel, that the last class must add. Splitting a Gaussian in
    two adds 0.001."""
    faint_edge: float = 1.7
    """The edge contrast below which the fit is unsure. Thresholded noise has 1.4."""
    sharp_edge: float = 2.5
    """The edge contrast above which classes are distinct. A smooth gradient can reach 2.4."""
    min_separation: float = 3.5
    """The separation, in standard deviations, above which unsmoothed classes are distinct. The
    halves of Gaussian noise have 2.2, and those of a uniform ramp 3.46."""
    min_outlier_separation: float = 6.0
    """The same for a class of outliers. The tail of Gaussian noise has 4.3."""
    min_impulse_fraction: float = 0.005
    """The fraction of pixels unlike all their neighbours that shows impulse noise. Tuned."""
    check_exponent: float = 0.8
    """The fit is deterministic, so the stability check refits with this histogram exponent."""


TUNING = LevelTuning()


@dataclass(frozen=True, eq=False)
class LevelFit:
    """Thresholds for one channel, with the pixels that they were fitted to.

    Attributes
    ----------
    raw : Block
        The pixels. Those that were left out of the fit are not valid.
    noise : Noise
        Gives the variance-stabilising transform, and the shape of the smoothing window.
    width : float
        The standard deviation of that Gaussian window, in pixels. It is 0 for no smoothing.
    smoothed : Block
        `raw` after the transform and the smoothing.
    thresholds : Thresholds
        In the units of `smoothed`.
    """

    raw: Block
    noise: Noise
    width: float
    smoothed: Block
    thresholds: Thresholds

    @classmethod
    def of(cls, block: Block, noise: Noise, n_classes: int, width: float | None = None) -> Self:
        """Fit a one-channel block. The default `width` is the one that suppresses the noise."""
        width = noise.smoothing_sigma(block.ratios) if width is None else width
        smoothed = smooth_stabilised(block, noise, width)
        thresholds = Thresholds.of(thinned(smoothed.pixels[0], TUNING.max_pixels), n_classes)
        return cls(block, noise, width, smoothed, thresholds)

    def labels(self, indices: np.ndarray) -> np.ndarray:
        """Return the class index (N,) at flat `indices` (N,). Outliers are judged unsmoothed."""
        smoothed = self.smoothed.flat[0, indices]
        unsmoothed = self.noise.stabilise_variance(self.raw.flat[0, indices])
        is_inlier = self.raw.valid.ravel()[indices]
        return self.thresholds.labels(np.where(is_inlier, smoothed, unsmoothed))

    def has_edges(self, min_contrast: float) -> bool:
        """Whether the histogram needs every class, and the borders have this `edge_contrast`."""
        return self._last_class_gain > TUNING.min_gain and self.edge_contrast > min_contrast

    @cached_property
    def edge_contrast(self) -> float:
        """The median gradient on the faintest border, over that inside the flattest class."""
        x = Averaged(1.0, self.noise.grain).in_parts(self.smoothed).flat[0, self._neighbours]
        gradients = np.hypot(*(x[1:] - x[0]))
        labels = self.thresholds.labels(x)
        lowest, highest = labels.min(axis=0), labels.max(axis=0)
        borders = [(lowest <= k) & (highest > k) for k in range(len(self.thresholds.cuts))]
        if not all(border.any() for border in borders):
            return np.inf if x.size else 0.0
        faintest = min(np.median(gradients[border]) for border in borders)
        flattest = min(np.median(gradients[labels[0] == k]) for k in np.unique(labels[0]))
        return float(faintest / max(flattest, 1e-30))

    def separation(self) -> float:
        """The smallest gap between two classes' medians, in pooled standard deviations."""
        x = thinned(self.smoothed.pixels[0], TUNING.max_pixels)
        medians = self.thresholds.histogram.quartiles(self.thresholds.cuts)[1]
        pooled_deviation = np.std(x - medians[self.thresholds.labels(x)])
        return float(np.diff(medians).min() / max(pooled_deviation, 1e-30))

    def neighbour_information(self) -> float:
        """The mutual information of the labels of adjacent pixels, in nats.

        It is greatest where the classes are of equal size and form large regions.
        """
        labels = self.thresholds.labels(self.smoothed.flat[0, self._neighbours[[0, 2]]])
        joint = np.full((len(self.thresholds.levels),) * 2, 1e-9)
        np.add.at(joint, tuple(labels), 1)
        joint /= joint.sum()
        return float(np.sum(joint * np.log(joint / np.outer(joint.sum(axis=1), joint.sum(axis=0)))))

    def refit_agreement(self) -> float:
        """The fraction of pixels that keep their class under another histogram exponent."""
        x = thinned(self.smoothed.pixels[0], 2**14)
        refit = Thresholds.of(x, len(self.thresholds.levels), TUNING.check_exponent)
        return float(np.mean(refit.labels(x) == self.thresholds.labels(x)))

    def has_impulses(self, indices: np.ndarray) -> bool:
        """Whether many pixels at these flat `indices` lie far outside their neighbours' range.

        A pixel that mixes two classes lies between its neighbours, so these are not such pixels.
        """
        _, _, height, width = self.raw.valid.shape
        strides = np.array([height * width, width, 1])[self.raw.ratios > 0]
        offsets = np.outer([-1, 1], strides).reshape(-1, 1)
        centres = self.raw.flat[0, indices]
        neighbours = self.raw.flat[0].take(indices + offsets, mode="clip")
        excess = np.maximum(centres - neighbours.max(axis=0), neighbours.min(axis=0) - centres)
        class_gap = np.diff(self.noise.unstabilise_variance(self.thresholds.levels)).min()
        limit = max(class_gap / 2, 4 * np.median(np.abs(neighbours - centres)))
        return bool(np.mean(excess > limit) > TUNING.min_impulse_fraction)

    @cached_property
    def _last_class_gain(self) -> float:
        return self.thresholds.last_class_gain()

    @cached_property
    def _neighbours(self) -> np.ndarray:
        """Flat indices (3, N): valid pixels, the pixels below them, and those to their right."""
        valid = self.raw.valid
        complete = np.zeros_like(valid)
        complete[..., :-1, :-1] = valid[..., :-1, :-1] & valid[..., 1:, :-1] & valid[..., :-1, 1:]
        return thinned(np.flatnonzero(complete)) + np.array([[0], [valid.shape[-1]], [1]])


def find_levels(
    block: Block, all_pixels: Block, noise: Noise, n_classes: int
) -> tuple[LevelFit, Decision]:
    """Find the thresholds between the classes of one channel.

    Parameters
    ----------
    block : Block
        One channel, with hot and dead pixels marked invalid.
    all_pixels : Block
        The same with those pixels valid, since they may be the points that are sought.
    noise : Noise
    n_classes : int

    Returns
    -------
    fit : LevelFit
        The first candidate whose classes are distinct, or else the fit to the smoothed inliers.
    unsure : Decision
        Whether the classes are in doubt.
    """
    strength = float(np.interp(noise.share, TUNING.stabilising_noise, (0, 1)))
    noise = replace(noise, growth=strength * noise.growth)
    inliers, _ = without_outliers(block, noise)
    if n_classes == 1 or count_distinct(inliers.pixels, n_classes) < n_classes:
        pixels = all_pixels if n_classes > 1 else block
        return LevelFit.of(pixels, noise, n_classes, 0.0), stability_decision()
    usual = LevelFit.of(inliers, noise, n_classes)
    fit = next(filter(None, _distinct_fits(usual, block, all_pixels, n_classes)), usual)
    if fit is not usual:
        return fit, stability_decision()
    return fit, stability_decision(fit.has_edges(TUNING.faint_edge), fit.refit_agreement())


def find_object_levels(
    block: Block, noise: Noise, n_classes: int, features: LocalContrast
) -> tuple[LevelFit, Decision]:
    """As `find_levels`, for a block of these `features`, which fix the objects' outline."""
    noise, width = replace(noise, growth=0.0), noise.smoothing_sigma(block.ratios)
    smoothed = smooth_stabilised(block, noise, width)
    # With two classes the features give the threshold, and the histogram decides nothing.
    values = thinned(smoothed.pixels[0], TUNING.max_pixels if n_classes > 2 else 2**12)
    fit = LevelFit(
        block, noise, width, smoothed, Thresholds.of_objects(values, n_classes, features)
    )
    return fit, stability_decision(n_classes == 2 or fit.has_edges(TUNING.faint_edge))


def _distinct_fits(
    usual: LevelFit, block: Block, all_pixels: Block, n_classes: int
) -> Iterator[LevelFit | None]:
    """Yield the candidates in order of preference, with None for one that is not distinct.

    They are the `usual` fit, the unsmoothed inliers, and a class for the outliers without and then
    with smoothing. The first two change places if the noise may really be a pattern.
    """
    with_edges = usual if usual.has_edges(TUNING.sharp_edge) else None
    if usual.noise.share <= TUNING.suspect_noise:
        yield with_edges
    unsmoothed = LevelFit.of(usual.raw, Noise(), n_classes, 0.0)
    yield unsmoothed if unsmoothed.separation() > TUNING.min_separation else None
    yield with_edges
    yield fit_outlier_class(all_pixels, Noise(), n_classes)
    yield fit_outlier_class(block, usual.noise, n_classes)


def fit_outlier_class(block: Block, noise: Noise, n_classes: int) -> LevelFit | None:
    """Give one class to the outliers of a one-channel block, and the rest to its inliers.

    The block is first smoothed as the `noise` requires, so `Noise()` leaves it as it is. Returns
    None unless there are outliers, and all classes are `min_outlier_separation` apart.
    """
    width = noise.smoothing_sigma(block.ratios)
    smoothed = smooth_stabilised(block, noise, width)
    inliers, _ = without_outliers(smoothed, Noise())
    outliers = smoothed.values[0][smoothed.valid & ~inliers.valid]
    if not outliers.size:
        return None
    inlier_values = thinned(inliers.pixels[0])
    centre = inlier_values.mean()
    outliers = max(outliers[outliers > centre], outliers[outliers < centre], key=len)
    # Most pixels of a blurred spot are on its flanks, so its level is further out than the median.
    level = np.quantile(outliers, 0.75 if outliers.mean() > centre else 0.25)
    rest = Thresholds.of(inlier_values, n_classes - 1)
    cut = (level + rest.levels[np.abs(rest.levels - level).argmin()]) / 2
    thresholds = Thresholds(
        np.sort(np.r_[rest.levels, level]),
        np.sort(np.r_[rest.cuts, cut]),
        UniformHistogram.of(Samples.of(smoothed.pixels), n_classes),
        rest.trace,
    )
    fit = LevelFit(block, noise, width, smoothed, thresholds)
    return fit if fit.separation() > TUNING.min_outlier_separation else None


def smooth_stabilised(block: Block, noise: Noise, width: float) -> Block:
    """Stabilise the noise's variance, and smooth with a Gaussian of `width` pixels."""
    return _StabilisedAverage(width, noise.grain, noise).in_parts(block)


@dataclass(frozen=True)
class _StabilisedAverage(Averaged):
    noise: Noise

    def __call__(self, block: Block) -> Block:
        stabilised = block.with_values(self.noise.stabilise_variance(block.values))
        return super().__call__(stabilised) if self.halo(block.ratios).any() else stabilised

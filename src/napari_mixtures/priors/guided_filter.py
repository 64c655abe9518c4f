"""Refinement of class borders by a guided filter.

In each window, a class's probability is regressed linearly on the image's brightness. The fitted
probabilities follow the image's own edges, and lose any holes that the image does not show.

References
----------
.. [1] He, Sun and Tang (2013). Guided image filtering.
.. [2] He and Sun (2015). Fast guided filter.
"""

from dataclasses import dataclass

import numpy as np

from ..engine.kernels import Taps, gaussian_taps, local_mean, smooth, window_radii
from ..mixture.class_mixture import ClassMixture
from .base import Evidence


@dataclass(frozen=True)
class GuidedFilterTuning:
    """Empirical values of the filter. Changing one changes the labels of saved models."""

    guide_sigma: float = 0.7
    """Standard deviation of the Gaussian that denoises the guide image, in pixels."""
    subsample_from: float = 1.5
    """From this window width, in pixels, the regression runs on 2 x 2 bins, which is faster."""
    epsilon: float = 0.0003
    """The regulariser of the slope, as a fraction of the mixture's total variance. Ten times this
    loses faint vessels."""
    unfiltered_share: float = 0.2
    """The weight of the input probabilities in the output, for borders with no visible edge."""
    ridge: float = 0.1
    """Added to the within-class variances in Fisher's discriminant, as a fraction of their mean."""


TUNING = GuidedFilterTuning()


@dataclass(frozen=True, eq=False)
class PosteriorGuidedFilter:
    """A guided filter for posteriors, applied within each slice.

    Attributes
    ----------
    width : float
        Standard deviation of the Gaussian window, in pixels along the finest axis.
    ratios : ndarray, shape (3,)
        The finest pixel size divided by the pixel size along z, y and x.
    """

    width: float
    ratios: np.ndarray

    @property
    def halo(self) -> np.ndarray:
        """The filter's reach (3,) in pixels along z, y and x. It never falls as `width` grows."""
        window = np.ceil(5.1 * self.width * self.ratios + 1).astype(int) * (0, 1, 1)
        return window + window_radii(self._guide_kernel)

    def __call__(self, posteriors: np.ndarray, evidence: Evidence, slices: slice) -> np.ndarray:
        """Return the filtered `posteriors` (K, T, Z, Y, X), which cover these z `slices`.

        Painted and outlier pixels keep their posteriors.
        """
        valid, values = evidence.block.valid[:, slices], evidence.features().values[:, :, slices]
        weights, centre = _fisher_projection(evidence.mixture)
        guide = np.full(valid.shape, -centre, np.float32)
        for weight, plane in zip(weights, values, strict=True):
            guide += weight * plane
        guide = local_mean(guide, valid, self._guide_kernel) * valid

        widths = self.width * self.ratios[1:]
        sides = 1 + (widths >= TUNING.subsample_from)
        bins = _Binning(tuple(sides), tuple(evidence.block.origin[2:] % sides), valid.shape[2:])
        window, counts = gaussian_taps((0, *widths / sides)), bins.sums(valid.astype(np.float32))
        total = np.maximum(smooth(counts, window), 1e-12)

        def mean(sums: np.ndarray) -> np.ndarray:
            return smooth(sums, window) / total

        guide_mean = mean(bins.sums(guide))
        guide_variance = np.maximum(
            mean(bins.sums(guide * guide)) - guide_mean * guide_mean, 0
        ) + np.float32(TUNING.epsilon)
        out = np.empty(posteriors.shape, np.float32)
        out[0] = 1
        for posterior, filtered in zip(posteriors[1:], out[1:], strict=True):
            posterior_mean = mean(bins.sums(posterior))
            slope = (
                mean(bins.sums(guide * posterior)) - guide_mean * posterior_mean
            ) / guide_variance
            np.multiply(bins.expand(mean(slope * counts)), guide, out=filtered)
            filtered += bins.expand(mean((posterior_mean - slope * guide_mean) * counts))
            out[0] -= filtered
        np.maximum(out, 1e-6, out=out)
        out *= valid * np.float32(1 - TUNING.unfiltered_share) / sum(out)
        out += np.float32(TUNING.unfiltered_share) * posteriors
        if (fixed_labels := evidence.fixed_labels) is not None:
            np.copyto(out, posteriors, where=fixed_labels[:, slices] >= 0)
        return out

    @property
    def _guide_kernel(self) -> Taps:
        return gaussian_taps(TUNING.guide_sigma * self.ratios * (0, 1, 1))


@dataclass(frozen=True)
class _Binning:
    """Bins of 1 or 2 pixels a side, aligned to the whole image and not to the block.

    Attributes
    ----------
    sides : tuple of int
        The side of a bin along y and x, in pixels.
    offsets : tuple of int
        How many pixels of the first bin lie before the block's start, along y and x.
    shape : tuple of int
        The block's height and width.
    """

    sides: tuple[int, ...]
    offsets: tuple[int, ...]
    shape: tuple[int, ...]

    def sums(self, planes: np.ndarray) -> np.ndarray:
        """Sum `planes` (..., Y, X) over each bin."""
        for axis, side, offset in zip((-2, -1), self.sides, self.offsets, strict=True):
            if side > 1:
                rows, size = planes.swapaxes(0, axis), list(planes.shape)
                size[axis] = (len(rows) + offset + 1) // 2
                planes = np.zeros(size, np.float32)
                pairs = planes.swapaxes(0, axis)
                firsts, seconds = rows[offset::2], rows[1 - offset :: 2]
                pairs[offset:] = firsts
                pairs[: len(seconds)] += seconds
        return planes

    def expand(self, binned: np.ndarray) -> np.ndarray:
        """Repeat each bin's value over its pixels, to give (..., Y, X)."""
        (top, left), (height, width) = self.offsets, self.shape
        pixels = binned.repeat(self.sides[1], -1).repeat(self.sides[0], -2)
        return pixels[..., top : top + height, left : left + width]


def _fisher_projection(mixture: ClassMixture) -> tuple[np.ndarray, float]:
    """Return the channel weights (C,) of the guide image, and the guide's mean.

    The weights are Fisher's linear discriminant of the classes, scaled so that the guide has unit
    variance under the mixture.
    """
    weights, components = mixture.density.weights, mixture.density.components
    class_weights = mixture.membership * weights
    means = class_weights @ components.means / class_weights.sum(axis=1)[:, None]
    axis = np.linalg.svd(means - means.mean(axis=0))[2][0]
    within = np.tensordot(weights, components.covariances, 1)
    axis = np.linalg.solve(
        within + TUNING.ridge * within.diagonal().mean() * np.eye(len(axis)), axis
    )
    projected = components.means @ axis
    variance = weights @ (
        components.covariances @ axis @ axis + (projected - weights @ projected) ** 2
    )
    return (axis / variance**0.5).astype(np.float32), float(weights @ projected / variance**0.5)

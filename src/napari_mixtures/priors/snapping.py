"""Moving borders to the image's edges, by the guided filter of He, Sun and Tang (2013).

In each window, a class's probability is fitted as a straight line in the image's brightness. So a
border follows a local threshold, and holes that the image does not show are filled.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from ..engine.kernels import Taps, gaussian_taps, local_mean, reach
from ..mixture.class_mixture import ClassMixture
from .base import Evidence

GUIDE_BLUR = 0.7
"""In pixels: the window that takes the worst of the noise out of the brightness."""
FLAT = 0.0003
"""A window whose variance is this share of the classes' has its slope halved. Ten times this
loses faint vessels."""
KEPT = 0.2
"""The share of the probabilities that is not snapped, for borders that brightness misses."""
RIDGE = 0.1
"""Added to the channels' variances within classes, as a share of their mean."""


@dataclass(frozen=True, eq=False)
class Snapping:
    """With windows of this `width` in pixels, in the plane."""

    width: float
    ratios: np.ndarray

    @property
    def halo(self) -> np.ndarray:
        return np.ceil(5.1 * self.width * self.ratios * (0, 1, 1)).astype(int) + reach(self._blur)

    def __call__(self, posteriors: np.ndarray, evidence: Evidence, slices: slice) -> np.ndarray:
        """New `posteriors` (K, T, Z, Y, X), which are those of some `slices`."""
        valid, values = evidence.block.valid[:, slices], evidence.features().values[:, :, slices]
        mean, again = (partial(local_mean, valid=valid, taps=self._window(n)) for n in (0, 1))
        weights, centre = _brightness(evidence.mixture)
        guide = np.full(valid.shape, -centre, np.float32)
        for weight, plane in zip(weights, values, strict=True):
            guide += weight * plane
        guide = local_mean(guide, valid, self._blur)
        level = mean(guide)
        spread = np.maximum(mean(guide * guide) - level * level, 0) + np.float32(FLAT)
        out = np.empty(posteriors.shape, np.float32)
        out[0] = 1
        for chance, snapped in zip(posteriors[1:], out[1:], strict=True):
            usual = mean(chance)
            slope = (mean(guide * chance) - level * usual) / spread
            np.add(again(slope) * guide, again(usual - slope * level), out=snapped)
            out[0] -= snapped
        np.maximum(out, 1e-6, out=out)
        out *= valid * np.float32(1 - KEPT) / sum(out)
        out += np.float32(KEPT) * posteriors
        if (forced := evidence.forced) is not None:
            np.copyto(out, posteriors, where=forced[:, slices] >= 0)
        return out

    @property
    def _blur(self) -> Taps:
        return gaussian_taps(GUIDE_BLUR * self.ratios * (0, 1, 1))

    def _window(self, turn: int) -> Taps:
        """A wide one skips pixels. The two turns have gaps with no common factor, so all count."""
        widths = self.width * self.ratios * (0, 1, 1)
        gaps = np.maximum(widths.astype(int) // 2 + turn * (widths >= 3), 1)
        z, y, x = (
            taps * (np.arange(len(taps)) % gap == 0)
            for taps, gap in zip(gaussian_taps(widths), gaps, strict=True)
        )
        return z, y, x


def _brightness(mixture: ClassMixture) -> tuple[np.ndarray, float]:
    """Fisher's mix of the channels, scaled to the deviation of all classes, and its mean."""
    weights, components = mixture.density.weights, mixture.density.components
    owned = mixture.membership * weights
    means = owned @ components.means / owned.sum(axis=1)[:, None]
    axis = np.linalg.svd(means - means.mean(axis=0))[2][0]
    within = np.tensordot(weights, components.covariances, 1)
    axis = np.linalg.solve(within + RIDGE * within.diagonal().mean() * np.eye(len(axis)), axis)
    levels = components.means @ axis
    variance = weights @ (components.covariances @ axis @ axis + (levels - weights @ levels) ** 2)
    return (axis / variance**0.5).astype(np.float32), float(weights @ levels / variance**0.5)

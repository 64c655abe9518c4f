"""Moving borders to the image's edges, by the guided filter of He, Sun and Tang (2013).

In each window, a class's probability is fitted as a straight line in the image's brightness. So a
border follows a local threshold, and holes that the image does not show are filled.
"""

from dataclasses import dataclass

import numpy as np

from ..engine.kernels import Taps, gaussian_taps, local_mean, reach, smooth
from ..mixture.class_mixture import ClassMixture
from .base import Evidence

GUIDE_BLUR = 0.7
"""In pixels: the window that takes the worst of the noise out of the brightness."""
COARSE = 1.5
"""In pixels. Windows this wide are worked out on cells of 2 x 2, in a fraction of the time."""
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
        """At least that of any narrower windows."""
        return np.ceil(5.1 * self.width * self.ratios + 1).astype(int) * (0, 1, 1) + reach(
            self._blur
        )

    def __call__(self, posteriors: np.ndarray, evidence: Evidence, slices: slice) -> np.ndarray:
        """New `posteriors` (K, T, Z, Y, X), which are those of some `slices`."""
        valid, values = evidence.block.valid[:, slices], evidence.features().values[:, :, slices]
        weights, centre = _brightness(evidence.mixture)
        guide = np.full(valid.shape, -centre, np.float32)
        for weight, plane in zip(weights, values, strict=True):
            guide += weight * plane
        guide = local_mean(guide, valid, self._blur) * valid

        widths = self.width * self.ratios[1:]
        sides = 1 + (widths >= COARSE)
        cells = _Cells(tuple(sides), tuple(evidence.block.origin[2:] % sides), valid.shape[2:])
        window, counts = gaussian_taps((0, *widths / sides)), cells.sums(valid.astype(np.float32))
        total = np.maximum(smooth(counts, window), 1e-12)

        def mean(sums: np.ndarray) -> np.ndarray:
            return smooth(sums, window) / total

        level = mean(cells.sums(guide))
        spread = np.maximum(mean(cells.sums(guide * guide)) - level * level, 0) + np.float32(FLAT)
        out = np.empty(posteriors.shape, np.float32)
        out[0] = 1
        for chance, snapped in zip(posteriors[1:], out[1:], strict=True):
            usual = mean(cells.sums(chance))
            slope = (mean(cells.sums(guide * chance)) - level * usual) / spread
            np.multiply(cells.on_pixels(mean(slope * counts)), guide, out=snapped)
            snapped += cells.on_pixels(mean((usual - slope * level) * counts))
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


@dataclass(frozen=True)
class _Cells:
    """A grid with `sides` of 1 or 2 pixels along y and x, which is fixed in the scan.

    A block of this `shape` `lacks` so many pixels of its first cells.
    """

    sides: tuple[int, ...]
    lacks: tuple[int, ...]
    shape: tuple[int, ...]

    def sums(self, planes: np.ndarray) -> np.ndarray:
        for axis, side, lack in zip((-2, -1), self.sides, self.lacks, strict=True):
            if side > 1:
                rows, size = planes.swapaxes(0, axis), list(planes.shape)
                size[axis] = (len(rows) + lack + 1) // 2
                planes = np.zeros(size, np.float32)
                pairs, firsts, seconds = (
                    planes.swapaxes(0, axis),
                    rows[lack::2],
                    rows[1 - lack :: 2],
                )
                pairs[lack:] = firsts
                pairs[: len(seconds)] += seconds
        return planes

    def on_pixels(self, cells: np.ndarray) -> np.ndarray:
        (top, left), (height, width) = self.lacks, self.shape
        pixels = cells.repeat(self.sides[1], -1).repeat(self.sides[0], -2)
        return pixels[..., top : top + height, left : left + width]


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

"""Where the classes of one channel lie in its histogram, and the thresholds between them.

Tissues each have one level, and a threshold lies midway between two. Objects such as nuclei each
have a brightness of their own, so theirs lies much nearer the background. Both answers are found,
and are blended by how far the histogram looks like objects on a background.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import ndimage

from ...mixture.histogram_fit import BlendFit, UniformHistogram
from ...mixture.samples import Samples
from .debris import TAILS

POWER = 0.5
"""The histogram's counts are raised to this. At 1, a fit spends a class on the shape of a large
one and leaves a small one without, such as the fluid in a brain."""
PEAK_WIDTH = 0.1
"""Peaks are sought in the histogram smoothed over this share of the least gap between classes."""
PEAK_FALL = 0.2
"""A peak that falls by this share of its height towards both thresholds is wholly believed."""
OBJECT_TAIL = (0.4, 0.8)
"""In gaps between classes: over these lengths of its tail, the brightest class goes from one tissue
to objects. Brains have up to 0.4, and nuclei 0.9 or more."""
BACKGROUND_PEAK = (0.5, 1.0)
"""Over these ratios of its peak to any brighter one, the darkest class comes to be a background.
It is far above 1 for nuclei, and under 0.3 for the pores in rock."""
STANDING_OUT = 8
"""In ranges of the darker half, which is two deviations of a background that fills most pixels: no
object is dimmed below this."""
ROUNDS = 20


@dataclass(frozen=True, eq=False)
class Thresholds:
    """The pure classes' rising `levels`, and the `cuts` between them, in a `histogram`.

    `trace` is the log-likelihood at each round of the fit.
    """

    levels: np.ndarray
    cuts: np.ndarray
    histogram: UniformHistogram
    trace: tuple[float, ...]

    @classmethod
    def of(cls, values: np.ndarray, count: int, tails: float = TAILS, power: float = POWER) -> Self:
        """For values (N,) whose noise has been averaged down. `tails` is as in `object_cuts`."""
        histogram = UniformHistogram.of(Samples.of(values[None]), count)
        tempered = histogram.tempered(power)
        fit = BlendFit.of(tempered, tempered.k_means(count))
        pure = fit.levels
        # An inner class has blends on both sides, so its median is nearer its level.
        pure[1:-1] = histogram.quartiles(_midway(pure))[1, 1:-1]
        tissues, objects = _towards_peaks(histogram, pure), object_cuts(histogram, count, tails)
        dark = histogram.centres < objects.min(initial=np.inf)
        peaks = [histogram.shares[part].max(initial=1e-30) for part in (dark, ~dark)]
        weight = np.interp(_tail(histogram, pure), OBJECT_TAIL, (0, 1))
        weight *= np.interp(peaks[0] / peaks[1], BACKGROUND_PEAK, (0, 1))
        levels = tissues + weight * (histogram.quartiles(objects)[1] - tissues)
        cuts = _midway(tissues) + weight * (objects - _midway(tissues))
        return cls(levels, cuts, histogram, fit.trace)

    def labels(self, values: np.ndarray) -> np.ndarray:
        """Each value's class index."""
        return np.searchsorted(self.cuts, values)

    def gain(self) -> float:
        """The log-likelihood that a pixel would lose if there were one class fewer."""
        starts = self.levels, self.histogram.tempered(POWER).k_means(len(self.levels) - 1)
        with_all, without = (BlendFit.of(self.histogram, start).trace[-1] for start in starts)
        return with_all - without


def object_cuts(histogram: UniformHistogram, count: int, tails: float = TAILS) -> np.ndarray:
    """The threshold between a background and objects, and then those between grades of objects.

    Each is from k-means on the root of the height above the darkest values, so the first is about
    where Li's threshold lies. For that one, the brightest share `tails` count as no brighter than
    the rest, unless they are all that stands out from the background.
    """
    x, shares = histogram.centres, histogram.shares + 1e-12
    origin, low, middle, top = np.interp([0.001, 0.02, 0.5, 1 - tails], np.cumsum(shares), x)
    top = max(top, middle + STANDING_OUT * (middle - low))
    roots = np.sqrt(np.maximum(x - origin, 0)) + 1e-6 * np.sqrt(x - x[0])
    capped = np.minimum(roots, np.sqrt(top - origin)) + 1e-6 * roots
    first = _midway(UniformHistogram(capped, shares).k_means(min(count, 2)))
    above = UniformHistogram(roots, shares * (roots > first.max(initial=0)))
    return origin + np.sort(np.r_[first, _midway(above.k_means(max(count - 1, 1)))]) ** 2


def _midway(levels: np.ndarray) -> np.ndarray:
    return (levels[:-1] + levels[1:]) / 2


def _tail(histogram: UniformHistogram, levels: np.ndarray) -> float:
    """How far the brightest level falls on being made its class's median, in the gaps then left."""
    if len(levels) == 1:
        return 0.0
    fallen = levels.copy()
    for _ in range(ROUNDS):
        fallen[-1] = histogram.quartiles(_midway(fallen))[1, -1]
    return float((levels[-1] - fallen[-1]) / max(fallen[-1] - fallen[-2], 1e-30))


def _towards_peaks(histogram: UniformHistogram, levels: np.ndarray) -> np.ndarray:
    """Each level moved to its class's own peak, as far as it has one."""
    x, moved = histogram.centres, levels.copy()
    width = PEAK_WIDTH * np.diff(levels).min(initial=np.ptp(x)) / (x[1] - x[0])
    heights = ndimage.gaussian_filter1d(histogram.shares, max(width, 0.5), mode="constant")
    parts = np.split(np.arange(len(x)), np.searchsorted(x, _midway(levels)))
    for k, bins in enumerate(parts):
        if heights[bins].any():
            own = heights[bins] / heights[bins].max()
            fall = 1 - max(own[0] * (k > 0), own[-1] * (k < len(levels) - 1))
            peak = np.average(x[bins], weights=own**16)
            moved[k] += min(fall / PEAK_FALL, 1) * (peak - levels[k])
    return moved

"""Where the classes of one channel lie, and where the borders between them do."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import ndimage

from ...mixture.histogram_fit import BlendFit, Histogram
from ...mixture.samples import Samples

TEMPER = 0.5
"""The histogram is fitted at this power. At 1, a fit spends a class on the shape of a large one and
leaves a small one without, such as the fluid in a brain."""
PEAK_WIDTH = 0.1
"""Peaks are sought in the histogram smoothed over this share of the least gap between classes."""
PEAK_RISE = 0.2
"""A peak that falls by this share towards both of its borders is wholly believed."""
TAILED = (0.4, 0.8)
"""Between these lengths of its tail, in gaps to the next class, the brightest class goes from being
one tissue to being objects of many brightnesses. Brains have up to 0.4, and nuclei about 1."""
WIDER = (1.5, 3.0)
"""It does so too between these ratios of its spread to any other class's."""
STANDING_OUT = 8
"""Times the lower half's range, which is two deviations of a background that fills most pixels."""
ROUNDS = 20


@dataclass(frozen=True, eq=False)
class Brightness:
    """The pure classes' rising `levels`, and the `borders` between them.

    `varied` says, from 0 to 1, how far the
    brightest is objects that each have a brightness of their own.
    """

    levels: np.ndarray
    borders: np.ndarray
    varied: float
    histogram: Histogram
    trace: tuple[float, ...]

    @classmethod
    def of(
        cls, values: np.ndarray, count: int, temper: float = TEMPER, start: np.ndarray | None = None
    ) -> Self:
        """For values (N,) in which noise has been averaged down, from k-means or these levels."""
        histogram = Histogram.of(Samples.of(values[None]), count)
        tempered = histogram.tempered(temper)
        fit = BlendFit.of(tempered, tempered.k_means(count) if start is None else start)
        pure = fit.levels
        # An inner class has blends on both sides, so its median is nearer its level.
        pure[1:-1] = histogram.quartiles(_between(pure))[1, 1:-1]
        tailed = np.interp(_tail(histogram, pure), TAILED, (0, 1))
        tissues = _towards_peaks(histogram, pure)
        objects = object_borders(histogram, count)
        low, medians, high = histogram.quartiles(objects)
        ratio = (high - low)[-1] / (high - low)[:-1].max(initial=1e-30)
        varied = float(max(tailed, np.interp(ratio, WIDER, (0, 1))))
        levels = tissues + varied * (medians - tissues)
        borders = _between(tissues) + varied * (objects - _between(tissues))
        return cls(levels, borders, varied, histogram, fit.trace)

    def labels(self, values: np.ndarray) -> np.ndarray:
        """Each value's class index."""
        return np.searchsorted(self.borders, values)

    def gain(self) -> float:
        """The log-likelihood that a pixel would lose if there were one class fewer."""
        tempered, count = self.histogram.tempered(TEMPER), len(self.levels)
        starts = self.levels, tempered.k_means(count), tempered.k_means(count - 1)
        *with_all, without = (BlendFit.of(self.histogram, start).trace[-1] for start in starts)
        return max(with_all) - without


def _between(levels: np.ndarray) -> np.ndarray:
    return (levels[:-1] + levels[1:]) / 2


def object_borders(histogram: Histogram, count: int) -> np.ndarray:
    """The border between a background and objects, and then those between grades of objects.

    Each is from k-means on the root of the height above the darkest values, so the first is about
    where Li's threshold lies. For that one, the brightest few count as no brighter than the bulk's
    top, unless they are all that stands out from the background.
    """
    x, shares = histogram.centres, histogram.shares + 1e-12
    origin, low, middle, top = np.interp([0.001, 0.02, 0.5, 0.98], np.cumsum(shares), x)
    roots = np.sqrt(np.maximum(x - origin, 0)) + 1e-6 * np.sqrt(x - x[0])
    cap = np.sqrt(max(top, middle + STANDING_OUT * (middle - low)) - origin)
    first = _between(
        Histogram(np.minimum(roots, cap) + 1e-6 * roots, shares).k_means(min(count, 2))
    )
    above = Histogram(roots, shares * (roots > first.max(initial=0)))
    return origin + np.sort(np.r_[first, _between(above.k_means(max(count - 1, 1)))]) ** 2


def _tail(histogram: Histogram, levels: np.ndarray) -> float:
    """How far the brightest level falls on being made its class's median, in the gaps then left."""
    if len(levels) == 1:
        return 0.0
    fallen = levels.copy()
    for _ in range(ROUNDS):
        fallen[-1] = histogram.quartiles(_between(fallen))[1, -1]
    return float((levels[-1] - fallen[-1]) / max(fallen[-1] - fallen[-2], 1e-30))


def _towards_peaks(histogram: Histogram, levels: np.ndarray) -> np.ndarray:
    """Each level moved to its class's own peak, as far as it has one."""
    x, moved = histogram.centres, levels.copy()
    width = PEAK_WIDTH * np.diff(levels).min(initial=np.ptp(x)) / (x[1] - x[0])
    heights = ndimage.gaussian_filter1d(histogram.shares, max(width, 0.5), mode="constant")
    parts = np.split(np.arange(len(x)), np.searchsorted(x, _between(levels)))
    for k, bins in enumerate(parts):
        if heights[bins].any():
            own = heights[bins] / heights[bins].max()
            rise = 1 - max(own[0] * (k > 0), own[-1] * (k < len(levels) - 1))
            peak = np.average(x[bins], weights=own**16)
            moved[k] += min(rise / PEAK_RISE, 1) * (peak - levels[k])
    return moved

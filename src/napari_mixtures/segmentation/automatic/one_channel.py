"""Finding the classes of one channel.

Noise can hide classes in a histogram, so they are sought in a copy that is averaged just enough.
Debris is kept out of it: what lies far beyond the bulk gets a class only if the bulk has no use for
all that were asked for.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from ...data.block import Block
from ...data.decision import Decision
from ...data.noise import Noise
from ...data.spread import thinned
from ...features.averaged import Averaged
from ...mixture.histogram_fit import UniformHistogram
from ...mixture.samples import Samples, distinct
from .debris import TAILS, are_cores, without_debris
from .thresholds import Thresholds
from .unsure import unsure

PIXELS = 2**17
"""How many are fitted. A class of 0.02% then has 26."""
STRONG_NOISE = (0.15, 0.35)
"""Over these shares of the variance, noise comes to set the scale on which classes are sought.
Fainter noise would move thresholds that the anatomy should set."""
MOSTLY_NOISE = 0.7
"""With more than this share of the variance, what passed for noise may be classes as fine as the
pixels."""
LEAST_GAIN = 0.004
"""In nats a pixel: what a class must add to the histogram's fit. Halving a Gaussian adds 0.001."""
BEYOND_A_RAMP = 0.2
"""In nats a pixel: a class that adds this much is no part of a ramp, for which the most is 0.18."""
EDGE = 1.7
"""A border is this many times steeper than the flattest class. In noise the ratio is 1.4."""
SHARP_EDGE = 2.5
"""Under this ratio a border may be a gentle slope's, and gives way to spots that stand far out."""
APART = 3.5
"""In deviations: classes that are this far apart need no averaging. Halves of noise are 2.2."""
SPOTS = 6.0
"""In deviations: pixels this far out are a class, however few. Noise's own tail is at 4.3."""
IMPULSES = 0.005
"""With this share of pixels unlike all their neighbours, an image has impulses."""
OTHER_POWER = 0.8
"""The fit draws no lots, so its second start weighs the histogram by another power."""


@dataclass(frozen=True, eq=False)
class Levels:
    """Classes as levels of brightness: the `thresholds` of some `raw` values once `averaged`.

    The values are put on the scale of the `noise`, and averaged over a `width` in pixels. `tails`
    is the share of them at each end that may be debris.
    """

    raw: Block
    noise: Noise
    width: float
    averaged: Block
    thresholds: Thresholds
    tails: float = TAILS

    @classmethod
    def of(
        cls,
        block: Block,
        noise: Noise,
        count: int,
        width: float | None = None,
        tails: float = TAILS,
    ) -> Self:
        """For a block of one channel. The `width` is by default the one that the noise needs."""
        width = noise.width(block.ratios) if width is None else width
        averaged = Averaged(width, noise.grain)(block.with_values(noise.levelled(block.values)))
        thresholds = Thresholds.of(thinned(averaged.pixels[0], PIXELS), count, tails)
        return cls(block, noise, width, averaged, thresholds, tails)

    def labels(self, chosen: np.ndarray) -> np.ndarray:
        """The class index of the pixels at these flat indices. Debris is not averaged."""
        seen, raw = self.averaged.flat[0, chosen], self.noise.levelled(self.raw.flat[0, chosen])
        return self.thresholds.labels(np.where(self.raw.valid.ravel()[chosen], seen, raw))

    def information(self) -> float:
        """The mutual information of neighbouring pixels' classes, in nats.

        That is most where the classes are even in size, and none is a half of another's noise.
        """
        labels = self.thresholds.labels(self.averaged.flat[0, self._neighbours[[0, 2]]])
        joint = np.full((len(self.thresholds.levels),) * 2, 1e-9)
        np.add.at(joint, tuple(labels), 1)
        joint /= joint.sum()
        return float(np.sum(joint * np.log(joint / np.outer(joint.sum(axis=1), joint.sum(axis=0)))))

    def agreement(self) -> float:
        """The share of pixels that another start gives the same class."""
        x = thinned(self.averaged.pixels[0], 2**14)
        other = Thresholds.of(x, len(self.thresholds.levels), self.tails, OTHER_POWER)
        return float(np.mean(other.labels(x) == self.thresholds.labels(x)))

    def has_impulses(self, chosen: np.ndarray) -> bool:
        """Whether many of these pixels are unlike all their neighbours, which no blend is."""
        _, _, height, width = self.raw.valid.shape
        steps = np.outer([-1, 1], np.array([height * width, width, 1])[self.raw.ratios > 0])
        own, around = (
            self.raw.flat[0].take(chosen + at, mode="clip") for at in (0, steps.reshape(-1, 1))
        )
        beyond = np.maximum(own - around.max(axis=0), around.min(axis=0) - own)
        gap = np.diff(self.noise.unlevelled(self.thresholds.levels)).min()
        return bool(np.mean(beyond > max(gap / 2, 4 * np.median(np.abs(around - own)))) > IMPULSES)

    def separation(self) -> float:
        """The least gap between two classes, in their pooled deviation."""
        x, found = thinned(self.averaged.pixels[0], PIXELS), self.thresholds
        medians = found.histogram.quartiles(found.cuts)[1]
        return float(np.diff(medians).min() / max(np.std(x - medians[found.labels(x)]), 1e-30))

    @property
    def differ(self) -> bool:
        """Whether each class is more than a part of one peak, or of noise, or of a gentle slope."""
        return self.gain > LEAST_GAIN and self.steepness > EDGE

    @cached_property
    def gain(self) -> float:
        return self.thresholds.gain()

    @cached_property
    def steepness(self) -> float:
        """How many times steeper the faintest border is than the flattest class."""
        x = Averaged(1.0, self.noise.grain)(self.averaged).flat[0, self._neighbours]
        slopes, labels = np.hypot(*(x[1:] - x[0])), self.thresholds.labels(x)
        low, high = labels.min(axis=0), labels.max(axis=0)
        borders = [(low <= k) & (high > k) for k in range(len(self.thresholds.cuts))]
        if not all(one.any() for one in borders):
            return np.inf if x.size else 0.0
        flattest = min(np.median(slopes[labels[0] == k]) for k in np.unique(labels[0]))
        return float(min(np.median(slopes[one]) for one in borders) / max(flattest, 1e-30))

    @cached_property
    def _neighbours(self) -> np.ndarray:
        """Flat indices (3, N) of valid pixels, of those below them, and of those beside them."""
        valid, whole = self.raw.valid, np.zeros_like(self.raw.valid)
        whole[..., :-1, :-1] = valid[..., :-1, :-1] & valid[..., 1:, :-1] & valid[..., :-1, 1:]
        return thinned(np.flatnonzero(whole)) + np.array([[0], [valid.shape[-1]], [1]])


def find_levels(
    block: Block, unbounded: Block, noise: Noise, count: int
) -> tuple[Levels, Decision]:
    """So many classes in a block of one channel, and whether the fit is `unsure` of them.

    `unbounded` is the `block` with its hot and dead pixels, which may be the points that are
    sought.
    """
    scale = replace(
        noise, growth=noise.growth * float(np.interp(noise.share, STRONG_NOISE, (0, 1)))
    )
    bulk, debris = without_debris(block, scale)
    if count == 1 or distinct(bulk.pixels, count) < count:
        return Levels.of(unbounded if count > 1 else block, scale, count, 0.0, 0), unsure()
    found = Levels.of(bulk, scale, count)
    if debris and found.differ:
        bright = found.averaged.values[0] > found.thresholds.cuts[0]
        if are_cores(block.valid & ~bulk.valid & bright, bulk.valid & bright):
            tails = debris / 10
            found = Levels.of(without_debris(block, scale, tails)[0], scale, count, tails=tails)
    if noise.share > MOSTLY_NOISE or not found.differ:
        unaveraged = Levels.of(unbounded, Noise(), count, 0.0, 0)
        if unaveraged.separation() > APART:
            return unaveraged, unsure()
    plain = found.differ and (found.gain > BEYOND_A_RAMP or found.steepness > SHARP_EDGE)
    if not plain and (spots := with_spots(unbounded, count)):
        return spots, unsure()
    if not found.differ and (whole := Levels.of(block, scale, count, tails=0)).differ:
        found = whole
    return found, unsure(found.differ, found.agreement())


def with_spots(block: Block, count: int) -> Levels | None:
    """The pixels as they are, with one class for those far beyond the bulk, if they stand out."""
    bulk = without_debris(block, Noise())[0]
    far, usual = block.values[0][block.valid & ~bulk.valid], thinned(bulk.pixels[0])
    if not far.size:
        return None
    side = max(far[far > usual.mean()], far[far < usual.mean()], key=len)
    # Most of a blurred spot is its skirt, so the level lies further out than the median.
    level = np.quantile(side, 0.75 if side.mean() > usual.mean() else 0.25)
    rest = Thresholds.of(usual, count - 1)
    cut = (level + rest.levels[np.abs(rest.levels - level).argmin()]) / 2
    levels, cuts = np.sort(np.r_[rest.levels, level]), np.sort(np.r_[rest.cuts, cut])
    histogram = UniformHistogram.of(Samples.of(block.pixels), count)
    found = Levels(block, Noise(), 0.0, block, Thresholds(levels, cuts, histogram, rest.trace))
    return found if found.separation() > SPOTS else None

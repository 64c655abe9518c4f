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
from ...mixture.samples import distinct
from ...prepare.variogram import measure_noise
from .brightness import Brightness

PIXELS = 2**17
"""Enough to show a class of 0.02%."""
BULK = 0.02
"""The bulk is all but this share at each end."""
FENCE = 0.5
"""Debris lies beyond the bulk by this share of its range."""
PILE = 0.05
"""Up to this share of pixels at the very least value may be gaps, such as zeros in a brain mask."""
NOISY = (0.15, 0.35)
"""Between these shares of noise, values come to be put on the scale on which it is even."""
GAIN, GAIN_FOR_DEBRIS = 0.004, 5.0
"""A class of the bulk is real if it adds this log-likelihood a pixel, and this much more for each
share of debris, which is about what a class for that would add."""
EDGE = 1.7
"""A real border is this many times steeper than the flattest class. In noise it is 1.4."""
SHARP_EDGE = 2.5
"""Under this, a border gives way to spots that stand far out."""
APART = 3.5
"""In deviations: classes that are this far apart as they are need no averaging."""


SPOTS = 6.0
"""In deviations: pixels this far out are a class, however few, if the bulk has one to spare."""
NO_SIGNAL = 0.7
"""With more than this share of noise, what passed for it may be classes as fine as the pixels."""
STEADY = 0.85
"""Two starts find the same classes if they agree on this share of the pixels."""
LONE = 0.005
"""With this share of pixels unlike all their neighbours, an image has impulses."""
OTHER_TEMPER = 0.8
"""The other start of a fit that draws no lots weighs the histogram more nearly as it is."""


@dataclass(frozen=True, eq=False)
class View:
    """The `raw` values as they are `seen` in the search, and the classes' `brightness` there.

    They are put on the scale of the `noise`, and then averaged over a `width` in pixels. The
    classes' densities are fitted to the pixels that the view is `among`, debris included.
    """

    raw: Block
    among: np.ndarray
    noise: Noise
    width: float
    seen: Block
    brightness: Brightness

    @classmethod
    def of(cls, block: Block, noise: Noise, count: int, width: float | None = None) -> Self:
        noise = replace(noise, growth=noise.growth * float(np.interp(noise.share, NOISY, (0, 1))))
        width = noise.width(block.ratios) if width is None else width
        seen = Averaged(width, noise.grain)(block.with_values(noise.levelled(block.values)))
        brightness = Brightness.of(thinned(seen.pixels[0], PIXELS), count)
        return cls(block, block.valid, noise, width, seen, brightness)

    def labels(self, chosen: np.ndarray) -> np.ndarray:
        """The class index of the pixels at these flat indices. Debris is not averaged."""
        seen, raw = self.seen.flat[0, chosen], self.noise.levelled(self.raw.flat[0, chosen])
        return self.brightness.labels(np.where(self.seen.valid.ravel()[chosen], seen, raw))

    def information(self) -> float:
        """How much a pixel's class says of its neighbour's, in nats.

        That is most where the classes are even in size, and none is a half of another's noise.
        """
        pairs = np.zeros_like(self.seen.valid)
        pairs[..., :-1] = self.seen.valid[..., :-1] & self.seen.valid[..., 1:]
        at, joint = (
            thinned(np.flatnonzero(pairs)),
            np.full((len(self.brightness.levels),) * 2, 1e-9),
        )
        np.add.at(
            joint, tuple(self.brightness.labels(self.seen.flat[0, at + n]) for n in (0, 1)), 1
        )
        joint /= joint.sum()
        return float(np.sum(joint * np.log(joint / np.outer(joint.sum(axis=1), joint.sum(axis=0)))))

    def agreement(self) -> float:
        """The share of pixels that another start gives the same class."""
        x = thinned(self.seen.pixels[0], 2**14)
        other = Brightness.of(x, len(self.brightness.levels), OTHER_TEMPER)
        return float(np.mean(other.labels(x) == self.brightness.labels(x)))

    def has_impulses(self, chosen: np.ndarray) -> bool:
        """Whether many of these pixels are unlike all their neighbours, which no blend is."""
        _, _, height, width = self.raw.valid.shape
        steps = np.outer([-1, 1], np.array([height * width, width, 1])[self.raw.ratios > 0])
        own, around = (
            self.raw.flat[0].take(chosen + at, mode="clip") for at in (0, steps.reshape(-1, 1))
        )
        beyond = np.maximum(own - around.max(axis=0), around.min(axis=0) - own)
        gap = np.diff(self.noise.unlevelled(self.brightness.levels)).min()
        return bool(np.mean(beyond > max(gap / 2, 4 * np.median(np.abs(around - own)))) > LONE)

    def is_real(self, debris: float = 0.0) -> bool:
        """Whether each class is more than a part of one peak, or of noise, or of a gentle slope."""
        return self.brightness.gain() > GAIN + GAIN_FOR_DEBRIS * debris and self.steepness > EDGE

    @cached_property
    def steepness(self) -> float:
        """How many times steeper the faintest border is than the flattest class."""
        block = Averaged(1.0, self.noise.grain)(self.seen)
        corner, below, beside = (
            (..., np.s_[:-1], np.s_[:-1]),
            np.s_[..., 1:, :-1],
            np.s_[..., :-1, 1:],
        )
        chosen = thinned(
            np.flatnonzero(block.valid[corner] & block.valid[below] & block.valid[beside])
        )
        at = np.unravel_index(chosen, block.valid[corner].shape)
        x, down, along = (block.values[0][part][at] for part in (corner, below, beside))
        slopes, labels = np.hypot(down - x, along - x), self.brightness.labels(x)
        crossed = np.sort([labels, *map(self.brightness.labels, (down, along))], axis=0)
        borders = [
            (crossed[0] <= k) & (crossed[2] > k) for k in range(len(self.brightness.borders))
        ]
        if not all(one.any() for one in borders):
            return np.inf if chosen.size else 0.0
        flattest = min(np.median(slopes[labels == k]) for k in np.unique(labels))
        return float(min(np.median(slopes[one]) for one in borders) / max(flattest, 1e-30))

    def separation(self) -> float:
        """The least gap between two classes, in their pooled deviation."""
        x = thinned(self.seen.pixels[0], PIXELS)
        labels = self.brightness.labels(x)
        medians = self.brightness.histogram.quartiles(self.brightness.borders)[1]
        return float(np.diff(medians).min() / max(np.std(x - medians[labels]), 1e-30))


def without_gaps(block: Block) -> Block:
    """The block without a small pile at a channel's very least value, such as zeros in a mask."""
    valid = block.valid.copy()
    for plane, some in zip(block.values, thinned(block.pixels), strict=True):
        valid &= plane != some.min() if np.mean(some == some.min()) < PILE else True
    return replace(block, valid=valid)


def without_debris(block: Block, noise: Noise) -> tuple[Block, float]:
    """The block without what lies far beyond its bulk in any channel, and the share that does.

    A small pile at the very least value goes too, and does not count in that share.
    """
    valid, near = without_gaps(block).valid, block.valid.copy()
    for plane, some in zip(block.values, thinned(block.pixels), strict=True):
        low, high = np.quantile(noise.levelled(some), [BULK, 1 - BULK])
        least, most = noise.unlevelled(
            np.array([low, high]) + np.array([-1, 1]) * FENCE * (high - low)
        )
        near &= (plane >= least) & (plane <= most) if high > low else True
    share = np.count_nonzero(valid & ~near) / (np.count_nonzero(valid) or 1)
    return replace(block, valid=valid & near if (valid & near).any() else block.valid), float(share)


def find_levels(block: Block, everything: Block, noise: Noise, count: int) -> tuple[View, Decision]:
    """The view that shows this many classes, and whether it is unsure of them.

    `everything` is the `block` with its hot and dead pixels, which may be points that are sought.
    """
    bulk, debris = without_debris(block, noise)
    if count == 1 or distinct(bulk.pixels, count) < count:
        return View.of(everything if count > 1 else block, noise, count, 0.0), doubt_of(True, 1)
    view = View.of(bulk, measure_noise(bulk) if debris > 1e-3 else noise, count)
    view = replace(view, among=block.valid)
    real = view.is_real(debris)
    if noise.share > NO_SIGNAL or not real:
        raw = View.of(everything, Noise(), count, 0.0)
        if raw.separation() > APART and not (real and debris):
            return raw, doubt_of(True, 1)
    if not (real and view.steepness > SHARP_EDGE) and (spots := with_spots(everything, count)):
        return spots, doubt_of(True, 1)
    if real:
        return view, doubt_of(True, view.agreement())
    whole = View.of(block, noise, count)
    if whole.is_real():
        return whole, doubt_of(True, whole.agreement())
    return view, doubt_of(view.is_real(), view.agreement())


def with_spots(block: Block, count: int) -> View | None:
    """The pixels as they are, with one class for those far beyond the bulk, if they stand out."""
    bulk = without_debris(block, Noise())[0]
    far, usual = block.values[0][block.valid & ~bulk.valid], thinned(bulk.pixels[0])
    if not far.size:
        return None
    side = max(far[far > usual.mean()], far[far < usual.mean()], key=len)
    start = np.sort(np.r_[Brightness.of(usual, count - 1).levels, np.median(side)])
    brightness = Brightness.of(thinned(block.pixels[0], PIXELS), count, start=start)
    view = View(block, block.valid, Noise(), 0.0, block, brightness)
    return view if view.separation() > SPOTS else None


def doubt_of(differ: bool, agreement: float) -> Decision:
    """Whether a fit is unsure, if its classes `differ` and another start agrees on this share."""
    if not differ:
        return Decision(True, "Some classes hardly differ: there may be fewer.", "classes")
    if agreement < STEADY:
        evidence = f"Another start gives {1 - agreement:.0%} of the pixels another class."
        return Decision(True, evidence, "classes")
    return Decision(False, "The classes differ, and another start finds the same.", "classes")

"""Join the hills of an over-split mask, until each cut that is left has evidence for it.

The weights are rounded from a search for the best F1 on simulated objects, and on the nuclei that
docs/objects.md names as used in development.
"""

from dataclasses import dataclass
from math import gamma, pi
from typing import Self

import numpy as np
from scipy import sparse

NECK = 5.0
"""For the log of the thinner part's depth over the depth at the cut."""
DIP = 0.8
"""For the log of the same ratio in the square of brightness times posterior."""
CONTRAST = 9.0
"""For the difference of the parts' mean brightness, over its sum."""
ELLIPSES = 3.0
"""For how much less room two ellipses take than one, as a share of the smaller part."""
MOST_GAIN = 0.15
"""The share at which that stops counting. Two discs reach it, and a bent rod goes far beyond."""
SMALL = 0.7
"""The power of a part's share of the usual size, by which the evidence for a small one shrinks."""
PAIR = 1.8
"""In usual sizes. The evidence grows with the size of both parts together, up to this."""
ROUGHNESS = 0.15
"""In pixels: the depth that the grid alone takes from a straight rod here and there."""
LONG = 2.0
"""A part's size over that of the ball within it. Where both are longer, a neck counts for less."""


def ball(dimensions: int) -> float:
    """The length, area or volume within a distance of 1."""
    return pi ** (dimensions / 2) / gamma(dimensions / 2 + 1)


@dataclass(frozen=True, eq=False)
class Pieces:
    """Pieces of a mask, and the cuts between them.

    Attributes
    ----------
    sums : (N, 3 + D + D * D) ndarray
        Over each piece: pixels, depth, depth times brightness, positions and their products.
    peaks : (N, 2) ndarray
        Each piece's greatest depth and height.
    cuts : (2, M) ndarray
        Pairs of pieces that touch.
    passes : (M, 2) ndarray
        The greatest depth and height on each cut.
    steps : (D,) ndarray
        A pixel's sides.
    """

    sums: np.ndarray
    peaks: np.ndarray
    cuts: np.ndarray
    passes: np.ndarray
    steps: np.ndarray

    @classmethod
    def of(
        cls,
        labels: np.ndarray,
        depth: np.ndarray,
        height: np.ndarray,
        brightness: np.ndarray,
        steps: np.ndarray,
    ) -> Self:
        """From arrays of one shape, with `labels` numbered from 1."""
        count = labels.max()
        inside, axes = labels > 0, np.flatnonzero(np.array(labels.shape) > 1)
        own, deep, at = labels[inside] - 1, depth[inside], np.nonzero(inside)
        places = [at[axis] * steps[axis] for axis in axes]
        sums = [
            np.bincount(own, w, count) for w in (None, deep, deep * brightness[inside], *places)
        ]
        sums += [np.bincount(own, one * other, count) for one in places for other in places]
        peaks = _greatest(own, count, np.stack([deep, height[inside]], 1))
        cuts, passes = [], []
        for axis in axes:
            low, high = ((slice(None),) * axis + (side,) for side in (np.s_[:-1], np.s_[1:]))
            on = np.nonzero((labels[low] != labels[high]) & inside[low] & inside[high])
            cuts.append([labels[low][on] - 1, labels[high][on] - 1])
            passes.append([np.minimum(one[low][on], one[high][on]) for one in (depth, height)])
        once = _once(np.hstack(cuts), np.hstack(passes).T, count)
        return cls(np.stack(sums, 1), peaks, *once, steps[axes])

    def evidence(self, usual: float) -> np.ndarray:
        """For each cut. It stays if this is 1 or more. `usual` is an object's size in pixels."""
        one, other = self.sums[self.cuts]
        depth, height = np.log(self.peaks[self.cuts].min(axis=0) / self.passes).T
        neck = np.maximum(depth - ROUGHNESS / self.passes[:, 0], 0)
        balls = ball(len(self.steps)) * self.peaks[:, 0] ** len(self.steps) / self.steps.prod()
        neck *= np.minimum(LONG * (balls / self.sums[:, 0])[self.cuts].max(axis=0), 1) ** 2
        first, second = one[:, 2] / one[:, 1], other[:, 2] / other[:, 1]
        contrast = np.abs(first - second) / (first + second)
        smaller, both = np.minimum(one[:, 0], other[:, 0]), one[:, 0] + other[:, 0]
        gain = (self._room(one + other) - self._room(one) - self._room(other)) / smaller
        seen = NECK * neck + DIP * (height - depth) + CONTRAST * contrast
        shape = np.exp(ELLIPSES * np.clip(gain, -0.5, MOST_GAIN))
        size = np.minimum(smaller / usual, 1) ** SMALL * np.minimum(both / usual, PAIR)
        return seen * shape * size

    def joined(self, usual: float) -> np.ndarray:
        """The object, from 0, that each piece ends in.

        In each round, two pieces join if their cut is the weakest of both. No order among distant
        cuts is needed, so the outcome is local.
        """
        pieces, ends = self, np.arange(len(self.sums))
        while (weak := np.flatnonzero((evidence := pieces.evidence(usual)) < 1)).size:
            cuts = pieces.cuts[:, weak[np.argsort(evidence[weak], kind="stable")]]
            rank, weakest = np.arange(len(weak)), np.full(len(pieces.sums), len(weak))
            for side in cuts:
                np.minimum.at(weakest, side, rank)
            kept, lost = cuts[:, (weakest[cuts] == rank).all(axis=0)]
            into = np.arange(len(pieces.sums))
            into[lost] = kept
            into = np.unique(into, return_inverse=True)[1]
            pieces, ends = pieces._grouped(into), into[ends]
        return ends

    def _grouped(self, into: np.ndarray) -> "Pieces":
        sums = sparse.csr_array((np.ones(len(into)), (into, np.arange(len(into))))) @ self.sums
        cuts = _once(into[self.cuts], self.passes, len(sums))
        return Pieces(sums, _greatest(into, len(sums), self.peaks), *cuts, self.steps)

    def _room(self, sums: np.ndarray) -> np.ndarray:
        """The pixels in the solid ellipse or ellipsoid that has a piece's covariance."""
        n, means = len(self.steps), sums[:, 3:] / sums[:, :1]
        spread = means[:, n:].reshape(-1, n, n) - means[:, :n, None] * means[:, None, :n]
        spread += np.diag(self.steps**2 / 12)
        return ball(n) * np.sqrt(np.linalg.det((n + 2) * spread)) / self.steps.prod()


def _greatest(groups: np.ndarray, count: int, values: np.ndarray) -> np.ndarray:
    greatest = np.zeros((values.shape[1], count), values.dtype)
    for column, own in zip(greatest, values.T, strict=True):
        np.maximum.at(column, groups, own)
    return greatest.T


def _once(cuts: np.ndarray, passes: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Each pair of different pieces once, with its highest pass."""
    real = cuts[0] != cuts[1]
    low, high = np.sort(cuts[:, real], axis=0).astype(np.int64)
    pairs, index = np.unique(low * count + high, return_inverse=True)
    return np.stack(np.divmod(pairs, count)), _greatest(index, len(pairs), passes[real])

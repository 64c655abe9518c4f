"""Merge the regions of an over-segmented mask, on their region adjacency graph."""

from dataclasses import dataclass
from math import gamma, pi
from typing import Self

import numpy as np
from scipy import sparse

from .parameters import SplitParameters


def unit_ball_volume(dimensions: int) -> float:
    """The length, area or volume within a distance of 1."""
    return pi ** (dimensions / 2) / gamma(dimensions / 2 + 1)


@dataclass(frozen=True, eq=False)
class RegionGraph:
    """RegionGraph of a mask, and the cuts between them.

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
        region, deep, at = labels[inside] - 1, depth[inside], np.nonzero(inside)
        places = [at[axis] * steps[axis] for axis in axes]
        sums = [
            np.bincount(region, w, count) for w in (None, deep, deep * brightness[inside], *places)
        ]
        sums += [np.bincount(region, u * v, count) for u in places for v in places]
        peaks = _greatest(region, count, np.stack([deep, height[inside]], 1))
        cuts, passes = [], []
        for axis in axes:
            low, high = ((slice(None),) * axis + (side,) for side in (np.s_[:-1], np.s_[1:]))
            on = np.nonzero((labels[low] != labels[high]) & inside[low] & inside[high])
            cuts.append([labels[low][on] - 1, labels[high][on] - 1])
            passes.append(
                [np.minimum(field[low][on], field[high][on]) for field in (depth, height)]
            )
        once = _once(np.hstack(cuts), np.hstack(passes).T, count)
        return cls(np.stack(sums, 1), peaks, *once, steps[axes])

    def scores(self, typical_size: float, parameters: SplitParameters) -> np.ndarray:
        """For each cut. It stays if this is 1 or more. `typical_size` is in pixels."""
        left, right = self.sums[self.cuts]
        depth, height = np.log(self.peaks[self.cuts].min(axis=0) / self.passes).T
        neck = np.maximum(depth - parameters.roughness / self.passes[:, 0], 0)
        balls = (
            unit_ball_volume(len(self.steps))
            * self.peaks[:, 0] ** len(self.steps)
            / self.steps.prod()
        )
        neck *= (
            np.minimum(
                parameters.max_elongation * (balls / self.sums[:, 0])[self.cuts].max(axis=0), 1
            )
            ** 2
        )
        first, second = left[:, 2] / left[:, 1], right[:, 2] / right[:, 1]
        contrast = np.abs(first - second) / (first + second)
        smaller, both = np.minimum(left[:, 0], right[:, 0]), left[:, 0] + right[:, 0]
        gain = (self._room(left + right) - self._room(left) - self._room(right)) / smaller
        seen = (
            parameters.neck_weight * neck
            + parameters.dip_weight * (height - depth)
            + parameters.contrast_weight * contrast
        )
        shape = np.exp(parameters.ellipse_weight * np.clip(gain, -0.5, parameters.max_ellipse_gain))
        size = np.minimum(smaller / typical_size, 1) ** parameters.size_exponent * np.minimum(
            both / typical_size, parameters.max_pair_size
        )
        return seen * shape * size

    def merge(self, typical_size: float, parameters: SplitParameters) -> np.ndarray:
        """The object, from 0, that each piece ends in.

        In each round, two pieces join if their cut is the weakest of both. No order among distant
        cuts is needed, so the outcome is local.
        """
        pieces, ends = self, np.arange(len(self.sums))
        while (
            weak := np.flatnonzero((scores := pieces.scores(typical_size, parameters)) < 1)
        ).size:
            cuts = pieces.cuts[:, weak[np.argsort(scores[weak], kind="stable")]]
            rank, weakest = np.arange(len(weak)), np.full(len(pieces.sums), len(weak))
            for side in cuts:
                np.minimum.at(weakest, side, rank)
            kept, lost = cuts[:, (weakest[cuts] == rank).all(axis=0)]
            into = np.arange(len(pieces.sums))
            into[lost] = kept
            into = np.unique(into, return_inverse=True)[1]
            pieces, ends = pieces._grouped(into), into[ends]
        return ends

    def _grouped(self, into: np.ndarray) -> "RegionGraph":
        sums = sparse.csr_array((np.ones(len(into)), (into, np.arange(len(into))))) @ self.sums
        cuts = _once(into[self.cuts], self.passes, len(sums))
        return RegionGraph(sums, _greatest(into, len(sums), self.peaks), *cuts, self.steps)

    def _room(self, sums: np.ndarray) -> np.ndarray:
        """The pixels in the solid ellipse or ellipsoid that has a piece's covariance."""
        n, means = len(self.steps), sums[:, 3:] / sums[:, :1]
        spread = means[:, n:].reshape(-1, n, n) - means[:, :n, None] * means[:, None, :n]
        spread += np.diag(self.steps**2 / 12)
        return unit_ball_volume(n) * np.sqrt(np.linalg.det((n + 2) * spread)) / self.steps.prod()


def _greatest(groups: np.ndarray, count: int, values: np.ndarray) -> np.ndarray:
    greatest = np.zeros((values.shape[1], count), values.dtype)
    for column, source in zip(greatest, values.T, strict=True):
        np.maximum.at(column, groups, source)
    return greatest.T


def _once(cuts: np.ndarray, passes: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Each pair of different pieces once, with its highest pass."""
    real = cuts[0] != cuts[1]
    low, high = np.sort(cuts[:, real], axis=0).astype(np.int64)
    pairs, index = np.unique(low * count + high, return_inverse=True)
    return np.stack(np.divmod(pairs, count)), _greatest(index, len(pairs), passes[real])

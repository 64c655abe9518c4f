"""Weighted samples, and what their values reveal of how they were recorded."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from ..data.fields import NotNegative, Value

RELATIVE_FLOOR = 1e-4
"""No class is narrower than this share of the samples' own deviation."""


@dataclass(frozen=True)
class Clipping:
    """The ends of a detector's range: a sample at `high` means "`high` or more".

    `step` is the distance between recorded values. An end is None where nothing piles up.
    """

    low: Value | None = None
    high: Value | None = None
    step: NotNegative = 0.0


@dataclass(frozen=True, eq=False)
class Samples:
    """Samples `x` (D, N) in float64 with positive `weights` (N,).

    `steps` is each channel's quantisation step. A single channel is sorted and has no repeats.
    """

    x: np.ndarray
    weights: np.ndarray
    steps: np.ndarray

    @classmethod
    def of(cls, x: np.ndarray, weights: np.ndarray | None = None) -> Self:
        if weights is not None:
            x, weights = x[:, weights > 0], weights[weights > 0]
        if len(x) == 1:
            if weights is None:
                values, weights = np.unique(x[0], return_counts=True)
            else:
                values, index = np.unique(x[0], return_inverse=True)
                weights = np.bincount(index, weights)
            x = values[None]
        x = np.ascontiguousarray(x, float)
        weights = np.ones(x.shape[1]) if weights is None else weights.astype(float)
        return cls(x, weights, np.array([_least_gap(channel) for channel in x]))

    def unmerged(self, x: np.ndarray) -> Self:
        """The same samples one by one, for steps in which equal values may differ in class."""
        return replace(self, x=np.ascontiguousarray(x, float), weights=np.ones(x.shape[1]))

    def __len__(self) -> int:
        return len(self.weights)

    @cached_property
    def deviations(self) -> np.ndarray:
        centred = self.x - np.average(self.x, axis=1, weights=self.weights)[:, None]
        return np.sqrt(np.average(centred**2, axis=1, weights=self.weights))

    def floor(self, components: int) -> np.ndarray:
        """The least variance along each channel.

        At step²/2π a component's density times the step cannot pass 1, so nothing is gained by
        collapsing onto one value. With a component for each value, that collapse is the answer.
        """
        steps = self.steps if distinct(self.x, components + 1) > components else self.steps / 32
        floor = np.maximum(steps**2 / (2 * np.pi), (RELATIVE_FLOOR * self.deviations) ** 2)
        return np.where(floor > 0, floor, floor.max() or 1.0)

    def clipping(self, positive: bool) -> Clipping:
        """Where one channel's samples pile up at an end. In a positive family 0 always counts."""
        if len(self.x) > 1:
            return Clipping()
        values, step = self.x[0], float(self.steps[0])
        low = float(values[0]) if self._piles_up(values, self.weights) else None
        high = float(values[-1]) if self._piles_up(values[::-1], self.weights[::-1]) else None
        if positive and low is None and values[0] == 0:
            low = 0.0
        return Clipping(low, high, step)

    def drawn(self, size: int, rng: np.random.Generator) -> Self:
        """At most `size` of the samples, at random."""
        if len(self) <= size:
            return self
        drawn = np.sort(rng.choice(len(self), size, replace=False))
        x = np.ascontiguousarray(self.x[:, drawn])
        return replace(self, x=x, weights=self.weights[drawn] * len(self) / size)

    def binned(self, size: int) -> Self:
        """One channel as a histogram of about `size` bins, each at its samples' mean."""
        if len(self) <= size:
            return self
        starts = self.bin_starts(size)
        weights = np.add.reduceat(self.weights, starts)
        values = np.add.reduceat(self.weights * self.x[0], starts) / weights
        values[[0, -1]] = self.x[0, [0, -1]]
        return replace(self, x=values[None], weights=weights)

    def bin_starts(self, size: int) -> np.ndarray:
        """Where about `size` bins of one channel begin, narrow both in the crowd and in the tails.

        The two end values, which may be clipped, have bins of their own.
        """
        if len(self) <= size:
            return np.arange(len(self))
        values, shares = self.x[0], np.linspace(0, 1, size // 2, endpoint=False)
        by_value = np.searchsorted(values, values[0] + shares * np.ptp(values))
        by_weight = np.searchsorted(np.cumsum(self.weights), shares * self.weights.sum())
        return np.unique(np.concatenate([by_value, by_weight, [1, len(self) - 1]]))

    def _piles_up(self, values: np.ndarray, weights: np.ndarray) -> bool:
        """Whether the first value is far commoner than those that follow it without a gap."""
        near = 4
        if len(values) <= 2 * near:
            return False
        follows = abs(values[1] - values[0]) <= max(near * self.steps[0], np.ptp(values) / 50)
        # Counts that fall steeply from the end are the tail of a class that lies beyond it.
        expected = max(weights[1], weights[1 : 1 + near].mean() / 2)
        crowded = weights[0] > 2 * expected + 5 * np.sqrt(expected * min(weights.min(), 1))
        return bool(follows and crowded and weights[0] > 1e-3 * weights.sum())


def distinct(x: np.ndarray, enough: int) -> int:
    """How many different samples (D, N) there are, counted only as far as `enough`."""
    if x.shape[1] > 4096 and distinct(x[:, :: x.shape[1] // 1024], enough) == enough:
        return enough
    count = 0
    while x.size and count < enough:
        x, count = x[:, (x != x[:, :1]).any(axis=0)], count + 1
    return count


def _least_gap(values: np.ndarray) -> float:
    gaps = np.diff(np.unique(values))
    return float(gaps.min()) if gaps.size else 0.0

"""Each class's share of each pixel, under a model with blends.

A pixel's position between two classes is the posterior mean of its component's. Its neighbours say
which components are likely there: inside a tissue the pure one, and on a border the blends. How
much they say is learnt from the image.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from ..data.block import Block
from ..data.spread import thinned
from ..engine.kernels import Taps, gaussian_taps, reach, smooth
from ..mixture.density import normalise
from .api import Model
from .posteriors import compute_features

NEIGHBOURS = 0.6
"""The width in pixels of the window over which neighbours are averaged: the nearest count most."""
STEPS = 16
"""Their mean position is rounded to this many steps between two classes."""
NODES = 1024
"""Values are rounded to this many steps over the classes' range."""
ROUNDS = 15
RUN = 2**15
"""Pixels at a time: so many stay in the cache."""


@dataclass(frozen=True, eq=False)
class Unmixing:
    """Tables of a pixel's position among the classes, at evenly spread `values`.

    `alone` (values,) goes by the value, and `among` (steps, values) by the neighbours too.
    """

    model: Model
    values: np.ndarray
    alone: np.ndarray
    among: np.ndarray

    @classmethod
    def of(cls, model: Model, sample: Block) -> Self:
        """Learnt by EM from a sample of the image."""
        density, positions = model.density, np.array(model.positions)
        pure = density.components.take(np.unique(model.mixture.ranks, return_index=True)[1])
        margin = 4 * np.sqrt(pure.covariances.max())
        values = np.linspace(pure.means.min() - margin, pure.means.max() + margin, NODES)
        chances = normalise(density.log_densities(values[None]))[0]
        weights = np.tile(density.weights[:, None], int(positions.max()) * STEPS + 1)
        draft = cls(model, values, _means(positions, weights[:, :1], chances)[0], np.empty(0))
        nodes, steps = (thinned(one[sample.valid.ravel()]) for one in draft._places(sample))
        counts = np.zeros((weights.shape[1], NODES))
        np.add.at(counts, (steps, nodes), 1)
        for _ in range(ROUNDS):
            expected = weights * (chances @ (counts / (weights.T @ chances)).T)
            weights = expected + 2 * density.weights[:, None] + 1e-12
        return cls(model, values, draft.alone, _means(positions, weights, chances))

    def halo(self, ratios: np.ndarray) -> np.ndarray:
        return self.model.features.halo(ratios) + reach(_window(ratios))

    def __call__(self, block: Block) -> np.ndarray:
        """float32 shares (K, T, Z, Y, X), which sum to 1 where the block is valid."""
        shares = np.zeros((len(self.model.classes), *block.valid.shape), np.float32)
        levels = list(zip(*np.unique(self.model.mixture.ranks, return_index=True), strict=True))
        nodes, steps = self._places(block)
        flat, valid = shares.reshape(len(shares), -1), block.valid.ravel()
        for run in _runs(valid.size):
            position = self.among.take(steps[run] * np.intp(NODES) + nodes[run])
            for rank, first in levels:
                share = np.maximum(1 - np.abs(position - int(rank)), 0)
                flat[self.model.owners[first], run] += share * valid[run]
        return shares

    def _places(self, block: Block) -> tuple[np.ndarray, np.ndarray]:
        """Each pixel's column and row in the tables, (N,)."""
        first, step = float(self.values[0]), float(self.values[1] - self.values[0])
        values, valid = compute_features(self.model, block).flat[0], block.valid.ravel()
        (nodes, steps), own = np.empty((2, valid.size), np.int16), np.empty(valid.size, np.float32)
        for run in _runs(valid.size):
            nodes[run] = np.rint((values[run] - first) / step).clip(0, NODES - 1)
            own[run] = self.alone.take(nodes[run]) * valid[run]
        window, last = _window(block.ratios), max(self.model.positions)
        centre = np.prod([taps[0] for taps in window])
        sums = [smooth(one.reshape(block.valid.shape), window).ravel() for one in (own, valid)]
        for run in _runs(valid.size):
            total, weight = sums[0][run] - centre * own[run], sums[1][run] - centre * valid[run]
            around = np.where(weight > 1e-3, total / np.maximum(weight, 1e-3), own[run])
            steps[run] = np.rint(around.clip(0, last) * STEPS)
        return nodes, steps


def _runs(size: int) -> Iterator[slice]:
    return (slice(start, start + RUN) for start in range(0, size, RUN))


def _means(positions: np.ndarray, weights: np.ndarray, chances: np.ndarray) -> np.ndarray:
    """The posterior mean position, for each column of `weights` and of `chances`."""
    return ((weights.T * positions) @ chances / (weights.T @ chances)).astype(np.float32)


def _window(ratios: np.ndarray) -> Taps:
    return gaussian_taps(NEIGHBOURS * ratios)

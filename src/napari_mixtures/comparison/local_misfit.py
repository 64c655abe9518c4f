"""Maps of how far the histogram around each pixel is from a model.

A window lies in one or two tissues and not in all, so the model is fitted to it afresh: a single
distribution gets its own parameters there, and a mixture its own weights. What is left is a misfit
of shape.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ..engine.kernels import ONE, smooth
from ..mixture.density import normalise
from ..mixture.em import Problem
from ..mixture.goodness import bin_probabilities, quantile_edges
from ..mixture.starts import COARSE_BINS, incremental_fits

BINS = 30
HALO = (0, 5, 5)
"""The window is 11 x 11, in the plane."""
ROUNDS = 12
"""Of EM on each window's weights."""
RAREST = 1e-12
"""No bin is less likely than this, which keeps float32 finite."""
PLACES = np.linspace(0, 1, 3 * BINS + 1)
SPREADS = np.geomspace(0.012, 1.5, 24)
"""A window's single distribution is the likeliest of a bank, fitted in advance to bands of the
image's values with these centres and deviations in rank."""
RUN = 2**10


@dataclass(frozen=True, eq=False)
class Misfit:
    """`shares` (K, bins) is each distribution's probability of the bins between the `edges`.

    They are the components of a mixture if `mixed`, and else a bank to choose from.
    """

    edges: np.ndarray
    shares: np.ndarray
    mixed: bool

    @classmethod
    def of(cls, problem: Problem, components: int, seed: int) -> Self:
        edges = quantile_edges(problem.samples, BINS)
        if components > 1:
            *_, density = incremental_fits(problem, components, seed)
        else:
            coarse = problem.samples.binned(COARSE_BINS)
            ranks = (np.cumsum(coarse.weights) - coarse.weights / 2) / coarse.weights.sum()
            offsets = (ranks - PLACES[:, None]) / SPREADS[:, None, None]
            bands = np.log(coarse.weights) - 0.5 * offsets.reshape(-1, len(ranks)) ** 2
            density = problem.with_samples(coarse).fit_responsibilities(
                normalise(bands.T)[0].T, rounds=5
            )
        shares = np.maximum(bin_probabilities(density.components.cdf(edges)), RAREST)
        return cls(edges, shares.astype(np.float32), components > 1)

    def maps(self, values: np.ndarray, valid: np.ndarray) -> np.ndarray:
        """KL in nats and KS, (2, T, Z, Y, X), and 0 where not `valid`."""
        members = np.equal.outer(
            np.arange(len(self.edges) + 1), np.searchsorted(self.edges, values)
        )
        side = np.ones(HALO[-1] + 1, np.float32)
        counts = smooth(members & valid, (ONE, side, side))[:, valid]
        seen = counts / counts.sum(axis=0)
        expected = self._reweighted(seen) if self.mixed else self._likeliest(counts)
        kl, ks, ahead = np.zeros((3, seen.shape[1]), np.float32)
        for own, model in zip(seen, expected, strict=True):
            kl += own * np.log(np.maximum(own, RAREST) / model)
            ahead += own - model
            np.maximum(ks, np.abs(ahead), out=ks)
        maps = np.zeros((2, *valid.shape), np.float32)
        maps[:, valid] = np.maximum(kl, 0), np.minimum(ks, 1)
        return maps

    def _reweighted(self, seen: np.ndarray) -> np.ndarray:
        seen = np.ascontiguousarray(seen)
        weights = np.ones((len(self.shares), seen.shape[1]), np.float32)
        expected = _product(self.shares.T, weights)
        for _ in range(ROUNDS):
            weights *= _product(self.shares, seen / expected)
            expected = _product(self.shares.T, np.maximum(weights, RAREST, out=weights))
        return expected

    def _likeliest(self, counts: np.ndarray) -> np.ndarray:
        # Whole numbers this small add up exactly, in whichever order the library takes them.
        logs = np.rint(1024 * np.log(self.shares.T))
        runs = np.array_split(counts.T, counts.shape[1] // RUN + 1)
        return self.shares[np.concatenate([(run @ logs).argmax(axis=1) for run in runs])].T


def _product(matrix: np.ndarray, planes: np.ndarray) -> np.ndarray:
    """`matrix @ planes`, summed in one order, so that a pixel gets the same bits in any block."""
    out = np.zeros((len(matrix), planes.shape[1]), np.float32)
    for total, row in zip(out, matrix, strict=True):
        for factor, plane in zip(row, planes, strict=True):
            total += factor * plane
    return out

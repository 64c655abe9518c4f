"""Maps of how far the histogram around each pixel is from a mixture.

A window lies in one or two tissues and not in all, so it is given its own mixing weights. What is
left is the misfit of the components' shapes.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ..mixture.density import Density
from ..mixture.goodness import bin_shares, even_edges
from ..mixture.samples import Samples
from .kernels import box_taps, local_mean

BINS = 30
HALO = (0, 5, 5)
"""The window is 11 x 11, in the plane."""
ROUNDS = 12
"""Of EM on each window's weights."""
RAREST = 1e-12
"""No bin is less likely than this, which keeps float32 finite."""


@dataclass(frozen=True, eq=False)
class Misfit:
    """`shares` (K, bins) is each component's probability of the bins between the `edges`."""

    edges: np.ndarray
    shares: np.ndarray

    @classmethod
    def of(cls, samples: Samples, density: Density) -> Self:
        edges = even_edges(samples, BINS)
        shares = np.maximum(bin_shares(density.components.cdf(edges)), RAREST)
        return cls(edges, shares.astype(np.float32))

    def maps(self, values: np.ndarray, valid: np.ndarray) -> np.ndarray:
        """KL in nats and KS, (2, T, Z, Y, X), and 0 where not `valid`."""
        bins = np.searchsorted(self.edges, values)
        members = np.equal.outer(np.arange(len(self.edges) + 1), bins)
        seen = local_mean(members, valid, box_taps(HALO)).reshape(len(members), -1)
        weights = np.ones((len(self.shares), seen.shape[1]), np.float32)
        expected = _product(self.shares.T, weights)
        for _ in range(ROUNDS if len(weights) > 1 else 0):
            weights *= _product(self.shares, seen / expected)
            expected = _product(self.shares.T, np.maximum(weights, RAREST, out=weights))
        kl, ks, ahead = np.zeros((3, seen.shape[1]), np.float32)
        for own, model in zip(seen, expected, strict=True):
            kl += own * np.log(np.maximum(own, RAREST) / model)
            ahead += own - model
            np.maximum(ks, np.abs(ahead), out=ks)
        return np.stack([np.maximum(kl, 0), np.minimum(ks, 1)]).reshape(2, *valid.shape) * valid


def _product(matrix: np.ndarray, planes: np.ndarray) -> np.ndarray:
    """`matrix @ planes`, summed in one order, so that a pixel gets the same bits in any block."""
    out = np.zeros((len(matrix), planes.shape[1]), np.float32)
    for total, row in zip(out, matrix, strict=True):
        for factor, plane in zip(row, planes, strict=True):
            total += factor * plane
    return out

"""Local goodness of fit: how far the histogram around each pixel is from a model.

A window holds only some of the image's tissues, so the model is refitted to each window. A single
distribution gets new parameters, and a mixture gets new weights. The misfit that remains is one of
shape.

References
----------
.. [1] Vegas-Sánchez-Ferrero, Martín-Fernández and Sanches (2014). A Gamma mixture model for IVUS
       imaging. It gives the window's size and the number of bins.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ..engine.kernels import IDENTITY_TAPS, smooth
from ..mixture.density import normalise
from ..mixture.em import Problem
from ..mixture.goodness import bin_probabilities, quantile_edges
from ..mixture.starts import COARSE_BINS, incremental_fits

BINS = 30
"""In a window's histogram. Each holds an equal share of the whole image."""
HALO = (0, 5, 5)
"""In pixels along z, y and x: the radius of the 11 x 11 window."""
EM_ITERATIONS = 12
"""EM iterations for each window's weights."""
MIN_PROBABILITY = 1e-12
"""No bin is less likely than this, which keeps float32 finite."""
BANK_CENTRES = np.linspace(0, 1, 3 * BINS + 1)
"""A single distribution is chosen from a bank that is fitted in advance, to Gaussian-weighted
ranges of the image's values. These are the ranges' centres, as quantiles.
"""
BANK_WIDTHS = np.geomspace(0.012, 1.5, 24)
"""The standard deviations of the bank's ranges, as quantiles."""
BATCH_PIXELS = 2**10
"""This many pixels are compared with the bank at a time, which bounds the memory."""


@dataclass(frozen=True, eq=False)
class BinnedModel:
    """K distributions, binned so that a window's histogram can be compared with them.

    Attributes
    ----------
    edges : ndarray of shape (bins - 1,)
        The boundaries between the bins, in the image's units.
    shares : float32 ndarray of shape (K, bins)
        Each distribution's probability of each bin.
    mixed : bool
        Whether they are the components of one mixture, or a bank of alternatives.
    """

    edges: np.ndarray
    shares: np.ndarray
    mixed: bool

    @classmethod
    def of(cls, problem: Problem, components: int, seed: int) -> Self:
        """Fit a mixture of this many `components` to a problem's samples, or a bank if it is 1."""
        edges = quantile_edges(problem.samples, BINS)
        if components > 1:
            *_, density = incremental_fits(problem, components, seed)
        else:
            coarse = problem.samples.binned(COARSE_BINS)
            ranks = (np.cumsum(coarse.weights) - coarse.weights / 2) / coarse.weights.sum()
            offsets = (ranks - BANK_CENTRES[:, None]) / BANK_WIDTHS[:, None, None]
            bands = np.log(coarse.weights) - 0.5 * offsets.reshape(-1, len(ranks)) ** 2
            density = problem.with_samples(coarse).fit_responsibilities(
                normalise(bands.T)[0].T, rounds=5
            )
        shares = np.maximum(bin_probabilities(density.components.cdf(edges)), MIN_PROBABILITY)
        return cls(edges, shares.astype(np.float32), components > 1)

    def maps(self, values: np.ndarray, valid: np.ndarray) -> np.ndarray:
        """The Kullback-Leibler divergence in nats and the Kolmogorov-Smirnov distance.

        `values` and `valid` are (T, Z, Y, X). The result is (2, T, Z, Y, X), and 0 where not valid.
        """
        members = np.equal.outer(
            np.arange(len(self.edges) + 1), np.searchsorted(self.edges, values)
        )
        side = np.ones(HALO[-1] + 1, np.float32)
        counts = smooth(members & valid, (IDENTITY_TAPS, side, side))[:, valid]
        histograms = counts / counts.sum(axis=0)
        expected = self._reweighted(histograms) if self.mixed else self._likeliest(counts)
        kl, ks, cdf_gap = np.zeros((3, histograms.shape[1]), np.float32)
        for observed, model in zip(histograms, expected, strict=True):
            kl += observed * np.log(np.maximum(observed, MIN_PROBABILITY) / model)
            cdf_gap += observed - model
            np.maximum(ks, np.abs(cdf_gap), out=ks)
        maps = np.zeros((2, *valid.shape), np.float32)
        maps[:, valid] = np.maximum(kl, 0), np.minimum(ks, 1)
        return maps

    def _reweighted(self, histograms: np.ndarray) -> np.ndarray:
        """The mixture's probabilities (bins, N), with weights fitted to each of N histograms."""
        histograms = np.ascontiguousarray(histograms)
        weights = np.ones((len(self.shares), histograms.shape[1]), np.float32)
        expected = _product(self.shares.T, weights)
        for _ in range(EM_ITERATIONS):
            weights *= _product(self.shares, histograms / expected)
            expected = _product(self.shares.T, np.maximum(weights, MIN_PROBABILITY, out=weights))
        return expected

    def _likeliest(self, counts: np.ndarray) -> np.ndarray:
        """The probabilities (bins, N) of the bank's likeliest member for each of N windows."""
        # Whole numbers this small add up exactly, in whichever order the library takes them.
        logs = np.rint(1024 * np.log(self.shares.T))
        runs = np.array_split(counts.T, counts.shape[1] // BATCH_PIXELS + 1)
        return self.shares[np.concatenate([(run @ logs).argmax(axis=1) for run in runs])].T


def _product(matrix: np.ndarray, planes: np.ndarray) -> np.ndarray:
    """`matrix @ planes`, summed in one order, so that a pixel gets the same bits in any block."""
    out = np.zeros((len(matrix), planes.shape[1]), np.float32)
    for total, row in zip(out, matrix, strict=True):
        for factor, plane in zip(row, planes, strict=True):
            total += factor * plane
    return out

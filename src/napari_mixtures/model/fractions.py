"""Partial-volume estimation: the fraction of each pixel that each class occupies.

The pure classes have positions 0, 1, 2 and so on in order of the first channel's brightness,
and a mixed component has a fractional position. A pixel's position is estimated as its posterior
mean, and converted to fractions by linear interpolation. The components' prior depends on the mean
position of the pixel's neighbours, so mixed components are likely only at borders. That prior is
learnt from the image by EM.

References
----------
.. [1] Santago and Gage (1993). Quantification of MR brain images by mixture density and partial
   volume modeling.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ..data.block import Block
from ..data.spread import thinned
from ..engine.kernels import Taps, gaussian_taps, smooth, window_radii
from ..mixture.density import normalise
from .api import Model
from .posteriors import compute_features

CHUNK_PIXELS = 2**15
"""Pixels are processed in chunks of this many, which fit in the processor's cache."""


@dataclass(frozen=True)
class UnmixingTuning:
    """Empirical values of partial-volume estimation."""

    neighbour_sigma: float = 0.6
    """Standard deviation of the Gaussian that averages the neighbours' positions, in pixels."""
    position_bins: int = 16
    """The number of bins of that average between two consecutive classes."""
    value_bins: int = 1024
    """The number of bins of the pixel value over the range of all classes."""
    iterations: int = 15
    """The number of EM iterations."""


TUNING = UnmixingTuning()


@dataclass(frozen=True, eq=False)
class Unmixing:
    """Lookup tables from a pixel's value and neighbours to its position among the classes.

    Attributes
    ----------
    model : Model
        A model with `positions`.
    values : ndarray, shape (V,)
        The evenly spaced values of the first channel at which the tables are given.
    by_value : ndarray, shape (V,)
        The posterior mean position, given only the pixel's value.
    by_neighbours : ndarray, shape (bins, V)
        The same, given also the binned mean position of its neighbours.
    """

    model: Model
    values: np.ndarray
    by_value: np.ndarray
    by_neighbours: np.ndarray

    @classmethod
    def of(cls, model: Model, sample: Block) -> Self:
        """Learn the tables from a `sample` of the image, by EM."""
        density = replace(model.density, components=model.density.components.marginal([0]))
        positions = np.array(model.positions)
        pure = density.components.take(np.unique(model.mixture.ranks, return_index=True)[1])
        margin = 4 * np.sqrt(pure.covariances.max())
        values = np.linspace(
            pure.means.min() - margin, pure.means.max() + margin, TUNING.value_bins
        )
        likelihoods = normalise(density.log_densities(values[None]))[0]
        weights = np.tile(density.weights[:, None], int(positions.max()) * TUNING.position_bins + 1)
        draft = cls(
            model, values, _mean_positions(positions, weights[:, :1], likelihoods)[0], np.empty(0)
        )
        columns, rows = (
            thinned(indices[sample.valid.ravel()]) for indices in draft._table_indices(sample)
        )
        counts = np.zeros((weights.shape[1], TUNING.value_bins))
        np.add.at(counts, (rows, columns), 1)
        for _ in range(TUNING.iterations):
            expected = weights * (likelihoods @ (counts / (weights.T @ likelihoods)).T)
            weights = expected + 2 * density.weights[:, None] + 1e-12
        return cls(model, values, draft.by_value, _mean_positions(positions, weights, likelihoods))

    def halo(self, ratios: np.ndarray) -> np.ndarray:
        """Return the reach (3,) of the estimate, in pixels along z, y and x."""
        return self.model.features.halo(ratios) + window_radii(_window(ratios))

    def __call__(self, block: Block) -> np.ndarray:
        """Return float32 fractions (K, T, Z, Y, X), which sum to 1 at each valid pixel."""
        shares = np.zeros((len(self.model.classes), *block.valid.shape), np.float32)
        levels = list(zip(*np.unique(self.model.mixture.ranks, return_index=True), strict=True))
        columns, rows = self._table_indices(block)
        flat, valid = shares.reshape(len(shares), -1), block.valid.ravel()
        for chunk in _chunks(valid.size):
            position = self.by_neighbours.take(
                rows[chunk] * np.intp(TUNING.value_bins) + columns[chunk]
            )
            for rank, first in levels:
                share = np.maximum(1 - np.abs(position - int(rank)), 0)
                flat[self.model.owners[first], chunk] += share * valid[chunk]
        return shares

    def _table_indices(self, block: Block) -> tuple[np.ndarray, np.ndarray]:
        """Return each pixel's column and row in `by_neighbours`, both of shape (N,)."""
        values, valid = compute_features(self.model, block).flat, block.valid.ravel()
        (columns, rows), positions = (
            np.empty((2, valid.size), np.int16),
            np.empty(valid.size, np.float32),
        )
        for chunk in _chunks(valid.size):
            columns[chunk] = self._columns(values[:, chunk]).clip(0, TUNING.value_bins - 1)
            positions[chunk] = self.by_value.take(columns[chunk]) * valid[chunk]
        window, last = _window(block.ratios), max(self.model.positions)
        centre = np.prod([taps[0] for taps in window])
        sums = [
            smooth(array.reshape(block.valid.shape), window).ravel() for array in (positions, valid)
        ]
        for chunk in _chunks(valid.size):
            total, weight = (
                sums[0][chunk] - centre * positions[chunk],
                sums[1][chunk] - centre * valid[chunk],
            )
            neighbour_mean = np.where(
                weight > 1e-3, total / np.maximum(weight, 1e-3), positions[chunk]
            )
            rows[chunk] = np.rint(neighbour_mean.clip(0, last) * TUNING.position_bins)
        return columns, rows

    def _columns(self, x: np.ndarray) -> np.ndarray:
        """Return the tables' columns (N,) for pixels (D, N).

        With several channels, the first one's value is moved by as much as the others change the
        pixel's mean position.
        """
        values, step = x[0], float(self.values[1] - self.values[0])
        if len(x) > 1:
            density, positions = replace(self.model.density, priors=None), self.model.positions
            posteriors = density.posteriors(np.ascontiguousarray(x))
            joint = sum(row * at for row, at in zip(posteriors, positions, strict=True))
            alone = np.interp(values, self.values, self.by_value)
            ranks, firsts = np.unique(self.model.mixture.ranks, return_index=True)
            levels = density.components.means[firsts, 0]
            values = values + np.interp(joint, ranks, levels) - np.interp(alone, ranks, levels)
        return np.rint((values - float(self.values[0])) / step)


def _chunks(size: int) -> Iterator[slice]:
    return (slice(start, start + CHUNK_PIXELS) for start in range(0, size, CHUNK_PIXELS))


def _mean_positions(
    positions: np.ndarray, weights: np.ndarray, likelihoods: np.ndarray
) -> np.ndarray:
    """Return the posterior mean position (bins, V) of J components.

    `positions` is (J,), the priors `weights` are (J, bins), and `likelihoods` is (J, V).
    """
    return ((weights.T * positions) @ likelihoods / (weights.T @ likelihoods)).astype(np.float32)


def _window(ratios: np.ndarray) -> Taps:
    return gaussian_taps(TUNING.neighbour_sigma * ratios)

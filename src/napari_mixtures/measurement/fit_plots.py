"""Data for the histogram and scatter plots of a fit, in the image's units."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from ..data.block import Block
from ..data.spread import thinned
from ..mixture.density import Density
from ..mixture.samples import Samples
from ..model.api import Model
from ..model.posteriors import compute_features

BINS = 64
"""The greatest number of bins in a histogram."""
POINTS = 1500
"""The greatest number of points in a scatter plot."""
REGION_CELLS = 160
"""The side of the grid on which decision regions are drawn."""


@dataclass(frozen=True, eq=False)
class Histogram:
    """A histogram of the sample, with the fitted density of each of K classes.

    Attributes
    ----------
    edges : (B + 1,) ndarray
        In the image's units.
    heights : (B,) ndarray
        The sample's probability density in each bin.
    curves : (K, B) ndarray
        Each class's density in each bin, times its weight.
    """

    edges: np.ndarray
    heights: np.ndarray
    curves: np.ndarray


@dataclass(frozen=True, eq=False)
class Scatter:
    """Two channels' `points` (2, N), and each class's ellipse at two deviations (2, M).

    `regions` (x, y) holds the class index that those two channels alone would give, over `box`:
    the least x and y, then the greatest.
    """

    points: np.ndarray
    ellipses: list[np.ndarray]
    regions: np.ndarray
    box: np.ndarray


def fitted_values(model: Model, sample: Block) -> np.ndarray:
    """Return a subsample (D, N) of the features that were fitted, less the channels' offset."""
    return thinned(compute_features(model, sample).pixels).astype(float)


def quantised_bin_edges(values: np.ndarray) -> np.ndarray:
    """Return bin edges that are a whole number of quantisation steps apart, to avoid aliasing."""
    low, high = np.quantile(values, [0.0005, 0.9995])
    step = float(Samples.of(values[None]).steps[0]) or (high - low) or 1.0
    width = step * max(np.ceil((high - low) / (BINS * step)), 1)
    return low - step / 2 + width * np.arange(np.floor((high - low) / width) + 2)


def histogram(model: Model, values: np.ndarray) -> Histogram:
    """Return the histogram of a one-channel model's `fitted_values` (1, N)."""
    edges = quantised_bin_edges(values[0])
    width = edges[1] - edges[0]
    heights = np.histogram(values[0], edges)[0] / (values.shape[1] * width)
    density = model.density
    cdf = density.components.marginal([0]).cdf(edges)
    if density.clipping.low is not None and density.clipping.low >= edges[0]:
        cdf[:, 0] = 0
    if density.clipping.high is not None and density.clipping.high <= edges[-1]:
        cdf[:, -1] = 1
    curves = (model.mixture.membership * density.weights) @ np.diff(cdf) / width
    return Histogram(edges + model.channels.offset[0], heights, curves)


def scatter(model: Model, values: np.ndarray, pair: tuple[int, int]) -> Scatter:
    """Return the scatter plot of a `pair` of rows of the model's `fitted_values` (D, N)."""
    index = list(pair)
    density = Density(model.density.components.marginal(index), np.exp(model.density.log_priors))
    box = np.quantile(values[index], [0.001, 0.999], axis=1)
    box += np.outer([-0.05, 0.05], np.ptp(box, axis=0))
    grid = np.meshgrid(*(np.linspace(a, b, REGION_CELLS) for a, b in box.T), indexing="ij")
    regions = (model.mixture.membership @ density.posteriors(np.reshape(grid, (2, -1)))).argmax(
        axis=0
    )
    angles = np.linspace(0, 2 * np.pi, 65)
    circle = 2 * np.stack([np.cos(angles), np.sin(angles)])
    offset = model.channels.offset[index]
    shapes = (
        _pooled_moments(density.take(np.flatnonzero(member))) for member in model.mixture.membership
    )
    return Scatter(
        thinned(values[index], POINTS) + offset[:, None],
        [(mean + offset)[:, None] + np.linalg.cholesky(cov) @ circle for mean, cov in shapes],
        regions.reshape(REGION_CELLS, REGION_CELLS),
        box + offset,
    )


def in_proportion(model: Model, examples: Mapping[int, np.ndarray]) -> np.ndarray:
    """Pool each class's painted `examples` (D, N), subsampled in proportion to its weight."""
    painted = [examples[tissue.id] for tissue in model.classes]
    total = min(x.shape[1] / weight for x, weight in zip(painted, model.weights, strict=True))
    counts = np.ceil(total * model.weights).astype(int)
    return np.hstack([thinned(x, count) for x, count in zip(painted, counts, strict=True)])


def _pooled_moments(density: Density) -> tuple[np.ndarray, np.ndarray]:
    """Return the overall mean (D,) and covariance (D, D) of a mixture."""
    shares, components = density.weights / density.weights.sum(), density.components
    mean = shares @ components.means
    deviations = components.means - mean
    return mean, np.tensordot(shares, components.covariances, 1) + (
        deviations.T * shares
    ) @ deviations

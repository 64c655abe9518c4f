"""Estimate haze: light that is added to the background, and varies smoothly over the plane.

A polynomial is fitted to the background's side of the values, by quantile regression [1]_. Its
degree is the one that leaves the background most uniform. A polynomial that follows a large object
overshoots around it, and so is not chosen. Array shapes use C for channels and N for points.

References
----------
.. [1] Koenker and Bassett (1978). Regression quantiles.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.polynomial import legendre

from ...data.spread import GOLDEN
from ...model.exposure import smooth
from ..survey import Survey
from .correction import Haze, unit_coordinates


@dataclass(frozen=True)
class HazeTuning:
    """Empirical values. Changing one changes the labels of saved models."""

    degrees: tuple[int, ...] = (2, 6)
    """Those that are tried, beside 0. The first suits vignetting, and the last uneven haze."""
    quantile: float = 0.25
    """The fraction of the points that lie on the polynomial's background side."""
    spread_quantiles: tuple[float, float] = (0.02, 0.3)
    """The background's spread is the distance between these quantiles of the residuals."""
    min_improvement: float = 0.1
    """A higher degree must lower that spread by this fraction."""
    points: int = 1024
    """The number of pixels to which the polynomial is fitted."""
    min_points: int = 256
    """With fewer valid pixels, no haze is estimated."""
    iterations: int = 8
    """Of iteratively reweighted least squares."""


TUNING = HazeTuning()


def fit_haze(
    surveyed: Survey, used: Sequence[int], dark_background: Sequence[bool]
) -> tuple[Haze, np.ndarray]:
    """Return the haze in all channels, and its standard deviation in each of those `used`.

    `dark_background` says for each of those whether objects are brighter than the background. The
    haze has a median of 0, and is 0 in the other channels.
    """
    sample, side = surveyed.sample, max(TUNING.degrees) + 1
    coefficients = np.zeros((len(sample.values), side, side))
    limits, deviations = np.zeros((len(sample.values), 2)), np.zeros(len(used))
    valid = np.flatnonzero(sample.valid)
    if len(valid) < TUNING.min_points:
        return Haze(coefficients, limits), deviations
    chosen = valid[(np.arange(TUNING.points) * GOLDEN % 1 * len(valid)).astype(int)]
    patch, _, rows, columns = np.unravel_index(chosen, sample.valid.shape)
    corners = np.array([[span.start for span in region[2:]] for region in surveyed.regions])
    y, x = map(
        unit_coordinates, np.add(corners[patch].T, (rows, columns)), surveyed.source.shape[2:]
    )
    basis = legendre.legvander2d(y, x, [side - 1] * 2)
    term_degrees = np.add.outer(np.arange(side), np.arange(side)).ravel()
    values = smooth(sample.with_values(sample.values[list(used)])).flat[:, chosen].astype(float)
    for i, (channel, is_dark) in enumerate(zip(used, dark_background, strict=True)):
        sign = 1 if is_dark else -1
        terms = sign * _flattest_fit(basis, term_degrees, sign * values[i])
        terms[0] -= np.median(basis @ terms)
        heights = basis @ terms
        coefficients[channel] = terms.reshape(side, side)
        limits[channel], deviations[i] = (heights.min(), heights.max()), heights.std()
    return Haze(coefficients, limits), deviations


def _flattest_fit(basis: np.ndarray, term_degrees: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return the coefficients (B,) of a `basis` (N, B) that best level the low `values` (N,)."""

    def spread(terms: np.ndarray) -> float:
        return np.ptp(np.quantile(values - basis @ terms, TUNING.spread_quantiles))

    best = np.zeros(len(term_degrees))
    for degree in TUNING.degrees if values.std() else ():
        terms = np.zeros(len(term_degrees))
        terms[term_degrees <= degree] = _quantile_fit(basis[:, term_degrees <= degree], values)
        if spread(terms) < (1 - TUNING.min_improvement) * spread(best):
            best = terms
    return best


def _quantile_fit(basis: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return the coefficients (B,) of a `basis` (N, B) that minimise the pinball loss."""
    weights, floor, centred = np.ones(len(values)), 0.01 * values.std(), values - np.median(values)
    for _ in range(TUNING.iterations):
        weighted = basis.T * weights
        ridge = 1e-6 * weights.sum() * np.eye(basis.shape[1])  # A mask may leave terms undecided.
        terms = np.linalg.solve(weighted @ basis + ridge, weighted @ centred)
        residuals = centred - basis @ terms
        slopes = np.where(residuals > 0, TUNING.quantile, 1 - TUNING.quantile)
        weights = slopes / np.maximum(np.abs(residuals), floor)
    return terms

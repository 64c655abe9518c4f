"""Estimate a bias field: the smooth gain under which flat regions of one tissue are most alike.

Two flat points some way apart either are the same tissue, and differ by the field alone, or are
not. Iteratively reweighted least squares fits the log of the field to the differences of their log
intensities: each pair is weighted by how well the current field explains it. The usual method
fits the field to the classes' means, which lets it turn one class into another wherever the anatomy
is symmetric, as a brain's is.

References
----------
.. [1] Van Leemput, Maes, Vandermeulen and Suetens (1999). Automated model-based bias field
   correction of MR images of the brain. IEEE Transactions on Medical Imaging 18(10). It has the
   polynomial model of the log field, and the usual method.
.. [2] Holland and Welsch (1977). Robust regression using iteratively reweighted least-squares.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
from numpy.polynomial import legendre
from scipy.spatial import KDTree

from ...data.block import Block
from ...data.noise import window_sigmas
from ...data.spread import thinned
from ...engine.kernels import gaussian_taps, local_mean
from ...engine.running import in_parallel
from ..variogram import measure_noise
from .correction import BiasField, unit_coordinates


@dataclass(frozen=True)
class BiasFieldTuning:
    """The tuned values of the estimate. The ramps at the end apply only to "auto"."""

    points: int = 1500
    """Flat points that are sampled."""
    pairs: int = 6000
    initial_pixels: int = 2**17
    """Pixels for the initial estimate, after which most images are found to have no field."""
    initial_flat_fraction: float = 0.4
    """The fraction of pixels that count as flat, before any of the field is removed."""
    refined_flat_fraction: float = 0.14
    """The same once the initial estimate is removed."""
    pair_distances: tuple[float, float] = (0.1, 0.5)
    """The range of distances within a pair, where the image's longest side is 2. Near pairs keep a
    steep field from matching two different tissues, and far pairs measure it."""
    tissue_variation: float = 0.01
    """The relative variation of one tissue's intensity from place to place, without noise."""
    bending_penalty: float = 2e-7
    """The weight of the polynomial's roughness, against the mean squared error in the log."""
    coarse_degree: int = 3
    fine_degree: int = 6
    anatomy_deviation: float = 0.025
    """Anatomy alone gives the fine polynomial this much more deviation in the log than the coarse.
    The fine one is shrunk towards the coarse accordingly."""
    min_fine_weight: float = 0.6
    """The limit of that shrinkage."""
    extrapolation: float = 0.06
    """How far the log field may go beyond its range at the flat points."""
    strength: tuple[float, float] = (0.04, 0.06)
    """The standard deviation of the log field, over which its weight ramps from 0 to 1."""
    inlier_gain: tuple[float, float] = (1.3, 1.7)
    """How many times more pairs it explains than no field does, over which it ramps up too."""
    min_initial_gain: float = 1.1
    """An initial estimate with a lower gain is not refined, as its weight would stay near 0."""
    sharpness: tuple[float, float] = (0.55, 0.62)
    """Of the pairs within four tolerances, the fraction within one, over which it ramps up too.
    With less, the field is as likely to be anatomy."""
    decisive_gain: tuple[float, float] = (2.0, 2.5)
    """The gain over which up to 0.1 is added to the sharpness. Anatomy alone gains under 1.5."""
    speckle_grain: tuple[float, float] = (0.6, 0.8)
    """The noise's grain in pixels, over which the weight ramps down. In ultrasound, slow changes
    are usually what is to be mapped."""


TUNING = BiasFieldTuning()


@dataclass(frozen=True, eq=False)
class _PointPairs:
    """Pairs of points in flat regions of an image.

    Attributes
    ----------
    points : ndarray of shape (3, N)
        Their z, y and x, each from -1 to 1.
    extents : ndarray of shape (3,)
        The image's physical extent along each axis, relative to the longest.
    first, second : ndarray of shape (P,)
        The indices of each pair's points.
    log_differences : ndarray of shape (P,)
        The first's log intensity minus the second's.
    tolerance : float
        The standard deviation of that difference within one tissue under no field.
    grain : float
        The noise's largest correlation length, in pixels.
    """

    points: np.ndarray
    extents: np.ndarray
    first: np.ndarray
    second: np.ndarray
    log_differences: np.ndarray
    tolerance: float
    grain: float

    def inlier_fraction(self, field: BiasField | None, tolerance: float | None = None) -> float:
        """The fraction of pairs whose difference this field explains, to within the tolerance."""
        return float(self._weights(self.log_field(field), tolerance or self.tolerance).mean())

    def inlier_gain(self, field: BiasField) -> float:
        """How many times more pairs this field explains than no field does."""
        return self.inlier_fraction(field) / max(self.inlier_fraction(None), 1e-9)

    def log_field(self, field: BiasField | None) -> np.ndarray:
        """The log of a field at the points, (N,). None stands for no field."""
        return np.zeros(self.points.shape[1]) if field is None else np.log(field.at(self.points))

    def fit(self, degree: int, first_tolerance: float, start: BiasField | None = None) -> BiasField:
        """Fit a polynomial of this total degree, as the tolerance narrows from the first."""
        log_field = self.log_field(start)
        degrees = np.ceil(degree * self.extents).astype(int)
        powers = np.array([p for p in product(*map(range, degrees + 1)) if 0 < sum(p) <= degree])
        z, y, x = (legendre.legvander(coordinates, degree).T for coordinates in self.points)
        basis = z[powers[:, 0]] * y[powers[:, 1]] * x[powers[:, 2]]
        design = (basis[:, self.first] - basis[:, self.second]).astype(np.float32)
        bending = np.diag(np.square(powers / self.extents.clip(1e-6)).sum(axis=1) ** 2)
        for tolerance in np.geomspace(first_tolerance, self.tolerance / 3, 14).clip(self.tolerance):
            weights = self._weights(log_field, tolerance)
            weighted = design * (weights / weights.sum()).astype(np.float32)
            normal_matrix = weighted @ design.T + TUNING.bending_penalty * bending
            solution = np.linalg.solve(normal_matrix, weighted @ self.log_differences)
            log_field = solution @ basis
        coefficients = np.zeros(degrees + 1)
        coefficients[tuple(powers.T)] = solution
        coefficients[0, 0, 0] = -log_field.mean()
        log_field -= log_field.mean()
        log_min = float(log_field.min()) - TUNING.extrapolation
        log_max = float(log_field.max()) + TUNING.extrapolation
        return BiasField(coefficients, 0.0, log_min, log_max)

    def _weights(self, log_field: np.ndarray, tolerance: float) -> np.ndarray:
        """Welsch's weight (P,) of each pair's residual under a log field (N,), from 0 to 1."""
        residuals = self.log_differences - log_field[self.first] + log_field[self.second]
        return np.exp(-0.5 * np.minimum(np.square(residuals / tolerance), 40))


def initial_field(
    grey: Block, corners: np.ndarray, shape: Sequence[int], seed: int, only_if_evident: bool
) -> BiasField | None:
    """Make a quick, coarse estimate of the field.

    Parameters
    ----------
    grey : Block
        Patches of one channel, along the t axis.
    corners : ndarray of shape (T, 3)
        The z, y and x in the image of each patch's first pixel.
    shape : sequence of int
        The image's lengths along z, y and x.
    seed : int
    only_if_evident : bool
        Whether to reject a field that is weak, or explains little.

    Returns
    -------
    BiasField or None
        None if the field is rejected, or the pixels are too few or constant.
    """
    if grey.valid.sum() < TUNING.points:
        return None
    low, high = np.quantile(thinned(grey.pixels[0], 2**13), [0.005, 0.995]).tolist()
    if low == high:
        return None
    # The field multiplies from 0, unless the values reach below it or sit on a large offset.
    origin = 0.0 if 0.02 * (high - low) < low < 4 * (high - low) else low - 0.1 * (high - low)
    positive = _heights_above(grey, origin)

    n_patches = max(TUNING.initial_pixels // positive.valid[0].size, 1)
    patches = thinned(np.flatnonzero(positive.valid.any(axis=(1, 2, 3))), n_patches)
    subsample = Block(positive.values[:, patches], positive.valid[patches], positive.ratios)
    pairs = _sample_pairs(subsample, None, corners[patches], shape, seed)
    field = pairs.fit(TUNING.coarse_degree, 0.1)
    is_weak = pairs.log_field(field).std() < 0.85 * TUNING.strength[0]
    if only_if_evident and (is_weak or pairs.inlier_gain(field) < TUNING.min_initial_gain):
        return None
    return replace(field, origin=origin)


def refine_field(
    initial: BiasField,
    grey: Block,
    corners: np.ndarray,
    shape: Sequence[int],
    seed: int,
    only_if_evident: bool,
) -> BiasField | None:
    """Refine the result of `initial_field`, which has the same other parameters.

    With `only_if_evident`, the log field is scaled by the weight of the evidence for it, and the
    result is None if that weight is 0.
    """
    # Under a steep field no point is flat, so points are chosen again with most of it removed.
    pairs = _sample_pairs(_heights_above(grey, initial.origin), initial, corners, shape, seed)
    starts = pairs.fit(TUNING.coarse_degree, 0.1), pairs.fit(TUNING.coarse_degree, 0.05, initial)
    coarse = max(starts, key=pairs.inlier_fraction)
    fine = pairs.fit(TUNING.fine_degree, 0.07, coarse)
    weight = _evidence_weight(pairs, fine) if only_if_evident else 1.0
    if not weight:
        return None
    detail = np.log(fine.at(pairs.points) / coarse.at(pairs.points)).std()
    anatomy = TUNING.anatomy_deviation
    fine_weight = max(1 - (anatomy / max(detail, anatomy)) ** 2, TUNING.min_fine_weight)
    coefficients = fine_weight * fine.coefficients
    coarse_terms = tuple(map(slice, coarse.coefficients.shape))
    coefficients[coarse_terms] += (1 - fine_weight) * coarse.coefficients
    log_min, log_max = weight * fine.log_min, weight * fine.log_max
    return BiasField(weight * coefficients, initial.origin, log_min, log_max)


def _evidence_weight(pairs: _PointPairs, field: BiasField) -> float:
    """From 0 to 1, how clearly the pairs show this field and not anatomy or speckle."""
    gain = pairs.inlier_gain(field)
    sharpness = pairs.inlier_fraction(field) / pairs.inlier_fraction(field, 4 * pairs.tolerance)
    sharpness += float(np.interp(gain, TUNING.decisive_gain, (0, 0.1)))
    return float(
        np.interp(pairs.log_field(field).std(), TUNING.strength, (0, 1))
        * np.interp(gain, TUNING.inlier_gain, (0, 1))
        * np.interp(sharpness, TUNING.sharpness, (0, 1))
        * np.interp(pairs.grain, TUNING.speckle_grain, (1, 0))
    )


def _heights_above(grey: Block, origin: float) -> Block:
    """Subtract the origin, and floor the result at a positive value so that it has a log."""
    low = max(float(np.quantile(thinned(grey.pixels[0], 2**13), 0.005)) - origin, 1e-20)
    return grey.with_values(np.maximum(grey.values - origin, low / 2, dtype=np.float32))


def _sample_pairs(
    block: Block, known: BiasField | None, corners: np.ndarray, shape: Sequence[int], seed: int
) -> _PointPairs:
    """Draw pairs of the points that are flattest once a `known` field is divided out."""
    corrected = block
    if known is not None:
        fields = known.over_patches(corners, block.valid.shape[1:], shape)
        corrected = block.with_values(block.values / fields)
    noise = measure_noise(corrected)
    width = np.hypot(0.8, noise.smoothing_sigma(block.ratios))
    narrow, wide = (
        gaussian_taps(window_sigmas(k * width, noise.grain, block.ratios)) for k in (1, 1.5)
    )
    logs = np.log(local_mean(corrected.values[0], block.valid, narrow).clip(corrected.values.min()))
    logs -= logs[block.valid].mean()
    flat_fraction = TUNING.initial_flat_fraction if known is None else TUNING.refined_flat_fraction
    indices = thinned(np.flatnonzero(block.valid), int(TUNING.points / flat_fraction))
    moments = in_parallel(lambda x: local_mean(x, block.valid, wide).take(indices), [logs, logs**2])
    local_variance = moments[1] - moments[0] ** 2
    is_flat = local_variance <= np.quantile(local_variance, flat_fraction)
    patch, *offsets = np.unravel_index(indices[is_flat], block.valid.shape)
    points = np.array(
        [unit_coordinates(corners[patch, axis] + offsets[axis], shape[axis]) for axis in range(3)]
    )
    values = logs.ravel()[indices[is_flat]] + (0 if known is None else np.log(known.at(points)))

    extents = np.divide(shape, block.ratios, out=np.zeros(3), where=block.ratios > 0)
    extents /= extents.max()
    positions = points.T * extents
    rng = np.random.default_rng(seed)
    first = rng.integers(len(positions), size=TUNING.pairs)
    distances = np.geomspace(*TUNING.pair_distances, TUNING.pairs)[:, None]
    displacements = rng.normal(size=(TUNING.pairs, 3)) * distances * extents
    second = KDTree(positions).query(positions[first] + displacements)[1]
    variance = TUNING.tissue_variation**2 + max(np.median(local_variance[is_flat]), 0)
    differences = values[first] - values[second]
    tolerance = float(np.sqrt(variance))
    return _PointPairs(points, extents, first, second, differences, tolerance, max(noise.grain))

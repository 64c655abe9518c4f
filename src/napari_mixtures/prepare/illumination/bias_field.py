"""Finding uneven illumination: the smooth field under which flat tissue looks most alike.

Two flat places some way apart are either the same tissue, and differ by the field alone, or are
not. EM fits that mixture to the differences of their logs: the E-step weighs each pair by how well
the field explains it, and the M-step is least squares. Fitting the field to the classes' means
instead lets it turn one class into another wherever anatomy is symmetric, as a brain's is.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
from numpy.polynomial import legendre
from scipy.spatial import KDTree

from ...data.block import Block
from ...data.noise import widths
from ...data.spread import thinned
from ...engine.kernels import gaussian_taps, local_mean
from ..variogram import measure_noise
from .correction import BiasField, scaled

POINTS, PAIRS = 1500, 6000
FLATTEST = (0.4, 0.14)
"""The share of places that count as flat, before and after most of the field is taken out."""
APART = (0.1, 0.5)
"""How far apart a pair's places are, where the image's longest side is 2. Near ones keep a steep
field from passing one tissue off as another, and far ones measure it."""
SAME = 0.01
"""Without noise, one tissue's brightness still differs by this share from place to place."""
STIFFNESS = 2e-7
DEGREE, FINER_DEGREE = 3, 6
ANATOMY, LEAST_BELIEVED = 0.025, 0.6
"""Anatomy mimics a finer field of this deviation in the log, so a faint one is believed in part."""
BEYOND = 0.06
"""How much further the log field may go than it does at any flat place."""
STRONG = (0.04, 0.06)
"""Between these deviations of its log, a field comes to be believed."""
EXPLAINED = (1.3, 1.7)
"""It must also explain this many times more pairs than no field does."""
SHARP = (0.55, 0.62)
"""And this share of the pairs that then nearly agree must do so closely. With less, the field is as
likely to be the image's own anatomy."""
COARSE = (0.6, 0.8)
"""Under speckle with a grain of this many pixels, slow changes are what is to be mapped."""
PIXELS = 2**17
"""The first look, after which most images are found to have no field, takes about this many."""


@dataclass(frozen=True, eq=False)
class _Pairs:
    """Flat `places` (3, N) from -1 to 1, in an image of these relative `lengths`.

    The logs at `first` and `second` differ by `steps`, within `tolerance` if nothing is between.
    """

    places: np.ndarray
    lengths: np.ndarray
    first: np.ndarray
    second: np.ndarray
    steps: np.ndarray
    tolerance: float
    grain: float

    def explained(self, field: BiasField | None, tolerance: float | None = None) -> float:
        """The share of pairs that differ by this field alone."""
        return float(self.alike(self._logs(field), tolerance).mean())

    def _logs(self, field: BiasField | None) -> np.ndarray:
        return np.zeros(self.places.shape[1]) if field is None else np.log(field.at(self.places))

    def alike(self, field: np.ndarray, tolerance: float | None = None) -> np.ndarray:
        """The E-step: from 0 to 1, how well a log field (N,) explains each pair."""
        errors = self.steps - field[self.first] + field[self.second]
        return np.exp(-0.5 * np.minimum(np.square(errors / (tolerance or self.tolerance)), 40))

    def solve(self, degree: int, loosest: float, start: BiasField | None = None) -> BiasField:
        """The likeliest field, found with a tolerance that narrows from the `loosest`."""
        field = self._logs(start)
        most = np.ceil(degree * self.lengths).astype(int)
        powers = np.array([p for p in product(*map(range, most + 1)) if 0 < sum(p) <= degree])
        z, y, x = (legendre.legvander(along, degree).T for along in self.places)
        basis = z[powers[:, 0]] * y[powers[:, 1]] * x[powers[:, 2]]
        changes = (basis[:, self.first] - basis[:, self.second]).astype(np.float32)
        bending = np.diag(np.square(powers / self.lengths.clip(1e-6)).sum(axis=1) ** 2)
        for tolerance in np.geomspace(loosest, self.tolerance / 3, 14).clip(self.tolerance):
            weights = self.alike(field, tolerance)
            weighted = changes * (weights / weights.sum()).astype(np.float32)
            terms = np.linalg.solve(
                weighted @ changes.T + STIFFNESS * bending, weighted @ self.steps
            )
            field = terms @ basis
        coefficients = np.zeros(most + 1)
        coefficients[tuple(powers.T)] = terms
        coefficients[0, 0, 0] = -field.mean()
        field -= field.mean()
        return BiasField(
            coefficients, 0.0, float(field.min()) - BEYOND, float(field.max()) + BEYOND
        )


def rough_field(
    grey: Block, corners: np.ndarray, shape: Sequence[int], seed: int, evident: bool
) -> BiasField | None:
    """A first look for the field, in one channel's patches at `corners` (T, 3) in `shape`.

    None if there are too few pixels, or if it has to be `evident` and is not.
    """
    if grey.valid.sum() < POINTS:
        return None
    low, high = np.quantile(thinned(grey.pixels[0], 2**13), [0.005, 0.995]).tolist()
    if low == high:
        return None
    # Light multiplies from 0, unless the values are negative or sit on an offset.
    origin = 0.0 if 0.02 * (high - low) < low < 4 * (high - low) else low - 0.1 * (high - low)
    lit = _above(grey, origin)

    some = thinned(
        np.flatnonzero(lit.valid.any(axis=(1, 2, 3))), max(PIXELS // lit.valid[0].size, 1)
    )
    pairs = _pairs(
        Block(lit.values[:, some], lit.valid[some], lit.ratios), None, corners[some], shape, seed
    )
    field = pairs.solve(DEGREE, 0.1)
    if evident and np.log(field.at(pairs.places)).std() < 0.85 * STRONG[0]:
        return None
    return replace(field, origin=origin)


def refined_field(
    field: BiasField,
    grey: Block,
    corners: np.ndarray,
    shape: Sequence[int],
    seed: int,
    evident: bool,
) -> BiasField | None:
    """The field, from a rough one. If it has to be `evident`, only as much of it as is."""
    # Under a steep field no place is flat, so places are chosen again now that most of it is gone.
    origin, pairs = field.origin, _pairs(_above(grey, field.origin), field, corners, shape, seed)
    field = max(pairs.solve(DEGREE, 0.1), pairs.solve(DEGREE, 0.05, field), key=pairs.explained)
    finer = pairs.solve(FINER_DEGREE, 0.07, field)
    none, more = pairs.explained(None), pairs.explained(finer)
    belief = 1.0
    if evident:
        belief = float(
            np.interp(np.log(finer.at(pairs.places)).std(), STRONG, (0, 1))
            * np.interp(more / max(none, 1e-9), EXPLAINED, (0, 1))
            * np.interp(more / pairs.explained(finer, 4 * pairs.tolerance), SHARP, (0, 1))
            * np.interp(pairs.grain, COARSE, (1, 0))
        )
    if not belief:
        return None
    added = np.log(finer.at(pairs.places) / field.at(pairs.places)).std()
    believed = max(1 - (ANATOMY / max(added, ANATOMY)) ** 2, LEAST_BELIEVED)
    coefficients = believed * finer.coefficients
    coefficients[tuple(map(slice, field.coefficients.shape))] += (1 - believed) * field.coefficients
    return BiasField(belief * coefficients, origin, belief * finer.least, belief * finer.most)


def _above(grey: Block, origin: float) -> Block:
    """Values as positive heights above the origin."""
    low = max(float(np.quantile(thinned(grey.pixels[0], 2**13), 0.005)) - origin, 1e-20)
    return grey.with_values(np.maximum(grey.values - origin, low / 2, dtype=np.float32))


def _pairs(
    lit: Block, known: BiasField | None, corners: np.ndarray, shape: Sequence[int], seed: int
) -> _Pairs:
    """Pairs of the places that are flattest once a `known` field is taken out."""
    even = lit
    if known is not None:
        boxes = (list(map(slice, corner, corner + lit.valid.shape[1:])) for corner in corners)
        even = lit.with_values(lit.values / np.array([known.over(box, shape) for box in boxes]))
    noise = measure_noise(even)
    width = np.hypot(0.8, noise.width(lit.ratios))
    near, wide = (gaussian_taps(widths(k * width, noise.grain, lit.ratios)) for k in (1, 1.5))
    logs = np.log(local_mean(even.values[0], lit.valid, near).clip(even.values.min()))
    logs -= logs[lit.valid].mean()
    share = FLATTEST[known is not None]
    chosen = thinned(np.flatnonzero(lit.valid), int(POINTS / share))
    mean, square = local_mean(np.stack([logs, logs**2]), lit.valid, wide).reshape(2, -1)[:, chosen]
    roughness = square - mean**2
    flat = roughness <= np.quantile(roughness, share)
    patch, *within = np.unravel_index(chosen[flat], lit.valid.shape)
    places = np.array([scaled(corners[patch, a] + within[a], shape[a]) for a in range(3)])
    values = logs.ravel()[chosen[flat]] + (0 if known is None else np.log(known.at(places)))

    lengths = np.divide(shape, lit.ratios, out=np.zeros(3), where=lit.ratios > 0)
    lengths /= lengths.max()
    rng, points = np.random.default_rng(seed), places.T * lengths
    first = rng.integers(len(points), size=PAIRS)
    leaps = rng.normal(size=(PAIRS, 3)) * np.geomspace(*APART, PAIRS)[:, None] * lengths
    second = KDTree(points).query(points[first] + leaps)[1]
    tolerance = float(np.sqrt(SAME**2 + max(np.median(roughness[flat]), 0)))
    return _Pairs(
        places,
        lengths,
        first,
        second,
        values[first] - values[second],
        tolerance,
        max(noise.grain),
    )

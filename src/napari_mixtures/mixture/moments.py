"""The method of moments: K Gaussians in one channel whose first 3K - 1 moments are the sample's.

The unknowns are an array (3, K) of weights, means and variances. They are in standardised values,
since the eighth power of raw ones leaves Newton's method no digits to work with.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import optimize, special

from .density import Density
from .em import Fit, Problem
from .families import Gaussian
from .starts import CHEAP, COARSE_BINS, partitions

MAX_COMPONENTS = 4
"""A fifth would need the fourteenth moment, which a sample's few furthest values decide."""
NEWTON_STEPS = 40
DAMPINGS = 0.5 ** np.arange(12)
EXACT = 1e-7
"""The largest whitened residual of a root. Sampling alone leaves about 1/√N in each moment."""
LEAST_WEIGHT = 1e-6
LEAST_START_WEIGHT = 1e-3
"""A component without weight has no bearing on the moments, so Newton could not move it."""
TIE, BAND_TIE = 0.01, 1.0
"""The whitened residual that it costs to move a component by its own deviation. A band measures
its component about as well as the sample measures a moment, where k-means only guesses."""
BAND_LEASH = 0.2
"""A mean or deviation further than this share of the deviation from its band's is not that band's.
Overlapping bands have such roots, which fit the sample's noise."""
ROOT_BONUS = 0.02
"""The log-likelihood a sample by which an inexact solution must beat a root to be chosen."""


def check_moments(components: int, channels: int = 1) -> None:
    if components > MAX_COMPONENTS:
        raise ValueError(
            f"The method of moments fits at most {MAX_COMPONENTS} classes, not {components}. "
            "Ask for fewer, or use method='em'."
        )
    if channels > 1:
        raise ValueError(
            f"The method of moments is for one channel, but there are {channels}. Pick one, or "
            "use method='em'. To pool spectral bands, use classify_spectra or Mixture.fit_bands."
        )


def seeded_starts(problem: Problem, components: int, seed: int) -> Iterator[Density]:
    """The groups that k-means finds, and others that may hold a small class."""
    coarse = problem.with_samples(problem.samples.binned(COARSE_BINS))
    for shares in partitions(coarse.samples, components, np.random.default_rng(seed)):
        yield coarse.fit_responsibilities(shares)


def match_moments(problem: Problem, starts: Iterable[Density], banded: bool = False) -> Fit:
    """The likeliest of the solutions reached from these starts, in its start's order.

    If the start is `banded`, each component stays with its band. The trace is the norm of the
    whitened residuals.
    """
    judge = replace(problem, samples=problem.samples.binned(CHEAP), method="em")
    fits = [_solve(Equations.of(problem, start), banded) for start in starts]
    return max(fits, key=lambda fit: judge.expect(fit.density)[1] + ROOT_BONUS * bool(fit.exact))


def gaussian_moments(
    mean: np.ndarray, variance: np.ndarray, order: int, ends: Iterable[tuple[float, int]] = ()
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Raw moments 1 to `order` of K Gaussians, and their slopes in mean and variance: (order, K).

    Values beyond each of the `ends`, a place and a side of -1 or 1, are clipped to it.
    """
    powers = np.arange(order + 1)[:, None]
    inside, piled, edges = np.zeros((3, order + 1, len(mean)))
    inside[0] = 1
    for place, side in ends:
        distance = side * (place - mean) / np.sqrt(variance)
        beyond = special.ndtr(-distance)
        inside[0] -= beyond
        piled += place**powers * beyond
        edges += place**powers * side * np.exp(-(distance**2) / 2) / np.sqrt(2 * np.pi * variance)
    spread = np.empty((order, len(mean)))
    for r in range(order):
        spread[r] = r * inside[r - 1] - edges[r]
        inside[r + 1] = mean * inside[r] + variance * spread[r]
    return (inside + piled)[1:], powers[1:] * inside[:-1], powers[1:] * spread / 2


@dataclass(frozen=True, eq=False)
class Equations:
    """The mixture's moments less the sample's, of (x - `centre`) / `scale`.

    The `whitener` makes the residuals independent, and equally uncertain. `guess` holds the
    unknowns of the groups or bands that the search starts from.
    """

    problem: Problem
    centre: float
    scale: float
    ends: tuple[tuple[float, int], ...]
    moments: np.ndarray
    whitener: np.ndarray
    guess: np.ndarray

    @classmethod
    def of(cls, problem: Problem, start: Density) -> Self:
        samples, clipping = problem.samples, problem.clipping
        centre = float(np.average(samples.x[0], weights=samples.weights))
        scale = float(np.sqrt(max(samples.deviations[0] ** 2, problem.constraints.floor[0])))
        low = -np.inf if clipping.low is None else clipping.low + clipping.step / 2
        high = np.inf if clipping.high is None else clipping.high - clipping.step / 2
        sides = ((low, -1), (high, 1))
        ends = tuple(((end - centre) / scale, side) for end, side in sides if np.isfinite(end))

        means, variances = start.components.means[:, 0], start.components.covariances[:, 0, 0]
        variances = np.maximum(variances, problem.constraints.floor[0])
        weights = np.maximum(start.weights, LEAST_WEIGHT)
        guess = np.array([weights, (means - centre) / scale, variances / scale**2])

        z = (samples.x[0].clip(low, high) - centre) / scale
        term, moments = samples.weights / samples.weights.sum(), np.empty(guess.size - 1)
        for r in range(len(moments)):
            term *= z
            moments[r] = term.sum()

        # Uncertainty is judged half by the sample and half by the start. By the sample alone, a
        # Gaussian's tail would cost without limit wherever the sample has none.
        coarse = samples.binned(CHEAP)
        nodes, odds = np.polynomial.hermite_e.hermegauss(guess.size)
        x = np.append(coarse.x[0], means + np.outer(nodes, np.sqrt(variances)))
        parts = (coarse.weights, np.outer(odds, start.weights).ravel())
        shares = np.concatenate([part / (2 * part.sum()) for part in parts])
        whitener = _whitener((x.clip(low, high) - centre) / scale, shares, moments)
        return cls(problem, centre, scale, ends, moments, whitener, guess)

    @property
    def floor(self) -> float:
        return float(self.problem.constraints.floor[0] / self.scale**2)

    def start(self) -> np.ndarray:
        """The guess, with the weights that solve the equations by least squares."""
        _, mean, variance = self.guess
        slopes = self.evaluate(self.guess)[1][:, : len(mean)]
        # The residuals are linear in the weights and 0 with them, so scaling to a sum of 1 is free.
        system = np.vstack([slopes, np.ones(len(mean))])
        weights = optimize.nnls(system, np.eye(len(system))[-1])[0]
        weights = np.maximum(weights / weights.sum(), LEAST_START_WEIGHT)
        return np.array([weights / weights.sum(), mean, variance])

    def evaluate(self, unknowns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The whitened residuals (3K - 1,) and their Jacobian (3K - 1, 3K)."""
        weights, mean, variance = unknowns
        own, by_mean, by_variance = gaussian_moments(mean, variance, len(self.moments), self.ends)
        own -= self.moments[:, None]
        jacobian = np.hstack([own, by_mean * weights, by_variance * weights])
        return self.whitener @ (own @ weights), self.whitener @ jacobian

    def fit(self, unknowns: np.ndarray, trace: list[float], converged: bool, exact: bool) -> Fit:
        weights, mean, variance = unknowns
        components = Gaussian(
            (self.centre + self.scale * mean)[:, None], (self.scale**2 * variance)[:, None, None]
        )
        density = Density(components, weights / weights.sum(), self.problem.clipping)
        return Fit(density, tuple(trace), converged, exact)


def _whitener(z: np.ndarray, shares: np.ndarray, moments: np.ndarray) -> np.ndarray:
    """The inverse root of the covariance of z's powers, which itself is singular in float64."""
    order = len(moments)
    root = (np.vander(z, order + 1, increasing=True)[:, 1:] - moments) * np.sqrt(shares)[:, None]
    sizes = np.maximum(np.linalg.norm(root, axis=0), 1)
    _, spreads, axes = np.linalg.svd(np.vstack([root / sizes, EXACT * np.eye(order)]), False)
    return axes / spreads[:, None] / sizes


def _solve(equations: Equations, banded: bool) -> Fit:
    """Newton from the start. Failing that least squares, which may bring a root within reach."""
    start = equations.start()
    bounds = _bounds(equations, start, banded)
    root, trace = _newton(equations, start, bounds)
    if trace[-1] > EXACT:
        # Overlapping bands leave the least-squares weights to chance, but their sizes are known.
        anchor, tie = (equations.guess, BAND_TIE) if banded else (start, TIE)
        nearest, converged = _least_squares(equations, anchor, bounds, tie)
        first = float(np.linalg.norm(equations.evaluate(anchor)[0]))
        root, trace = _newton(equations, nearest, bounds)
        trace = [first, *trace]
        if trace[-1] > EXACT:
            return equations.fit(nearest, trace[:2], converged, exact=False)
    return equations.fit(root, trace, converged=True, exact=True)


def _bounds(equations: Equations, start: np.ndarray, banded: bool) -> np.ndarray:
    """The least and the greatest that each unknown may be, (2, 3, K)."""
    bounds = np.full((2, *start.shape), np.inf)
    bounds[0] = [[LEAST_WEIGHT], [-np.inf], [equations.floor]]
    if banded:
        leash = np.array([[-BAND_LEASH], [BAND_LEASH]])
        bounds[:, 1] = start[1] + leash * np.sqrt(start[2])
        bounds[:, 2] = np.maximum(start[2] * (1 + leash) ** 2, equations.floor)
    return bounds


def _newton(
    equations: Equations, unknowns: np.ndarray, bounds: np.ndarray
) -> tuple[np.ndarray, list[float]]:
    """Newton's steps, each halved until it keeps within bounds and lowers the residual."""
    residuals, jacobian = equations.evaluate(unknowns)
    trace = [float(np.linalg.norm(residuals))]
    same_sum = np.repeat([1.0, 0, 0], unknowns.shape[1])
    while len(trace) <= NEWTON_STEPS and trace[-1] > EXACT**2:
        step = np.linalg.lstsq(np.vstack([jacobian, same_sum]), np.append(residuals, 0))[0]
        for damping in DAMPINGS:
            trial = unknowns - damping * step.reshape(unknowns.shape)
            if (trial >= bounds[0]).all() and (trial <= bounds[1]).all():
                residuals, jacobian = equations.evaluate(trial)
                if np.linalg.norm(residuals) < (1 - damping / 4) * trace[-1]:
                    break
        else:
            break
        unknowns = trial
        trace.append(float(np.linalg.norm(residuals)))
    return unknowns, trace


def _least_squares(
    equations: Equations, start: np.ndarray, bounds: np.ndarray, tie: float
) -> tuple[np.ndarray, bool]:
    """The least whitened residuals with a `tie` to the start, and whether they were reached."""
    count = start.shape[1]
    units = np.concatenate([np.ones(count), np.sqrt(start[2]), 2 * start[2]])

    def unknowns(moves: np.ndarray) -> np.ndarray:
        return start + (moves * units).reshape(start.shape)

    def residuals(moves: np.ndarray) -> np.ndarray:
        at = unknowns(moves)
        return np.append(equations.evaluate(at)[0] / at[0].sum(), tie * moves)

    def jacobian(moves: np.ndarray) -> np.ndarray:
        at = unknowns(moves)
        values, slopes = equations.evaluate(at)
        slopes[:, :count] -= values[:, None] / at[0].sum()
        return np.vstack([slopes * units / at[0].sum(), tie * np.eye(len(moves))])

    low, high = (bounds - start).reshape(2, -1) / units
    found = optimize.least_squares(
        residuals, np.zeros(len(units)), jacobian, (low, high), ftol=1e-6, max_nfev=200
    )
    nearest = unknowns(found.x)
    nearest[0] /= nearest[0].sum()
    return nearest, bool(found.success)

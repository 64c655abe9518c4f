"""The one loop behind EM, Viterbi-EM and k-means, for every family."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from .density import Density, normalise
from .families import Components, Constraints
from .samples import Clipping, Samples

MAX_ROUNDS = 1000
RESEEDS = 3
TAIL_NODES = 64

Prior = Callable[[Density], np.ndarray]
"""Gives each sample its own log mixing proportions, (K, N)."""


@dataclass(frozen=True, eq=False)
class Fit:
    """`trace` is the objective a sample at each round: a log-likelihood, or k-means' squares.

    Under the method of moments it is the residual, and `exact` says whether that reached 0.
    """

    density: Density
    trace: tuple[float, ...] = ()
    converged: bool = True
    exact: bool | None = None


@dataclass(frozen=True, eq=False)
class Problem:
    """Samples, and the kind of mixture to fit to them."""

    samples: Samples
    family: type[Components]
    constraints: Constraints
    clipping: Clipping
    method: str = "em"

    @classmethod
    def of(
        cls,
        samples: Samples,
        family: type[Components],
        components: int,
        method: str = "em",
        covariance: str = "full",
        dof: float | None = None,
    ) -> Self:
        if len(samples.x) > 1 and not family.multivariate:
            raise ValueError(
                f"The {family.title} family is for one channel, but there are {len(samples.x)}. "
                "Pick one channel, or use family='gaussian' or 'student_t'."
            )
        if family.positive and samples.x.min() < 0:
            raise ValueError(
                f"The {family.title} family is for positive values, but the least is "
                f"{samples.x.min():g}. If this is raw RF, take its envelope first; "
                "otherwise use family='gaussian' or 'student_t'."
            )
        if method == "kmeans":
            constraints = Constraints(samples.floor(components), "round")
            return cls(samples, family, constraints, Clipping(), method)
        constraints = Constraints(samples.floor(components), covariance, dof)
        return cls(samples, family, constraints, samples.clipping(family.positive), method)

    def solve(
        self,
        density: Density,
        tolerance: float,
        rounds: int = MAX_ROUNDS,
        prior: Prior | None = None,
    ) -> Fit:
        """Alternate the two steps until the likelihood of a sample changes by under `tolerance`.

        That is a relative change, so the rule does not depend on the samples' units.
        """
        trace: list[float] = []
        reseeds = 0
        while True:
            shares, objective = self.expect(density, prior)
            trace.append(objective)
            unit = abs(objective) if self.method == "kmeans" else 1.0
            converged = len(trace) > 1 and abs(objective - trace[-2]) <= tolerance * unit
            if converged or len(trace) > rounds:
                return Fit(density, tuple(trace), converged)
            if _empty(shares).any():
                # Reseeding is a new start. A class that keeps emptying has no place in the data.
                if reseeds == RESEEDS:
                    return Fit(density, tuple(trace), False)
                trace, reseeds = [], reseeds + 1
            density = self.maximise(shares, density)

    def expect(self, density: Density, prior: Prior | None = None) -> tuple[np.ndarray, float]:
        """The E-step: each sample's weight shared out (K, N), and the objective."""
        x, weights = self.samples.x, self.samples.weights
        joint = density.log_likelihoods(x)
        joint += density.log_priors[:, None] if prior is None else prior(density)
        if self.method in ("viterbi", "kmeans"):
            labels, scores = joint.argmax(axis=0), joint.max(axis=0)
            shares = (labels == np.arange(len(joint))[:, None]).astype(float)
            if self.method == "kmeans":
                scores = np.square(x - density.components.means[labels].T).sum(axis=0)
        else:
            shares, scores = normalise(joint)
        shares *= weights
        return shares, float(scores @ weights / weights.sum())

    def maximise(self, shares: np.ndarray, previous: Density | None = None) -> Density:
        """The M-step, from each component's share of each sample's weight (K, N)."""
        if _empty(shares).any():
            shares, previous = self._reseeded(shares), None
        totals = shares.sum(axis=1)
        before = None if previous is None else previous.components
        x, spread = self._with_tails(shares, before)
        components = self.family.estimate(x, spread, self.constraints, before)
        equal = np.full(len(totals), 1 / len(totals)) if self.method == "kmeans" else None
        return Density(components, totals / totals.sum(), self.clipping, equal)

    def fit_responsibilities(self, shares: np.ndarray, rounds: int = 30) -> Density:
        """The fit to fixed shares. Clipped samples and heavy tails take more than one M-step."""
        density = self.maximise(shares)
        for _ in range(rounds if self._tails or self.family.iterative else 0):
            density = self.maximise(shares, density)
        return density

    def with_samples(self, samples: Samples) -> Self:
        return replace(self, samples=samples)

    def _reseeded(self, shares: np.ndarray) -> np.ndarray:
        """Give each empty component one half of the class that is most spread out."""
        shares = shares.copy()
        x = self.samples.x
        for empty in np.flatnonzero(_empty(shares)):
            means = shares @ x.T / np.maximum(shares.sum(axis=1), 1e-300)[:, None]
            squares = np.array(
                [(x - m[:, None]) ** 2 @ s for m, s in zip(means, shares, strict=True)]
            )
            donor, channel = np.unravel_index(squares.argmax(), squares.shape)
            moved = shares[donor] * np.where(x[channel] > means[donor, channel], 1 - 1e-6, 1e-6)
            shares[empty], shares[donor] = moved, shares[donor] - moved
        return shares

    def _with_tails(
        self, shares: np.ndarray, before: Components | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Spread the clipped samples over what they may have been, by each component's density."""
        if not self._tails:
            return self.samples.x, shares
        x, kept = self._extended
        spread = [shares[:, kept]]
        for clipped, nodes, log_widths in self._tails:
            if before is None:
                odds = -np.abs(np.arange(TAIL_NODES) - 8.0)[None]
            else:
                odds = before.log_density(nodes[None]) + log_widths
            odds = np.exp(np.maximum(odds - odds.max(axis=1, keepdims=True), -80))
            spread.append(odds * ((shares @ clipped) / odds.sum(axis=1))[:, None])
        return x, np.concatenate(spread, axis=1)

    @cached_property
    def _extended(self) -> tuple[np.ndarray, np.ndarray]:
        """The samples that are not clipped followed by the tails' nodes, and which those were."""
        kept = np.flatnonzero(~np.any([clipped for clipped, _, _ in self._tails], axis=0))
        return np.concatenate([self.samples.x[0, kept], *(t[1] for t in self._tails)])[None], kept

    @cached_property
    def _tails(self) -> list[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """For each clipped end: which samples are there, and a quadrature of what lies beyond."""
        values, (low, high) = self.samples.x[0], (self.clipping.low, self.clipping.high)
        span, half = np.ptp(values), self.clipping.step / 2
        beyond = span * np.expm1(np.linspace(0, 6, TAIL_NODES + 1)) / np.expm1(6)
        ends = []
        if low is not None:
            below = (low + half) * np.geomspace(1, 1e-4, TAIL_NODES + 1)
            ends.append((values <= low, below if self.family.positive else low + half - beyond))
        if high is not None:
            ends.append((values >= high, high - half + beyond))
        return [(at, (e[1:] + e[:-1]) / 2, np.log(np.abs(np.diff(e)))) for at, e in ends]


def _empty(shares: np.ndarray) -> np.ndarray:
    totals = shares.sum(axis=1)
    return totals <= 1e-12 * totals.sum()

"""The iteration behind EM, Viterbi-EM (classification EM) and k-means, for every family.

Throughout, `counts` (K, N) are responsibilities times sample weights: how much of each of N samples
belongs to each of K components.

References
----------
.. [1] Dempster, Laird and Rubin (1977). Maximum likelihood from incomplete data via the EM
   algorithm.
.. [2] Celeux and Govaert (1992). A classification EM algorithm for clustering and two stochastic
   versions.
.. [3] McLachlan and Jones (1988). Fitting mixture models to grouped and truncated data via the EM
   algorithm.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from .density import Density, normalise
from .families import Components, Constraints
from .samples import Clipping, Samples

MAX_ITERATIONS = 1000
MAX_RESEEDS = 3
"""How many times a fit restarts an empty component before it gives up."""
TAIL_NODES = 64
"""Quadrature nodes over the values that a clipped sample may have had."""

LogProportions = Callable[[Density], np.ndarray]
"""A function that gives each sample its own log mixing proportions, (K, N)."""


@dataclass(frozen=True, eq=False)
class Fit:
    """The outcome of a fit.

    Attributes
    ----------
    density : Density
    trace : tuple of float
        The objective at each iteration: the mean log-likelihood, the mean squared distance for
        k-means, or the norm of the residuals for the method of moments.
    converged : bool
    exact : bool or None
        For the method of moments, whether the equations were solved.
    """

    density: Density
    trace: tuple[float, ...] = ()
    converged: bool = True
    exact: bool | None = None


@dataclass(frozen=True, eq=False)
class Problem:
    """Weighted samples, and the kind of mixture to fit to them.

    Attributes
    ----------
    samples : Samples
    family : type
        A subclass of `Components`.
    constraints : Constraints
        The variance floor and the covariance type.
    clipping : Clipping
        The ends of the range at which the samples are censored.
    method : {"em", "viterbi", "kmeans"}
    """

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
        """Check that the family suits the samples, and find their variance floor and clipping.

        `components` is the number of components. `covariance` and `dof` are as in `Constraints`.
        """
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
        rounds: int = MAX_ITERATIONS,
        prior: LogProportions | None = None,
    ) -> Fit:
        """Iterate from a `density` until the objective changes by no more than `tolerance`.

        The tolerance is in nats per sample, or for k-means a fraction of the objective, so it does
        not depend on the samples' units. There are at most `rounds` iterations. A `prior` replaces
        the mixture's weights in the E-step.
        """
        trace: list[float] = []
        reseeds = 0
        while True:
            counts, objective = self.expect(density, prior)
            trace.append(objective)
            unit = abs(objective) if self.method == "kmeans" else 1.0
            converged = len(trace) > 1 and abs(objective - trace[-2]) <= tolerance * unit
            if converged or len(trace) > rounds:
                return Fit(density, tuple(trace), converged)
            if _is_empty(counts).any():
                # The M-step will reseed the empty component, so the trace starts again.
                if reseeds == MAX_RESEEDS:
                    return Fit(density, tuple(trace), False)
                trace, reseeds = [], reseeds + 1
            density = self.maximise(counts, density)

    def expect(
        self, density: Density, prior: LogProportions | None = None
    ) -> tuple[np.ndarray, float]:
        """The E-step. Returns the counts (K, N), and the objective per unit of sample weight."""
        x, weights = self.samples.x, self.samples.weights
        joint = density.log_likelihoods(x)
        joint += density.log_priors[:, None] if prior is None else prior(density)
        if self.method in ("viterbi", "kmeans"):
            labels, scores = joint.argmax(axis=0), joint.max(axis=0)
            counts = (labels == np.arange(len(joint))[:, None]).astype(float)
            if self.method == "kmeans":
                scores = np.square(x - density.components.means[labels].T).sum(axis=0)
        else:
            counts, scores = normalise(joint)
        counts *= weights
        return counts, float(scores @ weights / weights.sum())

    def maximise(self, counts: np.ndarray, previous: Density | None = None) -> Density:
        """The M-step, from counts (K, N).

        The `previous` density is needed to impute clipped samples, and by an iterative family.
        """
        if _is_empty(counts).any():
            counts, previous = self._reseed(counts), None
        totals = counts.sum(axis=1)
        previous_components = None if previous is None else previous.components
        x, imputed = self._impute_clipped(counts, previous_components)
        components = self.family.estimate(x, imputed, self.constraints, previous_components)
        priors = np.full(len(totals), 1 / len(totals)) if self.method == "kmeans" else None
        return Density(components, totals / totals.sum(), self.clipping, priors)

    def fit_responsibilities(self, counts: np.ndarray, rounds: int = 30) -> Density:
        """Fit the mixture to fixed counts (K, N).

        Clipped samples and iterative families take `rounds` further M-steps.
        """
        density = self.maximise(counts)
        for _ in range(rounds if self._tails or self.family.iterative else 0):
            density = self.maximise(counts, density)
        return density

    def with_samples(self, samples: Samples) -> Self:
        """The same problem, with the same constraints and clipping, for other samples."""
        return replace(self, samples=samples)

    def _reseed(self, counts: np.ndarray) -> np.ndarray:
        """Return counts in which each empty component takes half of the widest component."""
        counts = counts.copy()
        x = self.samples.x
        for empty in np.flatnonzero(_is_empty(counts)):
            means = counts @ x.T / np.maximum(counts.sum(axis=1), 1e-300)[:, None]
            squares = np.array(
                [(x - mean[:, None]) ** 2 @ row for mean, row in zip(means, counts, strict=True)]
            )
            donor, channel = np.unravel_index(squares.argmax(), squares.shape)
            moved = counts[donor] * np.where(x[channel] > means[donor, channel], 1 - 1e-6, 1e-6)
            counts[empty], counts[donor] = moved, counts[donor] - moved
        return counts

    def _impute_clipped(
        self, counts: np.ndarray, previous: Components | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Spread each clipped sample's counts over the tail of each `previous` component.

        Returns the unclipped samples followed by the tails' nodes (D, M), and their counts (K, M).
        """
        if not self._tails:
            return self.samples.x, counts
        x, kept = self._samples_and_nodes
        parts = [counts[:, kept]]
        for clipped, nodes, log_widths in self._tails:
            if previous is None:
                density = -np.abs(np.arange(TAIL_NODES) - 8.0)[None]
            else:
                density = previous.log_density(nodes[None]) + log_widths
            density = np.exp(np.maximum(density - density.max(axis=1, keepdims=True), -80))
            parts.append(density * ((counts @ clipped) / density.sum(axis=1))[:, None])
        return x, np.concatenate(parts, axis=1)

    @cached_property
    def _samples_and_nodes(self) -> tuple[np.ndarray, np.ndarray]:
        """The unclipped samples followed by the tails' nodes (1, M), and the former's indices."""
        kept = np.flatnonzero(~np.any([clipped for clipped, _, _ in self._tails], axis=0))
        tail_nodes = [nodes for _, nodes, _ in self._tails]
        return np.concatenate([self.samples.x[0, kept], *tail_nodes])[None], kept

    @cached_property
    def _tails(self) -> list[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """For each clipped end: a mask (N,) of its samples, and its nodes and their log widths."""
        values, (low, high) = self.samples.x[0], (self.clipping.low, self.clipping.high)
        span, half_step = np.ptp(values), self.clipping.step / 2
        beyond = span * np.expm1(np.linspace(0, 6, TAIL_NODES + 1)) / np.expm1(6)
        ends = []
        if low is not None:
            below = (low + half_step) * np.geomspace(1, 1e-4, TAIL_NODES + 1)
            ends.append(
                (values <= low, below if self.family.positive else low + half_step - beyond)
            )
        if high is not None:
            ends.append((values >= high, high - half_step + beyond))
        return [
            (mask, (edges[1:] + edges[:-1]) / 2, np.log(np.abs(np.diff(edges))))
            for mask, edges in ends
        ]


def _is_empty(counts: np.ndarray) -> np.ndarray:
    """Which components (K,) have almost none of the counts (K, N)."""
    totals = counts.sum(axis=1)
    return totals <= 1e-12 * totals.sum()

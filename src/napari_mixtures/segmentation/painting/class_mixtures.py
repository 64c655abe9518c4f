"""A small mixture for one painted class, fitted in a few milliseconds and without chance."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ...mixture.density import Density
from ...mixture.em import Problem
from ...mixture.families import Components, Constraints, Gaussian, StudentT
from ...mixture.samples import Clipping, Samples
from ...mixture.starts import divisive_partition

COMPONENTS = 5
DOF = 4.0
"""Heavy tails, since strokes never show all that a class can look like."""
ROUNDS = 2
SAMPLES = 1000
"""The most that a class is fitted to, whatever the length of its strokes."""


@dataclass(frozen=True, eq=False)
class _Cautious(Problem):
    """Ellipsoids that claim less than the few, alike pixels of a stroke would.

    Each is the plain moments, drawn by a share `tie` towards their mean, with the floor added.
    """

    tie: float = 0.0

    def maximise(self, shares: np.ndarray, previous: Density | None = None) -> Density:
        if not self.family.multivariate:
            return super().maximise(shares, previous)
        floor = self.constraints.floor
        plain = Problem(self.samples, Gaussian, Constraints(floor * 1e-6), self.clipping)
        density = plain.maximise(shares)
        means, own = density.components.means, density.components.covariances
        shared = np.tensordot(density.weights, own, 1)
        spreads = (1 - self.tie) * own + self.tie * shared + np.diag(floor)
        if self.family is Gaussian:
            return replace(density, components=Gaussian(means, spreads))
        return replace(density, components=StudentT(means, spreads, np.full(len(means), DOF)))


def fit_class(
    x: np.ndarray,
    family: type[Components],
    floor: np.ndarray,
    tie: float = 0.0,
    components: int = COMPONENTS,
    method: str = "em",
) -> Density:
    """Up to this many `components` for samples (D, N), none narrower than the variances `floor`."""
    x = np.ascontiguousarray(np.maximum(x, 1e-3 * np.sqrt(floor)) if family.positive else x, float)
    samples = Samples(x, np.ones(x.shape[1]), np.zeros(len(x)))
    problem = _Cautious(samples, family, Constraints(floor, dof=DOF), Clipping(), method, tie)
    start = problem.maximise(divisive_partition(x / np.sqrt(floor)[:, None], components))
    return problem.solve(start, 0, ROUNDS).density if len(start.weights) > 1 else start


def joined(classes: Sequence[Density]) -> tuple[Density, tuple[int, ...]]:
    """The classes as one mixture in which they weigh the same, and each component's class."""
    components = type(classes[0].components).join([one.components for one in classes])
    weights = np.concatenate([one.weights for one in classes]) / len(classes)
    owners = tuple(k for k, one in enumerate(classes) for _ in one.weights)
    return Density(components, weights), owners

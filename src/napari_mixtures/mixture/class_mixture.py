"""Classes that each own one or more of a mixture's components."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..engine.jit import kernel
from .density import Density
from .families.base import log_sum

RUN = 2**14
"""Samples at a time, where there are many components: so many stay in the cache."""


NODES = 2**14
"""Of the table from which ordered classes are read: a tenth of a deviation or less apart."""
MARGIN = 3.0
"""The log-odds by which a value beyond a class still favours it over those before it, if the
class's own level does. With no more than this, neighbours can overrule a lone impulse."""


@dataclass(frozen=True, eq=False)
class ClassMixture:
    """A `density`, and the index of the class that `owners` each of its components.

    With `positions`, one channel's components lie in order: a pure level's position is its rank,
    and a blend's lies between two. No level's tail then takes values beyond the next level, over
    the `span` that values are held to.
    """

    density: Density
    owners: tuple[int, ...]
    positions: tuple[float, ...] = ()
    span: tuple[float, float] = (0.0, 1.0)

    @property
    def membership(self) -> np.ndarray:
        """(classes, components), true where a component is a class's."""
        return np.array(self.owners) == np.arange(max(self.owners) + 1)[:, None]

    @property
    def log_priors(self) -> np.ndarray:
        """Each class's, (K,)."""
        return np.log(self.membership @ np.exp(self.density.log_priors))

    @cached_property
    def classes(self) -> list[Density]:
        """Each class's own components."""
        return [self.density.take(np.flatnonzero(member)) for member in self.membership]

    @property
    def ranks(self) -> np.ndarray:
        """Each component's level, or its own index if the components are not in order."""
        return np.rint(self.positions or np.arange(len(self.owners))).astype(int)

    def tie_weights(self, weights: np.ndarray) -> np.ndarray:
        """Components' weights (components, ...), shared within each level as the model's are."""
        same = (self.ranks == self.ranks[:, None]) * (self.density.weights[:, None] + 1e-12)
        return (same / same.sum(axis=0)) @ weights

    def log_likelihoods(self, x: np.ndarray) -> np.ndarray:
        """log f_k(x) of each class, (K, N), for samples (D, N)."""
        if self.positions:
            low, high = (np.float32(end) for end in self.span)
            out = np.empty((len(self._table), x.shape[1]), np.float32)
            _interpolate(self._table, np.require(x[0], np.float32, ("C", "W")), low, high, out)
            for where, logs in self._clipped(x[0]):
                np.copyto(out, logs, where=where, casting="same_kind")
            return out
        if len(self.owners) == len(self.classes):
            return self.by_class(self.density.log_likelihoods(x))
        out = np.empty((len(self.classes), x.shape[1]), x.dtype)
        for start in range(0, x.shape[1], RUN):
            run = np.ascontiguousarray(x[:, start : start + RUN])
            for row, density in zip(out, self.classes, strict=True):
                row[start : start + RUN] = density.log_mixture(run)
        return out

    def by_class(self, logs: np.ndarray) -> np.ndarray:
        """The log of each class's sum of its components' terms, (K, N), from their `logs`."""
        if self.owners == tuple(range(len(self.owners))):
            return logs
        return np.stack([log_sum(logs[member]) for member in self.membership])

    @cached_property
    def _table(self) -> np.ndarray:
        x = np.linspace(*self.span, NODES, dtype=np.float32)[None]
        return self._ordered(x, self.density.log_densities).astype(np.float32, order="C")

    def _clipped(self, x: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """For each end of the detector's range, the values that lie on it and their likelihoods."""
        for where, end in self.density.clipped(x):
            yield where, self._ordered(np.array([[end]]), self.density.log_likelihoods)

    def _ordered(self, x: np.ndarray, logs_at: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """Each class's log-likelihood at x (1, N), in which no level passes a nearer one."""
        ranks, density = self.ranks, self.density
        firsts = np.unique(ranks, return_index=True)[1]
        levels = density.components.means[firsts, 0]
        logs = np.hstack([density.log_densities(levels[None]), logs_at(x)])
        priors = np.log(np.bincount(ranks, np.exp(density.log_priors)))
        logs += (density.log_priors - priors[ranks])[:, None]
        logs = np.array([log_sum(logs[ranks == rank]) for rank in range(len(levels))])
        leads, logs = logs.diagonal() - logs[:, : len(levels)], logs[:, len(levels) :].copy()
        margins = leads.clip(0.01, MARGIN + np.maximum(priors[:, None] - priors, 0))
        for k, level in enumerate(levels):
            for passed, kept, beyond in (
                (np.s_[:k], np.s_[k:], x[0] >= level),
                (np.s_[k + 1 :], np.s_[: k + 1], x[0] <= level),
            ):
                limit = logs[kept].max(axis=0) - margins[passed, k, None]
                np.minimum(logs[passed], limit, out=logs[passed], where=beyond)
        joint = logs + priors[:, None]
        owned = np.take(self.owners, firsts) == np.arange(len(self.membership))[:, None]
        return np.array([log_sum(joint[own]) for own in owned]) - self.log_priors[:, None]


@kernel
def _interpolate(
    table: np.ndarray, x: np.ndarray, low: float, high: float, out: np.ndarray
) -> None:
    """Rows of a table whose columns lie evenly from `low` to `high`, at the values x."""
    run, last = 1024, table.shape[1] - 1
    scale, one = last / (np.float64(high) - low), np.uint32(1)
    columns, parts = np.empty(run, np.uint32), np.empty(run, np.float32)
    for start in range(0, len(x), run):
        some = x[start : start + run]
        for n in range(len(some)):
            place = (some[n] - np.float64(low)) * scale
            place = place if place > 0 else 0.0
            place = place if place < last else np.float64(last)
            at = np.int32(place if place < last - 1 else np.float64(last - 1))
            columns[n], parts[n] = at, place - at
        for k in range(len(table)):
            nodes, row = table[k], out[k, start : start + run]
            for n in range(len(some)):
                below = nodes[columns[n]]
                row[n] = below + parts[n] * (nodes[columns[n] + one] - below)

"""Class-conditional likelihoods, where each class has one or more of a mixture's components."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..engine.jit import kernel
from .density import Density
from .families.base import log_sum

CHUNK = 2**14
"""Samples that are evaluated at a time, so that their temporary arrays stay in the cache."""
TABLE_SIZE = 2**14
"""Entries of the lookup table for ordered classes. They are at most 0.1 deviations apart."""
ORDER_MARGIN = 3.0
"""The log-odds by which a value beyond a level favours it over the levels before it, at most.
With no more than this, a spatial prior can overrule an isolated impulse."""


@dataclass(frozen=True, eq=False)
class ClassMixture:
    """A mixture of J components, grouped into K classes.

    Attributes
    ----------
    density : Density
    owners : tuple of int
        Each component's class index.
    positions : tuple of float
        If given, the components are ordered levels of the first channel. A pure level's position
        is its rank, and a partial-volume component's lies between two ranks. With no other channel,
        the likelihoods are capped so that a wide level's tail cannot win values beyond the next.
    span : tuple of float
        The range of values that the lookup table for ordered levels covers.
    """

    density: Density
    owners: tuple[int, ...]
    positions: tuple[float, ...] = ()
    span: tuple[float, float] = (0.0, 1.0)

    @property
    def membership(self) -> np.ndarray:
        """A boolean array (K, J) that marks each class's components."""
        return np.array(self.owners) == np.arange(max(self.owners) + 1)[:, None]

    @property
    def log_priors(self) -> np.ndarray:
        """Each class's log prior probability, (K,)."""
        return np.log(self.membership @ np.exp(self.density.log_priors))

    @cached_property
    def classes(self) -> list[Density]:
        """One density for each class, of its components alone."""
        return [self.density.take(np.flatnonzero(member)) for member in self.membership]

    @property
    def ranks(self) -> np.ndarray:
        """Each component's nearest level (J,), or its index if the components are not ordered."""
        return np.rint(self.positions or np.arange(len(self.owners))).astype(int)

    def tie_weights(self, weights: np.ndarray) -> np.ndarray:
        """Redistribute weights (J, ...) within each level, in the proportions of the density's."""
        within_level = (self.ranks == self.ranks[:, None]) * (self.density.weights[:, None] + 1e-12)
        return (within_level / within_level.sum(axis=0)) @ weights

    def log_likelihoods(self, x: np.ndarray) -> np.ndarray:
        """log f_k(x) of each class, (K, N), for samples (D, N)."""
        if self.positions and len(x) == 1:
            low, high = (np.float32(end) for end in self.span)
            out = np.empty((len(self._table), x.shape[1]), np.float32)
            _interpolate(self._table, np.require(x[0], np.float32, ("C", "W")), low, high, out)
            for where, logs in self._clipped(x[0]):
                np.copyto(out, logs, where=where, casting="same_kind")
            return out
        if len(self.owners) == len(self.classes):
            return self.by_class(self.density.log_likelihoods(x))
        out = np.empty((len(self.classes), x.shape[1]), x.dtype)
        for start in range(0, x.shape[1], CHUNK):
            chunk = np.ascontiguousarray(x[:, start : start + CHUNK])
            for row, density in zip(out, self.classes, strict=True):
                row[start : start + CHUNK] = density.log_mixture(chunk)
        return out

    def by_class(self, logs: np.ndarray) -> np.ndarray:
        """Sum the components' terms within each class, in logs: (J, N) to (K, N)."""
        if self.owners == tuple(range(len(self.owners))):
            return logs
        return np.stack([log_sum(logs[member]) for member in self.membership])

    @cached_property
    def _table(self) -> np.ndarray:
        """The classes' log-likelihoods (K, TABLE_SIZE) at evenly spaced values over the span."""
        x = np.linspace(*self.span, TABLE_SIZE, dtype=np.float32)[None]
        return self._monotonic(x, self.density.log_densities).astype(np.float32, order="C")

    def _clipped(self, x: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """For each clipped end, yield a mask of the values on it and their log-likelihoods."""
        for where, end in self.density.clipped(x):
            yield where, self._monotonic(np.array([[end]]), self.density.log_likelihoods)

    def _monotonic(self, x: np.ndarray, evaluate: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """Class log-likelihoods (K, N) at x (1, N), capped so that labels rise with the value.

        `evaluate` gives the components' log-likelihoods (J, N). Beyond each level, those on its
        other side are held a margin below the best of the remaining levels.
        """
        ranks, density = self.ranks, self.density
        firsts = np.unique(ranks, return_index=True)[1]
        levels = density.components.means[firsts, 0]
        logs = np.hstack([density.log_densities(levels[None]), evaluate(x)])
        priors = np.log(np.bincount(ranks, np.exp(density.log_priors)))
        logs += (density.log_priors - priors[ranks])[:, None]
        logs = np.array([log_sum(logs[ranks == rank]) for rank in range(len(levels))])
        log_odds, logs = logs.diagonal() - logs[:, : len(levels)], logs[:, len(levels) :].copy()
        margins = log_odds.clip(0.01, ORDER_MARGIN + np.maximum(priors[:, None] - priors, 0))
        for k, level in enumerate(levels):
            for capped, remaining, beyond in (
                (np.s_[:k], np.s_[k:], x[0] >= level),
                (np.s_[k + 1 :], np.s_[: k + 1], x[0] <= level),
            ):
                limit = logs[remaining].max(axis=0) - margins[capped, k, None]
                np.minimum(logs[capped], limit, out=logs[capped], where=beyond)
        joint = logs + priors[:, None]
        owned = np.take(self.owners, firsts) == np.arange(len(self.membership))[:, None]
        return np.array([log_sum(joint[members]) for members in owned]) - self.log_priors[:, None]


@kernel
def _interpolate(
    table: np.ndarray, x: np.ndarray, low: float, high: float, out: np.ndarray
) -> None:
    """Interpolate a table (K, M) over `low` to `high` linearly at x (N,), into `out` (K, N)."""
    chunk, last = 1024, table.shape[1] - 1
    scale, unit = last / (np.float64(high) - low), np.uint32(1)
    columns, fractions = np.empty(chunk, np.uint32), np.empty(chunk, np.float32)
    for start in range(0, len(x), chunk):
        values = x[start : start + chunk]
        for n in range(len(values)):
            position = (values[n] - np.float64(low)) * scale
            position = position if position > 0 else 0.0
            position = position if position < last else np.float64(last)
            index = np.int32(position if position < last - 1 else np.float64(last - 1))
            columns[n], fractions[n] = index, position - index
        for k in range(len(table)):
            nodes, row = table[k], out[k, start : start + chunk]
            for n in range(len(values)):
                below = nodes[columns[n]]
                row[n] = below + fractions[n] * (nodes[columns[n] + unit] - below)

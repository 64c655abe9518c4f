"""Classes that each own one or more of a mixture's components."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .density import Density
from .families.base import log_sum

RUN = 2**14
"""Samples at a time, where there are many components: so many stay in the cache."""


@dataclass(frozen=True, eq=False)
class ClassMixture:
    """A `density`, and the index of the class that `owners` each of its components."""

    density: Density
    owners: tuple[int, ...]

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

    def log_likelihoods(self, x: np.ndarray) -> np.ndarray:
        """log f_k(x) of each class, (K, N), for samples (D, N)."""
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

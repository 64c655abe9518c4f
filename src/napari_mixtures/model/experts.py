"""Painted classes as several sets of features see them, and the weighed sum of what those say."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from typing import Self

import numpy as np

from ..data.block import Block
from ..engine.memory import Memory
from ..engine.tiles import Region
from ..features.base import Features, Planes
from ..mixture.class_mixture import ClassMixture
from ..mixture.density import Density
from ..mixture.discriminant import Discriminant
from .channels import Channels
from .smooth_background import SmoothBackground


@dataclass(frozen=True, eq=False)
class Expert:
    """The classes in one set of features.

    Attributes
    ----------
    name : str
    features : Features
        The `density` describes the first of their planes.
    density : Density or Discriminant
    owners : tuple of int
        Each component's class index.
    temper, limit : float
        Log-odds are multiplied by the first, since the planes overlap, and held to the second.
    error : float
        The share of each class that it is expected to get wrong.
    weight : float
        Its share of the sum.
    haze : Haze or None
        Where it finds that, the sum gives way to it.
    """

    name: str
    features: Features
    density: Density | Discriminant
    owners: tuple[int, ...]
    temper: float = 1.0
    limit: float = 5.0
    error: float = 0.0
    weight: float = 1.0
    haze: SmoothBackground | None = None

    @property
    def means(self) -> np.ndarray:
        """The components', (J, D)."""
        density = self.density
        return density.means if isinstance(density, Discriminant) else density.components.means

    def log_likelihoods(self, x: np.ndarray) -> np.ndarray:
        """A new array (K, N) for features (D, N), less some term that the classes share."""
        x = x[: self.means.shape[1]]
        if isinstance(self.density, Discriminant):
            return self.density.by_class(x, np.array(self.owners))
        return np.array([one.log_mixture(x) for one in self._classes])

    def log_odds(self, logs: np.ndarray) -> np.ndarray:
        """`log_likelihoods`, changed in place to tempered ones against the likeliest class."""
        logs -= logs.max(axis=0)
        logs *= np.float32(self.temper)
        return np.maximum(logs, np.float32(-self.limit), out=logs)

    def with_owners(self, moved: Sequence[int]) -> Self:
        """With the class at each index `moved` to another, which several may share."""
        haze = self.haze and replace(self.haze, owner=moved[self.haze.owner])
        return replace(self, owners=tuple(moved[k] for k in self.owners), haze=haze)

    def with_twin(self, twin: int) -> Self:
        """With one more class, which looks just like that at the index `twin`."""
        own = np.flatnonzero(np.equal(self.owners, twin))
        density = self.density.take(np.r_[: len(self.owners), own])
        density = replace(density, weights=density.weights / density.weights.sum())
        owners = (*self.owners, *[max(self.owners) + 1] * len(own))
        return replace(self, density=density, owners=owners)

    @cached_property
    def _classes(self) -> list[Density]:
        assert isinstance(self.density, Density)
        return ClassMixture(self.density, self.owners).classes


def slice_reader(
    channels: Channels, block: Block, inner: Region, memory: Memory | None
) -> Callable[[Features, int], Planes]:
    """A function that gives any features in one slice of a block, within its `inner` box."""
    taken = cache(partial(channels, block))
    readers = cache(lambda features: features.by_slice(taken(), *inner[2:]))
    bounds = (channels.used, *channels.offset, *channels.low, *channels.high)
    place = (block.origin, block.valid.shape, *((one.start, one.stop) for one in inner[2:]))

    def planes(features: Features, z: int) -> Planes:
        if memory is None:
            return readers(features)(z)
        return memory.recall((features, bounds, place, z), lambda: readers(features)(z))

    return planes


def weighed_log_odds(
    experts: Sequence[Expert], planes: Callable[[Features, int], Planes], inner: Region
) -> np.ndarray:
    """The experts' log-odds summed by their weights, (K, T, Z, Y, X), in a box."""
    count = max(experts[0].owners) + 1
    total = np.zeros((count, *(one.stop - one.start for one in inner)), np.float32)
    for at, z in enumerate(range(inner[1].start, inner[1].stop)):
        hazes = []
        for features, users in _by_features(experts):
            found = planes(features, z)
            x = found.values.reshape(len(found.values), -1)
            for one in users:
                logs = one.log_likelihoods(x).reshape(count, *found.values.shape[1:])
                if one.haze is not None:
                    chance = one.haze.probability(x, logs.max(axis=0).ravel()).reshape(
                        logs.shape[1:]
                    )
                    hazes.append((one.haze.owner, one.limit, found.on_pixels(chance)))
                if one.weight:
                    odds = one.log_odds(found.on_pixels(logs))
                    total[:, :, at] += np.multiply(odds, np.float32(one.weight), out=odds)
        for owner, limit, chance in hazes:
            for k, odds in enumerate(total[:, :, at]):
                odds -= chance * (odds + np.float32(limit * (k != owner)))
    return total


def _by_features(experts: Sequence[Expert]) -> Iterator[tuple[Features, list[Expert]]]:
    """Each kind of features that has any say, with the experts that use it."""
    used = [one for one in experts if one.weight or one.haze]
    for features in dict.fromkeys(one.features for one in used):
        yield features, [one for one in used if one.features == features]

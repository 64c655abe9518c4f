"""An ensemble of pixel classifiers, combined as a weighted product of experts.

Each expert models the painted classes in one set of features. The ensemble's log-odds are the
weighted sum of the experts' log-odds.

References
----------
.. [1] Genest and Zidek (1986). Combining probability distributions: a critique and an annotated
   bibliography.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from typing import Self

import numpy as np

from ..data.block import Block
from ..engine.cache import LRUCache
from ..engine.tiles import Region
from ..features.base import Features, Planes
from ..mixture.class_mixture import ClassMixture
from ..mixture.density import Density
from ..mixture.discriminant import Discriminant
from .channels import Channels
from .smooth_background import SmoothBackground


@dataclass(frozen=True, eq=False)
class Expert:
    """A generative classifier of the painted classes in one set of features.

    Attributes
    ----------
    name : str
        The name of its `FeatureSet`.
    features : Features
        The feature extractor. The expert may use only the first few of its planes.
    density : Density or Discriminant
        The mixture of J components, with separate covariances or with a shared one.
    owners : tuple of int
        The class index of each component.
    temper : float
        The factor on its log-odds, which overstate the evidence of correlated features.
    limit : float
        The cap on its log-odds after `temper`, so that no expert can overrule all the others.
    error : float
        Its estimated error rate, averaged over the classes.
    weight : float
        Its weight in the ensemble. The weights sum to 1.
    haze : SmoothBackground or None
        A model of the smoothest class at any intensity. Where that fits a pixel better than every
        class does, the ensemble's log-odds are moved towards the smoothest class.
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
        """The component means, shape (J, D)."""
        density = self.density
        return density.means if isinstance(density, Discriminant) else density.components.means

    def log_likelihoods(self, x: np.ndarray) -> np.ndarray:
        """Return class log-likelihoods (K, N) of `x` (D, N), up to a per-pixel constant."""
        x = x[: self.means.shape[1]]
        if isinstance(self.density, Discriminant):
            return self.density.by_class(x, np.array(self.owners))
        return np.array([density.log_mixture(x) for density in self._class_densities])

    def log_odds(self, logs: np.ndarray) -> np.ndarray:
        """Convert log-likelihoods (K, ...) in place to tempered, capped log-odds of at most 0."""
        logs -= logs.max(axis=0)
        logs *= np.float32(self.temper)
        return np.maximum(logs, np.float32(-self.limit), out=logs)

    def with_owners(self, new_indices: Sequence[int]) -> Self:
        """Return a copy in which class k has the index `new_indices[k]`. Classes may merge."""
        haze = self.haze and replace(self.haze, owner=new_indices[self.haze.owner])
        return replace(self, owners=tuple(new_indices[k] for k in self.owners), haze=haze)

    def with_duplicate_class(self, index: int) -> Self:
        """Return a copy with a new last class that has the density of class `index`."""
        components = np.flatnonzero(np.equal(self.owners, index))
        density = self.density.take(np.r_[: len(self.owners), components])
        density = replace(density, weights=density.weights / density.weights.sum())
        owners = (*self.owners, *[max(self.owners) + 1] * len(components))
        return replace(self, density=density, owners=owners)

    @cached_property
    def _class_densities(self) -> list[Density]:
        assert isinstance(self.density, Density)
        return ClassMixture(self.density, self.owners).classes


def slice_reader(
    channels: Channels, block: Block, inner: Region, memory: LRUCache | None
) -> Callable[[Features, int], Planes]:
    """Return a function from (feature extractor, z index) to that slice's features.

    The features cover the rows and columns of `inner`, a box along the block's t, z, y and x. They
    are cached in `memory` if that is not None.
    """
    selected = cache(partial(channels, block))
    readers = cache(lambda features: features.by_slice(selected(), *inner[2:]))
    bounds = (channels.used, *channels.offset, *channels.low, *channels.high)
    location = (block.origin, block.valid.shape, *((span.start, span.stop) for span in inner[2:]))

    def planes(features: Features, z: int) -> Planes:
        if memory is None:
            return readers(features)(z)
        return memory.get_or_compute((features, bounds, location, z), lambda: readers(features)(z))

    return planes


def ensemble_log_odds(
    experts: Sequence[Expert], planes: Callable[[Features, int], Planes], inner: Region
) -> np.ndarray:
    """Return the weighted sum of the experts' log-odds, (K, T, Z, Y, X), in the box `inner`.

    `planes` is the result of `slice_reader` for that box.
    """
    count = max(experts[0].owners) + 1
    total = np.zeros((count, *(span.stop - span.start for span in inner)), np.float32)
    for offset, z in enumerate(range(inner[1].start, inner[1].stop)):
        backgrounds = []
        for features, group in _group_by_features(experts):
            for (frames, rows), band in planes(features, z).bands():
                x, target = (
                    band.values.reshape(len(band.values), -1),
                    total[:, frames, offset, rows],
                )
                for expert in group:
                    logs = expert.log_likelihoods(x).reshape(count, *band.values.shape[1:])
                    if expert.haze is not None:
                        best = logs.max(axis=0)
                        probability = expert.haze.probability(x, best.ravel()).reshape(best.shape)
                        hazy = band.on_pixels(probability)
                        backgrounds.append((target, expert.haze.owner, expert.limit, hazy))
                    if expert.weight:
                        odds = expert.log_odds(band.on_pixels(logs))
                        target += np.multiply(odds, np.float32(expert.weight), out=odds)
        for target, owner, limit, hazy in backgrounds:
            for k, odds in enumerate(target):
                odds -= hazy * (odds + np.float32(limit * (k != owner)))
    return total


def _group_by_features(experts: Sequence[Expert]) -> Iterator[tuple[Features, list[Expert]]]:
    """Yield each feature extractor with its experts, skipping experts that have no effect."""
    used = [expert for expert in experts if expert.weight or expert.haze]
    for features in dict.fromkeys(expert.features for expert in used):
        yield features, [expert for expert in used if expert.features == features]

"""What a fit learns that holds for another image too."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from ..data.decision import Decision
from ..data.progress import silent
from ..data.scan import Scan
from ..data.tissue_class import TissueClass
from ..features import Features
from ..mixture.class_mixture import ClassMixture
from ..mixture.density import Density
from ..mixture.families import Gaussian
from ..priors import Prior
from .channels import Channels
from .experts import Expert
from .speckle_levels import Speckle

UNFITTED = Density(Gaussian(np.zeros((0, 1)), np.zeros((0, 1, 1))), np.zeros(0))
"""What a model holds while its other parts are being chosen."""
MOST_ZOOM = 8
"""How many times finer or coarser than the model's an image's pixels may be, under texture.
Beyond that they would be under a pixel, or too wide for a block's halo."""


@dataclass(frozen=True, eq=False)
class Model:
    """The whole recipe for labelling an image. It is immutable, and holds no pixels.

    Attributes
    ----------
    classes : tuple of TissueClass
        Each with an `id`, `name` and `colour`.
    density : Density
        The mixture, of which each class has one or more components.
    owners : tuple of int
        Each component's index in `classes`.
    channels : Channels
        Which channels are read, with their names and the pixel size.
    features : Features
        What the mixture sees of each pixel.
    prior : Prior
        How neighbours bear on a pixel's class.
    settings : mapping
        The options that made the model.
    trace : tuple of float
        The fit's objective at each round.
    decisions : mapping of str to Decision
        What the fit chose, and why.
    speckle : Speckle or None
        What `despeckle` measured.
    own_misfit : float
        The distance from the image that it was fitted to, which others are judged against.
    positions : tuple of float
        Where classes are levels of one brightness, each component's place among them: the rank of
        a pure level, or for a blend a number between two ranks.
    experts : tuple of Expert
        Where strokes have weighed several sets of features, the classes in each. They then decide,
        and the `density` only says what the classes' values are.
    own_shares, own_doubt : tuple of float, float
        What the experts made of the painted images, which others are judged against.
    """

    classes: tuple[TissueClass, ...]
    density: Density = field(repr=False)
    owners: tuple[int, ...] = field(repr=False)
    channels: Channels = field(repr=False)
    features: Features
    prior: Prior
    settings: Mapping[str, Any] = field(default_factory=dict)
    trace: tuple[float, ...] = field(default=(), repr=False)
    decisions: Mapping[str, Decision] = field(default_factory=dict, repr=False)
    speckle: Speckle | None = field(default=None, repr=False)
    own_misfit: float = field(default=0.0, repr=False)
    positions: tuple[float, ...] = field(default=(), repr=False)
    experts: tuple[Expert, ...] = field(default=(), repr=False)
    own_shares: tuple[float, ...] = field(default=(), repr=False)
    own_doubt: float = field(default=0.0, repr=False)

    @cached_property
    def mixture(self) -> ClassMixture:
        low, high = (
            end[0] - self.channels.offset[0] for end in (self.channels.low, self.channels.high)
        )
        return ClassMixture(self.density, self.owners, self.positions, (low, high))

    @property
    def added_features(self) -> int:
        """How many features there are beside the channels."""
        return self.features.count(len(self.channels.used)) - len(self.channels.used)

    @property
    def has_blends(self) -> bool:
        """Whether some components are blends of two classes."""
        return any(position % 1 for position in self.positions)

    @property
    def family(self) -> str:
        """The name of the components' distribution, such as "gaussian"."""
        return self.density.components.name

    @property
    def ids(self) -> np.ndarray:
        """The classes' IDs, in the type that labels have."""
        ids = [one.id for one in self.classes]
        return np.array(ids, np.min_scalar_type(max(ids)))

    @property
    def weights(self) -> np.ndarray:
        """Each class's share of the pixels that were fitted."""
        return self.mixture.membership @ self.density.weights

    @property
    def means(self) -> np.ndarray:
        """Each class's mean in the channels used, (K, D), in the image's units."""
        shares = self.mixture.membership * self.density.weights / self.weights[:, None]
        means = self.density.components.means[:, : len(self.channels.used)]
        return shares @ means + self.channels.offset

    def save(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Write the model as JSON, for `load_model`. Another file there needs `overwrite`."""
        from .model_file import MODEL_FILE, to_document

        MODEL_FILE.save(to_document(self), path, overwrite)

    def decided(self, **decisions: Decision) -> Self:
        return replace(self, decisions={**self.decisions, **decisions})

    def matched_to(self, scan: Scan, alpha: bool = False) -> Self:
        """The same model for a scan with another order of channels or another pixel size.

        If the scan's last channel is `alpha`, that does not count.
        """
        channels = self.channels.found_in(scan.channel_names, scan.size("c"), alpha)
        if (channels.count, channels.used) != (self.channels.count, self.channels.used):
            moved = dict(zip(channels.used, self.channels.used, strict=True))
            speckle = self.speckle and self.speckle.rearranged(moved, channels.count)
            return replace(self, channels=channels, speckle=speckle).matched_to(scan, alpha)
        zoom = channels.zoom(scan)
        kinds = [self.features, *(one.features for one in self.experts)]
        if abs(zoom - 1) < 1e-3 or all(one.zoomed(zoom) is one for one in kinds):
            return self
        if not 1 / MOST_ZOOM <= zoom <= MOST_ZOOM:
            raise ValueError(
                f"The model is for pixels of {channels.pixel_size:g} {channels.unit or 'units'}, "
                f"which is {zoom:.3g} times the image's. Check its scale, or resample it."
            )
        channels = replace(channels.of_scan(scan), names=channels.names)
        experts = tuple(replace(one, features=one.features.zoomed(zoom)) for one in self.experts)
        zoomed = replace(self, features=self.features.zoomed(zoom), prior=self.prior.zoomed(zoom))
        return replace(zoomed, channels=channels, experts=experts)

    def with_weights(self, folder: str | None) -> Self:
        """With any pretrained weights that it needs loaded, from a `folder` if one is given."""
        loaded = [one.features.with_weights(folder, silent) for one in self.experts]
        if loaded == [one.features for one in self.experts]:
            return self
        pairs = zip(self.experts, loaded, strict=True)
        return replace(self, experts=tuple(replace(one, features=own) for one, own in pairs))

    def renamed(self, names: Mapping[int, str]) -> Self:
        """A copy in which the classes with these IDs have these names."""
        self.indices(list(names))
        classes = (replace(one, name=str(names.get(one.id, one.name))) for one in self.classes)
        return replace(self, classes=tuple(classes))

    def merged(self, ids: Sequence[int]) -> Self:
        """A copy in which the classes with these IDs are one, with the first one's ID and name."""
        first, *others = self.indices(list(dict.fromkeys(ids)))
        kept = [k for k in range(len(self.classes)) if k not in others]
        moved = [kept.index(first if k in others else k) for k in range(len(self.classes))]
        owners = tuple(moved[k] for k in self.owners)
        classes = tuple(self.classes[k] for k in kept)
        experts = tuple(one.with_owners(moved) for one in self.experts)
        shares = np.bincount(moved, self.own_shares).clip(max=1).tolist() if experts else ()
        merged = replace(self, classes=classes, owners=owners, experts=experts)
        return replace(merged, own_shares=tuple(shares))

    def indices(self, ids: Sequence[int]) -> list[int]:
        """Where the classes with these IDs are in `classes`, and among the posteriors."""
        known = self.ids.tolist()
        for one in ids:
            if one not in known:
                raise ValueError(f"The model has no class {one}. Its classes are {known}.")
        return [known.index(one) for one in ids]

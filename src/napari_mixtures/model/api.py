"""`Model`: everything that a fit learns and that can be applied to another image."""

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
from .exposure import ReferenceExposure
from .speckle_levels import Speckle

UNFITTED = Density(Gaussian(np.zeros((0, 1)), np.zeros((0, 1, 1))), np.zeros(0))
"""An empty density: the placeholder in a model whose other parts are still being chosen."""
MAX_ZOOM = 8
"""The largest ratio between a model's pixel size and an image's, for features that are rescaled.
Beyond it, their filters would be narrower than a pixel or too wide for a block's halo."""


@dataclass(frozen=True, eq=False)
class Model:
    """A fitted classifier of pixels. It is immutable, and holds no pixels.

    Attributes
    ----------
    classes : tuple of TissueClass
        Each class's `id`, `name` and `colour`.
    density : Density
        The mixture. Each class has one or more of its components.
    owners : tuple of int
        For each component, the index of its class in `classes`.
    channels : Channels
        Which channels are read, with their names, their bounds and the pixel size.
    features : Features
        The function from channels to the planes that `density` models.
    prior : Prior
        The spatial prior.
    settings : mapping
        The options with which the model was fitted.
    trace : tuple of float
        The fit's objective after each iteration.
    decisions : mapping of str to Decision
        Each choice that the fit made automatically, with its reason.
    speckle : Speckle or None
        The speckle statistics that `despeckle` measured.
    own_misfit : float
        The model's misfit to its training image. It is subtracted from that of other images.
    positions : tuple of float
        Each component's place in the first channel's order of brightness, if it has one: a whole
        number for a pure level, and a fraction between two for a partial-volume component.
    experts : tuple of Expert
        The ensemble of classifiers of a painted model. If there are any, they decide the labels,
        and `density` only describes the classes' channel values.
    own_shares : tuple of float
        With experts, the fraction of the training images that each class took.
    own_doubt : float
        With experts, 1 minus the Dice overlap that they expected on the training images.
    exposure : ReferenceExposure or None
        If given, each image is mapped to this exposure before the model sees it.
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
    exposure: ReferenceExposure | None = field(default=None, repr=False)

    @cached_property
    def mixture(self) -> ClassMixture:
        """The density with its components grouped into classes."""
        low, high = (
            end[0] - self.channels.offset[0] for end in (self.channels.low, self.channels.high)
        )
        return ClassMixture(self.density, self.owners, self.positions, (low, high))

    @property
    def added_features(self) -> int:
        """The number of feature planes beyond the channels themselves."""
        return self.features.count(len(self.channels.used)) - len(self.channels.used)

    @property
    def is_painted(self) -> bool:
        """Whether strokes defined the classes. Only such a fit records `priors` in its settings."""
        return "priors" in self.settings

    @property
    def has_blends(self) -> bool:
        """Whether any component is a partial-volume mixture of two classes."""
        return any(position % 1 for position in self.positions)

    @property
    def family(self) -> str:
        """The name of the components' distribution, such as "gaussian"."""
        return self.density.components.name

    @property
    def ids(self) -> np.ndarray:
        """The class IDs, shape (K,), in the dtype of the labels."""
        ids = [tissue.id for tissue in self.classes]
        return np.array(ids, np.min_scalar_type(max(ids)))

    @property
    def weights(self) -> np.ndarray:
        """Each class's fraction of the fitted pixels, shape (K,)."""
        return self.mixture.membership @ self.density.weights

    @property
    def means(self) -> np.ndarray:
        """Each class's mean in each channel used, shape (K, C), in the image's units."""
        shares = self.mixture.membership * self.density.weights / self.weights[:, None]
        means = self.density.components.means[:, : len(self.channels.used)]
        return shares @ means + self.channels.offset

    def save(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Write the model as JSON. A different file at `path` is replaced only with `overwrite`."""
        from .model_file import MODEL_FILE, to_document

        MODEL_FILE.save(to_document(self), path, overwrite)

    def decided(self, **decisions: Decision) -> Self:
        """Return a copy with these entries added to `decisions`."""
        return replace(self, decisions={**self.decisions, **decisions})

    def matched_to(self, scan: Scan, alpha: bool = False) -> Self:
        """Return the model adapted to a scan's order of channels and its pixel size.

        `alpha` says that the scan's last channel is opacity, which is not counted as a channel.
        """
        channels = self.channels.found_in(scan.channel_names, scan.size("c"), alpha)
        if (channels.count, channels.used) != (self.channels.count, self.channels.used):
            moved = dict(zip(channels.used, self.channels.used, strict=True))
            speckle = self.speckle and self.speckle.rearranged(moved, channels.count)
            return replace(self, channels=channels, speckle=speckle).matched_to(scan, alpha)
        zoom = channels.zoom(scan)
        kinds = [self.features, *(expert.features for expert in self.experts)]
        if abs(zoom - 1) < 1e-3 or all(kind.zoomed(zoom) is kind for kind in kinds):
            return self
        if not 1 / MAX_ZOOM <= zoom <= MAX_ZOOM:
            raise ValueError(
                f"The model is for pixels of {channels.pixel_size:g} {channels.unit or 'units'}, "
                f"which is {zoom:.3g} times the image's. Check its scale, or resample it."
            )
        channels = replace(channels.of_scan(scan), names=channels.names)
        experts = tuple(
            replace(expert, features=expert.features.zoomed(zoom)) for expert in self.experts
        )
        zoomed = replace(self, features=self.features.zoomed(zoom), prior=self.prior.zoomed(zoom))
        exposure = self.exposure and self.exposure.zoomed(zoom)
        return replace(zoomed, channels=channels, experts=experts, exposure=exposure)

    def with_weights(self, folder: str | None) -> Self:
        """Return the model with any pretrained network loaded, from `folder` if not None."""
        loaded = [expert.features.with_weights(folder, silent) for expert in self.experts]
        if loaded == [expert.features for expert in self.experts]:
            return self
        pairs = zip(self.experts, loaded, strict=True)
        return replace(
            self, experts=tuple(replace(expert, features=features) for expert, features in pairs)
        )

    def renamed(self, names: Mapping[int, str]) -> Self:
        """Return a copy with new class names, given as a mapping from class ID to name."""
        self.indices(list(names))
        classes = (
            replace(tissue, name=str(names.get(tissue.id, tissue.name))) for tissue in self.classes
        )
        return replace(self, classes=tuple(classes))

    def merged(self, ids: Sequence[int]) -> Self:
        """Return a copy in which the classes with these IDs form one, named as the first is."""
        first, *others = self.indices(list(dict.fromkeys(ids)))
        kept = [k for k in range(len(self.classes)) if k not in others]
        new_indices = [kept.index(first if k in others else k) for k in range(len(self.classes))]
        owners = tuple(new_indices[k] for k in self.owners)
        classes = tuple(self.classes[k] for k in kept)
        experts = tuple(expert.with_owners(new_indices) for expert in self.experts)
        shares = np.bincount(new_indices, self.own_shares).clip(max=1).tolist() if experts else ()
        merged = replace(self, classes=classes, owners=owners, experts=experts)
        return replace(merged, own_shares=tuple(shares))

    def indices(self, ids: Sequence[int]) -> list[int]:
        """Return the index of each class ID in `classes`, which is its index in the posteriors."""
        known = self.ids.tolist()
        for class_id in ids:
            if class_id not in known:
                raise ValueError(f"The model has no class {class_id}. Its classes are {known}.")
        return [known.index(class_id) for class_id in ids]

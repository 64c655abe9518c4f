"""What a fit learns that holds for another image too."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from ..data.tissue_class import TissueClass
from ..mixture.density import Density
from ..priors.potts import SpatialPrior


@dataclass(frozen=True, eq=False)
class Intake:
    """How an image's channels become the values that the mixture describes.

    Of the image's `channels`, those `used` are kept, held between `low` and `high`, and have
    `offset` taken away. They are then averaged in a Gaussian window of width `blur`.

    A painted model also describes `texture`: contrast, edges and roughness, measured in that
    unit of the image's values, follow the channels.
    """

    channels: int
    used: tuple[int, ...]
    offset: np.ndarray
    low: np.ndarray
    high: np.ndarray
    blur: float = 0.0
    texture: float | None = None


@dataclass(frozen=True)
class SpeckleLevel:
    """How strong one channel's speckle is, once a few grains of it have been averaged.

    At a brightness of `origin` + b · `knee`, its deviation is `deviation` · (1 + b)^`growth`
    knees. A `deviation` of 0 means that there is none.
    """

    origin: float
    knee: float
    growth: float
    deviation: float


@dataclass(frozen=True)
class Speckle:
    """What `despeckle` measures: the `grain` in pixels along z, y and x, and each channel's level.

    `contrast` is its deviation over the whole image's, in the channel where that is greatest.
    Grey stored as RGB has one level, and pixels whose channels part by more than `tint` are colour
    drawn over it. With a `dynamic_range_db`, from 0 to `white`, the levels are those of amplitudes.
    """

    grain: tuple[float, float, float]
    levels: tuple[SpeckleLevel, ...]
    contrast: float = 1.0
    tint: float | None = None
    dynamic_range_db: float | None = None
    white: float = 255.0


@dataclass(frozen=True, eq=False)
class Model:
    """Classes, each one or more components of a mixture, and the spatial prior that joins them.

    `owners` gives each component's index in `classes`. `settings` are the options that made the
    model, and `trace` is its fit's objective at each round. `own_misfit` is how far it is from the
    image that it was fitted to, which other images are judged against.
    """

    classes: tuple[TissueClass, ...]
    density: Density = field(repr=False)
    owners: tuple[int, ...] = field(repr=False)
    intake: Intake = field(repr=False)
    prior: SpatialPrior
    settings: Mapping[str, Any] = field(default_factory=dict)
    trace: tuple[float, ...] = field(default=(), repr=False)
    speckle: Speckle | None = field(default=None, repr=False)
    own_misfit: float = field(default=0.0, repr=False)

    @property
    def family(self) -> str:
        return self.density.components.name

    @property
    def ids(self) -> np.ndarray:
        """The classes' IDs, in the type that labels have."""
        ids = [one.id for one in self.classes]
        return np.array(ids, np.min_scalar_type(max(ids)))

    @property
    def membership(self) -> np.ndarray:
        """(classes, components), true where a component is a class's."""
        return np.array(self.owners) == np.arange(len(self.classes))[:, None]

    @property
    def weights(self) -> np.ndarray:
        """Each class's share of the pixels that were fitted."""
        return self.membership @ self.density.weights

    @property
    def means(self) -> np.ndarray:
        """Each class's mean in the channels used, (K, D), in the image's units."""
        shares = self.membership * self.density.weights / self.weights[:, None]
        means = self.density.components.means[:, : len(self.intake.used)]
        return shares @ means + self.intake.offset

    def save(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Write the model as JSON, for `load_model`. Another file there needs `overwrite`."""
        from .model_file import save_model  # pydantic is slow to import

        save_model(self, path, overwrite)

    def renamed(self, names: Mapping[int, str]) -> Self:
        """A copy in which the classes with these IDs have these names."""
        self.indices(list(names))
        classes = (replace(one, name=str(names.get(one.id, one.name))) for one in self.classes)
        return replace(self, classes=tuple(classes))

    def merged(self, ids: Sequence[int]) -> Self:
        """A copy in which the classes with these IDs are one, with the first one's ID and name."""
        first, *others = self.indices(list(dict.fromkeys(ids)))
        kept = [k for k in range(len(self.classes)) if k not in others]
        owners = tuple(kept.index(first if k in others else k) for k in self.owners)
        return replace(self, classes=tuple(self.classes[k] for k in kept), owners=owners)

    def indices(self, ids: Sequence[int]) -> list[int]:
        """Where the classes with these IDs are in `classes`, and among the posteriors."""
        known = self.ids.tolist()
        for one in ids:
            if one not in known:
                raise ValueError(f"The model has no class {one}. Its classes are {known}.")
        return [known.index(one) for one in ids]

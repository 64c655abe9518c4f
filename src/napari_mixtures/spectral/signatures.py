"""What painted references teach about materials, for this scene and for others."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Annotated, Self

import numpy as np
import pandas as pd
from annotated_types import Ge, Len

from ..data.checks import MAX_CLASSES
from ..data.fields import Index, Matrix, Name, Vector
from ..data.tissue_class import TissueClass, is_colour
from ..features.values import Values
from ..mixture.density import Density
from ..mixture.families import Gaussian
from ..model.api import Model
from ..model.channels import Channels
from ..priors.independent import Independent

REACH = 8
"""A value is held within this many deviations of some material, so a hot pixel sways little."""


@dataclass(frozen=True, eq=False)
class Material(TissueClass):
    """A mixture of Gaussians fitted to a material's pooled bands. Component k is band k's.

    `correlations` (B, B) are those between the bands, which only the likelihood rule uses.
    `exact` says whether the moment equations had a root, and `pixels` how many were fitted.
    """

    means: Vector
    deviations: Vector
    weights: Vector
    correlations: Matrix = field(repr=False)
    exact: bool
    pixels: Annotated[int, Ge(1)]

    @property
    def pooled(self) -> Model:
        """The mixture itself: a model of one channel, with a class for each band."""
        count = len(self.means)
        components = Gaussian(self.means[:, None], self.deviations[:, None, None] ** 2)
        return Model(
            tuple(TissueClass.numbered(band + 1) for band in range(count)),
            Density(components, self.weights),
            tuple(range(count)),
            Channels(1, (0,), np.zeros(1), np.full(1, -np.inf), np.full(1, np.inf)),
            Values(),
            Independent(0),
        )


@dataclass(frozen=True, eq=False)
class Signatures:
    """Materials, for images of this many `channels`, of which those `used` are the bands."""

    materials: Annotated[tuple[Material, ...], Len(2, MAX_CLASSES)]
    channels: int
    used: tuple[Index, ...]
    band_names: tuple[Name, ...]

    @property
    def means(self) -> np.ndarray:
        """(materials, bands), in the image's units."""
        return np.array([one.means for one in self.materials])

    @property
    def deviations(self) -> np.ndarray:
        """(materials, bands), in the image's units."""
        return np.array([one.deviations for one in self.materials])

    @cached_property
    def model(self) -> Model:
        """Each material as one Gaussian over the bands, all equally likely."""
        means, deviations, count = self.means, self.deviations, len(self.materials)
        low = (means - REACH * deviations).min(axis=0)
        high = (means + REACH * deviations).max(axis=0)
        offset = means.min(axis=0)
        covariances = np.array([one.correlations for one in self.materials])
        covariances *= deviations[:, :, None] * deviations[:, None]
        return Model(
            tuple(TissueClass(one.id, one.name, one.colour) for one in self.materials),
            Density(Gaussian(means - offset, covariances), np.full(count, 1 / count)),
            tuple(range(count)),
            Channels(self.channels, self.used, offset, low, high, self.band_names),
            Values(),
            Independent(0),
        )

    def table(self) -> pd.DataFrame:
        """A row for each material and band."""
        rows = [
            (one.id, one.name, *component, one.exact, one.pixels)
            for one in self.materials
            for component in zip(
                self.band_names, one.means, one.deviations, one.weights, strict=True
            )
        ]
        columns = ["id", "name", "band", "mean", "std", "weight", "exact", "pixels"]
        return pd.DataFrame(rows, columns=columns)

    def renamed(self, names: Mapping[int, str]) -> Self:
        """A copy in which the materials with these IDs have these names."""
        pairs = zip(self.materials, self.model.renamed(names).classes, strict=True)
        return replace(self, materials=tuple(replace(one, name=new.name) for one, new in pairs))

    def recoloured(self, colours: Mapping[int, str]) -> Self:
        """A copy in which the materials with these IDs have these colours, as "#rrggbb"."""
        self.model.indices(list(colours))
        for colour in colours.values():
            if not is_colour(colour):
                raise ValueError(f"The colour {colour!r} must be written as '#rrggbb'.")
        materials = (replace(one, colour=colours.get(one.id, one.colour)) for one in self.materials)
        return replace(self, materials=tuple(materials))

    def save(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Write JSON, for `load_signatures`. Another file there needs `overwrite`."""
        from ..model.json_file import plain  # pydantic is slow to import
        from .signature_file import SIGNATURE_FILE

        SIGNATURE_FILE.save(SIGNATURE_FILE.header | plain(self), path, overwrite)

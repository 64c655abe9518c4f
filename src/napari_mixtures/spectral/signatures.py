"""What painted references teach about materials, for this scene and for others."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from ..data.tissue_class import TissueClass
from ..mixture.density import Density
from ..mixture.families import Gaussian
from ..model.api import Intake, Model
from ..priors.potts import SpatialPrior

REACH = 8
"""A value is held within this many deviations of some material, so a hot pixel sways little."""


@dataclass(frozen=True, eq=False)
class Material:
    """A mixture of Gaussians fitted to a material's pooled bands. Component k is band k's.

    `correlations` (B, B) are those between the bands, which only the likelihood rule uses.
    `exact` says whether the moment equations had a root, and `pixels` how many were fitted.
    """

    id: int
    name: str
    colour: str
    means: np.ndarray
    deviations: np.ndarray
    weights: np.ndarray
    correlations: np.ndarray = field(repr=False)
    exact: bool
    pixels: int

    @property
    def pooled(self) -> Model:
        """The mixture itself: a model of one channel, with a class for each band."""
        count = len(self.means)
        components = Gaussian(self.means[:, None], self.deviations[:, None, None] ** 2)
        return Model(
            tuple(TissueClass.numbered(band + 1) for band in range(count)),
            Density(components, self.weights),
            tuple(range(count)),
            Intake(1, (0,), np.zeros(1), np.full(1, -np.inf), np.full(1, np.inf)),
            SpatialPrior(strength=0),
        )


@dataclass(frozen=True, eq=False)
class Signatures:
    """Materials, for images of this many `channels`, of which those `used` are the bands."""

    materials: tuple[Material, ...]
    channels: int
    used: tuple[int, ...]
    band_names: tuple[str, ...]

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
            Intake(self.channels, self.used, offset, low, high),
            SpatialPrior(strength=0),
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
            if not isinstance(colour, str) or not re.fullmatch("#[0-9a-fA-F]{6}", colour):
                raise ValueError(f"The colour {colour!r} must be written as '#rrggbb'.")
        materials = (replace(one, colour=colours.get(one.id, one.colour)) for one in self.materials)
        return replace(self, materials=tuple(materials))

    def matched(self, channel_names: Sequence[str]) -> Self:
        """For an image with these channels: by name if it names every band, or else by position."""
        names, bands = list(channel_names), self.band_names
        named = all(names.count(band) == bands.count(band) == 1 for band in bands)
        if not named or len(names) != self.channels:
            return self
        return replace(self, used=tuple(map(names.index, bands)))

    def save(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Write JSON, for `load_signatures`. Another file there needs `overwrite`."""
        from .signature_file import save_signatures  # pydantic is slow to import

        save_signatures(self, path, overwrite)

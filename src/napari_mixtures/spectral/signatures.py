"""Spectral signatures: each material's mean and standard deviation in each band."""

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


@dataclass(frozen=True)
class SignatureParameters:
    """Tuned values for fitting and applying signatures. One with no stated origin is empirical."""

    max_pixels: int = 2**16
    """A material with more pixels is subsampled. These give its mean to 0.4% of its deviation."""
    min_stroke_side: int = 5
    """In pixels. A material with fewer painted pixels than this squared is dilated by a square of
    this side, so that its variance can be estimated.
    """
    fence: int = 3
    """Tukey's outer fence, in interquartile ranges beyond a quartile: 4.7 standard deviations of a
    Gaussian. Pixels beyond it are faults, or paint on another material.
    """
    clip_deviations: int = 8
    """In standard deviations. Values further from every material are clipped, such as hot pixels.
    """
    unknown_share: float = 0.001
    """The prior probability that a window shows a material that was not painted."""
    unknown_spread: float = 3.0
    """Its pixels' distance from the nearest material, as a multiple of that material's own."""
    independent_pixels: int = 5
    """A window counts as this many pixels of evidence for it, since neighbours are correlated."""


PARAMETERS = SignatureParameters()


@dataclass(frozen=True, eq=False)
class Material(TissueClass):
    """One material's signature: a Gaussian mixture of its B pooled bands, one component a band.

    Attributes
    ----------
    means, deviations : ndarray of shape (B,)
        In the image's units.
    weights : ndarray of shape (B,)
        They sum to 1.
    correlations : ndarray of shape (B, B)
        Between the bands. Only the likelihood rule uses them.
    exact : bool
        Whether the moment equations had a root.
    pixels : int
        How many pixels were fitted.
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
    """The signatures of several materials, which can be saved and applied to other scenes.

    Attributes
    ----------
    materials : tuple of Material
    channels : int
        How many channels an image must have.
    used : tuple of int
        The indices of the channels that are the bands.
    band_names : tuple of str
    """

    materials: Annotated[tuple[Material, ...], Len(2, MAX_CLASSES)]
    channels: int
    used: tuple[Index, ...]
    band_names: tuple[Name, ...]

    @property
    def means(self) -> np.ndarray:
        """Each material's mean in each band, (materials, bands), in the image's units."""
        return np.array([material.means for material in self.materials])

    @property
    def deviations(self) -> np.ndarray:
        """The standard deviations, (materials, bands), in the image's units."""
        return np.array([material.deviations for material in self.materials])

    @cached_property
    def model(self) -> Model:
        """Each material as one Gaussian over the bands, all equally likely."""
        means, deviations, count = self.means, self.deviations, len(self.materials)
        low = (means - PARAMETERS.clip_deviations * deviations).min(axis=0)
        high = (means + PARAMETERS.clip_deviations * deviations).max(axis=0)
        offset = means.min(axis=0)
        covariances = np.array([material.correlations for material in self.materials])
        covariances *= deviations[:, :, None] * deviations[:, None]
        return Model(
            tuple(
                TissueClass(material.id, material.name, material.colour)
                for material in self.materials
            ),
            Density(Gaussian(means - offset, covariances), np.full(count, 1 / count)),
            tuple(range(count)),
            Channels(self.channels, self.used, offset, low, high, self.band_names),
            Values(),
            Independent(0),
        )

    def table(self) -> pd.DataFrame:
        """A row for each material and band."""
        rows = [
            (material.id, material.name, *component, material.exact, material.pixels)
            for material in self.materials
            for component in zip(
                self.band_names, material.means, material.deviations, material.weights, strict=True
            )
        ]
        columns = ["id", "name", "band", "mean", "std", "weight", "exact", "pixels"]
        return pd.DataFrame(rows, columns=columns)

    def renamed(self, names: Mapping[int, str]) -> Self:
        """A copy in which the materials with these IDs have these names."""
        pairs = zip(self.materials, self.model.renamed(names).classes, strict=True)
        return replace(
            self, materials=tuple(replace(material, name=new.name) for material, new in pairs)
        )

    def recoloured(self, colours: Mapping[int, str]) -> Self:
        """A copy in which the materials with these IDs have these colours, as "#rrggbb"."""
        self.model.indices(list(colours))
        for colour in colours.values():
            if not is_colour(colour):
                raise ValueError(f"The colour {colour!r} must be written as '#rrggbb'.")
        materials = (
            replace(material, colour=colours.get(material.id, material.colour))
            for material in self.materials
        )
        return replace(self, materials=tuple(materials))

    def save(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Write JSON, for `load_signatures`. Another file there needs `overwrite`."""
        from ..model.json_file import plain  # pydantic is slow to import
        from .signature_file import SIGNATURE_FILE

        SIGNATURE_FILE.save(SIGNATURE_FILE.header | plain(self), path, overwrite)

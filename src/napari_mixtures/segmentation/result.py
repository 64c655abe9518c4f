"""What `segment` returns."""

import copy
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property, partial
from math import prod
from typing import Any, ClassVar, Self

import dask.array as da
import numpy as np

from ..data.block import Block
from ..data.decision import Decision
from ..data.progress import Progress, silent
from ..data.result import Layout, Result
from ..data.scan import Array, Scan
from ..data.strokes import Strokes
from ..data.tissue_class import TissueClass
from ..engine.cache import LRUCache
from ..engine.running import compute
from ..engine.tiles import GRID, NamedArray, Output, Tile, map_tiles, read_regions
from ..model import detail, posteriors
from ..model.api import Model
from ..model.fractions import Unmixing
from ..model.misfit import POOR, misfit_of_sample
from ..prepare.illumination.correction import Illumination
from ..prepare.pyramid import downsampling_factors, survey_levels
from ..prepare.source import Source
from ..prepare.survey import Survey
from ..priors import Prior
from ..priors.atlas import Atlas
from .coarse_models import CoarseModels

KEPT_BYTES = 2**30
"""An image in memory keeps its posteriors if they are no larger. If they are, each output is
computed tile by tile when it is first asked for."""


@dataclass(frozen=True, eq=False)
class Segmentation(Result):
    """The labels and probability maps that a model gives a scan.

    Each map is computed when it is first used. It is a NumPy array if the scan is in memory, and a
    dask array if the scan is lazy. It has the scan's shape without the channel axis, after a class
    axis in the case of `posteriors`, `fractions` and `log_discriminants`.

    Attributes
    ----------
    model : Model
        The model that was applied.
    scan : Scan
        The image that it was applied to.
    survey : Survey
        That image prepared for fitting: its mask, its corrections and a sample of its pixels.
    """

    survey: Survey = field(repr=False)
    model: Model

    MAPS: ClassVar[Mapping[str, Layout]] = {
        "labels": Layout.LABELS,
        "image": Layout.IMAGE,
        "posteriors": Layout.CLASSES,
        "fractions": Layout.CLASSES,
        "uncertainty": Layout.SCALAR,
        "detail": Layout.SCALAR,
        "outliers": Layout.SCALAR,
        "corrected": Layout.IMAGE,
        "illumination": Layout.SCALAR,
    }

    @property
    def scan(self) -> Scan:  # type: ignore[override]
        return self.source.scan

    @property
    def classes(self) -> Sequence[TissueClass]:
        return self.model.classes

    @property
    def ids(self) -> np.ndarray:
        """The IDs (K,) of the `classes`, in the dtype of the labels."""
        return self.model.ids

    @property
    def decisions(self) -> Mapping[str, Decision]:
        """The model's choices, and those that were made for this image."""
        family = Decision(self.model.family, "It is the model's.", "family")
        return {"family": family, **self.model.decisions, **self.survey.decisions}

    @property
    def record(self) -> dict[str, Any]:
        from ..model.model_file import to_document  # pydantic is slow to import

        source, record = self.source, super().record
        values = {entry.name: getattr(self, entry.name) for entry in fields(self)}
        settings = {**self.model.settings, **record["settings"], "masked": source.mask is not None}
        settings["padding_value"] = source.padding and source.padding.value
        settings |= {
            name: value for name, value in values.items() if isinstance(value, str | int | float)
        }
        return record | {"settings": settings, "model": to_document(self.model)}

    @property
    def marks(self) -> list[tuple[Sequence[int], Array]]:
        mask = self.source.mask
        return [] if mask is None else [(mask.array.shape, mask.array)]

    @property
    def source(self) -> Source:
        """The scan with its mask and corrections, from which tiles are read."""
        return self.survey.source

    @cached_property
    def labels(self) -> Array:
        """Each pixel's class ID, and 0 where it is left out, in the smallest unsigned type.

        The IDs are the painted ones, or else run from 1 by rising mean.
        """
        ids = self.ids
        return self._map_over_posteriors(
            partial(posteriors.labels, ids=ids), self.source.output(ids.dtype)
        )

    @cached_property
    def posteriors(self) -> Array:
        """The probability of each of `model.classes`, in float32. All are 0 where left out."""
        return self._computed_unless_lazy(self._posteriors)

    @cached_property
    def fractions(self) -> Array:
        """Each class's partial volume fraction, class axis first.

        They are the `posteriors` if the model has no partial volumes, or if there is an atlas.
        """
        if not self._has_fractions:
            return self.posteriors
        source, unmixing = self.source, Unmixing.of(self.model, self.survey.sample)
        output = source.output(planes=len(self.model.classes))
        return source.map(partial(_fractions_of, unmixing), unmixing.halo(source.ratios), output)

    @cached_property
    def outliers(self) -> Array:
        """True where a pixel's value is far outside the range that the model was fitted to."""
        return self.source.map(
            partial(_outliers_of, self.model), (0, 0, 0), self.source.output(bool)
        )

    @cached_property
    def uncertainty(self) -> Array:
        """From 0 where one class is certain, to 1 where the two likeliest are equally likely."""
        return self._map_over_posteriors(posteriors.uncertainty, self.source.output())

    @cached_property
    def detail(self) -> Array:
        """0 within a class, and 1 on a sharp edge between two."""
        ratios = self.source.ratios
        function = partial(detail.detail, ratios=ratios)
        return self._map_over_posteriors(
            function, self.source.output(), detail.halo(ratios).tolist()
        )

    @cached_property
    def log_discriminants(self) -> Array:
        """log f_k(x) + log prior_k for each of `model.classes`, without the spatial prior.

        float32, class axis first, and NaN where left out.
        """
        halo = posteriors.halo(self.model, self.source.ratios)
        output = self.source.output(planes=len(self.model.classes))
        return self.source.map(partial(_discriminants_of, self.model), halo, output)

    @cached_property
    def illumination(self) -> Array:
        """What the image was divided by: the bias field times each frame's gain, or else 1."""
        output = self.source.output()
        return self.source.map(
            partial(_illumination_of, self.source.illumination), (0, 0, 0), output
        )

    @cached_property
    def corrected(self) -> Array:
        """The image after illumination correction, in float32 and in the scan's shape."""
        return self.source.map(_corrected, (0, 0, 0), self._image_output, [self.source.image])

    @property
    def gains(self) -> np.ndarray:
        """Each frame's brightness relative to the model's, shape (T,), averaged over channels."""
        illumination = self.source.illumination
        found = None if illumination is None else illumination.gains
        return np.ones(self.scan.size("t")) if found is None else found.mean(axis=0)

    @property
    def shifts(self) -> np.ndarray:
        """The offset added to each frame after its gain, shape (T,), averaged over channels."""
        illumination = self.source.illumination
        found = None if illumination is None else illumination.shifts
        return np.zeros(self.scan.size("t")) if found is None else found.mean(axis=0)

    @cached_property
    def misfit(self) -> float:
        """From 0 to 1, how much worse the model fits this image than the one it was fitted to."""
        return misfit_of_sample(self.model, self.survey.sample)

    @property
    def poor_fit(self) -> bool:
        """Whether the `misfit` is so high that the model may not suit this image."""
        return self.misfit > POOR

    @property
    def unsure(self) -> str:
        """Why the classes that were found may be wrong, or "" if there is no such sign."""
        doubt = self.model.decisions.get("unsure")
        return doubt.evidence if doubt and doubt.value else ""

    def pyramid(self, array_of: Callable[[Self], Array], axes: str | None = None) -> list[Array]:
        """One of the maps and its downsampled copies, finest first, for a multiscale viewer.

        There are copies only if the scan has levels or a very large plane. Lazy ones are computed
        from the downsampled image, so they are quick but approximate.

        Parameters
        ----------
        array_of : callable
            Selects the map, as in ``lambda result: result.labels``.
        axes : str, optional
            The map's axes, by default those of the labels.
        """
        if self.scan.lazy:
            return [array_of(level) for level in (self, *self._levels)]
        full, axes = array_of(self), axes or self.scan.label_axes
        steps = [
            dict(zip(GRID, factors, strict=True)) for factors in downsampling_factors(self.scan)
        ]
        return [
            full,
            *(
                full[tuple(np.s_[:: round(factors.get(axis, 1))] for axis in axes)]
                for factors in steps
            ),
        ]

    def posterior(self, class_id: int) -> Array:
        """The probability of the class with this ID, in the shape of `labels`."""
        (index,) = self.model.indices([class_id])
        if isinstance(self._posteriors, np.ndarray):
            return self._posteriors[index]
        return self._map_over_posteriors(
            partial(np.take, indices=index, axis=0), self.source.output()
        )

    def in_bulk(self) -> Self:
        """The same result, with lazy chunks sized for computing all of it instead of one plane."""
        if not self.scan.lazy or self.source.bulk:
            return self
        return replace(self, survey=replace(self.survey, source=replace(self.source, bulk=True)))

    def with_posteriors(self, stored: Array) -> Self:
        """A copy that derives its maps from `stored`, which has the shape of `posteriors`."""
        result = replace(self)
        result.__dict__["_posteriors"] = stored
        return result

    def with_classes(self, classes: Sequence[TissueClass]) -> Self:
        """A copy whose classes have other names or colours. Nothing is computed again."""
        renamed = copy.copy(self)
        renamed.__dict__["model"] = replace(self.model, classes=tuple(classes))
        return renamed

    def compute_now(self, progress: Progress = silent) -> Self:
        """Compute the posteriors now, with progress, and return self. Lazy ones stay lazy."""
        if "_posteriors" not in self.__dict__:
            self.__dict__["_posteriors"] = self._map_posteriors(progress)
        return self

    @property
    def _image_output(self) -> Output:
        """The description of a float32 map that has the scan's shape, with its channels."""
        return Output(self.scan.axes, lead=(self.scan.size("c"),) if "c" in self.scan.axes else ())

    @cached_property
    def sample_posteriors(self) -> np.ndarray:
        """The posteriors (K, patches, z, y, x) of the sampled patches, each computed separately."""
        function, sample, regions = (
            self._tile_function()[0],
            self.survey.sample,
            self.survey.regions,
        )
        maps = [read_regions(named, regions) for named in self._prior.maps]
        whole = tuple(slice(0, size) for size in (1, *sample.valid.shape[1:]))
        patches = [
            function(
                sample.frame(i, region),
                Tile(region, whole),
                *(prior_map[:, i : i + 1] for prior_map in maps),
            )
            for i, region in enumerate(regions)
        ]
        return np.concatenate(patches, axis=1)

    def _coarser(self) -> list[Survey]:
        """A survey for each downsampled level of the scan, finest first."""
        return survey_levels(self.survey)

    @cached_property
    def _levels(self) -> list[Any]:
        """A segmentation of each downsampled level, by the model adjusted to that resolution."""
        surveys = self._coarser()
        if not surveys:
            return []
        models = CoarseModels(self.model, self.survey.sample, self.sample_posteriors)
        return [self._level(level, models.suited_to(level.sample)) for level in surveys]

    def _level(self, survey: Survey, model: Model) -> "Segmentation":
        return Segmentation(survey, model)

    @cached_property
    def _posteriors(self) -> Array:
        return self._map_posteriors(silent)

    def _map_posteriors(self, progress: Progress) -> Array:
        """The posteriors, class axis first. They are lazy if the scan is, or above `KEPT_BYTES`."""
        source, count = self.source, len(self.ids)
        if not self.scan.lazy and 4 * count * prod(source.shape) > KEPT_BYTES:
            wrapped = replace(self.scan, data=da.from_array(self.scan.data, name=False))
            source = replace(source, scan=wrapped, bulk=True)
        return source.map(
            *self._tile_function(), source.output(planes=count), self._prior.maps, progress
        )

    @property
    def _prior(self) -> Prior:
        return self._prior_of(self.model)

    def _prior_of(self, model: Model) -> Prior:
        """The model's spatial prior, combined with the atlas if there is one."""
        spatial, atlas = posteriors.effective_prior(model.prior), self.survey.atlas
        return spatial if atlas is None else Atlas(beneath=spatial, probabilities=atlas)

    @property
    def _has_fractions(self) -> bool:
        return self.model.has_blends and self.survey.atlas is None

    def _tile_function(self) -> tuple[Callable[..., np.ndarray], np.ndarray]:
        """The function that gives a tile's posteriors, and its halo in pixels along z, y and x."""
        halo = posteriors.halo(self.model, self.source.ratios, self._prior)
        return partial(posteriors_of, self.model, self._prior, None, None), halo

    def _map_over_posteriors(
        self,
        function: Callable[[np.ndarray], np.ndarray],
        output: Output,
        halo: Sequence[int] = (0, 0, 0),
    ) -> Array:
        """Apply `function` to each tile's posteriors (K, t, z, y, x), read with this `halo`."""
        named = NamedArray(self._posteriors, "k" + self.scan.label_axes)
        run = partial(_cropped, function)
        return self._computed_unless_lazy(
            map_tiles(run, [named], self.source.tiles(), halo, output)
        )

    def _computed_unless_lazy(self, array: Array) -> Array:
        return array if self.scan.lazy or isinstance(array, np.ndarray) else compute(array)[0]


def posteriors_of(
    model: Model,
    prior: Prior,
    strokes: Strokes | None,
    memory: LRUCache | None,
    block: Block,
    tile: Tile,
    *maps: np.ndarray,
) -> np.ndarray:
    """Compute the posteriors of one tile.

    Parameters
    ----------
    model : Model
    prior : Prior
        The spatial prior.
    strokes : Strokes or None
        Painted pixels, which keep their class.
    memory : LRUCache or None
        A cache of features.
    block : Block
        The pixels of the tile and its halo.
    tile : Tile
        Where the block lies in the scan, and which part of it to return.
    *maps : ndarray of shape (K, t, z, y, x)
        The prior's maps over the block, such as an atlas.

    Returns
    -------
    ndarray of shape (K, t, z, y, x)
        Without the halo.
    """
    if not (inside := tile.crop(block.valid)).any():
        return np.zeros((len(model.classes), *inside.shape), np.float32)
    inner, tile = tile.narrowed(prior.halo(block.ratios))
    maps = tuple(prior_map[:, inner[0], inner[1], inner[2], inner[3]] for prior_map in maps)
    frames, slices, rows, columns = tile.keep
    painted = None if strokes is None else strokes.indices(tile.region, model.ids)
    evidence = posteriors.evidence(model, block, painted, memory, maps, inner)
    return prior(evidence, slices)[:, frames, :, rows, columns]


def _fractions_of(unmixing: Unmixing, block: Block, tile: Tile) -> np.ndarray:
    return tile.crop(unmixing(block))


def _outliers_of(model: Model, block: Block, tile: Tile) -> np.ndarray:
    return tile.crop(model.channels.beyond(block).any(axis=0) & block.valid)


def _discriminants_of(model: Model, block: Block, tile: Tile) -> np.ndarray:
    return tile.crop(posteriors.log_discriminants(model, block))


def _illumination_of(illumination: Illumination | None, block: Block, tile: Tile) -> np.ndarray:
    light = np.ones(block.valid.shape, np.float32)
    return tile.crop(light if illumination is None else light * illumination.over(tile.region))


def _corrected(block: Block, tile: Tile, raw: np.ndarray) -> np.ndarray:
    return tile.crop(np.where(block.valid, block.values, raw).reshape(raw.shape))


def _cropped(function: Callable, tile: Tile, probabilities: np.ndarray) -> np.ndarray:
    return tile.crop(function(probabilities))

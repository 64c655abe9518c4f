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
from ..engine.tiles import GRID, Named, Output, Tile, map_tiles, read_regions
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
    """A model's view of a scan. The arrays are NumPy's if the scan's is, and lazy if it is lazy.

    All have the scan's axes without `c`, after a class axis in the case of `posteriors`.
    `model` is what was applied, and `scan` what it was applied to.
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
    def decisions(self) -> Mapping[str, Decision]:
        """The model's choices, and those that were made for this image."""
        family = Decision(self.model.family, "It is the model's.", "family")
        return {"family": family, **self.model.decisions, **self.survey.decisions}

    @property
    def record(self) -> dict[str, Any]:
        from ..model.model_file import to_document  # pydantic is slow to import

        source, record = self.source, super().record
        own = {one.name: getattr(self, one.name) for one in fields(self)}
        settings = {**self.model.settings, **record["settings"], "masked": source.mask is not None}
        settings["padding_value"] = source.padding and source.padding.value
        settings |= {name: one for name, one in own.items() if isinstance(one, str | int | float)}
        return record | {"settings": settings, "model": to_document(self.model)}

    @property
    def marks(self) -> list[tuple[Sequence[int], Array]]:
        mask = self.source.mask
        return [] if mask is None else [(mask.array.shape, mask.array)]

    @property
    def source(self) -> Source:
        return self.survey.source

    @cached_property
    def labels(self) -> Array:
        """Each pixel's class ID, and 0 where it is left out, in the smallest unsigned type.

        The IDs are the painted ones, or else run from 1 by rising mean.
        """
        ids = self.model.ids
        return self._derived(partial(posteriors.labels, ids=ids), self.source.output(ids.dtype))

    @cached_property
    def posteriors(self) -> Array:
        """The probability of each of `model.classes`, in float32. All are 0 where left out."""
        return self._delivered(self._posteriors)

    @cached_property
    def fractions(self) -> Array:
        """Each class's share of each pixel, class axis first. Without blends, the `posteriors`."""
        if not self._unmixes:
            return self.posteriors
        source, unmixing = self.source, Unmixing.of(self.model, self.survey.sample)
        output = source.output(planes=len(self.model.classes))
        return source.map(partial(_fractions_of, unmixing), unmixing.halo(source.ratios), output)

    @cached_property
    def outliers(self) -> Array:
        """True where a pixel is far beyond all that the model was fitted to."""
        return self.source.map(
            partial(_outliers_of, self.model), (0, 0, 0), self.source.output(bool)
        )

    @cached_property
    def uncertainty(self) -> Array:
        """0 where one class is certain, and 1 where the two likeliest are level."""
        return self._derived(posteriors.uncertainty, self.source.output())

    @cached_property
    def detail(self) -> Array:
        """0 within a class, and 1 on a sharp edge between two."""
        ratios = self.source.ratios
        function = partial(detail.detail, ratios=ratios)
        return self._derived(function, self.source.output(), detail.halo(ratios).tolist())

    @cached_property
    def log_discriminants(self) -> Array:
        """log f_k(x) + log prior_k for each of `model.classes`, before neighbours have a say.

        float32, class axis first, and NaN where left out.
        """
        halo = posteriors.halo(self.model, self.source.ratios)
        output = self.source.output(planes=len(self.model.classes))
        return self.source.map(partial(_discriminants_of, self.model), halo, output)

    @cached_property
    def illumination(self) -> Array:
        """What the image was divided by: its field times each frame's gain, or 1 without them."""
        output = self.source.output()
        return self.source.map(partial(_light_on, self.source.illumination), (0, 0, 0), output)

    @cached_property
    def corrected(self) -> Array:
        """The image as even light would have shown it, in float32 and in the scan's shape."""
        return self.source.map(_corrected, (0, 0, 0), self._like_scan, [self.source.image])

    @property
    def gains(self) -> np.ndarray:
        """Each frame's brightness beside the model's, which is 1 unless the model was adapted."""
        lighting = self.source.illumination
        found = None if lighting is None else lighting.gains
        return np.ones(self.scan.size("t")) if found is None else found

    @property
    def shifts(self) -> np.ndarray:
        """What was added to each frame after its gain, which is 0 unless the model was adapted."""
        lighting = self.source.illumination
        found = None if lighting is None else lighting.shifts
        return np.zeros(self.scan.size("t")) if found is None else found

    @cached_property
    def misfit(self) -> float:
        """From 0 to 1, how much worse the model describes the sample than it did its own image."""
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
        """One of the arrays, such as `lambda result: result.labels`, and coarser copies to view.

        There are copies if the scan has levels or a huge plane. Lazy ones are computed from the
        coarser image, so they are quick and close, but not exact. `axes` are the array's, if they
        are not the labels'.
        """
        if self.scan.lazy:
            return [array_of(level) for level in (self, *self._levels)]
        full, axes = array_of(self), axes or self.scan.label_axes
        steps = [dict(zip(GRID, by, strict=True)) for by in downsampling_factors(self.scan)]
        return [full, *(full[tuple(np.s_[:: round(by.get(a, 1))] for a in axes)] for by in steps)]

    def posterior(self, class_id: int) -> Array:
        """One class's probability."""
        (index,) = self.model.indices([class_id])
        if isinstance(self._posteriors, np.ndarray):
            return self._posteriors[index]
        return self._derived(partial(np.take, indices=index, axis=0), self.source.output())

    def in_bulk(self) -> Self:
        """The same result, with lazy chunks that suit computing all of it and not one plane."""
        if not self.scan.lazy or self.source.bulk:
            return self
        return replace(self, survey=replace(self.survey, source=replace(self.source, bulk=True)))

    def knowing(self, stored: Array) -> Self:
        """A copy that derives its maps from these `stored` posteriors, and so computes none."""
        known = replace(self)
        known.__dict__["_posteriors"] = stored
        return known

    def with_classes(self, classes: Sequence[TissueClass]) -> Self:
        """A copy whose classes have other names or colours. Nothing is computed again."""
        renamed = copy.copy(self)
        renamed.__dict__["model"] = replace(self.model, classes=tuple(classes))
        return renamed

    def started(self, progress: Progress = silent) -> Self:
        """Do now the work that an image in memory needs for any output."""
        if "_posteriors" not in self.__dict__:
            self.__dict__["_posteriors"] = self._map_posteriors(progress)
        return self

    @property
    def _like_scan(self) -> Output:
        return Output(self.scan.axes, lead=(self.scan.size("c"),) if "c" in self.scan.axes else ())

    @cached_property
    def sample_posteriors(self) -> np.ndarray:
        """The posteriors of the survey's sample, each patch taken by itself."""
        function, sample, regions = self._local()[0], self.survey.sample, self.survey.regions
        maps = [read_regions(named, regions) for named in self._prior.maps]
        whole = tuple(slice(0, size) for size in (1, *sample.valid.shape[1:]))
        taught = [
            function(
                sample.frame(i, region), Tile(region, whole), *(one[:, i : i + 1] for one in maps)
            )
            for i, region in enumerate(regions)
        ]
        return np.concatenate(taught, axis=1)

    def _coarser(self) -> list[Survey]:
        return survey_levels(self.survey)

    @cached_property
    def _levels(self) -> list[Any]:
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
        source, count = self.source, len(self.model.classes)
        if not self.scan.lazy and 4 * count * prod(source.shape) > KEPT_BYTES:
            wrapped = replace(self.scan, data=da.from_array(self.scan.data, name=False))
            source = replace(source, scan=wrapped, bulk=True)
        return source.map(*self._local(), source.output(planes=count), self._prior.maps, progress)

    @property
    def _prior(self) -> Prior:
        own, atlas = posteriors.effective_prior(self.model.prior), self.survey.atlas
        return own if atlas is None else Atlas(beneath=own, probabilities=atlas)

    @property
    def _unmixes(self) -> bool:
        return self.model.has_blends and self.survey.atlas is None

    def _local(self) -> tuple[Callable[..., np.ndarray], np.ndarray]:
        """The function that gives a tile's posteriors, and its halo."""
        halo = posteriors.halo(self.model, self.source.ratios, self._prior)
        return partial(posteriors_of, self.model, self._prior, None, None), halo

    def _derived(
        self,
        function: Callable[[np.ndarray], np.ndarray],
        output: Output,
        halo: Sequence[int] = (0, 0, 0),
    ) -> Array:
        named = Named(self._posteriors, "k" + self.scan.label_axes)
        run = partial(_cropped, function)
        return self._delivered(map_tiles(run, [named], self.source.tiles(), halo, output))

    def _delivered(self, array: Array) -> Array:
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
    """A tile's posteriors, in which any painted pixels keep their class."""
    inner = None
    if model.experts:
        inner, tile = tile.narrowed(prior.halo(block.ratios))
        maps = tuple(one[:, inner[0], inner[1], inner[2], inner[3]] for one in maps)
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


def _light_on(lighting: Illumination | None, block: Block, tile: Tile) -> np.ndarray:
    light = np.ones(block.valid.shape, np.float32)
    return tile.crop(light if lighting is None else light * lighting.over(tile.region))


def _corrected(block: Block, tile: Tile, raw: np.ndarray) -> np.ndarray:
    return tile.crop(np.where(block.valid, block.values, raw).reshape(raw.shape))


def _cropped(function: Callable, tile: Tile, probabilities: np.ndarray) -> np.ndarray:
    return tile.crop(function(probabilities))

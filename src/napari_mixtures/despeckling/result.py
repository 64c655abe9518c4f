"""What `despeckle` returns."""

import copy
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, ClassVar, Self

import numpy as np

from ..data.block import Block
from ..data.decision import Decision
from ..data.progress import Progress, silent
from ..data.result import Layout, Result
from ..data.scan import Array, Scan
from ..data.tissue_class import TissueClass
from ..engine.running import compute
from ..engine.tiles import Named, Output, Tile
from ..model.speckle_levels import Speckle
from ..prepare.source import Source
from ..prepare.survey import Survey
from ..segmentation.result import Segmentation
from ..ultrasound.rf.display import WHITE, decompress, log_compress
from .guided_filter import SpeckleFilter
from .published_filter import PublishedFilter
from .residual import RAYLEIGH_MEAN, ResidualCheck
from .speckle_scale import Scale
from .speckle_survey import described, speckle_of

CHECKED_SIDE = 1024
"""The residual is checked on at most this many rows and columns of the middle plane."""


@dataclass(frozen=True, eq=False)
class Despeckled(Result):
    """A filtered scan, with the `speckle` that the filter is sized for.

    It has every attribute of its `segmentation` too, such as `labels`, `detail` and `model`.
    Classes that the filter does not need are fitted when one of those is first asked for.
    """

    survey: Survey = field(repr=False)
    speckle: Speckle
    segmenting: Callable[[], Segmentation] = field(repr=False)
    strength: float = 1.0
    filter: str = "guided"

    MAPS: ClassVar[Mapping[str, Layout]] = {
        "filtered": Layout.IMAGE,
        **Segmentation.MAPS,
        "residual": Layout.IMAGE,
    }

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name in ("segmentation", "segmenting", "survey", "speckle"):
            raise AttributeError(name)
        return getattr(self.segmentation, name)

    @cached_property
    def segmentation(self) -> Segmentation:
        """What `segment` gives, with the speckle in its model."""
        found = copy.copy(self.segmenting())
        found.__dict__["model"] = replace(found.model, speckle=self.speckle)
        return found.in_bulk() if self.source.bulk else found

    @property
    def scan(self) -> Scan:  # type: ignore[override]
        return self.source.scan

    @property
    def source(self) -> Source:
        return self.survey.source

    @property
    def classes(self) -> Sequence[TissueClass]:
        return self.segmentation.classes

    @property
    def decisions(self) -> Mapping[str, Decision]:
        return {**self.segmentation.decisions, "speckle": described(self.speckle)}

    @property
    def record(self) -> dict[str, Any]:
        record = self.segmentation.record
        settings = record["settings"] | {"strength": self.strength, "filter": self.filter}
        return record | {"settings": settings, "decisions": self.decisions}

    @property
    def marks(self) -> list[tuple[Sequence[int], Array]]:
        return self.segmentation.marks

    @cached_property
    def filtered(self) -> Array:
        """float32, in the scan's shape and units. Pixels that are left out keep their values."""
        return self._map_filtered(silent)

    @cached_property
    def residual(self) -> Array:
        """Y/σ̂ in the scan's shape, and NaN where left out. Of an envelope it is unit Rayleigh."""
        filtered = Named(self.filtered, self.scan.axes)
        function = partial(_residual, self.speckle)
        return replace(self.source, illumination=None).map(
            function, (0, 0, 0), self._like_scan, [filtered]
        )

    def check_residual(self) -> ResidualCheck:
        """The residual's distribution in the middle of the scan, beside a unit Rayleigh's."""
        index = []
        for axis, size in zip(self.scan.axes, self.scan.data.shape, strict=True):
            length = min(size, CHECKED_SIDE if axis in "yx" else 1)
            start = 0 if axis == "c" else (size - length + 1) // 2
            index.append(slice(start, start + length))
        return ResidualCheck.of(compute(self.residual[tuple(index)])[0])

    def started(self, progress: Progress = silent) -> Self:
        """Filter an image in memory now. Its posteriors wait until they are asked for."""
        self.__dict__["filtered"] = self._map_filtered(progress)
        return self

    def in_bulk(self) -> Self:
        if not self.scan.lazy or self.source.bulk:
            return self
        survey = replace(self.survey, source=replace(self.source, bulk=True))
        return replace(self, survey=survey)

    def with_classes(self, classes: Sequence[TissueClass]) -> Self:
        """A copy whose classes have other names or colours. Nothing is computed again."""
        renamed, found = copy.copy(self), self.segmentation.with_classes(classes)
        renamed.__dict__.update(segmentation=found, segmenting=given(found))
        return renamed

    def pyramid(self, array_of: Callable[[Any], Array], axes: str | None = None) -> list[Array]:
        """As `Segmentation.pyramid`, for any of this result's arrays."""
        return self.segmentation.pyramid(lambda level: array_of(self._on(level)), axes)

    def _on(self, level: Segmentation) -> Self:
        """The same for a coarser copy. Averaging has left it less speckle, which is measured."""
        if level is self.segmentation:
            return self
        known = self.speckle
        white = None if known.dynamic_range_db is None else known.white
        speckle = speckle_of(None, level.survey, known.dynamic_range_db, white)
        speckle = replace(speckle, painted=known.painted)
        return replace(self, survey=level.survey, speckle=speckle, segmenting=given(level))

    @property
    def _like_scan(self) -> Output:
        return Output(self.scan.axes, lead=(self.scan.size("c"),) if "c" in self.scan.axes else ())

    def _map_filtered(self, progress: Progress) -> Array:
        source, speckle = self.source, self.speckle
        run = (
            SpeckleFilter.of(speckle, source.ratios, self.strength)
            if self.filter == "guided"
            else PublishedFilter.of(source.ratios, self.strength)
        )
        extras = [source.image]
        if self.filter == "published" or speckle.painted:
            extras.append(Named(self.segmentation.posteriors, "k" + self.scan.label_axes))
        function = partial(_filtered, speckle, run if self.strength else None)
        return replace(source, illumination=None).map(
            function, run.halo, self._like_scan, extras, progress
        )


def given(segmentation: Segmentation) -> Callable[[], Segmentation]:
    """The `segmenting` of a result whose classes are known."""
    return partial(copy.copy, segmentation)


def _filtered(
    speckle: Speckle,
    run: SpeckleFilter | PublishedFilter | None,
    block: Block,
    tile: Tile,
    raw: np.ndarray,
    posteriors: np.ndarray | None = None,
) -> np.ndarray:
    """A tile of the `raw` image, with each channel that has speckle filtered where it is valid."""
    frames, slices, rows, columns = tile.keep
    kept = tile.crop(raw).astype(np.float32)
    inside = tile.crop(block.valid)
    if run is None or not inside.any():
        return kept
    channels = kept if kept.ndim == 5 else kept[None]
    shares = None if posteriors is None else posteriors[:, :, slices]
    for channel, level in enumerate(speckle.levels):
        if not level.deviation:
            continue
        values, scale = _amplitudes(speckle, block.values[channel]), Scale(level)
        relative = scale.relative(values) * block.valid
        if isinstance(run, SpeckleFilter):
            relative = run(relative, block.valid, scale, shares, slices, block.origin[2:])
        elif shares is not None:
            relative = run(relative[:, slices], shares)
        clean = _grey_levels(speckle, scale.absolute(relative[frames, :, rows, columns]))
        np.copyto(channels[channel if speckle.tint is None else np.s_[:3]], clean, where=inside)
    return kept


def _residual(speckle: Speckle, block: Block, tile: Tile, filtered: np.ndarray) -> np.ndarray:
    values = _amplitudes(speckle, block.values.reshape(filtered.shape))
    mean = _amplitudes(speckle, filtered)
    out = np.full(filtered.shape, np.nan, np.float32)
    return tile.crop(np.divide(RAYLEIGH_MEAN * values, mean, out, where=block.valid & (mean > 0)))


def _amplitudes(speckle: Speckle, values: np.ndarray) -> np.ndarray:
    range_db, white = speckle.dynamic_range_db, speckle.white
    if range_db is None:
        return values
    return decompress(np.clip(values, 0, white), dynamic_range_db=range_db, white=white)


def _grey_levels(speckle: Speckle, amplitudes: np.ndarray) -> np.ndarray:
    if speckle.dynamic_range_db is None:
        return amplitudes
    grey = log_compress(amplitudes, dynamic_range_db=speckle.dynamic_range_db, reference=1)
    return grey * (speckle.white / WHITE)

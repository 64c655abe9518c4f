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
from ..engine.tiles import NamedArray, Output, Tile
from ..model.speckle_levels import Speckle
from ..prepare.source import Source
from ..prepare.survey import Survey
from ..segmentation.result import Segmentation
from ..ultrasound.rf.display import WHITE, decompress, log_compress
from .detail_preserving_filter import DetailPreservingFilter
from .guided_filter import GuidedSpeckleFilter
from .residual import RAYLEIGH_MEAN, ResidualCheck
from .speckle_estimation import resolve_speckle, speckle_decision
from .speckle_scale import SpeckleScale

CHECKED_SIDE = 1024
"""The residual is checked on at most this many rows and columns of the middle plane."""


@dataclass(frozen=True, eq=False)
class Despeckled(Result):
    """A filtered scan, with the `speckle` that was measured in it.

    It also has every attribute of its `segmentation`, such as `labels`, `detail` and `model`. If
    the filter needs no classes, they are fitted when one of those is first used.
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
        """The result that `segment` gives, with the speckle added to its model."""
        segmentation = copy.copy(self.segmenting())
        segmentation.__dict__["model"] = replace(segmentation.model, speckle=self.speckle)
        return segmentation.in_bulk() if self.source.bulk else segmentation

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
        return {**self.segmentation.decisions, "speckle": speckle_decision(self.speckle)}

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
        filtered = NamedArray(self.filtered, self.scan.axes)
        function = partial(_residual_tile, self.speckle)
        return replace(self.source, illumination=None).map(
            function, (0, 0, 0), self._image_output, [filtered]
        )

    def check_residual(self) -> ResidualCheck:
        """The residual's distribution in the middle of the scan, beside a unit Rayleigh's."""
        index = []
        for axis, size in zip(self.scan.axes, self.scan.data.shape, strict=True):
            length = min(size, CHECKED_SIDE if axis in "yx" else 1)
            start = 0 if axis == "c" else (size - length + 1) // 2
            index.append(slice(start, start + length))
        return ResidualCheck.of(compute(self.residual[tuple(index)])[0])

    def compute_now(self, progress: Progress = silent) -> Self:
        """Compute `filtered` now if the image is in memory, and return this result."""
        self.__dict__["filtered"] = self._map_filtered(progress)
        return self

    def in_bulk(self) -> Self:
        """The same result with larger lazy tiles, which is faster when all of it is computed."""
        if not self.scan.lazy or self.source.bulk:
            return self
        survey = replace(self.survey, source=replace(self.source, bulk=True))
        return replace(self, survey=survey)

    def with_classes(self, classes: Sequence[TissueClass]) -> Self:
        """A copy whose classes have other names or colours. Nothing is computed again."""
        renamed, segmentation = copy.copy(self), self.segmentation.with_classes(classes)
        renamed.__dict__.update(
            segmentation=segmentation, segmenting=constant_segmentation(segmentation)
        )
        return renamed

    def pyramid(self, array_of: Callable[[Any], Array], axes: str | None = None) -> list[Array]:
        """As `Segmentation.pyramid`, for any of this result's arrays."""
        return self.segmentation.pyramid(lambda level: array_of(self._at_level(level)), axes)

    def _at_level(self, level: Segmentation) -> Self:
        """This result for one pyramid level, whose weaker speckle is measured again."""
        if level is self.segmentation:
            return self
        finest = self.speckle
        white = None if finest.dynamic_range_db is None else finest.white
        speckle = resolve_speckle(None, level.survey, finest.dynamic_range_db, white)
        speckle = replace(speckle, painted=finest.painted)
        return replace(
            self, survey=level.survey, speckle=speckle, segmenting=constant_segmentation(level)
        )

    @property
    def _image_output(self) -> Output:
        return Output(self.scan.axes, lead=(self.scan.size("c"),) if "c" in self.scan.axes else ())

    def _map_filtered(self, progress: Progress) -> Array:
        source, speckle = self.source, self.speckle
        speckle_filter = (
            GuidedSpeckleFilter.of(speckle, source.ratios, self.strength)
            if self.filter == "guided"
            else DetailPreservingFilter.of(source.ratios, self.strength)
        )
        extras = [source.image]
        if self.filter == "published" or speckle.painted:
            extras.append(NamedArray(self.segmentation.posteriors, "k" + self.scan.label_axes))
        function = partial(_filter_tile, speckle, speckle_filter if self.strength else None)
        return replace(source, illumination=None).map(
            function, speckle_filter.halo, self._image_output, extras, progress
        )


def constant_segmentation(segmentation: Segmentation) -> Callable[[], Segmentation]:
    """A picklable function that returns a copy of a segmentation that is already fitted."""
    return partial(copy.copy, segmentation)


def _filter_tile(
    speckle: Speckle,
    speckle_filter: GuidedSpeckleFilter | DetailPreservingFilter | None,
    block: Block,
    tile: Tile,
    raw: np.ndarray,
    posteriors: np.ndarray | None = None,
) -> np.ndarray:
    """Filter one tile, and return it as float32 without its halo.

    `raw` is the tile as stored, ([C,] T, Z, Y, X). Invalid pixels and channels without speckle keep
    those values, as do all pixels if `speckle_filter` is None. `posteriors` is (K, T, Z, Y, X).
    """
    frames, slices, rows, columns = tile.keep
    output = tile.crop(raw).astype(np.float32)
    inside = tile.crop(block.valid)
    if speckle_filter is None or not inside.any():
        return output
    channels = output if output.ndim == 5 else output[None]
    probabilities = None if posteriors is None else posteriors[:, :, slices]
    for channel, level in enumerate(speckle.levels):
        if not level.deviation:
            continue
        values, scale = _amplitudes(speckle, block.values[channel]), SpeckleScale(level)
        relative = scale.relative(values) * block.valid
        if isinstance(speckle_filter, GuidedSpeckleFilter):
            relative = speckle_filter(
                relative, block.valid, scale, probabilities, slices, block.origin[2:]
            )
        elif probabilities is not None:
            relative = speckle_filter(relative[:, slices], probabilities)
        clean = _grey_levels(speckle, scale.absolute(relative[frames, :, rows, columns]))
        np.copyto(channels[channel if speckle.tint is None else np.s_[:3]], clean, where=inside)
    return output


def _residual_tile(speckle: Speckle, block: Block, tile: Tile, filtered: np.ndarray) -> np.ndarray:
    """One tile of Y/σ̂, where σ̂ is the `filtered` amplitude over √(π/2). It is NaN if invalid."""
    values = _amplitudes(speckle, block.values.reshape(filtered.shape))
    mean = _amplitudes(speckle, filtered)
    out = np.full(filtered.shape, np.nan, np.float32)
    return tile.crop(np.divide(RAYLEIGH_MEAN * values, mean, out, where=block.valid & (mean > 0)))


def _amplitudes(speckle: Speckle, values: np.ndarray) -> np.ndarray:
    """Undo the log compression of `values`, if `speckle` records one."""
    range_db, white = speckle.dynamic_range_db, speckle.white
    if range_db is None:
        return values
    return decompress(np.clip(values, 0, white), dynamic_range_db=range_db, white=white)


def _grey_levels(speckle: Speckle, amplitudes: np.ndarray) -> np.ndarray:
    """The inverse of `_amplitudes`."""
    if speckle.dynamic_range_db is None:
        return amplitudes
    grey = log_compress(amplitudes, dynamic_range_db=speckle.dynamic_range_db, reference=1)
    return grey * (speckle.white / WHITE)

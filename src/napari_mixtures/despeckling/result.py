"""What `despeckle` returns."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import ClassVar, Self

import numpy as np

from ..data.block import Block
from ..data.progress import Progress, silent
from ..data.result import Layout
from ..data.scan import Array
from ..engine.running import compute
from ..engine.tiles import Named, Tile
from ..model import posteriors
from ..model.api import Model
from ..model.speckle_levels import Speckle
from ..prepare.illumination.lighting import Lighting
from ..prepare.survey import Survey
from ..segmentation.result import Segmentation
from ..ultrasound.rf.display import WHITE, decompress, log_compress
from .guided_filter import Scale, SpeckleFilter
from .published_filter import PublishedFilter
from .residual import RAYLEIGH_MEAN, ResidualCheck
from .speckle import guiding_prior, with_measured_speckle

CHECKED_SIDE = 1024
"""The residual is checked on at most this many rows and columns of the middle plane."""


@dataclass(frozen=True, eq=False)
class Despeckled(Segmentation):
    """A filtered scan, and the classes that guided the filter."""

    strength: float = 1.0
    filter: str = "guided"

    MAPS: ClassVar[Mapping[str, Layout]] = {
        "filtered": Layout.IMAGE,
        **Segmentation.MAPS,
        "residual": Layout.IMAGE,
    }

    @cached_property
    def filtered(self) -> Array:
        """float32, in the scan's shape and units. Pixels that are left out keep their values."""
        return self._map_filtered(silent)

    @cached_property
    def residual(self) -> Array:
        """Y/σ̂ in the scan's shape, and NaN where left out. Of an envelope it is unit Rayleigh."""
        filtered = Named(self.filtered, self.scan.axes)
        function = partial(_residual, self.speckle)
        return replace(self.source, lighting=None).map(
            function, (0, 0, 0), self._like_scan, [filtered]
        )

    @property
    def speckle(self) -> Speckle:
        """The speckle that the filter is sized for."""
        assert self.model.speckle is not None
        return self.model.speckle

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

    def _level(self, survey: Survey, model: Model) -> Segmentation:
        # Averaging has taken some of the speckle already, so what is left is measured.
        known = self.speckle
        white = None if known.dynamic_range_db is None else known.white
        model = with_measured_speckle(model, survey, known.dynamic_range_db, white)
        return replace(self, survey=survey, model=model)

    def _map_filtered(self, progress: Progress) -> Array:
        source = self.source
        run = (
            SpeckleFilter.of(self.speckle, source.ratios, self.strength)
            if self.filter == "guided"
            else PublishedFilter.of(source.ratios, self.strength)
        )
        model = self.model
        if self.filter == "guided":
            model = replace(model, prior=guiding_prior(model.prior, self.speckle))
        own = posteriors.halo(model, source.ratios)
        halo = [max(own[0], run.halo[0]), *(own + run.halo)[1:]]
        function = partial(
            _filtered, model, self.speckle, source.lighting, run if self.strength else None
        )
        return source.map(function, halo, self._like_scan, [source.image], progress)


def _filtered(
    model: Model,
    speckle: Speckle,
    lighting: Lighting | None,
    run: SpeckleFilter | PublishedFilter | None,
    block: Block,
    tile: Tile,
    raw: np.ndarray,
) -> np.ndarray:
    """A tile of the `raw` image, with each channel that has speckle filtered where it is valid."""
    frames, slices, rows, columns = tile.keep
    kept = tile.crop(raw).astype(np.float32)
    inside = tile.crop(block.valid)
    if run is None or not inside.any():
        return kept
    channels = kept if kept.ndim == 5 else kept[None]
    shares = posteriors.posteriors(model, block, slices)
    if lighting is not None:
        block = block.with_values(lighting.restored(block.values, tile.region))
    for channel, level in enumerate(speckle.levels):
        if not level.deviation:
            continue
        values, scale = _amplitudes(speckle, block.values[channel]), Scale(level)
        relative = scale.relative(values) * block.valid
        if isinstance(run, SpeckleFilter):
            relative = run(relative, block.valid, scale, shares, slices)
        else:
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

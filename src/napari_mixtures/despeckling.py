"""`despeckle`: fit a model as `segment` does, measure the speckle, and filter block by block."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np

from . import checks
from .chunked.running import compute
from .chunked.survey import Survey
from .chunked.tiles import Named, Tile
from .fitting.speckle import measure_speckle, with_speckle
from .mixture.residual import RAYLEIGH_MEAN, ResidualCheck
from .model import Model, Speckle
from .options import checked
from .progress import Progress, part, silent
from .results import Segmentation
from .scan import Array
from .segmentation import check_channels, fit_surveyed, survey_image
from .spatial import overlay, posteriors
from .spatial.block import Block
from .spatial.published import PublishedFilter
from .spatial.speckle import Scale, SpeckleFilter
from .ultrasound.display import WHITE, decompress, log_compress

FILTERS = ("guided", "published")
MOST_STRENGTH = 4
CHECKED_SIDE = 1024
"""The residual is checked on at most this many rows and columns of the middle plane."""


@dataclass(frozen=True, eq=False)
class Despeckled(Segmentation):
    """A filtered scan, and the classes that guided the filter."""

    strength: float = 1.0
    filter: str = "guided"

    @cached_property
    def filtered(self) -> Array:
        """float32, in the scan's shape and units. Pixels that are left out keep their values."""
        return self._map_filtered(silent)

    @cached_property
    def residual(self) -> Array:
        """Y/σ̂ in the scan's shape, and NaN where left out. Of an envelope it is unit Rayleigh."""
        filtered = Named(self.filtered, self.scan.axes)
        function = partial(_residual, self.speckle)
        return self.source.map(function, (0, 0, 0), self._like_scan, [filtered])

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
        model = _measured(model, survey.sample, known.tint, known.dynamic_range_db, white)
        return replace(self, survey=survey, model=model)

    def _map_filtered(self, progress: Progress) -> Array:
        source = self.source
        run = (
            SpeckleFilter.of(self.speckle, source.ratios, self.strength)
            if self.filter == "guided"
            else PublishedFilter.of(source.ratios, self.strength)
        )
        own = posteriors.halo(self.model, source.ratios, run.sweeps)
        halo = [max(own[0], run.halo[0]), *(own + run.halo)[1:]]
        function = partial(_filtered, self.model, self.speckle, run if self.strength else None)
        return source.map(function, halo, self._like_scan, [source.image], progress)


def despeckle(
    image: Any,
    model: Model | None = None,
    *,
    strength: float = 1.0,
    filter: str = "guided",
    dynamic_range_db: float | None = None,
    white: float | None = None,
    axes: str | None = None,
    spacing: Sequence[float] | None = None,
    mask: Any = None,
    padding: Any = "auto",
    classes: int | str | None = None,
    family: str | None = None,
    method: str | None = None,
    spatial: str | None = None,
    smoothing: float | str | None = None,
    seed: int = 0,
    progress: Progress | None = None,
) -> Despeckled:
    """Take the speckle out of an image, and keep its edges and local means.

    The image is a linear envelope or log-compressed B-mode. A `model` from an earlier result
    filters other frames in just the same way; one from `fit` has this image's speckle added.

    strength: from 0, which changes nothing, to 4.
    filter: "guided", or "published" for the detail-preserving filter as it was published, which
        has Gamma classes and no spatial prior unless others are asked for.
    dynamic_range_db: the decibels from grey level 0 to `white`, 255 by default. If it is given,
        amplitudes are averaged in place of grey levels, and the result is compressed again.

    The other options are those of `segment`.
    """
    strength = checks.number("strength", strength, 0, MOST_STRENGTH)
    if checks.choice("filter", filter, FILTERS) == "published":
        smoothing = 0 if smoothing is None else smoothing
        family = "gamma" if model is None and family is None and method is None else family
    chosen = {"classes": classes, "family": family, "method": method, "spatial": spatial}
    model, options = checked(model, smoothing, **chosen, seed=seed)
    surveyed = survey_image(image, axes, spacing, mask, padding, options)
    if model is not None:
        check_channels(model, surveyed)
    known = None if model is None else model.speckle
    tint = overlay.grey_tolerance(surveyed.sample) if known is None else known.tint
    surveyed = _without_overlay(surveyed, tint)
    if model is None:
        model = fit_surveyed([surveyed], options, part(progress, 0.1, 0.4))
    model = _measured(model, surveyed.sample, tint, dynamic_range_db, white)
    result = Despeckled(surveyed, model, strength, filter).started(part(progress, 0.4, 1))
    part(progress, 0, 1)(1)
    return result


def _without_overlay(surveyed: Survey, tint: float | None) -> Survey:
    if tint is None:
        return surveyed
    sample = overlay.as_grey(surveyed.sample, tint)
    share = surveyed.share * sample.valid.sum() / max(surveyed.sample.valid.sum(), 1)
    source = replace(surveyed.source, tint=tint)
    return replace(surveyed, source=source, sample=sample, share=float(share))


def _measured(
    model: Model, sample: Block, tint: float | None, range_db: float | None, white: float | None
) -> Model:
    """The model with the sample's speckle, unless it has its own for this compression."""
    known = model.speckle
    if known is not None:
        range_db = known.dynamic_range_db if range_db is None else range_db
        white = known.white if white is None and range_db is not None else white
    if white is not None and range_db is None:
        raise ValueError(f"{white=} only serves to undo a compression: give dynamic_range_db too.")
    white = WHITE if white is None else white
    if known is not None and (range_db, white) == (known.dynamic_range_db, known.white):
        return model
    if not sample.valid.any():
        raise ValueError("There is no pixel in which to measure the speckle: all are left out.")
    values = sample.values if tint is None else sample.values[:1]
    if range_db is not None:
        values = decompress(values * sample.valid, dynamic_range_db=range_db, white=white)
        range_db = float(range_db)
    speckle = measure_speckle(sample.with_values(values))
    speckle = replace(speckle, tint=tint, dynamic_range_db=range_db, white=float(white))
    return with_speckle(model, speckle)


def _filtered(
    model: Model,
    speckle: Speckle,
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
    shares = posteriors.posteriors(model, block, slices, run.sweeps)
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

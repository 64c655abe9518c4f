"""Measure an image's speckle for the filter: its grain, and its strength at each brightness.

Strength is measured in two band-pass images, an octave apart. Speckle is weaker in the coarser band
and anatomy is stronger, so their ratio gives the speckle's share of the texture.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ..data.block import Block
from ..data.decision import Decision
from ..data.noise import Noise
from ..data.spread import thinned
from ..engine.kernels import box_taps, local_mean, smooth
from ..engine.tiles import Region
from ..features.speckle_grain import measure_grain_stretch
from ..model.speckle_levels import NODES, GrainField, Speckle, SpeckleLevel
from ..prepare.survey import Survey
from ..prepare.variogram import measure_noise
from ..ultrasound.rf.display import WHITE, decompress
from .speckle_scale import (
    ADJACENT_WINDOW,
    FINE_SIGMA,
    WHITE_GRAIN,
    SpeckleScale,
    grain_sizes,
    grain_window,
)


@dataclass(frozen=True)
class SpeckleEstimationParameters:
    """Tuned values of `measure_speckle`. One with no stated origin is empirical."""

    max_pixels: int = 2**20
    """Of a larger sample, only some patches or slices are measured."""
    band_to_deviation: float = 2.2
    """The standard deviation of finely smoothed speckle, over its median absolute band-pass value.
    """
    speckle_band_ratio: float = 0.46
    """The coarser band's variance over the finer one's, for speckle. Pure speckle has 0.33, and a
    few edges add the rest.
    """
    anatomy_band_ratio: float = 2.2
    """The coarser band's variance over the finer one's, on the smoothest scanner pictures."""
    min_share: float = 0.3
    """The least share of the finer band's variance that is taken to be speckle."""
    min_tail_ratio: float = 1.9
    """The least ratio of the 0.9 quantile to the median of absolute deviations from the local mean.
    Speckle gives 2.3 or more, and small uniform regions about 1.5.
    """
    min_region_grain: float = 1.5
    """In pixels. A finer grain is never tested for being small uniform regions."""
    edge_threshold: float = 1.2
    """In deviations of the coarser band. Pixels beyond it are edges, and do not count in the grain
    field.
    """
    rounding: float = 1e-5
    """A difference of less than this share of the value range counts as none."""
    min_varying: float = 0.7
    """Speckle varies at more than this share of the pixels in a 9 x 9 box. A drawn edge does not.
    """
    min_extrema: float = 0.08
    """Along y or x, more than this share of speckle's pixels are local extrema. A grain of 6 pixels
    gives 0.09, and a blurred edge gives none.
    """
    bright_quantile: float = 0.9
    """Pixels are weighted by the speckle's strength at their brightness, up to this quantile."""


PARAMETERS = SpeckleEstimationParameters()


class _ChannelSpeckle(NamedTuple):
    """One channel's speckle: its strength `level`, and its `share` of the fine texture's variance.

    `signs` are two masks (patches, 1, Y, X): the pixels that are above their local mean, and those
    that are speckle away from edges. It is None if there is no speckle.
    """

    level: SpeckleLevel
    share: float = 0.0
    signs: tuple[np.ndarray, np.ndarray] | None = None


def measure_speckle(sample: Block, regions: Sequence[Region], plane: tuple[int, int]) -> Speckle:
    """Measure the speckle in each channel of a sample.

    Parameters
    ----------
    sample : Block
        Patches (C, patches, Z, Y, X) of a scan.
    regions : sequence of tuple of slice
        Where each patch lies in the scan, along t, z, y and x.
    plane : (int, int)
        The scan's rows and columns.

    Returns
    -------
    Speckle
        Its grain is the channels' median. Its grain field is that of the most speckled channel.
    """
    channels = [sample.with_values(values[None]) for values in sample.values]
    noises = []
    for channel in channels:
        noise = measure_noise(channel, speckled=True)
        noises.append(Noise() if _is_uniform_regions(channel, noise) else noise)
    grains = [noise.grain for noise in noises if noise.share] or [noises[0].grain]
    z, y, x = np.median(grains, axis=0).tolist()
    sizes = grain_sizes((z, y, x), sample.ratios)[1:]

    counts = sample.valid.sum(axis=(2, 3))
    wanted = max(PARAMETERS.max_pixels // sample.valid[0, 0].size, 1)
    patches, slices = thinned(np.array(np.nonzero(counts >= counts.max() / 4)), wanted)
    valid, estimates = sample.valid[patches, slices, None], []
    for channel, noise in zip(channels, noises, strict=True):
        values, origin = channel.values[0, patches, slices, None], float(channel.pixels.min())
        estimates.append(_measure_channel(values, valid, origin, noise, sizes))
    _, share, signs = max(estimates, key=lambda estimate: estimate.share)

    field = None
    if signs is not None:
        boxes = [regions[patch] for patch in patches]
        stretch = measure_grain_stretch(*signs, boxes, plane, sizes, NODES)
        if stretch is not None:
            # Adding 0 turns -0.0 into 0.0, for the model file.
            yy, yx, _, xx = (stretch.reshape(-1, 4).round(2) + 0.0).T.tolist()
            field = GrainField(plane, tuple(yy), tuple(yx), tuple(xx))
    levels = tuple(estimate.level for estimate in estimates)
    return Speckle((z, y, x), levels, share or 1.0, field=field)


def speckle_decision(speckle: Speckle) -> Decision:
    """The `Decision` that tells the user the grain, or that there is no speckle."""
    if not any(level.deviation for level in speckle.levels):
        return Decision(None, "No speckle was found, so nothing changed.", "model")
    _, y, x = np.hypot(speckle.grain, WHITE_GRAIN).tolist()
    varies = "" if speckle.field is None else " on average, and varies with place"
    evidence = (
        f"The speckle's grain is {y:.1f} x {x:.1f} pixels{varies}. "
        f"It makes {speckle.share:.0%} of the fine texture."
    )
    return Decision(list(speckle.grain), evidence, "strength")


def _is_uniform_regions(channel: Block, noise: Noise) -> bool:
    """Whether a coarse "grain" is really small uniform regions, whose values have short tails."""
    if min(noise.grain[1:]) < PARAMETERS.min_region_grain:
        return False
    values, valid = (array[:8, :1] for array in (channel.values[0], channel.valid))
    mean = local_mean(
        values - noise.origin, valid, grain_window(4 * FINE_SIGMA, np.array(noise.grain[1:]))
    )
    deviations = thinned(np.abs(values - noise.origin - mean)[valid])
    return bool(
        deviations.size
        and np.quantile(deviations, 0.9) < PARAMETERS.min_tail_ratio * np.median(deviations)
    )


def _measure_channel(
    stored: np.ndarray, valid: np.ndarray, origin: float, noise: Noise, sizes: np.ndarray
) -> _ChannelSpeckle:
    """Measure the speckle's strength in one channel's `stored` values (patches, 1, Y, X).

    `origin` is the darkest value, `noise` the channel's noise model, and `sizes` the grain in
    pixels along y and x.
    """
    span = float(stored.max(where=valid, initial=origin)) - origin
    knee = noise.knee if noise.growth else span / 20 or 1.0
    scale = SpeckleScale(SpeckleLevel(origin, knee, noise.growth, 1.0))
    values = scale.relative(stored) * valid
    speckled = _speckle_mask(values, valid)
    if not speckled.any():
        return _ChannelSpeckle(replace(scale.level, deviation=0.0))
    fine = local_mean(values, valid, grain_window(FINE_SIGMA, sizes))
    middle, wide = (
        local_mean(fine, valid, grain_window(FINE_SIGMA * n**0.5, sizes)) for n in (3, 15)
    )
    chosen = thinned(np.flatnonzero(speckled), 2**14)
    brightness = middle.ravel()[chosen]
    weights = scale.deviation(
        np.minimum(brightness, np.quantile(brightness, PARAMETERS.bright_quantile))
    )

    def band(finer: np.ndarray, coarser: np.ndarray) -> float:
        """A robust standard deviation of two smoothings' difference, in stabilised units."""
        differences = np.abs(finer.ravel()[chosen] - coarser.ravel()[chosen])
        differences = differences / scale.deviation(brightness)
        median = np.quantile(differences, 0.5, weights=weights, method="inverted_cdf")
        return PARAMETERS.band_to_deviation * float(median)

    sharp = band(values, local_mean(values, valid, ADJACENT_WINDOW))
    fine_band, coarse_band = band(fine, middle), band(middle, wide)
    if not sharp * fine_band:
        return _ChannelSpeckle(replace(scale.level, deviation=0.0))
    anatomy, speckle = PARAMETERS.anatomy_band_ratio, PARAMETERS.speckle_band_ratio
    share = (anatomy - (coarse_band / fine_band) ** 2) / (anatomy - speckle)
    share = round(float(np.clip(share, PARAMETERS.min_share, 1)), 3)
    deviation = fine_band * share**0.5
    edge_contrast = PARAMETERS.edge_threshold * coarse_band * scale.deviation(middle)
    off_edges = speckled & (np.abs(middle - wide) < edge_contrast)
    level = replace(scale.level, deviation=deviation, sharpness=sharp / deviation)
    return _ChannelSpeckle(level, share, (values > middle, off_edges))


def _speckle_mask(values: np.ndarray, valid: np.ndarray) -> np.ndarray:
    """The mask of `values` that are not in or beside a flat area, in the same shape.

    It is empty if those pixels have too few local extrema to be speckle.
    """
    tolerance, signs = PARAMETERS.rounding * np.quantile(thinned(values[valid]), 0.999), []
    varying = np.zeros_like(valid)
    for axis in (-2, -1):
        lines, inside, varying_lines = (
            np.moveaxis(array, axis, 0) for array in (values, valid, varying)
        )
        steps = (lines[2:] - lines[:-2]) * (inside[2:] & inside[:-2])
        signs.append((steps > tolerance).astype(np.int8) - (steps < -tolerance))
        varying_lines[1:-1] |= signs[-1] != 0
    box = box_taps((0, 4, 4))
    speckled = valid & (smooth(varying, box) > PARAMETERS.min_varying * smooth(valid, box))
    for axis, sign in zip((-2, -1), signs, strict=True):
        counted = np.moveaxis(speckled, axis, 0)[2:-2]
        pairs = sign[2:] * sign[:-2] * counted
        if np.count_nonzero(pairs < 0) / 2 > PARAMETERS.min_extrema * np.count_nonzero(counted):
            return speckled
    return np.zeros_like(valid)


def resolve_speckle(
    saved: Speckle | None, survey: Survey, range_db: float | None, white: float | None
) -> Speckle:
    """The speckle to filter an image by: that which a model has saved, or else measured.

    Parameters
    ----------
    saved : Speckle or None
        A model's. It is not used if it is for another log compression. Its grain field is measured
        again if the frames have another size.
    survey : Survey
        The image and its sample of patches.
    range_db, white : float or None
        The dynamic range and the top grey level of a log compression to undo. None takes the saved
        one.

    Returns
    -------
    Speckle
    """
    sample, tint, (*_, height, width) = survey.sample, survey.source.tint, survey.source.shape
    if saved is not None:
        range_db = saved.dynamic_range_db if range_db is None else range_db
        white = saved.white if white is None and range_db is not None else white
    if white is not None and range_db is None:
        raise ValueError(f"{white=} only serves to undo a compression: give dynamic_range_db too.")
    white = WHITE if white is None else white
    if saved is not None and (range_db, white) != (saved.dynamic_range_db, saved.white):
        saved = None
    if saved is not None and (saved.field is None or saved.field.shape == (height, width)):
        return saved
    if not sample.valid.any():
        if saved is not None:
            return replace(saved, field=None)
        raise ValueError("There is no pixel in which to measure the speckle: all are left out.")
    values = sample.values if tint is None else sample.values[:1]
    if (lighting := survey.source.illumination) is not None:
        patches = enumerate(survey.regions)
        values = np.hstack([lighting.restored(values[:, i : i + 1], at) for i, at in patches])
    if range_db is not None:
        values = decompress(values * sample.valid, dynamic_range_db=range_db, white=white)
        range_db = float(range_db)
    speckle = measure_speckle(sample.with_values(values), survey.regions, (height, width))
    if saved is not None:
        return replace(saved, field=speckle.field)
    return replace(speckle, tint=tint, dynamic_range_db=range_db, white=float(white))

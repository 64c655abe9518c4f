"""Measuring the speckle in a sample, for the filter: its grain, and its strength at each level."""

from dataclasses import replace

import numpy as np

from ..data.block import Block
from ..data.noise import WIDEST_WINDOW, Noise
from ..data.spread import thinned
from ..engine.kernels import local_mean
from ..model.api import Model
from ..model.speckle_levels import Speckle, SpeckleLevel
from ..prepare.survey import Survey
from ..prepare.variogram import measure_noise
from ..priors import Prior
from ..priors.potts import Potts
from ..ultrasound.rf.display import WHITE, decompress
from .guided_filter import PILOT, Scale, SpeckleFilter

GRAINS = 3.0
"""The least width of the spatial prior. Under a narrower one the classes would follow single grains
of speckle, and the filter would keep those as if they were tissue."""
BAND = 2.2
"""The deviation that the pilot's window leaves, over the median size of its difference from a
window twice as wide."""
NONE = 1e-4
"""A difference this small is rounding, and not speckle."""
BRIGHT = 0.9
"""Speckle shows most in bright tissue, so that counts for more, up to this quantile."""


def measure_speckle(sample: Block) -> Speckle:
    """The speckle in each of a sample's channels. The grain is their median."""
    channels = [sample.with_values(values[None]) for values in sample.values]
    noises = [measure_noise(channel, speckled=True) for channel in channels]
    grains = [noise.grain for noise in noises if noise.share] or [noises[0].grain]
    z, y, x = np.median(grains, axis=0).tolist()
    windows = SpeckleFilter.of(Speckle((z, y, x), ()), sample.ratios)
    found = [_level(*pair, windows) for pair in zip(channels, noises, strict=True)]
    return Speckle((z, y, x), tuple(level for level, _ in found), max(one for _, one in found))


def guiding_prior(prior: Prior, speckle: Speckle) -> Prior:
    """The prior whose posteriors guide the filter, wide enough for the speckle's grain.

    It has one sweep: more would harden the posteriors, and draw contours on gentle slopes.
    """
    least = min(GRAINS * float(np.sqrt(speckle.grain[1] * speckle.grain[2])), WIDEST_WINDOW)
    if prior.width < least:
        return Potts(prior.strength, round(least, 2), speckle.grain, sweeps=1)
    return Potts(prior.strength, prior.width, prior.grain, sweeps=1)


def _level(channel: Block, noise: Noise, windows: SpeckleFilter) -> tuple[SpeckleLevel, float]:
    """A channel's level and contrast.

    Real speckle is correlated further than its grain suggests, so it is measured at the filter's
    own scale.
    """
    pixels = channel.pixels[0]
    origin = float(pixels.min())
    knee = noise.knee if noise.growth else float(np.ptp(pixels)) / 20 or 1.0
    scale = Scale(SpeckleLevel(origin, knee, noise.growth, 1.0))
    values, chosen = (
        scale.relative(channel.values[0]),
        thinned(np.flatnonzero(channel.valid), 2**14),
    )
    narrow, wide = (
        local_mean(values, channel.valid, windows.window(width)).ravel()[chosen]
        for width in (PILOT, 2 * PILOT)
    )
    bright = np.quantile(wide, BRIGHT)
    sizes = np.abs(scale.levelled(narrow) - scale.levelled(wide))
    weights = scale.deviation(np.minimum(wide, bright))
    median = float(np.quantile(sizes, 0.5, weights=weights, method="inverted_cdf"))
    level = replace(scale.level, deviation=BAND * median if median > NONE else 0.0)
    return level, level.deviation / max(float(scale.levelled(narrow).std()), NONE)


def with_measured_speckle(
    model: Model, surveyed: Survey, range_db: float | None, white: float | None
) -> Model:
    """The model with the sample's speckle, unless it has its own for this compression."""
    known, sample, tint = model.speckle, surveyed.sample, surveyed.source.tint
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
    if (lighting := surveyed.source.lighting) is not None:
        patches = enumerate(surveyed.regions)
        values = np.hstack([lighting.restored(values[:, i : i + 1], at) for i, at in patches])
    if range_db is not None:
        values = decompress(values * sample.valid, dynamic_range_db=range_db, white=white)
        range_db = float(range_db)
    speckle = measure_speckle(sample.with_values(values))
    speckle = replace(speckle, tint=tint, dynamic_range_db=range_db, white=float(white))
    return replace(model, speckle=speckle)

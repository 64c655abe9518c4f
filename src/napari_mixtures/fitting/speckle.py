"""Measuring the speckle in a sample, for the filter: its grain, and its strength at each level."""

from dataclasses import replace

import numpy as np

from ..model import Model, Speckle, SpeckleLevel
from ..spatial.block import Block
from ..spatial.kernels import local_mean
from ..spatial.noise import WIDEST_WINDOW, Noise, measure_noise
from ..spatial.speckle import PILOT, Scale, SpeckleFilter
from .intake import thinned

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


def with_speckle(model: Model, speckle: Speckle) -> Model:
    """The model with this speckle, and a spatial prior that is wide enough for its grain."""
    least = min(GRAINS * float(np.sqrt(speckle.grain[1] * speckle.grain[2])), WIDEST_WINDOW)
    prior = model.prior
    if prior.width < least and not model.intake.blur:
        prior = replace(prior, width=round(least, 2), grain=speckle.grain)
    return replace(model, prior=prior, speckle=speckle)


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

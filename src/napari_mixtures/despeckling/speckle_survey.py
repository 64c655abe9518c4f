"""Measuring the speckle in a sample, for the filter: its grain, and its strength at each level."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..data.block import Block
from ..data.decision import Decision
from ..data.noise import Noise
from ..data.spread import thinned
from ..engine.kernels import box_taps, local_mean, smooth
from ..engine.tiles import Region
from ..model.speckle_levels import Speckle, SpeckleLevel
from ..prepare.survey import Survey
from ..prepare.variogram import measure_noise
from ..ultrasound.rf.display import WHITE, decompress
from .grain_field import measure_field
from .speckle_scale import FINE, PIXEL, TOUCHING, Scale, grain_sizes, window

MOST_PIXELS = 2**20
"""Of a larger sample, only some patches or slices are measured."""
BAND = 2.2
"""The deviation that the fine window leaves, over the median size of its difference from a window
twice as wide."""
SPECKLE_OCTAVE = 0.46
"""Speckle's variance in the next band, an octave wider, over that in this one. Alone it has 0.33,
and a few edges add the rest."""
ANATOMY_OCTAVE = 2.2
"""The same for anatomy, as on the smoothest of scanners' pictures."""
LEAST_SHARE = 0.3
"""No less of the band is taken to be speckle."""
SMOOTHEST = 2.0
"""The deviation is at most this many times a pixel's departure from those that touch it, times the
grain's width squared. Any more comes from the edges of a clean image."""
BELL = 1.9
"""Speckle's large departures, at the 0.9 quantile, are 2.3 times its median one or more. Even
regions give about 1.5."""
LEAST_DRAWN = 1.5
"""In pixels. A finer grain is never one of regions."""
CALM = 1.2
"""In deviations of the wider band. Where there is more, an edge would pass for a long grain."""
ROUNDING = 1e-5
"""A difference of less than this share of the range is none."""
VARIED = 0.7
"""Speckle changes at more than this share of the pixels in a 9 x 9 box. A drawn edge does not."""
TURNS = 0.08
"""Along y or x, speckle turns from rising to falling or back at this share of its pixels or more.
A grain of 6 pixels gives 0.09, and a blurred edge none."""
BRIGHT = 0.9
"""Speckle shows most in bright tissue, so that counts for more, up to this quantile."""


class _Measured(NamedTuple):
    """One channel's `level` and `share`, and what `measure_field` needs of it."""

    level: SpeckleLevel
    share: float = 0.0
    signs: tuple[np.ndarray, np.ndarray] | None = None


def measure_speckle(sample: Block, regions: Sequence[Region], plane: tuple[int, int]) -> Speckle:
    """The speckle in each channel of a sample, whose patches lie in `regions` of such planes.

    The grain is the channels' median, and its field is that of the most speckled one.
    """
    channels = [sample.with_values(values[None]) for values in sample.values]
    noises = [measure_noise(channel, speckled=True) for channel in channels]
    noises = [
        Noise() if _is_drawn(*pair) else pair[1] for pair in zip(channels, noises, strict=True)
    ]
    grains = [noise.grain for noise in noises if noise.share] or [noises[0].grain]
    z, y, x = np.median(grains, axis=0).tolist()
    sizes = grain_sizes((z, y, x), sample.ratios)[1:]

    fullness = sample.valid.sum(axis=(2, 3))
    wanted = max(MOST_PIXELS // sample.valid[0, 0].size, 1)
    patches, slices = thinned(np.array(np.nonzero(fullness >= fullness.max() / 4)), wanted)
    valid = sample.valid[patches, slices, None]
    found = [
        _measured(
            one.values[0, patches, slices, None], valid, float(one.pixels.min()), noise, sizes
        )
        for one, noise in zip(channels, noises, strict=True)
    ]
    _, share, signs = max(found, key=lambda one: one.share)
    field = signs and measure_field(*signs, [regions[one] for one in patches], plane, sizes)
    return Speckle((z, y, x), tuple(one.level for one in found), share or 1.0, field=field)


def described(speckle: Speckle) -> Decision:
    """What was measured, in a sentence."""
    if not any(level.deviation for level in speckle.levels):
        return Decision(None, "No speckle was found, so nothing changed.", "model")
    _, y, x = np.hypot(speckle.grain, PIXEL).tolist()
    varies = " on average, and varies with place" * (speckle.field is not None)
    evidence = (
        f"The speckle's grain is {y:.1f} x {x:.1f} pixels{varies}. "
        f"It makes {speckle.share:.0%} of the fine texture."
    )
    return Decision(list(speckle.grain), evidence, "strength")


def _is_drawn(channel: Block, noise: Noise) -> bool:
    """Whether what looks like a coarse grain keeps to a few levels, as small even regions do."""
    if min(noise.grain[1:]) < LEAST_DRAWN:
        return False
    values, valid = (one[:8, :1] for one in (channel.values[0], channel.valid))
    around = local_mean(values - noise.origin, valid, window(4 * FINE, np.array(noise.grain[1:])))
    steps = thinned(np.abs(values - noise.origin - around)[valid])
    return bool(steps.size and np.quantile(steps, 0.9) < BELL * np.median(steps))


def _measured(
    stored: np.ndarray, valid: np.ndarray, origin: float, noise: Noise, sizes: np.ndarray
) -> _Measured:
    """Speckle is measured at the filter's own scale, and told from anatomy by the next one up."""
    span = float(stored.max(where=valid, initial=origin)) - origin
    knee = noise.knee if noise.growth else span / 20 or 1.0
    scale = Scale(SpeckleLevel(origin, knee, noise.growth, 1.0))
    values = scale.relative(stored) * valid
    speckled = _speckled(values, valid)
    if not speckled.any():
        return _Measured(replace(scale.level, deviation=0.0))
    fine = local_mean(values, valid, window(FINE, sizes))
    middle, wide = (local_mean(fine, valid, window(FINE * n**0.5, sizes)) for n in (3, 15))
    chosen = thinned(np.flatnonzero(speckled), 2**14)
    some = middle.ravel()[chosen]
    weights = scale.deviation(np.minimum(some, np.quantile(some, BRIGHT)))

    def band(one: np.ndarray, other: np.ndarray) -> float:
        """The deviation of their difference, on the scale of the brightness around them."""
        steps = np.abs(one.ravel()[chosen] - other.ravel()[chosen]) / scale.deviation(some)
        return BAND * float(np.quantile(steps, 0.5, weights=weights, method="inverted_cdf"))

    sharp = band(values, local_mean(values, valid, TOUCHING))
    near, far = band(fine, middle), band(middle, wide)
    if not sharp * near:
        return _Measured(replace(scale.level, deviation=0.0))
    share = (ANATOMY_OCTAVE - (far / near) ** 2) / (ANATOMY_OCTAVE - SPECKLE_OCTAVE)
    share = round(float(np.clip(share, LEAST_SHARE, 1)), 3)
    deviation = min(near * share**0.5, SMOOTHEST * sharp * float(sizes[sizes > 0].min()) ** 2)
    calm = speckled & (np.abs(middle - wide) < CALM * far * scale.deviation(middle))
    level = replace(scale.level, deviation=deviation, sharpness=sharp / deviation)
    return _Measured(level, share, (values > middle, calm))


def _speckled(values: np.ndarray, valid: np.ndarray) -> np.ndarray:
    """The pixels that are neither flat nor beside a flat area, or none if those never turn."""
    tiny, signs = ROUNDING * np.quantile(thinned(values[valid]), 0.999), []
    moving = np.zeros_like(valid)
    for axis in (-2, -1):
        own, inside, moves = (np.moveaxis(one, axis, 0) for one in (values, valid, moving))
        steps = (own[2:] - own[:-2]) * (inside[2:] & inside[:-2])
        signs.append((steps > tiny).astype(np.int8) - (steps < -tiny))
        moves[1:-1] |= signs[-1] != 0
    box = box_taps((0, 4, 4))
    speckled = valid & (smooth(moving, box) > VARIED * smooth(valid, box))
    for axis, sign in zip((-2, -1), signs, strict=True):
        counted = np.moveaxis(speckled, axis, 0)[2:-2]
        pairs = sign[2:] * sign[:-2] * counted
        if np.count_nonzero(pairs < 0) / 2 > TURNS * np.count_nonzero(counted):
            return speckled
    return np.zeros_like(valid)


def speckle_of(
    known: Speckle | None, surveyed: Survey, range_db: float | None, white: float | None
) -> Speckle:
    """The sample's speckle, unless what is `known` is for this compression.

    A grain field belongs to one size of frame, and is measured again for another.
    """
    sample, tint, (*_, height, width) = surveyed.sample, surveyed.source.tint, surveyed.source.shape
    if known is not None:
        range_db = known.dynamic_range_db if range_db is None else range_db
        white = known.white if white is None and range_db is not None else white
    if white is not None and range_db is None:
        raise ValueError(f"{white=} only serves to undo a compression: give dynamic_range_db too.")
    white = WHITE if white is None else white
    if known is not None and (range_db, white) != (known.dynamic_range_db, known.white):
        known = None
    if known is not None and (known.field is None or known.field.shape == (height, width)):
        return known
    if not sample.valid.any():
        if known is not None:
            return replace(known, field=None)
        raise ValueError("There is no pixel in which to measure the speckle: all are left out.")
    values = sample.values if tint is None else sample.values[:1]
    if (lighting := surveyed.source.illumination) is not None:
        patches = enumerate(surveyed.regions)
        values = np.hstack([lighting.restored(values[:, i : i + 1], at) for i, at in patches])
    if range_db is not None:
        values = decompress(values * sample.valid, dynamic_range_db=range_db, white=white)
        range_db = float(range_db)
    speckle = measure_speckle(sample.with_values(values), surveyed.regions, (height, width))
    if known is not None:
        return replace(known, field=speckle.field)
    return replace(speckle, tint=tint, dynamic_range_db=range_db, white=float(white))

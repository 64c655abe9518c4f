"""The size of a speckle grain in an envelope, as the pixels that make one independent sample.

For two amplitudes whose intensities have the correlation c, the median of sinh²(log a₁/a₂) is
proportional to 1 - c. That is exact for Rayleigh speckle, takes no notice of brightness, and is
little moved by borders.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..data.block import Block
from ..data.spread import thinned
from ..engine.kernels import ONE, Taps, gaussian_taps, local_mean

LAGS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64)
"""In pixels. The longest grain that can be measured is about 45."""
KNEE = 2.3
"""Doubling a short lag gains 4 times, and less than this from about 0.4 of a grain's length."""
PLATEAU = 3
"""At this many times that lag, speckle is no longer correlated. Any later rise is anatomy."""
PAIRS = 2**15
"""At each lag. The median is then good to 1.5%."""
FEWEST_PAIRS = 32
CHANCE = 0.05
"""A correlation below this is taken to be 0."""
SURROUNDINGS = 12.0
"""In pixels: the window in which a place is judged to be bright or dark."""
NEARLY = 0.35
"""3 dB. What is no further below the median counts as bright, so uniform speckle is taken whole."""
NORMAL_QUARTILE = 0.6745
"""The median size of a normal variable, in deviations."""


class Speckling(NamedTuple):
    """`lengths` are the sums of the intensity's correlation over all lags along z, y and x.

    They are 1 for independent pixels. `deviation` is that of the log amplitude in uniform tissue,
    about 0.6 for Rayleigh speckle.
    """

    lengths: tuple[float, float, float]
    deviation: float


def measure_speckling(logs: Block) -> Speckling:
    """From one channel of log amplitudes: from its brighter half, as the rest may be noise."""
    level = local_mean(logs.values[0], logs.valid, gaussian_taps((0, SURROUNDINGS, SURROUNDINGS)))
    bright = logs.valid & (level >= np.median(thinned(level[logs.valid])) - NEARLY)
    logs = replace(logs, valid=bright)
    (z, _), (y, down), (x, across) = (_along(logs, axis) for axis in (1, 2, 3))
    if logs.valid.shape[1] > 1 and down:
        # Patches are too thin for a plateau along z, so the plane's is used.
        z = _length(_medians(logs, 1), max(down, across))
    return Speckling(
        (z, y, x), float(np.arcsinh(max(down, across) ** 0.5)) / NORMAL_QUARTILE / 2**0.5
    )


def window_taps(grains: float, lengths: tuple[float, ...]) -> Taps:
    """A Gaussian in the plane that holds as many samples as a square of this side.

    A wide one skips pixels where a grain has many.
    """
    _, y, x = gaussian_taps((0, *(grains * np.array(lengths[1:]) / np.sqrt(4 * np.pi))))
    for taps, length in zip((y, x), lengths[1:], strict=True):
        taps[np.arange(len(taps)) % max(min(int(length / 2.5), len(taps) // 32), 1) > 0] = 0
        taps /= 2 * taps.sum() - taps[0]
    return ONE, y, x


def _along(logs: Block, axis: int) -> tuple[float, float]:
    """The grain's length along an axis, and the plateau."""
    medians = _medians(logs, axis) if axis > 1 else {}
    if not any(medians.values()):
        return 1.0, 0.0
    gains = {
        lag: medians[2 * lag] / own for lag, own in medians.items() if own and 2 * lag in medians
    }
    bend = max(KNEE, min(gains.values(), default=0))
    last = PLATEAU * next((lag for lag, gain in gains.items() if gain <= bend), LAGS[-1])
    medians = {lag: own for lag, own in medians.items() if lag <= last}
    plateau = max(medians.values())
    return _length(medians, plateau), plateau


def _medians(logs: Block, axis: int) -> dict[int, float]:
    values, valid = (np.moveaxis(one, axis, 0) for one in (logs.values[0], logs.valid))
    medians = {}
    for lag in (lag for lag in LAGS if lag < len(valid)):
        steps = thinned((values[lag:] - values[:-lag])[valid[lag:] & valid[:-lag]], PAIRS)
        if len(steps) >= FEWEST_PAIRS:
            # The mean of the middle fifth, as the median of rounded values moves in jumps.
            middle = np.sort(np.abs(steps))[2 * len(steps) // 5 : 3 * len(steps) // 5]
            medians[lag] = float(np.sinh(middle.mean(dtype=float)) ** 2)
    return medians


def _length(medians: dict[int, float], plateau: float) -> float:
    lags = [0, *medians]
    correlations = np.array([1, *(1 - own / plateau for own in medians.values())])
    correlations *= np.minimum.accumulate(correlations > CHANCE)
    return round(float(1 + 2 * np.interp(np.arange(1, lags[-1] + 1), lags, correlations).sum()), 2)

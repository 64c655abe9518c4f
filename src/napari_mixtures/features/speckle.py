"""The statistics of speckle, which tell tissues of one brightness and different scatterers apart.

They are those behind the Nakagami and homodyned-K maps, and the grain's size. Raw RF lines add
their local spectrum. Any other channels, such as spectral maps, are averaged.
"""

from dataclasses import dataclass, replace
from typing import Annotated, Self

import numpy as np
from annotated_types import Interval

from ..data.block import Block
from ..data.fields import Positive, Value
from ..data.noise import Noise
from ..data.spread import thinned
from ..engine.kernels import ONE, Taps, gaussian_taps, local_mean, reach
from .base import Features
from .speckle_grain import measure_speckling, window_taps

WINDOWS = (4.0, 10.0)
"""In grains a side: one that finds borders, and one that is steady."""
LEVEL = 6.0
"""Amplitudes are divided by their mean in this window, so that a border is not taken for few
scatterers."""
LONGEST = 16.0
"""In pixels. A longer grain counts as this, which bounds the halo."""
FAINTEST = 0.01
"""Of the median amplitude: what a pixel of 0 is taken to be."""
BANDS = (0.8, 1.0, 1.2)
"""The centres of three bands of RF, in units of its own frequency."""
PULSE = 0.35
"""In periods: the deviation of the window that gives RF's envelope."""
BAND = 1.1
"""The same for one of the bands."""
OSCILLATING = -0.3
"""RF's correlation half a period on is below this. An image's is hardly ever negative."""
LONGEST_PERIOD = 24
"""In samples."""
RAW = 0.4
"""The log of the ratio of an envelope's quartiles is more, for a Nakagami m of up to 3."""
RIGHT_SKEW = 0.03
"""Its quantile skewness is more than this. That of added noise is 0."""
LOG_SKEW = (-0.5, -0.17)
"""That of its logarithm is between these."""
PLAIN = 0.1
"""Such speckle makes more than this share of an image's variance."""
SCANNED = 0.25
"""A scanner's speckle grows at least as this power of the brightness."""

Length = Annotated[float, Interval(ge=1, le=LONGEST)]
Period = Annotated[float, Interval(ge=0, le=LONGEST_PERIOD)]


@dataclass(frozen=True)
class SpeckleStatistics(Features):
    """Each channel's local mean, and then for each window five statistics of the first channel.

    That channel's amplitudes are counted from `origin`, in `unit`s, and `grain` is their
    independent sample along y and x. If it is RF, `period` is the pulse's along one of those axes,
    and each window adds a level, a slope and a curvature of the spectrum. Lengths are in the pixels
    of the painted image, each of which is `zoom` pixels of this one.
    """

    origin: Value
    unit: Positive
    grain: tuple[Length, Length]
    period: tuple[Period, Period] = (0.0, 0.0)
    zoom: Annotated[float, Interval(ge=1 / 8, le=8)] = 1.0

    name = "speckle"
    reason = "The painted classes differ in their speckle."
    gain_power = 0.0

    @classmethod
    def suits(cls, sample: Block, noise: Noise) -> bool:
        """Whether the first channel is RF, an envelope, or a scanner's picture of one."""
        first = _some(sample)
        if any(_period(first)):
            return True
        values, valid = first.values[0], first.valid
        if not valid.any() or first.pixels.min() < 0:
            return False
        grainy = min(noise.grain[1:]) > 0 and noise.growth >= SCANNED
        if grainy or noise.share <= PLAIN:
            return bool(grainy)
        kind = cls.sized_to(first, noise)
        amplitudes = kind._amplitudes(first)
        level = local_mean(amplitudes, valid, kind._window(LEVEL))
        bright = valid & (level >= np.median(level[valid])) & (values > 0)
        if not bright.any():
            return False
        ratios = thinned((amplitudes / np.maximum(level, FAINTEST))[bright])
        low, lower, middle, upper, high = np.quantile(ratios, [0.03, 0.25, 0.5, 0.75, 0.97])
        skew = (high + low - 2 * middle) / max(high - low, 1e-9)
        raw = np.log(upper / lower) > RAW and skew > RIGHT_SKEW
        return bool(raw or LOG_SKEW[0] < skew < LOG_SKEW[1])

    @classmethod
    def sized_to(cls, sample: Block, noise: Noise) -> Self:
        first = _some(sample)
        period, pixels = _period(first), thinned(first.pixels[0])
        origin = float(pixels.mean() if any(period) else min(pixels.min(), 0))
        sizes = np.abs(pixels - origin)
        kind = cls(origin, float(np.median(sizes[sizes > 0])) if sizes.any() else 1, (1, 1), period)
        logs = first.with_values(np.log(kind._amplitudes(first))[None])
        y, x = np.minimum(measure_speckling(logs).lengths[1:], LONGEST).tolist()
        return replace(kind, grain=(y, x))

    def count(self, channels: int) -> int:
        return channels + len(WINDOWS) * (5 + len(BANDS) * any(self.period))

    def zoomed(self, factor: float) -> Self:
        return replace(self, zoom=self.zoom * factor)

    def halo(self, ratios: np.ndarray) -> np.ndarray:
        detection = reach(self._along_lines(BAND)) + reach(self._window(LEVEL))
        return detection + reach(self._window(WINDOWS[-1])) + [0, *self._lags]

    def __call__(self, block: Block) -> Block:
        valid, amplitudes = block.valid, self._amplitudes(block)
        level = np.maximum(local_mean(amplitudes, valid, self._window(LEVEL)), FAINTEST)
        ratio = np.maximum(amplitudes / level, np.float32(FAINTEST))
        power, log = np.square(ratio), np.log(ratio)
        steps = (
            _steps(ratio, valid, axis, lag) for axis, lag in zip((-2, -1), self._lags, strict=True)
        )
        terms = np.array([ratio, power, log, power * log, *steps])
        if any(self.period):
            terms = np.concatenate([terms, [self._power(block, BAND, one) for one in BANDS]])
        planes = list(local_mean(block.values, valid, self._window(WINDOWS[0])))
        for side in WINDOWS:
            mean, power, log, product, down, across, *bands = local_mean(
                terms, valid, self._window(side)
            )
            power = np.maximum(power, 1e-6)
            variance = np.maximum(power - np.square(mean), 0) + np.float32(1e-5)
            gap = np.maximum(np.log(power) - 2 * log, 0) + np.float32(1e-5)
            tail = (2 * (product / power - log)).clip(0) + np.float32(1e-5)
            planes += [np.log(gap), np.log(variance / power / gap), np.log(tail / gap)]
            planes += [np.log(one / variance + np.float32(1e-3)) for one in (down, across)]
            if bands:
                low, middle, high = np.log(np.array(bands) + np.float32(1e-12))
                planes += [middle, high - low, 2 * middle - high - low]
        return block.with_values(np.array(planes, np.float32))

    @property
    def _lags(self) -> list[int]:
        """Along y and x: where the speckle's correlation has fallen by about half."""
        return [max(round(0.45 * one * self.zoom), 1) for one in self.grain]

    def _window(self, side: float) -> Taps:
        return window_taps(side, (1, *(one * self.zoom for one in self.grain)))

    def _along_lines(self, periods: float) -> Taps:
        _, y, x = gaussian_taps((0, *(periods * one * self.zoom for one in self.period)))
        return ONE, y, x

    def _amplitudes(self, block: Block) -> np.ndarray:
        own = np.sqrt(self._power(block, PULSE, 1)) if any(self.period) else self._relative(block)
        return np.maximum(own, np.float32(FAINTEST))

    def _relative(self, block: Block) -> np.ndarray:
        return np.clip((block.values[0] - self.origin) / self.unit, -1e6, 1e6).astype(np.float32)

    def _power(self, block: Block, periods: float, frequency: float) -> np.ndarray:
        """Of RF in a band round this multiple of its own frequency, by demodulation."""
        axis = int(np.argmax(self.period))
        places = block.origin[2 + axis] + np.arange(block.valid.shape[2 + axis])
        phase = 2 * np.pi * frequency * places / (self.period[axis] * self.zoom)
        waves = np.array([np.cos(phase), np.sin(phase)], np.float32)
        waves = waves.reshape(2, 1, 1, *((-1, 1), (1, -1))[axis])
        parts = local_mean(waves * self._relative(block), block.valid, self._along_lines(periods))
        return 4 * (np.square(parts[0]) + np.square(parts[1]))


def _some(sample: Block) -> Block:
    """The first channel, in a few of a sample's fullest patches."""
    most = max(2**18 // sample.valid[0].size, 1)
    chosen = np.argsort(-sample.valid.sum(axis=(1, 2, 3)), kind="stable")[:most]
    return Block(sample.values[:1, chosen], sample.valid[chosen], sample.ratios)


def _period(block: Block) -> tuple[float, float]:
    """The samples in a period along y or x if this is RF, and else 0 along both."""
    values = block.values[0] - np.median(thinned(block.pixels[0]))
    # Roots keep the probe's own ringing from ruling, and let echoes count for more than noise.
    roots = np.sign(values) * np.sqrt(np.abs(values), dtype=float) * block.valid
    for axis in (-1, -2):
        lines = thinned(np.moveaxis(roots, axis, 0).reshape(roots.shape[axis], -1), 256)
        if len(lines) < 2 * LONGEST_PERIOD or not (energy := np.vdot(lines, lines)):
            continue
        lags = range(1, LONGEST_PERIOD // 2 + 2)
        alike = np.array([1, *(np.vdot(lines[n:], lines[:-n]) / energy for n in lags)])
        if alike.min() < OSCILLATING and alike[-3:].min() > alike.min():
            at = int(np.argmax(alike < 0))
            period = 4 * (at - 1 + alike[at - 1] / (alike[at - 1] - alike[at]))
            period = round(float(np.clip(period, 2, LONGEST_PERIOD)), 2)
            return (period, 0.0) if axis == -2 else (0.0, period)
    return 0.0, 0.0


def _steps(values: np.ndarray, valid: np.ndarray, axis: int, lag: int) -> np.ndarray:
    """Half the squared difference from the pixel `lag` on, and 0 where there is none."""
    out = np.zeros_like(values)
    own, inside, target = (np.moveaxis(one, axis, 0) for one in (values, valid, out))
    target[:-lag] = np.square(own[lag:] - own[:-lag]) * inside[lag:] / 2
    return out

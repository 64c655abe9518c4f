"""Power spectra in gates along RF lines, and the lines that are fitted to them."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft, ndimage

OVERLAP = 4
"""Gates start this many times in a gate's length."""
BAND_DB = 12.0
"""The band that is found reaches this far below the peak of the echoes' spectrum."""
CLEAR = 2.0
"""A gate has an estimate if each end of its band has this many times the noise's power."""
LOUD = 10.0
"""The band is found in gates whose spectrum peaks at this many times its own median."""
MM_PER_CM = 10
ATTENUATION_LINES = 3
"""Attenuation is a second derivative of noisy data, so it takes this many times the lines."""


@dataclass(frozen=True)
class Gates:
    """Hann windows of `length` samples, which lie `sample_mm` apart."""

    length: int
    sampling_mhz: float
    sample_mm: float

    @property
    def hop(self) -> int:
        return self.length // OVERLAP

    @property
    def frequencies(self) -> np.ndarray:
        """In MHz."""
        return fft.rfftfreq(fft.next_fast_len(self.length, real=True), 1 / self.sampling_mhz)

    def centres(self, samples: int) -> np.ndarray:
        """In samples along a line of this length."""
        return np.arange(0, samples - self.length + 1, self.hop) + (self.length - 1) / 2

    def powers(self, frame: np.ndarray) -> np.ndarray:
        """(lines, gates, frequencies), and NaN for a gate that is blank or lacks a sample.

        White noise has its variance at each frequency.
        """
        taper = np.hanning(self.length + 2)[1:-1].astype(np.float32)
        taper /= np.linalg.norm(taper)
        values = np.where(np.isfinite(frame), frame, np.nan).astype(np.float32)
        gated = sliding_window_view(values, self.length, axis=-1)[:, :: self.hop]
        gated = (gated - gated.mean(axis=-1, keepdims=True)) * taper
        spectra = fft.rfft(gated, fft.next_fast_len(self.length, real=True))
        powers = np.square(np.abs(spectra), dtype=float)
        powers[~powers.any(axis=-1)] = np.nan
        return powers


def mean_over_lines(powers: np.ndarray) -> np.ndarray:
    """(gates, frequencies), and NaN where no line has a spectrum."""
    with np.errstate(invalid="ignore"):
        return np.nansum(powers, axis=0) / np.isfinite(powers).sum(axis=0)


def find_band(mean: np.ndarray, frequencies: np.ndarray) -> tuple[float, float] | None:
    """Where the echoes of all depths have their power, from (gates, frequencies)."""
    loud = mean[mean.max(axis=1) > LOUD * np.median(mean, axis=1)]
    if not len(loud):
        return None
    shape = np.median(loud / loud.max(axis=1, keepdims=True), axis=0)
    peak, weak = shape.argmax(), np.flatnonzero(shape < shape.max() * 10 ** (-BAND_DB / 10))
    low, high = weak[weak < peak].max(initial=0) + 1, weak[weak > peak].min(initial=len(shape)) - 1
    half = frequencies[1] / 2
    return round(float(frequencies[low] - half), 3), round(float(frequencies[high] + half), 3)


@dataclass(frozen=True, eq=False)
class SpectralFit:
    """Turns a frame of RF into slope, intercept, midband fit, backscatter and attenuation.

    `band` marks the frequencies that are fitted. `lines` are averaged, and `wrap` round a catheter.
    Attenuation is fitted over `span` gates, to the spectrum's level if `by_level` and else to its
    slope. `undone` is the attenuation that the other maps are corrected for. `phantom` is the
    reference's spectrum in dB, (gates, band), and `beneath` its attenuation.
    """

    gates: Gates
    band: np.ndarray
    lines: int
    wrap: bool
    span: int
    by_level: bool
    undone: float
    phantom: np.ndarray | float = 0.0
    beneath: float = 0.0

    def against(self, mean: np.ndarray, attenuation: float) -> Self:
        """With a phantom, whose `mean` spectrum is (gates, frequencies)."""
        phantom = self._decibels(mean[:, self.band], self._noise(mean))
        return replace(self, phantom=phantom, beneath=attenuation)

    def __call__(self, frame: np.ndarray) -> np.ndarray:
        """(5, lines, gates), from (lines, samples)."""
        powers = self.gates.powers(frame)
        noise, powers = self._noise(mean_over_lines(powers)), powers[..., self.band]
        spectra = self._decibels(self._across(powers, self.lines), noise) - self.phantom
        frequencies = self.gates.frequencies[self.band]
        middle, offsets = frequencies.mean(), frequencies - frequencies.mean()
        # The way there and back, in cm.
        path = 2 * self.gates.centres(frame.shape[-1]) * self.gates.sample_mm / MM_PER_CM
        weights = frequencies if self.by_level else offsets
        per_mhz = self._across((spectra * weights).sum(axis=-1) / (weights @ weights), self.wide)
        attenuation = self.beneath - self._gradient(per_mhz, path[1] - path[0])
        if self.undone:
            spectra += (self.undone - self.beneath) * path[:, None] * frequencies
        slope, midband = (spectra * offsets).sum(axis=-1) / (offsets @ offsets), spectra.mean(-1)
        backscatter = 10 * np.log10(np.mean(10 ** (spectra / 10), axis=-1))
        return np.array([slope, midband - slope * middle, midband, backscatter, attenuation])

    @property
    def wide(self) -> int:
        """The lines that attenuation is averaged over, once the spectra have been."""
        return self.lines * ATTENUATION_LINES

    def _noise(self, mean: np.ndarray) -> np.ndarray:
        """The receiver's, at each depth: the quietest stretch of the spectrum above the band."""
        above = mean[:, np.flatnonzero(self.band)[-1] + 1 :]
        if not (stretch := above.shape[1] // 4):
            return np.zeros((len(mean), 1))
        return sliding_window_view(above, stretch, axis=1).mean(axis=-1).min(axis=1, keepdims=True)

    def _decibels(self, powers: np.ndarray, noise: np.ndarray) -> np.ndarray:
        """The band without the noise, or NaN where an end of it is lost in the noise."""
        quarter = max(powers.shape[-1] // 4, 1)
        ends = np.minimum(powers[..., :quarter].mean(axis=-1), powers[..., -quarter:].mean(axis=-1))
        echoes = np.maximum(powers - noise, np.maximum(noise / CLEAR, 1e-300))
        return np.where(ends[..., None] > CLEAR * noise, 10 * np.log10(echoes), np.nan)

    def _across(self, values: np.ndarray, lines: int) -> np.ndarray:
        """The mean of the known values on neighbouring lines, and NaN where a line has none."""
        known, box = np.isfinite(values), np.ones(min(lines, len(values)))
        total, count = (
            ndimage.correlate1d(one, box, axis=0, mode="wrap" if self.wrap else "constant")
            for one in (np.where(known, values, 0), known.astype(float))
        )
        return np.divide(total, count, np.full_like(total, np.nan), where=known)

    def _gradient(self, values: np.ndarray, step: float) -> np.ndarray:
        """The least-squares slope along (lines, gates), where half of the `span` is known."""
        known, at = np.isfinite(values), np.arange(self.span) - self.span // 2

        def moment(one: np.ndarray, power: int) -> np.ndarray:
            return ndimage.correlate1d(one, at**power, axis=1, output=float, mode="constant")

        count, first, second = (moment(known, power) for power in range(3))
        total, product = (moment(np.where(known, values, 0), power) for power in range(2))
        rise, run = count * product - first * total, (count * second - first**2) * step
        return np.divide(
            rise, run, np.full_like(run, np.nan), where=known & (2 * count > self.span)
        )

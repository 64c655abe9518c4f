"""Envelope detection of radio-frequency (RF) lines: depth gain, band-pass and analytic signal."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import dask.array as da
import numpy as np
import scipy  # which imports its slow `signal` only when that is used
from scipy import fft

from ...data.scan import Array
from .arrays import map_blocks, real_values, require_positive

SOUND_SPEED = 1540.0
"""In soft tissue, in m/s."""

FILTER_ORDER = 4
"""Of the Butterworth prototype. Steeper filters ring, which smears bright targets in depth."""

MIN_SAMPLES = 16
"""An axis shorter than this holds colours or frames, and not the samples of a line."""

MAX_GAIN_DB = 200.0
"""More than any digitiser spans, so a larger depth gain comes from a wrong unit."""

BATCH_SAMPLES = 2**17
"""Lines are transformed this many samples at a time, which bounds the working memory."""


def envelope(
    rf: Any,
    *,
    sampling_mhz: float,
    band_mhz: Sequence[float] | None = None,
    attenuation: float = 0.0,
    centre_mhz: float | None = None,
    sound_speed: float = SOUND_SPEED,
) -> Array:
    """The echo amplitude of beamformed RF lines.

    Each line's mean is subtracted. It is then amplified with depth and band-pass filtered, and the
    magnitude of its analytic signal is taken.

    Parameters
    ----------
    rf : array or Scan of shape (..., samples)
    sampling_mhz : float
    band_mhz : (float, float), optional
        The corners of a zero-phase Butterworth band-pass. By default there is no filter.
    attenuation : float, default 0
        The loss in dB/(MHz·cm) that the depth gain undoes.
    centre_mhz : float, optional
        The pulse's frequency, for the depth gain. By default it is the middle of the band.
    sound_speed : float, default 1540
        In m/s.

    Returns
    -------
    float32 array
        In the shape and units of `rf`. A sample that is not finite gives NaN there only.
    """
    data = real_values(rf, min_axes=1)
    require_positive(sampling_mhz=sampling_mhz, sound_speed=sound_speed)
    require_positive(attenuation=attenuation, or_zero=True)
    band = checked_band(band_mhz, sampling_mhz)
    samples = data.shape[-1]
    _require_long_lines(data.shape, sampling_mhz, band)
    depth_mm = np.arange(samples) * sample_spacing_mm(sampling_mhz, sound_speed)
    detect = partial(
        _detect,
        gain=_depth_gain(depth_mm, attenuation, centre_mhz, band),
        response=_analytic_response(samples, sampling_mhz, band),
    )
    if isinstance(data, da.Array) and data.numblocks[-1] > 1:
        data = data.rechunk(("auto",) * (data.ndim - 1) + (-1,), block_size_limit=2**23)
    return map_blocks(detect, data)


def sample_spacing_mm(sampling_mhz: float, sound_speed: float = SOUND_SPEED) -> float:
    """The depth in mm between two samples: half the distance that sound travels in one period."""
    return sound_speed / (2000 * sampling_mhz)


def checked_band(band_mhz: Any, sampling_mhz: float) -> tuple[float, float] | None:
    """The band's (low, high) corners in MHz, or None. Raises `ValueError` if no filter has them."""
    if band_mhz is None:
        return None
    corners = np.asarray(band_mhz)
    if corners.shape != (2,) or corners.dtype.kind not in "iuf":
        raise ValueError(f"band_mhz={band_mhz!r} must be two frequencies in MHz, such as (3, 9).")
    low, high = map(float, corners)
    if not 0 < low < high:
        raise ValueError(
            f"band_mhz=({low:g}, {high:g}) must be two frequencies above 0, the lower one first."
        )
    if high >= sampling_mhz / 2:
        raise ValueError(
            f"band_mhz=({low:g}, {high:g}) must end below the Nyquist frequency, which is "
            f"{sampling_mhz / 2:g} MHz at sampling_mhz={sampling_mhz:g}. "
            "Lower the band, or check the sampling rate."
        )
    return low, high


def _require_long_lines(
    shape: tuple[int, ...], sampling_mhz: float, band: tuple[float, float] | None
) -> None:
    needed = MIN_SAMPLES
    if band:  # A line shorter than the filter's main lobe is all transient.
        needed = max(needed, int(np.ceil(2 * sampling_mhz / (band[1] - band[0]))))
    if shape[-1] < needed:
        raise ValueError(
            f"Lines of {shape[-1]} samples (shape {shape}) are too short: band_mhz={band} at "
            f"sampling_mhz={sampling_mhz:g} needs {needed}. "
            "Check that samples run along the last axis, and that frequencies are in MHz."
        )


def _depth_gain(
    depth_mm: np.ndarray,
    attenuation: float,
    centre_mhz: float | None,
    band: tuple[float, float] | None,
) -> np.ndarray:
    """The factor for each depth that undoes an `attenuation` in dB/(MHz·cm), there and back."""
    if attenuation == 0:
        return np.ones_like(depth_mm)
    if centre_mhz is None:
        if band is None:
            raise ValueError(
                f"attenuation={attenuation} needs the pulse's frequency. "
                "Give centre_mhz or band_mhz."
            )
        centre_mhz = sum(band) / 2
    require_positive(centre_mhz=centre_mhz)
    gain_db = attenuation * centre_mhz * 2 * depth_mm / 10
    if gain_db[-1] > MAX_GAIN_DB:
        raise ValueError(
            f"attenuation={attenuation} at {centre_mhz:g} MHz amplifies the deepest sample by "
            f"{gain_db[-1]:.0f} dB. Give it in dB/(MHz·cm): soft tissue has 0.3 to 1."
        )
    return 10 ** (gain_db / 20)


def _analytic_response(
    samples: int, sampling_mhz: float, band: tuple[float, float] | None
) -> np.ndarray:
    """Weights on a line's one-sided spectrum that filter it and make it analytic.

    The line is padded to twice its length, or the probe's own ringing at its start would wrap
    round into the faint echoes at its end.
    """
    frequencies = fft.rfftfreq(2 * fft.next_fast_len(samples, real=True), 1 / sampling_mhz)
    response = np.full(frequencies.size, 2.0)
    response[[0, -1]] = 1
    if band:
        sections = scipy.signal.butter(
            FILTER_ORDER, band, "bandpass", fs=sampling_mhz, output="sos"
        )
        # Filtering forwards and then backwards squares the magnitude and cancels the phase.
        response *= np.abs(scipy.signal.freqz_sos(sections, frequencies, fs=sampling_mhz)[1]) ** 2
    return response


def _detect(rf: np.ndarray, gain: np.ndarray, response: np.ndarray) -> np.ndarray:
    """The envelope of `rf` (..., samples), given each sample's `gain` and a spectral `response`."""
    samples, padded = gain.size, 2 * (response.size - 1)
    lines = rf.reshape(-1, samples)
    result = np.empty(lines.shape, np.float32)
    step = max(BATCH_SAMPLES // samples, 1)
    for start in range(0, len(lines), step):
        batch = lines[start : start + step].astype(np.float64, order="C")
        missing = ~np.isfinite(batch)
        batch[missing] = 0
        counts = np.maximum(samples - missing.sum(axis=1, keepdims=True), 1)
        batch -= batch.sum(axis=1, keepdims=True) / counts
        batch[missing] = 0
        analytic = fft.ifft(fft.rfft(batch * gain, padded) * response, padded)
        result[start : start + step] = np.where(missing, np.nan, np.abs(analytic[:, :samples]))
    return result.reshape(rf.shape)

"""RF with a known spectrum and attenuation, built echo by echo."""

from functools import cache

import numpy as np

PROBE = {"sampling_mhz": 40, "pitch_mm": 0.3}
SAMPLE_MM = 1.54 / 80


@cache
def _responses(samples, attenuation, tilt):
    """Row i is the echo of a scatterer at sample i: a 5 MHz pulse, filtered by its path."""
    f = np.fft.rfftfreq(samples + 128, 1 / 40)
    depth_cm = np.arange(samples)[:, None] * SAMPLE_MM / 10
    gain = np.exp(-(((f - 5) / 1.3) ** 2) / 2) * 10 ** (
        (tilt - 2 * attenuation * depth_cm) * f / 20
    )
    delay = np.exp(-2j * np.pi * f * np.arange(samples)[:, None] / 40)
    return np.fft.irfft(gain * delay)[:, :samples].astype(np.float32)


def rf_lines(attenuation=0.5, tilt=0.0, gain=1.0, lines=96, samples=1536, seed=0):
    """Scatterers of amplitude `gain`, whose spectrum rises by `tilt` dB/MHz, and faint noise."""
    rng = np.random.default_rng(seed)
    scatterers = (rng.normal(size=(lines, samples)) * gain).astype(np.float32)
    return 1e4 * scatterers @ _responses(samples, attenuation, tilt) + rng.normal(
        0, 1, (lines, samples)
    )

"""A simulated IVUS frame whose speckle comes from interfering echoes, not from a distribution."""

from dataclasses import dataclass

import numpy as np
from scipy import fft

from ..ultrasound.rf.scan_conversion import scan_convert
from ..ultrasound.rf.settings import PRESETS

SETTINGS = PRESETS["ivus"]
LINES = 256
SAMPLES = 1024

PULSE_MHZ = 40.0
PULSE_BANDWIDTH_MHZ = 20.0
"""Full width of the echo's Gaussian spectrum at half its height."""

FOCUS_MM = 2.0
FOCAL_WIDTH_MM = 0.12
"""Full width of the two-way Gaussian beam at half its height."""
FOCAL_DEPTH_MM = 1.5
"""This far from the focus, the beam is √2 times as wide."""

SCATTERERS_PER_MM2 = 8000
"""About 40 in a resolution cell; speckle is fully developed from about 10."""

ANGLES_PER_LINE = 4
"""Scatterers are placed more finely than the lines, so that they also lie between them."""

FULL_SCALE = 2**14
"""The strongest echo, in the digitiser's counts."""
NOISE = 2.0
"""The receiver's white noise, in counts."""

FWHM = np.sqrt(8 * np.log(2))
"""A Gaussian's full width at half its height, in standard deviations."""

BACKSCATTER_DB = {
    "catheter": -40.0,
    "lumen": -24.0,
    "lipid": -13.0,
    "fibrous": -3.0,
    "calcified": 10.0,
    "media": -16.0,
    "adventitia": 0.0,
}
"""The tissues, in the order of their labels from 1. The levels are plausible, not measured."""


@dataclass(frozen=True, eq=False)
class SimulatedRF:
    """`rf` is int16 (lines, samples), to be imaged by `bmode(rf, "ivus")`.

    The true tissue is in `polar_labels` for each sample, and in `labels` for each pixel of that
    image, with 0 outside its disc. Label k is `names[k - 1]`.
    """

    rf: np.ndarray
    polar_labels: np.ndarray
    labels: np.ndarray
    names: tuple[str, ...]


def ivus_rf(seed: int = 0) -> SimulatedRF:
    """A coronary artery with an eccentric plaque. The seed changes the speckle and the noise."""
    rng = np.random.default_rng(seed)
    radius = np.arange(SAMPLES) * SETTINGS.sample_mm
    echoes = _echoes(_sweep_beam(_scatterers(rng, radius), radius), radius)
    rf = echoes * (FULL_SCALE / np.abs(echoes).max()) + rng.normal(0, NOISE, echoes.shape)
    polar_labels = _tissue(LINES, radius)
    labels = scan_convert(
        polar_labels,
        sample_mm=SETTINGS.sample_mm,
        pixel_mm=SETTINGS.spacing_mm,
        interpolation="nearest",
    )
    return SimulatedRF(np.rint(rf).astype(np.int16), polar_labels, labels, tuple(BACKSCATTER_DB))


def _tissue(angles: int, radius: np.ndarray) -> np.ndarray:
    """Labels (angles, radii) over one clockwise turn from 12 o'clock. Lengths are in mm."""
    angle = np.linspace(0, 2 * np.pi, angles, endpoint=False)[:, None]
    right, up = radius * np.sin(angle), radius * np.cos(angle)

    def ellipse(x: float, y: float, half_width: float, half_height: float) -> np.ndarray:
        return np.hypot((right - x) / half_width, (up - y) / half_height) < 1

    layers = {
        "media": ellipse(0.25, -0.15, 2.6, 2.45),
        "fibrous": ellipse(0.25, -0.15, 2.35, 2.2),
        "lipid": ellipse(1.65, -0.3, 0.5, 0.9),
        "calcified": ellipse(0.2, -1.65, 0.7, 0.28),
        "lumen": ellipse(-0.4, 0.35, 1.25, 1.2),
        "catheter": ellipse(0, 0, 0.45, 0.45),
    }
    label = {name: index for index, name in enumerate(BACKSCATTER_DB, start=1)}
    labels = np.full(right.shape, label["adventitia"], np.uint8)
    for name, region in layers.items():
        labels[region] = label[name]
    return labels


def _scatterers(rng: np.random.Generator, radius: np.ndarray) -> np.ndarray:
    """The summed reflectivity (angles, samples) of points that are uniform over the disc.

    All points in a tissue reflect equally strongly, so any randomness in the echo's amplitude comes
    from where they lie. `radius` is each sample's depth in mm.
    """
    angles = LINES * ANGLES_PER_LINE
    count = int(SCATTERERS_PER_MM2 * np.pi * radius[-1] ** 2)
    angle = rng.integers(angles, size=count)
    sample = np.rint(np.sqrt(rng.random(count)) * (SAMPLES - 1)).astype(int)
    strength = 10 ** (np.array(list(BACKSCATTER_DB.values())) / 20)
    weights = strength[_tissue(angles, radius)[angle, sample] - 1]
    return np.bincount(angle * SAMPLES + sample, weights, angles * SAMPLES).reshape(angles, SAMPLES)


def _sweep_beam(scatterers: np.ndarray, radius: np.ndarray) -> np.ndarray:
    """The reflectivity (lines, samples) in each line's beam. A wider beam has the same power."""
    width = FOCAL_WIDTH_MM * np.hypot(1, (radius - FOCUS_MM) / FOCAL_DEPTH_MM)
    off_axis = np.abs(2 * np.pi * fft.fftfreq(len(scatterers)))[:, None] * radius
    beam = np.exp(-0.5 * (off_axis * FWHM / width) ** 2) / np.sqrt(width)
    covered = fft.irfft(fft.rfft(scatterers, axis=0) * fft.rfft(beam, axis=0), axis=0)
    return covered[::ANGLES_PER_LINE]


def _echoes(reflectivity: np.ndarray, radius: np.ndarray) -> np.ndarray:
    """RF (lines, samples): the sum of a delayed and attenuated pulse from each depth."""
    padded = SAMPLES + 128  # Longer than a pulse, so that none wraps round.
    frequency = fft.rfftfreq(padded, 1 / SETTINGS.sampling_mhz)
    pulse = np.exp(-0.5 * ((frequency - PULSE_MHZ) * FWHM / PULSE_BANDWIDTH_MHZ) ** 2)
    path_mm = 2 * radius[:, None]
    loss = 10 ** (-SETTINGS.attenuation * frequency * (path_mm / 10) / 20)
    delay = np.exp(-2j * np.pi * frequency * 1000 * path_mm / SETTINGS.sound_speed)
    return reflectivity @ fft.irfft(pulse * loss * delay, padded)[:, :SAMPLES]

"""`spectral_maps`: local power spectra of radio-frequency (RF) lines, as maps on the B-mode image.

A gate is the short stretch of a line from which one spectrum is taken.
"""

from collections.abc import Callable
from dataclasses import asdict, replace
from functools import partial
from typing import Any

import numpy as np

from ...data import checks
from ...data.decision import Decision
from ...data.progress import Progress, part
from ...data.scan import Array
from ...data.spread import thinned
from ...engine.running import compute
from ..rf.api import bmode, checked_settings, image_grid
from ..rf.arrays import map_frames, real_values, require_positive
from ..rf.scan_conversion import ResamplingGrid
from ..rf.settings import BmodeSettings
from .spectra import PARAMETERS, Gates, SpectralFit, find_band, mean_over_lines
from .spectral_result import SpectralMaps

ATTENUATION_METHODS = ("slope", "level")


def spectral_maps(
    rf: Any,
    preset: str | BmodeSettings | None = None,
    *,
    phantom: Any = None,
    phantom_attenuation: float | None = None,
    gate_mm: float | None = None,
    lines: int | None = None,
    span_mm: float | None = None,
    attenuation_from: str = "slope",
    progress: Progress | None = None,
    **options: Any,
) -> SpectralMaps:
    """Map the local power spectrum of beamformed RF, on the pixels of its B-mode image.

    Parameters
    ----------
    rf : array or Scan of shape (..., lines, samples)
    preset, **options
        As in `bmode`. `band_mhz` is the band that is fitted, by default where the echoes are within
        12 dB of their peak. `attenuation` is undone in every map but its own.
    phantom : array or Scan of shape (..., lines, samples), optional
        RF of a uniform phantom, recorded with the same settings. The maps are then relative to it,
        and free of the probe's and the scanner's own spectrum.
    phantom_attenuation : float, optional
        In dB/(MHz·cm). A phantom needs it.
    gate_mm : float, optional
        The depth of a gate, by default 10 wavelengths.
    lines : int, optional
        How many lines' spectra are averaged. By default as many as are about a gate wide.
    span_mm : float, optional
        The depth over which attenuation is fitted, by default 6 gates.
    attenuation_from : {"slope", "level"}, default "slope"
        The fall with depth of the spectrum's slope, which brighter and darker tissue do not
        disturb; or of its level, which is less noisy but needs a phantom and uniform tissue.
    progress : callable, optional

    Returns
    -------
    SpectralMaps
        Its `maps` are "spectral_slope", "spectral_intercept", "midband_fit",
        "integrated_backscatter" and "attenuation", and its `scan` is the image that they lie on.

    References
    ----------
    .. [1] Lizzi, Greenebaum, Feleppa, Elbaum and Coleman (1983). Theoretical framework for
       spectrum analysis in ultrasonic tissue characterization.
    .. [2] Yao, Zagzebski and Madsen (1990). Backscatter coefficient measurements using a reference
       phantom to extract depth-dependent instrumentation factors.

    Examples
    --------
    >>> from napari_mixtures.samples.rf import ivus_rf
    >>> spectral_maps(ivus_rf().rf, "ivus").maps["midband_fit"].shape
    (411, 411)
    """
    settings = checked_settings(preset, options, rf)
    check_phantom(phantom, phantom_attenuation, attenuation_from)
    data = _lines(rf, settings)
    sample = _sample_lines(data, PARAMETERS.band_frames)
    if np.nanmin(sample, initial=0) >= 0 and not _oscillates(sample):
        raise ValueError("Spectra need RF, but this looks like an envelope or a picture.")
    band, decisions = _choose_band(sample, settings)
    fit = _plan_fit(settings, band, data.shape[-1], gate_mm, lines, span_mm)
    fit = replace(fit, by_level=attenuation_from == "level")
    if phantom is not None:
        fit = fit.with_phantom(
            _phantom_spectrum(phantom, settings, data, fit), phantom_attenuation or 0
        )
    decisions |= _decisions(fit, phantom is not None, gate_mm, lines, span_mm)

    image = bmode(rf, replace(settings, centre_mhz=settings.centre_mhz or sum(band) / 2))
    if image.size("c") > 1:
        raise ValueError(f"The RF has {image.size('c')} channels. Map one of them at a time.")
    grid = _on_gates(image_grid(data.shape[-2:], settings), fit.gates, data.shape[-1])
    rows, columns = grid.inside.shape
    count = len(SpectralMaps.MAPS)
    function: Callable = partial(_map_frame, fit, grid)
    stack = map_frames(function, data, (count * rows, columns), progress=part(progress, 0, 1))
    stack = np.moveaxis(stack.reshape(*data.shape[:-2], count, rows, columns), -3, 0)
    if "c" in image.axes:
        stack = stack.reshape(count, *image.label_shape)
        image = replace(
            image.with_labels(image.data.reshape(image.label_shape)), nodata=image.nodata
        )
    recorded = asdict(settings) | {"attenuation_from": attenuation_from}
    recorded["phantom_attenuation"] = phantom_attenuation
    return SpectralMaps(
        image, recorded, decisions, stack, *_correlation_lengths(fit, settings, data.shape)
    )


def check_phantom(phantom: Any, attenuation: float | None, method: str) -> None:
    """Refuse options that need a phantom without one, and a phantom without its attenuation."""
    checks.choice("attenuation_from", method, ATTENUATION_METHODS)
    if method == "level" and phantom is None:
        raise ValueError(
            "attenuation_from='level' needs a phantom, or the scanner's gain would pass for it."
        )
    if (phantom is None) != (attenuation is None):
        raise ValueError(
            "A phantom goes with its loss in dB/(MHz·cm), such as phantom_attenuation=0.5."
        )
    if attenuation is not None:
        require_positive(phantom_attenuation=attenuation, or_zero=True)


def echo_band(rf: Any, sampling_mhz: float, samples_first: bool = False) -> tuple[float, float]:
    """The frequencies in MHz at which a few frames' echoes are within 12 dB of their peak."""
    # The probe's geometry does not bear on it, and a catheter needs none given.
    settings = BmodeSettings(
        sampling_mhz=sampling_mhz, samples_first=samples_first, probe="rotating"
    )
    return _choose_band(_sample_lines(_lines(rf, settings), PARAMETERS.band_frames), settings)[0]


def _lines(rf: Any, settings: BmodeSettings) -> Array:
    """The RF as an array (..., lines, samples)."""
    data = real_values(rf, min_axes=2)
    return data.T if settings.samples_first else data


def _sample_lines(data: Array, count: int) -> np.ndarray:
    """The lines of up to `count` evenly spread frames, in memory as (lines, samples)."""
    frames = thinned(np.arange(int(np.prod(data.shape[:-2]))), count)
    return np.vstack(compute(*(data[np.unravel_index(frame, data.shape[:-2])] for frame in frames)))


def _oscillates(lines: np.ndarray) -> bool:
    """Whether lines with no negative value are RF with an offset, as unsigned samples are."""
    centred = np.nan_to_num(lines[:, 1:] - np.nanmean(lines, axis=1, keepdims=True, dtype=float))
    spectrum = np.square(np.abs(np.fft.rfft(centred))).mean(axis=0)
    return bool(spectrum.argmax() > len(spectrum) / 50)


def _choose_band(lines: np.ndarray, settings: BmodeSettings) -> tuple[tuple[float, float], dict]:
    """The band in MHz that is given or else found in `lines` (lines, samples), and its decision."""
    if settings.band_mhz is not None:
        return settings.band_mhz, {"band": Decision.given("band_mhz", list(settings.band_mhz))}
    gates = Gates(
        min(max(lines.shape[-1] // 4, 16), 256), settings.sampling_mhz, settings.sample_mm
    )
    short = lines.shape[-1] < gates.length
    mean = None if short else mean_over_lines(gates.powers(thinned(lines.T, 512).T))
    if mean is None or (band := find_band(mean, gates.frequencies)) is None:
        raise ValueError("No band of frequencies stands out of the noise. Give band_mhz.")
    evidence = (
        f"Echoes are within {PARAMETERS.band_db:g} dB of their peak "
        f"from {band[0]:.3g} to {band[1]:.3g} MHz."
    )
    return band, {"band": Decision(list(band), evidence, "band_mhz")}


def _plan_fit(
    settings: BmodeSettings,
    band: tuple[float, float],
    samples: int,
    gate_mm: float | None,
    lines: int | None,
    span_mm: float | None,
) -> SpectralFit:
    """The fit for lines of this many `samples`. The last three are `spectral_maps`'s options."""
    if gate_mm is None:
        gate_mm = PARAMETERS.gate_wavelengths * settings.sound_speed / 1000 / (sum(band) / 2)
    require_positive(gate_mm=gate_mm)
    span_mm = PARAMETERS.span_gates * gate_mm if span_mm is None else span_mm
    require_positive(span_mm=span_mm)
    gates = Gates(
        max(round(gate_mm / settings.sample_mm), 4), settings.sampling_mhz, settings.sample_mm
    )
    if gates.length + 2 * gates.hop > samples:
        raise ValueError(
            f"Lines of {samples * settings.sample_mm:.3g} mm are too short for "
            f"gate_mm={gate_mm:.3g}. Check that samples run along the last axis, or shorten it."
        )
    inside = (gates.frequencies >= band[0]) & (gates.frequencies <= band[1])
    if inside.sum() < PARAMETERS.min_frequencies:
        raise ValueError(
            f"gate_mm={gate_mm:.3g} resolves under {PARAMETERS.min_frequencies} frequencies from "
            f"{band[0]:g} to {band[1]:g} MHz. Lengthen the gate, or widen band_mhz."
        )
    if lines is None:
        across_gate = round(gate_mm / settings.pitch_mm) if settings.pitch_mm else 0
        lines = max(across_gate, PARAMETERS.min_lines) | 1  # odd, so that one line is central
    span = max(round(span_mm / (gates.hop * settings.sample_mm)) | 1, 3)
    span = min(span, len(gates.centres(samples)) - 1 | 1)
    lines, wrap = checks.whole_number("lines", lines, 1), settings.probe == "rotating"
    return SpectralFit(gates, inside, lines, wrap, span, False, settings.attenuation)


def _phantom_spectrum(
    phantom: Any, settings: BmodeSettings, rf: Array, fit: SpectralFit
) -> np.ndarray:
    """The phantom's mean power spectrum at each depth, (gates, frequencies)."""
    data = _lines(phantom, settings)
    if data.shape[-1] != rf.shape[-1]:
        raise ValueError(
            f"The phantom's lines have {data.shape[-1]} samples and the RF's {rf.shape[-1]}. "
            "Record both with the same settings."
        )
    lines = _sample_lines(data, PARAMETERS.phantom_frames)
    frames = np.array_split(lines, -(-len(lines) // data.shape[-2]))
    return mean_over_lines(np.array([mean_over_lines(fit.gates.powers(frame)) for frame in frames]))


def _decisions(fit: SpectralFit, has_phantom: bool, *given: float | None) -> dict[str, Decision]:
    """What was chosen, by name. `given` are the user's gate_mm, lines and span_mm, or None."""
    gates = fit.gates
    gate, span = (round(n * gates.sample_mm, 3) for n in (gates.length, fit.span * gates.hop))
    wavelengths = PARAMETERS.gate_wavelengths
    automatic = (
        Decision(gate, f"A gate of {gate:.3g} mm is {wavelengths} wavelengths deep.", "gate_mm"),
        Decision(fit.lines, f"The spectra of {fit.lines} lines are averaged.", "lines"),
        Decision(span, f"Attenuation is fitted over {span:.3g} mm of depth.", "span_mm"),
    )
    decisions = {}
    for decision, value in zip(automatic, given, strict=True):
        if value is not None:
            decision = Decision.given(decision.keyword, decision.value)
        decisions[decision.keyword.removesuffix("_mm")] = decision
    if not has_phantom:
        evidence = (
            "With no reference phantom, the maps include the probe's own spectrum and focus. "
            "Compare them only at equal depths and settings."
        )
        decisions["unsure"] = Decision(True, evidence, "phantom")
    return decisions


def _on_gates(grid: ResamplingGrid, gates: Gates, samples: int) -> ResamplingGrid:
    """A grid over (lines, samples), converted to one over (lines, gates)."""
    line, sample = grid.positions
    return replace(
        grid, positions=np.array([line, (sample - gates.centres(samples)[0]) / gates.hop])
    )


def _map_frame(fit: SpectralFit, grid: ResamplingGrid, frame: np.ndarray) -> np.ndarray:
    """The five maps of one RF frame on the image's pixels, stacked as (5 * rows, columns)."""
    maps = [np.where(grid.inside, grid.resample(plane), np.nan) for plane in fit(frame)]
    return np.vstack(maps).astype(np.float32)


def _correlation_lengths(
    fit: SpectralFit, settings: BmodeSettings, shape: tuple[int, ...]
) -> list[Any]:
    """The correlation lengths in pixels along z, y and x of the spectra, then the attenuation."""
    gates, (lines, samples) = fit.gates, shape[-2:]
    radius = settings.offset_mm + samples * gates.sample_mm * 2 / 3  # The disc's mean.
    pitch = settings.pitch_mm or 2 * np.pi * radius / lines
    # A Hann window counts for half its length, and a fitted slope is no smoother over its span.
    sizes = [(gates.length / 2, fit.lines), (fit.span * gates.hop / 2, fit.attenuation_lines)]
    lengths = []
    for depth, width in np.array(sizes) * (gates.sample_mm, pitch) / settings.spacing_mm:
        sides = [np.sqrt(depth * width)] * 2 if fit.wrap else [depth, width]
        lengths.append((1.0, *np.maximum(sides, 1).tolist()))
    return lengths

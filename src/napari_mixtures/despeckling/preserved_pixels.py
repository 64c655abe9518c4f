"""Find pixels that a speckle filter must not change: point reflectors, hot pixels and overlays.

Lengths are in speckle grains and contrasts in the speckle's standard deviations, unless stated.
"""

from dataclasses import dataclass

import numpy as np

from ..engine.kernels import Taps, gaussian_taps, local_mean, smooth, window_radii
from ..prepare.overlay import MIN_LINE_LENGTH, drawn_lines
from .guided_mean import INVALID_GUIDE
from .speckle_scale import ADJACENT_WINDOW, FINE_SIGMA, SpeckleScale, grain_window


@dataclass(frozen=True)
class PreservationParameters:
    """Tuned values of `preserved_weight`. All are empirical."""

    ring_radius: float = 9.0
    """In grains: the radius of the ring that a point reflector, such as a wire, is compared with.
    """
    reflector_contrast: float = 6.0
    """In standard deviations: a reflector is this much brighter than every point on its ring."""
    outlier_ramp: tuple[float, float] = (70.0, 200.0)
    """Mean squared deviations from the wide local mean, between which the weight goes from 0 to 1.
    Speckle gives about 6, and lettering gives hundreds.
    """
    sharpness_ramp: tuple[float, float] = (1.5, 2.5)
    """Mean squared rises above the adjacent pixels, relative to the speckle's, between which the
    weight goes from 0 to 1. Speckle gives 0.2. An echo is no sharper than the beam, but lettering
    is.
    """
    letter_sigma: float = 2.0
    """In pixels: a Gaussian window that covers a letter's stroke and its outline."""
    island_ramp: tuple[float, float] = (0.56, 0.5)
    """Valid shares of that window, between which the weight goes from 0 to 1. Lettering on padding
    fills less of it than the rim of the field of view does.
    """
    min_line_contrast: float = 10.0
    """The faintest drawn line, in relative units (see `SpeckleScale`): about half the median value.
    """


PARAMETERS = PreservationParameters()


def preservation_halo(sizes: np.ndarray, wide_radius: np.ndarray) -> np.ndarray:
    """How many pixels along y and x `preserved_weight` depends on.

    `sizes` is the grain and `wide_radius` is the radius of the wide local mean, both in pixels.
    """
    fine = window_radii(grain_window(FINE_SIGMA, sizes))[1:]
    far = np.maximum(
        fine + _ring_offsets(sizes).max(axis=0), np.maximum(wide_radius, MIN_LINE_LENGTH)
    )
    return far + np.maximum(fine, window_radii(_letter_window())[1:])


def preserved_weight(
    values: np.ndarray,
    fine: np.ndarray,
    wide: np.ndarray,
    valid: np.ndarray,
    scale: SpeckleScale,
    sizes: np.ndarray,
    share: float,
) -> np.ndarray:
    """The weight, from 0 to 1, with which each pixel keeps its unfiltered value.

    Parameters
    ----------
    values, fine, wide : ndarray of shape (T, Z, Y, X)
        One channel in the relative units of `scale`, and its means in a fine and a wide window.
    valid : bool ndarray of shape (T, Z, Y, X)
    scale : SpeckleScale
    sizes : ndarray of shape (2,)
        The grain in pixels along y and x.
    share : float
        The speckle's part of the fine texture's variance. The rest is anatomy, which must not be
        taken for an overlay either.

    Returns
    -------
    ndarray of shape (T, Z, Y, X)
    """
    lines = drawn_lines(values, PARAMETERS.min_line_contrast).astype(np.float32)
    reflectors = _point_reflectors(
        scale.stabilise_variance(fine) * np.float32(share**0.5), valid, sizes
    )
    departure = (values - wide) / scale.deviation(wide) * np.float32(share**0.5)
    # The large factors preserve a reflector's side lobes, and the whole letter around a line.
    bonus = (20 * reflectors + 2 * lines) * PARAMETERS.outlier_ramp[1]
    score = np.square(np.clip(departure, -1e3, 1e3)) + bonus
    weight = _ramp(smooth(score * valid, grain_window(FINE_SIGMA, sizes)), PARAMETERS.outlier_ramp)
    if scale.level.sharpness:
        sharp = values - local_mean(values, valid, ADJACENT_WINDOW)
        sharp /= scale.level.sharpness * scale.deviation(np.maximum(fine, wide))
        sharpness = smooth(np.square(np.clip(sharp, 0, 1e3)) * valid, _letter_window())
        np.maximum(
            weight, _ramp(sharpness * np.float32(share**0.5), PARAMETERS.sharpness_ramp), out=weight
        )
    if not valid.all():
        filled = local_mean(valid, np.ones_like(valid), _letter_window())
        np.maximum(weight, _ramp(filled, PARAMETERS.island_ramp), out=weight)
    return np.clip(weight, lines, 1)


def _letter_window() -> Taps:
    return gaussian_taps((0, PARAMETERS.letter_sigma, PARAMETERS.letter_sigma))


def _ramp(values: np.ndarray, ends: tuple[float, float]) -> np.ndarray:
    """A linear function of `values` that is 0 and 1 at the two `ends`. It is not clipped."""
    return (values - ends[0]) / (ends[1] - ends[0])


def _ring_offsets(sizes: np.ndarray) -> np.ndarray:
    """Offsets (16, 2) in pixels along y and x, round an ellipse, for a grain of these `sizes`."""
    angles = np.arange(16) * np.pi / 8
    return np.rint(
        np.transpose([np.sin(angles), np.cos(angles)]) * PARAMETERS.ring_radius * sizes
    ).astype(int)


def _point_reflectors(stabilised: np.ndarray, valid: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """From 0 to 1, whether each of the `stabilised` values is far above all those on its ring."""
    ring = _ring_offsets(sizes)
    (height, width), (top, left) = stabilised.shape[-2:], ring.max(axis=0)
    margins = ((0, 0), (0, 0), (top, top), (left, left))
    padded = np.pad(
        np.where(valid, stabilised, -INVALID_GUIDE), margins, constant_values=-INVALID_GUIDE
    )
    highest = np.full_like(stabilised, -INVALID_GUIDE)
    for y, x in np.add(ring, (top, left)):
        np.maximum(highest, padded[..., y : y + height, x : x + width], out=highest)
    has_ring = highest > -INVALID_GUIDE
    return np.clip(stabilised - highest - PARAMETERS.reflector_contrast, 0, 1) * has_ring

"""What is no speckle and would be smeared: point reflectors, hot pixels, lines and lettering."""

import numpy as np

from ..engine.kernels import gaussian_taps, local_mean, reach, smooth
from ..prepare.overlay import MIN_LINE_LENGTH, drawn_lines
from .guided_mean import APART
from .speckle_scale import FINE, TOUCHING, Scale, window

RING = 9.0
"""In grains: the radius of the ring that a point reflector, such as a wire, is compared with."""
PROUD = 6.0
"""In deviations: it stands this far above everything on the ring."""
DRAWN = (70.0, 200.0)
"""Between these mean squared departures from the wide mean, pixels go from being filtered to being
kept. Speckle alone gives about 6, and lettering gives hundreds."""
CRISP = (1.5, 2.5)
"""The same for the mean squared rise above the touching pixels, in units of the speckle's, which
gives 0.2. No echo is sharper than the beam, but what a scanner draws is."""
LETTER = gaussian_taps((0, 2, 2))
"""The window in which that is averaged, about a letter's stroke and its outline."""
ISLAND = (0.56, 0.5)
"""Lettering on padding fills less of that window than the rim of a field of view does."""
FAINTEST_LINE = 10.0
"""In knees: about half the median brightness."""


def halo(sizes: np.ndarray, around: np.ndarray) -> np.ndarray:
    """How far `kept` looks along y and x, if the mean `around` a pixel looks this far."""
    fine = reach(window(FINE, sizes))[1:]
    far = np.maximum(fine + _ring(sizes).max(axis=0), np.maximum(around, MIN_LINE_LENGTH))
    return far + np.maximum(fine, reach(LETTER)[1:])


def kept(
    own: np.ndarray,
    fine: np.ndarray,
    around: np.ndarray,
    valid: np.ndarray,
    scale: Scale,
    sizes: np.ndarray,
    share: float,
) -> np.ndarray:
    """The share of each pixel's `own` value to keep, given its `fine` and its wide mean.

    `share` is that of `Speckle`. Fine anatomy is no overlay either, so it counts as speckle here.
    """
    drawn = drawn_lines(own, FAINTEST_LINE).astype(np.float32)
    proud = _proud(scale.levelled(fine) * np.float32(share**0.5), valid, sizes)
    departure = (own - around) / scale.deviation(around) * np.float32(share**0.5)
    # A reflector counts for so much that its skirts are kept, and a stroke for its letter.
    score = np.square(np.clip(departure, -1e3, 1e3)) + (20 * proud + 2 * drawn) * DRAWN[1]
    found = _ramp(smooth(score * valid, window(FINE, sizes)), DRAWN)
    if scale.level.sharpness:
        sharp = own - local_mean(own, valid, TOUCHING)
        sharp /= scale.level.sharpness * scale.deviation(np.maximum(fine, around))
        crisp = smooth(np.square(np.clip(sharp, 0, 1e3)) * valid, LETTER)
        np.maximum(found, _ramp(crisp * np.float32(share**0.5), CRISP), out=found)
    if not valid.all():
        filled = local_mean(valid, np.ones_like(valid), LETTER)
        np.maximum(found, _ramp(filled, ISLAND), out=found)
    return np.clip(found, drawn, 1)


def _ramp(values: np.ndarray, ends: tuple[float, float]) -> np.ndarray:
    return (values - ends[0]) / (ends[1] - ends[0])


def _ring(sizes: np.ndarray) -> np.ndarray:
    """Offsets (N, 2) along y and x, close enough together that no line slips between them."""
    angles = np.arange(16) * np.pi / 8
    return np.rint(np.transpose([np.sin(angles), np.cos(angles)]) * RING * sizes).astype(int)


def _proud(level: np.ndarray, valid: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    ring = _ring(sizes)
    (height, width), (top, left) = level.shape[-2:], ring.max(axis=0)
    margins = ((0, 0), (0, 0), (top, top), (left, left))
    padded = np.pad(np.where(valid, level, -APART), margins, constant_values=-APART)
    highest = np.full_like(level, -APART)
    for y, x in np.add(ring, (top, left)):
        np.maximum(highest, padded[..., y : y + height, x : x + width], out=highest)
    return np.clip(level - highest - PROUD, 0, 1) * (highest > -APART)

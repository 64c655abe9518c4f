"""A simulated IVUS pullback as a scanner shows it, with its true labels."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from ..data.scan import Scan

FIELD_MM = 4.0
CATHETER_MM = 0.42
PULLBACK_MM = 12.0
NAMES = ("Blood, media and lipid", "Fibrous plaque", "Adventitia and calcium")
ECHOES = np.array([1.0, 3.4, 10.0])
"""The mean amplitude of each of `NAMES`."""
DYNAMIC_RANGE_DB = 42
LINES = 360


@dataclass(frozen=True, eq=False)
class Pullback:
    """`labels` are the echo classes in `names`, from 1. `anatomy` is 1 outside the vessel, 2 in
    its wall and plaque, and 3 in its lumen. Both are 0 outside the field of view."""

    scan: Scan
    labels: np.ndarray
    anatomy: np.ndarray
    names: tuple[str, ...] = NAMES


def pullback(frames: int = 16, size: int = 384, seed: int = 0) -> Pullback:
    """An artery that narrows halfway along, as log-compressed 8-bit frames (z, y, x)."""
    rng = np.random.default_rng(seed)
    pixel = 2 * FIELD_MM / size
    y, x = (np.indices((size, size)) - (size - 1) / 2) * pixel
    radius, angle = np.hypot(y, x), np.arctan2(y, x)
    field = radius < FIELD_MM - 2 * pixel
    polar = np.stack([angle % (2 * np.pi) * LINES / (2 * np.pi), radius / pixel])
    image, labels, anatomy = np.zeros((3, frames, size, size), np.uint8)
    for frame, along in enumerate((np.arange(frames) + 0.5) / frames):
        classes, parts = _section(y, x, along)
        # Speckle is made along the catheter's lines, so its grain widens with depth.
        echoes = ndimage.gaussian_filter(
            rng.normal(size=(2, LINES, size)), (0, 0.6, 0.7), mode="wrap"
        )
        speckle = ndimage.map_coordinates(np.hypot(*echoes), polar, order=1, mode="grid-wrap")
        amplitude = ECHOES[classes - 1] * speckle / speckle.mean()
        grey = 255 * (1 + 20 * np.log10(amplitude / (3 * ECHOES[-1])) / DYNAMIC_RANGE_DB)
        image[frame] = np.clip(grey, 1, 255) * (field & (radius > CATHETER_MM))
        labels[frame], anatomy[frame] = classes * field, parts * field
    spacing = (PULLBACK_MM / frames, pixel, pixel)
    scan = Scan(image, "zyx", spacing, "mm", name="IVUS pullback")
    return Pullback(scan, labels, anatomy)


def _section(y: np.ndarray, x: np.ndarray, along: float) -> tuple[np.ndarray, np.ndarray]:
    """Echo classes and anatomy at points in mm, at a share of the way `along` the pullback."""
    lesion = np.exp(-(((along - 0.5) / 0.25) ** 2))
    turn = 0.4 + 0.8 * along
    u, v = x * np.cos(turn) + y * np.sin(turn), y * np.cos(turn) - x * np.sin(turn)
    shift = 0.15 + 0.45 * lesion
    wall, around = np.hypot(u - shift, 1.05 * v), np.arctan2(v, u - shift)
    wall *= 1 + 0.02 * np.cos(3 * around)
    lumen = np.hypot(u + 0.05, 0.92 * v - 0.1) < 1.65 - 0.65 * lesion
    outer = 2.4 + 0.1 * lesion
    lipid = np.hypot((u - 1.95) / 0.33, (v + 0.3) / 0.7) < 2 * lesion - 0.9
    calcium = (np.abs(wall - 1.75) < 0.15) & (np.abs(around - 1.4) < 0.9 * lesion - 0.45)
    classes = np.select(
        [lumen | lipid, calcium | (wall > outer), wall > outer - 0.18], [1, 3, 1], 2
    )
    return classes, np.select([lumen, wall <= outer], [3, 2], 1)

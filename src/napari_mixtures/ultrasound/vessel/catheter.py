"""Where the catheter is, and how far it sees."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import ndimage
from skimage.measure import regionprops

from ...data.scan import Scan
from ..rf.scan_conversion import to_polar

FLAT = 0.02
"""A neighbourhood that varies by less than this share of the grey range holds no speckle."""
ROUND = 0.85
"""A disc fills at least this share of the circle round it, after rounding to pixels."""
SMALLEST, LARGEST = 0.03, 0.2
"""A catheter's radius as a share of its field's: about 0.5 mm in 3 to 15 mm."""
MOST_LINES = 0.85
"""An edge at one radius on this share of the lines belongs to the catheter: no vessel is so
round and so well centred."""
RING = 0.03
"""The least such edge, as a share of the grey range."""
RIM = 1.25
"""How much larger than its flat part a disc may be."""
FEW_LINES = 0.25
"""The field ends where fewer than this share of the lines have any echo."""
LEAST_FIELD = 16
"""In pixels of radius."""


@dataclass(frozen=True)
class Catheter:
    """`centre` is (row, column). The radii, its own and its `field`'s, and `pixel`, which is a
    pixel's height and width, are in the scan's unit."""

    centre: tuple[float, float]
    radius: float
    field: float
    pixel: tuple[float, float]

    @classmethod
    def find(
        cls,
        picture: np.ndarray,
        pixel: tuple[float, float],
        centre: tuple[float, float] | None = None,
        radius: float | None = None,
    ) -> Self:
        """From a frame, or the mean of some, with NaN where there is no data.

        Scanners blank the catheter out with an even disc. Without one, it is in the middle.
        """
        known = np.isfinite(picture)
        low, high = np.quantile(picture[known], [0.01, 0.99]) if known.any() else (0, 0)
        if low == high:
            raise ValueError("The image has no echoes to trace: it is blank, or all missing.")
        grey = np.where(known, (picture - low) / (high - low), 0).astype(np.float32)
        flat = ndimage.morphological_gradient(grey, 3) < FLAT
        disc_centre, disc_radius = _disc(flat, pixel)
        if centre is None:
            centre = disc_centre
        step = min(pixel)
        samples = int(np.max(np.multiply(picture.shape, pixel)) / step)
        both = Scan(np.stack([grey, ~flat]), "tyx", pixel)
        lines, echoes = to_polar(both, centre=centre, samples=samples)
        seen = np.flatnonzero(echoes.mean(axis=0) > FEW_LINES)
        field = int(seen.max(initial=0))
        if field < LEAST_FIELD:
            raise ValueError(
                f"The echoes end {field} pixels from the catheter, which is too few to trace. "
                "Give an IVUS frame with the catheter in its middle, or give centre=(row, column)."
            )
        if radius is None:
            # A black disc runs into black blood, and ends only where the first echoes are.
            first = np.argmax(echoes.mean(axis=0) > 1 - MOST_LINES)
            if not disc_radius and SMALLEST < first / field < LARGEST:
                disc_radius = first * step
            radius = _rings(lines[:, :field], disc_radius / step) * step
        if not 0 < radius < field * step / 2:
            raise ValueError(
                f"catheter_radius={radius:g} must be above 0 and below half the field's radius, "
                f"which is {field * step:g}."
            )
        return cls((float(centre[0]), float(centre[1])), float(radius), field * step, pixel)


def _disc(flat: np.ndarray, pixel: tuple[float, float]) -> tuple[tuple[float, float], float]:
    """The centre and radius of the even disc nearest the middle, or else the middle and 0."""
    middle, half = (np.array(flat.shape) - 1) / 2 * pixel, np.multiply(flat.shape, pixel).min() / 2
    centre, radius, nearest = middle, 0.0, half / 2
    for part in regionprops(ndimage.label(flat)[0], spacing=pixel):
        if not SMALLEST < np.sqrt(part.area / np.pi) / half < LARGEST:
            continue
        # A mark on the catheter's axis makes a hole in it.
        points = (np.argwhere(part.image_filled) + part.bbox[:2]) * pixel
        own_centre, own = points.mean(axis=0), np.sqrt(part.area_filled / np.pi)
        around = np.quantile(np.hypot(*(points - own_centre).T), 0.99)
        away = np.hypot(*(own_centre - middle))
        if own**2 > ROUND * around**2 and away < nearest:
            # The flat part stops a pixel short of the edge.
            centre, radius, nearest = own_centre, own + min(pixel), away
    return tuple(centre / pixel), radius


def _rings(lines: np.ndarray, disc: float) -> float:
    """The catheter's radius in samples: its disc, and any bright rings that it sets ringing."""
    field = lines.shape[1]
    gap = max(round(0.01 * field), 1)
    if disc:
        # Compression ripples a disc's rim, though by less than speckle does.
        rim = lines[:, int(disc) : int(RIM * disc) + 1] - np.median(lines[:, : int(disc)])
        disc += np.cumprod(np.median(np.abs(rim), axis=0) < RING).sum()
    lines = ndimage.gaussian_filter(lines, (2, gap / 2), mode=("wrap", "nearest"))
    steps = (lines[:, 2 * gap :] - lines[:, : -2 * gap])[:, : int(LARGEST * field)]
    rise, fall = np.quantile(steps, 1 - MOST_LINES, axis=0), np.quantile(-steps, 1 - MOST_LINES, 0)
    least = max(SMALLEST * field, 2)
    if not disc:
        edges = ndimage.label((rise > RING) & (np.arange(len(rise)) + gap >= least))[0] == 1
        disc = float(np.argmax(rise * edges) + gap) if edges.any() else least
    falls = np.flatnonzero(fall > RING) + gap
    return float(falls.max(initial=0, where=falls > disc + 2 * gap) or disc)

"""Find the catheter's centre and the radius of the field of view in an IVUS frame."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from skimage.measure import block_reduce, regionprops

from ...data.decision import Decision
from ...data.scan import Scan
from ..rf.scan_conversion import to_polar


@dataclass(frozen=True)
class CatheterParameters:
    """Tuned values of `locate_catheter`. One with no stated origin is empirical."""

    flat_range: float = 0.02
    """A 3 x 3 neighbourhood that varies by less than this share of the grey range has no speckle.
    """
    min_roundness: float = 0.85
    """A disc fills at least this share of its enclosing circle, after rounding to pixels."""
    min_radius: float = 0.02
    """The catheter's least radius, as a share of half the picture: 0.6 mm in a field of 30 mm."""
    max_radius: float = 0.3
    """The greatest radius, in the same unit: 0.6 mm in a picture cropped to a coronary artery."""
    blocks: int = 32
    """The speckle's orientation is measured in this many blocks along the picture's shorter side.
    """
    min_alignment: float = 0.15
    """The mean alignment, from -1 to 1, above which speckle is taken to circle a point. Noise gives
    0.
    """
    min_echo_share: float = 0.12
    """The field ends where a lower share of the rays has any echo. Lettering covers less."""
    min_speckled_share: float = 0.25
    """A picture has speckle if at least this share of its field is not flat."""
    min_field: int = 16
    """In pixels: the least radius of a field that can be traced."""


PARAMETERS = CatheterParameters()


@dataclass(frozen=True)
class Catheter:
    """The geometry of an IVUS frame.

    Attributes
    ----------
    centre : (float, float)
        The catheter's axis, as (row, column).
    radius, field : float
        The radii of the catheter and of the field of view, in the scan's unit.
    pixel : (float, float)
        A pixel's height and width, in the scan's unit.
    """

    centre: tuple[float, float]
    radius: float
    field: float
    pixel: tuple[float, float]


def locate_catheter(
    picture: np.ndarray, pixel: tuple[float, float], centre: tuple[float, float] | None
) -> tuple[Catheter, Decision]:
    """A `Catheter` with its radius left at 0, and the decision that says how it was found.

    `picture` (y, x) is a frame or the mean of several, with NaN where there is no data. `pixel` is
    a pixel's height and width, and `centre` is the user's (row, column), if any.
    """
    known = np.isfinite(picture)
    low, high = np.quantile(picture[known], [0.001, 0.999]) if known.any() else (0, 0)
    if low == high:
        raise ValueError("The image has no echoes to trace: it is blank, or all missing.")
    grey = np.where(known, (picture - low) / (high - low), 0).astype(np.float32)
    flat = ndimage.morphological_gradient(grey, 3) < PARAMETERS.flat_range
    decision = (
        _find_centre(grey, flat, pixel) if centre is None else Decision.given("centre", centre)
    )
    field = _field_radius(flat, pixel, decision.value)
    row, column = map(float, decision.value)
    return Catheter((row, column), 0.0, field, pixel), decision


def _find_centre(grey: np.ndarray, flat: np.ndarray, pixel: tuple[float, float]) -> Decision:
    """The decision whose value is the catheter's (row, column). `flat` marks pixels of no speckle.

    It is the centre of a flat disc, or else the point that the speckle circles, or else the middle.
    """
    half = np.multiply(grey.shape, pixel).min() / 2
    guess, alignment = _speckle_centre(grey, pixel)
    evidence, within = "The speckle's grain circles this point.", half / 8
    middle = (np.array(grey.shape) - 1) / 2 * pixel
    if alignment < PARAMETERS.min_alignment:
        guess, within = middle, half / 2
        evidence = "No catheter shows, so it is taken to be in the middle."
    elif np.hypot(*(guess - middle)) < within / 2:
        # An even disc that is further from the grain's pole is a lumen with no echo.
        guess, within = middle, within / 2
        evidence = "The speckle's grain circles the middle of the picture."
    discs = [disc for disc in _flat_discs(flat, pixel, half) if np.hypot(*(disc - guess)) < within]
    if discs:
        guess = min(discs, key=lambda disc: np.hypot(*(disc - guess)))
        evidence = "The console has blanked out an even disc here."
    return Decision((guess / pixel).round(2).tolist(), evidence, "centre")


def _speckle_centre(grey: np.ndarray, pixel: tuple[float, float]) -> tuple[np.ndarray, float]:
    """The point (y, x), in the scan's unit, that the speckle circles, and its alignment up to 1.

    The beam widens with depth, so speckle is elongated along circles about the catheter.
    """
    down, right = np.gradient(ndimage.gaussian_filter(grey, 0.7), *pixel)
    side = max(min(grey.shape) // PARAMETERS.blocks, 4)
    # Squared as complex numbers, opposite gradients agree.
    grain, power = (
        block_reduce(plane, side) for plane in ((down + 1j * right) ** 2, down**2 + right**2)
    )
    grain = (grain / (power + np.float32(1e-4) * power.mean())).ravel()
    rows, columns = (np.indices(power.shape).reshape(2, -1) * side + (side - 1) / 2).tolist()
    places = np.multiply(rows, pixel[0]) + 1j * np.multiply(columns, pixel[1])
    size = (np.array(grey.shape) - 1) * pixel
    best, search_radius, steps = complex(*size / 2), size * 0.35, np.linspace(-1, 1, 13)
    for _ in range(3):
        candidates = (
            best + search_radius[0] * steps[:, None] + 1j * search_radius[1] * steps
        ).ravel()
        scores = (np.exp(-2j * np.angle(places - candidates[:, None])) @ grain).real
        best, search_radius = candidates[scores.argmax()], search_radius / 5
    return np.array([best.real, best.imag]), scores.max() / np.count_nonzero(grain)


def _flat_discs(flat: np.ndarray, pixel: tuple[float, float], half: float) -> list[np.ndarray]:
    """The centres (y, x), in the scan's unit, of `flat` discs that could be the catheter.

    `half` is half of the picture's shorter side, in that unit.
    """
    parts = ndimage.label(flat)[0]
    sizes = np.sqrt(np.bincount(parts.ravel()) * np.prod(pixel) / np.pi)
    smallest = max(PARAMETERS.min_radius * half, 2 * min(pixel))
    possible = (sizes > smallest) & (sizes < PARAMETERS.max_radius * half)
    centres = []
    for part in regionprops(parts * possible[parts], spacing=pixel):
        # A mark on the catheter's axis makes a hole in it.
        points = (np.argwhere(part.image_filled) + part.bbox[:2]) * pixel
        around = np.quantile(np.hypot(*(points - points.mean(axis=0)).T), 0.99)
        if part.area_filled > PARAMETERS.min_roundness * np.pi * around**2:
            centres.append(points.mean(axis=0))
    return centres


def _field_radius(
    flat: np.ndarray, pixel: tuple[float, float], centre: tuple[float, float]
) -> float:
    """The radius, in the scan's unit, at which the echoes end, or else the picture does."""
    step = min(pixel)
    samples = int(np.max(np.multiply(flat.shape, pixel)) / step)
    lines = to_polar(Scan(~flat, "yx", pixel), centre=centre, samples=samples)
    field = int(np.flatnonzero(lines.mean(axis=0) > PARAMETERS.min_echo_share).max(initial=0))
    if field < PARAMETERS.min_field or lines[:, :field].mean() < PARAMETERS.min_speckled_share:
        field = max(field, int(np.multiply(flat.shape, pixel).min() / 2 / step))
    if field < PARAMETERS.min_field:
        raise ValueError(
            f"The echoes end {field} pixels from the catheter, which is too few to trace. "
            "Give a larger IVUS frame."
        )
    return field * step

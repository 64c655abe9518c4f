"""Where the catheter is, and how far it sees."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from skimage.measure import block_reduce, regionprops

from ...data.decision import Decision
from ...data.scan import Scan
from ..rf.scan_conversion import to_polar

FLAT = 0.02
"""A neighbourhood that varies by less than this share of the grey range holds no speckle."""
ROUND = 0.85
"""A disc fills at least this share of the circle round it, after rounding to pixels."""
SMALLEST = 0.02
"""A catheter's least radius, as a share of half the picture: 0.6 mm in a field of 30 mm."""
LARGEST = 0.3
"""Its greatest: 0.6 mm in a picture cropped to a coronary artery."""
BLOCKS = 32
"""The grain's direction is taken in this many blocks along the picture's shorter side."""
CIRCLING = 0.15
"""The mean alignment, from -1 to 1, above which the grain circles a point. Noise gives 0."""
FEW_LINES = 0.12
"""The field ends where fewer lines than this share have any echo. Lettering covers fewer."""
SPECKLED = 0.25
"""A picture has speckle if at least this share of its field is not flat."""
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


def locate(
    picture: np.ndarray, pixel: tuple[float, float], centre: tuple[float, float] | None
) -> tuple[Catheter, Decision]:
    """A catheter whose radius is yet to be found, and how its centre was.

    `picture` is a frame, or the mean of some, with NaN where there is no data.
    """
    known = np.isfinite(picture)
    low, high = np.quantile(picture[known], [0.001, 0.999]) if known.any() else (0, 0)
    if low == high:
        raise ValueError("The image has no echoes to trace: it is blank, or all missing.")
    grey = np.where(known, (picture - low) / (high - low), 0).astype(np.float32)
    flat = ndimage.morphological_gradient(grey, 3) < FLAT
    decision = _centre(grey, flat, pixel) if centre is None else Decision.given("centre", centre)
    field = _field(flat, pixel, decision.value)
    row, column = map(float, decision.value)
    return Catheter((row, column), 0.0, field, pixel), decision


def _centre(grey: np.ndarray, flat: np.ndarray, pixel: tuple[float, float]) -> Decision:
    half = np.multiply(grey.shape, pixel).min() / 2
    guess, alignment = _pole(grey, pixel)
    evidence, within = "The speckle's grain circles this point.", half / 8
    middle = (np.array(grey.shape) - 1) / 2 * pixel
    if alignment < CIRCLING:
        guess, within = middle, half / 2
        evidence = "No catheter shows, so it is taken to be in the middle."
    elif np.hypot(*(guess - middle)) < within / 2:
        # An even disc that is further from the grain's pole is a lumen with no echo.
        guess, within = middle, within / 2
        evidence = "The speckle's grain circles the middle of the picture."
    discs = [disc for disc in _discs(flat, pixel, half) if np.hypot(*(disc - guess)) < within]
    if discs:
        guess = min(discs, key=lambda disc: np.hypot(*(disc - guess)))
        evidence = "The console has blanked out an even disc here."
    return Decision((guess / pixel).round(2).tolist(), evidence, "centre")


def _pole(grey: np.ndarray, pixel: tuple[float, float]) -> tuple[np.ndarray, float]:
    """The point that the grain circles best, and how well. A beam widens with depth, so speckle
    is drawn out along circles about the catheter."""
    down, right = np.gradient(ndimage.gaussian_filter(grey, 0.7), *pixel)
    side = max(min(grey.shape) // BLOCKS, 4)
    # Squared as complex numbers, opposite gradients agree.
    grain, power = (
        block_reduce(one, side) for one in ((down + 1j * right) ** 2, down**2 + right**2)
    )
    grain = (grain / (power + np.float32(1e-4) * power.mean())).ravel()
    rows, columns = (np.indices(power.shape).reshape(2, -1) * side + (side - 1) / 2).tolist()
    places = np.multiply(rows, pixel[0]) + 1j * np.multiply(columns, pixel[1])
    size = (np.array(grey.shape) - 1) * pixel
    best, reach, steps = complex(*size / 2), size * 0.35, np.linspace(-1, 1, 13)
    for _ in range(3):
        tried = (best + reach[0] * steps[:, None] + 1j * reach[1] * steps).ravel()
        scores = (np.exp(-2j * np.angle(places - tried[:, None])) @ grain).real
        best, reach = tried[scores.argmax()], reach / 5
    return np.array([best.real, best.imag]), scores.max() / np.count_nonzero(grain)


def _discs(flat: np.ndarray, pixel: tuple[float, float], half: float) -> list[np.ndarray]:
    """The centres of the even discs that could be a catheter."""
    parts = ndimage.label(flat)[0]
    sizes = np.sqrt(np.bincount(parts.ravel()) * np.prod(pixel) / np.pi)
    possible = (sizes > max(SMALLEST * half, 2 * min(pixel))) & (sizes < LARGEST * half)
    centres = []
    for part in regionprops(parts * possible[parts], spacing=pixel):
        # A mark on the catheter's axis makes a hole in it.
        points = (np.argwhere(part.image_filled) + part.bbox[:2]) * pixel
        around = np.quantile(np.hypot(*(points - points.mean(axis=0)).T), 0.99)
        if part.area_filled > ROUND * np.pi * around**2:
            centres.append(points.mean(axis=0))
    return centres


def _field(flat: np.ndarray, pixel: tuple[float, float], centre: tuple[float, float]) -> float:
    """Where the echoes end. In a picture with no speckle, that is at its edge."""
    step = min(pixel)
    samples = int(np.max(np.multiply(flat.shape, pixel)) / step)
    lines = to_polar(Scan(~flat, "yx", pixel), centre=centre, samples=samples)
    field = int(np.flatnonzero(lines.mean(axis=0) > FEW_LINES).max(initial=0))
    if field < LEAST_FIELD or lines[:, :field].mean() < SPECKLED:
        field = max(field, int(np.multiply(flat.shape, pixel).min() / 2 / step))
    if field < LEAST_FIELD:
        raise ValueError(
            f"The echoes end {field} pixels from the catheter, which is too few to trace. "
            "Give a larger IVUS frame."
        )
    return field * step

"""Scan conversion: resample lines of echo samples to square pixels, and back.

A catheter's lines are evenly spaced over one turn. Angles are measured from 12 o'clock.
"""

from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np
from scipy import ndimage

from ...data.checks import choice, whole_number
from ...data.scan import Array, Scan
from .arrays import map_frames, real_values, require_finite, require_positive, step_mm

Interpolation: TypeAlias = Literal["linear", "nearest"]

MAX_PIXELS = 2**26
"""An 8,192² frame. A larger one comes from a length in the wrong unit, and would fill memory."""

ROUNDING = 1e-6
"""In samples: a position this close to the last sample is on it."""


@dataclass(frozen=True, eq=False)
class ResamplingGrid:
    """The position in an input frame of each pixel of an output frame.

    Attributes
    ----------
    positions : ndarray of shape (2, rows, columns)
        Fractional indices into the input frame.
    inside : bool ndarray of shape (rows, columns)
        The output pixels that the input covers. The others get 0.
    wraps : bool
        Whether the input's first row follows its last, as a catheter's lines do.
    """

    positions: np.ndarray
    inside: np.ndarray
    wraps: bool = False

    def resample(self, frame: np.ndarray) -> np.ndarray:
        """Interpolate a 2-D frame bilinearly, as float32 (rows, columns).

        Values that are not finite are ignored. A pixel is NaN if they have over half of its weight.
        """
        frame = frame.astype(np.float32)
        known = np.isfinite(frame)
        result = self._look_up(np.where(known, frame, 0), order=1)
        if not known.all():
            weight = self._look_up(known.astype(np.float32), order=1)
            result = np.where(weight >= 0.5, result / np.maximum(weight, 0.5), np.nan)
        return np.where(self.inside, result, 0)

    def pick(self, frame: np.ndarray) -> np.ndarray:
        """Resample a 2-D frame by nearest neighbour, which keeps its values and type."""
        nearest = self._look_up(np.arange(frame.size).reshape(frame.shape), order=0)
        return np.where(self.inside, frame.ravel()[nearest], 0)

    def _look_up(self, frame: np.ndarray, order: int) -> np.ndarray:
        if self.wraps:
            frame = np.concatenate([frame, frame[:1]])
        return ndimage.map_coordinates(frame, self.positions, order=order, mode="nearest")


def scan_convert(
    polar: Any,
    *,
    sample_mm: float | None = None,
    pixel_mm: float | None = None,
    offset_mm: float = 0.0,
    start_degrees: float = 0.0,
    clockwise: bool = True,
    interpolation: Interpolation = "linear",
) -> Array:
    """Resample a rotating catheter's lines to square pixels.

    Parameters
    ----------
    polar : array or Scan of shape (..., lines, samples)
    sample_mm : float, optional
        The distance between samples. By default it is a scan's spacing, or 1.
    pixel_mm : float, optional
        The width of an output pixel, by default `sample_mm`.
    offset_mm : float, default 0
        The distance from the catheter's axis to the first sample.
    start_degrees : float, default 0
        The first line's angle, clockwise from 12 o'clock.
    clockwise : bool, default True
        The direction in which the other lines follow.
    interpolation : {"linear", "nearest"}, default "linear"
        "nearest" keeps labels and their type.

    Returns
    -------
    array of shape (..., y, x)
        float32 if interpolated. The axis is the middle pixel, and pixels that no line reaches are
        0.
    """
    data, steps = _frames(polar, interpolation)
    sample_mm = (steps[1] or 1.0) if sample_mm is None else sample_mm
    pixel_mm = sample_mm if pixel_mm is None else pixel_mm
    grid = disc_grid(data.shape[-2:], sample_mm, pixel_mm, offset_mm, start_degrees, clockwise)
    return _convert(data, grid, interpolation)


def to_polar(
    image: Any,
    *,
    lines: int = 256,
    samples: int | None = None,
    sample_mm: float | None = None,
    pixel_mm: float | None = None,
    offset_mm: float = 0.0,
    start_degrees: float = 0.0,
    clockwise: bool = True,
    centre: tuple[float, float] | None = None,
    interpolation: Interpolation = "linear",
) -> Array:
    """Resample pictures to lines about a centre. This is the inverse of `scan_convert`.

    Parameters
    ----------
    image : array or Scan of shape (..., y, x)
    lines : int, default 256
        How many lines there are in one turn.
    samples : int, optional
        How many samples a line has. By default it reaches the picture's nearest edge.
    sample_mm : float, optional
        The distance between samples, by default a pixel's shorter side.
    pixel_mm : float, optional
        The width of a pixel. By default it is a scan's spacing, or 1.
    offset_mm, start_degrees, clockwise, interpolation
        As in `scan_convert`.
    centre : (float, float), optional
        The axis as (row, column), by default the picture's middle.

    Returns
    -------
    array of shape (..., lines, samples)
        float32 if interpolated, and 0 outside the picture.
    """
    data, steps = _frames(image, interpolation)
    pixel = np.array(steps, float) if all(steps) else np.ones(2)
    if pixel_mm is not None:
        require_positive(pixel_mm=pixel_mm)
        pixel = np.full(2, pixel_mm)
    sample_mm = float(pixel.min()) if sample_mm is None else sample_mm
    require_positive(sample_mm=sample_mm)
    require_positive(offset_mm=offset_mm, or_zero=True)
    require_finite(start_degrees=start_degrees)

    last = np.array(data.shape[-2:]) - 1
    middle = last / 2 if centre is None else np.asarray(centre, float)
    if middle.shape != (2,) or not np.all((middle >= 0) & (middle <= last)):
        raise ValueError(f"centre={centre} must be a (row, column) within {data.shape[-2:]}.")
    if samples is None:
        edge_mm = (np.minimum(middle, last - middle) * pixel).min()
        if offset_mm > edge_mm:
            raise ValueError(f"offset_mm={offset_mm} must be within the picture's {edge_mm:g} mm.")
        samples = _count(edge_mm - offset_mm, sample_mm)
    _require_sane_size(whole_number("lines", lines, 1), whole_number("samples", samples, 1))

    angle = np.radians(start_degrees + (360 if clockwise else -360) * np.arange(lines) / lines)
    radius = offset_mm + sample_mm * np.arange(samples)
    direction = np.stack([-np.cos(angle), np.sin(angle)]) / pixel[:, None]
    positions = middle[:, None, None] + direction[..., None] * radius
    inside = np.all((positions >= -0.5) & (positions <= last[:, None, None] + 0.5), axis=0)
    return _convert(data, ResamplingGrid(positions, inside), interpolation)


def disc_grid(
    shape: tuple[int, ...],
    sample_mm: float,
    pixel_mm: float,
    offset_mm: float,
    start_degrees: float,
    clockwise: bool,
) -> ResamplingGrid:
    """The grid from a catheter's frame of `shape` (lines, samples) to square pixels.

    The other arguments are those of `scan_convert`.
    """
    require_positive(sample_mm=sample_mm, pixel_mm=pixel_mm)
    require_positive(offset_mm=offset_mm, or_zero=True)
    require_finite(start_degrees=start_degrees)
    lines, samples = shape
    half = int(np.ceil((offset_mm + (samples - 1) * sample_mm) / pixel_mm - ROUNDING))
    _require_sane_size(2 * half + 1, 2 * half + 1)
    y, x = np.ogrid[-half : half + 1, -half : half + 1]
    turns = (np.degrees(np.arctan2(x, -y)) - start_degrees) / (360 if clockwise else -360)
    sample = (np.hypot(y, x) * pixel_mm - offset_mm) / sample_mm
    inside = (sample >= -ROUNDING) & (sample <= samples - 1 + ROUNDING)
    return ResamplingGrid(np.stack([turns % 1 * lines, sample]), inside, wraps=True)


def rectangle_grid(
    shape: tuple[int, ...], sample_mm: float, pixel_mm: float, pitch_mm: float
) -> ResamplingGrid:
    """The grid from a linear array's frame of `shape` (lines, samples) to square pixels.

    Depth runs down the rows. `pitch_mm` is the distance between lines.
    """
    lines, samples = shape
    rows = _count((samples - 1) * sample_mm, pixel_mm)
    columns = _count((lines - 1) * pitch_mm, pixel_mm)
    _require_sane_size(rows, columns)
    y, x = np.mgrid[:rows, :columns] * pixel_mm
    return ResamplingGrid(np.stack([x / pitch_mm, y / sample_mm]), np.ones((rows, columns), bool))


def _frames(image: Any, interpolation: Interpolation) -> tuple[Array, list[float | None]]:
    """The array, and the spacing of its last two axes if it is known: in mm, if it has a unit."""
    data = real_values(image, min_axes=2, keep_nodata=interpolation == "nearest")
    axes = image.axes if isinstance(image, Scan) else ""
    if "c" in axes[-2:] or (not axes and data.ndim > 2 and data.shape[-1] in (3, 4)):
        raise ValueError(
            f"The image of shape {data.shape} ends in colours. Pick one, or move them to the front."
        )
    return data, [step_mm(image, a) or image.known_step(a) for a in axes[-2:]] or [None, None]


def _convert(data: Array, grid: ResamplingGrid, interpolation: Interpolation) -> Array:
    """Resample each frame, the last two axes of `data`, by a grid."""
    if choice("interpolation", interpolation, ("linear", "nearest")) == "linear":
        return map_frames(grid.resample, data, grid.inside.shape)
    return map_frames(grid.pick, data, grid.inside.shape, data.dtype)


def _count(length: float, step: float) -> int:
    """How many points `step` apart fit on `length`, with one at its start."""
    return int(length / step + ROUNDING) + 1


def _require_sane_size(rows: int, columns: int) -> None:
    if rows * columns > MAX_PIXELS:
        raise ValueError(
            f"A frame would have {rows:,} x {columns:,} pixels. Check that lengths are in mm and "
            "frequencies in MHz, or choose a coarser spacing."
        )

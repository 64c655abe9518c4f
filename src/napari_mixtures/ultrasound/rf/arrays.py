"""Check RF input, and apply a function to each frame of a NumPy or dask array."""

from collections.abc import Callable
from numbers import Real
from typing import Any

import dask.array as da
import numpy as np
from numpy.typing import DTypeLike

from ...data import checks
from ...data.scan import Array, Scan, as_array
from ...data.units import METRES, Length, symbol


def real_values(image: Any, min_axes: int, *, keep_nodata: bool = False) -> Array:
    """The array in `image`, which must hold real numbers. A scan's nodata becomes NaN."""
    data = image.data if isinstance(image, Scan) else as_array(image)
    if data.dtype.kind == "c":
        raise ValueError(
            f"The values are complex ({data.dtype}), but real ones are needed. "
            "If they are IQ samples, abs() of them is the envelope already."
        )
    checks.real_values("input", data.dtype)
    if data.size == 0:
        raise ValueError(f"The array of shape {data.shape} is empty. Give one with samples.")
    if data.ndim < min_axes:
        raise ValueError(f"The array has shape {data.shape}. Give {min_axes} or more axes.")
    if isinstance(image, Scan) and image.nodata is not None and not keep_nodata:
        return np.where(data == image.nodata, np.float32(np.nan), data)
    return data


def step_mm(scan: Scan, axis: str) -> float | None:
    """A scan's spacing along an axis in mm, or None if that or its unit is not known."""
    step = scan.known_step(axis)
    return Length(step, scan.unit).to("mm") if step and symbol(scan.unit) in METRES else None


def require_finite(**values: Any) -> None:
    """Raise a `ValueError` that names the first keyword whose value is not a finite number."""
    for name, value in values.items():
        if not isinstance(value, Real) or not np.isfinite(float(value)):
            raise ValueError(f"{name}={value!r} must be a finite number.")


def require_positive(*, or_zero: bool = False, **values: Any) -> None:
    """Raise a `ValueError` that names the first keyword whose value is not finite and above 0."""
    require_finite(**values)
    for name, value in values.items():
        if value < 0 or (value == 0 and not or_zero):
            raise ValueError(f"{name}={value} must be {'0 or more' if or_zero else 'above 0'}.")


def map_blocks(function: Callable[[np.ndarray], np.ndarray], data: Array) -> Array:
    """Apply a function that keeps the shape and returns float32, lazily to a dask array."""
    if isinstance(data, da.Array):
        return data.map_blocks(function, meta=np.empty((0,) * data.ndim, np.float32))
    return function(data)


def map_frames(
    function: Callable[[np.ndarray], np.ndarray],
    data: Array,
    shape: tuple[int, ...],
    dtype: DTypeLike = np.float32,
    progress: Callable[[float], object] | None = None,
) -> Array:
    """Apply a function that turns a frame, the last two axes of `data`, into one of `shape`.

    A dask array gives a dask array with one chunk for each frame. Otherwise `progress` is called
    with the fraction of frames done.
    """
    leading = data.shape[:-2]
    if isinstance(data, da.Array):
        frames = data.rechunk((1,) * len(leading) + (-1, -1))
        return frames.map_blocks(
            lambda block: map_frames(function, block, shape, dtype),
            chunks=(1,) * len(leading) + shape,
            meta=np.empty((0,) * data.ndim, dtype),
        )
    result = np.empty(leading + shape, dtype)
    for done, index in enumerate(np.ndindex(leading), start=1):
        result[index] = function(data[index])
        if progress:
            progress(done / np.prod(leading))
    return result

"""Checks of arguments that several public calls share."""

from collections.abc import Collection, Sequence
from math import prod
from numbers import Integral, Real

import numpy as np

MAX_CLASSES = 64
MAX_CHANNELS = 64
MAX_ID = 2**32 - 1
MAX_SIDE = 2**24
"""The most pixels along any one axis, and the most planes. A week of video has about as many."""
MAX_PLANE = 2**36
"""Pixels in one plane. The largest whole-slide images have about a third as many."""
MAX_PIXELS = 2**44
"""Values in one image: 32 TiB of 16-bit pixels."""
LABEL_ROUNDING = 0.05
"""How far from a whole number a file's scaling may leave a label."""


def choice(name: str, value: object, allowed: Collection[str]) -> str:
    """Return `value` if it is among the `allowed`, or raise a `ValueError` that names `name`."""
    if not isinstance(value, str) or value not in allowed:
        options = ", ".join(repr(option) for option in allowed)
        raise ValueError(f"{name}={value!r} is not known. Use one of {options}.")
    return value


def whole_number(name: str, value: object, least: int, most: int | None = None) -> int:
    """Return `value` as an int from `least` to `most` inclusive, or raise a `ValueError`."""
    if isinstance(value, Integral) and not isinstance(value, bool):
        number = int(value)
        if number >= least and (most is None or number <= most):
            return number
    allowed = f"from {least} to {most}" if most is not None else f"of {least} or more"
    raise ValueError(f"{name}={value!r} must be a whole number {allowed}.")


def number(name: str, value: object, least: float, most: float) -> float:
    """Return `value` as a float from `least` to `most` inclusive, or raise a `ValueError`."""
    if not isinstance(value, Real) or not least <= float(value) <= most:
        raise ValueError(f"{name}={value!r} must be a number from {least:g} to {most:g}.")
    return float(value)


def painted_ids(name: str, values: np.ndarray) -> np.ndarray:
    """Round painted `values` to class IDs of the smallest unsigned type, in the same shape.

    A value that is not near a positive integer raises a `ValueError` that names `name`.
    """
    ids = np.rint(values.astype(float))
    wrong = values[~((ids >= 1) & (ids <= MAX_ID) & (np.abs(ids - values) <= LABEL_ROUNDING))]
    if wrong.size:
        raise ValueError(
            f"The {name} hold {wrong.min():g}. They must be whole numbers, with 0 where nothing is "
            "painted."
        )
    return ids.astype(np.min_scalar_type(int(ids.max(initial=0))))


def image_size(shape: Sequence[int], axes: str = "") -> None:
    """Raise a `ValueError` for a shape beyond the limits, which usually means a damaged header."""
    sizes = dict(zip(axes, map(int, shape), strict=False))
    counts = {
        "pixels along one axis": (max(shape, default=0), MAX_SIDE),
        "planes": (sizes.get("t", 1) * sizes.get("z", 1), MAX_SIDE),
        "pixels in a plane": (sizes.get("y", 1) * sizes.get("x", 1), MAX_PLANE),
        "values": (prod(map(int, shape)), MAX_PIXELS),
    }
    for what, (count, most) in counts.items():
        if count > most:
            raise ValueError(
                f"An image of shape {tuple(shape)} has {count:,} {what}, and the limit is {most:,}."
            )


def real_values(name: str, dtype: np.dtype) -> None:
    """Raise a `ValueError` unless `dtype` is boolean, integer or floating point."""
    if dtype.kind == "c":
        raise ValueError(f"The {name} has complex values. Take their magnitude, with numpy.abs.")
    if dtype.kind not in "biuf":
        raise ValueError(f"The {name} must hold numbers, but its type is {dtype}.")

"""Checks of arguments that several public calls share."""

from collections.abc import Collection, Sequence
from math import prod
from numbers import Integral, Real

import numpy as np

MAX_CLASSES = 64
MAX_CHANNELS = 64
MAX_ID = 2**32 - 1
MAX_SIDE = 2**24
"""Pixels along any one axis, and planes in all: a week of video has about as many."""
MAX_PLANE = 2**36
"""Pixels in one plane. The largest whole-slide images have about a third as many."""
MAX_PIXELS = 2**44
"""Values in one image: 32 TiB of 16-bit pixels."""
LABEL_ROUNDING = 0.05
"""How far from a whole number a file's scaling may leave a label."""


def choice(name: str, value: object, allowed: Collection[str]) -> str:
    if not isinstance(value, str) or value not in allowed:
        options = ", ".join(repr(option) for option in allowed)
        raise ValueError(f"{name}={value!r} is not known. Use one of {options}.")
    return value


def whole_number(name: str, value: object, least: int, most: int | None = None) -> int:
    if isinstance(value, Integral) and not isinstance(value, bool):
        number = int(value)
        if number >= least and (most is None or number <= most):
            return number
    allowed = f"from {least} to {most}" if most is not None else f"of {least} or more"
    raise ValueError(f"{name}={value!r} must be a whole number {allowed}.")


def number(name: str, value: object, least: float, most: float) -> float:
    if not isinstance(value, Real) or not least <= float(value) <= most:
        raise ValueError(f"{name}={value!r} must be a number from {least:g} to {most:g}.")
    return float(value)


def painted_ids(name: str, values: np.ndarray) -> np.ndarray:
    """The values of painted pixels as class IDs, in the smallest unsigned type."""
    ids = np.rint(values.astype(float))
    wrong = values[~((ids >= 1) & (ids <= MAX_ID) & (np.abs(ids - values) <= LABEL_ROUNDING))]
    if wrong.size:
        raise ValueError(
            f"The {name} hold {wrong.min():g}. They must be whole numbers, with 0 where nothing is "
            "painted."
        )
    return ids.astype(np.min_scalar_type(int(ids.max(initial=0))))


def image_size(shape: Sequence[int], axes: str = "") -> None:
    """Refuse a shape beyond the limits, which is likelier a damaged header than an image."""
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
    if dtype.kind == "c":
        raise ValueError(f"The {name} has complex values. Take their magnitude, with numpy.abs.")
    if dtype.kind not in "biuf":
        raise ValueError(f"The {name} must hold numbers, but its type is {dtype}.")

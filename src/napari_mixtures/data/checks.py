"""Checks of arguments that several public calls share."""

from collections.abc import Collection
from numbers import Integral, Real

import numpy as np

MAX_CLASSES = 64
MAX_CHANNELS = 64
MAX_ID = 2**32 - 1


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
    ids = values.astype(float)
    wrong = ids[~((ids >= 1) & (ids <= MAX_ID) & (ids == np.floor(ids)))]
    if wrong.size:
        raise ValueError(
            f"The {name} hold {wrong.min():g}. They must be whole numbers, with 0 where nothing is "
            "painted."
        )
    return ids.astype(np.min_scalar_type(int(ids.max(initial=0))))


def real_values(name: str, dtype: np.dtype) -> None:
    if dtype.kind == "c":
        raise ValueError(f"The {name} has complex values. Take their magnitude, with numpy.abs.")
    if dtype.kind not in "biuf":
        raise ValueError(f"The {name} must hold numbers, but its type is {dtype}.")

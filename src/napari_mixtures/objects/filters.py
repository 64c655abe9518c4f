"""Limits on the columns of a table of objects."""

from collections.abc import Mapping, Sequence
from typing import TypeAlias

import numpy as np
import pandas as pd

from ..data import checks
from ..measurement.sizes import heading

Limits: TypeAlias = Mapping[str, Sequence[float | None]]
"""For some columns, the least and the greatest value to keep. None is no limit."""
ROUNDING = 1e-9
"""Relative tolerance that keeps an object of exactly the limiting size despite rounding."""


def checked_limits(limits: Limits | None) -> dict[str, tuple[float | None, ...]]:
    """Validate limits, and return them as plain numbers, with None for an infinite end."""
    if not isinstance(limits, Mapping | None):
        raise ValueError(f"{limits=} must give columns their ranges, as {{'solidity': (0.8, 1)}}.")
    checked = {}
    for name, ends in (limits or {}).items():
        if np.array(ends, object).shape != (2,):
            raise ValueError(f"The limits of {name!r} must be (low, high), with None for no limit.")
        low, high = (
            open_end if end is None else checks.number(f"The limit of {name}", end, -np.inf, np.inf)
            for end, open_end in zip(ends, (-np.inf, np.inf), strict=True)
        )
        if low > high or low == np.inf or high == -np.inf:
            raise ValueError(f"No {name} can be both at least {low:g} and at most {high:g}.")
        checked[name] = tuple(end if np.isfinite(end) else None for end in (low, high))
    return checked


def within_limits(table: pd.DataFrame, limits: Limits, unit: str | None) -> np.ndarray:
    """Return whether each row is within all the limits. A NaN is outside any limit."""
    kept = np.ones(len(table), bool)
    for name, (low, high) in limits.items():
        values = table[_column(table, name, unit)].to_numpy(float)
        if low is not None:
            kept &= at_least(values, low)
        if high is not None:
            kept &= at_least(-values, -high)
    return kept


def at_least(values: np.ndarray, low: float) -> np.ndarray:
    """Return `values >= low`, within the tolerance `ROUNDING`."""
    return values >= low - ROUNDING * abs(low)


def _column(table: pd.DataFrame, name: str, unit: str | None) -> str:
    """Return the table's column called `name`, which may be given without its unit."""
    with_units = [
        heading(name, suffix, power) for suffix in (unit, "pixels") for power in (1, 2, 3)
    ]
    for column in (name, *with_units):
        if column in table:
            return column
    raise ValueError(f"There is no column {name!r} to limit. There are {', '.join(table)}.")

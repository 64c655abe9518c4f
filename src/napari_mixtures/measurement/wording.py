"""Column headings and numbers as the docks and reports show them. CSV files are not affected."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd

from ..data.units import METRES, SECONDS

SUPERSCRIPTS = {1: "", 2: "²", 3: "³"}
LENGTH_UNITS = ("nm", "µm", "mm", "m", "km")
"""The units that a length may be converted to. Each is a thousand times the one before."""
READABLE_LENGTHS = (0.1, 1000)
"""A length, or the side of an area or volume, is shown in a unit that puts it in this range."""
MILLILITRES = (1e4, 1e9)
"""In mm³: volumes in this range, such as those of organs, are shown in millilitres."""
MIN_DENSITY = 0.1
"""A lower density per nm or µm is shown per the next larger unit."""
TIME_UNITS = (("h", 7200), ("min", 120))
"""Each unit of time, and the least number of seconds that is shown in it."""
SHARES = ("share",)
"""The columns that run from 0 to 1 and are shown as percentages."""
TITLES = {
    "id": "ID",
    "std": "SD",
    "class_id": "Class",
    "track_id": "Track",
    "parent_track_id": "Parent track",
    "parent_id": "Parent",
    "region_id": "Region ID",
    "h_score": "H-score",
}
IDENTIFIERS = ("id", "frame", "slice", "class_id", "reference")
"""The columns that number things, and so are never a repeat of a measurement."""


def format_number(value: Any, digits: int = 4, missing: str = "") -> str:
    """Return a float with `digits` significant digits and no exponent, or other values as text.

    Examples
    --------
    >>> format_number(7.4531e-5), format_number(18000.4), format_number(0.5), format_number(np.nan)
    ('0.00007453', '18,000', '0.5', '')
    """
    if value is None or value is pd.NA or (isinstance(value, Real) and np.isnan(float(value))):
        return missing
    if not isinstance(value, float | np.floating):
        return str(value)
    if abs(float(value)) >= 1000:
        return f"{value:,.0f}"
    return np.format_float_positional(value + 0.0, digits, fractional=False, trim="-")


def split_heading(column: str, units: Iterable[str | None] = ()) -> tuple[str, str | None, int]:
    """Split a heading into its quantity, its unit and that unit's power.

    A heading may end in "s", in a known unit of length, or in one of `units`.

    Examples
    --------
    >>> split_heading("lumen_area_mm2"), split_heading("density_per_µm3"), split_heading("dice")
    (('lumen_area', 'mm', 2), ('density', 'µm', -3), ('dice', None, 1))
    """
    match = re.fullmatch(r"(.+?)(_per)?_([^_]+?)([23]?)", column)
    is_channel = re.search(r"^(mean|std)_|intensity[-_]|(ratio|^correlation)-", column)
    if not match or is_channel or match[3] not in (*METRES, "s", *units):
        return column, None, 1
    return match[1], match[3], int(match[4] or 1) * (-1 if match[2] else 1)


@dataclass(frozen=True)
class ColumnFormat:
    """How one column of a table is shown.

    Attributes
    ----------
    title : str
        The quantity in words, such as "Area".
    unit : str
        The unit on show, such as "µm²" or "per mm²". It is empty if there is none.
    factor : float
        Converts the column's values to that unit.
    """

    title: str
    unit: str = ""
    factor: float = 1.0

    @classmethod
    def of(cls, column: str, values: Any = ()) -> Self:
        """Choose the unit in which the median of the non-zero `values` is easiest to read.

        Examples
        --------
        >>> ColumnFormat.of("area_mm2", [7.453e-5]).heading
        'Area (µm²)'
        """
        if speed := re.fullmatch(r"speed_?(.*)_per_(s|frame)", column):
            length, time, factor = speed[1] or "pixels", speed[2], 1.0
            typical = pd.Series(values, dtype="Float64").abs().dropna().astype(float).median()
            for slower in ("min", "h") if time == "s" else ():
                if typical * factor < READABLE_LENGTHS[0]:
                    time, factor = slower, factor * 60
            return cls("Speed", f"{length}/{time}", factor)
        quantity, unit, power = split_heading(column)
        words = TITLES.get(quantity) or re.sub("^std_", "SD ", quantity).replace("_", " ")
        title = words[:1].upper() + words[1:]
        if unit is None:
            return cls(title, "%", 100.0) if column in SHARES else cls(title)
        sizes = pd.Series(values, dtype="Float64").abs().dropna()
        if (unit, power) == ("mm", 3) and MILLILITRES[0] <= _median(sizes) < MILLILITRES[1]:
            return cls(title, "mL", 1e-3)
        shown = _readable_unit(_median(sizes), unit, power) if sizes.any() else unit
        scales = METRES if unit in METRES else SECONDS
        symbol = f"{'per ' if power < 0 else ''}{shown}{SUPERSCRIPTS[abs(power)]}"
        return cls(title, symbol, float(f"{(scales[unit] / scales[shown]) ** power:.12g}"))

    @property
    def heading(self) -> str:
        return f"{self.title} ({self.unit})" if self.unit else self.title

    def text(self, value: float, digits: int = 3) -> str:
        """Return one of the column's values with its unit."""
        return f"{format_number(value * self.factor, digits)} {self.unit}".strip()


def format_quantity(column: str, value: float, digits: int = 3) -> str:
    """Return a value of the column with this heading, in a readable unit.

    Examples
    --------
    >>> format_quantity("area_mm2", 7.453e-5), format_quantity("time_s", 1800)
    ('74.5 µm²', '30 min')
    """
    return ColumnFormat.of(column, [value]).text(value, digits)


def for_display(table: pd.DataFrame) -> pd.DataFrame:
    """Return a table with its headings in words, readable units, and no repeated column."""
    shown = {}
    for column in distinct_columns(table):
        values = table[column]
        style = ColumnFormat.of(column, values)
        shown[style.heading] = values if style.factor == 1 else values * style.factor
    return pd.DataFrame(shown)


def distinct_columns(table: pd.DataFrame) -> list[str]:
    """Return the columns, without those that repeat the numbers of an earlier one.

    Constant columns are kept, since they may be equal by chance.
    """
    kept, seen = [], list[np.ndarray]()
    for column, cells in table.items():
        if column not in IDENTIFIERS and cells.dtype.kind in "iuf" and cells.nunique() > 1:
            values = cells.to_numpy(float, na_value=np.nan)
            if any(np.allclose(values, other, 1e-6, 0, equal_nan=True) for other in seen):
                continue
            seen.append(values)
        kept.append(str(column))
    return kept


def counted(count: int, noun: str, plural: str | None = None) -> str:
    """Return a count with its noun, such as "1 object" or "1,200 objects"."""
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def _median(sizes: pd.Series) -> float:
    """The median of those above 0, or 0 if there are none."""
    return float(sizes[sizes > 0].median()) if sizes.any() else 0.0


def _readable_unit(typical: float, unit: str, power: int) -> str:
    if unit == "s":
        return next((name for name, least in TIME_UNITS if typical >= least), unit)
    if unit not in LENGTH_UNITS:
        return unit
    index = LENGTH_UNITS.index(unit)
    if power < 0:
        while typical < MIN_DENSITY and LENGTH_UNITS[index] in ("nm", "µm"):
            typical, index = typical * 1000.0**-power, index + 1
        return LENGTH_UNITS[index]
    side, (low, high) = typical ** (1 / power), READABLE_LENGTHS
    while side < low and index > 0:
        side, index = side * 1000, index - 1
    while side >= high and index < len(LENGTH_UNITS) - 1:
        side, index = side / 1000, index + 1
    return LENGTH_UNITS[index]

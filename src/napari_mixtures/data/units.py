"""Units of length and time, however they are spelled."""

import math
from typing import Any, NamedTuple

METRES = {"Å": 1e-10, "pm": 1e-12, "nm": 1e-9, "µm": 1e-6, "mm": 1e-3, "cm": 1e-2, "m": 1.0}
METRES |= {"km": 1e3, "in": 0.0254, "ft": 0.3048}
SECONDS = {"ns": 1e-9, "µs": 1e-6, "ms": 1e-3, "s": 1.0, "min": 60.0, "h": 3600.0, "d": 86400.0}
MU = "\N{GREEK SMALL LETTER MU}"
SPELLINGS = {
    "Å": ("å", "angstrom"),
    "pm": ("picometer",),
    "nm": ("nanometer",),
    "µm": ("um", f"{MU}m", MU, "µ", "\\u00b5m", "micron", "micrometer"),
    "mm": ("millimeter",),
    "cm": ("centimeter",),
    "m": ("meter",),
    "km": ("kilometer",),
    "in": ("inch", "inches"),
    "ft": ("foot", "feet"),
    "ns": ("nanosecond",),
    "µs": ("us", "usec", "microsecond"),
    "ms": ("msec", "millisecond"),
    "s": ("sec", "second"),
    "min": ("minute",),
    "h": ("hr", "hour"),
    "d": ("day",),
}
SPELLED_OUT = {unit: SPELLINGS[unit][-1] for unit in METRES} | {"in": "inch", "ft": "foot"}


class Length(NamedTuple):
    value: float
    unit: str | None = None

    def to(self, unit: str | None) -> float:
        """The value in another unit, or as it is if either unit is not known."""
        own = symbol(self.unit)
        if own == unit or own not in METRES or unit not in METRES:
            return self.value
        return float(f"{self.value * METRES[own] / METRES[unit]:.12g}")


def symbol(unit: str | None) -> str | None:
    """The usual symbol for a unit, however the file spells it; None for pixels."""
    word = (unit or "").strip().lower().replace("metre", "meter")
    if word in ("", "pixel", "pixels", "px", "unknown"):
        return None
    for known, spellings in SPELLINGS.items():
        if word in spellings or word.removesuffix("s") in spellings:
            return known
    return unit


def seconds(value: Any, unit: str | None) -> float | None:
    """A frame interval in seconds, or None if it is absent, zero or in no known unit."""
    factor = SECONDS.get(symbol(unit) or "")
    return float(value) * factor if factor and value and 0 < float(value) < math.inf else None

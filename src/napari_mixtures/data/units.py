"""Units of length and time, however they are spelled."""

import math
import unicodedata
from typing import Any, NamedTuple

LENGTHS: dict[str, tuple[Any, ...]] = {
    "fm": (1e-15, "femtometer"),
    "pm": (1e-12, "picometer"),
    "Å": (1e-10, "angstrom", "ångström", "angstroem"),
    "nm": (1e-9, "nanometer"),
    "µm": (1e-6, "micrometer", "micron", "um", "µ"),
    "mm": (1e-3, "millimeter"),
    "cm": (1e-2, "centimeter"),
    "dm": (1e-1, "decimeter"),
    "m": (1.0, "meter"),
    "dam": (1e1, "decameter"),
    "hm": (1e2, "hectometer"),
    "km": (1e3, "kilometer"),
    "thou": (2.54e-5, "thou"),
    "in": (0.0254, "inch", "inches"),
    "ft": (0.3048, "foot", "feet"),
    "yd": (0.9144, "yard"),
    "mi": (1609.344, "mile"),
}
"""By its symbol, a unit's length in metres, its name in OME-Zarr, and other spellings."""
TIMES: dict[str, tuple[Any, ...]] = {
    "ps": (1e-12, "picosecond"),
    "ns": (1e-9, "nanosecond"),
    "µs": (1e-6, "microsecond", "us", "usec", "µsec"),
    "ms": (1e-3, "millisecond", "msec"),
    "cs": (1e-2, "centisecond"),
    "ds": (1e-1, "decisecond"),
    "s": (1.0, "second", "sec"),
    "min": (60.0, "minute", "mins"),
    "h": (3600.0, "hour", "hr"),
    "d": (86400.0, "day"),
}
"""The same for times, in seconds."""
PIXELS = ("", "pixel", "px", "voxel", "unknown", "reference frame")
"""What files write where there is no unit."""
MEGA = ("Mm", "Pm", "Ms", "Ps")
"""The symbols whose case matters."""

METRES: dict[str, float] = {unit: definition[0] for unit, definition in LENGTHS.items()}
SECONDS: dict[str, float] = {unit: definition[0] for unit, definition in TIMES.items()}
SPELLED_OUT: dict[str, str] = {unit: definition[1] for unit, definition in LENGTHS.items()}


def _normalise(text: str) -> str:
    """Normalise a spelling, including Unicode's two letters for micro and two for ångström."""
    return unicodedata.normalize("NFKC", text).strip().lower().replace("metre", "meter")


SYMBOLS: dict[str, str | None] = {
    _normalise(spelling): unit
    for unit, (_, *names) in (LENGTHS | TIMES).items()
    for spelling in (unit, *names, *(f"{name}s" for name in names if len(name) > 1))
} | {spelling: None for word in PIXELS for spelling in (word, word and f"{word}s")}


class Length(NamedTuple):
    """A `value` in a `unit` of any spelling. The unit is None for pixels."""

    value: float
    unit: str | None = None

    def to(self, unit: str | None) -> float:
        """The value in the unit with this symbol, or unchanged if either unit is not known."""
        source = symbol(self.unit)
        if source == unit or source not in METRES or unit not in METRES:
            return self.value
        return float(f"{self.value * METRES[source] / METRES[unit]:.12g}")


def symbol(unit: str | None) -> str | None:
    """A known unit's usual symbol, however it is spelled. None for pixels; others stay as given."""
    return unit if unit in MEGA else SYMBOLS.get(_normalise(unit or ""), unit)


def seconds(value: Any, unit: str | None) -> float | None:
    """A frame interval in seconds, or None if it is absent, zero or in no known unit."""
    factor = SECONDS.get(symbol(unit) or "")
    return float(value) * factor if factor and value and 0 < float(value) < math.inf else None

"""`--spacing` and `--unit`: the steps that were typed, with a file's own for the rest."""

import math
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from ..data.scan import SPATIAL, Scan, as_scan
from ..data.units import METRES, Length, symbol

Steps: TypeAlias = list[float | None] | dict[str, float | None]
"""Along every spatial axis in turn, or along those that are named. None is an unknown step."""


def typed_steps(text: str) -> Steps:
    """From "2,0.5,0.5", "none,0.5,0.5" or "z=2"."""
    pairs = [word.strip().lower().rpartition("=")[::2] for word in text.split(",")]
    axes = [axis for axis, _ in pairs]
    try:
        steps = [None if word == "none" else float(word) for _, word in pairs]
    except ValueError:
        steps = [math.nan]
    named = set(axes) <= set(SPATIAL) and len(set(axes)) == len(axes)
    if (any(axes) and not named) or not all(one is None or 0 < one < math.inf for one in steps):
        raise ValueError(
            f"spacing={text!r} must be numbers above 0, or none, with commas between them: one "
            "for each spatial axis, as in 2,0.5,0.5, or some by name, as in z=2."
        )
    return dict(zip(axes, steps, strict=True)) if named else steps


def rescaled(scan: Scan, steps: Steps | None, unit: str | None) -> Scan:
    """A scan with these steps, in this unit or else its own. What it keeps is converted."""
    if steps is None and unit is None:
        return scan
    if unit is not None:
        scan = _converted(scan, unit)
    if isinstance(steps, dict):
        steps = [steps.get(axis, scan.known_step(axis)) for axis in scan.spatial_axes]
    return as_scan(scan, spacing=steps)


def _converted(scan: Scan, unit: str) -> Scan:
    """The same lengths in another unit. Those that cannot be converted become unknown."""
    own, wanted = symbol(scan.unit), symbol(unit)
    if own is None:  # A step of 1 is what a file has when it says nothing.
        return replace(scan, spacing=tuple(None if s == 1 else s for s in scan.spacing), unit=unit)
    if own != wanted and not (own in METRES and wanted in METRES):
        unknown = (None,) * len(scan.spacing)
        return replace(scan, spacing=unknown, origin=(), affine=None, unit=unit)
    factor = Length(1.0, own).to(wanted)
    return replace(
        scan,
        spacing=tuple(step and Length(step, own).to(wanted) for step in scan.spacing),
        origin=tuple(start * factor for start in scan.origin),
        affine=None if scan.affine is None else np.diag([factor] * 3 + [1]) @ scan.affine,
        unit=unit,
    )

"""From the axes and units of files to those of a `Scan`."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..data.scan import AXES, GUESSED_AXES, KNOWN_PLANE, SPATIAL
from ..data.units import METRES, Length, symbol

UNKNOWN = "?"
RGB = ("red", "green", "blue")
RGBA = (*RGB, "alpha")
GREY_ALPHA = ("grey", "alpha")
FEW_CHANNELS = 4  # an unnamed axis this short is more likely channels than slices or frames
GUESSED_STACK = {GUESSED_AXES: True, KNOWN_PLANE: True}
"""The metadata of a scan whose planes may be slices, frames or channels."""
EVEN_TIMES = 1e-3
"""The share of the interval by which frames may be early or late, and still evenly spread."""


def geometry(
    axes: str, steps: Mapping[str, Length], starts: Mapping[str, Length] | None = None
) -> dict[str, Any]:
    """The `spacing`, `unit` and `origin` of a `Scan`, all in the unit of its x axis.

    An axis has no step if the file gives none, or gives it without the unit that the others have.
    Steps in a unit that is no known length, such as "a.u.", give only the shape of a pixel.
    """
    spatial = [axis for axis in axes if axis in SPATIAL]
    usable = {
        axis: Length(abs(steps[axis].value), _length_unit(steps[axis].unit))
        for axis in "xyz"
        if axis in spatial and axis in steps and 0 < abs(steps[axis].value) < math.inf
    }
    if not usable:
        return {}
    unit = next((step.unit for step in usable.values() if step.unit), None)

    def converted(length: Length | None) -> float | None:
        if length is None or not math.isfinite(length.value):
            return None
        given_unit = _length_unit(length.unit)
        return (
            length.to(unit)
            if given_unit == unit or (given_unit in METRES and unit in METRES)
            else None
        )

    return {
        "spacing": tuple(converted(usable.get(axis)) for axis in spatial),
        "unit": unit,
        "origin": tuple(converted((starts or {}).get(axis)) or 0.0 for axis in spatial),
    }


def frame_timing(times: np.ndarray) -> dict[str, Any]:
    """The `frame_interval` and `frame_times` of a `Scan`, from each frame's time in seconds.

    The result is empty unless the times increase. `frame_times` is empty if they are evenly spaced.
    """
    if len(times) < 2 or not (np.diff(times) > 0).all():
        return {}
    times = times - times[0]
    mean = float(f"{times[-1] / (len(times) - 1):.12g}")
    even = np.abs(times - mean * np.arange(len(times))).max() <= EVEN_TIMES * mean
    return {"frame_interval": mean, "frame_times": () if even else tuple(times.tolist())}


def _length_unit(unit: str | None) -> str | None:
    """The symbol of a unit of length, "deg" for a map's degrees, and None for anything else."""
    return symbol(unit) if symbol(unit) in (*METRES, "deg") else None


def name_axes(shape: Sequence[int], known: Sequence[str] = ()) -> str:
    """Axes for a shape, keeping the letters that are `known` and guessing the others.

    Up to three unnamed axes come out as `infer_axes` has them.
    """
    if len(shape) > len(AXES):
        raise ValueError(f"its shape {tuple(shape)} has more axes than the five of {AXES!r}")
    axes = [UNKNOWN] * len(shape)
    for i, letter in enumerate(known):
        if letter in set(AXES) and letter not in axes:
            axes[i] = letter

    def unnamed() -> list[int]:
        return [i for i, letter in enumerate(axes) if letter == UNKNOWN]

    if "c" not in axes and len(shape) > 2 and axes[-1] == UNKNOWN and shape[-1] in (3, 4):
        axes[-1] = "c"
    for letter in "xyztc":
        if letter == "z" and "c" not in axes and len(unnamed()) > 1:
            short = [i for i in unnamed() if 1 < shape[i] <= FEW_CHANNELS]
            if short:
                axes[min(reversed(short), key=shape.__getitem__)] = "c"
            elif len(unnamed()) == 3:
                axes[unnamed()[1]] = "c"
        if letter not in axes and unnamed():
            axes[unnamed()[-1]] = letter
    return "".join(axes)


def channel_names(names: Sequence[str | None], count: int) -> tuple[str, ...]:
    """One name a channel, or none at all if the file's names do not match its channels."""
    if len(names) != count or not any(names):
        return ()
    return tuple(str(name or f"Channel {i}") for i, name in enumerate(names, start=1))

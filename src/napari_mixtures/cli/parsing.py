"""Parse the text of command-line options into the values that the Python functions take."""

import math
import re
from collections.abc import Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any

from ..batch.inputs import FIELDS, InputOptions
from ..data.scale import Scale
from ..data.scan import SPATIAL
from ..objects.options import ObjectOptions

LISTS = {"channels": int, "components": int, "band_mhz": float, "grain": float}
WORD_OR_NUMBER = {"classes": int, "frames": int, "smoothing": float}


def split_options(
    typed: Mapping[str, Any], pick_channels: bool = True
) -> tuple[InputOptions, dict[str, Any]]:
    """Parse options, and split them into those for reading inputs and the command's keywords.

    With `pick_channels`, --channels selects channels while reading. Otherwise it stays a keyword.
    """
    atlas = _atlas_files(typed.get("priors", "equal"))
    keywords = {name: _value(name, text) for name, text in typed.items() if name != "priors"}
    if "priors" in typed and not atlas:
        keywords["priors"] = _value("priors", typed["priors"])
    reading = InputOptions(
        item=keywords.pop("item", None),
        axes=keywords.pop("axes", None),
        stack=keywords.pop("stack", False),
        scale=Scale(keywords.pop("spacing", None), keywords.pop("unit", None)),
        channels=keywords.pop("channels", None) if pick_channels else None,
        patterns={option: keywords.pop(option) for option in FIELDS if option in keywords},
        atlas=atlas,
        joined=keywords.pop("joined", ()),
    )
    return reading, keywords


def pop_object_options(typed: dict[str, Any], counted: bool) -> dict[str, Any] | None:
    """Take --objects and its options out of `typed`, as keywords of `find_objects`.

    Returns None if there are none. They need --objects, unless objects are `counted` already.
    """
    names = (entry.name for entry in fields(ObjectOptions))
    options = {name: typed.pop(name) for name in names if name in typed}
    if (classes := typed.pop("objects", None)) is not None:
        options["class_id"] = None if classes == "all" else numbers("objects", classes, int)
    elif options and not counted:
        raise ValueError(f"--{next(iter(options)).replace('_', '-')} needs --objects, such as all.")
    if options.get("min_size", "auto") != "auto":
        options["min_size"] = _number("min_size", options["min_size"])
    if "limits" in options:
        options["limits"] = dict(map(_limit, options["limits"].split(",")))
    return options or None


def pop_stains(typed: dict[str, Any]) -> dict[str, Any]:
    """Take --stains out of `typed`, as a keyword of `Recipe` if it was given."""
    if (text := typed.pop("stains", None)) is None:
        return {}
    if "," not in text:
        return {"stains": None if text == "none" else {"stains": text, "names": None}}
    values = numbers("stains", text)
    vectors = [values[start : start + 3] for start in range(0, len(values), 3)]
    return {"stains": {"stains": vectors, "names": None}}


def numbers(name: str, text: str, kind: type = float) -> list[Any]:
    """Parse the option `name`, a comma-separated list, into numbers of the type `kind`."""
    try:
        return [kind(word) for word in text.split(",")]
    except ValueError:
        what = "whole numbers" if kind is int else "numbers"
        raise ValueError(f"{name}={text!r} must be {what}, with commas between them.") from None


def _value(name: str, typed: Any) -> Any:
    """Parse one option by its name. One that Typer has converted already is returned as it is."""
    if name == "spacing":
        return _steps(typed)
    if name in LISTS:
        return numbers(name, typed, LISTS[name])
    if name == "padding":
        words = {"auto": "auto", "none": None}
        return words[typed.lower()] if typed.lower() in words else numbers(name, typed)
    if name == "priors" and "," in typed:
        return numbers(name, typed)
    if name in WORD_OR_NUMBER:
        try:
            return WORD_OR_NUMBER[name](typed)
        except ValueError:
            return typed  # The verb knows its own words.
    return typed.split(",") if name == "families" else typed


def _steps(text: str) -> tuple[float | None, ...] | dict[str, float | None]:
    """Parse --spacing: a tuple from "2,0.5,0.5" or "none,0.5,0.5", or a dict from "z=2"."""
    pairs = [word.strip().lower().rpartition("=")[::2] for word in text.split(",")]
    axes = [axis for axis, _ in pairs]
    try:
        steps = [None if word == "none" else float(word) for _, word in pairs]
    except ValueError:
        steps = [math.nan]
    named = set(axes) <= set(SPATIAL) and len(set(axes)) == len(axes)
    if (any(axes) and not named) or not all(step is None or 0 < step < math.inf for step in steps):
        raise ValueError(
            f"spacing={text!r} must be numbers above 0, or none, with commas between them: one "
            "for each spatial axis, as in 2,0.5,0.5, or some by name, as in z=2."
        )
    return dict(zip(axes, steps, strict=True)) if named else tuple(steps)


def _atlas_files(priors: str) -> list[str]:
    """The files that --priors names. There are none if it is "equal", "counted" or numbers."""
    words = [priors] if Path(priors).exists() else priors.split(",")
    painted = priors in ("equal", "counted") or re.fullmatch(r"[-+\d.e ]+", words[0])
    return [] if painted else words


def _number(name: str, text: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise ValueError(f"{name}={text!r} must be a number.") from None


def _limit(text: str) -> tuple[str, list[float | None]]:
    """Parse "solidity=0.8:1" into the column and [low, high]. An empty end is None."""
    column, _, ends = text.rpartition("=")
    if not column or ends.count(":") != 1:
        raise ValueError(f"limits={text!r} must be like solidity=0.8:1. Either end may be empty.")
    return column, [_number("limits", end) if end else None for end in ends.split(":")]

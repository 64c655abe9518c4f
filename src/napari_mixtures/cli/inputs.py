"""From paths and options as they were typed to scans and keywords."""

import hashlib
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from ..data.grid import carried, lay_on
from ..data.scan import Scan, as_scan
from ..io import read
from ..io.formats import absolute, files_of, is_stack, split_name
from ..prepare.atlas_maps import atlas_maps
from ..ultrasound.rf.api import checked_settings
from ..ultrasound.rf.settings import BmodeSettings
from .arguments import numbers
from .rescaling import rescaled, typed_steps
from .terminal import legible

READING = ("item", "stack", "axes", "spacing", "unit", "channels")
COMPANIONS = ("mask", "scribbles", "regions")
LISTS = {"channels": int, "components": int, "band_mhz": float}
WORD_OR_NUMBER = {"classes": int, "frames": int, "smoothing": float}


def name_of(path: Path) -> str:
    return split_name(absolute(path))[0]


def beside(pattern: str, path: Path) -> Path:
    """An input's mask or strokes."""
    return Path(pattern.replace("{name}", name_of(path))).expanduser()


@dataclass(frozen=True)
class Request:
    """Typed options: how to read an input, the files that go with it, and a verb's `keywords`.

    `atlas` is one file with every class's map, or a file for each.
    """

    reading: Mapping[str, Any]
    companions: Mapping[str, str]
    keywords: Mapping[str, Any]
    atlas: Sequence[str] = ()

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> Self:
        atlas = _atlas_files(options.get("priors", "equal"))
        rest = {name: typed for name, typed in options.items() if not (atlas and name == "priors")}
        values = {name: _value(name, typed) for name, typed in rest.items()}
        reading, companions = (
            {name: values.pop(name) for name in names if name in values}
            for names in (READING, COMPANIONS)
        )
        return cls(reading, companions, values, atlas)

    def files(self, path: Path) -> list[Path]:
        patterns = [*self.companions.values(), *self.atlas]
        return [path, *(beside(pattern, path) for pattern in patterns)]

    def atlas_for(self, path: Path) -> list[Any]:
        """Each class's lazy map for an input, as its file has it."""
        scans = [read(beside(pattern, path)) for pattern in self.atlas]
        if len(scans) == 1 and scans[0].data.ndim < 3:
            raise ValueError(f"{self.atlas[0]} is one map, and an atlas has one for each class.")
        return atlas_maps(scans if len(scans) > 1 else scans[0]) or []

    def scan(self, path: Path) -> Scan:
        """An input, as the options describe it."""
        return self._described(read(path, item=self.reading.get("item")))

    def open(self, path: Path) -> tuple[Scan, dict[str, Any]]:
        """An input, and its companions by keyword."""
        if is_stack(path) and "stack" not in self.reading:  # all its images were passed over
            raise ValueError("The folder holds no input, apart from what was skipped.")
        stored = read(path, item=self.reading.get("item"))
        scan = self._described(stored)
        companions: dict[str, Any] = {}
        for name, pattern in self.companions.items():
            given = companions[name] = read(beside(pattern, path))
            if self.reading.keys() & {"axes", "spacing", "unit"}:
                companions[name] = carried(given, stored, scan, name)
            # The verb checks this too, but `fit` could not say which input it was.
            lay_on(companions[name], scan, name, mask=name == "mask")
        if self.atlas:
            maps = self.atlas_for(path)
            if self.reading.keys() & {"axes", "spacing", "unit"}:
                maps = [carried(one, stored, scan, "priors") for one in maps]
            companions["priors"] = maps
        return scan, companions

    def _described(self, stored: Scan) -> Scan:
        reading = self.reading
        scan = as_scan(replace(stored, name=legible(stored.name)), reading.get("axes"))
        scan = rescaled(scan, reading.get("spacing"), reading.get("unit"))
        return _picked(scan, reading["channels"]) if "channels" in reading else scan

    def fingerprint(self, path: Path) -> str:
        """Changes if an input or a companion does, going by their places, sizes and times."""
        digest = hashlib.sha256()
        for top in (one.resolve() for one in self.files(path)):
            for file in files_of(top):
                if file.is_file() and not file.name.startswith(".DS_Store"):
                    status = file.stat()
                    digest.update(ascii((str(file), status.st_size, status.st_mtime_ns)).encode())
        return digest.hexdigest()


def rf_settings(
    inputs: Sequence[Path], preset: str | None, keywords: Mapping[str, Any]
) -> BmodeSettings | None:
    """Checked before any input is read; or None, where each may have its own sampling rate."""
    own = any(split_name(one)[1] == "ultrasonix" or one.is_dir() for one in inputs)
    if own and preset is None and "sampling_mhz" not in keywords:
        return None
    return checked_settings(preset, dict(keywords))


def _atlas_files(priors: str) -> list[str]:
    """The files that --priors names. Words and numbers are for painted classes."""
    words = [priors] if Path(priors).exists() else priors.split(",")
    painted = priors in ("equal", "counted") or re.fullmatch(r"[-+\d.e ]+", words[0])
    return [] if painted else words


def _value(name: str, typed: Any) -> Any:
    if name == "spacing":
        return typed_steps(typed)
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
            return typed  # the verb knows its own words
    return typed.split(",") if name == "families" else typed


def _picked(scan: Scan, channels: list[int]) -> Scan:
    count = scan.size("c")
    if not set(channels) <= set(range(count)):
        raise ValueError(f"channels={channels} must be from 0 to {count - 1}.")
    index = tuple(channels if axis == "c" else slice(None) for axis in scan.axes)
    names = tuple(scan.channel_names[i] for i in channels) if scan.channel_names else ()
    return replace(scan, data=scan.data[index], channel_names=names, levels=())

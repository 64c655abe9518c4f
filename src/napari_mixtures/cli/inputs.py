"""From paths and options as they were typed to scans and keywords."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from glob import glob
from pathlib import Path
from typing import Any, Self

from ..data.scan import Array, Scan, arrange, as_scan
from ..io import can_read, read
from ..io.formats import absolute, split_name
from .arguments import numbers

READING = ("item", "axes", "spacing", "unit", "channels")
COMPANIONS = ("mask", "scribbles", "regions")
LISTS = {"spacing": float, "channels": int, "components": int, "band_mhz": float}
WORD_OR_NUMBER = {"classes": int, "frames": int, "smoothing": float}


def find(paths: Sequence[Path], companions: Iterable[str] = ()) -> list[Path]:
    """The scans among files and folders, each once, without a folder's masks and strokes."""
    found, listed = list[Path](), set[Path]()
    for path in paths:
        if path.is_dir() and not can_read(path):
            # An empty folder stays, and gets its line of error with the other bad inputs.
            members = sorted(filter(can_read, path.iterdir())) or [path]
            listed.update(members)
            found += members
        elif not path.exists():  # Windows leaves patterns to the program
            members = sorted(map(Path, glob(str(path))))  # noqa: PTH207 (it may be absolute)
            found += find(members) if members else [path]
        else:
            found.append(path)
    taken = {beside(pattern, path).resolve() for pattern in companions for path in found}
    kept = (path for path in found if path not in listed or path.resolve() not in taken)
    return list({path.resolve(): path for path in kept}.values())


def name_of(path: Path) -> str:
    return split_name(absolute(path))[0]


def beside(pattern: str, path: Path) -> Path:
    """An input's mask or strokes."""
    return Path(pattern.replace("{name}", name_of(path))).expanduser()


@dataclass(frozen=True)
class Request:
    """Typed options: how to read an input, the files that go with it, and a verb's `keywords`."""

    reading: Mapping[str, Any]
    companions: Mapping[str, str]
    keywords: Mapping[str, Any]

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> Self:
        values = {name: _value(name, typed) for name, typed in options.items()}
        reading, companions = (
            {name: values.pop(name) for name in names if name in values}
            for names in (READING, COMPANIONS)
        )
        return cls(reading, companions, values)

    def files(self, path: Path) -> list[Path]:
        return [path, *(beside(pattern, path) for pattern in self.companions.values())]

    def open(self, path: Path) -> tuple[Scan, dict[str, Array]]:
        """An input, and its companions by keyword."""
        reading = self.reading
        scan = read(path, item=reading.get("item"))
        scan = as_scan(scan, reading.get("axes"), reading.get("spacing"))
        scan = replace(scan, unit=reading.get("unit", scan.unit))
        if "channels" in reading:
            scan = _picked(scan, reading["channels"])
        files = {name: beside(pattern, path) for name, pattern in self.companions.items()}
        return scan, {name: _aligned(name, file, path, scan) for name, file in files.items()}

    def fingerprint(self, path: Path) -> str:
        """Changes if an input or a companion does, going by their places, sizes and times."""
        digest = hashlib.sha256()
        for top in (one.resolve() for one in self.files(path)):
            for file in sorted(top.rglob("*")) if top.is_dir() else [top]:
                if file.is_file() and not file.name.startswith(".DS_Store"):
                    status = file.stat()
                    digest.update(ascii((str(file), status.st_size, status.st_mtime_ns)).encode())
        return digest.hexdigest()


def _value(name: str, typed: Any) -> Any:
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


def _aligned(name: str, file: Path, path: Path, scan: Scan) -> Array:
    """A companion's values in the order of its image's axes."""
    own = read(file)
    if own.data.shape != scan.label_shape and "c" in own.axes and name == "mask":
        colours = own.data[..., :3] if own.axes[-1] == "c" else own.data  # alpha marks nothing
        own = replace(own, data=(colours != 0).any(own.axes.index("c")), axes=own.label_axes)
    # Files of one format share an order, and without a unit the letters may be a guess.
    named = own.unit and split_name(file)[1] != split_name(path)[1]
    if named and sorted(own.axes) == sorted(scan.label_axes):
        return arrange(own.data, own.axes, scan.label_axes)
    return own.data

"""Unique names for the outputs of a batch, derived from its inputs' paths."""

import hashlib
import os
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from .formats import absolute, split_name

MOST_FOLDERS = 4
"""The most parent folders in an output's name. Inputs that differ only above them get a hash."""


def printable_name(name: str) -> str:
    """A file's name as valid text. A byte that is not UTF-8 is spelled as in a URL, such as %E9."""
    return re.sub("[\ud800-\udfff]", lambda byte: f"%{ord(byte[0]) & 0xFF:02X}", name)


def possible_names(path: Path) -> list[str]:
    """Candidate names for an input's output, shortest first. The last is unique to its path."""
    return list(dict.fromkeys(map(printable_name, _longer_names(absolute(path)))))


def distinct_names(paths: Sequence[Path], kept: Mapping[Path, str] | None = None) -> list[str]:
    """A unique name for each path: its stem, extended by folders or its ending where needed.

    `kept` gives the names that some paths had in an earlier run. Each stays, unless two paths have
    the same one.
    """
    claims = Counter(name.casefold() for name in (kept or {}).values())
    kept = {path: name for path, name in (kept or {}).items() if claims[name.casefold()] == 1}
    choices = [iter([kept[path]] if path in kept else possible_names(path)) for path in paths]
    names = [next(candidates) for candidates in choices]
    while True:
        # Case does not tell names apart on macOS or Windows.
        counts = Counter(name.casefold() for name in names)
        longer = [
            next(more, name) if counts[name.casefold()] > 1 else name
            for name, more in zip(names, choices, strict=True)
        ]
        if longer == names:
            return names
        names = longer


def display_paths(files: Sequence[Path], inputs: Sequence[Path]) -> dict[Path, str]:
    """Each file's path as a table gives it, which names no folder above the inputs.

    A relative path within the working folder stays as it is. Any other starts below the deepest
    folder that holds all the `inputs`, which are the files and folders that were named.
    """
    parents = {Path(os.path.normpath(absolute(path))).parent for path in inputs}
    tops = {
        drive: os.path.commonpath([parent for parent in parents if parent.anchor == drive])
        for drive in {parent.anchor for parent in parents}
    }
    shown = {}
    for file in files:
        path = Path(os.path.normpath(file))
        if path.is_absolute() or path.parts[:1] == ("..",):
            path = Path(os.path.normpath(absolute(file)))
            top = tops.get(path.anchor, path.anchor)
            path = path.relative_to(top) if path.is_relative_to(top) else Path(path.name)
        shown[file] = printable_name(path.as_posix())
    return shown


def path_digest(path: Path) -> str:
    """16 hexadecimal digits that identify a resolved path without revealing its folders' names."""
    return hashlib.sha256(ascii(str(absolute(path).resolve())).encode()).hexdigest()[:16]


def _longer_names(path: Path) -> Iterator[str]:
    """Yield "a", "day1_a", "day1_a_tif", "study_day1_a_tif" and so on, and last a hashed name."""
    stem, folders = split_name(path)[0], path.parent.parts[1:]
    yield stem
    yield "_".join([*folders[-1:], stem])
    for depth in range(1, min(len(folders), MOST_FOLDERS) + 1):
        yield "_".join([*folders[-depth:], path.name.replace(".", "_")])
    yield f"{stem}_{path_digest(path)}"

"""Filling a project's list: folders of images, a table of their columns, and files that moved."""

import csv
import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path, PureWindowsPath
from typing import Any, NamedTuple

from ..data.progress import Progress
from ..data.scan import as_scan
from ..io import ReadError, can_read, read
from ..io.formats import absolute, is_stack, is_zarr, split_name
from ..io.naming import legible
from ..io.records import own_record
from ..io.searching import Search
from ..measurement.tables import ENCODING
from .entry import Entry, checked_columns
from .folder import MANIFEST, Folder
from .whereabouts import MissingImageError, Whereabouts, canonical, content_digest

CONDITION = "condition"
"""The column by which a report groups the images, unless it is told another."""


class Added(NamedTuple):
    """The images' `names`, and why each of the `skipped` files is not among them."""

    names: list[str]
    skipped: dict[Path, str]


def add_all(
    folder: Folder, paths: Sequence[Path], columns: Mapping[str, Any], progress: Progress
) -> Added:
    """Files and the scans in folders. Subfolders of one that holds no scan are conditions."""
    found, added = dict[Path, dict[str, Any]](), Added([], {})
    for path in map(absolute, paths):
        groups = _conditions(path)
        for group in groups or [path]:
            search = Search(None, _is_labels)
            search.add(group)
            own = {CONDITION: legible(group.name)} if groups else {}
            found |= dict.fromkeys(map(canonical, search.found), own)
            added.skipped.update(search.passed)
    known: dict[Path, Entry] = {}
    for entry in folder.entries():  # also those whose files have had another name since
        facts = entry.facts
        known |= dict.fromkeys(facts.file.places(folder.path) if facts.item is None else (), entry)
    for done, (path, own) in enumerate(found.items()):
        progress(done / len(found))
        if (listed := known.get(path)) is not None:
            listed.update(columns=own | listed.facts.columns | checked_columns(columns))
            added.names.append(listed.name)
            continue
        try:
            added.names.append(folder.add(path, None, None, {**own, **columns}))
        except ReadError as error:
            added.names.extend(scenes := _add_scenes(folder, path, {**own, **columns}))
            if not scenes:
                added.skipped[path] = str(error).removeprefix(f"Cannot read {path}: ").rstrip(".")
    return added


def _add_scenes(folder: Folder, path: Path, columns: Mapping[str, Any]) -> list[str]:
    """Each of a file's numbered images, such as a plate's positions, where `read` asks which."""
    names: list[str] = []
    with suppress(ReadError):
        while path.is_file():
            names.append(folder.add(path, len(names), None, columns))
    return names


def _is_labels(path: Path) -> bool:
    """Whether this is what a project or `segment` wrote, which may lie beside the images."""
    ours = split_name(path)[0].endswith(("_segmented", "_objects"))
    return ours and "command" in own_record(path).get("settings", {})


def _conditions(path: Path) -> list[Path]:
    if not path.is_dir() or can_read(path):
        return []
    members = [one for one in sorted(path.iterdir()) if one.name[0] != "."]
    if any(map(can_read, members)):
        return []
    return [one for one in members if one.is_dir() and not (one / MANIFEST).exists()]


def read_columns(folder: Folder, path: Path) -> list[str]:
    """Give images the cells of a CSV whose first column names them. Returns their names."""
    try:
        text = path.read_text(ENCODING)
    except UnicodeDecodeError:
        raise ValueError(f"{path} must be saved as CSV in UTF-8.") from None
    lines = text.splitlines(keepends=True) or [""]
    # A spreadsheet uses semicolons wherever decimals have a comma.
    headings, *rows = csv.reader(lines, delimiter=max(",;\t", key=lines[0].count))
    if len(headings) < 2:
        raise ValueError(f"{path} needs a column of images' names, and at least one more.")
    entries, by_file = {one.name: one for one in folder.entries()}, defaultdict(list)
    for entry in entries.values():
        file = entry.facts.file.first_seen
        for key in {file.name, f"{file.parent.name}/{file.name}"}:
            by_file[legible(key)].append(entry)
    cells = {}
    for first, *values in filter(any, rows):
        parts = PureWindowsPath(first := first.strip()).parts or ("",)  # takes either slash
        matches = by_file["/".join(parts[-2:])] or by_file[parts[-1]]
        matches = [entries[first]] if first in entries else matches
        if len(matches) != 1:
            problem = "several images" if matches else "no image"
            raise ValueError(f"{first!r} in {path} names {problem}. Nothing was changed.")
        pairs = zip(map(str.strip, headings[1:]), map(str.strip, values), strict=False)
        cells[matches[0]] = checked_columns({name: value for name, value in pairs if name})
    for entry, own in cells.items():
        entry.update(columns=entry.facts.columns | own)
    return [entry.name for entry in cells]


def is_missing(entry: Entry) -> bool:
    try:
        return not entry.path
    except MissingImageError:
        return True


def relocate(entry: Entry, path: Path) -> None:
    """Take this file as the image, if it has the image's shape."""
    facts = entry.facts
    scan = as_scan(read(path, item=facts.item), facts.axes if facts.axes_given else None)
    if (scan.axes, scan.data.shape) != (facts.axes, facts.shape):
        raise ValueError(
            f"{entry.name} has shape {facts.shape} ({facts.axes}), but {path} has "
            f"{scan.data.shape} ({scan.axes})."
        )
    entry.update(file=Whereabouts.of(path, entry.root))
    entry.note_failure(None)


def find_missing(folder: Folder, top: Path, progress: Progress) -> list[str]:
    """Look under a folder for the missing images, by content. Returns those that were found."""
    wanted = defaultdict(list)
    for entry in filter(is_missing, folder.entries()):
        wanted[entry.facts.file.digest].append(entry)
    files = [one.facts.file.first_seen for group in wanted.values() for one in group]
    names, formats = {one.name for one in files}, {split_name(one)[1] for one in files}
    candidates, found = [absolute(top)], []
    for parent, folders, members in os.walk(candidates[0]):
        progress(0)
        paths = [Path(parent, name) for name in (*folders, *members)]
        candidates += [one for one in paths if split_name(one)[1] in formats]
        folders[:] = [
            name
            for name in folders
            if not (is_zarr(Path(parent, name)) or Path(parent, name, MANIFEST).exists())
        ]
    candidates.sort(key=lambda path: (path.name not in names, path))
    for done, path in enumerate(candidates):
        progress(done / len(candidates))
        if any(wanted.values()) and os.access(path, os.R_OK) and (can_read(path) or is_stack(path)):
            same = wanted[content_digest(path)]
            same.sort(key=lambda entry: entry.facts.file.first_seen.name != path.name)
            # Images that are copies of each other take a file each, and items share theirs.
            for entry in [one for one in same if one.facts.file == same[0].facts.file]:
                relocate(entry, path)
                same.remove(entry)
                found.append(entry.name)
    return found

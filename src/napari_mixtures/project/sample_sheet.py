"""Reading images' columns, such as their condition, from a CSV whose first column names them."""

import csv
import io
from collections import defaultdict
from contextlib import suppress
from itertools import takewhile
from pathlib import Path, PureWindowsPath

from ..io.naming import printable_name
from ..measurement.tables import ENCODING
from .entry import Entry
from .folder import ProjectFolder
from .metadata import Cell, merged_columns

WHOLE = 1000
"""The score of a row that gives an image's name, or a path of which every part matches."""


def read_sample_sheet(folder: ProjectFolder, path: Path) -> list[str]:
    """Give images the cells of their rows, for all or for none of them. Returns their names.

    A row belongs to the image whose name it gives, or whose path ends most like the row's. A row
    about a file of the same name in another folder is passed over.
    """
    headings, *rows = _rows(path)
    if len(headings) < 2:
        raise ValueError(f"{path} needs a column of images' names, and at least one more.")
    by_name, by_file = {}, defaultdict(list)
    for entry, metadata in folder.readable().items():
        by_name[entry.name] = entry
        for file in metadata.file.places(folder.path):
            by_file[printable_name(file.name)].append((entry, metadata.file, file))
    claims: dict[Entry, list[tuple[int, dict[str, Cell]]]] = defaultdict(list)
    for first, *values in rows:
        parts = PureWindowsPath(first).parts or ("",)  # It takes either slash.
        scores: list[tuple[int, Entry, object]]
        scores = [(_score(parts, file), entry, of) for entry, of, file in by_file[parts[-1]]]
        if first in by_name:
            scores = [(WHOLE, by_name[first], None)]
        best = max((score for score, *_ in scores), default=0)
        winners = {entry: reference for score, entry, reference in scores if score == best}
        # The scenes of one file share its row.
        if not scores or (best and len(set(winners.values())) > 1):
            problem = "several images" if scores else "no image"
            raise ValueError(f"{first!r} in {path} names {problem}. Nothing was changed.")
        if any(values[len(headings) - 1 :]):
            raise ValueError(
                f"The row of {first!r} in {path} has more cells than there are headings."
            )
        pairs = zip(headings[1:], map(_as_cell, values), strict=False)
        cells = merged_columns({}, {heading: value for heading, value in pairs if heading})
        for entry in winners if best else ():
            claims[entry].append((best, cells))
    if rows and not claims:
        raise ValueError(f"The files in {path} are in other folders than the project's images.")
    chosen = {entry: _agreed(entry, found, path) for entry, found in claims.items()}
    for entry, cells in chosen.items():
        folder.set_columns(entry, cells)
    return [entry.name for entry in chosen]


def _rows(path: Path) -> list[list[str]]:
    try:
        text = path.read_bytes().decode(ENCODING)
        # A spreadsheet uses semicolons wherever decimals have a comma.
        delimiter = max(",;\t", key=text.partition("\n")[0].count)
        lines = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, strict=True)
        rows = [[cell.strip() for cell in line] for line in lines]
    except UnicodeDecodeError:
        raise ValueError(f"{path} must be saved as CSV in UTF-8.") from None
    except csv.Error as error:
        raise ValueError(
            f"{path} has a quote that is not closed, or is no CSV ({error})."
        ) from None
    return list(filter(any, rows)) or [[]]


def _score(parts: tuple[str, ...], file: Path) -> int:
    """How well a row's path fits a file of its name. It is 0 if their nearest folders differ."""
    pairs = zip(reversed(parts), map(printable_name, reversed(file.parts)), strict=False)
    shared = len(list(takewhile(lambda pair: pair[0] == pair[1], pairs)))
    if shared == len(parts) or file == Path(*parts):
        return WHOLE
    return shared if shared > 1 else 0


def _agreed(entry: Entry, claims: list[tuple[int, dict[str, Cell]]], path: Path) -> dict[str, Cell]:
    """The cells of the rows that fit an image best, which must not contradict each other."""
    best, merged = max(score for score, _ in claims), dict[str, Cell]()
    for cells in (cells for score, cells in claims if score == best):
        for heading, value in cells.items():
            if merged.setdefault(heading, value) != value:
                raise ValueError(
                    f"{path} gives {entry.name} both {merged[heading]!r} and {value!r} as its "
                    f"{heading}. Nothing was changed."
                )
    return merged


def _as_cell(text: str) -> Cell:
    """A number if it would be written back the same, so that "007" stays text."""
    for kind in (int, float):
        with suppress(ValueError):
            if str(number := kind(text)) == text and text[-1].isdigit():
                return number
    return text

"""A batch's one CSV of objects, with whatever the user has added to it.

A plate has millions of objects, so the file is streamed, and new rows wait as compressed text.
"""

import csv
import hashlib
import io
import re
import zlib
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from ..data.atomic import OutputExistsError
from ..io.naming import legible
from ..measurement.tables import ENCODING, as_text
from ..objects.shapes import shape_columns
from .locking import locked
from .merging import Cells, Column, Row, add_columns, headings, output_of, set_aside, write_rows

LAST = "touches_border"
"""Our columns end with this one."""
STEMS = "|".join([*shape_columns(2), *shape_columns(3), "length|area|volume|mean|std|centre"])
MEASURED = re.compile(
    rf"id|frame|time_s|distance_mm|pixels|({STEMS})(_.+)?|bbox-\d|intensity_.+|posterior_mean"
    rf"|class_id|{LAST}"
)
IDENTITY = ("frame", "pixels", *(f"bbox-{side}" for side in range(6)))
"""The cells by which an object is known again, though a filter has given it another ID."""


@dataclass
class ObjectSheet:
    """Rows by output. Those of other runs into the same folder stay while their outputs do."""

    path: Path
    digests: Counter[str] = field(default_factory=Counter)
    """The `digest` of each output's rows, as the file had them at the start."""
    texts: dict[str, bytes] = field(default_factory=dict)
    columns: list[Column] = field(default_factory=list)
    successors: dict[str, str] = field(default_factory=dict)
    """For an input's other outputs, such as those in another format, the one that has its rows."""
    own: dict[str, list[str]] = field(default_factory=dict)
    """By output, any more columns that its earlier rows were written with."""

    def open(self, overwrite: bool) -> None:
        columns = self._headings()
        if columns is None and not overwrite:
            raise OutputExistsError(
                f"{self.path} exists, and is no table of ours with commas and in UTF-8. Save it "
                "so, move it, or pass --overwrite to set it aside."
            )
        ours = _our_columns(columns or [])
        for row in self._rows(columns or []):
            if _is_object(row):
                self.digests[output_of(row)] += _hashed(row, ours)

    def add(self, path: Path, output: Path, table: pd.DataFrame) -> None:
        """Take an input's rows, in place of any that its output has."""
        name = legible(output.name)
        named = pd.DataFrame({"file": legible(str(path)), "output": name}, index=table.index)
        text = Cells.text_of(pd.concat([named, table], axis=1))
        self.texts[name] = zlib.compress(text.encode(), 1)
        add_columns(self.columns, next(csv.reader(io.StringIO(text, newline=""))))

    def drop(self, output: Path) -> None:
        """Leave an output without rows, though it may still be there."""
        self.texts[legible(output.name)] = zlib.compress(b"")

    def save(self, say: Callable[[str], object]) -> None:
        if not self.texts and not self.successors:
            return
        with locked(self.path):
            old = self._headings()
            if old is None:
                say(f"Set aside {self.path} as {set_aside(self.path)}")
            columns = list(old or [])
            add_columns(columns, self.columns)
            write_rows(self.path, columns, self._merged(old or []))
        say(f"Objects -> {self.path}")

    def _merged(self, old: Sequence[Column]) -> Iterator[Row]:
        """Rows that still hold stay in their order, and new ones take the place of the old."""
        present = {legible(path.name) for path in self.path.parent.iterdir()}
        ours = {"file", "output", *_our_columns(old), *self.columns}

        def heir(row: Row) -> str | None:
            """The output whose new rows, if any, replace this one. None if it stays."""
            name = output_of(row)
            stale = name in self.texts or name in self.successors or name not in present
            return self.successors.get(name, name) if stale and _is_object(row) else None

        noted: dict[str, list[Row]] = defaultdict(list)
        for row in self._rows(old):
            if name := heir(row):
                for column in self.own.get(name, ()):
                    row.pop(str(as_text(column)), None)
                noted[name] += [row] if row.keys() - ours else []
        done = set()
        for row in self._rows(old):
            if (name := heir(row)) is None:
                yield row
            elif name not in done:
                done.add(name)
                yield from _with_notes(self._new(name), noted[name], ours)
        for name in sorted(self.texts.keys() - done):
            yield from self._new(name)

    def _new(self, name: str) -> list[Row]:
        text = zlib.decompress(self.texts[name]).decode() if name in self.texts else ""
        return Cells.parsed(io.StringIO(text, newline="")).rows

    def _lines(self) -> Iterator[list[str]]:
        if self.path.exists():
            with self.path.open(encoding=ENCODING, newline="") as file:
                yield from csv.reader(file, strict=True)

    def _headings(self) -> list[Column] | None:
        """The file's columns, or None if it is not one that rows can be added to."""
        try:
            lines = self._lines()
            columns = headings(next(lines, []), lines)
        except (UnicodeDecodeError, csv.Error):
            return None
        return columns if not columns or {"file", "output", LAST} <= set(columns) else None

    def _rows(self, columns: Sequence[Column]) -> Iterator[Row]:
        for number, cells in enumerate(self._lines() if columns else ()):
            if number:
                yield {name: cell for name, cell in zip(columns, cells, strict=False) if cell}


def digest(table: pd.DataFrame) -> int:
    """A number that tells whether a file has these rows, in any order and beside any others."""
    cells = Cells.of(table)
    ours = _our_columns(cells.columns)
    return sum(_hashed(row, ours) for row in cells.rows)


def _hashed(row: Row, columns: Iterable[Column]) -> int:
    cells = sorted((str(name), row[name]) for name in columns if name in row)
    return int.from_bytes(hashlib.sha256(repr(cells).encode()).digest()[:4])


def _our_columns(columns: Sequence[Column]) -> list[Column]:
    """A user's column may have much the same name as ours, but mostly comes after them."""
    own = columns[: columns.index(LAST) + 1] if LAST in columns else []
    return [name for name in own if isinstance(name, str) and MEASURED.fullmatch(name)]


def _is_object(row: Row) -> bool:
    return row.get("pixels", "").isdecimal() and LAST in row and "output" in row


def _with_notes(rows: list[Row], noted: list[Row], ours: set[Column]) -> Iterator[Row]:
    """New rows with the user's cells. A note whose object has gone keeps only its place."""
    free = {tuple(map(row.get, IDENTITY)): row for row in rows}
    orphans = []
    for old in noted:
        notes = {name: cell for name, cell in old.items() if name not in ours}
        if (same := free.pop(tuple(map(old.get, IDENTITY)), None)) is not None:
            same |= notes
        else:
            place = ("file", "output", "frame", "centre_")
            orphans.append({n: c for n, c in old.items() if str(n).startswith(place)} | notes)
    yield from (*rows, *orphans)

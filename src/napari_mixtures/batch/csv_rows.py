"""CSV files as rows of text, so that a cell which stays is written back as it was typed."""

import csv
import hashlib
import io
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TypeAlias

import pandas as pd

from ..data.atomic import staged
from ..measurement.tables import ENCODING, NEWLINE, escape_formulas

Column: TypeAlias = str | tuple[str, int]
"""A heading, or (heading, position) if an earlier column has the same one."""
Row: TypeAlias = dict[Column, str]
"""A row's cells by column, without the empty ones."""


def read_columns(path: Path) -> list[Column]:
    """A file's columns, with the heading "" for any beyond the header. A missing file has none."""
    lines = _lines(path)
    header = next(lines, [])
    header += [""] * (max(map(len, lines), default=0) - len(header))
    return [(name, i) if name in header[:i] else name for i, name in enumerate(header)]


def read_rows(path: Path, columns: Sequence[Column]) -> Iterator[Row]:
    """The rows under a file's header, one at a time."""
    return _rows(_lines(path), columns)


def write_rows(path: Path, columns: Sequence[Column], rows: Iterable[Row]) -> None:
    """Replace a file, whole or not at all."""
    with staged(path, True) as stand_in, stand_in.open("w", encoding=ENCODING, newline="") as file:
        writer = csv.writer(file, lineterminator=NEWLINE)
        writer.writerow(name if isinstance(name, str) else name[0] for name in columns)
        writer.writerows([row.get(name, "") for name in columns] for row in rows)


def as_csv(table: pd.DataFrame) -> str:
    """A table as CSV text with a header, and with any formulas escaped."""
    return escape_formulas(table).to_csv(index=False, lineterminator=NEWLINE)


def parse_csv(text: str) -> tuple[list[str], Iterator[Row]]:
    """The headings and rows of what `as_csv` gave."""
    header = next(csv.reader(io.StringIO(text, newline="")))
    return header, _rows(csv.reader(io.StringIO(text, newline="")), header)


def row_checksum(row: Row, columns: Iterable[str]) -> int:
    """A 32-bit hash of a row's cells in these columns. Sums of them ignore the order of rows."""
    cells = [row.get(name, "") for name in columns]
    return int.from_bytes(hashlib.sha256(repr(cells).encode()).digest()[:4])


def _lines(path: Path) -> Iterator[list[str]]:
    if path.exists():
        with path.open(encoding=ENCODING, newline="") as file:
            yield from csv.reader(file, strict=True)


def _rows(lines: Iterator[list[str]], columns: Sequence[Column]) -> Iterator[Row]:
    next(lines, None)
    for cells in lines:
        yield {name: cell for name, cell in zip(columns, cells, strict=False) if cell}

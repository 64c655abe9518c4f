"""New measurements in a CSV that holds earlier ones, and whatever the user has added to it.

Cells are text throughout, so that those which stay are written back as they were typed.
"""

import csv
import io
import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Self, TypeAlias

import pandas as pd

from ..data.atomic import staged
from ..io.formats import split_name
from ..io.writing.api import WRITTEN
from ..measurement.tables import ENCODING, as_text, guarded

Column: TypeAlias = str | tuple[str, int]
"""A heading, with its position too if it repeats another."""
Row: TypeAlias = dict[Column, str]
"""The cells that are not empty."""

NAMING = ("file", "output", "id", "name")
MEASURED = ("pixels", "share", "misfit", "poor_fit", "unsure")
PLACES = ("frame", "slice")
SIZE = re.compile(r"(length|area|volume)(_[^_]+)?")
DENSITY = re.compile(r"density(_per_[^_]+)?")
INTENSITY = re.compile(r"(?:mean|std)(_.+)?")


@dataclass
class Cells:
    """A table of text."""

    columns: list[Column]
    rows: list[Row]

    @classmethod
    def parsed(cls, lines: Iterable[str]) -> Self:
        header, *rows = list(csv.reader(lines, strict=True)) or [[]]
        columns = headings(header, rows)
        cells = ({c: cell for c, cell in zip(columns, row, strict=False) if cell} for row in rows)
        return cls(columns, list(cells))

    @classmethod
    def of(cls, table: pd.DataFrame) -> Self:
        return cls.parsed(io.StringIO(cls.text_of(table), newline=""))

    @staticmethod
    def text_of(table: pd.DataFrame) -> str:
        return guarded(table).to_csv(index=False)

    def write(self, path: Path) -> None:
        write_rows(path, self.columns, self.rows)


def headings(header: list[str], rows: Iterable[list[str]]) -> list[Column]:
    """A column for every cell of these rows, even one under no heading."""
    header = header + [""] * (max(map(len, rows), default=0) - len(header))
    return [(name, i) if name in header[:i] else name for i, name in enumerate(header)]


def add_columns(columns: list[Column], new: Iterable[Column]) -> None:
    """Put each new column that is missing after the one that it follows."""
    position = 0
    for column in new:
        if column not in columns:
            columns.insert(position, column)
        position = columns.index(column) + 1


def write_rows(path: Path, columns: Sequence[Column], rows: Iterable[Row]) -> None:
    with staged(path, True) as stand_in, stand_in.open("w", encoding=ENCODING, newline="") as file:
        writer = csv.writer(file, lineterminator=os.linesep)
        writer.writerow(name if isinstance(name, str) else name[0] for name in columns)
        writer.writerows([row.get(name, "") for name in columns] for row in rows)


def set_aside(path: Path) -> Path:
    """Give a file a free name beside its own."""
    names = (path.with_stem(f"{path.stem}_old{n}") for n in count(1))
    return path.rename(next(name for name in names if not name.exists()))


def merged(
    old: Cells,
    new: Mapping[str, Cells],
    successors: Mapping[str, str],
    exists: Callable[[str], bool],
    own: Mapping[str, Sequence[str]],
) -> Cells:
    """`old`, with the `new` measurements of some outputs, which are given by their names.

    Rows go if their output no longer `exists`, and pass to the output that `successors` names for
    theirs. A cell of the user's stays in its row; if that row goes, only its numbers do.
    The cells in an output's `own` columns are never the user's.
    """
    groups: dict[str, list[Row]] = defaultdict(list)
    for row in old.rows:
        if row.get("id", "").isdecimal() and _is_output(name := output_of(row)):
            groups[successors.get(name, name)].append(row)
    before = {name for row in old.rows for name in row}
    added, dropped = [], set()
    for name in dict.fromkeys([*groups, *new]):
        if name in new or not exists(name):
            for row in filter(_is_measured, groups[name]):
                _clear(row, [str(as_text(column)) for column in own.get(name, ())])
            more, fewer = _update(groups[name], new.get(name, Cells([], [])), old.columns)
            added += more
            dropped |= set(map(id, fewer))
    rows = _in_order([row for row in old.rows if id(row) not in dropped], added)
    emptied = before - {name for row in rows for name in row} - {*NAMING, *MEASURED}
    columns = [name for name in old.columns if name not in emptied]
    for table in new.values():
        add_columns(columns, table.columns)
    return Cells(columns, rows)


def _update(rows: list[Row], new: Cells, columns: Sequence[Column]) -> tuple[list[Row], list[Row]]:
    """Bring one input's rows up to date in place. Returns the rows to add, and those to drop."""
    # A row that names another file for its output, or repeats another, is the user's copy.
    measured = [row for row in rows if _is_measured(row)]
    files = {output_of(row): row.get("file") for row in reversed(measured)}
    measured = [row for row in measured if row.get("file") == files[output_of(row)]]
    places = [name for name in PLACES if name in new.columns or _varies(measured, name)]
    ours = _our_columns(measured, new, columns, places)

    def key(row: Row) -> tuple[str | None, ...]:
        return tuple(row.get(name) for name in ("id", *places))

    firsts = {(output_of(row), key(row)): row for row in reversed(measured)}
    notes = (row for row in rows if "pixels" not in row)
    targets = {key(row): row for row in reversed([*firsts.values(), *notes])}

    same = all(targets.get(key(row), {}).get("pixels") == row["pixels"] for row in new.rows)
    added, renewed = [], set()
    for row in new.rows:
        if target := targets.get(key(row)):
            _clear(target, [*ours, *new.columns])
            target |= row
            renewed.add(id(target))
        else:
            added.append(row)
    stale = [row for row in firsts.values() if id(row) not in renewed]
    if new.rows and same:  # No count has changed, so a row of any other class is the user's.
        ids = {row["id"] for row in new.rows}
        stale = [row for row in stale if row["id"] in ids]
    for row in stale:
        _clear(row, ours)
    plain = {*NAMING, *places, *(("time_s", "distance_mm") if "frame" in places else ())}
    return added, [row for row in stale if set(row) <= plain]


def _our_columns(
    rows: list[Row], new: Cells, columns: Sequence[Column], places: list[str]
) -> list[str]:
    """The columns that hold these rows' measurements. The user's may have much the same names."""
    filled = {name for row in rows for name in row}
    names = [name for name in columns if isinstance(name, str) and name in filled]

    def before(name: str, other: str) -> bool:
        return other in names[names.index(name) :]

    sizes = sorted(filter(SIZE.fullmatch, names), key=lambda name: name not in new.columns)
    ours = [*MEASURED, *sizes[:1], *(f"fractional_{name}" for name in sizes[:1])]
    for name in names:
        if match := INTENSITY.fullmatch(name):
            channel = match[1] or ""
            paired = {f"mean{channel}", f"std{channel}"} <= filled
            ours += [name] * (paired and (not channel or before(name, "poor_fit")))
        elif DENSITY.fullmatch(name) and "objects" in filled and before(name, "poor_fit"):
            ours += ["objects", name]
        elif name.partition("_")[0] == "depth" and "slice" in places and before(name, "id"):
            ours.append(name)
    return ours


def _in_order(kept: list[Row], added: list[Row]) -> list[Row]:
    """By output, frame, slice and class. Any other row stays under the one that it was under."""
    keyed, key = [], tuple[object, ...]()
    for row in [*kept, *added]:
        if _is_measured(row) and _is_output(output_of(row)):
            numbers = (row.get(name, "") for name in (*PLACES, "id"))
            key = (output_of(row), *(int(one) if one.isdecimal() else -1 for one in numbers))
        keyed.append((key, row))
    return [row for _, row in sorted(keyed, key=lambda pair: pair[0])]


def output_of(row: Row) -> str:
    """The name of a row's output, without the quote that keeps it from being a formula."""
    cell = row.get("output", "")
    return cell[1:] if as_text(cell[1:]) == cell else cell


def _is_output(name: str) -> bool:
    return split_name(Path(name))[1] in WRITTEN


def _is_measured(row: Row) -> bool:
    return row.get("pixels", "").isdecimal() and "poor_fit" in row


def _varies(rows: list[Row], column: str) -> bool:
    """Whether a class has rows with different values, which a user's own "slice" would not give."""
    pairs = {(row["id"], row[column]) for row in rows if column in row}
    return len(pairs) > len(dict(pairs))


def _clear(row: Row, columns: Iterable[Column]) -> None:
    for name in columns:
        row.pop(name, None)

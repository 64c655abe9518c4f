"""`ResultsTable`: a CSV that runs add measured rows to, and that the user adds cells to.

A measured row names the output file that it was written with. That file's record lists the row's
columns and the digest of its image, so every other cell is the user's. When the row is replaced,
the user's cells move to the new row about the same image and the same class or object. If there is
none, they stay in a row without measurements (an orphan) until there is one again.

A plate can have millions of objects, so the file is streamed, and new rows wait compressed.
"""

import csv
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from ..analysis.steps.base import TableLayout
from ..data.atomic import OutputExistsError, in_use, set_aside
from ..data.locking import locked
from ..io.formats import split_name
from ..io.naming import printable_name
from ..io.writing.api import WRITTEN
from ..measurement.tables import escape_formula
from . import csv_rows
from .csv_rows import Column, Row
from .matching import BOX, match_rows

IMAGE_DIGEST = "image_digest"
"""The column that says which image a row without numbers is about."""


class Provenance(NamedTuple):
    """What an output's record says of its rows.

    Attributes
    ----------
    content : str or None
        The digest of their image.
    columns : sequence of str
        The headings that they were written with.
    checksum : int or None
        The sum of their `row_checksum` over those columns.
    """

    content: str | None = None
    columns: Sequence[str] = ()
    checksum: int | None = None

    @classmethod
    def of(cls, table: pd.DataFrame, content: str) -> "Provenance":
        columns, rows = csv_rows.parse_csv(csv_rows.as_csv(table))
        return cls(content, columns, sum(csv_rows.row_checksum(row, columns) for row in rows))


@dataclass
class _NewRows:
    """One output's rows as compressed CSV, with their headings and their image's digest."""

    text: bytes
    columns: list[str]
    content: str

    def rows(self) -> list[Row]:
        return list(csv_rows.parse_csv(zlib.decompress(self.text).decode())[1])


@dataclass
class _Note:
    """The user's cells in one old row.

    Attributes
    ----------
    position : int
        The row's index in the old file.
    cells : Row
    subject : Row
        The cells that identify the row's image, and its class or object.
    successor : str or None
        The output whose rows replace this row's.
    """

    position: int
    cells: Row
    subject: Row
    successor: str | None


@dataclass
class ResultsTable:
    """A CSV at `path`. Call `put` and `drop` for single outputs, and then `save`.

    The rows of other outputs stay, for as long as those exist beside the file.
    """

    path: Path
    layout: TableLayout
    _new: dict[str, _NewRows] = field(default_factory=dict)
    _old: dict[str, tuple[Provenance, str | None]] = field(default_factory=dict)
    """For each output whose rows go, their provenance and the output that replaces it."""

    def check(self, overwrite: bool) -> None:
        """Refuse, before any work, a file that rows cannot be added to."""
        if self._columns() is None and not overwrite:
            raise OutputExistsError(
                f"{self.path} exists, and is no table of ours with commas and in UTF-8. Save it "
                "so, move it, or pass --overwrite to set it aside."
            )
        try:
            if self.path.exists():
                self.path.open("rb+").close()
        except PermissionError:
            raise in_use(self.path) from None

    def intact(self, expected: Mapping[str, Provenance]) -> set[str]:
        """The names, among `expected`, of the outputs whose rows still have their checksum."""
        sums = Counter[str]()
        for row in self._rows(self._columns() or []):
            if self.layout.marker in row and (name := self._output_of(row)) in expected:
                sums[name] += csv_rows.row_checksum(row, expected[name].columns)
        return {name for name, known in expected.items() if sums[name] == known.checksum}

    def put(
        self,
        file: str,
        output: str,
        table: pd.DataFrame,
        content: str,
        replaced: Mapping[str, Provenance],
    ) -> None:
        """Queue an image's new rows, to be written by `save`.

        Parameters
        ----------
        file, output : str
            The cells that name the image and its output file.
        table : DataFrame
        content : str
            The image's digest.
        replaced : mapping of str to Provenance
            The earlier outputs whose rows these replace, in addition to those of `output`.
        """
        names = pd.DataFrame({"file": file, self.layout.output_column: output}, index=table.index)
        text = csv_rows.as_csv(pd.concat([names, table], axis=1))
        compressed = zlib.compress(text.encode(errors="replace"), 1)
        self._new[output] = _NewRows(compressed, csv_rows.parse_csv(text)[0], content)
        self._old |= {
            name: (old, output) for name, old in {output: Provenance(), **replaced}.items()
        }

    def drop(self, output: str, provenance: Provenance) -> None:
        """Queue the removal of an output's rows. The user's cells in them stay."""
        self._old[output] = (provenance, None)

    def save(self) -> Path | None:
        """Merge the queued changes into the file as it is now, under a lock.

        A file that rows cannot be added to is renamed first, and its new path is returned.
        """
        if not self._new and not self._columns():
            return None
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with locked(self.path):
            columns = self._columns()
            aside = set_aside(self.path) if columns is None else None
            self._merge(columns or [])
        self._new, self._old = {}, {}
        return aside

    def _merge(self, columns: list[Column]) -> None:
        notes, replaced, emptied = self._scan_old_rows(columns)
        if not (self._new or replaced):
            return
        adopted, orphans = self._match_notes(notes)
        header = [name for name in columns if name not in emptied]
        for block in self._new.values():
            _add_columns(header, block.columns)
        moved = (note.cells for by_index in adopted.values() for note in by_index.values())
        for row in (*orphans.values(), *moved):
            header += [name for name in row if name not in header]
        for output, by_index in adopted.items():
            replaced |= {note.position: output for note in by_index.values()}
        csv_rows.write_rows(self.path, header, self._merged(columns, replaced, adopted, orphans))

    def _scan_old_rows(
        self, columns: list[Column]
    ) -> tuple[list[_Note], dict[int, str], set[Column]]:
        """Read the old rows.

        Returns
        -------
        notes : list of _Note
        replaced : dict of int to str
            The position of each row that goes, with the output that takes its place, or "".
        emptied : set
            The columns that only those rows fill.
        """
        present = {printable_name(path.name) for path in self.path.parent.iterdir()}
        our_columns, is_output = cache(self._our_columns), cache(_is_output)
        notes, replaced, seen = [], {}, set[tuple]()
        removed_columns = set[Column]([IMAGE_DIGEST])
        kept_columns = set[Column](["file", self.layout.output_column, self.layout.marker])
        for position, row in enumerate(self._rows(columns)):
            output, measured = self._output_of(row), self.layout.marker in row
            old, successor = self._old.get(output, (Provenance(), None))
            current = measured and output in present and output not in self._old
            if current or not is_output(output):
                kept_columns.update(row)
                continue
            generated = our_columns(output)
            if not measured:  # Its numbers went in an earlier run, or the user typed it.
                cells = {
                    name: row[name] for name in row if not self._identifies_row(name, generated)
                }
                kept_columns.update(row.keys() - {IMAGE_DIGEST})
            elif self._is_copy(row, output, generated, seen):
                kept_columns.update(row)
                continue
            else:
                cells = {name: row[name] for name in row.keys() - generated}
                if old.checksum is not None:  # The user may have had one of the new headings first.
                    added = (row.keys() & generated).difference(old.columns)
                    cells |= {n: row[n] for n in added if not self._identifies_row(n, generated)}
                replaced[position] = successor or ""
                removed_columns.update(row)
            if cells:
                subject = {
                    name: cell
                    for name, cell in row.items()
                    if self._identifies_row(name, generated)
                }
                kept_columns.update(cells, subject.keys() - {IMAGE_DIGEST})
                subject |= {IMAGE_DIGEST: old.content} if measured and old.content else {}
                notes.append(_Note(position, cells, subject, successor))
        return notes, replaced, removed_columns - kept_columns

    def _our_columns(self, output: str) -> set[str]:
        """The headings under which an output's old rows hold nothing of the user's."""
        old, successor = self._old.get(output, (Provenance(), None))
        lists = [old.columns, self._new[successor].columns if successor else ()]
        if old.checksum is None:  # Its record is gone, so every heading that we know counts.
            lists += [block.columns for block in self._new.values()]
            lists += [other.columns for other, _ in self._old.values()]
        return {"file", self.layout.output_column, IMAGE_DIGEST}.union(*lists)

    def _is_copy(self, row: Row, output: str, generated: set[str], seen: set[tuple]) -> bool:
        """Whether the user has copied an earlier row, and perhaps given it another file or ID."""
        if self.layout.by_overlap:
            return False
        cells = (output, *(row.get(name) for name in sorted(generated - {"file", "id"})))
        repeated = cells in seen
        seen.add(cells)
        return repeated

    def _identifies_row(self, column: Column, generated: set[str]) -> bool:
        """Whether a column says what a row is about, and holds no measurement."""
        names = ("file", self.layout.output_column, IMAGE_DIGEST, "name", *self.layout.keys, *BOX)
        return column in generated and (column in names or str(column).startswith("centre_"))

    def _match_notes(
        self, notes: list[_Note]
    ) -> tuple[dict[str, dict[int, _Note]], dict[int, Row]]:
        """Find the new row for each note.

        Returns
        -------
        adopted : dict of str to dict of int to _Note
            For each output, the notes by the index of their new row.
        orphans : dict of int to Row
            The rows that keep the other notes, by their old position.
        """
        arrived = {
            block.content: output
            for output, block in self._new.items()
            if self._old[output][0].content != block.content
        }
        claims = defaultdict(list)
        for note in notes:
            content = note.subject.get(IMAGE_DIGEST)
            same = note.successor and content in (None, self._new[note.successor].content)
            if successor := note.successor if same else arrived.get(content or ""):
                claims[successor].append(note)
        adopted: dict[str, dict[int, _Note]] = {}
        for output, claimed in claims.items():
            block = self._new[output]
            rows = block.rows()
            pairs = match_rows([note.subject for note in claimed], rows, self.layout)
            adopted[output] = {
                index: _without_clashes(claimed[old], rows[index], block.columns)
                for old, index in pairs.items()
            }
        placed = {note.position for by_index in adopted.values() for note in by_index.values()}
        rest = (note for note in notes if note.position not in placed)
        return adopted, {note.position: note.subject | note.cells for note in rest}

    def _merged(
        self,
        columns: list[Column],
        replaced: Mapping[int, str],
        adopted: Mapping[str, Mapping[int, _Note]],
        orphans: Mapping[int, Row],
    ) -> Iterator[Row]:
        """Yield the new file's rows. New rows replace their old ones, or else sort by output."""
        waiting = dict(self._new)
        unplaced = sorted(waiting.keys() - set(replaced.values()), reverse=True)

        def block(output: str) -> Iterator[Row]:
            notes = adopted.get(output, {})
            for index, row in enumerate(waiting.pop(output).rows()):
                yield notes[index].cells | row if index in notes else row

        for position, row in enumerate(self._rows(columns)):
            output = self._output_of(row)
            while unplaced and _is_output(output) and unplaced[-1] < output:
                yield from block(unplaced.pop())
            if replaced.get(position) in waiting:
                yield from block(replaced[position])
            if position in orphans or position not in replaced:
                yield orphans.get(position, row)
        for output in reversed(unplaced):
            yield from block(output)

    def _columns(self) -> list[Column] | None:
        """The file's columns, or None if it is not a table that rows can be added to."""
        try:
            columns = csv_rows.read_columns(self.path)
        except (UnicodeDecodeError, csv.Error):
            return None
        return columns if not columns or {"file", self.layout.output_column} <= {*columns} else None

    def _rows(self, columns: list[Column]) -> Iterator[Row]:
        return csv_rows.read_rows(self.path, columns) if columns else iter(())

    def _output_of(self, row: Row) -> str:
        """The name of a row's output, without the quote that keeps it from being a formula."""
        cell = row.get(self.layout.output_column, "")
        return cell[1:] if escape_formula(cell[1:]) == cell else cell


def _without_clashes(note: _Note, row: Row, columns: Sequence[str]) -> _Note:
    """A note whose cells under the new `row`'s `columns` have moved to "<heading>_user".

    A cell that the new row repeats is dropped.
    """
    cells = {name: cell for name, cell in note.cells.items() if name not in columns}
    for name in columns:
        if name in note.cells and note.cells[name] != row.get(name):
            heading = name
            while heading in columns or heading in cells:
                heading += "_user"
            cells[heading] = note.cells[name]
    return replace(note, cells=cells)


def _is_output(name: str) -> bool:
    """Whether a cell has the ending of a file that a run writes."""
    return name.endswith(".html") or split_name(Path(name))[1] in WRITTEN


def _add_columns(columns: list[Column], new: Sequence[str]) -> None:
    """Put each new column that is missing after the one that it follows."""
    position = 0
    for column in new:
        if column not in columns:
            columns.insert(position, column)
        position = columns.index(column) + 1

"""The one CSV of classes of a batch or a project, with whatever the user has added to it."""

import csv
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path

import pandas as pd

from ..data.atomic import OutputExistsError
from ..io.naming import legible
from ..measurement.tables import ENCODING
from .locking import locked
from .merging import Cells, merged, set_aside


@dataclass
class ClassSheet:
    """Rows by output. Those of other runs into the same folder stay while their outputs do."""

    path: Path
    _: KW_ONLY
    tables: dict[str, Cells] = field(default_factory=dict)
    successors: dict[str, str] = field(default_factory=dict)
    """For an input's other outputs, such as those in another format, the one that was measured."""
    own: dict[str, list[str]] = field(default_factory=dict)
    """By output, any more columns that its earlier rows were written with."""

    def check(self) -> None:
        if self._earlier() is None:
            raise OutputExistsError(
                f"{self.path} exists, and is no table of ours with commas and in UTF-8. Save it "
                "so, move it, or pass --overwrite to set it aside."
            )

    def put(self, path: Path, output: Path, table: pd.DataFrame) -> None:
        """Take an input's rows, in place of any that its output has."""
        name = legible(output.name)
        named = pd.DataFrame({"file": legible(str(path)), "output": name}, index=table.index)
        self.tables[name] = Cells.of(pd.concat([named, table], axis=1))

    def save(self, say: Callable[[str], object]) -> None:
        if not self.tables:
            return
        with locked(self.path):
            earlier = self._earlier()
            if earlier is None:
                say(f"Set aside {self.path} as {set_aside(self.path)}")
                earlier = _blank()
            present = {legible(path.name) for path in self.path.parent.iterdir()}
            cells = merged(earlier, self.tables, self.successors, present.__contains__, self.own)
            cells.write(self.path)
        say(f"Measurements -> {self.path}")

    def _earlier(self) -> Cells | None:
        """What the file holds, or None if it is not one that rows can be added to."""
        try:
            with self.path.open(encoding=ENCODING, newline="") as file:
                cells = Cells.parsed(file)
        except FileNotFoundError:
            return _blank()
        except (UnicodeDecodeError, csv.Error):
            return None
        if not cells.columns:
            return _blank()
        return cells if {"file", "output"} <= set(cells.columns) else None


def _blank() -> Cells:
    return Cells(["file", "output"], [])

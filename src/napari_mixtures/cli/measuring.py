"""The one CSV of a batch, measured from the labels as they were written."""

from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from ..data.atomic import refuse_existing, staged
from ..data.progress import Progress
from ..data.scan import arrange
from ..io import read
from ..io.formats import split_name
from ..io.records import read_record
from ..measurement.classes import measure
from ..measurement.tables import write_csv
from .inputs import Request

TEXT = dict.fromkeys(["file", "output", "name"], "string")


@dataclass
class Sheet:
    """Rows by output. Those of other runs into the same folder stay while their outputs do."""

    path: Path
    request: Request
    per_slice: bool
    intensities: bool
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    poor: list[str] = field(default_factory=list)
    """The inputs that their model fits poorly, each with its misfit."""

    def check(self) -> None:
        if not self._is_ours():
            refuse_existing(self.path)

    def add(self, path: Path, output: Path, progress: Progress) -> None:
        self.tables[output.name] = pd.DataFrame()  # earlier rows are stale, even if this fails
        record = read_record(output)
        written = read(output, item="labels" if record["map"] == "image" else None)
        # The input has the geometry that no format holds in full, such as any unit.
        scan = self.request.open(path)[0]
        labels = arrange(written.data, written.axes, scan.label_axes)
        table = measure(
            scan.with_labels(labels),
            scan if self.intensities else None,
            names={one["id"]: one["name"] for one in record["model"]["model"]["classes"]},
            per_slice=self.per_slice and "z" in scan.axes,
            progress=progress,
        )
        fit = {name: record["settings"][name] for name in ("misfit", "poor_fit")}
        table = table.assign(**fit)
        if fit["poor_fit"]:
            self.poor.append(f"{path} ({fit['misfit']:g})")
        table.insert(0, "output", output.name)
        table.insert(0, "file", str(path))
        self.tables[output.name] = table

    def save(self) -> bool:
        """Whether there was anything to save."""
        if not self.tables:
            return False
        tables = [table for table in (*self._earlier(), *self.tables.values()) if len(table)]
        tables.sort(key=lambda table: table["output"].iloc[0].removeprefix("'"))
        with staged(self.path, overwrite=True) as stand_in:
            write_csv(joined(tables), stand_in)
        return True

    def _earlier(self) -> list[pd.DataFrame]:
        if not self._is_ours():
            return []
        table = pd.read_csv(
            self.path,
            dtype=TEXT,
            keep_default_na=False,
            na_values=[""],
            encoding="utf-8-sig",
        )
        kept = []
        for written, rows in table.groupby("output", sort=False):
            names = {str(written), str(written).removeprefix("'")}  # see write_csv
            if not names & set(self.tables) and any((self.path.parent / n).exists() for n in names):
                kept.append(rows.dropna(axis="columns", how="all"))
        return kept

    def _is_ours(self) -> bool:
        if not self.path.is_file():
            return False
        with self.path.open(encoding="utf-8-sig", errors="replace") as file:
            return file.readline(100).startswith("file,output,")


def sheet_path(output: Path, one_file: bool) -> Path:
    if one_file:
        return output.with_name(f"{split_name(output)[0]}_measurements.csv")
    return output / "measurements.csv"


def joined(tables: list[pd.DataFrame]) -> pd.DataFrame:
    """Tables one under another. Whole numbers stay so where some table lacks their column."""
    if not tables:
        return pd.DataFrame(columns=["file", "output"])
    table = pd.concat(tables, ignore_index=True)
    places = [name for name in ("frame", "time_s", "slice") if name in table]
    counts = [name for name in ("frame", "slice", "region") if name in table]
    first = [name for name in ("file", "output") if name in table] + places
    return table.astype(dict.fromkeys(counts, "Int64"))[first + list(table.columns.drop(first))]

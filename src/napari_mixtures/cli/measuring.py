"""The one CSV of a batch, measured from the labels as they were written."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from ..batch.class_sheet import ClassSheet
from ..batch.merging import Cells
from ..data.progress import Progress
from ..data.scan import arrange
from ..io import read
from ..io.formats import split_name
from ..io.records import read_record
from ..measurement.classes import measure
from ..measurement.sizes import in_pixels
from ..objects.tally import Tally
from .findings import with_findings
from .inputs import Request
from .terminal import legible


@dataclass
class Sheet(ClassSheet):
    """The rows of a batch that segments."""

    request: Request
    per_slice: bool
    intensities: bool
    poor: list[str] = field(default_factory=list)
    """The inputs that their model fits poorly, each with its misfit."""
    unsure: list[str] = field(default_factory=list)
    """The inputs whose classes are in doubt."""

    def add(
        self,
        path: Path,
        output: Path,
        others: Sequence[Path],
        progress: Progress,
        tally: Tally | None = None,
    ) -> None:
        """Measure an input's output, in place of that input's `others`. `tally` has its objects."""
        name = legible(output.name)
        self.tables[name] = Cells([], [])  # earlier rows are stale, even if this fails
        record = read_record(output)
        written = read(output, item="labels" if record["map"] == "image" else None)
        # The input has the geometry that no format holds in full, such as any unit.
        scan = self.request.scan(path)
        if not scan.unit and "spacing" not in self.request.reading:
            scan = in_pixels(scan)  # Steps without a unit mean something else in each file.
        labels = arrange(written.data, written.axes, scan.label_axes)
        table = measure(
            labels if self.intensities else scan.with_labels(labels),
            scan if self.intensities else None,
            names={one["id"]: one["name"] for one in record["model"]["model"]["classes"]},
            per_slice=self.per_slice and "z" in scan.axes,
            progress=progress,
        )
        if tally and "slice" not in table:
            table = tally.added_to(table)
        fit, table = record["settings"], with_findings(table, record)
        if fit.get("unsure"):
            self.unsure.append(str(path))
        if fit["poor_fit"]:
            self.poor.append(f"{path} ({fit['misfit']:g})")
        self.put(path, output, table)
        self.successors |= {legible(other.name): name for other in others}


def sheet_path(output: Path, one_file: bool) -> Path:
    if one_file:
        return output.with_name(f"{split_name(output)[0]}_measurements.csv")
    return output / "measurements.csv"


def joined(tables: list[pd.DataFrame]) -> pd.DataFrame:
    """Tables of scores one under another, with the file first. Whole numbers stay so."""
    table = pd.concat(tables, ignore_index=True)
    first = [name for name in ("file", "frame") if name in table]
    counts = [name for name in ("frame", "slice", "region") if name in table]
    return table.astype(dict.fromkeys(counts, "Int64"))[first + list(table.columns.drop(first))]

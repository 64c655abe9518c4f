"""What the `vessel` command does: a report for each pullback, and one table of all the lesions."""

import csv
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..batch.locking import locked
from ..batch.merging import Cells, Row
from ..data.atomic import OutputExistsError, refuse_existing, staged
from ..data.progress import Progress
from ..data.scan import Scan
from ..data.units import METRES
from ..io.formats import split_name
from ..measurement.tables import ENCODING, as_text
from ..reports.vessel import report_files, writers
from ..ultrasound.rf.arrays import require_positive
from ..ultrasound.vessel import gating
from ..ultrasound.vessel.api import trace_vessel
from ..ultrasound.vessel.contours import load_contours
from ..ultrasound.vessel.result import Vessel
from .batch import Batch, Planned, is_one_file
from .inputs import Request, beside
from .terminal import Terminal, legible

SHEET = "lesions.csv"
UNIT = re.compile(f"_({'|'.join(METRES)})[23]?$")
"""The end of a heading that has a unit of length."""


@dataclass(frozen=True)
class PullbackRequest(Request):
    """With `contours`, the pattern of the files that hold what was drawn on each input."""

    contours: str | None = None

    def files(self, path: Path) -> list[Path]:
        return super().files(path) + self._drawn(path)

    def open(self, path: Path) -> tuple[Scan, dict[str, Any]]:
        scan, companions = super().open(path)
        drawn = self._drawn(path)
        return scan, companions | {"contours": load_contours(drawn[0]) if drawn else None}

    def _drawn(self, path: Path) -> list[Path]:
        """Of many pullbacks, only some need have been corrected."""
        if self.contours is None:
            return []
        file = beside(self.contours, path)
        return [file] if file.exists() or "{name}" not in self.contours else []


def vessel(
    terminal: Terminal,
    inputs: list[Path],
    output: Path,
    overwrite: bool,
    gate: bool,
    contours: str | None = None,
    file_format: str | None = None,
    **options: Any,
) -> None:
    if is_one_file(output):
        raise ValueError(f"{output} must be a folder, since each pullback gives several files.")
    typed = Request.of(options)
    require_positive(**typed.keywords)
    request = PullbackRequest(typed.reading, typed.companions, typed.keywords, contours=contours)
    job = _Job(terminal, request, gate, overwrite)
    recorded = {**request.keywords, "gate": gate, "given": list(request.companions)}
    writing = {"with_image": False}
    batch = Batch("vessel", request, job.make, ["labels"], writing, recorded, overwrite)
    planned = batch.plan(terminal, inputs, output, file_format)
    _sheet(output / SHEET)  # One that cannot be added to is refused before any work.
    if contours and not any(beside(contours, path).exists() for path in planned):
        raise ValueError(f"contours={contours!r} names no file, for any input.")
    try:
        for path, own in planned.items():
            job.files = report_files(own.output.with_name(f"{split_name(own.output)[0]}.html"))
            batch.run(terminal, {path: own}, job.finish)
    finally:
        if job.rows:
            _merge(output / SHEET, job.rows)
            terminal.say(f"Lesions -> {output / SHEET}. For research use only.")


@dataclass
class _Job:
    """`files` are those of the report on the input whose turn it is.

    They are written before the labels, whose record is what marks an input as finished.
    """

    terminal: Terminal
    request: Request
    gate: bool
    overwrite: bool
    files: Sequence[Path] = ()
    rows: list[Row] = field(default_factory=list)

    def make(self, scan: Scan, companions: dict[str, Any], progress: Progress) -> Any:
        return self._report(scan, companions, self.files)

    def finish(self, path: Path, planned: Planned, made: Any, progress: Progress) -> None:
        if missing := [file for file in self.files if not file.exists()]:
            self._report(*self.request.open(path), missing)
        names = {"file": legible(str(path)), "report": legible(self.files[0].name)}
        row: Row = {name: str(as_text(one)) for name, one in names.items()}
        lesion = _read(self.files[2])
        self.rows.append(row | {name: lesion.rows[0].get(name, "") for name in lesion.columns})

    def _report(self, scan: Scan, companions: dict[str, Any], wanted: Sequence[Path]) -> Vessel:
        for file in () if self.overwrite else wanted:
            refuse_existing(file)
        keywords = self.request.keywords
        with self.terminal.bar("Tracing") as done:
            frames = gating.gate(scan, frame_rate=keywords.get("frame_rate")) if self.gate else None
            traced = trace_vessel(scan, **companions, **keywords, progress=done)
        report = traced.report(frames=frames)
        with staged(self.files[0], self.overwrite) as stand_in:
            for file, write in zip(self.files, writers(report), strict=True):
                if file in wanted:
                    write(stand_in.with_name(file.name))
        for warning in report.warnings:
            self.terminal.say(f"{scan.name}: {warning}")
        return traced


def _merge(path: Path, rows: Sequence[Row]) -> None:
    """Put each report's row in place of its earlier one. The user's own cells and rows stay."""
    with locked(path):
        sheet = _sheet(path)
        earlier = {row.get("report"): row for row in reversed(sheet.rows)}
        for row in rows:
            if (own := earlier.get(row["report"])) is None:
                sheet.rows.append(own := {})
            # A figure that was in another unit before is stale.
            figures = {UNIT.sub("", str(name)) for name in row}
            own |= {name: "" for name in own if UNIT.sub("", str(name)) in figures} | row
            sheet.columns += [name for name in row if name not in sheet.columns]
        sheet.write(path)


def _sheet(path: Path) -> Cells:
    with suppress(UnicodeDecodeError, csv.Error):
        sheet = _read(path) if path.exists() else Cells([], [])
        if not sheet.columns or {"file", "report"} <= set(sheet.columns):
            return sheet
    raise OutputExistsError(f"{path} is not this command's table. Move it, or use another folder.")


def _read(path: Path) -> Cells:
    with path.open(encoding=ENCODING, newline="") as file:
        return Cells.parsed(file)

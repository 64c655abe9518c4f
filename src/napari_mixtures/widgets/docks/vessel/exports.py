"""The Vessel dock's files: where each goes, and what writes it."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from ....data.progress import Progress
from ....io.writing.api import write
from ....measurement.tables import write_csv
from ....reports.vessel import report_files, write_report
from ..base import CSV_FILES, Dock
from .study import Study

CONTOUR_FILES = "Mixtures contours (*.json)"


class Export(NamedTuple):
    """`write` runs in the background. It may replace what the file dialog has asked about."""

    files: list[Path]
    write: Callable[[Study, Progress], object]


def contours(dock: Dock, name: str) -> Export | None:
    path = dock.ask_path("Save what is drawn and marked", CONTOUR_FILES, f"{name}.contours.json")
    if path is None:
        return None
    return Export([path], lambda study, _: study.vessel.drawn.save(path, overwrite=True))


def points(dock: Dock, name: str) -> Export | None:
    path = dock.ask_path("Export the borders' points", CSV_FILES, f"{name}_borders.csv")
    if path is None:
        return None
    return Export([path], lambda study, _: write_csv(study.vessel.points, path))


def labels(dock: Dock, name: str) -> Export | None:
    kinds = "Labels (*.tif *.zarr *.nii *.nii.gz)"
    if (path := dock.ask_path("Export the labels", kinds, f"{name}_vessel.ome.tif")) is None:
        return None

    def save(study: Study, progress: Progress) -> None:
        write(study.vessel, path, with_image=False, overwrite=True, progress=progress)

    return Export([path], save)


def report(dock: Dock, name: str, degrees: float) -> Export | None:
    if (asked := dock.ask_path("Save the report", "Page (*.html)", f"{name}_vessel.html")) is None:
        return None
    path = asked if asked.suffix.lower() in (".html", ".htm") else Path(f"{asked}.html")
    # A page's tables are replaced with it, and never without it.
    overwrite = path == asked and path.exists()

    def save(study: Study, progress: Progress) -> None:
        write_report(study.report, path, degrees=degrees, overwrite=overwrite)

    return Export(report_files(path), save)

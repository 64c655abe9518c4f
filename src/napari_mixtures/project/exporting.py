"""A run's results in a folder, as `napari-mixtures segment` leaves them, and its report."""

import re
import shutil
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from ..batch.class_sheet import ClassSheet
from ..batch.merging import Cells
from ..batch.object_sheet import MEASURED, ObjectSheet
from ..data.atomic import OutputExistsError, staged
from ..data.progress import Progress, part
from ..engine.tiles import Named
from ..io import read
from ..io.formats import split_name
from ..io.naming import legible
from ..io.records import own_record
from ..io.writing.api import check_output, write_maps
from ..io.writing.maps import Map, record_of
from ..io.writing.replacing import users_things
from .durable import digest_of, saving
from .entry import Entry
from .folder import Folder
from .held_out import evaluate
from .image_tables import objects_of, summary_of, table_of
from .label_store import content_of, labels_scan
from .project_report import Report
from .whole_run import Listener, Run, run

SEGMENTED, OBJECTS = "_segmented", "_objects"
RESERVED = re.compile(
    "file|output|slice|name|share|objects|density(_per_.+)?|misfit|poor_fit|unsure"
)
"""A column of the user's with one of these headings, or another of ours, starts with "image_"."""
NO_FINDINGS = {"misfit": None, "poor_fit": False, "unsure": ""}
"""Those of accepted labels, which no longer depend on a model."""


@dataclass(frozen=True)
class Exported:
    """What `Project.export` wrote.

    Attributes
    ----------
    measurements, report : Path
    objects : Path or None
    failed : dict of str to str
        The images that are not in them, each with the reason.
    """

    measurements: Path
    objects: Path | None
    report: Path
    failed: dict[str, str]


@dataclass
class Export:
    """`say` hears of each file of tables, and `listener` of each image."""

    folder: Folder
    output: Path
    overwrite: bool = False
    say: Callable[[str], object] = lambda line: None
    listener: Listener | None = None
    _mark: dict[str, str] = field(init=False)

    def __post_init__(self) -> None:
        self._mark = {"command": "run", "project": self.folder.manifest.id}
        inner = (self.folder.path / name for name in ("images", "cache"))
        if any(map(self.output.resolve().is_relative_to, inner)):
            raise ValueError(f"{self.output} is a part of the project. Choose another folder.")
        if self.output.is_file() or split_name(self.output)[1]:
            raise ValueError(f"{self.output} must be a folder.")

    def __call__(
        self, objects: Mapping[str, Any] | None, held_out: bool, progress: Progress
    ) -> Exported:
        """Run, and write. `objects` stand in for the project's."""
        page = self.output / "report.html"
        objects = self.folder.manifest.objects if objects is None else objects
        own: dict[str, list[str]] = {}
        classes = ClassSheet(self.output / "measurements.csv", own=own)
        counted = ObjectSheet(self.output / "objects.csv", own=own)
        if not self.overwrite:
            classes.check()
            if page.exists() and self._mark["project"].encode() not in page.read_bytes():
                raise _in_the_way(page, "is no report of this project")
        if objects is not None:
            counted.open(self.overwrite)
        made = run(self.folder, part(progress, 0, 0.65), objects, self.listener)
        report = Report(self.folder, made)
        if held_out:
            report.judge(lambda: evaluate(self.folder, part(progress, 0.65, 0.85)))
        wanted = self._planned(made)
        with saving(self.output):
            for done, (path, (entry, key)) in enumerate(wanted.items()):
                progress(0.85 + 0.14 * done / len(wanted))
                own[path.name] = (self._notes(path) or {}).get("columns", [])
                self._write_labels(path, entry, key)
            for entry in made.finished:
                self._add_rows(entry, classes, counted, report)
            self._clear_stale(set(wanted), classes, counted)
            classes.save(self.say)
            counted.save(self.say)
            with staged(page, overwrite=True) as stand_in:
                stand_in.write_bytes(report.page().encode(errors="replace"))
        self.say(f"Report -> {page}")
        progress(1)
        return Exported(classes.path, None if objects is None else counted.path, page, made.failed)

    def _planned(self, made: Run) -> dict[Path, tuple[Entry, str]]:
        """Each file of labels, with its image and key. None of them may cost the user anything."""
        images = {one.facts.file.places(one.root)[0] for one in self.folder.entries()}
        wanted = {}
        for entry in made.finished:
            key = digest_of(summary_of(entry)["key"], entry.facts.review, list(_cells(entry)))
            for suffix in (SEGMENTED, OBJECTS)[: 1 + (made.measures.objects is not None)]:
                wanted[path := self._path(entry, suffix)] = (entry, key)
                check_output(path, ["labels"], images & {path.resolve()}, overwrite=True)
                if self.overwrite or not path.exists():
                    continue
                if (notes := self._notes(path)) is None:
                    raise _in_the_way(path, "was not made by this project")
                if notes["key"] != key and _is_edited(path, notes):
                    raise _in_the_way(path, "has been edited since it was exported")
        return wanted

    def _write_labels(self, path: Path, entry: Entry, key: str) -> None:
        notes = self._notes(path)
        if notes and notes["key"] == key and not (self.overwrite and _is_edited(path, notes)):
            return
        numbered = path == self._path(entry, OBJECTS)
        labels = objects_of(entry) if numbered else entry.labels.load()
        assert labels is not None
        content = content_of(labels)
        classes = [] if numbered else self.folder.classes(content.ids)
        notes = {**self._mark, "key": key, "digest": content.digest}
        notes["review"] = entry.facts.review
        notes["columns"] = list(_cells(entry))
        one = Map("labels", labels_scan(labels, entry.scan()), classes)
        write_maps([one], path, record_of(None, notes), overwrite=True)

    def _add_rows(
        self, entry: Entry, classes: ClassSheet, counted: ObjectSheet, report: Report
    ) -> None:
        notes, file = entry.labels.notes, entry.path
        table = table_of(entry, "classes").assign(**notes.get("findings", NO_FINDINGS))
        objects = None if summary_of(entry)["objects"] is None else table_of(entry, "objects")
        cells = _cells(entry)
        classes.put(file, self._path(entry, SEGMENTED), _with_cells(cells, table))
        if objects is not None:
            counted.add(file, self._path(entry, OBJECTS), _with_cells(cells, objects))
        report.add(entry, table, objects)

    def _clear_stale(self, wanted: set[Path], classes: ClassSheet, counted: ObjectSheet) -> None:
        """Drop the rows and labels of images that are excluded, removed or have failed since."""
        for suffix in (SEGMENTED, OBJECTS):
            for path in set(self.output.glob(f"*{suffix}.*")) - wanted:
                if (notes := self._notes(path)) is None:
                    continue
                classes.own[path.name] = notes["columns"]
                if suffix == SEGMENTED:
                    classes.tables[path.name] = Cells([], [])
                else:
                    counted.drop(path)
                if _is_edited(path, notes) or (path.is_dir() and users_things(path, True)):
                    continue
                shutil.rmtree(path) if path.is_dir() else path.unlink()

    def _path(self, entry: Entry, suffix: str) -> Path:
        nifti = split_name(entry.facts.file.first_seen)[1] == "nifti"
        return self.output / f"{legible(entry.name)}{suffix}{'.nii.gz' if nifti else '.ome.zarr'}"

    def _notes(self, path: Path) -> dict[str, Any] | None:
        """What this project recorded in an output, or None if that is not its own."""
        notes = own_record(path).get("settings", {})
        return notes if self._mark.items() <= notes.items() else None


def _is_edited(path: Path, notes: Mapping[str, Any]) -> bool:
    with suppress(ValueError):
        scan = read(path)
        return content_of(Named(scan.data, scan.axes)).digest != notes["digest"]
    return True


def _cells(entry: Entry) -> dict[str, Any]:
    """What each of an image's rows starts with."""
    facts = entry.facts
    cells: dict[str, Any] = {"image": entry.name, "review": facts.review}
    for name, cell in facts.columns.items():
        while name in cells or RESERVED.fullmatch(name) or MEASURED.fullmatch(name):
            name = f"image_{name}"
        cells[name] = cell
    return cells


def _with_cells(cells: Mapping[str, Any], table: pd.DataFrame) -> pd.DataFrame:
    return pd.concat([pd.DataFrame(dict(cells), index=table.index), table], axis=1)


def _in_the_way(path: Path, reason: str) -> OutputExistsError:
    return OutputExistsError(f"{path} {reason}. Choose another folder, or pass overwrite=True.")

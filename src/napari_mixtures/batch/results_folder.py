"""A folder of results: each image's output files, and the CSV tables that they share.

Every output records a key, which is a digest of its image, annotations and settings. An image is
computed only if an output or its rows are missing, or the key differs. So a stopped run resumes.
"""

import shutil
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from ..analysis.steps.base import TableLayout
from ..data.atomic import OutputExistsError, refuse_existing, scratch, staged
from ..data.progress import Progress, part
from ..data.result import Layout, Result
from ..data.scan import Scan
from ..engine.tiles import NamedArray
from ..io import read
from ..io.label_chunks import summarise
from ..io.naming import printable_name
from ..io.records import read_record_or_empty
from ..io.writing.api import check_output, paths_of, write, write_maps
from ..io.writing.maps import Map, record_of
from ..io.writing.replacing import find_sidecars, user_additions
from .results_table import Provenance, ResultsTable

COMPUTING = 0.75
"""The share of an image's time that passes before its outputs are written."""


@dataclass(frozen=True)
class OutputFile:
    """One image file that is written for an input.

    Attributes
    ----------
    path : Path
    key : str
        A digest of everything that its pixels depend on.
    maps : sequence of str
        The names of the result's maps that it holds, the main one first.
    with_image : bool or None
        As in `write`.
    tables : sequence of TableLayout
        The tables whose rows name this output.
    sidecars : sequence of Path
        Other files, such as a report, that are written with it and hold no record.
    former : sequence of Path
        The same input's earlier outputs in other formats, whose rows this one takes over.
    """

    path: Path
    key: str
    maps: Sequence[str] = ("labels",)
    with_image: bool | None = False
    tables: Sequence[TableLayout] = ()
    sidecars: Sequence[Path] = ()
    former: Sequence[Path] = ()

    @property
    def row_name(self) -> str:
        """The file name by which rows refer to this output: its first sidecar's, or its own."""
        return printable_name((*self.sidecars, self.path)[0].name)


@dataclass(frozen=True, eq=False)
class Products:
    """What was computed for an input.

    Attributes
    ----------
    results : mapping of str to Result, Scan or Map
        What each output holds, under that output's key in `ImageJob.outputs`.
    tables : mapping of str to DataFrame
    sidecars : sequence of callable
        For each of the main output's sidecars, a function that writes it to a path.
    remarks : mapping
        JSON values to tell the user, such as a count or a doubt. The main output keeps them.
    """

    results: Mapping[str, Result | Scan | Map]
    tables: Mapping[str, pd.DataFrame] = field(default_factory=dict)
    sidecars: Sequence[Callable[[Path], object]] = ()
    remarks: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class ImageJob:
    """All that one input needs.

    Attributes
    ----------
    file : str
        The first cell of its rows.
    outputs : mapping of str to OutputFile
        The main one is first.
    rows_key : str
        A digest of whatever else its rows depend on.
    settings : mapping
        JSON values for the outputs' records. "content" is the image's digest, and "source" that of
        the image with its annotations.
    compute : callable
        Gives the `Products`, from a folder for temporary files and a `Progress`.
    inputs : sequence of Path
        Files that no output may replace.
    obsolete : sequence of Path
        Earlier outputs that derive from the main one, and go when it changes.
    """

    file: str
    outputs: Mapping[str, OutputFile]
    rows_key: str
    settings: Mapping[str, Any]
    compute: Callable[[Path, Progress], Products]
    inputs: Sequence[Path] = ()
    obsolete: Sequence[Path] = ()


class UpdateStatus(NamedTuple):
    """Whether anything was `computed` for an input, and the `remarks` of its `Products`."""

    computed: bool
    remarks: Mapping[str, Any]


@dataclass
class ResultsFolder:
    """Call `update` for each job, and `save` at the end even if the run was stopped.

    Attributes
    ----------
    tables : mapping of str to ResultsTable
    planned : sequence of OutputFile
        The outputs of all the jobs to come, so that each table is read only once.
    overwrite : bool
        Whether to replace files that were made otherwise, or were edited.
    owns : callable, optional
        For a project: whether it wrote the output with these recorded settings. Its own outputs
        are brought up to date unasked.
    """

    tables: Mapping[str, ResultsTable]
    planned: Sequence[OutputFile]
    overwrite: bool
    owns: Callable[[Mapping[str, Any]], bool] | None = None

    def outdated(self, job: ImageJob) -> list[str]:
        """The names in `job.outputs` of the outputs that are missing or out of date.

        Raises `OutputExistsError` if one of them exists and may not be replaced.
        """
        names = []
        for name, output in job.outputs.items():
            check_output(output.path, output.maps, job.inputs, overwrite=True)
            old = settings_of(output.path)
            current = (old.get("key"), old.get("rows_key")) == (output.key, job.rows_key)
            current &= all(path.exists() for path in paths_of(output.path, output.maps))
            if current and self.owns:
                current = self.owns(old) and not (self.overwrite and _is_edited(output.path))
            if not current:
                names.append(name)
                if not self.overwrite:
                    self._refuse_loss(job, output, old)
        return names

    def update(self, job: ImageJob, progress: Progress) -> UpdateStatus:
        """Bring one input's outputs and rows up to date."""
        outdated, main = self.outdated(job), next(iter(job.outputs.values()))
        before = settings_of(main.path)
        if not outdated and all(map(self._is_complete, job.outputs.values())):
            return UpdateStatus(False, before.get("remarks", {}))
        with scratch(main.path.parent) as workspace:
            products = job.compute(workspace, part(progress, 0, COMPUTING))
            if before.get("key") != main.key:
                for path in job.obsolete:
                    self.remove(path)
                for path in main.sidecars:
                    path.unlink(missing_ok=True)
            for done, (name, output) in enumerate(job.outputs.items()):
                replaced = {path: settings_of(path) for path in (*output.former, output.path)}
                if name in outdated:
                    share = part(progress, COMPUTING, 1)
                    share = part(share, done / len(job.outputs), (done + 1) / len(job.outputs))
                    _write(job, output, products.results[name], products, share)
                self._put_rows(job, output, products, replaced)
            for path, writer in zip(main.sidecars, products.sidecars, strict=True):
                if not path.exists():
                    with staged(path, overwrite=False) as stand_in:
                        writer(stand_in)
        return UpdateStatus(True, products.remarks)

    def remove(self, path: Path) -> None:
        """Take out an output's rows, and delete it unless the user has changed or added to it."""
        old = settings_of(path)
        for name, table in self.tables.items():
            table.drop(printable_name(path.name), _provenance(old, name))
        if _is_edited(path) or (path.is_dir() and user_additions(path, True)):
            return
        if path.is_dir():
            shutil.rmtree(path)
        else:
            for file in (*find_sidecars(path), path):
                file.unlink()

    def save(self) -> list[str]:
        """Write the tables. Returns a line for the user on each file."""
        lines = []
        used = {layout.name for output in self.planned for layout in output.tables}
        for name, table in self.tables.items():
            if aside := table.save():
                lines.append(f"Set aside {table.path} as {aside}")
            if name in used and table.path.exists():
                lines.append(f"{name.capitalize()} -> {table.path}")
        return lines

    def _refuse_loss(self, job: ImageJob, output: OutputFile, old: Mapping[str, Any]) -> None:
        """Raise `OutputExistsError` if replacing `output` needs `overwrite`.

        `old` holds the settings that are recorded in the existing file, if there is one.
        """
        remedy = "Pass overwrite=True to replace it, or choose another folder."
        if "command" not in old:
            for path in (*paths_of(output.path, output.maps), *output.sidecars):
                refuse_existing(path)
            return
        if self.owns and not self.owns(old):
            problem = "was not made by this project"
        elif self.owns or old.get("key") == output.key:
            problem = "has been edited since it was written" if _is_edited(output.path) else ""
        elif "key" not in old or read_record_or_empty(output.path)["version"] != version(
            "napari-mixtures"
        ):
            problem = "was made by another release"
        elif old.get("source") == job.settings["source"]:
            problem = "was made with other settings"
        else:
            problem = "was made from another input, or this one has changed"
        if problem:
            raise OutputExistsError(f"{output.path} {problem}. {remedy}")

    def _is_complete(self, output: OutputFile) -> bool:
        """Whether an output's sidecars exist, and the tables have its rows as they were written."""
        has_rows = (output.row_name in self._intact[layout.name] for layout in output.tables)
        return all(has_rows) and all(path.exists() for path in output.sidecars)

    @cached_property
    def _intact(self) -> dict[str, set[str]]:
        """For each table, the planned outputs whose rows it has."""
        expected: dict[str, dict[str, Provenance]] = {}
        for output in self.planned:
            old = settings_of(output.path) if output.tables else {}
            for layout in output.tables:
                expected.setdefault(layout.name, {})[output.row_name] = _provenance(
                    old, layout.name
                )
        return {name: self.tables[name].intact(known) for name, known in expected.items()}

    def _put_rows(
        self, job: ImageJob, output: OutputFile, products: Products, replaced: Mapping[Path, Any]
    ) -> None:
        """Hand an output's new rows to its tables. `replaced` has each old output's settings."""
        for layout in output.tables:
            known = {
                output.row_name if path == output.path else printable_name(path.name): _provenance(
                    old, layout.name
                )
                for path, old in replaced.items()
            }
            table, content = products.tables[layout.name], job.settings["content"]
            self.tables[layout.name].put(job.file, output.row_name, table, content, known)


def tables_in(folder: Path, layouts: Iterable[TableLayout], prefix: str = "") -> dict[str, Any]:
    """A `ResultsTable` for each layout, by its name. File names start with the `prefix`."""
    return {
        layout.name: ResultsTable(folder / f"{prefix}{layout.name}.csv", layout)
        for layout in layouts
    }


def settings_of(path: Path) -> dict[str, Any]:
    """The settings in an output's record, which are empty if it is missing or not ours."""
    return read_record_or_empty(path).get("settings", {})


def _provenance(settings: Mapping[str, Any], table: str) -> Provenance:
    """What an output's recorded settings say of its rows in the table of this name."""
    if table in settings.get("tables", {}):
        return Provenance(settings["content"], *settings["tables"][table])
    # Exports of project format 1 list only the headings that the project added.
    return Provenance(columns=settings.get("columns", ()))


def _write(
    job: ImageJob, output: OutputFile, result: Any, products: Products, progress: Progress
) -> None:
    """Write an output, with its keys and the digests of its labels and rows in its record."""
    settings = {**job.settings, "key": output.key, "rows_key": job.rows_key}
    settings["remarks"] = products.remarks
    settings["tables"] = {
        layout.name: Provenance.of(products.tables[layout.name], "")[1:] for layout in output.tables
    }
    if isinstance(result, Map):
        settings["digest"] = _digest(result.scan)
        write_maps([result], output.path, record_of(None, settings), True, progress)
        return
    if isinstance(result, Result) and result.MAPS[output.maps[0]] is Layout.LABELS:
        settings["digest"] = _digest(result.in_bulk().as_scan(output.maps[0]))
    write(
        result,
        output.path,
        maps=output.maps[1:],
        with_image=output.with_image,
        settings=settings,
        overwrite=True,
        progress=progress,
    )


def _digest(labels: Scan) -> str:
    return summarise(NamedArray(labels.data, labels.axes)).digest


def _is_edited(path: Path) -> bool:
    """Whether an output's labels differ from those that were written, or cannot be read."""
    record = read_record_or_empty(path)
    if (digest := record.get("settings", {}).get("digest")) is None:
        return False
    with suppress(ValueError):
        return _digest(read(path, item="labels" if record["map"] == "image" else None)) != digest
    return True

"""A project's results in a folder, as `napari-mixtures segment` leaves them, and its report."""

import hashlib
import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd

from ..analysis.steps import STEPS
from ..batch.results_folder import ImageJob, Products, ResultsFolder, settings_of, tables_in
from ..batch.runner import Attempt, reason
from ..batch.verbs import recipe_outputs
from ..data.atomic import OutputExistsError, saving, set_aside, staged
from ..data.progress import Progress, part
from ..io import ReadError
from ..io.formats import absolute, split_name
from ..io.label_chunks import labels_scan
from ..io.naming import display_paths, path_digest, printable_name
from ..io.writing.maps import Map
from ..measurement.tables import csv_bytes
from ..model.json_file import digest_of
from ..reports.options import ReportOptions
from ..reports.project import MOST_OVERLAYS, ExperimentReport
from .entry import Entry
from .evaluation import evaluate
from .file_reference import MissingImageError
from .folder import ProjectFolder
from .results import ProjectRun, StoredResult, run_project
from .review import most_doubtful_first

OUR_HEADINGS = re.compile(
    "file|output|image|review|id|name|class_id|frame|slice|time_s|distance_mm|pixels|share|objects"
    "|misfit|poor_fit|unsure|(length|area|volume|density|mean|std|centre)(_.+)?"
)
"""A user's column gets the prefix "image_" if it has such a heading, or one of a table's."""
SIGNATURE = re.compile(rb"<!-- napari-mixtures (\w+) (\w+) (\w+) (\w+) -->")
"""Ends a report: its project's ID, the two `_Owner.places`, and a digest of the rest."""
SUMMARY_MARK = re.compile(r"<!-- table (\w+) (\w+) -->")
"""In a report: the name and the digest of a table of its numbers that was written beside it."""


@dataclass(frozen=True)
class Exported:
    """What `Project.export` wrote.

    Attributes
    ----------
    measurements, report : Path
    objects : Path or None
    failed : dict of str to str
        The images that are not in them, each with the reason.
    replicates, conditions : Path
        The tables of the numbers that the report plots.
    """

    measurements: Path
    objects: Path | None
    report: Path
    failed: dict[str, str]
    replicates: Path
    conditions: Path


@dataclass(frozen=True)
class _Owner:
    """The identity that a project records in its outputs, to recognise them later.

    A copy of the project has the same `id`, but other `places`. Those are digests of the project's
    absolute path and of its path relative to the results. One must match, so the results can be
    moved alone or together with the project.
    """

    id: str
    places: tuple[str, str]

    @classmethod
    def of(cls, folder: ProjectFolder, output: Path) -> "_Owner":
        same_drive = folder.path.anchor == output.anchor
        relative = os.path.relpath(folder.path, output.resolve()) if same_drive else folder.path
        return cls(
            folder.manifest.id, (path_digest(folder.path), digest_of(Path(relative).parts)[:16])
        )

    @property
    def mark(self) -> dict[str, Any]:
        return {"command": "run", "project": self.id, "places": self.places}

    def owns(self, settings: Mapping[str, Any]) -> bool:
        places = settings.get("places", self.places)  # Format version 1 recorded none.
        return settings.get("project") == self.id and bool(set(places) & set(self.places))


def export(
    folder: ProjectFolder,
    output: Path,
    held_out: bool,
    overwrite: bool,
    progress: Progress,
    objects: Mapping[str, Any] | None = None,
    listener: Callable[[Attempt], object] = lambda attempt: None,
    say: Callable[[str], object] = lambda line: None,
) -> Exported:
    """Run a project and write its results. See `Project.export` and `run_project`.

    `held_out` adds the cross-validation to the report. `objects` and `listener` are as in
    `run_project`, and `say` is given a line on each table and on the report.
    """
    output = absolute(output)
    if any(output.resolve().is_relative_to(folder.path / inner) for inner in ("images", "cache")):
        raise ValueError(f"{output} is a part of the project. Choose another folder.")
    if output.is_file() or split_name(output)[1]:
        raise ValueError(f"{output} must be a folder.")
    owner, page = _Owner.of(folder, output), output / "report.html"
    tables = tables_in(output, filter(None, (step.layout for step in STEPS.values())))
    counts = objects is not None or folder.manifest.objects is not None
    for name, step in STEPS.items():
        used = step.required or name in folder.manifest.steps or (name == "objects" and counts)
        if used and step.layout:
            tables[step.layout.name].check(overwrite)
    if not overwrite:
        _check_page(page, owner)

    run, attempts = run_project(folder, part(progress, 0, 0.65), objects, listener)
    stored = {attempt.item: attempt.result[0] for attempt in attempts if attempt.error is None}
    files = {entry: entry.locate().path for entry in stored}
    cells = display_paths(list(files.values()), list(files.values()))
    images = {path.resolve() for path in files.values()}
    # Headings that differ only in case are one column.
    spellings = {name.casefold(): name for entry in stored for name in entry.metadata.columns}
    jobs = [_job(run, stored[e], output, cells[files[e]], owner, images, spellings) for e in stored]
    planned = [planned for job in jobs for planned in job.outputs.values()]
    results = ResultsFolder(tables, planned, overwrite, owner.owns)
    for job in jobs:
        results.outdated(job)  # Whatever is refused is refused before anything is written.
    text, numbers = _report(run, stored, held_out, part(progress, 0.65, 0.85))
    summaries = {output / f"{name}.csv": csv_bytes(table) for name, table in numbers.items()}
    stale = _check_summaries(page, summaries, overwrite)
    with saving(output):
        try:
            for done, job in enumerate(jobs):
                results.update(
                    job, part(progress, *(0.85 + 0.14 * n / len(jobs) for n in (done, done + 1)))
                )
            suffixes = filter(None, (step.suffix for step in STEPS.values()))
            found = {path for suffix in suffixes for path in output.glob(f"*{suffix}.*")}
            for path in found - {wanted.path for wanted in planned}:
                if owner.owns(
                    settings_of(path)
                ):  # Its image is excluded or removed, or has failed.
                    results.remove(path)
        finally:
            for line in results.save():
                say(line)
        for path in stale:
            path.unlink()
        for path, content in summaries.items():
            with staged(path, overwrite=True) as stand_in:
                stand_in.write_bytes(content)
            text += f"<!-- table {path.stem} {hashlib.sha256(content).hexdigest()} -->"
        _write_page(page, text, owner)
    say(f"Report -> {page}")
    progress(1)
    failed = {attempt.item.name: reason(attempt.error) for attempt in attempts if attempt.error}
    counted = tables["objects"].path if counts else None
    return Exported(tables["measurements"].path, counted, page, failed, *list(summaries)[:2])


def _job(
    run: ProjectRun,
    result: StoredResult,
    output: Path,
    file: str,
    owner: _Owner,
    images: set[Path],
    spellings: dict[str, str],
) -> ImageJob:
    """The job that copies an image's stored result to the folder `output`.

    `file` is the image's cell in the tables, `images` are the paths that no output may replace, and
    `spellings` maps each of the user's headings, case-folded, to the spelling to write.
    """
    entry, folder = result.entry, run.fit.folder
    metadata, classes = entry.metadata, folder.manifest.classes
    ending = ".nii.gz" if split_name(metadata.file.original)[1] == "nifti" else ".ome.zarr"
    outputs = {
        suffix: replace(
            planned,
            path=output / f"{printable_name(entry.name)}{suffix}{ending}",
            key=result.folder.name,
        )
        for suffix, planned in recipe_outputs(run.whole_recipe).items()
    }

    def compute(workspace: Path, progress: Progress) -> Products:
        scan, maps, tables = entry.scan(), {}, run.tables(result)
        for name, step in run.recipe.steps.items():
            if step.suffix and (labels := result.labels(name)) is not None:
                named = folder.classes(tables["measurements"]["id"]) if name == "classes" else []
                maps[step.suffix] = Map("labels", labels_scan(labels, scan), named)
        cells: dict[str, Any] = {"image": entry.name, "review": metadata.review}
        for heading, cell in metadata.columns.items():
            heading = spellings.get(heading.casefold(), heading)
            taken = {*cells, *(column for table in tables.values() for column in table)}
            while heading in taken or OUR_HEADINGS.fullmatch(heading):
                heading = f"image_{heading}"
            cells[heading] = cell
        for name, table in tables.items():
            tables[name] = pd.concat([pd.DataFrame(cells, index=table.index), table], axis=1)
        return Products(maps, tables)

    content = digest_of(entry.locate().fingerprint.digest, metadata.item)
    settings = {**owner.mark, "content": content, "review": metadata.review}
    classifying = run.whole_recipe.steps.get("object_classes"), metadata.examples
    rows_key = digest_of(file, metadata.review, [*metadata.columns.items()], classes, classifying)
    clashing = images & {planned.path.resolve() for planned in outputs.values()}
    return ImageJob(file, outputs, rows_key, settings, compute, list(clashing))


def _report(
    run: ProjectRun,
    stored: Mapping[Entry, StoredResult],
    held_out: bool,
    progress: Progress,
) -> tuple[str, dict[str, pd.DataFrame]]:
    """The report as HTML, and its tables. With `held_out`, it includes the cross-validation."""
    fit, folder = run.fit, run.fit.folder
    report = ExperimentReport(
        title=folder.path.name.removesuffix(".mixtures"),
        recipe=run.whole_recipe,
        settings=fit.training.manifest.settings,
        painted=len(fit.training.entries) if fit.from_strokes else 0,
        corrected=len(fit.training.entries) * (fit.training.painted and not fit.from_strokes),
        imported=sum(result.summary.numbered for result in stored.values()),
        foreground=folder.classes(fit.foreground(part(progress, 0, 0))),
        options=ReportOptions(**folder.manifest.report),
    )
    if held_out:
        try:
            report.held_out = evaluate(fit, progress)
        except (ReadError, MissingImageError):  # Their words name folders, and a page is passed on.
            report.unjudged = "An image that it needs cannot be read."
        except ValueError as error:
            report.unjudged = str(error)
    by_name = {entry.name: result for entry, result in stored.items()}
    for entry, result in stored.items():
        metadata, tables = entry.metadata, run.tables(result)
        slices = dict(zip(metadata.axes, metadata.shape, strict=True)).get("z", 1)
        report.add(
            entry.name,
            metadata.columns,
            tables,
            result.summary.decisions,
            slices,
            metadata.corrections,
        )
    statuses = [
        replace(status, objects=by_name[status.image].summary.objects)
        if status.image in by_name
        else status
        for status in most_doubtful_first(folder.entries())
    ]
    shown = [status.image for status in statuses if status.image in by_name][:MOST_OVERLAYS]
    overlays = {name: by_name[name].overlay(run.drawn) for name in shown}
    return report.page(statuses, overlays), report.tables


def _check_summaries(page: Path, summaries: Mapping[Path, bytes], overwrite: bool) -> list[Path]:
    """Refuse to replace a table that is not as the last report left it.

    Returns the unchanged tables of that report which are not among the new `summaries`.
    """
    marks = SUMMARY_MARK.findall(page.read_text("utf-8", "replace")) if page.exists() else []
    earlier = {page.with_name(f"{name}.csv"): digest for name, digest in marks}
    found = {path: path.read_bytes() for path in {*earlier, *summaries} if path.exists()}
    ours = {path for path in found if hashlib.sha256(found[path]).hexdigest() == earlier.get(path)}
    for path, content in summaries.items():
        if not overwrite and path not in ours and found.get(path, content) != content:
            raise OutputExistsError(
                f"{path} has been edited, or is not this project's. Choose another folder, or "
                "pass overwrite=True."
            )
    return sorted(ours - set(summaries))


def _check_page(page: Path, owner: _Owner) -> None:
    """Refuse a report that is not this project's, or that has been edited."""
    if not page.exists():
        return
    content = page.read_bytes()
    if (signature := SIGNATURE.search(content)) is None:
        problem = (
            ""
            if f'data-project="{owner.id}"'.encode() in content
            else "is no report of this project"
        )
    else:
        project, *places, digest = (group.decode() for group in signature.groups())
        edited = hashlib.sha256(SIGNATURE.sub(b"", content)).hexdigest() != digest
        problem = "has been edited since it was exported" if edited else ""
        if not owner.owns({"project": project, "places": places}):
            problem = "is no report of this project"
    if problem:
        raise OutputExistsError(f"{page} {problem}. Choose another folder, or pass overwrite=True.")


def _write_page(page: Path, text: str, owner: _Owner) -> None:
    """Write the report with its `SIGNATURE`, by which a later export detects edits."""
    # A report from project format 1 has no signature, so nobody can tell whether it was edited.
    if page.exists() and f'data-project="{owner.id}"'.encode() in page.read_bytes():
        set_aside(page)
    content = text.encode(errors="replace")
    words = " ".join([owner.id, *owner.places, hashlib.sha256(content).hexdigest()])
    with staged(page, overwrite=True) as stand_in:
        stand_in.write_bytes(content + f"<!-- napari-mixtures {words} -->".encode())

"""Cross-validation of a project's model, leaving out each painted image in turn."""

import json
from contextlib import suppress
from dataclasses import replace
from typing import Any

import pandas as pd

from ..analysis.recipe import Recipe
from ..data.progress import Progress, part
from ..io.label_chunks import lazy_if_zarr
from ..measurement.agreement import agreement
from ..model.json_file import digest_of
from .adding import file_state
from .entry import Entry, save_json
from .results import unnamed_step
from .training import ProjectFit, fit_painted

COLUMNS = ("image", "against", "id", "name", "dice", "pixels", "reference_pixels", "note")
ALONE = "The other images' strokes have fewer than two classes."
UNSEEN = "No other image has strokes of this class."


def evaluate(fit: ProjectFit, progress: Progress) -> pd.DataFrame:
    """A row for each class of each image with strokes or full labels. See `Project.evaluate`."""
    folder, path = fit.folder, fit.folder.path / "cache" / ".evaluation.json"
    judged = [
        entry
        for entry, metadata in folder.readable().items()
        if (entry.drawn("strokes").ids or entry.drawn("reference").ids)
        and not metadata.excluded
        and file_state(entry) != "changed"
    ]
    inputs = [
        (
            entry.name,
            entry.pixels_key(),
            entry.drawn("reference").digest,
            entry.drawn("mask").digest,
        )
        for entry in judged
    ]
    key, rows = digest_of(fit.training.key, Recipe(classes=unnamed_step(fit)).key, inputs), None
    with suppress(FileNotFoundError, ValueError):
        rows = json.loads(path.read_bytes()).get(key)
    if rows is None:
        rows = []
        for done, entry in enumerate(judged):
            rows += _scores(
                entry, fit, part(progress, done / len(judged), (done + 1) / len(judged))
            )
        save_json(path, {key: rows})
    table = pd.DataFrame(rows, columns=COLUMNS).astype({"dice": float})
    table["name"] = table["id"].map({entry.id: entry.name for entry in folder.classes(table["id"])})
    progress(1)
    return table


def _scores(entry: Entry, fit: ProjectFit, progress: Progress) -> list[dict[str, Any]]:
    """One image's Dice for each class, by a model that is fitted without its strokes."""
    kind = "reference" if entry.drawn("reference").ids else "strokes"
    about = {"image": entry.name, "against": "strokes" if kind == "strokes" else "full labels"}
    if fit.from_strokes and entry in fit.training.entries:
        others = replace(fit.training, entries=[e for e in fit.training.entries if e != entry])
        if len(others.painted_ids) < 2:
            return [about | {"id": class_id, "note": ALONE} for class_id in entry.drawn(kind).ids]
        fit = ProjectFit(fit.folder, fit_painted(others, part(progress, 0, 0.5)), others)
    scan = fit.training.scan(entry)
    unpainted = replace(entry.annotations(), strokes=None)
    result = fit.classes_step.segment(scan, unpainted, part(progress, 0.5, 0.8))
    truth, rest = lazy_if_zarr(entry.marks(kind)), part(progress, 0.8, 1)
    table = agreement(result, truth, pairs="id", partly_drawn=kind == "strokes", progress=rest)
    table["both"] = table["dice"] * (table["pixels"] + table["reference_pixels"])
    sums = table.groupby("id")[["both", "pixels", "reference_pixels"]].sum().reset_index()
    sums["dice"] = sums.pop("both") / (sums["pixels"] + sums["reference_pixels"])
    sums["note"] = ["" if class_id in fit.model.ids else UNSEEN for class_id in sums["id"]]
    return [about | row for row in sums.to_dict("records")]

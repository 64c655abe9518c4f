"""How good the model is on images that it has not seen: each painted one is left out in turn."""

import json
from contextlib import suppress
from dataclasses import replace
from typing import Any

import pandas as pd

from ..data.progress import Progress, part
from ..measurement.agreement import agreement
from .durable import digest_of, save_json
from .entry import Entry
from .folder import Folder
from .label_store import lazy_if_stored
from .labelling import segmented
from .training import Fitted, current, fit_painted

COLUMNS = ("image", "against", "id", "name", "dice", "pixels", "reference_pixels", "note")
ALONE = "The other images' strokes have fewer than two classes."
UNSEEN = "No other image has strokes of this class."


def evaluate(folder: Folder, progress: Progress) -> pd.DataFrame:
    """A row for each class of each image with strokes or full labels. See `Project.evaluate`."""
    fitted, kept = current(folder, part(progress, 0, 0.1)), folder.path / "cache" / ".held-out.json"
    judged = [
        one
        for one in folder.entries()
        if (one.drawn("strokes").ids or one.drawn("reference").ids) and not one.facts.excluded
    ]
    drawn = [
        (one.name, one.pixels_key(), one.drawn("reference").digest, one.drawn("mask").digest)
        for one in judged
    ]
    key, rows = digest_of(fitted.recipe, drawn), None
    with suppress(FileNotFoundError, ValueError):
        rows = json.loads(kept.read_bytes()).get(key)
    if rows is None:
        rows, rest = [], part(progress, 0.1, 1)
        for done, entry in enumerate(judged):
            rows += _judged(entry, fitted, part(rest, done / len(judged), (done + 1) / len(judged)))
        save_json(kept, {key: rows})
    table = pd.DataFrame(rows, columns=COLUMNS).astype({"dice": float})
    table["name"] = table["id"].map({one.id: one.name for one in folder.classes(table["id"])})
    progress(1)
    return table


def _judged(entry: Entry, fitted: Fitted, progress: Progress) -> list[dict[str, Any]]:
    kind = "reference" if entry.drawn("reference").ids else "strokes"
    about = {"image": entry.name, "against": "strokes" if kind == "strokes" else "full labels"}
    basis = replace(fitted.basis, entries=[one for one in fitted.basis.entries if one != entry])
    if basis.painted and entry in fitted.basis.entries:
        if len({one for other in basis.entries for one in other.drawn("strokes").ids}) < 2:
            return [about | {"id": one, "note": ALONE} for one in entry.drawn(kind).ids]
        fitted = Fitted(fit_painted(basis, part(progress, 0, 0.5)), basis)
    result = segmented(entry, fitted, part(progress, 0.5, 0.8))
    truth, step = lazy_if_stored(entry.marks(kind)), part(progress, 0.8, 1)
    table = agreement(result, truth, pairs="id", partly_drawn=kind == "strokes", progress=step)
    table["both"] = table["dice"] * (table["pixels"] + table["reference_pixels"])
    sums = table.groupby("id")[["both", "pixels", "reference_pixels"]].sum().reset_index()
    sums["dice"] = sums.pop("both") / (sums["pixels"] + sums["reference_pixels"])
    sums["note"] = [UNSEEN * (one not in fitted.model.ids) for one in sums["id"]]
    return [about | row for row in sums.to_dict("records")]

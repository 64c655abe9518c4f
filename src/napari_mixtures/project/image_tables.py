"""One image's tables, measured from its accepted labels or else from the last run's.

Both are measured alike, from the labels and the image, so accepting labels changes no number.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pandas as pd

from ..data.progress import Progress, part
from ..data.scan import Scan
from ..data.tissue_class import TissueClass
from ..engine.tiles import Named
from ..measurement.classes import measure
from ..measurement.labelled import Labelled
from ..measurement.sizes import in_pixels
from ..objects.api import find_objects
from ..objects.masks import Choice
from .durable import digest_of
from .entry import Entry, in_memory
from .label_store import LabelStore, labels_scan
from .overlay_picture import overlay
from .whereabouts import last_changed

OVERLAY = "overlay.jpg"


@dataclass(frozen=True)
class Measures:
    """What is measured: the `classes`, of which one may be the `background`, and any `objects`."""

    classes: Sequence[TissueClass]
    background: int | None
    objects: Mapping[str, Any] | None

    @property
    def foreground(self) -> list[TissueClass]:
        """The classes that are counted, or else all but the background."""
        counted = (self.objects or {}).get("class_id")
        if counted:
            return [one for one in self.classes if one.id in counted]
        return [one for one in self.classes if one.id != self.background]


def background_of(entry: Entry, classes: Sequence[TissueClass]) -> int | None:
    """The class that `find_objects` would take as this image's background."""
    labels, scan = _opened(entry)
    names = {one.id: one.name for one in classes}
    chosen = Choice.of(Labelled.of(labels_scan(labels, scan).data, scan, names), None).ids
    return next((one for one in names if one not in chosen), None)


def update_tables(entry: Entry, measures: Measures, progress: Progress) -> bool:
    """Measure an image and keep its tables, unless those that are kept still hold."""
    digest = entry.labels.notes["digest"]
    made_from = (digest, entry.pixels_key(), last_changed(entry.path), measures)
    key = digest_of(version("napari-mixtures"), *made_from)
    if summary_of(entry).get("key") == key:
        return False
    labels, scan = _opened(entry)
    array, names = labels_scan(labels, scan).data, {one.id: one.name for one in measures.classes}
    sized = scan if scan.unit or entry.facts.scale.spacing else in_pixels(scan)
    summary: dict[str, Any] = {"key": key, "labels": digest, "objects": None}
    found = numbered = None
    with entry.measured.next() as folder:
        if measures.objects is not None:
            keywords = {
                "split": False,
                "fill_holes": False,
                "min_size": 0,
                **measures.objects,
                "class_id": [one.id for one in measures.foreground],
            }
            step = part(progress, 0, 0.7)
            found = find_objects(array, image=sized, names=names, **keywords, progress=step)
            numbered = Named(found.labels, scan.label_axes)
            LabelStore(folder, "objects").save(numbered, scan, progress=part(progress, 0.7, 0.8))
            _save_table(found.table, folder / "objects.json")
            summary |= {"objects": len(found.table), "counted": keywords["class_id"]}
        table = measure(array, sized, names=names, objects=found, progress=part(progress, 0.8, 1))
        _save_table(table, folder / "classes.json")
        (folder / OVERLAY).write_bytes(overlay(scan, labels, measures.foreground, numbered))
        (folder / "summary.json").write_text(json.dumps(summary))
    return True


def summary_of(entry: Entry) -> dict[str, Any]:
    """The "key" of the kept tables, the digest of their "labels", and the number of "objects".

    With objects, it also has the IDs of the classes that were "counted".
    """
    return entry.measured.read(lambda one: json.loads((one / "summary.json").read_bytes())) or {}


def table_of(entry: Entry, kind: str) -> pd.DataFrame:
    """The kept table of "classes" or of "objects"."""
    stored = entry.measured.read(lambda one: json.loads((one / f"{kind}.json").read_bytes()))
    if stored is None:
        raise ValueError(f"{entry.name} has not been measured. Run the project first.")
    return pd.DataFrame({name: pd.Series(cells, dtype=dtype) for name, dtype, cells in stored})


def overlay_of(entry: Entry) -> bytes | None:
    return entry.measured.read(lambda one: (one / OVERLAY).read_bytes())


def objects_of(entry: Entry) -> Named | None:
    """The numbered objects, if any were sought."""
    return entry.measured.read(lambda one: LabelStore(one, "objects").load())


def _opened(entry: Entry) -> tuple[Named, Scan]:
    if (labels := entry.labels.load()) is None:
        raise ValueError(f"{entry.name} has no labels. Run the project first.")
    return labels, in_memory(entry.scan())


def _save_table(table: pd.DataFrame, path: Path) -> None:
    """As JSON, which keeps every digit, with each column's type."""
    columns = [
        (name, str(column.dtype), column.astype(object).where(column.notna(), None).tolist())
        for name, column in table.items()
    ]
    path.write_text(json.dumps(columns))

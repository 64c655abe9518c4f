"""One image of a project: the folder that says where it is, and holds what was drawn on it."""

import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from math import isfinite
from pathlib import Path
from typing import Any

import numpy as np

from ..data import checks
from ..data.grid import carried, lay_on
from ..data.scan import Scan, arrange, as_scan
from ..engine.running import compute
from ..engine.tiles import Named
from ..io import read
from ..io.naming import legible
from ..model.json_file import JsonFile, plain, validated
from .durable import UPDATING, Revisions, digest_of, save_json, saving
from .label_store import LabelStore, is_stored, lazy_if_stored
from .whereabouts import MissingImageError, Whereabouts, content_digest

FACTS = "image.json"
DRAWN = ("strokes", "mask", "accepted", "reference")
"""The kinds of labels that come from the user, and so cannot be made again."""
IN_MEMORY = 2**25
"""In values. A scan with no more is read once, where each pass would decode it again."""

Cell = str | bool | int | float


@dataclass(frozen=True)
class Scale:
    """What the user gave in place of the file's own. See `Scan`."""

    spacing: tuple[float | None, ...] | None = None
    unit: str | None = None
    frame_interval: float | None = None


@dataclass(frozen=True)
class Facts:
    """What `image.json` holds. `axes` and `shape` are the image's, as it is analysed."""

    file: Whereabouts
    axes: str
    shape: tuple[int, ...]
    item: int | str | None = None
    axes_given: bool = False
    scale: Scale = Scale()
    columns: dict[str, Cell] = field(default_factory=dict)
    accepted: bool = False
    excluded: bool = False

    @property
    def review(self) -> str:
        return "excluded" if self.excluded else "accepted" if self.accepted else "unreviewed"

    @property
    def sizes(self) -> dict[str, int]:
        return dict(zip(self.axes, self.shape, strict=True))

    def described(self, stored: Scan) -> Scan:
        """A scan as it was read, with the axes and scale that the user gave."""
        scale = self.scale
        scan = as_scan(stored, self.axes if self.axes_given else None, scale.spacing, scale.unit)
        if scale.frame_interval is None or "t" not in scan.axes:
            return scan
        return replace(scan, frame_interval=scale.frame_interval, frame_times=())


def _built(document: dict[str, Any]) -> Facts:
    facts = validated(Facts, document.get("image"), "image")
    if len(facts.axes) != len(facts.shape):
        raise ValueError("its axes and its shape differ in number")
    return facts


FACTS_FILE = JsonFile("project image", 1, _built)


def save_facts(folder: Path, facts: Facts) -> None:
    document = {**FACTS_FILE.header, "image": plain(facts)}
    FACTS_FILE.read(document)
    save_json(folder / FACTS, document)


@dataclass(frozen=True)
class Entry:
    """The image with this `name`, in the project whose folder is `root`. It keeps nothing."""

    root: Path
    name: str

    @property
    def folder(self) -> Path:
        return self.root / "images" / self.name

    @property
    def cache(self) -> Path:
        """For what a run can make again."""
        return self.root / "cache" / self.name

    @property
    def facts(self) -> Facts:
        return FACTS_FILE.load(self.folder / FACTS)

    @property
    def path(self) -> Path:
        return self.facts.file.find(self.root)

    @property
    def computed(self) -> LabelStore:
        """The labels that the last run gave."""
        return LabelStore(self.cache, "labels")

    @property
    def labels(self) -> LabelStore:
        """Those that are measured."""
        return self.drawn("accepted") if self.facts.accepted else self.computed

    @property
    def failure(self) -> str | None:
        """Why the last run failed on this image."""
        with suppress(FileNotFoundError):
            return json.loads((self.cache / "failure.json").read_bytes())
        return None

    @property
    def measured(self) -> Revisions:
        return Revisions(self.cache / "measured")

    def drawn(self, kind: str) -> LabelStore:
        return LabelStore(self.folder, checks.choice("kind", kind, DRAWN))

    def update(self, **changes: Any) -> None:
        with UPDATING:
            facts = self.facts
            if (changed := replace(facts, **changes)) != facts:
                save_facts(self.folder, changed)

    def note_failure(self, reason: str | None) -> None:
        if reason is not None:
            save_json(self.cache / "failure.json", legible(reason))
        elif self.failure is not None:
            with saving(self.cache):
                (self.cache / "failure.json").unlink(missing_ok=True)

    def scan(self) -> Scan:
        """The lazy image."""
        return self._opened()[1]

    def on_grid(self, given: Any, kind: str) -> tuple[Named, Scan]:
        """An array or scan as labels on the image's pixels, and that image."""
        stored, scan = self._opened()
        own = carried(given, stored, scan, kind)
        array, axes = lay_on(own, scan, kind, mask=kind == "mask")
        if kind == "mask":
            array = array != 0
        # A zarr array knows which of its chunks are empty, and its wrapper does not.
        sparse = is_stored(own) and own.dtype.kind in "iub" and kind != "mask"
        return Named(own if sparse else array, axes), scan

    def array(self, store: LabelStore) -> Any:
        """Stored labels along the image's axes, or None if there are none."""
        if (labels := store.load()) is None:
            return None
        axes = "".join(axis for axis in self.facts.axes if axis in labels.axes)
        if axes == labels.axes:
            return labels.array
        return arrange(lazy_if_stored(labels.array), labels.axes, axes)

    def marks(self, kind: str) -> Any:
        """Drawn labels as a verb takes them, or None if no pixel has any."""
        store = self.drawn(kind)
        return self.array(store) if store.ids else None

    def pixels_key(self) -> str:
        """Changes if the image does, or how it is read. A missing one is taken to be as it was."""
        facts = self.facts
        try:
            content = content_digest(facts.file.find(self.root))
        except MissingImageError:
            content = facts.file.digest
        return digest_of(content, facts.item, facts.axes, facts.scale)

    def _opened(self) -> tuple[Scan, Scan]:
        facts = self.facts
        stored = replace(read(facts.file.find(self.root), item=facts.item), name=self.name)
        scan = facts.described(stored)
        if (scan.axes, scan.data.shape) != (facts.axes, facts.shape):
            raise ValueError(
                f"The file of {self.name} has changed: its shape was {facts.shape} "
                f"({facts.axes}), and is {scan.data.shape} ({scan.axes}). Put the file back, or "
                "remove the image from the project and add it again."
            )
        return stored, scan


def in_memory(scan: Scan) -> Scan:
    """The same scan, read now unless it is large."""
    if not scan.lazy or scan.data.size > IN_MEMORY:
        return scan
    return replace(scan, data=compute(scan.data)[0], levels=())


def checked_columns(columns: Mapping[str, Any]) -> dict[str, Cell]:
    """Headings with text or numbers. Empty cells are left out."""
    checked = {}
    for heading, value in columns.items():
        value = value.item() if isinstance(value, np.generic) else value
        if not isinstance(heading, str) or not heading.strip():
            raise ValueError(f"A column's heading must be text, and not {heading!r}.")
        if not isinstance(value, Cell | None):
            raise ValueError(f"The column {heading!r} must hold text or a number, not {value!r}.")
        if value not in (None, "") and not (isinstance(value, float) and not isfinite(value)):
            checked[heading] = value
    return checked

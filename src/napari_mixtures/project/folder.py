"""A project's folder. The list of images is its subfolders, so opening reads one small file."""

import os
import re
import shutil
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import chain, count
from pathlib import Path
from typing import Any, Self

from ..data import checks
from ..data.atomic import flush, saving, staged
from ..data.locking import locked
from ..data.progress import Progress, silent
from ..data.scan import Scan, as_scan
from ..data.tissue_class import TissueClass
from ..engine.tiles import NamedArray
from ..io import read
from ..io.formats import absolute
from ..io.label_chunks import LabelSummary
from ..io.naming import possible_names
from ..model.json_file import plain
from .entry import Entry
from .file_reference import FileReference, canonical
from .manifest import MANIFEST_FILE, Manifest
from .metadata import METADATA, ImageMetadata, merged_columns

MANIFEST = "project.json"
NAME_BYTES = 80
"""Of a new image's name. With the paths inside a project, that leaves over 100 of Windows' 260
characters for the project's own path."""
RESERVED_ON_WINDOWS = re.compile(r"(?i)^(con|prn|aux|nul|com\d|lpt\d)(?=\.|$)")


@dataclass(frozen=True)
class ProjectFolder:
    """The project at `path`. It caches nothing that can change, so several may be open on one.

    `object_tables` holds the tables that object classes were last fitted to, by the folder of
    their stored result.
    """

    path: Path
    object_tables: dict[Path, Any] = field(default_factory=dict, compare=False, repr=False)

    @classmethod
    def open(cls, path: str | os.PathLike[str], create: bool) -> Self:
        """Open a project by its folder or its project.json. With `create`, start one if need be."""
        path = absolute(path).resolve()
        folder = cls(path.parent if path.name == MANIFEST and path.is_file() else path)
        if not (folder.path / MANIFEST).exists():
            if not create:
                raise ValueError(f"There is no project at {path}.")
            if path.is_file() or any(member.name[0] != "." for member in path.glob("*")):
                raise ValueError(f"{path} exists and is no project. Choose another name.")
            folder._save(Manifest(uuid.uuid4().hex))
        _ = folder.manifest
        return folder

    @property
    def manifest(self) -> Manifest:
        return MANIFEST_FILE.load(self.path / MANIFEST)

    @property
    def names(self) -> list[str]:
        """The images' names in natural order, which has 2 before 10."""
        return sorted(self._listed(), key=_natural_order)

    def update(self, change: Callable[[Manifest], Any] | None = None, **values: Any) -> None:
        """Set fields of the manifest, under a lock, to `values` and to `change(old_manifest)`."""
        with saving(self.path), locked(self.path / MANIFEST):
            old = self.manifest
            if (new := replace(old, **values, **(change(old) if change else {}))) != old:
                self._save(new)

    def classes(self, ids: Iterable[int]) -> list[TissueClass]:
        """The classes with these IDs, sorted. An unlisted one gets a default name and colour."""
        listed = {entry.id: entry for entry in self.manifest.classes}
        return [listed.get(k) or TissueClass.numbered(k) for k in sorted(set(ids))]

    def list_classes(self, ids: Sequence[int], **changes: Any) -> None:
        """Add the classes with these IDs to the project's, and give them any new name or colour."""

        def change(manifest: Manifest) -> dict[str, Any]:
            every = self.classes([*ids, *(entry.id for entry in manifest.classes)])
            return {"classes": tuple(replace(c, **changes) if c.id in ids else c for c in every)}

        self.update(change)

    def entry(self, name: str) -> Entry:
        """The image of this name. Raises `ValueError` if there is none."""
        plain_name = isinstance(name, str) and re.fullmatch(r"[^./\\:][^/\\:]*", name)
        if not plain_name or not (self.path / "images" / name).is_dir():
            raise ValueError(f"The project has no image called {name!r}.")
        return Entry(self.path, name)

    def entries(self) -> list[Entry]:
        return [Entry(self.path, name) for name in self.names]

    def readable(self) -> dict[Entry, ImageMetadata]:
        """Each image's metadata. One whose file of metadata is damaged is left out."""
        found = {}
        for entry in self.entries():
            with suppress(ValueError):
                found[entry] = entry.metadata
        return found

    def included(self) -> list[Entry]:
        """The images that a run tries: all but those that are known to be excluded."""
        excluded = {entry for entry, metadata in self.readable().items() if metadata.excluded}
        return [entry for entry in self.entries() if entry not in excluded]

    def add(
        self, path: Path, item: int | str | None, axes: str | None, columns: Mapping[str, Any]
    ) -> str:
        """Add an image as `Project.add` does, and return its new or existing name."""
        path, item = canonical(path), plain(item)
        if any(path.is_relative_to(self.path / inner) for inner in ("images", "cache")):
            raise ValueError(f"{path} is a part of the project, and no image for it.")
        scan = as_scan(read(path, item=item), axes)
        reference, shape = FileReference.of(path, self.path), tuple(map(int, scan.data.shape))
        metadata = ImageMetadata(reference, scan.axes, shape, item, bool(axes))
        metadata = replace(metadata, columns=merged_columns({}, columns))
        while True:
            taken = {name.casefold(): name for name in self._listed()}
            for name in _names_for(path, item):
                if name.casefold() not in taken:
                    break
                entry = Entry(self.path, taken[name.casefold()])
                with suppress(ValueError):
                    if entry.metadata.item == item and path in entry.metadata.file.places(
                        self.path
                    ):
                        self.set_columns(entry, columns)
                        return entry.name
            if self._create(name, metadata):
                return name

    def set_columns(self, entry: Entry, columns: Mapping[str, Any]) -> None:
        entry.update(lambda old: {"columns": merged_columns(old.columns, columns)})

    def draw(
        self, entry: Entry, kind: str, labels: NamedArray, scan: Scan, progress: Progress = silent
    ) -> LabelSummary:
        """Save an image's labels of a `kind` in `DRAWN`. The classes of strokes get listed."""
        summary = entry.drawn(kind).save(labels, scan, self.manifest.classes, progress)
        if kind == "strokes":
            self.list_classes(summary.ids[: checks.MAX_CLASSES])
        return summary

    def remove(self, entry: Entry) -> Path:
        """Move an image's folder to `removed/`, delete its cache, and return the new path."""
        place = next(old.folder for old in self.removed(entry.name) if not old.folder.exists())
        with saving(self.path):
            place.parent.mkdir(exist_ok=True)
            entry.folder.rename(place)
            flush(place.parent)
        shutil.rmtree(entry.cache, ignore_errors=True)
        return place

    def removed(self, name: str) -> Iterator[Entry]:
        """Yield `removed/<name> 1`, `removed/<name> 2` and so on, whether or not they exist."""
        return (Entry(self.path, f"{name} {number}", "removed") for number in count(1))

    def _create(self, name: str, metadata: ImageMetadata) -> bool:
        """Create an image's folder. Returns False if another process has just taken the name."""
        folder = Entry(self.path, name).folder
        try:
            with saving(folder.parent), staged(folder, overwrite=False, durable=True) as stand_in:
                metadata.save(stand_in)
        except OSError:
            if folder.is_dir() and (folder / METADATA).exists():
                return False
            raise
        return True

    def _listed(self) -> list[str]:
        try:
            with os.scandir(self.path / "images") as members:
                return [entry.name for entry in members if entry.name[0] != "." and entry.is_dir()]
        except FileNotFoundError:
            return []

    def _save(self, manifest: Manifest) -> None:
        document = {**MANIFEST_FILE.header, "project": plain(manifest)}
        MANIFEST_FILE.replace(document, self.path / MANIFEST)


def _names_for(path: Path, item: int | str | None) -> Iterator[str]:
    """Ever longer names, as a batch gives to its outputs, and then numbered ones."""
    names = [
        _as_folder(name if item is None else f"{name}_{item}") for name in possible_names(path)
    ]
    return chain(names, (f"{names[0][: NAME_BYTES // 5]}_{number}" for number in count(2)))


def _as_folder(name: str) -> str:
    """Make a folder name that is valid and visible on any system, of at most `NAME_BYTES`."""
    name = re.sub(r'[\x00-\x1f<>:"/\\|?*]|^[. ]|[. ]$', "_", RESERVED_ON_WINDOWS.sub(r"\1_", name))
    encoded, half = name.encode(errors="replace"), NAME_BYTES // 2
    if len(encoded) > NAME_BYTES:
        encoded = encoded[: half - 1] + b"~" + encoded[-half:]
    return encoded.decode(errors="ignore") or "_"


def _natural_order(name: str) -> tuple[list[Any], str]:
    parts = re.split("([0-9]+)", name.casefold())
    return [int(text) if number % 2 else text for number, text in enumerate(parts)], name

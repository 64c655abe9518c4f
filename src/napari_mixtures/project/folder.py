"""A project's folder. The list of images is its subfolders, so opening reads one small file."""

import os
import re
import shutil
import uuid
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain, count
from pathlib import Path
from typing import Any, Self

from ..data import checks
from ..data.atomic import HIDDEN
from ..data.progress import Progress, silent
from ..data.scan import Scan, as_scan
from ..data.tissue_class import TissueClass
from ..engine.tiles import Named
from ..io import read
from ..io.formats import absolute
from ..io.naming import possible_names
from ..model.json_file import plain
from .durable import UPDATING, SaveError, flush, published, save_json, saving
from .entry import FACTS, Entry, Facts, checked_columns, save_facts
from .label_store import Content
from .manifest import MANIFEST_FILE, Manifest
from .whereabouts import Whereabouts, canonical

MANIFEST = "project.json"
NAME_BYTES = 160
"""Of an image's name. With an output's ending it stays under the 255 that file systems allow."""


@dataclass(frozen=True)
class Folder:
    """Every call reads or writes the disk, so several of these may be open on one `path`."""

    path: Path

    @classmethod
    def open(cls, path: str | os.PathLike[str], create: bool) -> Self:
        path = absolute(path).resolve()
        folder = cls(path.parent if path.name == MANIFEST and path.is_file() else path)
        held = [one.name for one in folder.path.glob("*")]
        if MANIFEST not in held:
            if not create:
                raise ValueError(f"There is no project at {path}.")
            if path.is_file() or any(not name.startswith((HIDDEN, ".DS_Store")) for name in held):
                raise ValueError(f"{path} exists and is no project. Choose another name.")
            folder._save(Manifest(uuid.uuid4().hex))
        _ = folder.manifest
        return folder

    @property
    def manifest(self) -> Manifest:
        return MANIFEST_FILE.load(self.path / MANIFEST)

    @property
    def names(self) -> list[str]:
        """In the order of a file manager, which has 2 before 10."""
        return sorted(self._listed(), key=_natural)

    def update(self, **changes: Any) -> None:
        with UPDATING:
            manifest = self.manifest
            if (changed := replace(manifest, **changes)) != manifest:
                self._save(changed)

    def classes(self, ids: Iterable[int]) -> list[TissueClass]:
        """The classes with these IDs. One that the project does not list is only numbered."""
        listed = {one.id: one for one in self.manifest.classes}
        return [listed.get(one) or TissueClass.numbered(one) for one in sorted(set(ids))]

    def list_classes(self, ids: Iterable[int], changed: Sequence[TissueClass] = ()) -> None:
        """Add the classes with these IDs, and put the `changed` ones in place of their IDs'."""
        with UPDATING:
            own = {one.id: one for one in changed}
            every = self.classes([*ids, *own, *(one.id for one in self.manifest.classes)])
            self.update(classes=tuple(own.get(one.id, one) for one in every))

    def entry(self, name: str) -> Entry:
        plain_name = isinstance(name, str) and name == _as_folder(name)
        if not plain_name or not (self.path / "images" / name).is_dir():
            raise ValueError(f"The project has no image called {name!r}.")
        return Entry(self.path, name)

    def entries(self) -> list[Entry]:
        return [Entry(self.path, name) for name in self.names]

    def add(
        self, path: Path, item: int | str | None, axes: str | None, columns: Mapping[str, Any]
    ) -> str:
        """The image's name, which it keeps if it is in the project already."""
        path, cells = canonical(path), checked_columns(columns)
        if path.is_relative_to(self.path / "images") or path.is_relative_to(self.path / "cache"):
            raise ValueError(f"{path} is a part of the project, and no image for it.")
        scan = as_scan(read(path, item=item), axes)
        facts = Facts(Whereabouts.of(path, self.path), scan.axes, tuple(map(int, scan.data.shape)))
        facts = replace(facts, item=plain(item), axes_given=bool(axes), columns=cells)
        while True:
            taken = {name.casefold(): name for name in self._listed()}
            for name in _names_for(path, item):
                if name.casefold() not in taken:
                    break
                entry = Entry(self.path, taken[name.casefold()])
                old = entry.facts
                if old.item == facts.item and path in old.file.places(self.path):
                    entry.update(columns=old.columns | cells)
                    return entry.name
            if self._create(name, facts):
                return name

    def draw(
        self, entry: Entry, kind: str, labels: Named, scan: Scan, progress: Progress = silent
    ) -> Content:
        """Save labels of the user's, and list the classes that are painted in strokes."""
        content = entry.drawn(kind).save(labels, scan, self.manifest.classes, progress=progress)
        if kind == "strokes":
            self.list_classes(content.ids[: checks.MAX_CLASSES])
        return content

    def accept(self, entry: Entry, labels: Named, scan: Scan, progress: Progress = silent) -> None:
        """The labels are on the disk before the image counts as accepted."""
        self.draw(entry, "accepted", labels, scan, progress)
        entry.update(accepted=True)

    def remove(self, entry: Entry) -> Path:
        """Move an image's folder out of the list, and say where it went."""
        places = (self.path / "removed" / f"{entry.name} {number}" for number in count(1))
        place = next(one for one in places if not one.exists())
        with saving(self.path):
            place.parent.mkdir(exist_ok=True)
            entry.folder.rename(place)
            flush(place.parent)
        shutil.rmtree(entry.cache, ignore_errors=True)
        return place

    def _create(self, name: str, facts: Facts) -> bool:
        """False if another process has just taken the name."""
        folder = Entry(self.path, name).folder
        try:
            with published(folder) as stand_in:
                save_facts(stand_in, facts)
        except SaveError:
            if (folder / FACTS).exists():
                return False
            raise
        return True

    def _listed(self) -> list[str]:
        try:
            with os.scandir(self.path / "images") as members:
                return [one.name for one in members if one.name[0] != "." and one.is_dir()]
        except FileNotFoundError:
            return []

    def _save(self, manifest: Manifest) -> None:
        document = {**MANIFEST_FILE.header, "project": plain(manifest)}
        MANIFEST_FILE.read(document)
        save_json(self.path / MANIFEST, document)


def _names_for(path: Path, item: int | str | None) -> Iterator[str]:
    """Ever longer names, as a batch gives to its outputs, and then numbered ones."""
    own = [_as_folder(one if item is None else f"{one}_{item}") for one in possible_names(path)]
    return chain(own, (f"{own[0][: NAME_BYTES // 8]}_{number}" for number in count(2)))


def _as_folder(name: str) -> str:
    """A name that any file system takes, and that none hides."""
    name = re.sub(r'[\x00-\x1f<>:"/\\|?*]|^[. ]', "_", name)
    name = name.encode(errors="replace")[:NAME_BYTES].decode(errors="ignore")
    return re.sub(r"[. ]$", "_", name) or "_"


def _natural(name: str) -> tuple[list[Any], str]:
    parts = re.split("([0-9]+)", name.casefold())
    return [int(one) if number % 2 else one for number, one in enumerate(parts)], name

"""One image of a project: its file, and the annotations that are bound to that file's content."""

import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import zarr

from ..analysis.annotations import CONTENT, Annotations
from ..analysis.recipe import load_recipe
from ..data import checks
from ..data.atomic import saving, staged
from ..data.grid import align_as_stored, align_to_image
from ..data.locking import locked
from ..data.scale import Scale
from ..data.scan import Scan, arrange, as_scan
from ..engine.tiles import NamedArray
from ..io import read
from ..io.fingerprint import Fingerprint, content_version, fingerprint
from ..io.label_chunks import lazy_if_zarr
from ..io.naming import printable_name
from ..model.json_file import digest_of, plain
from .file_reference import ChangedImageError, FileReference, MissingImageError
from .label_store import LabelStore
from .metadata import METADATA, METADATA_FILE, ImageMetadata

DRAWN = ("strokes", "mask", "accepted", "reference", "regions")
"""The kinds of labels that come from the user, and so cannot be made again."""
CONTOURS = "contours.json"
ACCEPTED_FROM = "accepted.json"
"""The recipe whose labels were accepted."""


class Located(NamedTuple):
    """An image's file, its fingerprint, and whether that `differs` from the recorded one."""

    path: Path
    fingerprint: Fingerprint
    differs: bool


@dataclass(frozen=True)
class Entry:
    """The image with this `name` in the project at `root`. Every call reads the disk.

    `group` is "images", or "removed" for one that is off the list.
    """

    root: Path
    name: str
    group: str = "images"

    @property
    def folder(self) -> Path:
        return self.root / self.group / self.name

    @property
    def cache(self) -> Path:
        """The folder for what a run can make again."""
        return self.root / "cache" / self.name

    @property
    def metadata(self) -> ImageMetadata:
        return METADATA_FILE.load(self.folder / METADATA)

    def update(self, change: Callable[[ImageMetadata], Any] | None = None, **values: Any) -> None:
        """Set fields of the metadata to `values`, and to those that `change` derives from the old.

        No other thread or process writes the file meanwhile.
        """
        with saving(self.folder), locked(self.folder / METADATA):
            old = self.metadata
            if (new := replace(old, **values, **(change(old) if change else {}))) != old:
                new.save(self.folder)

    def drawn(self, kind: str) -> LabelStore:
        """The store of this image's labels of one `kind` in `DRAWN`."""
        return LabelStore(self.folder / checks.choice("kind", kind, DRAWN))

    # The file

    def locate(self) -> Located:
        """Find the file. It is hashed only if its size or time has changed."""
        reference = self.metadata.file
        places = reference.places(self.root)
        for path in filter(Path.exists, places):
            found = self._fingerprint(path, reference)
            if reference.matches(path, found):
                return Located(path, found, False)
            # If only the project was moved, a file at the relative path is an unrelated one.
            moved_alone = path != reference.original and reference.original.exists()
            if not moved_alone or reference.is_in_original_project(self.name):
                return Located(path, found, True)
        raise MissingImageError(
            f"{printable_name(str(places[0]))} is missing. Say where it is now, with Find "
            "missing images in the Project dock, or with Project.relocate."
        )

    def needs_confirming(self, located: Located) -> bool:
        """Whether the file has other content, and is annotated or in another place."""
        if not located.differs:
            return False
        metadata = self.metadata
        return bool(
            located.path != metadata.file.original
            or metadata.scale != Scale()
            or metadata.is_corrected
            or (self.folder / CONTOURS).exists()
            or any(self.drawn(kind).ids for kind in DRAWN)
        )

    def confirmed(self) -> Located:
        """As `locate`, but raise `ChangedImageError` if the file `needs_confirming`."""
        if self.needs_confirming(located := self.locate()):
            raise ChangedImageError(
                f"{printable_name(str(located.path))} is not the image that was added: its "
                "content has changed. Its annotations are kept, and are not used until you confirm "
                "them, with Confirm in the Project dock or with Project.confirm."
            )
        return located

    def bind(self, path: Path) -> None:
        """Take this file as the image that the annotations belong to."""
        self.read(path)
        self.update(file=FileReference.of(path, self.root))
        self.remember("failure", None)

    def scan(self) -> Scan:
        """The lazy image, with any axes and scale that it was given."""
        return self.metadata.scale.applied_to(self.unscaled_scan())

    def unscaled_scan(self) -> Scan:
        """The lazy image, with its file's scale."""
        path, _, differs = self.confirmed()
        if differs:  # Nothing is annotated yet, and what follows will be on the new pixels.
            self.bind(path)
        return self.read(path)

    def pixels_key(self) -> str:
        """A digest of the pixels and how they are read. A missing file counts as unchanged."""
        metadata = self.metadata
        try:
            path, found, _ = self.locate()
            version = content_version(path, found)
            if found.sampled:
                with suppress(OSError):
                    self.remember("version", version)
        except MissingImageError:
            version = self.recall("version") or metadata.file.digest
        return digest_of(version, metadata.item, metadata.axes, metadata.scale)

    # What is drawn

    def annotations(self) -> Annotations:
        """All that `analyse` takes of this image."""
        self.confirmed()
        metadata, source = self.metadata, self.folder / ACCEPTED_FROM
        given: dict[str, Any] = {kind: self.marks(kind) for kind in ("strokes", "mask", "regions")}
        if metadata.accepted:
            given["accepted"] = self.on_image_axes(self.drawn("accepted").load())
            given["numbered"] = metadata.numbered
            given["accepted_from"] = (
                load_recipe(source).steps["classes"] if source.exists() else None
            )
        given |= {"split_at": metadata.split_at or None, "merge_at": metadata.merge_at or None}
        return Annotations(**given, **metadata.corrections, content=metadata.file.digest)

    def annotations_key(self) -> str:
        """A digest of `annotations`, which reads no pixels. No stored result uses the examples."""
        metadata, regions = self.metadata, self.drawn("regions").digest
        return digest_of(self.drawings_key(), regions, metadata.edits, metadata.links)

    def drawings_key(self) -> str:
        """A digest of the annotations other than the regions, edits, links and examples."""
        metadata, source = self.metadata, self.folder / ACCEPTED_FROM
        kinds = ("mask", "strokes", *["accepted"] * metadata.accepted)
        recipe = metadata.accepted and source.exists() and source.read_text("utf-8")
        digests = {kind: self.drawn(kind).digest for kind in kinds}
        return digest_of(digests, recipe, metadata.numbered, metadata.split_at, metadata.merge_at)

    def marks(self, kind: str) -> Any:
        """Drawn labels along the image's axes, or None if no pixel has any."""
        store = self.drawn(kind)
        return self.on_image_axes(store.load()) if store.ids else None

    def on_image_axes(self, labels: NamedArray | None) -> Any:
        """Stored labels with their axes in the image's order."""
        if labels is None:
            return None
        axes = "".join(axis for axis in self.metadata.axes if axis in labels.axes)
        if axes == labels.axes:
            return labels.array
        return arrange(lazy_if_zarr(labels.array), labels.axes, axes)

    def on_grid(self, given: Any, kind: str) -> tuple[NamedArray, Scan]:
        """Align an array or scan with the image. Returns it as labels, and the lazy image.

        `kind` names it in errors. A "mask" becomes boolean.
        """
        stored = self.unscaled_scan()
        scan = self.metadata.scale.applied_to(stored)
        aligned = align_as_stored(given, stored, scan, kind)
        array, axes = align_to_image(aligned, scan, kind, mask=kind == "mask")
        if kind == "mask":
            return NamedArray(array != 0, axes), scan
        # A zarr array knows which of its chunks are empty, and its wrapper does not.
        sparse = isinstance(aligned, zarr.Array) and aligned.dtype.kind in "iub"
        return NamedArray(aligned if sparse else array, axes), scan

    # Small notes in the cache

    def recall(self, name: str) -> Any:
        """A JSON value that `remember` was given, or None."""
        with suppress(FileNotFoundError, ValueError):
            return json.loads((self.cache / f"{name}.json").read_bytes())
        return None

    def remember(self, name: str, value: Any) -> None:
        """Keep a JSON value, such as the reason for the last run's "failure". None removes it."""
        if self.recall(name) != plain(value):
            save_json(self.cache / f"{name}.json", value)

    def _fingerprint(self, path: Path, reference: FileReference) -> Fingerprint:
        recalled = self.recall("fingerprint")
        known = [reference.fingerprint, *([Fingerprint(*recalled)] if recalled else [])]
        if (found := fingerprint(path, *known)) not in known:
            with suppress(OSError):  # A project that is read-only can still be read.
                self.remember("fingerprint", found)
        return found

    def read(self, path: Path) -> Scan:
        """A file as this image, whatever its content. It must have the image's shape."""
        metadata = self.metadata
        scan = as_scan(
            read(path, item=metadata.item), metadata.axes if metadata.axes_given else None
        )
        if (scan.axes, scan.data.shape) != (metadata.axes, metadata.shape):
            raise ValueError(
                f"{self.name} has shape {metadata.shape} ({metadata.axes}), but {path} has "
                f"{scan.data.shape} ({scan.axes}). Put the file back, or remove the image from the "
                "project and add it again."
            )
        return replace(
            scan, name=self.name, metadata={**scan.metadata, CONTENT: metadata.file.digest}
        )


def save_json(path: Path, value: Any) -> None:
    """Replace a file with a JSON value, or with None delete it. A failure is a `SaveError`."""
    with saving(path.parent):
        if value is None:
            path.unlink(missing_ok=True)
            return
        with staged(path, overwrite=True, durable=True) as stand_in:
            stand_in.write_text(json.dumps(plain(value), allow_nan=False) + "\n")

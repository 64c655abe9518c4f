"""The recovery store, which keeps what is drawn outside a project in the user's data folder.

Each drawing is a folder called ``<image key>.<role>.<random ID>``. It holds `drawing.json` and,
for painted labels, a `LabelStore`. No source pixels and no file names are stored.
"""

import hashlib
import secrets
import shutil
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from math import prod
from pathlib import Path
from typing import Any

import dask.array as da
import numpy as np
import platformdirs

from ..data.atomic import saving
from ..data.scan import Array, Scan
from ..engine.running import compute
from ..engine.tiles import GRID, NamedArray
from ..io.fingerprint import fingerprint
from ..io.label_chunks import lazy_if_zarr, summarise
from ..model.json_file import JsonFile, digest_of, plain
from .label_store import LabelStore

MAX_DRAWINGS = 500
MAX_BYTES = 2**30
"""Beyond either limit, the drawings that were changed longest ago are deleted."""
HASHED_PIXELS = 2**22
"""An array of up to this size is hashed whole. A larger one is sampled."""
SAMPLE_TILES = 8
SAMPLE_SIDE = 256
DRAWING_FILE = JsonFile("drawing", 1, lambda document: document.get("details", {}))


def image_key(pixels: Array, path: Path | None = None, member: str = "") -> str:
    """A digest that identifies an image by its content, whatever its name or place.

    Parameters
    ----------
    pixels : array
        With at least two dimensions. Only its shape is used if it came from a file.
    path : Path, optional
        The file or folder that it was read from. All channels of a file share one key.
    member : str, optional
        Which of the file's images it is.
    """
    if path is not None and path.exists():
        return digest_of(fingerprint(path).digest, member, pixels.shape)
    digest = hashlib.sha256()
    for tile in compute(*_sample_tiles(pixels)):
        digest.update(np.ascontiguousarray(tile).data)
    return digest_of(digest.hexdigest(), pixels.shape)


@dataclass(frozen=True)
class StoredDrawing:
    """One layer of labels, or one set of contours, in its `folder` of the store."""

    folder: Path

    @property
    def role(self) -> str:
        """What it is, such as "strokes" or "contours"."""
        return self.folder.name.split(".")[1]

    @property
    def saved_at(self) -> datetime:
        """The local time of its last change."""
        return datetime.fromtimestamp(self._file.stat().st_mtime)

    def details(self) -> dict[str, Any]:
        """The JSON values that were given to `save`."""
        return DRAWING_FILE.load(self._file)

    def labels(self, shape: tuple[int, ...]) -> Array:
        """A checked copy in memory of the labels that were saved, which had this `shape`."""
        if (labels := self._labels.load()) is None:
            raise ValueError(f"The {self.role} are no longer in the recovery store.")
        return _reshaped(labels.array, shape)

    def save(self, details: dict[str, Any], labels: Array | None = None) -> None:
        """Replace the drawing, and wait until the disk has it. Labels that are all 0 delete it.

        Parameters
        ----------
        details : dict
            JSON values, such as contours, class names and the calibration.
        labels : array of int, optional
            With two or more dimensions.
        """
        with saving(self.folder.parent):
            self.folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        if labels is not None:
            shape = labels.shape
            if len(shape) > len(GRID):
                shape = (prod(shape[:-3]), *shape[-3:])
            named = NamedArray(_reshaped(labels, shape), GRID[-len(shape) :])
            summary = summarise(named)
            if not summary.ids:
                self.delete()
                return
            if summary.digest != self._labels.digest:
                self._labels.save(named, Scan(da.empty(shape, chunks=-1), named.axes))
        is_new = not self._file.exists()
        DRAWING_FILE.replace(DRAWING_FILE.header | {"details": plain(details)}, self._file)
        self._file.touch()
        if is_new:  # Pruning visits every file, which is too slow for each stroke.
            RecoveryStore(self.folder.parent).prune()

    def delete(self) -> None:
        with suppress(FileNotFoundError):
            shutil.rmtree(self.folder)

    @property
    def _file(self) -> Path:
        return self.folder / "drawing.json"

    @property
    def _labels(self) -> LabelStore:
        return LabelStore(self.folder / "labels")


def _default_folder() -> Path:
    return platformdirs.user_data_path("napari-mixtures", appauthor=False) / "recovery"


@dataclass(frozen=True)
class RecoveryStore:
    """All the drawings in a `folder`, by default the one in the user's data folder."""

    folder: Path = field(default_factory=_default_folder)

    def new_drawing(self, key: str, role: str) -> StoredDrawing:
        """A place for a drawing on the image with this `image_key`. It replaces no earlier one."""
        return StoredDrawing(self.folder / f"{key}.{role}.{secrets.token_hex(4)}")

    def drawings(self, key: str = "*") -> list[StoredDrawing]:
        """The drawings on the image with this key, or on all images, the latest first."""
        dated = []
        for file in self.folder.glob(f"{key}.*.*/drawing.json"):
            with suppress(FileNotFoundError):  # Another napari has just deleted it.
                dated.append((file.stat().st_mtime_ns, file.parent))
        return [StoredDrawing(folder) for _, folder in sorted(dated, reverse=True)]

    def prune(self) -> None:
        """Delete the oldest drawings that exceed the store's limits, but never the latest."""
        total_bytes = 0
        for index, drawing in enumerate(self.drawings()):
            with suppress(FileNotFoundError):
                total_bytes += sum(file.stat().st_size for file in drawing.folder.rglob("*"))
            if index and (index >= MAX_DRAWINGS or total_bytes > MAX_BYTES):
                drawing.delete()

    def clear(self) -> None:
        """Delete every drawing."""
        with suppress(FileNotFoundError):
            shutil.rmtree(self.folder)


def _reshaped(labels: Array, shape: tuple[int, ...]) -> Array:
    return labels if labels.shape == shape else lazy_if_zarr(labels).reshape(shape)


def _sample_tiles(pixels: Array) -> list[Array]:
    """A small array whole, or else tiles of its two longest axes, spread along its diagonal."""
    if prod(pixels.shape) <= HASHED_PIXELS:
        return [pixels]
    longest = np.argsort(pixels.shape, kind="stable")[-2:]
    sides = [SAMPLE_SIDE if axis in longest else 1 for axis in range(pixels.ndim)]
    room = np.maximum(np.subtract(pixels.shape, sides), 0)
    corners = (room * (2 * tile + 1) // (2 * SAMPLE_TILES) for tile in range(SAMPLE_TILES))
    return [pixels[tuple(map(slice, corner, corner + sides))] for corner in corners]

"""Strokes, masks and labels stored as OME-Zarr. Only chunks that hold a label are written.

A folder cannot be replaced atomically, so each save makes a new numbered version, and then deletes
the older ones.
"""

import re
import shutil
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import zarr

from ..data import checks
from ..data.atomic import PARTIAL, flush, saving, scratch
from ..data.progress import Progress, silent
from ..data.scan import Scan
from ..data.tissue_class import TissueClass
from ..engine.tiles import NamedArray
from ..io.label_chunks import LabelSummary, chunk_shape, copied, labels_scan, summarise
from ..io.lazy_files import reading
from ..io.records import read_record
from ..io.writing.maps import Map, record_of
from ..io.writing.storing import StoredMap
from ..io.zarr.writer import finish_image

T = TypeVar("T")
VERSION_NAME = re.compile(r"([1-9][0-9]*)\.ome\.zarr")
ABANDONED_SECONDS = 24 * 3600
"""No write takes a day, so a hidden folder of that age was left by a crash."""


@dataclass(frozen=True)
class LabelStore:
    """The numbered versions of some labels in a `folder`. The highest is the current one."""

    folder: Path

    @property
    def ids(self) -> list[int]:
        """The labels that occur."""
        summary = self._read(read_summary)
        return summary.ids if summary else []

    @property
    def digest(self) -> str | None:
        """A digest of the pixels, or None if no pixel has a label."""
        summary = self._read(read_summary)
        return summary.digest if summary and summary.ids else None

    def load(self) -> NamedArray | None:
        """A copy in memory that can be painted on, with its axes in the order tzyx."""
        return self._read(read_labels)

    def save(
        self,
        labels: NamedArray,
        scan: Scan,
        classes: Sequence[TissueClass] = (),
        progress: Progress = silent,
    ) -> LabelSummary:
        """Replace them with labels that lie on this scan, and wait until the disk has them."""
        with saving(self.folder), scratch(self.folder) as hidden:
            new = hidden / "new"
            summary = write_labels(new, self.folder.name, labels, scan, classes, progress)
            flush(*new.rglob("*"), new)
            number = self._claim(new)
            flush(self.folder, self.folder.parent)
            with suppress(OSError):  # What stays is only in the way, and goes next time.
                for older in filter(number.__gt__, self._numbers()):
                    self._path(older).rename(hidden / str(older))
                sweep_abandoned(self.folder)
        return summary

    def _read(self, reader: Callable[[Path], T]) -> T | None:
        """Call `reader` on the current version, if any, and again if it is replaced meanwhile."""
        while numbers := self._numbers():
            path = self._path(max(numbers))
            try:
                content = reader(path)
            except (OSError, ValueError):
                if path.exists():
                    raise
            else:
                if path.exists():
                    return content
        return None

    def _claim(self, new: Path) -> int:
        """Rename the folder `new` to the next free version, and return that number."""
        while True:
            number = max(self._numbers(), default=0) + 1
            try:
                new.rename(self._path(number))
                return number
            except OSError:
                if max(self._numbers(), default=0) < number:  # Otherwise another writer was first.
                    raise

    def _numbers(self) -> list[int]:
        matches = (VERSION_NAME.fullmatch(path.name) for path in self.folder.glob("*"))
        return [int(match[1]) for match in matches if match]

    def _path(self, number: int) -> Path:
        return self.folder / f"{number}.ome.zarr"


def write_labels(
    folder: Path,
    name: str,
    labels: NamedArray,
    scan: Scan,
    classes: Sequence[TissueClass],
    progress: Progress,
) -> LabelSummary:
    """Write labels as an OME-Zarr of one level, whose record has their summary."""
    image = Map(name, labels_scan(labels, scan), classes)
    array = zarr.create_array(
        zarr.storage.LocalStore(folder / "0"),
        shape=tuple(map(image.scan.size, image.axes)),
        chunks=chunk_shape(labels, image.axes),
        dtype=_dtype(labels.array),
        compressors=zarr.codecs.BloscCodec(cname="zstd", clevel=1, shuffle="shuffle"),
        dimension_names=tuple(image.axes),
    )
    summary = summarise(labels, name, NamedArray(array, image.axes), progress)
    stored = StoredMap(image, folder, array, np.zeros((2, 1)))
    finish_image(stored, record_of(None, summary._asdict()), silent, coarsest=checks.MAX_SIDE)
    return summary


def read_summary(folder: Path) -> LabelSummary:
    """The IDs and digest that `write_labels` recorded in a folder."""
    settings = read_record(folder).get("settings", {})
    if not set(LabelSummary._fields) <= set(settings):
        raise ValueError(f"{folder} is damaged: it does not say what it holds.")
    return LabelSummary(*(settings[name] for name in LabelSummary._fields))


def open_labels(folder: Path) -> NamedArray:
    """What `write_labels` wrote, as a zarr array on the disk. It is not checked."""
    array = zarr.open_array(zarr.storage.LocalStore(folder / "0", read_only=True), mode="r")
    return NamedArray(array, "".join(array.metadata.dimension_names))


def read_labels(folder: Path) -> NamedArray:
    """A checked copy in memory of what `write_labels` wrote."""
    expected = read_summary(folder).digest
    with reading(folder):
        copy, summary = copied(open_labels(folder))
        # Zarr reads a chunk that is gone, as after a copy that was cut short, as zeros.
        if summary.digest != expected:
            raise ValueError("some of its chunks are missing or changed; restore it from a copy")
    return copy


def sweep_abandoned(folder: Path) -> None:
    """Delete the unfinished writes that crashes have left in a folder."""
    for hidden in folder.glob(f".*{PARTIAL}"):
        if time.time() - hidden.stat().st_mtime > ABANDONED_SECONDS:
            shutil.rmtree(hidden)


def _dtype(array: Any) -> np.dtype:
    """The smallest unsigned type that is known to hold these labels, without a pass over them."""
    if array.dtype.kind in "ub":
        return np.dtype(f"u{min(array.dtype.itemsize, 4)}")
    if isinstance(array, np.ndarray):
        return np.min_scalar_type(int(np.clip(np.rint(array.max()), 0, checks.MAX_ID)))
    return np.dtype(np.uint32)

"""Strokes, masks and labels as OME-Zarr, at a cost that follows what is painted in them."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from math import prod
from pathlib import Path
from typing import Any, NamedTuple

import dask.array as da
import numpy as np
import zarr

from ..data import checks
from ..data.progress import Progress, part, silent
from ..data.scan import Scan, arrange
from ..data.tissue_class import TissueClass
from ..engine.tiles import GRID, Named, Region, over_regions
from ..engine.waves import boxes, waves, whole
from ..io.lazy_files import reading
from ..io.records import read_record
from ..io.writing.maps import Map, record_of
from ..io.writing.storing import Stored
from ..io.zarr.writer import finish_image
from ..prepare.stroke_reading import stored_boxes
from .durable import Revisions, digest_of

SIDE = 512
"""Of a chunk, in pixels. Planes that are smaller share one."""
DENSE_PIXELS = 2**26
"""Labels with more are read into compressed chunks, and only into those that hold something."""


class Content(NamedTuple):
    """The `ids` in some labels, a `digest` of their pixels, and how many `chunks` hold any."""

    ids: list[int]
    digest: str
    chunks: int


@dataclass(frozen=True)
class LabelStore:
    """One image's labels of one `kind`, such as "strokes", in the revisions under a `folder`."""

    folder: Path
    kind: str

    @property
    def revisions(self) -> Revisions:
        return Revisions(self.folder / self.kind, ".ome.zarr")

    @property
    def notes(self) -> dict[str, Any]:
        """The fields of `Content` and all else that was saved with the labels. Empty if none."""
        return self.revisions.read(_notes) or {}

    @property
    def ids(self) -> list[int]:
        return self.notes.get("ids", [])

    @property
    def digest(self) -> str | None:
        """None if no pixel has a label."""
        notes = self.notes
        return notes["digest"] if notes.get("ids") else None

    def load(self) -> Named | None:
        """A copy in memory that can be painted on, with its axes in the order of `GRID`."""
        return self.revisions.read(_loaded)

    def save(
        self,
        labels: Named,
        scan: Scan,
        classes: Sequence[TissueClass] = (),
        notes: Mapping[str, Any] | None = None,
        progress: Progress = silent,
    ) -> Content:
        """Replace them with labels that lie on this scan."""
        one = Map(self.kind, labels_scan(labels, scan), classes)
        with self.revisions.next() as folder:
            array = zarr.create_array(
                zarr.storage.LocalStore(folder / "0"),
                shape=tuple(map(one.scan.size, one.axes)),
                chunks=_chunk(labels, one.axes),
                dtype=_dtype(labels.array),
                compressors=zarr.codecs.BloscCodec(cname="zstd", clevel=1, shuffle="shuffle"),
                dimension_names=tuple(one.axes),
            )
            content = content_of(labels, self.kind, Named(array, one.axes), part(progress, 0, 1))
            record = record_of(None, {**content._asdict(), **(notes or {})})
            stored = Stored(one, folder, array, np.zeros((2, 1)))
            finish_image(stored, record, silent, coarsest=checks.MAX_SIDE)
        return content


def labels_scan(labels: Named, scan: Scan) -> Scan:
    """Labels with an image's geometry. They may lack its time axis."""
    axes = "".join(axis for axis in scan.label_axes if axis != "t" or "t" in labels.axes)
    array = arrange(lazy_if_stored(labels.array), labels.axes, axes)
    return replace(scan.with_labels(da.empty(scan.label_shape, chunks=-1)), data=array, axes=axes)


def lazy_if_stored(array: Any) -> Any:
    return da.from_array(array, array.chunks, name=False) if is_stored(array) else array


def is_stored(array: Any) -> bool:
    return isinstance(array, zarr.Array)


def blank(shape: Sequence[int], axes: str, dtype: Any = np.uint8) -> Named:
    """Zeros that can be painted on."""
    if prod(shape) <= DENSE_PIXELS:
        return Named(np.zeros(shape, dtype), axes)
    chunks = _chunk(Named(np.broadcast_to(0, shape), axes), axes)
    return Named(zarr.zeros(tuple(shape), chunks=chunks, dtype=dtype), axes)


def content_of(
    labels: Named, name: str = "labels", copy: Named | None = None, progress: Progress = silent
) -> Content:
    """Check labels and describe them, whatever their type and chunks. `copy` gets their pixels."""
    ids, digests = set[int](), []
    for region, piece in pieces(labels, progress):
        values = np.unique(piece[piece != 0])
        own = checks.painted_ids(name, values)
        piece = (np.rint(piece) if piece.dtype.kind == "f" else piece).astype(own.dtype)
        ids.update(own.tolist())
        digests.append(([side.start for side in region], hashlib.sha256(piece.data).hexdigest()))
        if copy is not None:
            copy.array[copy.index(region)] = arrange(piece, GRID, copy.axes)
    return Content(sorted(ids), digest_of(_shape(labels), sorted(digests)), len(digests))


def pieces(labels: Named, progress: Progress = silent) -> Iterator[tuple[Region, np.ndarray]]:
    """A copy of each chunk that holds something, along t, z, y and x, with its place."""
    shape, chunk = _shape(labels), _chunk(labels, GRID)
    if isinstance(labels.array, da.Array):
        groups = list(waves(shape, chunk, labels))
    elif (written := stored_boxes(labels.array, labels.axes, shape)) is None:
        groups = [[region] for region in boxes(whole(shape), chunk)]
    else:
        corners = sorted({corner for box in written for corner in _corners(box, chunk)})
        ends = (zip(corner, chunk, shape, strict=True) for corner in corners)
        groups = [[tuple(slice(at, min(at + n, size)) for at, n, size in one)] for one in ends]
    for done, regions in enumerate(groups):
        step = part(progress, done / len(groups), (done + 1) / len(groups))
        found = over_regions(_unless_empty, [labels], regions, step)
        yield from (pair for pair in zip(regions, found, strict=True) if pair[1] is not None)


def fill_in(labels: Named, others: Named) -> None:
    """Give `labels` the `others` wherever they have none themselves."""
    for region, piece in pieces(others):
        own, theirs = labels.array[labels.index(region)], arrange(piece, GRID, labels.axes)
        labels.array[labels.index(region)] = np.where(own, own, theirs)


def _unless_empty(region: Region, piece: np.ndarray) -> np.ndarray | None:
    return np.array(piece, order="C") if piece.any() else None


def _corners(box: Region, chunk: Sequence[int]) -> Iterator[tuple[int, ...]]:
    """Of the chunks that a box touches."""
    spans = zip(box, chunk, strict=True)
    return product(*(range(side.start // n * n, side.stop, n) for side, n in spans))


def _shape(labels: Named) -> tuple[int, ...]:
    sizes = dict(zip(labels.axes, map(int, labels.array.shape), strict=True))
    return tuple(sizes.get(axis, 1) for axis in GRID)


def _chunk(labels: Named, axes: str) -> tuple[int, ...]:
    frames, slices, *plane = _shape(labels)
    plane = [min(size, SIDE) for size in plane]
    depth = min(SIDE**2 // prod(plane), slices)
    chunk = (min(SIDE**2 // prod(plane) // depth, frames), depth, *plane)
    return tuple(chunk[GRID.index(axis)] for axis in axes)


def _dtype(array: Any) -> np.dtype:
    """The smallest unsigned type that is known to hold these labels, without a pass over them."""
    if array.dtype.kind in "ub":
        return np.dtype(f"u{min(array.dtype.itemsize, 4)}")
    if isinstance(array, np.ndarray):
        return np.min_scalar_type(int(np.clip(np.rint(array.max()), 0, checks.MAX_ID)))
    return np.dtype(np.uint32)


def _notes(folder: Path) -> dict[str, Any]:
    notes = read_record(folder).get("settings", {})
    if not set(Content._fields) <= set(notes):
        raise ValueError(f"{folder} is damaged: it does not say what it holds.")
    return notes


def _loaded(folder: Path) -> Named:
    expected = _notes(folder)["digest"]
    with reading(folder):
        array = zarr.open_array(zarr.storage.LocalStore(folder / "0", read_only=True), mode="r")
        axes = "".join(array.metadata.dimension_names)
        copy = blank(array.shape, axes, array.dtype)
        # Zarr reads a chunk that is gone, as after a copy that was cut short, as zeros.
        if content_of(Named(array, axes), copy=copy).digest != expected:
            raise ValueError("some of its chunks are missing or changed; restore it from a copy")
    return copy

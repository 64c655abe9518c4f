"""What MetaImage and NRRD share: a text header, with the voxels after it or in other files."""

import math
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice, takewhile
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from ...data import checks
from ...data.scan import Scan
from ...data.units import Length
from ..axes import frame_timing, geometry
from ..lazy_files import Box, FileSnapshot, RawArray, box_shape, chunk_shape, lazy_array, reading

MAX_HEADER_BYTES = 2**26
"""The most that a header may take. A tracked ultrasound sweep has about 1 KiB for each frame."""
MAX_HEADER_LINES = 2**20
MAX_DATA_FILES = 2**17
"""Each is checked when the header is read, and takes about 1 KiB of memory."""

Voxels = Callable[[Box], np.ndarray]
Opener = Callable[[FileSnapshot, tuple[int, ...]], Voxels]
"""Gives the reader of one data file, from that file and the shape of what it holds."""


@dataclass(frozen=True)
class Axis:
    """One axis of a file.

    `kind` is "t", "c" or "space". `stride` leads from one voxel to the next, in right, anterior and
    superior coordinates, if the file says where it lies.
    """

    size: int
    kind: str
    step: Length | None = None
    stride: np.ndarray | None = None


def header_lines(path: Path, is_last: Callable[[str], bool]) -> tuple[list[str], int]:
    """A file's first lines, up to the one that ends its header, and the offset after them."""
    lines = list[str]()
    with path.open("rb") as file:
        for line in islice(_lines(file), MAX_HEADER_LINES):
            lines.append(line)
            if is_last(line):
                break
        return lines, file.tell()


def data_files(header: Path, field: str, list_offset: int) -> list[Path]:
    """The files that a header names.

    They must lie in its folder or below, so that a header cannot have private files copied.

    Parameters
    ----------
    header : Path
    field : str
        One name; ``LIST``; or a printf pattern with its first number, last number and step.
    list_offset : int
        Where in the header file the names of a ``LIST`` start, in bytes.
    """
    words, names = field.split(), [field]
    if words[:1] == ["LIST"]:
        with header.open("rb") as file:
            file.seek(list_offset)
            names = list(islice(filter(None, _lines(file)), MAX_DATA_FILES + 1))
    elif "%" in field and len(words) >= 4:
        first, last, step = map(int, words[1:4])
        numbers = range(first, last + (1 if step > 0 else -1), step)
        names = [words[0] % number for number in numbers[: MAX_DATA_FILES + 1]]
    if len(names) > MAX_DATA_FILES:
        raise ValueError(f"it names too many data files: the limit is {MAX_DATA_FILES:,}")
    folder, files = os.path.normpath(header.parent), []
    for name in names:
        files.append(Path(os.path.normpath(header.parent / name)))
        if not files[-1].is_relative_to(folder):
            raise ValueError(f"its data file {name} is outside its folder; move it there")
        if not files[-1].is_file():
            raise ValueError(f"its data file {name} is missing")
    return files


def is_sweep(fields: Mapping[str, Any], frame: int | None = None) -> bool:
    """Whether a header has the Plus toolkit's fields for this frame, or else for any frame."""
    prefix = "Seq_Frame" if frame is None else f"Seq_Frame{frame:04}_"
    return any(name.startswith(prefix) for name in fields)


def sweep_timing(fields: Mapping[str, Any], count: int) -> dict[str, Any]:
    """The `frame_timing` of a Plus toolkit sweep, if all `count` frames have a timestamp."""
    stamps = (fields.get(f"Seq_Frame{frame:04}_Timestamp") for frame in range(count))
    seconds = np.array(list(takewhile(bool, stamps)), float)
    return frame_timing(seconds) if len(seconds) == count else {}


def _lines(file: BinaryIO) -> Iterator[str]:
    """The next lines without trailing spaces, as far as `MAX_HEADER_BYTES` into the file."""
    while line := file.readline(MAX_HEADER_BYTES - file.tell()):
        yield line.decode(errors="surrogateescape").rstrip()


def raw_voxels(
    source: FileSnapshot, offset: int, shape: tuple[int, ...], dtype: np.dtype
) -> RawArray:
    """Uncompressed voxels. A negative `offset` says that they end with the file."""
    size = math.prod(shape) * dtype.itemsize
    raw = RawArray(source.path, offset if offset >= 0 else max(source.size - size, 0), shape, dtype)
    source.require(raw.end)
    return raw


def voxel_scan(
    header: Path,
    files: Sequence[Path],
    opener: Opener,
    dtype: np.dtype,
    axes: Sequence[Axis],
    origin: np.ndarray,
    **fields: Any,
) -> Scan:
    """A scan from a file's `axes`, slowest first, without those of length 1.

    Parameters
    ----------
    header : Path
    files : sequence of Path
        Each holds an equal part of the voxels.
    opener : callable
    dtype : dtype
    axes : sequence of Axis
    origin : ndarray of shape (3,)
        The first voxel's place, in the coordinates of the axes' strides.
    **fields
        More of the scan's.
    """
    shape = tuple(axis.size for axis in axes)
    if min(shape) < 1:
        raise ValueError(f"it holds no image, but an array of shape {shape}")
    letters = _letters(axes)
    kept = sorted(letters)
    named, sizes = "".join(letters[i] for i in kept), [shape[i] for i in kept]
    checks.image_size(sizes, named)

    outer, part = _split(shape, len(files))
    sources = [FileSnapshot.of(file) for file in files]
    parts = [(source, opener(source, part)) for source in sources]
    # Whole rows make a chunk one run of a compressed stream.
    row_axis = len(shape) - (2 if named[-1] == "c" else 1)
    stored = [shape[i] if i >= row_axis else 1 for i in kept]
    chunks = chunk_shape(sizes, named, dtype, stored)
    reader = partial(_read_box, parts, outer, part, kept)
    data = lazy_array(FileSnapshot.of(header), reader, sizes, dtype, chunks, files)

    steps = {letters[i]: step for i in kept if (step := axes[i].step)}
    space = sorted(
        (i for i, a in enumerate(axes) if a.kind == "space"), key=lambda i: i not in kept
    )
    affine = _affine([axes[i].stride for i in space[:3]], origin)
    if "t" not in named:
        fields = {name: value for name, value in fields.items() if not name.startswith("frame_")}
    return Scan(data, named, affine=affine, **geometry(named, steps), **fields)


def _letters(axes: Sequence[Axis]) -> dict[int, str]:
    """A letter for each axis that is kept, by its index. Any single plane is `yx`."""
    space = [i for i, axis in enumerate(axes) if axis.kind == "space"]
    while len(space) > 2 and (flat := [i for i in space if axes[i].size == 1]):
        space.remove(flat[0])
    others = {i: axis.kind for i, axis in enumerate(axes) if axis.kind != "space" and axis.size > 1}
    if not 2 <= len(space) <= 3 or len(set(others.values())) < len(others):
        shape = tuple(axis.size for axis in axes)
        raise ValueError(f"its shape {shape} is not a plane or a volume, with frames and channels")
    return dict(zip(space, "zyx"[-len(space) :], strict=True)) | others


def _affine(strides: Sequence[np.ndarray | None], origin: np.ndarray) -> np.ndarray | None:
    """The 4 x 4 affine from each axis's RAS stride, or None if a stride is not known.

    For a single plane, the third column is its unit normal.
    """
    columns = [stride for stride in strides if stride is not None]
    if len(columns) < len(strides):
        return None
    if len(columns) == 2:
        normal = np.cross(columns[1], columns[0])
        columns.append(normal / (np.linalg.norm(normal) or 1))
    affine = np.eye(4)
    affine[:3] = np.transpose([*columns, origin])
    if not np.isfinite(affine).all() or not np.linalg.det(affine):
        raise ValueError("its directions or spacing give a voxel no size")
    return affine + 0.0


def _split(shape: tuple[int, ...], count: int) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """How many files lie along each of the slowest axes, and the shape of what one holds."""
    for axis, size in enumerate(shape):
        along, rest = divmod(count, math.prod(shape[:axis]))
        if along and not rest and not size % along:
            return (*shape[:axis], along), (size // along, *shape[axis + 1 :])
    raise ValueError(f"it names {count} data files, which do not fit its shape {shape}")


def _read_box(
    parts: Sequence[tuple[FileSnapshot, Voxels]],
    outer: tuple[int, ...],
    held: tuple[int, ...],
    kept: Sequence[int],
    box: Box,
) -> np.ndarray:
    """Read a box along the `kept` axes, from the data files that hold it.

    `outer` counts the files along the slowest axes, and `held` is the shape in each.
    """
    asked = dict(zip(kept, box, strict=True))
    depth, ndim = held[0], len(outer) - 1 + len(held)
    whole = tuple(asked.get(i, slice(0, 1)) for i in range(ndim))
    *before, along = whole[: len(outer)]
    blocks = []
    for place in np.ndindex(box_shape(tuple(before))):
        for number in range(along.start // depth, (along.stop - 1) // depth + 1):
            index = [*(i + part.start for i, part in zip(place, before, strict=True)), number]
            source, voxels = parts[np.ravel_multi_index(index, outer)]
            at = number * depth
            within_file = slice(max(along.start - at, 0), min(along.stop - at, depth))
            with reading(source.path):
                source.check()
                blocks.append(voxels((within_file, *whole[len(outer) :])))
    return np.concatenate(blocks).reshape(box_shape(box))

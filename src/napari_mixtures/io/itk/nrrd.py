"""NRRD: `.nrrd`, or `.nhdr` with its data files, as ITK, 3D Slicer and the Plus toolkit write them.

References
----------
.. [1] "Definition of NRRD File Format", https://teem.sourceforge.net/nrrd/format.html
"""

import bz2
import io
import math
import re
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import nrrd
import numpy as np

from ...data.scan import Scan
from ...data.tissue_class import TissueClass
from ...data.units import SECONDS, Length, seconds, symbol
from ..axes import GUESSED_STACK, RGB, RGBA, frame_timing
from ..deflated import DeflatedArray, gunzipped_size
from ..lazy_files import Box, FileSnapshot, Item, check_decoded_size, refuse_item
from .slicer import as_labels, list_segments
from .voxel_files import (
    Axis,
    Voxels,
    data_files,
    header_lines,
    is_sweep,
    raw_voxels,
    sweep_timing,
    voxel_scan,
)

TO_RAS = {
    **dict.fromkeys(("right-anterior-superior", "ras", "rast"), (1, 1, 1)),
    **dict.fromkeys(("left-anterior-superior", "las", "last"), (-1, 1, 1)),
}
"""The signs that turn a space's coordinates into right, anterior and superior."""
LPS = (-1, -1, 1)
"""The signs for left, posterior and superior, which ITK takes every other space to be."""
SPATIAL_KINDS = ("domain", "space", "???", "none")
"""The kinds of axis that may be spatial."""
CHANNEL_NAMES = {"rgb-color": RGB, "rgba-color": RGBA, "complex": ("real", "imaginary")}
"""By the kind of a channel axis."""
FIELD_SPELLINGS = {"datafile": "data file", "lineskip": "line skip", "byteskip": "byte skip"}
VECTOR_FIELDS = ("space directions", "space origin", "measurement frame")
KEYWORD_FIELDS = ("type", "encoding", "endian", "space", "kinds")
"""The fields whose values may be in any case."""
KEY_PREFIXES = ("Segment", "Seq_Frame", "axis ")
"""The key/value pairs that are used: those of segmentations, sweeps and sequences."""
TEXT_ENCODINGS = ("ascii", "text", "txt")


def read(path: Path, item: Item) -> Scan:
    """Open an image, or a 3D Slicer segmentation, of which `item` chooses one segment."""
    header, length = _header(path)
    dtype = _dtype(header)
    segments = list_segments(header) if dtype.kind in "iu" else []
    if not segments:
        refuse_item(item)
    encoding, skip = header["encoding"], header.get("byte skip", 0)

    def opener(source: FileSnapshot, shape: tuple[int, ...]) -> Voxels:
        with source.path.open("rb") as file:
            file.seek(length if source.path == path else 0)
            for _ in range(min(header.get("line skip", 0), source.size)):
                file.readline()
            start = file.tell()
        # A byte skip counts decompressed bytes, and -1 says that the voxels end with the data.
        if encoding == "raw":
            return raw_voxels(source, start + skip if skip >= 0 else skip, shape, dtype)
        if encoding in ("gzip", "gz"):
            size = math.prod(shape) * dtype.itemsize
            before = skip if skip >= 0 else max(gunzipped_size(source, start) - size, 0)
            return DeflatedArray(source, start, shape, dtype, before)
        check_decoded_size(shape, dtype)
        if encoding in ("bzip2", "bz2"):
            return partial(_crop, partial(_load_bzip2, source, start, skip, shape, dtype))
        if encoding in TEXT_ENCODINGS and skip >= 0:
            return partial(_crop, partial(_load_text, source, start + skip, shape, dtype))
        raise ValueError(f"its {encoding} encoding is not read; save it as raw or gzip")

    axes, origin, fields = _layout(header)
    scan = voxel_scan(path, files_of(path), opener, dtype, axes, origin, **fields)
    return as_labels(scan, segments, header, item) if segments else scan


def files_of(path: Path) -> list[Path]:
    """The files that hold a header's voxels."""
    header, length = _header(path)
    return data_files(path, header["data file"], length) if "data file" in header else [path]


def read_classes(path: Path) -> list[TissueClass] | None:
    """The segments of a 3D Slicer segmentation as classes, or None for any other file."""
    header, _ = _header(path)
    segments = list_segments(header) if _dtype(header).kind in "iu" else []
    return [segment.tissue_class for segment in segments] or None


def _header(path: Path) -> tuple[dict[str, Any], int]:
    """The fields and key/value pairs, and the offset of the data or of a `LIST` of files."""
    with path.open("rb") as file:
        if file.read(4) != b"NRRD":
            raise ValueError("it is not a NRRD file")
    (magic, *lines), length = header_lines(path, _ends_header)
    pairs, fields = {}, [magic]
    for line in lines:
        key, separator, value = line.partition(":=")
        if separator and ": " not in key:  # pynrrd would confuse a key with a field of its name
            if key.startswith(KEY_PREFIXES):
                pairs[key] = value.strip()
        elif line and not line.startswith("#"):
            fields.append(_normalised_field(line))
    try:
        parsed = dict(nrrd.read_header(fields))
    except (nrrd.NRRDError, ValueError, IndexError) as error:
        raise ValueError(f"its header is truncated or damaged ({error})") from error
    if missing := [name for name in ("type", "sizes", "encoding") if name not in parsed]:
        raise ValueError(f"it is truncated or damaged: its header has no {missing[0]}")
    return pairs | parsed, length


def _ends_header(line: str) -> bool:
    return not line or bool(re.match(r"(?i:data ?file): *LIST\b", line))


def _normalised_field(line: str) -> str:
    """A field in the one spelling that pynrrd parses, out of those that the format allows."""
    name, colon, value = line.partition(":")
    name = FIELD_SPELLINGS.get(name.lower(), name.lower())
    if name in VECTOR_FIELDS:
        value = " ".join(re.findall(r"\(.*?\)|[^(]{1,4}", "".join(value.lower().split())))
    return name + colon + (value.lower() if name in KEYWORD_FIELDS else value)


def _dtype(header: Mapping[str, Any]) -> np.dtype:
    """The type of a voxel, which pynrrd tells by decoding an empty array."""
    empty = {"type": header["type"], "endian": header.get("endian", "little"), "encoding": "raw"}
    try:
        dtype = nrrd.read_data(empty | {"dimension": 1, "sizes": np.array([0])}, io.BytesIO()).dtype
    except (KeyError, ValueError):
        raise ValueError(f"it holds values of type {header['type']}, not numbers") from None
    if "endian" not in header and dtype.itemsize > 1 and header["encoding"] not in TEXT_ENCODINGS:
        raise ValueError("its header does not give the order of a value's bytes")
    return dtype


def _layout(header: Mapping[str, Any]) -> tuple[list[Axis], np.ndarray, dict[str, Any]]:
    """The axes, slowest first; the first voxel's RAS position; and more fields of the `Scan`."""
    sizes = header["sizes"].tolist()

    def per_axis(name: str, default: Any) -> list[Any]:
        values = list(header.get(name, [default] * len(sizes)))
        if len(values) != len(sizes):
            raise ValueError(f"it has {len(values)} {name} for {len(sizes)} axes")
        return values

    signs = np.array(TO_RAS.get(header.get("space", "").removesuffix("-time"), LPS))
    units = [unit or "mm" for unit in header.get("space units", [""])]
    to_first_unit = [Length(1.0, unit).to(symbol(units[0])) for unit in (units * 3)[:3]]

    def to_ras(vector: np.ndarray) -> np.ndarray:
        return np.pad(vector, (0, 3))[:3] * signs * to_first_unit

    kinds, directions = per_axis("kinds", "domain"), per_axis("space directions", [np.nan])
    described = zip(
        sizes, kinds, directions, per_axis("spacings", np.nan), per_axis("units", ""), strict=True
    )
    sweep = is_sweep(header)
    # A sweep of one frame may have no axis for time.
    last_is_time = sweep and (kinds[-1] == "list" or is_sweep(header, frame=sizes[-1] - 1))
    axes, fields = list[Axis](), dict[str, Any]()
    for i, (size, kind, direction, step, unit) in enumerate(described):
        has_direction = np.isfinite(direction).all()
        spatial = kind in SPATIAL_KINDS and (has_direction or "space directions" not in header)
        timed = kind == "time" or symbol(unit) in SECONDS
        if last_is_time and i == len(sizes) - 1:
            axes.append(Axis(size, "t"))
            fields |= sweep_timing(header, size)
        elif spatial and not timed and sum(axis.kind == "space" for axis in axes) < 3:
            if has_direction:
                length = float(f"{np.linalg.norm(to_ras(direction)):.12g}")
                axes.append(Axis(size, "space", Length(length, units[0]), to_ras(direction)))
            else:
                axes.append(Axis(size, "space", Length(float(step), unit or "mm")))
        elif spatial or timed or f"axis {i} index values" in header:
            if has_direction and len(direction) > 3:
                step, unit = abs(direction[3]), "".join(units[3:4])
            axes.append(Axis(size, "t"))
            fields |= {"frame_interval": seconds(step, unit)} | _sequence_timing(header, i, size)
        else:
            axes.append(Axis(size, "c"))
            if len(CHANNEL_NAMES.get(kind, ())) == size:
                fields["channel_names"] = CHANNEL_NAMES[kind]
            if size > 1 and kind in ("list", *SPATIAL_KINDS):  # which may as well be frames
                fields["metadata"] = GUESSED_STACK
    if sweep and all(axis.step.value == 1 for axis in axes if axis.step):  # never calibrated
        axes = [Axis(axis.size, axis.kind) for axis in axes]
    return axes[::-1], to_ras(np.nan_to_num(header.get("space origin", np.zeros(3)))), fields


def _sequence_timing(header: Mapping[str, Any], axis: int, count: int) -> dict[str, Any]:
    """The `frame_timing` of a 3D Slicer sequence, whose times are in the unit of their axis."""
    values = header.get(f"axis {axis} index values", "").split()
    unit = symbol("".join(header.get("units", [])[axis : axis + 1]))
    numeric = header.get(f"axis {axis} index type") == "numeric"
    if not numeric or unit not in SECONDS or len(values) != count:
        return {}
    return frame_timing(np.array(values, float) * SECONDS[unit])


@lru_cache(maxsize=2)
def _load_bzip2(
    source: FileSnapshot, start: int, skip: int, shape: Sequence[int], dtype: np.dtype
) -> np.ndarray:
    """All voxels of a file. It can only be read from its start, so the latest stay in memory."""
    size = math.prod(shape) * dtype.itemsize
    try:
        with bz2.open(io.BytesIO(source.path.read_bytes()[start:])) as stream:
            stream.seek(skip if skip >= 0 else stream.seek(0, io.SEEK_END) - size)
            return np.frombuffer(stream.read(size), dtype).reshape(shape)
    except (ValueError, OSError, EOFError) as error:
        raise ValueError("its data is truncated or damaged") from error


@lru_cache(maxsize=2)
def _load_text(
    source: FileSnapshot, start: int, shape: Sequence[int], dtype: np.dtype
) -> np.ndarray:
    """All voxels of a file. It can only be read from its start, so the latest stay in memory."""
    try:
        return np.fromstring(
            source.path.read_bytes()[start:], dtype.newbyteorder("="), sep=" "
        ).reshape(shape)
    except ValueError as error:
        raise ValueError("its data is truncated or damaged") from error


def _crop(load: Callable[[], np.ndarray], box: Box) -> np.ndarray:
    return load()[box].copy()

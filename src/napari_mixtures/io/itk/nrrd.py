"""NRRD: `.nrrd`, or `.nhdr` with its data files, as ITK and 3D Slicer write them."""

import io
from collections.abc import Mapping, Sequence
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import nrrd
import numpy as np

from ...data.scan import Scan
from ...data.units import SECONDS, Length, seconds, symbol
from ..axes import RGBA, timing
from ..deflated import Deflated
from ..lazy_files import Box, Item, Source, check_piece, refuse_item
from .voxel_files import Axis, Voxels, data_files, header_lines, raw_voxels, voxel_scan

TO_RAS = {
    **dict.fromkeys(("right-anterior-superior", "ras", "rast"), (1, 1, 1)),
    **dict.fromkeys(("left-anterior-superior", "las", "last"), (-1, 1, 1)),
}
"""The signs that turn a space's coordinates into NIfTI's."""
LPS = (-1, -1, 1)
"""The signs for left, posterior and superior, which ITK takes every other space to be."""
DOMAIN = ("domain", "space", "???", "none")
"""The kinds of axis that may be spatial."""
CHANNEL_NAMES = {"rgb-color": RGBA[:3], "rgba-color": RGBA, "complex": ("real", "imaginary")}
OLD_NAMES = ("data file", "line skip", "byte skip")
"""Fields that may also be spelled without the space."""


def read(path: Path, item: Item) -> Scan:
    refuse_item(item)
    header, length, _ = _header(path)
    encoding = header["encoding"].lower()
    form = {name: header[name] for name in ("type", "endian") if name in header}
    try:
        dtype = _decoded({"endian": "little"} | form, "raw", (0,), io.BytesIO()).dtype
    except (KeyError, ValueError):
        raise ValueError(f"it holds values of type {header['type']}, not numbers") from None
    if "endian" not in form and dtype.itemsize > 1 and encoding not in ("ascii", "text", "txt"):
        raise ValueError("its header does not give the order of a value's bytes")

    def opener(source: Source, shape: tuple[int, ...]) -> Voxels:
        with source.path.open("rb") as file:
            file.seek(length if source.path == path else 0)
            for _ in range(min(header.get("line skip", 0), source.size)):
                file.readline()
            start, skip = file.tell(), header.get("byte skip", 0)
        if encoding == "raw":
            return raw_voxels(source, start + skip if skip >= 0 else skip, shape, dtype)
        if encoding in ("gzip", "gz") and skip >= 0:
            return Deflated(source, start, shape, dtype, skip)
        if encoding not in ("bzip2", "bz2", "ascii", "text", "txt") or skip:
            raise ValueError(f"its {encoding} encoding is not read; save it as raw or gzip")
        check_piece(shape, dtype)
        return partial(_read_whole, source, start, tuple(form.items()), encoding, shape)

    axes, origin, fields = _layout(header)
    return voxel_scan(path, files_of(path), opener, dtype, axes, origin, **fields)


def files_of(path: Path) -> list[Path]:
    """The files that hold a header's voxels."""
    header, _, listed = _header(path)
    return data_files(path, header["data file"], listed) if "data file" in header else [path]


def _header(path: Path) -> tuple[dict[str, Any], int, list[str]]:
    """Its fields, its length in bytes, and the names that follow `data file: LIST`."""
    with path.open("rb") as file:
        if file.read(4) != b"NRRD":
            raise ValueError("it is not a NRRD file")
    lines, length = header_lines(path, lambda line: not line)
    lists = (line.replace(" ", "").startswith("datafile:LIST") for line in lines)
    end = next((i + 1 for i, found in enumerate(lists) if found), len(lines))
    try:
        header = dict(nrrd.read_header(lines[:end]))
    except (nrrd.NRRDError, ValueError) as error:
        raise ValueError(f"its header is truncated or damaged ({error})") from error
    for name in OLD_NAMES:
        if name.replace(" ", "") in header:
            header[name] = header[name.replace(" ", "")]
    if missing := [name for name in ("type", "sizes", "encoding") if name not in header]:
        raise ValueError(f"it is truncated or damaged: its header has no {missing[0]}")
    return header, length, lines[end:]


def _layout(header: Mapping[str, Any]) -> tuple[list[Axis], np.ndarray, dict[str, Any]]:
    """The axes, slowest first; the first voxel's place; and channel names and times."""
    sizes = header["sizes"].tolist()

    def each(name: str, default: Any) -> list[Any]:
        values = list(header.get(name, [default] * len(sizes)))
        if len(values) != len(sizes):
            raise ValueError(f"it has {len(values)} {name} for {len(sizes)} axes")
        return values

    signs = np.array(TO_RAS.get(header.get("space", "").lower().removesuffix("-time"), LPS))
    units = [unit or "mm" for unit in header.get("space units", [""])]
    to_first = np.array([Length(1.0, unit).to(symbol(units[0])) for unit in (units * 3)[:3]])

    def ras(vector: np.ndarray) -> np.ndarray:
        return np.pad(vector, (0, 3))[:3] * signs * to_first

    axes, fields = list[Axis](), dict[str, Any]()
    described = each("kinds", "domain"), each("space directions", np.full(1, np.nan))
    measured = each("spacings", np.nan), each("units", "")
    for i, (size, kind, stride, step, unit) in enumerate(
        zip(sizes, *described, *measured, strict=True)
    ):
        kind, directed = kind.lower(), np.isfinite(stride).all()
        spatial = kind in DOMAIN and (directed or "space directions" not in header)
        timed = kind == "time" or symbol(unit) in SECONDS
        if spatial and not timed and sum(axis.kind == "space" for axis in axes) < 3:
            if directed:
                length = float(f"{np.linalg.norm(ras(stride)):.12g}")
                axes.append(Axis(size, "space", Length(length, units[0]), ras(stride)))
            else:
                axes.append(Axis(size, "space", Length(float(step), unit or "mm")))
        elif spatial or timed or f"axis {i} index values" in header:
            if directed and len(stride) > 3:
                step, unit = abs(stride[3]), "".join(units[3:4])
            axes.append(Axis(size, "t"))
            fields |= {"frame_interval": seconds(step, unit)} | _sequence_times(header, i, size)
        else:
            axes.append(Axis(size, "c"))
            if len(CHANNEL_NAMES.get(kind, ())) == size:
                fields["channel_names"] = CHANNEL_NAMES[kind]
    return axes[::-1], ras(np.nan_to_num(header.get("space origin", np.zeros(3)))), fields


def _sequence_times(header: Mapping[str, Any], axis: int, count: int) -> dict[str, Any]:
    """3D Slicer lists a sequence's times, and gives their unit as the axis's."""
    values = header.get(f"axis {axis} index values", "").split()
    unit = symbol("".join(header.get("units", [])[axis : axis + 1]))
    numeric = header.get(f"axis {axis} index type") == "numeric"
    if not numeric or unit not in SECONDS or len(values) != count:
        return {}
    return timing(np.array(values, float) * SECONDS[unit])


def _decoded(form: Mapping[str, str], encoding: str, shape: Sequence[int], file: Any) -> np.ndarray:
    header = {**form, "encoding": encoding, "dimension": len(shape), "sizes": np.array(shape[::-1])}
    return nrrd.read_data(header, file, index_order="C")


@lru_cache(maxsize=2)
def _whole(source: Source, start: int, form: Any, encoding: str, shape: Any) -> np.ndarray:
    """Text and bzip2 can only be read from the start, so the latest files stay in memory."""
    with source.path.open("rb") as file:
        file.seek(start)
        try:
            return _decoded(dict(form), encoding, shape, file)
        except (nrrd.NRRDError, ValueError, OSError) as error:
            raise ValueError("its data is truncated or damaged") from error


def _read_whole(
    source: Source, start: int, form: Any, encoding: str, shape: Any, box: Box
) -> np.ndarray:
    return _whole(source, start, form, encoding, shape)[box]

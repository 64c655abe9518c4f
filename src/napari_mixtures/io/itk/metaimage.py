"""MetaImage: `.mha`, or `.mhd` with its data files, as ITK reads them."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ...data.scan import Scan
from ...data.units import Length
from ..deflated import DeflatedArray
from ..lazy_files import FileSnapshot, Item, refuse_item
from ..writing.affines import LPS_TO_RAS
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

TYPES = {"CHAR": "i1", "SHORT": "i2", "INT": "i4", "LONG": "i4", "LONG_LONG": "i8"}
TYPES |= {f"U{name}": code.replace("i", "u") for name, code in TYPES.items()}
TYPES |= {"FLOAT": "f4", "DOUBLE": "f8"}
"""NumPy's code for each ElementType, without its MET_. A long has 4 bytes on every system."""
DATA = "ElementDataFile"
"""The last field of a header."""


def read(path: Path, item: Item) -> Scan:
    """Open a MetaImage, with the array in SimpleITK's order."""
    refuse_item(item)
    fields, length = _header(path)
    files, dtype = files_of(path), _dtype(fields)
    compressed, skip = _is_set(fields, "CompressedData"), int(fields.get("HeaderSize", 0))
    if not _is_set(fields, "BinaryData", default=True):
        raise ValueError("its voxels are stored as text; save it as binary")

    def opener(source: FileSnapshot, shape: tuple[int, ...]) -> Voxels:
        start = length if source.path == path else 0
        if compressed:
            return DeflatedArray(source, max(skip, 0) or start, shape, dtype)
        return raw_voxels(source, skip or start, shape, dtype)

    return voxel_scan(path, files, opener, dtype, **_layout(fields))


def files_of(path: Path) -> list[Path]:
    """The files that hold a header's voxels."""
    fields, length = _header(path)
    if fields[DATA].upper() == "LOCAL":
        return [path]
    return data_files(path, fields[DATA], length)


def _header(path: Path) -> tuple[dict[str, str], int]:
    """The fields by name, and the offset in bytes at which the header ends."""
    lines, length = header_lines(path, lambda line: line.lstrip().startswith(DATA))
    pairs = (line.partition("=") for line in lines)
    fields = {name.strip(): value.strip() for name, _, value in pairs}
    if missing := [name for name in ("DimSize", "ElementType", DATA) if not fields.get(name)]:
        raise ValueError(f"it is truncated, or not a MetaImage: its header has no {missing[0]}")
    return fields, length


def _is_set(fields: Mapping[str, str], *names: str, default: bool = False) -> bool:
    """The truth value of the first of these fields that is present."""
    return next((fields[name][:1] in "Tt1" for name in names if fields.get(name)), default)


def _numbers(fields: Mapping[str, str], *names: str, count: int) -> np.ndarray | None:
    """`count` numbers from the first of these synonymous fields that is present, or None."""
    for name in names:
        if name in fields:
            values = np.array(fields[name].split(), float)
            if len(values) < count:
                raise ValueError(f"its {name} has {len(values)} numbers, and needs {count}")
            return values[:count]
    return None


def _dtype(fields: Mapping[str, str]) -> np.dtype:
    code = TYPES.get(re.sub("^MET_|_ARRAY$", "", fields["ElementType"]))
    if code is None:
        raise ValueError(f"it holds values of type {fields['ElementType']}, not numbers")
    big_endian = _is_set(fields, "BinaryDataByteOrderMSB", "ElementByteOrderMSB")
    return np.dtype(code).newbyteorder(">" if big_endian else "<")


def _layout(fields: Mapping[str, str]) -> dict[str, Any]:
    """The `axes`, the `origin` and any times. A header lists its fastest axis first."""
    sizes = [int(size) for size in fields["DimSize"].split()]
    count = len(sizes)
    steps = _numbers(fields, "ElementSpacing", "ElementSize", count=count)
    rotation = _numbers(fields, "TransformMatrix", "Rotation", "Orientation", count=count**2)
    start = _numbers(fields, "Origin", "Offset", "Position", count=count)
    unit = fields.get("DistanceUnits", "").strip("?") or "mm"
    # The Plus toolkit stores a sweep's frames as slices, and leaves the spacing at 1.
    sweep = is_sweep(fields)
    if sweep and steps is not None and (steps == 1).all():
        steps = None
    spatial = min(count - 1 if sweep else count, 3)
    directions = (np.eye(count) if rotation is None else rotation.reshape(count, count))[:, :3]
    axes = [Axis(int(fields.get("ElementNumberOfChannels", 1)), "c")]
    for i, size in enumerate(sizes):
        if i >= spatial:
            axes.append(Axis(size, "t" if i == spatial else "c"))
        elif steps is None:
            axes.append(Axis(size, "space"))
        else:
            stride = _ras(directions[i] * steps[i])
            axes.append(Axis(size, "space", Length(float(steps[i]), unit), stride))
    origin = np.zeros(3) if start is None else _ras(start[:3])
    return {"axes": axes[::-1], "origin": origin, **sweep_timing(fields, sizes[-1])}


def _ras(vector: np.ndarray) -> np.ndarray:
    """A vector of two or three LPS coordinates, as three RAS coordinates."""
    return LPS_TO_RAS[:3, : len(vector)] @ vector

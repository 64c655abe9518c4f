"""OME-TIFF, streamed from a stored map."""

import uuid
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from PIL.ImageColor import getrgb

from ...data.progress import Progress, part, silent
from ...data.scan import Scan, arrange
from ...data.units import METRES, symbol
from ...engine.waves import boxes, whole
from ..records import record_to_text
from ..writing.maps import Map, record_for_map
from ..writing.storing import StoredMap, pyramid
from .metadata import GDAL_NODATA

WHOLE_PLANE = 4096
"""A larger plane is tiled and gets a pyramid. ImageJ itself opens only those that are not."""
TILE = 512
"""The side of a tile, in pixels."""
COARSEST = 1024
"""The longest side of a pyramid's last level, in pixels."""
GREY = {"photometric": "minisblack"}
COLOUR_MAP = 320  # a tag
CLASSIC_BYTES = 3 * 2**30
"""Past this the file may outgrow TIFF's 4 GiB, if noise defeats the compression."""


def write(stored: StoredMap, path: Path, record: Mapping[str, Any], progress: Progress) -> None:
    """Write one stored map as OME-TIFF, with the record in its description."""
    image_map, shape = stored.map, stored.array.shape
    tiled = max(shape[-2:]) > WHOLE_PLANE
    levels = pyramid(stored, COARSEST if tiled else WHOLE_PLANE, "yx", part(progress, 0, 0.2))
    axes = image_map.axes.replace("c", "") + "c" if image_map.rgb else image_map.axes
    dtype = _ome_type(stored)
    common: dict[str, Any] = {"compression": "zlib", "compressionargs": {"level": 1}}
    common |= {"photometric": "rgb", "planarconfig": "contig"} if image_map.rgb else GREY
    common |= {"tile": (TILE, TILE) if tiled else None}
    size = sum(level.array.size for level in levels) * dtype.itemsize
    with tifffile.TiffWriter(path, bigtiff=size > CLASSIC_BYTES, ome=True) as tiff:
        for level in levels:
            level_options: dict[str, Any] = {"subfiletype": 1, "metadata": None}
            if level is levels[0]:
                level_options = {
                    "subifds": len(levels) - 1,
                    "metadata": _metadata(image_map, axes, record),
                }
                level_options |= _tags(image_map, dtype)
            step = part(progress, 0.2, 1) if level is levels[0] else silent
            tiff.write(
                _segments(level.array, image_map.axes, axes, dtype, tiled, step),
                shape=[level.array.shape[image_map.axes.index(axis)] for axis in axes],
                dtype=dtype,
                **common,
                **level_options,
            )


def _ome_type(stored: StoredMap) -> np.dtype:
    """The type to write. OME has no 64-bit integers, so those become 32-bit if they fit."""
    dtype = stored.array.dtype
    if dtype.kind == "f" or dtype.itemsize < 8:
        return dtype
    nodata = stored.map.scan.nodata or 0
    low, high = min(stored.ranges[0].min(), nodata), max(stored.ranges[1].max(), nodata)
    for narrow in (np.int32, np.uint32):
        if np.iinfo(narrow).min <= low and high <= np.iinfo(narrow).max:
            return np.dtype(narrow)
    raise ValueError(f"OME-TIFF cannot hold whole numbers from {low:g} to {high:g}. Use .zarr.")


def _segments(
    array: Any, array_axes: str, axes: str, dtype: np.dtype, tiled: bool, progress: Progress
) -> Iterator[np.ndarray]:
    """The planes or their tiles, in the file's order."""
    within = axes[-3:] if axes[-1] == "c" else axes[-2:]
    sizes = zip(array_axes, array.shape, strict=True)
    step = [1 if a not in within else TILE if tiled and a != "c" else size for a, size in sizes]
    parts = boxes(whole(array.shape), step)
    for done, box in enumerate(parts):
        progress(done / len(parts))
        yield np.ascontiguousarray(arrange(array[box], array_axes, within), dtype)


def _colour_map(image_map: Map, dtype: np.dtype) -> list[tuple]:
    """A ColorMap tag for 8-bit labels. The image stays grey, or ITK would read it as RGB."""
    if not image_map.classes or dtype != np.uint8 or max(c.id for c in image_map.classes) > 255:
        return []
    table = np.full((3, 256), 65535, np.uint16)
    table[:, 0] = 0
    for each in image_map.classes:
        table[:, each.id] = np.array(getrgb(each.colour)[:3]) * 257
    return [(COLOUR_MAP, "H", table.size, table.ravel().tolist(), True)]


def _metadata(image_map: Map, axes: str, record: Mapping[str, Any]) -> dict[str, Any]:
    """The OME metadata, in the form that tifffile takes."""
    scan, unit = image_map.scan, symbol(image_map.scan.unit)
    unit = unit if unit in METRES else "pixel"
    about: dict[str, Any] = {"Name": _printable(scan.name or image_map.name)}
    about["axes"] = "".join("S" if a == "c" and image_map.rgb else a.upper() for a in axes)
    about["Description"] = record_to_text(record_for_map(image_map, record))
    for axis in filter(scan.known_step, scan.spatial_axes):
        name = f"PhysicalSize{axis.upper()}"
        about |= {name: scan.known_step(axis), f"{name}Unit": unit}
    if planes := _planes(scan, axes[: -3 if image_map.rgb else -2], unit):
        about["Plane"] = planes
    if scan.frame_interval:
        about |= {"TimeIncrement": scan.frame_interval, "TimeIncrementUnit": "s"}
    if scan.channel_names and not image_map.rgb:
        about["Channel"] = {"Name": [_printable(name) for name in scan.channel_names]}
    # tifffile's own UUID would hold the time and the machine's address, so no two runs would agree.
    return about | {"UUID": str(uuid.uuid5(uuid.NAMESPACE_OID, repr(about)))}


def _planes(scan: Scan, leading: str, unit: str) -> dict[str, list]:
    """Each plane's position and time, where they say more than the steps do."""
    indices = np.indices([1, *map(scan.size, leading)]).reshape(len(leading) + 1, -1)
    blank, index = indices[0], dict(zip(leading, indices[1:], strict=True))
    found = {}
    for axis, start in zip(scan.spatial_axes, scan.origin, strict=True):
        if any(scan.origin) and (step := scan.known_step(axis)):
            found[f"Position{axis.upper()}"] = (start + step * index.get(axis, blank), unit)
    if len(scan.frame_times) == scan.size("t") and np.isfinite(scan.frame_times).all():
        found["DeltaT"] = (np.take(scan.frame_times, index.get("t", blank)), "s")
    units = {f"{name}Unit": [value_unit] * len(blank) for name, (_, value_unit) in found.items()}
    return {name: values.tolist() for name, (values, _) in found.items()} | units


def _tags(image_map: Map, dtype: np.dtype) -> dict[str, Any]:
    """The pixel size for programs that know nothing of OME, and nodata as GDAL has it."""
    scan, tags = image_map.scan, dict[str, Any](extratags=_colour_map(image_map, dtype))
    steps = [step for axis in reversed(image_map.axes[-2:]) if (step := scan.known_step(axis))]
    if len(steps) == 2 and (metres := METRES.get(symbol(scan.unit) or "")):
        dots = [0.01 / (metres * step) for step in steps]
        if all(2**-30 < count < 2**30 for count in dots):
            tags |= {"resolution": dots, "resolutionunit": "centimeter"}
    if scan.nodata is not None:
        tags["extratags"].append((GDAL_NODATA, "s", 0, f"{scan.nodata:.17g}", False))
    return tags


def _printable(text: str) -> str:
    """The text with spaces for control characters, which XML cannot hold."""
    return "".join(letter if letter.isprintable() else " " for letter in text)

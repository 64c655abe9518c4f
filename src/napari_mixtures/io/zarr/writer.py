"""OME-Zarr 0.5: the first map at the root, labels in `labels/`, and the others in `maps/`."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from PIL.ImageColor import getrgb

from ...data.progress import Progress, part
from ...data.scan import SPATIAL
from ...data.units import SPELLED_OUT, symbol
from ..axes import RGBA
from ..formats import is_zarr
from ..records import RECORD
from ..writing.affines import written_step
from ..writing.maps import Map, record_for_map
from ..writing.storing import StoredLevel, StoredMap, pyramid
from .chunk_files import record_file_count

VERSION = "0.5"
CLASSES = "classes"
"""The folder of a result's labels."""
COARSEST = 256
RGB_COLOURS = ("FF0000", "00FF00", "0000FF", "FFFFFF")
CHANNEL_COLOURS = ("00FF00", "FF00FF", "00FFFF", "FFFF00", "FF0000", "0000FF")


def folder_of(name: str, labels: bool, first: bool) -> Path:
    """A map's folder, relative to the root. The `first` map is the root itself."""
    if first:
        return Path()
    if not labels:
        return Path("maps", name)
    return Path("labels", CLASSES if name == "labels" else name)


def finish(stored: Sequence[StoredMap], record: Mapping[str, Any], progress: Progress) -> None:
    """Add the pyramids and the metadata, the root's last: until then it is no image."""
    root, *others = stored
    for done, member in enumerate([*others, root]):
        step = part(progress, done / len(stored), (done + 1) / len(stored))
        if member is root:
            for kind in {other.folder.parent.name for other in others}:
                list_members(root.folder / kind)
        finish_image(member, record if member is root else None, step)
    for stray in root.folder.rglob("*.partial"):  # from a worker that was lost while it wrote
        stray.unlink()


def finish_image(
    stored: StoredMap,
    record: Mapping[str, Any] | None,
    progress: Progress,
    coarsest: int = COARSEST,
) -> None:
    """Add one map's pyramid, down to a `coarsest` side, and its metadata. A root has a `record`."""
    image_map = stored.map
    levels = pyramid(stored, coarsest, SPATIAL, progress)
    for level in levels:
        record_file_count(level.array)
    ome = {"multiscales": [_multiscale(image_map, levels)]}
    ome |= _channels(stored) if image_map.classes is None else _classes(image_map, record is None)
    about = {"ome": {"version": VERSION, **ome}, RECORD: record_for_map(image_map, record or {})}
    zarr.create_group(zarr.storage.LocalStore(stored.folder), attributes=about)


def list_members(folder: Path) -> None:
    """Make `maps` or `labels` a group. The latter lists its images, the computed one first."""
    group = zarr.open_group(zarr.storage.LocalStore(folder), mode="a")
    if folder.name == "labels":
        names = [member.name for member in folder.iterdir() if is_zarr(member)]
        names.sort(key=lambda name: (name != CLASSES, name))
        group.attrs["ome"] = {"version": VERSION, "labels": names}


def _multiscale(image_map: Map, levels: Sequence[StoredLevel]) -> dict[str, Any]:
    """One entry of OME's "multiscales": the axes, and each level's scale and translation."""
    scan, unit = image_map.scan, symbol(image_map.scan.unit)
    origins = dict(zip(scan.spatial_axes, scan.origin, strict=True))
    units = {"space": SPELLED_OUT.get(unit or "", unit), "time": scan.frame_interval and "second"}
    axes = []
    for axis in image_map.axes:
        kind = {"t": "time", "c": "channel"}.get(axis, "space")
        # Every axis needs a scale, and only a unit makes that a size.
        known = units.get(kind) and (axis == "t" or scan.known_step(axis))
        axes.append({"name": axis, "type": kind} | ({"unit": units[kind]} if known else {}))
    interval = scan.frame_interval or 1
    steps = np.array([interval if a == "t" else written_step(scan, a) for a in image_map.axes])
    datasets = []
    for number, level in enumerate(levels):
        scale = steps * level.factors
        # A position is a pixel's centre, which moves as the pixel grows.
        start = np.array([origins.get(axis, 0.0) for axis in image_map.axes]) + (scale - steps) / 2
        transforms = [
            {"type": "scale", "scale": scale.tolist()},
            {"type": "translation", "translation": start.tolist()},
        ]
        datasets.append({"path": str(number), "coordinateTransformations": transforms})
    method = "mean" if image_map.classes is None else "mode"
    name = scan.name if image_map.name == "image" else f"{scan.name} {image_map.name}".strip()
    return {"name": name or image_map.name, "axes": axes, "datasets": datasets, "type": method}


def _channels(stored: StoredMap) -> dict[str, Any]:
    """OME's "omero" metadata: each channel's name, colour and display range."""
    image_map, count = stored.map, stored.map.scan.size("c")
    names = RGBA if image_map.rgb else image_map.scan.channel_names
    colours = RGB_COLOURS if image_map.rgb else CHANNEL_COLOURS if count > 1 else ("FFFFFF",)
    channels = []
    for i, (low, high) in enumerate(stored.ranges.T.tolist()):
        low, high = (0, 255) if image_map.rgb else (low, high) if low <= high else (0, 1)
        high = high if high > low else low + max(1, abs(low))
        channel = {
            "color": colours[i % len(colours)],
            "active": not (image_map.rgb and i == 3),
            "window": {"min": low, "max": high, "start": low, "end": high},
        }
        channels.append(channel | ({"label": names[i]} if names else {}))
    return {"omero": {"channels": channels}}


def _classes(image_map: Map, beside_image: bool) -> dict[str, Any]:
    """OME's "image-label" metadata: each class's name and colour."""
    about: dict[str, Any] = {"source": {"image": "../../"}} if beside_image else {}
    if image_map.classes:
        about["colors"] = [
            {"label-value": c.id, "rgba": [*getrgb(c.colour)[:3], 255]} for c in image_map.classes
        ]
        about["properties"] = [{"label-value": c.id, "name": c.name} for c in image_map.classes]
    return {"image-label": about}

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
from ..writing.maps import Map, described
from ..writing.storing import Level, Stored, pyramid
from .chunk_files import record_file_count

VERSION = "0.5"
CLASSES = "classes"
"""The folder of a result's labels."""
COARSEST = 256
RGB_COLOURS = ("FF0000", "00FF00", "0000FF", "FFFFFF")
CHANNEL_COLOURS = ("00FF00", "FF00FF", "00FFFF", "FFFF00", "FF0000", "0000FF")


def folder_of(name: str, labels: bool, first: bool) -> Path:
    """Where in the root a map lies."""
    if first:
        return Path()
    if not labels:
        return Path("maps", name)
    return Path("labels", CLASSES if name == "labels" else name)


def finish(stored: Sequence[Stored], record: Mapping[str, Any], progress: Progress) -> None:
    """Add the pyramids and the metadata, the root's last: until then it is no image."""
    root, *others = stored
    for done, one in enumerate([*others, root]):
        step = part(progress, done / len(stored), (done + 1) / len(stored))
        if one is root:
            for kind in {other.folder.parent.name for other in others}:
                list_members(root.folder / kind)
        finish_image(one, record if one is root else None, step)
    for stray in root.folder.rglob("*.partial"):  # from a worker that was lost while it wrote
        stray.unlink()


def finish_image(
    stored: Stored, record: Mapping[str, Any] | None, progress: Progress, coarsest: int = COARSEST
) -> None:
    """Add one map's pyramid, down to a `coarsest` side, and its metadata. A root has a `record`."""
    one = stored.map
    levels = pyramid(stored, coarsest, SPATIAL, progress)
    for level in levels:
        record_file_count(level.array)
    ome = {"multiscales": [_multiscale(one, levels)]}
    ome |= _channels(stored) if one.classes is None else _classes(one, record is None)
    about = {"ome": {"version": VERSION, **ome}, RECORD: described(one, record or {})}
    zarr.create_group(zarr.storage.LocalStore(stored.folder), attributes=about)


def list_members(folder: Path) -> None:
    """Make `maps` or `labels` a group. The latter lists its images, the computed one first."""
    group = zarr.open_group(zarr.storage.LocalStore(folder), mode="a")
    if folder.name == "labels":
        names = [one.name for one in folder.iterdir() if is_zarr(one)]
        names.sort(key=lambda name: (name != CLASSES, name))
        group.attrs["ome"] = {"version": VERSION, "labels": names}


def _multiscale(one: Map, levels: Sequence[Level]) -> dict[str, Any]:
    scan, unit = one.scan, symbol(one.scan.unit)
    origins = dict(zip(scan.spatial_axes, scan.origin, strict=True))
    units = {"space": SPELLED_OUT.get(unit or "", unit), "time": scan.frame_interval and "second"}
    axes = []
    for axis in one.axes:
        kind = {"t": "time", "c": "channel"}.get(axis, "space")
        # Every axis needs a scale, and only a unit makes that a size.
        known = units.get(kind) and (axis == "t" or scan.known_step(axis))
        axes.append({"name": axis, "type": kind} | ({"unit": units[kind]} if known else {}))
    interval = scan.frame_interval or 1
    steps = np.array([interval if a == "t" else written_step(scan, a) for a in one.axes])
    datasets = []
    for number, level in enumerate(levels):
        scale = steps * level.factors
        # A position is a pixel's centre, which moves as the pixel grows.
        start = np.array([origins.get(axis, 0.0) for axis in one.axes]) + (scale - steps) / 2
        transforms = [
            {"type": "scale", "scale": scale.tolist()},
            {"type": "translation", "translation": start.tolist()},
        ]
        datasets.append({"path": str(number), "coordinateTransformations": transforms})
    method = "mean" if one.classes is None else "mode"
    name = scan.name if one.name == "image" else f"{scan.name} {one.name}".strip()
    return {"name": name or one.name, "axes": axes, "datasets": datasets, "type": method}


def _channels(stored: Stored) -> dict[str, Any]:
    one, count = stored.map, stored.map.scan.size("c")
    names = RGBA if one.rgb else one.scan.channel_names
    colours = RGB_COLOURS if one.rgb else CHANNEL_COLOURS if count > 1 else ("FFFFFF",)
    channels = []
    for i, (low, high) in enumerate(stored.ranges.T.tolist()):
        low, high = (0, 255) if one.rgb else (low, high) if low <= high else (0, 1)
        high = high if high > low else low + max(1, abs(low))
        channel = {
            "color": colours[i % len(colours)],
            "active": not (one.rgb and i == 3),
            "window": {"min": low, "max": high, "start": low, "end": high},
        }
        channels.append(channel | ({"label": names[i]} if names else {}))
    return {"omero": {"channels": channels}}


def _classes(one: Map, beside_image: bool) -> dict[str, Any]:
    about: dict[str, Any] = {"source": {"image": "../../"}} if beside_image else {}
    if one.classes:
        about["colors"] = [
            {"label-value": c.id, "rgba": [*getrgb(c.colour)[:3], 255]} for c in one.classes
        ]
        about["properties"] = [{"label-value": c.id, "name": c.name} for c in one.classes]
    return {"image-label": about}

"""OME-Zarr 0.5: the first map at the root, labels in `labels/`, and the others in `maps/`."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from PIL.ImageColor import getrgb

from ..data.progress import Progress, part
from ..data.scan import SPATIAL
from ..data.units import SPELLED_OUT, symbol
from .maps import RGB, Map, described
from .records import RECORD
from .storing import Level, Stored, pyramid

VERSION = "0.5"
COARSEST = 256
RGB_COLOURS = ("FF0000", "00FF00", "0000FF", "FFFFFF")
CHANNEL_COLOURS = ("00FF00", "FF00FF", "00FFFF", "FFFF00", "FF0000", "0000FF")


def folder_of(one: Map, first: bool) -> Path:
    """Where in the root a map lies."""
    if first:
        return Path()
    if one.classes is None:
        return Path("maps", one.name)
    return Path("labels", "classes" if one.name == "labels" else one.name)


def finish(stored: Sequence[Stored], record: Mapping[str, Any], progress: Progress) -> None:
    """Add the pyramids and the metadata, the root's last: until then it is no image."""
    root, *others = stored
    for done, one in enumerate([*others, root]):
        step = part(progress, done / len(stored), (done + 1) / len(stored))
        levels = pyramid(one, COARSEST, SPATIAL, step)
        ome = {"multiscales": [_multiscale(one.map, levels)]}
        if one.map.classes is None:
            ome |= _channels(one)
        else:
            ome |= _classes(one.map, beside_image=one is not root)
        if one is root:
            _list_members(root.folder, others)
        about = described(one.map, record if one is root else {}) | _beyond_ome(one.map)
        _group(one.folder, ome, {RECORD: about})
    for stray in root.folder.rglob("*.partial"):  # from a worker that was lost while it wrote
        stray.unlink()


def _list_members(root: Path, others: Sequence[Stored]) -> None:
    for kind in {one.folder.parent.name for one in others}:
        names = [one.folder.name for one in others if one.folder.parent.name == kind]
        _group(root / kind, {"labels": names} if kind == "labels" else None, {})


def _group(folder: Path, ome: dict[str, Any] | None, attributes: dict[str, Any]) -> None:
    own = {} if ome is None else {"ome": {"version": VERSION, **ome}}
    zarr.create_group(zarr.storage.LocalStore(folder), attributes=own | attributes)


def _multiscale(one: Map, levels: Sequence[Level]) -> dict[str, Any]:
    scan, unit = one.scan, symbol(one.scan.unit)
    origins = dict(zip(scan.spatial_axes, scan.origin, strict=True))
    units = {"space": SPELLED_OUT.get(unit or "", unit), "time": scan.frame_interval and "second"}
    axes = []
    for axis in one.axes:
        kind = {"t": "time", "c": "channel"}.get(axis, "space")
        axes.append(
            {"name": axis, "type": kind} | ({"unit": units[kind]} if units.get(kind) else {})
        )
    steps = np.array([scan.frame_interval or 1 if a == "t" else scan.step(a) for a in one.axes])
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
    names = RGB if one.rgb else one.scan.channel_names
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
            {"label-value": c.id, "rgba": [*getrgb(c.colour), 255]} for c in one.classes
        ]
        about["properties"] = [{"label-value": c.id, "name": c.name} for c in one.classes]
    return {"image-label": about}


def _beyond_ome(one: Map) -> dict[str, Any]:
    """What a scan has and OME-Zarr has no place for, so that reading gives it back."""
    scan, kept = one.scan, dict[str, Any]()
    if scan.nodata is not None and np.isfinite(scan.nodata):
        kept["nodata"] = float(scan.nodata)
    if scan.affine is not None and len(scan.spatial_axes) == 3:
        order = [scan.spatial_axes.index(axis) for axis in SPATIAL]
        kept["affine"] = scan.affine[:, [*order, 3]].tolist()
    return kept

"""OME-Zarr up to 0.5, and plain Zarr arrays."""

import math
import os
import posixpath
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import zarr

from ...data.scan import GUESSED_AXES, SCALE_DOUBT, Scan
from ...data.units import SECONDS, Length, seconds, symbol
from ..axes import channel_names, geometry, name_axes
from ..formats import ZARR_METADATA
from ..lazy_files import Box, FileSnapshot, Item, choose_item, chunk_shape, lazy_array
from ..recorded_geometry import restore_geometry
from ..records import RECORD
from .chunk_files import count_missing_files

AXIS_TYPES = {"time": "t", "channel": "c"}
VERSIONS = ("0.1", "0.2", "0.3", "0.4", "0.5")


def read(path: Path, item: Item) -> Scan:
    """Open the one image at or under the path `item` in a Zarr folder."""
    folder = "" if item is None else str(item).strip("/")
    if not (path / folder).is_dir():
        raise ValueError(f"it has no item {item!r}")
    images = _image_paths(path, folder)
    if not images:
        raise ValueError("the Zarr group holds no image")
    if len(images) > 1:
        choose_item({name: name for name in images}, None, lambda name: "a folder in it")
    path = path / images[0]
    node = _open(path)
    if isinstance(node, zarr.Array):
        names = getattr(node.metadata, "dimension_names", None)
        names = names or node.attrs.get("_ARRAY_DIMENSIONS", ())
        letters = [_letter({"name": name}) for name in names]
        axes = name_axes(node.shape, letters)
        return Scan(_array(path, axes), axes, metadata=_guessed(letters))
    return restore_geometry(_image(path, ome_metadata(path)), node.attrs.get(RECORD, {}))


def list_items(path: Path) -> list[str]:
    """The path of each image in a group, plate or well."""
    return _image_paths(path, "")


def _image_paths(root: Path, folder: str) -> list[str]:
    """The arrays and OME images at or under `folder`. All paths are relative to `root`."""
    node = _open(root / folder)
    ome = node.attrs.get("ome", node.attrs)
    if isinstance(node, zarr.Array) or ome.get("multiscales"):
        return [folder]
    # OME is the metadata that bioformats2raw puts beside its images.
    members = [p.name for p in (root / folder).iterdir() if _metadata(p) and p.name != "OME"]
    members.sort(key=lambda name: (int(name) if name.isdecimal() else math.inf, name))
    if "well" in ome:  # A field that is listed but missing is reported when it is read.
        return [posixpath.join(folder, image["path"]) for image in ome["well"]["images"]]
    if "plate" in ome:
        members = [well["path"] for well in ome["plate"]["wells"]]
    paths = [posixpath.join(folder, member) for member in members]
    return [
        image
        for path in paths
        for image in (_image_paths(root, path) if _metadata(root / path) else [path])
    ]


def ome_metadata(folder: Path) -> Any:
    """A group's OME attributes, which lie under the key "ome" from version 0.5."""
    attributes = _open(folder).attrs
    return attributes.get("ome", attributes)


def _image(path: Path, ome: Any) -> Scan:
    """The first multiscale image of an OME-Zarr group."""
    multiscale = ome["multiscales"][0]
    datasets = multiscale["datasets"]
    version = str(ome.get("version") or multiscale.get("version") or VERSIONS[-1])
    if not version.startswith(VERSIONS) or "coordinateSystems" in multiscale:
        raise ValueError(
            f"it is OME-Zarr {version}, and the geometry of versions after {VERSIONS[-1]} is not "
            f"read; convert it, or open its pixels alone with item={datasets[0]['path']!r}"
        )
    for dataset in datasets:
        _check_complete(path, dataset["path"])
    shape = _open(path / datasets[0]["path"]).shape
    # Before version 0.4 an axis was only a name, and before 0.3 there were always five.
    described = [a if isinstance(a, dict) else {"name": a} for a in multiscale.get("axes", "tczyx")]
    if len(described) != len(shape):
        raise ValueError(f"it names {len(described)} axes for an array of shape {shape}")
    letters = [_letter(axis) for axis in described]
    axes, notes = name_axes(shape, letters), _guessed(letters)

    scale, shift = _scale_and_shift(datasets[0], multiscale, len(axes))
    if np.isnan(scale).any() and datasets[0].get("coordinateTransformations"):
        notes[SCALE_DOUBT] = "The file's coordinates are not a plain scale and translation."
    steps, starts = (
        {axis: Length(float(values[i]), described[i].get("unit")) for i, axis in enumerate(axes)}
        for values in (scale, shift)
    )
    data, *levels = (_array(path / dataset["path"], axes) for dataset in datasets)
    scan = Scan(
        data,
        axes,
        frame_interval=seconds(*steps["t"]) if "t" in axes else None,
        levels=tuple(levels),
        metadata=notes,
        **geometry(axes, steps, starts),
    )
    labels = [channel.get("label") for channel in (ome.get("omero") or {}).get("channels", ())]
    return replace(scan, channel_names=channel_names(labels, scan.size("c")))


def _scale_and_shift(dataset: Any, multiscale: Any, count: int) -> tuple[np.ndarray, np.ndarray]:
    """A level's scale and translation, each of shape (count,).

    The scale is NaN if it is absent, is stored in another file, or is another kind of transform.
    """
    level_transforms = dataset.get("coordinateTransformations") or []
    scale, shift = np.ones(count), np.zeros(count)
    for transform in (*level_transforms, *(multiscale.get("coordinateTransformations") or ())):
        kind = transform.get("type")
        if kind in ("scale", "translation") and np.shape(transform.get(kind)) == (count,):
            factor = transform[kind] if kind == "scale" else 1
            scale, shift = scale * factor, shift * factor + transform.get("translation", 0)
        elif kind != "identity":
            return scale * np.nan, shift
    return scale if any(
        step["type"] == "scale" for step in level_transforms
    ) else scale * np.nan, shift


def _letter(axis: dict[str, Any]) -> str:
    """ "t" or "c" for an axis of time or channels, and otherwise its name."""
    name = str(axis["name"]).lower()
    kind = axis.get("type") or ("time" if symbol(axis.get("unit")) in SECONDS else name)
    return AXIS_TYPES.get(kind) or name


def _guessed(letters: list[str]) -> dict[str, Any]:
    return {} if {"y", "x"} <= set(letters) else {GUESSED_AXES: True}


def _metadata(folder: Path) -> Path | None:
    """The file that holds a Zarr array's or group's metadata, or None."""
    return next((folder / name for name in ZARR_METADATA if (folder / name).is_file()), None)


def _open(folder: Path) -> Any:
    """The Zarr array or group in a folder, read-only."""
    if not _metadata(folder):
        raise ValueError("it is not a Zarr folder, or it is incomplete: it has no metadata")
    node = zarr.open(zarr.storage.LocalStore(folder, read_only=True), mode="r")
    if isinstance(node, zarr.Array) and node.metadata.zarr_format == 2 and _is_nested(folder):
        # OME-Zarr 0.2 nested its chunks before Zarr had a field to say so.
        metadata = replace(node.metadata, dimension_separator="/")
        return zarr.Array(zarr.AsyncArray(metadata, node.store_path))
    return node


def _is_nested(folder: Path) -> bool:
    """Whether a Zarr 2 array keeps a chunk at 0/1/2, and not at 0.1.2."""
    with os.scandir(folder) as entries:
        return next((entry.is_dir() for entry in entries if entry.name[0].isdecimal()), False)


def _check_complete(root: Path, level: str) -> None:
    """Refuse a level that is missing, or that has fewer chunk files than `write` gave it."""
    if not _metadata(root / level):
        raise ValueError(f"it is incomplete: its level {level!r} is missing")
    if missing := count_missing_files(_open(root / level)):
        raise ValueError(
            f"it is incomplete: its level {level!r} lacks {missing:,} of its chunk files; copy it "
            f"again, or read {root / level} alone to take those for zeros"
        )


def _array(folder: Path, axes: str) -> Any:
    array = _open(folder)
    chunks = chunk_shape(array.shape, axes, array.dtype, array.chunks)
    return lazy_array(folder, _Chunks(folder, array), array.shape, array.dtype, chunks)


class _Chunks:
    """Reads a box of an array, after checking that its metadata is still there and unchanged."""

    def __init__(self, folder: Path, array: Any) -> None:
        self.metadata = FileSnapshot.of(_metadata(folder) or folder)
        self.array = array

    def __call__(self, box: Box) -> np.ndarray:
        self.metadata.check()
        return self.array[box]

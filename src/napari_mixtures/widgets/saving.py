"""napari's File > Save: layers as files, with the geometry of the files that they came from."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import dask.array as da
import numpy as np
import pandas as pd
from dask import delayed
from napari.layers import Image, Layer

from ..data.atomic import OutputExistsError, staged
from ..data.checks import MAX_CLASSES
from ..data.scan import SPATIAL, Array, Scan
from ..data.tissue_class import TissueClass
from ..engine.running import compute
from ..io.contents import read_maps
from ..io.formats import READ_FROM, absolute, is_zarr
from ..io.records import read_record_or_empty
from ..io.writing.api import write_maps
from ..io.writing.maps import Map, record_of
from .files import LAZY, open_layers, stand_in
from .layers.alignment import axis_mapping, axis_mapping_or_none, displayed_axis_mapping, levels_of
from .layers.geometry import geometry_of
from .layers.metadata import metadata_of, reordered, usual_axes
from .layers.outputs import RECORD, is_result, owner_of
from .layers.placement import grid_shape
from .layers.rotation import rotation_record
from .layers.scans import LayerData, from_layers
from .layers.strokes import coloured, names_in

RESERVED = ("image", "labels", "classes")
"""The names of the maps that `write` makes."""


class _SavedLayer(NamedTuple):
    """A stand-in for a layer that is to be saved, and the `keywords` that napari gives for it."""

    layer: Image
    keywords: dict[str, Any]
    is_labels: bool

    @property
    def painted(self) -> bool:
        """Whether these are labels that the user can paint on."""
        lazy = self.layer.multiscale or isinstance(self.layer.data, da.Array)
        return self.is_labels and not lazy


def write_layers(path: str, layers: Sequence[LayerData]) -> list[str]:
    """napari's writer for layers on one grid. Images that no dock made become channels."""
    try:
        _write(absolute(path), layers)
    except ValueError as error:  # napari would take that to mean that there is no such writer
        raise OSError(str(error).replace(", or pass overwrite=True", "")) from error
    return [path]


def write_layer(path: str, data: Any, keywords: dict[str, Any]) -> list[str]:
    """napari's writer for one layer. Only an image has the keyword `rgb`."""
    return write_layers(path, [(data, keywords, "image" if "rgb" in keywords else "labels")])


def _write(path: Path, layers: Sequence[LayerData]) -> None:
    saved = [
        _SavedLayer(stand_in(data, keywords), keywords, kind == "labels")
        for data, keywords, kind in layers
    ]
    saved.sort(key=lambda item: (item.is_labels, is_result(item.layer)))
    reopened = all(_came_from(item.layer, path) for item in saved)
    old = read_record_or_empty(path)
    if old and "classes" not in old and (joining := _labels_to_join(path, saved)):
        write_maps(joining, path, old, overwrite=True)
        return
    maps, record = _maps(saved)
    # napari does not always ask, as when it adds the ending, so only our own files are replaced.
    edited = reopened and len(saved) == 1 and saved[0].painted and path.is_file()
    shown = any(isinstance(layer, Image) and _came_from(layer, path) for layer in open_layers())
    if shown and (old or edited):
        raise OutputExistsError(f"{path} is an input. Choose another name.")
    if reopened and len(read_maps(path)) > len(maps):
        raise OutputExistsError(f"{path} holds more than these layers. Choose another name.")
    if edited and not old:  # The file held only these labels, and they are all in memory.
        with staged(path, overwrite=True) as new:
            write_maps(maps, new, record, overwrite=False)
    else:
        write_maps(maps, path, record, overwrite=bool(old))


def _maps(saved: Sequence[_SavedLayer]) -> tuple[list[Map], dict[str, Any]]:
    """The maps on the first layer's grid, and their record."""
    channels = [item.layer for item in saved if not (item.is_labels or is_result(item.layer))]
    base, lazy = _geometry_source(saved[0]), []
    maps = [Map("image", _image(channels, base))] if channels else []
    for item in saved[len(channels) :]:
        name = _free_name(item.layer.name, [*RESERVED, *(taken.name for taken in maps)])
        if item.is_labels:
            maps.append(Map(name, _labels(item.layer, base), _classes(item)))
        else:
            maps.append(Map(name, _image([item.layer], base)))
        if item.is_labels and not item.painted:
            lazy.append(name)
    records = (item.layer.metadata.get(RECORD) for item in saved[::-1] if is_result(item.layer))
    record = next(filter(None, records), record_of(None, None)) | {LAZY: lazy}
    record |= rotation_record(base, saved[0].is_labels and base is saved[0].layer)
    return [replace(item, scan=_as_in_file(item.scan, base)) for item in maps], record


def _labels_to_join(path: Path, saved: Sequence[_SavedLayer]) -> list[Map]:
    """The labels to put into an OME-Zarr's image, if the layers differ from it in nothing else."""
    maps = list[Map]()
    for item in saved if is_zarr(path) else ():
        metadata = metadata_of(item.layer) if _came_from(item.layer, path) else None
        if not item.painted:
            lazy = isinstance(levels_of(item.layer)[0], da.Array)
            if metadata is None or not lazy or metadata.typed or not metadata.holds_for(item.layer):
                return []
            continue
        base = _geometry_source(item)
        base_metadata = metadata_of(base)
        source = base_metadata and base_metadata.scan.metadata.get(READ_FROM)
        if base_metadata is None or not source or not Path(source).is_relative_to(path):
            return []
        taken = [*RESERVED, *(other.name for other in maps)]
        name = metadata.member if metadata else _free_name(item.layer.name, taken)
        # The image keeps the file's scale, so its labels do too.
        labels = base_metadata.scan.with_labels(
            _on_base(item.layer, levels_of(item.layer)[0], base, False)
        )
        maps.append(Map(name, labels, _classes(item)))
    return maps


def _came_from(layer: Layer, path: Path) -> bool:
    source = getattr(metadata_of(layer), "path", None)
    return source is not None and source.exists() and path.exists() and source.samefile(path)


def _geometry_source(saved: _SavedLayer) -> Layer:
    """The layer whose geometry is written: this one, or the open image that it was made for."""
    layer, metadata = saved.layer, metadata_of(saved.layer)
    if metadata is not None and (
        metadata.scan.affine is not None or metadata.scan.unit or not saved.is_labels
    ):
        return layer
    under = [
        (other, image_metadata, mapping)
        for other in open_layers()
        if isinstance(other, Image) and sorted(grid_shape(other)) == sorted(grid_shape(layer))
        if owner_of(layer) in (None, str(other.unique_id))
        if (image_metadata := metadata_of(other))
        and (mapping := displayed_axis_mapping(layer, other))
    ]
    if not under:
        return layer
    under.sort(key=lambda fit: (fit[1].scan.affine is None, fit[1].flat, not fit[2].plain))
    first = under[0][0]
    for other, image_metadata, _ in under[1:]:
        by_files = axis_mapping_or_none(other, first)
        has_affine = image_metadata.scan.affine is not None
        if has_affine and by_files != displayed_axis_mapping(other, first):
            raise ValueError(
                f"'{layer.name}' fits '{first.name}' and '{other.name}', which lie differently in "
                "the scanner. Remove the one that it does not belong to, and save it again."
            )
    return first


def _image(layers: Sequence[Image], base: Layer) -> Scan:
    """Image layers as the channels of a scan with the geometry of `base`."""
    if layers[0] is base:
        return replace(from_layers(*layers), levels=())
    scan = replace(from_layers(*layers, axes=usual_axes(base)), levels=())
    grid, data = (
        geometry_of(base),
        _on_base(layers[0], scan.data, base, "c" in scan.axes[base.ndim :]),
    )
    values: dict[str, Any] = {"channel_names": scan.channel_names, "nodata": scan.nodata}
    return replace(grid, data=data, axes=scan.axes, name=scan.name, **values)


def _labels(layer: Image, base: Layer) -> Scan:
    grid, data = geometry_of(base), _on_base(layer, levels_of(layer)[0], base, False)
    if "c" in grid.axes:
        data = data.max(axis=grid.axes.index("c"))
    return replace(grid.with_labels(data), name=layer.name)


def _on_base(layer: Image, data: Array, base: Layer, channels: bool) -> Array:
    if layer is base:
        return data
    data = axis_mapping(layer, base)(data, channels)
    return np.broadcast_to(data, grid_shape(base) + data.shape[base.ndim :])


def _as_in_file(scan: Scan, base: Layer) -> Scan:
    """A scan in the order of axes to which its file's affine applies."""
    metadata = metadata_of(base)
    if (
        scan.affine is None
        or metadata is None
        or sorted(metadata.file_axes) != sorted(scan.spatial_axes)
    ):
        return scan
    return reordered(scan, metadata.file_axes + "".join(a for a in scan.axes if a not in SPATIAL))


def _classes(saved: _SavedLayer) -> list[TissueClass]:
    """The labels that a layer names or holds, in the colours that it shows them in."""
    layer, keywords = saved.layer, saved.keywords
    if "colormap" not in keywords:
        return []
    names = names_in(keywords.get("features", {}), layer.metadata)
    ids = set(names)
    if saved.painted:
        blocks = da.from_array(layer.data, name=False).to_delayed().ravel()
        held = set().union(*compute(*map(delayed(_labels_in), blocks)))
        ids |= held if len(held) <= MAX_CLASSES else set()
    return coloured(keywords["colormap"], sorted(ids), names)


def _labels_in(labels: np.ndarray) -> set[int]:
    return set(map(int, pd.unique(labels[labels > 0])))


def _free_name(name: str, taken: Sequence[str]) -> str:
    """A layer's name as a folder name that is valid on any system, and is not `taken`."""
    name = re.sub(r"[^\w-]+", "_", name).strip("_")[:100] or "layer"
    while name.casefold() in map(str.casefold, taken):
        name += "_"
    return name

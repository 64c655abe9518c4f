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
from ..io.records import own_record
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


class _Saved(NamedTuple):
    """A stand-in for a layer that is to be saved, and what napari says `about` the real one."""

    layer: Image
    about: dict[str, Any]
    is_labels: bool

    @property
    def painted(self) -> bool:
        """Whether these are labels that the user can paint on."""
        lazy = self.layer.multiscale or isinstance(self.layer.data, da.Array)
        return self.is_labels and not lazy


def write_layers(path: str, layers: Sequence[LayerData]) -> list[str]:
    """Layers on one grid, at full resolution. Images that are no result become one's channels."""
    try:
        _write(absolute(path), layers)
    except ValueError as error:  # napari would take that to mean that there is no such writer
        raise OSError(str(error).replace(", or pass overwrite=True", "")) from error
    return [path]


def write_layer(path: str, data: Any, about: dict[str, Any]) -> list[str]:
    """napari's call for one layer, which does not say of what kind."""
    return write_layers(path, [(data, about, "image" if "rgb" in about else "labels")])


def _write(path: Path, layers: Sequence[LayerData]) -> None:
    saved = [_Saved(stand_in(data, about), about, kind == "labels") for data, about, kind in layers]
    saved.sort(key=lambda one: (one.is_labels, is_result(one.layer)))
    reopened, old = all(_came_from(one.layer, path) for one in saved), own_record(path)
    if old and "classes" not in old and (joining := _joining(path, saved)):
        write_maps(joining, path, old, overwrite=True)
        return
    maps, record = _maps(saved)
    # napari does not always ask, as when it adds the ending, so no stranger's file is replaced.
    edited = reopened and len(saved) == 1 and saved[0].painted and path.is_file()
    shown = any(isinstance(one, Image) and _came_from(one, path) for one in open_layers())
    if shown and (old or edited):
        raise OutputExistsError(f"{path} is an input. Choose another name.")
    if reopened and len(read_maps(path)) > len(maps):
        raise OutputExistsError(f"{path} holds more than these layers. Choose another name.")
    if edited and not old:  # The file held only these labels, and they are all in memory.
        with staged(path, overwrite=True) as new:
            write_maps(maps, new, record, overwrite=False)
    else:
        write_maps(maps, path, record, overwrite=bool(old))


def _maps(saved: Sequence[_Saved]) -> tuple[list[Map], dict[str, Any]]:
    """The maps on the first layer's grid, and their record."""
    channels = [one.layer for one in saved if not (one.is_labels or is_result(one.layer))]
    base, lazy = _grid_for(saved[0]), []
    maps = [Map("image", _image(channels, base))] if channels else []
    for one in saved[len(channels) :]:
        name = _free_name(one.layer.name, [*RESERVED, *(each.name for each in maps)])
        if one.is_labels:
            maps.append(Map(name, _labels(one.layer, base), _classes(one)))
        else:
            maps.append(Map(name, _image([one.layer], base)))
        lazy += [name] * (one.is_labels and not one.painted)
    records = (one.layer.metadata.get(RECORD) for one in saved[::-1] if is_result(one.layer))
    record = next(filter(None, records), record_of(None, None)) | {LAZY: lazy}
    record |= rotation_record(base, saved[0].is_labels and base is saved[0].layer)
    return [replace(one, scan=_as_in_file(one.scan, base)) for one in maps], record


def _joining(path: Path, saved: Sequence[_Saved]) -> list[Map]:
    """The labels to put into an OME-Zarr's image, if the layers differ from it in nothing else."""
    maps = list[Map]()
    for one in saved if is_zarr(path) else ():
        own = metadata_of(one.layer) if _came_from(one.layer, path) else None
        if not one.painted:
            lazy = isinstance(levels_of(one.layer)[0], da.Array)
            if own is None or not lazy or own.typed or not own.holds_for(one.layer):
                return []
            continue
        base = _grid_for(one)
        known = metadata_of(base)
        source = known and known.scan.metadata.get(READ_FROM)
        if known is None or not source or not Path(source).is_relative_to(path):
            return []
        taken = [*RESERVED, *(each.name for each in maps)]
        name = own.member if own else _free_name(one.layer.name, taken)
        # The image keeps the file's scale, so its labels do too.
        labels = known.scan.with_labels(_on_base(one.layer, levels_of(one.layer)[0], base, False))
        maps.append(Map(name, labels, _classes(one)))
    return maps


def _came_from(layer: Layer, path: Path) -> bool:
    own = getattr(metadata_of(layer), "path", None)
    return own is not None and own.exists() and path.exists() and own.samefile(path)


def _grid_for(saved: _Saved) -> Layer:
    """The layer whose geometry is written: this one, or the open image that it was made for."""
    layer, own = saved.layer, metadata_of(saved.layer)
    if own is not None and (own.scan.affine is not None or own.scan.unit or not saved.is_labels):
        return layer
    under = [
        (other, known, turn)
        for other in open_layers()
        if isinstance(other, Image) and sorted(grid_shape(other)) == sorted(grid_shape(layer))
        if owner_of(layer) in (None, str(other.unique_id))
        if (known := metadata_of(other)) and (turn := displayed_axis_mapping(layer, other))
    ]
    if not under:
        return layer
    under.sort(key=lambda one: (one[1].scan.affine is None, one[1].flat, not one[2].plain))
    first = under[0][0]
    for other, known, _ in under[1:]:
        if known.scan.affine is not None and axis_mapping_or_none(
            other, first
        ) != displayed_axis_mapping(other, first):
            raise ValueError(
                f"'{layer.name}' fits '{first.name}' and '{other.name}', which lie differently in "
                "the scanner. Remove the one that it does not belong to, and save it again."
            )
    return first


def _image(layers: Sequence[Image], base: Layer) -> Scan:
    """Image layers as the channels of a scan with the geometry of `base`."""
    if layers[0] is base:
        return replace(from_layers(*layers), levels=())
    own = replace(from_layers(*layers, axes=usual_axes(base)), levels=())
    grid, data = (
        geometry_of(base),
        _on_base(layers[0], own.data, base, "c" in own.axes[base.ndim :]),
    )
    values: dict[str, Any] = {"channel_names": own.channel_names, "nodata": own.nodata}
    return replace(grid, data=data, axes=own.axes, name=own.name, **values)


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
    known = metadata_of(base)
    if scan.affine is None or known is None or sorted(known.file_axes) != sorted(scan.spatial_axes):
        return scan
    return reordered(scan, known.file_axes + "".join(a for a in scan.axes if a not in SPATIAL))


def _classes(saved: _Saved) -> list[TissueClass]:
    """The labels that a layer names or holds, in the colours that it shows them in."""
    layer, about = saved.layer, saved.about
    if "colormap" not in about:
        return []
    names = names_in(about.get("features", {}), layer.metadata)
    ids = set(names)
    if saved.painted:
        blocks = da.from_array(layer.data, name=False).to_delayed().ravel()
        held = set().union(*compute(*map(delayed(_held), blocks)))
        ids |= held if len(held) <= MAX_CLASSES else set()
    return coloured(about["colormap"], sorted(ids), names)


def _held(labels: np.ndarray) -> set[int]:
    return set(map(int, pd.unique(labels[labels > 0])))


def _free_name(name: str, taken: Sequence[str]) -> str:
    """A layer's name as a folder's, on any system."""
    name = re.sub(r"[^\w-]+", "_", name).strip("_")[:100] or "layer"
    while name.casefold() in map(str.casefold, taken):
        name += "_"
    return name

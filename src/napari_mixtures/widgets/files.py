"""napari's File menu: files as lazy layers, and layers as files."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import napari
import numpy as np
from napari.layers import Image

from ..data.scan import SPATIAL, arrange
from ..data.tissue_class import TissueClass
from ..io import can_read
from ..io.contents import read_maps
from ..io.formats import absolute
from ..io.maps import Map, record_of
from ..io.records import read_record
from ..io.writing import write_maps
from .layers import (
    check_same_grid,
    from_layers,
    grid_shape,
    label_colours,
    label_features,
    layer_data,
)
from .outputs import RECORD, RESULT, is_result
from .result_layers import LABELS_OPACITY

ORIENTATION = "napari_mixtures.orientation"
"""The key in a layer's metadata for its file's axes and affine, which napari is not given."""
PLACEMENT = ("name", "scale", "translate", "rotate", "shear", "affine", "units", "axis_labels")
LayerData = tuple[Any, dict[str, Any], str]


def get_reader(path: str | list[str]) -> Callable[[Any], list[LayerData]] | None:
    """Several files as one stack are left to napari's own reader."""
    paths = path if isinstance(path, list) else [path]
    return read_layers if len(paths) == 1 and can_read(paths[0]) else None


def read_layers(path: str | list[str]) -> list[LayerData]:
    first, *others = read_maps(path[0] if isinstance(path, list) else path)
    return [*_layers(first, True), *(layer for one in others for layer in _layers(one, False))]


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
    stand_ins = [_stand_in(data, about) for data, about, _ in layers]
    for other in stand_ins[1:]:
        check_same_grid(other, stand_ins[0])
    channels, maps = [], list[Map]()
    for layer, (_, about, kind) in zip(stand_ins, layers, strict=True):
        if kind == "image" and not is_result(layer):
            channels.append(layer)
        else:
            name = _free_name(layer.name, ["image", "labels", *(one.name for one in maps)])
            maps.append(
                Map(name, from_layers(layer), _classes(about) if kind == "labels" else None)
            )
    maps.sort(key=lambda one: one.classes is not None)
    if channels:
        maps.insert(0, Map("image", from_layers(*channels)))
    orientation = _orientation(stand_ins[0])
    maps = [_as_in_file(one, orientation) for one in maps]
    results = (one.metadata.get(RECORD) for one in stand_ins[::-1] if is_result(one))
    record = next(filter(None, results), record_of(None, None))
    # napari does not always ask, as when it adds the ending, so only what we wrote is replaced.
    write_maps(maps, path, record, overwrite=path.exists() and bool(read_record(path)))


def _layers(one: Map, main: bool) -> list[LayerData]:
    scan, keywords = one.scan, dict[str, Any]()
    if scan.affine is not None:
        keywords["metadata"] = {ORIENTATION: (scan.spatial_axes, scan.affine.tolist())}
    if one.classes is None:
        if one.rgb:
            axes = scan.label_axes + "c"
            data, *levels = (arrange(level, scan.axes, axes) for level in (scan.data, *scan.levels))
            scan = replace(scan, data=data, axes=axes, levels=tuple(levels))
        return layer_data(scan, visible=main, **keywords)
    if one.classes:
        keywords["colormap"] = label_colours(one.classes)
        keywords["features"] = label_features(one.classes)
    if scan.size("c") > 1:
        raise ValueError(f"The labels '{scan.name}' have {scan.size('c')} channels, and not one.")
    return layer_data(scan, "labels", opacity=LABELS_OPACITY, **keywords)


def _stand_in(data: Any, about: dict[str, Any]) -> Image:
    """A hidden layer in the same place, which computes nothing."""
    multiscale = about.get("multiscale", False)
    return Image(
        data[0] if multiscale else data,
        rgb=about.get("rgb", False),
        multiscale=False,
        visible=False,
        contrast_limits=(0, 1),
        metadata=about.get("metadata"),
        **{key: about[key] for key in PLACEMENT if key in about},
    )


def _classes(about: dict[str, Any]) -> list[TissueClass]:
    """The labels that a layer names, in the colours that it shows them in."""
    features = about.get("features", {})
    if not {"index", "class"} <= set(features):
        return []
    colours = about["colormap"]
    return [
        TissueClass(int(i), str(name), "#" + bytes(np.rint(255 * rgba[:3]).astype("u1")).hex())
        for i, name in zip(features["index"], features["class"], strict=True)
        if i
        for rgba in [np.ravel(colours.map(np.array([i], np.int64)))]
    ]


def _free_name(name: str, taken: Sequence[str]) -> str:
    """A layer's name as a folder's, on any system."""
    name = re.sub(r"[^\w-]+", "_", name).strip("_")[:100] or "layer"
    while name.casefold() in map(str.casefold, taken):
        name += "_"
    return name


def _orientation(layer: Image) -> tuple[str, list] | None:
    """That of the layer's own file, or else of the image that it was made from or painted on."""
    if ORIENTATION in layer.metadata:
        return layer.metadata[ORIENTATION]
    viewer = napari.current_viewer()
    under = [
        other
        for other in (viewer.layers if viewer else ())
        if ORIENTATION in other.metadata
        and grid_shape(other) == grid_shape(layer)
        and np.allclose(other.scale, layer.scale)
        and layer.metadata.get(RESULT, [str(other.unique_id)])[0] == str(other.unique_id)
    ]
    if any(other.metadata[ORIENTATION] != under[0].metadata[ORIENTATION] for other in under):
        names = " and ".join(f"'{other.name}'" for other in under)
        raise ValueError(
            f"'{layer.name}' fits {names}, which lie differently in the scanner. "
            "Remove those that it does not belong to, and save it again."
        )
    return under[0].metadata[ORIENTATION] if under else None


def _as_in_file(one: Map, orientation: tuple[str, list] | None) -> Map:
    """A map in the order of axes to which its file's affine applies."""
    scan = one.scan
    if orientation is None or sorted(orientation[0]) != sorted(scan.spatial_axes):
        return one
    spatial, affine = orientation
    axes = spatial + "".join(axis for axis in scan.axes if axis not in SPATIAL)
    origins = dict(zip(scan.spatial_axes, scan.origin, strict=True))
    turned = replace(
        scan,
        data=arrange(scan.data, scan.axes, axes),
        axes=axes,
        spacing=tuple(map(scan.step, spatial)),
        origin=tuple(origins[axis] for axis in spatial),
        affine=np.array(affine),
    )
    return replace(one, scan=turned)

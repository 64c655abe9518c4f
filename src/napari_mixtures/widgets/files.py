"""napari's File > Open: files as layers. Images stay lazy, and labels can be painted on."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from math import prod
from pathlib import Path
from typing import Any

import napari
from napari.layers import Image, Layer
from napari.utils.notifications import show_warning

from ..data.grid import align_to_image
from ..data.progress import silent
from ..data.scan import CROPPED, Scan, arrange, as_scan
from ..io import ReadError, can_read, list_items, read
from ..io.contents import read_maps
from ..io.formats import absolute, is_dicom_folder, is_stack, is_zarr, split_name
from ..io.lazy_files import Item, SeveralImages
from ..io.records import read_record, read_record_or_empty
from ..io.writing.maps import Map
from .layers.alignment import axis_mapping_or_none, displayed_axis_mapping, show_on
from .layers.metadata import LAYER_METADATA, metadata_of
from .layers.outputs import is_result
from .layers.placement import placement
from .layers.results import LABELS_OPACITY
from .layers.rotation import with_rotation
from .layers.scans import LayerData, label_features, layer_data, looks_like_labels
from .layers.strokes import NAMES, editable_copy, paint_colours

PLACEMENT = ("name", "scale", "translate", "rotate", "shear", "affine", "units", "axis_labels")
LAZY = "lazy"
"""The key in a file's record for the names of the labels that were lazy when they were saved."""
EDITABLE_PIXELS = 2**31
"""Larger labels from elsewhere stay lazy, since reading them all would take many seconds."""
MAX_IMAGES = 100
"""The most images of one file that are opened. A plane of each is read for its contrast."""


def get_reader(path: str | list[str]) -> Callable[[Any], list[LayerData]] | None:
    """napari's reader hook. Several files as one stack are left to napari's own reader."""
    paths = path if isinstance(path, list) else [path]
    return read_layers if len(paths) == 1 and _is_scan(paths[0]) else None


def read_layers(path: str | list[str]) -> list[LayerData]:
    """The layers for a file or folder: each of its images, or its image, maps and labels."""
    file = absolute(path[0] if isinstance(path, list) else path)
    try:
        (first, *others), record = read_maps(file), read_record(file)
    except ReadError as error:
        several = error.__cause__
        if not isinstance(several, SeveralImages) or is_zarr(file):
            raise
        if len(several.items) > MAX_IMAGES:
            raise
        return _each_image(file, several.items)
    if split_name(file)[1] == "tiff" and 1 < len(items := list_items(file)) <= MAX_IMAGES:
        # `read` gives a TIFF's first series without asking, unless it has stacked them.
        stacked = read(file, item=items[0]).data.shape != first.scan.data.shape
        if not stacked:
            return _each_image(file, dict.fromkeys(items, "series"))
    first = replace(first, name=record.get("map", first.name))
    if not (record or others):
        first = _recognise_napari_labels(first)
    if first.scan.metadata.get(CROPPED):
        first = replace(first, scan=_padded_to_open_image(first.scan))
    layers = _layers(first, file, record, True)
    layers += [layer for other in others for layer in _layers(other, file, record, False)]
    layers = [with_rotation(layer, record) for layer in layers]
    return [_on_open_image(layers[0])] if len(layers) == 1 else layers


def _is_scan(path: str) -> bool:
    """Whether `read` takes this path. `can_read` is false for folders that a batch splits up."""
    with suppress(OSError):
        folder = absolute(path)
        return can_read(path) or is_stack(folder) or (folder.is_dir() and is_dicom_folder(folder))
    return False


def _each_image(path: Path, items: Mapping[Item, str]) -> list[LayerData]:
    """napari cannot ask which is wanted, so all are opened, and only the first is shown."""
    layers, errors = list[LayerData](), []
    for item, description in items.items():
        title = item if isinstance(item, str) else f"{item or 0} ({description})"
        try:
            scan = read(path, item=item)
        except ReadError as error:
            errors.append(ReadError(f"{error} That is its image {title}."))
            continue
        scan = replace(scan, name=f"{scan.name} {title}")
        layers += layer_data(scan, "image", path, str(item), visible=not layers)
    if not layers:
        raise errors[0]
    for left_out in errors:
        show_warning(str(left_out))
    return layers


def stand_in(data: Any, keywords: dict[str, Any]) -> Image:
    """A hidden layer in the same place, which computes nothing."""
    return Image(
        data,
        rgb=keywords.get("rgb", False),
        multiscale=keywords.get("multiscale", False),
        visible=False,
        contrast_limits=(0, 1),
        metadata=dict(keywords.get("metadata") or {}),
        **{key: keywords[key] for key in PLACEMENT if key in keywords},
    )


def open_layers() -> list[Layer]:
    """The present viewer's layers, topmost first."""
    viewer = napari.current_viewer()
    return list(viewer.layers)[::-1] if viewer else []


def _layers(image_map: Map, path: Path, record: dict[str, Any], main: bool) -> list[LayerData]:
    """The layers for one map of a file. An image is visible only if it is the `main` one."""
    scan = image_map.scan
    if image_map.classes is None:
        if scan.is_colour and scan.size("c") <= 4:
            axes = scan.label_axes + "c"
            data, *levels = (arrange(level, scan.axes, axes) for level in (scan.data, *scan.levels))
            scan = replace(scan, data=data, axes=axes, levels=tuple(levels))
        return layer_data(scan, "image", path, image_map.name, visible=main)
    if scan.size("c") > 1:
        raise ValueError(f"The labels '{scan.name}' have {scan.size('c')} channels, and not one.")
    style: dict[str, Any] = {"opacity": LABELS_OPACITY}
    if image_map.classes:
        style |= {
            "colormap": paint_colours(image_map.classes),
            "features": label_features(image_map.classes),
        }
        style["metadata"] = {NAMES: {tissue.id: tissue.name for tissue in image_map.classes}}
    if _stay_lazy(image_map, path, record):
        return layer_data(scan, "labels", path, image_map.name, **style)
    ((data, keywords, _),) = layer_data(
        replace(scan, levels=()), "labels", path, image_map.name, **style
    )
    return [(editable_copy(data, silent), keywords, "labels")]


def _stay_lazy(labels: Map, path: Path, record: dict[str, Any]) -> bool:
    """Whether labels stay lazy. Otherwise they are read into memory, and can be painted on.

    Strokes are read in full. Other labels are too, unless they are huge or have a pyramid.
    """
    huge = prod(labels.scan.data.shape) > EDITABLE_PIXELS
    ours = record and (
        record.get("map") == labels.name or read_record_or_empty(path / "labels" / labels.name)
    )
    computed = "model" in record and labels.name in ("labels", "classes")
    if not ours or computed or labels.name in record.get(LAZY, ()):
        return huge or bool(labels.scan.levels)
    return huge and "model" in record and LAZY not in record  # which may be a result


def _recognise_napari_labels(image_map: Map) -> Map:
    """Take an image for labels if it looks as napari's writer leaves them.

    That is as plain integers of 32 bits or more, with no unit or axes.
    """
    scan = image_map.scan
    wide = scan.data.dtype.kind in "iu" and scan.data.dtype.itemsize >= 4
    if image_map.classes is not None or not wide or scan.unit or not 2 <= scan.data.ndim <= 4:
        return image_map
    plain: Scan = as_scan(scan, "tzyx"[-scan.data.ndim :]) if "c" in scan.axes else scan
    return Map(image_map.name, plain, []) if looks_like_labels(plain) else image_map


def _padded_to_open_image(labels: Scan) -> Scan:
    """Cropped labels on the whole grid of the topmost image that they lie in, if there is one."""
    for layer in open_layers():
        if isinstance(layer, Image) and (known := metadata_of(layer)) is not None:
            with suppress(ValueError):
                array, axes = align_to_image(labels, known.scan)
                return replace(
                    known.scan.with_labels(known.scan.data), data=array, axes=axes, name=labels.name
                )
    return labels


def _on_open_image(layer: LayerData) -> LayerData:
    """Move labels or a mask onto the open image that their file's geometry fits."""
    data, keywords, kind = layer
    if kind != "labels" and not keywords["metadata"][LAYER_METADATA].flat:
        return layer
    placeholder = stand_in(data, keywords)
    images = [other for other in open_layers() if isinstance(other, Image) and not is_result(other)]
    fits = [(image, turn) for image in images if (turn := axis_mapping_or_none(placeholder, image))]
    if not fits or any(turn == displayed_axis_mapping(placeholder, image) for image, turn in fits):
        return layer
    show_on(placeholder, fits[0][0])
    data = list(placeholder.data) if placeholder.multiscale else placeholder.data
    return data, keywords | placement(placeholder) | {"metadata": placeholder.metadata}, kind

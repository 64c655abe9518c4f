"""Labels layers that the user paints on: making them, reading them, and their classes."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from math import prod
from typing import Any
from uuid import uuid4

import dask.array as da
import numpy as np
import zarr
from magicgui.widgets import ComboBox
from napari.layers import Image, Labels, Layer
from napari.utils.colormaps import DirectLabelColormap
from napari.utils.colormaps.standardize_color import rgb_to_hex
from napari.viewer import ViewerModel

from ...data.checks import MAX_CLASSES, painted_ids
from ...data.progress import Progress, silent
from ...data.scan import Array
from ...data.tissue_class import TissueClass
from ...engine.running import compute
from ...io import ReadError
from ...io.label_chunks import CHUNK_SIDE, DENSE_PIXELS
from ...io.records import read_record
from ..panels.picker import Picked, aligned_layer
from ..scripts import layer_code
from .alignment import axis_mapping, axis_mapping_or_none, show_on
from .metadata import LAYER_METADATA, inherited, metadata_of
from .outputs import PAINTED_ON
from .placement import grid_shape, placement
from .regions import palette_indices, values_of
from .scans import label_colours

NAMES = "napari_mixtures.names"
"""The key in a layer's metadata for its labels' names, by ID."""


def blank_labels(shape: tuple[int, ...], dtype: Any = np.uint8) -> Any:
    """Zeros that napari can paint on. Many are held in compressed chunks, one plane deep."""
    if prod(shape) <= DENSE_PIXELS:
        return np.zeros(shape, dtype)
    return zarr.zeros(shape, chunks=(1,) * (len(shape) - 2) + (CHUNK_SIDE,) * 2, dtype=dtype)


def editable_copy(labels: Array, progress: Progress) -> Any:
    """Labels, computed in full, as a new array of integers that can be painted on."""
    if labels.dtype.kind not in "iu":
        labels = da.asarray(labels).map_blocks(_as_ids, dtype=np.uint32)
    if not isinstance(labels, da.Array):
        return np.array(labels)
    copy = blank_labels(labels.shape, labels.dtype)
    # Two tasks that wrote to one chunk would lose pixels.
    labels = labels.rechunk(getattr(copy, "chunks", labels.chunks))
    compute(da.store(labels, _SparseWriter(copy), lock=False, compute=False), progress=progress)
    return copy


class _SparseWriter:
    """Writes to an array of zeros only the blocks that hold something."""

    def __init__(self, zeros: Any) -> None:
        self.zeros = zeros

    def __setitem__(self, where: Any, block: np.ndarray) -> None:
        if block.any():
            self.zeros[where] = block

    def __dask_tokenize__(self) -> str:
        return uuid4().hex


def _as_ids(values: np.ndarray) -> np.ndarray:
    ids, painted = np.zeros(values.shape, np.uint32), np.isfinite(values) & (values != 0)
    ids[painted] = painted_ids("labels", values[painted])
    return ids


def paint_colours(classes: Sequence[TissueClass]) -> DirectLabelColormap:
    """These classes' colours, and the usual ones for any that are painted later."""
    return label_colours([*map(TissueClass.numbered, range(1, MAX_CLASSES + 1)), *classes])


def add_labels(
    viewer: ViewerModel,
    image: Image,
    role: str,
    data: Any,
    classes: Sequence[TissueClass],
    **style: Any,
) -> Labels:
    """An ordinary Labels layer on an image, in which these classes have their names and colours."""
    names = {tissue.id: tissue.name for tissue in classes}
    return viewer.add_labels(
        data,
        name=f"{image.name} {role}",
        colormap=paint_colours(classes),
        metadata={NAMES: names, PAINTED_ON: str(image.unique_id), **inherited(image)},
        **placement(image),
        **style,
    )


def add_strokes(
    viewer: ViewerModel, image: Image, role: str, classes: Sequence[TissueClass] = ()
) -> Labels:
    """An empty layer that matches an image, and is ready to paint on."""
    dtype = np.min_scalar_type(max((tissue.id for tissue in classes), default=0) + MAX_CLASSES)
    layer = add_labels(viewer, image, role, blank_labels(grid_shape(image), dtype), classes)
    pick_up_brush(layer, classes)
    return layer


def pick_up_brush(layer: Labels, classes: Sequence[TissueClass]) -> None:
    """Make a new layer ready to paint the first of these classes, with a brush to suit its size."""
    layer.opacity, layer.mode = 1, "paint"
    layer.brush_size = int(np.clip(min(grid_shape(layer)[-2:]) // 80, 3, 10))
    layer.selected_label = classes[0].id if classes else 1


def made_for_another(layer: Labels, image: Image | None) -> bool:
    """Whether a dock made this layer for an image other than this one."""
    image_id = image and str(image.unique_id)
    return layer.metadata.get(PAINTED_ON, image_id) != image_id


def can_go_on(layer: Labels, picked: Picked) -> bool:
    """Whether these are the image's own strokes or labels, made here or opened from a file."""
    if PAINTED_ON in layer.metadata:
        return not made_for_another(layer, picked.layer)
    if layer.multiscale or isinstance(layer.data, da.Array):
        return False
    opened = getattr(metadata_of(layer), "path", None)
    return bool(opened and axis_mapping_or_none(layer, picked.layer, picked.axes))


def paintable(box: ComboBox, picked: Picked) -> Labels:
    """The layer in a box. Strokes that were opened as a picture become a Labels layer."""
    picture, viewer = box.value, picked.viewer
    if isinstance(picture, Labels):
        return picture
    show_on(picture, picked.layer, picked.axes)
    data, classes = editable_copy(values_of(picture, False), silent), _classes_in_file(picture)
    name, place = picture.name, placement(picture)
    metadata = {
        NAMES: {tissue.id: tissue.name for tissue in classes},
        LAYER_METADATA: metadata_of(picture),
    }
    viewer.layers.remove(picture)
    colours = paint_colours(classes)
    layer = viewer.add_labels(data, name=name, colormap=colours, metadata=metadata, **place)
    box.reset_choices()
    box.value = layer
    return layer


def _classes_in_file(picture: Image) -> list[TissueClass]:
    """The colours of a palette, or the classes that this package wrote and napari did not read."""
    if (indices := palette_indices(picture)) is not None:
        colours = picture.data.reshape(indices.size, -1)[:, :3]
        firsts = zip(*np.unique(indices, return_index=True), strict=True)
        return [
            TissueClass(int(entry), f"Class {entry}", "#" + bytes(colours[at]).hex())
            for entry, at in firsts
            if entry
        ]
    with suppress(ReadError):
        record = read_record(picture.source.path or "")
        return [TissueClass(**entry) for entry in record.get("classes", ())]
    return []


def names_in(features: Any, metadata: Mapping[str, Any]) -> dict[int, str]:
    """The names that a layer with these features and metadata gives to its labels."""
    listed = {"index", "class"} <= set(features)
    pairs = zip(features["index"], features["class"], strict=True) if listed else ()
    return {int(label): str(name) for label, name in pairs if label} | metadata.get(NAMES, {})


def names_of(layer: Layer | None) -> dict[int, str]:
    """The class names of a Labels layer, by label. Any other layer has none."""
    return names_in(layer.features, layer.metadata) if isinstance(layer, Labels) else {}


def coloured(colormap: Any, ids: Iterable[int], names: Mapping[int, str]) -> list[TissueClass]:
    """The classes with these IDs, with their `names` and their colours in a napari colormap."""
    # With "show selected" on, a layer's own colormap hides every other label.
    colormap = colormap.model_copy(update={"use_selection": False})
    return [
        TissueClass(
            label,
            names.get(label, TissueClass.numbered(label).name),
            str(rgb_to_hex(colormap.map(label))[0])[:7],
        )
        for label in ids
    ]


def classes_of(layer: Labels, ids: Iterable[int]) -> list[TissueClass]:
    """These labels, with the layer's colours and the names that it holds."""
    return coloured(layer.colormap, ids, names_of(layer))


def set_names(layer: Labels, names: Mapping[int, str], without: Sequence[int] = ()) -> None:
    """Name some of a layer's labels, and forget the names of those `without`."""
    names = {
        label: name for label, name in {**names_of(layer), **names}.items() if label not in without
    }
    layer.metadata[NAMES] = names
    if list(layer.features) == ["index", "class"]:  # what napari shows under the pointer
        layer.features = {"index": list(names), "class": list(names.values())}
    layer.events.metadata()


def scribbles_of(layer: Labels, picked: Picked) -> tuple[Any, str]:
    """A layer as the scribbles for what was picked, and Python for that.

    Its own array is used if it can be, since only that knows which chunks are empty.
    """
    try:
        mapping = axis_mapping(layer, picked.layer, picked.axes)
    except ValueError as error:
        raise ValueError(f"{error} Press Paint for one that matches.") from None
    whole = grid_shape(layer) == picked.scan.label_shape == grid_shape(picked.layer)
    if whole and mapping.plain and not layer.multiscale:
        show_on(layer, picked.layer, picked.axes)
        return layer.data, f"{layer_code(layer)}.data"
    return aligned_layer(layer, picked.layer, picked.axes, mask=False)

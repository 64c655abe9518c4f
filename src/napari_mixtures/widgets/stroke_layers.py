"""Labels layers that the user paints on: making them, reading them, and their classes."""

from collections.abc import Iterable, Mapping, Sequence
from math import prod
from typing import Any

import dask.array as da
import numpy as np
from napari.layers import Image, Labels
from napari.utils.colormaps.standardize_color import rgb_to_hex
from napari.viewer import ViewerModel

from ..data.checks import MAX_CLASSES
from ..data.progress import Progress
from ..data.scan import Array
from ..data.tissue_class import TissueClass
from ..engine.running import compute
from .layers import check_same_grid, from_region, grid_shape, label_colours, placement
from .picker import Picked, layer_code, region_code

NAMES = "napari_mixtures.names"
"""The key in a layer's metadata for its labels' names, by ID."""
PAINTED_ON = "napari_mixtures.painted_on"
"""The key for the unique ID of the image that a layer was made for."""
DENSE_PIXELS = 2**26
"""Labels with more are held in compressed chunks, and only in those that are painted."""
CHUNK_SIDE = 512


def blank_labels(shape: tuple[int, ...], dtype: Any = np.uint8) -> Any:
    """Zeros that napari can paint on."""
    if prod(shape) <= DENSE_PIXELS:
        return np.zeros(shape, dtype)
    import zarr  # slow to import

    return zarr.zeros(shape, chunks=(1,) * (len(shape) - 2) + (CHUNK_SIDE,) * 2, dtype=dtype)


def editable_copy(labels: Array, progress: Progress) -> Any:
    """A result's labels, computed in full, as an array of the user's own."""
    if not isinstance(labels, da.Array):
        return np.array(labels)
    copy = blank_labels(labels.shape, labels.dtype)
    # Two tasks that wrote to one chunk would lose pixels.
    labels = labels.rechunk(getattr(copy, "chunks", labels.chunks))
    compute(da.store(labels, copy, lock=False, compute=False), progress=progress)
    return copy


def add_labels(
    viewer: ViewerModel,
    image: Image,
    role: str,
    data: Any,
    classes: Sequence[TissueClass],
    **style: Any,
) -> Labels:
    """An ordinary Labels layer on an image, in which these classes have their names and colours."""
    usual = [TissueClass.numbered(number) for number in range(1, MAX_CLASSES + 1)]
    return viewer.add_labels(
        data,
        name=f"{image.name} {role}",
        colormap=label_colours([*usual, *classes]),
        metadata={NAMES: {one.id: one.name for one in classes}, PAINTED_ON: str(image.unique_id)},
        **placement(image),
        **style,
    )


def add_strokes(
    viewer: ViewerModel, image: Image, role: str, classes: Sequence[TissueClass] = ()
) -> Labels:
    """An empty layer that matches an image, with the brush in hand."""
    dtype = np.min_scalar_type(max((one.id for one in classes), default=0) + MAX_CLASSES)
    layer = add_labels(viewer, image, role, blank_labels(grid_shape(image), dtype), classes)
    layer.opacity, layer.mode = 1, "paint"
    layer.brush_size = int(np.clip(min(grid_shape(image)[-2:]) // 80, 3, 10))
    layer.selected_label = classes[0].id if classes else 1
    return layer


def made_for_another(layer: Labels, image: Image | None) -> bool:
    own = image and str(image.unique_id)
    return layer.metadata.get(PAINTED_ON, own) != own


def classes_of(layer: Labels, ids: Iterable[int]) -> list[TissueClass]:
    """These labels, with the layer's colours and the names that it holds."""
    names = layer.metadata.get(NAMES, {})
    # With "show selected" on, the layer's own colormap hides every other label.
    colormap = layer.colormap.model_copy(update={"use_selection": False})
    return [
        TissueClass(
            one,
            names.get(one, TissueClass.numbered(one).name),
            str(rgb_to_hex(colormap.map(one))[0])[:7],
        )
        for one in ids
    ]


def set_names(layer: Labels, names: Mapping[int, str]) -> None:
    layer.metadata[NAMES] = {**layer.metadata.get(NAMES, {}), **names}


def scribbles_of(layer: Labels, picked: Picked) -> tuple[Any, str]:
    """A layer as the scribbles for what was picked, and Python for that.

    Its own array is used if it can be, since only that knows which chunks are empty.
    """
    try:
        check_same_grid(layer, picked.layer, fewer=True)
    except ValueError as error:
        raise ValueError(f"{error} Press Paint for one.") from None
    if grid_shape(layer) == picked.scan.label_shape and not layer.multiscale:
        return layer.data, f"{layer_code(layer)}.data"
    arguments = (layer, picked.layer, picked.axes)
    return from_region(*arguments), region_code(*arguments)

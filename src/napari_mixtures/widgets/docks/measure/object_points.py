"""The Points layers on which the user corrects a split."""

from typing import Any

import numpy as np
from napari.layers import Points

from ...layers.placement import grid_shape, placement
from ...panels.picker import Picked

CORRECTS = "napari_mixtures.corrects"
"""The key in a Points layer's metadata for its image's unique ID and its keyword."""
STYLES = {
    "split_at": ("split points", "cross", "#ff5c5c"),
    "merge_at": ("merge points", "disc", "#3ce0ff"),
}
"""For each keyword of `find_objects`, its layer's name, symbol and colour."""


def start_placing(picked: Picked, keyword: str) -> None:
    """Make clicks on the image add points of one kind."""
    layer = _layer(picked, keyword)
    if layer is None:
        name, symbol, colour = STYLES[keyword]
        layer = picked.viewer.add_points(
            ndim=picked.layer.ndim,
            name=f"{picked.layer.name} {name}",
            size=5,
            face_color=colour,
            metadata={CORRECTS: (str(picked.layer.unique_id), keyword)},
            **placement(picked.layer),
        )
        layer.current_symbol = symbol
    picked.viewer.layers.selection.active = layer
    layer.mode = "add"


def placed(picked: Picked) -> dict[str, Any]:
    """The keywords for the points that lie on the picked image."""
    image, keywords = picked.layer, {}
    dims = [picked.axes.index(axis) for axis in picked.scan.label_axes]
    for keyword in STYLES:
        if (layer := _layer(picked, keyword)) is not None and len(layer.data):
            at = np.rint([image.world_to_data(layer.data_to_world(one)) for one in layer.data])
            on = ((at >= 0) & (at < grid_shape(image))).all(axis=1)
            keywords[keyword] = at[on][:, dims].astype(int).tolist()
    return keywords


def _layer(picked: Picked, keyword: str) -> Points | None:
    tag = (str(picked.layer.unique_id), keyword)
    return next((one for one in picked.viewer.layers if one.metadata.get(CORRECTS) == tag), None)

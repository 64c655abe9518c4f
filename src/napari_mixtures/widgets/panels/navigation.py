"""Moving napari's view to a place on an image."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from .picker import Picked

MIN_OBJECT_SIDE = 80
"""In pixels of the screen: how large an object is shown, at least, when its row is clicked."""


def centre_on(picked: Picked, indices: Mapping[str, float]) -> None:
    """Move the sliders to these indices, by axis name, and the camera too if they include x."""
    layer, dims = picked.layer, picked.viewer.dims
    present = zip(picked.axes, layer.world_to_data(dims.point), strict=True)
    world = layer.data_to_world([indices.get(axis, index) for axis, index in present])
    dims.set_point(range(dims.ndim - layer.ndim, dims.ndim), world)
    if "x" in indices:
        picked.viewer.scene.camera.center = tuple(world[dim - dims.ndim] for dim in dims.displayed)


def go_to_row(picked: Picked, cells: pd.Series) -> None:
    """Show the frame and slice of a table's row, and zoom in on it if it is an object."""
    columns = {"t" if "t" in picked.axes else "z": "frame"}
    columns |= {"z": "slice"} if "slice" in cells else {}
    indices = {axis: cells[column] for axis, column in columns.items() if column in cells}
    box = cells.filter(regex=r"^bbox-\d$").to_numpy(float).reshape(2, -1)
    if not box.size:
        centre_on(picked, indices)
        return
    spatial, camera = picked.scan.spatial_axes, picked.viewer.scene.camera
    centre_on(picked, indices | dict(zip(spatial, (box.sum(axis=0) - 1) // 2, strict=True)))
    steps = picked.layer.extent.step[[picked.axes.index(axis) for axis in spatial]]
    camera.zoom = max(camera.zoom, MIN_OBJECT_SIDE / np.max(np.ptp(box, axis=0) * steps))

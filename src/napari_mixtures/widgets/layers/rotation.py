"""A layer's rotation, shear or mirroring in the viewer, as it is kept in a file's record.

The formats hold a scale and an origin, and an affine there would claim a patient's orientation.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from napari.layers import Layer

from ...data.scan import Scan
from .geometry import geometry_of
from .metadata import LAYER_METADATA, metadata_of
from .placement import Pose, along, units_named
from .scans import LayerData

VIEWER_POSE = "viewer_pose"
"""The key in a file's record."""


def rotation_record(layer: Layer, is_labels: bool) -> dict[str, Any]:
    """What a file's record needs to put a layer back in place, or {} if scale and origin do."""
    pose, metadata = Pose.of(layer), metadata_of(layer)
    directions = pose.matrix[:-1, :-1] / pose.steps
    if np.allclose(directions, np.eye(layer.ndim)):
        return {}
    # Labels that were only flipped or swapped to match their image are placed by their affine.
    by_affine = metadata and metadata.scan.affine is not None and metadata.holds_for(layer)
    if by_affine and is_labels and np.allclose(directions, directions.round()):
        return {}
    scan = geometry_of(layer)
    described = {
        "axes": scan.axes,
        "grid": _grid(scan),
        "matrix": pose.matrix.tolist(),
        "units": list(map(str, pose.units)),
    }
    return {VIEWER_POSE: described}


def with_rotation(layer: LayerData, record: Mapping[str, Any]) -> LayerData:
    """Put a layer in its file's recorded place, unless that was cropped or rescaled since."""
    data, keywords, kind = layer
    metadata, recorded = keywords["metadata"][LAYER_METADATA], record.get(VIEWER_POSE)
    if recorded is None or _grid(metadata.scan) != recorded["grid"]:
        return layer
    if not set(metadata.scan.axes) <= set(recorded["axes"]):
        return layer
    dims = [recorded["axes"].index(axis) for axis in metadata.scan.axes]
    units = units_named([recorded["units"][dim] for dim in dims])
    pose = Pose(along(np.array(recorded["matrix"]), dims), units)
    placed = keywords["metadata"] | {LAYER_METADATA: replace(metadata, pose=pose)}
    return data, keywords | pose.keywords() | {"metadata": placed}, kind


def _grid(scan: Scan) -> dict[str, list[float]]:
    """The size and step along each spatial axis, to the precision of a file's header."""
    axes = (axis for axis in scan.spatial_axes if scan.size(axis) > 1)
    return {axis: [scan.size(axis), float(f"{scan.step(axis):.5g}")] for axis in axes}

"""A layer's geometry: its file's, the scale that was typed for it, or that of its transforms."""

from collections.abc import Sequence
from dataclasses import replace
from math import isclose

import numpy as np
from napari.layers import Layer

from ...data.scale import Scale
from ...data.scan import SPATIAL, Scan, Spacing, as_scan, in_unit
from ...data.units import METRES, Length, symbol
from .metadata import LayerMetadata, TypedScale, metadata_of, no_pixels, usual_axes
from .placement import Pose, along, grid_shape


def geometry_of(layer: Layer, axes: str | None = None) -> Scan:
    """A scan without pixels, whose `axes` are the layer's dimensions."""
    axes, metadata = axes or usual_axes(layer), metadata_of(layer)
    if metadata is None:
        return _as_placed(Scan(no_pixels(grid_shape(layer)), axes), layer, None)
    scan = _as_known(metadata, axes)
    if metadata.holds_for(layer):
        return scan
    return _as_placed(scan, layer, metadata)


def spatial_dims(axes: str) -> list[int]:
    return [dim for dim, axis in enumerate(axes) if axis in SPATIAL]


def resized(scan: Scan, spacing: Spacing, unit: str | None) -> Scan:
    """With another scale. The origin and the affine are converted to its unit."""
    scan = in_unit(scan, unit) if unit and scan.unit else replace(scan, unit=unit)
    pairs = zip(spacing, scan.spacing, strict=True)
    if all(new == old or (new and old and isclose(new, old)) for new, old in pairs):
        return replace(scan, spacing=tuple(spacing))
    return as_scan(scan, spacing=spacing)


def _as_known(metadata: LayerMetadata, axes: str) -> Scan:
    scan = metadata.scan
    if axes != scan.axes:
        scan = replace(as_scan(scan, axes), channel_names=scan.channel_names)
    return scan if metadata.typed is None else _as_typed(scan, metadata.typed)


def _as_typed(scan: Scan, typed: TypedScale) -> Scan:
    def step(dim: int, recorded: float | None) -> float | None:
        if dim in typed.steps:
            return typed.steps[dim]
        if not typed.unit:
            return 1.0
        return Length(recorded, scan.unit).to(typed.unit) if recorded and scan.unit else None

    if typed.steps:
        spacing = list(map(step, spatial_dims(scan.axes), scan.spacing))
        scan = resized(as_scan(scan, spacing=scan.spacing), spacing, typed.unit)
    return Scale(frame_interval=typed.frame_interval).applied_to(scan)


def _as_placed(scan: Scan, layer: Layer, metadata: LayerMetadata | None) -> Scan:
    """With the sizes that the layer's transforms and units give."""
    dims, pose = spatial_dims(scan.axes), Pose.of(layer)
    lengths = [unit.is_compatible_with("m") for unit in pose.units]
    unit = next((symbol(f"{pose.units[dim]:~P}") for dim in dims[::-1] if lengths[dim]), None)
    if unit is not None:
        unit = unit if unit in METRES else "mm"
        pose = pose.converted([unit] * layer.ndim)
    steps = [float(f"{step:.12g}") for step in pose.steps]
    finest = min((steps[dim] for dim in dims if lengths[dim]), default=steps[dims[-1]])

    def stated(dim: int, before: float | None) -> bool:
        if pose.units[dim].is_compatible_with("s") and not pose.units[-1].is_compatible_with("s"):
            return False
        if unit and str(layer.axis_labels[dim]).lower() in ("t", "c"):
            return False
        if metadata is not None and before is None:  # it was shown with a stand-in
            stand_ins = [metadata.pose.steps[dim]]
            if unit and not lengths[dim]:
                stand_ins.append(finest)
            return not any(isclose(steps[dim], stand_in, rel_tol=1e-6) for stand_in in stand_ins)
        return lengths[dim] or not unit

    pairs = zip(dims, scan.spacing, strict=True)
    scan = resized(scan, [steps[dim] if stated(dim, was) else None for dim, was in pairs], unit)
    scan = replace(scan, origin=tuple(float(f"{at:.12g}") for at in pose.matrix[dims, -1]))
    if scan.affine is None and all(scan.spacing):
        scan = replace(scan, affine=_if_sheared(pose, dims))
    if "t" in scan.axes and pose.units[at := scan.axes.index("t")].is_compatible_with("s"):
        interval = float(f"{(steps[at] * pose.units[at]).m_as('s'):.12g}")
        scan = Scale(frame_interval=interval).applied_to(scan)
    return scan


def _if_sheared(pose: Pose, dims: Sequence[int]) -> np.ndarray | None:
    """An affine, where a voxel is not the product of its steps. The world's x comes first."""
    matrix = along(pose.matrix, dims, 3)
    if isclose(abs(np.linalg.det(matrix)), np.prod(pose.steps[list(dims)]), rel_tol=1e-6):
        return None
    return matrix[[*range(len(dims))[::-1], *range(len(dims), 4)]]

"""Giving an image layer another scale, and taking along the layers that lie on it."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from napari.layers import Image, Labels, Layer, Points, Shapes, Vectors
from napari.viewer import ViewerModel

from ...data.units import Length
from .alignment import axis_mapping_or_none, show_on
from .geometry import geometry_of
from .metadata import LAYER_METADATA, LayerMetadata, TypedScale, metadata_of, usual_axes
from .outputs import owner_of
from .placement import PIXEL, Pose, along, grid_shape, move, units_named


def rescale(
    viewer: ViewerModel, image: Layer, axes: str, typed: TypedScale, used: Sequence[Layer] = ()
) -> None:
    """Set an image's scale, and that of the layers that belong to it. Its plane stays in view.

    Those are its results, strokes, regions and other channels, and the layers `used` with it.
    Another image of the same shape keeps its own scale.
    """
    index, count = image.world_to_data(viewer.dims.point), viewer.dims.ndim
    followers = _followers(image, axes, list(viewer.layers), used)
    for layer in followers:
        if isinstance(layer, Image | Labels):
            show_on(layer, image, axes)
    old = Pose.of(image)
    new = _scaled(old, axes, typed, geometry_of(image, axes).unit)
    change = new.matrix @ np.linalg.inv(old.matrix)
    # Every place is worked out before any layer moves.
    moves = [(layer, *_moved(layer, image, change, new)) for layer in (*followers, image)]
    for layer, pose, metadata, alike in moves:
        move(layer, pose.keywords() | ({"axis_labels": tuple(axes)} if alike else {}))
        if metadata is not None:
            metadata = replace(metadata, pose=Pose.of(layer))
            layer.metadata[LAYER_METADATA] = (
                replace(metadata, typed=_merged(metadata, typed)) if alike else metadata
            )
    image.events.metadata()
    viewer.dims.set_point(range(count - image.ndim, count), image.data_to_world(index))
    viewer.reset_view(layers=[image])


def _scaled(old: Pose, axes: str, typed: TypedScale, unit_before: str | None) -> Pose:
    matrix, units = old.matrix.copy(), list(old.units)
    finest = min(filter(None, typed.steps.values()), default=1.0)
    for dim, step in typed.steps.items():
        factor = (step or finest) / old.steps[dim]
        matrix[:-1, dim] *= factor
        if typed.unit and unit_before and units[dim].is_compatible_with("m"):
            factor = Length((1 * units[dim]).m_as("m"), "m").to(typed.unit)
        matrix[dim, -1] *= factor
        units[dim] = typed.unit if step and typed.unit else PIXEL
    if typed.frame_interval and units[at := axes.index("t")].is_compatible_with("s"):
        matrix[at, at] = typed.frame_interval / (1 * units[at]).m_as("s")
    return Pose(matrix, units_named(units))


def _moved(
    layer: Layer, image: Layer, change: np.ndarray, new: Pose
) -> tuple[Pose, LayerMetadata | None, bool]:
    """A layer's new pose and metadata, and whether it is placed exactly like the image."""
    old, shift = Pose.of(image), image.ndim - layer.ndim
    pose = Pose.of(layer).converted(old.units)
    matrix = along(change, range(shift, image.ndim)) @ pose.matrix
    metadata = metadata_of(layer) if isinstance(layer, Image | Labels) else None
    alike = isinstance(layer, Image | Labels) and grid_shape(layer) == grid_shape(image)
    alike = alike and old.same_as(Pose(pose.matrix, old.units))
    if metadata is not None and not metadata.holds_for(layer):
        metadata = replace(metadata, scan=geometry_of(layer), typed=None) if alike else None
    elif metadata is None and alike:
        metadata = LayerMetadata(geometry_of(layer, usual_axes(image)), pose)
    return Pose(matrix, new.units[shift:]), metadata, alike


def _merged(metadata: LayerMetadata, typed: TypedScale) -> TypedScale:
    """Add to the scale that was typed before, so that a slice step and an interval both stay."""
    before = metadata.typed or TypedScale({}, None)
    interval = typed.frame_interval or before.frame_interval
    if not typed.steps:
        return before._replace(frame_interval=interval)
    kept = before.steps if before.unit == typed.unit else {}
    return TypedScale(kept | typed.steps, typed.unit, interval)


def _followers(
    image: Layer, axes: str, layers: Sequence[Layer], used: Sequence[Layer]
) -> list[Layer]:
    others = [layer for layer in layers if layer != image and layer.ndim <= image.ndim]
    aligned = [
        layer
        for layer in others
        if isinstance(layer, Image | Labels) and axis_mapping_or_none(layer, image, axes)
    ]
    family = [image, *(layer for layer in aligned if layer in used or _same_file(layer, image))]
    family += [layer for layer in aligned if str(layer.unique_id) == owner_of(image)]
    for member in family:  # It grows, since a result may have results of its own.
        family += [
            layer
            for layer in aligned
            if owner_of(layer) == str(member.unique_id) and layer not in family
        ]
    staying = [layer for layer in layers if isinstance(layer, Image) and layer not in family]
    owners = {str(layer.unique_id) for layer in staying}
    family += [
        layer for layer in aligned if isinstance(layer, Labels) and owner_of(layer) not in owners
    ]
    family += [
        layer
        for layer in others
        if isinstance(layer, Shapes | Points | Vectors) and owner_of(layer) not in owners
        if layer in used or _drawn_on(layer, image, staying)
    ]
    return [layer for layer in others if layer in family]


def _same_file(layer: Layer, image: Layer) -> bool:
    first, second = metadata_of(layer), metadata_of(image)
    if first is None or second is None:
        return False
    if first.path is None:  # a sample's channels
        return None not in (first.channel, second.channel) and first.scan.name == second.scan.name
    return first.path == second.path


def _drawn_on(drawing: Layer, image: Layer, others: Sequence[Layer]) -> bool:
    """Whether it reaches over the image, and was not made to match another one instead."""

    def matches(layer: Layer) -> bool:
        count = min(layer.ndim, drawing.ndim)
        return np.allclose(layer.scale[-count:], drawing.scale[-count:])

    if not matches(image) and any(map(matches, others)):
        return False
    (low, high), (first, last) = (shown.extent.world[:, -2:] for shown in (drawing, image))
    return not len(drawing.data) or bool(((low <= last) & (high >= first)).all())

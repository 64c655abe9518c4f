"""Giving an image layer another scale, and taking along the layers that lie on it."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from napari.layers import Image, Labels, Layer, Points, Shapes, Vectors

from ...data.units import Length
from .alignment import axis_mapping_or_none, show_on
from .geometry import geometry_of
from .metadata import LAYER_METADATA, LayerMetadata, TypedScale, metadata_of, usual_axes
from .outputs import owner_of
from .placement import PIXEL, Pose, along, grid_shape, move, units_named


def rescale(
    image: Layer, axes: str, typed: TypedScale, layers: Sequence[Layer], used: Sequence[Layer]
) -> None:
    """Set an image's scale, and that of those `layers` that belong to it.

    Those are its results, strokes, regions and other channels, and the layers `used` with it.
    Another image of the same shape keeps its own scale.
    """
    followers = _followers(image, axes, layers, used)
    for layer in followers:
        if isinstance(layer, Image | Labels):
            show_on(layer, image, axes)
    old = Pose.of(image)
    new = _scaled(old, axes, typed, geometry_of(image, axes).unit)
    change = new.matrix @ np.linalg.inv(old.matrix)
    # Every place is worked out before any layer moves.
    moves = [(layer, *_moved(layer, image, change, new)) for layer in (*followers, image)]
    for layer, pose, known, alike in moves:
        move(layer, pose.keywords() | ({"axis_labels": tuple(axes)} if alike else {}))
        if known is not None:
            known = replace(known, pose=Pose.of(layer))
            layer.metadata[LAYER_METADATA] = (
                replace(known, typed=_merged(known, typed)) if alike else known
            )
    image.events.metadata()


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
    """A layer's new pose, what is then known of it, and whether it is placed like the image."""
    old, shift = Pose.of(image), image.ndim - layer.ndim
    pose = Pose.of(layer).converted(old.units)
    matrix = along(change, range(shift, image.ndim)) @ pose.matrix
    known = metadata_of(layer) if isinstance(layer, Image | Labels) else None
    alike = isinstance(layer, Image | Labels) and grid_shape(layer) == grid_shape(image)
    alike = alike and old.same_as(Pose(pose.matrix, old.units))
    if known is not None and not known.holds_for(layer):
        known = replace(known, scan=geometry_of(layer), typed=None) if alike else None
    elif known is None and alike:
        known = LayerMetadata(geometry_of(layer, usual_axes(image)), pose)
    return Pose(matrix, new.units[shift:]), known, alike


def _merged(known: LayerMetadata, typed: TypedScale) -> TypedScale:
    """What was typed for a stack as slices stays while it is taken as frames, and the reverse."""
    before = known.typed or TypedScale({}, None)
    interval = typed.frame_interval or before.frame_interval
    if not typed.steps:
        return before._replace(frame_interval=interval)
    kept = before.steps if before.unit == typed.unit else {}
    return TypedScale(kept | typed.steps, typed.unit, interval)


def _followers(
    image: Layer, axes: str, layers: Sequence[Layer], used: Sequence[Layer]
) -> list[Layer]:
    others = [one for one in layers if one != image and one.ndim <= image.ndim]
    on_it = [
        one
        for one in others
        if isinstance(one, Image | Labels) and axis_mapping_or_none(one, image, axes)
    ]
    family = [image, *(one for one in on_it if one in used or _same_file(one, image))]
    family += [one for one in on_it if str(one.unique_id) == owner_of(image)]
    for member in family:  # It grows, since a result may have results of its own.
        family += [
            one for one in on_it if owner_of(one) == str(member.unique_id) and one not in family
        ]
    staying = [one for one in layers if isinstance(one, Image) and one not in family]
    owners = {str(one.unique_id) for one in staying}
    family += [one for one in on_it if isinstance(one, Labels) and owner_of(one) not in owners]
    family += [
        one
        for one in others
        if isinstance(one, Shapes | Points | Vectors) and owner_of(one) not in owners
        if one in used or _drawn_on(one, image, staying)
    ]
    return [one for one in others if one in family]


def _same_file(layer: Layer, image: Layer) -> bool:
    own, theirs = metadata_of(layer), metadata_of(image)
    if own is None or theirs is None:
        return False
    if own.path is None:  # a sample's channels
        return None not in (own.channel, theirs.channel) and own.scan.name == theirs.scan.name
    return own.path == theirs.path


def _drawn_on(drawing: Layer, image: Layer, others: Sequence[Layer]) -> bool:
    """Whether it reaches over the image, and was not made to match another one instead."""

    def matches(layer: Layer) -> bool:
        count = min(layer.ndim, drawing.ndim)
        return np.allclose(layer.scale[-count:], drawing.scale[-count:])

    if not matches(image) and any(map(matches, others)):
        return False
    (low, high), (first, last) = (one.extent.world[:, -2:] for one in (drawing, image))
    return not len(drawing.data) or bool(((low <= last) & (high >= first)).all())

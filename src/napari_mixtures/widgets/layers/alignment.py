"""Matching one layer's pixels to another's by flips and swaps of axes, without resampling."""

from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from napari.layers import Layer

from ...data.grid import align_to_image
from ...data.scan import GUESSED_AXES, KNOWN_PLANE, Array, Scan, arrange, as_array, as_scan
from .geometry import geometry_of
from .metadata import LAYER_METADATA, LayerMetadata, metadata_of, no_pixels, reordered, usual_axes
from .placement import Pose, along, from_parts, grid_shape, in_words, is_rgb, move


class AxisMapping(NamedTuple):
    """How a layer lies on an image that has `ndim` dimensions.

    `targets` gives the image's dimension for each of the layer's that is longer than 1, and
    `flipped` those of the layer's that run the other way.
    """

    targets: dict[int, int]
    flipped: tuple[int, ...]
    ndim: int

    @property
    def plain(self) -> bool:
        """Whether the pixels are in the image's order already."""
        order = [self.targets[dim] for dim in sorted(self.targets)]
        return not self.flipped and order == sorted(order)

    def __call__(self, array: Array, rgb: bool = False) -> Array:
        """A view with the image's dimensions, of length 1 along those that the layer lacks."""
        for dim in self.flipped:
            array = np.flip(array, dim)
        colour = "c" if rgb else ""
        source_axes = "".join(str(self.targets.get(dim, "-")) for dim in range(array.ndim - rgb))
        return arrange(array, source_axes + colour, "01234"[: self.ndim] + colour)


def levels_of(layer: Layer) -> list[Array]:
    """A layer's data, finest first. `np.asarray` of a pyramid would give its coarsest level."""
    return [as_array(level) for level in (layer.data if layer.multiscale else [layer.data])]


def axis_mapping(layer: Layer, image: Layer, axes: str | None = None) -> AxisMapping:
    """How a layer's pixels lie on those of an image, whose dimensions are `axes`.

    Two files' affines decide, unless the user has turned the layer or moved it off the image.
    Otherwise the viewer does, but a file that has not been moved may lie on the image as it would
    in Python. A layer with fewer dimensions holds for all planes. Another grid is a ValueError.
    """
    axes = axes or usual_axes(image)
    displayed, metadata, image_metadata = (
        displayed_axis_mapping(layer, image, axes),
        metadata_of(layer),
        metadata_of(image),
    )
    if metadata is not None and "c" not in metadata.scan.axes:
        unmoved = metadata.holds_for(layer)
        if (
            image_metadata is not None
            and metadata.scan.affine is not None
            and image_metadata.scan.affine is not None
        ):
            by_files = unmoved or (displayed is not None and displayed.plain)
        else:
            by_files = unmoved and displayed is None and metadata.path is not None
        if by_files:
            return _mapping_by_files(layer, metadata, image, image_metadata, axes)
    if displayed is None:
        raise ValueError(
            f"'{layer.name}' ({in_words(layer)}) does not lie on '{image.name}' "
            f"({in_words(image)})."
        )
    return displayed


def axis_mapping_or_none(layer: Layer, image: Layer, axes: str | None = None) -> AxisMapping | None:
    """As `axis_mapping`, with None for another grid."""
    with suppress(ValueError):
        return axis_mapping(layer, image, axes)
    return None


def displayed_axis_mapping(
    layer: Layer, image: Layer, axes: str | None = None
) -> AxisMapping | None:
    """How the viewer shows a layer on an image, or None if it shows two grids."""
    axes, shape, shift = axes or usual_axes(image), grid_shape(layer), image.ndim - layer.ndim
    image_dims = [dim for dim, axis in enumerate(axes) if axis != "c" and dim >= shift]
    layer_dims = [dim - shift for dim in image_dims]
    if not layer_dims or any(size > 1 for size in shape[: max(-shift, 0)]):
        return None
    target = Pose.of(image)
    matrices = Pose.of(layer).converted(target.units).matrix, target.matrix
    # An affine has room for three dimensions, so a fourth must simply agree.
    first = [
        along(transform, dims[:-3])
        for transform, dims in zip(matrices, (layer_dims, image_dims), strict=True)
    ]
    if not np.allclose(first[0], first[1]):
        return None

    def grid(source: Layer, matrix: np.ndarray, dims: list[int]) -> Scan:
        pixels = no_pixels(tuple(grid_shape(source)[dim] for dim in dims))
        return Scan(pixels, "tzyx"[-len(dims) :], affine=along(matrix, dims[-3:], 3))

    try:
        grids = grid(layer, matrices[0], layer_dims), grid(image, matrices[1], image_dims)
        mapping = _mapping_between(grids[0], layer_dims, grids[1], image_dims, image.ndim, "layer")
    except ValueError:
        return None
    channels = axes.find("c")
    if channels >= max(shift, 0) and shape[channels - shift] > 1:
        mapping.targets[channels - shift] = channels
    return mapping


def show_on(layer: Layer, image: Layer, axes: str | None = None) -> None:
    """Move a layer that lies on an image by its file, so that the viewer shows it there too."""
    axes = axes or usual_axes(image)
    metadata = metadata_of(layer)
    if metadata is None or (metadata.path is None and metadata.scan.affine is None):
        return
    mapping = axis_mapping(layer, image, axes)
    shift = image.ndim - layer.ndim
    if mapping == displayed_axis_mapping(layer, image, axes):
        return
    if shift < 0 or min(mapping.targets.values(), default=shift) < shift:
        return  # napari pairs the last dimensions of two layers, so it cannot show this
    spare = iter(sorted({*range(shift, image.ndim)} - {*mapping.targets.values()}))
    targets = [
        mapping.targets[dim] if dim in mapping.targets else next(spare) for dim in range(layer.ndim)
    ]
    order = np.argsort(targets).tolist()
    flipped = [dim in mapping.flipped for dim in range(layer.ndim)]
    if order[:-2] != list(range(layer.ndim - 2)):  # napari slices only along a layer's own axes
        metadata = _transpose(layer, metadata, order)
        targets, flipped = sorted(targets), [flipped[dim] for dim in order]

    target, dims = Pose.of(image), range(shift, image.ndim)
    linear = np.eye(image.ndim)[shift:, targets] * np.where(flipped, -1, 1)
    offset = (linear < 0) @ (np.array(grid_shape(layer)) - 1)
    matrix = along(target.matrix, dims) @ from_parts(linear, offset)
    move(layer, Pose(matrix, target.units[shift:]).keywords())
    layer.metadata[LAYER_METADATA] = replace(metadata, pose=Pose.of(layer))


def _mapping_by_files(
    layer: Layer,
    metadata: LayerMetadata,
    image: Layer,
    image_metadata: LayerMetadata | None,
    axes: str,
) -> AxisMapping:
    """Map by the files' geometry first, since a mask keeps its file's scale if one is typed."""

    def between(source: Scan, target: Scan) -> AxisMapping:
        dims = [dim for dim, axis in enumerate(target.axes) if axis != "c"]
        name = f"layer '{layer.name}'"
        return _mapping_between(source, list(range(layer.ndim)), target, dims, image.ndim, name)

    if image_metadata is not None and "c" not in axes:
        with suppress(ValueError):
            return between(metadata.scan, image_metadata.scan)
    return between(geometry_of(layer, metadata.scan.axes), geometry_of(image, axes))


def _mapping_between(
    source: Scan, source_dims: list[int], scan: Scan, dims: list[int], ndim: int, name: str
) -> AxisMapping:
    """The mapping that `align_to_image` applies, found from a ramp of indices for each axis."""
    notes = {key: source.metadata.get(key) for key in (GUESSED_AXES, KNOWN_PLANE)}
    shape, targets, flipped = source.data.shape, {}, []
    for at, (dim, indices) in enumerate(
        zip(source_dims, np.indices(shape, sparse=True), strict=True)
    ):
        ramp = replace(source, data=np.broadcast_to(indices, shape), nodata=None, metadata=notes)
        aligned, laid_axes = align_to_image(ramp, scan, name)
        if shape[at] > 1:
            axis = int(np.argmax(np.abs(aligned.strides) * (np.array(aligned.shape) > 1)))
            targets[dim] = dims[scan.label_axes.index(laid_axes[axis])]
            if aligned.flat[0]:
                flipped.append(dim)
    return AxisMapping(targets, tuple(flipped), ndim)


def _transpose(layer: Layer, metadata: LayerMetadata, order: list[int]) -> LayerMetadata:
    """Put a layer's dimensions in another order, and return its new metadata."""
    colours = [layer.ndim] if is_rgb(layer) else []
    held = layer.data if layer.multiscale else [layer.data]
    levels = [np.transpose(level, order + colours) for level in held]
    layer.data = levels if layer.multiscale else levels[0]
    axes = metadata.scan.axes
    turned = "".join(axes[dim] for dim in order)
    file_axes = metadata.file_axes.translate(str.maketrans(turned, axes))
    return replace(
        metadata, scan=as_scan(reordered(metadata.scan, turned), axes), file_axes=file_axes
    )

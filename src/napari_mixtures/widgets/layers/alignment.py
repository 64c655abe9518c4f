"""Laying one layer on another, by their files or by their transforms. `lay_on` is the judge."""

from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from napari.layers import Layer

from ...data.grid import lay_on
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
        own = "".join(str(self.targets.get(dim, "-")) for dim in range(array.ndim - rgb))
        return arrange(array, own + "c" * rgb, "01234"[: self.ndim] + "c" * rgb)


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
    seen, own, theirs = (
        displayed_axis_mapping(layer, image, axes),
        metadata_of(layer),
        metadata_of(image),
    )
    if own is not None and "c" not in own.scan.axes:
        unmoved = own.holds_for(layer)
        if theirs is not None and own.scan.affine is not None and theirs.scan.affine is not None:
            by_files = unmoved or (seen is not None and seen.plain)
        else:
            by_files = unmoved and seen is None and own.path is not None
        if by_files:
            return _by_files(layer, own, image, theirs, axes)
    if seen is None:
        raise ValueError(
            f"'{layer.name}' ({in_words(layer)}) does not lie on '{image.name}' "
            f"({in_words(image)})."
        )
    return seen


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
    theirs = [dim for dim, axis in enumerate(axes) if axis != "c" and dim >= shift]
    own = [dim - shift for dim in theirs]
    if not own or any(size > 1 for size in shape[: max(-shift, 0)]):
        return None
    target = Pose.of(image)
    matrices = Pose.of(layer).converted(target.units).matrix, target.matrix
    # An affine has room for three dimensions, so a fourth must simply agree.
    first = [along(one, dims[:-3]) for one, dims in zip(matrices, (own, theirs), strict=True)]
    if not np.allclose(first[0], first[1]):
        return None

    def grid(one: Layer, matrix: np.ndarray, dims: list[int]) -> Scan:
        pixels = no_pixels(tuple(grid_shape(one)[dim] for dim in dims))
        return Scan(pixels, "tzyx"[-len(dims) :], affine=along(matrix, dims[-3:], 3))

    try:
        grids = grid(layer, matrices[0], own), grid(image, matrices[1], theirs)
        turn = _traced(grids[0], own, grids[1], theirs, image.ndim, "layer")
    except ValueError:
        return None
    channels = axes.find("c")
    if channels >= max(shift, 0) and shape[channels - shift] > 1:
        turn.targets[channels - shift] = channels
    return turn


def show_on(layer: Layer, image: Layer, axes: str | None = None) -> None:
    """Move a layer that lies on an image by its file, so that the viewer shows it there too."""
    axes = axes or usual_axes(image)
    known = metadata_of(layer)
    if known is None or (known.path is None and known.scan.affine is None):
        return
    turn = axis_mapping(layer, image, axes)
    shift = image.ndim - layer.ndim
    if turn == displayed_axis_mapping(layer, image, axes):
        return
    if shift < 0 or min(turn.targets.values(), default=shift) < shift:
        return  # napari pairs the last dimensions of two layers, so it cannot show this
    spare = iter(sorted({*range(shift, image.ndim)} - {*turn.targets.values()}))
    targets = [
        turn.targets[dim] if dim in turn.targets else next(spare) for dim in range(layer.ndim)
    ]
    order = np.argsort(targets).tolist()
    flipped = [dim in turn.flipped for dim in range(layer.ndim)]
    if order[:-2] != list(range(layer.ndim - 2)):  # napari slices only along a layer's own axes
        known = _transpose(layer, known, order)
        targets, flipped = sorted(targets), [flipped[dim] for dim in order]

    target, dims = Pose.of(image), range(shift, image.ndim)
    linear = np.eye(image.ndim)[shift:, targets] * np.where(flipped, -1, 1)
    offset = (linear < 0) @ (np.array(grid_shape(layer)) - 1)
    matrix = along(target.matrix, dims) @ from_parts(linear, offset)
    move(layer, Pose(matrix, target.units[shift:]).keywords())
    layer.metadata[LAYER_METADATA] = replace(known, pose=Pose.of(layer))


def _by_files(
    layer: Layer, own: LayerMetadata, image: Layer, theirs: LayerMetadata | None, axes: str
) -> AxisMapping:
    """A mask that was drawn on a file has that file's scale, whatever has been typed since."""

    def traced(one: Scan, other: Scan) -> AxisMapping:
        dims = [dim for dim, axis in enumerate(other.axes) if axis != "c"]
        name = f"layer '{layer.name}'"
        return _traced(one, list(range(layer.ndim)), other, dims, image.ndim, name)

    if theirs is not None and "c" not in axes:
        with suppress(ValueError):
            return traced(own.scan, theirs.scan)
    return traced(geometry_of(layer, own.scan.axes), geometry_of(image, axes))


def _traced(
    own: Scan, own_dims: list[int], scan: Scan, dims: list[int], ndim: int, name: str
) -> AxisMapping:
    """What `lay_on` does to each axis, seen by laying that axis's indices on the scan."""
    about = {key: own.metadata.get(key) for key in (GUESSED_AXES, KNOWN_PLANE)}
    shape, targets, flipped = own.data.shape, {}, []
    for at, (dim, indices) in enumerate(zip(own_dims, np.indices(shape, sparse=True), strict=True)):
        ramp = replace(own, data=np.broadcast_to(indices, shape), nodata=None, metadata=about)
        laid, laid_axes = lay_on(ramp, scan, name)
        if shape[at] > 1:
            axis = int(np.argmax(np.abs(laid.strides) * (np.array(laid.shape) > 1)))
            targets[dim] = dims[scan.label_axes.index(laid_axes[axis])]
            flipped += [dim] * bool(laid.flat[0])
    return AxisMapping(targets, tuple(flipped), ndim)


def _transpose(layer: Layer, known: LayerMetadata, order: list[int]) -> LayerMetadata:
    """Put a layer's dimensions in another order, and give what is then known of it."""
    colours = [layer.ndim] * is_rgb(layer)
    held = layer.data if layer.multiscale else [layer.data]
    levels = [np.transpose(level, order + colours) for level in held]
    layer.data = levels if layer.multiscale else levels[0]
    axes = known.scan.axes
    turned = "".join(axes[dim] for dim in order)
    file_axes = known.file_axes.translate(str.maketrans(turned, axes))
    return replace(known, scan=as_scan(reordered(known.scan, turned), axes), file_axes=file_axes)

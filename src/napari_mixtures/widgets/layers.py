"""From napari's layers to scans and masks, and back."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import dask.array as da
import numpy as np
from napari.layers import Image, Labels, Layer, Shapes
from napari.utils.colormaps import DirectLabelColormap

from ..data.scan import AXES, SPATIAL, Array, Scan, arrange, as_array
from ..data.tissue_class import TissueClass
from ..data.units import symbol
from ..engine.running import compute

GEOMETRY = "napari_mixtures.scan"
"""The key in a layer's metadata for what its file said and a layer cannot hold."""
CHANNEL_COLOURS = ("green", "magenta", "cyan", "yellow", "red", "blue")
STACKS = {
    2: ("yx",),
    3: ("zyx", "tyx", "cyx", "yxc"),
    4: ("tzyx", "czyx", "zcyx", "tcyx", "ctyx", "zyxc", "tyxc"),
    5: ("tczyx", "tzcyx", "ctzyx", "tzyxc"),
}
"""What a layer's dimensions may be, the likeliest first."""


def levels_of(layer: Layer) -> list[Array]:
    """A layer's data, finest first. `np.asarray` of a pyramid would give its coarsest level."""
    return [as_array(level) for level in (layer.data if layer.multiscale else [layer.data])]


def axes_choices(layer: Layer) -> list[str]:
    """What a layer's dimensions may be, without RGB's, starting with what it says of itself."""
    rgb = getattr(layer, "rgb", False)
    choices = [axes for axes in STACKS.get(layer.ndim, ()) if not (rgb and "c" in axes)]
    own = "".join(str(label) for label in layer.axis_labels).lower()
    if len(own) == layer.ndim == len(set(own) & set(AXES)) and not (rgb and "c" in own):
        choices.insert(0, own)
    return list(dict.fromkeys(choices))


def from_layers(*layers: Image, axes: str | None = None, channels: Sequence[int] = ()) -> Scan:
    """Image layers as one `Scan`, with their scale and units.

    `axes` names the first layer's dimensions, without that of RGB. Further layers add channels,
    and `channels` picks among them all.
    """
    first = layers[0]
    if not axes and not axes_choices(first):
        raise ValueError(f"'{first.name}' has {first.ndim} dimensions, which is too many.")
    axes = axes or axes_choices(first)[0]
    for other in layers[1:]:
        check_same_grid(other, first)
    spatial = [i for i, axis in enumerate(axes) if axis in SPATIAL]
    # The length in the world of one step along each axis, whatever the rotation or affine.
    corner = np.array(first.data_to_world(np.zeros(first.ndim)))
    steps = [np.linalg.norm(first.data_to_world(unit) - corner) for unit in np.eye(first.ndim)]
    units = [first.units[i] for i in spatial]
    common = units[-1] if all(unit.is_compatible_with(units[-1]) for unit in units) else None
    sizes = [(steps[i] * first.units[i]).m_as(common) if common else steps[i] for i in spatial]
    named = common is not None and not common.dimensionless and str(common) != "pixel"
    own = [axes + "c" * layer.rgb for layer in layers]
    levels, full_axes = levels_of(first), own[0]
    if len(layers) > 1 or channels:
        full_axes = full_axes if "c" in full_axes else axes + "c"
        pyramids = zip(*map(levels_of, layers), strict=False)
        levels = [_joined(arrays, own, full_axes, channels) for arrays in pyramids]
    names = [name for layer in layers for name in channel_names(layer, axes)]
    return Scan(
        levels[0],
        full_axes,
        tuple(float(f"{size:.12g}") for size in sizes),
        symbol(f"{common:~P}") if named else None,  # pint spells micro in two ways
        tuple(corner[spatial]),
        channel_names=tuple(names[i] for i in channels or range(len(names)) if "c" in full_axes),
        levels=tuple(levels[1:]),
        name=first.name,
        **first.metadata.get(GEOMETRY, {}),
    )


def channel_names(layer: Image, axes: str) -> list[str]:
    if layer.rgb:
        return ["red", "green", "blue", "alpha"][: layer.data.shape[-1]]
    if "c" in axes:
        return [f"channel {i}" for i in range(layer.data.shape[axes.index("c")])]
    return [layer.name]


def from_region(region: Labels | Shapes, image: Image, axes: str | None = None) -> Array:
    """A Labels or Shapes layer's values on an image layer's grid, as a mask or strokes.

    Shapes are numbered from 1. One drawn on a layer with fewer dimensions holds for all planes.
    """
    axes = axes or axes_choices(image)[0]
    shape = grid_shape(image)
    if isinstance(region, Shapes):
        kept = slice(-min(region.ndim, image.ndim), None)
        outlines = [
            np.array([image.world_to_data(_in_world(region, point, image)) for point in points])
            for points in region.data
        ]
        drawn = Shapes(ndim=len(shape[kept]))
        if outlines:
            widths = np.array(region.edge_width) * region.scale[-1] / image.scale[-1]
            data = [outline[:, kept] for outline in outlines]
            drawn.add(data, shape_type=region.shape_type, edge_width=widths.tolist())
        values = drawn.to_labels(shape[kept])
    else:
        check_same_grid(region, image, fewer=True)
        values = levels_of(region)[0]
    if values.shape != shape:
        values = np.broadcast_to(values, shape)
    return values.max(axis=axes.index("c")) if "c" in axes else values


def grid_shape(layer: Layer) -> tuple[int, ...]:
    return tuple(int(size) for size in layer.data.shape[: layer.ndim])


def check_same_grid(layer: Layer, image: Image, fewer: bool = False) -> None:
    """Refuse a layer whose pixels are not the image's. It may have `fewer` leading dimensions."""
    kept = slice(-layer.ndim if fewer else None, None)
    if grid_shape(layer) != grid_shape(image)[kept]:
        raise ValueError(
            f"'{layer.name}' has shape {grid_shape(layer)}, but '{image.name}' has shape "
            f"{grid_shape(image)}. Make a new layer that matches the image."
        )
    for probe in np.vstack([np.zeros(image.ndim), np.diag(grid_shape(image))]):
        landed = layer.world_to_data(np.array(image.data_to_world(probe))[kept])
        if not np.allclose(landed, probe[kept], atol=0.25):
            raise ValueError(
                f"'{layer.name}' ({_transform(layer)}) does not lie on '{image.name}' "
                f"({_transform(image)}). Make a new layer that matches the image."
            )


def placement(layer: Layer) -> dict[str, Any]:
    """The keywords that put a new layer exactly on this one."""
    names = ("scale", "translate", "rotate", "shear")
    return {name: np.array(getattr(layer, name)) for name in names} | {
        "affine": np.array(layer.affine.affine_matrix),
        "units": tuple(layer.units),
        "axis_labels": tuple(layer.axis_labels),
    }


def label_colours(classes: Sequence[TissueClass]) -> DirectLabelColormap:
    """Each class in its colour. Any other label, as the user may paint later, is white."""
    colours: dict[int | None, str] = {one.id: one.colour for one in classes}
    return DirectLabelColormap(color_dict={None: "white", 0: "transparent", **colours})


def label_features(classes: Sequence[TissueClass]) -> dict[str, list]:
    """The classes' names, as napari shows them under the pointer."""
    return {"index": [one.id for one in classes], "class": [one.name for one in classes]}


def contrast_limits(scan: Scan) -> tuple[float, float]:
    """A range for display, from part of the middle plane; napari would go by the first plane."""
    data = scan.levels[-1] if scan.levels else scan.data
    middle = tuple(
        slice(max(size // 2 - 1024, 0), size // 2 + 1024) if axis in "cyx" else size // 2
        for axis, size in zip(scan.axes, data.shape, strict=True)
    )
    values = np.asarray(compute(data[middle])[0], float)
    values = values[np.isfinite(values) & (values != scan.nodata)]
    low, high = (float(values.min()), float(values.max())) if values.size else (0.0, 0.0)
    return low, high if high > low else low + 1


def layer_data(scan: Scan, kind: str = "image", **keywords: Any) -> list[tuple[Any, dict, str]]:
    """A scan as napari's layer tuples: one in grey or RGB, or else one for each channel."""
    axes = "".join(axis for axis in "tzyx" if axis in scan.axes)
    origins = dict(zip(scan.spatial_axes, scan.origin, strict=True))
    common = {
        "name": scan.name or None,
        "scale": [scan.step(axis) for axis in axes],
        "translate": [origins.get(axis, 0.0) for axis in axes],
        "units": [scan.unit if scan.unit and axis in SPATIAL else "pixel" for axis in axes],
        "axis_labels": tuple(axes),
        "multiscale": bool(scan.levels),
    }
    metadata = {GEOMETRY: {"nodata": scan.nodata, "frame_interval": scan.frame_interval}}
    common["metadata"] = metadata | keywords.pop("metadata", {})

    def layer(part: Scan, own_axes: str, **own: Any) -> tuple[Any, dict, str]:
        levels = [arrange(level, part.axes, own_axes) for level in (part.data, *part.levels)]
        if kind == "image":
            own["rgb"] = "c" in own_axes
            if part.data.dtype != np.uint8 and "contrast_limits" not in keywords:
                own["contrast_limits"] = contrast_limits(part)
        return levels if scan.levels else levels[0], common | own | keywords, kind

    count = scan.size("c")
    if count == 1:
        return [layer(scan, axes)]
    if count in (3, 4) and scan.axes.endswith("c") and scan.data.dtype == np.uint8:
        return [layer(scan, axes + "c")]
    names = scan.channel_names or [f"channel {i}" for i in range(count)]
    return [
        layer(
            _channel(scan, i),
            axes,
            name=f"{scan.name} {name}".strip(),
            colormap=CHANNEL_COLOURS[i % len(CHANNEL_COLOURS)],
            blending="additive",
        )
        for i, name in enumerate(names)
    ]


def _channel(scan: Scan, index: int) -> Scan:
    picked = tuple(index if axis == "c" else slice(None) for axis in scan.axes)
    levels = tuple(level[picked] for level in scan.levels)
    return replace(scan, data=scan.data[picked], axes=scan.label_axes, levels=levels)


def _joined(arrays: Sequence[Array], axes: list[str], to: str, channels: Sequence[int]) -> Array:
    parts = [arrange(array, own, to) for array, own in zip(arrays, axes, strict=True)]
    stack = da if any(isinstance(part, da.Array) for part in parts) else np
    joined = stack.concatenate(parts, axis=to.index("c"))
    return stack.take(joined, list(channels), axis=to.index("c")) if channels else joined


def _in_world(region: Shapes, point: np.ndarray, image: Image) -> np.ndarray:
    world = np.array(region.data_to_world(point))[-image.ndim :]
    return np.concatenate([np.zeros(image.ndim - len(world)), world])


def _transform(layer: Layer) -> str:
    return f"scale {layer.scale.round(4).tolist()}, offset {layer.translate.round(4).tolist()}"

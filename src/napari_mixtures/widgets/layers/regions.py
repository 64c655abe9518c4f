"""Masks, strokes and labels, from any kind of layer, on an image layer's pixels."""

from contextlib import suppress

import numpy as np
import PIL.Image
from napari.layers import Image, Labels, Layer, Shapes
from napari.viewer import ViewerModel

from ...data.grid import align_to_image
from ...data.scan import LOSSY, Array, Scan
from .alignment import axis_mapping, levels_of
from .metadata import metadata_of, usual_axes
from .placement import Pose, grid_shape, is_rgb, placement
from .scans import from_layers, looks_like_labels

OUTLINE = 1 / 300
"""A region's line as a share of the image's side: two pixels of a small screen."""


def add_shapes(viewer: ViewerModel, image: Image, role: str) -> Shapes:
    """An empty layer for outlines on an image, whose coordinates are the image's indices."""
    return viewer.add_shapes(
        name=f"{image.name} {role}",
        ndim=image.ndim,
        face_color="transparent",
        edge_color="white",
        edge_width=max(1, round(max(grid_shape(image)[-2:]) * OUTLINE)),
        **placement(image),
    )


def from_region(
    region: Labels | Shapes | Image, image: Image, axes: str | None = None, *, mask: bool = True
) -> Array:
    """A layer's values on an image layer's grid, as a mask, strokes or labels.

    Parameters
    ----------
    region : Labels, Shapes or Image layer
        It is aligned with the image by their files' affines, or else by their transforms. Shapes
        are numbered from 1. A layer with fewer dimensions holds for all planes.
    image : Image layer
    axes : str, optional
        The image's dimensions, as in `from_layers`.
    mask : bool, default True
        Whether the layer may be in colour or come from a JPEG file, as a mask may and labels not.

    Returns
    -------
    array
        One value a pixel of the image, with 0 in place of NaN and nodata.

    Raises
    ------
    ValueError
        If the layer is on another grid. The message has both geometries.

    Examples
    --------
    >>> image = Image(np.zeros((2, 3)))
    >>> mirrored = Labels(np.array([[1, 0, 0], [2, 0, 0]]), scale=(1, -1), translate=(0, 2))
    >>> from_region(mirrored, image).tolist()
    [[0, 0, 1], [0, 0, 2]]
    """
    axes, shape = axes or usual_axes(image), grid_shape(image)
    if isinstance(region, Shapes):
        values = _drawn(region, image)
    else:
        values = axis_mapping(region, image, axes)(values_of(region, mask))
    if "c" in axes:
        values = values[(None,) * (len(shape) - values.ndim)].max(axis=axes.index("c"))
        shape = tuple(size for size, axis in zip(shape, axes, strict=True) if axis != "c")
    return values if values.shape == shape else np.broadcast_to(values, shape)


def values_of(layer: Labels | Image, mask: bool) -> Array:
    """One value for each of a layer's own pixels."""
    if (indices := palette_indices(layer)) is not None:
        return indices
    metadata, rgb = metadata_of(layer), is_rgb(layer)
    data, nodata = levels_of(layer)[0], metadata.scan.nodata if metadata else None
    lossy = bool(metadata and metadata.scan.metadata.get(LOSSY))
    if layer.ndim > 4:  # one of them is for channels
        planes = [_cleaned(layer, plane, rgb, nodata, lossy, mask) for plane in data]
        return np.stack(planes)
    return _cleaned(layer, data, rgb, nodata, lossy, mask)


def palette_indices(layer: Layer) -> np.ndarray | None:
    """The indices of a palette picture, of which napari's reader keeps only the colours."""
    path = layer.source.path or ""
    if isinstance(layer, Image) and layer.ndim == 2 and path.lower().endswith((".png", ".bmp")):
        with suppress(OSError), PIL.Image.open(path) as picture:
            if picture.mode == "P" and layer.rgb and not layer.multiscale:
                indices, colours = np.array(picture), np.array(picture.convert("RGBA"))[..., :3]
                return indices if np.array_equal(colours, layer.data[..., :3]) else None
    return None


def is_picture_of_labels(layer: Image) -> bool:
    """Whether an Image layer seems to be a file of labels, strokes or a mask."""
    metadata = metadata_of(layer)
    if metadata is None or metadata.path is None:
        return False
    if metadata.member:  # our own reader has looked
        return metadata.flat
    if layer.rgb:
        return palette_indices(layer) is not None
    return isinstance(layer.data, np.ndarray) and looks_like_labels(from_layers(layer))


def _cleaned(
    layer: Layer, data: Array, rgb: bool, nodata: float | None, lossy: bool, mask: bool
) -> Array:
    scan = Scan(
        data,
        "tzyx"[rgb - data.ndim :] + ("c" if rgb else ""),
        nodata=nodata,
        metadata={LOSSY: lossy},
    )
    return align_to_image(scan, scan, f"layer '{layer.name}'", mask=mask).array


def _drawn(region: Shapes, image: Image) -> np.ndarray:
    """Shapes as labels along the last dimensions of the image."""
    count, target = min(region.ndim, image.ndim), Pose.of(image)
    pose = Pose.of(region).converted(target.units)

    def on_image(points: np.ndarray) -> np.ndarray:
        world = np.tile(target.matrix[:, -1], (len(points), 1))
        world[:, -count - 1 :] = (np.c_[points, np.ones(len(points))] @ pose.matrix.T)[
            :, -count - 1 :
        ]
        return np.linalg.solve(target.matrix, world.T).T[:, -count - 1 : -1].round(9)

    drawn = Shapes(ndim=count)
    if len(region.data):
        widths = np.array(region.edge_width) * pose.steps[-1] / target.steps[-1]
        outlines = list(map(on_image, region.data))
        drawn.add(outlines, shape_type=region.shape_type, edge_width=widths.tolist())
    return drawn.to_labels(grid_shape(image)[-count:])

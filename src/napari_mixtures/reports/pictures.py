"""A small picture of an image's middle plane, with its classes or objects drawn on it."""

import io
from collections.abc import Sequence
from math import ceil

import numpy as np
from PIL import Image
from PIL.ImageColor import getrgb
from scipy.ndimage import binary_dilation
from skimage.segmentation import find_boundaries

from ..data.scan import Scan, arrange
from ..data.tissue_class import TissueClass
from ..engine.running import compute
from ..engine.tiles import Named
from ..io.label_chunks import lazy_if_zarr
from ..io.zarr.writer import CHANNEL_COLOURS

SIDE = 512
"""In pixels, at most. A report of sixty such pictures takes about 4 MB."""
SATURATED = 0.5
"""In percent of the pixels, at either end of a channel's range."""
TINT = 0.15


def overlay(
    scan: Scan, labels: Named, classes: Sequence[TissueClass], objects: Named | None
) -> bytes:
    """A JPEG in which these classes are tinted, and they or their objects are outlined."""
    stride = ceil(max(scan.size("y"), scan.size("x")) / SIDE)
    picture = _in_colour(_plane(Named(scan.data, scan.axes), stride), scan)
    ids = _plane(labels, stride)[0]
    parts = ids if objects is None else _plane(objects, stride)[0]
    edges = find_boundaries(parts) if min(parts.shape) > 1 else parts > 0
    for one in classes:
        colour, own = np.array(getrgb(one.colour)), ids == one.id
        picture[own] += TINT * (colour - picture[own])
        picture[binary_dilation(own) & edges] = colour
    sides = np.array([scan.size(axis) * scan.step(axis) for axis in "xy"])
    width, height = np.ceil(sides * max(ids.shape) / sides.max()).astype(int).tolist()
    file = io.BytesIO()
    shown = Image.fromarray(picture.round().astype(np.uint8)).resize((width, height))
    shown.save(file, "JPEG", quality=80, subsampling=0)
    return file.getvalue()


def _plane(named: Named, stride: int) -> np.ndarray:
    """(c, y, x) of the middle frame and slice."""
    array = arrange(lazy_if_zarr(named.array), named.axes, "tzcyx")
    plane = array[len(array) // 2, array.shape[1] // 2, :, ::stride, ::stride]
    return np.asarray(compute(plane)[0])


def _in_colour(channels: np.ndarray, scan: Scan) -> np.ndarray:
    """(y, x, 3) from 0 to 255."""
    values = channels.astype(float)
    if scan.is_colour and channels.dtype == np.uint8:
        return np.moveaxis(values[:3], 0, -1).copy()
    colours = ["FFFFFF"] if len(values) == 1 else CHANNEL_COLOURS
    colours = ["FF0000", "00FF00", "0000FF"] if scan.is_colour else colours
    picture = np.zeros((*values.shape[1:], 3))
    for plane, colour in zip(values, colours, strict=False):
        if (known := np.isfinite(plane) & (plane != scan.nodata)).any():
            low, high = np.percentile(plane[known], [SATURATED, 100 - SATURATED])
            shade = np.where(known, (plane - low) / (high - low or 1), 0).clip(0, 1)
            picture += shade[..., None] * getrgb(f"#{colour}")
    return picture.clip(0, 255)

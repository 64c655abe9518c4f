"""The shapes of objects, as scikit-image's `regionprops` gives them, and their surface area."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from scipy import ndimage
from scipy.spatial import ConvexHull
from skimage import measure

COLUMNS_BY_DIMENSION = {
    2: {"perimeter": 1, "eccentricity": 0, "orientation": 0},
    3: {"surface_area": 2},
}
"""By the number of dimensions: the columns that only it has, each with the power of its unit."""
COMMON_COLUMNS = {
    "axis_major_length": 1,
    "axis_minor_length": 1,
    "equivalent_diameter_area": 1,
    "solidity": 0,
}
"""The columns of both 2-D and 3-D objects, each with the power of its unit."""
BATCH_PIXELS = 2**18
"""The bounding-box pixels of the objects that are measured together: about a thousand nuclei."""
HULL_TOLERANCE = 1e-9
"""In pixels: a pixel centre this near to the convex hull counts as inside it."""


def shape_columns(dimensions: int) -> dict[str, int]:
    """Return the shape columns' names, each with the power of its unit. 1-D objects have none."""
    return (
        COLUMNS_BY_DIMENSION[dimensions] | COMMON_COLUMNS
        if dimensions in COLUMNS_BY_DIMENSION
        else {}
    )


def measure_shapes(
    masks: Iterable[np.ndarray], spacing: tuple[float, ...]
) -> Iterator[Sequence[float]]:
    """Yield the `shape_columns` of each mask, which is one object in its bounding box."""
    batch, pixels = [], 0
    for mask in masks:
        batch.append(mask)
        pixels += mask.size
        if pixels > BATCH_PIXELS:
            yield from _measure_batch(batch, spacing)
            batch, pixels = [], 0
    yield from _measure_batch(batch, spacing)


def _measure_batch(
    masks: Sequence[np.ndarray], spacing: tuple[float, ...]
) -> list[Sequence[float]]:
    # Noise leaves the same few small shapes again and again, and each is measured once.
    keys = [(mask.shape, mask.tobytes()) for mask in masks]
    distinct = dict(zip(keys, masks, strict=True))
    regions = [
        measure.regionprops(m.astype(np.uint8), spacing=spacing)[0] for m in distinct.values()
    ]
    # Column by column takes half the time of object by object.
    columns = [
        [_shape_property(region, name, spacing) for region in regions]
        for name in shape_columns(len(spacing))
    ]
    rows = dict(zip(distinct, zip(*columns, strict=True), strict=True))
    return [rows[key] for key in keys]


def _shape_property(region: Any, name: str, spacing: tuple[float, ...]) -> float:
    if name == "surface_area":
        return _surface_area(region.image, np.array(spacing))
    if name == "solidity" and len(spacing) == 3:
        return region.num_pixels / convex_hull_size(region.image)
    if name == "perimeter" and spacing[0] != spacing[1]:
        # `perimeter` needs square pixels. It runs through the outermost centres, as this does.
        outlines = measure.find_contours(np.pad(region.image, 1).astype(float), 1 - HULL_TOLERANCE)
        sides = np.vstack([np.diff(outline, axis=0) for outline in outlines])
        return np.linalg.norm(sides * spacing, axis=1).sum()
    return region[name]


def _surface_area(mask: np.ndarray, spacing: np.ndarray) -> float:
    """Return the surface area of the object in a 3-D mask, whose voxels have this `spacing` (3,).

    Each exposed voxel face counts by the cosine between its normal and that of the smoothed object.
    The faces along an axis add up to the surface's projection along it, and the three squared
    cosines add up to 1, so the voxels' steps add no area. With marching cubes they add 8 to 20%.
    """
    mask = np.pad(mask, 1)
    # The smoothing is isotropic, and just wide enough to hide the steps between slices.
    sigmas = max(0.75 * spacing.max(), 1.2 * spacing.min()) / spacing
    gradient = np.stack(
        [
            ndimage.gaussian_filter(mask, sigmas, order, np.float32, "constant") / step
            for order, step in zip(np.eye(3, dtype=int), spacing, strict=True)
        ],
        axis=-1,
    )
    area = 0.0
    for axis, step in enumerate(spacing):
        inside, slopes = np.moveaxis(mask, axis, 0), np.moveaxis(gradient, axis, 0)
        faces = inside[:-1] != inside[1:]
        normals = slopes[:-1][faces] + slopes[1:][faces]
        lengths = np.linalg.norm(normals, axis=1)
        cosines = np.divide(
            abs(normals[:, axis]), lengths, np.ones(len(lengths)), where=lengths > 0
        )
        area += cosines.sum() * spacing.prod() / step
    return area


def convex_hull_size(mask: np.ndarray, margin: float = 0.5) -> int:
    """Count the voxels of `convex_hull_image(mask)`, from where each row enters and leaves it.

    scikit-image tests every voxel against every facet, which takes seconds for one large nucleus.
    The hull reaches `margin` pixels beyond the centres of the mask (Z, Y, X), along each axis.
    """
    z, y = np.nonzero(mask.any(axis=2))
    ends = (mask.argmax(axis=2), mask.shape[2] - 1 - mask[..., ::-1].argmax(axis=2))
    centres = np.vstack([np.stack([z, y, x[z, y]], 1) for x in ends])
    faces = centres[:, None] + np.vstack([np.eye(3), -np.eye(3)]) * margin
    along_z, along_y, along_x, offset = ConvexHull(faces.reshape(-1, 3)).equations.T
    rising, falling = along_x > HULL_TOLERANCE, along_x < -HULL_TOLERANCE
    count = 0
    for plane in range(mask.shape[0]):
        slack = (
            HULL_TOLERANCE - offset - along_z * plane - np.outer(np.arange(mask.shape[1]), along_y)
        )
        last = np.floor((slack[:, rising] / along_x[rising]).min(axis=1))
        first = np.ceil((slack[:, falling] / along_x[falling]).max(axis=1))
        count += (last - first + 1).clip(min=0) @ (slack[:, ~(rising | falling)] >= 0).all(axis=1)
    return int(count)

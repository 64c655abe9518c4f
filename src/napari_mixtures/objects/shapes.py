"""The shapes of objects, as scikit-image's `regionprops` gives them."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from scipy.spatial import ConvexHull
from skimage import measure

POWERS = {
    2: {"perimeter": 1, "eccentricity": 0, "orientation": 0},
    3: {"surface_area": 2},
}
"""By the number of dimensions: the columns that only it has, each with the power of its unit."""
SHARED = {
    "axis_major_length": 1,
    "axis_minor_length": 1,
    "equivalent_diameter_area": 1,
    "solidity": 0,
}
BATCH = 2**18
"""In pixels of their boxes: the objects that are measured together, about a thousand nuclei."""
ON_HULL = 1e-9
"""In pixels: a centre so near to the hull is within it."""


def shape_columns(dimensions: int) -> dict[str, int]:
    """The names of what `shapes_of` gives, each with the power of its unit. A line has none."""
    return POWERS[dimensions] | SHARED if dimensions in POWERS else {}


def shapes_of(masks: Iterable[np.ndarray], spacing: tuple[float, ...]) -> Iterator[Sequence[float]]:
    """The `shape_columns` of boolean arrays that each hold one object, cropped to its box."""
    batch, pixels = [], 0
    for mask in masks:
        batch.append(mask)
        pixels += mask.size
        if pixels > BATCH:
            yield from _measured(batch, spacing)
            batch, pixels = [], 0
    yield from _measured(batch, spacing)


def _measured(masks: Sequence[np.ndarray], spacing: tuple[float, ...]) -> list[Sequence[float]]:
    # Noise leaves the same few small shapes again and again, and each is measured once.
    keys = [(mask.shape, mask.tobytes()) for mask in masks]
    distinct = dict(zip(keys, masks, strict=True))
    regions = [
        measure.regionprops(m.astype(np.uint8), spacing=spacing)[0] for m in distinct.values()
    ]
    # Column by column takes half the time of object by object.
    columns = [
        [_value(one, name, spacing) for one in regions] for name in shape_columns(len(spacing))
    ]
    rows = dict(zip(distinct, zip(*columns, strict=True), strict=True))
    return [rows[key] for key in keys]


def _value(region: Any, name: str, spacing: tuple[float, ...]) -> float:
    if name == "surface_area":
        corners, faces, *_ = measure.marching_cubes(np.pad(region.image, 1), 0.5, spacing=spacing)
        return measure.mesh_surface_area(corners, faces)
    if name == "solidity" and len(spacing) == 3:
        return region.num_pixels / _voxels_in_hull(region.image)
    if name == "perimeter" and spacing[0] != spacing[1]:
        # `perimeter` needs square pixels. It runs through the outermost centres, as this does.
        outlines = measure.find_contours(np.pad(region.image, 1).astype(float), 1 - ON_HULL)
        sides = np.vstack([np.diff(outline, axis=0) for outline in outlines])
        return np.linalg.norm(sides * spacing, axis=1).sum()
    return region[name]


def _voxels_in_hull(mask: np.ndarray) -> int:
    """The sum of scikit-image's `convex_hull_image`, from where each row enters and leaves it.

    scikit-image tests every voxel against every facet, which takes seconds for one large nucleus.
    """
    z, y = np.nonzero(mask.any(axis=2))
    ends = (mask.argmax(axis=2), mask.shape[2] - 1 - mask[..., ::-1].argmax(axis=2))
    centres = np.vstack([np.stack([z, y, x[z, y]], 1) for x in ends])
    faces = centres[:, None] + np.vstack([np.eye(3), -np.eye(3)]) / 2
    along_z, along_y, along_x, offset = ConvexHull(faces.reshape(-1, 3)).equations.T
    rising, falling = along_x > ON_HULL, along_x < -ON_HULL
    count = 0
    for plane in range(mask.shape[0]):
        room = ON_HULL - offset - along_z * plane - np.outer(np.arange(mask.shape[1]), along_y)
        last = np.floor((room[:, rising] / along_x[rising]).min(axis=1))
        first = np.ceil((room[:, falling] / along_x[falling]).max(axis=1))
        count += (last - first + 1).clip(min=0) @ (room[:, ~(rising | falling)] >= 0).all(axis=1)
    return int(count)

"""Points that a user places to force a split or a merge."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from scipy import ndimage, sparse
from skimage.graph import MCP_Geometric

from ..data.scan import Scan
from ..engine.tiles import GRID


def _no_points() -> np.ndarray:
    return np.empty((0, 4), int)


@dataclass(frozen=True, eq=False)
class PointCorrections:
    """Points that force splits and merges. Each field is (N, 4) indices along t, z, y and x."""

    split_at: np.ndarray = field(default_factory=_no_points)
    merge_at: np.ndarray = field(default_factory=_no_points)

    @classmethod
    def on(cls, scan: Scan, split_at: Any, merge_at: Any) -> Self:
        """Check and convert points that are given as indices along a scan's axes other than `c`."""
        return cls(_indices("split_at", split_at, scan), _indices("merge_at", merge_at, scan))

    def apply(
        self, labels: np.ndarray, height: np.ndarray, corner: Sequence[int], steps: np.ndarray
    ) -> np.ndarray:
        """Return the objects of a window, merged and then split local the points that lie in it.

        Merges come first, so that a wrong cut can be replaced by a better one.

        Parameters
        ----------
        labels : (Z, Y, X) ndarray of int
            The objects. It may be changed in place.
        height : (Z, Y, X) ndarray
            The watershed's landscape. A forced cut follows its valleys.
        corner : sequence of int
            The window's frame, and its first pixel along z, y and x.
        steps : (3,) ndarray
            A pixel's length along each axis.
        """
        if pairs := [
            pair
            for box, object_id, points in _marked_objects(self.merge_at, labels, corner)
            for pair in _nearest_neighbours(labels[box], object_id, points, steps)
        ]:
            graph = sparse.coo_array(
                (np.ones(len(pairs)), np.transpose(pairs)), (labels.max() + 1,) * 2
            )
            labels = sparse.csgraph.connected_components(graph, directed=False)[1][labels]
        for box, object_id, points in list(_marked_objects(self.split_at, labels, corner)):
            inside = labels[box] == object_id
            if len(points) > 1:
                parts = _geodesic_partition(inside, height[box], points, steps)
                labels[box][inside] = labels.max() + parts[inside]
        return labels


def _indices(name: str, given: Any, scan: Scan) -> np.ndarray:
    axes, shape = scan.label_axes, scan.label_shape
    points = np.rint(np.asarray(() if given is None else given, float))
    if not points.size:
        return _no_points()
    if points.ndim != 2 or points.shape[1] != len(axes):
        raise ValueError(
            f"{name} has shape {points.shape}. Give a list of points, each with an index along "
            f"the axes {axes!r}."
        )
    outside = ~((points >= 0) & (points < shape)).all(axis=1)
    if outside.any():
        raise ValueError(
            f"The point {points[outside][0].tolist()} of {name} is outside the image, "
            f"whose shape is {shape}."
        )
    indices = np.zeros((len(points), 4), int)
    indices[:, [GRID.index(axis) for axis in axes]] = points
    return np.unique(indices, axis=0)


def _marked_objects(
    points: np.ndarray, labels: np.ndarray, corner: Sequence[int]
) -> Iterator[tuple]:
    """Yield the bounding box, label and points (N, 3) within that box of each marked object."""
    local = points - corner
    local = local[((local >= 0) & (local < (1, *labels.shape))).all(axis=1), 1:]
    under = labels[tuple(local.T)]
    boxes = ndimage.find_objects(labels) if under.any() else []
    for object_id in np.unique(under[under > 0]):
        box = tuple(slice(max(side.start - 1, 0), side.stop + 1) for side in boxes[object_id - 1])
        yield box, object_id, local[under == object_id] - [side.start for side in box]


def _nearest_neighbours(
    labels: np.ndarray, object_id: int, points: np.ndarray, steps: np.ndarray
) -> list[tuple[int, int]]:
    """Pair an object's label with that of the touching object nearest to each point (N, 3)."""
    inside = labels == object_id
    across = np.argwhere(ndimage.binary_dilation(inside) & ~inside & (labels > 0))
    if not len(across):
        return []
    nearest = (
        across[np.linalg.norm((across - point) * steps, axis=1).argmin()] for point in points
    )
    return [(object_id, labels[tuple(pixel)]) for pixel in nearest]


def _geodesic_partition(
    inside: np.ndarray, height: np.ndarray, points: np.ndarray, steps: np.ndarray
) -> np.ndarray:
    """Label an object's pixels from 1 by the geodesically nearest of the points (N, 3)."""
    # A step costs more the lower it lies, so fronts from both sides meet in a valley.
    costs = np.where(inside, 1 / height.clip(min=1e-6 * height.max()), np.inf)
    paths = MCP_Geometric(costs, sampling=tuple(steps))
    return 1 + np.argmin([paths.find_costs([point])[0].copy() for point in points], axis=0)

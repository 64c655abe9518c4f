"""Points that a user places to force a split or a merge."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Self

import numpy as np
from scipy import ndimage, sparse
from skimage.graph import MCP_Geometric

from ..data.scan import Scan
from ..engine.tiles import GRID

NOWHERE = partial(np.empty, (0, 4), int)


@dataclass(frozen=True, eq=False)
class Points:
    """Indices (N, 4) along t, z, y and x."""

    split_at: np.ndarray = field(default_factory=NOWHERE)
    merge_at: np.ndarray = field(default_factory=NOWHERE)

    @classmethod
    def on(cls, scan: Scan, split_at: Any, merge_at: Any) -> Self:
        """From indices along a scan's axes other than `c`."""
        return cls(_indices("split_at", split_at, scan), _indices("merge_at", merge_at, scan))

    def obeyed(
        self, labels: np.ndarray, height: np.ndarray, corner: Sequence[int], steps: np.ndarray
    ) -> np.ndarray:
        """A window's objects, corrected. `corner` is its frame and its first pixel.

        Merges come first, so that a wrong cut can be taken out and a better one put in.
        """
        if pairs := [
            pair
            for box, own, points in _holding(self.merge_at, labels, corner)
            for pair in _nearest_neighbours(labels[box], own, points, steps)
        ]:
            graph = sparse.coo_array(
                (np.ones(len(pairs)), np.transpose(pairs)), (labels.max() + 1,) * 2
            )
            labels = sparse.csgraph.connected_components(graph, directed=False)[1][labels]
        for box, own, points in list(_holding(self.split_at, labels, corner)):
            inside = labels[box] == own
            if len(points) > 1:
                parts = _divided(inside, height[box], points, steps)
                labels[box][inside] = labels.max() + parts[inside]
        return labels


def _indices(name: str, given: Any, scan: Scan) -> np.ndarray:
    axes, shape = scan.label_axes, scan.label_shape
    points = np.rint(np.asarray(() if given is None else given, float))
    if not points.size:
        return NOWHERE()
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


def _holding(points: np.ndarray, labels: np.ndarray, corner: Sequence[int]) -> Iterator[tuple]:
    """For each object under any of the points: a box around it, its label, and its points there."""
    at = points - corner
    at = at[((at >= 0) & (at < (1, *labels.shape))).all(axis=1), 1:]
    under = labels[tuple(at.T)]
    boxes = ndimage.find_objects(labels) if under.any() else []
    for own in np.unique(under[under > 0]):
        box = tuple(slice(max(side.start - 1, 0), side.stop + 1) for side in boxes[own - 1])
        yield box, own, at[under == own] - [side.start for side in box]


def _nearest_neighbours(
    labels: np.ndarray, own: int, points: np.ndarray, steps: np.ndarray
) -> list[tuple[int, int]]:
    inside = labels == own
    across = np.argwhere(ndimage.binary_dilation(inside) & ~inside & (labels > 0))
    if not len(across):
        return []
    nearest = (
        across[np.linalg.norm((across - point) * steps, axis=1).argmin()] for point in points
    )
    return [(own, labels[tuple(pixel)]) for pixel in nearest]


def _divided(
    inside: np.ndarray, height: np.ndarray, points: np.ndarray, steps: np.ndarray
) -> np.ndarray:
    """An object in one part for each point, cut at any valley between them and else midway."""
    # A step costs more the lower it lies, so fronts from both sides meet in a valley.
    costs = np.where(inside, 1 / height.clip(min=1e-6 * height.max()), np.inf)
    paths = MCP_Geometric(costs, sampling=tuple(steps))
    return 1 + np.argmin([paths.find_costs([point])[0].copy() for point in points], axis=0)

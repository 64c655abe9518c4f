"""A user's corrections to links. They name pixels and not IDs, so they outlive a new fit."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from ...data import checks
from ...data.scan import Scan
from ...engine.tiles import GRID, NamedArray, read_regions
from ..result import Objects
from .linking import NO_LINK
from .positions import Positions

POINT_COUNTS = {"cut": 1, "join": 2, "divide": 2}
"""The number of points that each action takes."""
NO_OBJECT = -1


@dataclass(frozen=True, eq=False)
class LinkCorrection:
    """An `action` of `POINT_COUNTS`, and its `points` (K, 4) along t, z, y and x, earlier first."""

    action: str
    points: np.ndarray

    @classmethod
    def from_json(cls, document: Any, scan: Scan) -> Self:
        """Check a mapping of "action" and "points", which are indices along the labels' axes."""
        if not isinstance(document, Mapping) or set(document) != {"action", "points"}:
            raise ValueError(
                f"The link {document!r} must have an action and points, as in "
                "{'action': 'cut', 'points': [[3, 40, 52]]}."
            )
        action = checks.choice("action", document["action"], POINT_COUNTS)
        given, axes = np.array(document["points"], object), scan.label_axes
        if given.shape != (POINT_COUNTS[action], len(axes)):
            raise ValueError(
                f"To {action}, give a list of {POINT_COUNTS[action]} point(s), each with an index "
                f"along the axes {axes!r}, and not {document['points']!r}."
            )
        points = np.zeros((len(given), len(GRID)), int)
        for axis, indices in zip(axes, given.T, strict=True):
            last = scan.size(axis) - 1
            checked = [checks.number(f"A link's {axis}", i, -0.5, last + 0.5) for i in indices]
            points[:, GRID.index(axis)] = np.rint(checked).clip(0, last)
        if len(set(points[:, 0])) < len(points):
            raise ValueError("Only objects in different frames can be linked.")
        return cls(action, points[np.argsort(points[:, 0])])


def apply_corrections(
    corrections: Sequence[LinkCorrection],
    previous: np.ndarray,
    objects: Objects,
    positions: Positions,
) -> tuple[np.ndarray, list[int]]:
    """Apply corrections in turn to the links `previous` (N,).

    Returns the new links, and the row of the later object of each correction that was applied.
    A correction is skipped if one of its points has no object.
    """
    if not corrections:
        return previous, []
    points = np.vstack([correction.points for correction in corrections])
    found, previous, corrected = iter(rows_at(points, objects, positions)), previous.copy(), []
    for correction in corrections:
        rows = [next(found) for _ in correction.points]
        if NO_OBJECT in rows:
            continue
        corrected.append(rows[-1])
        if correction.action == "join":
            previous[previous == rows[0]] = NO_LINK
        previous[rows[-1]] = NO_LINK if correction.action == "cut" else rows[0]
    return previous, corrected


def rows_at(points: np.ndarray, objects: Objects, positions: Positions) -> list[int]:
    """Return the table's row of the object at each of the `points` (K, 4), or `NO_OBJECT`.

    Outlines shift with a new fit, so a point on the background gets the nearest object whose centre
    is within one diameter of it.
    """
    pixels = [tuple(slice(index, index + 1) for index in point) for point in points.tolist()]
    labels = read_regions(NamedArray(objects.labels, objects.scan.label_axes), pixels).ravel()
    ids, found = objects.table["id"].to_numpy(), []
    steps = 1 if positions.unit == "pixels" else np.array([*map(objects.scan.step, "zyx")])
    for point, label in zip(points, labels, strict=True):
        rows = positions.rows_in(point[0])
        offsets = (positions.indices[rows] - point[1:]) * steps
        distances = np.linalg.norm(offsets, axis=1) / (2 * positions.radii[rows])
        distances[ids[rows] == label] = -1
        found.append(int(rows[distances.argmin()]) if (distances <= 1).any() else NO_OBJECT)
    return found

"""Objects whose rims are a class of their own.

A pixel classifier cannot separate objects that touch, but it can learn their borders as a third
class [1]_. The insides are then separate, and grow through the borders into whole objects.

References
----------
.. [1] J. C. Caicedo et al., "Evaluation of deep learning strategies for nucleus segmentation in
       fluorescence images", Cytometry Part A 95, 952-965, 2019.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from skimage.segmentation import find_boundaries

from ..engine.tiles import Tile
from ..measurement.labelled import class_ids
from .parameters import SplitParameters
from .points import PointCorrections
from .watershed import distance_transform

BACKGROUND_ID = 1
"""In `strokes_from_objects`: the class of the pixels outside every object."""
INSIDE_ID = 2
"""The class of an object's pixels, but for its outermost."""
BORDER_ID = 3
"""The class of an object's outermost pixels."""
FOR_INSIDES = SplitParameters(neck_weight=0, full_concavity=0.2)
"""For splitting the insides that a gap in a border has joined. Their edges are ragged, so only the
necks of the smoothed outline count. Otherwise a rod is cut at every notch."""


def strokes_from_objects(labels: Any) -> np.ndarray:
    """Return strokes that teach `segment` the background, insides and borders of these objects.

    Parameters
    ----------
    labels : (Y, X) or (Z, Y, X) array of int
        Numbered objects, and 0 for the background. Every object in it must be drawn.

    Returns
    -------
    ndarray of uint8
        1 on the background, 3 on an object's pixels that share a face with the background or with
        another object, and 2 on its other pixels. The array's edge makes no border.

    Examples
    --------
    >>> strokes_from_objects([[0, 5, 5, 5, 8, 8]]).tolist()
    [[1, 3, 2, 3, 3, 2]]
    """
    labels = class_ids(np.asarray(labels))
    strokes = np.where(labels > 0, np.uint8(INSIDE_ID), np.uint8(BACKGROUND_ID))
    strokes[find_boundaries(labels, mode="inner")] = BORDER_ID
    return strokes


@dataclass(frozen=True, eq=False)
class BorderGrowth:
    """Grows numbered insides through their borders, one tile at a time.

    Attributes
    ----------
    steps : (3,) ndarray
        A pixel's length along z, y and x, relative to the finest.
    reach : float
        How far an inside may grow, in pixels of the finest axis. It must be less than the halo.
    points : PointCorrections
        They apply to the grown objects.
    """

    steps: np.ndarray
    reach: float
    points: PointCorrections

    def __call__(self, tile: Tile, insides: np.ndarray, mask: np.ndarray) -> np.ndarray:
        """Return the objects (T, Z, Y, X). `mask` is positive where the `insides` may grow."""
        objects, count = np.zeros(insides.shape, np.int64), 0
        for t in range(len(insides)):
            labels = grow_labels(insides[t], mask[t] > 0, self.steps, self.reach)
            if len(self.points.split_at) or len(self.points.merge_at):
                corner = [tile.region[0].start + t, *(side.start for side in tile.region[1:])]
                height = distance_transform(labels > 0, self.steps)
                labels = self.points.apply(labels, height, corner, self.steps)
            np.add(labels, count, out=objects[t], where=labels > 0)
            count += int(labels.max())
        return objects


def grow_labels(
    labels: np.ndarray, mask: np.ndarray, steps: np.ndarray, reach: float
) -> np.ndarray:
    """Give each unlabelled pixel of a mask the label that is nearest by a path within the mask.

    A path steps between pixels that share a face, and a tie goes to the lower label. Unlike a
    watershed's flooding, the result does not depend on any order, so overlapping tiles agree.

    Parameters
    ----------
    labels : (Z, Y, X) ndarray of int
    mask : (Z, Y, X) ndarray of bool
    steps : (3,) ndarray
        A pixel's length along each axis.
    reach : float
        The longest path, in the unit of `steps`. Pixels that are further away stay 0.

    Returns
    -------
    (Z, Y, X) ndarray of int64
    """
    margins = [(1, 1) if length > 1 else (0, 0) for length in labels.shape]
    grown, is_open = np.pad(labels.astype(np.int64), margins), np.pad(mask & (labels == 0), margins)
    strides = np.array([grown.shape[1] * grown.shape[2], grown.shape[2], 1])
    moves = [
        (sign * strides[axis], np.float32(steps[axis]))
        for axis in np.flatnonzero(np.array(labels.shape) > 1)
        for sign in (-1, 1)
    ]
    flat, is_open = grown.ravel(), is_open.ravel()
    distance = np.where(flat > 0, np.float32(0), np.float32(np.inf))
    front = np.flatnonzero(flat)
    while len(front) and moves:
        changed = []
        for stride, step in moves:
            sources = front[is_open[front + stride]]
            targets, lengths = sources + stride, distance[sources] + step
            wins_tie = (lengths == distance[targets]) & (flat[sources] < flat[targets])
            better = ((lengths < distance[targets]) | wins_tie) & (lengths <= reach)
            distance[targets[better]] = lengths[better]
            flat[targets[better]] = flat[sources[better]]
            changed.append(targets[better])
        front = np.unique(np.concatenate(changed))
    return grown[tuple(slice(1, -1) if length > 1 else slice(None) for length in labels.shape)]

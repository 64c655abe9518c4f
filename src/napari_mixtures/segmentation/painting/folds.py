"""Groups of whole strokes, to be left out in turn. Neighbouring pixels are too alike for that."""

from itertools import product

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from ...data.strokes import Strokes

FOLDS = 4
CELL = (1, 2, 4, 4)
"""Painted pixels in touching cells of this size, along t, z, y and x, are one stroke."""


def parts_of(strokes: Strokes) -> np.ndarray:
    """The number, within its class, of each pixel's stroke. Too few are cut across into parts."""
    points, parts = strokes.points, np.zeros(len(strokes.ids), int)
    if strokes.still:
        points[0] = 0
    for one in strokes.classes:
        own = points[:, strokes.ids == one]
        count, numbers = _strokes(own, strokes.shape)
        if count < FOLDS:
            along = own[np.ptp(own, axis=1).argmax()]
            ranks = np.argsort(np.lexsort((along, numbers)))
            numbers = ranks * FOLDS // len(ranks)
        parts[strokes.ids == one] = numbers
    return parts


def _strokes(points: np.ndarray, shape: tuple[int, ...]) -> tuple[int, np.ndarray]:
    """How many strokes some points (4, N) make, and each point's."""
    sizes = np.array(shape) // CELL + 2
    strides = np.r_[np.cumprod(sizes[:0:-1])[::-1], 1]
    cells, members = np.unique(strides @ (points.T // CELL).T, return_inverse=True)
    steps = np.array([step for step in product((-1, 0, 1), repeat=3) if step > (0, 0, 0)])
    beside = (cells[:, None] + steps @ strides[1:]).ravel()
    found = np.searchsorted(cells, beside).clip(max=len(cells) - 1)
    links = np.flatnonzero(cells[found] == beside)
    pairs = (links // len(steps), found[links])
    graph = sparse.csr_array((np.ones(len(links)), pairs), (len(cells),) * 2)
    count, numbers = connected_components(graph, directed=False)
    return count, numbers[members]

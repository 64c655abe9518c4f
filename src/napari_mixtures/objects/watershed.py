"""The distance transform, and a watershed by steepest ascent. Arrays are (z, y, x)."""

from itertools import product

import numpy as np
from skimage.measure import label

from ..engine.jit import kernel


def distance_transform(mask: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """Return each pixel's Euclidean distance to the nearest pixel outside a mask.

    This equals SciPy's `distance_transform_edt` and takes a tenth of its memory. The array's edge
    does not count as outside.

    Parameters
    ----------
    mask : (Z, Y, X) ndarray of bool
    steps : (3,) ndarray
        A pixel's length along each axis.

    Returns
    -------
    (Z, Y, X) ndarray of float32
        In the unit of `steps`.

    References
    ----------
    .. [1] P. F. Felzenszwalb and D. P. Huttenlocher, "Distance transforms of sampled functions",
           Theory of Computing 8, 415-428, 2012.
    """
    furthest = np.sum((np.array(mask.shape) * steps) ** 2)
    squares = mask * np.float32(furthest)
    for axis in np.flatnonzero(np.array(mask.shape) > 1)[::-1]:
        _lower_envelopes(np.moveaxis(squares, axis, -1), float(steps[axis]) ** 2)
    return np.sqrt(squares, out=squares)


@kernel
def _lower_envelopes(squares: np.ndarray, step: float) -> None:
    """Transform squared distances along the last axis, in place. `step` is a squared length."""
    length = squares.shape[2]
    heights, starts, vertices = np.empty(length), np.empty(length + 1), np.empty(length, np.int64)
    for i, j in np.ndindex(squares.shape[:2]):
        line, top = squares[i, j], -1
        for x in range(length):
            # Of a run of zeros, only the ends can be nearest to anything else.
            if line[x] == 0 and 0 < x < length - 1 and line[x - 1] == 0 and line[x + 1] == 0:
                continue
            start = -np.inf
            while top >= 0:
                rise = (line[x] - heights[top]) / step
                start = (rise / (x - vertices[top]) + x + vertices[top]) / 2
                if start > starts[top]:
                    break
                top -= 1
            top += 1
            vertices[top], heights[top], starts[top] = x, line[x], start
        starts[top + 1], top = np.inf, 0
        for x in range(length):
            if line[x] > 0:
                while starts[top + 1] < x:
                    top += 1
                line[x] = heights[top] + step * (x - vertices[top]) ** 2


def watershed_basins(height: np.ndarray, mask: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """Label each pixel of a mask by the local maximum that its path of steepest ascent reaches.

    Unlike flooding from markers, this is local, so overlapping tiles agree. A part that meets its
    basin only at a corner gets a label of its own.

    Parameters
    ----------
    height : (Z, Y, X) ndarray
    mask : (Z, Y, X) ndarray of bool
    steps : (3,) ndarray
        A pixel's length along each axis.

    Returns
    -------
    (Z, Y, X) ndarray of int32
        Labels from 1, and 0 outside the mask.
    """
    moves = np.array(list(product(*((-1, 0, 1) if n > 1 else (0,) for n in mask.shape))))
    moves = moves[moves.any(axis=1)]
    lengths = np.linalg.norm(moves * steps, axis=1)
    return label(_steepest_ascent(height, mask, moves, lengths), connectivity=1).astype(np.int32)


@kernel
def _steepest_ascent(
    height: np.ndarray, mask: np.ndarray, moves: np.ndarray, lengths: np.ndarray
) -> np.ndarray:
    slices, rows, columns = mask.shape
    strides = (moves[:, 0] * rows + moves[:, 1]) * columns + moves[:, 2]
    level, inside = height.ravel(), mask.ravel()
    labels, count = np.zeros(mask.size, np.int32), 0
    path = np.empty(np.count_nonzero(inside), np.int32)
    for first in range(mask.size):
        here, taken = first, 0
        while inside[here] and not labels[here]:
            path[taken], best, steepest = here, here, 0.0
            taken += 1
            z, y, x = here // (rows * columns), here // columns % rows, here % columns
            for i in range(len(moves)):
                there = here + strides[i]
                within = 0 <= y + moves[i, 1] < rows and 0 <= x + moves[i, 2] < columns
                if within and 0 <= z + moves[i, 0] < slices and inside[there]:
                    slope = (level[there] - level[here]) / lengths[i]
                    # On a plateau the path leads to later pixels, so that it ends.
                    if slope > steepest or (slope == steepest and there > best):
                        best, steepest = there, slope
            if best == here:
                count += 1
                labels[here] = count
            here = best
        for i in range(taken):
            labels[path[i]] = labels[here]
    return labels.reshape(mask.shape)

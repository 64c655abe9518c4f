"""The depth of a mask, and the hills of a landscape over it. Arrays are (z, y, x)."""

from itertools import product

import numpy as np
from skimage.measure import label

from ..engine.jit import kernel


def depth_in(mask: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """Each pixel's Euclidean distance from the nearest outside a mask, in float32.

    The array's edge is no border. This is SciPy's `distance_transform_edt` in a tenth of the
    memory, by the lower envelopes of Felzenszwalb and Huttenlocher (2012).
    """
    furthest = np.sum((np.array(mask.shape) * steps) ** 2)
    squares = mask * np.float32(furthest)
    for axis in np.flatnonzero(np.array(mask.shape) > 1)[::-1]:
        _lower_envelopes(np.moveaxis(squares, axis, -1), float(steps[axis]) ** 2)
    return np.sqrt(squares, out=squares)


@kernel
def _lower_envelopes(squares: np.ndarray, step: float) -> None:
    length = squares.shape[2]
    heights, starts, feet = np.empty(length), np.empty(length + 1), np.empty(length, np.int64)
    for i, j in np.ndindex(squares.shape[:2]):
        line, top = squares[i, j], -1
        for x in range(length):
            # Of a run of zeros, only the ends can be nearest to anything else.
            if line[x] == 0 and 0 < x < length - 1 and line[x - 1] == 0 and line[x + 1] == 0:
                continue
            start = -np.inf
            while top >= 0:
                rise = (line[x] - heights[top]) / step
                start = (rise / (x - feet[top]) + x + feet[top]) / 2
                if start > starts[top]:
                    break
                top -= 1
            top += 1
            feet[top], heights[top], starts[top] = x, line[x], start
        starts[top + 1], top = np.inf, 0
        for x in range(length):
            if line[x] > 0:
                while starts[top + 1] < x:
                    top += 1
                line[x] = heights[top] + step * (x - feet[top]) ** 2


def hills(height: np.ndarray, mask: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """Number a mask's pixels from 1 by the summit to which the steepest way leads.

    Unlike a flood from markers, that depends on nothing but the way, so tiles that overlap agree.
    What hangs on to a hill by a corner has a number of its own.
    """
    moves = np.array(list(product(*((-1, 0, 1) if n > 1 else (0,) for n in mask.shape))))
    moves = moves[moves.any(axis=1)]
    lengths = np.linalg.norm(moves * steps, axis=1)
    return label(_climbed(height, mask, moves, lengths), connectivity=1).astype(np.int32)


@kernel
def _climbed(
    height: np.ndarray, mask: np.ndarray, moves: np.ndarray, lengths: np.ndarray
) -> np.ndarray:
    depth, rows, columns = mask.shape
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
                if within and 0 <= z + moves[i, 0] < depth and inside[there]:
                    slope = (level[there] - level[here]) / lengths[i]
                    # On level ground the way leads to later pixels, so that it has an end.
                    if slope > steepest or (slope == steepest and there > best):
                        best, steepest = there, slope
            if best == here:
                count += 1
                labels[here] = count
            here = best
        for i in range(taken):
            labels[path[i]] = labels[here]
    return labels.reshape(mask.shape)

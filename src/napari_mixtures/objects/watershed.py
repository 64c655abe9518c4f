"""The distance transform, and a watershed by steepest ascent. Arrays are (z, y, x)."""

from itertools import product
from math import prod

import numpy as np

from ..engine.jit import kernel
from ..engine.run_lengths import RunComponents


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
    squares = np.multiply(mask, np.float32(furthest), order="C")
    axes = np.flatnonzero(np.array(mask.shape) > 1)
    for axis in axes[:1]:
        rows = squares.reshape(mask.shape[axis], -1)
        _nearest_zeros(
            rows, np.float32(steps[axis] ** 2), np.full((2, rows.shape[1]), np.inf, np.float32)
        )
    for axis in axes[1:]:
        lines = squares.reshape(prod(mask.shape[:axis]), mask.shape[axis], -1)
        _lower_envelopes(lines, float(steps[axis]) ** 2, *np.empty((3, mask.shape[axis] + 1)))
    return np.sqrt(squares, out=squares)


@kernel
def _nearest_zeros(squares: np.ndarray, step: np.float32, counters: np.ndarray) -> None:
    """Lower each value to its squared distance from a zero in its column, in place.

    `step` is a squared length. Whole rows are scanned down and then up, which vectorises. Each scan
    counts its steps in a row of `counters` (2, columns), which start infinite.
    """
    rows, columns = squares.shape
    for upwards in range(2):
        for y in range(rows):
            row, taken = squares[rows - 1 - y if upwards else y], counters[upwards]
            for x in range(columns):
                taken[x] = taken[x] + np.float32(1) if row[x] else np.float32(0)
                square = step * taken[x] * taken[x]
                row[x] = square if square < row[x] else row[x]


@kernel
def _lower_envelopes(
    squares: np.ndarray, step: float, vertices: np.ndarray, heights: np.ndarray, starts: np.ndarray
) -> None:
    """Transform squared distances (N, L, M) along their second axis, in place.

    `step` is a squared length. The other arrays (L + 1,) hold one line's parabolas.
    """
    count, length, width = squares.shape
    for line in range(count * width):
        i, j, end = line // width, line % width, 0
        while end < length:
            # Each run of non-zero values depends only on itself and the zeros at its ends.
            first = end
            while first < length and squares[i, first, j] == 0:
                first += 1
            end, top = first, -1
            while end < length and squares[i, end, j] != 0:
                end += 1
            for x in range(first - (first > 0), end + (end < length)):
                height, start = squares[i, x, j], -np.inf
                while top >= 0:
                    rise = (height - heights[top]) / step
                    start = (rise / (x - vertices[top]) + x + vertices[top]) / 2
                    if start > starts[top]:
                        break
                    top -= 1
                top += 1
                vertices[top], heights[top], starts[top] = x, height, start
            starts[top + 1], top = np.inf, 0
            for x in range(first, end):
                while starts[top + 1] < x:
                    top += 1
                squares[i, x, j] = heights[top] + step * (x - vertices[top]) * (x - vertices[top])


def watershed_basins(height: np.ndarray, mask: np.ndarray, steps: np.ndarray) -> RunComponents:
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
    RunComponents
        One for each basin.
    """
    moves = np.array(list(product(*((-1, 0, 1) if n > 1 else (0,) for n in mask.shape))))
    moves = moves[moves.any(axis=1)]
    # A margin that is outside the mask spares the kernel any test for an edge.
    margins = np.greater(mask.shape, 1).astype(int)
    inner = tuple(map(slice, margins, margins + mask.shape))
    levels = np.full(mask.shape + 2 * margins, -np.inf, np.float32)
    np.copyto(levels[inner], height, where=mask)
    pixels, basins = np.flatnonzero(levels > -np.inf), np.zeros(levels.shape, np.int32)
    strides = moves @ (levels[0].size, levels.shape[2], 1)
    weights = 1 / np.linalg.norm(moves * steps, axis=1)
    _steepest_ascent(levels.ravel(), pixels, strides, weights, basins.ravel())
    return RunComponents.of(basins[inner])


@kernel
def _steepest_ascent(
    levels: np.ndarray,
    pixels: np.ndarray,
    strides: np.ndarray,
    weights: np.ndarray,
    basins: np.ndarray,
) -> None:
    """Set the flat `basins` at these `pixels` to 1 + the index of the maximum that each reaches.

    A move to a neighbour has one of the rising `strides`, and a weight of 1 over its length.
    """
    for here in pixels:
        best, steepest = here, 0.0
        for i in range(len(strides)):
            slope = (levels[here + strides[i]] - levels[here]) * weights[i]
            # On a plateau the path leads to later pixels, so that it ends.
            if slope > steepest or (slope == steepest and strides[i] > 0):
                best, steepest = here + strides[i], slope
        basins[here] = best + 1
    for here in pixels:
        top = here
        while basins[top] != top + 1:
            top = basins[top] - 1
        while here != top:
            following = basins[here] - 1
            basins[here], here = top + 1, following

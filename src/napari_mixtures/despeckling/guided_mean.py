"""A mean over the neighbours that resemble a pixel, in a window that lies along the edges."""

import numpy as np

from ..data.spread import GOLDEN
from ..engine.jit import kernel
from ..engine.kernels import Taps, smooth

APART = np.float32(1e9)
"""The guide's value where a pixel is left out: so far from any other that it gets no weight."""
RIM = 0.8
"""Beyond this share of a window's radius the weights are too small to be worth adding."""
GRADING = 0.8
"""The n-th of graded neighbours lies at this power of n. At 0.5 they would be evenly spread."""


def neighbours(radii: np.ndarray, pairs: int) -> np.ndarray:
    """Offsets (N, 2) along y and x in an ellipse: one of each of at most so many opposite `pairs`.

    If it holds more pixels, they are picked along a sunflower's spiral. A grid would leave its
    period in the image.
    """
    rim = RIM * np.maximum(radii, 1)
    grid = np.mgrid[: int(rim[0]) + 1, -int(rim[1]) : int(rim[1]) + 1].reshape(2, -1).T
    offsets = grid[np.square(grid / rim).sum(axis=1) < 1]
    if len(offsets) > pairs + rim[1] + 1:
        turns = np.arange(pairs) + 0.5
        angles = np.pi * (turns * GOLDEN % 1)
        spiral = np.sqrt(turns / pairs) * np.array([np.sin(angles), np.cos(angles)])
        offsets = np.rint(spiral.T * RIM * radii).astype(np.int64)
        offsets[offsets[:, 0] == 0] = np.abs(offsets[offsets[:, 0] == 0])
    return np.unique(offsets[(offsets[:, 0] > 0) | (offsets[:, 1] > 0)], axis=0)


def graded_neighbours(radii: np.ndarray, pairs: int, room: float) -> tuple[np.ndarray, np.ndarray]:
    """Offsets for windows of up to `room` times the `radii`, and the area that each stands for.

    They are closer together near the centre, so that a small window has enough of them too.
    """
    if room == 1:
        offsets = neighbours(radii, pairs)
        return offsets, np.ones(len(offsets))
    turns = np.arange(int(pairs * room**0.5)) + 0.5
    angles, out = np.pi * (turns * GOLDEN % 1), turns / len(turns)
    spiral = out**GRADING * np.array([np.sin(angles), np.cos(angles)])
    offsets = np.rint(spiral.T * RIM * room * radii).astype(np.int64)
    offsets[offsets[:, 0] == 0] = np.abs(offsets[offsets[:, 0] == 0])
    beside, areas = offsets.any(axis=1), (turns / turns[1]) ** (2 * GRADING - 1)
    offsets, index = np.unique(offsets[beside], axis=0, return_inverse=True)
    return offsets, np.bincount(index.ravel(), areas[beside], len(offsets))


def steering(
    guide: np.ndarray,
    valid: np.ndarray,
    sizes: np.ndarray,
    metric: np.ndarray,
    window: Taps,
    faint: float,
) -> np.ndarray:
    """The (yy, yx, xx) planes of a form that grows across edges, and is 0 along them.

    It is the structure tensor of the `guide` less its round part, over its trace. Lengths are in
    units of `sizes`, and roundness is judged in the `metric` (3, Y, X) of the local grain, so a
    long grain is no edge. It fades where the squared slope is `faint`. It reaches 1 past the
    `window`.
    """
    planes = (-1, *guide.shape[-2:])
    tensor = np.zeros((3, *guide.shape), np.float32)
    _slopes(
        np.require(guide, np.float32, ("C", "W")).reshape(planes),
        np.require(valid, bool, ("C", "W")).reshape(planes),
        np.float32(sizes[0] / 2),
        np.float32(sizes[1] / 2),
        tensor.reshape(3, *planes),
    )
    tensor = smooth(tensor, window)
    _less_round_part(
        tensor.reshape(3, -1, metric[0].size), metric.reshape(3, -1), np.float32(faint)
    )
    return tensor


@kernel
def _slopes(
    guide: np.ndarray, valid: np.ndarray, down: float, across: float, out: np.ndarray
) -> None:
    count, height, width = guide.shape
    for k in range(count):
        for y in range(1, height - 1):
            above, left, right, below = (
                guide[k, y - 1, 1:],
                guide[k, y],
                guide[k, y, 2:],
                guide[k, y + 1, 1:],
            )
            a, b, c, d = valid[k, y - 1, 1:], valid[k, y], valid[k, y, 2:], valid[k, y + 1, 1:]
            yy, yx, xx = out[0, k, y, 1:], out[1, k, y, 1:], out[2, k, y, 1:]
            for n in range(width - 2):
                dy = (below[n] - above[n]) * down * np.float32(a[n] & d[n])
                dx = (right[n] - left[n]) * across * np.float32(b[n] & c[n])
                yy[n], yx[n], xx[n] = dy * dy, dy * dx, dx * dx


@kernel
def _less_round_part(tensor: np.ndarray, metric: np.ndarray, faint: float) -> None:
    f, a, b, c = np.float32, metric[0], metric[1], metric[2]
    for k in range(tensor.shape[1]):
        yy, yx, xx = tensor[0, k], tensor[1, k], tensor[2, k]
        for n in range(len(yy)):
            area = f(1) / (a[n] * c[n] - b[n] * b[n])
            trace = (yy[n] * c[n] - f(2) * yx[n] * b[n] + xx[n] * a[n]) * area
            gap = trace * trace - f(4) * (yy[n] * xx[n] - yx[n] * yx[n]) * area
            least = (trace - np.sqrt(gap if gap > 0 else f(0))) * f(0.5)
            share = f(1) / (trace + faint)
            yy[n] = (yy[n] - least * a[n]) * share
            yx[n] = (yx[n] - least * b[n]) * share
            xx[n] = (xx[n] - least * c[n]) * share


def guided_mean(
    values: np.ndarray,
    guide: np.ndarray,
    valid: np.ndarray,
    metric: np.ndarray,
    form: np.ndarray,
    stretch: float,
    radii: np.ndarray,
    offsets: np.ndarray,
    areas: np.ndarray,
) -> np.ndarray:
    """The weighted mean of `values` (..., Y, X) over these `offsets` and their opposites.

    A neighbour at offset u, in units of the `radii`, whose `guide` differs by d, has the weight
    area · max(1 - uᵀ (metric + stretch · form) u - d², 0)⁴: a bell that needs no exponential.
    """
    uy, ux = (offsets / np.maximum(radii, 1)).T
    planes = (-1, *values.shape[-2:])
    out = np.empty(values.shape, np.float32)
    _guided_mean(
        np.require(values, np.float32, ("C", "W")).reshape(planes),
        np.where(valid, guide, APART).reshape(planes),
        metric,
        np.ascontiguousarray(form).reshape(3, *planes),
        np.float32(stretch),
        offsets,
        np.ascontiguousarray(np.transpose([areas, uy**2, 2 * uy * ux, ux**2]), np.float32),
        out.reshape(planes),
    )
    return out


@kernel
def _guided_mean(
    values: np.ndarray,
    guide: np.ndarray,
    metric: np.ndarray,
    form: np.ndarray,
    stretch: float,
    offsets: np.ndarray,
    terms: np.ndarray,
    out: np.ndarray,
) -> None:
    count, height, width = values.shape
    f, margin = np.float32, 0
    for i in range(len(offsets)):
        margin = max(margin, abs(offsets[i, 1]))
    # The last row stands for all those above and below the plane.
    wide_values = np.zeros((height + 1, width + 2 * margin), np.float32)
    wide_guide = np.full((height + 1, width + 2 * margin), APART, np.float32)
    total, weight = np.empty(width, np.float32), np.empty(width, np.float32)
    yy, yx, xx = (
        np.empty(width, np.float32),
        np.empty(width, np.float32),
        np.empty(width, np.float32),
    )
    for k in range(count):
        for y in range(height):
            own, like = wide_values[y, margin:], wide_guide[y, margin:]
            for n in range(width):
                own[n], like[n] = values[k, y, n], guide[k, y, n]
        for y in range(height):
            own, like, row = values[k, y], guide[k, y], out[k, y]
            for part, both in enumerate((yy, yx, xx)):
                grain, edge = metric[part, y], form[part, k, y]
                for n in range(width):
                    both[n] = grain[n] + stretch * edge[n]
            for n in range(width):
                total[n], weight[n] = own[n], 1
            for i in range(len(offsets)):
                dy, dx = offsets[i, 0], offsets[i, 1]
                area, a, b, c = terms[i, 0], terms[i, 1], terms[i, 2], terms[i, 3]
                above, below = y - dy if y >= dy else height, min(y + dy, height)
                values1, guide1 = (
                    wide_values[above, margin - dx :],
                    wide_guide[above, margin - dx :],
                )
                values2, guide2 = (
                    wide_values[below, margin + dx :],
                    wide_guide[below, margin + dx :],
                )
                for n in range(width):
                    room = f(1) - (a * yy[n] + b * yx[n] + c * xx[n])
                    d1, d2 = like[n] - guide1[n], like[n] - guide2[n]
                    w1, w2 = room - d1 * d1, room - d2 * d2
                    w1, w2 = w1 if w1 > 0 else f(0), w2 if w2 > 0 else f(0)
                    w1, w2 = w1 * w1, w2 * w2
                    w1, w2 = w1 * w1, w2 * w2
                    total[n] += area * (w1 * values1[n] + w2 * values2[n])
                    weight[n] += area * (w1 + w2)
            for n in range(width):
                row[n] = total[n] / weight[n]

"""A mean over the neighbours that resemble a pixel, in a window that lies along the edges."""

import numpy as np

from ..data.spread import GOLDEN
from ..engine.jit import kernel
from ..engine.kernels import Taps, smooth

APART = np.float32(1e9)
"""The guide's value where a pixel is left out: so far from any other that it gets no weight."""
RIM = 0.8
"""Beyond this share of a window's radius the weights are too small to be worth adding."""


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


def steering(
    guide: np.ndarray, valid: np.ndarray, sizes: np.ndarray, window: Taps, faint: float
) -> np.ndarray:
    """The (yy, yx, xx) planes of a form that grows across edges, and is 0 along them.

    It is the structure tensor of the `guide` less its round part, over its trace, with lengths in
    units of `sizes`. It fades where the squared slope is `faint`. It reaches 1 past the `window`.
    """
    slopes = np.zeros((2, *guide.shape), np.float32)
    for axis, (slope, size) in enumerate(zip(slopes, sizes, strict=True)):
        before, middle, after = (
            (..., p, *[slice(None)] * (1 - axis)) for p in np.s_[:-2, 1:-1, 2:]
        )
        np.subtract(guide[after], guide[before], out=slope[middle])
        slope[middle] *= valid[after] & valid[before]
        slope *= np.float32(size / 2)
    tensor = np.empty((3, *guide.shape), np.float32)
    for plane, (first, second) in zip(tensor, ((0, 0), (0, 1), (1, 1)), strict=True):
        np.multiply(slopes[first], slopes[second], out=plane)
    tensor = smooth(tensor, window)
    yy, yx, xx = tensor
    trace = yy + xx
    round_part = (trace - np.sqrt(np.square(yy - xx) + 4 * np.square(yx))) / 2
    yy -= round_part
    xx -= round_part
    tensor /= trace + np.float32(faint)
    return tensor


def guided_mean(
    values: np.ndarray,
    guide: np.ndarray,
    valid: np.ndarray,
    form: np.ndarray,
    radii: np.ndarray,
    pairs: int,
    stretch: float,
) -> np.ndarray:
    """The weighted mean of `values` (..., Y, X) over its `neighbours`, in each plane.

    A neighbour at offset u, in units of the `radii`, whose `guide` differs by d, has the weight
    max(1 - |u|² - stretch · uᵀ form u - d², 0)⁴: a bell that needs no exponential.
    """
    offsets = neighbours(radii, pairs)
    uy, ux = (offsets / np.maximum(radii, 1)).T
    terms = [1 - uy**2 - ux**2, *(stretch * np.array([uy**2, 2 * uy * ux, ux**2]))]
    planes = (-1, *values.shape[-2:])
    out = np.empty(values.shape, np.float32)
    _guided_mean(
        np.ascontiguousarray(values, np.float32).reshape(planes),
        np.where(valid, guide, APART).reshape(planes),
        np.ascontiguousarray(form).reshape(3, *planes),
        offsets,
        np.ascontiguousarray(np.transpose(terms), np.float32),
        out.reshape(planes),
    )
    return out


@kernel
def _guided_mean(
    values: np.ndarray,
    guide: np.ndarray,
    form: np.ndarray,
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
    for k in range(count):
        for y in range(height):
            own, like = wide_values[y, margin:], wide_guide[y, margin:]
            for n in range(width):
                own[n], like[n] = values[k, y, n], guide[k, y, n]
        for y in range(height):
            own, like, row = values[k, y], guide[k, y], out[k, y]
            yy, yx, xx = form[0, k, y], form[1, k, y], form[2, k, y]
            for n in range(width):
                total[n], weight[n] = own[n], 1
            for i in range(len(offsets)):
                dy, dx = offsets[i, 0], offsets[i, 1]
                near, a, b, c = terms[i, 0], terms[i, 1], terms[i, 2], terms[i, 3]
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
                    room = near - (a * yy[n] + b * yx[n] + c * xx[n])
                    d1, d2 = like[n] - guide1[n], like[n] - guide2[n]
                    w1, w2 = room - d1 * d1, room - d2 * d2
                    w1, w2 = w1 if w1 > 0 else f(0), w2 if w2 > 0 else f(0)
                    w1, w2 = w1 * w1, w2 * w2
                    w1, w2 = w1 * w1, w2 * w2
                    total[n] += w1 * values1[n] + w2 * values2[n]
                    weight[n] += w1 + w2
            for n in range(width):
                row[n] = total[n] / weight[n]

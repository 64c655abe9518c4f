"""Gradient magnitude and Hessian eigenvalues by central differences, as numba kernels.

Edge pixels are repeated beyond the array. The order of operations is the same for every pixel, so
the result is bit-identical however the image is cut into blocks.
"""

import numpy as np
from numpy import float32

from ..engine.jit import kernel


@kernel
def signed_sqrt(x: np.ndarray, knee: float) -> None:
    """Replace `x` (N,) in place by x / (x² + knee²) ** 0.25.

    This is linear for |x| well below `knee`, and a signed square root well above it.
    """
    square = float32(knee * knee)
    for n in range(len(x)):
        x[n] /= np.sqrt(np.sqrt(x[n] * x[n] + square))


@kernel
def derivatives_2d(
    volume: np.ndarray,
    z: int,
    top: int,
    left: int,
    steps: np.ndarray,
    factors: np.ndarray,
    out: tuple,
) -> None:
    """Compute the value, gradient magnitude and Hessian eigenvalues in part of one slice.

    Parameters
    ----------
    volume : ndarray, shape (Z, Y, X)
    z, top, left : int
        The slice, and the first row and column, of the part.
    steps : ndarray of int, shape (3,)
        The spacing of the finite differences along z, y and x, in pixels.
    factors : ndarray, shape (3,)
        The factor on each derivative along z, y and x.
    out : tuple of 4 ndarrays, each of shape (height, width)
        Receives the value, the gradient magnitude, and the eigenvalues in descending order.
    """
    height, width = out[0].shape
    sx, py, px = steps[2], factors[1], factors[2]
    lines = np.empty((3, width + 2 * sx), np.float32)
    for y in range(height):
        for j in range(3):
            _read_row(volume, z, top + y + (j - 1) * steps[1], left - sx, lines[j])
        # The 3 x 3 stencil, row by row. Its centre is e.
        a, b, c = _shifted(lines[0], sx)
        d, e, f = _shifted(lines[1], sx)
        g, h, i = _shifted(lines[2], sx)
        value, gradient, high, low = out[0][y], out[1][y], out[2][y], out[3][y]
        for x in range(width):
            value[x] = e[x]
        for x in range(width):
            dy, dx = (h[x] - b[x]) * py, (f[x] - d[x]) * px
            gradient[x] = float32(0.5) * np.sqrt(dy * dy + dx * dx)
        for x in range(width):
            low[x] = (a[x] + i[x] - c[x] - g[x]) * (py * px * float32(0.25))
        for x in range(width):
            yy = (b[x] + h[x] - float32(2) * e[x]) * (py * py * float32(0.5))
            xx = (d[x] + f[x] - float32(2) * e[x]) * (px * px * float32(0.5))
            radius = np.sqrt((yy - xx) * (yy - xx) + low[x] * low[x])
            high[x], low[x] = yy + xx + radius, yy + xx - radius


@kernel
def derivatives_3d(
    volume: np.ndarray,
    z: int,
    top: int,
    left: int,
    steps: np.ndarray,
    factors: np.ndarray,
    out: tuple,
) -> None:
    """Compute the value, 3-D gradient magnitude and 3-D Hessian eigenvalues in part of one slice.

    The parameters are those of `derivatives_2d`, but `out` has five arrays, for three eigenvalues.

    References
    ----------
    .. [1] Smith (1961). Eigenvalues of a symmetric 3 x 3 matrix. Communications of the ACM 4(4).
    """
    height, width = out[0].shape
    sx, pz, py, px = steps[2], factors[0], factors[1], factors[2]
    lines, rows = np.empty((9, width + 2 * sx), np.float32), np.empty((7, width), np.float32)
    zz, yy, xx, zy, zx, yx, dz = rows[0], rows[1], rows[2], rows[3], rows[4], rows[5], rows[6]
    for y in range(height):
        for j in range(9):
            row = z + (j // 3 - 1) * steps[0], top + y + (j % 3 - 1) * steps[1]
            _read_row(volume, row[0], row[1], left - sx, lines[j])
        # The 3 x 3 stencil in this slice, then its middle row in the slices before and after.
        a, b, c = _shifted(lines[3], sx)
        d, e, f = _shifted(lines[4], sx)
        g, h, i = _shifted(lines[5], sx)
        (k, m, n), (o, p, q) = _shifted(lines[1], sx), _shifted(lines[7], sx)
        _second_difference(m, p, e, e, pz * pz, zz)
        _second_difference(b, h, e, e, py * py, yy)
        _second_difference(d, f, e, e, px * px, xx)
        _second_difference(a, i, c, g, py * px * float32(0.25), yx)
        _second_difference(k, q, n, o, pz * px * float32(0.25), zx)
        _second_difference(
            lines[0, sx:], lines[8, sx:], lines[2, sx:], lines[6, sx:], pz * py * float32(0.25), zy
        )
        value, gradient, high, middle, low = out[0][y], out[1][y], out[2][y], out[3][y], out[4][y]
        for x in range(width):
            value[x], dz[x] = e[x], (p[x] - m[x]) * pz
        for x in range(width):
            dy, dx = (h[x] - b[x]) * py, (f[x] - d[x]) * px
            gradient[x] = float32(0.5) * np.sqrt(dz[x] * dz[x] + dy * dy + dx * dx)
        for x in range(width):
            mean = (zz[x] + yy[x] + xx[x]) * float32(1 / 3)
            u, v, w, r, s, t = zz[x] - mean, yy[x] - mean, xx[x] - mean, zy[x], zx[x], yx[x]
            size = np.sqrt(
                (u * u + v * v + w * w + float32(2) * (r * r + s * s + t * t)) * float32(1 / 6)
            )
            determinant = u * (v * w - t * t) - r * (r * w - s * t) + s * (r * t - v * s)
            cosine = determinant / (float32(2) * size * size * size + float32(1e-30))
            above, below = (
                float32(2) * size * _cos_third_angle(cosine),
                float32(2) * size * _cos_third_angle(-cosine),
            )
            high[x], middle[x], low[x] = mean + above, mean - above + below, mean - below


@kernel
def _cos_third_angle(cosine: float) -> float:
    """Return cos(arccos(cosine) / 3) to within 2e-5, by a polynomial in the half-angle cosine."""
    square = float32(0.5) + float32(0.5) * cosine
    s = np.sqrt(square if square > float32(0) else float32(0))
    tail = float32(-0.106359) + s * (float32(0.038338) - s * float32(0.00875))
    return float32(0.500019) + s * (float32(0.576738) + s * tail)


@kernel
def _second_difference(
    a: np.ndarray, b: np.ndarray, c: np.ndarray, d: np.ndarray, factor: float, out: np.ndarray
) -> None:
    """Fill `out` (N,) with (a + b - c - d) * factor."""
    for x in range(len(out)):
        out[x] = (a[x] + b[x] - c[x] - d[x]) * factor


@kernel
def _shifted(line: np.ndarray, step: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return views of `line` that start at 0, `step` and twice `step`."""
    return line[0:], line[step:], line[2 * step :]


@kernel
def _read_row(volume: np.ndarray, z: int, y: int, start: int, out: np.ndarray) -> None:
    """Copy row `y` of slice `z` into `out` from column `start`, repeating edge pixels."""
    depth, height, width = volume.shape
    row = volume[min(max(z, 0), depth - 1), min(max(y, 0), height - 1)]
    before = max(-start, 0)
    inside, target = row[start + before : start + len(out)], out[before:]
    out[:before], out[before + len(inside) :] = row[0], row[width - 1]
    for x in range(len(inside)):
        target[x] = inside[x]

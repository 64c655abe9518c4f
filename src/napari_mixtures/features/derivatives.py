"""Gradients and the Hessian's eigenvalues by central differences.

Beyond an array's edge its last value is repeated. A pixel gets the same bits in any block.
"""

import numpy as np

from ..engine.jit import kernel

F = np.float32


@kernel
def squash(x: np.ndarray, knee: float) -> None:
    """In place: in proportion to x up to about the `knee`, and to its signed root beyond."""
    square = F(knee * knee)
    for n in range(len(x)):
        x[n] /= np.sqrt(np.sqrt(x[n] * x[n] + square))


@kernel
def plane_shapes(
    volume: np.ndarray, z: int, top: int, left: int, steps: np.ndarray, per: np.ndarray, out: tuple
) -> None:
    """Fill four planes with the values, the gradient's length and the two eigenvalues.

    They cover slice `z` from row `top` and column `left`. Differences span `steps` pixels along z,
    y and x, and are multiplied by `per`.
    """
    height, width = out[0].shape
    sx, py, px = steps[2], per[1], per[2]
    lines = np.empty((3, width + 2 * sx), np.float32)
    for y in range(height):
        for j in range(3):
            _line(volume, z, top + y + (j - 1) * steps[1], left - sx, lines[j])
        a, b, c = _three(lines[0], sx)
        d, e, f = _three(lines[1], sx)
        g, h, i = _three(lines[2], sx)
        level, slope, high, low = out[0][y], out[1][y], out[2][y], out[3][y]
        for x in range(width):
            level[x] = e[x]
        for x in range(width):
            dy, dx = (h[x] - b[x]) * py, (f[x] - d[x]) * px
            slope[x] = F(0.5) * np.sqrt(dy * dy + dx * dx)
        for x in range(width):
            low[x] = (a[x] + i[x] - c[x] - g[x]) * (py * px * F(0.25))
        for x in range(width):
            yy = (b[x] + h[x] - F(2) * e[x]) * (py * py * F(0.5))
            xx = (d[x] + f[x] - F(2) * e[x]) * (px * px * F(0.5))
            radius = np.sqrt((yy - xx) * (yy - xx) + low[x] * low[x])
            high[x], low[x] = yy + xx + radius, yy + xx - radius


@kernel
def volume_shapes(
    volume: np.ndarray, z: int, top: int, left: int, steps: np.ndarray, per: np.ndarray, out: tuple
) -> None:
    """As `plane_shapes`, with three eigenvalues in five planes (Smith 1961)."""
    height, width = out[0].shape
    sx, pz, py, px = steps[2], per[0], per[1], per[2]
    lines, rows = np.empty((9, width + 2 * sx), np.float32), np.empty((7, width), np.float32)
    zz, yy, xx, zy, zx, yx, dz = rows[0], rows[1], rows[2], rows[3], rows[4], rows[5], rows[6]
    for y in range(height):
        for j in range(9):
            at = z + (j // 3 - 1) * steps[0], top + y + (j % 3 - 1) * steps[1]
            _line(volume, at[0], at[1], left - sx, lines[j])
        a, b, c = _three(lines[3], sx)
        d, e, f = _three(lines[4], sx)
        g, h, i = _three(lines[5], sx)
        (k, m, n), (o, p, q) = _three(lines[1], sx), _three(lines[7], sx)
        _second(m, p, e, e, pz * pz, zz)
        _second(b, h, e, e, py * py, yy)
        _second(d, f, e, e, px * px, xx)
        _second(a, i, c, g, py * px * F(0.25), yx)
        _second(k, q, n, o, pz * px * F(0.25), zx)
        _second(lines[0, sx:], lines[8, sx:], lines[2, sx:], lines[6, sx:], pz * py * F(0.25), zy)
        level, slope, high, middle, low = out[0][y], out[1][y], out[2][y], out[3][y], out[4][y]
        for x in range(width):
            level[x], dz[x] = e[x], (p[x] - m[x]) * pz
        for x in range(width):
            dy, dx = (h[x] - b[x]) * py, (f[x] - d[x]) * px
            slope[x] = F(0.5) * np.sqrt(dz[x] * dz[x] + dy * dy + dx * dx)
        for x in range(width):
            mean = (zz[x] + yy[x] + xx[x]) * F(1 / 3)
            u, v, w, r, s, t = zz[x] - mean, yy[x] - mean, xx[x] - mean, zy[x], zx[x], yx[x]
            size = np.sqrt((u * u + v * v + w * w + F(2) * (r * r + s * s + t * t)) * F(1 / 6))
            product = u * (v * w - t * t) - r * (r * w - s * t) + s * (r * t - v * s)
            cosine = product / (F(2) * size * size * size + F(1e-30))
            above, below = F(2) * size * _third(cosine), F(2) * size * _third(-cosine)
            high[x], middle[x], low[x] = mean + above, mean - above + below, mean - below


@kernel
def _third(cosine: float) -> float:
    """cos(arccos(`cosine`) / 3) to 2e-5, by a polynomial in the cosine of half the angle."""
    square = F(0.5) + F(0.5) * cosine
    s = np.sqrt(square if square > F(0) else F(0))
    return F(0.500019) + s * (F(0.576738) + s * (F(-0.106359) + s * (F(0.038338) - s * F(0.00875))))


@kernel
def _second(
    a: np.ndarray, b: np.ndarray, c: np.ndarray, d: np.ndarray, factor: float, out: np.ndarray
) -> None:
    for x in range(len(out)):
        out[x] = (a[x] + b[x] - c[x] - d[x]) * factor


@kernel
def _three(line: np.ndarray, step: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    return line[0:], line[step:], line[2 * step :]


@kernel
def _line(volume: np.ndarray, z: int, y: int, start: int, out: np.ndarray) -> None:
    """Fill `out` with a row from column `start`."""
    depth, height, width = volume.shape
    row = volume[min(max(z, 0), depth - 1), min(max(y, 0), height - 1)]
    before = max(-start, 0)
    inside, target = row[start + before : start + len(out)], out[before:]
    out[:before], out[before + len(inside) :] = row[0], row[width - 1]
    for x in range(len(inside)):
        target[x] = inside[x]

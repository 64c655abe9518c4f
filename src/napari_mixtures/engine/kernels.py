"""The two hot loops: separable smoothing, and softmax. Arrays are float32, (..., Z, Y, X).

All beyond an array's edge counts as 0, as a pixel that is left out does. Each output is summed in
one fixed order, without fused or reordered arithmetic, so a pixel gets the same bits in any block.
"""

from collections.abc import Iterable

import numpy as np

from .jit import kernel

Taps = tuple[np.ndarray, np.ndarray, np.ndarray]
"""A symmetric window along z, y and x: the centre's weight, then those further and further out."""

ONE = np.ones(1, np.float32)
STRIP = 2048
"""So many pixels are smoothed at a time, which stay in the first cache."""
RUN = 1024
"""So many pixels are normalised at a time, for the same reason."""
LEAST_TAP = 0.04
"""A Gaussian window ends where its weights fall below this share of the centre's."""


def gaussian_taps(sigmas: Iterable[float]) -> Taps:
    z, y, x = (_gaussian(sigma) for sigma in sigmas)
    return z, y, x


def box_taps(radii: Iterable[int]) -> Taps:
    z, y, x = (np.full(radius + 1, 1 / (2 * radius + 1), np.float32) for radius in radii)
    return z, y, x


def reach(taps: Taps) -> np.ndarray:
    """How many pixels a window extends along z, y and x."""
    return np.array([len(axis) - 1 for axis in taps])


def smooth(planes: np.ndarray, taps: Taps, out: np.ndarray | None = None) -> np.ndarray:
    """Each volume filtered by a window, as a new array or in `out`, which is another one."""
    planes = np.require(planes, np.float32, ("C", "W"))
    out = np.empty_like(planes) if out is None else out
    volumes = (-1, *planes.shape[-3:])
    _smooth(planes.reshape(volumes), *taps, out.reshape(volumes))
    return out


def local_mean(planes: np.ndarray, valid: np.ndarray, taps: Taps) -> np.ndarray:
    """The mean in a window over the pixels that are `valid`. Others must be finite."""
    if not valid.all():
        return smooth(planes * valid, taps) / np.maximum(smooth(valid, taps), 1e-12)
    # The weights then vary only near the edges, so a small array has them all, to the bit.
    sizes = np.array(valid.shape[-3:])
    sides = np.minimum(sizes, 2 * reach(taps) + 1)
    weight = smooth(np.ones(sides, np.float32), taps)
    for axis in np.flatnonzero((sides < sizes) & (sides > 1))[::-1]:
        repeats = np.ones(sides[axis], int)
        repeats[sides[axis] // 2] += sizes[axis] - sides[axis]
        weight = weight.repeat(repeats, axis)
    out = smooth(planes, taps)
    return np.divide(out, weight, out=out)


def softmax(energy: np.ndarray, valid: np.ndarray, extra: np.ndarray | None = None) -> np.ndarray:
    """Probabilities over the first axis from `energy + extra`, and 0 where not `valid`.

    They are written over `extra` if it is given.
    """
    energy = np.require(energy, np.float32, ("C", "W"))
    out = np.zeros(energy.shape, np.float32) if extra is None else extra
    flat = (len(energy), -1)
    _softmax(energy.reshape(flat), np.require(valid, bool, ("C", "W")).ravel(), out.reshape(flat))
    return out


def _gaussian(sigma: float) -> np.ndarray:
    radius = int(sigma * np.sqrt(-2 * np.log(LEAST_TAP)))
    if radius == 0:
        return ONE
    weights = np.exp(-0.5 * (np.arange(radius + 1) / sigma) ** 2)
    return (weights / (2 * weights.sum() - weights[0])).astype(np.float32)


@kernel
def weigh(
    flat: np.ndarray,
    centre: int,
    step: int,
    blank: np.ndarray,
    taps: np.ndarray,
    used: np.ndarray,
    out: np.ndarray,
) -> None:
    """The weighted sum of the runs of `flat` that start a `used` number of `step`s from `centre`.

    Taking three taps at a time saves most of the trips through `out`, and changes no bit.
    """

    def run(i: int) -> np.ndarray:
        return flat[centre + i * step :] if 0 <= centre + i * step < len(flat) else blank

    middle, t, odd = run(0), taps[0], len(used) % 3
    if odd == 0:
        for n in range(len(out)):
            out[n] = t * middle[n]
    elif odd == 1:
        u, a, b = taps[used[0]], run(-used[0]), run(used[0])
        for n in range(len(out)):
            out[n] = t * middle[n] + u * (a[n] + b[n])
    else:
        i, j = used[0], used[1]
        u, v, a, b, c, d = taps[i], taps[j], run(-i), run(i), run(-j), run(j)
        for n in range(len(out)):
            out[n] = t * middle[n] + u * (a[n] + b[n]) + v * (c[n] + d[n])
    for at in range(odd, len(used), 3):
        i, j, k = used[at], used[at + 1], used[at + 2]
        u, v, w = taps[i], taps[j], taps[k]
        a, b, c, d, e, f = run(-i), run(i), run(-j), run(j), run(-k), run(k)
        for n in range(len(out)):
            out[n] = out[n] + u * (a[n] + b[n]) + v * (c[n] + d[n]) + w * (e[n] + f[n])


@kernel
def _smooth(
    planes: np.ndarray, tz: np.ndarray, ty: np.ndarray, tx: np.ndarray, out: np.ndarray
) -> None:
    count, depth, height, width = planes.shape
    ry, rx, area = len(ty) - 1, len(tx) - 1, height * width
    uz, uy, ux = used_taps(tz), used_taps(ty), used_taps(tx)
    # Rows lie end to end with zeros between them, so that narrow ones still make long loops.
    stride, one = width + rx, np.int64(1)
    rows = max(STRIP // stride, 1)
    spaced = np.zeros((height + 2 * ry, stride), np.float32)
    down, along = np.zeros(rows * stride + 2 * rx, np.float32), np.empty((rows, stride), np.float32)
    mixed, blank = np.empty(area, np.float32), np.zeros(area if len(uz) else 0, np.float32)
    for k in range(count):
        volume = planes[k].reshape(depth * area)
        for z in range(depth):
            flat = volume[z * area : (z + 1) * area]
            if len(uz) or tz[0] != 1:
                weigh(volume, z * area, area, blank, tz, uz, mixed)
                flat = mixed
            plane, target, filled = flat.reshape(height, width), out[k, z], 0
            for start in range(0, height, rows):
                stop = min(start + rows, height)
                _copy(plane[filled : stop + ry], spaced[filled + ry :], width)
                filled, size = stop + ry, (stop - start) * stride
                centre = (start + ry) * stride
                weigh(spaced.ravel(), centre, stride, blank, ty, uy, down[rx : rx + size])
                weigh(down, rx, one, blank, tx, ux, along.ravel()[:size])
                _copy(along[: stop - start], target[start:], width)


@kernel
def _copy(source: np.ndarray, target: np.ndarray, width: int) -> None:
    """Many times quicker than numba's own assignment to a slice."""
    for y in range(len(source)):
        for x in range(width):
            target[y, x] = source[y, x]


@kernel
def used_taps(taps: np.ndarray) -> np.ndarray:
    """Which taps beside the centre have a weight: a wide window may skip pixels."""
    used, count = np.empty(len(taps), np.int64), 0
    for i in range(1, len(taps)):
        used[count] = i
        count += taps[i] != 0
    return used[:count]


@kernel
def _softmax(energy: np.ndarray, valid: np.ndarray, out: np.ndarray) -> None:
    spare = np.empty((3, RUN), np.float32)
    for start in range(0, len(valid), RUN):
        normalise_run(energy, valid, out, start, min(start + RUN, len(valid)), np.float32(1), spare)


@kernel
def normalise_run(
    energy: np.ndarray,
    valid: np.ndarray,
    out: np.ndarray,
    start: int,
    stop: int,
    gain: float,
    spare: np.ndarray,
) -> None:
    """out ← softmax(out + `gain` · energy), in up to `RUN` columns. `spare` is (2 or more, RUN)."""
    size, f, peak, total = stop - start, np.float32, spare[0], spare[1]
    inside = valid[start:stop]
    for n in range(size):
        peak[n], total[n] = -np.inf, f(0) if inside[n] else f(np.inf)
    for k in range(len(out)):
        own, row = energy[k, start:stop], out[k, start:stop]
        for n in range(size):
            # Compared the other way round, this compiles to a masked store, which is slow on AMD.
            x, top = row[n] + gain * own[n], peak[n]
            row[n], peak[n] = x, top if top > x else x
    for k in range(len(out)):
        row = out[k, start:stop]
        for n in range(size):
            # exp(x) as exp(x/32)³², which vectorises where the library's does not. The floor
            # keeps products of posteriors clear of slow subnormal numbers.
            x = row[n] - peak[n]
            x = (x if x > f(-24) else f(-24)) * f(1 / 32)
            e = f(1 / 24) + x * (f(1 / 120) + x * f(1 / 720))
            row[n] = f(1) + x * (f(1) + x * (f(1 / 2) + x * (f(1 / 6) + x * e)))
        # In one loop, the chain of products would be too long for the processor to overlap.
        for n in range(size):
            e = row[n]
            for _ in range(5):
                e *= e
            row[n] = e
            total[n] += e
    for k in range(len(out)):
        row = out[k, start:stop]
        for n in range(size):
            row[n] /= total[n]

"""Compiled separable smoothing and softmax, on float32 arrays (..., Z, Y, X).

Values beyond an array's edge count as 0. Each output is summed in one fixed order, without fused or
reordered arithmetic, so a pixel's result does not depend on where it lies in a tile.
"""

from collections.abc import Iterable
from functools import lru_cache
from math import prod

import numpy as np
from numba.extending import register_jitable

from .jit import kernel

subroutine = register_jitable(error_model="numpy", _nrt=False)
"""Compiles a function that only kernels call. It may not allocate, which makes that quicker."""

Taps = tuple[np.ndarray, np.ndarray, np.ndarray]
"""A symmetric separable window. For each of z, y and x it has the weights at offsets 0, 1, 2, ...
"""

IDENTITY_TAPS = np.ones(1, np.float32)
"""The taps of an axis that is not smoothed."""
STRIP = 2048
"""This many pixels are smoothed at a time, so that they stay in the L1 cache."""
SOFTMAX_RUN = 1024
"""This many pixels are normalised at a time, so that they stay in the L1 cache."""
CACHE_LINE = 16
"""The float32 values in a line of the processor's cache."""
MIN_TAP = 0.04
"""A Gaussian window ends where its weights fall below this share of the centre's."""


def gaussian_taps(sigmas: Iterable[float]) -> Taps:
    """A Gaussian window that sums to 1, with these `sigmas` in pixels along z, y and x."""
    z, y, x = (_gaussian(sigma).copy() for sigma in sigmas)
    return z, y, x


def box_taps(radii: Iterable[int]) -> Taps:
    """A uniform window that sums to 1, with these `radii` in pixels along z, y and x."""
    z, y, x = (np.full(radius + 1, 1 / (2 * radius + 1), np.float32) for radius in radii)
    return z, y, x


def window_radii(taps: Taps) -> np.ndarray:
    """A window's radius in pixels along z, y and x."""
    return np.array([len(axis) - 1 for axis in taps])


def smooth(planes: np.ndarray, taps: Taps, out: np.ndarray | None = None) -> np.ndarray:
    """Convolve `planes` (..., Z, Y, X) with a window, padding with zeros.

    The result is float32 in the same shape. It is written to `out` if that is given, which must not
    be `planes` itself.
    """
    planes = np.require(planes, np.float32, ("C", "W"))
    out = np.empty_like(planes) if out is None else out
    if not planes.size:
        return out
    depth, height, width = planes.shape[-3:]
    stride = width + len(taps[2]) - 1
    rows = max(STRIP // stride, 1)
    _smooth(
        planes.reshape(-1),
        (depth, height, width),
        (*taps, *map(used_taps, taps)),
        np.zeros((height + 2 * len(taps[1]) - 2) * stride, np.float32),
        np.zeros((rows + 2) * stride, np.float32),
        np.empty(rows * stride, np.float32),
        out.reshape(-1),
    )
    return out


def local_mean(planes: np.ndarray, valid: np.ndarray, taps: Taps) -> np.ndarray:
    """The windowed mean of `planes` (..., Z, Y, X) over the `valid` pixels, in the same shape.

    This is normalised convolution. `valid` broadcasts to `planes`, whose values must all be finite.
    """
    if not valid.all():
        return smooth(planes * valid, taps) / np.maximum(smooth(valid, taps), 1e-12)
    # The weights then vary only near the edges, so a small array has them all, to the bit.
    sizes = np.array(valid.shape[-3:])
    sides = np.minimum(sizes, 2 * window_radii(taps) + 1)
    weight = smooth(np.ones(sides, np.float32), taps)
    for axis in np.flatnonzero((sides < sizes) & (sides > 1))[::-1]:
        repeats = np.ones(sides[axis], int)
        repeats[sides[axis] // 2] += sizes[axis] - sides[axis]
        weight = weight.repeat(repeats, axis)
    out = smooth(planes, taps)
    return np.divide(out, weight, out=out)


def softmax(energy: np.ndarray, valid: np.ndarray, extra: np.ndarray | None = None) -> np.ndarray:
    """The softmax of `energy + extra` (K, ...) along the first axis, and 0 where not `valid` (...).

    `energy` holds log probabilities, up to a constant. The result overwrites `extra` if that is
    given.
    """
    energy = np.require(energy, np.float32, ("C", "W"))
    out = np.zeros(energy.shape, np.float32) if extra is None else extra
    flat = (len(energy), -1)
    valid = np.require(valid, bool, ("C", "W")).ravel()
    _softmax(energy.reshape(flat), valid, out.reshape(flat), softmax_scratch(len(energy)))
    return out


def softmax_scratch(classes: int) -> np.ndarray:
    """The working memory of `normalise_run`, with a row for each class and three more."""
    return aligned_zeros((classes + 3, SOFTMAX_RUN + 5 * CACHE_LINE))


def aligned_zeros(shape: tuple[int, ...]) -> np.ndarray:
    """Zeros in float32 that start on a cache line. A vector that straddles two is slower."""
    memory = np.zeros(prod(shape) + CACHE_LINE, np.float32)
    return memory[-memory.ctypes.data // 4 % CACHE_LINE :][: prod(shape)].reshape(shape)


def used_taps(taps: np.ndarray) -> np.ndarray:
    """The offsets above 0 at which `taps` are not zero. A wide window may skip pixels."""
    return taps[1:].nonzero()[0] + 1


@lru_cache(256, typed=True)
def _gaussian(sigma: float) -> np.ndarray:
    radius = int(sigma * np.sqrt(-2 * np.log(MIN_TAP)))
    if radius == 0:
        return IDENTITY_TAPS
    weights = np.exp(-0.5 * (np.arange(radius + 1) / sigma) ** 2)
    return (weights / (2 * weights.sum() - weights[0])).astype(np.float32)


@subroutine
def convolve_run(
    flat: np.ndarray, centre: int, step: int, taps: np.ndarray, used: np.ndarray, out: np.ndarray
) -> None:
    """Convolve a flat array along one axis, for `len(out)` consecutive pixels from `centre` on.

    `step` is the axis's stride in `flat`, which must reach as far as the window on either side.
    `used` lists the non-zero offsets of the `taps`. Three taps are added in each pass over `out`,
    which is faster than one and gives the same result.
    """
    # An unsigned index needs no test for a negative one, so its loop is vectorised.
    size, middle, t, odd = np.uint64(len(out)), np.uint64(centre), taps[0], len(used) % 3
    if odd == 0:
        for n in range(size):
            out[n] = t * flat[middle + n]
    elif odd == 1:
        u, a = taps[used[0]], np.uint64(used[0] * step)
        for n in range(size):
            m = middle + n
            out[n] = t * flat[m] + u * (flat[m - a] + flat[m + a])
    else:
        u, a = taps[used[0]], np.uint64(used[0] * step)
        v, b = taps[used[1]], np.uint64(used[1] * step)
        for n in range(size):
            m = middle + n
            out[n] = t * flat[m] + u * (flat[m - a] + flat[m + a]) + v * (flat[m - b] + flat[m + b])
    for at in range(odd, len(used), 3):
        u, a = taps[used[at]], np.uint64(used[at] * step)
        v, b = taps[used[at + 1]], np.uint64(used[at + 1] * step)
        w, c = taps[used[at + 2]], np.uint64(used[at + 2] * step)
        for n in range(size):
            m = middle + n
            near = out[n] + u * (flat[m - a] + flat[m + a]) + v * (flat[m - b] + flat[m + b])
            out[n] = near + w * (flat[m - c] + flat[m + c])


@kernel
def _smooth(
    planes: np.ndarray,
    shape: tuple[int, int, int],
    window: tuple[np.ndarray, ...],
    padded: np.ndarray,
    smoothed_y: np.ndarray,
    smoothed_yx: np.ndarray,
    out: np.ndarray,
) -> None:
    """Convolve flattened volumes of a `shape` along z, y and x in turn, into `out`.

    `window` has the three axes' taps, and then their `used_taps`. In the working arrays, rows lie
    end to end with zeros between them, so that narrow ones still make long loops. `padded` holds a
    plane with rows of zeros above and below, and the other two hold a strip of rows.
    """
    (depth, height, width), (taps_z, taps_y, taps_x, used_z, used_y, used_x) = shape, window
    radius_y, radius_x, area = len(taps_y) - 1, len(taps_x) - 1, height * width
    stride, columns = width + radius_x, np.uint64(width)
    rows = len(smoothed_yx) // stride
    for plane in range(len(planes) // area):
        z, filled, two_sided = plane % depth, 0, np.int64(0)
        for offset in used_z:
            two_sided += offset <= z < depth - offset
        for start in range(0, height, rows):
            stop = min(start + rows, height)
            while filled < min(stop + radius_y, height):
                source = plane * area + filled * width
                line = padded[(filled + radius_y) * stride :][:width]
                if two_sided:
                    convolve_run(planes, source, area, taps_z, used_z[:two_sided], line)
                else:
                    tap = taps_z[0]
                    for n in range(columns):
                        line[n] = tap * planes[np.uint64(source) + n]
                for offset in used_z[two_sided:]:
                    if offset <= z or z + offset < depth:
                        beside = np.uint64(source + area * (-offset if offset <= z else offset))
                        tap = taps_z[offset]
                        for n in range(columns):
                            line[n] += tap * planes[beside + n]
                filled += 1
            size, centre = (stop - start) * stride, (start + radius_y) * stride
            convolve_run(padded, centre, stride, taps_y, used_y, smoothed_y[radius_x:][:size])
            convolve_run(smoothed_y, radius_x, np.int64(1), taps_x, used_x, smoothed_yx[:size])
            for y in range(start, stop):
                row, target = np.uint64((y - start) * stride), np.uint64(plane * area + y * width)
                for n in range(columns):
                    out[target + n] = smoothed_yx[row + n]


@kernel
def _softmax(energy: np.ndarray, valid: np.ndarray, out: np.ndarray, scratch: np.ndarray) -> None:
    """Set `out` (K, N) to the softmax of `energy + out`, and to 0 where not `valid` (N,)."""
    for start in range(0, len(valid), SOFTMAX_RUN):
        stop = min(start + SOFTMAX_RUN, len(valid))
        for k in range(len(out)):
            for n in range(np.uint64(stop - start)):
                scratch[k, n] = out[k, np.uint64(start) + n]
        normalise_run(energy, valid, out, start, stop, np.float32(1), np.bool_(False), scratch)


@subroutine
def normalise_run(
    energy: np.ndarray,
    valid: np.ndarray,
    out: np.ndarray,
    start: int,
    stop: int,
    gain: float,
    relative: bool,
    scratch: np.ndarray,
) -> None:
    """Set columns `start:stop` of `out` (K, N) to softmax(extra + gain * energy), or 0 if invalid.

    There may be up to `SOFTMAX_RUN` columns. Their extra energy is in the first K rows of
    `scratch`, which is from `softmax_scratch`. If `relative`, the first class's probability is
    subtracted from the others', and is itself not written.
    """
    first, size, f32 = np.uint64(start), np.uint64(stop - start), np.float32
    count = peaks = len(out)
    totals = count + 1
    for n in range(size):
        scratch[peaks, n] = f32(-np.inf)
        scratch[totals, n] = f32(0) if valid[first + n] else f32(np.inf)
    for k in range(count):
        for n in range(size):
            # Compared the other way round, this compiles to a masked store, which is slow on AMD.
            x, peak = scratch[k, n] + gain * energy[k, first + n], scratch[peaks, n]
            scratch[k, n], scratch[peaks, n] = x, peak if peak > x else x
    for k in range(count):
        for n in range(size):
            # exp(x) as exp(x/32)³², which vectorises where the library's does not. The floor
            # keeps products of posteriors clear of slow subnormal numbers.
            x = scratch[k, n] - scratch[peaks, n]
            x = (x if x > f32(-24) else f32(-24)) * f32(1 / 32)
            e = f32(1 / 24) + x * (f32(1 / 120) + x * f32(1 / 720))
            scratch[k, n] = f32(1) + x * (f32(1) + x * (f32(1 / 2) + x * (f32(1 / 6) + x * e)))
        # In one loop, the chain of products would be too long for the processor to overlap.
        for n in range(size):
            e = scratch[k, n]
            for _ in range(5):
                e *= e
            scratch[k, n] = e
            scratch[totals, n] += e
    subtracted = count + 2  # This row stays 0.
    if relative:
        subtracted = peaks
        for n in range(size):
            scratch[subtracted, n] = scratch[0, n] / scratch[totals, n]
    for k in range(int(relative), count):
        for n in range(size):
            out[k, first + n] = scratch[k, n] / scratch[totals, n] - scratch[subtracted, n]

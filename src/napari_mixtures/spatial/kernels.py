"""The two hot loops: separable smoothing, and softmax. Arrays are float32, (..., Z, Y, X).

All beyond an array's edge counts as 0, as a pixel that is left out does. Each output is summed in
one fixed order, without fused or reordered arithmetic, so a pixel gets the same bits in any block.
"""

from collections.abc import Iterable

import numpy as np
from numba import njit

Taps = tuple[np.ndarray, np.ndarray, np.ndarray]
"""A symmetric window along z, y and x: the centre's weight, then those further and further out."""

ONE = np.ones(1, np.float32)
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


def smooth(planes: np.ndarray, taps: Taps) -> np.ndarray:
    """Each volume filtered by a window, as a new array."""
    planes = np.require(planes, np.float32, ("C", "W"))
    out = np.empty_like(planes)
    volumes = (-1, *planes.shape[-3:])
    _smooth(planes.reshape(volumes), *taps, out.reshape(volumes))
    return out


def local_mean(planes: np.ndarray, valid: np.ndarray, taps: Taps) -> np.ndarray:
    """The mean in a window over the pixels that are `valid`. Others must be finite."""
    weight = smooth(valid, taps)
    return smooth(planes * valid, taps) / np.maximum(weight, 1e-12)


def softmax(energy: np.ndarray, valid: np.ndarray, extra: np.ndarray | None = None) -> np.ndarray:
    """Probabilities over the first axis from `energy + extra`, and 0 where not `valid`.

    They are written over `extra` if it is given.
    """
    energy = np.require(energy, np.float32, ("C", "W"))
    out = np.zeros_like(energy) if extra is None else extra
    flat = (len(energy), -1)
    _softmax(energy.reshape(flat), np.require(valid, bool, ("C", "W")).ravel(), out.reshape(flat))
    return out


def _gaussian(sigma: float) -> np.ndarray:
    radius = int(sigma * np.sqrt(-2 * np.log(LEAST_TAP)))
    if radius == 0:
        return ONE
    weights = np.exp(-0.5 * (np.arange(radius + 1) / sigma) ** 2)
    return (weights / (2 * weights.sum() - weights[0])).astype(np.float32)


@njit(nogil=True, cache=True)
def _across(rows: np.ndarray, at: int, taps: np.ndarray, out: np.ndarray) -> None:
    """The weighted sum of the rows around one."""
    centre, weight = rows[at], taps[0]
    for n in range(len(out)):
        out[n] = weight * centre[n]
    for i in range(1, len(taps)):
        weight = taps[i]
        if weight == 0:
            continue
        if at >= i and at + i < len(rows):
            before, after = rows[at - i], rows[at + i]
            for n in range(len(out)):
                out[n] += weight * (before[n] + after[n])
        elif at >= i or at + i < len(rows):
            only = rows[at - i if at >= i else at + i]
            for n in range(len(out)):
                out[n] += weight * only[n]


@njit(nogil=True, cache=True)
def _smooth(
    planes: np.ndarray, tz: np.ndarray, ty: np.ndarray, tx: np.ndarray, out: np.ndarray
) -> None:
    count, depth, height, width = planes.shape
    radius = len(tx) - 1
    mixed = np.empty(height * width, np.float32)
    padded = np.zeros(width + 2 * radius, np.float32)
    middle = padded[radius : radius + width]
    for k in range(count):
        volume = planes[k].reshape(depth, height * width)
        for z in range(depth):
            _across(volume, z, tz, mixed)
            plane = mixed.reshape(height, width)
            for y in range(height):
                _across(plane, y, ty, middle)
                row, weight = out[k, z, y], tx[0]
                for n in range(width):
                    row[n] = weight * middle[n]
                for i in range(1, radius + 1):
                    left, right, weight = padded[radius - i :], padded[radius + i :], tx[i]
                    for n in range(width if weight else 0):
                        row[n] += weight * (left[n] + right[n])


@njit(nogil=True, cache=True, error_model="numpy")
def _softmax(energy: np.ndarray, valid: np.ndarray, out: np.ndarray) -> None:
    count, pixels = energy.shape
    run, f = 1024, np.float32
    peak, total = np.empty(run, np.float32), np.empty(run, np.float32)
    for start in range(0, pixels, run):
        size = min(run, pixels - start)
        for n in range(size):
            peak[n], total[n] = -np.inf, 0
        for k in range(count):
            own, row = energy[k, start : start + size], out[k, start : start + size]
            for n in range(size):
                row[n] += own[n]
                peak[n] = row[n] if row[n] > peak[n] else peak[n]
        for k in range(count):
            row = out[k, start : start + size]
            for n in range(size):
                # exp(x) as exp(x/32)³², which vectorises where the library's does not. The floor
                # keeps products of posteriors clear of slow subnormal numbers.
                x = row[n] - peak[n]
                x = (x if x > f(-24) else f(-24)) * f(1 / 32)
                e = f(1 / 24) + x * (f(1 / 120) + x * f(1 / 720))
                e = f(1) + x * (f(1) + x * (f(1 / 2) + x * (f(1 / 6) + x * e)))
                for _ in range(5):
                    e *= e
                row[n] = e
                total[n] += e
        inside = valid[start : start + size]
        for n in range(size):
            total[n] = total[n] if inside[n] else f(np.inf)
        for k in range(count):
            row = out[k, start : start + size]
            for n in range(size):
                row[n] /= total[n]

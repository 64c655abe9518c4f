"""Mean-field inference for a Potts model, in one compiled kernel.

The result is identical to applying `smooth` and `softmax` in turn, but the sweeps are fused so that
a pixel stays in the processor's cache. A plane's rows are stored end to end with zeros between
them, so a window needs no test for an edge.

References
----------
.. [1] Zhang (1992). The mean field theory in EM procedures for Markov random fields. IEEE
       Transactions on Signal Processing 40(10).
"""

from collections.abc import Sequence

import numpy as np

from .jit import kernel
from .kernels import SOFTMAX_RUN, convolve_run, normalise_run, used_taps


def mean_field_sweeps(
    energy: np.ndarray,
    valid: np.ndarray,
    slices: slice,
    taps_y: Sequence[np.ndarray],
    taps_x: np.ndarray,
    sides_y: np.ndarray | None = None,
    last_gain: float = 1.0,
) -> np.ndarray:
    """Posteriors after some mean-field sweeps of p ← softmax(energy + smoothed p).

    The first p is softmax(energy).

    Parameters
    ----------
    energy : float32 ndarray of shape (K, T, Z, Y, X)
        Each class's log probability, up to a constant. The result overwrites it.
    valid : bool ndarray of shape (T, Z, Y, X)
    slices : slice
        The part of Z to compute.
    taps_y : sequence of ndarray
        For each sweep, the smoothing weights along y at offsets 0, 1, 2, ... All have one length.
    taps_x : ndarray
        The weights along x, for every sweep.
    sides_y : ndarray, optional
        Weights along y for the two adjacent slices. Their first p is smoothed and added to the
        energy before the sweeps.
    last_gain : float, default 1
        Multiplies the energy in the last sweep.

    Returns
    -------
    ndarray of shape (K, T, selected slices, Y, X)
        0 where not `valid`.
    """
    energy = np.require(energy, np.float32, ("C", "W"))
    count, _, depth, height, width = energy.shape
    first, stop, _ = slices.indices(depth)
    all_taps_y = np.array([taps_y[0] if sides_y is None else sides_y, *taps_y], np.float32)
    size = (height + 2 * len(all_taps_y[0])) * (width + len(taps_x) - 1)
    # NumPy's large arrays come in huge pages, and numba's do not.
    buffers = np.zeros((3 if sides_y is None else 7, count, size), np.float32)
    valid = np.require(valid, bool, ("C", "W"))
    _sweep(energy, valid, first, stop, all_taps_y, taps_x, np.float32(last_gain), buffers)
    return energy[:, :, slices]


@kernel
def _sweep(
    energy: np.ndarray,
    valid: np.ndarray,
    first: int,
    stop: int,
    taps_y: np.ndarray,
    taps_x: np.ndarray,
    last_gain: float,
    buffers: np.ndarray,
) -> None:
    """The compiled sweeps. `taps_y` has a row for the adjacent slices, then one a sweep."""
    count, frames, depth, height, width = energy.shape
    radius_x, sweeps, is_volume = len(taps_x) - 1, len(taps_y) - 1, len(buffers) > 3
    stride = width + radius_x
    begin, lag = taps_y.shape[1] * stride, (taps_y.shape[1] - 1) * stride + radius_x
    end = begin + height * stride
    used_y, used_x = used_taps(taps_y[1]), used_taps(taps_x)
    inside = np.zeros(buffers.shape[2], np.bool_)
    smoothed_y, scratch = (
        np.empty(SOFTMAX_RUN + 2 * radius_x, np.float32),
        np.empty((3, SOFTMAX_RUN), np.float32),
    )
    # The energy, two planes of posteriors that take turns, and for a volume the sum of the slices
    # on either side and the starting posteriors of three slices.
    plane_energy, gain = buffers[0], np.float32(1)
    for t in range(frames):
        for z in range(first - 2 * is_volume, stop):
            ahead = z + is_volume
            initial = buffers[4 + ahead % 3] if is_volume else buffers[1]
            if 0 <= ahead < depth:
                _pack_rows(valid[t, ahead], inside[begin:], stride)
                for k in range(count):
                    _pack_rows(energy[k, t, ahead], plane_energy[k, begin:], stride)
                for at in range(begin, end, SOFTMAX_RUN):
                    for k in range(count):
                        row = initial[k, at : min(at + SOFTMAX_RUN, end)]
                        for n in range(len(row)):
                            row[n] = 0
                    normalise_run(
                        plane_energy, inside, initial, at, min(at + SOFTMAX_RUN, end), gain, scratch
                    )
            else:
                initial[:] = 0
            if z < first:
                continue
            start = buffers[4 + z % 3] if is_volume else initial
            if is_volume:
                _pack_rows(valid[t, z], inside[begin:], stride)
                for k in range(count):
                    _pack_rows(energy[k, t, z], plane_energy[k, begin:], stride)
                    before, after, adjacent = buffers[4 + (z + 2) % 3, k], initial[k], buffers[3, k]
                    for n in range(len(adjacent)):
                        adjacent[n] = before[n] + after[n]
                    for at in range(begin, end, SOFTMAX_RUN):
                        row, sides = (
                            plane_energy[k, at:end],
                            scratch[2, : min(SOFTMAX_RUN, end - at)],
                        )
                        convolve_run(
                            adjacent,
                            at - radius_x,
                            stride,
                            adjacent,
                            taps_y[0],
                            used_y,
                            smoothed_y[: len(sides) + 2 * radius_x],
                        )
                        convolve_run(
                            smoothed_y, radius_x, np.int64(1), adjacent, taps_x, used_x, sides
                        )
                        for n in range(len(sides)):
                            row[n] += sides[n]
            # Each sweep follows the one before it at the distance that its window reaches.
            for lead in range(begin, end + sweeps * lag, SOFTMAX_RUN):
                for done in range(sweeps):
                    at, to = (
                        max(lead - done * lag, begin),
                        min(lead - done * lag + SOFTMAX_RUN, end),
                    )
                    if at >= to:
                        continue
                    old, new = buffers[1 + done % 2] if done else start, buffers[2 - done % 2]
                    for k in range(count):
                        near = smoothed_y[: to - at + 2 * radius_x]
                        convolve_run(
                            old[k],
                            at - radius_x,
                            stride,
                            smoothed_y,
                            taps_y[1 + done],
                            used_y,
                            near,
                        )
                        convolve_run(
                            smoothed_y,
                            radius_x,
                            np.int64(1),
                            smoothed_y,
                            taps_x,
                            used_x,
                            new[k, at:to],
                        )
                    scale = last_gain if done == sweeps - 1 else gain
                    normalise_run(plane_energy, inside, new, at, to, scale, scratch)
            for k in range(count):
                _unpack_rows(buffers[1 + sweeps % 2, k, begin:], stride, energy[k, t, z])


@kernel
def _pack_rows(plane: np.ndarray, flat: np.ndarray, stride: int) -> None:
    """Copy the rows of `plane` into `flat`, `stride` apart."""
    for y in range(len(plane)):
        source, target = plane[y], flat[y * stride :]
        for x in range(len(source)):
            target[x] = source[x]


@kernel
def _unpack_rows(flat: np.ndarray, stride: int, plane: np.ndarray) -> None:
    """Copy rows that lie `stride` apart in `flat` into `plane`."""
    for y in range(len(plane)):
        source, target = flat[y * stride :], plane[y]
        for x in range(len(target)):
            target[x] = source[x]

"""Mean-field sweeps, fused so that a pixel stays in the cache from the first to the last.

The result is that of `smooth` and `softmax` taken in turn, to the bit. A plane's rows lie end to
end with zeros around them, so a window needs no test for an edge and narrow rows make long loops.
"""

from collections.abc import Sequence

import numpy as np

from .jit import kernel
from .kernels import RUN, normalise_run, used_taps, weigh


def swept(
    energy: np.ndarray,
    valid: np.ndarray,
    slices: slice,
    taps_y: Sequence[np.ndarray],
    taps_x: np.ndarray,
    sides_y: np.ndarray | None = None,
    last_gain: float = 1.0,
) -> np.ndarray:
    """Posteriors in some `slices` of `energy` (K, T, Z, Y, X), which they are written over.

    They start as softmax(energy). If there are taps `sides_y`, the energy then gains the smoothed
    sum of those in the slices on either side. Each of `taps_y` makes one sweep of
    p ← softmax(energy + smoothed p), and in the last the energy is multiplied by `last_gain`.
    """
    energy = np.require(energy, np.float32, ("C", "W"))
    count, _, depth, height, width = energy.shape
    first, stop, _ = slices.indices(depth)
    rows = np.array([taps_y[0] if sides_y is None else sides_y, *taps_y], np.float32)
    size = (height + 2 * len(rows[0])) * (width + len(taps_x) - 1)
    # NumPy's large arrays come in huge pages, and numba's do not.
    planes = np.zeros((3 if sides_y is None else 7, count, size), np.float32)
    valid = np.require(valid, bool, ("C", "W"))
    _sweep(energy, valid, first, stop, rows, taps_x, np.float32(last_gain), planes)
    return energy[:, :, slices]


@kernel
def _sweep(
    energy: np.ndarray,
    valid: np.ndarray,
    first: int,
    stop: int,
    rows: np.ndarray,
    tx: np.ndarray,
    last_gain: float,
    planes: np.ndarray,
) -> None:
    count, frames, depth, height, width = energy.shape
    rx, sweeps, across = len(tx) - 1, len(rows) - 1, len(planes) > 3
    stride = width + rx
    begin, lag = rows.shape[1] * stride, (rows.shape[1] - 1) * stride + rx
    end = begin + height * stride
    uy, ux = used_taps(rows[1]), used_taps(tx)
    inside = np.zeros(planes.shape[2], np.bool_)
    down, spare = np.empty(RUN + 2 * rx, np.float32), np.empty((3, RUN), np.float32)
    # The energy, two planes of posteriors that take turns, and for a volume the sum of the slices
    # on either side and the starting posteriors of three slices.
    own, gain = planes[0], np.float32(1)
    for t in range(frames):
        for z in range(first - 2 * across, stop):
            ahead = z + across
            alone = planes[4 + ahead % 3] if across else planes[1]
            if 0 <= ahead < depth:
                _spread(valid[t, ahead], inside[begin:], stride)
                for k in range(count):
                    _spread(energy[k, t, ahead], own[k, begin:], stride)
                for at in range(begin, end, RUN):
                    for k in range(count):
                        row = alone[k, at : min(at + RUN, end)]
                        for n in range(len(row)):
                            row[n] = 0
                    normalise_run(own, inside, alone, at, min(at + RUN, end), gain, spare)
            else:
                alone[:] = 0
            if z < first:
                continue
            start = planes[4 + z % 3] if across else alone
            if across:
                _spread(valid[t, z], inside[begin:], stride)
                for k in range(count):
                    _spread(energy[k, t, z], own[k, begin:], stride)
                    before, after, both = planes[4 + (z + 2) % 3, k], alone[k], planes[3, k]
                    for n in range(len(both)):
                        both[n] = before[n] + after[n]
                    for at in range(begin, end, RUN):
                        row, sides = own[k, at:end], spare[2, : min(RUN, end - at)]
                        weigh(both, at - rx, stride, both, rows[0], uy, down[: len(sides) + 2 * rx])
                        weigh(down, rx, np.int64(1), both, tx, ux, sides)
                        for n in range(len(sides)):
                            row[n] += sides[n]
            # Each sweep follows the one before it at the distance that its window reaches.
            for lead in range(begin, end + sweeps * lag, RUN):
                for done in range(sweeps):
                    at, to = max(lead - done * lag, begin), min(lead - done * lag + RUN, end)
                    if at >= to:
                        continue
                    old, new = planes[1 + done % 2] if done else start, planes[2 - done % 2]
                    for k in range(count):
                        near = down[: to - at + 2 * rx]
                        weigh(old[k], at - rx, stride, down, rows[1 + done], uy, near)
                        weigh(down, rx, np.int64(1), down, tx, ux, new[k, at:to])
                    scale = last_gain if done == sweeps - 1 else gain
                    normalise_run(own, inside, new, at, to, scale, spare)
            for k in range(count):
                _gather(planes[1 + sweeps % 2, k, begin:], stride, energy[k, t, z])


@kernel
def _spread(plane: np.ndarray, flat: np.ndarray, stride: int) -> None:
    for y in range(len(plane)):
        source, target = plane[y], flat[y * stride :]
        for x in range(len(source)):
            target[x] = source[x]


@kernel
def _gather(flat: np.ndarray, stride: int, plane: np.ndarray) -> None:
    for y in range(len(plane)):
        source, target = flat[y * stride :], plane[y]
        for x in range(len(target)):
            target[x] = source[x]

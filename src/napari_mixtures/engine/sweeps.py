"""Mean-field inference for a Potts model.

A softmax depends only on the differences between classes, and smoothing is linear. So between
sweeps the posteriors are kept relative to the first class's, which then needs no smoothing.
The sweeps are fused, so that a pixel stays in the processor's cache. A plane's rows are stored end
to end with zeros between them, so a window needs no test for an edge.

References
----------
.. [1] Zhang (1992). The mean field theory in EM procedures for Markov random fields. IEEE
       Transactions on Signal Processing 40(10).
"""

from collections.abc import Sequence

import numpy as np

from .jit import kernel
from .kernels import (
    CACHE_LINE,
    SOFTMAX_RUN,
    aligned_zeros,
    convolve_run,
    normalise_run,
    softmax_scratch,
    used_taps,
)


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
    stride = -(-(width + len(taps_x) - 1) // CACHE_LINE) * CACHE_LINE
    size = (height + 2 * len(all_taps_y[0])) * stride
    kept = 1 if sides_y is None else 2
    _sweep(
        energy.reshape(count, -1),
        np.require(valid, bool, ("C", "W")).reshape(-1),
        (depth, height, width, stride, first, stop),
        (all_taps_y, taps_x, used_taps(all_taps_y[1]), used_taps(taps_x)),
        np.float32(last_gain),
        aligned_zeros((kept, count, size)),
        np.zeros((kept, size), bool),
        aligned_zeros((2 * kept, count, size)),
        aligned_zeros((SOFTMAX_RUN + 2 * (len(taps_x) + CACHE_LINE),)),
        softmax_scratch(count),
    )
    return energy[:, :, slices]


@kernel
def _sweep(
    energy: np.ndarray,
    valid: np.ndarray,
    extent: tuple[int, ...],
    window: tuple[np.ndarray, ...],
    last_gain: float,
    energies: np.ndarray,
    insides: np.ndarray,
    posteriors: np.ndarray,
    smoothed_y: np.ndarray,
    scratch: np.ndarray,
) -> None:
    """Replace `energy` (K, N) by the posteriors.

    `extent` is the lengths along z, y and x, the distance between rows in the working memory, and
    the start and stop of the slices to compute.

    `window` is the taps along y and x, and their `used_taps`. Those along y have a row for the
    adjacent slices, and then one for each sweep.

    The other arrays are working memory. `energies` and `insides` hold the energy and validity of
    a plane, and in a volume those of the next too. `posteriors` holds the first p of a plane, in a
    volume those of its two neighbours too, and one more plane.
    """
    depth, height, width, stride, first, stop = extent
    taps_y, taps_x, used_y, used_x = window
    count, radius_x, sweeps = len(energy), len(taps_x) - 1, len(taps_y) - 1
    reach, spare = len(energies) - 1, len(posteriors) - 1
    columns, margin = np.uint64(width), -(-radius_x // CACHE_LINE) * CACHE_LINE
    begin, lag = taps_y.shape[1] * stride, (taps_y.shape[1] - 1) * stride + margin
    end = begin + height * stride
    for frame in range(len(valid) // max(depth * height * width, 1)):
        for z in range(first - 2 * reach, stop):
            ahead, slot = z + reach, (z + reach) % len(energies)
            # Beyond the volume, no pixel is valid.
            exists, nearest = 0 <= ahead < depth, min(max(ahead, 0), depth - 1)
            for y in range(height):
                row = np.uint64(begin + y * stride)
                source = np.uint64(((frame * depth + nearest) * height + y) * width)
                for n in range(columns):
                    insides[slot, row + n] = valid[source + n] & exists
                for k in range(count):
                    for n in range(columns):
                        energies[slot, k, row + n] = energy[k, source + n]
            # Stage -2 gives the first p of the plane ahead, stage -1 adds the adjacent slices to
            # the energy, and the others are the sweeps. Each follows the one before it at the
            # distance that its window reaches.
            before, here, after = (z - 1) % spare, z % spare, ahead % spare
            for lead in range(begin, end + (sweeps + 1) * lag, SOFTMAX_RUN):
                for stage in range(-2, sweeps if z >= first else -1):
                    at = lead - (stage + 2) * lag
                    at, to = max(at, begin), min(at + SOFTMAX_RUN, end)
                    if at >= to or (stage == -1 and not reach):
                        continue
                    size, start = np.uint64(to - at), np.uint64(at)
                    old, new = (before, spare) if stage % 2 == 0 else (spare, before)
                    old = here if stage == 0 else before if stage < 0 else old
                    new = after if stage == -2 else new
                    slot = (ahead if stage == -2 else z) % len(energies)
                    for k in range(count):
                        if stage == -2 or k == 0:
                            for n in range(size):
                                scratch[k, n] = 0
                            continue
                        near, plane = smoothed_y[: to - at + 2 * margin], posteriors[old, k]
                        convolve_run(plane, at - margin, stride, taps_y[stage + 1], used_y, near)
                        smoothed = scratch[k, : to - at]
                        convolve_run(near, margin, np.int64(1), taps_x, used_x, smoothed)
                        if stage == -1:
                            for n in range(size):
                                energies[slot, k, start + n] += scratch[k, n]
                    if stage != -1:
                        is_last = stage == sweeps - 1
                        gain = last_gain if is_last else np.float32(1)
                        unary, inside, target = energies[slot], insides[slot], posteriors[new]
                        normalise_run(unary, inside, target, at, to, gain, not is_last, scratch)
                    if stage == -2 and reach:
                        for k in range(1, count):
                            for n in range(size):
                                posteriors[before, k, start + n] += posteriors[after, k, start + n]
            last = spare if sweeps % 2 else before
            for k in range(count if z >= first else 0):
                for y in range(height):
                    row = np.uint64(begin + y * stride)
                    out = np.uint64(((frame * depth + z) * height + y) * width)
                    for n in range(columns):
                        energy[k, out + n] = posteriors[last, k, row + n]

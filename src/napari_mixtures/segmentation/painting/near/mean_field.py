"""Mean-field iterations on a contrast-sensitive Potts model, which move a border onto an edge.

Array shapes use K for classes, C for channels and T for frames.

References
----------
.. [1] Boykov and Jolly (2001). Interactive graph cuts for optimal boundary and region segmentation
   of objects in N-D images.
"""

import numpy as np

from ....data.block import Block
from ....engine.kernels import softmax
from ....priors.base import clamp_labels

BETA = 4.0
"""The log-odds that each of a pixel's four neighbours gives where there is no edge. It was chosen
on photographs and ultrasound images with known outlines."""
SWEEPS = 5
"""The number of iterations. Only the last two couple slices."""


def mean_squared_difference(colours: np.ndarray, block: Block) -> float:
    """Return the mean squared distance between the `colours` (C, T, Z, Y, X) of adjacent pixels."""
    differences = _squared_differences(colours, block)
    total = sum(float(square.sum(dtype=float, where=both)) for _, square, both in differences)
    count = sum(int(both.sum()) for _, _, both in differences)
    return total / max(count, 1) + 1e-12


def couplings(colours: np.ndarray, block: Block, typical: float) -> np.ndarray:
    """Return each pixel's coupling (3, T, Z, Y, X) to the next pixel along z, y and x.

    It falls as the squared distance between their `colours` exceeds the `typical` one.
    """
    coupled = np.zeros((3, *block.valid.shape), np.float32)
    axis_weights = np.square(block.ratios)
    for axis, square, both in _squared_differences(colours, block):
        weight = np.float32(2 * axis_weights[axis] / max(axis_weights.sum(), 2))
        similarity = np.exp(square * np.float32(-0.5 / typical))
        coupled[axis][_pair_indices(axis)[0]] = similarity * both * weight
    return coupled


def posteriors(
    energy: np.ndarray,
    painted: np.ndarray | None,
    coupled: np.ndarray,
    block: Block,
    strength: float = 1,
    contested: np.ndarray | None = None,
) -> np.ndarray:
    """Return the classes' probabilities (K, T, Z, Y, X).

    Parameters
    ----------
    energy : float32 ndarray, shape (K, T, Z, Y, X)
        Each pixel's own log probabilities, up to a constant. It is overwritten.
    painted : ndarray of int, shape (T, Z, Y, X), or None
        The class index that a pixel must have, or -1.
    coupled : ndarray, shape (3, T, Z, Y, X)
        From `couplings`.
    block : Block
    strength : float
        The factor on `BETA`.
    contested : ndarray of int, shape (N,), optional
        The flat indices of the pixels that their neighbours can sway, by default all.
    """
    probabilities = softmax(clamp_labels(energy, painted), block.valid)
    flat, valid = probabilities.reshape(len(energy), -1), block.valid.ravel()
    pixels = np.flatnonzero(valid) if contested is None else contested[valid[contested]]
    energy, valid = energy.reshape(flat.shape).take(pixels, axis=1), np.ones(len(pixels), bool)
    _, _, height, width = block.valid.shape
    links = []
    for axis in np.flatnonzero(block.ratios).tolist():
        # A step off one end of an axis wraps to a pixel whose coupling is 0.
        stride = (height * width, width, 1)[axis]
        for neighbours, earlier in ((pixels + stride, pixels), (pixels - stride, pixels - stride)):
            coupling = coupled[axis].take(earlier, mode="wrap") * np.float32(BETA * strength)
            links.append((axis, neighbours, coupling))
    for sweep in range(SWEEPS):
        messages = np.zeros(energy.shape, np.float32)
        for axis, neighbours, coupling in links:
            if axis or sweep >= SWEEPS - 2:
                messages += coupling * flat.take(neighbours, axis=1, mode="wrap")
        for plane, updated in zip(flat, softmax(energy, valid, messages), strict=True):
            plane[pixels] = updated
    return probabilities


def _pair_indices(axis: int) -> tuple[tuple, tuple]:
    """Return the indices of all pixels but the last, and all but the first, along z, y or x."""
    before, after = ((..., part, *[slice(None)] * (2 - axis)) for part in np.s_[:-1, 1:])
    return before, after


def _squared_differences(
    colours: np.ndarray, block: Block
) -> list[tuple[int, np.ndarray, np.ndarray]]:
    """Compare each pixel's `colours` (C, T, Z, Y, X) with the next pixel's.

    For each axis longer than 1, return the axis, the squared distance between the colours, and
    whether both pixels are valid.
    """
    differences = []
    for axis in np.flatnonzero(block.ratios).tolist():
        before, after = _pair_indices(axis)
        square = sum(np.square(plane[after] - plane[before]) for plane in colours)
        differences.append((axis, np.asarray(square), block.valid[before] & block.valid[after]))
    return differences

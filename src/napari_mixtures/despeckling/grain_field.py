"""Interpolate a `GrainField`: the speckle's local size and direction, stored on a coarse grid."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from ..model.speckle_levels import NODES, GrainField


def max_stretch(field: GrainField | None) -> float:
    """The largest ratio of the local grain to the usual one, and at least 1."""
    return 1.0 if field is None else max(float(np.exp(_eigen(field)[0].max())), 1.0)


def grain_metric(
    field: GrainField | None, corner: Sequence[int], shape: Sequence[int]
) -> np.ndarray:
    """The local grain as a quadratic form, interpolated to each pixel of a box.

    Parameters
    ----------
    field : GrainField or None
        None for a uniform grain, whose form is the identity.
    corner, shape : (int, int)
        The box's first row and column in the scan, and its size.

    Returns
    -------
    float32 ndarray of shape (3, Y, X)
        The yy, yx and xx entries of the matrix M for which uᵀ M u = 1 at one local grain. The
        offset u is in units of the usual grain.
    """
    if field is None:
        planes = np.zeros((3, *shape), np.float32)
        planes[::2] = 1
        return planes
    logs, axes = _eigen(field)
    nodes = (axes * np.exp(-2 * logs)[..., None, :]) @ axes.swapaxes(-1, -2)
    planes = np.array([nodes[..., 0, 0], nodes[..., 0, 1], nodes[..., 1, 1]], np.float32)
    for axis in (1, 0):
        position = (corner[axis] + np.arange(shape[axis])) * (NODES - 1) / (field.shape[axis] - 1)
        node = np.minimum(position.astype(int), NODES - 2)
        fraction = (position - node).astype(np.float32).reshape(-1, *[1] * (1 - axis))
        planes = (
            planes.take(node, axis + 1) * (1 - fraction)
            + planes.take(node + 1, axis + 1) * fraction
        )
    return planes


@lru_cache(4)
def _eigen(field: GrainField) -> tuple[np.ndarray, np.ndarray]:
    """The log stretches (NODES, NODES, 2) at each node, and their axes (NODES, NODES, 2, 2)."""
    matrices = np.transpose([[field.yy, field.yx], [field.yx, field.xx]], (2, 0, 1))
    return np.linalg.eigh(matrices.reshape(NODES, NODES, 2, 2))

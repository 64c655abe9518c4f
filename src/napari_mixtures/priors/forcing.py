"""Pixels whose class is settled, whatever their neighbours say."""

import numpy as np

FORCED = np.float32(1e4)
"""Evidence that no neighbourhood can outweigh."""


def force(energy: np.ndarray, forced: np.ndarray | None) -> np.ndarray:
    """Decide, in place, the pixels that have a class index in `forced`."""
    if forced is not None:
        where = np.nonzero(forced >= 0)
        energy[:, forced >= 0] = -FORCED
        energy[(forced[where], *where)] = 0
    return energy

"""Picking a few of many items, evenly and in step with no grid."""

import numpy as np

LOOKED_AT = 2**16


def thinned(x: np.ndarray, most: int = LOOKED_AT) -> np.ndarray:
    """At most `most` of the samples along the last axis, evenly spread but in step with no grid."""
    count = x.shape[-1]
    if count <= most:
        return x
    runs = np.arange(most, dtype=float)
    turns = runs * 0.6180339887
    return x.take(((runs + (turns - np.floor(turns))) * (count / most)).astype(int), axis=-1)

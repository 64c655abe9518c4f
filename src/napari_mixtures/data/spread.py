"""Picking a few of many items, evenly and in step with no grid."""

import numpy as np

GOLDEN = (5**0.5 - 1) / 2
"""Multiples of this fall as evenly between whole numbers as any can, and never repeat."""
LOOKED_AT = 2**16
"""Samples that give a mean to 0.4% of their deviation."""


def golden_steps(count: int, start: float = 0.0) -> np.ndarray:
    """So many numbers from 0 to 1, each in one of the widest gaps that the earlier ones left."""
    turns = start + np.arange(count) * GOLDEN
    return turns - np.floor(turns)


def spread(count: int, most: int, start: float = 0.0) -> np.ndarray:
    """Rising indices of at `most` this many of `count` items: one from each of equal runs."""
    if count <= most:
        return np.arange(count)
    return ((np.arange(most) + golden_steps(most, start)) * (count / most)).astype(int)


def thinned(x: np.ndarray, most: int = LOOKED_AT) -> np.ndarray:
    """At `most` this many of the samples along the last axis, `spread` over them."""
    return x if x.shape[-1] <= most else x.take(spread(x.shape[-1], most), axis=-1)


def evenly(x: np.ndarray, most: int = 1000) -> np.ndarray:
    """Every so many along the last axis, to leave at `most` this many."""
    return x[..., :: max(1, -(-x.shape[-1] // most))]

"""A limit on how far a few correcting strokes may change the labels of the rest of an image.

People correct the places where a model is wrong, which are the least typical of their class. If all
similar pixels followed such a stroke, more could become wrong than right. A change of the labels
cannot cost much more Dice overlap than its own size, so limiting that size limits the loss.
"""

import numpy as np

CHANGE_PER_STROKE = 0.04
"""The Dice distance by which one stroke may move the labels."""
STRENGTHS = (1.0, 0.4, 0.15, 0.05, 0.015)
"""The factors on a correction's weight that are tried in turn, until it is within the limit."""


def dice_distance(before: np.ndarray, after: np.ndarray) -> float:
    """Return 1 minus the Dice overlap of two labellings (N,), in the class that differs most."""
    count = max(before.max(initial=0), after.max(initial=0)) + 1
    sizes = np.bincount(np.r_[before, after], minlength=count)
    changed = before != after
    differences = np.bincount(np.r_[before[changed], after[changed]], minlength=count)
    return float((differences / np.maximum(sizes, 1)).max())

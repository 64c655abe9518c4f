"""Tell the holes within an object from the gaps that several objects enclose.

Masks are (Z, Y, X), with the values that `masks.py` defines.
"""

import numpy as np
from scipy import ndimage, sparse

from .masks import FILLED, FOREGROUND
from .parameters import SplitParameters
from .shapes import convex_hull_size


def concave_holes(mask: np.ndarray, parameters: SplitParameters) -> np.ndarray:
    """Return the pixels of the filled holes that are not convex.

    A gap among rounded objects has cusps, while a nucleolus or a vesicle's lumen is itself rounded.
    """
    holes, count = ndimage.label(mask == FILLED)
    sizes, boxes = np.bincount(holes.ravel()), ndimage.find_objects(holes)
    concave = np.zeros(count + 1, bool)
    for hole in 1 + np.flatnonzero(sizes[1:] >= parameters.min_gap_size):
        # With next to no margin, a digitised convex shape has a solidity of exactly 1.
        hull = convex_hull_size(holes[boxes[hole - 1]] == hole, margin=1e-3)
        concave[hole] = sizes[hole] < parameters.gap_solidity * hull
    return concave[holes]


def assign_holes(
    labels: np.ndarray, mask: np.ndarray, typical_size: float, parameters: SplitParameters
) -> None:
    """Give each filled hole the label of most of its rim, or else 0. `labels` change in place.

    An object that owns a hole also owns the small islands in it. `typical_size` is in pixels.
    """
    filled = mask == FILLED
    if not filled.any():
        return
    pieces = ndimage.label(~filled)[0]
    small = np.bincount(pieces.ravel()) < parameters.small_hole * typical_size
    small[pieces[mask <= 0]] = False
    enclosed = filled | small[pieces]
    holes, count = ndimage.label(enclosed)
    foreground, rim_holes, rim_labels = (mask == FOREGROUND) & ~enclosed, [], []
    for axis in range(mask.ndim):
        low, high = ((slice(None),) * axis + (side,) for side in (np.s_[:-1], np.s_[1:]))
        for here, there in ((low, high), (high, low)):
            touching = filled[here] & foreground[there]
            rim_holes.append(holes[here][touching])
            rim_labels.append(labels[there][touching])
    pairs = np.concatenate(rim_holes), np.concatenate(rim_labels)
    rims = sparse.csr_array((np.ones(len(pairs[0])), pairs), (count + 1, labels.max() + 1))
    owned = rims.max(axis=1).toarray().ravel() >= parameters.hole_majority * rims.sum(axis=1)
    owners = (np.ravel(rims.argmax(axis=1)) * owned)[holes]
    np.copyto(labels, owners, "unsafe", where=filled | (owners > 0))

"""Tell the holes within an object from the gaps that several objects enclose.

Masks are (Z, Y, X), with the values that `masks.py` defines.
"""

import numpy as np
from scipy import sparse

from ..engine.run_lengths import RunComponents
from .masks import BACKGROUND, FILLED, FOREGROUND
from .parameters import SplitParameters
from .shapes import convex_hull_size


def concave_holes(mask: np.ndarray, parameters: SplitParameters) -> np.ndarray:
    """Return the pixels of the filled holes that are not convex.

    A gap among rounded objects has cusps, while a nucleolus or a vesicle's lumen is itself rounded.
    """
    holes = RunComponents.of(mask == FILLED)
    sizes, boxes, labels = holes.sizes, holes.boxes, holes.labels()
    concave = np.zeros(holes.count, bool)
    for hole in np.flatnonzero(sizes >= parameters.min_gap_size):
        # With next to no margin, a digitised convex shape has a solidity of exactly 1.
        hull = convex_hull_size(labels[tuple(map(slice, *boxes[hole]))] == hole + 1, margin=1e-3)
        concave[hole] = sizes[hole] < parameters.gap_solidity * hull
    return holes.painted(concave)


def without_lumens(
    mask: np.ndarray, typical_size: float, parameters: SplitParameters
) -> np.ndarray:
    """Return a mask in which the holes that are far larger than an object are background again."""
    filled, limit = mask == FILLED, parameters.max_hole * typical_size
    if np.count_nonzero(filled) <= limit:
        return mask
    holes = RunComponents.of(filled)
    return np.where(holes.painted(holes.sizes > limit), np.int8(BACKGROUND), mask)


def assign_holes(
    labels: np.ndarray, mask: np.ndarray, typical_size: float, parameters: SplitParameters
) -> None:
    """Give each filled hole the label of most of its rim, or else 0. `labels` change in place.

    An object that owns a hole also owns the small islands in it. `typical_size` is in pixels.
    """
    filled = mask == FILLED
    if not filled.any():
        return
    pieces = RunComponents.of(~filled)
    small = pieces.sizes < parameters.small_hole * typical_size
    small &= pieces.maxima(mask <= 0) == 0
    enclosed = filled | pieces.painted(small)
    components = RunComponents.of(enclosed)
    holes, count = components.labels(), components.count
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
    owners = components.painted((np.ravel(rims.argmax(axis=1)) * owned)[1:].astype(labels.dtype))
    np.copyto(labels, owners, where=filled | (owners > 0))

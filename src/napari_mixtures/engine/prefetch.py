"""Compute in advance the part of a lazy array that a viewer is about to show."""

from collections.abc import Mapping, Sequence

import dask.array as da
import numpy as np

from ..data.progress import Progress
from ..data.scan import Array
from .running import compute


def prefetch_visible(
    levels: Sequence[Array], at: Mapping[int, int], progress: Progress
) -> list[Array]:
    """The pyramid `levels`, finest first, with the visible part of the coarsest one in memory.

    `at` maps each axis that is not displayed to the viewer's index along it, in the finest level.
    """
    *finer, coarsest = levels
    if not isinstance(coarsest, da.Array):
        return list(levels)
    scaled = [(axis, i * coarsest.shape[axis] // levels[0].shape[axis]) for axis, i in at.items()]
    return [*finer, with_computed(coarsest, scaled, progress)]


def prefetch_plane(
    levels: Sequence[Array], axes: str, plane: Mapping[str, int], progress: Progress
) -> list[Array]:
    """`prefetch_visible` for arrays with these `axes`, and a `plane` of indices by axis name."""
    return prefetch_visible(
        levels, {axes.index(axis): index for axis, index in plane.items()}, progress
    )


def with_computed(array: da.Array, at: list[tuple[int, int]], progress: Progress) -> da.Array:
    """An equal dask array, whose part at the (axis, index) pairs in `at` is held in memory."""
    if not at:
        return da.from_array(compute(array, progress=progress)[0], array.chunks, name=False)
    (axis, index), *rest = at
    cuts = np.s_[:index, index : index + 1, index + 1 :]
    before, middle, after = (array[(slice(None),) * axis + (cut,)] for cut in cuts)
    return da.concatenate([before, with_computed(middle, rest, progress), after], axis)

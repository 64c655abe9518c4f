"""Computing beforehand the part of a lazy array that a viewer is about to show."""

from collections.abc import Mapping, Sequence

import dask.array as da
import numpy as np

from ..data.progress import Progress
from ..data.scan import Array
from .running import compute


def with_shown(levels: Sequence[Array], at: Mapping[int, int], progress: Progress) -> list[Array]:
    """A pyramid whose coarsest level, if it is lazy, holds one part in memory.

    `at` gives that part's index in the finest level, along each axis that is not shown.
    """
    *finer, last = levels
    if not isinstance(last, da.Array):
        return list(levels)
    own = [(axis, i * last.shape[axis] // levels[0].shape[axis]) for axis, i in at.items()]
    return [*finer, with_computed(last, own, progress)]


def with_plane(
    levels: Sequence[Array], axes: str, plane: Mapping[str, int], progress: Progress
) -> list[Array]:
    """The same, for arrays with these `axes` and a `plane` that is given by the axes' names."""
    return with_shown(levels, {axes.index(axis): index for axis, index in plane.items()}, progress)


def with_computed(array: da.Array, at: list[tuple[int, int]], progress: Progress) -> da.Array:
    """The same array, in which the part at these axes' indices is held in memory."""
    if not at:
        return da.from_array(compute(array, progress=progress)[0], array.chunks, name=False)
    (axis, index), *rest = at
    cuts = np.s_[:index, index : index + 1, index + 1 :]
    before, middle, after = (array[(slice(None),) * axis + (cut,)] for cut in cuts)
    return da.concatenate([before, with_computed(middle, rest, progress), after], axis)

"""Smooth features on a grid coarser than the pixels, on which classes cost less to tell apart."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import product

import numpy as np

from ..engine.jit import kernel
from .base import Planes


@dataclass(frozen=True, eq=False)
class CoarsePlanes(Planes):
    """`values` for each node of a grid, among which the pixels lie at `rows` and `columns`."""

    rows: np.ndarray
    columns: np.ndarray

    def at(self, t: np.ndarray, y: np.ndarray, x: np.ndarray) -> np.ndarray:
        corners = product(_either_side(self.rows[y]), _either_side(self.columns[x]))
        return np.sum([Planes.at(self, t, i, j) * (u * v) for (i, u), (j, v) in corners], axis=0)

    def on_pixels(self, planes: np.ndarray) -> np.ndarray:
        stacked = np.require(planes.reshape(-1, *planes.shape[-2:]), np.float32, ("C", "W"))
        (top, _), (bottom, down) = _either_side(self.rows)
        (left, _), (right, along) = _either_side(self.columns)
        found = _bilinear(stacked, top, bottom, down, left, right, along)
        return found.reshape(*planes.shape[:-2], *found.shape[1:])


def every_other(
    by_slice: Callable[[slice, slice], Callable[[int], Planes]],
    wanted: tuple[slice, slice],
    origin: tuple[int, ...],
    shape: tuple[int, ...],
) -> Callable[[int], Planes]:
    """A kind's `by_slice` at the scan's even rows and columns, for the `wanted` ones of a block.

    The block has this `origin` and `shape` in the plane. It adds one pixel to the halo.
    """
    spans, places = [], []
    for part, start, size in zip(wanted, origin, shape, strict=True):
        first = part.start - (start + part.start) % 2
        first = first if first >= 0 else min(1, size - 1)
        spans.append(slice(first, min(part.stop + 1, size)))
        last = len(range(first, spans[-1].stop, 2)) - 1
        places.append(((np.arange(part.start, part.stop) - first) / 2).clip(0, last))
    planes = by_slice(*spans)
    return lambda z: CoarsePlanes(np.ascontiguousarray(planes(z).values[..., ::2, ::2]), *places)


def _either_side(places: np.ndarray) -> tuple[tuple[np.ndarray, np.ndarray], ...]:
    """The indices before and after each place, with their weights in a linear interpolation."""
    part = (places % 1).astype(np.float32)
    return (places.astype(np.uint32), 1 - part), (np.ceil(places).astype(np.uint32), part)


@kernel
def _bilinear(
    planes: np.ndarray,
    top: np.ndarray,
    bottom: np.ndarray,
    down: np.ndarray,
    left: np.ndarray,
    right: np.ndarray,
    along: np.ndarray,
) -> np.ndarray:
    out = np.empty((len(planes), len(top), len(left)), np.float32)
    wide = np.empty((planes.shape[1], len(left)), np.float32)
    for k in range(len(planes)):
        for i in range(len(wide)):
            row, own = planes[k, i], wide[i]
            for x in range(len(left)):
                own[x] = row[left[x]] + along[x] * (row[right[x]] - row[left[x]])
        for y in range(len(top)):
            above, below, own = wide[top[y]], wide[bottom[y]], out[k, y]
            for x in range(len(left)):
                own[x] = above[x] + down[y] * (below[x] - above[x])
    return out

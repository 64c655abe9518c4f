"""Smooth features held on a grid coarser than the pixels.

A classifier runs on the coarse grid, and its output is interpolated bilinearly to the pixels.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import product

import numpy as np

from ..engine.jit import kernel
from .base import Band, Planes


@dataclass(frozen=True, eq=False)
class CoarsePlanes(Planes):
    """The features of one z slice on a coarse grid.

    Attributes
    ----------
    values : ndarray, shape (D, T, grid rows, grid columns)
    rows, columns : ndarray, shapes (Y,) and (X,)
        The fractional grid coordinate of each row and each column of pixels.
    """

    rows: np.ndarray
    columns: np.ndarray

    def at(self, t: np.ndarray, y: np.ndarray, x: np.ndarray) -> np.ndarray:
        corners = product(
            _interpolation_weights(self.rows[y]), _interpolation_weights(self.columns[x])
        )
        return np.sum([Planes.at(self, t, i, j) * (u * v) for (i, u), (j, v) in corners], axis=0)

    def bands(self) -> Iterator[tuple[Band, Planes]]:
        yield (slice(None), slice(None)), self

    def on_pixels(self, planes: np.ndarray) -> np.ndarray:
        stacked = np.require(planes.reshape(-1, *planes.shape[-2:]), np.float32, ("C", "W"))
        (top, _), (bottom, row_weights) = _interpolation_weights(self.rows)
        (left, _), (right, column_weights) = _interpolation_weights(self.columns)
        resampled = _bilinear(stacked, top, bottom, row_weights, left, right, column_weights)
        return resampled.reshape(*planes.shape[:-2], *resampled.shape[1:])


def subsample_by_two(
    by_slice: Callable[[slice, slice], Callable[[int], Planes]],
    wanted: tuple[slice, slice],
    origin: tuple[int, ...],
    shape: tuple[int, ...],
) -> Callable[[int], Planes]:
    """Keep features at only the even rows and columns of the whole image.

    The grid is fixed in the image, so the result does not depend on where a block starts. The
    interpolation adds one pixel to the halo.

    Parameters
    ----------
    by_slice : callable
        Takes rows and columns of a block, and returns a function from a z index to `Planes`.
    wanted : tuple of slice
        The rows and columns of the block at which features are needed.
    origin, shape : tuple of int
        The block's position in the image and its size, along y and x.

    Returns
    -------
    callable
        A function from a z index to `CoarsePlanes`.
    """
    spans, coordinates = [], []
    for span, start, size in zip(wanted, origin, shape, strict=True):
        first = span.start - (start + span.start) % 2
        first = first if first >= 0 else min(1, size - 1)
        spans.append(slice(first, min(span.stop + 1, size)))
        last = len(range(first, spans[-1].stop, 2)) - 1
        coordinates.append(((np.arange(span.start, span.stop) - first) / 2).clip(0, last))
    planes = by_slice(*spans)
    return lambda z: CoarsePlanes(
        np.ascontiguousarray(planes(z).values[..., ::2, ::2]), *coordinates
    )


def _interpolation_weights(coordinates: np.ndarray) -> tuple[tuple[np.ndarray, np.ndarray], ...]:
    """Return (indices, weights) of the grid nodes before and after each fractional coordinate."""
    fraction = (coordinates % 1).astype(np.float32)
    return (coordinates.astype(np.uint32), 1 - fraction), (
        np.ceil(coordinates).astype(np.uint32),
        fraction,
    )


@kernel
def _bilinear(
    planes: np.ndarray,
    top: np.ndarray,
    bottom: np.ndarray,
    row_weights: np.ndarray,
    left: np.ndarray,
    right: np.ndarray,
    column_weights: np.ndarray,
) -> np.ndarray:
    """Interpolate `planes` (K, grid rows, grid columns) to (K, Y, X).

    Output row y mixes the grid rows `top[y]` and `bottom[y]`, with `row_weights[y]` on the latter.
    Columns use `left`, `right` and `column_weights` in the same way.
    """
    out = np.empty((len(planes), len(top), len(left)), np.float32)
    widened = np.empty((planes.shape[1], len(left)), np.float32)
    for k in range(len(planes)):
        for i in range(len(widened)):
            row, target = planes[k, i], widened[i]
            for x in range(len(left)):
                target[x] = row[left[x]] + column_weights[x] * (row[right[x]] - row[left[x]])
        for y in range(len(top)):
            above, below, target = widened[top[y]], widened[bottom[y]], out[k, y]
            for x in range(len(left)):
                target[x] = above[x] + row_weights[y] * (below[x] - above[x])
    return out

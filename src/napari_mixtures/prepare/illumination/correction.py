"""How brightly each part of a scan is lit: a smooth field in space, and a gain for each frame.

A region is a slice, or an array of indices, for each axis.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.polynomial import legendre


@dataclass(frozen=True, eq=False)
class BiasField:
    """What multiplies the values above `origin`. It is about 1 on average.

    Its log is a polynomial over the image's extent, with Legendre `coefficients` (z, y, x). That
    runs wild away from the pixels it was fitted to, so it is held between `least` and `most`.
    """

    coefficients: np.ndarray
    origin: float
    least: float
    most: float

    def over(self, region: Sequence[Any], shape: Sequence[int]) -> np.ndarray:
        """The field (Z, Y, X) in a region of an image of that shape, both along z, y and x."""
        z, y, x = (scaled(np.r_[part], size) for part, size in zip(region, shape, strict=True))
        rows = legendre.legval(y, legendre.legval(z, self.coefficients)).astype(np.float32)
        columns = legendre.legvander(x, len(rows) - 1).T.astype(np.float32)
        field = np.zeros((len(z), len(y), len(x)), np.float32)
        for row, column in zip(rows, columns, strict=True):
            field += row[..., None] * column
        return np.exp(np.clip(field, self.least, self.most, out=field), out=field)

    def at(self, places: np.ndarray) -> np.ndarray:
        """The field at `scaled` places (3, N)."""
        z, y, x = places
        return np.exp(np.clip(legendre.legval3d(z, y, x, self.coefficients), self.least, self.most))


@dataclass(frozen=True, eq=False)
class Illumination:
    """For a scan of this `shape` (z, y, x). A frame is multiplied by its gain, and then shifted."""

    shape: tuple[int, ...]
    field: BiasField | None = None
    gains: np.ndarray | None = None
    shifts: np.ndarray | None = None

    def over(self, region: Sequence[Any]) -> np.ndarray | float:
        """The field times the gains, in a region (t, z, y, x)."""
        field = 1.0 if self.field is None else self.field.over(region[1:], self.shape)
        return field if self.gains is None else field * self.gains[region[0], None, None, None]

    def corrected(self, values: np.ndarray, region: Sequence[Any]) -> np.ndarray:
        """Values (C, T, Z, Y, X) in a region (t, z, y, x), as even light would have shown them."""
        if self.field is not None:
            values = divided(values, self.field.over(region[1:], self.shape), self.field.origin)
        if self.gains is not None and self.shifts is not None:
            gains, shifts = (a[region[0], None, None, None] for a in (self.gains, self.shifts))
            values = (values - shifts.astype(values.dtype)) / gains.astype(values.dtype)
        return values

    def restored(self, values: np.ndarray, region: Sequence[Any]) -> np.ndarray:
        """Values under a field alone, as they were before they were `corrected`."""
        assert self.field is not None and self.gains is None
        return divided(values, 1 / self.field.over(region[1:], self.shape), self.field.origin)


def divided(values: np.ndarray, by: np.ndarray | float, origin: np.ndarray | float) -> np.ndarray:
    by, origin = np.asarray(by, values.dtype), np.asarray(origin, values.dtype)
    return (values - origin) / by + origin


def scaled(index: np.ndarray, size: int) -> np.ndarray:
    """Pixels' centres, from -1 at one edge of the image to 1 at the other."""
    return (2 * index + 1) / size - 1

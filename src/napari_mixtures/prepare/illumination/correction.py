"""A scan's illumination, and its correction: a bias field, haze, and a gain for each frame.

A region has a slice, or an array of indices, for each axis.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.polynomial import legendre


@dataclass(frozen=True, eq=False)
class BiasField:
    """A smooth gain, of about 1 on average, whose log is a polynomial over the image.

    Attributes
    ----------
    coefficients : ndarray
        Of Legendre polynomials in z, y and x, each of which runs from -1 to 1 across the image.
    origin : float
        The gain multiplies the height above this intensity.
    log_min, log_max : float
        The polynomial is clipped to these, since it diverges away from the fitted points.
    """

    coefficients: np.ndarray
    origin: float
    log_min: float
    log_max: float

    def over(self, region: Sequence[Any], shape: Sequence[int]) -> np.ndarray:
        """The field (Z, Y, X) in a region of an image of that shape, both along z, y and x."""
        field = _polynomial(self.coefficients, region, shape)
        return np.exp(np.clip(field, self.log_min, self.log_max, out=field), out=field)

    def over_patches(
        self, corners: np.ndarray, sides: Sequence[int], shape: Sequence[int]
    ) -> np.ndarray:
        """The field (T, Z, Y, X) in patches with these `corners` (T, 3) and `sides`.

        Its rounding depends on the patches, so it serves a fit and not a tile.
        """
        z, y, x = (
            legendre.legvander(unit_coordinates(first[:, None] + np.arange(side), size), terms - 1)
            for first, side, size, terms in zip(
                corners.T, sides, shape, self.coefficients.shape, strict=True
            )
        )
        rows = np.einsum("ijk,tzi,tyj->tzyk", self.coefficients, z, y, optimize=True)
        field = rows.astype(np.float32) @ x.swapaxes(1, 2)[:, None].astype(np.float32)
        return np.exp(np.clip(field, self.log_min, self.log_max, out=field), out=field)

    def at(self, points: np.ndarray) -> np.ndarray:
        """The field (N,) at points (3, N) in `unit_coordinates`."""
        z, y, x = points
        return np.exp(
            np.clip(legendre.legval3d(z, y, x, self.coefficients), self.log_min, self.log_max)
        )


@dataclass(frozen=True, eq=False)
class Haze:
    """A smooth offset in each channel, which is a polynomial over the plane.

    Attributes
    ----------
    coefficients : ndarray of shape (C, D, D)
        Of Legendre polynomials in y and x, each of which runs from -1 to 1 across the image.
    limits : ndarray of shape (C, 2)
        Each polynomial is clipped to these, since it diverges away from the fitted points.
    """

    coefficients: np.ndarray
    limits: np.ndarray

    def scaled(self, factors: np.ndarray) -> "Haze":
        """A copy with each channel's offset multiplied by its factor (C,), which is at least 0."""
        return Haze(self.coefficients * factors[:, None, None], self.limits * factors[:, None])

    def over(self, region: Sequence[Any], shape: Sequence[int]) -> np.ndarray:
        """The offsets (C, 1, Y, X) in a region of an image of that shape, both along y and x."""
        planes = [_polynomial(c[None], ([0], *region), (1, *shape)) for c in self.coefficients]
        return np.clip(planes, *self.limits.T.astype(np.float32)[..., None, None, None])


@dataclass(frozen=True, eq=False)
class Illumination:
    """How a scan differs from an evenly lit one.

    Attributes
    ----------
    shape : tuple of int
        The scan's lengths along z, y and x.
    field : BiasField, optional
        Shared by all frames and channels.
    gains, shifts : ndarray of shape (C, T) or (1, T), optional
        Each channel of each frame is its gain times the reference intensities, plus its shift.
    haze : Haze, optional
        Shared by all frames and slices. It is subtracted before the gains are undone.
    """

    shape: tuple[int, ...]
    field: BiasField | None = None
    gains: np.ndarray | None = None
    shifts: np.ndarray | None = None
    haze: Haze | None = None

    def over(self, region: Sequence[Any]) -> np.ndarray | float:
        """The field times the channels' mean gain, in a region (t, z, y, x)."""
        field = 1.0 if self.field is None else self.field.over(region[1:], self.shape)
        if self.gains is None:
            return field
        return field * self.gains[:, region[0], None, None, None].mean(axis=0)

    def corrected(self, values: np.ndarray, region: Sequence[Any]) -> np.ndarray:
        """Remove the illumination from values (C, T, Z, Y, X) in a region (t, z, y, x)."""
        if self.field is not None:
            values = _divide_about(
                values, self.field.over(region[1:], self.shape), self.field.origin
            )
        if self.haze is not None:
            values = values - self.haze.over(region[2:], self.shape[1:])[:, None]
        if self.gains is not None and self.shifts is not None:
            gains, shifts = (a[:, region[0], None, None, None] for a in (self.gains, self.shifts))
            values = (values - shifts.astype(values.dtype)) / gains.astype(values.dtype)
        return values

    def restored(self, values: np.ndarray, region: Sequence[Any]) -> np.ndarray:
        """The inverse of `corrected`, for an illumination that has a field and no gains."""
        assert self.field is not None and self.gains is None
        return _divide_about(values, 1 / self.field.over(region[1:], self.shape), self.field.origin)


def _polynomial(
    coefficients: np.ndarray, region: Sequence[Any], shape: Sequence[int]
) -> np.ndarray:
    """A Legendre series (Z, Y, X) in a region of an image of that shape, all along z, y and x."""
    z, y, x = (
        unit_coordinates(np.r_[part], size) for part, size in zip(region, shape, strict=True)
    )
    rows = legendre.legval(y, legendre.legval(z, coefficients)).astype(np.float32)
    columns = legendre.legvander(x, len(rows) - 1).T.astype(np.float32)
    total = np.zeros((len(z), len(y), len(x)), np.float32)
    for row, column in zip(rows, columns, strict=True):
        total += row[..., None] * column
    return total


def _divide_about(
    values: np.ndarray, divisor: np.ndarray | float, origin: np.ndarray | float
) -> np.ndarray:
    """Divide the values' heights above an origin, keeping their dtype."""
    divisor, origin = np.asarray(divisor, values.dtype), np.asarray(origin, values.dtype)
    return (values - origin) / divisor + origin


def unit_coordinates(index: np.ndarray, size: int) -> np.ndarray:
    """Map pixel indices along an axis of this `size` so that its two edges are -1 and 1."""
    return (2 * index + 1) / size - 1

"""Where a layer lies in napari's world: reading its transforms as one matrix, and setting them."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from napari.layers import Image, Layer

PIXEL = "pixel"
"""napari's unit for an axis that has none."""


class Pose(NamedTuple):
    """The homogeneous `matrix` from a layer's indices to the world, whose axes have `units`."""

    matrix: np.ndarray
    units: tuple[Any, ...]

    @classmethod
    def of(cls, layer: Layer) -> Self:
        count = layer.ndim
        corner, *ends = (np.array(layer.data_to_world(at)) for at in np.eye(count + 1, count, -1))
        return cls(from_parts((np.array(ends) - corner).T, corner), tuple(layer.units))

    @property
    def steps(self) -> np.ndarray:
        """The length of one step along each of the layer's dimensions."""
        return np.linalg.norm(self.matrix[:-1, :-1], axis=0)

    def same_as(self, other: "Pose") -> bool:
        if list(map(str, self.units)) != list(map(str, other.units)):
            return False
        return np.allclose(self.matrix, other.matrix, rtol=1e-6, atol=1e-6 * self.steps.min())

    def converted(self, units: Sequence[Any]) -> "Pose":
        """The pose in other units. As in napari, last axes pair up, and unlike units stay."""
        matrix, new_units = self.matrix.copy(), list(self.units)
        for axis in range(-min(len(new_units), len(units)), 0):
            if new_units[axis].is_compatible_with(units[axis]):
                factor = (1 * new_units[axis]).to(units[axis])
                matrix[axis - 1] *= factor.magnitude
                new_units[axis] = factor.units
        return Pose(matrix, tuple(new_units))

    def keywords(self) -> dict[str, Any]:
        """The layer keywords for this pose. `affine` is used only for rotation, shear or flips."""
        steps, count = self.steps, len(self.units)
        rotation, corner = self.matrix[:-1, :-1] / steps, self.matrix[:-1, -1]
        plain = np.allclose(rotation, np.eye(count), rtol=0, atol=1e-12)
        return {
            "rotate": np.eye(count),
            "shear": np.zeros(count * (count - 1) // 2),
            "scale": np.array([float(f"{step:.12g}") for step in steps]),
            "translate": corner * plain,
            "affine": np.eye(count + 1) if plain else from_parts(rotation, corner),
            "units": self.units,
        }


def units_named(names: Sequence[Any]) -> tuple[Any, ...]:
    """The pint units that napari makes of these names."""
    return Image(np.zeros((1,) * len(names)), rgb=False, visible=False, units=names).units


def from_parts(linear: np.ndarray, offset: Sequence[float] | np.ndarray) -> np.ndarray:
    """The homogeneous matrix (n + 1, n + 1) of a `linear` map (n, n) and an `offset` (n,)."""
    matrix = np.eye(len(offset) + 1)
    matrix[:-1, :-1], matrix[:-1, -1] = linear, offset
    return matrix


def along(matrix: np.ndarray, dims: Sequence[int], count: int | None = None) -> np.ndarray:
    """The part of a homogeneous matrix for some dimensions, filled up to `count` of them."""
    part = np.eye((count or len(dims)) + 1)
    kept = [*range(len(dims)), -1]
    part[np.ix_(kept, kept)] = matrix[np.ix_([*dims, -1], [*dims, -1])]
    return part


def grid_shape(layer: Layer) -> tuple[int, ...]:
    """The shape of a layer's finest level, without the colour axis of RGB."""
    return tuple(int(size) for size in layer.data.shape[: layer.ndim])


def is_rgb(layer: Layer) -> bool:
    return bool(getattr(layer, "rgb", False))


def placement(layer: Layer) -> dict[str, Any]:
    """The keywords that put a new layer exactly on this one."""
    names = ("scale", "translate", "rotate", "shear")
    return {name: np.array(getattr(layer, name)) for name in names} | {
        "affine": np.array(layer.affine.affine_matrix),
        "units": tuple(layer.units),
        "axis_labels": tuple(layer.axis_labels),
    }


def move(layer: Layer, keywords: dict[str, Any]) -> None:
    """Set those of a placement's keywords that differ, since each redraws the layer."""
    before = placement(layer)
    for key, wanted in keywords.items():
        now = before[key]
        if not (np.array_equal(now, wanted) if isinstance(now, np.ndarray) else now == wanted):
            setattr(layer, key, wanted)


def in_words(layer: Layer) -> str:
    """A layer's shape and transform as text, for an error message."""
    pose = Pose.of(layer)
    linear = pose.matrix[:-1, :-1]
    plain = np.allclose(linear, np.diag(np.diag(linear)))
    rounded = np.vectorize(lambda value: float(f"{value:.6g}") + 0)
    transform = f"scale {rounded(np.diag(linear)).tolist()}"
    transform = transform if plain else f"matrix {rounded(linear.round(12)).tolist()}"
    units = ", ".join(dict.fromkeys(f"{unit:~P}" for unit in pose.units))
    offset = rounded(pose.matrix[:-1, -1]).tolist()
    in_units = "" if units == PIXEL else f", in {units}"
    return f"shape {grid_shape(layer)}, {transform}, offset {offset}{in_units}"

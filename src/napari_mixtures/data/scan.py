"""An array together with its axes and geometry."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

import dask.array as da
import numpy as np

Array: TypeAlias = Any
"""A NumPy array, or a dask array where the data is lazy."""

AXES = "tczyx"
SPATIAL = "zyx"


@dataclass(frozen=True, eq=False)
class Scan:
    """An image and what is known of its geometry.

    `data` is a NumPy array or a lazy dask array; a zarr array is wrapped in the latter. `axes`
    has one letter an axis, from `tczyx`, and is inferred if empty. `spacing` (in `unit`) and
    `origin` run along the spatial axes, in the order in which `axes` has them; they default to 1
    and 0. `affine` is a file's own map from spatial indices to world coordinates, kept to be
    written back. `frame_interval` is in seconds. Pixels that equal `nodata` are left out.
    `levels` are coarser copies of `data`, finest first.
    """

    data: Array
    axes: str = ""
    spacing: tuple[float, ...] = ()
    unit: str | None = None
    origin: tuple[float, ...] = ()
    affine: np.ndarray | None = field(default=None, repr=False)
    frame_interval: float | None = None
    channel_names: tuple[str, ...] = ()
    nodata: float | None = None
    levels: tuple[Array, ...] = field(default=(), repr=False)
    name: str = ""

    def __post_init__(self) -> None:
        data = as_array(self.data)
        axes = _checked_axes(self.axes or infer_axes(data.shape), data.shape)
        spatial = "".join(axis for axis in axes if axis in SPATIAL)
        spacing = _per_axis("spacing", self.spacing, spatial, default=1.0)
        if min(spacing) <= 0:
            raise ValueError(f"spacing={spacing} must be positive: it is the size of a pixel.")
        checked = {
            "data": data,
            "axes": axes,
            "spacing": spacing,
            "origin": _per_axis("origin", self.origin, spatial, default=0.0),
            "levels": tuple(as_array(level) for level in self.levels),
        }
        for name, value in checked.items():
            object.__setattr__(self, name, value)

    @property
    def lazy(self) -> bool:
        return isinstance(self.data, da.Array)

    @property
    def spatial_axes(self) -> str:
        """The axes that `spacing` and `origin` run along."""
        return "".join(axis for axis in self.axes if axis in SPATIAL)

    @property
    def label_axes(self) -> str:
        """The axes of anything that has one value a pixel: labels, masks, strokes."""
        return self.axes.replace("c", "")

    @property
    def label_shape(self) -> tuple[int, ...]:
        return tuple(self.size(axis) for axis in self.label_axes)

    def size(self, axis: str) -> int:
        """The length of an axis, which is 1 if the scan does not have it."""
        return int(self.data.shape[self.axes.index(axis)]) if axis in self.axes else 1

    def step(self, axis: str) -> float:
        """The spacing along a spatial axis, which is 1 if the scan does not have it."""
        return dict(zip(self.spatial_axes, self.spacing, strict=True)).get(axis, 1.0)


def as_scan(image: Any, axes: str | None = None, spacing: Sequence[float] | None = None) -> Scan:
    """Any accepted image as a `Scan`; `axes` and `spacing` override a scan's own."""
    if not isinstance(image, Scan):
        image = Scan(image, axes or "")
    elif axes and str(axes).lower() != image.axes:
        renamed = Scan(image.data, axes)
        # Geometry stays with the array's dimensions, whatever they are now called.
        old = [o for o, new in zip(image.axes, renamed.axes, strict=True) if new in SPATIAL]
        origins = dict(zip(image.spatial_axes, image.origin, strict=True))
        image = replace(
            image,
            axes=axes,
            spacing=tuple(image.step(axis) for axis in old),
            origin=tuple(origins.get(axis, 0.0) for axis in old),
            affine=image.affine if "".join(old) == image.spatial_axes else None,
            channel_names=image.channel_names if axes.find("c") == image.axes.find("c") else (),
        )
    return image if spacing is None else replace(image, spacing=tuple(np.atleast_1d(spacing)))


def as_array(data: Any) -> Array:
    """NumPy for what is in memory, dask for what is stored in chunks."""
    if isinstance(data, str | os.PathLike):
        raise ValueError(f"{str(data)!r} is a path and no array. Open it first, with read.")
    if isinstance(data, da.Array):
        if np.isnan(data.shape).any():
            raise ValueError("The dask array's shape is unknown: call compute_chunk_sizes() on it.")
        return data
    if getattr(data, "chunks", None) is not None:
        return da.from_array(data, chunks=data.chunks, name=False)
    if isinstance(data, np.ma.MaskedArray) and np.ma.is_masked(data):
        return np.ma.filled(data.astype(np.result_type(data.dtype, np.float32)), np.nan)
    return np.asarray(data)


def infer_axes(shape: Sequence[int]) -> str:
    """The axes of a picture, a colour picture or a volume, after any leading axes of length 1."""
    extra = max(len(shape) - 3, 0)
    if len(shape) == 2:
        return "yx"
    if len(shape) >= 3 and all(size == 1 for size in shape[:extra]):
        last = "yxc" if shape[-1] in (3, 4) else "zyx"
        spare = "".join(axis for axis in AXES if axis not in last)
        if extra <= len(spare):
            return spare[:extra] + last
    if len(shape) < 2:
        raise ValueError(
            f"An image needs two or more axes, but this has shape {tuple(shape)}. "
            "Use Mixture to fit plain samples."
        )
    raise ValueError(
        f"Cannot tell the axes of an image of shape {tuple(shape)}. "
        f"Name them with one letter each from {AXES!r}, such as axes='tzyx'."
    )


def arrange(array: Array, axes: str, wanted: str) -> Array:
    """A view with the `wanted` axes: missing ones are added, and others must have length 1."""
    kept = "".join(axis for axis in axes if axis in wanted)
    if kept != axes:
        array = array[tuple(slice(None) if axis in wanted else 0 for axis in axes)]
    order = [kept.index(axis) for axis in wanted if axis in kept]
    if order != sorted(order):
        array = array.transpose(order)
    if len(kept) < len(wanted):
        array = array[tuple(slice(None) if axis in kept else None for axis in wanted)]
    return array


def _checked_axes(axes: str, shape: Sequence[int]) -> str:
    if not isinstance(axes, str):
        raise ValueError(f"{axes=} must be a string of letters from {AXES!r}, such as 'zyx'.")
    axes = axes.lower()
    if len(set(axes)) != len(axes) or not set(axes) <= set(AXES):
        raise ValueError(f"axes={axes!r} must be different letters from {AXES!r}.")
    if len(axes) != len(shape):
        raise ValueError(
            f"axes={axes!r} names {len(axes)} axes, but the image has shape {tuple(shape)}. "
            "Give one letter an axis."
        )
    if not set(axes) & set(SPATIAL):
        raise ValueError(f"axes={axes!r} has no spatial axis. Include z, y or x.")
    return axes


def _per_axis(name: str, values: Sequence[float], axes: str, default: float) -> tuple[float, ...]:
    given = tuple(float(value) for value in values) or (default,) * len(axes)
    if len(given) != len(axes) or not np.isfinite(given).all():
        raise ValueError(f"{name}={given} must be one finite number for each of the axes {axes!r}.")
    return given

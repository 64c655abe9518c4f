"""Labels together with their geometry: what every measurement starts from."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from math import prod
from typing import Any, Self

import dask.array as da
import numpy as np

from ..data import checks
from ..data.grid import align_as_stored, align_to_image
from ..data.progress import Progress
from ..data.result import Result
from ..data.scan import GUESSED_AXES, Scan, Spacing, arrange, as_array, as_scan
from ..engine.tiles import GRID, Chunks, NamedArray, Region, Tile, map_regions
from ..prepare.source import TILE_DEPTH, TILE_PIXELS, TILE_SIDE
from .sizes import measurable

LARGEST_FLOAT_ID = 2**53
"""Beyond this, floating-point numbers skip whole numbers."""
HALO = (0, 1, 1, 1)
"""A halo of one pixel along z, y and x, and none along t."""


@dataclass(frozen=True, eq=False)
class LabelImage:
    """A label image, aligned with its geometry and optionally with an intensity image.

    Attributes
    ----------
    labels : NamedArray
        On the pixel grid of `scan`, with all of its axes but `c`.
    scan : Scan
        The geometry. Its data is the intensity image if `has_image`, and otherwise the labels.
    stored : Scan
        The same before the call's `axes`, `spacing` and `unit` were applied.
    has_image : bool
    names : mapping of int to str
        The names of the classes, by ID. It is empty for plain labels.
    """

    labels: NamedArray
    scan: Scan
    stored: Scan
    has_image: bool
    names: Mapping[int, str]

    @classmethod
    def of(
        cls,
        labels: Any,
        image: Any = None,
        names: Mapping[int, str] | None = None,
        axes: str | None = None,
        spacing: Spacing | None = None,
        unit: str | None = None,
    ) -> Self:
        """From a result, a `Scan` of labels or an array, with or without an image."""
        known = {}
        if isinstance(labels, Result):
            known = {tissue.id: tissue.name for tissue in labels.classes}
            scan, values = labels.scan, labels.in_bulk().maps["labels"]
            labels, image = (values, scan) if image is None else (scan.with_labels(values), image)
        stored = (
            image if isinstance(image, Scan) else _image_scan(_as_labels(labels, axes), image, axes)
        )
        if 0 in stored.data.shape:
            raise ValueError(f"There is nothing to measure in shape {stored.data.shape}.")
        scan = as_scan(stored, axes, spacing, unit)
        aligned = _align(labels, stored, scan, "labels")
        checks.real_values("image", scan.data.dtype)
        given = {checks.whole_number("ID", key, 1): str(v) for key, v in (names or {}).items()}
        return cls(aligned, measurable(scan), stored, image is not None, known | given)

    def other(self, labels: Any, name: str) -> NamedArray:
        """Align another label image or map with these labels. Errors call it `name`."""
        if isinstance(labels, Result):
            labels = labels.scan.with_labels(labels.in_bulk().maps["labels"])
        return _align(labels, self.stored, self.scan, name)

    @property
    def images(self) -> list[NamedArray]:
        return [NamedArray(self.scan.data, self.scan.axes)] if self.has_image else []

    def name(self, class_id: int) -> str:
        return self.names.get(class_id, f"Class {class_id}")

    @property
    def shape(self) -> tuple[int, ...]:
        """The lengths along t, z, y and x."""
        return tuple(self.scan.size(axis) for axis in GRID)

    @property
    def tiles(self) -> Chunks:
        """Tile lengths along t, z, y and x. They ignore chunks, so that sums do too."""
        planes = max(TILE_PIXELS // prod(min(size, TILE_SIDE) for size in self.shape[2:]), 1)
        depth = min(self.shape[1], max(planes, TILE_DEPTH))
        steps = (max(planes // depth, 1), depth, TILE_SIDE, TILE_SIDE)
        return da.core.normalize_chunks(steps, self.shape)

    def regions(self) -> list[Region]:
        return da.core.slices_from_chunks(self.tiles)

    def with_neighbours(
        self,
        function: Callable[..., Any],
        inputs: Sequence[NamedArray],
        regions: Sequence[Region],
        progress: Progress,
    ) -> list[Any]:
        """Return `function(tile, *arrays)` for each region, read with a halo of one pixel."""
        run = partial(_on_tile, function, [sizes[0] for sizes in self.tiles])
        grown = [
            tuple(
                slice(max(part.start - halo, 0), min(part.stop + halo, size))
                for part, halo, size in zip(region, HALO, self.shape, strict=True)
            )
            for region in regions
        ]
        return map_regions(run, inputs, grown, progress)


def class_ids(labels: np.ndarray) -> np.ndarray:
    """Convert labels to unsigned integers. Rounding errors from a file's scaling are allowed."""
    if labels.dtype.kind == "u":
        return labels
    ids, wrong = labels, labels < 0
    if labels.dtype.kind == "f":
        ids = np.rint(labels)
        wrong = (ids < 0) | (ids > np.float64(LARGEST_FLOAT_ID))
        wrong |= np.abs(ids - labels) > checks.LABEL_ROUNDING
    if wrong.any():
        raise ValueError(
            f"The labels hold {labels[wrong][0]}. They must be whole numbers, with 0 for no class."
        )
    return ids.astype(np.min_scalar_type(int(ids.max())))


def _align(labels: Any, stored: Scan, scan: Scan, name: str) -> NamedArray:
    """Align labels with a scan, and repeat those of a single frame for every frame."""
    array, axes = align_to_image(align_as_stored(labels, stored, scan, name), scan, name)
    if axes != scan.label_axes:
        array = np.broadcast_to(arrange(array, axes, scan.label_axes), scan.label_shape)
    return NamedArray(array, scan.label_axes)


def _as_labels(labels: Any, axes: str | None) -> Scan:
    """Labels as a scan, without a channel axis of length 1."""
    if not isinstance(labels, Scan):
        array = as_array(labels)
        named = (axes or GRID[-array.ndim :]).lower().replace("c", "")
        return Scan(array, named, metadata={GUESSED_AXES: not axes})
    if labels.size("c") > 1:
        # `align_to_image` refuses them, unless the call's axes say that they are no channels.
        return labels
    return labels.with_labels(arrange(labels.data, labels.axes, labels.label_axes))


def _image_scan(labels: Scan, image: Any, axes: str | None) -> Scan:
    """Give a plain image array the labels' geometry. Without an image, return the labels."""
    if image is None:
        return labels
    data = as_array(image)
    if data.ndim == labels.data.ndim:
        image_axes = labels.axes
    elif axes and "c" in axes.lower():
        image_axes = axes
    elif data.shape[:-1] == labels.data.shape:
        image_axes = labels.axes + "c"
    elif data.shape[1:] == labels.data.shape:
        image_axes = "c" + labels.axes
    else:
        raise ValueError(
            f"The labels have shape {labels.data.shape}, but the image has shape {data.shape}. "
            "Make them on the same grid, or name the image's axes, such as axes='zcyx'."
        )
    return replace(labels, data=data, axes=image_axes)


def _on_tile(function: Callable, steps: list[int], region: Region, *pieces: np.ndarray) -> Any:
    keep = tuple(
        slice(start := halo * (part.start > 0), min(start + step, part.stop - part.start))
        for part, halo, step in zip(region, HALO, steps, strict=True)
    )
    return function(Tile(region, keep), *pieces)

"""Labels together with their geometry: what every measurement starts from."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from math import prod
from typing import Any, Self

import dask.array as da
import numpy as np

from ..data import checks
from ..data.progress import Progress
from ..data.scan import Scan, Spacing, as_array, as_scan
from ..engine.tiles import GRID, Chunks, Named, Region, Tile, over_regions
from ..prepare.source import TILE_DEPTH, TILE_PIXELS, TILE_SIDE
from ..segmentation.result import Segmentation

EXTENTS = {1: "length", 2: "area", 3: "volume"}
RIM = (0, 1, 1, 1)
"""Pixels have neighbours in space, but not in time."""


@dataclass(frozen=True, eq=False)
class Labelled:
    """`scan` gives the geometry, and is the image under the labels if `has_image`."""

    labels: Named
    scan: Scan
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
        """From a `Segmentation`, a `Scan` of labels or an array, with or without an image."""
        known = {}
        if isinstance(labels, Segmentation):
            known = {one.id: one.name for one in labels.model.classes}
            image = labels.scan if image is None else image
            labels = labels_scan(labels.in_bulk().labels, labels.scan)
        if not isinstance(labels, Scan):
            array = as_array(labels)
            named = axes or (image.axes if isinstance(image, Scan) else GRID[-array.ndim :])
            labels = Scan(array, named.lower().replace("c", ""))
        checks.real_values("label image", labels.data.dtype)
        if 0 in labels.data.shape or labels.size("c") > 1:
            raise ValueError(
                f"The labels have shape {labels.data.shape} ({labels.axes}). "
                "They need one value for each pixel of an image."
            )
        if "c" in labels.axes:
            labels = labels_scan(labels.data.squeeze(labels.axes.index("c")), labels)
        scan = as_scan(labels if image is None else _under(labels, image, axes), axes, spacing)
        if scan.label_shape != labels.data.shape:
            raise ValueError(
                f"The labels have shape {labels.data.shape}, but the image's pixels have shape "
                f"{scan.label_shape} ({scan.label_axes}). Make them on the same grid."
            )
        checks.real_values("image", scan.data.dtype)
        given = {checks.whole_number("ID", key, 1): str(v) for key, v in (names or {}).items()}
        scan = replace(scan, unit=unit or scan.unit)
        return cls(Named(labels.data, scan.label_axes), scan, image is not None, known | given)

    @property
    def images(self) -> list[Named]:
        return [Named(self.scan.data, self.scan.axes)] if self.has_image else []

    @property
    def extent_axes(self) -> str:
        """The axes that a size runs along. A volume of one slice is a picture."""
        axes = self.scan.spatial_axes
        return axes.replace("z", "") if self.scan.size("z") == 1 and len(axes) == 3 else axes

    def name(self, class_id: int) -> str:
        return self.names.get(class_id, f"Class {class_id}")

    def extent(self, axes: str) -> tuple[str, float]:
        """The heading for a size along these axes, and one pixel's size."""
        size = prod(self.scan.step(axis) for axis in axes)
        return heading(EXTENTS[len(axes)], self.scan.unit, len(axes)), size

    @property
    def shape(self) -> tuple[int, ...]:
        """The lengths along t, z, y and x."""
        return tuple(self.scan.size(axis) for axis in GRID)

    @property
    def tiles(self) -> Chunks:
        """They depend on the shape alone, so that sums are the same for any chunking."""
        planes = max(TILE_PIXELS // prod(min(size, TILE_SIDE) for size in self.shape[2:]), 1)
        depth = min(self.shape[1], max(planes, TILE_DEPTH))
        steps = (max(planes // depth, 1), depth, TILE_SIDE, TILE_SIDE)
        return da.core.normalize_chunks(steps, self.shape)

    def regions(self) -> list[Region]:
        return da.core.slices_from_chunks(self.tiles)

    def with_neighbours(
        self,
        function: Callable[..., Any],
        inputs: Sequence[Named],
        regions: Sequence[Region],
        progress: Progress,
    ) -> list[Any]:
        """`function(tile, *pieces)` for some `regions`, each read with a rim of one pixel."""
        run = partial(_on_tile, function, [sizes[0] for sizes in self.tiles])
        grown = [
            tuple(
                slice(max(part.start - rim, 0), min(part.stop + rim, size))
                for part, rim, size in zip(region, RIM, self.shape, strict=True)
            )
            for region in regions
        ]
        return over_regions(run, inputs, grown, progress)


def labels_scan(labels: Any, scan: Scan) -> Scan:
    """Labels with the geometry of the scan that they lie on."""
    return replace(
        scan, data=labels, axes=scan.label_axes, channel_names=(), nodata=None, levels=()
    )


def heading(quantity: str, unit: str | None, power: int = 1) -> str:
    """A column's name with its unit, such as "area_mm2". An unknown unit is left off."""
    return f"{quantity}_{unit}{power if power > 1 else ''}" if unit else quantity


def class_ids(labels: np.ndarray) -> np.ndarray:
    """Labels as unsigned integers, which they must be in value."""
    if labels.dtype.kind == "u":
        return labels
    wrong = labels < 0
    if labels.dtype.kind == "f":
        wrong |= ~np.isfinite(labels) | (labels != np.floor(labels))
    if wrong.any():
        raise ValueError(
            f"The labels hold {labels[wrong][0]}. They must be whole numbers, with 0 for no class."
        )
    return labels.astype(np.min_scalar_type(int(labels.max())))


def _under(labels: Scan, image: Any, axes: str | None) -> Scan:
    """An image as a scan. It takes the labels' geometry if it has none of its own."""
    if isinstance(image, Scan):
        return image
    data = as_array(image)
    if data.ndim == labels.data.ndim:
        own = labels.axes
    elif axes and "c" in axes.lower():
        own = axes
    elif data.shape[:-1] == labels.data.shape:
        own = labels.axes + "c"
    elif data.shape[1:] == labels.data.shape:
        own = "c" + labels.axes
    else:
        raise ValueError(
            f"The labels have shape {labels.data.shape}, but the image has shape {data.shape}. "
            "Make them on the same grid, or name the image's axes, such as axes='zcyx'."
        )
    return replace(labels, data=data, axes=own, nodata=None, levels=())


def _on_tile(function: Callable, steps: list[int], region: Region, *pieces: np.ndarray) -> Any:
    keep = tuple(
        slice(start := rim * (part.start > 0), min(start + step, part.stop - part.start))
        for part, rim, step in zip(region, RIM, steps, strict=True)
    )
    return function(Tile(region, keep), *pieces)

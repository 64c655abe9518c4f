"""Labels together with their geometry: what every measurement starts from."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from math import prod
from typing import Any, Self

import dask.array as da
import numpy as np

from ..data import checks
from ..data.grid import carried, lay_on
from ..data.progress import Progress
from ..data.result import Result
from ..data.scan import GUESSED_AXES, Scan, Spacing, arrange, as_array, as_scan
from ..engine.tiles import GRID, Chunks, Named, Region, Tile, over_regions
from ..prepare.source import TILE_DEPTH, TILE_PIXELS, TILE_SIDE
from .sizes import measurable

LARGEST_FLOAT_ID = 2**53
"""Beyond this, floating-point numbers skip whole numbers."""
RIM = (0, 1, 1, 1)
"""Pixels have neighbours in space, but not in time."""


@dataclass(frozen=True, eq=False)
class Labelled:
    """`scan` gives the geometry, and is the image under the labels if `has_image`.

    `stored` is the same before the call's `axes`, `spacing` and `unit` were applied.
    """

    labels: Named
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
            known = {one.id: one.name for one in labels.classes}
            own, values = labels.scan, labels.in_bulk().maps["labels"]
            labels, image = (values, own) if image is None else (own.with_labels(values), image)
        stored = image if isinstance(image, Scan) else _under(_as_labels(labels, axes), image, axes)
        if 0 in stored.data.shape:
            raise ValueError(f"There is nothing to measure in shape {stored.data.shape}.")
        scan = as_scan(stored, axes, spacing, unit)
        laid = _on_every_frame(labels, stored, scan, "labels")
        checks.real_values("image", scan.data.dtype)
        given = {checks.whole_number("ID", key, 1): str(v) for key, v in (names or {}).items()}
        return cls(laid, measurable(scan), stored, image is not None, known | given)

    def other(self, labels: Any, name: str) -> Named:
        """More labels, laid on the same pixels. `name` is what an error calls them."""
        if isinstance(labels, Result):
            labels = labels.scan.with_labels(labels.in_bulk().maps["labels"])
        return _on_every_frame(labels, self.stored, self.scan, name)

    @property
    def images(self) -> list[Named]:
        return [Named(self.scan.data, self.scan.axes)] if self.has_image else []

    def name(self, class_id: int) -> str:
        return self.names.get(class_id, f"Class {class_id}")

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


def class_ids(labels: np.ndarray) -> np.ndarray:
    """Labels as unsigned integers, which they must be but for the rounding of a file's scaling."""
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


def _on_every_frame(labels: Any, stored: Scan, scan: Scan, name: str) -> Named:
    array, axes = lay_on(carried(labels, stored, scan, name), scan, name)
    if axes != scan.label_axes:
        array = np.broadcast_to(arrange(array, axes, scan.label_axes), scan.label_shape)
    return Named(array, scan.label_axes)


def _as_labels(labels: Any, axes: str | None) -> Scan:
    """Labels as a scan, without a channel axis of length 1."""
    if not isinstance(labels, Scan):
        array = as_array(labels)
        named = (axes or GRID[-array.ndim :]).lower().replace("c", "")
        return Scan(array, named, metadata={GUESSED_AXES: not axes})
    if labels.size("c") > 1:
        return labels  # `lay_on` refuses them, unless the call's axes say that they are no channels
    return labels.with_labels(arrange(labels.data, labels.axes, labels.label_axes))


def _under(labels: Scan, image: Any, axes: str | None) -> Scan:
    """A plain array, or else the labels themselves, with the labels' geometry."""
    if image is None:
        return labels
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
    return replace(labels, data=data, axes=own)


def _on_tile(function: Callable, steps: list[int], region: Region, *pieces: np.ndarray) -> Any:
    keep = tuple(
        slice(start := rim * (part.start > 0), min(start + step, part.stop - part.start))
        for part, rim, step in zip(region, RIM, steps, strict=True)
    )
    return function(Tile(region, keep), *pieces)

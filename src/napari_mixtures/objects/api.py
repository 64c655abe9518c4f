"""`find_objects`: classes as separate, numbered objects."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import reduce
from math import ceil, prod
from operator import add
from typing import Any, Literal

import dask.array as da
import numpy as np

from ..data.decision import Decision
from ..data.progress import Progress, part
from ..data.result import Result
from ..data.scan import Scan, Spacing, arrange
from ..engine.running import compute
from ..engine.tiles import Chunks, Named
from ..measurement.labelled import Labelled
from ..measurement.sizes import extent, extent_axes
from .calibration import calibrate_splitter, sample_windows
from .components import ConnectedComponents, TiledMask
from .filters import Limits, at_least
from .masks import Choice, fill_mask_holes, is_object
from .options import ObjectOptions
from .points import PointCorrections
from .properties import object_table
from .result import Objects, sequential_ids
from .splitting import Splitter
from .usual import SPECK, usual_size

TILE_2D = (1, 1024, 1024)
"""Pixels along z, y and x. With its halo, a tile takes a few hundred megabytes at most to split."""
TILE_3D = (96, 192, 192)
"""The same for a volume."""
HALO_RADII = 3
"""The halo in typical radii. It holds an object on the tile's edge, and its neighbour's centre."""
HALO_RANGE_2D = (64, 512)
"""The least and greatest halo, in pixels of the finest axis."""
HALO_RANGE_3D = (8, 64)
"""The same for a volume."""
SMALL_SCAN = 2**23
"""A lazy scan with at most this many values is loaded, so that it is computed only once."""


def find_objects(
    labels: Any,
    class_id: int | Sequence[int] | None = None,
    image: Any = None,
    *,
    split: bool = ObjectOptions.split,
    size: float | None = None,
    split_at: Any = None,
    merge_at: Any = None,
    fill_holes: bool = ObjectOptions.fill_holes,
    min_size: float | Literal["auto"] = ObjectOptions.min_size,
    limits: Limits | None = None,
    clear_border: bool = ObjectOptions.clear_border,
    shapes: bool = ObjectOptions.shapes,
    names: Mapping[int, str] | None = None,
    posteriors: Mapping[int, Any] | None = None,
    axes: str | None = None,
    spacing: Spacing | None = None,
    unit: str | None = None,
    progress: Progress | None = None,
) -> Objects:
    """Find, split and measure the objects of one class, or of several together.

    Pixels that share a face are connected, and frames are never joined. docs/objects.md has the
    method of splitting, and the table's columns.

    Parameters
    ----------
    labels, image, names, axes, spacing, unit, progress
        As in `measure`. Lazy labels give lazy ones. A segmentation is split by its own image,
        even if another is measured.
    class_id : int or sequence of int, optional
        By default, every class but the background.
    split : bool, default True
        Part touching objects, by their necks and the dips in brightness and posterior.
    size : float, optional
        One object's typical area or volume, as the table gives it. By default it is estimated.
    split_at : (N, D) array, optional
        Indices along the labels' axes. An object that holds several is cut in one for each.
    merge_at : (N, D) array, optional
        Each point takes out the nearest cut of the object that it is on.
    fill_holes : bool, default True
        Make whatever an object encloses a part of it.
    min_size : float or "auto", default "auto"
        The least area or volume to keep. "auto" is 15% of the typical size.
    limits, clear_border
        As in `Objects.filtered`.
    shapes : bool, default True
        Whether to measure perimeter, solidity and the like, which takes most of the time.
    posteriors : mapping of int to array, optional
        Each class's probability, for plain labels. A segmentation has its own.

    Returns
    -------
    Objects
        Its labels lie on the image's pixels. A centre along an axis whose step is not known is in
        pixels, as "centre_z_pixels".

    References
    ----------
    The shape columns are those of `skimage.measure.regionprops`.

    Examples
    --------
    >>> y, x = np.mgrid[:30, :50]
    >>> pair = (np.hypot(y - 15, x - 16) < 10) | (np.hypot(y - 15, x - 33) < 10)
    >>> len(find_objects(pair, split=False).table), len(find_objects(pair).table)
    (1, 2)
    """
    ObjectOptions(class_id, split, size, fill_holes, min_size, limits)  # Checks them.
    result = labels.in_bulk() if isinstance(labels, Result) else None
    given = Labelled.of(result or labels, image, names, axes, spacing, unit)
    scan, points = given.scan, PointCorrections.on(given.scan, split_at, merge_at)
    if not split and len(points.split_at) + len(points.merge_at):
        raise ValueError("split_at and merge_at correct a split, so they need split=True.")
    choice = Choice.of(given, class_id)
    guides = _guide_images(given, result if image is not None else None) if split else []
    posterior = _foreground_posterior(given, choice, result, posteriors)
    labelled, guides, posterior = _load_if_small(given, guides, posterior, part(progress, 0, 0.1))

    chunks = _tiles(labelled.shape, (0, 0, 0))
    mask = choice.mask(labelled.labels, chunks)
    if fill_holes:
        mask = fill_mask_holes(mask, chunks, part(progress, 0.1, 0.2))
    title, pixel = extent(scan, extent_axes(scan))
    tiled = TiledMask([mask], chunks, function=is_object)
    if split and prod(labelled.shape[1:]) > 1:
        typed = size and size / pixel
        tiled = _split(labelled, tiled, guides, posterior, typed, points, part(progress, 0.2, 0.35))
    components = ConnectedComponents.of(tiled, part(progress, 0.35, 0.55))

    decisions = {"class_id": choice.decision}
    splitter = tiled.function if isinstance(tiled.function, Splitter) else None
    typical = size or pixel * (splitter.typical_size if splitter else usual_size(components.sizes))
    if split:
        estimate = Decision(
            typical, f"The typical {title} of the objects is {typical:.4g}.", "size"
        )
        decisions["size"] = Decision.given("size", typical) if size else estimate
    smallest = SPECK * typical if isinstance(min_size, str) else min_size
    kept = at_least(components.sizes * pixel, smallest)
    if isinstance(min_size, str):
        why = f"Left out {np.sum(~kept):,} under {SPECK:.0%} of the typical size, as specks."
        why = "None is a speck." if kept.all() else why
        decisions["min_size"] = Decision(smallest, why, "min_size")
    numbered = components.relabel(sequential_ids(kept))
    inputs = [Named(numbered, mask.axes), mask, *posterior]
    rest = part(progress, 0.55, 1)
    table, analysed = object_table(
        labelled, inputs, tiled.chunks, components.boxes[kept], shapes, rest
    )
    table["touches_border"] = components.touches_border[kept]

    if isinstance(given.labels.array, da.Array) and isinstance(numbered, np.ndarray):
        numbered = da.from_array(numbered, given.labels.array.chunks, name=False)
    settings = {"split": bool(split), "fill_holes": bool(fill_holes), "min_size": float(smallest)}
    settings |= {name: at.tolist() for name, at in vars(points).items() if len(at)}
    sources = [array for _, array in result.marks] if result else [given.labels.array]
    found = Objects(
        numbered, table, scan, analysed, {**settings, "filters": []}, decisions, sources
    )
    return found.filtered(limits, clear_border=clear_border)


def _guide_images(labelled: Labelled, result: Result | None) -> list[Named]:
    """Return the image that guides the split: the segmented one, or else the measured one."""
    if result is None:
        return labelled.images
    scan: Scan = result.scan
    planes = arrange(scan.data, scan.axes, "c" + scan.label_axes)
    laid = [labelled.other(scan.with_labels(plane), "segmented image").array for plane in planes]
    return [Named(np.stack(laid), "c" + labelled.labels.axes)]


def _foreground_posterior(
    labelled: Labelled, choice: Choice, result: Result | None, given: Mapping[int, Any] | None
) -> list[Named]:
    """The probability that a pixel is of any chosen class, if that is known."""
    if given is not None:
        if choice.invert or not isinstance(given, Mapping) or not set(choice.ids) <= set(given):
            raise ValueError("posteriors must map each ID of class_id to that class's probability.")
        maps = [given[class_id] for class_id in choice.ids]
    elif result and "posteriors" in result.maps and not choice.invert:
        posteriors = result.maps["posteriors"]
        indices = [k for k, tissue in enumerate(result.classes) if tissue.id in choice.ids]
        maps = [result.scan.with_labels(posteriors[k]) for k in indices]
    else:
        return []
    laid = [labelled.other(values, "posteriors").array for values in maps]
    return [Named(reduce(add, laid), labelled.labels.axes)] if laid else []


def _load_if_small(
    labelled: Labelled, guides: list[Named], posterior: list[Named], progress: Progress
) -> tuple[Labelled, list[Named], list[Named]]:
    """Load the labels, images and posterior into memory, if the scan is small."""
    if labelled.scan.data.size > SMALL_SCAN:
        return labelled, guides, posterior
    named = [labelled.labels, Named(labelled.scan.data, labelled.scan.axes), *guides, *posterior]
    lazy = {i: item.array for i, item in enumerate(named) if isinstance(item.array, da.Array)}
    for i, values in zip(lazy, compute(*lazy.values(), progress=progress), strict=True):
        named[i] = Named(values, named[i].axes)
    labels, image, *rest = named
    loaded = replace(labelled, labels=labels, scan=replace(labelled.scan, data=image.array))
    return loaded, rest[: len(guides)], rest[len(guides) :]


def _split(
    labelled: Labelled,
    whole: TiledMask,
    guides: list[Named],
    posterior: list[Named],
    size: float | None,
    points: PointCorrections,
    progress: Progress,
) -> TiledMask:
    """Return the mask `whole` with touching objects split. `size` is in pixels."""
    inputs = [*whole.inputs, *guides, *posterior]
    sample = sample_windows(inputs, whole.chunks, bool(guides), part(progress, 0, 0.5))
    if not sample:
        return whole
    long = np.array(labelled.shape[1:]) > 1
    steps = np.array([labelled.scan.step(axis) for axis in "zyx"])
    steps = np.where(long, steps / steps[long].min(), 1)
    splitter = replace(
        calibrate_splitter(sample, steps, size, part(progress, 0.5, 1)), points=points
    )
    if splitter.projection is None:
        inputs = [*whole.inputs, *posterior]
    reach = np.clip(HALO_RADII * splitter.radius, *(HALO_RANGE_3D if long.all() else HALO_RANGE_2D))
    halo = np.maximum(np.ceil(reach / steps), 2).astype(int).tolist()
    return TiledMask(inputs, _tiles(labelled.shape, halo), halo, splitter)


def _tiles(shape: Sequence[int], halo: Sequence[int]) -> Chunks:
    """Divide a shape (t, z, y, x) into even tiles. An axis that a halo would span stays whole."""
    most = TILE_2D if shape[1] == 1 else TILE_3D
    sides = [
        length if length <= side + 2 * reach else ceil(length / ceil(length / side))
        for length, side, reach in zip(shape[1:], most, halo, strict=True)
    ]
    return da.core.normalize_chunks((max(prod(TILE_2D) // prod(sides), 1), *sides), shape)

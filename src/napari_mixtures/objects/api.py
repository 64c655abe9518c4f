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
from .components import Components, Tiled
from .filters import Limits, at_least
from .masks import Choice, is_object, with_holes_filled
from .options import ObjectOptions
from .points import Points
from .properties import tabulated
from .result import Objects, renumbered
from .splitting import Splitter
from .usual import SPECK, calibrated, sampled, usual_size

PICTURE_TILE, VOLUME_TILE = (1, 1024, 1024), (96, 192, 192)
"""Pixels along z, y and x. With its halo, a tile takes some hundred megabytes at most to split."""
PICTURE_HALO, VOLUME_HALO = (64, 512), (8, 64)
"""In the finest pixels: the least and the most that is read around a tile to split its objects."""
REACH = 3
"""In usual radii. A tile then sees all of an object on its edge, and its neighbour's middle."""
SMALL_SCAN = 2**23
"""In values. A lazy scan with no more is computed once, where each pass would do it again."""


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
        One object's usual area or volume, as the table gives it. By default it is estimated.
    split_at : (N, D) array, optional
        Indices along the labels' axes. An object that holds several is cut in one for each.
    merge_at : (N, D) array, optional
        Each point takes out the nearest cut of the object that it is on.
    fill_holes : bool, default True
        Make whatever an object encloses a part of it.
    min_size : float or "auto", default "auto"
        The least area or volume to keep. "auto" leaves out specks, under 15% of the usual size.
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
    scan, points = given.scan, Points.on(given.scan, split_at, merge_at)
    if not split and len(points.split_at) + len(points.merge_at):
        raise ValueError("split_at and merge_at correct a split, so they need split=True.")
    choice = Choice.of(given, class_id)
    guides = _own_image(given, result if image is not None else None) if split else []
    sure = _posterior(given, choice, result, posteriors)
    grid, guides, sure = _loaded(given, guides, sure, part(progress, 0, 0.1))

    chunks = _tiles(grid.shape, (0, 0, 0))
    mask = choice.mask(grid.labels, chunks)
    if fill_holes:
        mask = with_holes_filled(mask, chunks, part(progress, 0.1, 0.2))
    title, pixel = extent(scan, extent_axes(scan))
    tiled = Tiled([mask], chunks, function=is_object)
    if split and prod(grid.shape[1:]) > 1:
        typed = size and size / pixel
        tiled = _split(grid, tiled, guides, sure, typed, points, part(progress, 0.2, 0.35))
    parts = Components.of(tiled, part(progress, 0.35, 0.55))

    decisions = {"class_id": choice.decision}
    splitter = tiled.function if isinstance(tiled.function, Splitter) else None
    usual = size or pixel * (splitter.usual if splitter else usual_size(parts.sizes))
    if split:
        estimate = Decision(usual, f"The usual {title} of the objects is {usual:.4g}.", "size")
        decisions["size"] = Decision.given("size", usual) if size else estimate
    least = SPECK * usual if isinstance(min_size, str) else min_size
    kept = at_least(parts.sizes * pixel, least)
    if isinstance(min_size, str):
        why = f"Left out {np.sum(~kept):,} under {SPECK:.0%} of the usual size, as specks."
        why = "None is a speck." if kept.all() else why
        decisions["min_size"] = Decision(least, why, "min_size")
    numbered = parts.painted(renumbered(kept))
    inputs = [Named(numbered, mask.axes), mask, *sure]
    rest = part(progress, 0.55, 1)
    table, analysed = tabulated(grid, inputs, tiled.chunks, parts.boxes[kept], shapes, rest)
    table["touches_border"] = parts.at_edge[kept]

    if isinstance(given.labels.array, da.Array) and isinstance(numbered, np.ndarray):
        numbered = da.from_array(numbered, given.labels.array.chunks, name=False)
    settings = {"split": bool(split), "fill_holes": bool(fill_holes), "min_size": float(least)}
    settings |= {name: one.tolist() for name, one in vars(points).items() if len(one)}
    sources = [one for _, one in result.marks] if result else [given.labels.array]
    found = Objects(
        numbered, table, scan, analysed, {**settings, "filters": []}, decisions, sources
    )
    return found.filtered(limits, clear_border=clear_border)


def _own_image(grid: Labelled, result: Result | None) -> list[Named]:
    """The image that the labels were made from: a result's own, or else the measured one."""
    if result is None:
        return grid.images
    own: Scan = result.scan
    planes = arrange(own.data, own.axes, "c" + own.label_axes)
    laid = [grid.other(own.with_labels(plane), "segmented image").array for plane in planes]
    return [Named(np.stack(laid), "c" + grid.labels.axes)]


def _posterior(
    grid: Labelled, choice: Choice, result: Result | None, given: Mapping[int, Any] | None
) -> list[Named]:
    """The probability that a pixel is of any chosen class, if that is known."""
    if given is not None:
        if choice.others or not isinstance(given, Mapping) or not set(choice.ids) <= set(given):
            raise ValueError("posteriors must map each ID of class_id to that class's probability.")
        maps = [given[one] for one in choice.ids]
    elif result and "posteriors" in result.maps and not choice.others:
        every = result.maps["posteriors"]
        own = (every[k] for k, one in enumerate(result.classes) if one.id in choice.ids)
        maps = [result.scan.with_labels(one) for one in own]
    else:
        return []
    laid = [grid.other(one, "posteriors").array for one in maps]
    return [Named(reduce(add, laid), grid.labels.axes)] if laid else []


def _loaded(
    grid: Labelled, guides: list[Named], sure: list[Named], progress: Progress
) -> tuple[Labelled, list[Named], list[Named]]:
    """The same in memory, if the scan is small."""
    if grid.scan.data.size > SMALL_SCAN:
        return grid, guides, sure
    named = [grid.labels, Named(grid.scan.data, grid.scan.axes), *guides, *sure]
    lazy = {i: one.array for i, one in enumerate(named) if isinstance(one.array, da.Array)}
    for i, values in zip(lazy, compute(*lazy.values(), progress=progress), strict=True):
        named[i] = Named(values, named[i].axes)
    labels, image, *rest = named
    loaded = replace(grid, labels=labels, scan=replace(grid.scan, data=image.array))
    return loaded, rest[: len(guides)], rest[len(guides) :]


def _split(
    grid: Labelled,
    whole: Tiled,
    guides: list[Named],
    sure: list[Named],
    size: float | None,
    points: Points,
    progress: Progress,
) -> Tiled:
    """The mask of `whole`, with its objects told apart. `size` is in pixels."""
    inputs = [*whole.inputs, *guides, *sure]
    sample = sampled(inputs, whole.chunks, bool(guides), part(progress, 0, 0.5))
    if not sample:
        return whole
    long = np.array(grid.shape[1:]) > 1
    steps = np.array([grid.scan.step(axis) for axis in "zyx"])
    steps = np.where(long, steps / steps[long].min(), 1)
    splitter = replace(calibrated(sample, steps, size, part(progress, 0.5, 1)), points=points)
    if splitter.light is None:
        inputs = [*whole.inputs, *sure]
    reach = np.clip(REACH * splitter.radius, *(VOLUME_HALO if long.all() else PICTURE_HALO))
    halo = np.maximum(np.ceil(reach / steps), 2).astype(int).tolist()
    return Tiled(inputs, _tiles(grid.shape, halo), halo, splitter)


def _tiles(shape: Sequence[int], halo: Sequence[int]) -> Chunks:
    """Even tiles, which depend on no chunks. An axis is whole if a tile's halo would span it."""
    most = PICTURE_TILE if shape[1] == 1 else VOLUME_TILE
    sides = [
        length if length <= side + 2 * reach else ceil(length / ceil(length / side))
        for length, side, reach in zip(shape[1:], most, halo, strict=True)
    ]
    return da.core.normalize_chunks((max(prod(PICTURE_TILE) // prod(sides), 1), *sides), shape)

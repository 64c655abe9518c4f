"""`find_objects`: classes as separate, numbered objects."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial, reduce
from math import prod
from operator import add
from typing import Any, Literal, NamedTuple, cast

import dask.array as da
import numpy as np
import pandas as pd

from ..data.decision import Decision
from ..data.progress import Progress, part, silent
from ..data.result import Result
from ..data.scan import STAINS, Array, Scan, Spacing, arrange
from ..engine.label_cache import cached
from ..engine.running import compute
from ..engine.tiles import Chunks, NamedArray
from ..measurement.labelled import LabelImage
from ..measurement.sizes import extent, extent_axes
from .borders import FOR_INSIDES, BorderGrowth
from .calibration import calibrate_splitter, sample_windows
from .components import ConnectedComponents, TiledMask
from .deferred import Deferred
from .edits.measuring import TableInputs
from .filters import Limits, at_least
from .masks import ForegroundClasses, fill_mask_holes, is_object
from .numbered import LabelRegions, are_objects, map_ids
from .options import ObjectOptions
from .parameters import FOR_STAINS, SplitParameters
from .points import PointCorrections
from .properties import object_table
from .result import Objects
from .splitting import Splitter
from .tiling import split_halo, tile_chunks
from .tracking.mending import mend_objects
from .typical_size import SPECK_SHARE, estimate_typical_size

SMALL_SCAN = 2**23
"""A lazy scan with at most this many values is loaded, so that it is computed only once. Such
a scan is also copied, so that its objects can be measured later."""


class _Found(NamedTuple):
    """N objects that are yet to be measured.

    `labels` number them from 1, `mask` is from `ForegroundClasses.mask`, `boxes` (N, 2, 4) are as
    in `ConnectedComponents`, and `chunks` are the tiles in which to read the labels. `ids` (N,)
    are those that the objects came with, if they were numbered.
    """

    labels: Array
    mask: NamedArray
    boxes: np.ndarray
    chunks: Chunks
    settings: dict[str, Any]
    decisions: dict[str, Decision]
    ids: np.ndarray | None = None


def find_objects(
    labels: Any,
    class_id: int | Sequence[int] | None = None,
    image: Any = None,
    *,
    borders: int | None = ObjectOptions.borders,
    split: bool = ObjectOptions.split,
    size: float | None = None,
    split_at: Any = None,
    merge_at: Any = None,
    mend: bool = ObjectOptions.mend,
    fill_holes: bool = ObjectOptions.fill_holes,
    min_size: float | Literal["auto"] = ObjectOptions.min_size,
    limits: Limits | None = None,
    clear_border: bool = ObjectOptions.clear_border,
    shapes: bool = ObjectOptions.shapes,
    numbered: bool | None = ObjectOptions.numbered,
    names: Mapping[int, str] | None = None,
    posteriors: Mapping[int, Any] | None = None,
    axes: str | None = None,
    spacing: Spacing | None = None,
    unit: str | None = None,
    progress: Progress | None = None,
) -> Objects:
    """Find, split and measure the objects of one class, or of several together.

    Pixels that share a face are connected, and frames are never joined. docs/objects.md lists the
    table's columns, and docs/object-methods.md describes the splitting.

    Parameters
    ----------
    labels, image, names, axes, spacing, unit, progress
        As in `measure`. Lazy labels give lazy ones. A segmentation is split by its own image,
        even if another is measured.
    class_id : int or sequence of int, optional
        By default, every class but the background.
    borders : int, optional
        A class that lies on the objects' rims, and between those that touch. The other chosen
        classes are then their insides, and each border pixel joins the nearest inside. A border
        with no inside is no object. With `split`, insides are also cut at their necks.
    split : bool, default True
        Separate touching objects, by their necks and by dips in brightness and posterior.
    size : float, optional
        One object's typical area or volume, as the table gives it. By default it is estimated.
    split_at : (N, D) array, optional
        Indices along the labels' axes. An object that holds several is cut in one for each.
    merge_at : (N, D) array, optional
        Each point takes out the nearest cut of the object that it is on.
    mend : bool, default True
        With `split`, in a time-lapse, correct the splits and merges that neighbouring frames
        contradict. docs/tracks.md describes this.
    fill_holes : bool, default True
        Fill the holes within an object. With `split`, a gap between objects stays background.
    min_size : float or "auto", default "auto"
        The least area or volume to keep. "auto" is 15% of the typical size.
    limits, clear_border
        As in `Objects.filtered`.
    shapes : bool, default True
        Whether to measure perimeter, solidity and the like, which takes most of the time.
    numbered : bool, optional
        Whether each ID in `labels` is already one object, as from Cellpose. Such objects keep their
        pixels and IDs: `split`, `size`, `fill_holes` and min_size="auto" do not apply to them. By
        default, labels with class names or a `class_id` are classes, and others are examined.
    posteriors : mapping of int to array, optional
        Each class's probability, for plain labels. A segmentation has its own.

    Returns
    -------
    Objects
        Its labels lie on the image's pixels. A centre along an axis whose step is not known is in
        pixels, as "centre_z_pixels". The table is measured when it is first read, unless there is a
        `progress` to report that work to, or the scan has over eight million values.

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
    options = ObjectOptions(
        class_id,
        split,
        size,
        fill_holes,
        min_size,
        limits,
        numbered=numbered,
        borders=borders,
        mend=mend,
    )
    result = labels.in_bulk() if isinstance(labels, Result) else None
    given = LabelImage.of(result or labels, image, names, axes, spacing, unit)
    points = PointCorrections.on(given.scan, split_at, merge_at)
    has_points = bool(len(points.split_at) or len(points.merge_at))
    if has_points and not split:
        raise ValueError("split_at and merge_at correct a split, so they need split=True.")
    if borders is not None:
        numbered = False
    elif numbered is None and (class_id is not None or given.names or result):
        numbered = class_id is None and result is not None and result.NUMBERED
    regions = numbered_regions(given, numbered, part(progress, 0, 0.05))
    loading, finding = part(progress, 0.05, 0.1), part(progress, 0.1, 0.55)

    if options.borders is not None:
        choice = ForegroundClasses.of(given, class_id, options.borders)
        whole = choice.including(options.borders)
        posterior = _foreground_posterior(given, whole, result, posteriors)
        labelled, _, posterior = _load_if_small(given, [], posterior, loading)
        found = _from_insides(labelled, choice, whole, points, options, finding)
    elif regions is None:
        choice = ForegroundClasses.of(given, class_id)
        guides = _guide_images(given, result, image is not None) if split else []
        posterior = _foreground_posterior(given, choice, result, posteriors)
        labelled, guides, posterior = _load_if_small(given, guides, posterior, loading)
        is_stained = STAINS in (result or given).scan.metadata
        parameters = FOR_STAINS if is_stained else SplitParameters()
        found = _from_classes(
            labelled, choice, guides, posterior, points, options, parameters, finding
        )
    else:
        if has_points or posteriors is not None:
            raise ValueError(
                "These labels are numbered objects, which keep their pixels. split_at, merge_at "
                "and posteriors apply to classes, so they need numbered=False."
            )
        labelled, _, posterior = _load_if_small(given, [], [], loading)
        found = _from_numbered(labelled, regions, options)

    output, known = found.labels, None
    if (ids := found.ids) is not None:
        output = map_ids(labelled.labels, found.chunks, found.boxes[:, 0, 0], ids, ids)
        if result and "table" in result.tables:
            known = result.tables["table"].rename(columns={result.ID_COLUMN: "id"})
    if isinstance(given.labels.array, da.Array) and isinstance(output, np.ndarray):
        output = da.from_array(output, given.labels.array.chunks, name=False)
    inputs = TableInputs(labelled, found.mask, posterior, shapes)
    if progress is None and labelled.scan.data.size <= SMALL_SCAN:
        found, copies = found._replace(labels=found.labels.copy()), _with_copies(inputs)
        table = analysed = settings = cast(Any, Deferred(partial(_measure, found, copies, known)))
    else:
        table, analysed, settings = _measure(found, inputs, known, part(progress, 0.55, 1)).values()
    sources = [array for _, array in result.marks] if result else [given.labels.array]
    objects = Objects(
        output, table, given.scan, analysed, settings, found.decisions, sources, inputs
    )
    return objects.filtered(limits, clear_border=clear_border)


def _measure(
    found: _Found, inputs: TableInputs, known: pd.DataFrame | None, progress: Progress = silent
) -> dict[str, Any]:
    """Return the fields of `Objects` that take a pass over the pixels.

    Numbered objects keep any "object_class" that they have in the table `known`.
    """
    labelled, settings = inputs.labelled, {**found.settings, "filters": []}
    arrays = [NamedArray(found.labels, found.mask.axes), found.mask, *inputs.posterior]
    table, analysed = object_table(
        labelled, arrays, found.chunks, found.boxes, inputs.shapes, progress
    )
    if found.ids is None:
        class_ids = sorted({*table["class_id"].tolist(), *labelled.names})
        settings["class_names"] = {str(label): labelled.name(label) for label in class_ids}
    else:
        table = table.assign(id=found.ids, class_id=1)
    if known is not None and "object_class" in known:
        table = table.merge(known.filter(["frame", "id", "object_class"]), "left")
    return {"table": table.assign(edited=False), "analysed": analysed, "settings": settings}


def _with_copies(inputs: TableInputs) -> TableInputs:
    """Copy the arrays that the caller could change before the objects are measured."""
    labelled = inputs.labelled
    labels, *posterior = (
        NamedArray(named.array.copy(), named.axes) for named in (labelled.labels, *inputs.posterior)
    )
    scan = replace(labelled.scan, data=labelled.scan.data.copy())
    return replace(
        inputs, labelled=replace(labelled, labels=labels, scan=scan), posterior=posterior
    )


def numbered_regions(
    labelled: LabelImage, numbered: bool | None, progress: Progress
) -> LabelRegions | None:
    """Return the labels' regions if they are numbered objects, and None if they are classes."""
    labels, chunks = labelled.labels, tile_chunks(labelled.shape)
    if not numbered and (numbered is not None or labels.array.dtype == bool):
        return None
    regions = LabelRegions.of(labels, chunks, part(progress, 0, 0.5))
    if numbered or are_objects(regions, labels, chunks, part(progress, 0.5, 1)):
        return regions
    return None


def _from_numbered(labelled: LabelImage, regions: LabelRegions, options: ObjectOptions) -> _Found:
    """Take each region that is large enough as an object."""
    min_size = 0.0 if isinstance(options.min_size, str) else float(options.min_size)
    _, pixel_size = extent(labelled.scan, extent_axes(labelled.scan))
    kept = at_least(regions.sizes * pixel_size, min_size)
    ids, chunks = regions.ids[kept], tile_chunks(labelled.shape)
    labels = map_ids(labelled.labels, chunks, regions.frames[kept], ids, np.arange(1, len(ids) + 1))
    choice = ForegroundClasses([0], True, False, Decision([1], "0 is the background.", "class_id"))
    evidence = "The labels are numbered objects, so they keep their pixels and IDs."
    decisions = {"numbered": Decision(True, evidence, "numbered"), "class_id": choice.decision}
    settings = {"numbered": True, "split": False, "fill_holes": False, "min_size": min_size}
    mask = choice.mask(labelled.labels, chunks)
    return _Found(labels, mask, regions.boxes[kept], chunks, settings, decisions, ids)


def _from_classes(
    labelled: LabelImage,
    choice: ForegroundClasses,
    guides: list[NamedArray],
    posterior: list[NamedArray],
    points: PointCorrections,
    options: ObjectOptions,
    parameters: SplitParameters,
    progress: Progress,
) -> _Found:
    """Fill the holes in the chosen classes, split them, and label what is large enough."""
    chunks = tile_chunks(labelled.shape)
    mask = choice.mask(labelled.labels, chunks)
    if options.fill_holes:
        mask = fill_mask_holes(mask, chunks, part(progress, 0, 0.2))
    _, pixel_size = extent(labelled.scan, extent_axes(labelled.scan))
    tiled = TiledMask([mask], chunks, function=is_object)
    if options.split and prod(labelled.shape[1:]) > 1:
        pixels = options.size and options.size / pixel_size
        tiled = _split(
            labelled,
            tiled,
            guides,
            posterior,
            pixels,
            points,
            parameters,
            part(progress, 0.2, 0.55),
        )
    return _label_objects(labelled, choice, mask, tiled, points, options, part(progress, 0.55, 1))


def _from_insides(
    labelled: LabelImage,
    insides: ForegroundClasses,
    whole: ForegroundClasses,
    points: PointCorrections,
    options: ObjectOptions,
    progress: Progress,
) -> _Found:
    """Find the objects' insides, and grow them through the rest of the `whole` foreground."""
    is_auto = isinstance(options.min_size, str)
    sieve = replace(
        options, mend=False, min_size="auto" if is_auto else SPECK_SHARE * options.min_size
    )
    seeds = _from_classes(
        labelled, insides, [], [], PointCorrections(), sieve, FOR_INSIDES, part(progress, 0, 0.7)
    )
    steps = _relative_steps(labelled)
    diameters = (np.ptp(seeds.boxes, axis=1)[:, 1:] * steps).max(axis=1)
    halo = split_halo(labelled.shape, steps, np.median(diameters) / 2 if len(diameters) else 0)
    chunks = tile_chunks(labelled.shape, halo)
    inputs = [NamedArray(seeds.labels, seeds.mask.axes), whole.mask(labelled.labels, chunks)]
    growth = BorderGrowth(steps, min((np.array(halo) - 1) * steps), points)
    tiled = TiledMask(inputs, chunks, halo, growth)
    labelling = part(progress, 0.7, 1)
    found = _label_objects(labelled, insides, seeds.mask, tiled, points, options, labelling)
    return found._replace(settings=found.settings | {"borders": options.borders})


def _label_objects(
    labelled: LabelImage,
    choice: ForegroundClasses,
    mask: NamedArray,
    tiled: TiledMask,
    points: PointCorrections,
    options: ObjectOptions,
    progress: Progress,
) -> _Found:
    """Number the connected components of `tiled` that are large enough."""
    components = ConnectedComponents.of(tiled, part(progress, 0, 0.6))
    title, pixel_size = extent(labelled.scan, extent_axes(labelled.scan))
    decisions = {"class_id": choice.decision}
    if options.size:
        typical = options.size
        decisions["size"] = Decision.given("size", typical)
    else:
        splitter = tiled.function if isinstance(tiled.function, Splitter) else None
        typical = pixel_size * (
            splitter.typical_size if splitter else estimate_typical_size(components.sizes)
        )
        if options.split:
            evidence = f"The typical {title} of the objects is {typical:.4g}."
            decisions["size"] = Decision(typical, evidence, "size")
    min_size = (
        SPECK_SHARE * typical if isinstance(options.min_size, str) else float(options.min_size)
    )
    kept = at_least(components.sizes * pixel_size, min_size)
    if isinstance(options.min_size, str):
        evidence = (
            f"Left out {np.sum(~kept):,} under {SPECK_SHARE:.0%} of the typical size, as specks."
        )
        evidence = "None is a speck." if kept.all() else evidence
        decisions["min_size"] = Decision(min_size, evidence, "min_size")
    labels = components.relabel((np.cumsum(kept) * kept).astype(np.min_scalar_type(kept.sum())))
    labels, boxes = cached(labels, labelled.scan, part(progress, 0.6, 0.8)), components.boxes[kept]
    if options.split and options.mend:
        named, mending = NamedArray(labels, mask.axes), part(progress, 0.8, 1)
        mended = mend_objects(named, boxes, tiled.chunks, labelled.scan, points, mending)
        labels, boxes, decisions = mended.labels, mended.boxes, decisions | mended.decisions
    settings: dict[str, Any] = {
        "split": bool(options.split),
        "fill_holes": bool(options.fill_holes),
        "min_size": float(min_size),
    }
    settings |= {name: indices.tolist() for name, indices in vars(points).items() if len(indices)}
    return _Found(labels, mask, boxes, tiled.chunks, settings, decisions)


def _guide_images(
    labelled: LabelImage, result: Result | None, measures_other: bool
) -> list[NamedArray]:
    """Return the image that guides the split: the segmented one, or else the measured one.

    A mosaic's seams are filled in, since each would be a dip across an object.
    """
    has_seams = result is not None and "seams" in result.decisions
    if result is None or not (measures_other or has_seams):
        return labelled.images
    scan: Scan = result.scan
    pixels = result.maps["corrected"] if has_seams else scan.data
    planes = arrange(pixels, scan.axes, "c" + scan.label_axes)
    aligned = [labelled.other(scan.with_labels(plane), "segmented image").array for plane in planes]
    return [NamedArray(np.stack(aligned), "c" + labelled.labels.axes)]


def _foreground_posterior(
    labelled: LabelImage,
    choice: ForegroundClasses,
    result: Result | None,
    given: Mapping[int, Any] | None,
) -> list[NamedArray]:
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
    aligned = [labelled.other(values, "posteriors").array for values in maps]
    return [NamedArray(reduce(add, aligned), labelled.labels.axes)] if aligned else []


def _load_if_small(
    labelled: LabelImage, guides: list[NamedArray], posterior: list[NamedArray], progress: Progress
) -> tuple[LabelImage, list[NamedArray], list[NamedArray]]:
    """Load the labels, images and posterior into memory, if the scan is small."""
    if labelled.scan.data.size > SMALL_SCAN:  # Each pass would otherwise segment the scan again.
        stored = [replace(p, array=cached(p.array, labelled.scan, progress)) for p in posterior]
        return labelled, guides, stored
    named = [
        labelled.labels,
        NamedArray(labelled.scan.data, labelled.scan.axes),
        *guides,
        *posterior,
    ]
    lazy = {i: item.array for i, item in enumerate(named) if isinstance(item.array, da.Array)}
    for i, values in zip(lazy, compute(*lazy.values(), progress=progress), strict=True):
        named[i] = NamedArray(values, named[i].axes)
    labels, image, *rest = named
    loaded = replace(labelled, labels=labels, scan=replace(labelled.scan, data=image.array))
    return loaded, rest[: len(guides)], rest[len(guides) :]


def _split(
    labelled: LabelImage,
    whole: TiledMask,
    guides: list[NamedArray],
    posterior: list[NamedArray],
    size: float | None,
    points: PointCorrections,
    parameters: SplitParameters,
    progress: Progress,
) -> TiledMask:
    """Return the mask `whole` with touching objects split. `size` is in pixels."""
    inputs = [*whole.inputs, *guides, *posterior]
    sample = sample_windows(inputs, whole.chunks, bool(guides), part(progress, 0, 0.5))
    if not sample:
        return whole
    steps = _relative_steps(labelled)
    splitter = replace(
        calibrate_splitter(sample, steps, size, parameters, part(progress, 0.5, 1)),
        points=points,
    )
    if splitter.projection is None:
        inputs = [*whole.inputs, *posterior]
    halo = split_halo(labelled.shape, steps, splitter.radius)
    return TiledMask(inputs, tile_chunks(labelled.shape, halo), halo, splitter)


def _relative_steps(labelled: LabelImage) -> np.ndarray:
    """Return a pixel's length (3,) along z, y and x, relative to the finest."""
    long = np.array(labelled.shape[1:]) > 1
    steps = np.array([labelled.scan.step(axis) for axis in "zyx"])
    return np.where(long, steps / steps[long].min(initial=np.inf), 1)

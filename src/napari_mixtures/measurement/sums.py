"""Size, centre and intensity of every label, summed tile by tile in one pass."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import pandas as pd

from ..data.progress import Progress
from ..data.scan import Scan
from ..engine.jit import kernel
from ..engine.tiles import GRID, Named, Region, over_regions
from .labelled import Labelled, class_ids


def sums_with_maps(
    labelled: Labelled, maps: Sequence[Named], by: str, progress: Progress
) -> tuple[pd.DataFrame, np.ndarray]:
    """The `combined` sums, and from that pass the sum of each plane of `maps`, (planes, t, z)."""
    inputs, regions = [*maps, labelled.labels, *labelled.images], labelled.regions()
    function = partial(_with_maps, partial(tile_sums, by, "", labelled.scan.nodata), len(maps))
    tiles, parts = zip(*over_regions(function, inputs, regions, progress), strict=True)
    totals = np.zeros((len(parts[0]), *labelled.shape[:2]))
    for region, tile_totals in zip(regions, parts, strict=True):
        totals[:, region[0], region[1]] += tile_totals
    return combined(tiles, labelled, by, ""), totals


def _with_maps(sums: Callable, count: int, region: Region, *pieces: np.ndarray) -> tuple:
    planes = [plane for piece in pieces[:count] for plane in piece.reshape(-1, *piece.shape[-4:])]
    totals = [np.ascontiguousarray(plane, float).sum(axis=(2, 3)) for plane in planes]
    return sums(region, *pieces[count:]), np.reshape(
        totals, (len(planes), *pieces[count].shape[:2])
    )


def combined(tiles: Sequence[dict], labelled: Labelled, by: str, centres: str) -> pd.DataFrame:
    """From `tile_sums`, one row for each label at each index along the axes `by`, which are t or z.

    The index is (*by, "id"). The columns are "pixels", the mean index along each of the axes
    `centres`, and the mean and deviation of each channel's finite values.
    """
    parts = pd.DataFrame({key: np.concatenate([tile[key] for tile in tiles]) for key in tiles[0]})
    groups = parts.groupby([*by, "id"])
    sums, row = groups.sum(), groups.ngroup().to_numpy()
    table = sums[["pixels"]].assign(**{axis: sums[axis] / sums["pixels"] for axis in centres})
    for channel, suffix in enumerate(channel_suffixes(labelled.scan) if labelled.has_image else []):
        count, total, squares = (f"{part}{channel}" for part in ("count", "total", "squares"))
        mean = sums[total] / sums[count]
        # Squares about each tile's own mean lose nothing to a large offset.
        shifts = parts[total] / parts[count] - mean.to_numpy()[row]
        between = (parts[count] * shifts**2).groupby(row).sum().to_numpy()
        table[f"mean{suffix}"] = mean
        table[f"std{suffix}"] = np.sqrt((sums[squares] + between) / sums[count])
    return table


def channel_suffixes(scan: Scan) -> list[str]:
    """What ends a column's name for each channel: "_DAPI" or "_0", and nothing for a lone one."""
    count, names = scan.size("c"), scan.channel_names
    if count == 1:
        return [""]
    usable = len(names) == len(set(names)) == count and all(names)
    return [f"_{name}" for name in (names if usable else range(count))]


def tile_sums(
    by: str,
    centres: str,
    nodata: float | None,
    region: Region,
    labels: np.ndarray,
    image: np.ndarray | None = None,
) -> dict[str, np.ndarray]:
    """One tile's part of the sums, with an entry for each label and index along `by`."""
    labels = class_ids(labels)
    if image is None and not centres and labels.dtype == np.uint8:
        return _counts(by, region, labels)
    inside = labels != 0
    indices = dict(zip(GRID, np.ogrid[region], strict=True))
    at = {axis: np.broadcast_to(indices[axis], labels.shape)[inside] for axis in {*by, *centres}}
    row, ids = pd.factorize(labels[inside])
    sums = {"id": ids.astype(np.uint64)}
    for axis in by:
        count = max(len(sums["id"]), 1)
        row, pairs = pd.factorize(at[axis] * count + row)
        sums = {key: values[pairs % count] for key, values in sums.items()} | {axis: pairs // count}
    add = partial(np.bincount, minlength=len(sums["id"]))
    sums |= {"pixels": add(row)} | {axis: add(row, at[axis]) for axis in centres}
    for channel, plane in enumerate([] if image is None else image.reshape(-1, *labels.shape)):
        values = plane[inside]
        known = np.isfinite(values)
        if nodata is not None:
            known &= values != nodata
        rows, values = row[known], values[known].astype(np.float64)
        counts, totals = add(rows), add(rows, values)
        squares = add(rows, (values - (totals / np.maximum(counts, 1))[rows]) ** 2)
        sums |= {f"count{channel}": counts, f"total{channel}": totals, f"squares{channel}": squares}
    return sums


def _counts(by: str, region: Region, labels: np.ndarray) -> dict[str, np.ndarray]:
    """The `tile_sums` of labels that are bytes, where only their pixels are counted."""
    counts = np.zeros((*labels.shape[:2], 256), np.int64)
    for t, z in np.ndindex(labels.shape[:2]):
        counts[t, z] = _byte_counts(np.require(labels[t, z], None, ("C", "W")).ravel()).sum(axis=0)
    counts = counts.sum(tuple(i for i, axis in enumerate("tz") if axis not in by), keepdims=True)
    counts[..., 0] = 0
    *at, ids = where = np.nonzero(counts)
    places = {axis: at[i] + region[i].start for i, axis in enumerate("tz") if axis in by}
    return {"id": ids.astype(np.uint64), **places, "pixels": counts[where]}


@kernel
def _byte_counts(values: np.ndarray) -> np.ndarray:
    """`bincount` in eight rows that take turns, so that equal neighbours need not wait."""
    counts = np.zeros((8, 256), np.int64)
    for n in range(len(values)):
        counts[n & 7, values[n]] += 1
    return counts

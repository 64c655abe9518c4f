"""Coarser copies of a surveyed scan: its own pyramid, or averages of a huge plane."""

from dataclasses import replace
from functools import partial
from math import ceil, log2

import dask.array as da
import numpy as np

from ..data.block import Block
from ..data.scan import Array, Scan
from ..engine.tiles import GRID, Named
from .source import Source
from .survey import Survey, survey

HUGE_PLANE = 2**23
COARSEST_SIDE = 1024
MOST_AVERAGED = 8
"""The sample is averaged over at most this many pixels each way, which leaves little noise."""


def downsampling_factors(scan: Scan) -> list[tuple[float, ...]]:
    """For each coarser level, how many times longer its pixels are along t, z, y and x."""
    if scan.levels:
        sizes = (dict(zip(scan.axes, level.shape, strict=True)) for level in scan.levels)
        return [tuple(scan.size(axis) / own.get(axis, 1) for axis in GRID) for own in sizes]
    sides = scan.size("y"), scan.size("x")
    if sides[0] * sides[1] <= HUGE_PLANE:
        return []
    count = min(ceil(log2(max(sides) / COARSEST_SIDE)), int(log2(min(sides))))
    return [(1, 1, 2**level, 2**level) for level in range(1, count + 1)]


def survey_levels(surveyed: Survey) -> list[Survey]:
    """A survey of each level of a lazy scan. A level that is not stored is not read for it."""
    scan, data = surveyed.source.scan, surveyed.source.scan.data
    surveys = []
    for level, shrunk in enumerate(downsampling_factors(scan)):
        if scan.levels:
            source = _source(surveyed.source, da.asarray(scan.levels[level]), shrunk)
            surveys.append(survey(source, None, 1, 0))
            continue
        mean = partial(np.mean, dtype=np.result_type(scan.data.dtype.type, np.float32))
        data = da.coarsen(mean, data, {scan.axes.index(a): 2 for a in "yx"}, trim_excess=True)
        sample = averaged(surveyed.sample, min(int(shrunk[-1]), MOST_AVERAGED))
        surveys.append(
            replace(surveyed, source=_source(surveyed.source, data, shrunk), sample=sample)
        )
    if surveyed.atlas is None:
        return surveys
    return [replace(s, atlas=_subsampled(surveyed.atlas, scan, s.source.scan)) for s in surveys]


def _subsampled(named: Named, full: Scan, coarse: Scan) -> Named:
    array = named.array
    for i, axis in enumerate(named.axes):
        if (size := coarse.size(axis)) != full.size(axis):
            array = np.take(
                array, ((np.arange(size) + 0.5) * full.size(axis) / size).astype(int), i
            )
    return Named(array, named.axes)


def averaged(block: Block, by: int) -> Block:
    """Each square of `by` pixels as one, which is valid if they all are."""
    height, width = block.valid.shape[-2:]
    y, x = min(by, height), min(by, width)

    def squares(array: np.ndarray) -> np.ndarray:
        cut = array[..., : height // y * y, : width // x * x]
        return cut.reshape(*array.shape[:-2], height // y, y, width // x, x)

    valid = np.asarray(squares(block.valid).all(axis=(-3, -1)))
    return Block(squares(block.values).mean(axis=(-3, -1)), valid, block.ratios)


def _source(full: Source, data: Array, shrunk: tuple[float, ...]) -> Source:
    by = dict(zip(GRID, shrunk, strict=True))
    spacing = tuple(full.scan.step(axis) * by[axis] for axis in full.scan.spatial_axes)
    scan = replace(full.scan, data=data, spacing=spacing, levels=(), affine=None)
    shape = tuple(scan.size(axis) for axis in "zyx")
    return replace(
        full,
        scan=scan,
        mask=full.mask and _subsampled(full.mask, full.scan, scan),
        impulses=None,
        padding=full.padding and replace(full.padding, shrunk=shrunk),
        illumination=full.illumination and replace(full.illumination, shape=shape),
    )

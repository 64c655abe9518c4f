"""Surveys of a scan's coarser levels: its stored pyramid, or block means of a huge plane."""

from dataclasses import replace
from functools import partial
from math import ceil, log2

import dask.array as da
import numpy as np

from ..data.block import Block
from ..data.scan import Array, Scan
from ..engine.tiles import GRID, NamedArray
from .source import Source
from .survey import Survey, survey

HUGE_PLANE = 2**23
"""A plane with more pixels gets coarser levels even if the file stores none."""
COARSEST_SIDE = 1024
"""Such levels are added until the longer side has at most this many pixels."""
MAX_SAMPLE_FACTOR = 8
"""The sample is downsampled by at most this factor, which already leaves little noise."""


def downsampling_factors(scan: Scan) -> list[tuple[float, ...]]:
    """For each coarser level, how many times longer its pixels are along t, z, y and x."""
    if scan.levels:
        sizes = (dict(zip(scan.axes, level.shape, strict=True)) for level in scan.levels)
        return [tuple(scan.size(axis) / size.get(axis, 1) for axis in GRID) for size in sizes]
    sides = scan.size("y"), scan.size("x")
    if sides[0] * sides[1] <= HUGE_PLANE:
        return []
    count = min(ceil(log2(max(sides) / COARSEST_SIDE)), int(log2(min(sides))))
    return [(1, 1, 2**level, 2**level) for level in range(1, count + 1)]


def survey_levels(surveyed: Survey) -> list[Survey]:
    """Return a survey of each coarser level of a lazy scan.

    A stored level is sampled afresh. A computed one gets the full-resolution sample, downsampled.
    """
    scan, data = surveyed.source.scan, surveyed.source.scan.data
    surveys = []
    for level, factors in enumerate(downsampling_factors(scan)):
        if scan.levels:
            source = _level_source(surveyed.source, da.asarray(scan.levels[level]), factors)
            surveys.append(survey(source, None, 1, 0))
            continue
        mean = partial(np.mean, dtype=np.result_type(scan.data.dtype.type, np.float32))
        data = da.coarsen(mean, data, {scan.axes.index(axis): 2 for axis in "yx"}, trim_excess=True)
        sample = downsample(surveyed.sample, min(int(factors[-1]), MAX_SAMPLE_FACTOR))
        surveys.append(
            replace(surveyed, source=_level_source(surveyed.source, data, factors), sample=sample)
        )
    if surveyed.atlas is None:
        return surveys
    return [
        replace(level, atlas=_subsample(surveyed.atlas, scan, level.source.scan))
        for level in surveys
    ]


def _subsample(named: NamedArray, full: Scan, coarse: Scan) -> NamedArray:
    """Resample an array from the full scan's grid to the coarse scan's, by nearest neighbour."""
    array = named.array
    for i, axis in enumerate(named.axes):
        if (size := coarse.size(axis)) != full.size(axis):
            array = np.take(
                array, ((np.arange(size) + 0.5) * full.size(axis) / size).astype(int), i
            )
    return NamedArray(array, named.axes)


def downsample(block: Block, factor: int) -> Block:
    """Average each square of `factor` pixels a side. The result is valid where they all are."""
    height, width = block.valid.shape[-2:]
    y, x = min(factor, height), min(factor, width)

    def squares(array: np.ndarray) -> np.ndarray:
        cut = array[..., : height // y * y, : width // x * x]
        return cut.reshape(*array.shape[:-2], height // y, y, width // x, x)

    valid = np.asarray(squares(block.valid).all(axis=(-3, -1)))
    return Block(squares(block.values).mean(axis=(-3, -1)), valid, block.ratios)


def _level_source(full: Source, data: Array, shrunk: tuple[float, ...]) -> Source:
    """A source for a level's `data`, whose pixels are `shrunk` times longer along t, z, y and x."""
    factors = dict(zip(GRID, shrunk, strict=True))
    spacing = tuple(full.scan.step(axis) * factors[axis] for axis in full.scan.spatial_axes)
    scan = replace(full.scan, data=data, spacing=spacing, levels=(), affine=None)
    shape = tuple(scan.size(axis) for axis in "zyx")
    return replace(
        full,
        scan=scan,
        mask=full.mask and _subsample(full.mask, full.scan, scan),
        impulses=None,
        seams=None,
        drawn=None if full.drawn is None else _shrink_boxes(full.drawn, shrunk),
        padding=full.padding and replace(full.padding, shrunk=shrunk),
        illumination=full.illumination and replace(full.illumination, shape=shape),
    )


def _shrink_boxes(boxes: np.ndarray, shrunk: tuple[float, ...]) -> np.ndarray:
    """The least boxes (N, 4) on a coarser grid that cover these: top, bottom, left and right."""
    outwards = np.array([-1, 1, -1, 1])
    return outwards * np.ceil(outwards * boxes / np.repeat(shrunk[2:], 2)).astype(int)

"""OME, ImageJ, geographic and plain TIFF."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import dask.array as da
import numpy as np

from ...data.scan import COLOUR, LOSSY, SCALE_DOUBT, Scan
from ..axes import GUESSED_STACK, UNKNOWN, channel_names, geometry, name_axes
from ..lazy_files import Form, Item, Source, chunk_shape, lazy
from ..palette import colour_table, wants_indices
from ..recorded_geometry import restored
from .colours import (
    inverted,
    is_composite,
    is_inverted,
    is_rgb,
    looks_like_alpha,
    sample_names,
    shown,
)
from .pages import Layout, layout, list_series, read_box

LETTERS = {"T": "t", "Z": "z", "Y": "y", "X": "x", "C": "c", "S": "c", "E": "c"}
SIGNED_16_BITS = (-32768.0, 1.0)
"""The calibration by which ImageJ holds them."""


def read(path: Path, item: Item) -> Scan:
    source = Source.of(path)
    palette_item = item if item in ("indices", "colours") else None
    series = None if palette_item else item
    found = layout(source, series)
    about, page = found.about, found.levels[0].keyframe
    data, axes = _array(source, series, 0)
    coarser = (_array(source, series, level) for level in range(1, len(found.levels)))
    arrays = [data, *(array for array, own in coarser if own == axes)]
    palette = None if "c" in axes else about.palette
    if palette is not None and not wants_indices(_middle(data), palette_item):
        table = colour_table(palette)
        arrays = [_coloured(array, table) for array in arrays]
        axes += "c" * (table.ndim - 1)
    if about.calibration:
        arrays = [_calibrated(array, about.calibration) for array in arrays]
    nodata = about.nodata
    if nodata is not None and is_inverted(page):
        nodata = float(inverted(np.array(nodata).astype(page.dtype), page))
    notes = {LOSSY: found.lossy, SCALE_DOUBT: about.doubt}
    if _axes_are_guessed(found):
        notes |= GUESSED_STACK
    if is_rgb(page) and not is_composite(page):
        notes[COLOUR] = "c" in axes and arrays[0].shape[axes.index("c")] == 3
    scan = Scan(
        arrays[0],
        axes,
        frame_interval=about.frame_interval if "t" in axes else None,
        nodata=nodata,
        levels=tuple(arrays[1:]),
        metadata={key: value for key, value in notes.items() if value},
        **geometry(axes, about.steps, about.starts),
    )
    times = about.frame_times if len(about.frame_times) == scan.size("t") else ()
    scan = replace(scan, channel_names=_names(scan, found), frame_times=times)
    return restored(scan, found.record)


def list_items(path: Path) -> list[Item]:
    return list_series(path)


def form(path: Path) -> Form:
    found = layout(Source.of(path), None)
    level, steps = found.levels[0], found.about.steps
    kind = f"{' x '.join(str(level.shape[i]) for i in level.kept)} of {level.keyframe.dtype}"
    sizes = " x ".join(f"{steps[axis].value:.4g}" for axis in "zyx" if axis in steps)
    kind += f" at {sizes} {steps['x'].unit or ''}".rstrip() if "x" in steps else ""
    palette = found.about.palette is not None
    return Form(kind + " with a palette" * palette, palette, len(found.files) > 1)


def _array(source: Source, series: Item, number: int) -> tuple[da.Array, str]:
    found = layout(source, series)
    level = found.levels[number]
    page, kept = level.keyframe, level.kept
    shape, stored = ([values[i] for i in kept] for values in (level.shape, level.block))
    letters = "".join(LETTERS.get(level.letters[i], UNKNOWN) for i in kept)
    chunks = chunk_shape(shape, letters.replace(UNKNOWN, "z"), page.dtype, stored)
    reader = partial(read_box, source, series, number)
    data = lazy(source, reader, shape, page.dtype, chunks, found.files)
    # A page's samples are the first or the last of its five axes.
    samples = [kept.index(i) for i in (len(level.shape) - 5, len(level.shape) - 1) if i in kept]
    data = shown(data, samples[0] if samples else None, page)
    if letters.count("c") == 2:  # channels that each have colours become one list
        outer, inner = letters.index("c"), letters.rindex("c")
        data = da.concatenate(list(da.moveaxis(data, outer, 0)), axis=inner - 1)
        letters = letters.replace("c", "", 1)
    return data, name_axes(data.shape, letters)


def _axes_are_guessed(found: Layout) -> bool:
    """Whether the file leaves open if its pages are slices, frames or channels."""
    level = found.levels[0]
    page = level.keyframe
    # Unless it is given axes, tifffile stores any three or four planes as planar RGB.
    planar = page.shaped[0] > 1 and page.is_shaped and '"axes"' not in page.shaped_description
    return found.stacked or planar or any(level.letters[i] not in LETTERS for i in level.kept)


def _names(scan: Scan, found: Layout) -> tuple[str, ...]:
    page, count = found.levels[0].keyframe, scan.size("c")
    given, samples = channel_names(found.about.channels, count), sample_names(page)
    if len(samples) != count:
        return given
    if samples[-1] == "alpha" and page.parent.is_shaped:
        # tifffile calls any four channels RGBA, unless it is told otherwise.
        last = scan.data[(slice(None),) * scan.axes.index("c") + (-1,)]
        if not looks_like_alpha(_middle(last)):
            return given
    if given:
        return tuple(
            own if own == "alpha" else name for name, own in zip(given, samples, strict=True)
        )
    return channel_names(samples, count)


def _middle(data: da.Array) -> np.ndarray:
    block = data.blocks[tuple(count // 2 for count in data.numblocks)]
    return block.compute(scheduler="sync", callbacks=[])


def _coloured(indices: da.Array, table: np.ndarray) -> da.Array:
    return indices.map_blocks(
        partial(np.take, table, axis=0),
        chunks=(*indices.chunks, *table.shape[1:]),
        new_axis=list(range(indices.ndim, indices.ndim + table.ndim - 1)),
        dtype=table.dtype,
    )


def _calibrated(stored: da.Array, coefficients: Sequence[float]) -> da.Array:
    values = stored.map_blocks(np.polynomial.Polynomial(coefficients), dtype=float)
    signed = stored.dtype == np.uint16 and tuple(coefficients) == SIGNED_16_BITS
    return values.astype(np.int16 if signed else np.float32)

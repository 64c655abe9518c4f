"""OME, ImageJ, geographic and plain TIFF."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import dask.array as da
import numpy as np

from ...data.scan import COLOUR, LOSSY, SCALE_DOUBT, Scan
from ..axes import GUESSED_STACK, UNKNOWN, channel_names, geometry, name_axes
from ..lazy_files import FileSnapshot, Item, SliceHeader, chunk_shape, lazy_array
from ..palette import colour_table, wants_indices
from ..recorded_geometry import restore_geometry
from .colours import (
    inverted,
    is_composite,
    is_inverted,
    is_rgb,
    looks_like_alpha,
    sample_names,
    to_display_values,
)
from .pages import TiffImage, list_series, open_image, read_box

LETTERS = {"T": "t", "Z": "z", "Y": "y", "X": "x", "C": "c", "S": "c", "E": "c"}
SIGNED_16_BITS = (-32768.0, 1.0)
"""The calibration by which ImageJ holds them."""


def read(path: Path, item: Item) -> Scan:
    """Open a TIFF. `item` is a series' number, or "indices" or "colours" for a palette."""
    source = FileSnapshot.of(path)
    palette_item = item if item in ("indices", "colours") else None
    series = None if palette_item else item
    image = open_image(source, series)
    description, page = image.description, image.levels[0].keyframe
    data, axes = _array(source, series, 0)
    coarser = (_array(source, series, level) for level in range(1, len(image.levels)))
    arrays = [data, *(array for array, level_axes in coarser if level_axes == axes)]
    palette = None if "c" in axes else description.palette
    if palette is not None and not wants_indices(_middle_chunk(data), palette_item):
        table = colour_table(palette)
        arrays = [_apply_palette(array, table) for array in arrays]
        if table.ndim > 1:
            axes += "c"
    if description.calibration:
        arrays = [_apply_calibration(array, description.calibration) for array in arrays]
    nodata = description.nodata
    if nodata is not None and is_inverted(page):
        nodata = float(inverted(np.array(nodata).astype(page.dtype), page))
    notes = {LOSSY: image.lossy, SCALE_DOUBT: description.doubt}
    if _axes_are_guessed(image):
        notes |= GUESSED_STACK
    if is_rgb(page) and not is_composite(page):
        notes[COLOUR] = "c" in axes and arrays[0].shape[axes.index("c")] == 3
    scan = Scan(
        arrays[0],
        axes,
        frame_interval=description.frame_interval if "t" in axes else None,
        nodata=nodata,
        levels=tuple(arrays[1:]),
        metadata={key: value for key, value in notes.items() if value},
        **geometry(axes, description.steps, description.starts),
    )
    times = description.frame_times if len(description.frame_times) == scan.size("t") else ()
    scan = replace(scan, channel_names=_channel_names(scan, image), frame_times=times)
    return restore_geometry(scan, image.record)


def list_items(path: Path) -> list[Item]:
    """The `item` of each series that is an image."""
    return list_series(path)


def slice_header(path: Path) -> SliceHeader:
    """The first series' shape, type and pixel size."""
    image = open_image(FileSnapshot.of(path), None)
    level, steps = image.levels[0], image.description.steps
    kind = f"{' x '.join(str(level.shape[i]) for i in level.kept)} of {level.keyframe.dtype}"
    sizes = " x ".join(f"{steps[axis].value:.4g}" for axis in "zyx" if axis in steps)
    kind += f" at {sizes} {steps['x'].unit or ''}".rstrip() if "x" in steps else ""
    palette = image.description.palette is not None
    return SliceHeader(f"{kind} with a palette" if palette else kind, palette, len(image.files) > 1)


def _array(source: FileSnapshot, series: Item, number: int) -> tuple[da.Array, str]:
    """Pyramid level `number` of a series as a dask array, and its axes."""
    image = open_image(source, series)
    level = image.levels[number]
    page, kept = level.keyframe, level.kept
    shape, stored = ([values[i] for i in kept] for values in (level.shape, level.block))
    letters = "".join(LETTERS.get(level.letters[i], UNKNOWN) for i in kept)
    chunks = chunk_shape(shape, letters.replace(UNKNOWN, "z"), page.dtype, stored)
    reader = partial(read_box, source, series, number)
    data = lazy_array(source, reader, shape, page.dtype, chunks, image.files)
    # A page's samples are the first or the last of its five axes.
    samples = [kept.index(i) for i in (len(level.shape) - 5, len(level.shape) - 1) if i in kept]
    data = to_display_values(data, samples[0] if samples else None, page)
    if letters.count("c") == 2:  # channels that each have colours become one list
        outer, inner = letters.index("c"), letters.rindex("c")
        data = da.concatenate(list(da.moveaxis(data, outer, 0)), axis=inner - 1)
        letters = letters.replace("c", "", 1)
    return data, name_axes(data.shape, letters)


def _axes_are_guessed(image: TiffImage) -> bool:
    """Whether the file leaves open if its pages are slices, frames or channels."""
    level = image.levels[0]
    page = level.keyframe
    # Unless it is given axes, tifffile stores any three or four planes as planar RGB.
    planar = page.shaped[0] > 1 and page.is_shaped and '"axes"' not in page.shaped_description
    return image.stacked or planar or any(level.letters[i] not in LETTERS for i in level.kept)


def _channel_names(scan: Scan, image: TiffImage) -> tuple[str, ...]:
    """The names in the file's description, or else those of its RGB or alpha samples."""
    page, count = image.levels[0].keyframe, scan.size("c")
    given, samples = channel_names(image.description.channels, count), sample_names(page)
    if len(samples) != count:
        return given
    if samples[-1] == "alpha" and page.parent.is_shaped:
        # tifffile calls any four channels RGBA, unless it is told otherwise.
        last = scan.data[(slice(None),) * scan.axes.index("c") + (-1,)]
        if not looks_like_alpha(_middle_chunk(last)):
            return given
    if given:
        return tuple(
            sample if sample == "alpha" else name
            for name, sample in zip(given, samples, strict=True)
        )
    return channel_names(samples, count)


def _middle_chunk(data: da.Array) -> np.ndarray:
    block = data.blocks[tuple(count // 2 for count in data.numblocks)]
    return block.compute(scheduler="sync", callbacks=[])


def _apply_palette(indices: da.Array, table: np.ndarray) -> da.Array:
    """Look up indices in a table of shape (entries,) or (entries, 3)."""
    return indices.map_blocks(
        partial(np.take, table, axis=0),
        chunks=(*indices.chunks, *table.shape[1:]),
        new_axis=list(range(indices.ndim, indices.ndim + table.ndim - 1)),
        dtype=table.dtype,
    )


def _apply_calibration(stored: da.Array, coefficients: Sequence[float]) -> da.Array:
    """Apply ImageJ's calibration polynomial, whose constant term comes first."""
    values = stored.map_blocks(np.polynomial.Polynomial(coefficients), dtype=float)
    signed = stored.dtype == np.uint16 and tuple(coefficients) == SIGNED_16_BITS
    return values.astype(np.int16 if signed else np.float32)

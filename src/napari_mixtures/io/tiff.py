"""OME, ImageJ, geographic and plain TIFF.

tifffile finds the strips and tiles, once in each process, and decodes them. Its Zarr view is not
used, because that holds the file open and cannot be sent to another process.
"""

import itertools
import logging
import math
import operator
import struct
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import dask.array as da
import numpy as np
import tifffile

from ..data.scan import Scan
from .axes import UNKNOWN, channel_names, geometry, name_axes
from .lazy_files import Box, Item, Raw, Source, box_shape, choose, chunk_shape, lazy, reading
from .palette import colour_table, wants_indices
from .tiff_metadata import Metadata, metadata

# tifffile would print its own account of the damage that is reported here in one line.
logging.getLogger("tifffile").addHandler(logging.NullHandler())

PAGE_AXES = "SZYXS"  # tifffile's five for a page: planar samples first, interleaved ones last
NEEDED_TAGS = (270, 282, 283, 33550, 42113)  # description, resolution, map scale and nodata
LETTERS = {"T": "t", "Z": "z", "Y": "y", "X": "x", "C": "c", "S": "c", "E": "c"}


class _Page(NamedTuple):
    """Where the strips or tiles of a page are, and the page whose tags describe them."""

    source: Source
    keyframe: Any
    offsets: Sequence[int]
    counts: Sequence[int]
    jpegtables: bytes | None = None


@dataclass(frozen=True)
class _Level:
    """Pages in C order over the leading axes of `shape`, whose last five are those of a page."""

    pages: list[_Page]
    shape: tuple[int, ...]
    letters: str

    @property
    def kept(self) -> list[int]:
        return [i for i, letter in enumerate(self.letters) if letter != " "]


def read(path: Path, item: Item) -> Scan:
    source = Source.of(path)
    palette_item = item if item in ("indices", "colours") else None
    series = None if palette_item else item
    levels, about = _layout(source, series)
    data, axes = _array(source, series, 0)
    coarser = (_array(source, series, level) for level in range(1, len(levels)))
    arrays = [data, *(array for array, own in coarser if own == axes)]
    if about.palette is not None and "c" not in axes:
        middle = data.blocks[tuple(count // 2 for count in data.numblocks)]
        if not wants_indices(middle.compute(scheduler="sync", callbacks=[]), palette_item):
            table = colour_table(about.palette)
            arrays = [_coloured(array, table) for array in arrays]
            axes += "c" * (table.ndim - 1)
    scan = Scan(
        arrays[0],
        axes,
        frame_interval=about.frame_interval if "t" in axes else None,
        nodata=about.nodata,
        levels=tuple(arrays[1:]),
        **geometry(axes, about.steps, about.starts),
    )
    return replace(scan, channel_names=channel_names(about.channels, scan.size("c")))


def _coloured(indices: da.Array, table: np.ndarray) -> da.Array:
    return indices.map_blocks(
        partial(np.take, table, axis=0),
        chunks=(*indices.chunks, *table.shape[1:]),
        new_axis=list(range(indices.ndim, indices.ndim + table.ndim - 1)),
        dtype=table.dtype,
    )


def _array(source: Source, series: Item, number: int) -> tuple[da.Array, str]:
    level = _layout(source, series)[0][number]
    keyframe = level.pages[0].keyframe
    block = (1, 1, 1, 1, level.shape[-1]) if keyframe.is_final else _segment_shape(keyframe)
    block = (1,) * (len(level.shape) - len(block)) + block
    shape, stored = ([values[i] for i in level.kept] for values in (level.shape, block))
    letters = "".join(LETTERS.get(level.letters[i], UNKNOWN) for i in level.kept)
    chunks = chunk_shape(shape, letters.replace(UNKNOWN, "z"), keyframe.dtype, stored)
    data = lazy(source, partial(_read_box, source, series, number), shape, keyframe.dtype, chunks)
    if letters.count("c") == 2:  # channels that each have colours become one list
        outer, inner = letters.index("c"), letters.rindex("c")
        data = da.concatenate(list(da.moveaxis(data, outer, 0)), axis=inner - 1)
        letters = letters.replace("c", "", 1)
    return data, name_axes(data.shape, letters)


@lru_cache(maxsize=32)
def _layout(source: Source, item: Item) -> tuple[list[_Level], Metadata]:
    with source.path.open("rb") as file:
        if file.read(2) not in (b"II", b"MM"):
            raise ValueError("it is not a TIFF file")
    with tifffile.TiffFile(source.path) as tiff:
        _check_whole(tiff)
        number = 0
        if item is not None:
            numbers = {i: i for i in range(len(tiff.series))}
            number = choose(numbers, item, lambda i: " x ".join(map(str, tiff.series[i].shape)))
        first = tiff.series[number]
        about = metadata(tiff, number)
        # A stack written a page at a time, or the positions of one experiment, are many series.
        alike = [first] if item is not None else [s for s in tiff.series if _alike(s, first)]
        letter = "T" if first.kind == "ome" else "Q"
        if len(alike) > 1 and letter == "T":
            numbers = {i: i for i, series in enumerate(tiff.series) if _alike(series, first)}
            timed = "T" in first.axes and first.shape[first.axes.index("T")] > 1
            if timed or any(metadata(tiff, i).steps != about.steps for i in numbers):
                choose(numbers, None, lambda i: tiff.series[i].name or "unnamed")
            about = replace(about, frame_interval=None, starts={})
        sources = {source.path.resolve(): source}
        levels = [
            _level([series.levels[i] for series in alike], letter, sources)
            for i in range(len(first.levels))
        ]
        if len(levels[0].pages) * math.prod(levels[0].shape[-5:-3]) < about.planes:
            raise ValueError(f"it is truncated: some of its {about.planes} planes are missing")
    return levels, about


def _check_whole(tiff: Any) -> None:
    """tifffile passes quietly over a description or pages that are cut off."""

    def number_at(offset: int, layout: str) -> int | None:
        tiff.filehandle.seek(offset)
        data = tiff.filehandle.read(struct.calcsize(layout))
        return struct.unpack(layout, data)[0] if len(data) == struct.calcsize(layout) else None

    if not tiff.pages:
        raise ValueError("it is truncated, or it has no pages")
    form, page = tiff.tiff, tiff.pages.first
    for i in range(number_at(page.offset, form.tagnoformat) or 0):
        code = number_at(page.offset + form.tagnosize + i * form.tagsize, form.byteorder + "H")
        if code in NEEDED_TAGS and code not in page.tags:
            raise ValueError("it is truncated or damaged: part of its metadata is missing")
    counted = tiff.is_ome or tiff.is_imagej or tiff.is_scanimage  # these say how many they have
    if not counted and number_at(tiff.pages.next_page_offset, form.offsetformat) != 0:
        raise ValueError(f"it is truncated or damaged after {len(tiff.pages)} pages")


def _alike(one: Any, other: Any) -> bool:
    def form(series: Any) -> list[Any]:
        return [(s.shape, s.axes, s.dtype, s.keyframe.shaped) for s in series.levels]

    return form(one) == form(other)


def _level(alike: list[Any], letter: str, sources: dict[Path, Source]) -> _Level:
    """One resolution of like series, stacked along `letter`. Axes of length 1 get a blank."""
    first = alike[0]
    pages = [page for series in alike for page in _pages(series, sources)]
    named = zip((len(alike), *first.shape), letter + first.axes, strict=True)
    sizes = [(size, axis) for size, axis in named if size > 1]
    page_shape = tuple(first.keyframe.shaped)
    within = [size for size in page_shape if size > 1]
    split = len(sizes) - len(within)
    if split < 0 or [size for size, _ in sizes[split:]] != within:  # reshaped beyond recognition
        return _level_of(pages, [(len(pages), "Q")] * (len(pages) > 1), page_shape, "")
    return _level_of(pages, sizes[:split], page_shape, "".join(axis for _, axis in sizes[split:]))


def _level_of(
    pages: list[_Page], leading: list[tuple[int, str]], page_shape: tuple[int, ...], within: str
) -> _Level:
    letters, names = "".join(axis for _, axis in leading), iter(within)
    for size, axis in zip(page_shape, PAGE_AXES, strict=True):
        if size > 1:
            letters += next(names, axis)
        else:
            letters += axis if axis in "YX" and axis not in letters + within else " "
    return _Level(pages, (*(size for size, _ in leading), *page_shape), letters)


def _pages(series: Any, sources: dict[Path, Source]) -> list[_Page]:
    def source_of(page: Any) -> Source:
        return known(page.parent.filehandle.path)

    @lru_cache
    def known(name: str) -> Source:
        path = Path(name).resolve()
        return sources.setdefault(path, Source.of(path))

    keyframe = series.keyframe
    if keyframe.dtype is None:
        raise ValueError(f"its {keyframe.bitspersample}-bit samples are of an unsupported kind")
    _ = keyframe.decode  # made on first use, from the open file
    count = series.size // keyframe.size
    if not series.is_multifile and series.dataoffset is not None:
        # One run of pixels. Large ImageJ files have no tags for any page but the first.
        starts = (series.dataoffset + i * keyframe.nbytes for i in range(count))
        source = source_of(keyframe)
        pages = [_Page(source, keyframe, (start,), (keyframe.nbytes,)) for start in starts]
    else:
        pages = [
            _Page(source_of(page), keyframe, page.dataoffsets, page.databytecounts, page.jpegtables)
            for page in series
            if page is not None
        ]
    if len(pages) != count:
        raise ValueError(f"it is incomplete: {len(pages)} of its {count} planes can be found")
    for page in pages:
        if not len(page.offsets) or len(page.offsets) != len(page.counts):
            raise ValueError("it is truncated or damaged: a page does not say where its pixels are")
        end = max(map(operator.add, page.offsets, page.counts))
        if end > page.source.size:
            with reading(page.source.path):
                page.source.require(end)
    return pages


def _segment_shape(keyframe: Any) -> tuple[int, ...]:
    _, _, height, width, samples = keyframe.shaped
    if keyframe.is_tiled:
        return (1, keyframe.tiledepth, keyframe.tilelength, keyframe.tilewidth, samples)
    return (1, 1, min(keyframe.rowsperstrip or height, height), width, samples)


def _read_box(source: Source, series: Item, number: int, box: Box) -> np.ndarray:
    level = _layout(source, series)[0][number]
    parts = dict(zip(level.kept, box, strict=True))
    whole = tuple(parts.get(i, slice(0, 1)) for i in range(len(level.shape)))
    numbers = np.arange(len(level.pages)).reshape(level.shape[:-5])[whole[:-5]]
    blocks = [_read_page(level.pages[i], whole[-5:]) for i in np.ravel(numbers)]
    return np.stack(blocks).reshape(box_shape(box))


def _read_page(page: _Page, box: Box) -> np.ndarray:
    keyframe, path = page.keyframe, page.source.path
    page.source.check()
    if keyframe.is_final and page.offsets[0]:
        dtype = keyframe.dtype.newbyteorder(keyframe.parent.byteorder)
        return Raw(path, int(page.offsets[0]), keyframe.shaped, dtype)(box)
    block = np.full(box_shape(box), keyframe.nodata, keyframe.dtype)  # sparse files skip tiles
    sizes = _segment_shape(keyframe)
    grid = [math.ceil(length / size) for length, size in zip(keyframe.shaped, sizes, strict=True)]
    spans = [range(b.start // n, (b.stop - 1) // n + 1) for b, n in zip(box, sizes, strict=True)]
    with path.open("rb") as file:
        for position in itertools.product(*spans):
            index = int(np.ravel_multi_index(position, grid))
            if not (page.offsets[index] and page.counts[index]):
                continue
            file.seek(page.offsets[index])
            segment = keyframe.decode(
                file.read(page.counts[index]),
                index,
                jpegtables=page.jpegtables,
                jpegheader=keyframe.jpegheader,
            )[0][None]
            inside, target = [], []
            for part, i, size in zip(box, position, sizes, strict=True):
                start, stop = max(part.start, i * size), min(part.stop, (i + 1) * size)
                inside.append(slice(start - i * size, stop - i * size))
                target.append(slice(start - part.start, stop - part.start))
            block[tuple(target)] = segment[tuple(inside)]
    return block

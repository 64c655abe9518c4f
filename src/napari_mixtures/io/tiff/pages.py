"""Where the planes of a TIFF file lie, and reading a part of them.

tifffile finds the strips and tiles, once in each process, and decodes them. Its Zarr view is not
used, because that holds the file open and cannot be sent to another process.
"""

import itertools
import json
import logging
import math
import operator
import struct
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

import numpy as np
import tifffile

from ...data import checks
from ..lazy_files import Box, FileSnapshot, Item, RawArray, box_shape, choose_item, reading
from ..records import tiff_record
from .colours import check_colours, decode_with_libtiff, is_lossy, needs_libtiff
from .metadata import TiffMetadata, check_header_sizes, metadata, ome_images

# tifffile would print its own account of the damage that is reported here in one line.
logging.getLogger("tifffile").addHandler(logging.NullHandler())

PAGE_AXES = "SZYXS"  # tifffile's five for a page: planar samples first, interleaved ones last
NEEDED_TAGS = (270, 282, 283, 33550, 42113)  # description, resolution, map scale and nodata
ASSOCIATED_IMAGES = ("thumbnail", "label", "macro")
"""The names that tifffile and Bio-Formats give to the series beside a slide's scan."""


class _Page(NamedTuple):
    """Where the strips or tiles of a page are, and the page whose tags describe them."""

    source: FileSnapshot
    keyframe: Any
    offsets: Sequence[int]
    counts: Sequence[int]
    jpegtables: bytes | None = None
    tags_offset: int = 0


@dataclass(frozen=True)
class PyramidLevel:
    """Pages in C order over the leading axes of `shape`, whose last five are those of a page."""

    pages: list[_Page]
    shape: tuple[int, ...]
    letters: str

    @property
    def kept(self) -> list[int]:
        return [i for i, letter in enumerate(self.letters) if letter != " "]

    @property
    def keyframe(self) -> Any:
        return self.pages[0].keyframe

    @property
    def block(self) -> tuple[int, ...]:
        """The shape of the least that can be read."""
        page = self.keyframe
        block = (1, 1, 1, 1, self.shape[-1]) if page.is_final else _segment_shape(page)
        return (1,) * (len(self.shape) - 5) + (page.shaped if needs_libtiff(page) else block)


class TiffImage(NamedTuple):
    """One image of a file: its resolutions, finest first, and all the `files` that they lie in.

    It is `stacked` if several series of one shape were joined along a new axis.
    """

    levels: list[PyramidLevel]
    description: TiffMetadata
    record: dict[str, Any]
    lossy: bool
    files: tuple[Path, ...]
    stacked: bool


@contextmanager
def _opened(path: Path) -> Iterator[tuple[Any, ElementTree.Element | None]]:
    """The open file and its OME-XML, once its headers are known to be whole and plausible."""
    with path.open("rb") as file:
        if file.read(2) not in (b"II", b"MM"):
            raise ValueError("it is not a TIFF file")
    with tifffile.TiffFile(path) as tiff:
        _check_complete(tiff)
        ome = ElementTree.fromstring(tiff.ome_metadata) if tiff.ome_metadata else None
        check_header_sizes(tiff, ome_images(ome))
        yield tiff, ome


def list_series(path: Path) -> list[Item]:
    """The numbers of the series that are images, with None for those that form one stack."""
    with _opened(path) as (tiff, _):
        if _appended_series(tiff):
            return [None]
        series = _image_series(tiff.series)
        first = next(iter(series.values()))
        stacked = {i for i in series if _same_layout(series[i], first)}
        if first.kind == "ome" or len(stacked) == 1:
            return list(series)
        return [None, *(i for i in series if i not in stacked)]


def _image_series(all_series: Sequence[Any]) -> dict[int, Any]:
    """The series by number, without thumbnails, transparency masks and photographs of a slide."""
    found = {
        number: series
        for number, series in enumerate(all_series)
        if not (series.keyframe.is_reduced or series.keyframe.is_mask)
        and series.name.lower().removesuffix(" image") not in ASSOCIATED_IMAGES
    }
    return found or dict(enumerate(all_series))


@lru_cache(maxsize=32)
def open_image(source: FileSnapshot, item: Item) -> TiffImage:
    """Parse the series whose number is `item`.

    With None, that is the first image, stacked with all other series of the same layout.
    """
    with _opened(source.path) as (tiff, ome):
        images = ome_images(ome)
        all_series = (_appended_series(tiff) if item is None else []) or tiff.series
        candidates = _image_series(all_series)
        number = min(candidates)
        if item is not None:
            numbers = {i: i for i in range(len(all_series))}
            number = choose_item(numbers, item, lambda i: " x ".join(map(str, all_series[i].shape)))
        first = all_series[number]
        checks.image_size(first.shape, first.axes.lower())
        check_colours(first.keyframe)
        description = metadata(first, number, images)
        # A stack written a page at a time, or the positions of one experiment, are many series.
        numbers = {i: i for i, series in candidates.items() if _same_layout(series, first)}
        alike = [first] if item is not None else [all_series[i] for i in numbers]
        letter = "T" if first.kind == "ome" else "Q"
        if len(alike) > 1 and letter == "T":
            timed = "T" in first.axes and first.shape[first.axes.index("T")] > 1
            if timed or any(
                metadata(all_series[i], i, images).steps != description.steps for i in numbers
            ):
                choose_item(numbers, None, lambda i: all_series[i].name or "unnamed")
            description = replace(description, frame_interval=None, frame_times=(), starts={})
        sources = {source.path.resolve(): source}
        levels = [
            _level([series.levels[i] for series in alike], letter, sources)
            for i in range(len(first.levels))
        ]
        if len(levels[0].pages) * math.prod(levels[0].shape[-5:-3]) < description.planes:
            raise ValueError(
                f"it is truncated: some of its {description.planes} planes are missing"
            )
        lossy = is_lossy(first.keyframe)
        return TiffImage(
            levels, description, tiff_record(ome), lossy, tuple(sources), len(alike) > 1
        )


def _check_complete(tiff: Any) -> None:
    """Raise ValueError if tags or pages are cut off, which tifffile does not report."""

    def number_at(offset: int, code: str) -> int | None:
        tiff.filehandle.seek(offset)
        data = tiff.filehandle.read(struct.calcsize(code))
        return struct.unpack(code, data)[0] if len(data) == struct.calcsize(code) else None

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


def _appended_series(tiff: Any) -> list[Any]:
    """One series for a file of equal arrays that tifffile appended, or else none.

    tifffile would make a series of each array, and compare every pair of them.
    """
    first = tiff.pages.first
    text = first.shaped_description or ""
    description = json.loads(text) if text.startswith("{") and not first.subifds else {}
    shape = tuple(description.get("shape", ()))
    if shape[-first.ndim :] != first.shape or description.get("truncated"):
        return []
    each = math.prod(shape[: -first.ndim])
    count, rest = divmod(len(tiff.pages), each)
    pages = list(tiff.pages) if count > 1 and not rest else []
    alike = all(page.shaped_description == text for page in pages[::each])
    if not (pages and alike and all(page.hash == first.hash for page in pages)):
        return []
    axes = description.get("axes") or "Q" * (len(shape) - first.ndim) + first.axes
    return [tifffile.TiffPageSeries(pages, (count, *shape), first.dtype, "Q" + axes, kind="shaped")]


def _same_layout(series: Any, other: Any) -> bool:
    """Whether two series have the same shapes, axes and type at every pyramid level."""

    def layout(levels: Any) -> list[Any]:
        return [(level.shape, level.axes, level.dtype, level.keyframe.shaped) for level in levels]

    return layout(series.levels) == layout(other.levels)


def _level(alike: list[Any], letter: str, sources: dict[Path, FileSnapshot]) -> PyramidLevel:
    """One resolution of like series, stacked along `letter`. Axes of length 1 get a blank."""
    first = alike[0]
    pages = [page for series in alike for page in _pages(series, sources)]
    named = zip((len(alike), *first.shape), letter + first.axes, strict=True)
    sizes = [(size, axis) for size, axis in named if size > 1]
    page_shape = tuple(first.keyframe.shaped)
    within = [size for size in page_shape if size > 1]
    split = len(sizes) - len(within)
    if split < 0 or [size for size, _ in sizes[split:]] != within:  # reshaped beyond recognition
        return _level_of(pages, [(len(pages), "Q")] if len(pages) > 1 else [], page_shape, "")
    return _level_of(pages, sizes[:split], page_shape, "".join(axis for _, axis in sizes[split:]))


def _level_of(
    pages: list[_Page], leading: list[tuple[int, str]], page_shape: tuple[int, ...], within: str
) -> PyramidLevel:
    """A level from the (size, letter) of its `leading` axes, and the letters `within` a page."""
    letters, names = "".join(axis for _, axis in leading), iter(within)
    for size, axis in zip(page_shape, PAGE_AXES, strict=True):
        if size > 1:
            letters += next(names, axis)
        else:
            letters += axis if axis in "YX" and axis not in letters + within else " "
    return PyramidLevel(pages, (*(size for size, _ in leading), *page_shape), letters)


def _pages(series: Any, sources: dict[Path, FileSnapshot]) -> list[_Page]:
    """Where each page of a series lies. Any other file that it uses is added to `sources`."""

    def source_of(page: Any) -> FileSnapshot:
        return known(page.parent.filehandle.path)

    @lru_cache
    def known(name: str) -> FileSnapshot:
        path = Path(name).resolve()
        return sources.setdefault(path, FileSnapshot.of(path))

    keyframe = series.keyframe
    if keyframe.dtype is None:
        raise ValueError(f"its {keyframe.bitspersample}-bit samples are of an unsupported kind")
    _ = keyframe.decode  # made on first use, from the open file
    count = series.size // keyframe.size
    whole = needs_libtiff(keyframe)
    if not (series.is_multifile or whole) and series.dataoffset is not None:
        # One run of pixels. Large ImageJ files have no tags for any page but the first.
        starts = (series.dataoffset + i * keyframe.nbytes for i in range(count))
        source = source_of(keyframe)
        source.require(series.dataoffset + count * keyframe.nbytes)
        pages = [_Page(source, keyframe, (start,), (keyframe.nbytes,)) for start in starts]
    else:
        pages = [
            _Page(
                source_of(page),
                keyframe,
                page.dataoffsets,
                page.databytecounts,
                page.jpegtables,
                page.offset,
            )
            for page in itertools.takewhile(lambda page: page is not None, series)
        ]
    if len(pages) != count:
        raise ValueError(f"it is incomplete: plane {len(pages) + 1} of its {count} cannot be found")
    for page in pages:
        if not len(page.offsets) or len(page.offsets) != len(page.counts):
            raise ValueError("it is truncated or damaged: a page does not say where its pixels are")
        end = max(map(operator.add, page.offsets, page.counts))
        if end > page.source.size:
            with reading(page.source.path):
                page.source.require(end)
    return pages


def _segment_shape(keyframe: Any) -> tuple[int, ...]:
    """The shape of a tile or strip, in tifffile's five axes of a page."""
    _, _, height, width, samples = keyframe.shaped
    if keyframe.is_tiled:
        return (1, keyframe.tiledepth, keyframe.tilelength, keyframe.tilewidth, samples)
    return (1, 1, min(keyframe.rowsperstrip or height, height), width, samples)


def read_box(source: FileSnapshot, series: Item, number: int, box: Box) -> np.ndarray:
    """Read a box of pyramid level `number` of a series."""
    level = open_image(source, series).levels[number]
    parts = dict(zip(level.kept, box, strict=True))
    whole = tuple(parts.get(i, slice(0, 1)) for i in range(len(level.shape)))
    places = itertools.product(*(range(part.start, part.stop) for part in whole[:-5]))
    strides = [math.prod(level.shape[i + 1 : -5]) for i in range(len(level.shape) - 5)]
    pages = (level.pages[sum(map(operator.mul, place, strides))] for place in places)
    blocks = [_read_page(page, whole[-5:]) for page in pages]
    return np.stack(blocks).reshape(box_shape(box))


def _read_page(page: _Page, box: Box) -> np.ndarray:
    """Decode the strips or tiles under a box, in tifffile's five axes of a page."""
    keyframe, path = page.keyframe, page.source.path
    page.source.check()
    if needs_libtiff(keyframe):
        return decode_with_libtiff(path, page.tags_offset, keyframe)[box]
    if keyframe.is_final and page.offsets[0]:
        dtype = keyframe.dtype.newbyteorder(keyframe.parent.byteorder)
        return RawArray(path, int(page.offsets[0]), keyframe.shaped, dtype)(box)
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

"""What the readers share: errors that name the file, and dask arrays that reopen it."""

import math
import os
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self, TypeAlias, TypeVar

import dask.array as da
import numpy as np

from ..data import checks

T = TypeVar("T")
Box: TypeAlias = tuple[slice, ...]
"""One slice an axis, each with a start and a stop and no step."""
Item: TypeAlias = int | str | None

CHUNK_BYTES = 2 * 2**20  # a few milliseconds to read, which outweighs dask's cost for a task
LARGEST_CHUNK_BYTES = 64 * 2**20
"""Chunks grow towards this in a scan of hundreds of gigabytes, so that they stay few."""
MAX_CHUNKS = 2**19
"""dask lists every chunk whenever an array is sliced, in about 200 bytes each."""
MANY_CHUNKS = 1024  # up to here, small planes are left one to a chunk so that each is read alone
MAX_PIECE_BYTES = 2**32
"""The most that is decoded at once: a picture, a strip or a chunk. Classic TIFF ends here too."""
LISTED_ITEMS = 8  # keeps an error to one readable line
DOMINANT_RATIO = (
    4  # an array this many times the size of any other is the data, and they are settings
)


class ReadError(ValueError):
    """A file cannot be read. The message is one line, with the path and the cause."""


class SeveralImages(ValueError):
    """A file holds several images, and none was chosen. `items` describes each, by its key."""

    def __init__(self, message: str, items: Mapping[Any, str] | None = None) -> None:
        super().__init__(message)
        self.items = items or {}


class SliceHeader(NamedTuple):
    """What a file's header says about it as one slice of a folder.

    `kind` describes its shape, type and pixel size, and is equal for files that can be stacked.
    `palette` is true for indexed colour. `whole_stack` is true if the file names the other slices
    itself, as a multi-file OME-TIFF does.
    """

    kind: str
    palette: bool = False
    whole_stack: bool = False


@contextmanager
def reading(path: str | os.PathLike[str]) -> Iterator[None]:
    """Report any failure as a `ReadError`: on a damaged file, decoders raise almost anything."""
    try:
        yield
    except ReadError:
        raise
    except Exception as error:
        cause = getattr(error, "strerror", None) or str(error)
        if not isinstance(error, ValueError | OSError) or not cause:
            cause = f"it is damaged or of an unsupported kind ({type(error).__name__}: {cause})"
        cause = " ".join(cause.split()).rstrip(".")
        raise ReadError(f"Cannot read {os.fspath(path)}: {cause}.") from error


@dataclass(frozen=True)
class FileSnapshot:
    """A file's size in bytes and modification time in ns, at the moment it was opened.

    The random `token` makes each opening distinct, so that a cache may use it as a key.
    """

    path: Path
    size: int
    modified: int
    token: str

    @classmethod
    def of(cls, path: Path) -> Self:
        status = path.stat()
        return cls(path, status.st_size, status.st_mtime_ns, uuid.uuid4().hex)

    def check(self) -> None:
        """Raise ValueError if the file has changed since it was opened."""
        status = self.path.stat()
        if (status.st_size, status.st_mtime_ns) != (self.size, self.modified):
            raise ValueError("it has changed since it was opened; open it again")

    def require(self, size: int) -> None:
        """Raise ValueError if the file has fewer than `size` bytes."""
        if self.size < size:
            raise ValueError(f"it is truncated, with {self.size:,} of {size:,} bytes")


@dataclass(frozen=True)
class RawArray:
    """An uncompressed array at an offset in a file."""

    path: Path
    offset: int
    shape: tuple[int, ...]
    dtype: np.dtype
    order: Literal["C", "F"] = "C"

    @property
    def end(self) -> int:
        return self.offset + math.prod(self.shape) * self.dtype.itemsize

    def __call__(self, box: Box) -> np.ndarray:
        mapped = np.memmap(self.path, self.dtype, "r", self.offset, self.shape, self.order)
        return np.array(mapped[box])


def lazy_array(
    source: FileSnapshot | Path,
    read_box: Callable[[Box], np.ndarray],
    shape: Sequence[int],
    dtype: Any,
    chunks: Sequence[int],
    others: Iterable[Path] = (),
) -> da.Array:
    """A dask array, in native byte order, whose chunks call the picklable `read_box`.

    A `FileSnapshot` is checked before each chunk; with a `Path`, that is left to `read_box`.
    `others` are any more files that it reads.
    """
    dtype = np.dtype(dtype)
    if dtype.kind not in "biufc":
        raise ValueError(f"it holds values of type {dtype}, not numbers")
    if not shape or 0 in shape:
        raise ValueError(f"it holds no image, but an array of shape {tuple(shape)}")
    checks.image_size(shape)
    check_decoded_size(chunks, dtype)
    count = math.prod(-(-int(size) // int(step)) for size, step in zip(shape, chunks, strict=True))
    if count > MAX_CHUNKS:
        raise ValueError(
            f"its shape {tuple(shape)} takes {count:,} chunks, and the limit is {MAX_CHUNKS:,}"
        )
    shape, dtype = tuple(map(int, shape)), dtype.newbyteorder("=")
    array = FileArray(source, read_box, shape, dtype, tuple(others))
    return da.from_array(
        array,
        chunks=tuple(map(int, chunks)),
        # Never the same twice, or napari's and a cluster's caches would serve a file's old pixels.
        name=f"read-{uuid.uuid4().hex}",
        fancy=False,
        meta=np.empty((0,) * array.ndim, array.dtype),
    )


def check_decoded_size(shape: Sequence[int], dtype: Any) -> None:
    """Raise ValueError if an array that must be decoded whole exceeds `MAX_PIECE_BYTES`."""
    size = math.prod(map(int, shape)) * np.dtype(dtype).itemsize
    if size > MAX_PIECE_BYTES:
        raise ValueError(
            f"it is stored in pieces of shape {tuple(shape)}, which take {size:,} bytes each, and "
            f"the limit is {MAX_PIECE_BYTES:,}; save it in tiles, as TIFF or OME-Zarr"
        )


def chunk_shape(
    shape: Sequence[int], axes: str, dtype: Any, stored: Sequence[int]
) -> tuple[int, ...]:
    """A dask chunk shape that is a whole multiple of the block shape `stored` in the file.

    Blocks are doubled along y and x until they take `CHUNK_BYTES`, and then along z and t if there
    would be more than `MANY_CHUNKS`. Channels keep their stored length.
    """
    checks.image_size(shape, axes)
    chunk = [min(block, size) for block, size in zip(stored, shape, strict=True)]
    itemsize = np.dtype(dtype).itemsize
    # A quarter of the limit leaves room for the partial chunks at the edges.
    needed = min(math.prod(map(int, shape)) * itemsize // (MAX_CHUNKS // 4), LARGEST_CHUNK_BYTES)
    for group in ("xy", "z", "t"):
        while math.prod(chunk) * itemsize < max(CHUNK_BYTES, needed):
            short = [i for i, axis in enumerate(axes) if axis in group and chunk[i] < shape[i]]
            few = math.prod(shape) <= MANY_CHUNKS * math.prod(chunk)
            if not short or (few and group != "xy"):
                break
            grown = min(reversed(short), key=chunk.__getitem__)
            chunk[grown] = min(2 * chunk[grown], shape[grown])
    return tuple(chunk)


def box_shape(box: Box) -> tuple[int, ...]:
    return tuple(part.stop - part.start for part in box)


def choose_item(options: Mapping[Any, T], item: Item, describe: Callable[[T], object]) -> T:
    """The option whose key is `item`, compared as text.

    Otherwise a ValueError lists the options, each by `describe(option)`. If `item` is None, that
    error is `SeveralImages`.
    """
    for key, option in options.items():
        if item is not None and str(key) == str(item):
            return option
    listed = [f"{key!r} ({describe(options[key])})" for key in list(options)[:LISTED_ITEMS]]
    more = f" and {len(options) - len(listed)} more" if len(options) > len(listed) else ""
    remedy = f"choose with item= from {', '.join(listed)}{more}"
    if item is not None:
        raise ValueError(f"it has no item {item!r}; {remedy}")
    described = {key: str(describe(option)) for key, option in options.items()}
    raise SeveralImages(f"it holds several images; {remedy}", described)


def choose_largest(shapes: Mapping[str, tuple[int, ...]], item: Item) -> str:
    """The name that `item` gives, or else that of the array which is much the largest."""
    candidates = image_arrays(shapes)
    if item is None and len(candidates) == 1:
        return candidates[0]
    names = {name: name for name in sorted(shapes, key=lambda name: -math.prod(shapes[name]))}
    return choose_item(names, item, lambda name: " x ".join(map(str, shapes[name])))


def image_arrays(shapes: Mapping[str, tuple[int, ...]]) -> list[str]:
    """The one array `DOMINANT_RATIO` times the size of any other, or else all, largest first."""
    if not shapes:
        raise ValueError("it holds no numeric array with two or more axes")
    first, *others = sorted(shapes, key=lambda name: -math.prod(shapes[name]))
    if all(math.prod(shapes[first]) >= DOMINANT_RATIO * math.prod(shapes[name]) for name in others):
        return [first]
    return [first, *others]


def refuse_item(item: Item) -> None:
    """Raise ValueError if an item was given for a file that holds one image."""
    if item is not None:
        raise ValueError(f"it holds one image, so leave out item={item!r}")


@dataclass(frozen=True)
class FileArray:
    """An array-like view of a file, with the attributes that `dask.array.from_array` needs."""

    source: FileSnapshot | Path
    read_box: Callable[[Box], np.ndarray]
    shape: tuple[int, ...]
    dtype: np.dtype
    others: tuple[Path, ...] = ()

    @property
    def path(self) -> Path:
        return self.source.path if isinstance(self.source, FileSnapshot) else self.source

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def __getitem__(self, key: tuple[slice | int, ...]) -> np.ndarray:
        # dask may merge later indexing into the read, so there can be integers and steps.
        key = (*key, *[slice(None)] * (self.ndim - len(key)))
        picked = [range(size)[part] for size, part in zip(self.shape, key, strict=True)]
        spans = [range(p, p + 1) if isinstance(p, int) else p for p in picked]
        if not all(spans):
            return np.empty([len(p) for p in picked if isinstance(p, range)], self.dtype)
        box = tuple(slice(min(s[0], s[-1]), max(s[0], s[-1]) + 1) for s in spans)
        with reading(self.path):
            if isinstance(self.source, FileSnapshot):
                self.source.check()
            block = self.read_box(box).astype(self.dtype, copy=False)
        return block[tuple(0 if isinstance(p, int) else slice(None, None, p.step) for p in picked)]

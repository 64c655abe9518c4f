"""Reading a part of an array that is stored as one zlib or gzip stream."""

import gzip
import io
import math
import threading
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, BinaryIO

import numpy as np

from .lazy_files import Box, FileSnapshot, box_shape

SEEK_BYTES = 2**18
"""The least distance between the points from which decompression can start."""
SEEK_POINTS = 2048
"""They are further apart in a large file, because each takes about 40 KiB of memory."""
BEST_DEFLATE = 1032
"""No stream holds more bytes for each of its own: two bits stand for at most 258."""
READ_BYTES = 2**14
"""Compressed bytes that are read at once. A seek point holds up to so many as well."""
EITHER_HEADER = zlib.MAX_WBITS | 32
"""What makes zlib accept both its own header and gzip's."""


@dataclass(frozen=True)
class DeflatedArray:
    """An array in C order, `skip` bytes into a stream that starts at `offset` in a file."""

    source: FileSnapshot
    offset: int
    shape: tuple[int, ...]
    dtype: np.dtype
    skip: int = 0

    def __post_init__(self) -> None:
        if self.end > BEST_DEFLATE * (self.source.size - self.offset):
            raise ValueError(f"it is truncated, or far too short for its shape {self.shape}")

    @property
    def end(self) -> int:
        return self.skip + math.prod(self.shape) * self.dtype.itemsize

    def __call__(self, box: Box) -> np.ndarray:
        """Read the runs of bytes that hold a box. They are short if its last axes are whole."""
        sizes = box_shape(box)
        axis = next((i for i, size in enumerate(sizes) if size > 1), len(sizes) - 1)
        inner = self.shape[axis + 1 :]
        skipped = (math.prod(inner) - math.prod(sizes[axis + 1 :])) * self.dtype.itemsize
        if sizes[axis] > 1 and skipped > SEEK_BYTES:  # such as one slice of each channel
            indices = range(box[axis].start, box[axis].stop)
            runs = [self((*box[:axis], slice(i, i + 1), *box[axis + 1 :])) for i in indices]
            return np.concatenate(runs, axis)
        corner = [part.start if i <= axis else 0 for i, part in enumerate(box)]
        start = self.skip + int(np.ravel_multi_index(corner, self.shape)) * self.dtype.itemsize
        shape = (*sizes[: axis + 1], *inner)
        stream = _stream(self.source, self.offset, self.end)
        data = stream.read(start, start + math.prod(shape) * self.dtype.itemsize)
        within = (slice(None),) * (axis + 1) + box[axis + 1 :]
        return np.frombuffer(data, self.dtype).reshape(shape)[within]


def gunzipped_size(source: FileSnapshot, offset: int) -> int:
    """The decompressed length of the gzip data that starts at `offset`, in bytes.

    All of it is decompressed, since gzip's own size field holds only 32 bits of its last member.
    """
    with source.path.open("rb") as file:
        file.seek(offset)
        try:
            return gzip.GzipFile(fileobj=file).seek(0, io.SEEK_END)
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise ValueError("its compressed data is truncated or damaged") from error


class _Stream:
    """Random access to the first `size` decompressed bytes of a zlib or gzip stream.

    The decompressor's state is saved every `step` bytes as they are first read, so a later read
    starts from the nearest such seek point. No file is held open.
    """

    def __init__(self, source: FileSnapshot, offset: int, size: int) -> None:
        self.source, self.size = source, size
        self.step = max(SEEK_BYTES, size // SEEK_POINTS)
        self.points: list[tuple[int, Any]] = [(offset, zlib.decompressobj(EITHER_HEADER))]
        self.lock = threading.Lock()

    def read(self, start: int, stop: int) -> bytearray:
        """The decompressed bytes from `start` to `stop`."""
        data = bytearray()
        with self.lock, self.source.path.open("rb") as file:
            first = min(start // self.step, len(self.points) - 1)
            for number in range(first, (stop - 1) // self.step + 1):
                at = number * self.step
                data += b"".join(self._piece(file, number))[max(start - at, 0) : stop - at]
        return data

    def _piece(self, file: BinaryIO, number: int) -> Iterator[bytes]:
        """The bytes from seek point `number` to the next. The last piece verifies the checksum."""
        position, saved = self.points[number]
        inflater, left = saved.copy(), min(self.step, self.size - number * self.step)
        last = (number + 1) * self.step >= self.size
        while left > 0 or (last and not inflater.eof):
            if inflater.eof:  # gzip streams may follow one another
                inflater = zlib.decompressobj(EITHER_HEADER)
            file.seek(position)
            packed = file.read(READ_BYTES)
            try:
                unpacked = inflater.decompress(packed, left or self.step)
            except zlib.error as error:
                raise ValueError("its compressed data is damaged") from error
            if not (packed or unpacked):
                raise ValueError("its compressed data is truncated")
            unused = inflater.unused_data if inflater.eof else inflater.unconsumed_tail
            position += len(packed) - len(unused)
            yield unpacked[:left]
            left = max(left - len(unpacked), 0)
        if number + 1 == len(self.points):
            self.points.append((position, inflater))


_stream = lru_cache(maxsize=4)(_Stream)

"""Where a DICOM file keeps each frame, so that one is decoded without parsing the header again."""

import math
import struct
from dataclasses import dataclass
from functools import lru_cache
from io import SEEK_CUR, SEEK_END, BytesIO
from itertools import accumulate
from typing import Any

import numpy as np
import pydicom
from pydicom import encaps, uid
from pydicom.datadict import keyword_for_tag
from pydicom.pixels import as_pixel_options, get_decoder
from pydicom.pixels.utils import get_expected_length

from ...data import checks
from ..lazy_files import FileSnapshot, reading
from . import codecs as dicom_codecs  # noqa: F401 (registers itself with pydicom)

MAX_FRAMES = 2**18
"""Frames in one file: over an hour of video at 60 frames a second."""
LARGE_FRAME = 2**26
"""Pixels. No detector has as many, so a compressed frame that claims more is tried at once."""
RLE_RATIO = 64
"""The most that RLE can compress: a run of 128 bytes takes 2 (PS3.5 G.3.1)."""
ITEM_HEADER = 8
"""Bytes of tag and length ahead of the pixel data, and of each of its fragments (PS3.5 A.4)."""
NO_OFFSET_TABLE = encaps.itemize_fragment(b"")
END_OF_FRAGMENTS = b"\xfe\xff\xdd\xe0"


@dataclass(frozen=True, eq=False)
class PixelData:
    """A file's stored values. It holds no field but those that a decoder needs.

    `start` is the offset of the values. If they are compressed, frame i lies between `bounds[i]`
    and `bounds[i + 1]`.
    """

    source: FileSnapshot
    syntax: uid.UID
    options: dict[str, Any]
    start: int
    bounds: tuple[int, ...]

    @property
    def count(self) -> int:
        return self.options["number_of_frames"]

    def frame(self, index: int) -> np.ndarray:
        """Stored values, with YBR turned into RGB."""
        path, decoder = self.source.path, get_decoder(self.syntax)
        with reading(path):
            self.source.check()
            deflated = self.syntax.is_deflated
            with BytesIO(_inflated(self.source)) if deflated else path.open("rb") as file:
                if not self.bounds:
                    file.seek(self.start)
                    return decoder.as_array(file, index=index, **self.options)[0]
                file.seek(self.bounds[index])
                fragments = file.read(self.bounds[index + 1] - self.bounds[index])
            alone: dict[str, Any] = self.options | {"number_of_frames": 1}
            return decoder.as_array(BytesIO(NO_OFFSET_TABLE + fragments), index=0, **alone)[0]


def read_header(file: Any) -> Any:
    """All that comes before the pixels, even from an old scanner that wrote no preamble."""
    header = pydicom.dcmread(file, stop_before_pixels=True, force=True)
    if not header.file_meta.get("TransferSyntaxUID"):
        implicit, little = header.original_encoding
        explicit = uid.ExplicitVRLittleEndian if little else uid.ExplicitVRBigEndian
        header.file_meta.TransferSyntaxUID = uid.ImplicitVRLittleEndian if implicit else explicit
    return header


def find_pixels(header: Any, file: Any, source: FileSnapshot) -> PixelData:
    """Locate every frame, with `file` where `read_header` left it.

    Raises ValueError if the file is truncated, or its compression is not supported.
    """
    syntax = header.file_meta.TransferSyntaxUID
    try:
        get_decoder(syntax)
    except NotImplementedError as error:
        raise ValueError(f"{syntax.name} is not supported; export it uncompressed") from error
    if syntax.is_deflated:
        file = header.buffer
    element = file.read(ITEM_HEADER)
    if len(element) < ITEM_HEADER or "BitsAllocated" not in header:
        raise ValueError("it is truncated, or it has no pixel data")
    # Some files name a syntax with types, and then leave them out.
    typed = not syntax.is_implicit_VR and element[4:6].isalpha()
    if typed:
        file.seek(4, SEEK_CUR)  # the length, which follows a type (PS3.5 7.1.2)
    header.NumberOfFrames = count = int(header.get("NumberOfFrames") or 1)
    checks.image_size((count, header.Rows, header.Columns), "tyx")
    if not 0 < count <= MAX_FRAMES:
        raise ValueError(f"it claims {count:,} frames, and the limit for a file is {MAX_FRAMES:,}")
    options = as_pixel_options(
        header,
        pixel_keyword=keyword_for_tag(
            struct.unpack("<HH" if syntax.is_little_endian else ">HH", element[:4])
        ),
        pixel_vr=element[4:6].decode() if typed else None,
    )
    options.pop("extended_offsets", None)
    start = file.tell()
    if not syntax.is_compressed:
        size, needed = file.seek(0, SEEK_END), start + get_expected_length(header)
        if size < needed:
            raise ValueError(f"it is truncated, with {size:,} of {needed:,} bytes")
        return PixelData(source, syntax, options, start, ())
    pixels = PixelData(source, syntax, options, start, _bounds(file, count))
    _check_claimed_size(pixels, (header.Rows, header.Columns))
    return pixels


def _bounds(file: Any, count: int) -> tuple[int, ...]:
    """The file offset at which each compressed frame starts, and that at which the last ends."""
    start = file.tell()
    try:
        _, *fragments = items = encaps.parse_fragments(file)[1]  # the first is a table of offsets
        file.seek(items[-1] + 4)
        end = items[-1] + ITEM_HEADER + int.from_bytes(file.read(4), "little")
    except ValueError as error:
        raise ValueError("it is truncated or damaged within its pixel data") from error
    file.seek(end)
    if file.read(4) != END_OF_FRAGMENTS:
        raise ValueError("it is truncated within its pixel data")
    if len(fragments) > count:
        file.seek(start)
        frames = encaps.generate_fragmented_frames(file, number_of_frames=count)
        sizes = (sum(ITEM_HEADER + len(part) for part in frame) for frame in frames)
        bounds = tuple(accumulate(sizes, initial=fragments[0]))
    else:
        bounds = (*fragments, end)
    if len(bounds) <= count:
        raise ValueError(f"it claims {count:,} frames, but holds {len(bounds) - 1:,}")
    return bounds


def _check_claimed_size(pixels: PixelData, shape: tuple[int, int]) -> None:
    """Raise ValueError if compressed frames cannot have the shape in the header."""
    refusal = f"it claims frames of {shape[0]:,} x {shape[1]:,} pixels, which it does not hold"
    if pixels.syntax == uid.RLELossless:
        if math.prod(shape) > RLE_RATIO * (pixels.bounds[1] - pixels.bounds[0]):
            raise ValueError(refusal)
    elif math.prod(shape) > LARGE_FRAME:
        try:
            pixels.frame(0)
        except ValueError as error:
            raise ValueError(refusal) from error


@lru_cache(maxsize=1)
def _inflated(source: FileSnapshot) -> bytes:
    """A deflated file's dataset. It cannot be read in parts, so the latest is cached."""
    with source.path.open("rb") as file:
        return read_header(file).buffer.getvalue()

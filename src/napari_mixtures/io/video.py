"""Cines in AVI, MP4 and QuickTime files, through FFmpeg."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import dropwhile, pairwise
from pathlib import Path
from typing import Any

import av
import numpy as np
from av.video.reformatter import Interpolation

from ..data.scan import COLOUR, LOSSY, Scan
from .axes import frame_timing
from .lazy_files import Box, FileSnapshot, Item, lazy_array, refuse_item

CHUNK_FRAMES = 16
"""The most in a chunk, where a frame can only be decoded after those before it."""
EXACT_CONVERSION = (
    Interpolation.BILINEAR | Interpolation.ACCURATE_RND | Interpolation.FULL_CHR_H_INT
)
"""FFmpeg's quick conversion to RGB tints greys."""
LENIENT_TAGS = {"metadata_errors": "ignore"} if int(av.__version__.partition(".")[0]) < 19 else {}
"""Old recorders' tags are not UTF-8. PyAV 19, which needs Python 3.12, dropped the keyword."""


def read(path: Path, item: Item) -> Scan:
    """Open a video. It is decoded once, to count its frames and to see whether any has colour."""
    refuse_item(item)
    source = FileSnapshot.of(path)
    stamps, palettes = dict[int, int](), dict[int, np.ndarray]()
    offsets, key_frames, shapes, grey = list[int](), list[int](), set[tuple[int, int]](), True
    with _opened(path) as (container, stream):
        for frame in _frames(_record_timestamps(container.demux(stream), stamps)):
            if frame.key_frame or not offsets:
                key_frames.append(len(offsets))
            if frame.format.name == "pal8":
                palette = frame.to_ndarray()[1][:, 1:]  # without alpha
                if not palettes or not np.array_equal(palette, next(reversed(palettes.values()))):
                    palettes[len(offsets)] = palette.copy()
            offsets.append(frame.pts)
            shapes.add((frame.height, frame.width))
            bits = max(part.bits for part in frame.format.components)
            grey = grey and _is_grey(frame, bits)
        _check_complete(stream, stamps, offsets)
        if len(shapes) > 1:
            raise ValueError("its frames differ in size")
        times = np.sort([stamps[offset] for offset in offsets]) * float(stream.time_base)
        lossy, aspect = stream.codec_context.codec.lossy, float(stream.sample_aspect_ratio or 1)

    single = len(offsets) == 1
    shape: tuple[int, ...] = (len(offsets), *shapes.pop())
    shape, axes = (shape, "tyx") if grey else ((*shape, 3), "tyxc")
    longest = max(end - start for start, end in pairwise([*key_frames, len(offsets)]))
    chunks = (min(longest, CHUNK_FRAMES), *shape[1:])
    frames = _VideoFrames(
        path,
        offsets,
        key_frames,
        [stamps[offsets[key]] for key in key_frames],
        palettes,
        bits,
        grey,
    )
    data = lazy_array(source, frames, shape, np.uint16 if bits > 8 else np.uint8, chunks)
    return Scan(
        data[0] if single else data,
        axes[1:] if single else axes,
        spacing=(1, aspect),
        metadata={key: True for key, holds in ((LOSSY, lossy), (COLOUR, not grey)) if holds},
        **frame_timing(times),
    )


@dataclass(frozen=True)
class _VideoFrames:
    """Reads a box of a cine.

    Attributes
    ----------
    places : list of int
        Where each frame's packet lies in the file, in the order that they are shown.
    keys, stamps : list of int
        The frames from which decoding can start, and their times on the stream's clock.
    palettes : dict
        Each by the frame from which it holds. A seek would pass over where it is stored.
    bits : int
        The depth of a sample.
    grey : bool
        Whether no frame has any colour.
    """

    path: Path
    offsets: list[int]
    key_frames: list[int]
    stamps: list[int]
    palettes: dict[int, np.ndarray]
    bits: int
    grey: bool

    def __call__(self, box: Box) -> np.ndarray:
        wanted, found = self.offsets[box[0]], {}
        key = bisect_right(self.key_frames, box[0].start) - 1
        with _opened(self.path) as (container, stream):
            if key > 1:  # One further back, since containers differ in which clock they seek by.
                container.seek(self.stamps[key - 1], stream=stream)
            start = self.offsets[self.key_frames[key]] if key else None
            packets = dropwhile(
                lambda packet: start not in (None, packet.pos), container.demux(stream)
            )
            for frame in _frames(packets):
                if frame.pts in wanted:
                    number = box[0].start + wanted.index(frame.pts)
                    found[frame.pts] = self._frame_pixels(frame, number)[box[1:]]
                if len(found) == len(wanted):
                    return np.stack([found[offset] for offset in wanted])
        raise ValueError(f"its frame {box[0].start} cannot be found; save it again")

    def _frame_pixels(self, frame: Any, number: int) -> np.ndarray:
        if frame.format.name != "pal8":
            return _pixels(frame, self.bits, self.grey)
        palette = self.palettes[max(first for first in self.palettes if first <= number)]
        return (palette[:, 0] if self.grey else palette)[frame.to_ndarray()[0]]


@contextmanager
def _opened(path: Path) -> Iterator[tuple[Any, Any]]:
    """The open container and its video stream.

    FFmpeg is told the format, because it would otherwise follow a playlist to other files.
    """
    with path.open("rb") as file:
        start = file.read(12)
        file.seek(0)
        avi = start[:4] == b"RIFF"
        if not avi and start[4:8] not in (b"ftyp", b"moov", b"mdat", b"wide", b"free", b"skip"):
            raise ValueError("it is not an AVI, MP4 or QuickTime video")
        try:
            with av.open(file, format="avi" if avi else "mp4", **LENIENT_TAGS) as opened:
                if (stream := opened.streams.best("video")) is None:
                    raise ValueError("it holds no video")
                yield opened, stream
        except av.FFmpegError as error:
            raise ValueError(f"it is truncated or damaged ({error.strerror})") from error


def _record_timestamps(packets: Iterable[Any], stamps: dict[int, int]) -> Iterator[Any]:
    """Yield the packets, and store each timestamp in `stamps` by its file offset.

    AVI has only decoding timestamps.
    """
    for packet in packets:
        if packet.size:
            avi = packet.stream.container.format.name == "avi"
            stamps[packet.pos] = packet.dts if avi or packet.pts is None else packet.pts
        yield packet


def _frames(packets: Iterable[Any]) -> Iterator[Any]:
    """Decode packets. A frame's `pts` is set to its packet's file offset, which a seek keeps."""
    for packet in packets:
        if packet.size:
            packet.pts = packet.pos
        for frame in packet.decode():
            if packet.is_corrupt or frame.is_corrupt:
                raise ValueError("it is truncated or damaged: a frame is incomplete")
            yield frame


def _check_complete(stream: Any, stamps: dict[int, int], offsets: list[int]) -> None:
    """Raise ValueError if there are fewer frames than the container's index lists."""
    if not offsets or None in offsets or len(set(offsets)) < len(offsets):
        raise ValueError("it is truncated or damaged: its frames cannot be told apart")
    if stream.container.format.name == "avi":  # which counts the gaps of dropped frames too
        gaps = np.diff(sorted(stamps.values()))
        short = gaps.sum() + gaps.max(initial=1) < stream.frames
    else:  # the index leaves out what an edit has cut
        short = len(stamps) < len(stream.index_entries)
    if short:
        raise ValueError(f"it is truncated, with {len(stamps):,} of {stream.frames:,} frames")


def _is_grey(frame: Any, bits: int) -> bool:
    if frame.format.name.startswith("gray"):
        return True
    pixels = _pixels(frame, bits, grey=False)
    return all(np.array_equal(pixels[..., 0], pixels[..., i]) for i in (1, 2))


def _pixels(frame: Any, bits: int, grey: bool) -> np.ndarray:
    """A frame as (Y, X) if `grey` and else as RGB (Y, X, 3), from 0 to 2**bits - 1."""
    if frame.format.name.startswith("gray") and bits <= 16:
        return frame.to_ndarray()
    rgb_format = "rgb24" if bits <= 8 else f"gbrp{min(bits, 16)}le"
    pixels = frame.to_ndarray(format=rgb_format, interpolation=EXACT_CONVERSION)
    return pixels[..., 0] if grey else pixels

"""Beamformed RF from an Ultrasonix scanner, as (frames, lines, samples)."""

import struct
from functools import partial
from pathlib import Path

import numpy as np

from ...data.scan import SAMPLING_MHZ, Scan
from ..lazy_files import Box, FileSnapshot, Item, RawArray, box_shape, lazy_array, refuse_item

HEADER = struct.Struct("<5i32x5i4x")
"""The SDK's `uFileHeader`, less the corners of a region and one field for colour Doppler."""
RF = 16
"""The header's type for RF. Others are pictures, M-mode and Doppler."""
TAG_BYTES = 4
"""Before version 6 of the scanner's software, each frame starts with its number."""
SAMPLE = np.dtype("<i2")


def read(path: Path, item: Item) -> Scan:
    """Open a .rf file, with the scanner's settings in the scan's metadata."""
    refuse_item(item)
    source = FileSnapshot.of(path)
    source.require(HEADER.size)
    with path.open("rb") as file:
        kind, frames, lines, samples, bits, probe, transmit, sampling, rate, density = (
            HEADER.unpack(file.read(HEADER.size))
        )
    if kind != RF or bits != 8 * SAMPLE.itemsize or min(frames, lines, samples) < 1:
        raise ValueError("it is not an Ultrasonix file of 16-bit RF")
    frame_bytes = lines * samples * SAMPLE.itemsize
    source.require(HEADER.size + frames * frame_bytes)
    tag, rest = divmod(source.size - HEADER.size - frames * frame_bytes, frames)
    if rest or tag not in (0, TAG_BYTES):
        raise ValueError(f"it is truncated or damaged: its length fits no {frames} whole frames")
    axes = "tyx" if frames > 1 else "yx"
    shape = (frames, lines, samples)[-len(axes) :]
    rows = RawArray(path, HEADER.size, (frames, (tag + frame_bytes) // SAMPLE.itemsize), SAMPLE)
    chunks = (1, lines, samples)[-len(axes) :]
    settings = {
        SAMPLING_MHZ: sampling / 1e6,
        "transmit_mhz": transmit / 1e6,
        "line_density": density,
        "probe_id": probe,
    }
    return Scan(
        lazy_array(source, partial(_read_box, rows, lines, samples), shape, SAMPLE, chunks),
        axes,
        frame_interval=1 / rate if rate > 0 and frames > 1 else None,
        metadata={name: value for name, value in settings.items() if value > 0},
    )


def _read_box(rows: RawArray, lines: int, samples: int, box: Box) -> np.ndarray:
    """`rows` has a row for each frame, whose samples follow any tag."""
    frames = box[0] if len(box) == 3 else slice(0, 1)
    block = rows((frames, slice(rows.shape[1] - lines * samples, None)))
    return block.reshape(-1, lines, samples)[:, box[-2], box[-1]].reshape(box_shape(box))

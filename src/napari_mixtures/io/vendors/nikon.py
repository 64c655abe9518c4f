"""Nikon's ND2. Each stage position is a scene."""

import math
import struct
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import nd2
import numpy as np

from ...data.scan import Scan
from ...data.units import Length
from ..axes import frame_timing
from ..lazy_files import Box, FileSnapshot, Item
from .scenes import ReadPlane, choose_scene, scene_scan

POSITION = nd2.AXIS.POSITION
OTHER_DIMENSIONS = {nd2.AXIS.UNKNOWN: "steps of a custom loop"}


def read(path: Path, item: Item) -> Scan:
    """Open one stage position, by number or name."""
    source = FileSnapshot.of(path)
    with _opened(path) as file:
        stored, dtype, channels = dict(file.sizes), file.dtype, file.metadata.channels or []
        loops = {name: n for name, n in stored.items() if name not in nd2.AXIS.frame_coords()}
        names, frames = _position_names(file, loops.get(POSITION, 1)), file.attributes.sequenceCount
    position = choose_scene(names, item)
    # A time-lapse that was stopped early keeps its planned length, and nd2 would give zeros.
    last = {name: count - 1 for name, count in loops.items()} | {POSITION: position}
    moments = [_frame_number(loops, last | {"T": t}) for t in range(loops.get("T", 1))]
    stored["T"] = sum(number < frames for number in moments)
    if not stored["T"]:
        raise ValueError(f"it is incomplete, with {frames} of {math.prod(loops.values())} frames")
    firsts = [_frame_number(loops, {POSITION: position, "T": t}) for t in range(stored["T"])]
    sizes = {
        OTHER_DIMENSIONS.get(name, name): n for name, n in stored.items() if name not in "PYXS"
    }
    sizes |= {name: stored.get(name, 1) for name in ("YXS" if "S" in stored else "YX")}
    return scene_scan(
        source,
        partial(_planes, path, loops, position),
        sizes,
        dtype,
        _steps(channels[0].volume) if channels else {},
        [entry.channel.name for entry in channels],
        **frame_timing(_times(path, firsts)),
    )


def list_items(path: Path) -> list[int]:
    """The number of each stage position."""
    with _opened(path) as file:
        return list(range(file.sizes.get(POSITION, 1)))


def _position_names(file: Any, count: int) -> list[str]:
    loops = (loop for loop in file.experiment if loop.type == "XYPosLoop")
    names = [point.name for loop in loops for point in loop.parameters.points]
    return [name or "unnamed" for name in (names + [None] * count)[:count]]


def _times(path: Path, frames: list[int]) -> np.ndarray:
    """The times of these frames in seconds. nd2 reads none from legacy JPEG 2000 files."""
    with _opened(path) as file:
        entries = [] if file.is_legacy or len(frames) < 2 else map(file.frame_metadata, frames)
        return np.array([frame.channels[0].time.relativeTimeMs / 1000 for frame in entries])


def _steps(volume: Any) -> dict[str, Length]:
    """The step along each axis that is calibrated and spatial."""
    entries = zip(
        "xyz", volume.axesCalibration, volume.axesCalibrated, volume.axesInterpretation, strict=True
    )
    return {a: Length(step, "µm") for a, step, known, kind in entries if known and kind != "time"}


def _frame_number(loops: Mapping[str, int], index: Mapping[str, int]) -> int:
    """The position in the file of the frame at `index`, whose loops are in C order."""
    number = 0
    for name, count in loops.items():
        number = number * count + index.get(name, 0)
    return number


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    if not nd2.is_supported_file(path):
        raise ValueError("it is not an ND2 file")
    try:
        with nd2.ND2File(path) as file:
            yield file
    except (ValueError, struct.error) as error:
        raise ValueError(f"it is truncated or damaged ({error})") from error


@contextmanager
def _planes(path: Path, loops: Mapping[str, int], position: int) -> Iterator[ReadPlane]:
    def read_plane(index: Mapping[str, int], box: Box) -> np.ndarray:
        frame = file.read_frame(_frame_number(loops, {**index, POSITION: position}))
        planes = frame.reshape(-1, *(file.sizes.get(name, 1) for name in "YXS"[: len(box)]))
        plane = planes[index.get("C", 0)]
        plane = plane[..., ::-1] if len(box) == 3 else plane  # stored as blue, green, red
        return plane[box].copy()  # the frame is a view of the open file

    with _opened(path) as file:
        yield read_plane

"""DICOM: a picture, a cine loop or a volume in one file, or a folder of slices."""

import re
from collections import defaultdict
from functools import partial
from pathlib import Path

import numpy as np

from ..data.scan import Scan
from ..data.units import Length
from .axes import geometry
from .dicom_frames import Frame, read_frames
from .formats import dicom_files
from .lazy_files import Box, Item, ReadError, box_shape, choose, lazy, reading, refuse_item

SAME_PLACE = 1e-3  # mm; positions are written with few decimals
SAME_DIRECTION = 0.01  # the same, for direction cosines
UNEVEN = 0.25  # a gap this far from the usual one is no rounding error
AXIAL = (1.0, 0.0, 0.0, 0.0, 1.0, 0.0)
LPS_TO_RAS = np.diag([-1.0, -1.0, 1.0, 1.0])  # so that every affine has NIfTI's world axes


def read(path: Path, item: Item) -> Scan:
    if path.is_dir():
        frames = _choose_series(path, item)
    else:
        refuse_item(item)
        frames = read_frames(path)[1]
        if not frames:
            raise ValueError("it is a DICOM file with no image, such as a report")
    grid, stride = _arrange(frames)
    first = grid[0, 0]
    leading = {axis: size for axis, size in zip("tz", grid.shape, strict=True) if size > 1}
    axes = "".join(leading) + "yxc"[: len(first.shape)]
    grid = grid.reshape(tuple(leading.values()))
    dtype = np.result_type(*{frame.dtype for frame in frames})
    chunks = (1,) * grid.ndim + first.shape
    data = lazy(path, partial(_read_box, grid), grid.shape + first.shape, dtype, chunks)

    unit = "mm" if first.calibrated else None
    steps = {axis: Length(size, unit) for axis, size in zip("yx", first.pixel, strict=True)}
    affine = None
    if unit and stride is not None:
        row, column = np.reshape(first.orientation or AXIAL, (2, 3))
        steps["z"] = Length(round(float(stride @ np.cross(row, column)), 6), unit)
        columns = [stride, column * first.pixel[0], row * first.pixel[1], first.position]
        affine = LPS_TO_RAS @ np.vstack([np.transpose(columns), [0, 0, 0, 1]])
    elif unit and first.thickness:
        steps["z"] = Length(first.thickness, unit)
    return Scan(
        data,
        axes,
        affine=affine,
        frame_interval=first.interval if "t" in axes else None,
        nodata=first.nodata if len({frame.nodata for frame in frames}) == 1 else None,
        **geometry(axes, steps),
    )


def series_files(folder: Path, item: Item = None) -> list[Path]:
    """The files whose pixels `read(folder, item=item)` uses. It raises what `read` would."""
    with reading(folder):
        return sorted({frame.source.path for frame in _choose_series(folder, item)})


def are_slices(files: list[Path]) -> bool:
    """Whether the DICOM files of a folder are parts of a scan, rather than a scan each."""
    kinds = set()
    for path in files:
        try:
            series, frames = read_frames(path)
        except ReadError:
            continue  # reported when it is read
        if len(frames) > 1:
            return False
        if frames and frames[0].position:
            return True
        kinds |= {(series, frame.shape, frame.pixel) for frame in frames}
    return len(kinds) == 1


def _choose_series(folder: Path, item: Item) -> list[Frame]:
    files = [read_frames(path) for path in dicom_files(folder)]
    files = [(series, frames) for series, frames in files if frames]
    if not files:
        raise ValueError("the folder is not a Zarr image and holds no DICOM images; name a file")
    # Tools that export a loop frame by frame may make a series of each.
    loose = len({series for series, _ in files}) == len(files)
    found: dict[object, list[list[Frame]]] = defaultdict(list)
    for series, frames in files:
        first = frames[0]
        if len(frames) > 1:
            found[first.source].append(frames)
            continue
        key = "" if loose and not first.position else series
        stacks = found[key, first.shape, tuple(np.round(first.pixel, 4))]
        stack = next((stack for stack in stacks if _parallel(stack[0], first)), None)
        if stack is None:
            stacks.append(frames)
        else:
            stack.append(first)
    stacks = [stack for group in found.values() for stack in group]
    stacks.sort(key=len, reverse=True)
    if item is None and (len(stacks) == 1 or len(stacks[0]) > len(stacks[1]) == 1):
        return stacks[0]  # single pictures beside a stack are its scouts and screenshots

    def describe(stack: list[Frame]) -> str:
        return stack[0].source.path.name + (f" and on, {len(stack)} frames" if stack[1:] else "")

    return choose(dict(enumerate(stacks)), item, describe)


def _parallel(one: Frame, other: Frame) -> bool:
    directions = (one.orientation or AXIAL, other.orientation or AXIAL)
    return np.allclose(*directions, atol=SAME_DIRECTION)


def _arrange(frames: list[Frame]) -> tuple[np.ndarray, np.ndarray | None]:
    """Frames by time and slice, and the move from one slice to the next if it is known."""
    frames = sorted(frames, key=lambda frame: (frame.order, _natural(frame.source.path.name)))
    grid, first = np.array(frames, object), frames[0]
    if not all(frame.position and _parallel(first, frame) for frame in frames):
        return (grid[None] if first.stacked else grid[:, None]), None
    positions = np.array([frame.position for frame in frames])
    depths = positions @ np.cross(*np.reshape(first.orientation or AXIAL, (2, 3)))
    order = np.argsort(depths, kind="stable")
    places = np.split(order, 1 + np.flatnonzero(np.diff(depths[order]) > SAME_PLACE))
    if len({len(place) for place in places}) > 1:
        raise ValueError(
            "some of its slice positions have more images than others; "
            "look for missing or duplicated files"
        )
    table = np.sort(places, axis=1).T
    if len(places) == 1:
        return grid[table], None
    gaps = np.diff(depths[table[0]])
    if np.abs(gaps / np.median(gaps) - 1).max() > UNEVEN:
        raise ValueError(
            f"its slices are from {gaps.min():.3g} to {gaps.max():.3g} mm apart; "
            "add the missing ones, or put an evenly spaced run in a folder of its own"
        )
    return grid[table], (positions[table[0, -1]] - positions[table[0, 0]]) / len(gaps)


def _natural(name: str) -> list[str]:
    """A key that puts frame 2 before frame 10."""
    return [part.zfill(64) if part.isdigit() else part for part in re.split(r"(\d+)", name)]


def _read_box(grid: np.ndarray, box: Box) -> np.ndarray:
    frames = np.ravel(grid[box[: grid.ndim]])
    return np.stack([frame.pixels()[box[grid.ndim :]] for frame in frames]).reshape(box_shape(box))

"""Sorting the frames of one DICOM stack into moments, channels and slices."""

import re
from collections import defaultdict
from typing import NamedTuple

import numpy as np

from .contrasts import ContrastValue, channels
from .frames import Frame
from .places import ImagePlane
from .scale import PixelSpacing, common_scale
from .times import in_time_order

SAME_PLACE = 0.05
"""In pixels: how far apart two frames of one slice may be, through rounding of their positions."""
MAX_GAP_ERROR = 0.25
"""In slices: an error in a gap, or in a slice's place, that is too large to be rounding."""
MAX_SIDEWAYS_SHIFT = 0.5
"""In pixels: the same for a slice's place within its plane."""
UNSCALED_PIXEL = 0.02
"""In mm: the pixel by which positions are compared if the file has no pixel size."""


class FrameGrid(NamedTuple):
    """Sorted frames. `grid`, of shape (T, C, Z), holds indices into `frames`.

    `stride`, of shape (3,), is the move in mm from one slice to the next. `times`, of shape (T,),
    is in seconds. Either is None if it is not known.
    """

    frames: list[Frame]
    grid: np.ndarray
    scale: PixelSpacing
    stride: np.ndarray | None
    channel_names: tuple[str, ...]
    times: np.ndarray | None


def arrange_frames(frames: list[Frame]) -> FrameGrid:
    """Sort frames of one shape and orientation. Raises ValueError if they form no even grid."""
    instances = {frame.instance: None for frame in frames}
    ranks = {
        instance: (instance.number, natural_sort_key(instance.path.name)) for instance in instances
    }
    frames = sorted(frames, key=lambda frame: ranks[frame.instance])
    first, scale = frames[0], common_scale([frame.scale for frame in frames])
    placed = all(frame.place.position for frame in frames)
    places = _places(frames, scale) if placed else [list(range(len(frames)))]
    keys = channels([frame.contrast for frame in frames], places)
    grid, names = _by_channel(keys, places)
    if names and len(first.shape) > 2:
        raise ValueError(f"it has a colour picture for each of {', '.join(names[:4])}")

    times = None
    if first.instance.stacked and not placed:
        grid = _as_volumes(frames, grid[..., 0])
    if len(instances) == 1 and len(first.instance.times or ()) == len(grid):
        times = np.array(first.instance.times)
    elif len(grid) > 1:
        table, times = in_time_order(
            grid.reshape(len(grid), -1), [frame.timestamps for frame in frames]
        )
        grid = table.reshape(grid.shape)
    stride = _stride(frames, grid, scale) if placed else None
    return FrameGrid(frames, grid, scale, stride, names, times)


def natural_sort_key(name: str) -> list[str]:
    """A key that puts frame 2 before frame 10."""
    return [part.zfill(64) if part.isdigit() else part for part in re.split(r"(\d+)", name)]


def _normal(place: ImagePlane, positions: np.ndarray) -> np.ndarray:
    """The slices' normal, or the way that they advance if the file gives no orientation."""
    moves = positions - positions[0]
    longest = moves[np.linalg.norm(moves, axis=1).argmax()]
    if place.orientation or not longest.any():
        return place.normal
    return longest / np.linalg.norm(longest) * np.sign(longest[np.abs(longest).argmax()])


def _places(frames: list[Frame], scale: PixelSpacing) -> list[list[int]]:
    """The frames of each slice, in the order of the slices."""
    positions = np.array([frame.place.position for frame in frames])
    depths = positions @ _normal(frames[0].place, positions)
    order = np.argsort(depths, kind="stable")
    near = SAME_PLACE * (min(scale.pixel) if scale.calibrated else UNSCALED_PIXEL)
    places = np.split(order, 1 + np.flatnonzero(np.diff(depths[order]) > near))
    return [sorted(place.tolist()) for place in places]


def _by_channel(
    keys: list[tuple[ContrastValue, ...]], places: list[list[int]]
) -> tuple[np.ndarray, tuple[str, ...]]:
    """Frames by repeat, channel and slice, and the channels' names if there are several."""
    cells = defaultdict(list)
    for z, place in enumerate(places):
        for i in place:
            cells[keys[i], z].append(i)
    kinds = sorted(set(keys))
    if len(cells) < len(kinds) * len(places) or len(set(map(len, cells.values()))) > 1:
        what = "slice positions" if len(kinds) == 1 else "slice positions, echoes or contrasts"
        raise ValueError(
            f"some of its {what} have more images than others; look for missing or duplicated files"
        )
    grid = np.array([[cells[kind, z] for z in range(len(places))] for kind in kinds])
    names = tuple(", ".join(contrast_value.name for contrast_value in kind) for kind in kinds)
    return grid.transpose(2, 0, 1), names if len(names) > 1 else ()


def _as_volumes(frames: list[Frame], table: np.ndarray) -> np.ndarray:
    """Slices without positions, by repeat and channel, as a grid.

    A volume is a mosaic, or the frames with one temporal position, or else all of them.
    """
    volumes = defaultdict(list)
    for row in table:
        frame = frames[row[0]]
        moment = None if np.isnan(frame.timestamps.rank) else frame.timestamps.rank
        volumes[frame.instance if frame.plane.tile else moment].append(row)
    if len(set(map(len, volumes.values()))) > 1:
        raise ValueError("some of its moments have more slices than others; look for missing files")
    return np.array(list(volumes.values())).transpose(0, 2, 1)


def _stride(frames: list[Frame], grid: np.ndarray, scale: PixelSpacing) -> np.ndarray | None:
    """The move in mm from one slice to the next, or None for a single slice.

    Raises ValueError if the slices are unevenly spaced or are shifted sideways.
    """
    every = np.array([frame.place.position for frame in frames])
    normal, positions = _normal(frames[0].place, every), every[grid]
    run = positions[0, 0]
    stride = (run[-1] - run[0]) / max(len(run) - 1, 1)
    errors = positions - (run[0] + np.outer(range(len(run)), stride))
    across = errors @ normal
    if len(run) > 1:
        gaps = np.diff(run @ normal)
        uneven = max(np.abs(gaps / np.median(gaps) - 1).max(), np.abs(across).max() / gaps.mean())
        if uneven > MAX_GAP_ERROR:
            raise ValueError(
                f"its slices are from {gaps.min():.3g} to {gaps.max():.3g} mm apart; "
                "add the missing ones, or put an evenly spaced run in a folder of its own"
            )
    aside = np.linalg.norm(errors - across[..., None] * normal, axis=-1).max()
    if scale.calibrated and aside > MAX_SIDEWAYS_SHIFT * max(scale.pixel):
        raise ValueError(
            f"its frames are shifted sideways against each other, by up to {aside:.3g} mm, so "
            "they form no stack; put those that do in a folder of their own"
        )
    return stride if len(run) > 1 else None

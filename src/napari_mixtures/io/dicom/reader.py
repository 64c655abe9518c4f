"""DICOM: a picture, a cine loop or a volume in one file, or a folder of slices or volumes."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ...data.scan import CALIBRATED, COLOUR, LOSSY, SCALE_DOUBT, Array, Scan
from ..formats import dicom_files
from ..lazy_files import Box, Item, box_shape, chunk_shape, lazy_array, reading, refuse_item
from .frames import Frame, FramePixels, read_frames
from .layout import FrameGrid, arrange_frames
from .series import are_slices, choose_stack, count_stacks

__all__ = ["are_slices", "list_items", "read", "series_files"]

LPS_TO_RAS = np.diag([-1.0, -1.0, 1.0, 1.0])
"""From DICOM's world axes to NIfTI's, which every affine has."""
SAME_TIME = 2e-6
"""In seconds: DICOM's times end at microseconds."""


def read(path: Path, item: Item) -> Scan:
    """Open a file or a folder. `item` is the number of one of several stacks."""
    layout = arrange_frames(_stack(path, item))
    leading = "".join(axis for axis, size in zip("tcz", layout.grid.shape, strict=True) if size > 1)
    axes = leading + "yxc"[: len(layout.frames[0].shape)]
    data, nodata = _pixels(path, layout, axes)
    lossy = any(frame.instance.lossy for frame in layout.frames)
    notes = {SCALE_DOUBT: layout.scale.doubt, LOSSY: lossy, COLOUR: axes.endswith("c")}
    notes[CALIBRATED] = layout.frames[0].instance.hounsfield
    return Scan(
        data,
        axes,
        channel_names=layout.channel_names,
        nodata=nodata,
        metadata={key: value for key, value in notes.items() if value},
        **_geometry(layout),
        **_timing(layout),
    )


def list_items(path: Path) -> list[int]:
    """The number of each stack, without scouts and screenshots if there is only one other."""
    return list(range(count_stacks(_frames_by_file(path))))


def series_files(folder: Path, item: Item = None) -> list[Path]:
    """The files whose pixels `read(folder, item=item)` uses.

    Raises `ReadError` if a file is damaged, or if there are several stacks and `item` names none.
    """
    with reading(folder):
        return sorted({frame.instance.path for frame in _stack(folder, item)})


def _stack(path: Path, item: Item) -> list[Frame]:
    files = _frames_by_file(path)
    if not path.is_dir() and len({frame.place.orientation for frame in files[0]}) == 1:
        refuse_item(item)
    return choose_stack(files, item)


def _frames_by_file(path: Path) -> list[list[Frame]]:
    """The frames of a file, or of each file in a folder that has any."""
    if path.is_dir():
        files = [frames for file in dicom_files(path) if (frames := read_frames(file))]
        if not files:
            raise ValueError(
                "the folder is not a Zarr image, and holds no DICOM images or numbered slices; "
                "name a file"
            )
        return files
    frames = read_frames(path)
    if not frames:
        raise ValueError("it is a DICOM file with no image, such as a report or MR spectroscopy")
    return [frames]


def _geometry(layout: FrameGrid) -> dict[str, Any]:
    """The `spacing`, `unit` and `affine` of a scan."""
    first, scale, stride = layout.frames[layout.grid.flat[0]], layout.scale, layout.stride
    volume = layout.grid.shape[2] > 1
    if not scale.calibrated:
        plain = scale.pixel == (1, 1) and not scale.doubt  # then sizes are counts of voxels
        return {"spacing": (1.0 if plain else None, *scale.pixel) if volume else scale.pixel}
    stated = {frame.instance.step for frame in layout.frames}
    step = stated.pop() if len(stated) == 1 else None
    if stride is not None:
        step = round(float(np.linalg.norm(stride)), 6)
    found = {"spacing": (step, *scale.pixel) if volume else scale.pixel, "unit": "mm"}
    if not first.place.in_patient:
        return found
    row, column = np.reshape(first.place.orientation, (2, 3))
    plane = [column * scale.pixel[0], row * scale.pixel[1]]
    # A lone slice's third column points out of it. Its length enters no measurement.
    outward = first.place.normal * (step or first.instance.thickness or 1)
    affine = np.eye(4)
    affine[:3, :3] = np.transpose([*plane, outward] if stride is None else [stride, *plane])
    affine[:3, 3] = first.place.position
    return found | {"affine": LPS_TO_RAS @ affine}


def _timing(layout: FrameGrid) -> dict[str, Any]:
    """The `frame_interval`, `frame_times` and `pullback_mm` of a scan."""
    instance, times, count = layout.frames[0].instance, layout.times, len(layout.grid)
    if count == 1 or (times is None and not instance.interval):
        return {}
    interval = instance.interval if times is None else round(times[-1] / (count - 1), 12)
    even = np.arange(count) * float(interval or 0)
    times = even if times is None else times
    return {
        "frame_interval": float(interval or 0),
        "frame_times": tuple(times.tolist()) if np.abs(times - even).max() > SAME_TIME else (),
        "pullback_mm": instance.pullback.distances(times) if instance.pullback else (),
    }


def _pixels(path: Path, layout: FrameGrid, axes: str) -> tuple[Array, float | None]:
    """The lazy intensities, and the one that marks padding."""
    planes, first = [frame.plane for frame in layout.frames], layout.frames[0]
    maps = {plane.intensities for plane in planes}
    dtype, marks = (
        np.result_type(*{mapping.dtype for mapping in maps}),
        {mapping.nodata for mapping in maps},
    )
    nodata = fill = marks.pop()
    if marks:  # what is padding in one frame may be tissue in another
        dtype, nodata, fill = np.result_type(dtype, np.float32), None, np.nan
    grid = layout.grid.squeeze()
    shape = grid.shape + first.shape
    # The slices of a mosaic are decoded together.
    stored = [shape[i] if axes[i] == "z" and first.plane.tile else 1 for i in range(grid.ndim)]
    chunks = chunk_shape(shape, axes, dtype, (*stored, *first.shape))
    return lazy_array(
        path, partial(_read_box, planes, grid, dtype, fill), shape, dtype, chunks
    ), nodata


def _read_box(
    planes: list[FramePixels], grid: np.ndarray, dtype: np.dtype, fill: float | None, box: Box
) -> np.ndarray:
    """Read a box. `grid` holds indices into `planes`, and `fill` replaces padding."""
    wanted, shape = np.ravel(grid[box[: grid.ndim]]), box_shape(box)
    block = np.empty((len(wanted), *shape[grid.ndim :]), dtype)
    last, whole = None, np.empty(0)
    for out, plane in zip(block, (planes[i] for i in wanted), strict=True):
        if (plane.pixels, plane.number) != last:
            last, whole = (plane.pixels, plane.number), plane.pixels.frame(plane.number)
        stored = whole[plane.tile]
        shown = plane.intensities(stored).astype(plane.intensities.dtype, copy=False)
        out[...] = shown[box[grid.ndim :]]
        if plane.intensities.padding:
            out[plane.intensities.padded(stored[box[grid.ndim :]])] = fill
    return block.reshape(shape)

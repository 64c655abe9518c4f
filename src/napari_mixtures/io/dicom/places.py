"""Where the frames of a DICOM file lie, and the slices within a Siemens mosaic."""

import math
import warnings
from typing import NamedTuple

import numpy as np

from .fields import Fields

SAME_DIRECTION = 0.01
"""How far direction cosines may be off, through rounding or a scanner's jitter."""
AXIAL = (1.0, 0.0, 0.0, 0.0, 1.0, 0.0)


class ImagePlane(NamedTuple):
    """The first pixel's position in mm, and the directions of a row and of a column.

    Either may be empty. They are left, posterior and superior coordinates if `in_patient`, and
    otherwise only say how frames lie to each other.
    """

    position: tuple[float, ...] = ()
    orientation: tuple[float, ...] = ()
    in_patient: bool = False

    @property
    def normal(self) -> np.ndarray:
        normal = np.cross(*np.reshape(self.orientation or AXIAL, (2, 3)))
        return normal / np.linalg.norm(normal)

    def moved(self, distances: np.ndarray) -> list["ImagePlane"]:
        """The parallel planes at these distances in mm."""
        positions = self.position + np.outer(distances, self.normal)
        return [self._replace(position=tuple(position)) for position in positions.tolist()]


def image_plane(fields: Fields) -> ImagePlane:
    """The position and orientation in one frame's fields."""
    orientation = _orientation(fields, "ImageOrientationPatient")
    if position := fields.numbers("ImagePositionPatient", 3):
        return ImagePlane(position, orientation, bool(orientation))
    if position := fields.numbers("ImagePositionVolume", 3):
        return ImagePlane(position, _orientation(fields, "ImageOrientationVolume"))
    if (location := fields.number("SliceLocation")) is not None:
        return ImagePlane((0.0, 0.0, location))
    return ImagePlane()


def frame_places(frames: list[Fields]) -> list[ImagePlane]:
    """Each frame's plane. A position outside the functional groups is the first frame's."""
    count, first = len(frames), frames[0]
    if count == 1 or {"ImagePositionPatient", "ImagePositionVolume"} & first.grouped.keys():
        return [image_plane(fields) for fields in frames]
    step = first.number("SpacingBetweenSlices")
    if offsets := first.numbers("GridFrameOffsetVector", count):  # a dose grid
        start, distances = image_plane(first), np.subtract(offsets, offsets[0])
    elif step and (slices := first.numbers("SliceVector", count)):  # nuclear medicine
        detectors = first.values("DetectorInformationSequence")
        start = image_plane(Fields(detectors[0]) if detectors else first)
        distances = step * np.subtract(slices, 1)
    else:
        return [ImagePlane()] * count
    return (start if start.in_patient else ImagePlane((0.0, 0.0, 0.0))).moved(distances)


def mosaic_tiles(fields: Fields) -> list[tuple[tuple[slice, slice], ImagePlane]]:
    """The part of the picture that each slice of a Siemens mosaic takes, and its place."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # that it is only for Siemens' files
        from nibabel.nicom import csareader, dicomwrappers

    header, step = fields.header, fields.number("SpacingBetweenSlices")
    try:
        csa = csareader.get_csa_header(header)
    except csareader.CSAError:
        csa = None
    count = (csa and csareader.get_n_mosaic(csa)) or fields.private(0x19, "SIEMENS MR HEADER", 0x0A)
    side = math.ceil(math.sqrt(count)) if isinstance(count, int) and count > 0 else 0
    if not side or header.Rows % side or header.Columns % side:
        raise ValueError(
            "it is a Siemens mosaic whose number of slices is missing or does not fit the "
            "picture; export it again with its private fields"
        )
    start = image_plane(fields)
    if not step:
        places = [ImagePlane()] * count
    elif start.in_patient and csa and csareader.get_slice_normal(csa) is not None:
        mosaic = dicomwrappers.MosaicWrapper(header, csa, count)
        step = math.copysign(step, mosaic.slice_normal @ start.normal)
        start = start._replace(position=tuple(mosaic.image_position))
        places = start.moved(step * np.arange(count))
    else:  # nothing says which way the slices run
        places = ImagePlane((0.0, 0.0, 0.0)).moved(abs(step) * np.arange(count))
    height, width = header.Rows // side, header.Columns // side
    corners = ((height * (i // side), width * (i % side)) for i in range(count))
    tiles = [(slice(top, top + height), slice(left, left + width)) for top, left in corners]
    return list(zip(tiles, places, strict=True))


def _orientation(fields: Fields, name: str) -> tuple[float, ...]:
    """Two unit vectors at right angles, or nothing if the field holds something else."""
    cosines = fields.numbers(name, 6)
    if not cosines:
        return ()
    row, column = cosines[:3], cosines[3:]
    errors = (math.hypot(*row) - 1, math.hypot(*column) - 1, np.dot(row, column))
    if max(map(abs, errors)) > 2 * SAME_DIRECTION:
        return ()
    return tuple(value / math.hypot(*vector) for vector in (row, column) for value in vector)

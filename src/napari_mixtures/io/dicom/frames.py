"""The frames of one DICOM file: what each shows, where it lies and when it was taken."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from pydicom import uid

from ..lazy_files import Box, FileSnapshot, reading
from .contrasts import Contrast, contrast, frame_contrasts
from .fields import Fields
from .intensities import COLOUR, Intensities, intensities, is_lossy, rescale
from .pixels import PixelData, find_pixels, read_header
from .places import ImagePlane, frame_places, mosaic_tiles
from .scale import PixelSpacing, frame_scale
from .times import PullbackMotor, Timestamps, cine_times, frame_interval, pullback, timestamps

TOMOGRAPHIC_MODALITIES = ("CT", "MR", "PT", "OPT")
"""Modalities whose frames are slices, unless the file gives them a frame rate."""
CINE_MODALITIES = ("US", "IVUS", "XA", "RF")
"""Modalities whose frames are moments, unless the file gives them a slice step."""


class FramePixels(NamedTuple):
    """All that it takes to read a frame's pixels, and all of a file that a scan keeps.

    No field about the patient is in it, nor any date or identifier.
    """

    pixels: PixelData
    number: int
    tile: Box
    intensities: Intensities


@dataclass(frozen=True, eq=False)
class Instance:
    """What holds for a whole file. It serves to sort frames, and no scan keeps it.

    `step` is the stated distance between slices in mm, and `interval` that between frames in
    seconds. `stacked` says that frames with no position are slices rather than moments. A file is
    `incidental` if it is a scout or a screenshot, and `converted` if it is a bare picture that a
    tool has wrapped in DICOM, with a new series for each file.
    """

    path: Path
    patient: tuple[Any, ...]
    series: tuple[str, ...]
    number: float
    count: int
    step: float | None
    thickness: float | None
    interval: float | None
    times: list[float] | None
    pullback: PullbackMotor | None
    stacked: bool
    lossy: bool
    hounsfield: bool
    incidental: bool
    converted: bool


class Frame(NamedTuple):
    """One picture of a file, with all that is needed to sort it into a stack."""

    plane: FramePixels
    instance: Instance
    shape: tuple[int, ...]
    place: ImagePlane
    scale: PixelSpacing
    contrast: Contrast
    timestamps: Timestamps


def read_frames(path: Path) -> list[Frame]:
    """A file's frames, or none if it is a report, a spectrum or the like."""
    with reading(path):
        source = FileSnapshot.of(path)
        with path.open("rb") as file:
            header = read_header(file)
            if _holds_no_image(header, file.tell() >= source.size):
                return []
            _refuse_tiles(header)
            pixels = find_pixels(header, file, source)
        return _frames(header, pixels)


def _holds_no_image(header: Any, ended: bool) -> bool:
    """Whether this is a report or the like. `ended` says that no pixel data follows."""
    kind = header.file_meta.get("MediaStorageSOPClassUID") or header.get("SOPClassUID")
    if ended and (kind == uid.MRSpectroscopyStorage or "SpectroscopyData" in header):
        return True
    if ended and kind and "Image" not in kind.name and "BitsAllocated" not in header:
        return True
    if "Rows" not in header:
        raise ValueError("it is truncated, or it is not a DICOM image")
    return False


def _refuse_tiles(header: Any) -> None:
    whole = (header.get("TotalPixelMatrixRows"), header.get("TotalPixelMatrixColumns"))
    slide = header.get("SOPClassUID") == uid.VLWholeSlideMicroscopyImageStorage
    several = int(header.get("NumberOfFrames") or 1) > 1
    tiled = str(header.get("DimensionOrganizationType")).startswith("TILED")
    if (any(whole) and whole != (header.Rows, header.Columns)) or (several and (slide or tiled)):
        raise ValueError("it is a tiled whole-slide image; convert it to OME-TIFF or OME-Zarr")


def _frames(header: Any, pixels: PixelData) -> list[Frame]:
    """Describe each frame of a file, and each tile of a Siemens mosaic as a frame."""
    shared = Fields(header)
    for groups in shared.values("SharedFunctionalGroupsSequence"):
        shared = shared.within(groups)
    per_frame = [
        shared.within(frame_groups)
        for frame_groups in shared.values("PerFrameFunctionalGroupsSequence")
    ]
    if 0 < len(per_frame) < pixels.count:
        raise ValueError(f"it claims {pixels.count:,} frames, but describes {len(per_frame):,}")
    per_frame = per_frame[: pixels.count] or [shared] * pixels.count

    tiles = mosaic_tiles(shared) if "MOSAIC" in shared.values("ImageType") else []
    instance = _instance(per_frame[0], pixels, len(tiles) or pixels.count)
    samples = (3,) if header.PhotometricInterpretation in COLOUR else ()
    shape = (header.Rows, header.Columns, *samples)
    by_rescale = {rescale(fields): fields for fields in dict.fromkeys(per_frame)}
    maps = {key: intensities(fields) for key, fields in by_rescale.items()}
    described = {
        fields: (maps[rescale(fields)], frame_scale(fields), contrast(fields), timestamps(fields))
        for fields in dict.fromkeys(per_frame)
    }
    frames = []
    rows = zip(
        per_frame, frame_places(per_frame), frame_contrasts(shared, pixels.count), strict=True
    )
    for i, (fields, place, contrast_values) in enumerate(rows):
        values, scale, common, times = described[fields]
        plane = FramePixels(pixels, i, (), values)
        frames.append(Frame(plane, instance, shape, place, scale, common | contrast_values, times))
    if not tiles:
        return frames
    shape = (*(part.stop - part.start for part in tiles[0][0]), *samples)
    return [
        whole._replace(plane=whole.plane._replace(tile=tile), shape=shape, place=place)
        for whole in frames
        for tile, place in tiles
    ]


def _instance(fields: Fields, pixels: PixelData, count: int) -> Instance:
    header, modality = fields.header, fields.get("Modality")
    step, thickness = (
        abs(fields.number(name) or 0) or None for name in ("SpacingBetweenSlices", "SliceThickness")
    )
    interval, times = frame_interval(fields), cine_times(fields, pixels.count)
    sliced = step or (
        modality not in CINE_MODALITIES and (thickness or modality in TOMOGRAPHIC_MODALITIES)
    )
    captured = fields.get("SOPClassUID") == uid.SecondaryCaptureImageStorage
    labels = ("Modality", "SeriesNumber", "InstanceNumber")
    return Instance(
        path=pixels.source.path,
        # Undecoded, since pydicom's warning about a malformed value would quote it.
        patient=tuple(
            getattr(header.get_item(name), "value", None) or None
            for name in ("PatientID", "PatientName")
        ),
        series=(str(fields.get("SeriesInstanceUID")), str(fields.get("VolumeFrameOfReferenceUID"))),
        number=fields.number("InstanceNumber") or 0,
        count=count,
        step=step,
        thickness=thickness,
        interval=interval,
        times=times,
        pullback=pullback(fields),
        stacked=count > pixels.count or (bool(sliced) and not (interval or times)),
        lossy=is_lossy(header),
        hounsfield=modality == "CT",
        incidental=captured or "LOCALIZER" in fields.values("ImageType"),
        converted=captured and not any(map(fields.values, labels)),
    )

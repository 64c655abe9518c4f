"""The frames of one DICOM file: where each lies, and its intensities as a viewer has them.

A `Frame` holds only numbers and a path, so no field about the patient can travel with a scan.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pydicom
from pydicom import uid
from pydicom.fileutil import read_undefined_length_value
from pydicom.pixels import apply_color_lut, apply_modality_lut, pixel_array
from pydicom.pixels.utils import get_expected_length
from pydicom.tag import SequenceDelimiterTag

from ..data.units import seconds
from . import dicom_codecs  # noqa: F401 (registers itself with pydicom)
from .lazy_files import Source, reading

ELEMENT_HEADER = 12  # bytes of tag, type and length ahead of compressed pixel data
REGION_2D, REGION_CM = 1, 3  # an ultrasound region's spatial format and units


@dataclass(frozen=True)
class Frame:
    """Lengths are in mm, except that `pixel` (y, x) is only a ratio unless `calibrated`.

    `index` is None where the file is read whole. `stacked` says that frames with no position are
    slices rather than moments. `interval` is in seconds.
    """

    source: Source
    index: int | None
    order: tuple[int, int]
    shape: tuple[int, ...]
    dtype: np.dtype
    rescale: tuple[float, float]
    nodata: float | None
    pixel: tuple[float, ...]
    calibrated: bool
    thickness: float | None
    position: tuple[float, ...]
    orientation: tuple[float, ...]
    stacked: bool
    interval: float | None

    def pixels(self) -> np.ndarray:
        path = self.source.path
        with reading(path):
            self.source.check()
            if self.index is None:
                header = _dataset(path)
                stored = pixel_array(header, index=self.order[1])
            else:
                header = pydicom.Dataset()
                stored = pixel_array(path, index=self.index, ds_out=header)
            return _shown(stored, header, self.rescale).astype(self.dtype).reshape(self.shape)


def read_frames(path: Path) -> tuple[str, list[Frame]]:
    """The series that a file belongs to, and its frames: none if it is a report or the like."""
    with reading(path):
        source = Source.of(path)
        with path.open("rb") as file:
            header = _dataset(file, stop_before_pixels=True)
            if "Rows" not in header:
                kind = header.file_meta.get("MediaStorageSOPClassUID") or header.get("SOPClassUID")
                if kind and "Image" not in kind.name and file.tell() >= source.size:
                    return "", []
                raise ValueError("it is truncated, or it is not a DICOM image")
            _check_pixels(header, file, source)
        return str(header.get("SeriesInstanceUID")), _frames(header, source)


def _dataset(file: Any, stop_before_pixels: bool = False) -> Any:
    """A file's data set, even from an old scanner that wrote no preamble."""
    header = pydicom.dcmread(file, stop_before_pixels=stop_before_pixels, force=True)
    if not header.file_meta.get("TransferSyntaxUID"):
        implicit, little = header.original_encoding
        explicit = uid.ExplicitVRLittleEndian if little else uid.ExplicitVRBigEndian
        header.file_meta.TransferSyntaxUID = uid.ImplicitVRLittleEndian if implicit else explicit
    return header


def _check_pixels(header: Any, file: Any, source: Source) -> None:
    """With `file` at the start of the pixel data, check that all of it follows."""
    syntax = header.file_meta.TransferSyntaxUID
    if syntax.is_deflated:
        return
    if file.tell() + ELEMENT_HEADER > source.size or "BitsAllocated" not in header:
        raise ValueError("it is truncated, or it has no pixel data")
    if not syntax.is_compressed:
        tag = 8 if syntax.is_implicit_VR else ELEMENT_HEADER
        source.require(file.tell() + tag + get_expected_length(header))
        return
    try:
        pydicom.pixels.get_decoder(syntax)
    except NotImplementedError as error:
        raise ValueError(f"{syntax.name} is not supported; export it uncompressed") from error
    file.seek(ELEMENT_HEADER, 1)
    try:
        read_undefined_length_value(file, True, SequenceDelimiterTag, defer_size=0)
    except EOFError as error:
        raise ValueError("it is truncated within its pixel data") from error


def _frames(header: Any, source: Source) -> list[Frame]:
    count = int(header.get("NumberOfFrames") or 1)
    whole = count == 1 or header.preamble is None or header.file_meta.TransferSyntaxUID.is_deflated
    shared = (header.get("SharedFunctionalGroupsSequence") or [{}])[0]
    own = header.get("PerFrameFunctionalGroupsSequence") or ()
    offsets = _numbers(header, "GridFrameOffsetVector")
    interval = _interval(header)
    coloured = header.SamplesPerPixel > 1 or header.PhotometricInterpretation == "PALETTE COLOR"
    shape = (header.Rows, header.Columns, 3) if coloured else (header.Rows, header.Columns)
    region, detector = _region_pixel(header), _numbers(header, "ImagerPixelSpacing", 2)
    values: dict[tuple[float, float], tuple[np.dtype, float | None]] = {}
    frames = []
    for i in range(count):
        groups = (own[i] if i < len(own) else {}, shared)
        measures, place, plane, transform = (
            next((group[name][0] for group in groups if group.get(name)), header)
            for name in (
                "PixelMeasuresSequence",
                "PlanePositionSequence",
                "PlaneOrientationSequence",
                "PixelValueTransformationSequence",
            )
        )
        slope = _numbers(transform, "RescaleSlope", 1) or (1.0,)
        intercept = _numbers(transform, "RescaleIntercept", 1) or (0.0,)
        rescale = (slope[0] or 1.0, intercept[0])
        if rescale not in values:
            values[rescale] = _values(header, rescale)
        sizes = (region, _numbers(measures, "PixelSpacing", 2), detector)
        pixel = next((size for size in sizes if size and min(size) > 0), ())
        ratio = _numbers(header, "PixelAspectRatio", 2)
        aspect = (ratio[0] / ratio[1], 1.0) if ratio and min(ratio) > 0 else (1.0, 1.0)
        between = _numbers(measures, "SpacingBetweenSlices", 1)
        thickness = between or _numbers(measures, "SliceThickness", 1)
        orientation = _numbers(plane, "ImageOrientationPatient", 6)
        position = _numbers(place, "ImagePositionPatient", 3)
        if position and orientation and len(offsets) == count:
            normal = np.cross(orientation[:3], orientation[3:])
            position = tuple((position + (offsets[i] - offsets[0]) * normal).tolist())
        elif count > 1 and place is header:
            position = ()  # that of the first frame only
        timed = interval is not None or header.get("Modality") in ("US", "IVUS", "XA", "RF")
        frames.append(
            Frame(
                source=source,
                index=None if whole else i,
                order=(int((_numbers(header, "InstanceNumber", 1) or (0,))[0]), i),
                shape=shape,
                dtype=values[rescale][0],
                rescale=rescale,
                nodata=values[rescale][1],
                pixel=pixel or aspect,
                calibrated=bool(pixel),
                thickness=abs(thickness[0]) if thickness else None,
                position=position,
                orientation=orientation,
                stacked=bool(thickness) and (not timed or (bool(between) and interval is None)),
                interval=interval,
            )
        )
    return frames


def _numbers(header: Any, name: str, count: int | None = None) -> tuple[float, ...]:
    """The values of a field, or none if it is absent, malformed or not `count` long."""
    try:
        numbers = np.array(header.get(name), float, ndmin=1)
    except ValueError:
        return ()
    usable = np.isfinite(numbers).all() and count in (None, len(numbers))
    return tuple(numbers.tolist()) if usable else ()


def _interval(header: Any) -> float | None:
    if time := _numbers(header, "FrameTime", 1):
        return seconds(time[0], "ms")
    if gaps := _numbers(header, "FrameTimeVector")[1:]:
        return seconds(np.mean(gaps), "ms")
    rate = _numbers(header, "CineRate", 1)
    return 1 / rate[0] if rate and rate[0] > 0 else None


def _region_pixel(header: Any) -> tuple[float, ...]:
    """The pixel size of the largest ultrasound region that is a picture and not a trace."""

    def area(region: Any) -> int:
        width = region.get("RegionLocationMaxX1", 0) - region.get("RegionLocationMinX0", 0)
        return width * (region.get("RegionLocationMaxY1", 0) - region.get("RegionLocationMinY0", 0))

    for region in sorted(header.get("SequenceOfUltrasoundRegions") or (), key=area, reverse=True):
        units = {region.get(f"PhysicalUnits{axis}Direction") for axis in "YX"}
        steps = [region.get(f"PhysicalDelta{axis}") for axis in "YX"]
        if region.get("RegionSpatialFormat") == REGION_2D and units == {REGION_CM} and all(steps):
            return tuple(10 * abs(step) for step in steps)
    return ()


def _values(header: Any, rescale: tuple[float, float]) -> tuple[np.dtype, float | None]:
    """The type that holds every intensity a frame could have, and that of its padding."""
    if "BitsStored" not in header:
        return np.dtype(np.float64 if header.BitsAllocated > 32 else np.float32), None
    stored = pydicom.pixels.utils.pixel_dtype(header)
    low = -(2 ** (header.BitsStored - 1)) if header.PixelRepresentation else 0
    ends = _shown(np.array([low, low + 2**header.BitsStored - 1], stored), header, rescale)
    dtype = ends.dtype
    if dtype.kind == "f":
        exact = all(value.is_integer() for value in rescale) and np.abs(ends).max() < 2**15
        dtype = np.dtype(np.int16) if exact else np.result_type(stored, np.float32)
    padding = header.get("PixelPaddingValue")
    if not isinstance(padding, int) or not header.PhotometricInterpretation.startswith("MONO"):
        return dtype, None
    return dtype, float(
        _shown(np.array([padding]).astype(stored), header, rescale).astype(dtype)[0]
    )


def _shown(stored: np.ndarray, header: Any, rescale: tuple[float, float]) -> np.ndarray:
    """Intensities from stored values. pydicom has already turned YBR into RGB."""
    kind = header.PhotometricInterpretation
    if kind == "PALETTE COLOR":
        table = apply_color_lut(np.arange(2**header.BitsStored), header)[:, :3]
        if header.BitsStored <= 8:  # tables are mostly of 16 bits, of which a screen gets 8
            table = (table >> 8 if table.max() > 255 else table).astype(np.uint8)
        return table[stored]
    if header.SamplesPerPixel > 1:
        return stored
    inverted = kind == "MONOCHROME1"
    if header.get("ModalityLUTSequence"):
        bits = header.ModalityLUTSequence[0].LUTDescriptor[2]
        mapped = apply_modality_lut(stored, header)
        return (2**bits - 1) - mapped if inverted else mapped
    if inverted:
        stored = (2**header.BitsStored - 1 if stored.dtype.kind == "u" else -1) - stored
    return stored if rescale == (1, 0) else stored * np.float64(rescale[0]) + rescale[1]

"""The size of a DICOM frame's pixels in the patient, where the file can be trusted for it."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from .fields import Fields

REGION_2D = 1
"""The spatial format of an ultrasound region that is a picture and no trace (PS3.3 C.8.5.5)."""
REGION_CM = 3
"""A region's code for centimetres."""
SAME_SIZE = 1e-3
"""The share by which pixel sizes may differ through being written with few digits."""


class PixelSpacing(NamedTuple):
    """A pixel's size along (y, x), in mm if `calibrated` and otherwise only as a ratio.

    `doubt` is a sentence on why a size in the file is not used.
    """

    pixel: tuple[float, ...]
    calibrated: bool = True
    doubt: str = ""


def frame_scale(fields: Fields) -> PixelSpacing:
    """A frame's pixel size, from its ultrasound regions, its PixelSpacing or its detector."""
    ratio = _sizes(fields, "PixelAspectRatio") or (1.0, 1.0)
    unknown = PixelSpacing((ratio[0] / ratio[1], 1.0), False)
    regions = [Fields(item) for item in fields.values("SequenceOfUltrasoundRegions")]
    pictures = [pixel for region in regions if (pixel := _region_pixel(region))]
    pixel = pictures[0] if pictures else _in_patient(fields)
    if not pixel:
        return unknown
    rows, columns = fields.get("Rows"), fields.get("Columns")
    bottom, right = (
        max((region.number(f"RegionLocationMax{corner}") or 0 for region in regions), default=0)
        for corner in ("Y1", "X1")
    )
    # The last pixel is at Columns - 1, but scanners also write Columns.
    if bottom > rows or right > columns:
        return unknown._replace(
            doubt=f"The file's scale is for a picture of at least {right:.0f} x {bottom:.0f} "
            f"pixels, but this one has {columns} x {rows}, so it has been resized or cropped."
        )
    if pictures and not _same_size(pictures):
        return unknown._replace(doubt=f"The picture has regions {_describe_scales(pictures)}.")
    return PixelSpacing(pixel)


def common_scale(scales: list[PixelSpacing]) -> PixelSpacing:
    """The scale that holds for every one of some frames, if there is one."""
    distinct = list(dict.fromkeys(scales))
    sizes = [scale.pixel for scale in distinct if scale.calibrated]
    if len(sizes) == len(distinct):
        if _same_size(sizes):
            return distinct[0]
        doubt = f"The frames are {_describe_scales(sizes)}."
    else:
        otherwise = "Only some of the frames state a scale." if sizes else ""
        doubt = next((scale.doubt for scale in distinct if scale.doubt), otherwise)
    ratios = [(scale.pixel[0] / scale.pixel[1], 1.0) for scale in distinct]
    return PixelSpacing(ratios[0] if _same_size(ratios) else (1.0, 1.0), False, doubt)


def _region_pixel(region: Fields) -> tuple[float, ...]:
    """The (y, x) pixel size in mm of a 2-D ultrasound region, or empty for another kind."""
    units = {region.get(f"PhysicalUnits{axis}Direction") for axis in "YX"}
    steps = tuple(10 * abs(region.number(f"PhysicalDelta{axis}") or 0) for axis in "YX")
    picture = region.get("RegionSpatialFormat") == REGION_2D and units == {REGION_CM}
    return steps if picture and all(steps) else ()


def _in_patient(fields: Fields) -> tuple[float, ...]:
    """The (y, x) pixel size in mm, corrected for any X-ray magnification, or empty.

    A PixelSpacing that equals the detector's has not been corrected (PS3.3 10.7.1.1).
    """
    stated = _sizes(fields, "PixelSpacing") or _sizes(fields, "ObjectPixelSpacingInCenterOfBeam")
    detector = _sizes(fields, "ImagerPixelSpacing")
    if not detector:
        return stated
    if stated and (fields.get("PixelSpacingCalibrationType") or not _same_size([stated, detector])):
        return stated
    factor = fields.number("EstimatedRadiographicMagnificationFactor")
    far = fields.number("DistanceSourceToDetector")
    near = fields.number("DistanceSourceToPatient", "DistanceSourceToIsocenter")
    if not factor and far and near:
        factor = far / near
    return tuple(size / max(factor or 1, 1) for size in detector)


def _sizes(fields: Fields, name: str) -> tuple[float, ...]:
    sizes = fields.numbers(name, 2)
    return sizes if sizes and min(sizes) > 0 else ()


def _same_size(pixels: Collection[tuple[float, ...]]) -> bool:
    return all(max(sizes) <= min(sizes) * (1 + SAME_SIZE) for sizes in zip(*pixels, strict=True))


def _describe_scales(pixels: list[tuple[float, ...]]) -> str:
    return f"at different scales, from {np.min(pixels):.4g} to {np.max(pixels):.4g} mm a pixel"

"""Pixel size, channel names and the like, from each dialect of TIFF."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any
from xml.etree import ElementTree

import numpy as np

from ...data import checks
from ...data.units import METRES, SECONDS, Length, seconds, symbol
from ..axes import frame_timing
from .geotiff import map_geometry

GDAL_METADATA = 42112  # a tag
GDAL_NODATA = 42113  # a tag
PALETTE = 3  # a photometric interpretation
RESOLUTION_UNITS = {2: "in", 3: "cm", 4: "mm", 5: "µm"}
FINEST_PRINT = 1200
"""In dots an inch: the most that publishers ask for. A microscope's pixels are smaller."""
DOTS_ROUNDING = 0.03
"""In dots an inch: what is lost where a resolution was kept as whole dots a metre."""
DOTS_IN_5_MM = 127
"""A multiple of so many dots an inch is a round size in mm: 254 of them are 0.1 mm each."""
ROUNDED_PER_CM = (1, 28, 38, 59, 118)
"""No resolution, and 72, 96, 150 and 300 dots an inch, as whole dots a centimetre."""
POLYNOMIALS = range(4)
"""ImageJ's numbers for the calibration functions of degree 1 to 4."""


@dataclass(frozen=True)
class TiffMetadata:
    """What a file says of one series.

    `planes` is how many it claims. `palette` is (entries, 3), if it may be needed. `calibration`
    holds the coefficients of a polynomial of the stored values, and `doubt` says why a stated
    pixel size is left out.
    """

    steps: dict[str, Length] = field(default_factory=dict)
    starts: dict[str, Length] = field(default_factory=dict)
    frame_interval: float | None = None
    frame_times: tuple[float, ...] = ()
    channels: Sequence[str | None] = ()
    nodata: float | None = None
    planes: int = 0
    palette: np.ndarray | None = None
    calibration: tuple[float, ...] = ()
    doubt: str | None = None


def ome_images(ome: ElementTree.Element | None) -> list[ElementTree.Element]:
    """The Pixels element of each series."""
    images = [] if ome is None else ome.findall("{*}Image/{*}Pixels")
    return [pixels for pixels in images if pixels.find("{*}TiffData") is not None]


def check_header_sizes(tiff: Any, images: Sequence[ElementTree.Element]) -> None:
    """Raise ValueError for sizes beyond the limits, before tifffile lists every plane."""
    for pixels in images:
        checks.image_size([int(pixels.get(f"Size{axis}", 1)) for axis in "TCZYX"], "tczyx")
        planes = math.prod(int(pixels.get(f"Size{axis}", 1)) for axis in "TCZ")
        listed = (
            int(tiff_data.get("PlaneCount", 1)) for tiff_data in pixels.findall("{*}TiffData")
        )
        checks.image_size([max(planes, *listed)])
    if properties := tiff.imagej_metadata:
        sizes = [int(properties.get(name, 1)) for name in ("frames", "channels", "slices")]
        checks.image_size([max(math.prod(sizes), int(properties.get("images", 1)))])


def metadata(series: Any, number: int, images: Sequence[ElementTree.Element]) -> TiffMetadata:
    """The metadata of series `number` of an open file. `images` are its `ome_images`."""
    page, tiff = series.keyframe, series.parent
    if series.kind == "ome":
        found = _ome(images[min(number, len(images) - 1)])
        if "Z" not in series.axes:  # another axis, such as a lifetime's, may come to be called z
            found["steps"].pop("z", None)
    elif tiff.pages.first.is_svs:
        found = _aperio(page) if number == 0 else {}  # the others are photographs of the slide
    elif tiff.is_imagej:
        found = _imagej(tiff.imagej_metadata, page)
    elif page.is_geotiff:
        found = map_geometry(page.geotiff_tags)
    else:
        found = _plain(page)
    if GDAL_METADATA in page.tags and not found.get("channels"):
        items = ElementTree.fromstring(page.tags.valueof(GDAL_METADATA))
        names = {item.get("sample"): item.text for item in items.findall("*[@role='description']")}
        found["channels"] = [names.get(str(i)) for i in range(page.samplesperpixel)]
    return TiffMetadata(**found, nodata=_nodata(page))


def _ome(pixels: ElementTree.Element) -> dict[str, Any]:
    """The fields of `TiffMetadata`, from an OME Pixels element."""
    planes = [plane.attrib for plane in pixels.findall("{*}Plane")]
    first = planes[0] if planes else {}
    steps, starts = {}, {}
    for axis in "ZYX":
        if size := pixels.get(f"PhysicalSize{axis}"):
            steps[axis.lower()] = Length(float(size), pixels.get(f"PhysicalSize{axis}Unit", "µm"))
        unit = first.get(f"Position{axis}Unit")
        if symbol(unit) in METRES and f"Position{axis}" in first:
            starts[axis.lower()] = Length(float(first[f"Position{axis}"]), unit)
    interval = seconds(pixels.get("TimeIncrement"), pixels.get("TimeIncrementUnit", "s"))
    timed = frame_timing(_plane_times(planes, int(pixels.get("SizeT", 1))))
    # The increment is what the microscope was asked for, and the times are what it did.
    if not timed or (interval and math.isclose(interval, timed["frame_interval"])):
        timed["frame_interval"] = interval
    return {
        "steps": steps,
        "starts": starts,
        **timed,
        "channels": [channel.get("Name") for channel in pixels.findall("{*}Channel")],
    }


def _plane_times(planes: list[dict[str, str]], count: int) -> np.ndarray:
    """Each frame's time in seconds, or none unless all have one."""
    found = {
        int(p.get("TheT", 0)): float(p["DeltaT"])
        * SECONDS.get(symbol(p.get("DeltaTUnit", "s")) or "", np.nan)
        for p in planes
        if "DeltaT" in p and p.get("TheZ") == p.get("TheC") == "0"
    }
    times = np.array([found[frame] for frame in sorted(found)])
    return times if len(times) == count else times[:0]


def _aperio(page: Any) -> dict[str, Any]:
    """The fields of `TiffMetadata`, from an Aperio slide's microns per pixel (MPP)."""
    found = re.search(r"\|\s*MPP\s*=\s*(\d+[.,]?\d*)", page.description)
    step = found and Length(float(found[1].replace(",", ".")), "µm")
    return {"steps": {"y": step, "x": step}} if step else _plain(page)


def _imagej(properties: dict[str, Any], page: Any) -> dict[str, Any]:
    """The fields of `TiffMetadata`, from an ImageJ description."""
    properties = {key: _unescaped(value) for key, value in properties.items()}
    unit = properties.get("unit")
    steps = _pixel_size(page, unit)
    doubt = _print_resolution(steps) if symbol(unit) == "in" else None
    if doubt:  # ImageJ takes a picture's dots an inch for a calibration, and saves them as one
        steps, properties = (
            {},
            {key: value for key, value in properties.items() if key != "spacing"},
        )
    if "y" in steps:
        steps["y"] = Length(steps["y"].value, properties.get("yunit", unit))
    if "spacing" in properties:
        steps["z"] = Length(float(properties["spacing"]), properties.get("zunit", unit))
    # The origin is the pixel at which the coordinate is zero.
    starts = {
        axis: Length(0.0 - float(properties.get(f"{axis}origin", 0)) * step.value, step.unit)
        for axis, step in steps.items()
    }
    interval = seconds(properties.get("finterval"), properties.get("tunit", "s"))
    # Each plane has a label. They name the channels if they are the same all through the stack.
    labels, count = properties.get("Labels", ()), properties.get("channels", 1)
    named = isinstance(labels, list) and count > 1
    named = named and labels == labels[:count] * (len(labels) // count)
    return {
        "steps": steps,
        "starts": starts,
        "frame_interval": interval,
        "channels": labels[:count] if named else (),
        "planes": properties.get("images", 0) // (page.shaped[-1] if count > 1 else 1),
        "calibration": _calibration(properties) if page.dtype.kind == "u" else (),
        "doubt": doubt,
    }


def _calibration(properties: dict[str, Any]) -> tuple[float, ...]:
    """The coefficients of ImageJ's calibration, constant first, if it is a polynomial.

    ImageJ stores signed 16 bits by adding 32768, with a calibration that subtracts it again.
    """
    if properties.get("cf") not in POLYNOMIALS:
        return ()
    return tuple(float(properties.get(f"c{power}", 0)) for power in range(properties["cf"] + 2))


def _unescaped(value: Any) -> Any:
    """Decode the Java escapes in which ImageJ writes text that is not ASCII."""
    if not isinstance(value, str):
        return value
    return re.sub(r"\\u([0-9a-fA-F]{4})", lambda found: chr(int(found[1], 16)), value)


def _plain(page: Any) -> dict[str, Any]:
    """The fields of `TiffMetadata`, from the baseline resolution and palette tags."""
    found: dict[str, Any] = {}
    unit = RESOLUTION_UNITS.get(page.tags.valueof("ResolutionUnit", 2))
    steps = _pixel_size(page, unit)
    if unit and "x" in steps:
        found["doubt"] = _print_resolution(steps)
        if not found["doubt"]:
            found["steps"] = {axis: Length(step.to("mm"), "mm") for axis, step in steps.items()}
    # In the other dialects a palette only colours values that mean something themselves.
    if page.photometric == PALETTE and page.colormap is not None:
        palette = page.colormap.T
        found["palette"] = (palette >> 8 if palette.max() > 255 else palette).astype(np.uint8)
    return found


def _print_resolution(steps: dict[str, Length]) -> str | None:
    """Why a resolution says nothing of the specimen, if it is one that a screen or printer has."""
    if "x" not in steps:
        return None
    dots = 1 / steps["x"].to("in")
    whole = round(dots)
    usual = abs(dots - whole) <= DOTS_ROUNDING and whole <= FINEST_PRINT and whole % DOTS_IN_5_MM
    if usual or (steps["x"].unit == "cm" and round(1 / steps["x"].value, 6) in ROUNDED_PER_CM):
        return f"The file's {dots:.0f} dots an inch are taken to be for a screen or a printer."
    return None


def _pixel_size(page: Any, unit: str | None) -> dict[str, Length]:
    """The step along y and x, from the XResolution and YResolution tags."""
    ratios = {axis: page.tags.valueof(f"{axis.upper()}Resolution", (0, 0)) for axis in "yx"}
    return {axis: Length(r[1] / r[0], unit) for axis, r in ratios.items() if r[0] and r[1]}


def _nodata(page: Any) -> float | None:
    """GDAL's nodata value in the pixels' type, or None if it is absent or not finite."""
    value = float(str(page.tags.valueof(GDAL_NODATA) or "nan").replace(",", "."))
    if not math.isfinite(value):
        return None
    if page.dtype.kind == "f":
        limit = float(np.finfo(page.dtype).max)
        return float(page.dtype.type(min(max(value, -limit), limit)))
    return value

"""Pixel size, channel names and the like, from each dialect of TIFF."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any
from xml.etree import ElementTree

import numpy as np

from ..data.units import METRES, Length, seconds, symbol

GDAL_METADATA, GDAL_NODATA = 42112, 42113  # tags
GEO_UNITS = {9001: "m", 9002: "ft", 9003: "ft"}
GEOGRAPHIC_MODEL, PIXEL_IS_POINT, PALETTE = 2, 2, 3  # values of tags
RESOLUTION_UNITS = {2: "in", 3: "cm", 4: "mm", 5: "µm"}
# Dots an inch that programs write by default, and that say nothing of the specimen.
PRINT_RESOLUTIONS = (1, 72, 75, 96, 100, 120, 144, 150, 180, 200, 240, 300, 350, 400, 600)


@dataclass(frozen=True)
class Metadata:
    """`planes` is how many the file says it has; `palette` is (entries, 3), if it may be needed."""

    steps: dict[str, Length] = field(default_factory=dict)
    starts: dict[str, Length] = field(default_factory=dict)
    frame_interval: float | None = None
    channels: Sequence[str | None] = ()
    nodata: float | None = None
    planes: int = 0
    palette: np.ndarray | None = None


def metadata(tiff: Any, number: int) -> Metadata:
    """What an open `TiffFile` says of one of its series."""
    series = tiff.series[number]
    page = series.keyframe
    if series.kind == "ome":
        found = _ome(tiff.ome_metadata, number)
    elif tiff.is_imagej:
        found = _imagej(tiff.imagej_metadata, page)
    elif page.is_geotiff:
        found = _geo(page.geotiff_tags)
    else:
        found = _plain(page)
    if GDAL_METADATA in page.tags and not found.get("channels"):
        items = ElementTree.fromstring(page.tags.valueof(GDAL_METADATA))
        names = {item.get("sample"): item.text for item in items.findall("*[@role='description']")}
        found["channels"] = [names.get(str(i)) for i in range(page.samplesperpixel)]
    return Metadata(**found, nodata=_nodata(page))


def _ome(xml: str, number: int) -> dict[str, Any]:
    images = ElementTree.fromstring(xml).findall("{*}Image/{*}Pixels")
    stored = [pixels for pixels in images if pixels.find("{*}TiffData") is not None]
    pixels = stored[min(number, len(stored) - 1)]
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
    timed = [p for p in planes if "DeltaT" in p and p.get("TheZ") == p.get("TheC") == "0"]
    if interval is None and len(timed) > 1:
        gaps = np.diff(sorted(float(plane["DeltaT"]) for plane in timed))
        interval = seconds(np.median(gaps), timed[0].get("DeltaTUnit", "s"))
    channels = [channel.get("Name") for channel in pixels.findall("{*}Channel")]
    return {"steps": steps, "starts": starts, "frame_interval": interval, "channels": channels}


def _imagej(about: dict[str, Any], page: Any) -> dict[str, Any]:
    about = {key: _unescaped(value) for key, value in about.items()}
    unit = about.get("unit")
    steps = _pixel_size(page, unit)
    if "y" in steps:
        steps["y"] = Length(steps["y"].value, about.get("yunit", unit))
    if "spacing" in about:
        steps["z"] = Length(float(about["spacing"]), about.get("zunit", unit))
    # The origin is the pixel at which the coordinate is zero.
    starts = {
        axis: Length(0.0 - float(about.get(f"{axis}origin", 0)) * step.value, step.unit)
        for axis, step in steps.items()
    }
    interval = seconds(about.get("finterval"), about.get("tunit", "s"))
    # Each plane has a label. They name the channels if they are the same all through the stack.
    labels, count = about.get("Labels", ()), about.get("channels", 1)
    named = isinstance(labels, list) and count > 1
    named = named and labels == labels[:count] * (len(labels) // count)
    return {
        "steps": steps,
        "starts": starts,
        "frame_interval": interval,
        "channels": labels[:count] if named else (),
        "planes": about.get("images", 0) // (page.shaped[-1] if count > 1 else 1),
    }


def _unescaped(value: Any) -> Any:
    """ImageJ writes what is not ASCII as Java does."""
    if not isinstance(value, str):
        return value
    return re.sub(r"\\u([0-9a-fA-F]{4})", lambda found: chr(int(found[1], 16)), value)


def _geo(tags: dict[str, Any]) -> dict[str, Any]:
    """Rows run south, so y is the northing negated. An origin is the centre of the first pixel."""
    degrees = tags.get("GTModelTypeGeoKey") == GEOGRAPHIC_MODEL
    unit = "deg" if degrees else GEO_UNITS.get(tags.get("ProjLinearUnitsGeoKey", 9001))
    if "ModelPixelScale" in tags:
        width, height = tags["ModelPixelScale"][:2]
        column, row, _, east, north = np.ravel(tags.get("ModelTiepoint", [0] * 6))[:5]
        east, north = east - column * width, north + row * height
    elif "ModelTransformation" in tags:
        matrix = np.reshape(tags["ModelTransformation"], (4, 4))
        (width, height), (east, north) = np.hypot(*matrix[:2, :2]), matrix[:2, 3]
    else:
        return {}
    half = 0 if tags.get("GTRasterTypeGeoKey") == PIXEL_IS_POINT else 0.5
    return {
        "steps": {"y": Length(height, unit), "x": Length(width, unit)},
        "starts": {
            "y": Length(half * height - north, unit),
            "x": Length(half * width + east, unit),
        },
    }


def _plain(page: Any) -> dict[str, Any]:
    found: dict[str, Any] = {}
    unit = RESOLUTION_UNITS.get(page.tags.valueof("ResolutionUnit", 2))
    steps = _pixel_size(page, unit)
    if unit and "x" in steps:
        dots = 1 / steps["x"].to("in")
        if not any(math.isclose(dots, usual, rel_tol=0.002) for usual in PRINT_RESOLUTIONS):
            found["steps"] = {axis: Length(step.to("mm"), "mm") for axis, step in steps.items()}
    # In the other dialects a palette only colours values that mean something themselves.
    if page.photometric == PALETTE and page.colormap is not None:
        palette = page.colormap.T
        found["palette"] = (palette >> 8 if palette.max() > 255 else palette).astype(np.uint8)
    return found


def _pixel_size(page: Any, unit: str | None) -> dict[str, Length]:
    ratios = {axis: page.tags.valueof(f"{axis.upper()}Resolution", (0, 0)) for axis in "yx"}
    return {axis: Length(r[1] / r[0], unit) for axis, r in ratios.items() if r[0] and r[1]}


def _nodata(page: Any) -> float | None:
    """The value as the pixels hold it. NaN needs no mention, as it is always left out."""
    value = float(str(page.tags.valueof(GDAL_NODATA) or "nan").replace(",", "."))
    if not math.isfinite(value):
        return None
    if page.dtype.kind == "f":
        limit = float(np.finfo(page.dtype).max)
        return float(page.dtype.type(min(max(value, -limit), limit)))
    return value

"""The size and place of a GeoTIFF's pixels, in the unit of its projection."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ...data.units import METRES, Length

GEOGRAPHIC_MODEL = 2
PIXEL_IS_POINT = 2
DEGREE = (9102, 9122)
"""EPSG's codes for it."""
RIGHT_ANGLE = 1e-3
"""The cosine up to which rows and columns are square to each other."""


def map_geometry(keys: Mapping[str, Any]) -> dict[str, Any]:
    """The fields of `TiffMetadata`, from GeoTIFF keys.

    Rows run south, so y is the northing negated. The origin is the centre of the first pixel.
    """
    if "ModelPixelScale" in keys:
        width, height = keys["ModelPixelScale"][:2]
        column, row, _, east, north = np.ravel(keys.get("ModelTiepoint", [0] * 6))[:5]
        edges = np.diag([width, -height])
        corner = [east, north] - edges @ [column, row]
    elif "ModelTransformation" in keys:
        matrix = np.reshape(keys["ModelTransformation"], (4, 4))
        edges, corner = matrix[:2, :2], matrix[:2, 3]
    else:
        return {}
    width, height = np.hypot(*edges)
    if abs(edges[:, 0] @ edges[:, 1]) > RIGHT_ANGLE * width * height:
        return {"doubt": "The map's pixels are sheared, so their sides do not give their area."}
    half = 0 if keys.get("GTRasterTypeGeoKey") == PIXEL_IS_POINT else 0.5
    east, north = corner + edges @ [half, half]
    factor, unit = _unit(keys)
    return {
        "steps": {"y": Length(height * factor, unit), "x": Length(width * factor, unit)},
        "starts": {"y": Length(-north * factor, unit), "x": Length(east * factor, unit)},
    }


def _unit(keys: Mapping[str, Any]) -> tuple[float, str | None]:
    """The map's unit as a multiple of one of ours, such as 1.000002 ft for a US survey foot."""
    if keys.get("GTModelTypeGeoKey") == GEOGRAPHIC_MODEL:
        return 1.0, "deg" if keys.get("GeogAngularUnitsGeoKey", DEGREE[0]) in DEGREE else None
    metres = keys.get("ProjLinearUnitSizeGeoKey") or _metres(keys)
    if not metres:
        return 1.0, None
    unit = "ft" if round(metres / METRES["ft"], 3) == 1 else "m"
    return metres / METRES[unit], unit


def _metres(keys: Mapping[str, Any]) -> float | None:
    """The length of the unit that the file names, or else of its projection's, from EPSG."""
    import pyproj

    if code := keys.get("ProjLinearUnitsGeoKey"):
        units = pyproj.database.get_units_map("EPSG", "linear", allow_deprecated=True).values()
        return next((unit.conv_factor for unit in units if unit.code == str(int(code))), None)
    try:
        system = pyproj.CRS.from_epsg(int(keys.get("ProjectedCSTypeGeoKey", 0)))
    except pyproj.exceptions.CRSError:
        return None
    return system.axis_info[0].unit_conversion_factor if system.is_projected else None

"""A scan's geometry as JSON, for all that a format has no field for.

Other programs copy a record along with a file that they crop, turn or calibrate. Each part is
therefore believed only while the format's own fields agree with it.
"""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from ..data.scan import COLOUR, LOSSY, SCALE_DOUBT, SOURCE_AXES, SPATIAL, Scan
from ..data.units import Length, symbol
from .writing.affines import affine_along, reordered, stated_affine, written_step

GEOMETRY = "geometry"
"""The key in a file's record."""
NIFTI_FORMS = "nifti_forms"
"""The key in `Scan.metadata` for how a NIfTI source's header placed it."""
SAME = 1e-5
"""The share by which a number may differ after a header has held it in float32."""


def geometry_of(scan: Scan, pixels_kept: bool) -> dict[str, Any]:
    """`pixels_kept` says that the values are the scan's own, and not derived from them."""
    spatial = scan.spatial_axes
    notes = [NIFTI_FORMS, SCALE_DOUBT, COLOUR]
    if pixels_kept:
        notes.append(LOSSY)
    return {
        "sizes": {axis: scan.size(axis) for axis in scan.axes},
        "order": scan.axes,
        "spacing": {axis: scan.known_step(axis) for axis in sorted(spatial)},
        "unit": symbol(scan.unit),
        "origin": dict(sorted(zip(spatial, scan.origin, strict=True))),
        "affine": None if scan.affine is None else affine_along(scan, "xyz").tolist(),
        "frame_interval": _finite(scan.frame_interval),
        "frame_times": list(map(_finite, scan.frame_times)),
        "pullback_mm": list(map(_finite, scan.pullback_mm)),
        "channel_names": list(map(str, scan.channel_names)),
        "nodata": _finite(scan.nodata),
        "metadata": {key: scan.metadata[key] for key in notes if scan.metadata.get(key)},
    }


def restored(scan: Scan, record: Mapping[str, Any]) -> Scan:
    """A scan as its format gives it, with what its record adds."""
    if GEOMETRY not in record:
        return _from_first_release(scan, record)
    kept = record[GEOMETRY]
    same = {axis: scan.size(axis) == kept["sizes"].get(axis, 1) for axis in "tczyx"}
    if all(same.values()):
        scan = replace(scan, metadata={**scan.metadata, SOURCE_AXES: kept["order"]})
    if _same_steps(scan, kept):
        scan = _placed(scan, kept, whole=all(same[axis] for axis in SPATIAL))
    if same["t"] and _agrees(scan.frame_interval, kept["frame_interval"]):
        times, distances = (np.array(kept[key], float) for key in ("frame_times", "pullback_mm"))
        scan = replace(
            scan,
            frame_interval=kept["frame_interval"] if "t" in scan.axes else None,
            frame_times=tuple(times.tolist()),
            pullback_mm=tuple(distances.tolist()),
        )
    if same["c"] and not scan.channel_names:
        scan = replace(scan, channel_names=tuple(kept["channel_names"]))
    return replace(scan, nodata=kept["nodata"] if scan.nodata is None else scan.nodata)


def _same_steps(scan: Scan, kept: Mapping[str, Any]) -> bool:
    """Whether each step in the file is the one that was written, or stands in for none."""
    spacing = [kept["spacing"].get(axis) for axis in "xyz"]
    written = Scan(np.empty((1, 1, 1)), "xyz", tuple(spacing), affine=kept["affine"])
    return all(
        _agrees(step, Length(written_step(written, axis), kept["unit"]).to(scan.unit))
        for axis, step in zip(scan.spatial_axes, scan.spacing, strict=True)
        if kept["spacing"].get(axis) or (axis in kept["spacing"] and (step, scan.unit) != (1, None))
    )


def _placed(scan: Scan, kept: Mapping[str, Any], whole: bool) -> Scan:
    """Only a NIfTI file has an affine already, and only a `whole` image lies where it did."""
    spatial, notes = scan.spatial_axes, dict(kept["metadata"])
    affine, forms = scan.affine, notes.pop(NIFTI_FORMS, None)
    if affine is None and whole and kept["affine"] is not None:
        affine = reordered(np.array(kept["affine"]), "xyz", spatial)
        notes |= {NIFTI_FORMS: forms} if forms else {}
    # OME has no position along an axis without a step, and NIfTI none apart from its affine.
    starts = zip(spatial, scan.origin, strict=True)
    origin = tuple(start or (kept["origin"].get(a, 0.0) if whole else 0.0) for a, start in starts)
    return replace(
        scan,
        spacing=tuple(kept["spacing"].get(axis) for axis in spatial),
        unit=kept["unit"],
        origin=origin,
        affine=affine,
        metadata={**scan.metadata, **notes},
    )


def _from_first_release(scan: Scan, record: Mapping[str, Any]) -> Scan:
    """Release 0.1.0 kept an OME-Zarr's nodata, and its affine along z, y and x."""
    if "affine" in record:
        scan = replace(scan, affine=record["affine"])
        scan = replace(scan, affine=stated_affine(scan))
    return replace(scan, nodata=record.get("nodata", scan.nodata))


def _agrees(read: float | None, written: float | None) -> bool:
    return read is None or math.isclose(read, written or 0, rel_tol=SAME)


def _finite(value: float | None) -> float | None:
    return float(value) if value is not None and math.isfinite(value) else None

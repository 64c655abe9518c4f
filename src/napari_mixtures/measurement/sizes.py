"""Convert pixel counts and indices to physical sizes and positions, where the spacing is known."""

from dataclasses import replace

import numpy as np
import pandas as pd

from ..data.scan import Scan

EXTENTS = {1: "length", 2: "area", 3: "volume"}
"""The name of a size, by its number of dimensions."""
HEADER_ROUNDING = 1e-6
"""The share by which an affine, stored as float32, may differ from the spacing that it means."""


def heading(quantity: str, unit: str | None, power: int = 1) -> str:
    """A column's name with its unit, such as "area_mm2". An unknown unit is left off."""
    return f"{quantity}_{unit}{power if power > 1 else ''}" if unit else quantity


def without_scale(scan: Scan) -> Scan:
    """The scan without any scale."""
    return replace(scan, spacing=(), origin=(), unit=None, affine=None)


def measurable(scan: Scan) -> Scan:
    """Return the scan, without its scale if some steps are unknown and the rest are trivial."""
    plain = {None} if scan.unit else {None, 1.0}
    return without_scale(scan) if None in scan.spacing and set(scan.spacing) <= plain else scan


def extent_axes(scan: Scan) -> str:
    """Return the axes that an area or volume spans. A volume of one slice counts as 2-D."""
    axes = scan.spatial_axes
    return axes.replace("z", "") if scan.size("z") == 1 and len(axes) == 3 else axes


def extent(scan: Scan, axes: str) -> tuple[str, float]:
    """The heading for a size along these axes, and one pixel's size.

    Slices an unknown distance apart have areas and no volume. With less known, pixels are counted.
    """
    scan = measurable(scan)
    for along in (axes, axes.replace("z", "") if len(axes) == 3 else axes):
        if (size := scan.pixel_size(along)) is not None:
            return heading(EXTENTS[len(along)], scan.unit, len(along)), size
    return EXTENTS[len(axes)], 1.0


def to_lengths(scan: Scan) -> np.ndarray:
    """(3, 3): the map from indices along z, y and x to lengths along axes at right angles.

    Those are the scan's own axes unless it is sheared. Then x stays, y lies in the slice, and z is
    the slices' normal. An axis whose step is not known stays in pixels.
    """
    steps = np.diag([scan.known_step(axis) or 1.0 for axis in "zyx"])
    known = [axis for axis in "xyz" if scan.known_step(axis)]
    if scan.affine is None or not known:
        return steps
    edges = scan.affine[:3, [scan.spatial_axes.index(axis) for axis in known]]
    places, sheared = ["zyx".index(axis) for axis in known], steps.copy()
    sheared[np.ix_(places, places)] = np.linalg.cholesky(edges.T @ edges).T
    return steps if (np.abs(sheared - steps) <= HEADER_ROUNDING * steps.max(0)).all() else sheared


def start(scan: Scan, axis: str) -> float:
    """The first pixel's position along a spatial axis, which is 0 where that is in pixels."""
    return scan.origin[scan.spatial_axes.index(axis)] if scan.known_step(axis) else 0.0


def with_places(table: pd.DataFrame, scan: Scan) -> pd.DataFrame:
    """Rename columns "t" and "z" to "frame" and "slice", and add their times and positions."""
    table = table.rename(columns={"t": "frame", "z": "slice"})
    if "slice" in table and scan.known_step("z"):
        depth = start(scan, "z") + table["slice"] * to_lengths(scan)[0, 0]
        table.insert(list(table).index("slice") + 1, heading("depth", scan.unit), depth)
    if "frame" in table:
        frames = table["frame"].to_numpy(int)
        for position, (name, values) in enumerate(frame_places(scan).items(), 1):
            table.insert(list(table).index("frame") + position, name, values[frames])
    return table


def frame_places(scan: Scan) -> dict[str, np.ndarray]:
    """Each frame's "time_s" and its "distance_mm" along a pullback, as far as they are known."""
    places = {} if scan.times is None else {"time_s": scan.times}
    if len(scan.pullback_mm) == scan.size("t"):
        places["distance_mm"] = np.array(scan.pullback_mm)
    return places

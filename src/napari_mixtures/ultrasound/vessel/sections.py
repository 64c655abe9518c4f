"""The sizes of one cross-section, as the ACC consensus on IVUS defines them (Mintz et al. 2001)."""

from typing import NamedTuple

import numpy as np

from .outlines import area_and_centre, radii_about

DIRECTIONS = 360
"""Diameters and thicknesses are taken at every degree."""


class Section(NamedTuple):
    """Lengths run through the lumen's centre of mass, and the arc is in degrees about it."""

    lumen_area: float
    vessel_area: float
    lumen_diameter_min: float
    lumen_diameter_max: float
    vessel_diameter_min: float
    vessel_diameter_max: float
    plaque_thickness_min: float
    plaque_thickness_max: float
    calcium_arc: float


def measure_section(lumen: np.ndarray, vessel: np.ndarray, shadow: np.ndarray) -> Section:
    """From two outlines in lengths at right angles, and NaN for what needs one that is NaN.

    `shadow` is (pieces, 2, 2): the two ends of each piece of the lumen's border that calcium
    lies behind.
    """
    (lumen_area, centre), vessel_area = area_and_centre(lumen), area_and_centre(vessel)[0]
    inner, outer = (radii_about(one, centre, DIRECTIONS) for one in (lumen, vessel))
    across = [one + np.roll(one, DIRECTIONS // 2) for one in (inner, outer)]
    ranges = [end(one) for one in (*across, (outer - inner).clip(0)) for end in (np.min, np.max)]
    first, second = ((shadow - centre) @ [1, 1j]).T
    arc = abs(np.degrees(np.angle(second * first.conj())).sum())
    return Section._make([lumen_area, vessel_area, *ranges, arc if lumen_area > 0 else np.nan])

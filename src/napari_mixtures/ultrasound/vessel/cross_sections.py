"""The sizes of one cross-section of a vessel, as the ACC consensus on IVUS defines them.

References
----------
.. [1] Mintz et al. (2001). American College of Cardiology clinical expert consensus document on
       standards for acquisition, measurement and reporting of intravascular ultrasound studies.
       Journal of the American College of Cardiology 37(5).
"""

from typing import NamedTuple

import numpy as np

from .outlines import area_and_centre, radii_about

DIRECTIONS = 360
"""Diameters and thicknesses are taken at every degree."""


class CrossSection(NamedTuple):
    """Sizes in the scan's unit. Lengths pass through the lumen's centre of mass.

    `calcium_arc` is in degrees about that centre.
    """

    lumen_area: float
    vessel_area: float
    lumen_diameter_min: float
    lumen_diameter_max: float
    vessel_diameter_min: float
    vessel_diameter_max: float
    plaque_thickness_min: float
    plaque_thickness_max: float
    calcium_arc: float


def measure_section(lumen: np.ndarray, vessel: np.ndarray, shadow: np.ndarray) -> CrossSection:
    """Measure the outlines (points, 2) of the `lumen` and `vessel`, in physical coordinates.

    `shadow` is (pieces, 2, 2): the two ends of each piece of the lumen's border that has calcium
    behind it. A size that needs an outline of NaN is NaN.
    """
    (lumen_area, centre), vessel_area = area_and_centre(lumen), area_and_centre(vessel)[0]
    inner, outer = (radii_about(outline, centre, DIRECTIONS) for outline in (lumen, vessel))
    diameters = [radii + np.roll(radii, DIRECTIONS // 2) for radii in (inner, outer)]
    ranges = [
        extreme(lengths)
        for lengths in (*diameters, (outer - inner).clip(0))
        for extreme in (np.min, np.max)
    ]
    first, second = ((shadow - centre) @ [1, 1j]).T
    arc = abs(np.degrees(np.angle(second * first.conj())).sum())
    return CrossSection._make([lumen_area, vessel_area, *ranges, arc if lumen_area > 0 else np.nan])

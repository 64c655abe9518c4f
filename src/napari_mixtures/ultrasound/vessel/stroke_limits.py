"""Convert painted strokes to limits on where a vessel's borders may cross each ray."""

import numpy as np

from ...data.checks import LABEL_ROUNDING
from .parts import LUMEN, OUTSIDE, WALL
from .rays import RAYS, SAMPLES, Rays


def stroke_limits(rays: Rays, strokes: np.ndarray | None) -> np.ndarray:
    """The least and greatest position of each border on each ray.

    Parameters
    ----------
    rays : Rays
    strokes : ndarray of shape (y, x), or None
        1 outside the vessel, 2 in its wall and plaque, 3 in its lumen, and 0 where not painted.

    Returns
    -------
    ndarray of shape (2, 2, rays)
        For the lumen and the vessel, the least and the greatest position, in samples along the ray.
    """
    limits = np.zeros((2, 2, RAYS))
    limits[:, 0], limits[:, 1] = rays.position(rays.catheter.radius), SAMPLES
    if strokes is None:
        return limits
    rows, columns = np.nonzero(strokes)
    values = strokes[rows, columns].astype(float)
    part = np.rint(values)
    known = np.isin(part, (0, OUTSIDE, WALL, LUMEN)) & (np.abs(values - part) <= LABEL_ROUNDING)
    unknown = values[~known]
    if unknown.size:
        raise ValueError(
            f"The scribbles hold {unknown[0]:g}. Paint 1 outside the vessel, 2 in its wall and "
            "plaque, and 3 in its lumen."
        )
    angle, radius = rays.polar(rows, columns)
    margin = min(rays.catheter.pixel) / 2
    in_field = (part > 0) & (radius > rays.catheter.radius) & (radius < rays.catheter.field)
    for (least, most), inner in zip(limits, (LUMEN, WALL), strict=True):
        inside, outside = in_field & (part >= inner), in_field & (part < inner)
        # A border is drawn between rays, so a pixel binds the ray on each side of it.
        for ray in (angle.astype(int) % RAYS, (angle.astype(int) + 1) % RAYS):
            np.maximum.at(least, ray[inside], rays.position(radius[inside] + margin))
            np.minimum.at(most, ray[outside], rays.position(radius[outside] - margin))
    return limits

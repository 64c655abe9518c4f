"""Replace traced vessel borders by drawn contours, and spread the correction to nearby frames.

Radii are in the scan's unit, on each ray from the catheter. An axis of length 2 holds the lumen's
border, then the vessel's.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import ndimage

from . import borders
from .contours import Contours
from .outlines import radii_about, spline
from .parts import BORDERS
from .rays import LOG_RADIUS_STEP, RAYS, Rays

OUTLINE_POINTS = 8 * RAYS
"""A drawn spline is measured at this many points or more."""


def drawn_outline(points: np.ndarray) -> np.ndarray:
    """The closed spline through drawn `points` (N, 2), at enough rows and columns to measure it."""
    return spline(points, len(points) * -(-OUTLINE_POINTS // len(points)))


def outline_of(rays: Rays, radii: Any, drawn: Contours, name: str, frame: int) -> np.ndarray:
    """The rows and columns (points, 2) of a frame's "lumen" or "vessel" border.

    It is the drawn spline if there is one, and otherwise comes from ``radii[frame]``, (2, rays).
    """
    if frame in drawn[name]:
        return drawn_outline(drawn[name][frame])
    return rays.points(radii[frame][BORDERS.index(name)])


def affected_frames(before: Contours, after: Contours, count: int) -> list[int]:
    """The frames, of `count`, whose borders may differ between two sets of contours."""
    changed = {
        frame
        for name in BORDERS
        for frame in {*before[name], *after[name]}
        if not np.array_equal(before[name].get(frame, ()), after[name].get(frame, ()))
    }
    margin = borders.PARAMETERS.corrected_frames
    near = {frame + step for frame in changed for step in range(-margin, margin + 1)}
    return sorted(frame for frame in near if 0 <= frame < count)


def corrected_radii(
    frame: int,
    traced: np.ndarray,
    spreads: np.ndarray,
    drawn: Contours,
    rays: Rays,
    limits: np.ndarray,
) -> np.ndarray:
    """The radii (2, rays) of one frame, after the `drawn` contours are applied.

    `traced` and `spreads` are (frames, 2, rays): the automatic radii and their relative errors.
    `limits` is (2, 2, rays): the least and greatest position that strokes allow each border.
    """
    radii = np.array(
        [
            _corrected_border(frame, traced[:, i], spreads[frame, i], drawn[name], rays)
            for i, name in enumerate(BORDERS)
        ]
    )
    not_drawn = np.array([frame not in drawn[name] for name in BORDERS])
    radii[not_drawn] = radii.clip(rays.radius(limits[:, 0]), rays.radius(limits[:, 1]))[not_drawn]
    # A traced border is moved so that it does not cross a drawn one.
    if not_drawn[1]:
        radii[1] = np.maximum(radii[1], np.nan_to_num(radii[0]))
    elif not_drawn[0]:
        radii[0] = radii.min(axis=0)
    return radii


def _corrected_border(
    frame: int, traced: np.ndarray, spread: np.ndarray, drawn: Mapping[int, np.ndarray], rays: Rays
) -> np.ndarray:
    """One border's corrected radii (rays,), from `traced` (frames, rays) and `spread` (rays,)."""
    if frame in drawn:
        return _radii(drawn[frame], rays)
    log_radii, moves, weights = np.log(traced[frame]), np.zeros(RAYS), 0.0
    margin, drift = borders.PARAMETERS.corrected_frames, borders.PARAMETERS.drift
    for side in (-1, 1):
        distance = next((i for i in range(1, margin + 1) if frame + side * i in drawn), None)
        if distance is None or not (target := _radii(drawn[frame + side * distance], rays)).all():
            continue
        # Apply the drawn frame's correction here too, but do not move past the drawn border.
        gap = np.log(target) - log_radii
        correction = np.log(target / traced[frame + side * distance])
        shared = np.median(
            [np.zeros(RAYS), gap, np.where(np.isnan(correction), gap, correction)], axis=0
        )
        # The less certain this frame's border is, the further it moves to the drawn one.
        uncertainty = spread**2 / (spread**2 + distance * (drift * LOG_RADIUS_STEP) ** 2)
        weight = 1 - distance / (margin + 1)
        moves, weights = moves + weight * (shared + uncertainty * (gap - shared)), weights + weight
    smoothed = ndimage.gaussian_filter1d(moves / max(weights, 1), 1, mode="wrap")
    return traced[frame] * np.exp(smoothed)


def _radii(points: np.ndarray, rays: Rays) -> np.ndarray:
    """The radii (rays,) of the spline through drawn `points` (N, 2)."""
    pixel = np.array(rays.catheter.pixel)
    return radii_about(drawn_outline(points) * pixel, pixel * rays.catheter.centre, RAYS)

"""How drawn contours take the place of traced borders, and pull those of the frames near them."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import ndimage

from .borders import DRIFT
from .contours import Contours
from .outlines import radii_about, spline
from .parts import BORDERS
from .rays import GROWTH, RAYS, Rays

REACH = 6
"""How many frames on either side a drawn contour pulls, each less than the one before."""
SMOOTH = 8 * RAYS
"""How many points of a drawn spline are measured, if it has no more of its own."""


def drawn_outline(points: np.ndarray) -> np.ndarray:
    """The spline through drawn points, finely enough to measure."""
    return spline(points, len(points) * -(-SMOOTH // len(points)))


def outline_of(rays: Rays, radii: Any, drawn: Contours, name: str, frame: int) -> np.ndarray:
    """The rows and columns of a frame's border, drawn or else from its `radii[frame]`."""
    if frame in drawn[name]:
        return drawn_outline(drawn[name][frame])
    return rays.points(radii[frame][BORDERS.index(name)])


def affected(before: Contours, after: Contours, count: int) -> list[int]:
    """The frames whose borders may differ between two sets of contours."""
    changed = {
        frame
        for name in BORDERS
        for frame in {*before[name], *after[name]}
        if not np.array_equal(before[name].get(frame, ()), after[name].get(frame, ()))
    }
    near = {frame + step for frame in changed for step in range(-REACH, REACH + 1)}
    return sorted(frame for frame in near if 0 <= frame < count)


def corrected(
    frame: int,
    traced: np.ndarray,
    spreads: np.ndarray,
    drawn: Contours,
    rays: Rays,
    limits: np.ndarray,
) -> np.ndarray:
    """(2, rays): one frame's radii. `traced` and `spreads` are (frames, 2, rays)."""
    radii = np.array(
        [
            _border(frame, traced[:, i], spreads[frame, i], drawn[name], rays)
            for i, name in enumerate(BORDERS)
        ]
    )
    free = np.array([frame not in drawn[name] for name in BORDERS])
    radii[free] = radii.clip(rays.radius(limits[:, 0]), rays.radius(limits[:, 1]))[free]
    # A traced border gives way to a drawn one.
    if free[1]:
        radii[1] = np.maximum(radii[1], np.nan_to_num(radii[0]))
    elif free[0]:
        radii[0] = radii.min(axis=0)
    return radii


def _border(
    frame: int, traced: np.ndarray, spread: np.ndarray, drawn: Mapping[int, np.ndarray], rays: Rays
) -> np.ndarray:
    if frame in drawn:
        return _radii(drawn[frame], rays)
    own, moves, weights = np.log(traced[frame]), np.zeros(RAYS), 0.0
    for side in (-1, 1):
        apart = next((i for i in range(1, REACH + 1) if frame + side * i in drawn), None)
        if apart is None or not (target := _radii(drawn[frame + side * apart], rays)).all():
            continue
        # What was wrong in the drawn frame is put right here too, but not beyond the drawn border.
        gap, fix = np.log(target) - own, np.log(target / traced[frame + side * apart])
        shared = np.median([np.zeros(RAYS), gap, np.where(np.isnan(fix), gap, fix)], axis=0)
        # Where this frame's own border is a guess, the drawn one is the better guess.
        unsure = spread**2 / (spread**2 + apart * (DRIFT * GROWTH) ** 2)
        weight = 1 - apart / (REACH + 1)
        moves, weights = moves + weight * (shared + unsure * (gap - shared)), weights + weight
    return traced[frame] * np.exp(
        ndimage.gaussian_filter1d(moves / max(weights, 1), 1, mode="wrap")
    )


def _radii(points: np.ndarray, rays: Rays) -> np.ndarray:
    pixel = np.array(rays.catheter.pixel)
    return radii_about(drawn_outline(points) * pixel, pixel * rays.catheter.centre, RAYS)

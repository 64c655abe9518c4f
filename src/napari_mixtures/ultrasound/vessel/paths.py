"""The best closed path round a map of scores."""

from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ...engine.jit import kernel
from .rays import ANGLES, GROWTH, RAYS

OFF_CENTRE = 0.75
"""How far the catheter may lie from a circle's centre, as a share of its radius."""


def closed_path(scores: np.ndarray, stiffness: float, guide: np.ndarray) -> np.ndarray:
    """One position on each ray of `scores` (rays, positions), which gathers the most.

    A step from ray to ray costs `stiffness` times the square of what it differs from the step of
    `guide`. Where the scores say nothing, the path thus runs alongside the guide.
    """
    rays = len(scores)
    slopes = guide - np.roll(guide, 1)
    # Far from its free ends, an open path of two turns runs where the closed one does.
    laps = np.arange(-rays // 2, rays + rays // 2) % rays
    start = open_path(scores[laps], slopes[laps], stiffness)[rays]
    lap = np.arange(rays // 2, rays + rays // 2 + 1) % rays
    pinned = scores[lap]
    pinned[[0, -1]] = np.where(np.arange(scores.shape[1]) == start, 0, -np.inf)
    return np.roll(open_path(pinned, slopes[lap], stiffness)[:-1], rays // 2)


@kernel
def open_path(scores: np.ndarray, slopes: np.ndarray, stiffness: float) -> np.ndarray:
    """The best path from the first ray to the last, by dynamic programming."""
    rays, positions = scores.shape
    best = scores.copy()
    came_from = np.zeros((rays, positions), np.int64)
    for ray in range(1, rays):
        first = 0
        for to in range(positions):
            most = -np.inf
            # The cost is convex, so the best paths to two positions never cross.
            for start in range(first, positions):
                gain = best[ray - 1, start] - stiffness * (to - start - slopes[ray]) ** 2
                if gain > most:
                    most, first = gain, start
            best[ray, to] += most
            came_from[ray, to] = first
    path = np.zeros(rays, np.int64)
    for to in range(positions):
        if best[-1, to] > best[-1, path[-1]]:
            path[-1] = to
    for ray in range(rays - 1, 0, -1):
        path[ray - 1] = came_from[ray, path[ray]]
    return path


def best_circle(scores: np.ndarray) -> np.ndarray:
    """The positions of the circle round the catheter that gathers the most of `scores`."""
    shapes = _circles()
    steps, count = np.rint(shapes).astype(int), scores.shape[1]
    # A circle that leaves the map goes on along its edge.
    margin = np.abs(steps).max()
    padded = np.pad(scores.astype(np.float32), ((0, 0), (margin, margin)), mode="edge")
    sizes = sliding_window_view(padded, count, axis=1)
    totals = sizes[np.arange(RAYS), steps + margin].sum(axis=1)
    shape, size = np.unravel_index(totals.argmax(), totals.shape)
    return shapes[shape] + size


@cache
def _circles() -> np.ndarray:
    """(circles, rays), about position 0. Another size only adds to every position."""
    offsets = np.linspace(-OFF_CENTRE, OFF_CENTRE, 17)
    up, right = np.meshgrid(offsets, offsets)
    near = np.hypot(up, right) <= OFF_CENTRE
    up, right = up[near, None], right[near, None]
    along = up * np.cos(ANGLES) + right * np.sin(ANGLES)
    return np.log(along + np.sqrt(1 - up**2 - right**2 + along**2)) / GROWTH

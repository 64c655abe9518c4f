"""The best closed path round a map of scores."""

import numpy as np

from ...engine.jit import kernel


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
    starts, bounds = np.zeros(positions, np.int64), np.zeros(positions)
    for ray in range(1, rays):
        # Each start is a parabola over where the step ends. Their upper envelope is found in one
        # pass (Felzenszwalb and Huttenlocher 2012): `starts[i]` is the best from `bounds[i]` on.
        before, count = best[ray - 1], 0
        for start in range(positions):
            if before[start] == -np.inf:
                continue
            bound = -np.inf
            while count:
                last = starts[count - 1]
                lead = (before[last] - before[start]) / (stiffness * (start - last))
                bound = (start + last + lead) / 2
                if bound > bounds[count - 1]:
                    break
                count -= 1
            starts[count], bounds[count], count = start, bound, count + 1
        piece = 0
        for to in range(positions):
            while piece + 1 < count and bounds[piece + 1] < to - slopes[ray]:
                piece += 1
            came_from[ray, to] = start = starts[piece]
            best[ray, to] += before[start] - stiffness * (to - start - slopes[ray]) ** 2
    path = np.zeros(rays, np.int64)
    for to in range(positions):
        if best[-1, to] > best[-1, path[-1]]:
            path[-1] = to
    for ray in range(rays - 1, 0, -1):
        path[ray - 1] = came_from[ray, path[ray]]
    return path

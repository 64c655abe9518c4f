"""Optimal paths through a polar map of scores, by dynamic programming.

References
----------
.. [1] Felzenszwalb and Huttenlocher (2012). Distance transforms of sampled functions. Theory of
       Computing 8.
"""

import numpy as np

from ...engine.jit import kernel


def closed_path(scores: np.ndarray, stiffness: float, guide: np.ndarray) -> np.ndarray:
    """The closed path with the greatest total score, less a penalty for its steps.

    Parameters
    ----------
    scores : ndarray of shape (rays, positions)
        The last ray is adjacent to the first.
    stiffness : float
        A step between rays costs this times the square of its difference from the guide's step.
    guide : ndarray of shape (rays,)
        Positions. Where the scores are flat, the path runs parallel to them.

    Returns
    -------
    int ndarray of shape (rays,)
        The path's position on each ray.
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
    """The positions (rays,) of the best path through `scores` (rays, positions), with free ends.

    The step onto a ray costs `stiffness` times the square of its difference from `slopes[ray]`.
    """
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
                advantage = (before[last] - before[start]) / (stiffness * (start - last))
                bound = (start + last + advantage) / 2
                if bound > bounds[count - 1]:
                    break
                count -= 1
            starts[count], bounds[count], count = start, bound, count + 1
        piece = 0
        for end in range(positions):
            while piece + 1 < count and bounds[piece + 1] < end - slopes[ray]:
                piece += 1
            came_from[ray, end] = start = starts[piece]
            best[ray, end] += before[start] - stiffness * (end - start - slopes[ray]) ** 2
    path = np.zeros(rays, np.int64)
    for end in range(positions):
        if best[-1, end] > best[-1, path[-1]]:
            path[-1] = end
    for ray in range(rays - 1, 0, -1):
        path[ray - 1] = came_from[ray, path[ray]]
    return path

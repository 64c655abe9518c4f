"""Remove the movement that all objects share, such as a stage's drift, before they are linked."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
from scipy.spatial import KDTree

from .positions import Positions

PROBES, PARTNERS = 4, 32
"""The steps from this many objects, each to this many of its nearest, are tried as the shift."""
SAMPLE_SIZE = 64
"""The most objects of a frame by which a shift is judged."""
REFINEMENTS = 5


def without_drift(positions: Positions) -> Positions:
    """Return the positions, with each frame's `centres` shifted onto those of the frame before."""
    centres, drift = positions.centres.copy(), np.zeros(3)
    for rows, later_rows in pairwise(map(positions.rows_in, np.unique(positions.frames))):
        radius = float(np.median(positions.radii[rows]))
        drift += common_shift(positions.centres[rows], positions.centres[later_rows], radius)
        centres[later_rows] -= drift
    return replace(positions, centres=centres)


def common_shift(earlier: np.ndarray, later: np.ndarray, radius: float) -> np.ndarray:
    """Return the translation (3,) that best lays one set of points on another.

    Each point's distance to the nearest of the other set has a Cauchy loss, so that objects which
    appear, vanish or divide count for little. Trial shifts are refined by iteratively reweighted
    means. The closest pair is left out of the loss, since some shift fits any one pair. The
    shift is zero unless it gains more than the best of that many trials may by chance.

    Parameters
    ----------
    earlier, later : (M, 3) and (N, 3) ndarray
    radius : float
        The scale of the loss, in the points' unit.
    """
    earlier_tree, later_tree = KDTree(earlier), KDTree(later)
    starts, ends = _spread(earlier, SAMPLE_SIZE), _spread(later, SAMPLE_SIZE)

    def loss(shifts: np.ndarray) -> np.ndarray:
        forwards = later_tree.query(starts + shifts[:, None])[0]
        backwards = earlier_tree.query(ends - shifts[:, None])[0]
        distances = np.hstack([np.sort(forwards)[:, 1:], np.sort(backwards)[:, 1:]])
        return np.log1p((distances / radius) ** 2).sum(axis=1)

    if min(len(earlier), len(later)) < 2:
        return np.zeros(3)
    probes = _spread(earlier, PROBES)
    _, partners = later_tree.query(probes, min(PARTNERS, len(later)))
    trials = np.vstack([np.zeros(3), *(later[partners] - probes[:, None])])
    shift = trials[loss(trials).argmin()]
    for _ in range(REFINEMENTS):
        forwards = later[later_tree.query(starts + shift)[1]] - starts
        backwards = ends - earlier[earlier_tree.query(ends - shift)[1]]
        steps = np.vstack([forwards, backwards])
        weights = 1 / (radius**2 + ((steps - shift) ** 2).sum(axis=1))
        shift = np.average(steps, axis=0, weights=weights)
    unshifted, shifted = loss(np.array([np.zeros(3), shift]))
    return shift if unshifted - shifted > 2 * np.log(len(trials)) else np.zeros(3)


def _spread(points: np.ndarray, count: int) -> np.ndarray:
    """At most `count` of the points, from the middles of equal runs of rows."""
    count = min(count, len(points))
    return points[(2 * np.arange(count) + 1) * len(points) // (2 * count)]

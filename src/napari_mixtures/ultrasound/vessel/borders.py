"""Where the lumen ends and where the adventitia begins, from the echo level along each ray.

Each border is the closed path with the best score. A ray in shadow scores nothing anywhere, so
there the path follows the best circle, and the borders in the frames on either side.

Lengths are in samples, each 1.8% of the radius. Levels run from 0 in a frame's blood to 1 in its
brightest tissue, so gain does not matter. Scores are in levels, and add up over the rays.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from .paths import best_circle, closed_path
from .rays import GROWTH

BRIGHT = 0.95
"""The quantile of a frame that is level 1."""
BLOOD, NEAR = 0.3, 0.4
"""Blood is first taken for this quantile of the nearest part of the rays."""
TISSUE = (0.1, 0.6)
"""The levels over which blood gives way to tissue."""
EDGE, LAYER = 7, 24
"""The windows for an edge, and for a layer as thick as the adventitia."""
ENCLOSED_BLOOD, ENCLOSED_TISSUE = 0.025, -0.05
"""What the lumen scores for each sample that it holds."""
LASTING = 0.3
"""The weight of the layer beyond an edge: adventitia stays bright, and calcium does not."""
WALL = 0.7
"""The least level that stands in for the lumen, so that its edge is not taken for the media's."""
THINNEST, THIN_COST = 3, 0.015
THICKEST, THICK_COST = 25, 0.000125
"""A vessel pays for each sample that its wall lacks, and for the square of those beyond a plaque
burden of 60%. Both are mild: they decide only where the echoes do not."""
NEIGHBOURS, PULL, PULL_WIDTH = 2, 0.05, 4
"""The border in each frame this near adds a ridge to the scores. It is low, so a clear edge wins
even among unrelated frames."""
HALO = 2 * NEIGHBOURS
"""How many frames on either side bear on a frame's borders."""
STROKE_COST = 5.0
SEEN = 0.05
"""The least rise in level that counts as seeing the adventitia."""


@dataclass(frozen=True)
class Shape:
    """What a border pays for the square of its bending, and of its distance, from a circle."""

    stiffness: float
    roundness: float

    def trace(self, scores: np.ndarray) -> np.ndarray:
        circle = best_circle(scores)
        away = np.arange(scores.shape[1]) - circle[:, None]
        return closed_path(scores - self.roundness * away**2, self.stiffness, circle)


LUMEN = Shape(0.01, 0.0003)
VESSEL = Shape(0.05, 0.003)
"""Plaque dents the lumen, but pressure keeps the vessel round."""


def trace_borders(echoes: np.ndarray, limits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Borders (frames, 2, rays), the lumen's first, and the share of each vessel's that was seen.

    `echoes` is (frames, rays, samples), with NaN where unknown. `limits` is (frames, 2, 2, rays):
    for each border, the least and the greatest position. A frame with no contrast gives NaN.
    """
    borders = np.full((len(echoes), 2, echoes.shape[1]), np.nan)
    seen = np.full(len(echoes), np.nan)
    levels = {i: found for i, frame in enumerate(echoes) if (found := _levels(frame)) is not None}
    if not levels:
        return borders, seen
    frames = list(levels)
    lumens = _together(LUMEN, frames, [_lumen_scores(levels[i]) for i in frames], limits[:, 0])
    edges = [_adventitia(levels[i], lumen) for i, lumen in zip(frames, lumens, strict=True)]
    scores = [edge - _wall_cost(edge, lumen) for edge, lumen in zip(edges, lumens, strict=True)]
    vessels = _together(VESSEL, frames, scores, limits[:, 1])
    for i, edge, vessel in zip(frames, edges, vessels, strict=True):
        seen[i] = np.mean(edge[np.arange(len(edge)), vessel] > SEEN)
    borders[frames] = np.stack([lumens, vessels], axis=1)
    borders = ndimage.gaussian_filter1d(borders, 1, mode="wrap")
    borders = borders.clip(limits[:, :, 0], limits[:, :, 1])
    # At a side branch blood runs on past the wall, and the rounder border is the one to trust.
    borders[:, 0] = borders.min(axis=1)
    return borders, seen


def _together(
    shape: Shape, frames: list[int], scores: Sequence[np.ndarray], limits: np.ndarray
) -> list[np.ndarray]:
    """Each frame's border: first alone, and then drawn towards those of its neighbours."""
    positions = np.arange(scores[0].shape[1])
    allowed = {}
    for frame, own in zip(frames, scores, strict=True):
        least, most = limits[frame, :, :, None]
        allowed[frame] = own - STROKE_COST * np.abs(positions - positions.clip(least, most))
    alone = {frame: shape.trace(own) for frame, own in allowed.items()}
    borders = []
    for frame, own in allowed.items():
        others = range(frame - NEIGHBOURS, frame + NEIGHBOURS + 1)
        near = [alone[other][:, None] for other in others if other != frame and other in alone]
        ridges = sum(np.exp(-0.5 * ((positions - path) / PULL_WIDTH) ** 2) for path in near)
        borders.append(shape.trace(own + PULL * ridges) if near else alone[frame])
    return borders


def _levels(echoes: np.ndarray) -> np.ndarray | None:
    """A frame's levels. A first lumen shows how bright its blood is."""
    known, samples = np.isfinite(echoes), np.arange(echoes.shape[1])
    if not known.any():
        return None
    nearest = samples[known.any(axis=0)][0]
    bright = np.quantile(echoes[known], BRIGHT)
    blood = np.quantile(echoes[known & (samples <= nearest + NEAR * len(samples))], BLOOD)
    if not blood < bright or np.isclose(blood, bright, atol=0):
        return None
    lumen = LUMEN.trace(_lumen_scores((echoes - blood) / (bright - blood)))
    inside = known & (samples < lumen[:, None])
    if inside.any():
        areas = np.broadcast_to(np.exp(2 * GROWTH * samples), echoes.shape)[inside]
        median = np.quantile(echoes[inside], 0.5, weights=areas, method="inverted_cdf")
        blood = median if median < bright else blood
    return (echoes - blood) / (bright - blood)


def _lumen_scores(levels: np.ndarray) -> np.ndarray:
    """High where blood gives way to tissue for the first time."""
    tissue = np.interp(np.nan_to_num(levels), TISSUE, (0, 1))
    # The catheter counts as blood, so that tissue which touches it makes an edge too.
    before, after = _windows(np.pad(tissue, ((0, 0), (1, 0))), EDGE)
    # Darkness with no echo beyond it is shadow, not blood.
    beyond = _windows(tissue, 2 * EDGE)[1][:, 1:]
    lit = np.maximum.accumulate(beyond[:, ::-1], axis=1)[:, ::-1]
    enclosed = ENCLOSED_BLOOD * (1 - tissue) * lit + ENCLOSED_TISSUE * tissue
    # Close to the catheter lie its sheath and guide wire, and samples cover little area.
    count = levels.shape[1]
    weight = np.exp(GROWTH * np.minimum(np.arange(count + 1) - count / 2, 0))
    return weight * (after - before)[:, 1:] + _running_sum(weight[1:] * enclosed)


def _adventitia(levels: np.ndarray, lumen: np.ndarray) -> np.ndarray:
    """High where the dark media gives way to a bright layer."""
    # The lumen's darkness blurs into the first samples of the wall.
    levels, lumen = levels.clip(0, 1), np.minimum(lumen + THINNEST, levels.shape[1])
    echo = np.nan_to_num(levels)
    edge, layer = _windows(echo, EDGE)[1], _windows(echo, LAYER)[1]
    wall = max(WALL, float(np.median(edge[np.arange(len(lumen)), lumen])))
    hidden = np.isnan(levels) | (np.arange(levels.shape[1]) < lumen[:, None])
    before = _windows(np.where(hidden, wall, echo), EDGE)[0]
    return (1 - LASTING) * edge + LASTING * layer - before


def _wall_cost(scores: np.ndarray, lumen: np.ndarray) -> np.ndarray:
    positions = np.arange(scores.shape[1])
    lacking = np.maximum(lumen[:, None] + THINNEST - positions, 0)
    excess = np.maximum(positions - lumen.mean() - THICKEST, 0)
    return THIN_COST * lacking + THICK_COST * excess**2


def _windows(values: np.ndarray, width: int) -> tuple[np.ndarray, np.ndarray]:
    """The means of the `width` samples before and after each position."""
    sums = _running_sum(np.pad(values, ((0, 0), (width, width)), mode="edge"))
    means = (sums[:, width:] - sums[:, :-width]) / width
    return means[:, :-width], means[:, width:]


def _running_sum(values: np.ndarray) -> np.ndarray:
    """The sum of the samples before each position."""
    return np.pad(np.cumsum(values, axis=1), ((0, 0), (1, 0)))

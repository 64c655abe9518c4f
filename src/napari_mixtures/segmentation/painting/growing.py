"""Taking some of a stroke's examples from the region around it, up to that region's edge.

People paint the middles of objects. Wide features would learn "the middle of a blob" from that, and
lose every rim. So half of the examples move along rays, for as long as the image stays like their
stroke, and only as far as brightness or colour tells the painted classes apart.
"""

from functools import partial

import numpy as np

from ...data.block import Block
from ...data.spread import GOLDEN
from ...data.strokes import Strokes
from ...engine.kernels import Taps, gaussian_taps, local_mean, reach
from ...engine.memory import Memory
from ...engine.tiles import Region
from ...model.api import Model
from ...prepare.source import region_key
from .feature_cache import FeatureCache

STEP, STEPS = 2.5, 16
"""A ray is looked at every so many pixels, so many times."""
EDGE = 0.35
"""It ends where the image has gone this share of the way from its stroke towards another class."""
APART = (1.1, 2.5)
"""The distance between two classes over the sum of their deviations, as rays go from no length to
all. With less, they would leave a faint vessel and not notice."""
FEW = 20
"""A class with fewer rays than this shortens all."""
DEVIATION = 1.48
"""Of a normal distribution, over its median absolute deviation."""


def grown(model: Model, canvas: FeatureCache, strokes: Strokes, parts: np.ndarray) -> np.ndarray:
    """The strokes' points (4, N), every second one moved. `parts` numbers each class's strokes."""
    source, points = canvas.source, strokes.points
    if len(strokes.classes) < 2:
        return points
    model = model.matched_to(source.scan, source.alpha)
    moved = np.hstack([np.flatnonzero(strokes.ids == one)[::2] for one in strokes.classes])
    numbers = np.arange(len(moved))
    turns = 2 * np.pi * GOLDEN * numbers
    moves = np.array([np.sin(turns), np.cos(turns)]) * STEP * source.ratios[1:, None]
    rays = points[:, moved, None].repeat(STEPS + 1, axis=2)
    rays[2:] += np.rint(moves[..., None] * np.arange(STEPS + 1)).astype(int)
    rays = rays.clip(0, np.array(source.shape)[:, None, None] - 1)
    window = gaussian_taps(max(model.prior.width, 1) * source.ratios * (0, 1, 1))
    look = partial(_smoothed, model, window, canvas.memory)
    seen = source.at(rays.reshape(4, -1), look, reach(window)).reshape(-1, *rays.shape[1:])
    lengths = _lengths(seen[1:], seen[0] > 0, strokes.ids[moved], parts[moved])
    # The root spreads them evenly over the area.
    steps = (np.sqrt(numbers * 2**0.5 % 1) * lengths).astype(int)
    points[:, moved] = rays[:, numbers, steps]
    return points


def _lengths(x: np.ndarray, valid: np.ndarray, ids: np.ndarray, parts: np.ndarray) -> np.ndarray:
    """How many places of each ray are within its region, from the values (C, rays, places).

    All classes may go equally far. If only some had examples near borders, they would take those.
    """
    members = [ids == one for one in np.unique(ids)]
    levels = [np.median(x[:, own, 0], axis=1) for own in members]
    lengths, share = np.zeros(len(ids)), min(min(map(np.sum, members)) / FEW, 1)
    for own, level in zip(members, levels, strict=True):
        inside = valid[own]
        for other, beyond in zip(members, levels, strict=True):
            if other is own:
                continue
            way = (beyond - level) / max(np.square(beyond - level).sum(), 1e-30)
            along = np.tensordot(way, x[:, own], 1)
            spreads = along[:, 0] - way @ level, way @ (x[:, other, 0] - beyond[:, None])
            overlap = DEVIATION * sum(np.median(np.abs(one)) for one in spreads)
            share = min(share, np.interp(way.any() / (overlap + 1e-6), APART, (0, 1)))
            for part in np.unique(parts[own]):
                stroke = parts[own] == part
                inside[stroke] &= along[stroke] < np.median(along[stroke, 0]) + EDGE
        lengths[own] = np.logical_and.accumulate(inside, axis=1).sum(axis=1)
    return lengths.clip(0, share * STEPS)


def _smoothed(
    model: Model, window: Taps, memory: Memory, block: Block, region: Region
) -> list[np.ndarray]:
    """Whether each pixel is valid, and then the channels."""

    def make() -> np.ndarray:
        return local_mean(block.values[list(model.channels.used)], block.valid, window)

    key = ("smoothed", model.channels.used, model.prior.width, region_key(region))
    return [block.valid, *memory.recall(key, make)]

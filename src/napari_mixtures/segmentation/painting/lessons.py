"""What strokes show: every kind of features at painted pixels, and at others around them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import Self

import numpy as np

from ...data.block import Block
from ...data.spread import GOLDEN
from ...data.strokes import Strokes
from ...engine.memory import Memory
from ...engine.tiles import Tile
from ...features.base import Features
from ...model import posteriors
from ...model.api import Model
from ...model.experts import Expert, slice_reader
from ...prepare.source import Source
from .feature_cache import FeatureCache
from .folds import FOLDS, parts_of
from .growing import grown

PAINTED = 600
"""The most pixels of a class that one image's strokes give, whatever their length."""
AROUND = 800
"""So many pairs of pixels show how the image varies."""
AROUND_REACH = 256
"""In pixels: how far from a stroke they may be."""
LAG = 6
"""In pixels: how far apart the two of a pair are."""
NEIGHBOURS = np.array(list(product((-1, 0, 1), repeat=2))).T
"""The steps along y and x to the pixels whose values the prior pools."""

Painting = Sequence[tuple[FeatureCache, Strokes]]


@dataclass(frozen=True, eq=False)
class Lessons:
    """N pixels, of which the first are painted: they have `classes` and `folds`, both indices.

    `features` has each kind's (D, N), and `values` are the channels (C, 9, N) of each pixel's
    `NEIGHBOURS`. Those that are not painted come in pairs, `LAG` apart. Each class has so many
    `strokes`.
    """

    features: dict[Features, np.ndarray]
    values: np.ndarray
    classes: np.ndarray
    folds: np.ndarray
    strokes: list[int]

    @classmethod
    def of(cls, model: Model, painting: Painting) -> Self:
        """For the kinds of a model's experts."""
        painting = [(canvas, strokes) for canvas, strokes in painting if strokes.classes]
        order, found, labels = np.argsort(model.ids), [], []
        for number, (canvas, strokes) in enumerate(painting):
            some = strokes.sampled(max(PAINTED // int(len(painting) ** 0.5), 50))
            others = _in_pairs(some.points, max(AROUND // len(painting), 100), canvas.source)
            points = grown(model, canvas, some, own_parts := parts_of(some))
            found.append(_gathered(model, canvas, np.hstack([points, others])))
            classes = order[np.searchsorted(model.ids[order], some.ids)]
            own = np.array([classes, own_parts, 0 * classes + number])
            labels.append(np.pad(own, [(0, 0), (0, others.shape[1])], constant_values=-1))
        x, (classes, parts, images) = np.hstack(found), np.hstack(labels)
        painted = classes >= 0
        folds, numbers = (parts + images)[painted] % FOLDS, parts * len(painting) + images
        counts = [len(np.unique(numbers[classes == k])) for k in range(len(model.classes))]
        pairs = np.flatnonzero(~painted).reshape(-1, 2)
        x = x[1:].take(np.r_[np.flatnonzero(painted), pairs[x[0, pairs].all(axis=1)].ravel()], 1)
        kinds, channels = _kinds(model), len(model.channels.used)
        sizes = [channels * NEIGHBOURS.shape[1], *(one.count(channels) for one in kinds)]
        values, *planes = np.split(x, np.cumsum(sizes)[:-1])
        values = values.reshape(channels, -1, x.shape[1])
        return cls(dict(zip(kinds, planes, strict=True)), values, classes[painted], folds, counts)

    def odds_around(self, experts: Sequence[Expert]) -> np.ndarray:
        """Some experts' weighed log-odds (K, N) at the pixels that are not painted."""
        around, experts = np.s_[:, len(self.classes) :], [one for one in experts if one.weight]
        logs = (one.log_likelihoods(self.features[one.features][around]) for one in experts)
        odds = [one.log_odds(own) for one, own in zip(experts, logs, strict=True)]
        return np.tensordot([one.weight for one in experts], odds, 1)


def _in_pairs(points: np.ndarray, count: int, source: Source) -> np.ndarray:
    """So many pairs of points in the same planes as these (4, N), and not far from them."""
    steps, shape = np.arange(count), source.shape
    moved = points[:, steps * points.shape[1] // max(count, 1)]
    for axis, turn in ((2, GOLDEN), (3, 2**0.5)):
        low = np.maximum(moved[axis] - AROUND_REACH, 0)
        high = np.minimum(moved[axis] + AROUND_REACH, shape[axis])
        moved[axis] = low + (steps * turn % 1 * (high - low)).astype(int)
    moved = moved.repeat(2, axis=1)
    for axis, partners in ((2, np.s_[1::4]), (3, np.s_[3::4])):
        lag = round(LAG * source.ratios[axis - 1])
        moved[axis, partners] = np.minimum(moved[axis, partners] + lag, shape[axis] - 1)
    return moved


def _kinds(model: Model) -> list[Features]:
    return list(dict.fromkeys(one.features for one in model.experts))


def _gathered(model: Model, canvas: FeatureCache, points: np.ndarray) -> np.ndarray:
    source = canvas.source
    model = model.matched_to(source.scan, source.alpha)
    halo = posteriors.halo(model, source.ratios)
    return source.within_tiles(points, partial(_in_tile, model, canvas.memory), halo)


def _in_tile(
    model: Model,
    memory: Memory,
    block: Block,
    tile: Tile,
    points: np.ndarray,
) -> np.ndarray:
    """Whether each point is valid, its neighbours' values, and then each kind's features."""
    inner = tile.narrowed(posteriors.effective_prior(model.prior).halo(block.ratios))[0]
    planes, (t, z, y, x) = slice_reader(model.channels, block, inner, memory), points
    steps = np.rint(max(model.prior.width, 1) * block.ratios[1:, None] * NEIGHBOURS).astype(int)
    rows, columns = points[2:, None] + steps[..., None]
    places = np.ravel_multi_index((t, z, rows, columns), block.valid.shape, mode="clip")
    own = places[len(places) // 2]
    places = np.where(block.valid.take(places), places, own)
    near = Block(block.flat.take(places, axis=1), places, block.ratios)
    found = [block.valid.take(own)[None], model.channels(near).values.reshape(-1, len(t))]
    for kind in _kinds(model):
        found.append(np.empty((kind.count(len(model.channels.used)), len(t)), np.float32))
        for index in np.unique(z).tolist():
            on = np.flatnonzero(z == index)
            at = t[on], y[on] - inner[2].start, x[on] - inner[3].start
            found[-1][:, on] = planes(kind, index).at(*at)
    return np.vstack(found)

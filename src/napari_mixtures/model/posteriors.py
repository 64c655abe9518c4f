"""Applying a model to a block of pixels.

Each function's result at a pixel depends only on pixels within a known halo, so an image can be
processed in blocks of any size. Array shapes use K for classes and T for frames.
"""

from collections.abc import Sequence
from functools import cache, partial
from math import prod

import numpy as np

from ..data.block import Block
from ..engine.cache import LRUCache
from ..engine.tiles import Region
from ..engine.waves import boxes, whole
from ..priors import Evidence, Prior
from ..priors.independent import Independent
from .api import Model
from .experts import ensemble_log_odds, slice_reader

ARGMAX_PIXELS = 2**17
"""Small planes are compared in groups of this many pixels, which stay in the cache."""


def halo(model: Model, ratios: np.ndarray, prior: Prior | None = None) -> np.ndarray:
    """Return how far (3,) a pixel can affect another's posteriors, in pixels along z, y and x.

    `prior` replaces the model's, if it is given.
    """
    prior = effective_prior(prior or model.prior)
    kinds = [model.features, *(expert.features for expert in model.experts)]
    widest = np.max([features.halo(ratios) for features in dict.fromkeys(kinds)], axis=0)
    return widest + prior.halo(ratios) if prior.reads_features else prior.halo(ratios)


def compute_features(model: Model, block: Block, memory: LRUCache | None = None) -> Block:
    """Return the features that the model's mixture describes, cached in `memory` if given."""
    channels = model.channels
    if memory is None or not model.features.halo(block.ratios).any():
        return model.features(channels(block))
    bounds = (*channels.offset, *channels.low, *channels.high)
    key = (model.features, channels.used, bounds, block.origin, block.valid.shape)
    return block.with_values(
        memory.get_or_compute(key, lambda: compute_features(model, block).values)
    )


def evidence(
    model: Model,
    block: Block,
    painted: np.ndarray | None = None,
    memory: LRUCache | None = None,
    maps: Sequence[np.ndarray] = (),
    inner: Region | None = None,
) -> Evidence:
    """Gather a block's per-pixel evidence for a spatial prior.

    A pixel above the model's bounds is assigned to the class that is brightest in those channels,
    and one below them to the darkest. Bayes' rule would give both to the class of largest variance.

    Parameters
    ----------
    model : Model
    block : Block
    painted : ndarray of int, shape (T, Z, Y, X), optional
        The class index of each painted pixel, and -1 elsewhere.
    memory : LRUCache, optional
        A cache of features.
    maps : sequence of ndarray, optional
        The block's part of each of the prior's `maps`.
    inner : tuple of slice, optional
        The box of the block that the evidence covers, by default all of it. `painted` and `maps`
        cover only that box.

    Returns
    -------
    Evidence
    """
    inner, ensemble = inner or tuple(slice(0, size) for size in block.valid.shape), None
    if model.experts:
        planes = slice_reader(model.channels, block, inner, memory)
        ensemble = partial(ensemble_log_odds, model.experts, planes, inner)
    with_halo, block = block, block.part(inner)
    signs, outlier_classes = model.channels.beyond(block), None
    if np.count_nonzero(signs) and (where := signs.any(axis=0) & block.valid).any():
        outlier_classes = np.full(where.shape, -1, np.int8)
        outlier_classes[where] = (model.means @ signs[:, where]).argmax(axis=0)
    features = cache(lambda: compute_features(model, with_halo, memory).part(inner))
    return Evidence(
        block, features, model.mixture, outlier_classes, painted, maps, ensemble=ensemble
    )


def effective_prior(prior: Prior) -> Prior:
    """Return `prior`, or the prior that does no smoothing if its strength is 0."""
    return prior if prior.strength else Independent()


def posteriors(model: Model, block: Block, slices: slice = slice(None)) -> np.ndarray:
    """Return posteriors (K, T, Z, Y, X) for these z `slices`, 0 at invalid pixels."""
    return effective_prior(model.prior)(evidence(model, block), slices)


def log_discriminants(model: Model, block: Block) -> np.ndarray:
    """Return log likelihood + log prior, (K, T, Z, Y, X), with NaN at invalid pixels."""
    unsmoothed = evidence(model, block)
    energy = unsmoothed.log_likelihoods() + unsmoothed.log_priors.astype(np.float32)
    return np.where(block.valid, energy, np.float32("nan"))


def labels(probabilities: np.ndarray, ids: np.ndarray) -> np.ndarray:
    """Return the ID of the most probable class in `probabilities` (K, ...), or 0 if all are 0."""
    chosen = np.zeros(probabilities.shape[1:], np.uint8)
    planes = max(ARGMAX_PIXELS // max(prod(chosen.shape[-2:]), 1), 1)
    steps = (*[1] * chosen.ndim, planes, *chosen.shape[-2:])[-chosen.ndim :]
    for box in boxes(whole(chosen.shape), steps) if chosen.size else ():
        numbers, best = chosen[box], np.zeros(chosen[box].shape, probabilities.dtype)
        for number, plane in enumerate(probabilities[:, *box], 1):
            np.maximum(numbers, (plane > best).view(np.uint8) * np.uint8(number), out=numbers)
            np.maximum(best, plane, out=best)
    if ids.dtype == np.uint8 and np.array_equal(ids, np.arange(1, len(ids) + 1)):
        return chosen
    return np.insert(ids, 0, 0)[chosen]


def uncertainty(probabilities: np.ndarray) -> np.ndarray:
    """Return 1 minus the margin between the top two `probabilities` (K, ...); 0 if all are 0."""
    best, second = np.zeros((2, *probabilities.shape[1:]), np.float32)
    for plane in probabilities:
        np.maximum(second, np.minimum(best, plane), out=second)
        np.maximum(best, plane, out=best)
    return np.clip(1 - best + second, 0, 1) * (best > 0)

"""A model applied to a block: a pure function with a known halo."""

from collections.abc import Sequence
from functools import cache, partial

import numpy as np

from ..data.block import Block
from ..engine.jit import kernel
from ..engine.kernels import RUN
from ..engine.memory import Memory
from ..engine.tiles import Region
from ..priors import Evidence, Prior
from ..priors.independent import Independent
from .api import Model
from .experts import slice_reader, weighed_log_odds


def halo(model: Model, ratios: np.ndarray, prior: Prior | None = None) -> np.ndarray:
    """How far, along z, y and x, a pixel's posteriors depend on other pixels."""
    prior = effective_prior(prior or model.prior)
    kinds = [model.features, *(one.features for one in model.experts)]
    widest = np.max([features.halo(ratios) for features in dict.fromkeys(kinds)], axis=0)
    return widest * prior.reads_features + prior.halo(ratios)


def compute_features(model: Model, block: Block, memory: Memory | None = None) -> Block:
    """The features that the model's mixture describes, from the `memory` if they are there."""
    channels = model.channels
    if memory is None or not model.features.halo(block.ratios).any():
        return model.features(channels(block))
    bounds = (*channels.offset, *channels.low, *channels.high)
    key = (model.features, channels.used, bounds, block.origin, block.valid.shape)
    return block.with_values(memory.recall(key, lambda: compute_features(model, block).values))


def evidence(
    model: Model,
    block: Block,
    painted: np.ndarray | None = None,
    memory: Memory | None = None,
    maps: Sequence[np.ndarray] = (),
    inner: Region | None = None,
) -> Evidence:
    """What a block says to the model's prior.

    A model with experts may be asked for just an `inner` box of it. Then `painted` and the `maps`
    cover that box.

    A hot pixel joins the class that is brightest in the channels where it is hot, and a dead one
    the darkest. Bayes' rule would give both to the widest.
    """
    weighed = None
    if model.experts:
        inner = inner or tuple(slice(0, size) for size in block.valid.shape)
        planes = slice_reader(model.channels, block, inner, memory)
        weighed, block = partial(weighed_log_odds, model.experts, planes, inner), block.part(inner)
    signs, extreme = model.channels.beyond(block), None
    if (where := signs.any(axis=0) & block.valid).any():
        extreme = np.full(where.shape, -1, np.int8)
        extreme[where] = (model.means @ signs[:, where]).argmax(axis=0)
    features = cache(partial(compute_features, model, block, memory))
    return Evidence(block, features, model.mixture, extreme, painted, maps, weighed=weighed)


def effective_prior(prior: Prior) -> Prior:
    """The prior itself, unless it is turned off."""
    return prior if prior.strength else Independent()


def posteriors(model: Model, block: Block, slices: slice = slice(None)) -> np.ndarray:
    """(K, T, Z, Y, X) for these `slices` of the block, and 0 where it is not valid."""
    return effective_prior(model.prior)(evidence(model, block), slices)


def log_discriminants(model: Model, block: Block) -> np.ndarray:
    """log f_k(x) + log prior_k, (K, T, Z, Y, X), and NaN where the block is not valid."""
    alone = evidence(model, block)
    energy = alone.log_likelihoods() + alone.log_priors.astype(np.float32)
    return np.where(block.valid, energy, np.float32("nan"))


def labels(probabilities: np.ndarray, ids: np.ndarray) -> np.ndarray:
    """The likeliest class's ID, and 0 where all posteriors are."""
    chosen = np.empty(probabilities.shape[1:], np.uint8)
    for at in np.ndindex(chosen.shape[:-2]):  # A plane's copy, if it needs one, stays in the cache.
        plane = np.require(probabilities[:, *at], np.float32, ("C", "W"))
        _likeliest(plane.reshape(len(ids), -1), chosen[at].reshape(-1))
    if ids.dtype == np.uint8 and np.array_equal(ids, np.arange(1, len(ids) + 1)):
        return chosen
    return np.insert(ids, 0, 0)[chosen]


@kernel
def _likeliest(probabilities: np.ndarray, out: np.ndarray) -> None:
    """The number, from 1, of the first of each column's highest values, if that is above 0."""
    best, number = np.empty(RUN, np.float32), np.empty(RUN, np.float32)
    for start in range(0, len(out), RUN):
        chosen = out[start : start + RUN]
        best[:], number[:] = 0, 0
        for k in range(len(probabilities)):
            row, own = probabilities[k, start : start + RUN], np.float32(k + 1)
            for n in range(len(chosen)):
                top, lead = best[n], own if row[n] > best[n] else np.float32(0)
                best[n] = top if top > row[n] else row[n]
                number[n] = number[n] if number[n] > lead else lead
        for n in range(len(chosen)):
            chosen[n] = np.int32(number[n])


def uncertainty(probabilities: np.ndarray) -> np.ndarray:
    """1 less the likeliest class's lead over the next, and 0 where all posteriors are."""
    best, second = np.zeros((2, *probabilities.shape[1:]), np.float32)
    for plane in probabilities:
        np.maximum(second, np.minimum(best, plane), out=second)
        np.maximum(best, plane, out=best)
    return np.clip(1 - best + second, 0, 1) * (best > 0)

"""A model applied to a block: a pure function with a known halo."""

from dataclasses import replace

import numpy as np

from ..data.block import Block
from ..engine.kernels import reach, softmax
from ..features import texture
from ..priors import contextual
from ..priors.forcing import force
from ..priors.potts import SWEEPS, Potts
from .api import Model
from .evidence import (
    by_class,
    class_likelihoods,
    class_log_priors,
    extremes,
    feature_window,
    features,
)


def halo(model: Model, ratios: np.ndarray, sweeps: int = SWEEPS) -> np.ndarray:
    """How far, along z, y and x, a pixel's posteriors depend on other pixels."""
    own = reach(feature_window(model, ratios))
    if model.intake.texture is not None:
        own = texture.halo(model.intake.blur, ratios)
    if model.prior.strength == 0:
        return own
    if model.prior.kind == "contextual":
        return own + contextual.STEPS * reach(contextual.neighbourhood(ratios))
    return own + _potts(model, ratios, sweeps).halo


def described(model: Model, block: Block) -> Block:
    """The values that the model's mixture is applied to."""
    values = features(model, block)
    averaged = model.prior.kind == "contextual" and model.prior.strength
    return contextual.neighbourhood_means(values) if averaged else values


def log_discriminants(model: Model, block: Block) -> np.ndarray:
    """log f_k(x) + log prior_k, (K, T, Z, Y, X), and NaN where the block is not valid."""
    energy = class_likelihoods(model, described(model, block))
    energy += class_log_priors(model).astype(np.float32)[:, None, None, None, None]
    return np.where(block.valid, energy, np.float32("nan"))


def posteriors(
    model: Model,
    block: Block,
    slices: slice = slice(None),
    sweeps: int = SWEEPS,
    values: Block | None = None,
    painted: np.ndarray | None = None,
) -> np.ndarray:
    """(K, T, Z, Y, X) for these `slices` of the block, and 0 where it is not valid.

    `values` are the block as `described`, if that is known. `painted` (T, Z, Y, X) is the index
    of the class that a pixel must have, or -1.
    """
    values, valid = values or described(model, block), block.valid
    plain = model.prior.kind == "potts" or model.prior.strength == 0
    forced = extremes(model, block) if plain else None
    if painted is not None:
        forced = painted if forced is None else np.where(painted >= 0, painted, forced)
    if model.prior.strength == 0:
        energy = class_likelihoods(model, values)
        energy += class_log_priors(model).astype(np.float32)[:, None, None, None, None]
        return softmax(force(energy, forced), valid)[:, :, slices]
    if model.prior.kind == "contextual":
        joint = model.density.log_likelihoods(values.flat)
        joint += contextual.log_proportions(model.density, values).reshape(joint.shape)
        energy = by_class(model, joint).reshape(-1, *valid.shape)
        voted = contextual.vote(softmax(force(energy, forced), valid), block)
        if forced is not None:  # No vote overrules a stroke.
            voted = np.where(forced >= 0, softmax(energy, valid), voted)
        return voted[:, :, slices]
    likelihoods = class_likelihoods(model, values)
    potts = _potts(model, block.ratios, sweeps)
    return potts.posteriors(likelihoods, class_log_priors(model), valid, forced, slices)


def labels(probabilities: np.ndarray, ids: np.ndarray) -> np.ndarray:
    """The likeliest class's ID, and 0 where all posteriors are."""
    best, chosen = np.zeros_like(probabilities[0]), np.zeros(probabilities.shape[1:], ids.dtype)
    for label, plane in zip(ids, probabilities, strict=True):
        chosen += (plane > best) * (label - chosen)
        np.maximum(best, plane, out=best)
    return chosen


def uncertainty(probabilities: np.ndarray) -> np.ndarray:
    """1 less the likeliest class's lead over the next, and 0 where all posteriors are."""
    best, second = np.zeros((2, *probabilities.shape[1:]), np.float32)
    for plane in probabilities:
        np.maximum(second, np.minimum(best, plane), out=second)
        np.maximum(best, plane, out=best)
    return np.clip(1 - best + second, 0, 1) * (best > 0)


def _potts(model: Model, ratios: np.ndarray, sweeps: int) -> Potts:
    if model.intake.texture is not None:
        potts = Potts.for_texture(model.prior.strength, ratios)
        return replace(potts, sweeps=min(sweeps, potts.sweeps))
    return replace(Potts.of(model.prior, ratios, textured=model.intake.blur > 0), sweeps=sweeps)

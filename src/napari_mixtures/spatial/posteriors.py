"""A model applied to a block: a pure function with a known halo."""

from dataclasses import replace

import numpy as np

from ..model import Model
from . import contextual
from .block import Block
from .evidence import (
    by_class,
    class_likelihoods,
    class_log_priors,
    extremes,
    feature_window,
    features,
    force,
)
from .kernels import reach, softmax
from .potts import SWEEPS, Potts


def halo(model: Model, ratios: np.ndarray, sweeps: int = SWEEPS) -> np.ndarray:
    """How far, along z, y and x, a pixel's posteriors depend on other pixels."""
    own = reach(feature_window(model, ratios))
    if model.prior.strength == 0:
        return own
    if model.prior.kind == "contextual":
        return own + contextual.STEPS * reach(contextual.neighbourhood(ratios))
    return own + _potts(model, ratios, sweeps).halo


def posteriors(
    model: Model, block: Block, slices: slice = slice(None), sweeps: int = SWEEPS
) -> np.ndarray:
    """(K, T, Z, Y, X) for these `slices` of the block, and 0 where it is not valid."""
    values, valid = features(model, block), block.valid
    if model.prior.strength == 0:
        energy = class_likelihoods(model, values)
        energy += class_log_priors(model).astype(np.float32)[:, None, None, None, None]
        return softmax(force(energy, extremes(model, block)), valid)[:, :, slices]
    if model.prior.kind == "contextual":
        means = contextual.neighbourhood_means(values)
        joint = model.density.log_likelihoods(means.flat)
        joint += contextual.log_proportions(model.density, means).reshape(joint.shape)
        energy = by_class(model, joint, weighted=False).reshape(-1, *valid.shape)
        return contextual.vote(softmax(energy, valid), block)[:, :, slices]
    likelihoods, forced = class_likelihoods(model, values), extremes(model, block)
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
    return replace(Potts.of(model.prior, ratios, textured=model.intake.blur > 0), sweeps=sweeps)

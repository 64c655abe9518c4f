"""What a pixel's own values say about its class."""

from functools import reduce
from itertools import chain

import numpy as np

from ..data.block import Block
from ..engine.kernels import Taps, gaussian_taps, local_mean
from ..engine.windows import widths
from ..features import texture
from ..mixture.density import Density
from ..mixture.families.base import log_sum
from .api import Intake, Model

RUN = 2**14
"""Many components are evaluated on this many pixels at a time, which stay in the cache."""


def take_in(intake: Intake, block: Block) -> Block:
    """The channels that are used, within their bounds and less their offset, as float32."""
    values = np.empty((len(intake.used), *block.valid.shape), np.float32)
    for i, channel in enumerate(intake.used):
        held = np.clip(block.values[channel], float(intake.low[i]), float(intake.high[i]))
        np.subtract(held, float(intake.offset[i]), out=values[i], casting="same_kind")
    return block.with_values(values)


def feature_window(model: Model, ratios: np.ndarray) -> Taps:
    return gaussian_taps(widths(model.intake.blur, model.prior.grain, ratios))


def features(model: Model, block: Block) -> Block:
    """The values that the model's mixture describes."""
    block = take_in(model.intake, block)
    if model.intake.texture is not None:
        return texture.features(block, model.intake.blur, model.intake.texture)
    if not model.intake.blur:
        return block
    window = feature_window(model, block.ratios)
    return block.with_values(local_mean(block.values, block.valid, window))


def class_likelihoods(model: Model, block: Block) -> np.ndarray:
    """log f_k(x), (K, T, Z, Y, X), for a block of `features`."""
    x, count = block.flat, len(model.classes)
    if len(model.owners) == count:
        return by_class(model, model.density.log_likelihoods(x)).reshape(-1, *block.valid.shape)
    classes = class_densities(model)
    out = np.empty((count, x.shape[1]), x.dtype)
    for start in range(0, x.shape[1], RUN):
        run = np.ascontiguousarray(x[:, start : start + RUN])
        for row, density in zip(out, classes, strict=True):
            row[start : start + RUN] = density.log_mixture(run)
    return out.reshape(-1, *block.valid.shape)


def class_densities(model: Model) -> list[Density]:
    """Each class's own components."""
    return [model.density.take(np.flatnonzero(member)) for member in model.membership]


def by_class(model: Model, terms: np.ndarray) -> np.ndarray:
    """The log of each class's sum of its components' terms, (K, N), from their logs."""
    if model.owners == tuple(range(len(model.classes))):
        return terms
    return np.stack([log_sum(terms[member]) for member in model.membership])


def class_log_priors(model: Model) -> np.ndarray:
    return np.log(model.membership @ np.exp(model.density.log_priors))


def extremes(model: Model, block: Block) -> np.ndarray | None:
    """The class index for pixels beyond the intake's bounds and -1 for others; None if none are.

    A hot pixel joins the class that is brightest in the channels where it is hot, and a dead one
    the darkest. Bayes' rule would give both to the widest.
    """
    intake = model.intake
    bounds = zip(intake.used, intake.low.tolist(), intake.high.tolist(), strict=True)
    beyond = [(block.values[c] > high, block.values[c] < low) for c, low, high in bounds]
    where = reduce(np.logical_or, chain(*beyond)) & block.valid
    if not where.any():
        return None
    signs = np.array([hot[where].astype(float) - dead[where] for hot, dead in beyond])
    forced = np.full(where.shape, -1, np.int8)
    forced[where] = (model.means @ signs).argmax(axis=0)
    return forced

"""Speckle filters: local means that keep to a pixel's own classes."""

import numpy as np

from ..model import Model
from .block import Block
from .kernels import Taps, gaussian_taps, reach, smooth
from .noise import widths
from .posteriors import halo as posteriors_halo
from .posteriors import posteriors


def halo(model: Model, ratios: np.ndarray, strength: float) -> np.ndarray:
    return posteriors_halo(model, ratios) + reach(_window(model, ratios, strength))


def filtered(model: Model, block: Block, strength: float) -> np.ndarray:
    """The block's values (C, T, Z, Y, X), averaged within each class."""
    window = _window(model, block.ratios, strength)
    shares = posteriors(model, block)
    weights = shares / np.maximum(smooth(shares, window), 1e-12)
    return np.stack([(weights * smooth(shares * one, window)).sum(axis=0) for one in block.values])


def _window(model: Model, ratios: np.ndarray, strength: float) -> Taps:
    _, y, x = widths(strength * (1 + 1.5 * model.prior.width), model.prior.grain, ratios)
    return gaussian_taps((0, y, x))

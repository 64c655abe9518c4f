"""A small convolutional network that says where along each ray the borders are likely to be.

It is a U-Net (Ronneberger, Fischer and Brox 2015) whose convolutions wrap round the catheter.
`scripts/vessel_network/` trains it on simulated IVUS frames, and writes its weights.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from importlib.resources import files

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import special

WEIGHTS = ("network_1.npz", "network_2.npz")
"""Two trainings, whose logits are averaged. Each alone loses some borders that both find."""
LEVELS = 4
"""Each has half the rays and samples of the one before. The last sees the whole frame."""


@dataclass(frozen=True, eq=False)
class Evidence:
    """What one frame says by itself.

    `borders` is (2, rays, samples): on each ray, the probability that the lumen's border, then the
    vessel's, lies in each sample. `catheter` is the same for the edge of the catheter and its
    ring-down, and `shadow` the probability that a sample lies behind calcium. `ivus` is the
    probability that the picture is an IVUS frame at all.
    """

    borders: np.ndarray
    catheter: np.ndarray
    shadow: np.ndarray
    ivus: float


def weigh(cues: np.ndarray) -> Evidence:
    """The evidence in a frame's (rays, samples, cues)."""
    maps = np.moveaxis(np.mean([logits(cues, _stored(name)) for name in WEIGHTS], axis=0), -1, 0)
    along = special.softmax(maps[:3], axis=-1)
    return Evidence(
        along[:2], along[2], special.expit(maps[3]), float(special.expit(maps[4].mean()))
    )


def logits(cues: np.ndarray, weights: Mapping[str, np.ndarray]) -> np.ndarray:
    """(rays, samples, maps), in the order of `Evidence`.

    `weights` has each layer's (inputs + 1, outputs) matrix, whose last row is the bias.
    """
    x, skipped = _blocks(cues).transpose(0, 2, 1, 3, 4), []
    x = x.reshape(*x.shape[:2], -1)
    for level in range(LEVELS):
        x = _layer(weights[f"down{level}a"], _blocks(x).mean(axis=(1, 3)) if level else x)
        x = x + _layer(weights[f"down{level}b"], x)
        skipped.append(x)
    for level in reversed(range(LEVELS)):
        if level < LEVELS - 1:
            x = skipped[level] + _doubled(_linear(weights[f"lift{level}"], x))
        # What is the same on all rays, such as ring-down, shows in their mean.
        x = x + _linear(weights[f"round{level}"], x.mean(axis=0))
        x = x + _layer(weights[f"up{level}b"], _layer(weights[f"up{level}a"], x))
    x = _linear(weights["maps"], x).reshape(*x.shape[:2], 2, 2, -1)
    return x.transpose(0, 2, 1, 3, 4).reshape(*cues.shape[:2], -1)


def _layer(matrix: np.ndarray, x: np.ndarray) -> np.ndarray:
    """A 3 x 3 convolution and a rectifier."""
    rays, samples, _ = x.shape
    padded = np.zeros((rays + 2, samples + 2, x.shape[2]), np.float32)
    padded[1:-1, 1:-1], padded[0, 1:-1], padded[-1, 1:-1] = x, x[-1], x[0]
    threes = sliding_window_view(padded, 3, axis=1).swapaxes(2, 3).reshape((rays + 2) * samples, -1)
    threes, total = np.ascontiguousarray(threes), matrix[-1]
    for row, weights in enumerate(np.split(matrix[:-1], 3)):
        total = total + threes[row * samples : (row + rays) * samples] @ weights
    return np.maximum(total, 0).reshape(rays, samples, -1)


def _linear(matrix: np.ndarray, x: np.ndarray) -> np.ndarray:
    return (x.reshape(-1, x.shape[-1]) @ matrix[:-1] + matrix[-1]).reshape(*x.shape[:-1], -1)


def _blocks(x: np.ndarray) -> np.ndarray:
    return x.reshape(x.shape[0] // 2, 2, x.shape[1] // 2, 2, -1)


def _doubled(x: np.ndarray) -> np.ndarray:
    return x.repeat(2, axis=0).repeat(2, axis=1)


@cache
def _stored(name: str) -> dict[str, np.ndarray]:
    with (files(__package__) / name).open("rb") as file, np.load(file) as stored:
        return {layer: stored[layer].astype(np.float32) for layer in stored}

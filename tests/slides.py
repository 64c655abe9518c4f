"""Synthetic bright-field slides with known stain densities."""

import numpy as np
from scipy import ndimage
from skimage import color, draw


def unit(vectors):
    return np.array(vectors) / np.linalg.norm(vectors, axis=-1, keepdims=True)


PUBLISHED = {"H&E": unit(color.rgb_from_hed[:2]), "H-DAB": unit(color.rgb_from_hed[::2])}
SHIFTED = {
    "H&E": unit([[0.56, 0.73, 0.39], [0.14, 0.84, 0.52]]),
    "H-DAB": unit([[0.70, 0.62, 0.35], [0.22, 0.49, 0.84]]),
}
"""Vectors as scanners give them, which are 5° to 26° from the published ones."""


def densities(seed=0, glass=30, shape=(160, 200)):
    """(Y, X, 2): twelve nuclei of the first stain in mottled tissue, and `glass` bare columns."""
    rng, nuclei = np.random.default_rng(seed), np.zeros(shape, bool)
    for row in (30, 80, 130):
        for column in (55, 95, 135, 175):
            nuclei[draw.disk(rng.integers(-4, 5, 2) + np.array([row, column]), 10)] = True
    mottle = ndimage.gaussian_filter(rng.normal(size=(*shape, 2)), (2, 2, 0))
    both = np.stack([0.9 * nuclei, 0.5 * ~nuclei], -1) * (1 + 0.1 * mottle / mottle.std())
    both[:, :glass] = 0
    return both


def photographed(densities, vectors, white=255, noise=1.0, dtype=np.uint8):
    """The colour image, with `noise` in 255ths of white."""
    rgb = np.array(white) * 10 ** -(densities @ vectors)
    rgb += np.random.default_rng(0).normal(0, noise * np.max(white) / 255, rgb.shape)
    if np.dtype(dtype).kind == "f":
        return rgb.astype(dtype)
    return np.clip(rgb.round(), 0, np.iinfo(dtype).max).astype(dtype)

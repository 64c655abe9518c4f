"""Stain vectors: the published ones, those that a caller gives, and their inverse.

Stains absorb light by the Beer-Lambert law, so their optical densities add. A stain's vector is
its optical density in red, green and blue, scaled to unit length.

References
----------
Ruifrok, A. C. and Johnston, D. A. (2001). Quantification of histochemical staining by color
deconvolution. Analytical and Quantitative Cytology and Histology 23, 291-299.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..data import checks
from ..data.block import Block

PUBLISHED = {
    "haematoxylin": (0.65, 0.70, 0.29),
    "eosin": (0.07, 0.99, 0.11),
    "DAB": (0.27, 0.57, 0.78),
}
"""Ruifrok and Johnston's vectors."""
STAININGS: dict[str, tuple[str, ...]] = {
    "H&E": ("haematoxylin", "eosin"),
    "H-DAB": ("haematoxylin", "DAB"),
}
"""The stains of each staining that is known by name."""
MIN_TRANSMITTANCE = 1 / 255
"""Darker values are raised to this share of white, so that black has a finite density of 2.4."""
MAX_CONDITION = 100
"""Given vectors with a greater condition number are refused. Two such are about 1° apart."""


@dataclass(frozen=True)
class StainMatrix:
    """All that turns one image's colours into densities.

    Attributes
    ----------
    names : tuple of str
        The S stains.
    vectors : tuple of tuple of float
        (S, 3), each of unit length.
    white : tuple of float
        The red, green and blue of bare glass, in the image's units.
    estimated : tuple of float
        For each vector, the weight from 0 to 1 of the image's own estimate.
    """

    names: tuple[str, ...]
    vectors: tuple[tuple[float, ...], ...]
    white: tuple[float, ...]
    estimated: tuple[float, ...]

    def unmix(self, block: Block) -> np.ndarray:
        """Least-squares densities (S, T, Z, Y, X) of an RGB block, and NaN where it is invalid."""
        red, green, blue = optical_density(block.values[:3], np.array(self.white))
        inverse = np.linalg.pinv(self.vectors).T.astype(np.float32)
        # A matrix product would round a pixel differently by its place in the block.
        densities = np.stack([r * red + g * green + b * blue for r, g, b in inverse])
        return np.where(block.valid, densities, np.float32(np.nan))


def optical_density(rgb: np.ndarray, white: np.ndarray) -> np.ndarray:
    """The float32 decadic optical density of `rgb` (3, ...), under light of the colour `white`."""
    transmittance = rgb / white.reshape(3, *[1] * (rgb.ndim - 1))
    return -np.log10(np.maximum(transmittance, MIN_TRANSMITTANCE)).astype(np.float32)


def unit_length(vectors: Any) -> np.ndarray:
    """Scale each of `vectors` (..., 3) to length 1."""
    return np.asarray(vectors) / np.linalg.norm(vectors, axis=-1, keepdims=True)


def checked_stains(stains: Any, names: Sequence[str] | None) -> tuple[tuple[str, ...], np.ndarray]:
    """The names and unit vectors (S, 3) that these arguments of `separate_stains` stand for."""
    if isinstance(stains, str):
        default = STAININGS[checks.choice("stains", stains, STAININGS)]
        vectors = unit_length([PUBLISHED[name] for name in default])
    else:
        vectors = _checked_vectors(stains)
        default = tuple(f"stain_{number + 1}" for number in range(len(vectors)))
    if names is None:
        return default, vectors
    is_text = isinstance(names, list | tuple) and all(isinstance(n, str) and n for n in names)
    if not is_text or not len(set(names)) == len(names) == len(vectors):
        raise ValueError(f"{names=} must be a different name for each of {len(vectors)} stains.")
    return tuple(names), vectors


def checked_white(white: Any) -> np.ndarray | None:
    """The argument `white` of `separate_stains` as red, green and blue, or None."""
    if white is None:
        return None
    values = _as_floats(white)
    if values.shape not in ((), (3,)) or not (np.isfinite(values) & (values > 0)).all():
        raise ValueError(f"{white=} must be a number above 0, or one each for red, green and blue.")
    return np.broadcast_to(values, 3)


def _checked_vectors(stains: Any) -> np.ndarray:
    vectors = np.atleast_2d(_as_floats(stains))
    if vectors.shape not in ((1, 3), (2, 3), (3, 3)) or not np.isfinite(vectors).all():
        raise ValueError(
            f"{stains=} must be 'H&E', 'H-DAB', or up to three vectors, each with a stain's "
            "optical density in red, green and blue."
        )
    if not vectors.any(axis=1).all() or np.linalg.cond(unit_length(vectors)) > MAX_CONDITION:
        raise ValueError(
            f"stains={vectors.tolist()} cannot be separated: a vector is 0, or is nearly a "
            "combination of the others."
        )
    return unit_length(vectors)


def _as_floats(given: Any) -> np.ndarray:
    """An array of the numbers given, or NaN if they are not numbers."""
    try:
        return np.array(given, float)
    except (TypeError, ValueError):
        return np.array(np.nan)

"""A probabilistic atlas: maps on the image's grid give each pixel its own class priors.

References
----------
.. [1] Ashburner and Friston (2005). Unified segmentation.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..engine.tiles import NamedArray
from .base import Evidence, Prior

LOG_ZERO = -1e3
"""Stands in for log(0), so that sums of log priors stay finite."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Atlas(Prior):
    """A spatial prior whose class weights are replaced by an atlas.

    Attributes
    ----------
    beneath : Prior
        The spatial prior that is applied with the atlas's class priors.
    probabilities : NamedArray
        One non-negative map for each class, with the class axis first.
    """

    beneath: Prior
    probabilities: NamedArray

    name = "atlas"

    def __getstate__(self) -> dict:
        """Pickle without the maps, which reach a dask worker chunk by chunk instead."""
        return vars(self) | {"probabilities": None}

    @property
    def maps(self) -> Sequence[NamedArray]:
        return [self.probabilities]

    def halo(self, ratios: np.ndarray) -> np.ndarray:
        return self.beneath.halo(ratios)

    def __call__(self, evidence: Evidence, slices: slice) -> np.ndarray:
        return self.beneath(replace(evidence, local_priors=log_priors(evidence.maps[0])), slices)


def log_priors(maps: np.ndarray) -> np.ndarray:
    """Normalise `maps` (K, ...) over the classes and return their float32 logarithm.

    Where all maps are 0, the classes are equally likely.
    """
    maps = np.maximum(maps, 0, dtype=np.float32)
    maps += sum(maps) == 0
    logs = np.full(maps.shape, LOG_ZERO, np.float32)
    return np.log(maps / sum(maps), out=logs, where=maps > 1e-30 * sum(maps))

"""Probability maps on the image's grid as the classes' priors, as in SPM and Atropos."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..engine.tiles import Named
from .base import Evidence, Prior

RULED_OUT = -1e3
"""The log prior of a class whose map is 0 where another's is not."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Atlas(Prior):
    """Another prior, `beneath`, with these `probabilities` in place of the classes' weights."""

    beneath: Prior
    probabilities: Named

    name = "atlas"

    def __getstate__(self) -> dict:
        """The maps reach a worker piece by piece, and not with every task."""
        return vars(self) | {"probabilities": None}

    @property
    def maps(self) -> Sequence[Named]:
        return [self.probabilities]

    def halo(self, ratios: np.ndarray) -> np.ndarray:
        return self.beneath.halo(ratios)

    def __call__(self, evidence: Evidence, slices: slice) -> np.ndarray:
        return self.beneath(replace(evidence, local_priors=log_priors(evidence.maps[0])), slices)


def log_priors(maps: np.ndarray) -> np.ndarray:
    """From maps (K, ...) on any scale. Where all are 0, the classes are equally likely."""
    maps = np.maximum(maps, 0, dtype=np.float32)
    maps += sum(maps) == 0
    logs = np.full(maps.shape, RULED_OUT, np.float32)
    return np.log(maps / sum(maps), out=logs, where=maps > 1e-30 * sum(maps))

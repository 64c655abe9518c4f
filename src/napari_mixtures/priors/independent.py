"""No spatial prior: Bayes' rule for each pixel alone."""

from dataclasses import dataclass

import numpy as np

from ..engine.kernels import softmax
from .base import Evidence, Prior, force


@dataclass(frozen=True)
class Independent(Prior):
    name = "independent"

    def halo(self, ratios: np.ndarray) -> np.ndarray:
        return np.zeros(3, int)

    def __call__(self, evidence: Evidence, slices: slice) -> np.ndarray:
        energy = evidence.log_likelihoods()
        energy += evidence.log_priors.astype(np.float32)
        return softmax(force(energy, evidence.forced), evidence.block.valid)[:, :, slices]

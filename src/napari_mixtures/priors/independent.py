"""No spatial prior: Bayes' rule for each pixel alone."""

from dataclasses import dataclass

import numpy as np

from ..engine.kernels import softmax
from .base import Evidence, Prior, clamp_labels


@dataclass(frozen=True)
class Independent(Prior):
    """Posteriors proportional to likelihood times class prior, with no smoothing."""

    name = "independent"

    def halo(self, ratios: np.ndarray) -> np.ndarray:
        return np.zeros(3, int)

    def __call__(self, evidence: Evidence, slices: slice) -> np.ndarray:
        energy = evidence.log_likelihoods()
        energy += evidence.log_priors.astype(np.float32)
        return softmax(clamp_labels(energy, evidence.fixed_labels), evidence.block.valid)[
            :, :, slices
        ]

"""Find the lumen's border in an IVUS frame whose blood has no echo.

The network takes black blood for a very large catheter, and then misplaces the lumen. In such a
frame its probabilities are taken as a prior, and are updated by EM with a mixture of two
histograms, for blood and plaque. In other frames the network alone is the more accurate.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from ...engine.jit import kernel
from .border_network import BorderProbabilities
from .borders import medians
from .polar_frame import PolarFrame
from .rays import LOG_RADIUS_STEP, SAMPLES

BINS = 32
"""In the histogram of each class's grey levels."""
TINY = 1e-9


@dataclass(frozen=True)
class RefinementParameters:
    """Tuned values of `refine_lumen`. All are empirical."""

    outlier_share: float = 0.1
    """The weight of a uniform component in each class, for objects such as a guide wire."""
    sample_weight: float = 1 / 6
    """Multiplies each sample's log-likelihood, since speckle and plaque span several samples."""
    iterations: int = 8
    """Of EM. The border has converged by then."""
    max_catheter_radius: float = 0.2
    """As a share of the field's radius. A larger black disc includes blood that has no echo."""
    black_level: float = 0.02
    """As a share of the grey range. A darker sample has no echo."""


PARAMETERS = RefinementParameters()


def refine_lumen(frame: PolarFrame, prediction: BorderProbabilities) -> BorderProbabilities:
    """The network's `prediction`, with the lumen updated if its catheter is implausibly large.

    Between the catheter and the vessel's border, each ray is taken to be blood and then plaque.
    """
    largest_catheter = SAMPLES + np.log(PARAMETERS.max_catheter_radius) / LOG_RADIUS_STEP
    if np.median(medians(prediction.catheter)) <= largest_catheter:
        return prediction
    vessel, black = prediction.borders[1], frame.level < PARAMETERS.black_level
    past_catheter = np.maximum(np.cumsum(prediction.catheter, axis=1), black)
    weights = np.isfinite(frame.grey) * past_catheter * (1 - np.cumsum(vessel, axis=1)).clip(0)
    bins = np.minimum((np.sqrt(frame.level) * BINS).astype(int), BINS - 1)
    probabilities = prior = prediction.borders[0].astype(float) + TINY
    for _ in range(PARAMETERS.iterations):
        counts = ndimage.gaussian_filter1d(_histograms(bins, weights, probabilities), 1)
        blood, plaque = (
            counts / counts.sum(axis=1, keepdims=True).clip(TINY) + PARAMETERS.outlier_share / BINS
        )
        probabilities = _posterior(
            bins, weights, prior, PARAMETERS.sample_weight * np.log(blood / plaque)
        )
    return replace(prediction, borders=np.array([probabilities, vessel]))


@kernel
def _histograms(bins: np.ndarray, weights: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    """The weighted histograms (2, BINS) of the samples inside the lumen's border, and beyond it.

    Each sample's bin, its weight and the border's probability there are (rays, samples).
    """
    counts = np.zeros((2, BINS))
    for ray in range(len(bins)):
        beyond = 0.0
        for sample in range(SAMPLES):
            beyond = min(beyond + probabilities[ray, sample], 1.0)
            counts[0, bins[ray, sample]] += weights[ray, sample] * (1 - beyond)
            counts[1, bins[ray, sample]] += weights[ray, sample] * beyond
    return counts


@kernel
def _posterior(
    bins: np.ndarray, weights: np.ndarray, prior: np.ndarray, log_ratios: np.ndarray
) -> np.ndarray:
    """The posterior (rays, samples) of the border's position, which sums to 1 along each ray.

    `log_ratios` (BINS,) is each bin's log-likelihood as blood, less that as plaque.
    """
    probabilities = np.empty_like(prior)
    for ray in range(len(bins)):
        gained, total = 0.0, 0.0
        for sample in range(SAMPLES):
            gain = weights[ray, sample] * log_ratios[bins[ray, sample]]
            probabilities[ray, sample] = prior[ray, sample] * np.exp(gained + gain / 2)
            gained, total = gained + gain, total + probabilities[ray, sample]
        for sample in range(SAMPLES):
            probabilities[ray, sample] /= total
    return probabilities

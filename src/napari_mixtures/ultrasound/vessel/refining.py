"""What the network cannot know of a frame: the grey levels of its own blood and plaque.

The network has seen only simulated vessels. Its probabilities are taken as a prior, and are updated
by a mixture of two classes that is fitted to the frame.
"""

from dataclasses import replace

import numpy as np
from scipy import ndimage

from ...engine.jit import kernel
from .border_network import Evidence
from .borders import medians
from .cues import Unwrapped
from .rays import GROWTH, SAMPLES

BINS = 32
"""In the histogram of each class's grey levels."""
STRAY = 0.1
"""The share of either class that may have any level, such as a guide wire in the blood."""
INDEPENDENT = 1 / 6
"""What a sample's likelihood counts for. Speckle and patches of plaque span several samples."""
ROUNDS = 8
"""Of expectation and maximisation, by when the border has settled."""
LARGEST_DISC = 0.2
"""As a share of the field's radius. A black disc beyond it is the catheter and silent blood."""
BLACK = 0.02
"""A level below this is no echo."""
TINY = 1e-9


def refined(frame: Unwrapped, evidence: Evidence) -> Evidence:
    """The evidence with the lumen's probabilities updated.

    Between the catheter and the vessel's border, each ray is blood and then plaque.
    """
    vessel = evidence.borders[1]
    past_catheter = np.cumsum(evidence.catheter, axis=1)
    if np.median(medians(evidence.catheter)) > SAMPLES + np.log(LARGEST_DISC) / GROWTH:
        past_catheter = np.maximum(past_catheter, frame.level < BLACK)
    used = np.isfinite(frame.grey) * past_catheter * (1 - np.cumsum(vessel, axis=1)).clip(0)
    bins = np.minimum((np.sqrt(frame.level) * BINS).astype(int), BINS - 1)
    chances = prior = evidence.borders[0].astype(float) + TINY
    for _ in range(ROUNDS):
        counts = ndimage.gaussian_filter1d(_histograms(bins, used, chances), 1)
        blood, plaque = counts / counts.sum(axis=1, keepdims=True).clip(TINY) + STRAY / BINS
        chances = _posterior(bins, used, prior, INDEPENDENT * np.log(blood / plaque))
    return replace(evidence, borders=np.array([chances, vessel]))


@kernel
def _histograms(bins: np.ndarray, used: np.ndarray, chances: np.ndarray) -> np.ndarray:
    """(2, bins): of the samples before the border, and of those beyond it."""
    counts = np.zeros((2, BINS))
    for ray in range(len(bins)):
        beyond = 0.0
        for sample in range(SAMPLES):
            beyond = min(beyond + chances[ray, sample], 1.0)
            counts[0, bins[ray, sample]] += used[ray, sample] * (1 - beyond)
            counts[1, bins[ray, sample]] += used[ray, sample] * beyond
    return counts


@kernel
def _posterior(
    bins: np.ndarray, used: np.ndarray, prior: np.ndarray, gains: np.ndarray
) -> np.ndarray:
    """Of the border's place. `gains` are each bin's log-likelihood as blood, less as plaque."""
    chances = np.empty_like(prior)
    for ray in range(len(bins)):
        gained, total = 0.0, 0.0
        for sample in range(SAMPLES):
            gain = used[ray, sample] * gains[bins[ray, sample]]
            chances[ray, sample] = prior[ray, sample] * np.exp(gained + gain / 2)
            gained, total = gained + gain, total + chances[ray, sample]
        for sample in range(SAMPLES):
            chances[ray, sample] /= total
    return chances

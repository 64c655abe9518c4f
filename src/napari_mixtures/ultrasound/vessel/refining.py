"""What the network cannot know of a frame: the grey levels of its own blood and plaque.

The network has seen only simulated vessels. Its probabilities are taken as a prior, and are updated
by a mixture of two classes that is fitted to the frame.
"""

from dataclasses import replace

import numpy as np
from scipy import ndimage, special

from .borders import medians
from .cues import Unwrapped
from .network import Evidence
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
    chances, prior = evidence.borders[0], np.log(evidence.borders[0] + TINY)
    for _ in range(ROUNDS):
        in_plaque = np.cumsum(chances, axis=1).clip(0, 1)
        blood, plaque = (_density(bins, used * one) for one in (1 - in_plaque, in_plaque))
        gains = INDEPENDENT * used * np.log(blood / plaque)[bins]
        chances = special.softmax(prior + np.cumsum(gains, axis=1) - gains / 2, axis=1)
    return replace(evidence, borders=np.array([chances, vessel]))


def _density(bins: np.ndarray, weights: np.ndarray) -> np.ndarray:
    counts = ndimage.gaussian_filter1d(np.bincount(bins.ravel(), weights.ravel(), BINS), 1)
    return counts / max(counts.sum(), TINY) + STRAY / BINS

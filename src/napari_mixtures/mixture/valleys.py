"""Split samples into their modes, at the valleys of their histogram. No family is assumed."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy import ndimage

from .samples import count_distinct
from .starts import assign_nearest, k_means_plus_plus


@dataclass(frozen=True)
class ValleyTuning:
    """The tuned values of the search for valleys."""

    max_bins: int = 96
    """Six for each of the 16 classes that can be counted."""
    box_widths: tuple[int, ...] = (3, 7)
    """The histogram is smoothed by a box of each of these widths, in bins. The wider finds a class
    that is a few speckles across. A still wider one would find the ridges of thin structures."""
    significance: float = 3.0
    """A valley lies this many Poisson standard errors below the lower of its two peaks."""
    centres: int = 5
    """Several channels are projected on the lines between this many k-means centres."""


TUNING = ValleyTuning()


@dataclass(frozen=True)
class ValleyCriterion:
    """What counts as a valley.

    Attributes
    ----------
    max_height : float
        Its height, as a fraction of the lower of its two peaks.
    resolution : float
        The least smoothing that it must survive, as a fraction of the range of values.
    min_fraction : float
        The fraction of all the samples that must lie on each side of it.
    """

    max_height: float
    resolution: float
    min_fraction: float


@dataclass(frozen=True)
class ModeSplitter:
    """Splits samples at each valley that is significant and meets a criterion.

    Attributes
    ----------
    criterion : ValleyCriterion
    redundancy : float
        How many correlated samples count as one independent sample.
    value_range : float
        The range of the values, in their units.
    n_samples : int
        The number of samples before any split.
    """

    criterion: ValleyCriterion
    redundancy: float
    value_range: float
    n_samples: int

    def split(self, x: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
        """Return the samples (D, N_k) of each mode of the samples `x` (D, N)."""
        groups = self._split_recursively(x, rng)
        # With several channels, a cut between two modes may slice a piece off a third.
        while len(x) > 1 and (pair := self._unseparated_pair(groups)):
            others = [group for k, group in enumerate(groups) if k not in pair]
            groups = [*others, np.hstack([groups[k] for k in pair])]
        return groups

    def _unseparated_pair(self, groups: list[np.ndarray]) -> tuple[int, int] | None:
        """The indices of two groups with no valley on the line between their means, if any."""
        for (i, first), (j, second) in combinations(enumerate(groups), 2):
            line = first.mean(axis=1) - second.mean(axis=1)
            if not self._valleys(line / np.linalg.norm(line) @ np.hstack([first, second])):
                return i, j
        return None

    def _split_recursively(self, x: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
        """Cut at the deepest valley in any direction, until no part has a valley."""
        valleys = [valley for line in _directions(x, rng) for valley in self._valleys(line @ x)]
        if not valleys:
            return [x]
        _, above = min(valleys, key=lambda valley: valley[0])
        upper = self._split_recursively(x[:, above], rng)
        return upper + self._split_recursively(x[:, ~above], rng)

    def _valleys(self, values: np.ndarray) -> list[tuple[float, np.ndarray]]:
        """For each smoothing, the deepest valley's relative height and the values above it."""
        criterion = self.criterion
        finest = criterion.resolution * self.value_range / TUNING.box_widths[0]
        positions = (values - values.min()) / max(np.ptp(values) / TUNING.max_bins, finest)
        counts = np.bincount(positions.astype(int)).astype(float)
        below = np.cumsum(counts) - counts
        smaller_side = np.minimum(below, len(values) - below - counts)
        valleys = []
        for width in TUNING.box_widths:
            sums = ndimage.convolve1d(counts, np.ones(width), mode="constant")
            peaks = np.minimum(np.maximum.accumulate(sums), np.maximum.accumulate(sums[::-1])[::-1])
            variances = self.redundancy * (peaks + sums)
            is_valley = (peaks - sums) ** 2 > TUNING.significance**2 * variances
            is_valley &= smaller_side > criterion.min_fraction * self.n_samples
            is_valley &= sums < criterion.max_height * peaks
            if is_valley.any():
                heights = np.where(is_valley, (sums + 1) / (peaks + 1), np.inf)
                valleys.append((heights.min(), positions > heights.argmin() + 0.5))
        return valleys


def _directions(x: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
    """Unit vectors (D,) between rough k-means centres of the samples (D, N)."""
    if len(x) == 1:
        return [np.ones(1)]
    subsample = x[:, rng.integers(x.shape[1], size=2048)]
    n_centres = count_distinct(subsample, TUNING.centres)
    seeds = k_means_plus_plus(subsample, np.ones(subsample.shape[1]), n_centres, rng, power=2)
    centres = subsample[:, seeds].T
    for _ in range(3):
        members = assign_nearest(subsample, centres)
        members = members[members.any(axis=1)]
        centres = members @ subsample.T / members.sum(axis=1)[:, None]
    return [(a - b) / np.linalg.norm(a - b) for a, b in combinations(centres, 2)]

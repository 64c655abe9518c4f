"""Splitting samples into their peaks, at the valleys between them. No family is assumed."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy import ndimage

from .samples import distinct
from .starts import nearest, spread_seeds

BINS = 96
"""At most, in a histogram: six for each of the most classes that are counted."""
BOXES = (3, 7)
"""The histogram is smoothed over each of these numbers of bins. The wider shows a class that is
only a few speckles across, and a still wider one would find the ridges of thin structures."""
SIGNIFICANT = 3.0
"""A valley lies this many standard errors below the lower of the peaks on its two sides."""
CENTRES = 5
"""With several channels, valleys are sought along the lines between this many rough centres."""


@dataclass(frozen=True)
class Valleys:
    """What counts as a valley among `count` samples, of which `repeats` make one independent look.

    It is under `depth` times as high as the lower peak, is not averaged away over `finest` of the
    values' `span`, and has at least the `smallest` share of the samples on each side.
    """

    repeats: float
    span: float
    count: int
    depth: float
    finest: float
    smallest: float

    def groups(self, x: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
        """Samples (D, N), in one group for each peak."""
        groups = self._split(x, rng)
        # With several channels, a cut between two peaks may slice a piece off a third.
        while len(x) > 1 and (pair := self._joined(groups)):
            others = [group for k, group in enumerate(groups) if k not in pair]
            groups = [*others, np.hstack([groups[k] for k in pair])]
        return groups

    def _joined(self, groups: list[np.ndarray]) -> tuple[int, int] | None:
        """Two groups with no valley on the line between their means, if there are any."""
        for (i, one), (j, other) in combinations(enumerate(groups), 2):
            line = one.mean(axis=1) - other.mean(axis=1)
            if not self._cuts(line / np.linalg.norm(line) @ np.hstack([one, other])):
                return i, j
        return None

    def _split(self, x: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
        """Cut at the deepest valley, until no part has one."""
        cuts = [cut for line in _lines(x, rng) for cut in self._cuts(line @ x)]
        if not cuts:
            return [x]
        _, side = min(cuts, key=lambda cut: cut[0])
        return self._split(x[:, side], rng) + self._split(x[:, ~side], rng)

    def _cuts(self, along: np.ndarray) -> list[tuple[float, np.ndarray]]:
        """For each smoothing, the deepest valley's relative height and the samples beyond it."""
        step = max(np.ptp(along) / BINS, self.finest * self.span / BOXES[0])
        places = (along - along.min()) / step
        counts = np.bincount(places.astype(int)).astype(float)
        below = np.cumsum(counts) - counts
        sizeable = np.minimum(below, len(along) - below - counts) > self.smallest * self.count
        cuts = []
        for box in BOXES:
            sums = ndimage.convolve1d(counts, np.ones(box), mode="constant")
            peak = np.minimum(np.maximum.accumulate(sums), np.maximum.accumulate(sums[::-1])[::-1])
            real = (peak - sums) ** 2 > SIGNIFICANT**2 * self.repeats * (peak + sums)
            real &= sizeable & (sums < self.depth * peak)
            if real.any():
                heights = np.where(real, (sums + 1) / (peak + 1), np.inf)
                cuts.append((heights.min(), places > heights.argmin() + 0.5))
        return cuts


def _lines(x: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
    """Unit vectors along which peaks may stand apart."""
    if len(x) == 1:
        return [np.ones(1)]
    some = x[:, rng.integers(x.shape[1], size=2048)]
    seeds = spread_seeds(some, np.ones(some.shape[1]), distinct(some, CENTRES), rng, power=2)
    centres = some[:, seeds].T
    for _ in range(3):
        members = nearest(some, centres)
        members = members[members.any(axis=1)]
        centres = members @ some.T / members.sum(axis=1)[:, None]
    return [(a - b) / np.linalg.norm(a - b) for a, b in combinations(centres, 2)]

"""Which pixels of an envelope lie in the same tissue, so that a window need not cross a border.

The tissues are levels of brightness that speckle alone would not part. A class that only took the
brighter grains of one tissue would make its speckle look too even, and raise m.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import special

from ...data.block import Block
from ...data.spread import thinned
from ...engine.kernels import local_mean
from ...features.speckle_grain import Speckling, window_taps
from ...mixture.class_mixture import ClassMixture
from ...mixture.density import Density
from ...mixture.families.nakagami import Nakagami
from ...priors.base import Evidence
from ...priors.mean_field import MeanField

LOOK = 5.0
"""In grains: the side of the window in which a tissue's level is seen."""
APART = 3.0
"""Levels lie at least this many deviations of that window's mean apart. Two halves of one tissue
would lie 1.6 apart."""
STEEP = 2.2
"""Times the median slope, which speckle passes at 3% of the pixels. A border passes through every
level between its two sides, and would otherwise be taken for a tissue."""
MOST_LEVELS = 8
NEIGHBOURHOOD, POOL = 5.0, 1.0
"""In grains: the sides of the Potts prior's window, and of that in which evidence is averaged."""
BETA, STRONGEST = 10.0, 8.0
"""Log-odds from a neighbourhood of one tissue, and the most from a pixel's own value. As the first
is larger, no bright grain leaves its tissue."""


@dataclass(frozen=True, eq=False)
class Tissues:
    """A Nakagami mixture of one shape, under a Potts prior that is sized in grains."""

    mixture: ClassMixture
    field: MeanField

    @classmethod
    def of(cls, logs: Block, speckling: Speckling) -> Self:
        """From a sample of log amplitudes."""
        lengths, deviation = speckling.lengths, max(speckling.deviation, 0.01)
        seen, calm = surroundings(logs, lengths)
        levels = _levels(thinned(seen[calm], 2**15), APART * deviation / LOOK)
        # The variance of the log amplitude is ψ'(m) / 4, which is near (1/m + 1/2m²) / 4.
        m = (1 + np.sqrt(1 + 8 * deviation**2)) / (8 * deviation**2)
        power = np.exp(2 * levels + np.log(m) - special.digamma(m))
        count = len(levels)
        density = Density(Nakagami(np.full(count, m), power), np.full(count, 1 / count))
        window, pool = (window_taps(side, lengths) for side in (NEIGHBOURHOOD, POOL))
        field = MeanField(window, BETA, 0, STRONGEST, 1, 5, pool)
        return cls(ClassMixture(density, tuple(range(count))), field)

    def __len__(self) -> int:
        return len(self.mixture.owners)

    def __call__(self, amplitudes: Block) -> np.ndarray:
        """Posteriors (K, T, Z, Y, X), and 0 where not valid."""
        return self.field(Evidence(amplitudes, lambda: amplitudes, self.mixture), slice(None))


def surroundings(logs: Block, lengths: tuple[float, ...]) -> tuple[np.ndarray, np.ndarray]:
    """The mean log amplitude around each pixel, and the valid pixels that lie on no border."""
    seen = local_mean(logs.values[0], logs.valid, window_taps(LOOK, lengths))
    steps = (np.diff(seen, axis=a, append=seen.take([-1], a)) * lengths[a] for a in (-2, -1))
    slope = np.hypot(*steps)
    return seen, logs.valid & (slope <= STEEP * np.median(thinned(slope[logs.valid])))


def _levels(values: np.ndarray, apart: float) -> np.ndarray:
    """k-means from many even starts, in which the nearest two centres merge while too near."""
    values = np.sort(values).astype(float)
    sums = np.r_[0, np.cumsum(values)]
    low, high = np.quantile(values, [0.001, 0.999]).tolist()
    centres = np.linspace(low, high, 2 * MOST_LEVELS)
    while True:
        for _ in range(12):
            cuts = np.searchsorted(values, (centres[1:] + centres[:-1]) / 2)
            cuts = np.unique(np.r_[0, cuts, len(values)])
            centres = np.diff(sums[cuts]) / np.diff(cuts)
        gaps = np.diff(centres)
        if len(centres) <= MOST_LEVELS and (gaps >= apart).all():
            return centres
        cuts = np.delete(cuts, gaps.argmin() + 1)
        centres = np.diff(sums[cuts]) / np.diff(cuts)

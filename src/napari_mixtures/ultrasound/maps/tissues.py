"""Divide an envelope into tissues by brightness, so that statistics do not mix across borders.

Classes are kept further apart than speckle could make them. A class that held only the brighter
grains of one tissue would bias its Nakagami m upwards. A window's side is given in grains, where a
grain is the speckle's correlation length.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import special

from ...data.block import Block
from ...data.spread import thinned
from ...engine.kernels import local_mean
from ...features.speckle_grain import SpeckleCorrelation, grain_window_taps
from ...mixture.class_mixture import ClassMixture
from ...mixture.density import Density
from ...mixture.families.nakagami import Nakagami
from ...priors.base import Evidence
from ...priors.mean_field import MeanField


@dataclass(frozen=True)
class BrightnessClassParameters:
    """Tuned values of `BrightnessClasses`. One with no stated origin is empirical."""

    window: float = 5.0
    """In grains: the side of the window in which local brightness is measured."""
    min_separation: float = 3.0
    """The least distance between classes, in standard deviations of the local brightness. The two
    halves of one Gaussian are 1.6 apart.
    """
    edge_gradient: float = 2.2
    """In median gradients, which speckle exceeds at 3% of the pixels. Steeper pixels are borders,
    and are not clustered, since they would form classes of their own.
    """
    max_classes: int = 8
    """The most classes that are found."""
    potts_window: float = 5.0
    """In grains: the side of the Potts prior's window."""
    likelihood_window: float = 1.0
    """In grains: the side of the window in which log-likelihoods are averaged."""
    potts_log_odds: float = 10.0
    """The log-odds from a neighbourhood that is all of one class."""
    max_log_odds: float = 8.0
    """The most log-odds from a pixel's own value. It is below `potts_log_odds`, so that a bright
    grain cannot leave its tissue.
    """


PARAMETERS = BrightnessClassParameters()


@dataclass(frozen=True, eq=False)
class BrightnessClasses:
    """A Nakagami mixture whose classes share one shape, and a Potts prior sized in grains."""

    mixture: ClassMixture
    field: MeanField

    @classmethod
    def of(cls, logs: Block, correlation: SpeckleCorrelation) -> Self:
        """Fit the classes to a one-channel sample of log amplitudes, whose speckle was measured."""
        lengths, deviation = correlation.lengths, max(correlation.deviation, 0.01)
        brightness, off_edges = local_brightness(logs, lengths)
        levels = _cluster_levels(
            thinned(brightness[off_edges], 2**15),
            PARAMETERS.min_separation * deviation / PARAMETERS.window,
        )
        # The variance of the log amplitude is ψ'(m) / 4, which is near (1/m + 1/2m²) / 4.
        m = (1 + np.sqrt(1 + 8 * deviation**2)) / (8 * deviation**2)
        power = np.exp(2 * levels + np.log(m) - special.digamma(m))
        count = len(levels)
        density = Density(Nakagami(np.full(count, m), power), np.full(count, 1 / count))
        window, pool = (
            grain_window_taps(side, lengths)
            for side in (PARAMETERS.potts_window, PARAMETERS.likelihood_window)
        )
        field = MeanField(window, PARAMETERS.potts_log_odds, 0, PARAMETERS.max_log_odds, 1, 5, pool)
        return cls(ClassMixture(density, tuple(range(count))), field)

    def __len__(self) -> int:
        return len(self.mixture.owners)

    def __call__(self, amplitudes: Block) -> np.ndarray:
        """The posteriors (K, T, Z, Y, X) of a one-channel block, and 0 where it is not valid."""
        return self.field(Evidence(amplitudes, lambda: amplitudes, self.mixture), slice(None))


def local_brightness(logs: Block, lengths: tuple[float, ...]) -> tuple[np.ndarray, np.ndarray]:
    """The local mean log amplitude, and the mask of valid pixels off borders, each (T, Z, Y, X).

    `lengths` are the speckle's correlation lengths in pixels along z, y and x.
    """
    brightness = local_mean(
        logs.values[0], logs.valid, grain_window_taps(PARAMETERS.window, lengths)
    )
    steps = (
        np.diff(brightness, axis=axis, append=brightness.take([-1], axis)) * lengths[axis]
        for axis in (-2, -1)
    )
    slope = np.hypot(*steps)
    return brightness, logs.valid & (
        slope <= PARAMETERS.edge_gradient * np.median(thinned(slope[logs.valid]))
    )


def _cluster_levels(values: np.ndarray, min_gap: float) -> np.ndarray:
    """Rising k-means centres of `values` (N,), merged until they are `min_gap` or more apart."""
    values = np.sort(values).astype(float)
    sums = np.r_[0, np.cumsum(values)]
    low, high = np.quantile(values, [0.001, 0.999]).tolist()
    centres = np.linspace(low, high, 2 * PARAMETERS.max_classes)
    while True:
        for _ in range(12):
            cuts = np.searchsorted(values, (centres[1:] + centres[:-1]) / 2)
            cuts = np.unique(np.r_[0, cuts, len(values)])
            centres = np.diff(sums[cuts]) / np.diff(cuts)
        gaps = np.diff(centres)
        if len(centres) <= PARAMETERS.max_classes and (gaps >= min_gap).all():
            return centres
        cuts = np.delete(cuts, gaps.argmin() + 1)
        centres = np.diff(sums[cuts]) / np.diff(cuts)

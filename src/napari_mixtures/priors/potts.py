"""The default spatial prior: a Potts Markov random field whose neighbourhood is sized to the noise.

References
----------
.. [1] Besag (1986). On the statistical analysis of dirty pictures.
.. [2] Zhang (1992). The mean field theory in EM procedures for Markov random fields.
"""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from annotated_types import Interval

from ..data.noise import WHITE_NOISE_SIGMA, remaining_variance, window_sigmas
from ..engine.kernels import gaussian_taps
from .base import Evidence, Prior
from .mean_field import MeanField


@dataclass(frozen=True)
class PottsTuning:
    """Empirical values of the Potts prior. Changing one changes the labels of saved models."""

    beta: float = 7.0
    """The log-odds that a class gains from a neighbourhood wholly of that class."""
    min_sigma: float = 0.8
    """Standard deviation of the neighbourhood in a noise-free image, in pixels."""
    max_log_odds: tuple[float, float] = (4.0, 20.0)
    """The cap on a pixel's log-odds in a very noisy image, and in a noise-free one."""
    flat_widths: tuple[float, float] = (0.3, 0.5)
    """For flat classes, the standard deviation that smooths the log-likelihoods and that which
    widens the neighbourhood, as multiples of `Prior.width`."""
    textured_widths: tuple[float, float] = (1.0, 2.0)
    """The same for textured classes."""


TUNING = PottsTuning()


@dataclass(frozen=True)
class Potts(Prior):
    """A Potts prior with a Gaussian neighbourhood, solved by mean-field iterations.

    A `strength` below 1 weakens the coupling between pixels. One above 1 widens the neighbourhood.

    Attributes
    ----------
    textured : bool
        Whether the classes vary within themselves. Neighbouring pixels then make the same errors,
        so the neighbourhood is wider.
    sweeps : int
        The number of mean-field iterations.
    """

    textured: bool = False
    sweeps: Annotated[int, Interval(ge=1, le=5)] = 5

    name = "potts"

    def halo(self, ratios: np.ndarray) -> np.ndarray:
        return self.mean_field(ratios).halo

    def __call__(self, evidence: Evidence, slices: slice) -> np.ndarray:
        return self.mean_field(evidence.block.ratios)(evidence, slices)

    def mean_field(self, ratios: np.ndarray) -> MeanField:
        """Return the solver for pixels of these relative sizes along z, y and x."""
        coupling, widening = min(self.strength, 1), np.sqrt(max(self.strength, 1))
        pool, spread = TUNING.textured_widths if self.textured else TUNING.flat_widths
        scale = widening * self.width
        pool_sigmas = window_sigmas(pool * scale * coupling, self.grain, ratios)
        noise_left = float(remaining_variance(self.width * coupling, self.grain, ratios))
        grain_area = float(np.prod(np.hypot(self.grain[1:], WHITE_NOISE_SIGMA) / WHITE_NOISE_SIGMA))
        sigmas = window_sigmas(
            np.hypot(TUNING.min_sigma * widening, spread * scale), self.grain, ratios
        )
        return MeanField(
            window=gaussian_taps(sigmas),
            beta=TUNING.beta * coupling,
            # The class prior should count once per independent sample, and not once per pixel.
            # At full weight it would erode the small classes of a noisy image.
            prior_weight=noise_left,
            max_log_odds=float(np.interp(noise_left, (0, 1), TUNING.max_log_odds)),
            temper=grain_area ** (-0.25 * coupling),
            sweeps=self.sweeps,
            pool=gaussian_taps((0, *pool_sigmas[1:])),
        )

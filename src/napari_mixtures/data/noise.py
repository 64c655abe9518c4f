"""A model of an image's noise, and smoothing windows that are sized for it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

WHITE_NOISE_SIGMA = (2 * np.pi) ** -0.5
"""In pixels: the sigma of a Gaussian correlation that sums to 1, as that of white noise does."""


@dataclass(frozen=True)
class NoiseSmoothingParameters:
    """Tuned values that choose a smoothing window from the noise. All are empirical."""

    max_sigma: float = 8.0
    """In pixels: the widest window."""
    min_grains: float = 1.8
    """In grains: the narrowest window for correlated noise."""
    faint_share: float = 0.05
    """Below this share of the image's variance, `min_grains` shrinks with the noise's deviation."""
    signal_to_noise: int = 30
    """The wanted ratio of signal variance to noise variance after smoothing. A histogram then shows
    the classes, and a wider window would mostly blur edges.
    """


PARAMETERS = NoiseSmoothingParameters()


def window_sigmas(
    width: float | np.ndarray, grain: Sequence[float], ratios: np.ndarray
) -> np.ndarray:
    """The sigmas in pixels along z, y and x of a smoothing window.

    The window is isotropic in space, except that it is narrower across a finer grain.

    Parameters
    ----------
    width : float or ndarray of shape (N, 1)
        The sigma in pixels along the finest axis.
    grain : sequence of 3 float
        The sigma of the noise's correlation, in pixels along z, y and x.
    ratios : ndarray of shape (3,)
        The finest spacing divided by the spacing along z, y and x, and 0 along an axis of length 1.

    Returns
    -------
    ndarray of shape (3,) or (N, 3)
    """
    sizes = np.hypot(grain, WHITE_NOISE_SIGMA)
    return width * np.minimum(ratios, np.sqrt(sizes / sizes[ratios > 0].max()))


def remaining_variance(
    width: float | np.ndarray, grain: Sequence[float], ratios: np.ndarray
) -> np.ndarray:
    """The share of the noise's variance that the window of `window_sigmas` leaves.

    The arguments are those of `window_sigmas`. The result is a scalar, or has the shape (N,).
    """
    relative = window_sigmas(width, grain, ratios) / np.hypot(grain, WHITE_NOISE_SIGMA)
    return np.prod(1 + 2 * relative**2, axis=-1) ** -0.5


@dataclass(frozen=True)
class Noise:
    """An image's noise, as `measure_noise` estimates it.

    Attributes
    ----------
    share : float
        The noise's part of the stabilised image's variance, from 0 to 1.
    grain : (float, float, float)
        The sigma of a Gaussian fitted to the noise's correlation, in pixels along z, y and x. It is
        0 for white noise.
    growth : float
        The noise's standard deviation is proportional to (value - origin + knee) ** growth. It is 0
        for additive noise, 0.5 for photon counts and 1 for speckle in an envelope.
    origin, knee : float
        In the image's units: the darkest value, and a small offset that keeps its logarithm finite.
    """

    share: float = 0.0
    grain: tuple[float, float, float] = (0.0, 0.0, 0.0)
    growth: float = 0.0
    origin: float = 0.0
    knee: float = 1.0
    halved: "Noise | None" = None
    """If the image's rows and columns are each repeated once, the noise without the repeats."""

    def stabilise_variance(self, values: np.ndarray) -> np.ndarray:
        """Box-Cox transform values of any shape, so that noise does not vary with brightness."""
        if self.growth == 0:
            return values
        # NumPy vectorises clip, log and exp on most processors, but seldom log1p, expm1 or a
        # maximum with a scalar.
        relative = np.asarray((values - self.origin) / self.knee)
        relative += 1
        np.log(relative.clip(1, np.inf, out=relative), out=relative)
        power = 1 - self.growth
        if abs(power) < 0.01:
            return np.expm1(power * relative) / power if power else relative
        return (np.exp(power * relative) - 1) / power

    def unstabilise_variance(self, stabilised: np.ndarray) -> np.ndarray:
        """The inverse of `stabilise_variance`: values in the image's units."""
        if self.growth == 0:
            return stabilised
        power = 1 - self.growth
        relative = (
            stabilised if power == 0 else np.log1p(np.maximum(power * stabilised, -0.9)) / power
        )
        return self.origin + self.knee * np.expm1(relative)

    def smoothing_sigma(self, ratios: np.ndarray) -> float:
        """The sigma of the smoothing that the image needs, in pixels along the finest axis.

        The window spans the grain, and reduces the noise to a small share of the signal. `ratios`
        is the finest spacing divided by the spacing along z, y and x.
        """
        if self.halved is not None:
            return min(2 * self.halved.smoothing_sigma(ratios), 1.5 * PARAMETERS.max_sigma)
        wanted = (1 - min(self.share, 0.9)) / (PARAMETERS.signal_to_noise * max(self.share, 1e-9))
        sigmas = np.arange(0, PARAMETERS.max_sigma, 0.05)
        variances = remaining_variance(sigmas[:, None], self.grain, ratios)
        for_contrast = sigmas[min(int(np.sum(variances > wanted)), len(sigmas) - 1)]
        # Speckle makes borders ragged even where it is faint beside the image's contrast.
        strength = min(self.share / PARAMETERS.faint_share, 1)
        for_grain = PARAMETERS.min_grains * np.sqrt(self.grain[1] * self.grain[2] * strength)
        return round(float(min(max(for_contrast, for_grain), PARAMETERS.max_sigma)), 2)

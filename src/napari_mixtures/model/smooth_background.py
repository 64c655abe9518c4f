"""A painted model's extra component for smooth background at an intensity that was not painted.

Strokes show a background at only a few intensities, so a brighter part of it would be given to the
objects. This component recognises the background by its texture alone. Only the smoothest class has
one, since a rough class's would also claim unpainted borders.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy.special import expit

from ..data.fields import Index, Matrix, Share, Vector
from ..mixture.families import StudentT


@dataclass(frozen=True)
class SmoothBackgroundTuning:
    """The tuned values of the component. Saved models depend on `dof` and `log_odds_gain`."""

    intensity_spread: float = 3.0
    """The deviation of its intensity, in standard deviations of all the painted pixels."""
    dof: float = 4.0
    """Student's ν, as for the painted classes."""
    log_odds_gain: float = 2.0
    """The factor on its log-odds. It stands in for a spatial prior, which is not applied here."""


TUNING = SmoothBackgroundTuning()


@dataclass(frozen=True, eq=False)
class SmoothBackground:
    """A Student-t component that is wide in intensity and narrow in texture.

    Attributes
    ----------
    owner : int
        The index of the smoothest class.
    weight : float
        From 0 to 1, how well texture alone identifies that class. It is 0 if another is as smooth.
    mean : ndarray of shape (D,)
    covariance : ndarray of shape (D, D)
    """

    owner: Index
    weight: Share
    mean: Vector
    covariance: Matrix

    @classmethod
    def of(cls, x: np.ndarray, classes: np.ndarray, n_intensities: int) -> Self:
        """Fit to painted features `x` (D, N), with class indices `classes` (N,).

        The first `n_intensities` features are intensities, and the last is the local roughness.
        """
        groups = [
            _without_outliers(x[:, classes == k].astype(float)) for k in range(classes.max() + 1)
        ]
        means = np.array([group.mean(axis=1) for group in groups])
        within = np.array([group.var(axis=1) for group in groups]).mean(axis=0)
        variances = within + means.var(axis=0)
        variances[variances == 0] = 1
        floor = np.diag(1e-3 * variances)
        covariances = np.array([np.cov(group, bias=True) + floor for group in groups])
        intensity = np.arange(n_intensities)
        covariances[:, intensity], covariances[:, :, intensity] = 0, 0
        covariances[:, intensity, intensity] = TUNING.intensity_spread**2 * variances[intensity]
        means[:, intensity] = means[:, intensity].mean(axis=0)
        owner = int(means[:, -1].argmin())
        components = StudentT(means, covariances, np.full(len(means), TUNING.dof))
        # The fraction of each class's pixels that the smoothest class wins without intensity.
        claimed = np.array(
            [np.mean(components.log_density(group).argmax(axis=0) == owner) for group in groups]
        )
        margin = max(claimed[owner] - np.delete(claimed, owner).max(), 0)
        smoothness = 1 - (means[owner, -1] / (np.delete(means[:, -1], owner).min() + 1e-30)) ** 8
        return cls(owner, round(float(margin**2 * smoothness), 3), means[owner], covariances[owner])

    def probability(self, x: np.ndarray, best: np.ndarray) -> np.ndarray:
        """The probability (N,) that features (D, N) are background, times the `weight`.

        `best` (N,) is their log-likelihood under the likeliest class.
        """
        log_odds = self._component.log_density(x)[0] - best
        return expit(log_odds * np.float32(TUNING.log_odds_gain)) * np.float32(self.weight)

    @cached_property
    def _component(self) -> StudentT:
        return StudentT(self.mean[None], self.covariance[None], np.full(1, TUNING.dof))


def _without_outliers(x: np.ndarray) -> np.ndarray:
    """Keep the samples (D, N) whose last feature is within three MADs of its median."""
    deviations = np.abs(x[-1] - np.median(x[-1]))
    return x[:, deviations <= 3 * np.median(deviations)]

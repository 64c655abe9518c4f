"""A smooth background is still background where haze has lifted it to another level.

Strokes show a background at a few levels only, and a pixel's value alone would give all brighter
ones to the objects. Only the smoothest class is treated so: a rough one would take unpainted
borders.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy.special import expit

from ..data.fields import Index, Matrix, Share, Vector
from ..mixture.families import StudentT

WIDE = 3.0
"""The deviation of the haze's level, in those of all the painted pixels."""
DOF = 4.0
SHARP = 2.0
"""The factor on its log-odds, since neighbours agree and no prior pools them."""


@dataclass(frozen=True, eq=False)
class SmoothBackground:
    """The features of the class at the index `owner`, at almost any level.

    They have this `mean` and `covariance`. Its `weight` is how well texture alone tells that class,
    and 0 if another is as smooth.
    """

    owner: Index
    weight: Share
    mean: Vector
    covariance: Matrix

    @classmethod
    def of(cls, x: np.ndarray, classes: np.ndarray, levels: int) -> Self:
        """From painted features (D, N). The first so many are `levels`, and the last roughness."""
        groups = [_usual(x[:, classes == k].astype(float)) for k in range(classes.max() + 1)]
        means = np.array([one.mean(axis=1) for one in groups])
        variances = np.array([one.var(axis=1) for one in groups]).mean(axis=0) + means.var(axis=0)
        variances[variances == 0] = 1
        floor = np.diag(1e-3 * variances)
        spreads = np.array([np.cov(one, bias=True) + floor for one in groups])
        own = np.arange(levels)
        spreads[:, own], spreads[:, :, own] = 0, 0
        spreads[:, own, own] = WIDE**2 * variances[own]
        means[:, own] = means[:, own].mean(axis=0)
        owner, free = int(means[:, -1].argmin()), StudentT(means, spreads, np.full(len(means), DOF))
        taken = np.array([np.mean(free.log_density(one).argmax(axis=0) == owner) for one in groups])
        lead = max(taken[owner] - np.delete(taken, owner).max(), 0)
        smoother = 1 - (means[owner, -1] / (np.delete(means[:, -1], owner).min() + 1e-30)) ** 8
        return cls(owner, round(float(lead**2 * smoother), 3), means[owner], spreads[owner])

    def probability(self, x: np.ndarray, best: np.ndarray) -> np.ndarray:
        """That features (D, N) are haze, if the likeliest class gives them this log-density."""
        odds = self._component.log_density(x)[0] - best
        return expit(odds * np.float32(SHARP)) * np.float32(self.weight)

    @cached_property
    def _component(self) -> StudentT:
        return StudentT(self.mean[None], self.covariance[None], np.full(1, DOF))


def _usual(x: np.ndarray) -> np.ndarray:
    """The pixels of a class whose roughness is near its median, and so not a stroke on debris."""
    away = np.abs(x[-1] - np.median(x[-1]))
    return x[:, away <= 3 * np.median(away)]

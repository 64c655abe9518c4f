"""Negative and positive objects in one column, from a mixture of one or two populations."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import scipy

from ...measurement.wording import format_number
from ...mixture.estimator import Mixture

NEGATIVE = "negative"
POSITIVE = "positive"
UNCLASSIFIED = "unclassified"
"""The class of an object that lacks a value, or of all objects if there is no cut."""
COFACTORS = (0.1, 0.3, 1.0, 3.0, 100.0)
"""The widths of the transforms that are tried, in interquartile ranges. They run from nearly
logarithmic to linear, so that one skewed population is not taken for two."""
LEAST_OBJECTS = 3
"""In a population. Fewer do not give it a variance."""
STRONG_EVIDENCE = 6.0
"""The lead in BIC that a second population needs, after Kass and Raftery (1995)."""
CLEAR_SEPARATION = 3.6
"""Ashman's D, in pooled deviations. Two components of a uniform distribution reach about 3.3."""
VALLEY_WIDTHS = np.array([0.25, 0.5, 1.0])
"""The half-widths of the windows that objects are counted in, in the flatter population's SD."""
VALLEY_ERRORS = 2.0
VALLEY_DEPTH = 0.3
"""A valley lies this many Poisson standard errors, and this share, below the lower peak."""
CONTROL_DEVIATIONS = 3.0
"""A cut this far above a control's negative population leaves 0.1% of it positive."""
MOST_VALUES = 5000
"""More values are represented by this many of their quantiles."""


@dataclass(frozen=True)
class Threshold:
    """A cut in one column, with the populations that were fitted to that column.

    The populations are normal in ``asinh((value - origin) / width)``, as in flow cytometry.

    Attributes
    ----------
    column : str
    cut : float or None
        Objects above it are positive. It is None if the values have only one population.
    evidence : str
        Why the cut is where it is.
    origin, width : float
        In the column's unit.
    weights, means, deviations : tuple of float
        For each population, by rising mean.

    References
    ----------
    .. [1] K. M. Ashman, C. M. Bird and S. E. Zepf, "Detecting bimodality in astronomical
           datasets", Astronomical Journal 108, 2348, 1994.
    """

    column: str
    cut: float | None = None
    evidence: str = ""
    origin: float = 0.0
    width: float = 1.0
    weights: tuple[float, ...] = ()
    means: tuple[float, ...] = ()
    deviations: tuple[float, ...] = ()

    @classmethod
    def fit(cls, column: str, values: np.ndarray) -> Self:
        """Choose the transform and the number of populations by BIC, and cut between two."""
        values = _sample(values)
        if len(values) < LEAST_OBJECTS or not np.ptp(values):
            return cls(column, None, "There are too few different values to find populations.")
        origin, spread = np.quantile(values, 0.01), scipy.stats.iqr(values) or values.std()
        candidates = []
        for width in spread * np.array(COFACTORS):
            transformed = np.arcsinh((values - origin) / width)
            log_jacobian = -np.log(np.hypot(values - origin, width)).sum()
            for count in (1, 2)[: len(values) // LEAST_OBJECTS]:
                mixture = Mixture(count).fit(transformed)
                if count == 1 or _are_distinct(mixture, transformed):
                    bic = mixture.bic(transformed) - 2 * log_jacobian
                    candidates.append((bic + STRONG_EVIDENCE * count, width, mixture))
        _, width, best = min(candidates, key=lambda candidate: candidate[0])
        parameters = best.weights_, best.means_, np.sqrt(best.covariances_)
        weights, means, deviations = (tuple(p.ravel().tolist()) for p in parameters)
        fitted = cls(column, None, "", float(origin), float(width), weights, means, deviations)
        if len(means) == 1:
            evidence = "There is only one population, which may be negative or positive."
            return replace(fitted, evidence=f"{evidence} Give a cut or a control.")
        between = fitted._value_of(np.linspace(means[0], means[1], 1001))
        negative, positive = fitted.densities(between)
        cut = float(f"{between[np.argmax(positive > negative)]:.6g}")
        evidence = f"Two populations are equally likely at {format_number(cut)}."
        return replace(fitted, cut=cut, evidence=evidence)

    def above_control(self, values: np.ndarray) -> Self:
        """With the cut just above the lowest population among a control's `values`."""
        control = self.fit(self.column, values)
        if not control.means:
            raise ValueError("The control has too few objects to give a cut.")
        top = control.means[0] + CONTROL_DEVIATIONS * control.deviations[0]
        cut = float(f"{control._value_of(np.array(top)):.6g}")
        evidence = f"The control's negative population ends at {format_number(cut)}."
        return replace(self, cut=cut, evidence=evidence)

    @property
    def columns(self) -> tuple[str, ...]:
        return (self.column,)

    @property
    def names(self) -> tuple[str, ...]:
        return () if self.cut is None else (NEGATIVE, POSITIVE)

    @property
    def separation(self) -> float:
        """Ashman's D of two populations, or 0 if there are fewer."""
        if len(self.means) < 2:
            return 0.0
        return float(np.ptp(self.means) / np.sqrt(np.mean(np.square(self.deviations))))

    def densities(self, values: np.ndarray) -> np.ndarray:
        """(populations, N): each population's weighted density at `values` (N,), per unit."""
        shifted = values - self.origin
        weights, means, deviations = np.array([self.weights, self.means, self.deviations])[
            ..., None
        ]
        normal = scipy.stats.norm.pdf(np.arcsinh(shifted / self.width), means, deviations)
        return weights * normal / np.hypot(shifted, self.width)

    def predict(self, values: np.ndarray) -> np.ndarray:
        """(N,) The name of each object's class, from its `values` (N, 1)."""
        if self.cut is None:
            return np.full(len(values), UNCLASSIFIED)
        value = values[:, 0]
        return np.select([value > self.cut, value <= self.cut], [POSITIVE, NEGATIVE], UNCLASSIFIED)

    def _value_of(self, transformed: np.ndarray) -> np.ndarray:
        return self.origin + self.width * np.sinh(transformed)


def _sample(values: np.ndarray) -> np.ndarray:
    """The finite values, in order. Whole numbers are dithered, or each would be a population."""
    values = np.sort(values[np.isfinite(values)])
    if len(values) > MOST_VALUES:
        values = values[((np.arange(MOST_VALUES) + 0.5) * len(values) / MOST_VALUES).astype(int)]
    if len(np.unique(values)) > 1 and (values == np.rint(values)).all():
        return values + np.random.default_rng(0).uniform(-0.5, 0.5, len(values))
    return values


def _are_distinct(mixture: Mixture, values: np.ndarray) -> bool:
    """Whether two components lie far apart, or the values have a significant valley between them.

    A flat or a skewed distribution is also fitted better by two components, but meets neither.
    """
    means, deviations = mixture.means_.ravel(), np.sqrt(mixture.covariances_.ravel())
    if mixture.weights_.min() * len(values) < LEAST_OBJECTS - 0.5:
        return False
    if np.ptp(means) > CLEAR_SEPARATION * np.sqrt(np.mean(deviations**2)):
        return True
    centres = np.linspace(means[0], means[1], 21)
    for half_width in deviations[np.argmin(mixture.weights_ / deviations)] * VALLEY_WIDTHS:
        counts = np.count_nonzero(np.abs(values - centres[:, None]) <= half_width, axis=1)
        peak, valley = min(counts[0], counts[-1]), counts.min()
        if peak - valley > max(VALLEY_ERRORS * np.sqrt(peak + valley), VALLEY_DEPTH * peak):
            return True
    return False

"""Choose a mixture's family and covariance type by penalised likelihood."""

from collections.abc import Iterator
from dataclasses import dataclass, fields, replace

import numpy as np

from ...mixture.density import Density
from ...mixture.em import Fit, Problem
from ...mixture.estimator import GAUSSIAN_METHODS
from ...mixture.families import FAMILIES, Gaussian
from ...mixture.goodness import kl_divergence
from ...mixture.samples import Samples
from ...mixture.starts import converge, multistart_fit


@dataclass(frozen=True)
class FamilySelectionTuning:
    """The penalties, in nats per pixel. BIC's would vanish on so many correlated pixels."""

    non_gaussian_penalty: float = 0.02
    """The log-likelihood that a family other than Gaussian must gain. Tuned."""
    untied_penalty: float = 0.04
    """What a separate covariance for each class must gain. A smaller gain comes from one class
    that widens to cover the mixed pixels along edges."""
    tolerance: float = 1e-5
    """Where EM stops. Another sample of the same image would change the likelihood by more."""
    bins: int = 1024
    """Bins of the histogram on which one channel's M-steps are taken."""


TUNING = FamilySelectionTuning()


@dataclass(frozen=True, eq=False)
class FamilyCandidate:
    """A problem whose samples have had `origin` subtracted, and its `penalty` in nats per pixel."""

    problem: Problem
    origin: float
    penalty: float


def family_candidates(
    samples: Samples, family: str, n_classes: int, method: str, covariances: tuple[str, ...]
) -> Iterator[FamilyCandidate]:
    """Yield the named family, or for "auto" each that suits the samples, in each covariance."""
    if method in GAUSSIAN_METHODS:
        family, covariances = "gaussian", covariances[-1:]
    automatic = family == "auto"
    for kind in FAMILIES.values() if automatic else [FAMILIES[family]]:
        if automatic and not (kind.automatic and (kind.multivariate or len(samples.x) == 1)):
            continue
        # Measured from the minimum, a positive family gives the same result under any offset.
        origin = float(samples.x.min()) if automatic and kind.positive else 0.0
        shifted = replace(samples, x=samples.x - origin) if origin else samples
        for covariance in covariances if kind.multivariate else ("full",):
            penalty = 0.0 if kind is Gaussian else TUNING.non_gaussian_penalty
            if covariance == "full" and len(fields(kind)) > 1:  # Rayleigh has no free spread.
                penalty += TUNING.untied_penalty
            problem = Problem.of(shifted, kind, n_classes, method, covariance)
            yield FamilyCandidate(problem, origin, penalty)


def fit_best_family(
    x: np.ndarray, n_classes: int, family: str, method: str, seed: int
) -> tuple[Fit, float]:
    """Fit a mixture to independent samples `x` (D, N), in the family that scores best.

    Returns the fit, and the origin that was subtracted from the samples for it.
    """
    candidates = list(family_candidates(Samples.of(x), family, n_classes, method, ("full",)))
    # Only the first family with each support tries several starts. The rest start from its fit.
    starts: dict[tuple[bool, float], Density] = {}
    fits: list[Fit] = []
    for candidate in candidates:
        support = candidate.problem.family.positive, candidate.origin
        fits.append(multistart_fit(candidate.problem, n_classes, seed, starts.get(support)))
        starts.setdefault(support, fits[-1].density)
        if len(fits) == 1 and _fits_histogram(candidate.problem.samples, fits[0].density):
            break
    best = int(np.argmax([fit.trace[-1] - candidates[i].penalty for i, fit in enumerate(fits)]))
    return converge(candidates[best].problem, fits[best], TUNING.tolerance), candidates[best].origin


def _fits_histogram(samples: Samples, density: Density) -> bool:
    """Whether one channel is fitted so closely that no other family could gain its penalty."""
    if len(samples.x) > 1:
        return False
    values = samples.x[0]
    starts = samples.bin_starts(256)[1:]
    edges = (values[starts - 1] + values[starts]) / 2
    return kl_divergence(samples, density, edges) < TUNING.non_gaussian_penalty / 4


class ClassDensityFitter:
    """Fits one component per class to pixels whose responsibilities are already known.

    Parameters
    ----------
    x : ndarray of shape (D, N)
        The pixels.
    n_classes : int
    family : str
        The name of a family, or "auto" to choose by penalised likelihood.
    method : str
        With any but "em", each pixel counts for its likeliest class only.
    min_step : float
        The least quantisation step to assume of several channels, in their standard deviations.

    Attributes
    ----------
    samples : Samples
        The pixels, or for one channel the bins of their histogram.
    """

    def __init__(
        self, x: np.ndarray, n_classes: int, family: str, method: str, min_step: float = 0
    ) -> None:
        self._method = method
        self._pixel_bins = None
        samples = Samples.of(x)
        if len(x) > 1:
            steps = np.maximum(samples.steps, min_step * samples.deviations)
            self.samples = replace(samples, steps=steps)
        else:
            lower_edges = samples.x[0, samples.bin_starts(TUNING.bins)]
            self._pixel_bins = np.searchsorted(lower_edges, x[0], "right") - 1
            self.samples = samples.binned(TUNING.bins)
        self._candidates = list(
            family_candidates(self.samples, family, n_classes, method, ("tied", "full"))
        )

    def class_counts(self, responsibilities: np.ndarray) -> np.ndarray:
        """Sum the pixels' responsibilities (K, N) into counts (K, M) for the M `samples`."""
        counts = responsibilities
        if self._method != "em":
            counts = counts.argmax(axis=0) == np.arange(len(counts))[:, None]
        if self._pixel_bins is not None:
            counts = np.array([np.bincount(self._pixel_bins, row) for row in counts])
        return counts.astype(float)

    def fit(self, responsibilities: np.ndarray) -> tuple[Density, float]:
        """Return the best mixture for responsibilities (K, N), and the origin of its values."""
        counts = self.class_counts(responsibilities)
        densities, scores = [], []
        for candidate in self._candidates:
            density = candidate.problem.fit_responsibilities(counts, rounds=8)
            total = np.vdot(counts, density.log_likelihoods(candidate.problem.samples.x))
            densities.append(density)
            scores.append(float(total / counts.sum()) - candidate.penalty)
        best = scores.index(max(scores))
        return densities[best], self._candidates[best].origin

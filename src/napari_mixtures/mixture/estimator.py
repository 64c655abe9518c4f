"""`Mixture`: a finite mixture estimator with scikit-learn's interface."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from ..data import checks
from .density import Density, normalise
from .em import Fit, Problem
from .families import FAMILIES, Gaussian
from .moments import check_moments, match_moments, seeded_starts
from .samples import Samples, count_distinct
from .starts import assign_nearest, converge, multistart_fit

METHODS = ("em", "viterbi", "kmeans", "moments")
GAUSSIAN_METHODS = ("kmeans", "moments")
COVARIANCES = ("full", "tied", "diag")


class Mixture:
    """A finite mixture fitted to samples of shape (N,) or (N, D), in scikit-learn's manner.

    Samples that a masked array hides are left out of every fit and score.

    Parameters
    ----------
    n_components : int
    family : {"gaussian", "student_t", "gamma", "rayleigh", "nakagami", "rice"}
        The default is "gaussian". The first two take several channels.
    method : {"em", "viterbi", "kmeans", "moments"}, default "em"
    covariance : {"full", "tied", "diag"}, default "full"
    dof : float, optional
        Student's ν, which is otherwise fitted.
    start : array of shape (K, D) or "moments", optional
        The means to start from, in place of several seeded starts.
    seed : int, default 0

    Attributes
    ----------
    weights_, means_, covariances_ : ndarray of shape (K,), (K, D) and (K, D, D)
        By rising mean. For Student's t they are the location and the scatter.
    classes_ : ndarray of shape (K,)
        What `predict` calls each component.
    converged_ : bool
    params_ : dict of ndarray
        The family's own parameters.
    trace_ : ndarray
        The objective at each iteration.
    exact_ : bool or None
        Whether the method of moments found an exact root; None for the other methods.

    References
    ----------
    .. [1] Dempster, Laird and Rubin (1977). Maximum likelihood from incomplete data via the EM
       algorithm.

    Examples
    --------
    >>> Mixture(2).fit([1.0, 1.1, 0.9, 5.0, 5.2, 4.8]).predict([1.05, 5.1]).tolist()
    [0, 1]
    """

    def __init__(
        self,
        n_components: int,
        *,
        family: str = "gaussian",
        method: str = "em",
        covariance: str = "full",
        dof: float | None = None,
        start: ArrayLike | str | None = None,
        seed: int = 0,
    ) -> None:
        self.n_components = checks.whole_number("n_components", n_components, 1, checks.MAX_CLASSES)
        self.family = checks.choice("family", family, FAMILIES)
        self.method = checks.choice("method", method, METHODS)
        self.covariance = checks.choice("covariance", covariance, COVARIANCES)
        self.dof = None if dof is None else checks.number("dof", dof, 0.1, 1e6)
        self.start = start
        self.seed = checks.whole_number("seed", seed, 0)
        check_method(method, family)
        if covariance != "full" and not FAMILIES[family].multivariate:
            raise ValueError(f"family={family!r} has no covariance: leave {covariance=} out.")
        if dof is not None and family != "student_t":
            raise ValueError(f"{dof=} is for family='student_t', not {family!r}.")
        if isinstance(start, str):
            checks.choice("start", start, ("moments",))
        if method == "moments" or isinstance(start, str):
            check_moments(self.n_components)
        if method == "moments" and covariance == "tied":
            raise ValueError(
                "method='moments' fits a variance a class: leave covariance='tied' out."
            )
        self._fit: Fit | None = None

    def fit(
        self, samples: ArrayLike, y: None = None, *, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Fit to unlabelled samples. With counts as `sample_weight`, a histogram is a sample."""
        _refuse_target(y)
        samples, sample_weight = _drop_masked(samples, sample_weight)
        x = _channels_first(samples)
        problem = self._problem(Samples.of(x, _validate_weights(sample_weight, x.shape[1])))
        check_variety(problem.samples.x, self.n_components, "sample")
        if self.method == "moments":
            fit = self._fit_moments(problem.samples)
        else:
            fit = converge(problem, self._initial_fit(problem))
        self.classes_ = np.arange(self.n_components)
        return self._set_fitted(problem, replace(fit, density=fit.density.by_rising_mean()))

    def fit_bands(self, *bands: ArrayLike) -> Self:
        """Fit to the pooled values of K bands, each (N,) and of any length, as one channel.

        Each band starts one component, and the components keep the bands' order.
        """
        values = [_channels_first(_drop_masked(band, None)[0]) for band in bands]
        if len(values) != self.n_components or any(len(band) > 1 for band in values):
            raise ValueError(
                f"fit_bands needs {self.n_components} bands of shape (N,), but got the shapes "
                f"{[np.shape(band) for band in bands]}. For pixels (N, K), pass *pixels.T."
            )
        if self.start is not None:
            raise ValueError("In fit_bands the bands are the start: leave start out.")
        x = np.hstack(values)
        problem = self._problem(Samples.of(x))
        check_variety(problem.samples.x, self.n_components, "sample")
        membership = np.repeat(np.eye(len(values)), [band.size for band in values], axis=1)
        start = problem.with_samples(problem.samples.unmerged(x)).fit_responsibilities(membership)
        if self.method == "moments":
            fit = match_moments(problem, [start], banded=True)
        else:
            fit = converge(problem, Fit(start))
        self.classes_ = np.arange(self.n_components)
        return self._set_fitted(problem, fit)

    def fit_labelled(
        self, samples: ArrayLike, labels: ArrayLike, priors: str | Sequence[float] = "equal"
    ) -> Self:
        """Fit one component to each label's samples, for classification by Bayes' rule.

        `priors` is "equal", "counted", or one number a class in the order of `classes_`, the
        sorted labels. `predict` then gives those labels.
        """
        samples, labels = _drop_masked(samples, labels)
        x, labels = _channels_first(samples), np.asarray(labels)
        if labels.shape != x.shape[1:]:
            raise ValueError(f"There are {x.shape[1]} samples but labels of shape {labels.shape}.")
        classes, index = np.unique(labels, return_inverse=True)
        if len(classes) != self.n_components:
            raise ValueError(
                f"The labels name {len(classes)} classes, but n_components={self.n_components}."
            )
        problem = self._problem(Samples.of(x))
        problem = problem.with_samples(problem.samples.unmerged(x))
        membership = (index == np.arange(len(classes))[:, None]).astype(float)
        density = problem.fit_responsibilities(membership)
        density = replace(density, priors=class_priors(priors, density.weights))
        self.classes_ = classes
        return self._set_fitted(problem, Fit(density))

    def log_discriminants(self, samples: ArrayLike) -> np.ndarray:
        """log f_k(x) + log prior_k, (N, K). The largest in each row is the sample's class."""
        density = self.density_
        return density.log_likelihoods(self._validate(samples)).T + density.log_priors

    def predict(self, samples: ArrayLike) -> np.ndarray:
        """Each sample's likeliest one of `classes_`."""
        best = self.log_discriminants(samples).argmax(axis=1)
        return self.classes_[best]

    def predict_proba(self, samples: ArrayLike) -> np.ndarray:
        """Each sample's probability of each component, (N, K)."""
        return self.density_.posteriors(self._validate(samples)).T

    def score_samples(self, samples: ArrayLike) -> np.ndarray:
        """The log-density of each sample."""
        joint = self.density_.log_densities(self._validate(samples))
        return normalise(joint + np.log(self.weights_)[:, None])[1]

    def score(
        self, samples: ArrayLike, y: None = None, *, sample_weight: ArrayLike | None = None
    ) -> float:
        """The mean log-density."""
        _refuse_target(y)
        total, count = self._log_likelihood(samples, sample_weight)
        return total / count

    def bic(self, samples: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """The Bayesian information criterion. Lower is better."""
        total, count = self._log_likelihood(samples, sample_weight)
        return float(self.n_parameters_ * np.log(count) - 2 * total)

    def aic(self, samples: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Akaike's information criterion. Lower is better."""
        return 2 * self.n_parameters_ - 2 * self._log_likelihood(samples, sample_weight)[0]

    @property
    def density_(self) -> Density:
        """The fitted mixture, whose methods take samples with the channels first."""
        if self._fit is None:
            raise ValueError("This Mixture is not fitted yet. Call fit first.")
        return self._fit.density

    def _problem(self, samples: Samples) -> Problem:
        family = FAMILIES[self.family]
        return Problem.of(
            samples, family, self.n_components, self.method, self.covariance, self.dof
        )

    def _initial_fit(self, problem: Problem) -> Fit:
        samples = problem.samples
        if self.start is None:
            return multistart_fit(problem, self.n_components, self.seed)
        if isinstance(self.start, str):
            membership = self._fit_moments(samples).density.posteriors(samples.x)
        else:
            membership = assign_nearest(samples.x, self._start_means(len(samples.x)))
        return Fit(problem.maximise(membership * samples.weights))

    def _fit_moments(self, samples: Samples) -> Fit:
        check_moments(self.n_components, len(samples.x))
        problem = Problem.of(samples, Gaussian, self.n_components)
        if self.start is None or isinstance(self.start, str):
            return match_moments(problem, seeded_starts(problem, self.n_components, self.seed))
        return match_moments(problem, [self._initial_fit(problem).density])

    def _set_fitted(self, problem: Problem, fit: Fit) -> Self:
        components = fit.density.components
        self._fit = fit
        self.weights_ = fit.density.weights
        self.means_ = components.means
        self.covariances_ = components.covariances
        self.params_: dict[str, Any] = components.params
        self.converged_ = fit.converged
        self.exact_ = fit.exact
        self.trace_ = np.array(fit.trace)
        self.n_parameters_ = (
            components.free_parameters(problem.constraints) + len(self.weights_) - 1
        )
        return self

    def _start_means(self, channels: int) -> np.ndarray:
        means = _channels_first(np.asarray(self.start)).T
        if means.shape != (self.n_components, channels):
            raise ValueError(
                f"start has shape {np.shape(np.asarray(self.start))}, but must be "
                f"{self.n_components} means of {channels} channels."
            )
        return means

    def _validate(self, samples: ArrayLike) -> np.ndarray:
        """Return samples as (D, N), after checking that the fitted mixture applies to them."""
        x, components = _channels_first(samples), self.density_.components
        if len(x) != components.means.shape[1]:
            raise ValueError(
                f"The mixture was fitted to {components.means.shape[1]} channels, "
                f"but these samples have {len(x)}."
            )
        if components.positive and x.min() < 0:
            raise ValueError(f"The {components.title} family has no negative values: {x.min():g}.")
        return x

    def _log_likelihood(self, samples: ArrayLike, weights: ArrayLike | None) -> tuple[float, float]:
        """Return the samples' total log-likelihood, and their total weight."""
        samples, weights = _drop_masked(samples, weights)
        scores = self.score_samples(samples)
        counts = _validate_weights(weights, len(scores))
        if counts is None:
            return float(scores.sum()), len(scores)
        return float(scores @ counts), float(counts.sum())


def check_method(method: str, family: str) -> None:
    """Raise a ValueError if the method cannot fit the family."""
    if method in GAUSSIAN_METHODS and family not in ("gaussian", "auto"):
        raise ValueError(
            f"{method=} fits Gaussians only, not {family=}. Use method='em' or 'viterbi'."
        )


def check_variety(x: np.ndarray, classes: int, what: str) -> None:
    """Raise a ValueError if x (D, N) has too few distinct values. `what` names it there."""
    count = count_distinct(x, max(classes, 2))
    if count < 2:
        value = ", ".join(f"{v:g}" for v in x[:, 0])
        raise ValueError(f"The {what} is constant ({value}), so there is nothing to tell apart.")
    if count < classes:
        raise ValueError(
            f"The {what} has only {count} distinct values, fewer than the {classes} classes. "
            f"Ask for {count} classes or fewer."
        )


def class_priors(priors: str | Sequence[float], counted: np.ndarray) -> np.ndarray:
    """Return priors (K,) that sum to 1, from "equal", "counted" or a positive number per class.

    `counted` (K,) holds the classes' frequencies among the labelled samples.
    """
    if isinstance(priors, str):
        equal = checks.choice("priors", priors, ("equal", "counted")) == "equal"
        values = np.ones(len(counted)) if equal else counted
    else:
        values = np.asarray(priors, float)
        if values.shape != counted.shape or not (np.isfinite(values) & (values > 0)).all():
            raise ValueError(f"{priors=} must be {len(counted)} positive numbers, one a class.")
    return values / values.sum()


def _refuse_target(y: object) -> None:
    """Raise a ValueError for a target, which a scikit-learn pipeline passes as `y`."""
    if y is not None:
        raise ValueError(
            "The second argument must be None, as a mixture has no target. Give weights by name, "
            "as sample_weight=, and labels to fit_labelled."
        )


def _drop_masked(samples: Any, per_sample: Any) -> tuple[Any, Any]:
    """Drop the rows that are masked in the samples, or in an array with a value per sample."""
    if not (np.ma.is_masked(samples) or np.ma.is_masked(per_sample)):
        return samples, per_sample
    kept = ~np.ma.getmaskarray(samples).reshape(len(samples), -1).any(axis=1)
    if np.shape(per_sample) == kept.shape:
        kept &= ~np.ma.getmaskarray(per_sample)
        per_sample = np.asarray(per_sample)[kept]
    return np.asarray(samples)[kept], per_sample


def _channels_first(samples: ArrayLike) -> np.ndarray:
    """Check samples (N,) or (N, D), and return them as float64 (D, N)."""
    array = np.asarray(samples)
    checks.real_values("sample", array.dtype)
    if array.ndim not in (1, 2):
        raise ValueError(
            f"Samples must have shape (N,) or (N, D), not {array.shape}. Use segment for images."
        )
    if array.size == 0:
        raise ValueError(f"The sample is empty: its shape is {array.shape}.")
    if not np.isfinite(array).all():
        raise ValueError("The sample holds NaN or infinity. Leave those values out.")
    return np.array(array.reshape(len(array), -1).T, float, order="C")


def _validate_weights(sample_weight: ArrayLike | None, count: int) -> np.ndarray | None:
    if sample_weight is None:
        return None
    weights = np.asarray(sample_weight, float)
    if weights.shape != (count,):
        raise ValueError(f"sample_weight has shape {weights.shape}, but there are {count} samples.")
    if not (np.isfinite(weights).all() and weights.min() >= 0 and weights.any()):
        raise ValueError("sample_weight must be finite, not negative, and not all 0.")
    return weights

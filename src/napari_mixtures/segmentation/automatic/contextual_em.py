"""The spatially smoothed Student-t mixture: EM on 3 x 3 means with local mixing proportions.

It follows the prose of a published patent application on image segmentation by a spatially
smoothed multivariate Student's t mixture, with the standard Student-t M-step.
"""

import itertools
from dataclasses import dataclass, replace

import numpy as np

from ...data.spread import thinned
from ...mixture.density import Density
from ...mixture.em import Problem
from ...mixture.families import FAMILIES, Gaussian
from ...mixture.samples import Clipping, Samples
from ...mixture.starts import multistart_fit
from ...model.api import Model
from ...priors import contextual
from .fitters import with_fit
from .plan import FitPlan


@dataclass(frozen=True)
class ContextualEmTuning:
    """The settings of the contextual mixture's EM."""

    dof: float = 1.0
    """Student's ν, which is held fixed as in the published method."""
    max_pixels: int = 2**15
    tolerance: float = 1e-3
    """In nats per pixel. It is loose because each iteration filters the whole sample."""
    max_iterations: int = 30


TUNING = ContextualEmTuning()


def fit_contextual(plan: FitPlan) -> Model:
    """Fit one component per class to the neighbourhood means, starting from k-means."""
    n_classes = plan.n_classes
    local_means = plan.template.features(plan.block)
    indices = thinned(np.flatnonzero(plan.block.valid), TUNING.max_pixels)
    x = local_means.flat[:, indices].astype(float)
    samples = Samples.of(x)
    k_means_problem = Problem.of(samples, Gaussian, n_classes, "kmeans")
    k_means_density = multistart_fit(k_means_problem, n_classes, plan.seed).density

    family = FAMILIES["student_t" if plan.family == "auto" else plan.family]
    problem = Problem.of(samples, family, n_classes, plan.method, dof=TUNING.dof)
    if family.positive:  # A mean of 0 has no logarithm.
        x = np.maximum(x, problem.clipping.step / 2 + 1e-4 * x.mean())
    problem = replace(problem, samples=samples.unmerged(x), clipping=Clipping())
    iterations = itertools.count()

    def log_proportions(density: Density) -> np.ndarray:
        plan.progress(min(0.3 + 0.7 * next(iterations) / TUNING.max_iterations, 1))
        return contextual.log_proportions(density, local_means).reshape(n_classes, -1)[:, indices]

    membership = k_means_density.posteriors(x).argmax(axis=0) == np.arange(n_classes)[:, None]
    start = problem.maximise(membership.astype(float))
    fit = problem.solve(start, TUNING.tolerance, TUNING.max_iterations, log_proportions)
    return with_fit(plan.template, fit)

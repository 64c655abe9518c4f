"""The method of moments on images: a start from the sample, and moments from every pixel."""

from dataclasses import replace

import numpy as np

from ...data.progress import Progress
from ...data.spread import thinned
from ...mixture.em import Problem
from ...mixture.families import Gaussian
from ...mixture.moments import match_moments, seeded_starts
from ...mixture.samples import Samples
from ...model.api import Model
from ...model.posteriors import posteriors
from ...prepare.histogram import full_histogram
from .plan import FitPlan


def refit_by_moments(model: Model, plan: FitPlan, progress: Progress) -> Model:
    """Replace the Gaussians of a one-channel `model` by ones with the moments of the whole images.

    If the model has a spatial prior, its classes are the start, and each component stays near its
    class. A k-means start ignores neighbours, and in speckle it leads to components that fit the
    histogram's tail and not the tissues. Without a spatial prior the starts are seeded.

    The returned model's `settings["exact_root"]` says whether the moment equations were solved.
    """
    sample_problem = Problem.of(Samples.of(plan.block.pixels), Gaussian, plan.n_classes)
    sources = [survey.source for survey in plan.surveys]
    problem = sample_problem.with_samples(full_histogram(sources, model.channels, progress))
    if model.prior.strength:
        indices = thinned(np.flatnonzero(plan.block.valid))
        responsibilities = posteriors(model, plan.sample).reshape(plan.n_classes, -1)[:, indices]
        pixels = sample_problem.samples.unmerged(plan.block.flat[:, indices])
        start = problem.with_samples(pixels).fit_responsibilities(responsibilities.astype(float))
        fit = match_moments(problem, [start], banded=True)
    else:
        fit = match_moments(problem, seeded_starts(problem, plan.n_classes, plan.seed))
    settings = {**model.settings, "exact_root": fit.exact}
    return replace(model, density=fit.density.by_rising_mean(), settings=settings, trace=fit.trace)

"""Fit a model without strokes: resolve a plan, and run the fitter that it names."""

from collections.abc import Callable, Sequence

from ...data.progress import Progress, part
from ...data.spread import thinned
from ...model.api import Model
from ...model.misfit import PIXELS, unbounded_features, with_baseline_misfit
from ...prepare.survey import Survey
from ..options import Options
from ..reasons import describe_choices
from .atlas_em import fit_to_atlas
from .contextual_em import fit_contextual
from .fitters import (
    fit_clusters,
    fit_continuum,
    fit_empty,
    fit_features,
    fit_independent,
    fit_levels,
)
from .moment_matching import refit_by_moments
from .plan import FitPlan, Fitter, resolve_plan

FITTERS: dict[Fitter, Callable[[FitPlan], Model]] = {
    "atlas": fit_to_atlas,
    "empty": fit_empty,
    "features": fit_features,
    "independent": fit_independent,
    "contextual": fit_contextual,
    "levels": fit_levels,
    "clusters": fit_clusters,
    "continuum": fit_continuum,
}


def fit_automatic(surveys: Sequence[Survey], options: Options, progress: Progress) -> Model:
    """Fit one model to the pooled samples of one or more images.

    Parameters
    ----------
    surveys : sequence of Survey
        The prepared images, each with a sample of its pixels.
    options : Options
        The caller's options, of which any may be "auto".
    progress : callable
        Called with the fraction of the work that is done.

    Returns
    -------
    Model
        Its `decisions` record each automatic choice, with the evidence for it.
    """
    plan = resolve_plan(surveys, options, progress)
    model = FITTERS[plan.fitter](plan)
    if plan.fallback is not None and len(model.channels.used) == 1:
        plan = plan.fallback
        model = FITTERS[plan.fitter](plan)
    if options.method == "moments":
        model = refit_by_moments(model, plan, part(progress, 0.3, 1))
    model = model.decided(**describe_choices(model, plan.noise, options))
    if plan.fitter == "levels" and model.features.halo(plan.sample.ratios).any():
        return with_baseline_misfit(model, thinned(plan.features.pixels, PIXELS).astype(float))
    return with_baseline_misfit(model, unbounded_features(model, plan.sample))

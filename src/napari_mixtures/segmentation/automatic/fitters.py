"""Fitters: functions from a `FitPlan` to a fitted `Model`.

Under a spatial prior a fit has two stages. The classes are found in a smoothed copy of the sample,
where noise does not hide them. Their densities are then fitted to the unsmoothed pixels, to which
the model will be applied.
"""

from dataclasses import dataclass, replace

import numpy as np

from ...data.spread import thinned
from ...features.local_contrast import LocalContrast
from ...features.values import Values
from ...mixture.class_mixture import ClassMixture
from ...mixture.em import Fit, Problem
from ...mixture.families import FAMILIES, Gaussian
from ...mixture.samples import Samples
from ...mixture.starts import divisive_partition, k_means
from ...model.api import Model
from ...prepare.channel_choice import without_faulty_pixels
from ...prepare.patches import scattered_pixels
from ...priors.potts import Potts
from . import clusters, family_selection, levels
from .contrasts import add_contrasts
from .empty_field import with_absent_classes
from .family_selection import ClassDensityFitter, fit_best_family
from .partial_volume import fit_partial_volume
from .plan import FitPlan
from .pure_levels import pure_thresholds, tissue_weight


@dataclass(frozen=True)
class FitterTuning:
    """The tuned values of the fitters."""

    min_valid_scattered: float = 0.25
    """The fraction of scattered pixels that must be valid for them to replace the patches."""
    continuum_iterations: int = 15
    """EM iterations on a continuum, tripled for a family with an iterative M-step. Further ones
    follow a ridge of the likelihood, to a point that depends on which pixels were sampled."""
    continuum_step: float = 0.2
    """The quantisation step assumed of a continuum, in standard deviations. A class of grey pixels
    is otherwise so thin that JPEG's faintly coloured blocks decide its outline."""
    min_partial_volume_gain: float = 0.002
    """The log-likelihood, in nats per pixel, that partial-volume components must add. Tuned."""
    max_partial_volume_loss: float = 0.15
    """The class-conditional log-likelihood, in nats per pixel, that they may lose. They lose more
    where classes overlap because of noise, as in speckle."""


TUNING = FitterTuning()
PARTIAL_VOLUME_BINS = 256
"""Bins of the histogram to which a partial-volume mixture is fitted."""


def fit_independent(plan: FitPlan) -> Model:
    """Fit a mixture with no spatial prior, in which pixels are independent samples."""
    template = plan.template
    block = template.features(plan.block)
    if len(plan.surveys) == 1 and not template.features.halo(block.ratios).any():
        scattered = scattered_pixels(plan.surveys[0].source, plan.seed)
        if scattered and scattered.valid.mean() > TUNING.min_valid_scattered:
            block = template.channels(without_faulty_pixels(template.channels, scattered))
    x = thinned(block.pixels, 2**18 if len(block.values) == 1 else 2**16)
    fit, origin = fit_best_family(x, plan.n_classes, plan.family, plan.method, plan.seed)
    return with_fit(template, fit, origin)


def fit_empty(plan: FitPlan) -> Model:
    """Give every pixel of an empty field the first class."""
    x = thinned(plan.block.pixels).astype(float)
    fit, _ = fit_best_family(x, 1, "gaussian", plan.method, plan.seed)
    field = replace(plan.template, density=fit.density, trace=fit.trace)
    return with_absent_classes(field, plan.template.classes)


def fit_levels(plan: FitPlan) -> Model:
    """Threshold one channel, and fit a component per class or else a partial-volume mixture."""
    n_classes, features = plan.n_classes, plan.template.features
    block = replace(plan.features, valid=plan.block.valid)
    if isinstance(features, LocalContrast) and n_classes > 1:
        found, stability = levels.find_object_levels(block, plan.noise, n_classes, features)
    else:
        found, stability = levels.find_levels(block, plan.features, plan.noise, n_classes)
    prior = replace(plan.template.prior, width=found.width, grain=found.noise.grain)
    stability = plan.template.decisions.get("unsure", stability)
    template = replace(plan.template.decided(unsure=stability), prior=prior)

    indices = thinned(np.flatnonzero(block.valid | found.raw.valid), levels.TUNING.max_pixels)
    x = found.raw.flat[:, indices]
    may_mix = n_classes > 1 and plan.partial_volume and plan.family in ("auto", "gaussian")
    if may_mix and plan.partial_volume is True:
        problem = Problem.of(Samples.of(x).binned(PARTIAL_VOLUME_BINS), Gaussian, n_classes)
        mixed = _with_partial_volume(template, problem, found)
        return _refined_for_tissues(mixed, problem, found, plan)

    fitter = ClassDensityFitter(x, n_classes, plan.family, plan.method)
    membership = found.labels(indices) == np.arange(n_classes)[:, None]
    density, origin = fitter.fit(membership)
    pure = with_fit(template, Fit(density, found.thresholds.trace), origin)
    if not may_mix or found.has_impulses(indices):
        return pure
    problem = Problem.of(fitter.samples.binned(PARTIAL_VOLUME_BINS), Gaussian, n_classes)
    mixed = _with_partial_volume(template, problem, found)
    if _partial_volume_fits_better(mixed, pure, fitter, membership):
        return _refined_for_tissues(mixed, problem, found, plan)
    return pure


def _with_partial_volume(template: Model, problem: Problem, found: levels.LevelFit) -> Model:
    """Return the template with a partial-volume mixture at the levels that were `found`."""
    density, positions = fit_partial_volume(
        problem,
        found.noise.unstabilise_variance(found.thresholds.levels),
        found.noise.unstabilise_variance(found.thresholds.cuts),
    )
    owners, trace = tuple(np.rint(positions).astype(int).tolist()), found.thresholds.trace
    return replace(template, density=density, owners=owners, positions=positions, trace=trace)


def _refined_for_tissues(
    mixed: Model, problem: Problem, found: levels.LevelFit, plan: FitPlan
) -> Model:
    """Refit three or more tissues at their pure levels, and add any other contrasts."""
    is_outlined = isinstance(mixed.features, LocalContrast)
    if plan.n_classes < 3 or is_outlined or not tissue_weight(found.thresholds):
        return mixed
    mixed = _with_partial_volume(mixed, problem, replace(found, thresholds=pure_thresholds(found)))
    if plan.contrasts is None or not isinstance(mixed.features, Values):
        return mixed
    return add_contrasts(mixed, plan.contrasts, plan.sample)


def _partial_volume_fits_better(
    mixed: Model, pure: Model, fitter: ClassDensityFitter, membership: np.ndarray
) -> bool:
    """Whether `mixed` fits the histogram better than `pure`, and each class nearly as well."""
    frequencies = fitter.class_counts(membership) / membership.shape[1]
    scores = []
    for model in (mixed, pure):
        x = fitter.samples.x + (mixed.channels.offset - model.channels.offset)
        marginal = frequencies.sum(axis=0) @ replace(model.density, priors=None).log_mixture(x)
        by_class = ClassMixture(model.density, model.owners).log_likelihoods(x)
        scores.append([marginal, np.vdot(frequencies, by_class)])
    marginal_gain, conditional_gain = np.subtract(scores[0], scores[1])
    return bool(
        marginal_gain > TUNING.min_partial_volume_gain
        and conditional_gain > -TUNING.max_partial_volume_loss
    )


def fit_clusters(plan: FitPlan) -> Model:
    """Fit one component to the unsmoothed pixels of each of the plan's clusters."""
    found = plan.clusters
    assert found is not None
    x = plan.features.flat[:, found.indices]
    min_step = 0 if found.is_multimodal else TUNING.continuum_step
    fitter = ClassDensityFitter(x, plan.n_classes, plan.family, plan.method, min_step)
    density, origin = fitter.fit(found.responsibilities)
    prior = replace(plan.template.prior, width=found.width, grain=found.noise.grain)
    template = replace(plan.template, prior=prior)
    return with_fit(template, replace(found.fit, density=density), origin)


def fit_features(plan: FitPlan) -> Model:
    """Fit a mixture to features that already pool their neighbours, such as local means."""
    x, family = _feature_samples(plan)
    fit, _ = fit_best_family(x, plan.n_classes, family, plan.method, plan.seed)
    return with_fit(_with_wider_prior(plan.template), fit)


def fit_continuum(plan: FitPlan) -> Model:
    """Fit a mixture to smoothed pixels that have no separate modes, as in a noisy photograph.

    The maximum-likelihood partition of a continuum depends on which pixels were sampled. So EM
    starts from a deterministic k-means partition, and stops early.
    """
    x, family = _feature_samples(plan)
    samples = Samples.of(x)
    problem = Problem.of(samples, FAMILIES[family], plan.n_classes, plan.method)
    partition = divisive_partition(x / samples.deviations[:, None], plan.n_classes)
    start = problem.maximise(k_means(samples, partition, 30, 1e-5))
    iterations = TUNING.continuum_iterations * (3 if problem.family.iterative else 1)
    fit = problem.solve(start, family_selection.TUNING.tolerance, iterations)
    return with_fit(_with_wider_prior(plan.template), fit)


def _feature_samples(plan: FitPlan) -> tuple[np.ndarray, str]:
    """Return feature vectors (D, N) and their family. Local means are nearly Gaussian."""
    x = thinned(plan.template.features.in_parts(plan.block).pixels, clusters.TUNING.max_pixels)
    return x.astype(float), "gaussian" if plan.family == "auto" else plan.family


def _with_wider_prior(template: Model) -> Model:
    """Widen the Potts prior by up to a pixel, since neighbouring features are correlated."""
    prior = template.prior
    width = round(prior.width + min(4 * prior.width, 1), 2)
    return replace(template, prior=Potts(prior.strength, width, prior.grain, textured=True))


def with_fit(template: Model, fit: Fit, origin: float = 0.0) -> Model:
    """Return the template with one fitted component per class, in order of rising mean.

    `origin` is what was subtracted from the values before the fit. For the ordering, channels are
    standardised so that their units do not matter. Three channels are taken to be colours in one
    unit, and are summed as they are.
    """
    density = fit.density
    n_channels = len(template.channels.used)
    means = density.components.means[:, :n_channels]
    pooled_covariance = density.weights @ density.components.covariances.swapaxes(0, 1)
    within = np.sqrt(np.diagonal(pooled_covariance))[:n_channels]
    scales = 1 if n_channels == 3 else np.hypot(means.std(axis=0), within)
    owners = tuple(range(len(template.classes)))
    return replace(
        template,
        density=density.take(np.argsort((means / scales).sum(axis=1), kind="stable")),
        owners=owners,
        positions=tuple(map(float, owners)) if density.components.means.shape[1] == 1 else (),
        channels=replace(template.channels, offset=template.channels.offset + origin),
        trace=fit.trace,
    )

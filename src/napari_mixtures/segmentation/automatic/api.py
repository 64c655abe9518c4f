"""Finding classes with no help from the user.

Noise can hide the classes in a histogram, so they are first found in a copy of the sample that is
averaged just enough. Their distributions are then fitted to the pixels as they are, weighted by
posteriors under the spatial prior. That is done only once: run to convergence, the
prior would erode the small classes.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.spatial.distance import pdist

from ...data.block import Block
from ...data.decision import Decision
from ...data.noise import Noise, remaining
from ...data.progress import Progress, part
from ...data.spread import thinned
from ...data.tissue_class import TissueClass
from ...engine.sampling import pooled
from ...features import FEATURES, Features
from ...features.averaged import Averaged
from ...features.neighbourhood import Neighbourhood
from ...features.values import Values
from ...mixture.density import Density
from ...mixture.em import Fit, Problem
from ...mixture.families import Gaussian
from ...mixture.moments import check_moments
from ...mixture.samples import Samples, distinct
from ...mixture.starts import finish, rough_fit
from ...model.api import UNFITTED, Model
from ...model.misfit import calibrated, unbounded_features
from ...model.posteriors import posteriors
from ...prepare.channel_choice import channel_decision, choose_channels, without_faults
from ...prepare.patches import scattered
from ...prepare.survey import Survey
from ...prepare.variogram import measure_noise
from ...priors import PRIORS, Prior
from ...priors.potts import Potts
from ..options import Options
from ..reasons import explained
from .by_moments import fit_by_moments
from .candidates import Candidate, candidates, unbeatable
from .class_count import count_classes
from .contextual_em import fit_contextual

MOSTLY = 0.25
BINS = 2048
VECTORS = 2**14
"""How many pixels of several channels an M-step under the spatial prior takes."""
SAMPLING_ERROR = 1e-5
"""Another sample of the same image would change a pixel's log-likelihood by more than this."""
NO_SIGNAL, APART = 0.7, 2.9
"""With more than this share of noise, classes that are this many deviations apart refute it."""
TEXTURE = 3.0
"""Classes are textured if, once averaged, they vary this many times more than the noise left."""


def fit_automatic(surveys: Sequence[Survey], options: Options, progress: Progress) -> Model:
    """One model for all these images, with the decisions that led to it."""
    sample = pooled([one.sample for one in surveys])
    channels, block = choose_channels(sample, options.classes or 2, options.channels)
    noise, decisions = measure_noise(block), dict(surveys[0].decisions)
    decisions["channels"] = channel_decision(channels, options.channels)
    count = options.classes or count_classes(block, noise, options.seed)
    evidence = "So many peaks stand out in the histogram, or explain most of the variance."
    if options.classes is None:
        decisions["classes"] = Decision(count, evidence, "classes")
    draft = Model(
        tuple(TissueClass.numbered(number) for number in range(1, count + 1)),
        UNFITTED,
        tuple(range(count)),
        channels.of_scan(surveys[0].source.scan),
        Values(),
        PRIORS[options.spatial](options.smoothing, noise.width(block.ratios), noise.grain),
        options.settings,
    )
    progress(0.2)
    usual = replace(options, classes=count)
    if options.method == "moments":
        check_moments(count, len(channels.used))
        usual = replace(usual, family="gaussian", method="em", features="values")
    if options.features not in ("auto", "values"):
        model = _on_features(draft, FEATURES[options.features].sized_to(block, noise), block, usual)
    elif options.smoothing == 0:
        spread = scattered(surveys[0].source, options.seed) if len(surveys) == 1 else None
        if spread is not None and spread.valid.mean() > MOSTLY:
            block = channels(without_faults(channels, spread))
        most = 2**18 if len(block.values) == 1 else 2**16
        model = _fitted(draft, *_plain(thinned(block.pixels, most), usual))
    elif options.spatial == "contextual":
        fit = fit_contextual(block, count, options, progress)
        model = _fitted(replace(draft, features=Neighbourhood()), fit, 0)
    else:
        model = _under_prior(draft, sample, block, noise, usual)
    if options.method == "moments":
        sources = [one.source for one in surveys]
        model = fit_by_moments(model, sample, block, sources, options.seed, part(progress, 0.3, 1))
    model = replace(model, decisions=decisions | explained(model, noise, options))
    return calibrated(model, unbounded_features(model, sample))


def _under_prior(
    draft: Model, sample: Block, block: Block, noise: Noise, options: Options
) -> Model:
    prior, count = draft.prior, len(draft.classes)

    def averaged(width: float) -> np.ndarray:
        means = Averaged(width, prior.grain)(block.with_values(noise.levelled(block.values)))
        return means.flat[:, chosen].astype(float)

    chosen = thinned(np.flatnonzero(block.valid), 2**16 if len(block.values) == 1 else VECTORS)
    x = averaged(prior.width)
    if noise.share > NO_SIGNAL and _distinct_as_they_are(raw := averaged(0), count, options):
        # What passed for noise is classes as fine as the pixels.
        x, prior = raw, replace(prior, width=0.0, grain=(0.0, 0.0, 0.0))
    if distinct(x, count) < count:
        x = block.pixels.astype(float)
        chosen = np.flatnonzero(block.valid)
    start, draft = _start(x, count, options), replace(draft, prior=prior)
    free = options.features == "auto" and len(x) > 1 and prior.width
    if free and _textured(start.density, x, noise, prior, block.ratios):
        return _on_features(draft, Averaged.sized_to(block, noise), block, options)
    pixels = _Pixels(block.flat[:, chosen], count, options)
    density, origin = pixels.fit(start.density.posteriors(x))
    model = _fitted(draft, replace(start, density=density), origin)
    density, origin = pixels.fit(posteriors(model, sample).reshape(count, -1)[:, chosen])
    return _fitted(draft, replace(start, density=density), origin)


def _on_features(draft: Model, features: Features, block: Block, options: Options) -> Model:
    """A plain mixture of features that have pooled their neighbours, under a far-reaching prior."""
    x = thinned(features(block).pixels, VECTORS).astype(float)
    fit, origin = _plain(x, options, finished=False)
    if options.family == "auto" and np.min(fit.density.components.params.get("dof", 1)) < 1:
        # A tail so heavy that there is no mean has swallowed another class.
        fit, origin = _plain(x, replace(options, family="gaussian"), finished=False)
    width = round(draft.prior.width + min(4 * draft.prior.width, 1), 2)
    prior = Potts(draft.prior.strength, width, draft.prior.grain, textured=True)
    return _fitted(replace(draft, features=features, prior=prior), fit, origin)


class _Pixels:
    """Pixels, ready for M-steps in which each has its own share of each class."""

    def __init__(self, x: np.ndarray, count: int, options: Options) -> None:
        self.options = options
        samples = Samples.of(x)
        self.bins = None
        if len(x) == 1:
            self.bins = np.searchsorted(samples.x[0, samples.bin_starts(BINS)], x[0], "right") - 1
            samples = samples.binned(BINS)
        kinds = candidates(samples, options.family, count, options.method, ("tied", "full"))
        self.candidates = list(kinds)

    def fit(self, shares: np.ndarray) -> tuple[Density, float]:
        """The best mixture for these shares (K, N), and its origin."""
        if self.options.method != "em":
            shares = shares.argmax(axis=0) == np.arange(len(shares))[:, None]
        if self.bins is not None:
            shares = np.array([np.bincount(self.bins, row) for row in shares])
        shares = shares.astype(float)

        def scored(candidate: Candidate) -> tuple[float, Density, float]:
            problem = candidate.problem
            density = problem.settle(shares, rounds=8)
            score = np.vdot(shares, density.log_likelihoods(problem.samples.x)) / shares.sum()
            return float(score) - candidate.price, density, candidate.origin

        return max(map(scored, self.candidates), key=lambda one: one[0])[1:]


def _start(x: np.ndarray, count: int, options: Options) -> Fit:
    """Classes in averaged values. One shared spread keeps any from settling on the edges."""
    problem = Problem.of(Samples.of(x), Gaussian, count, options.method, "tied")
    return rough_fit(problem, count, options.seed)


def _distinct_as_they_are(x: np.ndarray, count: int, options: Options) -> bool:
    components = _start(x, count, replace(options, method="em")).density.components
    whitened = np.linalg.solve(np.linalg.cholesky(components.covariances[0]), components.means.T)
    return len(components.means) > 1 and bool(pdist(whitened.T).min() > APART)


def _textured(
    start: Density, x: np.ndarray, noise: Noise, prior: Prior, ratios: np.ndarray
) -> bool:
    """Whether the classes vary within themselves, as the surfaces in a photograph do.

    Their colours then lie along thin lines that single pixels are too noisy to show, and the
    mixture had better describe averaged pixels.
    """
    within = np.sum(np.diag(start.components.covariances[0]) / x.var(axis=1).clip(1e-300)) / len(x)
    left = noise.share * remaining(prior.width, prior.grain, ratios)
    return bool(within > TEXTURE * left / (1 - noise.share + left))


def _plain(x: np.ndarray, options: Options, finished: bool = True) -> tuple[Fit, float]:
    """The likeliest mixture for pixels taken alone, and its origin."""
    count = options.classes or 1
    choices = list(candidates(Samples.of(x), options.family, count, options.method, ("full",)))
    # Trying every start once for each origin is enough: the other families there take its classes.
    fits: list[Fit] = []
    known: dict[tuple[bool, float], Density] = {}
    for choice in choices:
        kind = choice.problem.family.positive, choice.origin
        fits.append(rough_fit(choice.problem, count, options.seed, known.get(kind)))
        known.setdefault(kind, fits[-1].density)
        if len(fits) == 1 and unbeatable(choice.problem.samples, fits[0].density):
            break
    fit, best = max(zip(fits, choices, strict=False), key=lambda p: p[0].trace[-1] - p[1].price)
    return (finish(best.problem, fit, SAMPLING_ERROR) if finished else fit), best.origin


def _fitted(draft: Model, fit: Fit, origin: float) -> Model:
    channels = replace(draft.channels, offset=draft.channels.offset + origin)
    return replace(draft, density=fit.density.by_rising_mean(), channels=channels, trace=fit.trace)

"""Finding classes with no help from the user.

Noise can hide the classes in a histogram, so they are first found in a copy of the sample that is
averaged just enough. Their distributions are then fitted to the pixels as they are, weighted by
posteriors under the spatial prior. That is done only `ROUNDS` times: run to convergence, the
prior would erode the small classes.
"""

from dataclasses import replace

import numpy as np
from scipy.spatial.distance import pdist

from ...data.block import Block
from ...data.progress import Progress
from ...data.spread import thinned
from ...data.tissue_class import TissueClass
from ...engine.kernels import gaussian_taps, local_mean
from ...engine.windows import remaining, widths
from ...mixture.density import Density
from ...mixture.em import Fit, Problem
from ...mixture.families import Gaussian
from ...mixture.samples import Samples, distinct
from ...mixture.starts import finish, rough_fit
from ...model.api import Intake, Model
from ...model.evidence import take_in
from ...model.posteriors import posteriors
from ...prepare.channels import choose_intake, without_faults
from ...prepare.noise import Noise, measure_noise
from ...priors.potts import SpatialPrior
from ..options import Options
from .candidates import Candidate, candidates, unbeatable
from .class_count import count_classes
from .contextual_em import fit_contextual

ROUNDS = 1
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


def fit_automatic(
    sample: Block, options: Options, progress: Progress, spread: Block | None = None
) -> Model:
    """A plain mixture is fitted to the single pixels of `spread`, if there are enough of them."""
    count = options.classes
    intake, block = choose_intake(sample, count)
    noise = measure_noise(block)
    if options.counting:
        count = count_classes(block, noise, options.seed)
        options = replace(options, classes=count)
    prior = SpatialPrior(options.spatial, options.smoothing, noise.width(block.ratios), noise.grain)
    progress(0.2)
    if prior.strength == 0:
        if spread is not None and spread.valid.mean() > MOSTLY:
            block = take_in(intake, without_faults(intake, spread))
        most = 2**18 if len(block.values) == 1 else 2**16
        fit, origin = _plain(thinned(block.pixels, most), options)
        return _model(fit, _shifted(intake, origin), prior, options)
    if prior.kind == "contextual":
        return _model(fit_contextual(block, options, progress), intake, prior, options)

    def averaged(width: float) -> np.ndarray:
        window = gaussian_taps(widths(width, prior.grain, block.ratios))
        means = local_mean(noise.levelled(block.values), block.valid, window)
        return block.with_values(means).flat[:, chosen].astype(float)

    chosen = thinned(np.flatnonzero(block.valid), 2**16 if len(block.values) == 1 else VECTORS)
    x = averaged(prior.width)
    if noise.share > NO_SIGNAL and _distinct_as_they_are(raw := averaged(0), options):
        # What passed for noise is classes as fine as the pixels.
        x, prior = raw, replace(prior, width=0.0, grain=(0.0, 0.0, 0.0))
    if distinct(x, count) < count:
        x = block.pixels.astype(float)
        chosen = np.flatnonzero(block.valid)
    start = _start(x, options)
    progress(0.5)
    if len(x) > 1 and prior.width and _textured(start.density, x, noise, prior, block.ratios):
        # Up to a pixel more, for the texture itself and for the impulses that `noise` leaves out.
        blur = round(prior.width + min(4 * prior.width, 1), 2)
        fit, _ = _plain(x := averaged(blur), options, finished=False)
        if options.family == "auto" and np.min(fit.density.components.params.get("dof", 1)) < 1:
            # A tail so heavy that there is no mean has swallowed another class.
            fit, _ = _plain(x, replace(options, family="gaussian"), finished=False)
        return _model(fit, replace(intake, blur=blur), replace(prior, width=blur), options)

    pixels = _Pixels(block.flat[:, chosen], options)
    density, origin = pixels.fit(start.density.posteriors(x))
    for _ in range(ROUNDS):
        progress(0.7)
        model = _model(replace(start, density=density), _shifted(intake, origin), prior, options)
        density, origin = pixels.fit(posteriors(model, sample).reshape(count, -1)[:, chosen])
    return _model(replace(start, density=density), _shifted(intake, origin), prior, options)


class _Pixels:
    """Pixels, ready for M-steps in which each has its own share of each class."""

    def __init__(self, x: np.ndarray, options: Options) -> None:
        self.options = options
        samples = Samples.of(x)
        self.bins = None
        if len(x) == 1:
            self.bins = np.searchsorted(samples.x[0, samples.bin_starts(BINS)], x[0], "right") - 1
            samples = samples.binned(BINS)
        kinds = candidates(
            samples, options.family, options.classes, options.method, ("tied", "full")
        )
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


def _start(x: np.ndarray, options: Options) -> Fit:
    """Classes in averaged values. One shared spread keeps any from settling on the edges."""
    problem = Problem.of(Samples.of(x), Gaussian, options.classes, options.method, "tied")
    return rough_fit(problem, options.classes, options.seed)


def _distinct_as_they_are(x: np.ndarray, options: Options) -> bool:
    components = _start(x, replace(options, method="em")).density.components
    whitened = np.linalg.solve(np.linalg.cholesky(components.covariances[0]), components.means.T)
    return len(components.means) > 1 and bool(pdist(whitened.T).min() > APART)


def _textured(
    start: Density, x: np.ndarray, noise: Noise, prior: SpatialPrior, ratios: np.ndarray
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
    count = options.classes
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


def _shifted(intake: Intake, origin: float) -> Intake:
    return replace(intake, offset=intake.offset + origin)


def _model(fit: Fit, intake: Intake, prior: SpatialPrior, options: Options) -> Model:
    count = len(fit.density.weights)
    classes = tuple(TissueClass.numbered(number) for number in range(1, count + 1))
    density = fit.density.by_rising_mean()
    return Model(classes, density, tuple(range(count)), intake, prior, options.settings, fit.trace)

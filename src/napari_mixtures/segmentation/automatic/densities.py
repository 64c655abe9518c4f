"""Describing each class's pixels, once the classes have been found."""

from dataclasses import replace

import numpy as np

from ...data.block import Block
from ...data.spread import thinned
from ...mixture.class_mixture import ClassMixture
from ...mixture.density import Density
from ...mixture.em import Fit, Problem
from ...mixture.families import FAMILIES, Gaussian
from ...mixture.samples import Samples
from ...mixture.starts import divisive_partition, finish, k_means, rough_fit
from ...model.api import Model
from ...model.posteriors import compute_features
from ...priors.potts import Potts
from ..options import Options
from .candidates import Candidate, candidates, unbeatable
from .one_channel import PIXELS, Levels
from .partial_volume import blended
from .several_channels import VECTORS, Clusters

BINS = 1024
"""Of the histogram on which one channel's M-steps are taken."""
SAMPLING_ERROR = 1e-5
"""In nats a pixel: another sample of the same image would change the likelihood by more."""
CONTINUUM_ROUNDS = 15
"""Of EM on a continuum, and three times as many for a family whose M-step is itself a step. More
rounds slide along a ridge of the likelihood, to a place that the draw of pixels decides."""
COARSEST_STEP = 0.2
"""In a channel's deviations: the quantisation step that is assumed of a continuum. A class of grey
pixels is otherwise so thin that JPEG's blocks of faint colour decide its outline."""
BLEND_GAIN = 0.002
"""In nats a pixel: what blends must add to the histogram's fit."""
OVERLAP_LOSS = 0.15
"""In nats a pixel: if blends lose this much once each pixel's class is known, the classes overlap
by their noise, as in speckle."""


def fitted(draft: Model, fit: Fit, origin: float = 0.0) -> Model:
    """With one component a class, by rising mean, for values that had `origin` taken away.

    Channels count alike in that mean whatever their units, unless there are three, as in colour.
    """
    channels = replace(draft.channels, offset=draft.channels.offset + origin)
    density, ranks = fit.density, range(len(draft.classes))
    means = density.components.means[:, : len(channels.used)]
    spreads = np.sqrt(np.diagonal(density.weights @ density.components.covariances.swapaxes(0, 1)))
    units = 1 if means.shape[1] == 3 else np.hypot(means.std(axis=0), spreads[: means.shape[1]])
    density = density.take(np.argsort((means / units).sum(axis=1), kind="stable"))
    positions = tuple(map(float, ranks)) if density.components.means.shape[1] == 1 else ()
    parts = {"density": density, "owners": tuple(ranks), "positions": positions}
    return replace(draft, **parts, channels=channels, trace=fit.trace)  # type: ignore[arg-type]


def with_levels(draft: Model, block: Block, found: Levels, options: Options) -> Model:
    """For the classes of one channel: one component each, or more where blends fit better."""
    count, thresholds = len(draft.classes), found.thresholds
    draft = replace(draft, prior=replace(draft.prior, width=found.width, grain=found.noise.grain))
    chosen = thinned(np.flatnonzero(block.valid | found.raw.valid), PIXELS)
    pixels = ClassPixels(found.raw.flat[:, chosen], count, options)
    shares = found.labels(chosen) == np.arange(count)[:, None]
    density, origin = pixels.fit(shares)
    plain = fitted(draft, Fit(density, thresholds.trace), origin)
    wanted = options.partial_volume if options.family in ("auto", "gaussian") else False
    if count == 1 or not wanted or (wanted == "auto" and found.has_impulses(chosen)):
        return plain
    levels, cuts = map(found.noise.unlevelled, (thresholds.levels, thresholds.cuts))
    blends, positions = blended(
        Problem.of(pixels.samples.binned(256), Gaussian, count), levels, cuts
    )
    owners = tuple(np.rint(positions).astype(int).tolist())
    mixed = replace(draft, density=blends, owners=owners, positions=positions, trace=plain.trace)
    return mixed if wanted is True or _fits_better(mixed, plain, pixels, shares) else plain


def _fits_better(mixed: Model, plain: Model, pixels: "ClassPixels", shares: np.ndarray) -> bool:
    """Whether blends describe the histogram better, and each class's part of it nearly as well."""
    counts, scores = pixels.binned(shares) / shares.shape[1], []
    for model in (mixed, plain):
        x = pixels.samples.x + (mixed.channels.offset - model.channels.offset)
        whole = counts.sum(axis=0) @ replace(model.density, priors=None).log_mixture(x)
        by_class = np.vdot(counts, ClassMixture(model.density, model.owners).log_likelihoods(x))
        scores.append([whole, by_class])
    gain, gain_by_class = np.subtract(scores[0], scores[1])
    return bool(gain > BLEND_GAIN and gain_by_class > -OVERLAP_LOSS)


def with_clusters(draft: Model, sample: Block, clusters: Clusters, options: Options) -> Model:
    """For classes of several channels, or of k-means or Viterbi-EM: one component each."""
    prior = replace(draft.prior, width=clusters.width, grain=clusters.noise.grain)
    x = compute_features(draft, sample).flat[:, clusters.chosen]
    pixels = ClassPixels(x, len(draft.classes), options, 0 if clusters.parted else COARSEST_STEP)
    density, origin = pixels.fit(clusters.shares)
    return fitted(replace(draft, prior=prior), replace(clusters.fit, density=density), origin)


def on_features(draft: Model, block: Block, options: Options, continuum: bool = False) -> Model:
    """A plain mixture of features that have pooled their neighbours, under a wider prior.

    The likeliest cut of a `continuum` depends on the draw of pixels, so there EM starts from
    k-means, draws no lots and stops early. Averages are nearly Gaussian, so "auto" takes that.
    """
    x, count = thinned(draft.features(block).pixels, VECTORS).astype(float), len(draft.classes)
    options = replace(options, family=options.family.replace("auto", "gaussian"))
    if continuum:
        samples = Samples.of(x)
        problem = Problem.of(samples, FAMILIES[options.family], count, options.method)
        start = k_means(
            samples, divisive_partition(x / samples.deviations[:, None], count), 30, 1e-5
        )
        rounds = CONTINUUM_ROUNDS * (3 if problem.family.iterative else 1)
        fit = problem.solve(problem.maximise(start), SAMPLING_ERROR, rounds)
    else:
        fit = plain_fit(x, options)[0]
    width = round(draft.prior.width + min(4 * draft.prior.width, 1), 2)
    prior = Potts(draft.prior.strength, width, draft.prior.grain, textured=True)
    return fitted(replace(draft, prior=prior), fit)


class ClassPixels:
    """Pixels (D, N), ready for M-steps in which each has its own share of each class.

    Several channels are taken to be rounded to at least a `step`, in their deviations.
    """

    def __init__(self, x: np.ndarray, count: int, options: Options, step: float = 0) -> None:
        self.options = options
        samples = Samples.of(x)
        self.bins = None
        if len(x) > 1:
            samples = replace(samples, steps=np.maximum(samples.steps, step * samples.deviations))
        if len(x) == 1:
            self.bins = np.searchsorted(samples.x[0, samples.bin_starts(BINS)], x[0], "right") - 1
            samples = samples.binned(BINS)
        kinds = candidates(samples, options.family, count, options.method, ("tied", "full"))
        self.candidates, self.samples = list(kinds), samples

    def binned(self, shares: np.ndarray) -> np.ndarray:
        """Each class's share (K, N) of each pixel, as its count of each of the `samples`."""
        if self.options.method != "em":
            shares = shares.argmax(axis=0) == np.arange(len(shares))[:, None]
        if self.bins is not None:
            shares = np.array([np.bincount(self.bins, row) for row in shares])
        return shares.astype(float)

    def fit(self, shares: np.ndarray) -> tuple[Density, float]:
        """The best mixture for these shares (K, N), and its origin."""
        shares = self.binned(shares)

        def scored(candidate: Candidate) -> tuple[float, Density, float]:
            problem = candidate.problem
            density = problem.fit_responsibilities(shares, rounds=8)
            score = np.vdot(shares, density.log_likelihoods(problem.samples.x)) / shares.sum()
            return float(score) - candidate.price, density, candidate.origin

        return max(map(scored, self.candidates), key=lambda one: one[0])[1:]


def plain_fit(x: np.ndarray, options: Options) -> tuple[Fit, float]:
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
    return finish(best.problem, fit, SAMPLING_ERROR), best.origin

"""Describing each class's pixels, once the classes have been found."""

from dataclasses import replace

import numpy as np

from ...data.block import Block
from ...data.decision import Decision
from ...data.spread import thinned
from ...mixture.class_mixture import ClassMixture
from ...mixture.density import Density
from ...mixture.em import Fit, Problem
from ...mixture.families import Gaussian
from ...mixture.samples import Samples
from ...mixture.starts import finish, rough_fit
from ...model.api import Model
from ...model.posteriors import described, posteriors
from ...priors.potts import Potts
from ..options import Options
from .candidates import Candidate, candidates, unbeatable
from .one_channel import PIXELS, View
from .partial_volume import blended
from .several_channels import VECTORS, Clusters

BINS = 1024
"""Of the histogram on which one channel's M-steps are taken."""
SAMPLING_ERROR = 1e-5
"""Another sample of the same image would change a pixel's log-likelihood by more than this."""
BLEND_GAIN = 0.002
"""The log-likelihood a pixel that blends must add to the histogram's fit."""
OVERLAP_LOSS = 0.15
"""If they lose this much once each pixel's class is known, the classes overlap by their noise."""
STRAYED = 0.01
"""One component a class will not do if it moves this share more of the pixels to another class."""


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


def with_brightness(
    draft: Model, sample: Block, view: View, doubt: Decision, options: Options
) -> Model:
    """For the classes of one channel: one component each, or more where blends fit better."""
    count, prior = (
        len(draft.classes),
        replace(draft.prior, width=view.width, grain=view.noise.grain),
    )
    draft = replace(draft.decided(unsure=doubt), prior=prior)
    chosen = thinned(np.flatnonzero(view.among), PIXELS)
    pixels = Pixels(view.raw.flat[:, chosen], count, options)
    shares = view.labels(chosen) == np.arange(count)[:, None]
    density, origin = pixels.fit(shares)
    model = fitted(draft, Fit(density, view.brightness.trace), origin)
    impulsive = count > 1 and options.partial_volume == "auto" and view.has_impulses(chosen)
    if (
        count > 1
        and options.partial_volume
        and options.family in ("auto", "gaussian")
        and not impulsive
    ):
        ends = map(view.noise.unlevelled, (view.brightness.levels, view.brightness.borders))
        blends, positions = blended(
            Problem.of(pixels.samples.binned(256), Gaussian, count),
            *ends,
        )
        owners = tuple(np.rint(positions).astype(int).tolist())
        mixed = replace(
            draft, density=blends, owners=owners, positions=positions, trace=model.trace
        )
        if options.partial_volume is True or _fits_better(mixed, model, pixels, shares):
            return mixed
    return _refined(model, draft, sample, pixels, chosen) if view.width or impulsive else model


def _fits_better(mixed: Model, plain: Model, pixels: "Pixels", shares: np.ndarray) -> bool:
    """Whether blends describe the histogram better, or keep better to the classes found."""
    counts = pixels.binned(shares) / shares.shape[1]
    scores = []
    for model in (mixed, plain):
        x = pixels.samples.x + (mixed.channels.offset - model.channels.offset)
        logs = ClassMixture(model.density, model.owners).log_likelihoods(x)
        found = (logs + model.mixture.log_priors[:, None]).argmax(axis=0)
        right = counts[found, np.arange(len(found))].sum()
        scores.append(
            [
                counts.sum(axis=0) @ replace(model.density, priors=None).log_mixture(x),
                np.vdot(counts, logs),
                right,
            ]
        )
    gain, known, right = np.subtract(scores[0], scores[1])
    return (gain > BLEND_GAIN and known > -OVERLAP_LOSS) or right > STRAYED


def with_clusters(draft: Model, sample: Block, clusters: Clusters, options: Options) -> Model:
    """For classes of several channels, or of k-means or Viterbi-EM: one component each."""
    prior = replace(draft.prior, width=clusters.width, grain=clusters.noise.grain)
    draft = replace(draft.decided(unsure=clusters.doubt()), prior=prior)
    pixels = Pixels(described(draft, sample).flat[:, clusters.chosen], len(draft.classes), options)
    density, origin = pixels.fit(clusters.shares)
    model = fitted(draft, replace(clusters.fit, density=density), origin)
    return _refined(model, draft, sample, pixels, clusters.chosen) if clusters.width else model


def on_features(draft: Model, block: Block, options: Options) -> Model:
    """A plain mixture of features that have pooled their neighbours, under a wider prior."""
    x = thinned(draft.features(block).pixels, VECTORS).astype(float)
    fit, origin = plain_fit(x, options, finished=False)
    if options.family == "auto" and np.min(fit.density.components.params.get("dof", 1)) < 1:
        # A tail so heavy that there is no mean has swallowed another class.
        fit, origin = plain_fit(x, replace(options, family="gaussian"), finished=False)
    width = round(draft.prior.width + min(4 * draft.prior.width, 1), 2)
    prior = Potts(draft.prior.strength, width, draft.prior.grain, textured=True)
    return fitted(replace(draft, prior=prior), fit, origin)


def _refined(
    model: Model, draft: Model, sample: Block, pixels: "Pixels", chosen: np.ndarray
) -> Model:
    """Fitted once more, under its own posteriors. More rounds would erode the small classes."""
    shares = posteriors(model, sample).reshape(len(model.classes), -1)[:, chosen]
    density, origin = pixels.fit(shares)
    return fitted(draft, Fit(density, model.trace), origin)


class Pixels:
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

        self.samples = samples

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
            density = problem.settle(shares, rounds=8)
            score = np.vdot(shares, density.log_likelihoods(problem.samples.x)) / shares.sum()
            return float(score) - candidate.price, density, candidate.origin

        return max(map(scored, self.candidates), key=lambda one: one[0])[1:]


def plain_fit(x: np.ndarray, options: Options, finished: bool = True) -> tuple[Fit, float]:
    """The likeliest mixture for pixels taken alone, and its origin."""
    count = options.classes or 1
    choices = list(candidates(Samples.of(x), options.family, count, options.method, ("full",)))
    # Trying every start once for each origin is enough: the other families there take its classes.
    fits: list[Fit] = []
    known: dict[tuple[bool, float], Density] = {}
    for choice in choices:
        kind = choice.problem.family.positive, choice.origin
        fits.append(rough_fit(choice.problem, count, options.seed, known.get(kind), not finished))
        known.setdefault(kind, fits[-1].density)
        if len(fits) == 1 and unbeatable(choice.problem.samples, fits[0].density):
            break
    fit, best = max(zip(fits, choices, strict=False), key=lambda p: p[0].trace[-1] - p[1].price)
    return (finish(best.problem, fit, SAMPLING_ERROR) if finished else fit), best.origin

"""A model whose classes are the painted ones."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from math import prod

import numpy as np

from ...data.block import Block
from ...data.progress import Progress, silent
from ...data.spread import evenly
from ...data.strokes import check_count
from ...data.tissue_class import TissueClass
from ...engine.memory import Memory
from ...engine.sampling import WHOLE, pooled
from ...features import FEATURES, Features
from ...mixture.estimator import Mixture, class_priors
from ...mixture.families import FAMILIES, Gaussian, StudentT
from ...model.api import UNFITTED, Model
from ...model.experts import Expert
from ...model.misfit import unbounded_features, with_baseline_misfit
from ...prepare.channel_choice import channel_decision, choose_channels
from ...priors import PRIORS
from ...priors.ensemble_potts import EnsemblePotts
from ..options import Options
from ..reasons import describe_choices
from .class_mixtures import DOF, SAMPLES
from .feature_cache import FeatureCache, widened_to_strokes
from .lessons import Lessons, Painting
from .weighing import weighed, weights_decision

BAYES_SAMPLES = 2**16
"""A class of one component is fitted to up to this many pixels."""

Examples = dict[int, np.ndarray]
"""For each painted ID, some of its pixels as the mixture sees them, (D, N)."""


def valid_strokes(painting: Painting, classes: int | None) -> Painting:
    """The strokes on pixels that are not left out. Their `classes`, if counted, must agree."""
    ids = sorted({one for _, strokes in painting for one in strokes.classes})
    check_count(ids, 2)
    if classes not in (None, len(ids)):
        raise ValueError(
            f"{classes=} contradicts the strokes, which have the {len(ids)} labels {ids}. "
            "Leave it out."
        )
    painting = [canvas.under(strokes) for canvas, strokes in painting]
    if lost := set(ids).difference(*(strokes.classes for _, strokes in painting)):
        raise ValueError(
            f"Label {min(lost)} is painted only on pixels that are left out: outside the mask, "
            "NaN, nodata or padding. Paint it where the image is analysed."
        )
    return painting


def train(
    painting: Painting, options: Options, progress: Progress = silent
) -> tuple[Model, Examples]:
    """One model for all these strokes, which must be `usable`."""
    ids = sorted({one for _, strokes in painting for one in strokes.classes})
    if options.method not in ("em", "viterbi"):
        raise ValueError(
            f"method={options.method!r} finds classes by itself, so it contradicts the strokes. "
            "Leave it out."
        )
    first = painting[0][0]
    (channels, block), noise = first.taken, first.noise
    if len(painting) > 1:
        sample = pooled([canvas.survey.sample for canvas, _ in painting])
        channels, block = choose_channels(sample, 2, options.channels)
    settings = options.settings | {
        "classes": len(ids),
        "priors": np.asarray(options.priors).tolist(),
    }
    for canvas, strokes in painting:
        settings |= canvas.settings
        if len(painting) > 1 or prod(canvas.source.shape) > WHOLE:
            channels = widened_to_strokes(channels, canvas.source, strokes)
    kinds = _kinds(first, block, options, progress)
    draft = Model(
        tuple(TissueClass.numbered(one) for one in ids),
        UNFITTED,
        (),
        channels.of_scan(first.source.scan),
        kinds[0],
        PRIORS[options.spatial](options.smoothing, noise.width(block.ratios), noise.grain),
        settings,
    )
    if len(kinds) > 1:
        model, examples = _by_experts(draft, kinds, painting, options)
    else:
        model, examples = _by_values(draft, painting, options)
    decisions = {**first.survey.decisions, "channels": channel_decision(channels, options.channels)}
    model = replace(model, decisions=decisions | describe_choices(model, noise, options))
    if model.experts:
        model = model.decided(features=weights_decision(model, options.features))
    counts = np.array([sum((strokes.ids == one).sum() for _, strokes in painting) for one in ids])
    x = unbounded_features(model, pooled([one.survey.sample for one, _ in painting]))
    return with_baseline_misfit(
        _weighted(model, counts / counts.sum(), options.priors), x
    ), examples


def _kinds(
    canvas: FeatureCache, block: Block, options: Options, progress: Progress
) -> list[Features]:
    """The features to use. If there are several, they are to be weighed, and values come first."""
    noise, one_value = canvas.noise, not FAMILIES.get(options.family, Gaussian).multivariate

    memory = canvas.memory if block is canvas.taken[1] else Memory()

    def sized(name: str) -> Features:
        own = memory.recall(name, partial(FEATURES[name].sized_to, block, noise))
        return own.spanning(canvas.source.shape).with_weights(options.weights, progress)

    if options.features != "auto":
        if (asked := sized(options.features)).count(len(block.values)) == len(block.values):
            return [asked]
        if one_value:
            raise ValueError(
                f"family={options.family!r} is for one value a pixel, and so contradicts "
                f"features={options.features!r}. Leave one of them out."
            )
        names = ["values", options.features, *asked.weighed_with]
    elif options.smoothing and options.spatial == "contextual":
        names = ["neighbourhood"]
    elif one_value or not options.smoothing:
        names = ["values"]
    elif options.reach == "near":  # The model labels nothing here, so it gets little time.
        names = ["values", "texture"]
    else:
        suiting = (name for name, one in FEATURES.items() if one.suits(block, noise))
        names = ["values", *memory.recall("suiting", partial(list, suiting))]
    return [sized(name) for name in dict.fromkeys(names)]


def examples_of(model: Model, painting: Painting, most: int = SAMPLES) -> Examples:
    """The painted pixels, evenly thinned to at `most` this many a class."""
    values, labels = [], []
    for canvas, strokes in painting:
        if strokes.classes:
            some = strokes.sampled(most)
            x = canvas.features_at(model, some.points)
            values.append(x[:-1, x[-1] > 0].astype(float))
            labels.append(some.ids[x[-1] > 0])
    x, ids = np.hstack(values), np.hstack(labels)
    return {one: evenly(x[:, ids == one], most) for one in np.unique(ids).tolist()}


def _by_experts(
    draft: Model, kinds: list[Features], painting: Painting, options: Options
) -> tuple[Model, Examples]:
    """Values are always fitted, to judge the others by. They may not count if left unasked for."""
    unasked = options.features != "auto" and "values" not in kinds[1].weighed_with
    experts = tuple(
        Expert(one.name, kind, UNFITTED, (), weight=float(number > 0 or not unasked))
        for number, kind in enumerate(kinds)
        for one in kind.sets(len(draft.channels.used))
    )
    draft = replace(draft, experts=experts, prior=EnsemblePotts(**vars(draft.prior)))
    lessons = Lessons.of(draft, painting)
    x = lessons.features[kinds[0]][:, : len(lessons.classes)].astype(float)
    examples = {one.id: x[:, lessons.classes == k] for k, one in enumerate(draft.classes)}
    return weighed(draft, lessons, FAMILIES.get(options.family, StudentT)), examples


def _by_values(draft: Model, painting: Painting, options: Options) -> tuple[Model, Examples]:
    """One component a class, on the pixels' own values: the Bayes classifier."""
    channels, prior = draft.channels, draft.prior
    family = FAMILIES.get(options.family, Gaussian if prior.strength == 0 else StudentT)
    offset = channels.offset * (not family.positive)
    wide = replace(channels.unbounded(), offset=offset)
    examples = examples_of(replace(draft, channels=wide), painting, BAYES_SAMPLES)
    for one, x in examples.items():
        # A few pixels beyond the bounds are faults. Many are what the class is.
        sound = ((x.T + offset >= channels.low) & (x.T + offset <= channels.high)).all(axis=1)
        examples[one] = x[:, sound] if sound.mean() > 0.75 else x
    x = np.hstack(list(examples.values()))
    sizes = [one.shape[1] for one in examples.values()]
    # Too few pixels show no spread of their own.
    covariance = "tied" if family.multivariate and min(sizes) < 2 * len(x) + 6 else "full"
    # If each class had its own tails, the heaviest would take all that the strokes did not show.
    dof = DOF if family is StudentT else None
    mixture = Mixture(len(sizes), family=family.name, covariance=covariance, dof=dof)
    density = mixture.fit_labelled(x.T, np.repeat(np.arange(len(sizes)), sizes)).density_
    low, high = x.min(axis=1) + offset, x.max(axis=1) + offset
    channels = replace(
        wide, low=np.minimum(channels.low, low), high=np.maximum(channels.high, high)
    )
    owners = tuple(range(len(sizes)))
    return replace(draft, density=density, owners=owners, channels=channels), examples


def _weighted(model: Model, counted: np.ndarray, priors: str | Sequence[float]) -> Model:
    """With the classes weighted as they were painted, and these priors for Bayes' rule."""
    owners = list(model.owners)
    within = model.density.weights / model.weights[owners]
    weights, chosen = counted[owners], class_priors(priors, counted)[owners]
    priors = chosen * (within if model.density.priors is None else model.density.priors)
    density = replace(model.density, weights=within * weights, priors=priors / priors.sum())
    return replace(model, density=density)

"""Training a model whose classes are the painted ones.

By default the model is an ensemble of classifiers on several sets of features. If the options allow
only the channel values, it is a Bayes classifier with one component per class.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from math import prod

import numpy as np

from ...data.block import Block
from ...data.decision import Decision
from ...data.progress import Progress, silent
from ...data.spread import strided_subsample
from ...data.strokes import check_class_count
from ...data.tissue_class import TissueClass
from ...engine.cache import LRUCache
from ...engine.sampling import WHOLE_SCAN_PIXELS, pool_samples
from ...features import FEATURES, Features
from ...mixture.estimator import Mixture, class_priors
from ...mixture.families import FAMILIES, Gaussian, StudentT
from ...model.api import UNFITTED, Model
from ...model.channels import Channels
from ...model.experts import Expert
from ...model.exposure import ReferenceExposure
from ...model.misfit import unbounded_features, with_baseline_misfit
from ...prepare.channel_choice import channel_decision, choose_channels
from ...priors import PRIORS
from ...priors.ensemble_potts import EnsemblePotts
from ..options import Options
from ..reasons import describe_choices
from . import class_mixtures
from .ensemble import describe_weights, fit_ensemble
from .feature_cache import FeatureCache, widen_bounds
from .reference_exposure import choose_reference
from .training_samples import PaintedImages, TrainingSamples

MAX_BAYES_SAMPLES = 2**16
"""The most pixels per class to which the Bayes classifier is fitted."""
MAX_EXAMPLES = 1000
"""The most pixels per class that a result keeps for plotting."""

Examples = dict[int, np.ndarray]
"""For each painted ID, the model's features (D, N) at some of its pixels."""


def valid_strokes(images: PaintedImages, classes: int | None) -> PaintedImages:
    """Return the images with only those painted pixels that are analysed.

    Raises
    ------
    ValueError
        If there are too few or too many painted classes, if their number is not `classes` (when
        that is given), or if a class is painted only on excluded pixels.
    """
    ids = sorted({class_id for _, strokes in images for class_id in strokes.classes})
    check_class_count(ids, 2)
    if classes not in (None, len(ids)):
        raise ValueError(
            f"{classes=} contradicts the strokes, which have the {len(ids)} labels {ids}. "
            "Leave it out."
        )
    images = [cache.with_strokes(strokes) for cache, strokes in images]
    if lost := set(ids).difference(*(strokes.classes for _, strokes in images)):
        raise ValueError(
            f"Label {min(lost)} is painted only on pixels that are left out: outside the mask, "
            "NaN, nodata or padding. Paint it where the image is analysed."
        )
    return images


def check_options(options: Options) -> None:
    """Raise ValueError if the `options` contradict strokes, or each other."""
    if options.method not in ("em", "viterbi"):
        raise ValueError(
            f"method={options.method!r} finds classes by itself, so it contradicts the strokes. "
            "Leave it out."
        )


def train(
    images: PaintedImages, options: Options, progress: Progress = silent
) -> tuple[Model, Examples]:
    """Fit one model to the strokes of all the images.

    Parameters
    ----------
    images : sequence of (FeatureCache, Strokes)
        The result of `valid_strokes`.
    options : Options
    progress : callable, optional

    Returns
    -------
    model : Model
    examples : dict of int to ndarray
        For each painted ID, the model's features (D, N) at some of its pixels.
    """
    fitting, (reference, relative) = options, _choose_exposure(images, options)
    if reference is not None and len(images) > 1:
        used = _pooled_channels(images, options.channels)[0].used
        images = [(cache.exposed_as(reference, used), strokes) for cache, strokes in images]
        fitting = replace(options, channels=used)
    model, examples = fit_classifier(images, fitting, progress)
    return _described(model, images, options, reference, relative), examples


def complete(classifier: Model, images: PaintedImages, options: Options) -> Model:
    """Return what `train` would for one image, from what `fit_classifier` gave for it."""
    return _described(classifier, images, options, *_choose_exposure(images, options))


def fit_classifier(
    images: PaintedImages, options: Options, progress: Progress
) -> tuple[Model, Examples]:
    """Do the part of `train` that decides the labels of the painted images.

    The model lacks its decisions, and what it needs for other images: its exposure and its misfit.
    """
    check_options(options)
    ids = sorted({class_id for _, strokes in images for class_id in strokes.classes})
    channels, block = _pooled_channels(images, options.channels)
    first, noise = images[0][0], images[0][0].noise
    settings = options.settings | {
        "classes": len(ids),
        "priors": np.asarray(options.priors).tolist(),
    }
    for cache, strokes in images:
        settings |= cache.settings
        if len(images) > 1 or prod(cache.source.shape) > WHOLE_SCAN_PIXELS:
            channels = widen_bounds(channels, cache.source, strokes)
    kinds = _choose_features(first, block, options, progress)
    draft = Model(
        tuple(TissueClass.numbered(class_id) for class_id in ids),
        UNFITTED,
        (),
        channels.of_scan(first.source.scan),
        kinds[0],
        PRIORS[options.spatial](
            options.smoothing, noise.smoothing_sigma(block.ratios), noise.grain
        ),
        settings,
    )
    if len(kinds) > 1:
        model, examples = _train_ensemble(draft, kinds, images, options)
    else:
        model, examples = _train_bayes(draft, images, options)
    counts = np.array(
        [sum((strokes.ids == class_id).sum() for _, strokes in images) for class_id in ids]
    )
    return _with_class_priors(model, counts / counts.sum(), options.priors), examples


def _choose_exposure(
    images: PaintedImages, options: Options
) -> tuple[ReferenceExposure | None, Decision]:
    """Return the exposure to which the model maps images, if it is relative, and the decision."""
    if options.relative == "auto" and _is_by_values(options):
        return None, Decision(False, "The classes are their values.", "relative")
    channels, block = _pooled_channels(images, options.channels)
    names = _suiting(images[0][0], block) if options.features == "auto" else [options.features]
    return choose_reference(images, channels.used, options.relative, "speckle" in names)


def _described(
    model: Model,
    images: PaintedImages,
    options: Options,
    reference: ReferenceExposure | None,
    relative: Decision,
) -> Model:
    """Return the model with its `reference` exposure, its decisions and its own misfit."""
    first, channels = images[0][0], channel_decision(model.channels, options.channels)
    decisions = {**first.survey.decisions, "channels": channels}
    decisions.pop("exposure", None)  # It is the first image's, and not the model's.
    decisions |= {"relative": relative} | describe_choices(model, first.noise, options)
    if model.experts:
        decisions["features"] = describe_weights(model, options.features)
    x = unbounded_features(model, pool_samples([cache.survey.sample for cache, _ in images]))
    return with_baseline_misfit(replace(model, decisions=decisions, exposure=reference), x)


def _pooled_channels(images: PaintedImages, wanted: Sequence[int] | None) -> tuple[Channels, Block]:
    """Return the channels to use, and all the images' samples in those channels."""
    if len(images) == 1:
        return images[0][0].channels, images[0][0].channel_sample
    return choose_channels(pool_samples([cache.survey.sample for cache, _ in images]), 2, wanted)


def _is_by_values(options: Options) -> bool:
    """Return whether the options ask for the Bayes classifier of channel values."""
    if options.features != "auto":
        return options.features == "values"
    univariate = not FAMILIES.get(options.family, Gaussian).multivariate
    return univariate or not options.smoothing or options.spatial == "contextual"


def _choose_features(
    cache: FeatureCache, block: Block, options: Options, progress: Progress
) -> list[Features]:
    """Return the feature extractors to train on, sized to the image's sample `block`.

    One extractor means a Bayes classifier. Several mean an ensemble, and the first is `Values`.
    """
    noise, univariate = cache.noise, not FAMILIES.get(options.family, Gaussian).multivariate

    memory = cache.memory if block is cache.channel_sample else LRUCache()

    def sized(name: str) -> Features:
        features = memory.get_or_compute(name, partial(FEATURES[name].sized_to, block, noise))
        return features.spanning(cache.source.shape).with_weights(options.weights, progress)

    if options.features != "auto":
        if (requested := sized(options.features)).count(len(block.values)) == len(block.values):
            return [requested]
        if univariate:
            raise ValueError(
                f"family={options.family!r} is for one value a pixel, and so contradicts "
                f"features={options.features!r}. Leave one of them out."
            )
        names = ["values", options.features, *requested.weighed_with]
    elif options.smoothing and options.spatial == "contextual":
        names = ["neighbourhood"]
    elif _is_by_values(options):
        names = ["values"]
    else:
        names = ["values", *_suiting(cache, block)]
    return [sized(name) for name in dict.fromkeys(names)]


def _suiting(cache: FeatureCache, block: Block) -> list[str]:
    """Return the names of the kinds of features that suit the sample `block`."""
    memory = cache.memory if block is cache.channel_sample else LRUCache()
    suiting = (name for name, kind in FEATURES.items() if kind.suits(block, cache.noise))
    return memory.get_or_compute("suiting", partial(list, suiting))


def painted_examples(model: Model, images: PaintedImages, most: int = MAX_EXAMPLES) -> Examples:
    """Return the model's features at up to `most` evenly chosen valid pixels of each class."""
    values, labels = [], []
    for cache, strokes in images:
        if strokes.classes:
            sampled = strokes.sampled(most)
            x = cache.features_at(model, sampled.points)
            values.append(x[:-1, x[-1] > 0].astype(float))
            labels.append(sampled.ids[x[-1] > 0])
    x, ids = np.hstack(values), np.hstack(labels)
    return {
        class_id: strided_subsample(x[:, ids == class_id], most)
        for class_id in np.unique(ids).tolist()
    }


def _train_ensemble(
    draft: Model, kinds: list[Features], images: PaintedImages, options: Options
) -> tuple[Model, Examples]:
    """Fit an expert for every feature set of `kinds`, and weight them.

    The expert on channel values is always fitted, because the others are checked against it. It
    gets no weight if the requested kind does not list "values" in `weighed_with`.
    """
    omit_values = options.features != "auto" and "values" not in kinds[1].weighed_with
    experts = tuple(
        Expert(feature_set.name, kind, UNFITTED, (), weight=float(number > 0 or not omit_values))
        for number, kind in enumerate(kinds)
        for feature_set in kind.sets(len(draft.channels.used))
    )
    draft = replace(draft, experts=experts, prior=EnsemblePotts(**vars(draft.prior)))
    samples = TrainingSamples.collect(draft, images)
    x = samples.features[kinds[0]][:, : len(samples.classes)].astype(float)
    examples = {tissue.id: x[:, samples.classes == k] for k, tissue in enumerate(draft.classes)}
    return fit_ensemble(draft, samples, FAMILIES.get(options.family, StudentT)), examples


def _train_bayes(draft: Model, images: PaintedImages, options: Options) -> tuple[Model, Examples]:
    """Fit one component per class to the painted pixels: the Bayes classifier."""
    channels, prior = draft.channels, draft.prior
    family = FAMILIES.get(options.family, Gaussian if prior.strength == 0 else StudentT)
    offset = np.zeros_like(channels.offset) if family.positive else channels.offset
    unbounded = replace(channels.unbounded(), offset=offset)
    examples = painted_examples(replace(draft, channels=unbounded), images, MAX_BAYES_SAMPLES)
    for class_id, x in examples.items():
        # A few pixels beyond the bounds are outliers. If there are many, they are the class.
        in_bounds = ((x.T + offset >= channels.low) & (x.T + offset <= channels.high)).all(axis=1)
        examples[class_id] = x[:, in_bounds] if in_bounds.mean() > 0.75 else x
    x = np.hstack(list(examples.values()))
    sizes = [x.shape[1] for x in examples.values()]
    # A class with very few pixels cannot have a covariance of its own.
    covariance = "tied" if family.multivariate and min(sizes) < 2 * len(x) + 6 else "full"
    # If the degrees of freedom were fitted, the class with the heaviest tails would take every
    # value that no stroke covers.
    dof = class_mixtures.TUNING.dof if family is StudentT else None
    mixture = Mixture(len(sizes), family=family.name, covariance=covariance, dof=dof)
    density = mixture.fit_labelled(x.T, np.repeat(np.arange(len(sizes)), sizes)).density_
    low, high = x.min(axis=1) + offset, x.max(axis=1) + offset
    channels = replace(
        unbounded, low=np.minimum(channels.low, low), high=np.maximum(channels.high, high)
    )
    owners = tuple(range(len(sizes)))
    return replace(draft, density=density, owners=owners, channels=channels), examples


def _with_class_priors(model: Model, counted: np.ndarray, priors: str | Sequence[float]) -> Model:
    """Set the mixture's weights to the painted fractions `counted` (K,), and its class priors.

    `priors` is "equal", "counted" or one number for each class.
    """
    owners = list(model.owners)
    within_class = model.density.weights / model.weights[owners]
    weights, chosen = counted[owners], class_priors(priors, counted)[owners]
    priors = chosen * (within_class if model.density.priors is None else model.density.priors)
    density = replace(model.density, weights=within_class * weights, priors=priors / priors.sum())
    return replace(model, density=density)

"""A model whose classes are the painted ones."""

from collections.abc import Sequence
from dataclasses import replace
from math import prod

import numpy as np

from ...data.spread import GOLDEN, evenly
from ...data.strokes import Strokes, check_count
from ...data.tissue_class import TissueClass
from ...engine.sampling import WHOLE, pooled
from ...features import FEATURES
from ...mixture.density import Density
from ...mixture.estimator import Mixture, class_priors
from ...mixture.families import FAMILIES, Gaussian, StudentT
from ...model.api import UNFITTED, Model
from ...model.channels import Channels
from ...model.misfit import calibrated, unbounded_features
from ...prepare.channel_choice import channel_decision, choose_channels
from ...priors import PRIORS
from ...priors.box import BoxPotts
from ..options import Options
from ..reasons import explained
from .canvas import Canvas, widened_to_strokes
from .class_mixtures import DOF, SAMPLES, fit_class, joined
from .flatness import flat_and_apart

FLOOR = 0.003
"""Added to each component's variance, as a share of that of all the strokes."""
TIE = 0.5
RELIT, RELIT_SPREAD = 0.02, 3
"""The weight of a class's last component, which stands for it in another light, and its variance
in brightness over that of all the strokes. Through it texture decides where brightness is new."""
BAYES_SAMPLES = 2**16
"""A class of one component is fitted to up to this many pixels."""
AROUND, AROUND_REACH = 2000, 256
"""How many pixels, and within how many of a stroke, show how much the image varies."""

Painting = Sequence[tuple[Canvas, Strokes]]
Examples = dict[int, np.ndarray]
"""For each painted ID, some of its pixels as the mixture sees them, (D, N)."""


def usable(painting: Painting, classes: int | None) -> Painting:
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


def learn(painting: Painting, options: Options) -> tuple[Model, Examples]:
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
    draft = Model(
        tuple(TissueClass.numbered(one) for one in ids),
        UNFITTED,
        (),
        channels.of_scan(first.source.scan),
        FEATURES[_chosen_features(painting, channels, options)].sized_to(block, noise),
        PRIORS[options.spatial](options.smoothing, noise.width(block.ratios), noise.grain),
        settings,
    )
    if draft.added_features:
        draft = replace(draft, prior=BoxPotts(options.smoothing))
        model, examples, x = _by_features(draft, painting, block.deviation, options)
    else:
        model, examples = _by_values(draft, painting, options)
        x = unbounded_features(model, pooled([one.survey.sample for one, _ in painting]))
    decisions = {**first.survey.decisions, "channels": channel_decision(channels, options.channels)}
    model = replace(model, decisions=decisions | explained(model, noise, options))
    counts = np.array([sum((strokes.ids == one).sum() for _, strokes in painting) for one in ids])
    return calibrated(_weighted(model, counts / counts.sum(), options.priors), x), examples


def _chosen_features(painting: Painting, channels: Channels, options: Options) -> str:
    if options.features != "auto":
        return options.features
    if options.smoothing == 0 or options.spatial == "contextual":
        return "neighbourhood" if options.smoothing else "values"
    if options.family != "auto":
        return "texture" if FAMILIES[options.family].multivariate else "values"
    painted = [(canvas.source, strokes) for canvas, strokes in painting]
    return "values" if flat_and_apart(painted, channels.used) else "texture"


def examples_of(model: Model, painting: Painting, most: int = SAMPLES) -> Examples:
    """The painted pixels, evenly thinned to at `most` this many a class."""
    return _gathered(model, painting, most, 0)[0]


def _by_features(
    draft: Model, painting: Painting, unit: float, options: Options
) -> tuple[Model, Examples, np.ndarray]:
    """The model, its examples, and the features of unpainted pixels around them."""
    examples, around = _gathered(draft, painting, SAMPLES, AROUND)
    samples = list(examples.values())
    variance = np.mean([x.var(axis=1) for x in samples], axis=0)
    variance += np.var([x.mean(axis=1) for x in samples], axis=0)
    units, channels = np.ones(len(variance)), len(draft.channels.used)
    units[:channels] = unit
    # One imagined pixel that varies as the image does lets a one-pixel stroke work.
    imagined = np.hstack([around, *samples]).var(axis=1) / min(x.shape[1] for x in samples)
    floor = FLOOR * variance + imagined + 1e-6 * units**2
    family = FAMILIES.get(options.family, StudentT)
    if not family.multivariate:
        raise ValueError(
            f"family={options.family!r} is for one value a pixel, and so contradicts "
            f"features={options.features!r}. Leave one of them out."
        )
    classes = [fit_class(x, family, floor, TIE, method=options.method) for x in samples]
    if family is StudentT:  # Among Gaussians, one wide component would take every border.
        floor[:channels] += RELIT_SPREAD * variance[:channels]
        classes = [_relit(seen, x, floor) for seen, x in zip(classes, samples, strict=True)]
    density, owners = joined(classes)
    return replace(draft, density=density, owners=owners), examples, around


def _relit(seen: Density, x: np.ndarray, floor: np.ndarray) -> Density:
    unseen = fit_class(x, StudentT, floor, components=1)
    components = type(seen.components).join([seen.components, unseen.components])
    return Density(components, np.r_[(1 - RELIT) * seen.weights, RELIT])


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
    density = replace(model.density, weights=within * weights, priors=within * chosen)
    return replace(model, density=density)


def _gathered(
    model: Model, painting: Painting, most: int, around: int
) -> tuple[Examples, np.ndarray]:
    """`examples_of`, and the features of about this many pixels `around` them."""
    values, labels = [], []
    for canvas, strokes in painting:
        if not strokes.classes:
            continue
        some = strokes.sampled(most)
        points = some.points
        points = np.hstack([points, _scattered(points, around, strokes.shape)])
        x = canvas.features_at(model, points)
        values.append(x[:-1, x[-1] > 0].astype(float))
        labels.append(np.r_[some.ids, np.zeros(around, int)][x[-1] > 0])
    x, ids = np.hstack(values), np.hstack(labels)
    examples = {one: evenly(x[:, ids == one], most) for one in np.unique(ids[ids > 0]).tolist()}
    return examples, x[:, ids == 0]


def _scattered(points: np.ndarray, count: int, shape: tuple[int, ...]) -> np.ndarray:
    """Points in the same planes as these, and not far from them."""
    steps = np.arange(count)
    moved = points[:, steps * points.shape[1] // max(count, 1)]
    for axis, turn in ((2, GOLDEN), (3, 2**0.5)):
        low = np.maximum(moved[axis] - AROUND_REACH, 0)
        high = np.minimum(moved[axis] + AROUND_REACH, shape[axis])
        moved[axis] = low + (steps * turn % 1 * (high - low)).astype(int)
    return moved

"""A model whose classes are the painted ones."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ...data.block import Block
from ...data.tissue_class import TissueClass
from ...engine.sampling import GOLDEN, pooled
from ...mixture.density import Density
from ...mixture.estimator import Mixture, class_priors
from ...mixture.families import FAMILIES, Gaussian, StudentT
from ...model.api import Intake, Model
from ...model.misfit import calibrated, unbounded_features
from ...prepare.channels import choose_intake
from ...prepare.noise import measure_noise
from ...priors.potts import SpatialPrior
from ..options import Options
from .canvas import Canvas, admitted, with_texture
from .class_mixtures import DOF, SAMPLES, evenly, fit_class, joined
from .flatness import flat_and_apart
from .strokes import Strokes, check_count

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


def usable(painting: Painting, classes: int | str | None) -> Painting:
    """The strokes on pixels that are not left out. Their `classes`, if counted, must agree."""
    ids = sorted({one for _, strokes in painting for one in strokes.classes})
    check_count(ids, 2)
    if classes not in (None, "auto", len(ids)):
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
    if len(painting) > 1:
        return painting
    return [(canvas.admitting(strokes), strokes) for canvas, strokes in painting]


def learn(painting: Painting, options: Options) -> tuple[Model, Examples]:
    """One model for all these strokes, which must be `usable`."""
    ids = sorted({one for _, strokes in painting for one in strokes.classes})
    if options.method not in ("em", "viterbi"):
        raise ValueError(
            f"method={options.method!r} finds classes by itself, so it contradicts the strokes. "
            "Leave it out."
        )
    canvas = painting[0][0]
    intake, sample = canvas.taken if len(painting) == 1 else _taken_together(painting)
    family = FAMILIES.get(options.family)
    plain = options.smoothing == 0 or options.spatial != "potts"
    prior = SpatialPrior(options.spatial, options.smoothing)
    classes = tuple(TissueClass.numbered(one) for one in ids)
    settings = replace(options, classes=len(ids), counting=False).settings
    settings["priors"] = np.asarray(options.priors).tolist()
    for one, _ in painting:
        settings |= one.settings
    draft = Model(classes, _UNFITTED, (), intake, prior, settings)
    if family is not None:
        plain = plain or not family.multivariate
    elif not plain:
        plain = flat_and_apart([(one.source, strokes) for one, strokes in painting], intake.used)
    if plain:
        model, examples = _by_values(draft, painting, sample, options)
        x = unbounded_features(model, pooled([one.survey.sample for one, _ in painting]))
    else:
        intake = canvas.textured if len(painting) == 1 else with_texture(intake, sample)
        model, examples, x = _by_texture(replace(draft, intake=intake), painting, options)
    counts = np.array([sum((strokes.ids == one).sum() for _, strokes in painting) for one in ids])
    return calibrated(_weighted(model, counts / counts.sum(), options.priors), x), examples


def examples_of(model: Model, painting: Painting, most: int = SAMPLES) -> Examples:
    """The painted pixels, evenly thinned to at `most` this many a class."""
    return _gathered(model, painting, most, 0)[0]


_UNFITTED = Density(Gaussian(np.zeros((0, 1)), np.zeros((0, 1, 1))), np.zeros(0))


def _taken_together(painting: Painting) -> tuple[Intake, Block]:
    intake, sample = choose_intake(pooled([canvas.survey.sample for canvas, _ in painting]), 2)
    for canvas, strokes in painting:
        intake = admitted(intake, canvas.source, strokes)
    return intake, sample


def _by_texture(
    draft: Model, painting: Painting, options: Options
) -> tuple[Model, Examples, np.ndarray]:
    """The model, its examples, and the features of unpainted pixels around them."""
    examples, around = _gathered(draft, painting, SAMPLES, AROUND)
    samples = list(examples.values())
    variance = np.mean([x.var(axis=1) for x in samples], axis=0)
    variance += np.var([x.mean(axis=1) for x in samples], axis=0)
    units, channels = np.ones(len(variance)), len(draft.intake.used)
    units[:channels] = draft.intake.texture
    # One imagined pixel that varies as the image does lets a one-pixel stroke work.
    imagined = np.hstack([around, *samples]).var(axis=1) / min(x.shape[1] for x in samples)
    floor = FLOOR * variance + imagined + 1e-6 * units**2
    family = FAMILIES.get(options.family, StudentT)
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


def _by_values(
    draft: Model, painting: Painting, sample: Block, options: Options
) -> tuple[Model, Examples]:
    """One component a class, on the pixels' own values: the Bayes classifier."""
    intake, prior = draft.intake, draft.prior
    family = FAMILIES.get(options.family, Gaussian if prior.strength == 0 else StudentT)
    offset = intake.offset * (not family.positive)
    unbounded = np.full(len(offset), np.finfo(np.float32).max, float)
    wide = replace(intake, offset=offset, low=-unbounded, high=unbounded)
    examples = examples_of(replace(draft, intake=wide), painting, BAYES_SAMPLES)
    for one, x in examples.items():
        # A few pixels beyond the bounds are faults. Many are what the class is.
        sound = ((x.T + offset >= intake.low) & (x.T + offset <= intake.high)).all(axis=1)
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
    intake = replace(wide, low=np.minimum(intake.low, low), high=np.maximum(intake.high, high))
    if prior.strength:
        noise = measure_noise(sample)
        prior = replace(prior, width=noise.width(sample.ratios), grain=noise.grain)
    owners = tuple(range(len(sizes)))
    return replace(draft, density=density, owners=owners, intake=intake, prior=prior), examples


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

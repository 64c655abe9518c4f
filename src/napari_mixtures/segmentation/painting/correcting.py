"""A given model, taught by the strokes that contradict it."""

from dataclasses import replace
from functools import partial

import numpy as np

from ...data.block import Block
from ...data.spread import thinned
from ...data.strokes import Strokes, check_count
from ...data.tissue_class import TissueClass
from ...engine.memory import Memory
from ...engine.tiles import Region
from ...mixture.density import Density, normalise
from ...mixture.em import Problem
from ...mixture.families import Constraints
from ...mixture.samples import Clipping, Samples
from ...model import posteriors
from ...model.api import Model
from .class_mixtures import fit_class
from .feature_cache import FeatureCache
from .reteaching import retaught

DISTINCT = 0.4
"""The log-likelihood a pixel that strokes must gain over the class that they lie on. With less
they look just like it, and say nothing about the rest of the image."""
FEWEST = 0.1
"""A class that has less than this share of a stroke's pixels was only brushed against."""
NARROWEST = 0.02
"""A new component's least variance, as a share of that of the class that it splits from."""
TRACE = 1e-4
"""The share of its model's weight that a class has if it is known only where it is painted."""
SPLIT_SAMPLES, SPLIT_ROUNDS = 4096, 8


def corrected(
    model: Model, canvas: FeatureCache, strokes: Strokes, learning: bool
) -> tuple[Model, list[np.ndarray]]:
    """The model with a class for each painted ID, and the indices of the classes beneath each.

    If it is `learning`, each stroke that looks unlike the class that it lies on takes from that
    class all that looks like the stroke.
    """
    check_count(sorted({*model.ids.tolist(), *strokes.classes}), 1)
    given = model = replace(model, settings={**model.settings, **canvas.settings})
    some = strokes.sampled()
    halo = posteriors.halo(given, canvas.source.ratios)
    seen = canvas.source.at(some.points, partial(_seen, canvas.memory, given), halo)
    x, found = seen[:-1].astype(float), seen[-1].astype(int)
    beneath = [np.unique(found[some.ids == one]) for one in strokes.classes]
    if learning and model.experts:
        return retaught(model, canvas, strokes), beneath
    sample = thinned(posteriors.compute_features(given, canvas.survey.sample).pixels, SPLIT_SAMPLES)
    for one in strokes.classes:
        counts = np.bincount(found[some.ids == one])
        for under in np.flatnonzero(counts >= FEWEST * counts.sum()).tolist():
            if learning and given.classes[under].id != one:
                wrong = x[:, (some.ids == one) & (found == under)]
                model = _split(model, under, one, wrong, sample)
        if one not in model.ids.tolist():
            model = _with_twin(model, one, int(counts.argmax()))
    return model, beneath


def _seen(memory: Memory, model: Model, block: Block, region: Region) -> list[np.ndarray]:
    """What the mixture describes, and then the index of the class that the model gives."""
    evidence = posteriors.evidence(model, block, memory=memory)
    found = posteriors.effective_prior(model.prior)(evidence, slice(None)).argmax(axis=0)
    return [*evidence.features().values, found.astype(np.float32)]


def _split(model: Model, under: int, one: int, x: np.ndarray, sample: np.ndarray) -> Model:
    """Give class ID `one` a component for `x`, and fit the class at index `under` to the rest."""
    own, density = model.mixture.membership[under], model.density
    old = density.take(np.flatnonzero(own))
    old = Density(old.components, old.weights / old.weights.sum())
    family = type(old.components)
    variance = old.weights @ np.diagonal(old.components.covariances, axis1=1, axis2=2)
    new = fit_class(x, family, variance * (NARROWEST + 1 / x.shape[1]), components=1)
    before = normalise(old.log_densities(x) + old.log_priors[:, None])[1]
    chance = len(x) * (len(x) + 3) / 2 / x.shape[1]  # what fitting these very pixels gains
    if np.mean(new.log_densities(x)[0] - before) < DISTINCT + chance:
        return model

    sample = np.hstack([sample.astype(float), x])
    weights = own @ density.posteriors(sample) + 1e-6
    if family.positive:
        sample = np.maximum(sample, 1e-3 * np.sqrt(variance))
    samples = Samples(np.ascontiguousarray(sample), weights, np.zeros(len(x)))
    problem = Problem(samples, family, Constraints(NARROWEST * variance), Clipping())
    both = Density(family.join([old.components, new.components]), np.r_[old.weights, 1] / 2)
    rest = np.arange(own.sum())
    for _ in range(SPLIT_ROUNDS):
        both = problem.maximise(problem.expect(both)[0] + 1e-9, both)
        both = replace(both, components=family.join([both.components.take(rest), new.components]))

    kept = np.r_[np.flatnonzero(~own), np.flatnonzero(own)]
    others = density.components.take(np.flatnonzero(~own))
    shares = {
        name: np.r_[values[~own], values[own].sum() * both.weights]
        for name in ("weights", "priors")
        if (values := getattr(density, name)) is not None
    }
    density = replace(density, components=family.join([others, both.components]), **shares)
    return _owned(
        replace(model, density=density, positions=(), owners=tuple(np.take(model.owners, kept))),
        one,
    )


def _with_twin(model: Model, one: int, twin: int) -> Model:
    """With a rare class of ID `one`, which looks just like that at the index `twin`."""
    density, own = model.density, np.flatnonzero(model.mixture.membership[twin])
    added = density.take(own)
    shares = {
        name: np.r_[(1 - TRACE) * values, TRACE * added.weights / added.weights.sum()]
        for name in ("weights", "priors")
        if (values := getattr(density, name)) is not None
    }
    components = type(density.components).join([density.components, added.components])
    density = replace(density, components=components, **shares)
    experts = tuple(expert.with_duplicate_class(twin) for expert in model.experts)
    own_shares = (*model.own_shares, 0.0) if experts else ()
    return _owned(replace(model, density=density, experts=experts, own_shares=own_shares), one)


def _owned(model: Model, one: int) -> Model:
    """With the components that have no class yet given to the class with this ID, new or not."""
    if one not in model.ids.tolist():
        model = replace(model, classes=(*model.classes, TissueClass.numbered(one)))
    unowned = len(model.density.weights) - len(model.owners)
    return replace(
        model, positions=(), owners=(*map(int, model.owners), *model.indices([one]) * unowned)
    )

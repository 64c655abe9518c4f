"""A painted model, fitted again to more strokes when its first ones are gone.

Each expert's density stands for the strokes that made it: samples are drawn from it and join the
new ones. This is rehearsal (Robins 1995), and keeps the model right on its first image.
"""

from collections.abc import Sequence
from dataclasses import replace
from math import ceil

import numpy as np

from ...data.strokes import Strokes
from ...data.tissue_class import TissueClass
from ...mixture.density import Density
from ...mixture.discriminant import Discriminant
from ...model.api import Model
from ...model.experts import Expert
from ...model.misfit import shares_and_dice_loss
from .expert_fits import Sums
from .feature_cache import FeatureCache
from .lessons import Lessons
from .weighing import with_sets

REHEARSED = 2400
"""So many samples of each class stand for the first strokes."""
ACCEPTED = 0.5
"""An unpainted pixel that keeps its class counts this much, beside a painted one."""


def retaught(model: Model, canvas: FeatureCache, strokes: Strokes) -> Model:
    """A model that has experts, taught by these strokes too. A new ID becomes a new class."""
    added = [TissueClass.numbered(one) for one in strokes.classes if one not in model.ids]
    draft = replace(model, classes=(*model.classes, *added))
    lessons = Lessons.of(draft, [(canvas, strokes)])
    none = np.zeros(0, int)
    hasty = _refitted(model, lessons, none, none)
    experts = _refitted(model, lessons, *_accepted(model.experts, hasty, lessons))
    values = experts[0]
    assert isinstance(values.density, Density)
    shares = {}
    for name, old in (("weights", model.weights), ("priors", np.exp(model.mixture.log_priors))):
        each = np.r_[old, [old.min()] * len(added)][list(values.owners)] * values.density.weights
        shares[name] = each / each.sum()
    density = replace(values.density, **shares)
    seen, doubt = shares_and_dice_loss(lessons.odds_around(experts))
    own = (np.r_[model.own_shares, seen[len(model.classes) :]] + seen) / 2
    taught = replace(draft, density=density, owners=values.owners, experts=tuple(experts))
    return replace(taught, own_shares=tuple(own.tolist()), own_doubt=max(doubt, model.own_doubt))


def _refitted(
    model: Model, lessons: Lessons, accepted: np.ndarray, their_classes: np.ndarray
) -> list[Expert]:
    """For the rehearsed samples, the painted pixels, and the others at the `accepted` indices."""
    order = np.r_[accepted, : lessons.values.shape[2]]
    classes = np.r_[np.arange(len(model.classes)).repeat(REHEARSED), their_classes, lessons.classes]
    strokes, experts = np.maximum(lessons.strokes, 1), []
    for expert, kind in with_sets(model):
        x = np.hstack([_rehearsed(expert), lessons.features[expert.features][: kind.planes, order]])
        counts = np.bincount(expert.owners, minlength=len(strokes)) + strokes
        sums = Sums.of(kind, x, classes, 0 * classes, counts.tolist())
        experts.append(sums.fitted(expert, type(model.density.components)))
    return experts


def _accepted(
    old: Sequence[Expert], new: Sequence[Expert], lessons: Lessons
) -> tuple[np.ndarray, np.ndarray]:
    """Unpainted pixels that stand in for the classes that were painted less, and their classes.

    Otherwise strokes of one class would teach that whatever is new about this image is that class.
    Of the pixels that the `old` experts give a class, they are those that the `new` doubt least.
    """
    before, after = (lessons.odds_around(experts) for experts in (old, new))
    counts, found = np.bincount(lessons.classes, minlength=len(after)), before.argmax(axis=0)
    chosen = []
    for k in range(len(before)):
        own = np.flatnonzero(found == k)
        lead = after[k, own] - np.delete(after[:, own], k, axis=0).max(axis=0)
        surest = own[np.argsort(-lead, kind="stable")][: ceil(len(own) / 3)]
        wanted = int(ACCEPTED * (counts.max() - counts[k]))
        chosen.append(np.resize(surest, wanted) if len(own) else own)
    picked = np.concatenate(chosen)
    return len(lessons.classes) + picked, found[picked]


def _rehearsed(expert: Expert) -> np.ndarray:
    """(D, K x `REHEARSED`): the same samples every time, class after class."""
    density, means, owners = expert.density, expert.means, np.array(expert.owners)
    rng, drawn = np.random.default_rng(0), []
    for k in range(owners.max() + 1):
        own = np.flatnonzero(owners == k)
        ends = np.cumsum(density.weights[own]) / density.weights[own].sum()
        members = own[np.searchsorted(ends, (np.arange(REHEARSED // 2) + 0.5) / (REHEARSED // 2))]
        steps = rng.standard_normal((len(members), means.shape[1]))
        if isinstance(density, Discriminant):
            common = rng.standard_normal((len(members), len(density.factors))) @ density.factors
            steps = steps * np.sqrt(density.variances) + common
        else:
            roots = np.linalg.cholesky(density.components.covariances)
            steps = np.einsum("nde,ne->nd", roots[members], steps)
        drawn += [means[members] + steps, means[members] - steps]  # which keeps the means exact
    return np.vstack(drawn).T

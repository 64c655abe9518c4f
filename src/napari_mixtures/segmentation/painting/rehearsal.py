"""Refitting a painted ensemble to new strokes, when its original strokes are not available.

Samples drawn from each expert's density stand in for the original strokes, so the model does not
forget its first images. This is pseudo-rehearsal [1]_. Array shapes use K for classes and D for
features.

References
----------
.. [1] Robins (1995). Catastrophic forgetting, rehearsal and pseudorehearsal.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import ceil

import numpy as np

from ...data.strokes import Strokes
from ...data.tissue_class import TissueClass
from ...mixture.density import Density
from ...mixture.discriminant import Discriminant
from ...model.api import Model
from ...model.experts import Expert
from ...model.misfit import shares_and_dice_loss
from .ensemble import experts_with_feature_sets
from .feature_cache import FeatureCache
from .folds import stroke_count
from .sufficient_statistics import SufficientStatistics
from .training_samples import TrainingSamples
from .trust_region import CHANGE_PER_STROKE, STRENGTHS, dice_distance


@dataclass(frozen=True)
class RehearsalTuning:
    """Values chosen empirically."""

    samples_per_class: int = 2400
    """The number of samples drawn from each class of the old model. It must be even."""
    pseudo_label_share: float = 0.5
    """The fraction of a class's shortfall in painted pixels that pseudo-labels make up."""


TUNING = RehearsalTuning()


def refit_with_rehearsal(model: Model, cache: FeatureCache, strokes: Strokes) -> Model:
    """Return the model with its experts refitted to `strokes` too. A new ID adds a class.

    Strokes of one known class move the border from one side only, so they are given less weight
    until the change is within the trust region. If it never is, the model is returned unchanged.
    """
    added = [
        TissueClass.numbered(class_id) for class_id in strokes.classes if class_id not in model.ids
    ]
    draft = replace(model, classes=(*model.classes, *added))
    samples = TrainingSamples.collect(draft, [(cache, strokes)])
    limit = CHANGE_PER_STROKE * stroke_count(strokes.sampled())
    before = samples.unlabelled_log_odds(model.experts).argmax(axis=0)
    for strength in STRENGTHS:
        kept, empty = samples.thinned(strength), np.zeros(0, int)
        provisional = _refit_experts(model, kept, empty, empty)
        experts = _refit_experts(model, kept, *_pseudo_labels(model.experts, provisional, kept))
        after = samples.unlabelled_log_odds(experts).argmax(axis=0)
        if added or len(strokes.classes) > 1 or dice_distance(before, after) <= limit:
            break
    else:
        return model
    values_expert = experts[0]
    assert isinstance(values_expert.density, Density)
    shares = {}
    for name, old in (("weights", model.weights), ("priors", np.exp(model.mixture.log_priors))):
        class_weights = np.r_[old, [old.min()] * len(added)]
        weights = class_weights[list(values_expert.owners)] * values_expert.density.weights
        shares[name] = weights / weights.sum()
    density = replace(values_expert.density, **shares)
    image_shares, dice_loss = shares_and_dice_loss(samples.unlabelled_log_odds(experts))
    mean_shares = (np.r_[model.own_shares, image_shares[len(model.classes) :]] + image_shares) / 2
    refitted = replace(draft, density=density, owners=values_expert.owners, experts=tuple(experts))
    dice_loss = max(dice_loss, model.own_doubt)
    return replace(refitted, own_shares=tuple(mean_shares.tolist()), own_doubt=dice_loss)


def _refit_experts(
    model: Model, samples: TrainingSamples, pseudo_indices: np.ndarray, pseudo_classes: np.ndarray
) -> list[Expert]:
    """Fit each expert to its drawn samples, the painted pixels and the pseudo-labelled pixels.

    Those last are the `samples` at `pseudo_indices`, with the class indices `pseudo_classes`.
    """
    order = np.r_[pseudo_indices, : samples.neighbour_values.shape[2]]
    classes = np.r_[
        np.arange(len(model.classes)).repeat(TUNING.samples_per_class),
        pseudo_classes,
        samples.classes,
    ]
    stroke_counts, experts = np.maximum(samples.stroke_counts, 1), []
    for expert, feature_set in experts_with_feature_sets(model):
        x = np.hstack(
            [_draw_samples(expert), samples.features[expert.features][: feature_set.planes, order]]
        )
        counts = np.bincount(expert.owners, minlength=len(stroke_counts)) + stroke_counts
        (statistics,) = SufficientStatistics.accumulate(
            [feature_set], x, classes, np.zeros_like(classes), counts.tolist()
        )
        experts.append(statistics.fit(expert, type(model.density.components)))
    return experts


def _pseudo_labels(
    old: Sequence[Expert], new: Sequence[Expert], samples: TrainingSamples
) -> tuple[np.ndarray, np.ndarray]:
    """Choose unlabelled samples to balance the classes that the new strokes cover less.

    Without them, strokes of one class would teach that whatever is unusual about this image belongs
    to that class. Of the samples that the `old` experts give a class, the third with the widest
    margin under the `new` experts are chosen. Return their indices and their class indices.
    """
    before, after = (samples.unlabelled_log_odds(experts) for experts in (old, new))
    counts, predicted = np.bincount(samples.classes, minlength=len(after)), before.argmax(axis=0)
    chosen = []
    for k in range(len(before)):
        candidates = np.flatnonzero(predicted == k)
        margin = after[k, candidates] - np.delete(after[:, candidates], k, axis=0).max(axis=0)
        surest = candidates[np.argsort(-margin, kind="stable")][: ceil(len(candidates) / 3)]
        wanted = int(TUNING.pseudo_label_share * (counts.max() - counts[k]))
        chosen.append(np.resize(surest, wanted) if len(candidates) else candidates)
    picked = np.concatenate(chosen)
    return len(samples.classes) + picked, predicted[picked]


def _draw_samples(expert: Expert) -> np.ndarray:
    """Draw (D, K · samples_per_class) from an expert, class by class, with a fixed seed."""
    density, means, owners = expert.density, expert.means, np.array(expert.owners)
    rng, drawn, pairs = np.random.default_rng(0), [], TUNING.samples_per_class // 2
    for k in range(owners.max() + 1):
        components = np.flatnonzero(owners == k)
        cumulative = np.cumsum(density.weights[components]) / density.weights[components].sum()
        members = components[np.searchsorted(cumulative, (np.arange(pairs) + 0.5) / pairs)]
        offsets = rng.standard_normal((len(members), means.shape[1]))
        if isinstance(density, Discriminant):
            common = rng.standard_normal((len(members), len(density.factors))) @ density.factors
            offsets = offsets * np.sqrt(density.variances) + common
        else:
            cholesky = np.linalg.cholesky(density.components.covariances)
            offsets = np.einsum("nde,ne->nd", cholesky[members], offsets)
        drawn += [means[members] + offsets, means[members] - offsets]  # antithetic pairs
    return np.vstack(drawn).T

"""Fitting and weighting the experts of an ensemble, by cross-validation on whole strokes.

An expert's weight falls as a power of its estimated error, which has two parts. One is its
cross-validated error on the strokes. The other is a border error. Strokes seldom lie on borders,
where wide filters go wrong, but a class has the same channel values there as elsewhere. So an
expert is charged for the unlabelled pixels at which it contradicts the expert on channel values,
beyond what the two experts' cross-validated errors explain.

The held-out predictions also set one temperature that calibrates the posteriors [1]_. Array shapes
use E for experts, K for classes, M for painted samples and U for unlabelled samples.

References
----------
.. [1] Guo, Pleiss, Sun and Weinberger (2017). On calibration of modern neural networks.
.. [2] Saerens, Latinne and Decaestecker (2002). Adjusting the outputs of a classifier to new a
   priori probabilities: a simple procedure.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ...data.decision import Decision
from ...features.base import FeatureSet
from ...mixture.density import Density, normalise
from ...mixture.families import Components
from ...model.api import Model
from ...model.experts import Expert
from ...model.misfit import shares_and_dice_loss
from ...model.smooth_background import SmoothBackground
from ...priors.ensemble_potts import MAX_THICKNESS, EnsemblePotts
from . import training_samples
from .sufficient_statistics import SufficientStatistics
from .training_samples import TrainingSamples

INVERSE_TEMPERATURES = np.geomspace(0.05, 2, 17)
"""The factors on the final log-odds among which calibration chooses."""


@dataclass(frozen=True)
class EnsembleTuning:
    """Values chosen empirically, on the painted images of the accuracy benchmark."""

    error_floor: float = 0.05
    """Added to every error rate, because a few strokes cannot resolve smaller ones."""
    error_power: float = 4
    """A weight is proportional to (error + `error_floor`) ** -`error_power`."""
    border_error_factor: float = 1.6
    """The factor on the border error, of which the contradictions are only a lower bound.
    At 0, the Dice overlap on sandstone falls by 0.09."""
    min_weight: float = 0.04
    """Subtracted from every weight, so that the weakest experts need not be evaluated."""
    min_background_weight: float = 0.1
    """A smooth-background model of lower weight changes few labels, and is dropped."""
    misled_weight: float = 0.5
    """That model counts in full once the values' and its own expert's weights sum to this.
    If it always does, models of retinal vessels lose 0.07 of Dice overlap on other images."""
    temper: float = 0.45
    """The factor on the log-odds of an expert on filter outputs, which are correlated."""
    max_median_margin: float = 5.0
    """That factor is lowered until the median painted pixel has at most these log-odds."""
    max_log_odds: float = 4.0
    """The cap on each expert's log-odds."""
    max_values_log_odds: float = 20.0
    """The cap for the expert on channel values when it is alone. It keeps lines 1 pixel wide."""
    frequency_power: float = 0.25
    """Where classes are thin and hard to separate, each prior is multiplied by this power of the
    class's area. Without it, a rare class such as membranes comes out nearly twice too wide."""
    frequency_error: float = 0.2
    """The ensemble's error rate at which that power applies in full."""
    rare_share: float = 0.06
    """A thin class that covers less of the image is rare. Its false positives then outnumber it."""
    rare_power: float = 3.0
    """Its prior is multiplied by this power of its share divided by `rare_share`."""
    max_rare_log_odds: float = 2.5
    """The most that this takes from its log-odds."""
    rare_quantile: float = 0.8
    """Nor does it take more than this quantile of its held-out strokes' margins."""
    label_smoothing: float = 0.02
    """The fraction of the labels that calibration treats as wrong, as strokes avoid hard pixels."""


TUNING = EnsembleTuning()


def fit_ensemble(draft: Model, samples: TrainingSamples, family: type[Components]) -> Model:
    """Fit and weight a model's experts, and adapt its spatial prior to them.

    Parameters
    ----------
    draft : Model
        Its experts are unfitted, and the first is on channel values. One of weight 0 keeps that.
    samples : TrainingSamples
    family : type
        The distribution of the components, for the experts that are not linear.

    Returns
    -------
    Model
    """
    experts, held_out, unlabelled = zip(*_cross_validate_all(draft, samples, family), strict=True)
    one_hot = samples.classes == np.arange(len(draft.classes))[:, None]
    contact_share = float(samples.contact_shares.max())
    errors = _estimate_errors(held_out, unlabelled, one_hot, contact_share)
    weights = np.array([expert.weight for expert in experts])
    weights = weights * (errors + TUNING.error_floor) ** -TUNING.error_power
    weights = np.maximum(weights / weights.sum() - TUNING.min_weight, 0)
    weights = (weights / weights.sum()).round(4)
    values, *others = (
        replace(expert, error=error, weight=weight)
        for expert, error, weight in zip(experts, errors.tolist(), weights.tolist(), strict=True)
    )
    others = [_scale_background(values, expert) for expert in others]
    others_weight = max(1 - values.weight, TUNING.max_log_odds / TUNING.max_values_log_odds)
    values = replace(values, limit=TUNING.max_log_odds / others_weight)

    predicted = _soft_labels(np.tensordot(weights, unlabelled, 1))
    assert isinstance(draft.prior, EnsemblePotts) and isinstance(values.density, Density)
    thickness = _thickness(predicted, contact_share)
    prior = replace(draft.prior, share=values.weight, thickness=thickness)
    confidence = _inverse_temperature(np.tensordot(weights, held_out, 1), one_hot, prior.beta)

    confusion = min(weights @ errors / TUNING.frequency_error, 1)
    power = TUNING.frequency_power * confusion * (1 - prior.thickness / MAX_THICKNESS)
    areas = predicted.sum(axis=1) + 10  # The pseudocount keeps an absent class possible.
    elsewhere = samples.unlabelled_log_odds((values, *others))
    class_priors = areas ** (power * (1 - contact_share))
    for k in np.flatnonzero(samples.thin):
        margins = np.tensordot(weights, held_out, 1)[:, one_hot[k]]
        class_priors[k] *= _rarity(_class_shares(elsewhere)[k], margins[k] - margins[1 - k])
    priors = values.density.weights * class_priors[list(values.owners)]
    shares, dice_loss = shares_and_dice_loss(elsewhere)
    return replace(
        draft,
        own_shares=tuple(shares.round(4).tolist()),
        own_doubt=round(dice_loss, 4),
        density=replace(values.density, priors=priors / priors.sum()),
        owners=values.owners,
        experts=(values, *others),
        prior=replace(prior, confidence=confidence),
    )


def experts_with_feature_sets(model: Model) -> list[tuple[Expert, FeatureSet]]:
    """Return each of a model's experts with the `FeatureSet` that specifies it."""
    pairs = []
    for expert in model.experts:
        feature_sets = expert.features.sets(len(model.channels.used))
        pairs.append((expert, next(spec for spec in feature_sets if spec.name == expert.name)))
    return pairs


def describe_weights(model: Model, requested: str) -> Decision:
    """Return the decision that reports the experts' weights. `requested` is `features=`."""
    ranked = sorted(model.experts, key=lambda expert: -expert.weight)
    ranked = [expert for expert in ranked if expert.weight]
    parts = (f"{expert.name} {expert.weight:.0%} (error {expert.error:.0%})" for expert in ranked)
    evidence = f"By how well each predicts strokes that were left out: {', '.join(parts)}."
    return Decision(ranked[0].name if requested == "auto" else requested, evidence, "features")


def _cross_validate_all(
    draft: Model, samples: TrainingSamples, family: type[Components]
) -> Iterator[tuple[Expert, np.ndarray, np.ndarray]]:
    """Yield `_cross_validate` of each expert. Those with the same features share their sums."""
    for features, x in samples.features.items():
        pairs = [pair for pair in experts_with_feature_sets(draft) if pair[0].features == features]
        experts, feature_sets = zip(*pairs, strict=True)
        all_statistics = SufficientStatistics.accumulate(
            feature_sets, x, samples.classes, samples.folds, samples.stroke_counts
        )
        for expert, statistics in zip(experts, all_statistics, strict=True):
            yield _cross_validate(expert, statistics, samples, family)


def _cross_validate(
    draft: Expert,
    statistics: SufficientStatistics,
    samples: TrainingSamples,
    family: type[Components],
) -> tuple[Expert, np.ndarray, np.ndarray]:
    """Fit one expert, and predict each fold from the others.

    Returns
    -------
    expert : Expert
        Fitted to all folds.
    held_out : ndarray, shape (K, M)
        The log-odds of each painted sample, from the fit without its fold.
    unlabelled : ndarray, shape (K, U)
        The expert's log-odds of the unlabelled samples.
    """
    x, painted = samples.features[draft.features], len(samples.classes)
    feature_set = statistics.feature_set
    # Channel values are scored over 3 x 3 neighbours, since the spatial prior will pool them.
    is_values = feature_set.name == "values"
    inputs = samples.neighbour_values if is_values else x[: feature_set.planes, None]
    held_out = statistics.held_out(inputs[..., :painted], samples.folds, family)
    expert = replace(statistics.fit(draft, family), limit=TUNING.max_log_odds)
    if not is_values:
        ranked = np.partition(held_out[..., ::4], -2, axis=0)
        margin = float(np.median(ranked[-1] - ranked[-2]))
        temper = min(TUNING.temper, TUNING.max_median_margin / (margin + 1e-9))
        expert = replace(expert, temper=round(max(temper, 1e-4), 4))
    if planes := feature_set.intensity_planes:
        expert = replace(expert, haze=SmoothBackground.of(x[:, :painted], samples.classes, planes))
    unlabelled = expert.log_likelihoods(inputs[..., painted:].reshape(len(inputs), -1))
    unlabelled = unlabelled.reshape(*held_out.shape[:2], -1)
    return expert, expert.log_odds(held_out).mean(axis=1), expert.log_odds(unlabelled).mean(axis=1)


def _scale_background(values: Expert, expert: Expert) -> Expert:
    """Weight an expert's smooth-background model by how far intensity decides the labels."""
    if expert.haze is None:
        return expert
    misled = min((values.weight + expert.weight) / TUNING.misled_weight, 1)
    weight = round(expert.haze.weight * misled, 3)
    keep = weight > TUNING.min_background_weight
    return replace(expert, haze=replace(expert.haze, weight=weight) if keep else None)


def _estimate_errors(
    held_out: Sequence[np.ndarray],
    unlabelled: Sequence[np.ndarray],
    one_hot: np.ndarray,
    contact_share: float,
) -> np.ndarray:
    """Return each expert's error rate (E,): cross-validated error plus border error.

    Each expert has log-odds (K, M) in `held_out` and (K, U) in `unlabelled`, and the first is on
    channel values. `one_hot` (K, M) holds the painted classes. Classes count equally.
    The strokes themselves test the borders as far as they touch, which is `contact_share`.
    """
    balanced = one_hot / one_hot.sum(axis=1, keepdims=True)
    recalls = np.array([np.vecdot(_soft_labels(log_odds), balanced) for log_odds in held_out])
    by_value, *by_others = (_soft_labels(log_odds) for log_odds in unlabelled)
    agreement = (np.vecdot(by_others, by_value) + 1) / (np.sum(by_others, axis=-1) + 1)
    # Two experts with recalls r and s should agree on at least r + s - 1 of a class.
    border_errors = np.maximum(recalls[0] + recalls[1:] - 1 - agreement, 0).mean(axis=1)
    border_errors *= 1 - contact_share
    errors = 1 - recalls.mean(axis=1) + TUNING.border_error_factor * np.r_[0, border_errors]
    return errors.clip(0, 1).round(4)


def _class_shares(log_odds: np.ndarray) -> np.ndarray:
    """Estimate each class's share (K,) of samples with `log_odds` (K, U), by EM [2]_.

    Unlike the share of the labels, it is not inflated by a rare class's false positives.
    """
    likelihoods, shares = _soft_labels(log_odds), np.ones(len(log_odds))
    for _ in range(20):
        counts = shares * (likelihoods @ (1 / (shares @ likelihoods))) + 5  # a pseudocount
        shares = counts / counts.sum()
    return shares


def _rarity(share: float, margins: np.ndarray) -> float:
    """Return the factor on a thin class's prior, from its `share` and its held-out `margins`."""
    limit = np.clip(np.quantile(margins, TUNING.rare_quantile), 0, TUNING.max_rare_log_odds)
    return float(np.clip((share / TUNING.rare_share) ** TUNING.rare_power, np.exp(-limit), 1))


def _thickness(probabilities: np.ndarray, contact_share: float) -> float:
    """Estimate the mean chord length of the thinnest class, in pixels.

    `probabilities` (K, U) are for consecutive pairs of pixels a fixed lag apart. The thinner a
    class is, the more often a pair straddles its border. That cannot show a class thinner than the
    lag, but strokes can: of a band n pixels wide, a `contact_share` of 2 / n touches its sides.
    """
    crossings = np.abs(probabilities[:, ::2] - probabilities[:, 1::2]).sum(axis=1)
    pixels_per_crossing = np.min((probabilities.sum(axis=1) + 1) / (crossings + 1))
    thickness = training_samples.TUNING.pair_lag * pixels_per_crossing
    painted_thickness = 2 / max(contact_share, 2 / MAX_THICKNESS)
    return round(float(min(thickness, painted_thickness)), 1)


def _soft_labels(log_odds: np.ndarray) -> np.ndarray:
    """Return softmax(2 · log_odds), (K, N): a continuous stand-in for the final labels."""
    return normalise(2 * log_odds.astype(float))[0]


def _inverse_temperature(log_odds: np.ndarray, one_hot: np.ndarray, beta: float) -> float:
    """Return the factor on the final log-odds that minimises the held-out Brier score.

    `log_odds` and `one_hot` are (K, M). The Potts prior's effect is imitated by assuming that each
    pixel's neighbours agree with it, and add `beta` to its log-odds.
    """
    log_odds, one_hot = log_odds[:, ::3], one_hot[:, ::3]
    energy = log_odds + beta * _soft_labels(log_odds)
    probabilities = normalise(energy[:, None] * INVERSE_TEMPERATURES[:, None])[0]
    truth = one_hot * (1 - TUNING.label_smoothing) + TUNING.label_smoothing / len(one_hot)
    scores = np.square(probabilities - truth[:, None]).sum(axis=(0, 2))
    return round(float(INVERSE_TEMPERATURES[scores.argmin()]), 3)

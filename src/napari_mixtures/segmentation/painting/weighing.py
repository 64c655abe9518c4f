"""Weighing sets of features by how well each predicts strokes that it was not fitted to.

Strokes seldom lie on borders, where wide windows go wrong. But a class has the same values there as
anywhere. So where a set claims pixels whose values contradict it, more often than the errors on the
strokes explain, that counts against it too.
"""

from collections.abc import Sequence
from dataclasses import replace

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
from .expert_fits import Sums
from .folds import FOLDS
from .lessons import LAG, Lessons

ERROR_FLOOR = 0.05
"""Errors below this share cannot be told apart on a few strokes."""
POWER = 4
"""A set with twice the error of another has 2 to this power less weight."""
CONTRADICTED = 1.6
"""Contradicted claims count this many times. They are a lower bound on the errors at borders."""
NEGLIGIBLE = 0.04
"""This much is taken from every weight, so that the least cost no time."""
FAINT = 0.1
"""Haze of less weight changes next to no label, and is not worth its time."""
MISLED = 0.5
"""It counts in full once the sets that it misleads most have this share of the weight."""
TEMPER = 0.45
"""Log-odds count for at most this share, since features overlap."""
USUAL_ODDS = 5.0
"""And for no more than this on the usual painted pixel, however many features there are."""
LIMIT = 4.0
"""The most log-odds that a set gives, so that none overrules all the others."""
VALUES_LIMIT = 20.0
"""That of the values if they have all the weight, which keeps lines of one pixel."""
COMMONNESS = 0.25
"""The power of each class's share of the image that joins its prior, where classes are thin and
confused. Otherwise a rare class, such as membranes, comes out nearly twice as wide as it is."""
CONFUSED = 0.2
"""The error at which they are wholly so."""
CONFIDENCES = np.geomspace(0.05, 2, 17)
"""The factors on the final log-odds that calibration tries."""
DOUBT = 0.02
"""The share of painted pixels that it takes to be wrong, as strokes lie on the easy ones."""


def weighed(draft: Model, lessons: Lessons, family: type[Components]) -> Model:
    """A model whose experts are only named, with them fitted and weighed, and its prior to suit."""
    experts, held_out, around = zip(
        *(_tried(one, kind, lessons, family) for one, kind in with_sets(draft)), strict=True
    )
    members = lessons.classes == np.arange(len(draft.classes))[:, None]
    errors = _errors(held_out, around, members)
    weights = np.array([one.weight for one in experts]) * (errors + ERROR_FLOOR) ** -POWER
    weights = np.maximum(weights / weights.sum() - NEGLIGIBLE, 0)
    weights = (weights / weights.sum()).round(4)
    values, *others = (
        replace(one, error=error, weight=weight)
        for one, error, weight in zip(experts, errors.tolist(), weights.tolist(), strict=True)
    )
    others = [_with_haze_for(values, one) for one in others]
    values = replace(values, limit=LIMIT / max(1 - values.weight, LIMIT / VALUES_LIMIT))

    seen = _chances(np.tensordot(weights, around, 1))
    assert isinstance(draft.prior, EnsemblePotts) and isinstance(values.density, Density)
    prior = replace(draft.prior, share=values.weight, thickness=_thickness(seen))
    confidence = _confidence(np.tensordot(weights, held_out, 1), members, prior.beta)
    power = COMMONNESS * min(weights @ errors / CONFUSED, 1) * (1 - prior.thickness / MAX_THICKNESS)
    priors = values.density.weights * (seen.sum(axis=1) + 10)[list(values.owners)] ** power
    shares, doubt = shares_and_dice_loss(lessons.odds_around((values, *others)))
    return replace(
        draft,
        own_shares=tuple(shares.round(4).tolist()),
        own_doubt=round(doubt, 4),
        density=replace(values.density, priors=priors / priors.sum()),
        owners=values.owners,
        experts=(values, *others),
        prior=replace(prior, confidence=confidence),
    )


def with_sets(model: Model) -> list[tuple[Expert, FeatureSet]]:
    """Each expert with its set of features."""
    sets = [one.features.sets(len(model.channels.used)) for one in model.experts]
    return [
        (one, next(kind for kind in own if kind.name == one.name))
        for one, own in zip(model.experts, sets, strict=True)
    ]


def weights_decision(model: Model, asked: str) -> Decision:
    """Which features count, in words."""
    ranked = sorted(model.experts, key=lambda one: -one.weight)
    parts = (f"{one.name} {one.weight:.0%} (error {one.error:.0%})" for one in ranked if one.weight)
    evidence = f"By how well each predicts strokes that were left out: {', '.join(parts)}."
    return Decision(ranked[0].name if asked == "auto" else asked, evidence, "features")


def _tried(
    draft: Expert, kind: FeatureSet, lessons: Lessons, family: type[Components]
) -> tuple[Expert, np.ndarray, np.ndarray]:
    """An expert, and its log-odds at painted pixels that it has not seen and at those around."""
    x, painted = lessons.features[draft.features], len(lessons.classes)
    sums, plain = (
        Sums.of(kind, x, lessons.classes, lessons.folds, lessons.strokes),
        kind.name == "values",
    )
    seen = lessons.values if plain else x[: kind.planes, None]

    def logs(expert: Expert, which: np.ndarray) -> np.ndarray:
        found = expert.log_likelihoods(seen.take(which, axis=2).reshape(len(seen), -1))
        return found.reshape(len(found), seen.shape[1], -1)

    expert = sums.fitted(draft, family)
    held_out = np.empty((lessons.classes.max() + 1, seen.shape[1], painted), np.float32)
    for fold in range(FOLDS):
        if len(which := np.flatnonzero(lessons.folds == fold)):
            held_out[..., which] = logs(sums.fitted(draft, family, fold), which)
    ranked = np.partition(held_out[..., ::4], -2, axis=0)
    temper = min(TEMPER, USUAL_ODDS / (float(np.median(ranked[-1] - ranked[-2])) + 1e-9))
    expert = replace(expert, temper=1.0 if plain else round(max(temper, 1e-4), 4), limit=LIMIT)
    if kind.intensity_planes:
        expert = replace(
            expert, haze=SmoothBackground.of(x[:, :painted], lessons.classes, kind.intensity_planes)
        )
    around = logs(expert, np.arange(painted, x.shape[1]))
    return expert, expert.log_odds(held_out).mean(axis=1), expert.log_odds(around).mean(axis=1)


def _with_haze_for(values: Expert, expert: Expert) -> Expert:
    """Haze counts as far as the sets that it misleads do: the values, and its own."""
    if expert.haze is None:
        return expert
    weight = round(expert.haze.weight * min((values.weight + expert.weight) / MISLED, 1), 3)
    return replace(expert, haze=replace(expert.haze, weight=weight) if weight > FAINT else None)


def _errors(
    held_out: Sequence[np.ndarray], around: Sequence[np.ndarray], members: np.ndarray
) -> np.ndarray:
    """Each set's, from its log-odds on strokes with these `members` (K, N), and around them."""
    balanced = members / members.sum(axis=1, keepdims=True)
    recalls = np.array([np.vecdot(_chances(odds), balanced) for odds in held_out])
    by_value, *claims = (_chances(odds) for odds in around)
    confirmed = (np.vecdot(claims, by_value) + 1) / (np.sum(claims, axis=-1) + 1)
    unexplained = np.maximum(recalls[0] + recalls[1:] - 1 - confirmed, 0).mean(axis=1)
    errors = 1 - recalls.mean(axis=1) + CONTRADICTED * np.r_[0, unexplained]
    return errors.clip(0, 1).round(4)


def _thickness(chances: np.ndarray) -> float:
    """The thinnest class's mean chord in pixels, from how often a pair (K, 2 N) straddles it."""
    crossings = np.abs(chances[:, ::2] - chances[:, 1::2]).sum(axis=1)
    return round(
        float(min(LAG * np.min((chances.sum(axis=1) + 1) / (crossings + 1)), MAX_THICKNESS)), 1
    )


def _chances(odds: np.ndarray) -> np.ndarray:
    """Nearly the likeliest class, as under the prior, but with no step."""
    return normalise(2 * odds.astype(float))[0]


def _confidence(odds: np.ndarray, members: np.ndarray, beta: float) -> float:
    """The factor on the final log-odds that has the least Brier score on left-out strokes."""
    odds, members = odds[:, ::3], members[:, ::3]
    energy = odds + beta * _chances(odds)
    chances = normalise(energy[:, None] * CONFIDENCES[:, None])[0]
    truth = members * (1 - DOUBT) + DOUBT / len(members)
    scores = np.square(chances - truth[:, None]).sum(axis=(0, 2))
    return round(float(CONFIDENCES[scores.argmin()]), 3)

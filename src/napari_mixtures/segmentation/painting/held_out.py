"""How well a corrected model labels strokes that it has not seen."""

from typing import Any

import numpy as np

from ...data.scan import Scan
from ...model.api import Model
from ...prepare.api import prepare
from ...prepare.stroke_reading import read_strokes
from ..options import resolve_options
from .correction import correct_model, features_and_classes
from .feature_cache import FeatureCache
from .folds import stroke_numbers

ClassErrors = list[tuple[int, int, int]]
"""For each painted class: its ID, and how many of its pixels were labelled wrongly and in all."""


def tally_after_correction(
    scan: Scan, model: Model, scribbles: Any, mask: Any, padding: Any
) -> ClassErrors:
    """Correct a model by half of the strokes and count its errors on the rest, both ways round.

    People paint where a result is wrong, so the uncorrected model would seem worse than it is.
    The arguments are those of `segment`.
    """
    _, options = resolve_options(model, painted=True)
    surveyed = prepare(scan, model, mask=mask, padding=padding, **options.preparation)
    model, strokes = surveyed.model or model, read_strokes(scribbles, surveyed.source)
    cache, strokes = FeatureCache(surveyed, options).with_strokes(strokes)
    if not strokes.classes:
        return []
    strokes = strokes.sampled()
    halves, is_wrong = stroke_numbers(strokes) % 2 == 0, np.zeros(len(strokes.ids), bool)
    for is_held_out in (halves, ~halves):
        if not is_held_out.any():
            continue
        corrected, held_out = model, strokes.only(is_held_out)
        if not is_held_out.all():
            corrected = correct_model(model, cache, strokes.only(~is_held_out), refit=True)[0]
        predicted = features_and_classes(corrected, cache, held_out.points)[1]
        is_wrong[is_held_out] = corrected.ids[predicted] != held_out.ids
    members = {class_id: strokes.ids == class_id for class_id in strokes.classes}
    return [(k, int(is_wrong[where].sum()), int(where.sum())) for k, where in members.items()]


def balanced_error(tally: ClassErrors) -> float:
    """The error rate of one or several joined tallies, with every class counting equally."""
    if not tally:
        return 0.0
    ids, wrong, painted = np.transpose(tally)
    indices = np.unique(ids, return_inverse=True)[1]
    return float(np.mean(np.bincount(indices, wrong) / np.bincount(indices, painted)))

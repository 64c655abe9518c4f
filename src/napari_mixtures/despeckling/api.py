"""`despeckle`: fit a model as `segment` does, measure the speckle, and filter block by block."""

from dataclasses import replace
from typing import Any

from ..data import checks
from ..data.progress import Progress, part
from ..data.scan import Spacing
from ..model.api import Model
from ..prepare import overlay
from ..prepare.survey import Survey
from ..segmentation.api import check_channels, fit_surveyed, survey_image
from ..segmentation.options import checked
from .result import Despeckled
from .speckle import with_measured_speckle

FILTERS = ("guided", "published")
MOST_STRENGTH = 4


def despeckle(
    image: Any,
    model: Model | None = None,
    *,
    strength: float = 1.0,
    filter: str = "guided",
    dynamic_range_db: float | None = None,
    white: float | None = None,
    axes: str | None = None,
    spacing: Spacing | None = None,
    mask: Any = None,
    padding: Any = "auto",
    classes: int | str | None = None,
    family: str | None = None,
    method: str | None = None,
    spatial: str | None = None,
    smoothing: float | str | None = None,
    seed: int = 0,
    progress: Progress | None = None,
) -> Despeckled:
    """Take the speckle out of an image, and keep its edges and local means.

    The image is a linear envelope or log-compressed B-mode. A `model` from an earlier result
    filters other frames in just the same way; one from `fit` has this image's speckle added.

    strength: from 0, which changes nothing, to 4.
    filter: "guided", or "published" for the detail-preserving filter as it was published, which
        has Gamma classes and no spatial prior unless others are asked for.
    dynamic_range_db: the decibels from grey level 0 to `white`, 255 by default. If it is given,
        amplitudes are averaged in place of grey levels, and the result is compressed again.

    The other options are those of `segment`.
    """
    strength = checks.number("strength", strength, 0, MOST_STRENGTH)
    if checks.choice("filter", filter, FILTERS) == "published":
        smoothing = 0 if smoothing is None else smoothing
        family = "gamma" if model is None and family is None and method is None else family
    chosen = {"classes": classes, "family": family, "method": method, "spatial": spatial}
    model, options = checked(model, smoothing, **chosen, seed=seed)
    surveyed = survey_image(image, axes, spacing, mask, padding, options)
    if model is not None:
        check_channels(model, surveyed)
    known = None if model is None else model.speckle
    tint = overlay.grey_tolerance(surveyed.sample) if known is None else known.tint
    surveyed = _without_overlay(surveyed, tint)
    if model is None:
        model = fit_surveyed([surveyed], options, part(progress, 0.1, 0.4))
    model = with_measured_speckle(model, surveyed.sample, tint, dynamic_range_db, white)
    result = Despeckled(surveyed, model, strength, filter).started(part(progress, 0.4, 1))
    part(progress, 0, 1)(1)
    return result


def _without_overlay(surveyed: Survey, tint: float | None) -> Survey:
    if tint is None:
        return surveyed
    sample = overlay.as_grey(surveyed.sample, tint)
    share = surveyed.share * sample.valid.sum() / max(surveyed.sample.valid.sum(), 1)
    source = replace(surveyed.source, tint=tint)
    return replace(surveyed, source=source, sample=sample, share=float(share))

"""`prepare`: the one way from a call's arguments to a checked and surveyed image."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..data.decision import Decision
from ..data.grid import align_as_stored
from ..data.progress import Progress, silent
from ..data.scan import Scan, Spacing, as_scan
from ..model.api import Model
from . import overlay
from .atlas_maps import stack_on_grid
from .drawn.api import without_drawn_pixels
from .illumination.api import with_bias_field, with_exposure, with_gains
from .impulses import detect_impulses, replace_impulses
from .source import Source
from .survey import Survey, survey, with_large_sample


def prepare(
    image: Any,
    model: Model | None = None,
    *,
    axes: str | None = None,
    spacing: Spacing | None = None,
    mask: Any = None,
    padding: Any = "auto",
    illumination: bool | str = False,
    adapt: bool = False,
    atlas: list[Any] | None = None,
    impulses: bool = False,
    grey: bool = False,
    thorough: bool = False,
    classes: int = 2,
    seed: int = 0,
    progress: Progress = silent,
) -> Survey:
    """Check an image and its mask, sample it, and estimate its padding and illumination.

    Parameters
    ----------
    image, model, axes, spacing, mask, padding, illumination, adapt, seed, progress
        As in `segment`.
    atlas : list, optional
        A probability map for each class.
    impulses : bool
        Whether to replace salt-and-pepper noise if it is detected. With a model, that is done only
        if it was done for the model's fit.
    thorough : bool
        Whether to take the larger sample that an unsupervised fit needs.
    grey : bool
        Whether to read grey that is stored as RGB as grey, and leave out colour drawn over it.
        Seams, black tiles and text are then left to the caller.
    classes : int
        Automatic padding is kept in if fewer values than this would remain without it.

    Returns
    -------
    Survey
        Its source gives blocks in which padding is invalid and illumination is corrected. Its
        `model` is the given one, matched to the image's channels and pixel size.
    """
    if adapt and model is None:
        raise ValueError("adapt=True adapts a model to the image: give one from fit or load_model.")
    scan = as_scan(image, axes, spacing)
    stored = image if isinstance(image, Scan) else scan
    source = Source.of(scan, align_as_stored(mask, stored, scan, "mask"))
    rule, reason_skipped = _padding_rule(padding, source.scan.size("c")), ""
    if rule == "auto" and mask is not None:
        rule, reason_skipped = None, "The mask says what to analyse."
    elif rule == "auto" and model is not None and model.settings.get("padding", "auto") is None:
        rule, reason_skipped = None, "The model has a class that was painted on such a surround."
    surveyed = survey(source, rule, classes, seed)
    surveyed = surveyed.decided(padding=_padding_decision(surveyed, rule, reason_skipped))
    if isinstance(padding, str) and not grey:
        surveyed = without_drawn_pixels(surveyed, seams_only=rule is None)
    if model is not None:
        model = model.matched_to(source.scan, surveyed.source.alpha)
    if atlas is not None:
        surveyed = replace(
            surveyed,
            atlas=stack_on_grid(
                [align_as_stored(prior_map, stored, scan, "priors") for prior_map in atlas], scan
            ),
        )
    if impulses and (model is None or "impulses" in model.decisions):
        surveyed = _without_impulses(surveyed)
    if grey:
        surveyed = _without_overlay(surveyed, model)
    surveyed = with_bias_field(replace(surveyed, model=model), illumination, seed)
    if thorough:
        return with_large_sample(surveyed, seed)
    if model and model.exposure:
        surveyed = with_exposure(surveyed, model.exposure, model.channels.used)
    return with_gains(surveyed, model, seed, progress) if adapt and model else surveyed


def _padding_rule(padding: Any, channels: int) -> str | Sequence[float] | None:
    """Check the `padding` argument, and return "auto", a value for each channel, or None."""
    if padding is None or (isinstance(padding, str) and padding == "auto"):
        return padding
    values = np.atleast_1d(padding)
    if values.dtype.kind not in "biuf" or values.shape not in ((1,), (channels,)):
        raise ValueError(f"{padding=} must be 'auto', None, a value, or one for each channel.")
    return np.broadcast_to(values, channels).astype(float).tolist()


def _padding_decision(surveyed: Survey, rule: Any, reason_skipped: str) -> Decision:
    """Record the padding that was found. `reason_skipped` says why "auto" did not look, if so."""
    found = surveyed.source.padding
    if found is None and (reason_skipped or rule == "auto"):
        return Decision(
            None, reason_skipped or "No flat region surrounds the field of view.", "padding"
        )
    if found is None or rule != "auto":
        return Decision.given("padding", found and found.value.tolist())
    values = ", ".join(dict.fromkeys(f"{value:g}" for value in found.value))
    evidence = (
        f"A flat region of value {values} surrounds the field of view, over {found.share:.0%}."
    )
    return Decision(found.value.tolist(), evidence, "padding")


def _without_impulses(surveyed: Survey) -> Survey:
    """If the sample has salt-and-pepper noise, replace that in it and in every later block."""
    ends, share = detect_impulses(surveyed.sample)
    if ends is None:
        return surveyed
    evidence = (
        f"{share:.0%} of the pixels are lone and at an end of the range, so neighbours stand in."
    )
    surveyed = surveyed.decided(impulses=Decision(True, evidence, "smoothing"))
    source = replace(surveyed.source, impulses=ends)
    return replace(surveyed, source=source, sample=replace_impulses(surveyed.sample, ends))


def _without_overlay(surveyed: Survey, model: Model | None) -> Survey:
    """If the image is grey stored as RGB, read it as grey and exclude its coloured pixels."""
    known = model and model.speckle
    tint = known.tint if known else overlay.grey_tolerance(surveyed.sample)
    if tint is None:
        return surveyed
    sample = overlay.as_grey(surveyed.sample, tint)
    share = float(surveyed.share * sample.valid.sum() / max(surveyed.sample.valid.sum(), 1))
    evidence = "Red, green and blue mostly agree, so coloured pixels were drawn over the image."
    surveyed = surveyed.decided(overlay=Decision("colour", evidence, "channels"))
    return replace(surveyed, source=replace(surveyed.source, tint=tint), sample=sample, share=share)

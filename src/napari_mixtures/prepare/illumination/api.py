"""Estimate a surveyed scan's illumination, so that every block is corrected as it is read."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ...data.block import Block
from ...data.decision import Decision
from ...data.progress import Progress, part
from ...data.spread import thinned
from ...engine.sampling import spread_regions
from ...engine.tiles import map_regions
from ...features.flattened import BackgroundSubtracted
from ...model.api import Model
from ...model.exposure import Exposure, ReferenceExposure
from ...model.misfit import PIXELS, unbounded_features
from ..channel_choice import channels_with_signal
from ..survey import Survey, read_patch, with_large_sample
from ..variogram import is_repeated
from .bias_field import initial_field, refine_field
from .correction import Illumination
from .gain import fit_gain
from .haze import fit_haze

GAIN_PATCHES = 32
"""Patches of each frame that are read to fit its gain."""
GAIN_FRAMES = 32
"""Frames whose patches are held in memory at once."""
BACKGROUND_SHARE = 0.6
"""A model's class is a background if it has this fraction of the training pixels."""
BACKGROUND_LEVEL = 0.4
"""The quantile of an image that is then about the middle of its dark background."""


def with_bias_field(surveyed: Survey, illumination: bool | str, seed: int) -> Survey:
    """Estimate a bias field, and return the survey with that corrected and with the decision.

    `illumination` is True to correct any field that is found, "auto" to correct only an evident one
    in a single channel, or False.
    """
    sample, shape, only_if_evident = (
        surveyed.sample,
        surveyed.source.shape[1:],
        illumination == "auto",
    )
    if not illumination:
        return surveyed.decided(illumination=Decision(False, "It is turned off.", "illumination"))
    used = list(channels_with_signal(sample)) if sample.valid.any() else []
    field, evidence = None, "With several channels, a field cannot be told from a change of colour."
    if len(used) == 1 or (used and not only_if_evident):
        evidence = "No smooth field makes flat regions clearly more alike."
        if initial := initial_field(*_grey_patches(surveyed, used), seed, only_if_evident):
            if shape[0] > 1:  # The first patches cover a plane well, but few of a volume's slices.
                surveyed = with_large_sample(surveyed, seed)
            field = refine_field(initial, *_grey_patches(surveyed, used), seed, only_if_evident)
    if field is not None:
        surveyed = with_large_sample(surveyed, seed)
        surveyed = replace(surveyed, uncorrected=surveyed.sample)
        surveyed = with_illumination(
            surveyed, Illumination(shape, field), Illumination(shape, field)
        )
        low, high = np.exp([field.log_min, field.log_max])
        evidence = f"Flat regions are most alike under a field of {low:.2f} to {high:.2f}."
    return surveyed.decided(illumination=Decision(field is not None, evidence, "illumination"))


def _grey_patches(surveyed: Survey, used: list[int]) -> tuple[Block, np.ndarray, list[int]]:
    """Return the mean of the sample's `used` channels, its corners, and the scan's shape.

    The corners (T, 3) and the shape are along z, y and x. For an image that was enlarged by
    repeating rows and columns, all three are those of the original.
    """
    corners = np.array([[part.start for part in region[1:]] for region in surveyed.regions])
    sample, step = surveyed.sample, 1 + is_repeated(surveyed.sample)
    kept, steps = np.s_[..., ::step, ::step], np.array([1, step, step])
    grey = Block(
        sample.values[kept][used].mean(0, keepdims=True), sample.valid[kept], sample.ratios
    )
    return grey, corners // steps, (-(-np.array(surveyed.source.shape[1:]) // steps)).tolist()


def with_gains(surveyed: Survey, model: Model, seed: int, progress: Progress) -> Survey:
    """Fit each frame's gain and shift to a model, and return the survey with those corrected."""
    source = surveyed.source
    frames, *shape = source.shape
    if frames == 1 and model.exposure is not None:  # `with_exposure` has fitted its one frame.
        return surveyed
    if model.exposure is None and (levelled := _without_unseen_haze(surveyed, model)):
        return levelled
    boxes = [region[1:] for region in surveyed.regions]
    if frames > 1:
        boxes = [region[1:] for region in spread_regions((1, *shape), seed)]
    boxes = [boxes[i] for i in thinned(np.arange(len(boxes)), GAIN_PATCHES)]
    inputs = [source.image, *([] if source.mask is None else [source.mask])]
    read = partial(read_patch, source.preprocessing)
    drifts = []
    for start in range(0, frames, GAIN_FRAMES):
        regions = [
            (slice(t, t + 1), *box) for t in range(frames)[start:][:GAIN_FRAMES] for box in boxes
        ]
        done = part(progress, start / frames, min((start + GAIN_FRAMES) / frames, 1))
        patches = map_regions(read, inputs, regions, done)
        drifts += [
            _frame_drift(model, patches[first : first + len(boxes)])
            for first in range(0, len(patches), len(boxes))
        ]
    gains, shifts = np.stack(drifts, axis=-1)
    return _with_more(surveyed, gains=gains, shifts=shifts)


def _without_unseen_haze(surveyed: Survey, model: Model) -> Survey | None:
    """Subtract haze that varies more than the model's background does, or return None if none does.

    The background is then shifted to the model's. No gain is fitted, because a wider background
    would pass for a longer exposure.
    """
    shares, used = np.array(model.own_shares or model.weights), list(model.channels.used)
    if shares.max() < BACKGROUND_SHARE or not surveyed.sample.valid.any():
        return None
    level, background = model.means[shares.argmax()], model.mixture.classes[shares.argmax()]
    is_dark = level <= model.means.mean(axis=0)
    haze, deviations = fit_haze(surveyed, used, is_dark.tolist())
    flattened = _with_more(surveyed, haze=haze)
    x = thinned(flattened.sample.pixels)[used]
    found = np.where(is_dark, *np.quantile(x, (BACKGROUND_LEVEL, 1 - BACKGROUND_LEVEL), axis=1))
    means = background.components.means
    weights = background.weights / background.weights.sum()
    variances = np.diagonal(background.components.covariances, axis1=1, axis2=2)
    widths = np.sqrt(weights @ (variances + (means - weights @ means) ** 2))[: len(used)]
    exposure = np.abs(found) / np.maximum(np.abs(level), widths)
    if (deviations <= widths * np.maximum(exposure, 1)).all():
        return None
    if isinstance(model.features, BackgroundSubtracted) and model.features.share:
        return surveyed  # The model takes the haze away itself.
    shifts = np.zeros((len(surveyed.sample.values), surveyed.source.shape[0]))
    shifts[used] = (found - level)[:, None]
    return _with_more(flattened, gains=np.ones_like(shifts), shifts=shifts)


def with_exposure(surveyed: Survey, reference: ReferenceExposure, used: Sequence[int]) -> Survey:
    """Map a whole scan to a `reference` exposure of the channels `used`.

    Haze is subtracted as far as it exceeds the reference's, and each channel gets one gain and
    shift. An image that has the reference's own exposure is returned as it is.
    """
    haze, deviations = fit_haze(surveyed, used, reference.dark_background)
    gains, shifts = drift = _exposure_drift(surveyed.sample, reference, used)
    excess, expected = np.zeros(len(gains)), gains[list(used)] * reference.haze
    excess[list(used)] = 1 - np.divide(
        expected, deviations, out=np.ones(len(used)), where=deviations > expected
    )
    excess *= not reference.fixed_zero
    if excess.any():
        surveyed = _with_more(surveyed, haze=haze.scaled(excess))
        gains, shifts = drift = _exposure_drift(surveyed.sample, reference, used)
    elif (gains == 1).all() and not shifts.any():
        return surveyed
    with_haze = " and uneven haze" if excess.any() else ""
    evidence = (
        f"By its background, contrast and noise, the image is {gains.mean():.2f} times the "
        f"painted ones, plus {shifts.mean():.3g}{with_haze}."
    )
    surveyed = surveyed.decided(
        exposure=Decision(round(gains.mean().item(), 2), evidence, "relative")
    )
    gains, shifts = drift[..., None].repeat(surveyed.source.shape[0], axis=2)
    return _with_more(surveyed, gains=gains, shifts=shifts)


def _exposure_drift(sample: Block, reference: ReferenceExposure, used: Sequence[int]) -> np.ndarray:
    """The gain and shift (2, C) of each channel. Those that are not `used` get the others' mean."""
    found = np.array(reference.gain_and_shift(Exposure.of(sample, used, reference.statistics.lag)))
    drift = found.mean(axis=1, keepdims=True).repeat(len(sample.values), axis=1)
    drift[:, list(used)] = found
    return drift


def _frame_drift(model: Model, patches: Sequence[Block]) -> np.ndarray:
    """A frame's gain and shift: (2, C) from the model's exposure, or (2, 1) from its mixture."""
    values, valid = np.hstack([p.values for p in patches]), np.vstack([p.valid for p in patches])
    sample = Block(values, valid, patches[0].ratios)
    if model.exposure is not None:
        return _exposure_drift(sample, model.exposure, model.channels.used)
    x = np.hstack([unbounded_features(model, patch, PIXELS // len(patches)) for patch in patches])
    return np.array(fit_gain(model, x, Exposure.of(sample, model.channels.used).contrast))[:, None]


def _with_more(surveyed: Survey, **parts: Any) -> Survey:
    """Add `parts` to the survey's illumination. Gains and shifts compose with any that it has."""
    added = Illumination(surveyed.source.shape[1:], **parts)
    known = surveyed.source.illumination or Illumination(added.shape)
    if known.gains is not None:
        parts["gains"] = known.gains * added.gains
        parts["shifts"] = known.shifts + known.gains * added.shifts
    return with_illumination(surveyed, replace(known, **parts), added)


def with_illumination(surveyed: Survey, illumination: Illumination, added: Illumination) -> Survey:
    """Set the source's `illumination`, and correct the survey's sample to match.

    `added` is the part of the illumination that has not yet been removed from the sample.
    """
    sample = surveyed.sample
    patches = [
        added.corrected(sample.values[:, i : i + 1], r) for i, r in enumerate(surveyed.regions)
    ]
    source = replace(surveyed.source, illumination=illumination)
    return replace(surveyed, source=source, sample=sample.with_values(np.concatenate(patches, 1)))

"""Estimate a surveyed scan's illumination, so that every block is corrected as it is read."""

from dataclasses import replace
from functools import partial

import numpy as np

from ...data.block import Block
from ...data.decision import Decision
from ...data.progress import Progress
from ...data.spread import thinned
from ...engine.sampling import spread_regions
from ...engine.tiles import Region, over_regions
from ...model.api import Model
from ...model.misfit import PIXELS, unbounded_features
from ..channel_choice import channels_with_signal
from ..source import Preprocessing
from ..survey import Survey, with_large_sample
from ..variogram import is_repeated
from .bias_field import initial_field, refine_field
from .correction import Illumination
from .gain import fit_gain

GAIN_PATCHES = 32
"""Patches of each frame that are read to fit its gain."""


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
            surveyed = with_large_sample(surveyed, seed)
            field = refine_field(initial, *_grey_patches(surveyed, used), seed, only_if_evident)
    if field is not None:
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
    boxes = [region[1:] for region in surveyed.regions]
    if frames > 1:
        boxes = [region[1:] for region in spread_regions((1, *shape), seed)]
    boxes = [boxes[i] for i in thinned(np.arange(len(boxes)), GAIN_PATCHES)]
    regions = [(slice(t, t + 1), *box) for t in range(frames) for box in boxes]
    read = partial(_read_features, model, source.preprocessing, PIXELS // len(boxes))
    inputs = [source.image, *([] if source.mask is None else [source.mask])]
    values = over_regions(read, inputs, regions, progress)
    frame_features = (
        np.hstack(values[t * len(boxes) : (t + 1) * len(boxes)]) for t in range(frames)
    )
    gains, shifts = np.transpose([fit_gain(model, x) for x in frame_features])
    added = Illumination(tuple(shape), None, gains, shifts)
    field = None if source.illumination is None else source.illumination.field
    return with_illumination(surveyed, replace(added, field=field), added)


def _read_features(
    model: Model,
    preprocessing: Preprocessing,
    max_pixels: int,
    region: Region,
    raw: np.ndarray,
    mask: np.ndarray | None = None,
) -> np.ndarray:
    """The model's features (D, N) at up to `max_pixels` of a region."""
    return unbounded_features(model, preprocessing.block(region, raw, mask), max_pixels)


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

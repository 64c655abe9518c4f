"""Giving a survey its illumination, so that every block is read as if evenly lit."""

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
from ..survey import Survey, thoroughly
from ..variogram import is_repeated
from .bias_field import refined_field, rough_field
from .correction import Illumination
from .gain import fit_gain

GAIN_PATCHES = 32


def with_field(surveyed: Survey, illumination: bool | str, seed: int) -> Survey:
    """The survey under its field: any that is found, or with "auto" one that is evident."""
    sample, shape, evident = surveyed.sample, surveyed.source.shape[1:], illumination == "auto"
    if not illumination:
        return surveyed.decided(illumination=Decision(False, "It is turned off.", "illumination"))
    used = list(channels_with_signal(sample)) if sample.valid.any() else []
    field, evidence = None, "With several channels, a field cannot be told from a change of colour."
    if len(used) == 1 or (used and not evident):
        evidence = "No smooth field makes flat regions clearly more alike."
        if rough := rough_field(*_grey(surveyed, used), seed, evident):
            surveyed = thoroughly(surveyed, seed)
            field = refined_field(rough, *_grey(surveyed, used), seed, evident)
    if field is not None:
        surveyed = with_illumination(
            surveyed, Illumination(shape, field), Illumination(shape, field)
        )
        least, most = np.exp([field.least, field.most])
        evidence = f"Flat regions are most alike under a field of {least:.2f} to {most:.2f}."
    return surveyed.decided(illumination=Decision(field is not None, evidence, "illumination"))


def _grey(surveyed: Survey, used: list[int]) -> tuple[Block, np.ndarray, list[int]]:
    """The mean of some of the sample's channels, where its patches begin, and the scan's shape.

    If each row and column is there twice, all are those of the image without that.
    """
    corners = np.array([[part.start for part in region[1:]] for region in surveyed.regions])
    sample, step = surveyed.sample, 1 + is_repeated(surveyed.sample)
    kept, steps = np.s_[..., ::step, ::step], np.array([1, step, step])
    grey = Block(
        sample.values[kept][used].mean(0, keepdims=True), sample.valid[kept], sample.ratios
    )
    return grey, corners // steps, (-(-np.array(surveyed.source.shape[1:]) // steps)).tolist()


def with_gains(surveyed: Survey, model: Model, seed: int, progress: Progress) -> Survey:
    """The survey with each frame's gain fitted to a model, from some patches of every frame."""
    source = surveyed.source
    frames, *shape = source.shape
    boxes = [region[1:] for region in surveyed.regions]
    if frames > 1:
        boxes = [region[1:] for region in spread_regions((1, *shape), seed)]
    boxes = [boxes[i] for i in thinned(np.arange(len(boxes)), GAIN_PATCHES)]
    regions = [(slice(t, t + 1), *box) for t in range(frames) for box in boxes]
    read = partial(_values, model, source.preprocessing, PIXELS // len(boxes))
    inputs = [source.image, *([] if source.mask is None else [source.mask])]
    values = over_regions(read, inputs, regions, progress)
    each = (np.hstack(values[t * len(boxes) : (t + 1) * len(boxes)]) for t in range(frames))
    gains, shifts = np.transpose([fit_gain(model, x) for x in each])
    added = Illumination(tuple(shape), None, gains, shifts)
    field = None if source.illumination is None else source.illumination.field
    return with_illumination(surveyed, replace(added, field=field), added)


def _values(
    model: Model,
    preprocessing: Preprocessing,
    most: int,
    region: Region,
    raw: np.ndarray,
    mask: np.ndarray | None = None,
) -> np.ndarray:
    return unbounded_features(model, preprocessing.block(region, raw, mask), most)


def with_illumination(surveyed: Survey, illumination: Illumination, added: Illumination) -> Survey:
    """The survey with this `illumination`, of which its sample still lacks the `added` part."""
    sample = surveyed.sample
    patches = [
        added.corrected(sample.values[:, i : i + 1], r) for i, r in enumerate(surveyed.regions)
    ]
    source = replace(surveyed.source, illumination=illumination)
    return replace(surveyed, source=source, sample=sample.with_values(np.concatenate(patches, 1)))

"""The first look at a scan: a sample of it, and its padding."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from math import prod

import numpy as np

from ..data.block import Block
from ..data.decision import Decision
from ..data.scan import Scan
from ..data.spread import thinned
from ..engine.overview import Overview
from ..engine.sampling import THOROUGH, WHOLE, cell_region, patch_shape, spread_regions
from ..engine.tiles import Named, Region, over_regions
from ..mixture.samples import distinct
from ..model.api import Model
from .padding.extent import OVERVIEW_CELLS, OVERVIEW_PLANES, Padding
from .padding.recognition import find_outside, solid_values
from .patches import read_patches
from .ranges import cell_ranges
from .source import Preprocessing, Source

SPARSE_MASK = 0.25
"""Patches are placed on a mask that covers less than this, at the cost of reading all of it."""
LOOKED_THROUGH = 2**26
"""A scan of up to this many pixels is looked through for rare classes, in under a second."""
BEYOND = 0.1
"""A place that lies this share of the sample's range beyond it is added to the sample."""
MOST_SEARCHED = 2**32
"""Pixels that can be looked through in under a minute."""
ENOUGH = 2**12
"""With fewer usable pixels, the patches have missed what there is, and the scan is searched."""


@dataclass(frozen=True, eq=False)
class Survey:
    """A source that knows its padding, a `sample` of it, and about what `share` is analysed."""

    source: Source
    sample: Block
    share: float
    regions: Sequence[Region]
    """Where each of the sample's patches lies."""
    thorough: bool = False
    atlas: Named | None = None
    """Any probability maps of the classes, class axis first."""
    decisions: Mapping[str, Decision] = field(default_factory=dict)
    model: Model | None = None
    """Any model that was given, matched to the scan's channels and pixel size."""

    def decided(self, **decisions: Decision) -> "Survey":
        return replace(self, decisions={**self.decisions, **decisions})


def survey(
    source: Source, padding: str | Sequence[float] | None, classes: int, seed: int
) -> Survey:
    """Sample a source and find its padding: "auto", a value for each channel, or None.

    "auto" leaves nothing out if too few values would remain for the classes.
    """
    regions = spread_regions(source.shape, seed)
    whole = read_patches(source, regions)
    if not source.alpha and _has_alpha(source.scan, whole):
        return survey(replace(source, alpha=True), padding, classes, seed)
    if prod(source.shape) > MOST_SEARCHED and distinct(whole.pixels, 2) < 2:
        raise ValueError(
            f"The image is blank at all {len(regions)} places that were looked at, and has over "
            f"the {MOST_SEARCHED:,} pixels that are searched. Crop it to the part that matters."
        )
    found = None if padding is None else _find_padding(source, whole, padding)
    if found is not None:
        padded = _completed(replace(source, padding=found), whole, regions, seed)
        if source.mask is None and whole.valid.all():  # The overview sees more than the patches.
            padded = replace(padded, share=1 - found.share)
        if padding != "auto" or distinct(padded.sample.pixels, max(classes, 2)) >= max(classes, 2):
            return padded
    return _completed(source, whole, regions, seed)


def _has_alpha(scan: Scan, sample: Block) -> bool:
    """Whether an unnamed fourth channel is opaque, or opaque and clear, nearly everywhere."""
    if scan.channel_names or scan.size("c") != 4 or scan.axes[-1] != "c" or not sample.valid.any():
        return False
    last = thinned(sample.pixels[3])
    return bool(last.max() in (1, 255, 65535) and np.isin(last, (0, last.max())).mean() > 0.95)


def _completed(source: Source, whole: Block, regions: list[Region], seed: int) -> Survey:
    """Take the padding out of the patches, and place them again if little else is in them."""
    sample = _without_padding(source, whole, regions)
    surveyed = Survey(source, sample, float(sample.valid.mean()), regions)
    sparse = source.mask is not None and surveyed.share < SPARSE_MASK
    missed = sample.valid.sum() < ENOUGH or distinct(sample.pixels, 2) < 2
    if WHOLE < prod(source.shape) <= MOST_SEARCHED and (sparse or missed):
        return _resampled(surveyed, seed, thorough=False, searched=True)
    return surveyed


def thoroughly(surveyed: Survey, seed: int) -> Survey:
    """With the larger sample on which classes are sought, and without any blank planes in it."""
    if surveyed.thorough:
        return surveyed
    pixels = prod(surveyed.source.shape)
    thin = surveyed.share < SPARSE_MASK and pixels <= MOST_SEARCHED
    if pixels > WHOLE:
        surveyed = _resampled(
            surveyed, seed, True, pixels > THOROUGH and (pixels <= LOOKED_THROUGH or thin)
        )
    if pixels > LOOKED_THROUGH and not thin:
        share = surveyed.sample.valid.size / pixels
        evidence = (
            f"The scan is too large to look through, so {share:.2%} of it was sampled: "
            "a rare class may be missed."
        )
        surveyed = surveyed.decided(sampled=Decision(True, evidence, "seed"))
    return replace(_without_blanks(surveyed), thorough=True)


def _resampled(surveyed: Survey, seed: int, thorough: bool, searched: bool) -> Survey:
    """With new patches: on what is analysed and on its extremes, if the scan is `searched`."""
    source, patch = surveyed.source, patch_shape(surveyed.source.shape, thorough)
    if not searched:
        regions = spread_regions(source.shape, seed, thorough)
    else:
        low, high = cell_ranges(source, patch)
        wanted = (
            np.isfinite(low[0]) if distinct(surveyed.sample.pixels, 2) > 1 else (low < high).any(0)
        )
        regions = spread_regions(source.shape, seed, thorough, wanted)
        taken = np.array(
            [[-(-side.start // n) for side, n in zip(one, patch, strict=True)] for one in regions]
        )
        for least, most in zip(low, high, strict=True):
            ends = np.fmin.reduce(least[tuple(taken.T)]), np.fmax.reduce(most[tuple(taken.T)])
            for excess in (ends[0] - least, most - ends[1]):
                if np.fmax.reduce(excess, None) > BEYOND * (ends[1] - ends[0]):
                    regions.append(cell_region(int(np.nanargmax(excess)), source.shape, patch))
    inputs = [source.image, *([] if source.mask is None else [source.mask])]
    blocks = over_regions(partial(_patch, source.preprocessing), inputs, regions)
    values, valid = (
        np.hstack([one.values for one in blocks]),
        np.vstack([one.valid for one in blocks]),
    )
    return replace(surveyed, sample=Block(values, valid, source.ratios), regions=regions)


def _patch(
    preprocessing: Preprocessing, region: Region, raw: np.ndarray, mask: np.ndarray | None = None
) -> Block:
    return preprocessing.block(region, raw, mask)


def _without_blanks(surveyed: Survey) -> Survey:
    """A dropped frame is constant where the others are not, and is no class."""
    sample = surveyed.sample
    values = sample.values.reshape(*sample.values.shape[:3], -1)
    varies = (values != values[..., :1]).any(axis=(0, 3))
    planes = np.array([one[0].start * 2**24 + np.r_[one[1]] for one in surveyed.regions])
    blank = ~np.isin(planes, planes[varies])
    if not 0 < blank.mean() < 0.5:
        return surveyed
    rest = replace(sample, valid=sample.valid & ~blank[..., None, None])
    return replace(surveyed, sample=rest) if distinct(rest.pixels, 32) == 32 else surveyed


def _without_padding(source: Source, whole: Block, regions: Sequence[Region]) -> Block:
    if source.padding is None:
        return whole
    pads = [source.padding.within(r, whole.values[:, i : i + 1]) for i, r in enumerate(regions)]
    return replace(whole, valid=whole.valid & ~np.concatenate(pads))


def _find_padding(source: Source, sample: Block, padding: str | Sequence[float]) -> Padding | None:
    certain = padding != "auto"
    values = [np.array(padding, float)] if certain else solid_values(sample)
    if not values:
        return None
    overview = Overview.of(source.shape, OVERVIEW_CELLS, OVERVIEW_PLANES)
    planes = source.preprocessing.block(None, overview.read(source.image), None)
    found = [outside for v in values if (outside := find_outside(planes, v, certain)) is not None]
    return (
        Padding.of(max(found, key=lambda one: one.where.sum()), overview, certain)
        if found
        else None
    )

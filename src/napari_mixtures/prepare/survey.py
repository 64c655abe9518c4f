"""Sample a scan in patches, and detect its padding."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from math import prod

import numpy as np

from ..data.block import Block
from ..data.decision import Decision
from ..data.scan import Scan
from ..data.spread import thinned
from ..data.units import symbol
from ..engine.overview import Overview
from ..engine.sampling import (
    THOROUGH_PIXELS,
    WHOLE_SCAN_PIXELS,
    cell_region,
    patch_shape,
    spread_regions,
)
from ..engine.tiles import NamedArray, Region, map_regions
from ..mixture.samples import count_distinct
from ..model.api import Model
from .emptiness import is_empty
from .padding.extent import OVERVIEW_CELLS, OVERVIEW_PLANES, Padding
from .padding.recognition import constant_region_values, find_padding_region
from .patches import read_patches
from .ranges import cell_ranges
from .source import Preprocessing, Source


@dataclass(frozen=True)
class SurveyTuning:
    """When a scan is searched, which means reading all of it to place the patches."""

    sparse_fraction: float = 0.25
    """It is searched if a smaller fraction of it is analysed, so that patches land on that part."""
    min_valid_pixels: int = 2**12
    """It is searched if the patches hold fewer valid pixels."""
    quick_search_pixels: int = 2**26
    """Up to this size it is searched for rare classes, which takes under a second. A larger one
    is searched if its patches are empty."""
    max_search_pixels: int = 2**32
    """Above this size it is never searched, since that would take over a minute."""
    extreme_margin: float = 0.1
    """A patch is added where the values exceed the sample's range by this fraction of it."""


TUNING = SurveyTuning()


@dataclass(frozen=True, eq=False)
class Survey:
    """A prepared scan, and a sample of its pixels.

    Attributes
    ----------
    source : Source
        The scan, with its mask, padding and corrections.
    sample : Block
        Patches of it, stacked along t. A small scan is sampled whole.
    share : float
        Roughly the fraction of the scan that is analysed.
    regions : sequence of Region
        Where each patch lies in the scan.
    thorough : bool
        Whether this is the larger sample that an unsupervised fit needs.
    atlas : NamedArray, optional
        A probability map for each class, with the class axis first.
    decisions : mapping of str to Decision
        The automatic choices that were made in preparing the scan.
    model : Model, optional
        The model that was given, matched to the scan's channels and pixel size.
    uncorrected : Block, optional
        The sample before a bias field was divided out of it, if one was.
    """

    source: Source
    sample: Block
    share: float
    regions: Sequence[Region]
    thorough: bool = False
    atlas: NamedArray | None = None
    decisions: Mapping[str, Decision] = field(default_factory=dict)
    model: Model | None = None
    uncorrected: Block | None = None

    def decided(self, **decisions: Decision) -> "Survey":
        """A copy with these decisions added."""
        return replace(self, decisions={**self.decisions, **decisions})


def survey(
    source: Source, padding: str | Sequence[float] | None, classes: int, seed: int
) -> Survey:
    """Sample a source, and detect its padding.

    `padding` is "auto", a value for each channel, or None. With "auto", padding is not excluded if
    that would leave fewer distinct values than there are `classes`.
    """
    regions = spread_regions(source.shape, seed)
    patches = read_patches(source, regions)
    if not source.alpha and _has_alpha(source.scan, patches):
        return survey(replace(source, alpha=True), padding, classes, seed)
    if prod(source.shape) > TUNING.max_search_pixels and count_distinct(patches.pixels, 2) < 2:
        raise ValueError(
            f"The image is blank at all {len(regions)} places that were looked at, and has over "
            f"the {TUNING.max_search_pixels:,} pixels that are searched. "
            "Crop it to the part that matters."
        )
    found = None if padding is None else _find_padding(source, patches, padding)
    if found is not None:
        padded = _survey_from_patches(replace(source, padding=found), patches, regions, seed)
        if source.mask is None and patches.valid.all():  # The overview sees more than the patches.
            padded = replace(padded, share=1 - found.share)
        needed = max(classes, 2)
        if padding != "auto" or count_distinct(padded.sample.pixels, needed) >= needed:
            return padded
    elif padding == "auto" and (mask := _stripped_contrast(source, patches)) is not None:
        evidence = "One contrast has a flat surround, so the others are left out there too."
        masked = survey(replace(source, mask=mask), None, classes, seed)
        return masked.decided(stripped=Decision(True, evidence, "padding"))
    return _survey_from_patches(source, patches, regions, seed)


def _has_alpha(scan: Scan, sample: Block) -> bool:
    """Whether an unnamed fourth channel is fully opaque or fully transparent nearly everywhere."""
    if scan.channel_names or scan.size("c") != 4 or scan.axes[-1] != "c" or not sample.valid.any():
        return False
    last = thinned(sample.pixels[3])
    return bool(last.max() in (1, 255, 65535) and np.isin(last, (0, last.max())).mean() > 0.95)


def _survey_from_patches(
    source: Source, patches: Block, regions: list[Region], seed: int
) -> Survey:
    """Exclude the padding from the patches, and place them again if too little remains."""
    sample = _without_padding(source, patches, regions)
    surveyed = Survey(source, sample, float(sample.valid.mean()), regions)
    sparse = source.mask is not None and surveyed.share < TUNING.sparse_fraction
    missed = sample.valid.sum() < TUNING.min_valid_pixels or count_distinct(sample.pixels, 2) < 2
    if WHOLE_SCAN_PIXELS < prod(source.shape) <= TUNING.max_search_pixels and (sparse or missed):
        return _resample(surveyed, seed, thorough=False, searched=True)
    return surveyed


def with_large_sample(surveyed: Survey, seed: int) -> Survey:
    """Take the larger sample that an unsupervised fit needs, and exclude its blank planes."""
    if surveyed.thorough:
        return surveyed
    pixels = prod(surveyed.source.shape)
    is_sparse = surveyed.share < TUNING.sparse_fraction and pixels <= TUNING.max_search_pixels
    is_searched = pixels <= TUNING.quick_search_pixels or is_sparse
    if pixels > WHOLE_SCAN_PIXELS:
        surveyed = _resample(surveyed, seed, True, pixels > THOROUGH_PIXELS and is_searched)
    if not is_searched and pixels <= TUNING.max_search_pixels and is_empty(surveyed.sample):
        surveyed, is_searched = _resample(surveyed, seed, True, True), True
    if not is_searched:
        share = surveyed.sample.valid.size / pixels
        evidence = (
            f"The scan is too large to look through, so {share:.2%} of it was sampled: "
            "a rare class may be missed."
        )
        surveyed = surveyed.decided(sampled=Decision(True, evidence, "seed"))
    return replace(_without_blank_planes(surveyed), thorough=True)


def _resample(surveyed: Survey, seed: int, thorough: bool, searched: bool) -> Survey:
    """Read new patches, which are larger and more if `thorough`.

    If `searched`, the whole scan is read first. Patches are then placed only where it is analysed,
    and more are added on its extreme values.
    """
    source, patch = surveyed.source, patch_shape(surveyed.source.shape, thorough)
    if not searched:
        regions = spread_regions(source.shape, seed, thorough)
    else:
        low, high = cell_ranges(source, patch)
        wanted = (
            np.isfinite(low[0])
            if count_distinct(surveyed.sample.pixels, 2) > 1
            else (low < high).any(0)
        )
        regions = spread_regions(source.shape, seed, thorough, wanted)
        cells = np.array(
            [
                [-(-side.start // n) for side, n in zip(region, patch, strict=True)]
                for region in regions
            ]
        )
        for minima, maxima in zip(low, high, strict=True):
            ends = np.fmin.reduce(minima[tuple(cells.T)]), np.fmax.reduce(maxima[tuple(cells.T)])
            for excess in (ends[0] - minima, maxima - ends[1]):
                if np.fmax.reduce(excess, None) > TUNING.extreme_margin * (ends[1] - ends[0]):
                    regions.append(cell_region(int(np.nanargmax(excess)), source.shape, patch))
    return with_source(replace(surveyed, regions=regions), source)


def with_source(surveyed: Survey, source: Source) -> Survey:
    """Read the survey's patches again, through this `source` and all its corrections."""
    inputs, regions = (
        [source.image, *([] if source.mask is None else [source.mask])],
        surveyed.regions,
    )
    blocks = map_regions(partial(read_patch, source.preprocessing), inputs, regions)
    values, valid = (
        np.hstack([block.values for block in blocks]),
        np.vstack([block.valid for block in blocks]),
    )
    return replace(surveyed, source=source, sample=Block(values, valid, source.ratios))


def read_patch(
    preprocessing: Preprocessing, region: Region, raw: np.ndarray, mask: np.ndarray | None = None
) -> Block:
    """Convert the pixels that `map_regions` has read into a block."""
    return preprocessing.block(region, raw, mask)


def _without_blank_planes(surveyed: Survey) -> Survey:
    """Mark invalid the constant planes, such as dropped frames, if most planes are not constant."""
    sample = surveyed.sample
    values = sample.values.reshape(*sample.values.shape[:3], -1)
    varies = (values != values[..., :1]).any(axis=(0, 3))
    planes = np.array([region[0].start * 2**24 + np.r_[region[1]] for region in surveyed.regions])
    blank = ~np.isin(planes, planes[varies])
    if not 0 < blank.mean() < 0.5:
        return surveyed
    rest = replace(sample, valid=sample.valid & ~blank[..., None, None])
    return replace(surveyed, sample=rest) if count_distinct(rest.pixels, 32) == 32 else surveyed


def _without_padding(source: Source, patches: Block, regions: Sequence[Region]) -> Block:
    if source.padding is None:
        return patches
    masks = [source.padding.within(r, patches.values[:, i : i + 1]) for i, r in enumerate(regions)]
    return replace(patches, valid=patches.valid & ~np.concatenate(masks))


def _stripped_contrast(source: Source, sample: Block) -> NamedArray | None:
    """Return the field of view of a contrast that alone has padding, such as a skull-stripped T1.

    Only a volume in millimetres is searched. In a micrograph, a channel may be blank around a
    nucleus where another shows the cell.
    """
    scan = source.scan
    if symbol(scan.unit) != "mm" or source.shape[1] == 1 or scan.size("c") == 1 or scan.is_colour:
        return None
    for channel in range(scan.size("c")):
        if found := _find_padding(source, sample, "auto", slice(channel, channel + 1)):
            index = tuple(channel if axis == "c" else slice(None) for axis in scan.axes)
            return NamedArray(scan.data[index] != found.value[0], scan.label_axes)
    return None


def _find_padding(
    source: Source, sample: Block, padding: str | Sequence[float], channels: slice = slice(None)
) -> Padding | None:
    """Look for padding on an overview of the scan, and return the largest region that qualifies."""
    is_known, sample = padding != "auto", sample.with_values(sample.values[channels])
    values = [np.array(padding, float)] if is_known else constant_region_values(sample)
    if not values:
        return None
    overview = Overview.of(source.shape, OVERVIEW_CELLS, OVERVIEW_PLANES)
    planes = source.preprocessing.block(None, overview.read(source.image), None)
    planes = planes.with_values(planes.values[channels])
    found = [
        region
        for value in values
        if (region := find_padding_region(planes, value, is_known)) is not None
    ]
    return (
        Padding.of(max(found, key=lambda region: region.where.sum()), overview, is_known)
        if found
        else None
    )

"""The first look at a scan: a sample of it, and its padding."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from math import prod

import dask.array as da
import numpy as np

from ..data.block import Block
from ..data.decision import Decision
from ..data.scan import Array, Scan, arrange
from ..data.spread import thinned
from ..engine.overview import Overview
from ..engine.sampling import WHOLE, spread_regions
from ..engine.tiles import GRID, Output, Region, Tile
from ..mixture.samples import distinct
from ..model.api import Model
from .padding.extent import OVERVIEW_CELLS, OVERVIEW_PLANES, Padding
from .padding.recognition import find_outside, solid_values
from .patches import read_patches
from .source import Source

SPARSE_MASK = 0.25
"""Patches are placed on a mask that covers less than this, at the cost of reading all of it."""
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
    share, wanted = float(sample.valid.mean()), None
    if prod(source.shape) > WHOLE:
        if source.mask is not None and share < SPARSE_MASK:
            marked = arrange(da.asarray(source.mask.array), source.mask.axes, GRID) != 0
            wanted = da.broadcast_to(marked, source.shape)
        elif sample.valid.sum() < ENOUGH or distinct(sample.pixels, 2) < 2:
            wanted = _unseen(source, sample)
    if wanted is not None:
        regions = spread_regions(source.shape, seed, wanted)
        sample = _without_padding(source, read_patches(source, regions), regions)
    return Survey(source, sample, share, regions)


def _unseen(source: Source, sample: Block) -> Array:
    """Where the scan is valid, and differs from the sample if that is constant."""
    seen = sample.pixels[:, 0] if distinct(sample.pixels, 2) == 1 else None
    return source.map(partial(_differs, seen), (0, 0, 0), Output(GRID, bool))


def _differs(seen: np.ndarray | None, block: Block, tile: Tile) -> np.ndarray:
    if seen is None:
        return tile.crop(block.valid)
    return tile.crop(block.valid & (seen != block.values.T).T.any(axis=0))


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

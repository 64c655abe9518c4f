"""The pixels under reference strokes. Only the parts of a scan that are painted are read.

References may be a whole map, so they are thinned tile by tile and not held as `Strokes` are.
"""

from collections import Counter
from functools import partial
from itertools import product
from math import ceil

import numpy as np
from scipy import ndimage

from ..data import checks
from ..data.progress import Progress, part
from ..data.spread import thinned
from ..engine.tiles import NamedArray, Region, map_regions
from ..prepare.source import TILE_DEPTH, TILE_SIDE, Preprocessing, Source
from .signatures import PARAMETERS


def reference_pixels(
    source: Source, strokes: NamedArray, progress: Progress
) -> dict[int, np.ndarray]:
    """Each painted label's valid values (C, N), by rising label. Padding is included."""
    steps = zip(source.shape, (1, TILE_DEPTH, TILE_SIDE, TILE_SIDE), strict=True)
    spans = (
        [slice(start, min(start + step, n)) for start in range(0, n, step)] for n, step in steps
    )
    painted = map_regions(_count_painted, [strokes], list(product(*spans)), part(progress, 0, 0.5))
    totals = sum((counts for _, counts in painted), Counter[int]())
    if not 2 <= len(totals) <= checks.MAX_CLASSES:
        raise ValueError(
            f"The references have {len(totals)} painted label{'s' * (len(totals) != 1)}. "
            f"Paint from 2 to {checks.MAX_CLASSES} materials, each with a label of its own."
        )
    inputs = [strokes, source.image, *([] if source.mask is None else [source.mask])]
    regions = [region for region, counts in painted if counts]
    function = partial(_values_under_strokes, source.preprocessing, totals)
    pieces = map_regions(function, inputs, regions, part(progress, 0.5, 1))
    return {label: np.hstack([piece[label] for piece in pieces]) for label in sorted(totals)}


def _count_painted(region: Region, strokes: np.ndarray) -> tuple[Region, Counter[int]]:
    """The region without the slices that have no paint, and how many pixels each ID has."""
    painted = strokes != 0
    ids, counts = np.unique(checks.painted_ids("references", strokes[painted]), return_counts=True)
    if ids.size:
        slices = (region[1].start + np.flatnonzero(painted.any(axis=(0, 2, 3)))).tolist()
        region = (region[0], slice(slices[0], slices[-1] + 1), *region[2:])
    return region, Counter(dict(zip(ids.tolist(), counts.tolist(), strict=True)))


def _values_under_strokes(
    preprocessing: Preprocessing,
    totals: Counter[int],
    region: Region,
    strokes: np.ndarray,
    raw: np.ndarray,
    mask: np.ndarray | None = None,
) -> dict[int, np.ndarray]:
    """Each label's values (C, N) in one tile. `totals` is its painted pixels in the whole scan."""
    block, pixels = preprocessing.block(None, raw, mask), {}
    for label, total in totals.items():
        painted = strokes == label
        if total < (side := PARAMETERS.min_stroke_side) ** 2:
            painted |= ndimage.maximum_filter(painted, (1, 1, side, side)) & (strokes == 0)
        places = np.flatnonzero(painted & block.valid)
        kept = thinned(places, ceil(len(places) * PARAMETERS.max_pixels / total))
        pixels[label] = block.flat[:, kept].astype(float)
    return pixels

"""A mosaic's missing tiles: black rectangles, or unions of them, with noise all around.

A black lumen is round or ragged, and a clipped shadow frays at its rim. Boxes are (top, bottom,
left, right), in pixels.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy import ndimage


@dataclass(frozen=True)
class TileTuning:
    """The tuned values of the detection of black tiles."""

    min_side: int = 17
    """In pixels, and odd. An outline also keeps straight for this many rows on average."""
    max_black_rim: float = 0.3
    """A rim is ragged if a larger fraction of the pixels just beyond it are black too."""
    min_rim_values: int = 4
    """The distinct values just beyond the rim. With fewer, the image itself has no noise."""


TUNING = TileTuning()


def find_black_tiles(plane: np.ndarray, valid: np.ndarray) -> list[tuple[int, int, int, int]]:
    """Return boxes that cover the black tiles among the `valid` pixels of a plane (Y, X)."""
    lowest, side = plane.min(), TUNING.min_side
    grid = np.s_[:: side // 4, :: side // 4]
    coarse = (plane[grid] == lowest) & valid[grid]
    if (
        np.count_nonzero(coarse) < 4 * 4
        or not ndimage.binary_erosion(coarse, np.ones((4, 4))).any()
    ):
        return []
    black = (plane == lowest) & valid
    cores = ndimage.minimum_filter(black, side, mode="constant")
    components, _ = ndimage.label(ndimage.maximum_filter(cores, side))
    boxes = []
    for number, box in enumerate(ndimage.find_objects(components), 1):
        window = tuple(slice(max(span.start - 1, 0), span.stop + 1) for span in box)
        region = components[window] == number
        changes = np.flatnonzero(np.diff(region, axis=0, prepend=False, append=False).any(axis=1))
        if (len(changes) - 1) * side > len(region):
            continue
        rim = ndimage.binary_dilation(region) & ~region
        if (
            len(np.unique(plane[window][rim])) < TUNING.min_rim_values
            or black[window][rim].mean() > TUNING.max_black_rim
        ):
            continue
        for top, bottom in pairwise(changes.tolist()):
            edges = np.flatnonzero(np.diff(region[top], prepend=False, append=False))
            boxes += [
                (window[0].start + top, window[0].start + bottom, left, right)
                for left, right in (window[1].start + edges).reshape(-1, 2).tolist()
            ]
    return boxes

"""Which pixels the objects are made of: the chosen classes, and the holes in them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import ndimage

from ..data import checks
from ..data.decision import Decision
from ..data.progress import Progress
from ..engine.tiles import Chunks, Named, Output, Tile, map_tiles, read_regions
from ..measurement.labelled import Labelled, class_ids
from .components import Components, Tiled

LEFT_OUT, GROUND, OWN, FILLED = -1, 0, 1, 2
"""In a mask: a pixel that was not analysed, another class's, the objects' own, and a hole's."""
SEEN_SIDE = 1024
"""In pixels: how much of the middle plane is looked at, to tell which class is the background."""
UNEVEN = (1.4, 2.5)
"""The most that a bright background's deviation is, over the dark class's, with one sign of it and
with two. H&E has 0.8 to 2.1, and fluorescent nuclei on an even background have 3 or more."""


@dataclass(frozen=True)
class Choice:
    """The classes `ids`, or with `others` every label but those.

    Label 0 is `left_out` if the background is a class, and otherwise is the background.
    """

    ids: Sequence[int]
    others: bool
    left_out: bool
    decision: Decision

    @classmethod
    def of(cls, grid: Labelled, class_id: Any) -> Self:
        names = grid.names
        if class_id is None:
            ground, why = _background(grid)
            if not names:
                return cls([0, ground], True, ground > 0, Decision(None, why, "class_id"))
            ids = [one for one in names if one != ground]
            decision = Decision(ids, why, "class_id")
        else:
            ids = [checks.whole_number("class_id", one, 1) for one in np.ravel(class_id).tolist()]
            if not ids or (names and not set(ids) <= set(names)):
                raise ValueError(f"class_id={class_id!r} must be among the classes {list(names)}.")
            decision = Decision.given("class_id", ids)
        return cls(sorted(set(ids)), False, bool(set(names) - set(ids)), decision)

    def __call__(self, tile: Tile, labels: np.ndarray) -> np.ndarray:
        labels = class_ids(labels)
        mask = np.isin(labels, self.ids, invert=self.others).astype(np.int8)
        if self.left_out:
            mask[labels == 0] = LEFT_OUT
        return mask

    def mask(self, labels: Named, chunks: Chunks) -> Named:
        output = Output(labels.axes, np.int8)
        return Named(map_tiles(self, [labels], chunks, (0, 0, 0), output), labels.axes)


def is_object(tile: Tile, mask: np.ndarray) -> np.ndarray:
    return mask > 0


def with_holes_filled(mask: Named, chunks: Chunks, progress: Progress) -> Named:
    gaps = Components.of(Tiled([mask], chunks, function=_is_gap), progress)
    holes = Named(gaps.painted(~gaps.at_edge), mask.axes)
    output = Output(mask.axes, np.int8)
    return Named(map_tiles(_filled, [mask, holes], chunks, (0, 0, 0), output), mask.axes)


def _is_gap(tile: Tile, mask: np.ndarray) -> np.ndarray:
    return mask <= 0


def _filled(tile: Tile, mask: np.ndarray, holes: np.ndarray) -> np.ndarray:
    return np.where(holes, np.int8(FILLED), mask)


def _background(grid: Labelled) -> tuple[int, str]:
    """The label that is the background, and why. With no image, the lowest is the darkest."""
    for one, name in grid.names.items():
        if name.strip().casefold() == "background":
            return one, f"{name} is left out."
    sides = zip(grid.shape, (1, 1, SEEN_SIDE, SEEN_SIDE), strict=True)
    middle = tuple(slice(max(n - side, 0) // 2, min((n + side) // 2, n)) for n, side in sides)
    plane = class_ids(read_regions(grid.labels, [middle]))
    ids = sorted(grid.names) or np.unique(plane[plane > 0]).tolist()
    if len(ids) < 2 or (not grid.names and np.sum(plane == 0) > np.sum(plane == ids[0])):
        return 0, "The background is what has no label."

    images = [read_regions(named, [middle]).reshape(-1, *plane.shape) for named in grid.images]
    seen = {one: own for one in ids if (own := plane == one).any()}
    spreads = dict.fromkeys(ids, 0.0)
    if images and len(seen) > 1:
        pixels = {one: np.nan_to_num(images[0][:, own]) for one, own in seen.items()}
        ids = sorted(seen, key=lambda one: pixels[one].mean())
        spreads = {one: values.std(axis=1).sum() for one, values in pixels.items()}
    dark, bright = ids[0], ids[-1]
    if dark in seen and bright in seen:
        largest = np.bincount(ndimage.label(seen[bright][0, 0])[0].ravel())[1:].max()
        # Crowded bright objects are one large region too, but they vary more than their background.
        # In a stained section, which is in colour, the bright background may be in pieces.
        signs = int(2 * largest > np.count_nonzero(plane)) + grid.scan.is_colour
        if signs and spreads[bright] <= UNEVEN[signs - 1] * spreads[dark]:
            return bright, f"{grid.name(bright)} is taken as a bright background."
    return dark, f"{grid.name(dark)} is taken as the background."

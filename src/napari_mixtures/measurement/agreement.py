"""`agreement`: how well classes match the user's own labels."""

from collections.abc import Mapping
from functools import partial
from itertools import groupby
from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment
from scipy.spatial import KDTree
from skimage.segmentation import find_boundaries

from ..data import checks
from ..data.progress import Progress, part
from ..data.scan import Spacing
from ..engine.tiles import GRID, Region, Tile, over_regions
from .labelled import Labelled, class_ids, heading
from .sums import with_places


def agreement(
    labels: Any,
    reference: Any,
    *,
    pairs: str | Mapping[int, int] = "id",
    partly_drawn: bool = False,
    names: Mapping[int, str] | None = None,
    axes: str | None = None,
    spacing: Spacing | None = None,
    unit: str | None = None,
    progress: Progress | None = None,
) -> pd.DataFrame:
    """Dice and Hausdorff distance, for each frame that `reference` has labels in and each class.

    `labels`, `names`, `axes`, `spacing` and `unit` are as in `measure`.

    pairs: which class goes with each label in `reference`: that of the same "id", the best by
        "overlap", or as in a mapping from class IDs to the reference's.
    partly_drawn: leave out where `reference` is 0. Otherwise that is background.

    The Hausdorff distance is the furthest that either border strays from the other, in the scan's
    unit. "hausdorff95" is the greater of the two borders' 95th percentiles.
    """
    grid = Labelled.of(labels, None, names, axes, spacing, unit)
    theirs = Labelled.of(reference, grid.scan)
    inputs, regions = [grid.labels, theirs.labels], grid.regions()
    tiles = over_regions(partial(_overlaps, partly_drawn), inputs, regions, part(progress, 0, 0.4))
    counts = pd.concat(tiles).groupby(["t", "id", "reference"]).sum()
    if not (counts.index.get_level_values("reference") > 0).any():
        raise ValueError("The reference labels are all 0. Paint some first.")
    matched = _matched(pairs, counts.groupby(["id", "reference"]).sum().unstack(fill_value=0))

    rows, scan = [], grid.scan
    distances = [heading(name, scan.unit) for name in ("hausdorff", "hausdorff95")]
    steps = np.array([scan.step(axis) for axis in GRID[1:]])
    function = partial(_borders, partly_drawn, grid.shape)
    for frames, own in groupby(regions, lambda region: region[0]):
        share = (0.4 + 0.6 * end / scan.size("t") for end in (frames.start, frames.stop))
        found = grid.with_neighbours(function, inputs, list(own), part(progress, *share))
        ours, others = (np.concatenate(side) for side in zip(*found, strict=True))
        for frame in np.unique(others[:, 1]).tolist():
            shared = counts.loc[frame].unstack(fill_value=0)
            sizes, their_sizes = shared.sum(axis=1), shared.sum(axis=0)
            for one, other in matched.items():
                size, their_size = sizes.get(one, 0), their_sizes.get(other, 0)
                both = shared.loc[one, other] if size and their_size else 0
                apart = _distances(_on(ours, one, frame) * steps, _on(others, other, frame) * steps)
                rows.append(
                    {"t": frame, "id": one, "name": grid.name(one), "reference": other}
                    | {"dice": 2 * both / (size + their_size) if size + their_size else np.nan}
                    | dict(zip(distances, apart, strict=True))
                    | {"pixels": size, "reference_pixels": their_size}
                )
    table = pd.DataFrame(rows)
    return with_places(table if "t" in scan.axes else table.drop(columns="t"), scan)


def _matched(pairs: str | Mapping[int, int], shared: pd.DataFrame) -> dict[int, int]:
    """Class IDs to the reference's. `shared` has the pixels that each has in common with each."""
    if isinstance(pairs, Mapping) and pairs:
        checked = partial(checks.whole_number, "pairs", least=1)
        return {checked(one): checked(other) for one, other in pairs.items()}
    if checks.choice("pairs", pairs, ("id", "overlap")) == "id":
        return {other: other for other in shared.columns.tolist() if other}
    dice = shared / np.add.outer(shared.sum(axis=1).to_numpy(), shared.sum(axis=0).to_numpy())
    dice = dice.loc[dice.index > 0, dice.columns > 0]
    if dice.empty:
        raise ValueError("The labels are all 0 where they are compared, so no class can be paired.")
    rows, columns = linear_sum_assignment(dice, maximize=True)
    return dict(zip(dice.index[rows].tolist(), dice.columns[columns].tolist(), strict=True))


def _compared(partly_drawn: bool, ours: np.ndarray, theirs: np.ndarray) -> list[np.ndarray]:
    ours, theirs = class_ids(ours), class_ids(theirs)
    return [ours * (theirs > 0) if partly_drawn else ours, theirs]


def _overlaps(partly_drawn: bool, region: Region, *pieces: np.ndarray) -> pd.Series:
    ours, theirs = _compared(partly_drawn, *pieces)
    frames = np.repeat(np.r_[region[0]], ours[0].size)
    pixels = pd.DataFrame({"t": frames, "id": ours.ravel(), "reference": theirs.ravel()})
    return pixels.astype("int64").value_counts()


def _borders(
    partly_drawn: bool, shape: tuple[int, ...], tile: Tile, *pieces: np.ndarray
) -> list[np.ndarray]:
    """For both sets of labels, (points, 5): the label, t, z, y and x of each pixel on a border."""
    corner = [side.start + kept.start for side, kept in zip(tile.region, tile.keep, strict=True)]
    # The image's edge is a border too, along each axis that it extends along.
    rims = [int(size > 1) for size in shape[1:]]
    inner = tuple(slice(rim, -rim or None) for rim in rims)
    found = []
    for labels in _compared(partly_drawn, *pieces):
        padded = np.pad(labels, [(0, 0), *((rim, rim) for rim in rims)])
        border = tile.crop(np.array([find_boundaries(one, mode="inner")[inner] for one in padded]))
        found.append(np.c_[tile.crop(labels)[border].astype(int), np.argwhere(border) + corner])
    return found


def _on(borders: np.ndarray, label: int, frame: int) -> np.ndarray:
    return borders[(borders[:, 0] == label) & (borders[:, 1] == frame), 2:]


def _distances(one: np.ndarray, other: np.ndarray) -> tuple[float, float]:
    if not len(one) or not len(other):
        return np.nan, np.nan
    ways = [KDTree(to).query(start)[0] for start, to in ((one, other), (other, one))]
    return max(way.max() for way in ways), max(np.quantile(way, 0.95) for way in ways)

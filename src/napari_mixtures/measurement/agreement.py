"""`agreement`: how well classes match the user's own labels."""

from collections.abc import Mapping
from functools import partial
from itertools import groupby
from typing import Any

import numpy as np
import pandas as pd
from scipy.spatial import KDTree
from skimage.segmentation import find_boundaries

from ..data import checks
from ..data.progress import Progress, part
from ..data.scan import Scan, Spacing
from ..engine.tiles import Region, Tile, map_regions
from .labelled import LabelImage, class_ids
from .pairing import best_pairs
from .sizes import heading, to_lengths, with_places
from .tables import require_few_rows

PERCENTILE = 0.95
"""Of "hausdorff95", which a few stray pixels do not decide."""


def agreement(
    labels: Any,
    reference: Any,
    *,
    pairs: str | Mapping[int, int] = "auto",
    partly_drawn: bool = False,
    names: Mapping[int, str] | None = None,
    axes: str | None = None,
    spacing: Spacing | None = None,
    unit: str | None = None,
    progress: Progress | None = None,
) -> pd.DataFrame:
    """Dice and Hausdorff distance, for each frame that `reference` has labels in and each class.

    Parameters
    ----------
    labels, names, axes, spacing, unit, progress
        As in `measure`.
    reference : Segmentation, Scan or array
        The labels to compare with. If they have a geometry, they are aligned with `labels` by it.
    pairs : {"auto", "id", "overlap"} or mapping of int to int, default "auto"
        Which class goes with each label in `reference`: that of the same ID, the best by overlap,
        or as in a mapping from class IDs to the reference's. "auto" pairs a mask by overlap, and
        other labels by ID. A mask has one label, which is 1 or the ID of no class.
    partly_drawn : bool, default False
        Leave out where `reference` is 0. Otherwise that is background.

    Returns
    -------
    DataFrame
        The Hausdorff distance is the furthest that either border strays from the other, and
        "hausdorff95" is the greater of the two borders' 95th percentiles. They are in the scan's
        unit, or in pixels, as "hausdorff_pixels", if the step along some axis is not known.

    Examples
    --------
    >>> agreement([[1, 1, 1], [0, 0, 0]], [[1, 0, 0], [0, 0, 0]])[["dice", "hausdorff"]]
       dice  hausdorff
    0   0.5        2.0
    """
    grid = LabelImage.of(labels, None, names, axes, spacing, unit)
    scan, regions = grid.scan, grid.regions()
    inputs = [grid.labels, grid.other(reference, "reference labels")]
    tiles = map_regions(partial(_overlaps, partly_drawn), inputs, regions, part(progress, 0, 0.4))
    counts = pd.concat(tiles).groupby(["t", "id", "reference"]).sum()
    drawn = counts[counts.index.get_level_values("reference") > 0].index.unique("t")
    if drawn.empty:
        raise ValueError("The reference labels are all 0. Paint some first.")
    matched = _pair_labels(pairs, counts.groupby(["id", "reference"]).sum())
    require_few_rows(len(matched), len(drawn))
    paired = pd.DataFrame(
        {"id": list(matched), "name": map(grid.name, matched), "reference": matched.values()}
    )
    table = drawn.to_frame(index=False).merge(paired, how="cross")

    def pixels(*keys: str) -> np.ndarray:
        rows = pd.MultiIndex.from_frame(table[list(keys)])
        return counts.groupby(list(keys)).sum().reindex(rows, fill_value=0).to_numpy()

    sizes = {"pixels": pixels("t", "id"), "reference_pixels": pixels("t", "reference")}
    total = sum(sizes.values())
    table["dice"] = 2 * pixels("t", "id", "reference") / np.where(total, total, np.nan)

    (lengths, length_unit), distances = _metric(scan), np.full((len(table), 2), np.nan)
    function = partial(_borders, partly_drawn, grid.shape)
    for frames, frame_regions in groupby(regions, lambda region: region[0]):
        share = (0.4 + 0.6 * end / scan.size("t") for end in (frames.start, frames.stop))
        rows = table.iloc[slice(*table["t"].searchsorted([frames.start, frames.stop]))]
        found = grid.with_neighbours(function, inputs, list(frame_regions), part(progress, *share))
        found = [
            _by_row(np.concatenate(tiles), rows[["t", side]], lengths)
            for side, tiles in zip(("id", "reference"), zip(*found, strict=True), strict=True)
        ]
        apart = _distances(*found)
        distances[apart.index] = apart
    table[[heading(name, length_unit) for name in ("hausdorff", "hausdorff95")]] = distances
    table = table.assign(**sizes)
    return with_places(table if "t" in scan.axes else table.drop(columns="t"), scan)


def _pair_labels(pairs: str | Mapping[int, int], shared: pd.Series) -> dict[int, int]:
    """Map class IDs to the reference's. `shared` counts pixels by ("id", "reference")."""
    if isinstance(pairs, Mapping) and pairs:
        checked = partial(checks.whole_number, "pairs", least=1)
        return {checked(class_id): checked(other) for class_id, other in pairs.items()}
    rule = checks.choice("pairs", pairs, ("auto", "id", "overlap"))
    classes, drawn = (set(shared.index.unique(side)) - {0} for side in ("id", "reference"))
    is_mask = len(drawn) == 1 and (drawn == {1} or drawn.isdisjoint(classes))
    if rule == "overlap" or (rule == "auto" and is_mask and classes):
        return best_pairs(shared)
    return {label: label for label in sorted(drawn)}


def _metric(scan: Scan) -> tuple[np.ndarray, str | None]:
    """The map from indices along z, y and x to lengths, and their unit."""
    if all(scan.known_step(axis) for axis in scan.spatial_axes if scan.size(axis) > 1):
        return to_lengths(scan), scan.unit
    return np.eye(3), "pixels"


def _comparable_labels(
    partly_drawn: bool, predicted: np.ndarray, truth: np.ndarray
) -> list[np.ndarray]:
    """Both label arrays as IDs. If `partly_drawn`, undrawn pixels are 0 in both."""
    predicted, truth = class_ids(predicted), class_ids(truth)
    return [predicted * (truth > 0) if partly_drawn else predicted, truth]


def _overlaps(partly_drawn: bool, region: Region, *pieces: np.ndarray) -> pd.Series:
    """The number of pixels in one region for each ("t", "id", "reference")."""
    predicted, truth = _comparable_labels(partly_drawn, *pieces)
    frames = np.repeat(np.r_[region[0]], predicted[0].size)
    pixels = pd.DataFrame({"t": frames, "id": predicted.ravel(), "reference": truth.ravel()})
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
    for labels in _comparable_labels(partly_drawn, *pieces):
        padded = np.pad(labels, [(0, 0), *((rim, rim) for rim in rims)])
        border = tile.crop(
            np.array([find_boundaries(frame, mode="inner")[inner] for frame in padded])
        )
        found.append(np.c_[tile.crop(labels)[border].astype(int), np.argwhere(border) + corner])
    return found


def _by_row(borders: np.ndarray, rows: pd.DataFrame, lengths: np.ndarray) -> np.ndarray:
    """(points, 4): a row's index and a place on its border. `rows` has each one's t and label."""
    keys = pd.DataFrame(borders[:, [1, 0]], columns=rows.columns).reset_index(names="point")
    pairs = keys.merge(rows.reset_index(names="row"))
    return np.c_[pairs["row"], borders[pairs["point"], 2:] @ lengths.T]


def _distances(*sides: np.ndarray) -> pd.DataFrame:
    """The Hausdorff distance and its 95th percentile, for each row that both sides have.

    Each side has shape (points, 4), as `_by_row` gives it.
    """
    both = np.intersect1d(*(pd.unique(side[:, 0]) for side in sides))
    if not len(both):
        return pd.DataFrame(np.empty((0, 2)), both.astype(int))
    # One tree serves every row, if the first axis sets rows further apart than any two pixels are.
    stretch = [4 * max(np.abs(side[:, 1:]).max() for side in sides) or 1.0, 1, 1, 1]
    ways = []
    for start, to in (sides, sides[::-1]):
        start = start[np.isin(start[:, 0], both)]
        nearest = pd.Series(KDTree(to * stretch).query(start * stretch)[0]).groupby(start[:, 0])
        ways.append(np.c_[nearest.max(), nearest.quantile(PERCENTILE)])
    return pd.DataFrame(np.maximum(*ways), both.astype(int))

"""Which new row of an image's table is about the same class or object as an old row."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from ..analysis.steps.base import TableLayout
from .csv_rows import Row

BOX = tuple(f"bbox-{side}" for side in range(6))
"""The columns of an object's bounding box: its first indices, and then one past its last."""
NEIGHBOURS = 4
"""How many of the nearest new objects an old one is compared with."""
MARGIN = 1 / 3
"""By how much the boxes' intersection over union must exceed the next best. A clump that has been
split overlaps two objects about equally, and so matches neither."""


def match_rows(old: Sequence[Row], new: Sequence[Row], layout: TableLayout) -> dict[int, int]:
    """Pair rows one to one, by their keys or by the overlap of their boxes.

    Returns
    -------
    dict of int to int
        For each index into `old` that has a partner, the index into `new`. Among equally good
        claims on a new row, the first wins.
    """
    groups: dict[tuple, tuple[list[int], list[int]]] = {}
    for side, rows in enumerate((old, new)):
        for index, row in enumerate(rows):
            # pandas saves a column of whole numbers with a gap in it as 1.0, 2.0 and so on.
            key = tuple(row.get(name, "").removesuffix(".0") for name in layout.keys)
            groups.setdefault(key, ([], []))[side].append(index)
    pairs = {}
    for before, after in groups.values():
        if not (before and after):
            continue
        if not layout.by_overlap:
            pairs[before[0]] = after[0]
            continue
        found = _match_boxes(_boxes([old[i] for i in before]), _boxes([new[i] for i in after]))
        pairs |= {before[i]: after[j] for i, j in found.items()}
    return pairs


def _boxes(rows: Sequence[Row]) -> np.ndarray:
    """(N, 2, 3) corners. A picture's boxes are one slice deep, and a row without one has NaN."""
    cells = pd.DataFrame([[row.get(name) for name in BOX] for row in rows])
    sides = cells.apply(pd.to_numeric, errors="coerce").to_numpy(float)
    flat = np.insert(sides[:, :4], [0, 2], [0, 1], axis=1)
    return np.where(np.isnan(sides[:, 4:5]), flat, sides).reshape(-1, 2, 3)


def _match_boxes(old: np.ndarray, new: np.ndarray) -> dict[int, int]:
    """Pair old and new boxes (N, 2, 3) one to one by intersection over union: old index to new."""
    old, new = np.nan_to_num(old), np.nan_to_num(new)
    ranks = list(range(1, min(NEIGHBOURS, len(new)) + 1))
    nearest = KDTree(new.mean(axis=1)).query(old.mean(axis=1), ranks)[1]
    first, second = old[:, None], new[nearest]
    shared = np.minimum(first, second)[..., 1, :] - np.maximum(first, second)[..., 0, :]
    intersection = shared.clip(0).prod(axis=-1)
    union = np.ptp(first, axis=2).prod(-1) + np.ptp(second, axis=2).prod(-1) - intersection
    overlaps = intersection / np.maximum(union, 1)
    runner_up, best = np.sort(np.pad(overlaps, ((0, 0), (1, 0))), axis=1)[:, -2:].T
    claims: dict[int, int] = {}
    for index in np.argsort(-best, kind="stable").tolist():
        if best[index] == 1 or best[index] - runner_up[index] > MARGIN:
            claims.setdefault(int(nearest[index, overlaps[index].argmax()]), index)
    return {index: partner for partner, index in claims.items()}

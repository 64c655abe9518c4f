"""Statistics of regions, with confidence intervals that allow for correlated pixels.

A region is cut into cells several grains wide, which are all but independent. The scatter of their
sums gives the covariance of the region's means (Liang and Zeger's cluster-robust estimate, 1986).
Means drawn with that covariance give each statistic's interval, whatever its form.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product

import numpy as np
import pandas as pd
from scipy import special

from ...data import checks
from ...data.progress import Progress
from ...engine.tiles import Named, Region, over_regions
from ...measurement.tables import require_few_rows

CELL = 4
"""A cell's side, in lengths of correlation."""
SHARED = 1 / np.pi
"""The mean lag of a Gaussian correlation, in its lengths: so much crosses a cell's side."""
BOX = (8, 512, 512)
"""About so many pixels along z, y and x are read at a time."""
DRAWS = 2000
FEWEST_CELLS = 2.0
"""A region with fewer has no interval."""


@dataclass(frozen=True, eq=False)
class Estimand:
    """What is measured in regions.

    `terms` takes the `planes` at N pixels, (P, N), to what is averaged, (M, N), and `statistics`
    takes those means (M, ...) to one array for each of the `names`. A pixel counts where any plane
    is finite. `lengths` are the pixels along z, y and x that make one independent sample,
    and a `cell` is this many of them a side.
    """

    planes: Named
    terms: Callable[[np.ndarray], np.ndarray]
    statistics: Callable[[np.ndarray], Sequence[np.ndarray]]
    names: Sequence[str]
    lengths: Sequence[float]
    cell: float = CELL


def region_table(
    estimand: Estimand,
    shape: tuple[int, ...],
    labels: Named | None,
    confidence: float,
    progress: Progress,
) -> pd.DataFrame:
    """A row for each frame, region and name, in a scan of this shape along t, z, y and x."""
    lengths = np.minimum(estimand.lengths, shape[1:])
    cell = np.where(
        np.array(shape[1:]) > 1, np.ceil(estimand.cell * (lengths - 1) + 1.5), 1
    ).astype(int)
    steps = (1, *(cell * np.maximum(np.array(BOX) // cell, 1)).tolist())
    corners = product(*(range(0, size, step) for size, step in zip(shape, steps, strict=True)))
    boxes = [
        tuple(
            slice(at, min(at + step, size))
            for at, step, size in zip(one, steps, shape, strict=True)
        )
        for one in corners
    ]
    inputs = [estimand.planes, *([] if labels is None else [labels])]
    found = over_regions(partial(_products, estimand.terms, cell), inputs, boxes, progress)
    totals: dict[tuple[int, int], np.ndarray] = {}
    for box, products in zip(boxes, found, strict=True):
        for label, one in products.items():
            totals[box[0].start, label] = totals.get((box[0].start, label), 0) + one
    require_few_rows(len(totals), len(estimand.names))
    leak = float(np.prod(1 - SHARED * (lengths - 1) / cell * (cell < shape[1:])))
    rows = []
    for (frame, label), total in sorted(totals.items()):
        pixels = int(total[0, 0])
        samples = round(pixels / float(np.prod(lengths)), 1)
        estimates = _estimates(estimand.statistics, total[0], total[1:], leak, confidence)
        for name, estimate in zip(estimand.names, estimates, strict=True):
            rows.append((frame, label, name, *estimate, pixels, samples))
    columns = ["frame", "region", "map", "value", "low", "high", "pixels", "independent_samples"]
    return pd.DataFrame(rows, columns=columns)


def _products(
    terms: Callable[[np.ndarray], np.ndarray],
    cell: np.ndarray,
    box: Region,
    planes: np.ndarray,
    labels: np.ndarray | None = None,
) -> dict[int, np.ndarray]:
    """For each label, the totals of its cells' counts and sums, above those of their products."""
    planes = planes.reshape(-1, *planes.shape[-3:])
    counted = np.isfinite(planes).any(axis=0)
    labels = np.broadcast_to(1 if labels is None else labels[0], counted.shape)
    at = np.nonzero(counted & (labels != 0))
    if not len(at[0]):
        return {}
    ids = labels[at].astype(float)
    if not (np.abs(ids - np.rint(ids)) <= checks.LABEL_ROUNDING).all():
        raise ValueError("regions must be integer labels, but some are fractions.")
    places = np.ravel_multi_index(np.array(at) // cell[:, None], counted.shape)
    keys, index = np.unique(
        np.rint(ids).astype(np.int64) * counted.size + places, return_inverse=True
    )
    own = terms(planes[:, at[0], at[1], at[2]].astype(float))
    sums = np.array([np.bincount(index), *(np.bincount(index, term) for term in own)])
    owners, starts = np.unique(keys // counted.size, return_index=True)
    parts = zip(owners.tolist(), np.split(sums, starts[1:], axis=1), strict=True)
    return {label: np.vstack([one.sum(axis=1), one @ one.T]) for label, one in parts}


def _estimates(
    statistics: Callable[[np.ndarray], Sequence[np.ndarray]],
    sums: np.ndarray,
    products: np.ndarray,
    leak: float,
    confidence: float,
) -> np.ndarray:
    """Each statistic's value, and the low and high ends of its interval."""
    means, cells = sums[1:] / sums[0], sums[0] ** 2 / products[0, 0]
    with np.errstate(invalid="ignore", divide="ignore"):
        values = np.array(statistics(means[:, None]))
        if cells < FEWEST_CELLS:
            return np.c_[values, values * np.nan, values * np.nan]
        centring = np.c_[-means, np.eye(len(means))] / sums[0]
        variances, axes = np.linalg.eigh(
            centring @ products @ centring.T * cells / (cells - 1) / leak
        )
        # Stretched as far as Student's t is wider than the normal at the interval's end.
        end = (1 + confidence) / 2
        stretch = special.stdtrit(cells - 1, end) / special.ndtri(end)
        normal = np.random.default_rng(0).normal(size=(len(means), DRAWS // 2))
        root = (axes * np.sqrt(np.maximum(variances, 0))) @ axes.T
        drawn = np.array(statistics(means[:, None] + stretch * root @ np.c_[normal, -normal]))
    # A draw that no data could give, such as a negative power, leaves that end open.
    low = np.quantile(np.nan_to_num(drawn, nan=-np.inf), 1 - end, axis=1, method="lower")
    high = np.quantile(np.nan_to_num(drawn, nan=np.inf), end, axis=1, method="higher")
    ends = np.c_[np.minimum(low, values[:, 0]), np.maximum(high, values[:, 0])]
    return np.c_[values, np.where(np.isfinite(ends), ends, np.nan)]

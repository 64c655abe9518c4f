"""Statistics of regions, with confidence intervals that allow for correlated pixels.

A region is divided into cells several correlation lengths wide, which are nearly independent. The
scatter of their sums gives a cluster-robust covariance of the region's means [1]_. Means that are
drawn with that covariance give the interval of any function of them.

References
----------
.. [1] Liang and Zeger (1986). Longitudinal data analysis using generalized linear models.
       Biometrika 73(1).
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
from ...engine.tiles import NamedArray, Region, map_regions
from ...measurement.tables import require_few_rows

CELL_SIDE = 4
"""A cell's default side, in correlation lengths."""
MEAN_LAG = 1 / np.pi
"""The mean absolute lag of a Gaussian correlation, in correlation lengths. It gives the share of
the covariance that crosses a cell's side, and that the cells' scatter therefore misses.
"""
BOX = (8, 512, 512)
"""About this many pixels along z, y and x are read at a time."""
DRAWS = 2000
"""How many Monte Carlo draws an interval is taken from."""
MIN_CELLS = 2.0
"""A region with a lower effective number of cells has no interval."""


@dataclass(frozen=True, eq=False)
class Estimand:
    """Statistics that are functions of means over a region.

    Attributes
    ----------
    planes : NamedArray
        P values for each pixel. A pixel counts if any of them is finite.
    terms : callable
        Takes the values of N pixels, (P, N), to the M terms that are averaged, (M, N).
    statistics : callable
        Takes means (M, ...) to one array for each of the `names`.
    names : sequence of str
    lengths : sequence of float
        The correlation lengths: the pixels along z, y and x that make one independent sample.
    cell : float
        A cell's side, in correlation lengths.
    """

    planes: NamedArray
    terms: Callable[[np.ndarray], np.ndarray]
    statistics: Callable[[np.ndarray], Sequence[np.ndarray]]
    names: Sequence[str]
    lengths: Sequence[float]
    cell: float = CELL_SIDE


def region_table(
    estimand: Estimand,
    shape: tuple[int, ...],
    labels: NamedArray | None,
    confidence: float,
    progress: Progress,
) -> pd.DataFrame:
    """A table with a row for each frame, region and statistic.

    `shape` is the scan's along t, z, y and x. Without `labels`, all pixels are region 1. The
    columns are frame, region, map, value, low, high, pixels and independent_samples.
    """
    lengths = np.minimum(estimand.lengths, shape[1:])
    cell = np.where(
        np.array(shape[1:]) > 1, np.ceil(estimand.cell * (lengths - 1) + 1.5), 1
    ).astype(int)
    steps = (1, *(cell * np.maximum(np.array(BOX) // cell, 1)).tolist())
    corners = product(*(range(0, size, step) for size, step in zip(shape, steps, strict=True)))
    boxes = [
        tuple(
            slice(start, min(start + step, size))
            for start, step, size in zip(corner, steps, shape, strict=True)
        )
        for corner in corners
    ]
    inputs = [estimand.planes, *([] if labels is None else [labels])]
    per_box = map_regions(partial(_cell_moments, estimand.terms, cell), inputs, boxes, progress)
    totals: dict[tuple[int, int], np.ndarray] = {}
    for box, products in zip(boxes, per_box, strict=True):
        for label, moments in products.items():
            totals[box[0].start, label] = totals.get((box[0].start, label), 0) + moments
    require_few_rows(len(totals), len(estimand.names))
    captured = float(np.prod(1 - MEAN_LAG * (lengths - 1) / cell * (cell < shape[1:])))
    rows = []
    for (frame, label), total in sorted(totals.items()):
        pixels = int(total[0, 0])
        samples = round(pixels / float(np.prod(lengths)), 1)
        estimates = _estimates(estimand.statistics, total[0], total[1:], captured, confidence)
        for name, estimate in zip(estimand.names, estimates, strict=True):
            rows.append((frame, label, name, *estimate, pixels, samples))
    columns = ["frame", "region", "map", "value", "low", "high", "pixels", "independent_samples"]
    return pd.DataFrame(rows, columns=columns)


def _cell_moments(
    terms: Callable[[np.ndarray], np.ndarray],
    cell: np.ndarray,
    box: Region,
    planes: np.ndarray,
    labels: np.ndarray | None = None,
) -> dict[int, np.ndarray]:
    """The moments of each label's cells in one box, as an array (M + 2, M + 1) by label.

    A cell's vector is its pixel count and the sums of its M terms. The first row is the total of
    those vectors, and the other rows are the total of their outer products.
    """
    planes = planes.reshape(-1, *planes.shape[-3:])
    counted = np.isfinite(planes).any(axis=0)
    labels = np.broadcast_to(1 if labels is None else labels[0], counted.shape)
    pixels = np.nonzero(counted & (labels != 0))
    if not len(pixels[0]):
        return {}
    ids = labels[pixels].astype(float)
    if not (np.abs(ids - np.rint(ids)) <= checks.LABEL_ROUNDING).all():
        raise ValueError("regions must be integer labels, but some are fractions.")
    places = np.ravel_multi_index(np.array(pixels) // cell[:, None], counted.shape)
    keys, index = np.unique(
        np.rint(ids).astype(np.int64) * counted.size + places, return_inverse=True
    )
    values = terms(planes[:, pixels[0], pixels[1], pixels[2]].astype(float))
    sums = np.array([np.bincount(index), *(np.bincount(index, term) for term in values)])
    present, starts = np.unique(keys // counted.size, return_index=True)
    parts = zip(present.tolist(), np.split(sums, starts[1:], axis=1), strict=True)
    return {
        label: np.vstack([cell_sums.sum(axis=1), cell_sums @ cell_sums.T])
        for label, cell_sums in parts
    }


def _estimates(
    statistics: Callable[[np.ndarray], Sequence[np.ndarray]],
    sums: np.ndarray,
    products: np.ndarray,
    captured: float,
    confidence: float,
) -> np.ndarray:
    """Each statistic's value, and the low and high ends of its interval, as (statistics, 3).

    `sums` (M + 1,) and `products` (M + 1, M + 1) are from `_cell_moments`. `captured` is the share
    of the covariance that lies within cells.
    """
    means, cells = sums[1:] / sums[0], sums[0] ** 2 / products[0, 0]
    with np.errstate(invalid="ignore", divide="ignore"):
        values = np.array(statistics(means[:, None]))
        if cells < MIN_CELLS:
            return np.c_[values, values * np.nan, values * np.nan]
        centring = np.c_[-means, np.eye(len(means))] / sums[0]
        variances, axes = np.linalg.eigh(
            centring @ products @ centring.T * cells / (cells - 1) / captured
        )
        # Stretched as far as Student's t is wider than the normal at the interval's end.
        end = (1 + confidence) / 2
        t_factor = special.stdtrit(cells - 1, end) / special.ndtri(end)
        normal = np.random.default_rng(0).normal(size=(len(means), DRAWS // 2))
        root = (axes * np.sqrt(np.maximum(variances, 0))) @ axes.T
        drawn = np.array(statistics(means[:, None] + t_factor * root @ np.c_[normal, -normal]))
    # A draw that no data could give, such as a negative power, leaves that end open.
    low = np.quantile(np.nan_to_num(drawn, nan=-np.inf), 1 - end, axis=1, method="lower")
    high = np.quantile(np.nan_to_num(drawn, nan=np.inf), end, axis=1, method="higher")
    ends = np.c_[np.minimum(low, values[:, 0]), np.maximum(high, values[:, 0])]
    return np.c_[values, np.where(np.isfinite(ends), ends, np.nan)]

"""The typical size of an image's objects, and the specks that are far smaller."""

import numpy as np

SPECK_SHARE = 0.15
"""An object under this share of the typical size is a speck. Half an object at an edge is not."""


def estimate_typical_size(sizes: np.ndarray, masses: np.ndarray | None = None) -> float:
    """Return the typical size among objects of these `sizes` (N,), in their unit.

    It is a median in which each object is weighted by the square root of its size. With equal
    weights fragments would decide it, and with weights by size, clumps. Specks are removed first,
    so that their number does not matter. They are judged against the lower quartile, weighted by
    `masses` (N,) such as total brightness, or else by size.
    """
    if not len(sizes):
        return 1.0
    sizes = sizes[
        sizes >= SPECK_SHARE * weighted_quantile(sizes, 0.25, sizes if masses is None else masses)
    ]
    return weighted_quantile(sizes, 0.5, np.sqrt(sizes))


def weighted_quantile(values: np.ndarray, quantile: float, weights: np.ndarray) -> float:
    """Return the least of `values` (N,) at which the cumulative weight reaches `quantile`."""
    return float(np.quantile(values, quantile, weights=weights, method="inverted_cdf"))

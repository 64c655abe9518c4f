"""Read a probabilistic atlas from the `priors` argument, and put it on an image's grid."""

from typing import Any

import dask.array as da
import numpy as np

from ..data.scan import GUESSED_AXES, Scan, as_array, as_scan
from ..engine.tiles import NamedArray
from .source import on_grid


def atlas_maps(priors: Any) -> list[Any] | None:
    """A probability map for each class, or None if these `priors` are a word or plain numbers."""
    if isinstance(priors, list | tuple):
        return (
            list(priors)
            if all(isinstance(prior_map, Scan) or np.ndim(prior_map) > 1 for prior_map in priors)
            else None
        )
    if not isinstance(priors, Scan):
        return list(as_array(priors)) if len(getattr(priors, "shape", ())) > 2 else None
    if priors.metadata.get(GUESSED_AXES):
        return list(priors.data)
    # A NIfTI file holds the classes where it would hold time.
    axis = next((axis for axis in "ct" if priors.size(axis) > 1), priors.axes[0])
    scan = as_scan(priors, priors.axes.replace(axis, "c")) if "c" not in priors.axes else priors
    planes = np.moveaxis(scan.data, scan.axes.index("c"), 0)
    return [scan.with_labels(plane) for plane in planes]


def stack_on_grid(maps: list[Any], scan: Scan) -> NamedArray:
    """The maps as one array on a scan's grid, class axis first. It is lazy if the scan is."""
    aligned = [on_grid("atlas", prior_map, scan) for prior_map in maps]
    if len({prior_map.axes for prior_map in aligned}) > 1:
        raise ValueError("Either every map of the atlas has a time axis, or none does.")
    lazy = any(isinstance(prior_map.array, da.Array) for prior_map in aligned)
    stack = (da if lazy else np).stack([prior_map.array for prior_map in aligned])
    if not lazy and stack.min() < 0 and stack.min() < -0.01 * stack.max():
        raise ValueError(f"The atlas holds {stack.min():g}, but must hold probabilities.")
    return NamedArray(stack, "k" + aligned[0].axes)

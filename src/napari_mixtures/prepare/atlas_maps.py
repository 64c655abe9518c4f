"""An atlas as the user gave it, laid on the image."""

from typing import Any

import dask.array as da
import numpy as np

from ..data.scan import GUESSED_AXES, Scan, as_array, as_scan
from ..engine.tiles import Named
from .source import on_grid


def atlas_maps(priors: Any) -> list[Any] | None:
    """A probability map for each class, or None if these `priors` are a word or plain numbers."""
    if isinstance(priors, list | tuple):
        return (
            list(priors)
            if all(isinstance(one, Scan) or np.ndim(one) > 1 for one in priors)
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


def on_image(maps: list[Any], scan: Scan) -> Named:
    """The maps as one array on a scan's grid, class axis first. It is lazy if the scan is."""
    laid = [on_grid("atlas", one, scan) for one in maps]
    if len({one.axes for one in laid}) > 1:
        raise ValueError("Either every map of the atlas has a time axis, or none does.")
    lazy = any(isinstance(one.array, da.Array) for one in laid)
    stack = (da if lazy else np).stack([one.array for one in laid])
    if not lazy and stack.min() < 0 and stack.min() < -0.01 * stack.max():
        raise ValueError(f"The atlas holds {stack.min():g}, but must hold probabilities.")
    return Named(stack, "k" + laid[0].axes)

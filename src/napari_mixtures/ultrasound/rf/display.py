"""From an envelope to grey levels and back: log compression, gain curve, edge enhancement."""

from functools import partial
from itertools import product
from typing import Any

import dask
import numpy as np
from scipy import ndimage

from ...data.scan import Array
from .arrays import map_blocks, real_values, require_positive

WHITE = 255.0
"""The top of the grey scale, as in a scanner's 8-bit export."""

DYNAMIC_RANGE_DB = 60.0

MAX_RANGE_DB = 200.0
"""More than any digitiser spans, and well within what float32 can hold."""

UNDERSHOOT = 0.05
"""Of the reference: a filter may ring this far below 0, but lower values are no envelope."""

EDGE_SIGMA = 2.0
"""In pixels: the blur that edge enhancement takes away, about one speckle deep."""

# The brightness reference reads a few frames, and a few windows of one that is very large.
REFERENCE_FRAMES = 5
REFERENCE_WINDOWS = 4
REFERENCE_WINDOW_SIZE = 1024


def log_compress(
    envelope: Any, *, dynamic_range_db: float = DYNAMIC_RANGE_DB, reference: float | None = None
) -> Array:
    """Grey levels from 0 to 255 (float32) that are linear in decibels.

    The amplitude `reference` becomes 255, one `dynamic_range_db` below it becomes 0, and the rest
    is clipped. By default it is `brightness_reference(envelope)`, which all frames share.
    """
    data = real_values(envelope, min_axes=0)
    require_dynamic_range(dynamic_range_db)
    reference = brightness_reference(data) if reference is None else reference
    require_positive(reference=reference)
    return map_blocks(partial(_compress, range_db=dynamic_range_db, reference=reference), data)


def decompress(
    grey: Any, *, dynamic_range_db: float, reference: float = 1.0, white: float = WHITE
) -> Array:
    """The linear envelope (float32) behind log-compressed grey levels from 0 to `white`.

    `white` becomes `reference`, and 0 becomes the amplitude `dynamic_range_db` below that.
    """
    data = real_values(grey, min_axes=0)
    require_dynamic_range(dynamic_range_db)
    require_positive(reference=reference, white=white)
    expand = partial(_expand, range_db=dynamic_range_db, reference=reference, white=white)
    return map_blocks(expand, data)


def brightness_reference(envelope: Any) -> float:
    """The largest amplitude in a few evenly spread frames (the last two axes).

    What is read depends on the shape alone, so lazy and eager data agree.
    """
    data = real_values(envelope, min_axes=0)
    leading = data.shape[:-2]
    frames = _spread(int(np.prod(leading)) - 1, REFERENCE_FRAMES)
    parts = [
        data[(*np.unravel_index(frame, leading), *window)]
        for frame in frames
        for window in product(*map(_windows, data.shape[-2:]))
    ]
    peaks = [np.where(np.isfinite(part), part, 0).max() for part in parts]
    peak = float(max(dask.compute(*peaks)))
    if peak <= 0:
        raise ValueError(
            f"There is no echo to set the brightness by: the largest amplitude in frames {frames} "
            f"is {peak:g}. Check the input, or give the amplitude of white as `reference`."
        )
    return peak


def gain_curve(grey: np.ndarray, gamma: float) -> np.ndarray:
    """Bend the grey scale between black and white: `gamma` above 1 darkens faint echoes."""
    return WHITE * (grey / WHITE) ** gamma


def enhance_edges(grey: np.ndarray, amount: float, inside: np.ndarray) -> np.ndarray:
    """An unsharp mask of one frame. Only known pixels `inside` count, so the rim gets no halo."""
    known = inside & np.isfinite(grey)
    total = ndimage.gaussian_filter(np.where(known, grey, 0), EDGE_SIGMA)
    weight = ndimage.gaussian_filter(known.astype(np.float32), EDGE_SIGMA)
    blurred = np.divide(total, weight, out=grey.copy(), where=known)
    return np.clip(grey + amount * (grey - blurred), 0, WHITE)


def require_dynamic_range(dynamic_range_db: float) -> None:
    require_positive(dynamic_range_db=dynamic_range_db)
    if dynamic_range_db > MAX_RANGE_DB:
        raise ValueError(
            f"dynamic_range_db={dynamic_range_db} must be {MAX_RANGE_DB:g} or less. "
            "Scanners use 40 to 80 dB."
        )


def _compress(envelope: np.ndarray, range_db: float, reference: float) -> np.ndarray:
    ratio = _finite_or_nan(envelope) / reference
    if np.any(ratio < -UNDERSHOOT):
        raise ValueError(
            f"An envelope is not negative, but this reaches {np.nanmin(ratio) * reference:g}. "
            "If it is RF, take its envelope() first."
        )
    decibels = 20 * np.log10(np.clip(ratio, 10 ** (-MAX_RANGE_DB / 20), 1))
    return (WHITE * np.maximum(1 + decibels / range_db, 0)).astype(np.float32)


def _expand(grey: np.ndarray, range_db: float, reference: float, white: float) -> np.ndarray:
    level = _finite_or_nan(grey) / white
    if np.any((level < -UNDERSHOOT) | (level > 1 + UNDERSHOOT)):
        raise ValueError(
            f"Grey levels run from {np.nanmin(level) * white:g} to {np.nanmax(level) * white:g}, "
            f"but the scale is 0 to white={white:g}. Start it at 0, and give its top as `white`."
        )
    return (reference * 10 ** ((level - 1) * range_db / 20)).astype(np.float32)


def _finite_or_nan(values: np.ndarray) -> np.ndarray:
    return np.where(np.isfinite(values), values.astype(np.float64), np.nan)


def _spread(last: int, count: int) -> list[int]:
    """Up to `count` different indices from 0 to `last`, evenly spread."""
    return sorted({round(last * step / (count - 1)) for step in range(count)})


def _windows(size: int) -> list[slice]:
    if size <= REFERENCE_WINDOWS * REFERENCE_WINDOW_SIZE:
        return [slice(None)]
    starts = _spread(size - REFERENCE_WINDOW_SIZE, REFERENCE_WINDOWS)
    return [slice(start, start + REFERENCE_WINDOW_SIZE) for start in starts]

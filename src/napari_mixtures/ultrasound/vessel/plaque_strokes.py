"""Convert strokes on plaque between label images and the run-length code that contours hold.

A frame's `runs` are integers of shape (runs, 4): the row, the first column, the number of columns
and the label of each horizontal run of painted pixels.
"""

from collections.abc import Sequence

import numpy as np

from ...data.checks import LABEL_ROUNDING
from ...engine.tiles import NamedArray, Region, map_regions
from .frames import BATCH, Frames
from .parts import ECHO_CLASSES


def read_runs(frames: Frames, strokes: NamedArray, wanted: Sequence[int]) -> dict[int, np.ndarray]:
    """The runs of `strokes` in each of the `wanted` frames that has any."""
    by_frame: dict[int, np.ndarray] = {}
    for start in range(0, len(wanted), BATCH):
        batch = wanted[start : start + BATCH]
        found = zip(batch, map_regions(_encode, [strokes], frames.regions(batch)), strict=True)
        by_frame |= {frame: runs for frame, runs in found if len(runs)}
    return by_frame


def decode(runs: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """One frame's label image, of this `shape`, from its `runs`."""
    labels = np.zeros(shape, np.uint8)
    for row, column, length, label in runs:
        labels[row, column : column + length] = label
    return labels


def _encode(region: Region, strokes: np.ndarray) -> np.ndarray:
    """The runs of one frame's `strokes` (..., y, x), in any channel."""
    plane = strokes.reshape(-1, *strokes.shape[-2:]).max(axis=0)
    rows, columns = np.nonzero(plane)
    values = plane[rows, columns].astype(float)
    labels = np.rint(values)
    known = np.isin(labels, [tissue.id for tissue in ECHO_CLASSES])
    if (unknown := values[~known | (np.abs(values - labels) > LABEL_ROUNDING)]).size:
        raise ValueError(
            f"The plaque's scribbles hold {unknown[0]:g}. Paint 1 on soft, 2 on fibrous and 3 on "
            "calcified plaque. A shadow is marked by an arc."
        )
    steps = np.diff([rows, columns, labels], prepend=-1).T
    starts = np.flatnonzero(np.any(steps != (0, 1, 0), axis=1))
    lengths = np.diff(starts, append=len(rows))
    return np.column_stack([rows[starts], columns[starts], lengths, labels[starts]]).astype(int)

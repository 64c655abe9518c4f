"""A mosaic's seams: rows and columns of one value, which are filled in from either side."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ...engine.tiles import Region

MAX_WIDTH = 4
"""In pixels. A wider gap is not a seam, since interpolation would invent too much."""
HALO = np.array([0, 1, 1]) * MAX_WIDTH
"""How far `Seams.filled` reads along z, y and x, in pixels."""


@dataclass(frozen=True)
class SeamTuning:
    """The tuned values of the detection of seams."""

    min_length: int = 32
    """In pixels. A shorter row may be constant by chance."""
    min_values: int = 4
    """The distinct values beside a seam. With fewer, the image itself has no noise."""
    min_crossing: int = 8
    """On a background that is clipped to its value, a seam must cross this many bright pixels."""
    bright: float = 0.1
    """Those differ from the seam by this fraction of the image's range, on both sides."""


TUNING = SeamTuning()


@dataclass(frozen=True, eq=False)
class Seams:
    """The indices of the `rows` and `columns` that are seams, in every plane of a scan."""

    rows: np.ndarray
    columns: np.ndarray

    @classmethod
    def of(cls, plane: np.ndarray) -> Self | None:
        """Find the seams of a plane (Y, X). They have its lowest or its highest value."""
        ends = plane.min(), plane.max()
        rows, columns = _seam_rows(plane, ends), _seam_rows(plane.T, ends)
        return cls(rows, columns) if len(rows) + len(columns) else None

    def filled(self, values: np.ndarray, region: Region) -> np.ndarray:
        """Interpolate linearly across the seams of `values` (..., Y, X), which lie in `region`."""
        values = values.copy()
        for lines, seams, span in (
            (values.swapaxes(-1, -2), self.rows, region[-2]),
            (values, self.columns, region[-1]),
        ):
            is_seam = np.isin(np.r_[span], seams)
            gaps, known = np.flatnonzero(is_seam), np.flatnonzero(~is_seam)
            if gaps.size and known.size:
                following = np.searchsorted(known, gaps)
                before, after = (known.take(following - k, mode="clip") for k in (1, 0))
                weights = ((gaps - before) / np.maximum(after - before, 1)).astype(np.float32)
                first = lines[..., before]
                lines[..., gaps] = first + weights * (lines[..., after] - first)
        return values


def _seam_rows(plane: np.ndarray, ends: tuple[float, float]) -> np.ndarray:
    """The indices of a plane's rows that are seams with one of these two values."""
    if plane.shape[1] < TUNING.min_length:
        return np.empty(0, int)
    is_constant = np.isin(plane[:, 0], ends) & (plane[:, 0] == plane[:, plane.shape[1] // 2])
    is_constant[is_constant] = np.ptp(plane[is_constant], axis=1) == 0
    edges = np.flatnonzero(np.diff(is_constant, prepend=False, append=False))
    rows: list[int] = []
    for start, stop in edges.reshape(-1, 2).tolist():
        if start == 0 or stop == len(plane) or stop - start > MAX_WIDTH:
            continue
        sides = plane[[start - 1, stop]]
        steps = np.abs(sides - plane[start, 0]).min(axis=0)
        crossing = np.count_nonzero(steps > TUNING.bright * (ends[1] - ends[0]))
        is_visible = np.median(steps) > 0 or crossing >= TUNING.min_crossing
        if is_visible and min(len(np.unique(side)) for side in sides) >= TUNING.min_values:
            rows += range(start, stop)
    return np.array(rows, int)

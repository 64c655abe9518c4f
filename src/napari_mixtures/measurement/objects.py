"""`find_objects`: a class as separate, numbered objects."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from ..data import checks
from ..data.progress import Progress, part
from ..data.scan import Array, Scan, Spacing
from ..engine.tiles import Named, Output, Tile, map_tiles
from .components import Components
from .labelled import Labelled, class_ids
from .sizes import extent, extent_axes, heading, start, to_lengths, with_places
from .sums import label_sums

ROUNDING = 1e-9
"""An object of just the minimum size stays, though 0.1² is not exactly 0.01."""


@dataclass(frozen=True, eq=False)
class Objects:
    """`labels` numbers the objects from 1, on through the frames. `table` has a row for each."""

    labels: Array = field(repr=False)
    table: pd.DataFrame

    @property
    def features(self) -> pd.DataFrame:
        """The table as the `features` of a napari Labels layer."""
        return self.table.rename(columns={"id": "index"})


def find_objects(
    labels: Any,
    class_id: int | Sequence[int],
    image: Any = None,
    *,
    min_size: float = 0,
    fill_holes: bool = False,
    axes: str | None = None,
    spacing: Spacing | None = None,
    unit: str | None = None,
    progress: Progress | None = None,
) -> Objects:
    """The connected parts of one class, or of several together. Frames are never joined.

    Parameters
    ----------
    labels, image, axes, spacing, unit, progress
        As in `measure`. Lazy labels give lazy ones.
    class_id : int or sequence of int
    min_size : float, default 0
        The least area or volume to keep, as the table gives it, once holes are filled.
    fill_holes : bool, default False
        Make whatever an object encloses a part of it.

    Returns
    -------
    Objects
        Its labels lie on the image's pixels. A centre along an axis whose step is not known is in
        pixels, as "centre_z_pixels".

    Examples
    --------
    >>> find_objects([[1, 0, 1], [1, 0, 0]], 1).table["pixels"].tolist()
    [2, 1]
    """
    grid = Labelled.of(labels, image, None, axes, spacing, unit)
    wanted = [checks.whole_number("class_id", one, 1) for one in np.ravel(class_id).tolist()]
    if not wanted or (grid.names and not set(wanted) <= set(grid.names)):
        raise ValueError(f"class_id={class_id!r} must be among the classes {list(grid.names)}.")
    checks.number("min_size", min_size, 0, np.inf)
    own_axes, output = grid.labels.axes, Output(grid.labels.axes, bool)
    mask = map_tiles(partial(_among, wanted), [grid.labels], grid.tiles, (0, 0, 0), output)
    if fill_holes:
        gaps = Components.of(grid, Named(~mask, own_axes), part(progress, 0, 0.3))
        mask = ~gaps.painted(~gaps.enclosed)
    parts = Components.of(grid, Named(mask, own_axes), part(progress, 0.3 * fill_holes, 0.6))
    title, size = extent(grid.scan, extent_axes(grid.scan))
    kept = parts.sizes * size >= min_size * (1 - ROUNDING)
    numbered = parts.painted((np.cumsum(kept) * kept).astype(np.min_scalar_type(kept.sum())))

    scan, objects = grid.scan, replace(grid, labels=Named(numbered, own_axes))
    by = "t" * ("t" in own_axes)
    table = label_sums(objects, by, part(progress, 0.6, 1), scan.spatial_axes).reset_index()
    table.insert(0, "id", table.pop("id").astype("int64"))
    table.insert(len(by) + 2, title, table["pixels"] * size)
    return Objects(numbered, with_places(_with_centres(table, scan), scan))


def _with_centres(table: pd.DataFrame, scan: Scan) -> pd.DataFrame:
    """Mean indices in the columns "z", "y" and "x" as positions."""
    lengths = table.reindex(columns=list("zyx"), fill_value=0).to_numpy(float) @ to_lengths(scan).T
    for axis in scan.spatial_axes:
        table[axis] = start(scan, axis) + lengths[:, "zyx".index(axis)]
        unit = scan.unit if scan.known_step(axis) else "pixels"
        table = table.rename(columns={axis: heading(f"centre_{axis}", unit)})
    return table


def _among(wanted: list[int], tile: Tile, labels: np.ndarray) -> np.ndarray:
    return np.isin(class_ids(labels), wanted)

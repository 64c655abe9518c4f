"""What `find_objects` returns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from ..data.decision import Decision
from ..data.result import Layout, Result
from ..data.scan import Array, Scan
from ..engine.tiles import GRID, NamedArray
from ..measurement.sizes import extent, extent_axes, with_places
from .filters import Limits, checked_limits, within_limits
from .numbered import map_ids
from .tally import ObjectCounts, frames_of
from .tiling import tile_chunks


@dataclass(frozen=True, eq=False)
class Objects(Result):
    """Numbered objects on an image.

    Attributes
    ----------
    labels : array
        The image's shape without `c`. Objects are numbered from 1, on through the frames, unless
        they were given with IDs of their own.
    table : DataFrame
        A row for each object, in the order of frame and ID.
    counts : DataFrame
        A row for each frame: the number of "objects", their density and their median size.
    scan : Scan
        The image, or else the labels that the objects were found in.
    """

    labels: Array = field(repr=False)
    table: pd.DataFrame
    scan: Scan = field(repr=False)
    analysed: np.ndarray = field(repr=False)
    """The pixels of each frame in which objects were looked for."""
    settings: Mapping[str, Any] = field(repr=False)
    chosen: Mapping[str, Decision] = field(repr=False)
    sources: Sequence[Array] = field(repr=False)
    """The labels and masks that were given."""

    MAPS: ClassVar[Mapping[str, Layout]] = {"labels": Layout.LABELS, "image": Layout.IMAGE}
    TABLES: ClassVar[Sequence[str]] = ("table", "counts")
    NUMBERED: ClassVar[bool] = True

    @property
    def features(self) -> pd.DataFrame:
        """The table as the `features` of a napari Labels layer."""
        return self.table.rename(columns={"id": "index"})

    @property
    def decisions(self) -> Mapping[str, Decision]:
        return self.chosen

    @property
    def record(self) -> dict[str, Any]:
        record = super().record
        return record | {"settings": {**record["settings"], **self.settings}}

    @property
    def marks(self) -> list[tuple[Sequence[int], Array]]:
        return [(source.shape, source) for source in self.sources]

    @cached_property
    def tally(self) -> ObjectCounts:
        """The counts by class, which `measure` adds to its table."""
        title, size = extent(self.scan, extent_axes(self.scan))
        classes = self.chosen["class_id"].value or ()
        return ObjectCounts.of(self.table, classes, self.analysed * size, title)

    @cached_property
    def counts(self) -> pd.DataFrame:
        tally, frames = self.tally, np.arange(len(self.analysed))
        object_frames = frames_of(self.table)
        table = pd.DataFrame({"t": frames} if "t" in self.scan.axes else {}, index=frames)
        counts = np.bincount(object_frames, minlength=len(frames))
        table = table.assign(**tally.columns(counts, frames))
        table[f"analysed_{tally.size}"] = tally.analysed
        table[f"median_{tally.size}"] = self.table[tally.size].groupby(object_frames).median()
        return with_places(table.astype({"objects": "int64"}), self.scan)

    def filtered(self, limits: Limits | None = None, *, clear_border: bool = False) -> Self:
        """Return the objects that are within limits. Nothing is measured again.

        They are renumbered, unless they were given with IDs of their own.

        Parameters
        ----------
        limits : mapping of str to (low, high), optional
            Columns of `table`, with or without their unit, and the values to keep. Both ends are
            included, and None is no limit.
        clear_border : bool, default False
            Leave out the objects that touch the image's edge.

        Examples
        --------
        >>> import napari_mixtures as nm
        >>> objects = nm.find_objects([[1, 0, 1], [1, 0, 0]], 1)
        >>> objects.filtered({"area": (None, 1)}).labels.tolist()
        [[0, 0, 1], [0, 0, 0]]
        """
        limits = checked_limits(limits)
        if not limits and not clear_border:
            return self
        kept = within_limits(self.table, limits, self.scan.unit)
        kept &= ~(self.table["touches_border"].to_numpy() & bool(clear_border))
        table = self.table[kept].reset_index(drop=True)
        ids = table["id"].to_numpy()
        if not self.settings.get("numbered"):
            table = table.assign(id=np.arange(1, len(table) + 1))
        chunks = tile_chunks([self.scan.size(axis) for axis in GRID])
        named = NamedArray(self.labels, self.scan.label_axes)
        labels = map_ids(named, chunks, frames_of(table), ids, table["id"].to_numpy())
        step = {"limits": limits, "clear_border": bool(clear_border)}
        settings = {**self.settings, "filters": [*self.settings["filters"], step]}
        return replace(self, labels=labels, table=table, settings=settings)

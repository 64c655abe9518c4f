"""What `find_objects` returns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import compress
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from ..data.decision import Decision
from ..data.progress import Progress, part
from ..data.result import Layout, Result
from ..data.scan import Array, Scan
from ..engine.tiles import GRID, NamedArray
from ..measurement.sizes import extent, extent_axes, with_places
from .deferred import deferrable
from .edits.actions import make_edit
from .edits.edit import Edit
from .edits.editor import Changes, Editor
from .edits.measuring import TableInputs
from .filters import Limits, checked_limits, within_limits
from .numbered import map_ids
from .tally import ObjectCounts, frames_of
from .tiling import tile_chunks


@deferrable("table", "analysed", "settings")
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
    table_inputs: TableInputs | None = field(default=None, repr=False)
    """What edited objects are measured from. It is None for objects that cannot be edited."""
    unedited: "Objects | None" = field(default=None, repr=False)
    """The objects that `edited` was called on, if it made these."""
    unfiltered: Array | None = field(default=None, repr=False)
    """Labels that are also non-zero on the objects that `filtered` left out, if it was called."""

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

        They are renumbered, unless they were given with IDs of their own or have been edited.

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
        step: dict[str, Any] = {"limits": limits, "clear_border": bool(clear_border)}
        table = self.table[self._passes(self.table, **step)].reset_index(drop=True)
        ids = table["id"].to_numpy()
        if not (self.settings.get("numbered") or self.settings.get("edits")):
            table = table.assign(id=np.arange(1, len(table) + 1))
        chunks = tile_chunks([self.scan.size(axis) for axis in GRID])
        labels = map_ids(self._named, chunks, frames_of(table), ids, table["id"].to_numpy())
        settings = {**self.settings, "filters": [*self.settings["filters"], step]}
        unfiltered = self.labels if self.unfiltered is None else self.unfiltered
        return replace(self, labels=labels, table=table, settings=settings, unfiltered=unfiltered)

    def make_edit(self, action: str, points: Any, plane: str = "yx") -> dict[str, Any]:
        """Describe a correction of these objects, for `edited` or for `Annotations.edits`.

        Parameters
        ----------
        action : {"delete", "merge", "split", "add", "redraw"}
            "delete" and "merge" take the objects on the line, and within it if it is a loop.
            "split" cuts an object along it. "add" makes an object of the free pixels that it
            encloses. "redraw" gives that outline to the object under it, or else to a new one,
            and takes pixels from others.
        points : (N, D) array
            The vertices of a line, or one point, as indices along the labels' axes in one frame.
        plane : str, default "yx"
            The axes of the plane in which a line or an outline lies. In a volume, a cut goes
            through all planes, and an outline changes only its own.

        Returns
        -------
        dict
            Plain JSON values. It holds the pixels of the objects that are removed and added, and no
            IDs, so it can be applied to objects that are found in the same image later.
        """
        return make_edit(self._editor, action, points, plane).to_json(self.scan.label_axes)

    def edited(self, edits: Sequence[Any], *, progress: Progress | None = None) -> Self:
        """Return the objects with corrections applied, in order.

        Objects that no edit touches keep their pixels, IDs and rows. The others are measured again,
        have True in the column "edited", and must pass any filters that these objects have passed.

        Parameters
        ----------
        edits : sequence of dict
            From `make_edit`.
        progress : callable, optional
            Called with the share done.

        Examples
        --------
        >>> import napari_mixtures as nm
        >>> objects = nm.find_objects([[1, 0, 1, 0, 1]], 1)
        >>> objects.edited([objects.make_edit("delete", [(0, 2)])]).labels.tolist()
        [[1, 0, 0, 0, 3]]
        """
        if isinstance(edits, Mapping | str):
            raise ValueError("Give a list of edits, even for one.")
        if not edits:
            return self
        if (inputs := self.table_inputs) is None:
            raise ValueError("Only the objects of find_objects can be edited.")
        parsed = inputs.within_analysed([Edit.from_json(edit, self.scan) for edit in edits])
        changes = self._editor.changes(parsed)
        labels = changes.applied_to(self._named)
        keys = pd.MultiIndex.from_arrays([frames_of(self.table), self.table["id"]])
        table = self.table[~keys.isin(list(changes.removed))]
        if changes.added:
            named = NamedArray(labels, self.scan.label_axes)
            rows = self._with_class(inputs.table(named, changes.added, part(progress, 0, 1)))
            rows, passed = rows.assign(edited=True), np.ones(len(rows), bool)
            for step in self.settings["filters"]:
                passed &= self._passes(rows, **step)
            if not passed.all():
                added = dict(compress(changes.added.items(), passed))
                labels = Changes(changes.removed, added, changes.last_id).applied_to(self._named)
            table = pd.concat([table, rows[passed]])
        table = table.iloc[np.lexsort([table["id"], frames_of(table)])].reset_index(drop=True)
        count = self.settings.get("edits", 0) + len(edits)
        settings = {**self.settings, "edits": count, "last_id": changes.last_id}
        edited = replace(self, labels=labels, table=table, settings=settings, unedited=self)
        if self.unfiltered is None:
            return edited
        unfiltered = changes.applied_to(NamedArray(self.unfiltered, self.scan.label_axes))
        return replace(edited, unfiltered=unfiltered)

    @property
    def _named(self) -> NamedArray:
        return NamedArray(self.labels, self.scan.label_axes)

    @cached_property
    def _editor(self) -> Editor:
        return Editor.of(self._named, self.scan, self.table, self.settings.get("last_id", 0))

    def _passes(self, table: pd.DataFrame, limits: Limits, clear_border: bool) -> np.ndarray:
        """Return whether each row of a table passes a filter."""
        kept = within_limits(table, limits, self.scan.unit)
        return kept & ~(table["touches_border"].to_numpy(bool) & clear_border)

    def _with_class(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Give the commonest class to the rows that have no pixel of a counted class."""
        counted = self.chosen["class_id"].value or [1]
        usual = [*self.table["class_id"].mode(), *counted][0]
        has_class = (rows["class_id"] > 0) & (not self.settings.get("numbered"))
        return rows.assign(class_id=rows["class_id"].where(has_class, usual))

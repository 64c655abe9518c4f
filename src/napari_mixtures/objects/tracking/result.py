"""What `track` returns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from ...data.decision import Decision
from ...data.result import Layout, Result
from ...data.scan import Array, Scan
from ...engine.tiles import GRID, NamedArray
from ...measurement.sizes import heading
from ..columns import measurement_columns
from ..numbered import map_ids
from ..result import Objects
from ..tally import frames_of
from ..tiling import tile_chunks
from .positions import Positions


@dataclass(frozen=True, eq=False)
class Tracks(Result):
    """Objects that are linked over the frames of a time-lapse.

    Attributes
    ----------
    objects : Objects
        The objects that were given, with the `table` below.
    table : DataFrame
        The objects' rows, with "track_id", "parent_track_id" (0 for none), and the speed since the
        track's previous object.
    summary : DataFrame
        A row for each track: its frames, path length, displacement, speed and mean measurements.
    labels : array
        The objects, each with its track's ID. It is lazy if the objects' labels are.
    data, graph
        The arguments of napari's Tracks layer.
    corrected_rows : sequence of int
        For each correction of a link that was applied, the row in `table` of its later object.
    """

    objects: Objects = field(repr=False)
    settings: Mapping[str, Any]
    chosen: Mapping[str, Decision] = field(repr=False)
    corrected_rows: Sequence[int] = field(default=(), repr=False)

    MAPS: ClassVar[Mapping[str, Layout]] = {"labels": Layout.LABELS, "image": Layout.IMAGE}
    TABLES: ClassVar[Sequence[str]] = ("table", "summary")
    NUMBERED: ClassVar[bool] = True
    ID_COLUMN: ClassVar[str] = "track_id"

    @property
    def scan(self) -> Scan:  # type: ignore[override]
        return self.objects.scan

    @property
    def table(self) -> pd.DataFrame:
        return self.objects.table

    @property
    def decisions(self) -> Mapping[str, Decision]:
        return self.chosen

    @property
    def record(self) -> dict[str, Any]:
        record = self.objects.record
        return {
            "settings": {**record["settings"], **self.settings},
            "decisions": {**record["decisions"], **self.chosen},
        }

    @property
    def marks(self) -> list[tuple[Sequence[int], Array]]:
        return self.objects.marks

    @cached_property
    def labels(self) -> Array:
        named = NamedArray(self.objects.labels, self.scan.label_axes)
        chunks = tile_chunks([self.scan.size(axis) for axis in GRID])
        ids, track_ids = self.table["id"].to_numpy(), self.table["track_id"].to_numpy()
        return map_ids(named, chunks, frames_of(self.table), ids, track_ids)

    @property
    def data(self) -> np.ndarray:
        """For each row of `table`, the track's ID, the frame, and the centroid in pixels."""
        return track_vertices(self.table, self.scan, "t" + self.scan.spatial_axes)

    @property
    def graph(self) -> dict[int, list[int]]:
        """For the ID of each track that began at a division, a list of its parent's ID."""
        return lineage_graph(self.table)

    @cached_property
    def summary(self) -> pd.DataFrame:
        table, positions = self.table, Positions.of(self.table, self.scan)
        track_ids, unit = table["track_id"], positions.unit
        tracks, times = table.groupby(track_ids), table.get("time_s", table["frame"])
        centres = pd.DataFrame(positions.centres, table.index).groupby(track_ids)
        duration = times.groupby(track_ids).last() - times.groupby(track_ids).first()
        path_length = step_lengths(table, positions).groupby(track_ids).sum()
        displacement = ((centres.last() - centres.first()) ** 2).sum(axis=1) ** 0.5
        parents = tracks["parent_track_id"].first()
        corrections = track_ids.iloc[list(self.corrected_rows)].value_counts()
        speed = speed_column(table, unit)
        means = tracks[[name for name in measurement_columns(table) if name != speed]].mean()
        columns = {
            "parent_track_id": parents,
            "daughters": parents.value_counts().reindex(parents.index, fill_value=0),
            "first_frame": tracks["frame"].first(),
            "last_frame": tracks["frame"].last(),
            "objects": tracks.size(),
            "duration_s" if "time_s" in table else "duration_frames": duration,
            heading("path_length", unit): path_length,
            heading("displacement", unit): displacement,
            speed: path_length / duration,
            "straightness": displacement / path_length,
            "touches_border": tracks["touches_border"].any(),
            "corrections": corrections.reindex(parents.index, fill_value=0),
        }
        first_boxes = tracks[list(table.filter(regex=r"^bbox-\d$"))].first()
        parts = [pd.DataFrame(columns), means, first_boxes]
        return pd.concat(parts, axis=1).rename_axis("track_id").reset_index()


def track_vertices(table: pd.DataFrame, scan: Scan, axes: str) -> np.ndarray:
    """Return each tracked object's track ID and its indices along `axes`, with 0 along c."""
    positions = Positions.of(table, scan)
    indices = dict(zip("zyx", positions.indices.T, strict=True))
    indices |= {"t": positions.frames, "c": np.zeros(len(table))}
    return np.column_stack([table["track_id"].to_numpy(int), *(indices[axis] for axis in axes)])


def lineage_graph(table: pd.DataFrame) -> dict[int, list[int]]:
    """Return the parent's ID, in a list, for each track of a table that has a parent."""
    pairs = table[["track_id", "parent_track_id"]].drop_duplicates().to_numpy(int).tolist()
    return {track_id: [parent] for track_id, parent in pairs if parent}


def step_lengths(table: pd.DataFrame, positions: Positions) -> pd.Series:
    """Return each object's distance from the previous one of its track, and NaN for the first."""
    moves = pd.DataFrame(positions.centres, table.index).groupby(table["track_id"]).diff()
    return (moves**2).sum(axis=1, skipna=False) ** 0.5


def speed_column(table: pd.DataFrame, unit: str | None) -> str:
    """Return the heading of a speed, such as "speed_µm_per_s" or "speed_per_frame"."""
    return f"{heading('speed', unit)}_per_{'s' if 'time_s' in table else 'frame'}"

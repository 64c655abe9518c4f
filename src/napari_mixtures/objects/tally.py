"""Counts and densities of objects, by frame and by class."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd


@dataclass(frozen=True, eq=False)
class ObjectCounts:
    """The number of objects and the analysed area or volume, in each frame.

    Attributes
    ----------
    counts : dict
        For each class ID, the number of objects in each frame.
    analysed : list of float
        The area or volume that was analysed in each frame.
    size : str
        Its heading, such as "area_mm2".
    """

    counts: dict[int, list[int]]
    analysed: list[float]
    size: str

    @classmethod
    def of(
        cls, table: pd.DataFrame, classes: Sequence[int], analysed: np.ndarray, size: str
    ) -> "ObjectCounts":
        """From the objects' table. The `classes` have counts even if they have no objects."""
        counts = {class_id: [0] * len(analysed) for class_id in classes}
        for class_id, rows in table.groupby("class_id"):
            counts[int(class_id)] = np.bincount(frames_of(rows), minlength=len(analysed)).tolist()
        return cls(counts, analysed.tolist(), size)

    def columns(self, counts: np.ndarray, frames: np.ndarray) -> dict[str, pd.Series]:
        """Return the columns "objects" and density, for `counts` (N,) in these `frames` (N,)."""
        unit, objects = self.size.partition("_")[2], pd.Series(counts, dtype="Int64")
        density = objects.astype(float) / np.array(self.analysed)[frames]
        return {"objects": objects, f"density_per_{unit}" if unit else "density": density}

    def added_to(self, classes: pd.DataFrame) -> pd.DataFrame:
        """Return a table of `measure` with those columns, empty for uncounted classes."""
        frames, table = frames_of(classes), classes.copy()
        rows = zip(classes["id"], frames, strict=True)
        counts = [self.counts[key][frame] if key in self.counts else None for key, frame in rows]
        columns = self.columns(np.array(counts, object), frames)
        for position, (name, values) in enumerate(columns.items(), list(table).index("share") + 2):
            table.insert(position, name, values)
        return table


def frames_of(table: pd.DataFrame) -> np.ndarray:
    """Return each row's frame, which is 0 in a table without frames."""
    return table["frame"].to_numpy(int) if "frame" in table else np.zeros(len(table), int)

"""Counts and densities of objects, by frame and by class."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd


@dataclass(frozen=True, eq=False)
class Tally:
    """All that counts are made from.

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
    ) -> "Tally":
        """From the objects' table. The `classes` have counts even if they have no objects."""
        counts = {one: [0] * len(analysed) for one in classes}
        for one, rows in table.groupby("class_id"):
            counts[int(one)] = np.bincount(frames_of(rows), minlength=len(analysed)).tolist()
        return cls(counts, analysed.tolist(), size)

    def columns(self, counts: np.ndarray, frames: np.ndarray) -> dict[str, pd.Series]:
        """The number of "objects" in some frames, and their density."""
        unit, objects = self.size.partition("_")[2], pd.Series(counts, dtype="Int64")
        density = objects.astype(float) / np.array(self.analysed)[frames]
        return {"objects": objects, f"density_per_{unit}" if unit else "density": density}

    def added_to(self, classes: pd.DataFrame) -> pd.DataFrame:
        """A table of `measure` with these columns, which are empty for any other class."""
        frames, table = frames_of(classes), classes.copy()
        rows = zip(classes["id"], frames, strict=True)
        counts = [self.counts[one][frame] if one in self.counts else None for one, frame in rows]
        columns = self.columns(np.array(counts, object), frames)
        for position, (name, values) in enumerate(columns.items(), list(table).index("share") + 2):
            table.insert(position, name, values)
        return table


def frames_of(table: pd.DataFrame) -> np.ndarray:
    return table["frame"].to_numpy(int) if "frame" in table else np.zeros(len(table), int)

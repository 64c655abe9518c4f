"""The numbers that a project's report takes from each image's tables.

Each is kept as a total and a weight for every frame, so that images can be pooled into replicates
without keeping their objects.
"""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..analysis.steps.base import subject_name
from ..data.tissue_class import TissueClass
from ..measurement.wording import ColumnFormat, split_heading
from ..objects.classification.threshold import POSITIVE
from ..objects.columns import measurement_columns

Tables = Mapping[str, pd.DataFrame]

SUMMARIES = {
    "object_class": "Share of each object class",
    "h_score": "H-score",
    "region": "Density by region",
    "objects": "Number, density and size of the objects",
    "classes": "Share and size of each class",
}
"""What can be shown besides a column of the objects, each with its title."""
KEPT_VALUES = 200
"""The most objects of one image whose values are kept, to be drawn."""
USUAL_CHANNELS = 4
"""The intensities of more channels than this are shown only if they are asked for."""
USUAL_COLUMNS = (
    "spots",
    "speed_.*",
    "nucleus_intensity_mean.*",
    "cytoplasm_intensity_mean.*",
    "nucleus_cytoplasm_ratio.*",
)
"""The columns that are shown by default, in order, as far as the recipe's steps make them."""


class Measure(NamedTuple):
    """A plotted quantity.

    Attributes
    ----------
    title : str
    column : str
        The heading of a table's column that has the same unit.
    has_scale : bool
        Whether it cannot be compared between images with different units.
    """

    title: str
    column: str
    has_scale: bool = False


class Sums(NamedTuple):
    """One image's part of a `measure`, whose value is the sum of totals over the sum of weights.

    Attributes
    ----------
    measure : Measure
    frames : DataFrame
        "total", "weight" and the number of "objects", by frame. The frame is -1 for a value of the
        whole image.
    values : (N,) ndarray
        Evenly ranked values of single objects, if the measure is their mean.
    """

    measure: Measure
    frames: pd.DataFrame
    values: np.ndarray

    @classmethod
    def of(
        cls, measure: Measure, rows: pd.DataFrame, total: Any, weight: Any = 1, objects: Any = 0
    ) -> "Sums":
        """From a `total`, a `weight` and a number of `objects` for each of a table's `rows`."""
        parts = {"total": total, "weight": weight, "objects": objects}
        table = pd.DataFrame(parts, rows.index).astype(float).assign(frame=rows.get("frame", -1))
        table = table.reset_index(drop=True)
        table = table[np.isfinite(table["total"]) & (table["weight"] > 0)]
        return cls(measure, table.groupby("frame").sum(), np.empty(0))


def offered(tables: Tables) -> dict[str, str]:
    """The title of everything that can be shown of an image's tables, by its name."""
    choices = {name: SUMMARIES[name] for name in _summaries(tables)}
    for table in _object_tables(tables).values():
        for column in measurement_columns(table):
            if not column.startswith(("mean", "first_", "last_")):
                choices.setdefault(column, _title(column, tables))
    return choices


def usual(tables: Tables) -> list[str]:
    """The names of what is shown if the user has picked nothing."""
    summaries = _summaries(tables)
    columns = list(map(str, tables.get(subject_name(tables), ())))
    last = "(area|volume)(_.+)?" if "cells" in tables else "intensity_mean.*"
    groups = [list(filter(re.compile(p).fullmatch, columns)) for p in (*USUAL_COLUMNS, last)]
    shown = [name for group in groups if len(group) <= USUAL_CHANNELS for name in group]
    general = [name for name in summaries if name in ("objects", "classes")]
    return [*(name for name in summaries if name not in general), *shown, *general]


def size_column(tables: Tables, slices: int) -> str:
    """The heading of the sizes. It is "pixels" for `slices` that are an unknown distance apart."""
    classes = tables["measurements"]
    size = classes.columns[classes.columns.get_loc("share") + 1]
    return "pixels" if slices > 1 and size.startswith("area") else size


def quantity_of(size: str) -> str:
    """The word for a size. A stack without a slice step has its "pixels" as its volume."""
    return "volume" if size == "pixels" else size.partition("_")[0]


def sums_of(name: str, tables: Tables, size: str, foreground: Sequence[TissueClass]) -> list[Sums]:
    """One image's part of each measure that a name from `offered` stands for, if it has any.

    `size` is from `size_column`, and `foreground` are the classes whose sizes are shown.
    """
    if name in _summaries(tables):
        if name == "classes":
            return list(_class_sizes(tables["measurements"], size, foreground))
        if name == "objects":
            return list(_object_counts(tables, size))
        return list(_regions(tables, size) if name == "region" else _object_classes(name, tables))
    for table in _object_tables(tables).values():
        numeric = list(map(str, table.select_dtypes(["number", "bool"])))
        matches = [name] if name in numeric else [c for c in numeric if split_heading(c)[0] == name]
        for column in matches[:1]:
            values = table[column].to_numpy(float, na_value=np.nan)
            sums = Sums.of(Measure(_title(column, tables), column), table, values, objects=1)
            return [sums._replace(values=evenly(np.sort(values[np.isfinite(values)]), KEPT_VALUES))]
    return []


def evenly(values: np.ndarray, most: int) -> np.ndarray:
    """At `most` so many of the `values` (N,), at even steps."""
    count = min(len(values), most)
    return values[((np.arange(count) + 0.5) * len(values) / max(count, 1)).astype(int)]


def _summaries(tables: Tables) -> list[str]:
    present = {
        "object_class": "object_classes" in tables,
        "h_score": "h_score" in tables.get("object_classes", ()),
        "region": "regions" in tables,
        "objects": "objects" in tables,
    }
    return [name for name in SUMMARIES if present.get(name, True)]


def _object_tables(tables: Tables) -> dict[str, pd.DataFrame]:
    """The tables that have a row for each object, in the order in which a column is looked for."""
    names = ("cells", "objects", "tracks", "spots")
    return {name: tables[name] for name in names if name in tables}


def _title(column: str, tables: Tables) -> str:
    """A column in words, such as "Spots per cell" or "Cell intensity mean, DAPI"."""
    source = next(name for name, table in _object_tables(tables).items() if column in table)
    noun, (quantity, _, channels) = source.removesuffix("s"), column.partition("-")
    if column == "spots":
        return f"Spots per {noun}"
    title = ColumnFormat.of(quantity).title
    if not quantity.startswith(("nucleus_", "cytoplasm_", "spots_", "background_")):
        title = f"{noun.capitalize()} {title[0].lower()}{title[1:]}"
    channels = f"channel {channels}" if channels.isdigit() else channels
    return f"{title}, {channels}" if channels else title


def _class_sizes(
    classes: pd.DataFrame, size: str, foreground: Sequence[TissueClass]
) -> Iterator[Sums]:
    names = Counter(tissue.name for tissue in foreground)
    for tissue in foreground:
        rows = classes[classes["id"] == tissue.id]
        name = f"{tissue.name} [{tissue.id}]" if names[tissue.name] > 1 else tissue.name
        yield Sums.of(Measure(f"{name}: share", "share"), rows, rows["share"])
        if "_" in size:
            yield Sums.of(Measure(f"{name}: {quantity_of(size)}", size, True), rows, rows[size])


def _object_counts(tables: Tables, size: str) -> Iterator[Sums]:
    classes, objects = tables["measurements"], tables["objects"]
    analysed = classes[size].groupby(classes.get("frame", np.full(len(classes), -1))).sum()
    counts = pd.Series(objects.get("frame", np.full(len(objects), -1))).value_counts()
    counts, frames = (
        counts.reindex(analysed.index, fill_value=0),
        analysed.index.to_frame(name="frame"),
    )
    yield Sums.of(Measure("Objects", "objects"), frames, counts, objects=counts)
    if unit := size.partition("_")[2]:
        density = Measure("Objects", f"density_per_{unit}", True)
        yield Sums.of(density, frames, counts, analysed, counts)
    if len(objects):
        median = Measure(f"Median object {quantity_of(size)}", size, True)
        yield Sums.of(median, pd.DataFrame(index=[0]), objects[size].median(), 1, len(objects))


def _object_classes(name: str, tables: Tables) -> Iterator[Sums]:
    """The shares of the classes, in the image and in each region, or the H-score."""
    shares, objects = tables["object_classes"], tables[subject_name(tables)]
    shares = shares[shares["object_class"].isin(shares.dropna(subset="share")["object_class"])]
    if name == "h_score":
        counts = shares["objects"]
        yield Sums.of(Measure("H-score", name), shares, shares[name] * counts, counts, counts)
        return
    names = list(shares["object_class"].unique())
    classified = objects[objects["object_class"].isin(names)]
    if POSITIVE in names and len(names) == 2:  # The other share is the rest.
        names = [POSITIVE]
    regions = classified.groupby("region") if "region" in classified else ()
    for place, rows in (("", classified), *((f" in {r}", rows) for r, rows in regions if r)):
        for object_class in names:
            measure = Measure(f"Share {object_class}{place}", "share")
            yield Sums.of(measure, rows, rows["object_class"] == object_class, objects=1)


def _regions(tables: Tables, size: str) -> Iterator[Sums]:
    unit = size.partition("_")[2] or size
    for region, rows in tables["regions"].groupby("region"):
        title = f"{subject_name(tables).capitalize()} in {region}"
        measure = Measure(
            title + ("" if "_" in size else " per pixel"), f"density_per_{unit}", True
        )
        yield Sums.of(measure, rows, rows["objects"], rows[size], rows["objects"])

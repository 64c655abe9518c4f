"""What the dock asks of each thing that it measures, and what they share."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pandas as pd
from magicgui.widgets import ComboBox, Widget
from napari.layers import Labels, Layer
from napari.utils.colormaps.standardize_color import rgb_to_hex

from ....data.progress import Progress
from ....data.scan import Array
from ....data.tissue_class import TissueClass
from ...panels.picker import Picked, laid

MOST_ROWS = 500
"""More rows than these are only exported."""
POWERS = str.maketrans("23", "²³")


@dataclass(frozen=True, eq=False)
class Chart:
    """Curves over one axis. Each is its x, its y, its colour and its name."""

    x: str
    y: str
    curves: Sequence[tuple[pd.Series, pd.Series, str, str | None]]


@dataclass(frozen=True, eq=False)
class Report:
    """`table` is exported, and its columns `shown` are in the dock, with `colours` for its rows.

    `counts` has an export of its own. A `script` takes the place of the job's.
    """

    line: str
    table: pd.DataFrame
    shown: Sequence[str]
    colours: Sequence[str] = ()
    charts: Mapping[str, Chart] = field(default_factory=dict)
    counts: pd.DataFrame | None = None
    script: str = ""


@dataclass(frozen=True, eq=False)
class Job:
    """`work` runs in the background. `show` then adds any layers, and reports its result."""

    work: Callable[[Progress], Any]
    show: Callable[[Any], Report]
    script: str


class Task(ABC):
    """`title` is in the dock's list, `action` is on the button, and `name` is the CSV's.

    `advanced` controls are folded away, and a `view` stands above the table.
    """

    title: str
    action: str
    name: str
    widgets: Sequence[Widget] = ()
    advanced: Sequence[Widget] = ()
    view: Any = None

    @abstractmethod
    def job(self, picked: Picked) -> Job:
        """The work that the controls now describe."""

    def idle(self) -> Sequence[Widget]:
        """Those of its `widgets` that do not apply to the layers now picked."""
        return ()

    def go_to(self, picked: Picked, index: int) -> None:
        """Show more closely what a row of the table is about, once its frame is in view."""
        return


def chosen_labels(box: ComboBox, picked: Picked) -> tuple[Layer, Array, str]:
    """The layer in a box, its values on the picked image, and Python for them."""
    layer = box.value
    if layer is None:
        raise ValueError(f"Choose a layer for '{box.label}'. Segment the image, or paint one.")
    return layer, *laid(layer, picked.layer, picked.axes, mask=False)


def class_colours(layer: Layer, ids: pd.Series) -> list[str]:
    if not isinstance(layer, Labels):
        return [TissueClass.numbered(one).colour for one in ids]
    colours = {one: str(rgb_to_hex(layer.colormap.map(one))[0])[:7] for one in set(ids.tolist())}
    return [colours[one] for one in ids]


def starting(table: pd.DataFrame, *prefixes: str) -> list[str]:
    """The columns that start with each prefix in turn."""
    return [name for prefix in prefixes for name in table if name.startswith(prefix)]


def in_words(column: str, unit: str | None) -> str:
    """A heading for people: "lumen_area_mm2" is "Lumen area (mm²)"."""
    if column == "id":
        return "ID"
    column = column.replace("std", "SD", 1) if column.startswith("std") else column
    if column.startswith("density_per_"):
        return f"Per {column.removeprefix('density_per_').translate(POWERS)}"
    name, _, last = column.rpartition("_")
    if column == "time_s" or (unit and last.rstrip("23") == unit):
        column = f"{name} ({last.translate(POWERS)})"
    return column[0].upper() + column[1:].replace("_", " ")

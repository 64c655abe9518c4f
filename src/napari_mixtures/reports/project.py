"""The experiment on one page: plots by condition, overlays, the decisions and the methods."""

import base64
import platform
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from importlib.metadata import version
from typing import Any

import numpy as np
import pandas as pd

from ..analysis.recipe import Recipe
from ..data.spread import golden_steps
from ..data.tissue_class import TissueClass
from ..measurement.wording import ColumnFormat
from ..objects.typical_size import SPECK_SHARE
from .pages import Chart, Curve, render

CONDITION = "condition"
"""The column by which a report groups the images, in any case of letters."""
MOST_OVERLAYS = 60
MOST_GROUPS = 24
"""A column with more different cells names wells or animals, and no conditions."""
QUANTILES = (np.arange(50) + 0.5) / 50
"""What is kept of each image's object sizes, so that every image weighs the same."""
GROUP_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
"""Okabe and Ito's, which most colour-blind readers can tell apart."""
LIBRARIES = ("napari-mixtures", "numpy", "scipy", "scikit-image", "numba", "dask", "pandas", "zarr")
Measure = tuple[str, str]
"""A title, and the heading of the table's column that has the same unit."""


@dataclass
class ExperimentReport:
    """`add` each image's tables, of which only a few numbers are kept, and then take the `page`.

    Attributes
    ----------
    title : str
    recipe : Recipe
    settings : mapping
        The options that the user gave to the fit.
    painted : int
        How many images' strokes the model was fitted to.
    foreground : sequence of TissueClass
        The classes whose sizes are plotted.
    corrected : int, default 0
        How many images' strokes corrected the automatic result instead.
    held_out : DataFrame, optional
        The table of `Project.evaluate`.
    unjudged : str, optional
        Why there is no such table, if one was asked for.
    """

    title: str
    recipe: Recipe
    settings: Mapping[str, Any]
    painted: int
    foreground: Sequence[TissueClass]
    corrected: int = 0
    held_out: pd.DataFrame | None = None
    unjudged: str = ""
    _columns: dict[str, Mapping[str, Any]] = field(default_factory=dict)
    _values: dict[str, dict[Measure, float]] = field(default_factory=dict)
    """By image, in the image's own unit."""
    _quantiles: dict[str, np.ndarray] = field(default_factory=dict)
    """By image, those of its objects' sizes."""
    _units: set[str] = field(default_factory=set)
    """The headings of the images' sizes."""
    _sized: set[Measure] = field(default_factory=set)
    """The measures that depend on those."""
    _decisions: dict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))
    _evidence: dict[tuple[str, str], tuple[str, str]] = field(default_factory=dict)
    """For each decision and its value, one image with its reason."""
    _framed: bool = False

    def add(
        self,
        image: str,
        columns: Mapping[str, Any],
        tables: Mapping[str, pd.DataFrame],
        decisions: Mapping[str, Mapping[str, Any]],
        slices: int,
    ) -> None:
        """Take an image's own columns, the tables of its analysis, and its decisions as JSON.

        A stack of several `slices` an unknown distance apart is reported in voxels, since the
        areas in its tables are sums over slices.
        """
        classes, objects = tables["measurements"], tables.get("objects")
        size = classes.columns[classes.columns.get_loc("share") + 1]
        quantity, _, unit = size.partition("_")
        if slices > 1 and quantity == "area":
            size, quantity, unit = "pixels", "volume", ""
        frames = classes["frame"].nunique() if "frame" in classes else 1
        plain, sized = {}, {}
        if objects is not None:
            plain["Objects", "objects"] = len(objects) / frames
            if unit:
                sized["Objects", f"density_per_{unit}"] = len(objects) / classes[size].sum()
            if len(objects):
                sized[f"Median object {quantity}", size] = objects[size].median()
                self._quantiles[image] = np.quantile(objects[size], QUANTILES)
        names = Counter(tissue.name for tissue in self.foreground)
        for tissue in self.foreground:
            rows = classes[classes["id"] == tissue.id]
            name = f"{tissue.name} [{tissue.id}]" if names[tissue.name] > 1 else tissue.name
            plain[f"{name}: share", "share"] = rows["share"].mean()
            if unit:
                sized[f"{name}: {quantity}", size] = rows[size].mean()
        self._columns[image], self._values[image] = columns, plain | sized
        self._sized |= set(sized)
        self._units.add(size)
        self._framed |= frames > 1
        for name, decision in decisions.items():
            value = _in_words(decision["value"])
            self._decisions[name][value] += 1
            self._evidence.setdefault((name, value), (image, decision["evidence"]))

    def page(self, statuses: Sequence[Any], overlays: Mapping[str, bytes]) -> str:
        """The HTML, from every image's `ReviewStatus` and the JPEGs of some by name."""
        step, counting = self.recipe.steps["classes"], self.recipe.steps.get("objects")
        values = self._table()
        heading, groups = _groups(self._columns)
        members = {
            group: [name for name in values.index if groups[name] == group]
            for group in _in_order(set(groups.values()))
        }
        return render(
            "project.html",
            title=self.title,
            statuses=statuses,
            states=Counter(status.state for status in statuses),
            model=step.model,
            shared=not step.refit,
            painted=self.painted,
            corrected=self.corrected,
            objects=counting,
            stains=self.recipe.steps.get("stains"),
            mixed_units=sorted(map(_size_title, self._units)) if len(self._units) > 1 else [],
            framed=self._framed,
            evidence=self._evidence,
            speck=round(100 * SPECK_SHARE),
            heading=heading,
            groups=groups,
            members=members,
            values=values,
            plots=[_dots(values[title], members) for title in values],
            sizes=self._sizes(members),
            overlays=[
                (status, base64.b64encode(overlays[status.image]).decode())
                for status in statuses
                if status.image in overlays
            ],
            held_out=self.held_out,
            unjudged=self.unjudged,
            model_decisions=[
                (name, _in_words(choice.value), choice.evidence, choice.keyword)
                for name, choice in step.model.decisions.items()
                if name not in self._decisions and (not step.refit or name == "classes")
            ],
            image_decisions={name: tally.most_common() for name, tally in self._decisions.items()},
            settings={
                name: "a folder" if name == "weights" else _in_words(value)
                for name, value in self.settings.items()
            },
            versions={"Python": platform.python_version()} | {n: version(n) for n in LIBRARIES},
        )

    def _table(self) -> pd.DataFrame:
        """A row for each image and a column for each measure, in readable units."""
        omitted = self._sized if len(self._units) > 1 else set()
        measures = dict.fromkeys(key for row in self._values.values() for key in row)
        columns = {}
        for title, column in (key for key in measures if key not in omitted):
            values = np.array([row.get((title, column), np.nan) for row in self._values.values()])
            style = ColumnFormat.of(column, values)
            columns[_with_unit(title, column, style.unit)] = values * style.factor
        return pd.DataFrame(columns, index=list(self._values), dtype=float)

    def _sizes(self, members: Mapping[str, list[str]]) -> Chart | None:
        """Each group's cumulative distribution of object sizes."""
        if not self._quantiles or len(self._units) > 1:
            return None
        curves, shares = [], np.linspace(0, 1, 101)
        (column,), every = self._units, np.ravel(list(self._quantiles.values()))
        style = ColumnFormat.of(column, every)
        for number, (group, names) in enumerate(members.items()):
            if sizes := [self._quantiles[name] for name in names if name in self._quantiles]:
                quantiles = style.factor * np.quantile(sizes, shares)
                curves.append(Curve(quantiles, 100 * shares, _colour(number), group))
        end = 1.1 * style.factor * float(np.quantile(every, 0.99))
        title = _with_unit(f"Object {_quantity(column)}", column, style.unit)
        return Chart(title, "Objects up to this size (%)", curves, (), (0, end), (0, 100))


def _with_unit(title: str, column: str, unit: str) -> str:
    if column == "objects" or unit.startswith("per "):
        return f"{title} {unit}".strip()
    return f"{title} ({unit or ('voxels' if column == 'pixels' else 'pixels')})"


def _size_title(column: str) -> str:
    style = ColumnFormat.of(column)
    return _with_unit(_quantity(column), column, style.unit)


def _quantity(column: str) -> str:
    """The word for a size. A stack without a slice step has its "pixels" as its volume."""
    return "volume" if column == "pixels" else column.partition("_")[0]


def _groups(columns: Mapping[str, Mapping[str, Any]]) -> tuple[str, dict[str, str]]:
    """The column to group by, and each image's cell in it. Case does not tell headings apart."""
    folded = {
        image: {heading.casefold(): str(cell) for heading, cell in cells.items()}
        for image, cells in columns.items()
    }
    headings = {heading.casefold(): heading for cells in columns.values() for heading in cells}
    for key in sorted(headings, key=CONDITION.__ne__):
        groups = {image: cells.get(key, "(none)") for image, cells in folded.items()}
        if key == CONDITION or 1 < len(set(groups.values())) <= min(len(groups) - 1, MOST_GROUPS):
            return headings[key], groups
    return "", dict.fromkeys(columns, "All images")


def _in_order(groups: set[str]) -> list[str]:
    """Doses by their number, and then words."""
    numbers = pd.to_numeric(pd.Series(sorted(groups), index=sorted(groups)), errors="coerce")
    return list(numbers.sort_values(kind="stable").index)


def _dots(values: pd.Series, members: Mapping[str, list[str]]) -> Chart:
    """A row of dots for each group, from the top."""
    curves = []
    for number, (group, names) in enumerate(members.items()):
        dots = values[names].dropna().to_numpy()
        row = len(members) - number - 0.5 + 0.5 * (golden_steps(len(dots), 0.5) - 0.5)
        curves.append(Curve(dots, row, _colour(number), group))
    end = 1.05 * float(np.nan_to_num(values.max())) or 1.0
    return Chart(str(values.name), "", curves, x_range=(0, end), y_range=(0, len(members)))


def _colour(number: int) -> str:
    return GROUP_COLOURS[number % len(GROUP_COLOURS)]


def _in_words(value: Any) -> str:
    if isinstance(value, list | tuple):
        return ", ".join(map(_in_words, value))
    if isinstance(value, Mapping):
        return ", ".join(f"{name} {_in_words(inner)}" for name, inner in value.items())
    if value is None or isinstance(value, bool):
        return {None: "none", True: "yes", False: "no"}[value]
    return f"{value:.3g}" if isinstance(value, float) else str(value)

"""The experiment on one page: plots by condition, overlays, the decisions and the methods."""

import base64
import platform
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches
from functools import cached_property
from importlib.metadata import version
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..analysis.recipe import Recipe
from ..analysis.steps.base import subject_name
from ..data.spread import golden_steps
from ..data.tissue_class import TissueClass
from ..measurement.wording import ColumnFormat
from ..objects.typical_size import SPECK_SHARE
from .measures import Measure, Sums, evenly, offered, quantity_of, size_column, sums_of, usual
from .options import ReportOptions
from .pages import Chart, Curve, render
from .replicates import Design, common_times, over_replicates, pooled

MOST_OVERLAYS = 60
MOST_DOTS = 400
"""The most single objects that are drawn for one condition."""
QUANTILES = (np.arange(50) + 0.5) / 50
"""What is kept of each image's object sizes, so that every image weighs the same."""
GROUP_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
"""Okabe and Ito's, which most colour-blind readers can tell apart."""
LIBRARIES = ("napari-mixtures", "numpy", "scipy", "scikit-image", "numba", "dask", "pandas", "zarr")


class DotPlot(NamedTuple):
    """A `chart` whose curves are each condition's replicates, and the same curves of `objects`."""

    chart: Chart
    objects: list[Curve]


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
    imported : int, default 0
        How many images' objects came from another program.
    options : ReportOptions, optional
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
    imported: int = 0
    options: ReportOptions = field(default_factory=ReportOptions)
    held_out: pd.DataFrame | None = None
    unjudged: str = ""
    _columns: dict[str, Mapping[str, Any]] = field(default_factory=dict)
    _sums: dict[Measure, dict[str, Sums]] = field(default_factory=lambda: defaultdict(dict))
    """By image, in the image's own unit."""
    _found: dict[str, bool] = field(default_factory=dict)
    """For the name of each measurement that an image offers or has given: whether one gave it."""
    _times: dict[str, pd.Series | None] = field(default_factory=dict)
    """By image of several frames, their times in seconds if those are known."""
    _quantiles: dict[str, np.ndarray] = field(default_factory=dict)
    """By image, those of its objects' sizes."""
    _units: set[str] = field(default_factory=set)
    """The headings of the images' sizes."""
    _cell_methods: set[str] = field(default_factory=set)
    _channels: list[str] = field(default_factory=list)
    """The names, or else the indices, of an image's measured channels, if it has several."""
    _corrections: Counter[str] = field(default_factory=Counter)
    """The number of edits, links and examples in all."""
    _decisions: dict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))
    _evidence: dict[tuple[str, str], tuple[str, str]] = field(default_factory=dict)
    """For each decision and its value, one image with its reason."""

    def add(
        self,
        image: str,
        columns: Mapping[str, Any],
        tables: Mapping[str, pd.DataFrame],
        decisions: Mapping[str, Mapping[str, Any]],
        slices: int,
        corrections: Mapping[str, Sequence[Any]],
    ) -> None:
        """Take an image's own columns, its tables, its decisions as JSON, and its corrections.

        A stack of several `slices` an unknown distance apart is reported in voxels, since the
        areas in its tables are sums over slices.
        """
        size, classes = size_column(tables, slices), tables["measurements"]
        names = self.options.measurements or usual(tables)
        self._found = dict.fromkeys(offered(tables), False) | self._found
        for name in names:
            for sums in sums_of(name, tables, size, self.foreground):
                self._sums[sums.measure][image], self._found[name] = sums, True
        if "objects" in names and len(objects := tables.get("objects", ())):
            self._quantiles[image] = np.quantile(pd.DataFrame(objects)[size], QUANTILES)
        if "frame" in classes and classes["frame"].nunique() > 1:
            self._times[image] = classes.groupby("frame").first().get("time_s")
        if "objects" in tables:
            means = tables["objects"].filter(regex="^intensity_mean-")
            self._channels = [str(name).partition("-")[2] for name in means]
        if "cells" in tables:
            self._cell_methods.update(tables["cells"].get("method", ()))
        self._columns[image] = columns
        self._units.add(size)
        self._corrections.update({name: len(given) for name, given in corrections.items()})
        for name, decision in decisions.items():
            value = _in_words(decision["value"])
            self._decisions[name][value] += 1
            self._evidence.setdefault((name, value), (image, decision["evidence"]))

    @cached_property
    def tables(self) -> dict[str, pd.DataFrame]:
        """The plotted numbers by file name. Read this only when all images have been added.

        "replicates" and "conditions" have a row for each of those and each measurement. For a
        time-lapse, "replicates_over_time" and "conditions_over_time" have the same for each time.
        """
        for name in self.options.measurements or ():
            if self._found and name not in self._found:
                similar = ", ".join(get_close_matches(name, self._found, 5, 0))
                raise ValueError(
                    f"The report is to show {name!r}, which no image has. Turn on the step that "
                    f"measures it, or choose another, such as {similar}."
                )
        rows, tables = self._rows, {}
        tables["replicates"] = pooled(rows, ["measurement", "condition", "replicate"])
        tables["conditions"] = over_replicates(tables["replicates"], ["measurement", "condition"])
        if self._times:
            by = ["measurement", "condition", self._clock]
            rows = rows[rows["image"].isin(self._times) & (rows["frame"] >= 0)]
            tables["replicates_over_time"] = frames = pooled(rows, [*by, "replicate"])
            tables["conditions_over_time"] = over_replicates(frames, by)
        return tables

    def page(self, statuses: Sequence[Any], overlays: Mapping[str, bytes]) -> str:
        """The HTML, from every image's `ReviewStatus` and the JPEGs of some by name."""
        step, counting = self.recipe.steps["classes"], self.recipe.steps.get("objects")
        design, conditions = self._design, self.tables["conditions"]
        values = pooled(self._rows, ["measurement", "image"])
        titles = list(values["measurement"].unique())
        values = values.pivot(index="image", columns="measurement", values="value")
        values = values.reindex(index=list(self._columns), columns=titles)
        return render(
            "project.html",
            title=self.title,
            statuses=statuses,
            states=Counter(status.state for status in statuses),
            model=step.model,
            shared=not step.refit,
            painted=self.painted,
            corrected=self.corrected,
            imported=self.imported,
            segmented=self.imported < len(self._columns) or not self.imported,
            objects=counting,
            stains=self.recipe.steps.get("stains"),
            mixed_units=sorted(map(_size_title, self._units)) if len(self._units) > 1 else [],
            framed=bool(self._times),
            steps=self.recipe.steps,
            noun=subject_name(self.recipe.steps).removesuffix("s"),
            unit=self._length_unit(),
            corrections=self._corrections,
            cell_methods=sorted(self._cell_methods),
            channel=self._channel_in_words,
            evidence=self._evidence,
            speck=round(100 * SPECK_SHARE),
            heading=design.condition,
            replicate=design.replicate,
            groups=design.images["condition"].to_dict(),
            counts={
                condition: design.images["replicate"][design.images["condition"] == condition]
                for condition in design.conditions
            },
            summary=conditions.set_index(["measurement", "condition"]).to_dict("index"),
            values=values,
            plots=[self._dots(measure) for measure in self._styles],
            courses=self._time_courses(),
            sizes=self._sizes(),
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

    @cached_property
    def _design(self) -> Design:
        return Design.of(self._columns, self.options if self._columns else ReportOptions())

    @cached_property
    def _styles(self) -> dict[Measure, ColumnFormat]:
        """The measures that can be shown, each with a readable unit and its whole heading."""
        styles = {}
        for measure, images in self._sums.items():
            frames = pd.concat(sums.frames for sums in images.values())
            if len(frames) and not (measure.has_scale and len(self._units) > 1):
                style = ColumnFormat.of(measure.column, frames["total"] / frames["weight"])
                title = _with_unit(measure.title, measure.column, style.unit)
                styles[measure] = ColumnFormat(title, factor=style.factor)
        return styles

    @property
    def _clock(self) -> str:
        """The column along which time courses run."""
        return "frame" if any(times is None for times in self._times.values()) else "time_s"

    @cached_property
    def _rows(self) -> pd.DataFrame:
        """The `Sums` of every measure, image and frame, in readable units and in plotting order."""
        order = {condition: rank for rank, condition in enumerate(self._design.conditions)}
        images = self._design.images.sort_values("condition", key=lambda cells: cells.map(order))
        times = common_times({k: v for k, v in self._times.items() if v is not None})
        rows = [
            (style.title, image, condition, replicate, frame, seconds, total * style.factor, *rest)
            for measure, style in self._styles.items()
            for image, condition, replicate in images.itertuples()
            if image in self._sums[measure]
            for frame, total, *rest in self._sums[measure][image].frames.itertuples()
            for seconds in [times[image].get(frame) if image in times else None]
        ]
        keys = ["measurement", "image", "condition", "replicate", "frame"]
        numbers = ["time_s", "total", "weight", "objects"]
        return pd.DataFrame(rows, columns=keys + numbers).astype(dict.fromkeys(numbers, float))

    def _dots(self, measure: Measure) -> DotPlot:
        """A row for each condition, from the top."""
        style, conditions, by_image = (
            self._styles[measure],
            self._design.conditions,
            self._sums[measure],
        )
        replicates = self.tables["replicates"]
        replicates = replicates[replicates["measurement"] == style.title]
        means, objects = list[Curve](), list[Curve]()
        for number, condition in enumerate(conditions):
            names = self._design.images.index[self._design.images["condition"] == condition]
            single = np.concatenate([[], *(by_image[n].values for n in names if n in by_image)])
            single = style.factor * evenly(np.sort(single), MOST_DOTS)
            pooled_values = replicates["value"][replicates["condition"] == condition].to_numpy()
            for curves, dots, spread in ((means, pooled_values, 0.5), (objects, single, 0.8)):
                offsets = spread * (golden_steps(len(dots), 0.5) - 0.5)
                row = len(conditions) - number - 0.5 + offsets
                curves.append(Curve(dots, row, _colour(number), condition))
        # A few outlying objects must not squeeze the replicates together.
        ends = [np.percentile(curve.x, [1, 99]) for curve in objects if len(curve.x)]
        shown = 1.05 * np.concatenate([[0], replicates["value"], *ends])
        x_range = (float(shown.min()), float(shown.max() + (np.ptp(shown) == 0)))
        return DotPlot(Chart(style.title, "", means, (), x_range, (0, len(conditions))), objects)

    def _time_courses(self) -> list[Chart]:
        """For each measure, the conditions' means over time, and faintly their replicates."""
        if not self._times:
            return []
        clock, charts = self._clock, []
        replicates, means = (
            self.tables[f"{name}_over_time"].sort_values(clock)
            for name in ("replicates", "conditions")
        )
        axis = ColumnFormat.of(clock, means[clock])
        colours = {name: _colour(number) for number, name in enumerate(self._design.conditions)}
        for title, rows in self._rows.groupby("measurement", sort=False):
            if (rows["frame"] < 0).all():
                continue
            lines = replicates[replicates["measurement"] == title].groupby(
                ["condition", "replicate"]
            )
            curves = [
                Curve(axis.factor * line[clock], line["value"], colours[key[0]], faint=True)
                for key, line in lines
            ]
            for name, colour in colours.items():
                line = means[(means["measurement"] == title) & (means["condition"] == name)]
                curves.append(Curve(axis.factor * line[clock], line["mean"], colour, name))
            charts.append(Chart(axis.heading, str(title), curves))
        return charts

    def _channel_in_words(self, channel: int | str) -> str:
        name = dict(enumerate(self._channels)).get(channel) if isinstance(channel, int) else channel
        if name is None or name.isdigit():
            return f"channel {channel} (counted from 0)"
        return f"the channel “{name}”"

    def _length_unit(self) -> str:
        """The unit of the recipe's lengths, as words that follow a number."""
        units = {size.partition("_")[2].rstrip("23") or "pixels" for size in self._units}
        return units.pop() if len(units) == 1 else "in each image's unit"

    def _sizes(self) -> Chart | None:
        """Each group's cumulative distribution of object sizes."""
        if not self._quantiles or len(self._units) > 1:
            return None
        curves, shares = [], np.linspace(0, 1, 101)
        (column,), every = self._units, np.ravel(list(self._quantiles.values()))
        style = ColumnFormat.of(column, every)
        for number, group in enumerate(self._design.conditions):
            names = self._design.images.index[self._design.images["condition"] == group]
            if sizes := [self._quantiles[name] for name in names if name in self._quantiles]:
                quantiles = style.factor * np.quantile(sizes, shares)
                curves.append(Curve(quantiles, 100 * shares, _colour(number), group))
        end = 1.1 * style.factor * float(np.quantile(every, 0.99))
        title = _with_unit(f"Object {quantity_of(column)}", column, style.unit)
        return Chart(title, "Objects up to this size (%)", curves, (), (0, end), (0, 100))


def _with_unit(title: str, column: str, unit: str) -> str:
    if not unit and column in ("pixels", "area", "volume", "length"):
        unit = "voxels" if column == "pixels" and title.endswith("volume") else "pixels"
    if not unit or unit.startswith("per "):
        return f"{title} {unit}".strip()
    return f"{title} ({unit})"


def _size_title(column: str) -> str:
    style = ColumnFormat.of(column)
    return _with_unit(quantity_of(column), column, style.unit)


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

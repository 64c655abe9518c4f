"""The experiment on one page: plots by condition, overlays, the decisions and the methods."""

import base64
import platform
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from importlib.metadata import version
from typing import Any

import numpy as np
import pandas as pd

from ..data.spread import golden_steps
from ..io import ReadError
from ..objects.usual import SPECK
from ..reports.pages import Chart, Curve, render
from .entry import Entry
from .folder import Folder
from .gathering import CONDITION
from .image_tables import overlay_of
from .standing import most_doubtful_first
from .whereabouts import MissingImageError
from .whole_run import Run

MOST_OVERLAYS = 60
MOST_GROUPS = 24
"""A column with more different cells names wells or animals, and no conditions."""
QUANTILES = (np.arange(50) + 0.5) / 50
"""What is kept of each image's object sizes, so that every image weighs the same."""
DENSITIES = {"µm²": ("mm²", 1e6), "µm³": ("mm³", 1e9)}
"""Cells are counted by the mm², with so many of the image's unit in it."""
GROUP_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
"""Okabe and Ito's, which most colour-blind readers can tell apart."""
LIBRARIES = ("napari-mixtures", "numpy", "scipy", "scikit-image", "numba", "dask", "pandas", "zarr")


@dataclass
class Report:
    """`add` each image's tables, of which only a few numbers are kept, and then take the `page`."""

    folder: Folder
    run: Run
    values: dict[str, dict[str, float]] = field(default_factory=dict)
    """By image, and by the measure's title."""
    sizes: dict[str, np.ndarray] = field(default_factory=dict)
    units: set[str] = field(default_factory=set)
    """The headings of the images' sizes."""
    sized: set[str] = field(default_factory=set)
    """The measures that depend on those."""
    decisions: dict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))
    evidence: dict[tuple[str, str], tuple[str, str]] = field(default_factory=dict)
    """For each decision and its value, one image with its reason."""
    framed: bool = False
    held_out: pd.DataFrame | None = None
    unjudged: str = ""

    def judge(self, evaluate: Callable[[], pd.DataFrame]) -> None:
        """Take the table of agreement. Without it there is still a report, which says why."""
        try:
            self.held_out = evaluate()
        except ValueError as error:
            # A page is passed on, so it names no folder, as the error of a file would.
            unread = isinstance(error, ReadError | MissingImageError)
            self.unjudged = "An image that it needs cannot be read." if unread else str(error)

    def add(self, entry: Entry, classes: pd.DataFrame, objects: pd.DataFrame | None) -> None:
        size = classes.columns[classes.columns.get_loc("share") + 1]
        quantity, _, unit = size.partition("_")
        unit = unit[:-1] + {"2": "²", "3": "³"}.get(unit[-1], unit[-1]) if unit else "pixels"
        frames = classes["frame"].nunique() if "frame" in classes else 1
        plain, sized = {}, {}
        if objects is not None:
            plain["Objects"] = len(objects) / frames
            if "_" in size:
                per, factor = DENSITIES.get(unit, (unit, 1.0))
                sized[f"Objects per {per}"] = factor * len(objects) / classes[size].sum()
            if len(objects):
                sized[f"Median object {quantity} ({unit})"] = objects[size].median()
                self.sizes[entry.name] = np.quantile(objects[size], QUANTILES)
        for one in self.run.measures.classes:
            if one.id != self.run.measures.background:
                own = classes[classes["id"] == one.id]
                alike = [other.name for other in self.run.measures.classes].count(one.name) > 1
                name = f"{one.name} [{one.id}]" if alike else one.name
                plain[f"{name}: share (%)"] = 100 * own["share"].mean()
                if "_" in size:
                    sized[f"{name}: {quantity} ({unit})"] = own[size].mean()
        self.values[entry.name] = plain | sized
        self.sized |= set(sized)
        self.units.add(f"{quantity} ({unit})")
        self.framed |= frames > 1
        for name, decision in entry.labels.notes.get("decisions", {}).items():
            value = _in_words(decision["value"])
            self.decisions[name][value] += 1
            self.evidence.setdefault((name, value), (entry.name, decision["evidence"]))

    def page(self) -> str:
        entries = {one.name: one for one in self.folder.entries()}
        standings, fitted = most_doubtful_first(entries.values()), self.run.fitted
        values = pd.DataFrame.from_dict(self.values, orient="index", dtype=float)
        values = values.reindex(list(self.values))
        if len(self.units) > 1:
            values = values.drop(columns=list(self.sized))
        heading, groups = _groups([entries[name] for name in self.values])
        measured = [one for one in standings if one.image in self.values]
        shown = [(one, overlay_of(entries[one.image])) for one in measured[:MOST_OVERLAYS]]
        members = {
            group: [name for name in values.index if groups[name] == group]
            for group in _in_order(set(groups.values()))
        }
        return render(
            "project.html",
            title=self.folder.path.name.removesuffix(".mixtures"),
            project=self.folder.manifest.id,
            standings=standings,
            states=Counter(one.state for one in standings),
            classes=self.run.measures.classes,
            measures=self.run.measures,
            mixed_units=sorted(self.units) if len(self.units) > 1 else [],
            framed=self.framed,
            evidence=self.evidence,
            speck=round(100 * SPECK),
            heading=heading,
            groups=groups,
            members=members,
            values=values,
            plots=[_dots(values[title], members) for title in values],
            sizes=self._sizes(members),
            overlays=[(one, base64.b64encode(jpeg).decode()) for one, jpeg in shown if jpeg],
            held_out=self.held_out,
            unjudged=self.unjudged,
            basis=fitted.basis,
            model=fitted.model,
            model_decisions=[
                (name, _in_words(one.value), one.evidence, one.keyword)
                for name, one in fitted.model.decisions.items()
                if name not in self.decisions and (fitted.basis.shared or name == "classes")
            ],
            image_decisions={name: one.most_common() for name, one in self.decisions.items()},
            settings={
                name: "a folder" if name == "weights" else _in_words(one)
                for name, one in fitted.basis.manifest.settings.items()
            },
            versions={"Python": platform.python_version()} | {n: version(n) for n in LIBRARIES},
        )

    def _sizes(self, members: Mapping[str, list[str]]) -> Chart | None:
        """Each group's cumulative distribution of object sizes."""
        if not self.sizes or len(self.units) > 1:
            return None
        curves, shares = [], np.linspace(0, 1, 101)
        for number, (group, names) in enumerate(members.items()):
            if own := [self.sizes[name] for name in names if name in self.sizes]:
                curves.append(Curve(np.quantile(own, shares), 100 * shares, _colour(number), group))
        end = 1.1 * float(np.quantile(list(self.sizes.values()), 0.99))
        title = f"Object {next(iter(self.units))}"
        return Chart(title, "Objects up to this size (%)", curves, (), (0, end), (0, 100))


def _groups(entries: list[Entry]) -> tuple[str, dict[str, str]]:
    """The column to group by, and each image's cell in it."""
    facts = {one.name: one.facts for one in entries}
    headings = list(dict.fromkeys(name for one in facts.values() for name in one.columns))
    for heading in sorted(headings, key=lambda name: name.casefold() != CONDITION):
        cells = {name: str(one.columns.get(heading, "(none)")) for name, one in facts.items()}
        kinds = len(set(cells.values()))
        if heading.casefold() == CONDITION or 1 < kinds <= min(len(cells) - 1, MOST_GROUPS):
            return heading, cells
    return "", dict.fromkeys(facts, "All images")


def _in_order(groups: set[str]) -> list[str]:
    """Doses by their number, and then words."""
    numbers = pd.to_numeric(pd.Series(sorted(groups), index=sorted(groups)), errors="coerce")
    return list(numbers.sort_values(kind="stable").index)


def _dots(values: pd.Series, members: Mapping[str, list[str]]) -> Chart:
    """A row of dots for each group, from the top."""
    curves = []
    for number, (group, names) in enumerate(members.items()):
        own = values[names].dropna().to_numpy()
        row = len(members) - number - 0.5 + 0.5 * (golden_steps(len(own), 0.5) - 0.5)
        curves.append(Curve(own, row, _colour(number), group))
    end = 1.05 * float(np.nan_to_num(values.max())) or 1.0
    return Chart(str(values.name), "", curves, x_range=(0, end), y_range=(0, len(members)))


def _colour(number: int) -> str:
    return GROUP_COLOURS[number % len(GROUP_COLOURS)]


def _in_words(value: Any) -> str:
    if isinstance(value, list | tuple):
        return ", ".join(map(_in_words, value))
    if isinstance(value, Mapping):
        return ", ".join(f"{name} {_in_words(one)}" for name, one in value.items())
    if value is None or isinstance(value, bool):
        return {None: "none", True: "yes", False: "no"}[value]
    return f"{value:.3g}" if isinstance(value, float) else str(value)

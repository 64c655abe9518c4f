"""The panel of the object classes step: a cut on a histogram, a control, or clicked examples."""

import re
from collections.abc import Callable, Sequence
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
import pyqtgraph as pg
from magicgui.widgets import CheckBox, ComboBox, LineEdit, Widget
from napari.utils.colormaps import DirectLabelColormap

from ...analysis.steps.object_classes import Example, ObjectClassesStep, examples_by_row
from ...engine.running import compute
from ...engine.tiles import GRID
from ...measurement.wording import ColumnFormat, counted, distinct_columns
from ...objects.classification.threshold import NEGATIVE, POSITIVE, UNCLASSIFIED, Threshold
from ...objects.columns import measurement_columns
from ...objects.numbered import map_ids
from ...objects.tally import frames_of
from ...objects.tiling import tile_chunks
from ..docks.base import Dock, form, row, text_line
from ..layers.clicks import on_click
from ..layers.corrections import Corrections
from ..layers.outputs import Outputs
from .picker import Picked
from .plots import Plot
from .settings import refill
from .step_panel import ShownResults, StepPanel
from .table import Table

COLOURS = {NEGATIVE: "#3b7dd8", POSITIVE: "#e0603a", UNCLASSIFIED: "#8a919c"}
OTHER_COLOURS = ("#35b779", "#cc79a7", "#f0e442", "#56b4e9", "#e69f00", "#9467bd")
BINS = 40
MEAN_INTENSITY = re.compile("(nucleus_|cytoplasm_)?intensity_mean")


class ObjectClassesPanel(StepPanel):
    """The settings of `ObjectClassesStep`, and the examples of the image on show."""

    step = ObjectClassesStep
    title = "Object classes"
    action = "Classify the objects"
    tooltip = "Find the negative and the positive, or learn any classes from a few clicks."

    def __init__(self, dock: Dock, image: Callable[[], Picked]) -> None:
        super().__init__(dock, image)
        self._shown: tuple[ShownResults, Outputs] | None = None
        self._columns: list[tuple[str, str]] = []
        self._controls_offered: list[list[str]] = []
        self._style = ColumnFormat("")

        self.column = ComboBox(
            label="By", choices=self._column_choices, tooltip="What makes an object positive."
        )
        self.control = ComboBox(
            label="Control",
            choices=self._control_choices,
            tooltip="Put the cut just above the negative objects of these images.",
        )
        self.bind("column", self.column)
        self.bind("control", self.control)
        for box in (self.column, self.control):
            box.native.activated.connect(lambda _: self.set(cut=None, model=None))
        self.refit_button = dock.button(
            "Fit again",
            "Drop the cut that was dragged, or the model of a recipe.",
            lambda: self.set(cut=None, model=None),
        )
        self.clicking = CheckBox(
            text="Click examples of",
            tooltip="Click a few objects of each of two or more classes. A second click undoes it.",
        )
        self.clicking.changed.connect(self._pick_up)
        self.example_class = LineEdit(value=POSITIVE, tooltip="Any name, such as mitotic.")
        self.forget_button = dock.button(
            "Forget", "Remove this image's examples.", lambda: self._set_examples([])
        )
        self.forget_button.max_width = 60

        self.summary, self.plot, self.table = text_line(), Plot(dock.viewer, height=130), Table(4)
        self.plot.setToolTip("Drag the line to move the cut.")
        self.cut_line = pg.InfiniteLine(movable=True, pen=pg.mkPen(COLOURS[POSITIVE], width=3))
        self.cut_line.sigPositionChangeFinished.connect(self._on_dragged)
        self.lay_out(
            [
                form(self.column, self.control),
                row(self.clicking, self.example_class, self.forget_button),
                self.refit_button,
            ],
            [self.plot, self.summary, self.table],
        )

    def update_controls(self) -> None:
        self.refit_button.visible = self["cut"] is not None or self["model"] is not None
        self.control.visible = bool(self._controls_offered or self["control"])

    def show_results(self, results: ShownResults, outputs: Outputs) -> None:
        table, _ = results.subject
        step, images, pending = results.pooled
        assert step is not None and step.model is not None
        self._shown, model = (results, outputs), step.model
        self._columns = _offered_columns(table)
        cells = {(key, str(cell)) for image in images for key, cell in image.columns.items()}
        self._controls_offered = sorted(map(list, cells))
        with self.showing():
            refill(self.column)
            refill(self.control)
        self.show(self.settings)

        by_threshold = isinstance(model, Threshold)
        self.column.enabled = self.control.enabled = by_threshold
        self.plot.setVisible(by_threshold)
        if isinstance(model, Threshold):
            tables = [image.table for image in images] or [table]
            self._draw(model, pd.concat([t[model.column] for t in tables if model.column in t]))
        sentences = [model.evidence]
        if self["model"] is not None:
            sentences.append("That is the recipe's model.")
        elif pending and self["cut"] is None:
            sentences.append(f"{counted(pending, 'image')} will join the fit when you Run all.")
        shares = results.tables["object_classes"]
        if "h_score" in shares and "frame" not in shares:
            sentences.append(f"The H-score is {shares['h_score'].iloc[0]:.0f}.")
        self.summary.value = " ".join(sentences)

        counts = shares.groupby("object_class", sort=False)["objects"].sum()
        others = cycle(OTHER_COLOURS)
        colours = {name: COLOURS.get(name) or next(others) for name in counts.index}
        classified = counts.drop(UNCLASSIFIED, errors="ignore")
        percentages = (100 * classified / classified.sum()).round(1)
        summary = {"Class": counts.index, "Objects": counts, "Share (%)": percentages}
        self.table.fill(pd.DataFrame(summary, counts.index), list(colours.values()))
        self._show_layers(results, outputs, colours)

    def clear(self) -> None:
        super().clear()
        self._shown = None

    def _column_choices(self, _: Widget) -> list[tuple[str, Any]]:
        known = self["column"] in (None, *(column for _, column in self._columns))
        return [("Automatic", None), *self._columns, *([] if known else [(self["column"],) * 2])]

    def _control_choices(self, _: Widget) -> list[tuple[str, Any]]:
        chosen = self["control"]
        missing = [chosen] if chosen and chosen not in self._controls_offered else []
        return [("None", None), *((": ".join(c), c) for c in (*self._controls_offered, *missing))]

    def _draw(self, model: Threshold, column: pd.Series) -> None:
        """The histogram of a column, the fitted populations and the cut."""
        self._style = ColumnFormat.of(model.column, column)
        values, factor = column.to_numpy(float, na_value=np.nan), self._style.factor
        heights, edges = np.histogram(values[np.isfinite(values)], BINS)
        self.plot.begin(self._style.heading, "Objects")
        self.plot.bars(edges * factor, heights)
        if model.means:
            along = np.linspace(edges[0], edges[-1], 5 * BINS)
            curves = model.densities(along) * heights.sum() * (edges[1] - edges[0])
            names = (NEGATIVE, POSITIVE) if len(curves) > 1 else (UNCLASSIFIED,)
            for name, curve in zip(names, curves, strict=True):
                self.plot.line(along * factor, curve, COLOURS[name])
        self.cut_line.setValue(factor * (edges[-1] if model.cut is None else model.cut))
        self.plot.addItem(self.cut_line)

    def _on_dragged(self) -> None:
        if self._shown is not None and (step := self._shown[0].pooled.step) and step.model:
            cut = float(f"{self.cut_line.value() / self._style.factor:.4g}")
            self.set(column=step.model.columns[0], cut=cut, model=None)

    def _show_layers(
        self, results: ShownResults, outputs: Outputs, colours: dict[str, str]
    ) -> None:
        """Fill each object with its class's colour, which is stronger for an example."""
        (table, labels), names = results.subject, list(colours)
        is_example = examples_by_row(table, Corrections.of(results.picked.layer)["examples"]) != ""
        codes = 1 + pd.Index(names).get_indexer(table["object_class"]) + len(names) * is_example
        chunks = tile_chunks([results.picked.scan.size(axis) for axis in GRID])
        classes = map_ids(labels, chunks, frames_of(table), table["id"].to_numpy(), codes)
        palette = [*(f"{colour}80" for colour in colours.values()), *colours.values()]
        by_code: dict[Any, Any] = {None: "transparent", **dict(enumerate(palette, 1))}
        features = pd.DataFrame({"index": list(by_code)[1:], "object_class": names * 2})
        if outputs.find("object classes") is None and not results.layer.contour:
            results.layer.contour = 1  # Filled objects would tint the classes' colours.
        layer = outputs.show(
            "object classes",
            classes,
            "labels",
            axes=labels.axes,
            opacity=0.9,
            colormap=DirectLabelColormap(color_dict=by_code),
            features=features,
        )
        if on_click(layer, self._on_click):
            self._pick_up()

    def _pick_up(self) -> None:
        """Send the mouse's clicks to the layer of classes."""
        if self.clicking.value and self._shown is not None:
            self.dock.viewer.layers.selection.active = self._shown[1].find("object classes")

    def _on_click(self, indices: np.ndarray) -> None:
        if self.clicking.value:
            self.dock.guarded(lambda: self.toggle_example(indices))()

    def toggle_example(self, indices: np.ndarray) -> None:
        """Make the object at these indices of the image's layer an example, or no longer one."""
        if self._shown is None:
            return
        (results, outputs), name = self._shown, self.example_class.value.strip()
        if not name:
            raise ValueError("Type the name of the examples' class.")
        table, labels = results.subject
        on_image, pixel = outputs.on_image(labels.array, labels.axes), np.rint(indices).astype(int)
        if not ((pixel >= 0) & (pixel < on_image.shape)).all():
            return
        (object_id,) = compute(on_image[tuple(pixel)])
        frame = dict(zip(outputs.axes, pixel, strict=True)).get("t", 0)
        for index in np.flatnonzero((table["id"] == object_id) & (frames_of(table) == frame)):
            stored = [
                Example(**given) for given in Corrections.of(results.picked.layer)["examples"]
            ]
            same = [example for example in stored if example.row_in(table) == index]
            kept = [example for example in stored if example not in same]
            is_undone = any(example.name == name for example in same)
            self._set_examples(kept if is_undone else [*kept, Example.of(table, int(index), name)])

    def _set_examples(self, examples: Sequence[Example]) -> None:
        Corrections.of(self.image().layer).set("examples", examples)


def _offered_columns(table: pd.DataFrame) -> list[tuple[str, str]]:
    """Each measurement's title and heading. Mean intensities come first, and repeats not at all."""
    names = measurement_columns(table.drop(columns="pixels"))
    names.sort(key=lambda name: not MEAN_INTENSITY.match(name))
    offered = []
    for name in distinct_columns(table[names]):
        quantity, _, channel = name.partition("-")
        title = ColumnFormat.of(quantity, table[name]).heading
        channel = f"Channel {channel}" if channel.isdigit() else channel
        offered.append((f"{channel}: {title.lower()}" if channel else title, name))
    return offered

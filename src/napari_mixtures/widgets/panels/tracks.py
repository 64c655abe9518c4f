"""The panel of a recipe's tracks step: its settings, its layers, a plot, and corrections."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from magicgui.widgets import CheckBox, ComboBox, SpinBox
from napari.layers import Labels

from ...analysis.steps.tracks import TracksStep
from ...data.scan import Scan
from ...engine.running import compute
from ...measurement.sizes import extent_axes
from ...measurement.wording import ColumnFormat, counted, distinct_columns, for_display
from ...objects.columns import measurement_columns
from ...objects.tracking.corrections import POINT_COUNTS, LinkCorrection
from ...objects.tracking.result import lineage_graph, track_vertices
from ..docks.base import Dock, form, row, text_line
from ..layers.clicks import on_click
from ..layers.corrections import Corrections
from ..layers.outputs import Outputs
from ..layers.placement import Pose, along
from .cells import length_box, show_unit
from .navigation import go_to_row
from .number_boxes import name_minimum
from .picker import Picked
from .plots import NEUTRAL, Plot
from .settings import refill
from .step_panel import ShownResults, StepPanel
from .table import MAX_ROWS, Table, label_swatches, starting_with

LABELS_ROLE = "tracked objects"
TRACKS_DIMENSIONS = (3, 4)
"""napari's Tracks layer has this many dimensions, of which time is the first."""
MAX_CURVES = 200
"""Only the longest tracks are plotted one by one. The mean is of all."""
ACTIONS = {
    "cut": ("Cut", "Click the first object that does not belong to its track."),
    "join": ("Join", "Click an object, go to another frame, and click the same object there."),
    "divide": ("Daughter", "Click a mother in her last frame, and then the missing daughter."),
}
"""For each kind of correction, its button's text and its instruction."""


class TracksPanel(StepPanel):
    """Links the objects of a time-lapse. A click on one plots its track, or corrects a link."""

    step = TracksStep
    title = "Tracks"
    action = "Follow the objects over time"
    tooltip = "Link the objects from frame to frame, and measure each track's speed."

    def __init__(self, dock: Dock, image: Callable[[], Picked]) -> None:
        super().__init__(dock, image)
        self._shown: tuple[ShownResults, Labels] | None = None
        self._objects = pd.DataFrame()
        self._selected = 0
        self._pending: dict[str, Any] | None = None
        """The correction whose points are being clicked."""

        self.max_distance = length_box(
            "Longest step", "The furthest that an object moves from one frame to the next."
        )
        name_minimum(self.max_distance, "Automatic")
        self.max_gap = SpinBox(
            label="Missed frames",
            max=99,
            tooltip="The most frames in a row that an object may be missing from.",
        )
        self.max_gap.native.setKeyboardTracking(False)
        divisions = CheckBox(text="Objects divide", tooltip="A track may end in two daughters.")
        settings = form(
            self.bind(
                "max_distance",
                self.max_distance,
                lambda: self.max_distance.value or None,
                lambda distance: setattr(self.max_distance, "value", distance or 0),
            ),
            self.bind("max_gap", self.max_gap),
            self.bind("divisions", divisions),
        )

        self.summary = text_line()
        self.column = ComboBox(choices=lambda _: self._columns(), tooltip="What to plot over time.")
        self.plot = Plot(dock.viewer, height=120)
        self.plot.setToolTip("Each track, and their mean. Click an object to pick out its track.")
        self.table = Table(most_rows=4)
        self.table.setToolTip("Click a row to go to the start of its track.")
        buttons = [
            dock.button(text, instruction, partial(self._begin, action))
            for action, (text, instruction) in ACTIONS.items()
        ]
        self.undo_button = dock.button("Undo link", "Take back the last correction.", self._undo)
        corrections = row(*buttons, self.undo_button)
        self.lay_out([settings], [self.summary, corrections, self.column, self.plot, self.table])
        self.column.changed.connect(self._draw)
        self.table.cellClicked.connect(self._go_to)

    def set_image(self, scan: Scan | None, channels: Sequence[str]) -> None:
        self.section.setHidden(not self.is_on and (scan is None or "t" not in scan.axes))
        # Tracks are in pixels unless the spacing along every axis is known.
        show_unit(self.max_distance, scan if scan and scan.pixel_size(extent_axes(scan)) else None)

    def show_results(self, results: ShownResults, outputs: Outputs) -> None:
        tracks, labels = results.tables["tracks"], results.labels["tracks"]
        if outputs.find(LABELS_ROLE) is None:
            results.layer.visible = False  # Its colours change from frame to frame.
        features = tracks.rename(columns={"track_id": "index"})
        layer = outputs.show(
            LABELS_ROLE, labels.array, "labels", axes=labels.axes, features=features, opacity=0.5
        )
        on_click(layer, self._on_click)
        self._shown, self._objects = (results, layer), results.subject[0]
        self._selected, self._pending = 0, None

        divisions = counted(int((tracks["daughters"] > 0).sum()), "division")
        sentences = [f"Found {counted(len(tracks), 'track')} and {divisions}."]
        if links := Corrections.of(results.picked.layer)["links"]:
            sentences.append(f"You made {counted(len(links), 'correction')}.")
        if (skipped := len(links) - int(tracks["corrections"].sum())) > 0:
            sentences.append(f"{skipped} cannot be applied, since no object is there now.")
        self.undo_button.enabled = bool(links)
        if len(tracks) and not _show_paths(self._objects, results.picked, outputs):
            sentences.append("To see their paths, open the channels as separate layers.")
        self.summary.value = " ".join(sentences)
        shown = starting_with(tracks, "track_id", "speed", "displacement", "first_", "last_")
        self.table.fill(
            for_display(tracks[shown].rename(columns={"track_id": "id"})),
            label_swatches(layer, tracks["track_id"].head(MAX_ROWS)),
        )
        chosen = self.column.value
        refill(self.column)
        if chosen in self.column.choices:
            with self.column.changed.blocked():
                self.column.value = chosen
        self._draw()

    def clear(self) -> None:
        if self._shown is not None:
            self._shown[0].layer.visible = True
        self._shown = self._pending = None
        super().clear()

    def click(self, indices: np.ndarray) -> None:
        """Act on the object at these indices of the image's layer, as a click does."""
        if self._shown is None:
            return
        (results, layer), pixel = self._shown, np.rint(indices).astype(int)
        picked, is_inside = results.picked, ((pixel >= 0) & (pixel < layer.data.shape)).all()
        self._selected = int(compute(layer.data[tuple(pixel)])[0]) if is_inside else 0
        self._draw()
        if (pending := self._pending) is None:
            return
        if not self._selected:
            self._pending = None
            self.dock.say("There is no object there, so nothing was changed.")
            return
        point = [int(pixel[picked.axes.index(axis)]) for axis in picked.scan.label_axes]
        correction = pending | {"points": [*pending["points"], point]}
        if len(correction["points"]) < POINT_COUNTS[pending["action"]]:
            self._pending = correction
            self.dock.say("Now go to the other frame, and click the object there.")
            return
        LinkCorrection.from_json(correction, picked.scan)  # After an error, the user clicks again.
        self._pending, corrections = None, Corrections.of(picked.layer)
        self.dock.say("")
        corrections.set("links", [*corrections["links"], correction])

    def _begin(self, action: str) -> None:
        """Send the next clicks to the tracked objects, as the points of a correction."""
        if self._shown is None or self._shown[1] not in self.dock.viewer.layers:
            raise ValueError("The layer of tracked objects was removed. Measure again.")
        if self.dock.viewer.dims.ndisplay == 3:
            raise ValueError("Switch to the 2-D view to click on objects.")
        self._pending, layer = {"action": action, "points": []}, self._shown[1]
        layer.visible, self.dock.viewer.layers.selection.active = True, layer
        self.dock.say(ACTIONS[action][1])

    def _undo(self) -> None:
        corrections = Corrections.of(self.image().layer)
        corrections.set("links", corrections["links"][:-1])

    def _on_click(self, indices: np.ndarray) -> None:
        self.dock.guarded(partial(self.click, indices))()

    def _columns(self) -> list[tuple[str, str]]:
        """The speed comes first, and then the size and the intensities."""
        if self._shown is None:
            return []
        objects = self._objects[measurement_columns(self._objects)]
        first = starting_with(objects, "speed", "area", "volume", "intensity_mean")
        names = distinct_columns(objects[list(dict.fromkeys([*first, *objects]))])
        return [(ColumnFormat.of(name, objects[name]).heading, name) for name in names]

    def _draw(self) -> None:
        """Plot the chosen measurement over time: the tracks, their mean, and the selected one."""
        objects, column = self._objects, self.column.value
        if self._shown is None or column not in objects:
            return
        names = ("time_s" if "time_s" in objects else "frame", column)
        styles = [ColumnFormat.of(name, objects[name]) for name in names]
        times, values = (
            objects[name].astype(float) * style.factor
            for name, style in zip(names, styles, strict=True)
        )
        self.plot.begin(*(style.heading for style in styles))
        track_ids = objects["track_id"]
        longest = track_ids[track_ids.isin(track_ids.value_counts().index[:MAX_CURVES])]
        # At a missing value, such as a track's first speed, pyqtgraph would join two tracks.
        ordered = longest[values.notna()].sort_values(kind="stable")
        self.plot.plot(
            times[ordered.index].to_numpy(),
            values[ordered.index].to_numpy(),
            connect=(ordered == ordered.shift(-1)).to_numpy(bool),
            pen=NEUTRAL + "50",
        )
        means = values.groupby(times).mean().dropna()
        self.plot.line(means.index, means.to_numpy(), "#3b7dd8")
        if (selected := track_ids == self._selected).any():
            (colour,) = label_swatches(self._shown[1], pd.Series([self._selected]))
            self.plot.line(times[selected], values[selected], colour, f"Track {self._selected}")

    def _go_to(self, index: int) -> None:
        results = self._shown and self._shown[0]
        if results and results.picked.layer in self.dock.viewer.layers:
            cells = results.tables["tracks"].iloc[index]
            go_to_row(results.picked, cells.rename({"first_frame": "frame"}))
            self._selected = int(cells["track_id"])
            self._draw()


def _show_paths(objects: pd.DataFrame, picked: Picked, outputs: Outputs) -> bool:
    """Show a Tracks layer on the image's dimensions from time onwards, if napari can hold those."""
    first = picked.axes.index("t")
    axes, pose = picked.axes[first:], Pose.of(picked.layer)
    if len(axes) not in TRACKS_DIMENSIONS:
        return False
    placed = Pose(along(pose.matrix, range(first, len(picked.axes))), pose.units[first:])
    vertices = track_vertices(objects, picked.scan, axes)
    keywords = placed.keywords() | {"axis_labels": picked.layer.axis_labels[first:]}
    outputs.show_geometry("tracks", vertices, "tracks", graph=lineage_graph(objects), **keywords)
    return True

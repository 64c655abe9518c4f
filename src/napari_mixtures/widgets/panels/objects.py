"""The panels of a recipe's objects and measurements steps, which Measure and Project share."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from typing import Any

from magicgui.widgets import CheckBox, ComboBox, FloatSpinBox, Select, Widget

from ...analysis.steps.measurements import MeasurementsStep
from ...analysis.steps.objects import ObjectsStep
from ...data.scan import Scan
from ...measurement.sizes import extent, extent_axes
from ...measurement.wording import ColumnFormat, format_quantity
from ..docks.base import Dock, form, row, text_line
from .number_boxes import name_minimum
from .object_edits import ObjectEdits
from .object_learning import Training, ViewLearning
from .picker import Picked
from .settings import SettingsPanel, refill

ALL = 0
"""Stands for every class but the background. No class has this ID."""
ALL_CHANNELS = -1
WHICH_CHANNEL = "Which channel are the objects in?"


class ObjectsPanel(SettingsPanel):
    """The settings of `ObjectsStep`, and the buttons that correct objects.

    Parameters
    ----------
    dock : Dock
    image : callable
        Gives the image whose objects are corrected.
    count_in : callable
        Called with the channels that the classes are to be found in, or with None for all.
    training : callable
        Gives the image's strokes and the way to refit, for Learn from this view.

    Attributes
    ----------
    edits : ObjectEdits
        Call its `show` with each result.
    parts : list
        The widgets for the dock, in order. The last is the folded section.
    """

    def __init__(
        self,
        dock: Dock,
        image: Callable[[], Picked],
        count_in: Callable[[list[int] | None], object],
        training: Callable[[], Training],
    ) -> None:
        super().__init__(asdict(ObjectsStep()))
        self._count_in = count_in
        self.edits = ObjectEdits(dock, image, ViewLearning(self, training).learn)
        self._names: dict[int, str] = {}
        self._channel_names: Sequence[str] = ()

        self.channel = ComboBox(
            label="Count in",
            choices=self._channel_choices,
            tooltip="The channel in which the classes are found. All channels are measured.",
        )
        self.channel.changed.connect(dock.guarded(self._on_channel))
        self.question = text_line(WHICH_CHANNEL)
        self.question.native.setStyleSheet("font-weight: bold")
        self.classes = Select(
            label="Made of",
            tooltip="The classes of the objects. Ctrl-click to take several classes as one.",
            choices=lambda _: [
                ("All but the background", ALL),
                *((f"{class_id}: {name}", class_id) for class_id, name in self._names.items()),
            ],
        )
        self.classes.native.setFixedHeight(62)
        self.label = FloatSpinBox(
            label="Label", tooltip="The label of the objects.", max=2**31 - 1, step=1
        )
        self.label.native.setDecimals(0)  # magicgui's SpinBox cannot show words.
        name_minimum(self.label, "All but the background")
        for control in (self.classes, self.label):
            self.bind("class_id", control, self._read_classes, self._write_classes)
        borders = ComboBox(
            label="Borders",
            tooltip="A class that is painted on the objects' rims. It keeps them apart, and is "
            "then shared out among them.",
            choices=self._border_choices,
        )
        self.borders = self.bind("borders", borders)
        split = CheckBox(
            text="Split touching objects",
            tooltip="Cut at necks, and where the brightness dips between neighbours.",
        )
        self.split = self.bind("split", split)

        size = _size_box("Usual size", "One object's usual area or volume, for splitting.", "Auto")
        self.size = self.bind(
            "size", size, lambda: size.value or None, lambda v: setattr(size, "value", v or 0)
        )
        self.min_size = _size_box("Least size", "The least area or volume to keep.", "Any")
        self.specks = CheckBox(
            text="Leave out specks", tooltip="Anything far smaller than the usual object."
        )
        for control in (self.min_size, self.specks):
            self.bind("min_size", control, self._read_min_size, self._write_min_size)
        fill = CheckBox(text="Fill holes", tooltip="Make what an object encloses a part of it.")
        self.fill_holes = self.bind("fill_holes", fill)
        clear_border = CheckBox(
            text="Leave out those at the edge",
            tooltip="The image's edge cuts them, so their sizes and shapes are wrong.",
        )
        self.clear_border = self.bind("clear_border", clear_border)

        self.numbered = self.choice(
            "numbered",
            "Labels are",
            [("Automatic", None), ("Numbered objects", True), ("Classes", False)],
            "Numbered objects, such as Cellpose's, keep their pixels and their IDs.",
        )

        self.ranges = text_line()
        self.keep_all_button = dock.button(
            "Keep all", "Take back the ranges.", lambda: self.set(limits=None)
        )
        self.keep_all_button.max_width = 80
        self._limits = row(self.ranges, self.keep_all_button)
        advanced = form(
            self.split,
            self.numbered,
            self.size,
            self.min_size,
            self.specks,
            self.fill_holes,
            self.clear_border,
        )
        self.parts = [
            self.question,
            form(self.channel, self.classes, self.label, self.borders),
            self.edits.controls(),
            self._limits,
            dock.folded("Advanced", advanced),
        ]
        self.set_image(None)
        self.show({})

    def effective_settings(self) -> dict[str, Any]:
        """The keywords of `find_objects` that differ from their defaults and have an effect."""
        return {k: v for k, v in self.settings.items() if k != "size" or self["split"]}

    def set_classes(self, names: Mapping[int, str]) -> None:
        """List these classes, by ID. Without any, the number of a label is typed."""
        if names != self._names:
            self._names = dict(names)
            with self.showing():
                refill(self.classes)
                refill(self.borders)
            self.show(self.settings)

    def set_image(
        self, scan: Scan | None, names: Sequence[str] = (), channels: Sequence[int] | None = None
    ) -> None:
        """Show an image's unit, and offer the channels with these `names` to count in.

        `channels` are those that the classes are found in. If it is None, the user is asked.
        """
        self._channel_names, several = names, len(names) > 1
        chosen = channels[0] if channels and len(channels) == 1 else ALL_CHANNELS
        with self.showing():
            refill(self.channel)
            self.channel.value = chosen if chosen in self.channel.choices else ALL_CHANNELS
        self.channel.visible = several
        self.question.visible = several and channels is None
        unit = "" if scan is None else ColumnFormat.of(extent(scan, extent_axes(scan))[0]).unit
        for box in (self.size, self.min_size):
            box.native.setSuffix(f" {unit or 'pixels'}")

    def keep_range(self, column: str, low: float | None, high: float | None) -> None:
        """Narrow the range of a column. None leaves that end as it is."""
        limits = dict(self["limits"] or {})
        old_low, old_high = limits.get(column, (None, None))
        limits[column] = [old_low if low is None else low, old_high if high is None else high]
        self.set(limits=limits)

    def update_controls(self) -> None:
        self.classes.visible, self.label.visible = bool(self._names), not self._names
        self.numbered.visible = not self._names
        self.borders.visible = len(self._names) > 2 or self["borders"] is not None
        self.size.visible = self["split"]
        self.specks.visible = not self.min_size.value
        limits = self["limits"] or {}
        ranges = (_range_in_words(column, *ends) for column, ends in limits.items())
        self.ranges.value, self._limits.visible = f"Kept: {'; '.join(ranges)}.", bool(limits)

    def _channel_choices(self, _: Widget) -> list[tuple[str, int]]:
        named = [(name, index) for index, name in enumerate(self._channel_names)]
        return [("Several channels", ALL_CHANNELS), *named]

    def _border_choices(self, _: Widget) -> list[tuple[str, int | None]]:
        names = {self["borders"]: "Not painted"} | self._names
        named = [(f"{class_id}: {name}", class_id) for class_id, name in names.items() if class_id]
        return [("None", None), *named]

    def _on_channel(self) -> None:
        if not self._showing:
            self._count_in(None if self.channel.value == ALL_CHANNELS else [self.channel.value])

    def _read_classes(self) -> list[int] | None:
        ids = sorted(self.classes.value) if self._names else [int(self.label.value)]
        return None if ALL in ids or not ids else ids

    def _write_classes(self, ids: Sequence[int] | None) -> None:
        self.classes.value = [k for k in ids or [ALL] if k in self.classes.choices]
        self.label.value = ids[0] if ids else ALL

    def _read_min_size(self) -> float | str:
        return self.min_size.value or ("auto" if self.specks.value else 0)

    def _write_min_size(self, least: Any) -> None:
        self.specks.value, self.min_size.value = bool(least), 0 if least == "auto" else least


class MeasurementsPanel(SettingsPanel):
    """The settings of `MeasurementsStep`. `per_slice` is for stacks of slices."""

    def __init__(self) -> None:
        super().__init__(asdict(MeasurementsStep()))
        per_slice = CheckBox(text="Slice by slice", tooltip="A row with an area for each slice.")
        self.per_slice = self.bind("per_slice", per_slice)


def _size_box(label: str, tooltip: str, zero: str) -> Widget:
    box = FloatSpinBox(label=label, tooltip=tooltip, max=1e9)
    box.native.setDecimals(6)
    name_minimum(box, zero)
    box.native.setMinimumWidth(80)
    return box


def _range_in_words(column: str, low: float | None, high: float | None) -> str:
    ends = (("from", low), ("up to", high))
    words = (f"{word} {format_quantity(column, end)}" for word, end in ends if end is not None)
    return f"{ColumnFormat.of(column).title.lower()} {' '.join(words)}"

"""The panel of a recipe's spots step."""

from collections.abc import Callable, Sequence

from magicgui.widgets import ComboBox, FloatSpinBox
from napari.utils.colormaps import DirectLabelColormap

from ...analysis.steps.base import subject_name
from ...analysis.steps.spots import SpotsStep
from ...data.scan import Scan
from ...measurement.wording import counted, format_number
from ..docks.base import Dock, form, text_line
from ..layers.outputs import Outputs
from .cells import channel_choices, length_box, show_unit
from .number_boxes import name_minimum
from .picker import Picked
from .settings import refill
from .step_panel import ShownResults, StepPanel


class SpotsPanel(StepPanel):
    """Finds the spots of one channel, and shows them with their number in each cell."""

    step = SpotsStep
    title = "Spots"
    action = "Count spots"
    tooltip = "Find small bright spots, and count them in each cell, or else in each object."

    def __init__(self, dock: Dock, image: Callable[[], Picked]) -> None:
        super().__init__(dock, image)
        self._channels: Sequence[str] = ()
        self.channel = ComboBox(
            label="Spots in",
            choices=lambda _: channel_choices(self._channels, self["channel"]),
            tooltip="The channel that shows the spots.",
        )
        self.bind("channel", self.channel, write=self._write_channel)
        self.diameter = size = length_box(
            "Diameter", "A usual spot's. Automatic finds those that are 2 to 9 pixels across."
        )
        name_minimum(size, "Automatic")
        self.bind(
            "diameter", size, lambda: size.value or None, lambda v: setattr(size, "value", v or 0)
        )
        threshold = FloatSpinBox(
            label="Threshold",
            min=0.5,
            max=1000,
            step=0.5,
            tooltip="How many times the noise around it a spot must be. Lower finds fainter ones.",
        )
        threshold.native.setKeyboardTracking(False)
        self.threshold = self.bind("threshold", threshold)
        self.summary = text_line()
        self.lay_out([form(self.channel, self.diameter, self.threshold)], [self.summary])

    def set_image(self, scan: Scan | None, channels: Sequence[str]) -> None:
        self._channels = channels
        show_unit(self.diameter, scan)
        with self.showing():
            refill(self.channel)
        self.show(self.settings)

    def update_controls(self) -> None:
        if self.is_on and self["channel"] is None and len(self._channels) > 1:
            self.settings["channel"] = len(self._channels) - 1
            with self.showing():
                self._write_channel(self["channel"])
        self.channel.native.setEnabled(len(self.channel.choices) > 1)

    def show_results(self, results: ShownResults, outputs: Outputs) -> None:
        spots, labels = results.tables["spots"], results.labels["spots"]
        colours = DirectLabelColormap(color_dict={None: "yellow", 0: "transparent"})
        outputs.show("spots", labels.array, "labels", axes=labels.axes, colormap=colours)
        parents, noun = results.subject[0], subject_name(results.tables).removesuffix("s")
        words = f"{counted(len(spots), 'spot')}"
        if len(parents) and len(spots):
            outside = int((spots["parent_id"] == 0).sum())
            mean = format_number(float(parents["spots"].mean()), 3)
            words += f", or {mean} for each {noun}. Outside all {noun}s: {outside:,}"
        self.summary.value = f"{words}."

    def _write_channel(self, channel: int | str | None) -> None:
        self.channel.reset_choices()
        if channel is not None:
            self.channel.value = channel

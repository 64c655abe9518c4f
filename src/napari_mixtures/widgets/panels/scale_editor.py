"""What a dock says of an image's scale, and the controls that set it."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from magicgui.widgets import ComboBox, Container, LineEdit, Widget
from napari.layers import Layer, Shapes
from qtpy.QtCore import QTimer

from ...data.scan import SCALE_DOUBT, Scan
from ...measurement.sizes import heading
from ...measurement.wording import ColumnFormat, format_number, format_quantity
from ..docks.base import ERROR_COLOUR, Dock, form, row, text_line
from ..layers.calibrating import rescale
from ..layers.geometry import geometry_of
from ..layers.metadata import TypedScale
from ..layers.placement import placement
from .picker import RULER

UNITS = ("nm", "µm", "mm", "cm", "m")
CHANGES = ("scale", "units", "affine", "metadata", "axis_labels")
"""The events of a layer after which its scale may be another."""
Subject = tuple[Layer | None, str | None, Sequence[Layer]]
"""An image, its axes, and the layers that are used with it."""


class ScaleEditor:
    """Add `widget` to a dock. It is about the picker's image, unless `subject` gives another.

    `boxes` are the controls whose changes change the subject.
    """

    def __init__(
        self, dock: Dock, subject: Callable[[], Subject] | None = None, boxes: Sequence[Widget] = ()
    ) -> None:
        self.dock, self._subject = dock, subject or dock.picker.in_use
        self.ruler: Shapes | None = None
        self._active: Layer | None = None
        self._about: tuple[Any, ...] = ()
        self._filled: dict[LineEdit, tuple[str, float | None]] = {}

        self.summary = text_line()
        self.open_button = dock.button("Set…", "Type the scale, or measure it.", self._toggle)
        self.open_button.min_width = self.open_button.max_width = 56
        self.unit = ComboBox(
            label="Unit", choices=UNITS, value="mm", tooltip="Of every length here."
        )
        self.width = _field("Pixel width", "unknown", "From one column to the next.")
        self.height = _field("Pixel height", "same as width", "From one row to the next.")
        self.slice_step = _field("Slice step", "unknown", "From one slice's middle to the next's.")
        self.interval = _field("Interval (s)", "unknown", "Seconds from one frame to the next.")
        self.length = _field("", "its true length", "How long the line is, in the unit above.")
        self.line_button = dock.button(
            "Draw a line", "Along a scale bar, or anything whose length you know.", self._draw
        )
        by_line = row(self.line_button, self.length)
        by_line.label = "Or measure"
        self.apply_button = dock.button(
            "Apply", "Results, strokes and regions stay on the image.", self.apply
        )
        lengths = (self.unit, self.width, self.height, by_line, self.slice_step, self.interval)
        self.panel = Container(widgets=[form(*lengths), self.apply_button], labels=False)
        self.widget = Container(
            widgets=[row(self.summary, self.open_button), self.panel], labels=False
        )
        self.panel.margins = self.widget.margins = (0, 0, 0, 0)
        self.panel.hide()

        # Layers are looked at once they have settled, and not in the middle of napari's events.
        self._timer = QTimer(dock.native)
        self._timer.setSingleShot(True)
        self._timer.timeout.connect(self.refresh)
        self.length.changed.connect(self._follow_line)
        for box in boxes or (dock.picker.image, dock.picker.axes):
            box.changed.connect(self._follow_subject)
        dock.viewer.layers.events.connect(self._follow_layers)
        self._timer.start()

    def refresh(self) -> None:
        """Say what the scale is now."""
        layer, scan = self._geometry()
        self.widget.visible = scan is not None
        about = () if layer is None or scan is None else (layer.unique_id, scan.axes)
        if about != self._about:
            self._about = about
            self._close()
        if scan is not None:
            self.summary.value = scale_in_words(scan)
            doubted = bool(scan.metadata.get(SCALE_DOUBT))
            self.summary.native.setStyleSheet(f"color: {ERROR_COLOUR}" if doubted else "")

    def apply(self) -> None:
        self.refresh()
        layer, scan = self._geometry()
        if layer is None or scan is None or self.panel.native.isHidden():
            return
        if self._is_filled(self.width):  # A width that was typed last overrules the line.
            if self.length.value.strip():
                self._measure_line()
            elif self._drawn():
                raise ValueError("Type the line's true length, beside Draw a line.")
        typed = self._typed(scan)
        self._close()
        rescale(self.dock.viewer, layer, scan.axes, typed, self._subject()[2])
        self.refresh()
        self.dock.rescaled()

    def _typed(self, scan: Scan) -> TypedScale:
        width, height, step = map(self._number, (self.width, self.height, self.slice_step))
        if width is None and (height or step):
            raise ValueError("Type the pixel width too, or draw a line of known length.")
        given = {"x": width or 1.0, "y": height or width or 1.0, "z": step if width else 1.0}
        steps = {dim: given[axis] for dim, axis in enumerate(scan.axes) if axis in given}
        if width is None and scan.unit is None:
            steps = {}
        interval = None if self._is_filled(self.interval) else self._number(self.interval)
        return TypedScale(steps, self.unit.value if width else None, interval)

    def _toggle(self) -> None:
        self.refresh()
        _, scan = self._geometry()
        if scan is None or not self.panel.native.isHidden():
            self._close()
            return
        width, height, step = (scan.known_step(axis) if scan.unit else None for axis in "xyz")
        self.unit.choices = list(dict.fromkeys([*UNITS, scan.unit or "mm"]))
        self.unit.value = scan.unit or self.unit.value
        self._fill(self.length, None)
        self._fill(self.width, width)
        self._fill(self.height, None if height == width else height)
        self._fill(self.slice_step, step)
        self._fill(self.interval, scan.frame_interval)
        self.slice_step.visible, self.interval.visible = "z" in scan.axes, "t" in scan.axes
        self.panel.show()
        self.open_button.text = "Close"

    def _close(self) -> None:
        self.panel.hide()
        self.open_button.text = "Set…"
        ruler, self.ruler = self.ruler, None
        if ruler is not None and ruler in self.dock.viewer.layers:
            layers = self.dock.viewer.layers
            layers.remove(ruler)
            if self._active is not None and self._active in layers:
                layers.selection.active = self._active

    def _draw(self) -> None:
        layer, viewer = self._subject()[0], self.dock.viewer
        assert layer is not None
        viewer.dims.ndisplay = 2
        if self.ruler is None or self.ruler not in viewer.layers:
            self._active = viewer.layers.selection.active
            self.ruler = viewer.add_shapes(
                ndim=layer.ndim,
                name="Line of known length",
                edge_color="yellow",
                edge_width=max(layer.data.shape[: layer.ndim][-2:]) / 300,
                metadata={RULER: True},
                **placement(layer),
            )
            self.ruler.events.data.connect(self._follow_line)
        viewer.layers.selection.active, self.ruler.mode = self.ruler, "add_line"
        self.dock.say("Drag along something whose length you know, type that length, and Apply.")

    def _drawn(self) -> bool:
        return (
            self.ruler is not None
            and self.ruler in self.dock.viewer.layers
            and bool(self.ruler.data)
        )

    def _follow_line(self) -> None:
        """Show what the line gives, as soon as it gives anything."""
        if self.length.value.strip():
            with suppress(ValueError):
                self._measure_line()

    def _measure_line(self) -> None:
        """Fill in the pixel size from the last line. Pixels keep their proportions."""
        layer, scan = self._geometry()
        length = self._number(self.length)
        if layer is None or scan is None or self.ruler is None or not self._drawn() or not length:
            raise ValueError("Press Draw a line and drag on the image, or leave its length empty.")
        points = [layer.world_to_data(self.ruler.data_to_world(at)) for at in self.ruler.data[-1]]
        spans = dict(zip(scan.axes, np.subtract(points[-1], points[0]), strict=True))
        shape = scan.step("y") / scan.step("x")
        if not self._is_filled(self.height) or not self._is_filled(self.width):
            width, height = self._number(self.width), self._number(self.height)
            shape = height / width if width and height else shape
        pixels = float(np.hypot(spans.pop("y", 0) * shape, spans.pop("x", 0)))
        if len(points) != 2 or pixels < 1 or any(abs(span) > 0.5 for span in spans.values()):
            raise ValueError("Draw one straight line, within one slice or frame.")
        self._fill(self.width, length / pixels)
        self._fill(self.height, None if shape == 1 else shape * length / pixels)

    def _fill(self, field: LineEdit, value: float | None) -> None:
        field.value = "" if value is None else f"{value:.6g}"
        self._filled[field] = field.value, value

    def _is_filled(self, field: LineEdit) -> bool:
        """Whether a field is as it was filled in, and not typed over."""
        return field.value == self._filled.get(field, ("",))[0]

    def _number(self, field: LineEdit) -> float | None:
        if field in self._filled and self._is_filled(field):
            return self._filled[field][1]
        if not (text := field.value.strip()):
            return None
        with suppress(ValueError):
            if 0 < float(text) < np.inf:
                return float(text)
        raise ValueError(f"'{text}' is no size. Type a number above 0, such as 0.25.")

    def _geometry(self) -> tuple[Layer | None, Scan | None]:
        layer, axes, _ = self._subject()
        if layer is None or not axes or len(axes) != layer.ndim:
            return None, None
        return layer, geometry_of(layer, axes)

    def _follow_subject(self) -> None:
        if self.ruler is None:
            self.refresh()
        self._timer.start()

    def _follow_layers(self, event: Any) -> None:
        if event.type in ("inserted", "removed", *CHANGES):
            self._timer.start()


def scale_in_words(scan: Scan) -> str:
    """What is known of a scan's scale, and what follows from what is not."""
    width, height, step = (scan.known_step(axis) for axis in "xyz")
    style = ColumnFormat.of(heading("width", scan.unit), [width])
    sizes = [width * style.factor, height * style.factor] if width and height else []
    sides = " x ".join(dict.fromkeys(map(format_number, sizes)))
    if scan.unit and sides:
        said = [f"{sides} {style.unit or scan.unit} pixels"]
        if scan.size("z") > 1:
            apart = step and f"{format_number(step * style.factor)} {style.unit or scan.unit}"
            said += [f"{apart} slices" if step else "no slice step, so no volumes"]
    elif sides not in ("", "1"):
        said = [f"No unit: a pixel counts as {sides}"]
    else:
        said = ["No scale: sizes are in pixels"]
    if doubt := scan.metadata.get(SCALE_DOUBT):
        return f"{', '.join(said)}. {doubt}"
    if scan.size("t") > 1:
        interval, about = scan.frame_interval, "about " if scan.frame_times else ""
        timing = interval and f"{about}{format_quantity('time_s', interval)} a frame"
        said.append(timing or "no frame interval")
    return ", ".join(said) + "."


def _field(label: str, empty: str, tooltip: str) -> LineEdit:
    field = LineEdit(label=label, tooltip=tooltip)
    field.native.setPlaceholderText(empty)
    return field

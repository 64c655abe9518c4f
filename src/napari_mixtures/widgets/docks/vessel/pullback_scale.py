"""The controls for a pullback's pixel size, frame rate and speed."""

from dataclasses import replace

import numpy as np
from magicgui.widgets import FloatSpinBox

from ....data.scan import Scan
from ....data.units import Length
from ....ultrasound.vessel.calibration import Calibration
from ....ultrasound.vessel.frames import frame_axis, frame_positions
from ...layers.calibrating import rescale
from ...layers.metadata import TypedScale, no_pixels
from ...panels.number_boxes import name_minimum
from ...panels.scale_editor import ScaleEditor, scale_in_words
from ..base import Dock, row


class PullbackScale(ScaleEditor):
    """Add `widget` and `timing` to a dock. A box that is left empty shows what the file says."""

    def __init__(self, dock: Dock) -> None:
        self.frame_rate = _box(
            "Frame rate", " fps", "Frames a second, if the file does not have them right."
        )
        self.speed = _box(
            "Speed", " mm/s", "The pullback's speed. With the frame rate, it gives lengths."
        )
        self.timing = row(self.frame_rate, self.speed)
        super().__init__(dock)

    @property
    def typed(self) -> dict[str, float]:
        """The frame rate and speed that are typed, as keywords of `trace_vessel`."""
        typed = {"frame_rate": self.frame_rate.value, "pullback_speed": self.speed.value}
        return {name: value for name, value in typed.items() if value}

    @typed.setter
    def typed(self, timing: dict[str, float]) -> None:
        self.frame_rate.value = timing.get("frame_rate", 0)
        self.speed.value = timing.get("pullback_speed", 0)

    def adopt(self, saved: Calibration, overrule: bool) -> bool:
        """Take the scale and timing that were `saved` with contours. True if the image is rescaled.

        Unless they `overrule`, they only fill in a missing scale and empty boxes.
        """
        layer, scan = self._geometry()
        if layer is None or scan is None:
            return False
        recorded, steps = Calibration.of(scan), dict[str, float | None]()
        timing = {"frame_rate": saved.frame_rate, "pullback_speed": saved.pullback_speed}
        if saved.pixel and (overrule or recorded.pixel is None):
            steps = {"y": saved.pixel[0], "x": saved.pixel[1], "z": saved.frame_spacing}
        if saved.frame_spacing and saved.frame_rate and saved.unit and frame_axis(scan) == "t":
            step = Length(saved.frame_spacing, saved.unit).to("mm")
            timing["pullback_speed"] = step * saved.frame_rate
        known = {name: value for name, value in timing.items() if value}
        known = self.typed | known if overrule else known | self.typed
        self.typed = {name: known[name] for name in known if known[name] != getattr(recorded, name)}
        steps = {axis: step for axis, step in steps.items() if axis in scan.axes}
        same = all(step in (None, scan.known_step(axis)) for axis, step in steps.items())
        if not steps or (same and saved.unit == scan.unit):
            return False
        by_dim = {scan.axes.index(axis): step for axis, step in steps.items()}
        typed = TypedScale(by_dim, saved.unit)
        rescale(self.dock.viewer, layer, scan.axes, typed, self._subject()[2])
        return True

    def refresh(self) -> None:
        super().refresh()
        _, scan = self._geometry()
        self.timing.visible = scan is not None and scan.size(frame_axis(scan)) > 1
        if scan is not None:
            frame = [scan.size(axis) if axis in "yx" else 1 for axis in scan.axes]
            self.summary.value = scale_in_words(replace(scan, data=no_pixels(tuple(frame))))
            for box, text in zip(
                (self.frame_rate, self.speed), _recorded_timing(scan), strict=True
            ):
                name_minimum(box, text)


def _recorded_timing(scan: Scan) -> tuple[str, str]:
    """The frame rate and the speed as far as a scan knows them, or else their names."""
    steps = {
        name.partition("_")[0]: (float(np.median(known)), name.partition("_")[2])
        for name, values in frame_positions(scan).items()
        if (known := np.diff(values[np.isfinite(values)])).size and "_" in name
    }
    (interval, _), (step, unit) = (steps.get(name, (0.0, "")) for name in ("time", "distance"))
    speed = f"{step / interval:.3g} {unit}/s" if interval else f"{step:.3g} {unit} apart"
    return f"{1 / interval:.3g} fps" if interval else "Frame rate", speed if step else "Speed"


def _box(label: str, unit: str, tooltip: str) -> FloatSpinBox:
    box = FloatSpinBox(label=label, min=0, max=1000, step=0.5, tooltip=tooltip)
    box.native.setSuffix(unit)
    box.native.setDecimals(2)
    box.native.setKeyboardTracking(False)
    return box

"""The first step of the Ultrasound maps dock: a picture from RF lines, and back to polar."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from magicgui.widgets import ComboBox, SpinBox, Widget
from napari.layers import Image, Labels

from ....data.progress import Progress
from ....data.scan import Scan
from ....ultrasound.maps.rf_spectra import echo_band
from ....ultrasound.rf.api import bmode
from ....ultrasound.rf.scan_conversion import to_polar
from ....ultrasound.rf.settings import PRESETS, BmodeSettings
from ...layers.alignment import levels_of
from ...layers.placement import grid_shape
from ...layers.scans import LayerData, layer_data
from ...panels.picker import layer_box
from ...scripts import call_script
from ..base import Dock, form, row
from ..result_holder import ResultHolder
from .rf_layers import (
    MADE_WITH,
    SETTINGS,
    calibrate_lines,
    is_known_rf,
    lines_of,
    may_be_rf,
    recorded_rate,
    show_resampled,
)
from .rf_options import RfOptions

DEPTH_AXES = {-1: "Last", -2: "Last but one", 0: "First"}
POLAR_LINES = 256


class BmodeResult(NamedTuple):
    """The layers of a picture, and the Python that makes it."""

    layers: list[LayerData]
    script: str


class RfStep:
    """Add `section` to the dock. It opens by itself for a layer that is known to be RF.

    The picture that it makes becomes the image in the dock's picker.
    """

    def __init__(self, dock: Dock) -> None:
        self._dock, self._viewer = dock, dock.viewer
        self.options = options = RfOptions()
        self.rf = layer_box(dock.viewer, may_be_rf, "RF", "Beamformed lines, as an image layer.")
        self.depth_axis = ComboBox(
            label="Depth axis",
            choices=self._depth_axes,
            tooltip="The axis that holds each line's samples. It is usually the longest.",
        )
        self.picture = layer_box(
            dock.viewer,
            lambda layer: isinstance(layer, Image | Labels),
            "Picture",
            "An image or labels, with the catheter in the middle.",
        )
        self.lines = SpinBox(
            label="Lines", value=POLAR_LINES, min=8, max=8192, tooltip="How many share one turn."
        )
        self.result = ResultHolder[BmodeResult](
            dock,
            "Make image",
            lambda result: result.script,
            [self.rf, self.depth_axis, *options.controls.values()],
            image=lambda: self.rf.value,
        )
        self.result.copy_button.text = "Copy this step as Python"
        preset = dock.button(
            "IVUS preset",
            "A 40 MHz catheter, sampled at 200 MHz.",
            lambda: options.set(PRESETS["ivus"]),
        )
        find_band = dock.button(
            "Find band", "Set the filter to where the echoes have their power.", self.find_band
        )
        unwrap = dock.button(
            "Unwrap",
            "Add a layer with a row for each angle and a column for each depth.",
            self.unwrap,
        )
        self.section = dock.folded(
            "Start from RF lines",
            form(self.rf, self.depth_axis, *options.basic),
            dock.folded("More RF settings", form(*options.advanced)),
            row(preset, find_band, dock.button("Make image", "Add the picture, in mm.", self.run)),
            self.result.notice,
            self.result.panel(self.result.copy_button),
            dock.folded("Back to polar", form(self.picture, self.lines), unwrap),
        )
        options.hide_unused()
        if dock.viewer.layers.selection.active in self.rf.choices:
            self.rf.value = dock.viewer.layers.selection.active
        self.rf.changed.connect(self._follow_rf)
        dock.viewer.layers.events.inserted.connect(self._on_inserted)
        self._follow_rf()

    def run(self) -> None:
        """Make the picture from the chosen RF layer."""
        layer, options = self._rf_layer(), self.options.changed_from_default()
        depth_axis = self.depth_axis.value
        rf, source = lines_of(layer, depth_axis)
        if depth_axis == 0:
            options["samples_first"] = True
        calibrate_lines(self._viewer, layer, depth_axis, BmodeSettings(**options))
        script = call_script("bmode", source, **options)
        style: dict[str, Any] = {} if "output" in options else {"contrast_limits": (0, 255)}

        def work(progress: Progress) -> BmodeResult:
            return BmodeResult(layer_data(bmode(rf, progress=progress, **options), **style), script)

        def show(result: BmodeResult) -> None:
            pictures = [
                show_resampled(self._viewer, layer, f"rf {channel}", "B-mode", picture)
                for channel, picture in enumerate(result.layers)
            ]
            if len(pictures) == 1:
                pictures[0].metadata[MADE_WITH] = depth_axis, options
            self.picture.value = self._dock.picker.image.value = pictures[0]
            if "band_mhz" not in options:
                self._dock.say("Find band takes out the noise beside the echoes.")

        self.result.compute(work, show)

    def find_band(self) -> None:
        """Set the band-pass filter from the spectrum of the chosen RF."""
        controls, depth_axis = self.options.controls, self.depth_axis.value
        rf, rate = lines_of(self._rf_layer(), depth_axis)[0], controls["sampling_mhz"].value
        if not rate:
            raise ValueError("Enter the sampling rate first.")

        def show(band: tuple[float, float]) -> None:
            controls["low"].value, controls["high"].value = band

        self._dock.say("")
        self._dock.start(lambda _: echo_band(rf, rate, depth_axis == 0), show)

    def unwrap(self) -> None:
        """Add the chosen picture or labels in polar coordinates about their middle."""
        layer = self.picture.value
        if layer is None:
            raise ValueError("Open or make a picture first.")
        labels, rgb = isinstance(layer, Labels), getattr(layer, "rgb", False)
        data = levels_of(layer)[0]
        data = np.moveaxis(data, -1, 0) if rgb else data
        if data.ndim > 5:
            raise ValueError(f"'{layer.name}' has {layer.ndim} dimensions, which is too many.")
        scan = Scan(data, "ctzyx"[-data.ndim :])
        scan = replace(scan, spacing=(*scan.spacing[:-2], *np.abs(layer.scale[-2:])))
        geometry = ("start_degrees", "clockwise")
        options = {name: self.options.controls[name].value for name in geometry}
        options["interpolation"] = "nearest" if labels else "linear"
        lines = self.lines.value

        def show(polar: Any) -> None:
            names = ("colormap",) if labels else ("rgb", "contrast_limits")
            style = {name: getattr(layer, name) for name in names}
            polar = np.moveaxis(polar, 0, -1).astype(data.dtype) if rgb else polar
            kind = "labels" if labels else "image"
            show_resampled(self._viewer, layer, "polar", "polar", (polar, style, kind))

        self._dock.say("")
        self._dock.start(lambda _: to_polar(scan, lines=lines, **options), show)

    def _rf_layer(self) -> Image:
        if self.rf.value is None:
            raise ValueError("Open RF first, or File > Open Sample > Mixtures > IVUS RF lines.")
        return self.rf.value

    def _depth_axes(self, _: Widget) -> list[tuple[str, int]]:
        shape = () if self.rf.value is None else grid_shape(self.rf.value)
        axes = (-1, -2, 0) if len(shape) > 2 else (-1, 0)[: len(shape)]
        return [(f"{DEPTH_AXES[axis]} ({shape[axis]:,} samples)", axis) for axis in axes]

    def _follow_rf(self) -> None:
        """Fill in what the chosen layer says of itself."""
        layer = self.rf.value
        self.depth_axis.reset_choices()
        if layer is None:
            return
        shape = grid_shape(layer)
        self.depth_axis.value = max(self.depth_axis.choices, key=lambda axis: shape[axis])
        if (settings := layer.metadata.get(SETTINGS)) is not None:
            self.options.set(settings)
            self.depth_axis.value = 0 if settings.samples_first else -1
        elif rate := recorded_rate(layer):
            self.options.controls["sampling_mhz"].value, self.depth_axis.value = rate, -1
        if is_known_rf(layer):
            self.section.expand(animate=False)

    def _on_inserted(self, event: Any) -> None:
        if is_known_rf(event.value):
            self.rf.reset_choices()
            self.rf.value = event.value

"""The RF to image dock, and the sample that comes with its settings."""

from dataclasses import replace
from typing import Any

import numpy as np
from magicgui.widgets import ComboBox, SpinBox, Widget
from napari.layers import Image, Labels, Layer
from napari.viewer import ViewerModel

from ....data.progress import Progress
from ....data.scan import SAMPLING_MHZ, Scan
from ....samples import rf as simulated
from ....ultrasound.maps.rf_spectra import echo_band
from ....ultrasound.rf.api import bmode
from ....ultrasound.rf.scan_conversion import to_polar
from ....ultrasound.rf.settings import PRESETS, BmodeSettings
from ...layers.alignment import levels_of
from ...layers.metadata import axes_choices, metadata_of
from ...layers.outputs import NAMED, RESULT, Outputs
from ...layers.placement import PIXEL, grid_shape, move, placement
from ...layers.scans import from_layers, layer_data
from ...panels.picker import layer_box
from ...panels.scale_editor import ScaleEditor, Subject
from ...sample_menu import Layers
from ...scripts import call_script, layer_code
from ..base import Dock, form, row
from .rf_options import RfOptions

SETTINGS = "napari_mixtures.bmode"
"""The key in an RF layer's metadata for its `BmodeSettings`."""
MADE_WITH = "napari_mixtures.made_with"
"""The key in a picture's metadata for its RF's depth axis, and the keywords for `bmode`."""
CALIBRATED = "napari_mixtures.calibrated"
"""The key in an RF layer's metadata for the scale that the dock gave it."""
SAMPLE_AXES = {-1: "Last", -2: "Last but one", 0: "First"}
LINES = 256


class RfDock(Dock):
    PAGE = "rf.md"

    def __init__(self, napari_viewer: ViewerModel) -> None:
        super().__init__(napari_viewer, region=False)
        self.script = ""
        self.rf_options = options = RfOptions()
        self.rf = layer_box(self.viewer, may_be_rf, "RF", "Beamformed lines, as an image layer.")
        self.samples = ComboBox(
            label="Depth axis",
            choices=self._sample_axes,
            tooltip="The axis that holds each line's samples. It is usually the longest.",
        )
        self.picture = layer_box(
            self.viewer,
            lambda layer: isinstance(layer, Image | Labels),
            "Picture",
            "An image or labels, with the catheter in the middle.",
        )
        self.lines = SpinBox(
            label="Lines", value=LINES, min=8, max=8192, tooltip="How many share one turn."
        )
        self.scale = ScaleEditor(self, self._picture, [self.picture])
        self.run_button = self.button("Make image", "Add the picture, in mm.", self.run)
        self.copy_button = self.button(
            "Copy as Python",
            "Copy the call that gives the picture.",
            lambda: self.copy(self.script),
        )
        self.preset_button = self.button(
            "IVUS preset",
            "A 40 MHz catheter, sampled at 200 MHz.",
            lambda: options.set(PRESETS["ivus"]),
        )
        self.band_button = self.button(
            "Find band", "Set the filter to where the echoes have their power.", self.find_band
        )
        # RF is picked here. Without a parent, the usual controls would open as windows.
        self._unused = form(*self.picker.widgets)
        self.unwrap_button = self.button(
            "Unwrap",
            "Add a layer with a row for each angle and a column for each depth.",
            self.unwrap,
        )
        self.add(
            form(self.rf, self.samples, *options.basic),
            self.folded("Advanced", form(*options.advanced)),
            row(self.preset_button, self.band_button),
            self.run_button,
            self.activity,
            self.copy_button,
            self.folded(
                "Back to polar",
                form(self.picture, self.lines),
                self.scale.widget,
                self.unwrap_button,
            ),
        )
        self.copy_button.hide()
        options.hide_unused()
        if self.viewer.layers.selection.active in self.rf.choices:
            self.rf.value = self.viewer.layers.selection.active
        self.rf.changed.connect(self._follow_rf)
        self.viewer.layers.events.inserted.connect(self._offer)
        self._follow_rf()

    def run(self) -> None:
        layer, options = self._layer(), self.rf_options.changed_from_default()
        samples = self.samples.value
        rf, source = lines_of(layer, samples)
        if samples == 0:
            options["samples_first"] = True
        script = call_script("bmode", source, **options)

        def work(progress: Progress) -> tuple[Scan, Layers]:
            scan = bmode(rf, progress=progress, **options)
            if options.get("output") == "linear":
                return scan, layer_data(scan)
            return scan, layer_data(scan, contrast_limits=(0, 255))

        def show(made: tuple[Scan, Layers]) -> None:
            scan, layers = made
            self._calibrate(layer, samples, BmodeSettings(**options))
            shown = [self._show(layer, f"rf {i}", "B-mode", one) for i, one in enumerate(layers)]
            if len(shown) == 1:
                shown[0].metadata[MADE_WITH] = samples, options
            self.picture.value, self.script = shown[0], script
            self.copy_button.show()
            pixel = scan.step("x")
            width, height = (scan.size(axis) * pixel for axis in "xy")
            advice = (
                "" if "band_mhz" in options else " Find band takes out noise beside the echoes."
            )
            self.say(f"{width:.1f} x {height:.1f} mm, in pixels of {pixel:.3g} mm.{advice}")

        self.say("")
        self.start(work, show)

    def find_band(self) -> None:
        controls, samples = self.rf_options.controls, self.samples.value
        rf, rate = lines_of(self._layer(), samples)[0], controls["sampling_mhz"].value
        if not rate:
            raise ValueError("Enter the sampling rate first.")

        def show(band: tuple[float, float]) -> None:
            controls["low"].value, controls["high"].value = band
            self.say(f"The echoes lie between {band[0]:.3g} and {band[1]:.3g} MHz.")

        self.start(lambda _: echo_band(rf, rate, samples == 0), show)

    def unwrap(self) -> None:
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
        options = {name: self.rf_options.controls[name].value for name in geometry}
        options["interpolation"] = "nearest" if labels else "linear"
        lines = self.lines.value

        def show(polar: Any) -> None:
            names = ("colormap",) if labels else ("rgb", "contrast_limits")
            style = {name: getattr(layer, name) for name in names}
            polar = np.moveaxis(polar, 0, -1).astype(data.dtype) if rgb else polar
            self._show(layer, "polar", "polar", (polar, style, "labels" if labels else "image"))
            self.say(f"{lines} lines down the rows, and depth across.")

        self.start(lambda _: to_polar(scan, lines=lines, **options), show)

    def _layer(self) -> Image:
        if self.rf.value is None:
            raise ValueError("Open RF first, or File > Open Sample > Mixtures > IVUS RF lines.")
        return self.rf.value

    def _calibrate(self, rf: Image, samples: int, settings: BmodeSettings) -> None:
        """Give a linear array's lines their scale, since napari uses no units beside pixels.

        A scale of the user's stays, and so does the place of RF that other layers may lie on.
        """
        bare = (rf.scale == 1).all() and all(unit == PIXEL for unit in rf.units)
        own = bare or np.array_equal(rf.metadata.get(CALIBRATED), rf.scale)
        alone = all(one == rf or RESULT in one.metadata for one in self.viewer.layers)
        if settings.pitch_mm is None or not (own and alone) or samples == 0:
            return
        steps = (settings.pitch_mm, settings.sample_mm)[:: 1 if samples == -1 else -1]
        rf.scale, rf.units = (*rf.scale[:-2], *steps), (*rf.units[:-2], "mm", "mm")
        rf.metadata[CALIBRATED] = rf.scale.copy()

    def _show(self, source: Layer, group: str, name: str, made: tuple[Any, dict, str]) -> Layer:
        """A result on a grid of its own. It takes its source's place in the view."""
        if source not in self.viewer.layers:
            raise ValueError(f"'{source.name}' was removed, so its result was dropped.")
        data, style, kind = made
        outputs = Outputs(self.viewer, source, "", group)
        tag = {RESULT: (str(source.unique_id), group, kind)}
        layer, fresh = outputs.find(kind), Layer.create(data, style, kind)
        if layer is not None and layer.ndim == fresh.ndim and kind == "image":
            layer.data, layer.metadata = data, fresh.metadata | tag
            move(layer, placement(fresh))
            for key in ("contrast_limits_range", "contrast_limits"):
                setattr(layer, key, getattr(fresh, key))
        else:
            # Labels may have been painted on, so earlier ones stay.
            if layer is not None and kind == "image":
                self.viewer.layers.remove(layer)
            layer, fresh.name = fresh, f"{source.name} {name}"
            layer.metadata.update(tag)
            self.viewer.add_layer(layer)
        layer.metadata[NAMED] = layer.name
        source.visible, layer.visible = False, True
        self.viewer.reset_view(layers=[layer])
        return layer

    def _picture(self) -> Subject:
        """RF lines get their scale from the settings, so only a picture's is set by hand."""
        layer = self.picture.value
        return layer, layer and next(iter(axes_choices(layer)), None), ()

    def _sample_axes(self, _: Widget) -> list[tuple[str, int]]:
        shape = () if self.rf.value is None else grid_shape(self.rf.value)
        axes = (-1, -2, 0) if len(shape) > 2 else (-1, 0)[: len(shape)]
        return [(f"{SAMPLE_AXES[axis]} ({shape[axis]:,} samples)", axis) for axis in axes]

    def _follow_rf(self) -> None:
        layer = self.rf.value
        self.samples.reset_choices()
        if layer is None:
            return
        self.samples.value = max(self.samples.choices, key=lambda axis: grid_shape(layer)[axis])
        if (settings := layer.metadata.get(SETTINGS)) is not None:
            self.rf_options.set(settings)
            self.samples.value = 0 if settings.samples_first else -1
        elif rate := _recorded_rate(layer):
            self.rf_options.controls["sampling_mhz"].value, self.samples.value = rate, -1

    def _offer(self, event: Any) -> None:
        """A new layer that carries settings is RF beyond doubt."""
        if SETTINGS in event.value.metadata or (
            may_be_rf(event.value) and _recorded_rate(event.value)
        ):
            self.rf.reset_choices()
            self.rf.value = event.value


def _recorded_rate(layer: Layer) -> float | None:
    """The sampling rate in the header of a layer's file."""
    known = metadata_of(layer)
    return None if known is None else known.scan.metadata.get(SAMPLING_MHZ)


def lines_of(layer: Image, samples: int) -> tuple[Any, str]:
    """A layer as the RF for `bmode`, given its depth axis, and Python for that."""
    rf, source = from_layers(layer), f"nm.from_layers({layer_code(layer)})"
    if samples == -2:
        return rf.data.swapaxes(-1, -2), f"{source}.data.swapaxes(-1, -2)"
    return rf, source


def sample() -> Layers:
    """The simulated frame. Its lines are shown as far apart as they are at the beam's focus."""
    spacing = (2 * np.pi * simulated.FOCUS_MM / simulated.LINES, simulated.SETTINGS.sample_mm)
    scan = Scan(simulated.ivus_rf().rf, "yx", spacing, "mm", name="IVUS RF")
    limit = float(np.quantile(np.abs(scan.data), 0.99))
    return layer_data(
        scan, contrast_limits=(-limit, limit), metadata={SETTINGS: simulated.SETTINGS}
    )


def may_be_rf(layer: Layer) -> bool:
    return isinstance(layer, Image) and not layer.rgb and RESULT not in layer.metadata

"""The Ultrasound maps dock."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from magicgui.widgets import CheckBox, ComboBox, FloatSpinBox, Widget
from napari.layers import Labels, Layer, Shapes
from napari.viewer import ViewerModel

from ....data.progress import Progress, part
from ....data.scan import Array
from ....engine.running import compute
from ....io.writing.maps import record_of
from ....measurement.tables import write_csv
from ....ultrasound.maps.envelope_result import EnvelopeMaps
from ....ultrasound.maps.envelopes import HK_WINDOW, WINDOW, WINDOWS
from ....ultrasound.maps.result import UltrasoundMaps
from ....ultrasound.maps.spectral_result import SpectralMaps
from ....ultrasound.rf.display import DYNAMIC_RANGE_DB
from ...layers.outputs import RECORD
from ...layers.regions import add_shapes
from ...layers.scans import layer_data
from ...panels.number_boxes import name_minimum
from ...panels.picker import RULER, Picked, aligned_layer, layer_box
from ...panels.scale_editor import ScaleEditor
from ...panels.table import Table
from ..base import ERROR_COLOUR, Dock, form, row, text_line
from ..recovery_offer import RecoveryOffer
from ..result_holder import ResultHolder
from .map_calls import MapCall, envelope_call, spectral_call
from .rf_layers import MADE_WITH, is_known_rf, may_be_rf, rf_behind
from .rf_step import RfStep

QUANTITIES = {**EnvelopeMaps.QUANTITIES, **SpectralMaps.QUANTITIES}
OPACITY = 0.55
COLOUR_QUANTILES = (0.02, 0.98)
"""The quantiles at the ends of the colour bar, for a map that has no usual range."""
SAMPLE_SIDE = 1024
"""The quantiles are taken from at most this many rows and columns in the middle of the scan."""


@dataclass(frozen=True, eq=False)
class MapsResult:
    """`limits` are those of each map's colour bar. `table` is None unless there are regions."""

    picked: Picked
    result: UltrasoundMaps
    limits: dict[str, tuple[float, float]]
    table: pd.DataFrame | None
    script: str


class MapsDock(Dock):
    """Makes a picture from RF lines if need be, and shows one quantitative map on it."""

    PAGE = "ultrasound-maps.md"

    def __init__(self, napari_viewer: ViewerModel) -> None:
        super().__init__(napari_viewer, region=False)
        self.rf_step = RfStep(self)
        self.map = ComboBox(
            label="Map",
            choices=self._map_choices,
            tooltip="What to show. A picture that is made from RF has spectral maps too.",
        )
        self.about, self.doubt, self.caption = text_line(), text_line(), text_line()
        self.doubt.native.setStyleSheet(f"color: {ERROR_COLOUR}")
        self.values = ComboBox(
            label="Values",
            choices=[("Find out", "auto"), ("Envelope", "linear"), ("Log-compressed", "log")],
            tooltip="These maps need echo amplitudes. A scanner's picture is log-compressed.",
        )
        self.dynamic_range = _number(
            "Scan range", DYNAMIC_RANGE_DB, (1, 200), "dB", "From grey level 0 to 255."
        )
        self.window = _number(
            "Window", WINDOW, WINDOWS, "grains", "Its side. Wider is steadier, and less sharp."
        )
        self.hk_window = _number(
            "K window", HK_WINDOW, WINDOWS, "grains", "Homodyned K needs about 32 x 32 grains."
        )
        self.tissues = CheckBox(
            text="Keep windows within a tissue",
            value=True,
            tooltip="Otherwise a border shows as a false rim of low m.",
        )
        self.phantom = layer_box(
            self.viewer,
            lambda layer: may_be_rf(layer) and layer != self._rf(),
            "Phantom",
            "RF of a uniform phantom, recorded with the same settings.",
            nothing="None",
        )
        self.phantom_attenuation = _number(
            "Its loss", 0.5, (0, 10), "dB/(MHz·cm)", "The phantom's attenuation, from its maker."
        )
        self.gate = _number("Gate", 0, (0, 100), "mm", "The depth that one spectrum is taken from.")
        name_minimum(self.gate, "10 wavelengths")
        self.regions = layer_box(
            self.viewer, _may_be_regions, "Regions", "Shapes or labels to measure.", nothing="None"
        )
        self.draw_button = self.button("Draw", "Draw regions on a new layer.", self._draw)
        self.draw_button.max_width = 56
        chooser = row(self.regions, self.draw_button)
        chooser.label = "Regions"
        self.table = Table()
        self.table.setToolTip("n is the number of independent samples in the region.")
        self.run_button = self.button("Make map", "Show it, and measure any regions.", self.run)
        self.save_button = self.button("Save table…", "Every map's numbers, as CSV.", self._save)
        self.channels_button = self.button(
            "Add as channels",
            "Add the picture and its spectra as layers. Pick them all as Channels in Segment, and "
            "strokes learn from the spectra too.",
            self._add_channels,
        )
        self.scale, self.chosen = ScaleEditor(self), text_line()
        self.recovery = RecoveryOffer(self)
        self.recovery.keep_strokes(self.regions, "regions")
        basic = (self.values, self.dynamic_range, self.phantom, self.phantom_attenuation)
        advanced = (self.window, self.hk_window, self.tissues, self.gate)
        self.result = ResultHolder[MapsResult](
            self,
            "Make map",
            lambda outcome: outcome.script,
            [*basic, *advanced, self.regions],
            lambda: (self.map.value in SpectralMaps.MAPS, self._rf()),
        )
        self.add(
            self.rf_step.section,
            form(*self.picker.widgets, self.map),
            self.about,
            form(*basic, chooser),
            self.run_button,
            self.scale.widget,
            self.recovery.widget,
            self.folded("Advanced", form(*advanced), self.recovery.clear_button),
            self.result.notice,
            self.result.panel(
                self.doubt,
                self.caption,
                self.table,
                row(self.save_button, self.result.copy_button),
                self.channels_button,
                self.folded("What was chosen", self.chosen),
            ),
        )
        self.pin_activity()
        self.rf_step.result.changed.connect(self._follow_image)
        self.picker.offer_colours(False)
        self.picker.image.changed.connect(self._follow_image)
        self.map.changed.connect(self.guarded(self._on_map_chosen))
        for box in (self.values, self.phantom):
            box.native.currentIndexChanged.connect(self._show_controls)
        self._show_controls()

    def run(self) -> None:
        picked = self.picker.picked()
        if is_known_rf(picked.layer):
            self.rf_step.section.expand(animate=False)
            raise ValueError(f"'{picked.layer.name}' holds RF lines. Press Make image first.")
        call, labels = self._call(picked), None
        script = call.script
        if self.regions.value is not None:
            labels, code = aligned_layer(self.regions.value, picked.layer, picked.axes, mask=False)
            script += f"table = result.regions({code})\n"

        def work(progress: Progress) -> MapsResult:
            result = call.make(part(progress, 0, 0.8))
            if result.scan.label_shape != picked.scan.label_shape:
                raise ValueError("The picture no longer matches its RF. Make it again.")
            limits = {name: _colour_limits(result, name) for name in result.MAPS}
            rest = part(progress, 0.8, 1)
            table = None if labels is None else result.regions(labels, progress=rest)
            return MapsResult(picked, result, limits, table, script)

        self.rf_step.section.collapse(animate=False)
        self.result.compute(work, self._show)

    def _call(self, picked: Picked) -> MapCall:
        if self.map.value in SpectralMaps.MAPS:
            options = {"gate_mm": self.gate.value} if self.gate.value else {}
            if self.phantom.value is not None:
                options["phantom_attenuation"] = self.phantom_attenuation.value
            return spectral_call(picked, self.phantom.value, options)
        settings: tuple[tuple[str, Any, Any], ...] = (
            ("window", self.window.value, WINDOW),
            ("hk_window", self.hk_window.value, HK_WINDOW),
            ("tissues", "auto" if self.tissues.value else None, "auto"),
            ("linear", self.values.value == "linear", False),
            ("dynamic_range_db", self.dynamic_range.value if self.values.value == "log" else 0, 0),
        )
        changed = {name: value for name, value, default in settings if value != default}
        return envelope_call(picked, changed)

    def _show(self, outcome: MapsResult) -> None:
        result, picked = outcome.result, outcome.picked
        name = self.map.value if self.map.value in result.MAPS else next(iter(result.MAPS))
        quantity = QUANTITIES[name]
        title = ", ".join(filter(None, (quantity.title, quantity.unit)))
        layer = picked.outputs("ultrasound maps").show(
            "map",
            result.maps[name],
            name=title,
            colormap="turbo",
            contrast_limits=outcome.limits[name],
            opacity=OPACITY,
        )
        layer.contrast_limits_range = _widened(*outcome.limits[name])
        layer.metadata[RECORD] = record_of(result, None)
        layer.visible = layer.colorbar.visible = layer.name_overlay.visible = True
        self.doubt.value, self.doubt.visible = result.unsure, bool(result.unsure)
        decisions = filter(
            None, map(result.decisions.get, ("grain", "tissues", "noise", "band", "gate"))
        )
        found = (decision.evidence for decision in decisions)
        self.chosen.value = " ".join(text for text in found if not text.startswith("As"))
        self.caption.value, self.caption.visible = title, outcome.table is not None
        if outcome.table is None:
            self.table.hide()
        elif outcome.table.empty:
            self.table.hide()
            self.caption.value = "No region lies where there are numbers. Draw one, and run again."
        else:
            self.table.fill(_table_for_display(outcome.table[outcome.table["map"] == name]))
        self.channels_button.visible = isinstance(result, SpectralMaps)

    def _on_map_chosen(self) -> None:
        """Show another map of the current result at once, or compute one of another kind."""
        self._show_controls()
        if (outcome := self.result.current) is not None:
            self._show(outcome)
        elif self.result.is_for_this_image:
            self.run()

    def _follow_image(self) -> None:
        with self.map.changed.blocked():
            self.map.reset_choices()
        self.phantom.reset_choices()
        self._show_controls()

    def _show_controls(self) -> None:
        """Show only the controls that bear on the chosen map."""
        spectral = self.map.value in SpectralMaps.MAPS
        self.about.value = QUANTITIES[self.map.value].about
        asked = not spectral and self._rf() is None
        self.values.visible = asked
        self.dynamic_range.visible = asked and self.values.value == "log"
        self.phantom.visible = self.gate.visible = spectral
        _, rf_settings = getattr(self.picker.image.value, "metadata", {}).get(MADE_WITH, (0, {}))
        loss_counts = self.map.value == "attenuation" or "attenuation" in rf_settings
        with_phantom = spectral and self.phantom.value is not None
        self.phantom_attenuation.visible = with_phantom and loss_counts
        self.hk_window.visible = homodyned = self.map.value.startswith("hk_")
        self.window.visible = not (spectral or homodyned)
        self.tissues.visible = not spectral

    def _rf(self) -> Layer | None:
        return rf_behind(self.picker.image.value, self.viewer)

    def _map_choices(self, _: Widget) -> list[tuple[str, str]]:
        offered = EnvelopeMaps.QUANTITIES if self._rf() is None else QUANTITIES
        return [(quantity.title, name) for name, quantity in offered.items()]

    def _draw(self) -> None:
        layer = add_shapes(self.viewer, self.picker.picked().layer, "regions")
        layer.mode = "add_polygon_lasso"
        self.regions.reset_choices()
        self.regions.value = layer
        self.say("Draw round each region, and then press Make map. They are numbered from 1.")

    def _add_channels(self) -> None:
        if isinstance(result := self.result.require().result, SpectralMaps):
            for number, (data, style, _) in enumerate(layer_data(result.as_channels())):
                self.viewer.add_image(data, **style | {"visible": number == 0, "colormap": "gray"})
            self.say("In Segment, pick all three as Channels, and judge by Speckle.")

    def _save(self) -> None:
        outcome = self.result.require()
        table, result = outcome.table, outcome.result
        if path := self.ask_path("Save the table", "CSV (*.csv)", "regions.csv"):

            def work(progress: Progress) -> None:
                write_csv(result.regions(progress=progress) if table is None else table, path)

            self.start(work, lambda _: self.say(f"Saved {path.name}."))


def _number(
    label: str, value: float, ends: tuple[float, float], unit: str, tooltip: str
) -> FloatSpinBox:
    box = FloatSpinBox(label=label, value=value, min=ends[0], max=ends[1], tooltip=tooltip)
    box.native.setDecimals(0 if ends[0] else 2)
    box.native.setSuffix(f" {unit}")
    return box


def _may_be_regions(layer: Layer) -> bool:
    return isinstance(layer, Labels | Shapes) and RULER not in layer.metadata


def _colour_limits(result: UltrasoundMaps, name: str) -> tuple[float, float]:
    """A map's usual range, or else quantiles of the middle of its middle plane."""
    if (usual := QUANTITIES[name].usual) is not None:
        return usual
    values: Array = result.maps[name]
    middle = tuple(
        slice(max(size - SAMPLE_SIDE, 0) // 2, (size + SAMPLE_SIDE) // 2)
        if axis in "yx"
        else size // 2
        for axis, size in zip(result.scan.label_axes, values.shape, strict=True)
    )
    (plane,) = compute(values[middle])
    known = plane[np.isfinite(plane)]
    low, high = np.quantile(known, COLOUR_QUANTILES).tolist() if known.size else (0, 1)
    return (low, high) if high > low else (low, low + max(abs(low), 1))


def _widened(low: float, high: float) -> tuple[float, float]:
    """The range of the contrast slider."""
    return 2 * low - high, 3 * high - 2 * low


def _table_for_display(table: pd.DataFrame) -> pd.DataFrame:
    """One map's rows, narrow enough for the dock."""
    ends = zip(table["low"], table["high"], strict=True)
    places = {name.capitalize(): table[name] for name in ("frame", "region") if name in table}
    return pd.DataFrame(
        {
            **places,
            "Value": table["value"],
            "95% interval": [
                "too small" if np.isnan(a + b) else f"{a:.3g} to {b:.3g}" for a, b in ends
            ],
            "n": table["independent_samples"].round().astype(int),
        }
    )

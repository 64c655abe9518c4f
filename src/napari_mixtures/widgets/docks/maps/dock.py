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
from ...layers.placement import grid_shape, placement
from ...layers.scans import layer_data
from ...panels.picker import RULER, Picked, laid, layer_box
from ...panels.table import Table
from ..base import ERROR_COLOUR, Dock, form, row, text_line
from ..rf.dock import may_be_rf
from .map_calls import Call, envelope_call, rf_behind, spectral_call

QUANTITIES = {**EnvelopeMaps.QUANTITIES, **SpectralMaps.QUANTITIES}
OPACITY = 0.55
OUTLINE = 1 / 300
"""A region's line as a share of the image's side: two pixels of a small screen."""
SHOWN = (0.02, 0.98)
"""The quantiles at the ends of the colour bar, for a map that has no usual range."""
SIDE = 1024
"""They are taken from at most this many rows and columns in the middle of the scan."""


@dataclass(frozen=True, eq=False)
class Outcome:
    """`limits` are those of each map's colour bar. `table` is None unless there are regions."""

    picked: Picked
    result: UltrasoundMaps
    limits: dict[str, tuple[float, float]]
    table: pd.DataFrame | None
    script: str


class MapsDock(Dock):
    PAGE = "ultrasound-maps.md"

    def __init__(self, napari_viewer: ViewerModel) -> None:
        super().__init__(napari_viewer, region=False)
        self.outcome: Outcome | None = None
        self.map = ComboBox(
            label="Map",
            choices=self._map_choices,
            tooltip="What to show. A picture from RF to image has spectral maps too.",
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
        self.gate.native.setSpecialValueText("10 wavelengths")
        self.regions = layer_box(
            self.viewer, _may_be_regions, "Regions", "Shapes or labels to measure.", nothing="None"
        )
        self.draw_button = self.button("Draw", "Draw regions on a new layer.", self._draw)
        self.draw_button.max_width = 56
        chooser = row(self.regions, self.draw_button)
        chooser.label = "Regions"
        self.table = Table()
        self.run_button = self.button("Make map", "Show it, and measure any regions.", self.run)
        self.save_button = self.button("Save table…", "Every map's numbers, as CSV.", self._save)
        copy = self.button("Copy as Python", "Copy the call that gives this result.", self._copy)
        self.after = row(self.save_button, copy)
        self.channels_button = self.button(
            "Add as channels",
            "Add the picture and its spectra as layers. Pick them all as Channels in Segment, and "
            "strokes learn from the spectra too.",
            self._add_channels,
        )
        self.add(
            form(*self.picker.widgets, self.map),
            self.about,
            form(self.values, self.dynamic_range, self.phantom, self.phantom_attenuation, chooser),
            self.folded("Advanced", form(self.window, self.hk_window, self.tissues, self.gate)),
            self.run_button,
            self.activity,
            self.doubt,
            self.caption,
            self.table,
            self.after,
            self.channels_button,
        )
        for hidden in (self.after, self.doubt, self.caption, self.channels_button):
            hidden.hide()
        self.picker.image.changed.connect(self._follow_image)
        self.map.changed.connect(self.guarded(self._switch))
        for box in (self.values, self.phantom):
            box.native.currentIndexChanged.connect(self._follow)
        self._follow()

    def run(self) -> None:
        picked = self.picker.picked()
        call, labels = self._call(picked), None
        script = call.script
        if self.regions.value is not None:
            labels, code = laid(self.regions.value, picked.layer, picked.axes, mask=False)
            script += f"table = result.regions({code})\n"

        def work(progress: Progress) -> Outcome:
            result = call.make(part(progress, 0, 0.8))
            if result.scan.label_shape != picked.scan.label_shape:
                raise ValueError("The picture no longer matches its RF. Make it again.")
            limits = {name: _limits(result, name) for name in result.MAPS}
            rest = part(progress, 0.8, 1)
            table = None if labels is None else result.regions(labels, progress=rest)
            return Outcome(picked, result, limits, table, script)

        self.say("")
        self.start(work, self._show)

    def _call(self, picked: Picked) -> Call:
        if self.map.value in SpectralMaps.MAPS:
            options = {"gate_mm": self.gate.value} if self.gate.value else {}
            if self.phantom.value is not None:
                options["phantom_attenuation"] = self.phantom_attenuation.value
            return spectral_call(picked, self.phantom.value, options)
        own: tuple[tuple[str, Any, Any], ...] = (
            ("window", self.window.value, WINDOW),
            ("hk_window", self.hk_window.value, HK_WINDOW),
            ("tissues", "auto" if self.tissues.value else None, "auto"),
            ("linear", self.values.value == "linear", False),
            ("dynamic_range_db", self.dynamic_range.value * (self.values.value == "log"), 0),
        )
        return envelope_call(picked, {name: value for name, value, usual in own if value != usual})

    def _show(self, outcome: Outcome) -> None:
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
        self.outcome = outcome
        self.doubt.value, self.doubt.visible = result.unsure, bool(result.unsure)
        told = (result.decisions.get(one) for one in ("grain", "tissues", "band", "gate"))
        self.say(
            " ".join(one.evidence for one in told if one and not one.evidence.startswith("As"))
        )
        self.caption.value, self.caption.visible = title, outcome.table is not None
        if outcome.table is None:
            self.table.hide()
        elif outcome.table.empty:
            self.table.hide()
            self.caption.value = "No region lies where there are numbers. Draw one, and run again."
        else:
            self.table.fill(_brief(outcome.table[outcome.table["map"] == name]))
        self.after.show()
        self.channels_button.visible = isinstance(result, SpectralMaps)

    def _switch(self) -> None:
        """Another map of the last result is shown at once."""
        self._follow()
        outcome = self.outcome
        if outcome and outcome.picked.layer == self.picker.image.value:
            if self.map.value in outcome.result.MAPS:
                self._show(outcome)
            else:
                self.run()

    def _follow_image(self) -> None:
        with self.map.changed.blocked():
            self.map.reset_choices()
        self.phantom.reset_choices()
        self._follow()

    def _follow(self) -> None:
        """Show only the controls that bear on the chosen map."""
        spectral = self.map.value in SpectralMaps.MAPS
        self.about.value = QUANTITIES[self.map.value].about
        asked = not spectral and self._rf() is None
        self.values.visible = asked
        self.dynamic_range.visible = asked and self.values.value == "log"
        self.phantom.visible = self.gate.visible = spectral
        self.phantom_attenuation.visible = spectral and self.phantom.value is not None
        self.window.visible = self.hk_window.visible = self.tissues.visible = not spectral

    def _rf(self) -> Layer | None:
        return rf_behind(self.picker.image.value, self.viewer)

    def _map_choices(self, _: Widget) -> list[tuple[str, str]]:
        offered = EnvelopeMaps.QUANTITIES if self._rf() is None else QUANTITIES
        return [(one.title, name) for name, one in offered.items()]

    def _draw(self) -> None:
        image = self.picker.picked().layer
        layer = self.viewer.add_shapes(
            name=f"{image.name} regions",
            ndim=image.ndim,
            face_color="transparent",
            edge_color="white",
            edge_width=max(1, round(max(grid_shape(image)[-2:]) * OUTLINE)),
            **placement(image),
        )
        layer.mode = "add_polygon_lasso"
        self.regions.reset_choices()
        self.regions.value = layer
        self.say("Draw round each region, and then press Make map. They are numbered from 1.")

    def _add_channels(self) -> None:
        assert self.outcome is not None
        if isinstance(result := self.outcome.result, SpectralMaps):
            for number, (data, style, _) in enumerate(layer_data(result.as_channels())):
                self.viewer.add_image(data, **style | {"visible": number == 0, "colormap": "gray"})
            self.say("In Segment, pick all three as Channels, and judge by Speckle.")

    def _save(self) -> None:
        assert self.outcome is not None
        table, result = self.outcome.table, self.outcome.result
        if path := self.ask_path("Save the table", "CSV (*.csv)", "regions.csv"):

            def work(progress: Progress) -> None:
                write_csv(result.regions(progress=progress) if table is None else table, path)

            self.start(work, lambda _: self.say(f"Saved {path.name}."))

    def _copy(self) -> None:
        assert self.outcome is not None
        self.copy(self.outcome.script)


def _number(
    label: str, value: float, ends: tuple[float, float], unit: str, tooltip: str
) -> FloatSpinBox:
    box = FloatSpinBox(label=label, value=value, min=ends[0], max=ends[1], tooltip=tooltip)
    box.native.setDecimals(0 if ends[0] else 2)
    box.native.setSuffix(f" {unit}")
    return box


def _may_be_regions(layer: Layer) -> bool:
    return isinstance(layer, Labels | Shapes) and RULER not in layer.metadata


def _limits(result: UltrasoundMaps, name: str) -> tuple[float, float]:
    if (usual := QUANTITIES[name].usual) is not None:
        return usual
    values: Array = result.maps[name]
    middle = tuple(
        slice(max(size - SIDE, 0) // 2, (size + SIDE) // 2) if axis in "yx" else size // 2
        for axis, size in zip(result.scan.label_axes, values.shape, strict=True)
    )
    (plane,) = compute(values[middle])
    known = plane[np.isfinite(plane)]
    low, high = np.quantile(known, SHOWN).tolist() if known.size else (0, 1)
    return (low, high) if high > low else (low, low + max(abs(low), 1))


def _widened(low: float, high: float) -> tuple[float, float]:
    """The range of the contrast slider."""
    return 2 * low - high, 3 * high - 2 * low


def _brief(table: pd.DataFrame) -> pd.DataFrame:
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
            "Samples": table["independent_samples"].round().astype(int),
        }
    )

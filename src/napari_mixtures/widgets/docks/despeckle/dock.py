"""The Despeckle dock."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from operator import attrgetter
from typing import Any

import numpy as np
from magicgui.widgets import CheckBox, ComboBox, FloatSlider, FloatSpinBox
from napari.layers import Image, Layer
from napari.viewer import ViewerModel

from ....data.progress import Progress, part
from ....data.scan import Array, arrange
from ....data.tissue_class import COLOURS
from ....despeckling.api import MAX_STRENGTH, despeckle
from ....despeckling.residual import RAYLEIGH_MEAN, RAYLEIGH_RATIO, ResidualCheck
from ....despeckling.result import Despeckled
from ....io.writing.maps import record_of
from ...layers.outputs import RECORD
from ...layers.results import adding_maps, gather_maps, show_maps
from ...layers.strokes import paintable, scribbles_of
from ...panels.fit_options import FitOptions
from ...panels.fit_view import FitReport, FitView
from ...panels.given import Given, ask_to_load, ask_to_save
from ...panels.number_boxes import name_minimum
from ...panels.picker import Picked
from ...panels.plots import Plot
from ...panels.scale_editor import ScaleEditor
from ...panels.strokes import StrokesChooser
from ...scripts import Code
from ..base import Dock, form, row, text_line
from ..recovery_offer import RecoveryOffer
from ..result_holder import ResultHolder

FILTERED = attrgetter("filtered")
RESIDUAL = attrgetter("residual")
DISPLAY_SETTINGS = ("colormap", "contrast_limits", "gamma", "blending")
"""The filtered layer takes these from its image, so that the two can be compared by eye."""


@dataclass(frozen=True, eq=False)
class DespeckleResult:
    """One run of the dock. `check` is None unless the residual was asked for."""

    picked: Picked
    result: Despeckled
    maps: dict[str, Array]
    report: FitReport
    check: ResidualCheck | None
    script: str


class DespeckleDock(Dock):
    """Adds a despeckled copy of an image, and the maps of the model that guided the filter."""

    PAGE = "despeckle.md"

    def __init__(self, napari_viewer: ViewerModel) -> None:
        super().__init__(napari_viewer)
        self.given: Given | None = None
        self._filtered: list[Layer] = []
        self.fit_options = options = FitOptions()
        self.strength = FloatSlider(
            label="Strength",
            value=1,
            min=0,
            max=MAX_STRENGTH,
            step=0.1,
            tooltip="1 suits the image's own speckle. Less keeps more texture; more is smoother.",
        )
        self.filter = ComboBox(
            label="Filter",
            choices=[("Sized to the speckle", "guided"), ("As published (11 x 11)", "published")],
            tooltip="The published detail-preserving filter leaves much more speckle.",
        )
        self.dynamic_range = FloatSpinBox(
            label="Scan range",
            max=120,
            step=5,
            tooltip="The scanner's dynamic range, from grey level 0 to 255. With it, echo "
            "amplitudes are averaged in place of grey levels. B-mode works without it too.",
        )
        name_minimum(self.dynamic_range, "Unknown")
        self.dynamic_range.native.setSuffix(" dB")
        self.dynamic_range.native.setDecimals(0)
        self.residual = CheckBox(
            text="Show what was removed",
            tooltip="Add the residual, the image over its filtered echo strength, and plot its "
            "distribution. It should show no anatomy.",
        )
        self.painting = StrokesChooser(self)
        self.strokes = self.painting.strokes
        self.reach = ComboBox(
            label="Strokes find",
            choices=[("All that looks alike", "everywhere"), ("Only what they lie on", "near")],
            tooltip="Find a tissue everywhere, or outline one vessel or lesion.",
        )
        self.scale = ScaleEditor(self)
        self.fit_view = FitView(self.viewer)
        self.residual_plot, self.residual_line = Plot(self.viewer), text_line()
        self.run_button = self.button("Despeckle", "Add the filtered image as a layer.", self.run)
        self.flip_button = self.button("Before / after", "Hide or show the result.", self._flip)
        self.load_button = self.button("Load model…", "Filter as a saved model did.", self._load)
        self.save_button = self.button("Save model…", "Keep it, for other frames.", self._save)
        self.summary = text_line()
        self.recovery = RecoveryOffer(self)
        self.recovery.keep_strokes(self.strokes)
        fitting = (options.classes, options.family, options.seed, options.padding)
        filtering = (self.reach, self.filter, self.dynamic_range)
        self.result = ResultHolder[DespeckleResult](
            self,
            "Despeckle",
            attrgetter("script"),
            [self.strength, self.residual, self.strokes, *filtering, *fitting],
            lambda: self.given,
        )
        self.add(
            form(*self.picker.widgets, self.strength, self.residual),
            self.scale.widget,
            self.recovery.widget,
            self.folded(
                "Advanced",
                form(self.painting.chooser, *filtering, *fitting),
                row(self.load_button, self.save_button),
                self.recovery.clear_button,
            ),
            self.run_button,
            self.activity,
            self.result.notice,
            self.result.panel(
                self.summary,
                row(self.flip_button, self.result.copy_button),
                self.residual_plot,
                self.residual_line,
                self.folded("Classes", *self.fit_view.parts),
            ),
        )
        self.strokes.native.currentIndexChanged.connect(self._show_controls)
        self.picker.offer_colours(False)
        self._show_controls()

    def run(self) -> None:
        picked, options, checked = self.picker.picked(), self._options(), self.residual.value
        model, code = (self.given.model, [self.given.code]) if self.given else (None, [])
        painted: dict[str, Any] = {}
        if self.strokes.value is not None:
            if self.reach.value != "everywhere":
                options["reach"] = self.reach.value
            options.pop("classes", None)
            painted["scribbles"], strokes = scribbles_of(paintable(self.strokes, picked), picked)
        named = {name: Code(strokes) for name in painted}
        script = picked.python("despeckle", *code, **named, **options)
        options |= painted

        def work(progress: Progress) -> DespeckleResult:
            result = despeckle(
                picked.scan, model, mask=picked.mask, progress=part(progress, 0, 0.7), **options
            )
            maps = gather_maps(result.segmentation)
            del maps["uncertainty"]
            if not painted:
                del maps["labels"]
            progress(0.9)
            check = result.check_residual() if checked else None
            report = FitReport.of(result.segmentation)
            return DespeckleResult(picked, result, maps, report, check, script)

        self.result.compute(work, self._show)

    def _show_controls(self, *_: object) -> None:
        """Strokes give the classes, and only they have a reach."""
        self.reach.visible = painting = self.strokes.value is not None
        self.fit_options.classes.visible = not painting

    def _load(self) -> None:
        self.given = None if self.given else ask_to_load(self)
        self.fit_options.follow(self.given.model if self.given else None)
        self.load_button.text = "Drop the model" if self.given else "Load model…"
        self.result.refresh()

    def _save(self) -> None:
        ask_to_save(self, self.result.require().result.model)

    def _options(self) -> dict[str, Any]:
        """The keywords for `despeckle` that need to be given."""
        settings = (
            ("strength", round(self.strength.value, 2), 1),
            ("filter", self.filter.value, "guided"),
            ("dynamic_range_db", self.dynamic_range.value, 0),
        )
        changed = {name: value for name, value, default in settings if value != default}
        return changed | self.fit_options.changed_from_default()

    def _show(self, outcome: DespeckleResult) -> Iterator[None]:
        picked, result = outcome.picked, outcome.result
        outputs, axes = picked.outputs("despeckle"), result.scan.axes
        if _same_channels(picked):
            style = {name: getattr(picked.layer, name) for name in DISPLAY_SETTINGS}
            data = [_as_shown(level, picked.layer) for level in result.pyramid(FILTERED, axes)]
            layer = outputs.show(
                "filtered", data, name="despeckled", axes=axes, rgb=picked.layer.rgb, **style
            )
            layer.visible = True
        else:
            numbers = [f"channel {index}" for index in range(result.scan.size("c"))]
            for index, name in enumerate(result.scan.channel_names or numbers):
                data = [_channel(level, axes, index) for level in result.pyramid(FILTERED, axes)]
                outputs.show(f"filtered {name}", data, name=f"{name} despeckled")
        self._filtered = list(outputs.shown)
        yield from adding_maps(
            partial(picked.outputs, "despeckle"), result.segmentation, outcome.maps
        )
        show_maps(outputs, result.segmentation, outcome.maps)
        for layer in outputs.shown:
            layer.metadata[RECORD] = record_of(result, None)
        if outcome.check is not None:
            residual = [_channel(level, axes, 0) for level in result.pyramid(RESIDUAL, axes)]
            outputs.show("residual", residual, visible=False, contrast_limits=(0, 3.5))
        outputs.drop_others()
        self._show_check(outcome.check)
        self.fit_view.show(outcome.report)
        speckle, notes = result.decisions["speckle"], []
        if not speckle.value:
            notes.append(speckle.evidence)
        if result.segmentation.source.tint is not None and result.segmentation.survey.share < 1:
            notes.append("Any pixels in colour, such as Doppler flow, are left as they were.")
        self.summary.value, self.summary.visible = " ".join(notes), bool(notes)

    def _show_check(self, check: ResidualCheck | None) -> None:
        self.residual_plot.setVisible(check is not None)
        self.residual_line.visible = check is not None
        if check is not None:
            centres = (check.edges[1:] + check.edges[:-1]) / 2
            self.residual_plot.begin("residual", None)
            self.residual_plot.bars(check.edges, check.density)
            self.residual_plot.line(centres, check.rayleigh, COLOURS[3], "unit Rayleigh")
            self.residual_line.value = (
                f"Mean {check.mean:.2f}, mean over deviation {check.ratio:.2f}. Raw speckle gives "
                f"{RAYLEIGH_MEAN:.2f} and {RAYLEIGH_RATIO:.2f}; B-mode is narrower."
            )

    def _flip(self) -> None:
        layers = [layer for layer in self._filtered if layer in self.viewer.layers]
        if not layers:
            raise ValueError("The despeckled layer was removed. Press Despeckle again.")
        for layer in layers:
            layer.visible = not layer.visible


def _same_channels(picked: Picked) -> bool:
    """Whether the scan has just its layer's channels, so that one layer can show the result."""
    return picked.scan.data.shape == tuple(picked.layer.data.shape)


def _as_shown(filtered: Array, image: Image) -> Array:
    """napari takes floating-point RGB to run from 0 to 1, so colour keeps its image's type."""
    if image.rgb and np.dtype(image.dtype).kind in "iu":
        return filtered.round().astype(image.dtype)
    return filtered


def _channel(array: Array, axes: str, index: int) -> Array:
    return arrange(array, axes, "c" + axes.replace("c", ""))[index]

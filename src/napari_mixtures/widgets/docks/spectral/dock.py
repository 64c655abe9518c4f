"""The Spectral classes dock."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from magicgui.widgets import ComboBox
from napari.layers import Labels, Layer
from napari.viewer import ViewerModel

from ....data.progress import Progress, part
from ....data.scan import Array
from ....measurement.tables import write_csv
from ....spectral.api import RULE, WINDOW, SpectralClasses, classify_spectra
from ....spectral.signature_file import load_signatures
from ....spectral.signatures import Signatures
from ...layers.results import adding_maps, show_maps
from ...layers.strokes import add_strokes, paintable, set_names
from ...panels.picker import Picked, aligned_layer
from ...panels.scale_editor import ScaleEditor
from ..base import CSV_FILES, Dock, form, row, text_line
from ..recovery_offer import RecoveryOffer
from ..result_holder import ResultHolder
from .reference_layers import as_painted
from .signature_view import SignatureView

SIGNATURE_FILES = "Spectral signatures (*.json)"
WINDOWS = (1, 3, 5, 7, 11, 15, 21)


@dataclass(frozen=True, eq=False)
class SpectralResult:
    """`painted` is the references' layer, unless they were loaded; `source` is Python for them."""

    picked: Picked
    painted: Labels | None
    source: str
    result: SpectralClasses
    maps: dict[str, Array]


class SpectralDock(Dock):
    """Classifies pixels by their spectra, from painted references or saved signatures."""

    PAGE = "spectral.md"

    def __init__(self, napari_viewer: ViewerModel) -> None:
        super().__init__(napari_viewer)
        self.loaded: tuple[Signatures, Path] | None = None
        self._load_count = 0
        self.references = self.picker.labels_box(
            "References",
            "A Labels layer with a stroke on each material, each in a label of its own.",
        )
        self.rule = ComboBox(
            label="Match by",
            choices=[("Likelihood", "likelihood"), ("Manhattan distance", "manhattan")],
            value=RULE,
            tooltip="Likelihood keeps borders clean. Manhattan distance compares each band's mean "
            "and spread in the window, and can draw a rim of a third material along borders.",
        )
        self.window = ComboBox(
            label="Window",
            choices=[(f"{side} x {side} pixels", side) for side in WINDOWS],
            value=WINDOW,
            tooltip="A wider window resists noise, and loses narrow features.",
        )
        self.new_button = self.button(
            "New references", "Add a Labels layer on the image, ready to paint.", self._new_layer
        )
        self.load_button = self.button(
            "Load signatures…", "Use materials saved from another scene.", self._load
        )
        self.run_button = self.button(
            "Classify", "Give each pixel the material that it is most like.", self.run
        )
        self.scale = ScaleEditor(self)
        self.view = SignatureView(self.viewer)
        self.view.table.renamed.connect(self._rename)
        self.summary = text_line()
        self.recovery = RecoveryOffer(self)
        self.recovery.keep_strokes(self.references, "references")
        self.result = result = ResultHolder[SpectralResult](
            self,
            "Classify",
            _script,
            [self.references, self.rule, self.window],
            lambda: self._load_count,
        )
        result.changed.connect(self._show_signatures)
        export = result.export_button(
            "CSV…",
            "Export the signatures as a table.",
            CSV_FILES,
            "signatures.csv",
            lambda outcome, path: write_csv(outcome.result.signatures.table(), path),
        )
        save = result.export_button(
            "Save…",
            "Save the signatures, to apply to other scenes.",
            SIGNATURE_FILES,
            "signatures.json",
            lambda outcome, path: outcome.result.signatures.save(path, overwrite=True),
        )
        self.picker.channels.label = "Bands"
        self.picker.image.changed.connect(self._use_sibling_layers)
        self.picker.region.changed.connect(self._drop_region)
        self.add(
            form(*self.picker.widgets, self.references, self.rule, self.window),
            self.scale.widget,
            self.recovery.widget,
            row(self.new_button, self.load_button),
            self.folded("Advanced", self.recovery.clear_button),
            self.run_button,
            self.activity,
            result.notice,
            *self.view.parts,
            result.panel(self.summary, row(export, save, result.copy_button)),
        )
        self._use_sibling_layers()
        self.say("Paint a stroke on each material, each in its own label, then press Classify.")

    def run(self) -> None:
        picked, painted = self._picked(), None
        if self.loaded is not None:
            references, source = self.loaded[0], f"nm.load_signatures({str(self.loaded[1])!r})"
        elif self.references.value is None:
            raise ValueError("Press New references and paint each material, or load signatures.")
        else:
            painted = paintable(self.references, picked)
            references, source = aligned_layer(painted, picked.layer, picked.axes, mask=False)
        options = {"rule": self.rule.value, "window": self.window.value, "mask": picked.mask}

        def work(progress: Progress) -> SpectralResult:
            result = classify_spectra(
                picked.scan, references, progress=part(progress, 0, 0.9), **options
            )
            maps = {"uncertainty": result.uncertainty, "labels": result.labels}
            return SpectralResult(picked, painted, source, result, maps)

        snapshot = self.result.snapshot()
        self.say("")
        self.start(work, partial(self._deliver, snapshot))

    def use_signatures(self, path: Path | None) -> None:
        """Apply the signatures in a file from now on, or with None go back to painting."""
        self.loaded = None if path is None else (load_signatures(path), path)
        self.load_button.text = "Load signatures…" if path is None else "Stop using the file"
        self.references.enabled = self.new_button.enabled = path is None
        self._load_count += 1
        self.result.hold(None)
        if self.loaded is None:
            self.say("")
        else:
            signatures, path = self.loaded
            self.say(f"Classify will apply {path.name}, to {signatures.channels} bands.")

    def _picked(self) -> Picked:
        """Bands run in the order of the layer list, whichever of them is chosen as the image."""
        chosen = self.picker.channels.value
        owners = _layer_ids(chosen)
        bands = [layer for layer in self.picker.image.choices if str(layer.unique_id) in owners]
        if bands and bands[0] != self.picker.image.value:
            self.picker.image.value = bands[0]
            self.picker.channels.value = chosen
        return self.picker.picked()

    def _use_sibling_layers(self) -> None:
        """Layers of one band each, and of one shape, are taken together."""
        bands = self._bands()
        if len(_layer_ids(bands)) == len(bands):
            self.picker.channels.value = bands

    def _drop_region(self, region: Layer | None) -> None:
        """A layer that is chosen as the region is no band."""
        region_id, channels = str(getattr(region, "unique_id", "")), self.picker.channels
        channels.value = [key for key in channels.value if region_id not in _layer_ids([key])]

    def _bands(self) -> list[str]:
        """The channels on offer, without those of masks and strokes that opened as pictures."""
        image = self.picker.image.value
        marks = [*self.references.choices, self.picker.region.value]
        marks += [
            layer
            for layer in self.picker.image.choices
            if image and layer.data.shape != image.data.shape
        ]
        skipped = {str(layer.unique_id) for layer in marks if layer is not None}
        return [key for key in self.picker.channels.choices if not _layer_ids([key]) & skipped]

    def _follow_layers(self) -> None:
        all_in_use = len(self.picker.channels.value) >= len(self._bands())
        super()._follow_layers()
        if all_in_use:
            self._use_sibling_layers()

    def _deliver(self, snapshot: tuple[Any, ...], outcome: SpectralResult) -> Iterator[None]:
        outputs = partial(outcome.picked.outputs, "spectral")
        yield from adding_maps(outputs, outcome.result, outcome.maps)
        self.result.hold(self._show(outcome), snapshot)

    def _show(self, outcome: SpectralResult) -> SpectralResult:
        """Show the layers, and return the result with the painted names and colours."""
        signatures = outcome.result.signatures
        if outcome.painted is not None:
            signatures = as_painted(signatures, outcome.painted)
        result = replace(outcome.result, signatures=signatures, model=signatures.model)
        show_maps(outcome.picked.outputs("spectral"), result, outcome.maps)
        left_out = signatures.channels - len(signatures.used)
        self.summary.value = f"Bands left out, as constant or repeated: {left_out}."
        self.summary.visible = left_out > 0
        return replace(outcome, result=result)

    def _show_signatures(self) -> None:
        """Show the signatures of the current result, or else any that are loaded."""
        if (outcome := self.result.current) is not None:
            self.view.show(outcome.result.signatures, outcome.result.pixels)
        elif self.loaded is not None:
            self.view.show(self.loaded[0], {})
        else:
            self.view.hide()

    def _rename(self, index: int, name: str) -> None:
        def rename() -> None:
            names = {self.view.materials[index].id: name}
            if self.loaded is not None:
                self.loaded = (self.loaded[0].renamed(names), self.loaded[1])
            if (outcome := self.result.current) is None:
                self.result.hold(None)  # It would come back with the old name.
                return
            result = replace(outcome.result, signatures=outcome.result.signatures.renamed(names))
            if outcome.painted is not None:
                set_names(outcome.painted, names)
            self.result.hold(self._show(replace(outcome, result=result)))

        self.guarded(rename)()

    def _new_layer(self) -> None:
        self.references.value = add_strokes(self.viewer, self.picker.picked().layer, "references")
        self.say("Paint one material, press M for a new label, and paint the next.")

    def _load(self) -> None:
        if self.loaded is not None:
            self.use_signatures(None)
        elif path := self.ask_path("Load signatures", SIGNATURE_FILES):
            self.use_signatures(path)


def _script(outcome: SpectralResult) -> str:
    result, materials = outcome.result, outcome.result.signatures.materials
    options: dict[str, Any] = {
        "rule": result.rule,
        "window": result.window,
        "names": {material.id: material.name for material in materials},
        "colours": {material.id: material.colour for material in materials},
    }
    return outcome.picked.python("classify_spectra", outcome.source, **options)


def _layer_ids(channels: Iterable[str]) -> set[str]:
    """The unique IDs of the layers that the picker's channels belong to."""
    return {key.partition("/")[0] for key in channels}

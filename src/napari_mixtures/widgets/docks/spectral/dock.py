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
from ...panels.picker import Picked, laid
from ...panels.scale_editor import ScaleEditor
from ..base import Dock, form, row
from .reference_layers import as_painted
from .signature_view import SignatureView

SIGNATURE_FILES = "Spectral signatures (*.json)"
WINDOWS = (1, 3, 5, 7, 11, 15, 21)


@dataclass(frozen=True, eq=False)
class Outcome:
    """`painted` is the references' layer, unless they were loaded; `source` is Python for them."""

    picked: Picked
    painted: Labels | None
    source: str
    result: SpectralClasses
    maps: dict[str, Array]


class SpectralDock(Dock):
    PAGE = "spectral.md"

    def __init__(self, napari_viewer: ViewerModel) -> None:
        super().__init__(napari_viewer)
        self.outcome: Outcome | None = None
        self.loaded: tuple[Signatures, Path] | None = None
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
        self.after = row(
            self.button("CSV…", "Export the signatures as a table.", self._export),
            self.button("Save…", "Keep the signatures, to apply to other scenes.", self._save),
            self.button("Copy as Python", "Copy the call that gives this result.", self._copy),
        )
        self.after.hide()
        self.picker.channels.label = "Bands"
        self.picker.image.changed.connect(self._use_sibling_layers)
        self.picker.region.changed.connect(self._drop_region)
        self.add(
            form(*self.picker.widgets, self.references, self.rule, self.window),
            self.scale.widget,
            row(self.new_button, self.load_button),
            self.run_button,
            self.activity,
            *self.view.parts,
            self.after,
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
            references, source = laid(painted, picked.layer, picked.axes, mask=False)
        options = {"rule": self.rule.value, "window": self.window.value, "mask": picked.mask}

        def work(progress: Progress) -> Outcome:
            result = classify_spectra(
                picked.scan, references, progress=part(progress, 0, 0.9), **options
            )
            maps = {"uncertainty": result.uncertainty, "labels": result.labels}
            return Outcome(picked, painted, source, result, maps)

        self.say("")
        self.start(work, self._deliver)

    def use_signatures(self, path: Path | None) -> None:
        """Apply the signatures in a file from now on, or with None go back to painting."""
        self.loaded = None if path is None else (load_signatures(path), path)
        self.load_button.text = "Load signatures…" if path is None else "Stop using the file"
        self.references.enabled = self.new_button.enabled = path is None
        if self.loaded is None:
            self.say("Classify will learn from the painted references.")
        else:
            signatures, path = self.loaded
            self.view.show(signatures, {})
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
        own, channels = str(getattr(region, "unique_id", "")), self.picker.channels
        channels.value = [key for key in channels.value if own not in _layer_ids([key])]

    def _bands(self) -> list[str]:
        """The channels on offer, without those of masks and strokes that opened as pictures."""
        image = self.picker.image.value
        marks = [*self.references.choices, self.picker.region.value]
        marks += [
            one for one in self.picker.image.choices if image and one.data.shape != image.data.shape
        ]
        skipped = {str(layer.unique_id) for layer in marks if layer is not None}
        return [key for key in self.picker.channels.choices if not _layer_ids([key]) & skipped]

    def _follow_layers(self) -> None:
        all_in_use = len(self.picker.channels.value) >= len(self._bands())
        super()._follow_layers()
        if all_in_use:
            self._use_sibling_layers()

    def _deliver(self, outcome: Outcome) -> Iterator[None]:
        outputs = partial(outcome.picked.outputs, "spectral")
        yield from adding_maps(outputs, outcome.result, outcome.maps)
        self._show(outcome)

    def _show(self, outcome: Outcome) -> None:
        signatures = outcome.result.signatures
        if outcome.painted is not None:
            signatures = as_painted(signatures, outcome.painted)
        result = replace(outcome.result, signatures=signatures, model=signatures.model)
        show_maps(outcome.picked.outputs("spectral"), result, outcome.maps)
        self.outcome = replace(outcome, result=result)
        self.view.show(signatures, result.pixels)
        self.after.show()
        used, channels = len(signatures.used), signatures.channels
        bands = "one band" if used == 1 else f"{used} bands"
        spare = f" Constant or repeated, and so left out: {channels - used}." * (used < channels)
        self.say(f"{len(signatures.materials)} materials in {bands}.{spare}")

    def _rename(self, index: int, name: str) -> None:
        names = {self.view.materials[index].id: name}
        if self.loaded is not None:
            self.loaded = (self.loaded[0].renamed(names), self.loaded[1])
        outcome = self.outcome
        if outcome is None or outcome.result.signatures.materials is not self.view.materials:
            return
        if outcome.painted is not None:
            set_names(outcome.painted, names)
        result = replace(outcome.result, signatures=outcome.result.signatures.renamed(names))
        self.guarded(lambda: self._show(replace(outcome, result=result)))()

    def _new_layer(self) -> None:
        self.references.value = add_strokes(self.viewer, self.picker.picked().layer, "references")
        self.say("Paint one material, press M for a new label, and paint the next.")

    def _load(self) -> None:
        if self.loaded is not None:
            self.use_signatures(None)
        elif path := self.ask_path("Load signatures", SIGNATURE_FILES):
            self.use_signatures(path)

    def _save(self) -> None:
        if path := self.ask_path("Save the signatures", SIGNATURE_FILES, "signatures.json"):
            self._done().result.signatures.save(path, overwrite=True)  # The dialog has asked.
            self.say(f"Saved {path.name}.")

    def _export(self) -> None:
        if path := self.ask_path("Export the signatures", "Table (*.csv)", "signatures.csv"):
            write_csv(self._done().result.signatures.table(), path)
            self.say(f"Saved {path.name}.")

    def _copy(self) -> None:
        outcome = self._done()
        result, materials = outcome.result, outcome.result.signatures.materials
        options: dict[str, Any] = {
            "rule": result.rule,
            "window": result.window,
            "names": {one.id: one.name for one in materials},
            "colours": {one.id: one.colour for one in materials},
        }
        self.copy(outcome.picked.python("classify_spectra", outcome.source, **options))

    def _done(self) -> Outcome:
        if self.outcome is None:
            raise ValueError("Press Classify first.")
        return self.outcome


def _layer_ids(channels: Iterable[str]) -> set[str]:
    """The unique IDs of the layers that the picker's channels belong to."""
    return {key.partition("/")[0] for key in channels}

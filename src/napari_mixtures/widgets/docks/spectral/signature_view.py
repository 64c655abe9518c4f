"""A table of materials, and a plot of one's fitted mixture or of all their spectra."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from magicgui.widgets import ComboBox
from napari.viewer import ViewerModel

from ....data.tissue_class import COLOURS
from ....measurement import fit_plots as pictures
from ....spectral.signatures import Material, Signatures
from ...panels.plots import Plot
from ...panels.table import Table

SPECTRA = 0
"""The view of all materials. No material has this ID."""
NAMED_COLOURS = {"blue": "#3b7dd8", "green": "#35b779", "red": "#e4572e"}
MOST_IN_LEGEND = 5


class SignatureView:
    """Add `parts` to a dock. They stay hidden until there are signatures."""

    def __init__(self, viewer: ViewerModel) -> None:
        self.materials: tuple[Material, ...] = ()
        self._bands: list[str] = []
        self._pixels: Mapping[int, np.ndarray] = {}
        self.plot, self.table = Plot(viewer, 130), Table(4)
        self.table.setToolTip("Click a material to plot it, and double-click to rename it.")
        self.choice = ComboBox(choices=lambda _: self._views(), tooltip="What the plot shows.")
        self.choice.changed.connect(self._draw)
        self.table.cellClicked.connect(self._plot_row)
        self.parts = [self.choice, self.plot, self.table]
        self.hide()

    def hide(self) -> None:
        for part in self.parts:
            part.hide()

    def show(self, signatures: Signatures, pixels: Mapping[int, np.ndarray]) -> None:
        """`pixels` are each material's reference values, where they are known."""
        self.materials, self._pixels = signatures.materials, pixels
        self._bands = _shortened(signatures.band_names)
        chosen = self.choice.value
        with self.choice.changed.blocked():
            self.choice.reset_choices()
            self.choice.value = chosen if chosen in self.choice.choices else self.materials[0].id
        self._draw()
        self.choice.show()
        self.plot.show()
        rows = [
            (material.name, material.pixels, _joined(material.means)) for material in self.materials
        ]
        frame = pd.DataFrame(rows, columns=["Material", "Pixels", "Mean in each band"])
        self.table.fill(frame, [material.colour for material in self.materials], names=True)

    def _views(self) -> list[tuple[str, int]]:
        # A combo box keeps one entry a text, and two materials may share a name.
        views = [
            (f"{material.id}. {material.name}: fitted mixture", material.id)
            for material in self.materials
        ]
        return [*views, ("All materials: spectra", SPECTRA)] if views else []

    def _plot_row(self, row: int) -> None:
        self.choice.value = self.materials[row].id

    def _draw(self) -> None:
        for material in self.materials:
            if material.id == self.choice.value:
                self._draw_mixture(material)
        if self.choice.value == SPECTRA:
            self._draw_spectra()

    def _draw_mixture(self, material: Material) -> None:
        plot, model = self.plot, material.pooled
        how = "exact moments" if material.exact else "nearest moments"
        plot.begin(f"value, all bands pooled ({how})", None)
        if material.id in self._pixels:
            picture = pictures.histogram(model, self._pixels[material.id].reshape(1, -1))
            plot.bars(picture.edges, picture.heights)
        x = np.linspace(-4, 4, 81)[:, None] * material.deviations + material.means
        x = np.sort(x, axis=None)
        curves = np.exp(model.density.log_densities(x[None])) * material.weights[:, None]
        plot.line(x, curves.sum(axis=0), dashed=True)
        named = len(curves) <= MOST_IN_LEGEND
        for k, (band, curve) in enumerate(zip(self._bands, curves, strict=True)):
            colour = NAMED_COLOURS.get(band.lower(), COLOURS[k % len(COLOURS)])
            plot.line(x, curve, colour, band if named else None)
        # The legend gets room of its own.
        plot.setXRange(x[0], x[-1] + 0.3 * named * np.ptp(x), padding=0)

    def _draw_spectra(self) -> None:
        self.plot.begin("band", "mean")
        self.plot.getAxis("bottom").setTicks([list(enumerate(self._bands))])
        x = np.arange(len(self._bands))
        for material in self.materials:
            self.plot.line(x, material.means, material.colour)
            self.plot.points(x, material.means, material.colour, size=5)
        self.plot.setXRange(-0.3, x[-1] + 0.3, padding=0)


def _shortened(names: tuple[str, ...]) -> list[str]:
    """Without the words that all begin with, such as the scene's name."""
    words = [name.split() or [name] for name in names]
    while all(len(name) > 1 and name[0] == words[0][0] for name in words):
        words = [name[1:] for name in words]
    return [" ".join(name) for name in words]


def _joined(values: np.ndarray) -> str:
    return " / ".join(f"{value:.0f}" if abs(value) >= 100 else f"{value:.3g}" for value in values)

"""The Segment dock's control for an atlas: layers that say where each class is likely."""

from dataclasses import dataclass
from typing import Any

from magicgui.widgets import Select, Widget
from napari.layers import Image
from qtpy.QtWidgets import QAbstractItemView

from ...layers.metadata import usual_axes
from ...layers.outputs import owner_of
from ...layers.placement import is_rgb
from ...layers.scans import from_layers
from ...panels.picker import ImagePicker, Picked, aligned_layer
from ...scripts import Code, layer_code


@dataclass(frozen=True, eq=False)
class PickedAtlas:
    """The `maps` to give as `priors`, Python `code` for them, and any `names` by class ID."""

    maps: Any
    code: Code
    names: dict[int, str]


class AtlasLayers:
    """Put `box` in a form. One layer with a channel for each class will do, or a layer each."""

    def __init__(self, picker: ImagePicker) -> None:
        self._picker = picker
        self.box = Select(
            name="atlas",
            label="Atlas",
            choices=self._choices,
            tooltip="Probability maps on the image's grid, which then define the classes. Click a "
            "layer for each class, or one that holds them all. Click again to leave it out.",
        )
        self.box.native.setSelectionMode(QAbstractItemView.SelectionMode.MultiSelection)
        self.box.native.setFixedHeight(62)

    @property
    def layers(self) -> list[Image]:
        """Those that are chosen, in the order of the list."""
        return [layer for layer in self._offered() if str(layer.unique_id) in self.box.value]

    def picked(self, image: Picked) -> PickedAtlas | None:
        """The chosen layers on an image's pixels. Lazy ones stay lazy."""
        if not (layers := self.layers):
            return None
        if len(layers) == 1:
            axes = _with_class_axis(layers[0], image)
            code = f"nm.from_layers({layer_code(layers[0])}, axes={axes!r})"
            return PickedAtlas(from_layers(layers[0], axes=axes), Code(code), {})
        maps, codes = zip(
            *(aligned_layer(layer, image.layer, image.axes) for layer in layers), strict=True
        )
        names = {number: layer.name for number, layer in enumerate(layers, 1)}
        return PickedAtlas(list(maps), Code(f"[{', '.join(codes)}]"), names)

    def _offered(self) -> list[Image]:
        """The other Image layers, but for the image's results, which a run replaces."""
        if (image := self._picker.image.value) is None:
            return []
        others = (layer for layer in self._picker.viewer.layers if isinstance(layer, Image))
        image_id = str(image.unique_id)
        return [layer for layer in others if layer != image and owner_of(layer) != image_id]

    def _choices(self, _: Widget) -> list[tuple[str, str]]:
        return [(layer.name, str(layer.unique_id)) for layer in self._offered()]


def _with_class_axis(layer: Image, image: Picked) -> str:
    """The dimensions of a layer that holds all the maps: they are its channels, or come first."""
    axes, grid = usual_axes(layer), image.axes.replace("c", "")
    if "c" in axes or is_rgb(layer):
        return axes
    if layer.ndim <= len(grid.replace("t", "")):
        raise ValueError(
            f"'{layer.name}' is one map, and an atlas has one for each class. Click the other "
            "classes' layers under Advanced > Atlas, or click this one again to do without."
        )
    return "c" + (grid if layer.ndim == len(grid) + 1 else grid.replace("t", ""))

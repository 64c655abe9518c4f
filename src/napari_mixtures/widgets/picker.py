"""The controls that say which pixels to work on: image, axes, channels and region."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from magicgui.widgets import ComboBox, Select, Widget
from napari.layers import Image, Labels, Layer, Shapes
from napari.viewer import ViewerModel

from ..data.scan import Array, Scan
from .layers import axes_choices, channel_names, from_layers, from_region, grid_shape
from .outputs import RESULT, Outputs

MEANINGS = {"t": "frames", "z": "slices", "c": "channels"}
INPUT_ROLES = ("filtered", "corrected", "image")
"""The results that are worth analysing in their turn."""


@dataclass(frozen=True, eq=False)
class Picked:
    """What was picked when a button was pressed. `axes` are the `layer`'s dimensions.

    `arguments` is Python for the scan and the mask, as the arguments of a call.
    """

    viewer: ViewerModel
    layer: Image
    axes: str
    scan: Scan
    mask: Array | None
    arguments: tuple[str, ...]

    def outputs(self, group: str) -> Outputs:
        """Where a dock's results for this image go."""
        if self.layer not in self.viewer.layers:
            raise ValueError(f"'{self.layer.name}' was removed, so its result was dropped.")
        return Outputs(self.viewer, self.layer, self.axes, group)

    def python(self, call: str, *positional: str, **options: Any) -> str:
        """A script for napari's console that makes this `call` on what was picked."""
        scan, *mask = self.arguments
        return call_script(call, scan, *positional, *mask, **options)

    def expression(self, call: str, **options: Any) -> str:
        """The same as one expression."""
        keywords = (f"{name}={value!r}" for name, value in options.items())
        return f"nm.{call}({', '.join([*self.arguments, *keywords])})"


class Code(str):
    """Python that goes into a script as it is, and not as text."""

    __repr__ = str.__str__


class ImagePicker:
    """Put `widgets` in a form. Those with nothing to choose hide themselves."""

    def __init__(self, viewer: ViewerModel, region: bool = True) -> None:
        self.viewer, self._colours = viewer, True
        self.image = layer_box(viewer, _is_input, "Image", "The layer to work on.")
        self.axes = ComboBox(
            name="axes",
            label="Stack of",
            choices=self._axes_choices,
            tooltip="Slices of a volume are smoothed together. Frames in time share one model, "
            "but are never mixed.",
        )
        self.channels = Select(
            name="channels",
            label="Channels",
            choices=self._channel_choices,
            tooltip="Ctrl-click to use several. Layers of the same shape count as channels too.",
        )
        self.channels.native.setFixedHeight(62)
        self.region = layer_box(
            viewer,
            lambda layer: isinstance(layer, Labels | Shapes),
            "Region",
            "A Labels or Shapes layer that marks where to analyse.",
            nothing="Whole image",
        )
        self.widgets: list[Widget] = [self.image, self.axes, self.channels]
        self.widgets += [self.region] if region else []
        if viewer.layers.selection.active in self.image.choices:
            self.image.value = viewer.layers.selection.active
        self.image.changed.connect(self.reset)
        self.axes.changed.connect(self._reset_channels)

    def reset(self) -> None:
        """Go back to the defaults for the image."""
        self.axes.reset_choices()
        if self.axes.choices:
            self.axes.value = self.axes.choices[0]
        self._reset_channels()

    def refresh(self) -> None:
        """Follow the viewer's layers."""
        chosen = list(self.channels.value)
        self.channels.reset_choices()
        self.channels.value = [one for one in chosen if one in self.channels.choices]
        self.axes.visible = len(self.axes.choices) > 1
        self.offer_colours(self._colours)

    def offer_colours(self, offered: bool) -> None:
        """Whether an RGB layer's channels can be picked. Those that were left out stay in view."""
        self._colours, image, box = offered, self.image.value, self.channels
        needless = image is not None and image.rgb and not offered and len(box.value) >= 3
        box.visible = len(box.choices) > 1 and not needless

    def picked(self) -> Picked:
        layer, axes = self.image.value, self.axes.value
        if layer is None:
            raise ValueError("Open an image first, or one of File > Open Sample > Mixtures.")
        chosen = [self._channels()[index] for index in self._chosen()]
        layers = list(dict.fromkeys([layer, *(one for one, _ in chosen)]))
        every = [(one, i) for one in layers for i in range(len(channel_names(one, axes or "")))]
        options: dict[str, Any] = {"axes": axes}
        if set(chosen) != set(every):
            options["channels"] = sorted(every.index(one) for one in chosen)
        keywords = (f"{name}={value!r}" for name, value in options.items())
        arguments = [f"nm.from_layers({', '.join([*map(layer_code, layers), *keywords])})"]
        region, mask = self.region.value, None
        if region is not None:
            mask = from_region(region, layer, axes)
            arguments.append(f"mask={region_code(region, layer, axes)}")
        scan = from_layers(*layers, **options)
        return Picked(self.viewer, layer, axes, scan, mask, tuple(arguments))

    def _chosen(self) -> list[int]:
        keys = [_key(*channel) for channel in self._channels()]
        own = [i for i, (layer, _) in enumerate(self._channels()) if layer == self.image.value]
        return [keys.index(key) for key in self.channels.value if key in keys] or own

    def _reset_channels(self) -> None:
        self.refresh()
        own = [_key(*channel) for channel in self._channels() if channel[0] == self.image.value]
        self.channels.value = own

    def _axes_choices(self, _: Widget) -> list[tuple[str, str]]:
        if self.image.value is None:
            return []
        return [(_describe(axes), axes) for axes in axes_choices(self.image.value)]

    def _channels(self) -> list[tuple[Image, int]]:
        image = self.image.value
        if image is None:
            return []
        others = [
            layer
            for layer in self.viewer.layers
            if isinstance(layer, Image) and layer != image and RESULT not in layer.metadata
        ]
        layers = [image, *(one for one in others if grid_shape(one) == grid_shape(image))]
        return [(one, i) for one in layers for i in range(len(self._names(one)))]

    def _channel_choices(self, _: Widget) -> list[tuple[str, str]]:
        return [
            (name if name == layer.name else f"{layer.name}: {name}", _key(layer, index))
            for layer, index in self._channels()
            for name in [self._names(layer)[index]]
        ]

    def _names(self, layer: Image) -> list[str]:
        axes = self.axes.value or ""
        return channel_names(layer, axes if len(axes) == layer.ndim else "")


def layer_box(
    viewer: ViewerModel,
    suits: Callable[[Layer], bool],
    label: str,
    tooltip: str,
    nothing: str | None = None,
) -> ComboBox:
    """A choice among the layers that suit, and first of `nothing` if that is named."""

    def choices(_: Widget) -> list[tuple[str, Layer | None]]:
        layers = [(layer.name, layer) for layer in viewer.layers if suits(layer)]
        return [(nothing, None), *layers] if nothing else layers

    return ComboBox(name=label.lower(), label=label, tooltip=tooltip, choices=choices)


def call_script(call: str, *arguments: str, **options: Any) -> str:
    """A script for napari's console. The `arguments` are Python already."""
    keywords = (f"{name}={value!r}" for name, value in options.items())
    lines = "".join(f"    {one},\n" for one in (*arguments, *keywords))
    return f"import napari_mixtures as nm\n\nresult = nm.{call}(\n{lines})\n"


def layer_code(layer: Layer) -> str:
    """A layer in a script. It may yet be renamed, so `with_layer_names` names it later."""
    return f"<layer {layer.unique_id}>"


def with_layer_names(script: str, viewer: ViewerModel) -> str:
    """A script that is ready to run, with its layers' present names."""
    names = {layer_code(layer): layer.name for layer in viewer.layers}
    pattern = re.compile(r"<layer [0-9a-f-]{36}>")
    if not names.keys() >= set(pattern.findall(script)):
        raise ValueError("A layer that this result came from was removed, so no call repeats it.")
    return pattern.sub(lambda found: f"viewer.layers[{names[found[0]]!r}]", script)


def region_code(region: Layer, image: Image, axes: str) -> str:
    return f"nm.from_region({layer_code(region)}, {layer_code(image)}, {axes!r})"


def _is_input(layer: Layer) -> bool:
    return isinstance(layer, Image) and layer.metadata.get(RESULT, ("image",))[-1] in INPUT_ROLES


def _key(layer: Image, index: int) -> str:
    return f"{layer.unique_id}/{index}"


def _describe(axes: str) -> str:
    words = [MEANINGS[axis] for axis in axes if axis in MEANINGS]
    return f"{', '.join(words).capitalize() or 'One plane'} ({axes})"

"""The controls that say which pixels to work on: image, axes, channels and region."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from magicgui.widgets import ComboBox, Select, Widget
from napari.layers import Image, Labels, Layer, Shapes
from napari.viewer import ViewerModel

from ...data.scan import Array, Scan
from ..layers.alignment import axis_mapping_or_none, show_on
from ..layers.geometry import geometry_of
from ..layers.metadata import axes_choices, metadata_of
from ..layers.outputs import INPUT_ROLES, RESULT, Outputs, is_result
from ..layers.placement import grid_shape
from ..layers.regions import from_region, is_picture_of_labels
from ..layers.scans import channel_names, from_layers
from ..scripts import call_script, layer_code

MEANINGS = {"t": "frames", "z": "slices", "c": "channels"}
RULER = "napari_mixtures.ruler"
"""The key that marks the layer on which a line of known length is drawn."""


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

    def plane(self) -> dict[str, int]:
        """The index on show along each of the image's axes that has a slider."""
        layer, dims = self.layer, self.viewer.dims
        at = np.round(layer.world_to_data(dims.point)).astype(int)
        hidden = [axis - (dims.ndim - layer.ndim) for axis in dims.not_displayed]
        axes = {self.axes[i]: int(at[i]) for i in hidden if i >= 0 and self.axes[i] != "c"}
        return {a: min(max(i, 0), self.scan.size(a) - 1) for a, i in axes.items()}

    def python(self, call: str, *positional: str, **options: Any) -> str:
        """A script for napari's console that makes this `call` on what was picked."""
        scan, *mask = self.arguments
        return call_script(call, scan, *positional, *mask, **options)

    def expression(self, call: str, **options: Any) -> str:
        """The same as one expression."""
        keywords = (f"{name}={value!r}" for name, value in options.items())
        return f"nm.{call}({', '.join([*self.arguments, *keywords])})"


class ImagePicker:
    """Put `widgets` in a form. Those with nothing to choose hide themselves."""

    def __init__(self, viewer: ViewerModel, region: bool = True) -> None:
        self.viewer, self._colours = viewer, True
        self._boxes: list[ComboBox] = []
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
            self._may_be_region,
            "Region",
            "Labels, shapes or a mask that mark where to analyse.",
            nothing="Whole image",
        )
        self.widgets: list[Widget] = [self.image, self.axes, self.channels]
        self.widgets += [self.region] if region else []
        if viewer.layers.selection.active in self.image.choices:
            self.image.value = self._image_under(viewer.layers.selection.active)
        self.image.changed.connect(self.reset)
        self.axes.changed.connect(self._reset_channels)
        self.region.changed.connect(self._show_region)

    def reset(self) -> None:
        """Go back to the defaults for the image."""
        for box in (self.region, *self._boxes):
            box.reset_choices()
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
        order = sorted(chosen, key=every.index)
        if all(_place_in_file(one, layer) is not None for one in layers):
            order.sort(key=lambda channel: _place_in_file(channel[0], layer) or 0)
        if order != every:
            options["channels"] = [every.index(one) for one in order]
        options |= _typed_scale(layer, axes)
        for other in layers[1:]:
            show_on(other, layer, axes)
        keywords = (f"{name}={value!r}" for name, value in options.items())
        arguments = [f"nm.from_layers({', '.join([*map(layer_code, layers), *keywords])})"]
        region, mask = self.region.value, None
        if region is not None:
            mask, code = laid(region, layer, axes)
            arguments.append(f"mask={code}")
        scan = from_layers(*layers, **options)
        return Picked(self.viewer, layer, axes, scan, mask, tuple(arguments))

    def in_use(self) -> tuple[Image | None, str | None, list[Layer]]:
        """The image, its axes, and the layers of the chosen channels and region."""
        used = [self._channels()[index][0] for index in self._chosen()]
        return self.image.value, self.axes.value, [*used, *filter(None, [self.region.value])]

    def labels_box(
        self, label: str, tooltip: str, nothing: str | None = None, results: bool = False
    ) -> ComboBox:
        """A choice among the user's labels, and among the docks' too if `results` count."""

        def suits(layer: Layer) -> bool:
            return (results or not is_result(layer)) and self._holds_labels(layer)

        self._boxes.append(layer_box(self.viewer, suits, label, tooltip, nothing))
        return self._boxes[-1]

    def _holds_labels(self, layer: Layer) -> bool:
        """Whether it is a Labels layer, or labels from a file that was opened as a picture."""
        if isinstance(layer, Image):
            return layer != self.image.value and is_picture_of_labels(layer)
        return isinstance(layer, Labels)

    def _image_under(self, layer: Image) -> Image:
        """A mask that was opened last is selected, but the image that it lies on is meant."""
        under = (one for one in self.image.choices[::-1] if not is_picture_of_labels(one))
        if not is_picture_of_labels(layer):
            return layer
        return next((one for one in under if axis_mapping_or_none(layer, one)), layer)

    def _may_be_region(self, layer: Layer) -> bool:
        if isinstance(layer, Image):
            return layer != self.image.value and not is_result(layer)
        return isinstance(layer, Labels | Shapes) and RULER not in layer.metadata

    def _show_region(self, region: Layer | None) -> None:
        """One that is on another grid is left for the run to refuse."""
        if isinstance(region, Image | Labels) and self.image.value is not None:
            with suppress(ValueError):
                _show_on(region, self.image.value, self.axes.value)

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
        sides = sorted(grid_shape(image))
        layers = [image, *(one for one in others if sorted(grid_shape(one)) == sides)]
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


def laid(layer: Layer, image: Image, axes: str, mask: bool = True) -> tuple[Array, str]:
    """A mask or labels on an image's pixels, and Python for that. The viewer shows them there."""
    values = from_region(layer, image, axes, mask=mask)
    if isinstance(layer, Image | Labels):
        _show_on(layer, image, axes)
    return values, f"nm.from_region({layer_code(layer)}, {layer_code(image)}, {axes!r})"


def _show_on(layer: Layer, image: Image, axes: str) -> None:
    if not is_result(layer):  # which stays on its own image
        show_on(layer, image, axes)


def _typed_scale(layer: Image, axes: str) -> dict[str, Any]:
    """Keywords for what the user typed, so that a script gives it on a freshly opened file too."""
    typed = getattr(metadata_of(layer), "typed", None)
    if typed is None:
        return {}
    scan = geometry_of(layer, axes)
    given: dict[str, Any] = {"spacing": scan.spacing, "unit": scan.unit} if typed.steps else {}
    timed = typed.frame_interval and "t" in axes
    return given | ({"frame_interval": scan.frame_interval} if timed else {})


def _place_in_file(layer: Image, image: Image) -> int | None:
    """Which channel of the image's file a layer is. A model may know channels only by order."""
    own, theirs = metadata_of(layer), metadata_of(image)
    return own.channel if own and theirs and own.path == theirs.path else None


def _is_input(layer: Layer) -> bool:
    return isinstance(layer, Image) and layer.metadata.get(RESULT, ("image",))[-1] in INPUT_ROLES


def _key(layer: Image, index: int) -> str:
    return f"{layer.unique_id}/{index}"


def _describe(axes: str) -> str:
    words = [MEANINGS[axis] for axis in axes if axis in MEANINGS]
    return f"{', '.join(words).capitalize() or 'One plane'} ({axes})"

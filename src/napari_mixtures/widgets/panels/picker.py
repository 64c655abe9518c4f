"""The controls that say which pixels to work on: image, axes, channels and region."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from magicgui.widgets import ComboBox, Select, Widget
from napari.layers import Image, Labels, Layer, Shapes
from napari.viewer import ViewerModel
from qtpy.QtCore import Qt

from ...data.scan import Array, Scan
from ..layers.alignment import axis_mapping_or_none, show_on
from ..layers.geometry import geometry_of
from ..layers.metadata import axes_choices, metadata_of
from ..layers.outputs import INPUT_ROLES, RESULT, Outputs, is_result
from ..layers.placement import grid_shape
from ..layers.regions import from_region, is_picture_of_labels
from ..layers.scans import channel_names, from_layers
from ..scripts import Code, call_script, layer_code
from .settings import refill, set_visible

Channel = tuple[Image, int]
"""A layer, and the index of a channel in it."""
MEANINGS = {"t": "frames", "z": "slices", "c": "channels"}
RULER = "napari_mixtures.ruler"
"""The key that marks the layer on which a line of known length is drawn."""


@dataclass(frozen=True, eq=False)
class Picked:
    """What was picked when a button was pressed.

    Attributes
    ----------
    viewer : ViewerModel
    layer : Image
        The layer that gives the geometry, and on which results are put.
    axes : str
        That layer's dimensions.
    scan : Scan
    mask : array or None
    arguments : tuple of str
        Python for the scan and any mask, as the arguments of a call.
    channels : tuple of (Image, int)
        For each of the scan's channels, its layer and its index in that layer.
    region : Layer or None
        The layer that the mask came from.
    """

    viewer: ViewerModel
    layer: Image
    axes: str
    scan: Scan
    mask: Array | None
    arguments: tuple[str, ...]
    channels: tuple[Channel, ...] = ()
    region: Layer | None = None

    @property
    def layers(self) -> list[Image]:
        """The layers that the scan is made of."""
        return list(dict.fromkeys([self.layer, *(layer for layer, _ in self.channels)]))

    @property
    def mask_code(self) -> dict[str, Code]:
        """The keyword `mask` with its Python, if there is a mask."""
        return {} if self.mask is None else {"mask": Code(self.arguments[1].removeprefix("mask="))}

    def has_same_scan(self, other: Self) -> bool:
        """Whether both have the same channels, axes and scale."""
        first, second = (
            (picked.channels, scan.axes, scan.spacing, scan.unit, scan.frame_interval)
            for picked in (self, other)
            for scan in [picked.scan]
        )
        return first == second

    def with_channels(self, indices: Sequence[int]) -> Self:
        """With only the scan's channels at these indices."""
        channels = tuple(self.channels[index] for index in indices)
        scan, code = _scan_of(self.layer, self.axes, channels)
        return replace(self, scan=scan, arguments=(code, *self.arguments[1:]), channels=channels)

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
    """Put `widgets` in a form. Those with nothing to choose hide themselves.

    Attributes
    ----------
    whole_files : bool
        Whether the channels start as all those of the image's file, where each is a layer.
    may_be_region : callable
        Says whether a layer is offered as the region, of those that could be one.
    """

    def __init__(self, viewer: ViewerModel, region: bool = True) -> None:
        self.viewer, self._colours = viewer, True
        self.whole_files, self._offers_channels = False, True
        self.may_be_region: Callable[[Layer], bool] = lambda _: True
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
        self.channels.native.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.channels.native.setTextElideMode(Qt.TextElideMode.ElideLeft)
        self.region = layer_box(
            viewer,
            self._may_be_region,
            "Region",
            "Labels, shapes or a mask that mark where to analyse.",
            nothing="Whole image",
        )
        self.region_class = ComboBox(
            name="region_class",
            label="Its class",
            choices=self._region_class_choices,
            tooltip="Take one class of that layer as the region.",
        )
        self.widgets: list[Widget] = [self.image, self.axes, self.channels]
        self.widgets += [self.region, self.region_class] if region else []
        if viewer.layers.selection.active in self.image.choices:
            self.image.value = self._image_under(viewer.layers.selection.active)
        self.image.changed.connect(self.reset)
        self.axes.changed.connect(self._reset_channels)
        self.region.changed.connect(self._show_region)
        # magicgui does not announce a change to None.
        self.region.native.currentIndexChanged.connect(lambda _: self._offer_region_classes())

    def reset(self) -> None:
        """Go back to the defaults for the image."""
        self.region.reset_choices()
        self.axes.reset_choices()
        if self.axes.choices:
            self.axes.value = self.axes.choices[0]
        self._reset_channels()

    def refresh(self) -> None:
        """Follow the viewer's layers."""
        for box in self._boxes:
            box.reset_choices()
        chosen, listed = list(self.channels.value), self.channels.choices
        self.channels.reset_choices()
        # A file's layers arrive one by one.
        defaults = (_key(*channel) for channel in self._default_channels())
        chosen += [key for key in defaults if key not in listed]
        self.channels.value = [key for key in chosen if key in self.channels.choices]
        self.axes.visible = len(self.axes.choices) > 1
        self.offer_colours(self._colours)
        self._offer_region_classes()

    def offer_colours(self, offered: bool) -> None:
        """Whether an RGB layer's channels can be picked. Those that were left out stay in view."""
        self._colours, image, box = offered, self.image.value, self.channels
        needless = image is not None and image.rgb and not offered and len(box.value) >= 3
        box.native.setFixedHeight(44 if len(box.choices) < 3 else 62)
        box.visible = len(box.choices) > 1 and self._offers_channels and not needless

    def offer_channels(self, offered: bool) -> None:
        """Hide the list of channels while it has no effect."""
        self._offers_channels = offered
        self.offer_colours(self._colours)

    def picked(self) -> Picked:
        """The chosen channels of the image, and the region."""
        return self._picked(self._chosen())

    def picked_with_all_channels(self) -> tuple[Picked, list[int] | None]:
        """Every channel of the image's file and of the chosen layers, and the region.

        Also returns the indices of the chosen channels among them, or None if that is all.
        """
        chosen = self._chosen()
        layers = [*self.file_layers(), *(layer for layer, _ in chosen)]
        picked = self._picked([channel for channel in self._channels() if channel[0] in layers])
        indices = [index for index, channel in enumerate(picked.channels) if channel in chosen]
        return picked, indices if len(indices) < len(picked.channels) else None

    def choose(self, picked: Picked) -> None:
        """Set the image, axes and channels to those that were picked in another dock."""
        self.image.value = picked.layer
        self.axes.value = picked.axes
        keys = (_key(*channel) for channel in picked.channels)
        self.channels.value = [key for key in keys if key in self.channels.choices]

    def choose_channels(self, indices: Sequence[int] | None) -> None:
        """Choose these of the channels that `picked_with_all_channels` gives, or with None all."""
        channels = self.picked_with_all_channels()[0].channels
        if max(indices or [0]) >= len(channels):
            raise ValueError(f"Channel {max(indices or [0])} is wanted, which this image lacks.")
        self.channels.value = [_key(*channels[i]) for i in indices or range(len(channels))]

    def file_layers(self) -> list[Image]:
        """The image, and the layers of its file's other channels."""
        if (image := self.image.value) is None:
            return []
        layers, channel = self.viewer.layers, _place_in_file(image, image)
        if channel is None or image not in layers:
            return [image]
        # A file may be open twice. Each of its layers is then beside the others of that opening.
        start, nearest = layers.index(image) - channel, {channel: image}
        places = [(_place_in_file(layer, image), layer) for layer, _ in self._channels()]
        siblings = [(place, layer) for place, layer in places if place is not None]
        siblings.sort(key=lambda pair: abs(layers.index(pair[1]) - start - pair[0]))
        for place, layer in siblings:
            nearest.setdefault(place, layer)
        return list(nearest.values())

    def geometry(self) -> Scan | None:
        """The image's axes and scale, as a scan without pixels."""
        layer, axes = self.image.value, self.axes.value
        return (
            geometry_of(layer, axes)
            if layer is not None and len(axes or "") == layer.ndim
            else None
        )

    def in_use(self) -> tuple[Image | None, str | None, list[Layer]]:
        """The image, its axes, and the layers of the chosen channels and region."""
        used = [layer for layer, _ in self._chosen()]
        return self.image.value, self.axes.value, [*used, *filter(None, [self.region.value])]

    def labels_box(
        self, label: str, tooltip: str, nothing: str | None = None, results: bool = False
    ) -> ComboBox:
        """A choice among the user's labels, and among the docks' too if `results` count."""

        def suits(layer: Layer) -> bool:
            return (results or not is_result(layer)) and self._holds_labels(layer)

        self._boxes.append(layer_box(self.viewer, suits, label, tooltip, nothing))
        return self._boxes[-1]

    def _picked(self, channels: list[Channel]) -> Picked:
        layer, axes = self.image.value, self.axes.value
        if layer is None:
            raise ValueError("Open an image first, or one of File > Open Sample > Mixtures.")
        if all(_place_in_file(other, layer) is not None for other, _ in channels):
            channels.sort(key=lambda channel: _place_in_file(channel[0], layer) or 0)
        scan, code = _scan_of(layer, axes, channels)
        arguments, mask = [code], None
        if (region := self.region.value) is not None:
            class_id = self.region_class.value
            mask, code = aligned_layer(region, layer, axes)
            if class_id:
                mask, code = mask == class_id, f"({code} == {class_id})"
            arguments.append(f"mask={code}")
        return Picked(
            self.viewer, layer, axes, scan, mask, tuple(arguments), tuple(channels), region
        )

    def _region_class_choices(self, _: Widget) -> list[tuple[str, int]]:
        from ..layers.strokes import names_of  # That module imports this one.

        return [("Any", 0), *((name, k) for k, name in names_of(self.region.value).items())]

    def _offer_region_classes(self) -> None:
        self.region_class.reset_choices()
        set_visible(self.region_class, len(self.region_class.choices) > 2)

    def _holds_labels(self, layer: Layer) -> bool:
        """Whether it is a Labels layer, or labels from a file that was opened as a picture."""
        if isinstance(layer, Image):
            return layer != self.image.value and is_picture_of_labels(layer)
        return isinstance(layer, Labels)

    def _image_under(self, layer: Image) -> Image:
        """A mask that was opened last is selected, but the image that it lies on is meant."""
        under = (other for other in self.image.choices[::-1] if not is_picture_of_labels(other))
        if not is_picture_of_labels(layer):
            return layer
        return next((other for other in under if axis_mapping_or_none(layer, other)), layer)

    def _may_be_region(self, layer: Layer) -> bool:
        if isinstance(layer, Image):
            return layer != self.image.value and not is_result(layer)
        is_drawn = isinstance(layer, Labels | Shapes) and RULER not in layer.metadata
        return is_drawn and self.may_be_region(layer)

    def _show_region(self, region: Layer | None) -> None:
        """Lay a region on the image. One that is on another grid is left for the run to refuse."""
        if isinstance(region, Image) and is_picture_of_labels(region):
            region.visible = False  # A mask that was opened as a picture would hide the image.
        if isinstance(region, Image | Labels) and self.image.value is not None:
            with suppress(ValueError):
                _show_on(region, self.image.value, self.axes.value)

    def _chosen(self) -> list[Channel]:
        keys = self.channels.value
        chosen = [channel for channel in self._channels() if _key(*channel) in keys]
        return chosen or self._default_channels()

    def _default_channels(self) -> list[Channel]:
        layers = self.file_layers() if self.whole_files else [self.image.value]
        return [channel for channel in self._channels() if channel[0] in layers]

    def _reset_channels(self) -> None:
        refill(self.channels)
        self.refresh()
        self.channels.value = [_key(*channel) for channel in self._default_channels()]

    def _axes_choices(self, _: Widget) -> list[tuple[str, str]]:
        if self.image.value is None:
            return []
        return [(_describe(axes), axes) for axes in axes_choices(self.image.value)]

    def _channels(self) -> list[Channel]:
        image = self.image.value
        if image is None:
            return []
        others = [
            layer
            for layer in self.viewer.layers
            if isinstance(layer, Image) and layer != image and RESULT not in layer.metadata
        ]
        sides = sorted(grid_shape(image))
        layers = [image, *(layer for layer in others if sorted(grid_shape(layer)) == sides)]
        return [(layer, i) for layer in layers for i in range(len(self._names(layer)))]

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


def aligned_layer(layer: Layer, image: Image, axes: str, mask: bool = True) -> tuple[Array, str]:
    """A mask or labels on an image's pixels, and Python for that. The viewer shows them there."""
    values = from_region(layer, image, axes, mask=mask)
    if isinstance(layer, Image | Labels):
        _show_on(layer, image, axes)
    return values, f"nm.from_region({layer_code(layer)}, {layer_code(image)}, {axes!r})"


def _scan_of(image: Image, axes: str, channels: Sequence[Channel]) -> tuple[Scan, str]:
    """These channels as a scan with the image's geometry, and the Python for that."""
    layers = list(dict.fromkeys([image, *(layer for layer, _ in channels)]))
    every = [(layer, i) for layer in layers for i in range(len(channel_names(layer, axes or "")))]
    options: dict[str, Any] = {"axes": axes}
    if list(channels) != every:
        options["channels"] = [every.index(channel) for channel in channels]
    options |= _typed_scale(image, axes)
    for layer in layers[1:]:
        show_on(layer, image, axes)
    keywords = (f"{name}={value!r}" for name, value in options.items())
    code = f"nm.from_layers({', '.join([*map(layer_code, layers), *keywords])})"
    return from_layers(*layers, **options), code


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
    first, second = metadata_of(layer), metadata_of(image)
    same_file = first and second and (first.path, first.member) == (second.path, second.member)
    return first.channel if first and same_file else None


def _is_input(layer: Layer) -> bool:
    return isinstance(layer, Image) and layer.metadata.get(RESULT, ("image",))[-1] in INPUT_ROLES


def _key(layer: Image, index: int) -> str:
    return f"{layer.unique_id}/{index}"


def _describe(axes: str) -> str:
    words = [MEANINGS[axis] for axis in axes if axis in MEANINGS]
    return f"{', '.join(words).capitalize() or 'One plane'} ({axes})"

"""Layers of RF lines, the pictures that are made from them, and the RF sample."""

from typing import Any

import numpy as np
from napari.layers import Image, Layer
from napari.viewer import ViewerModel

from ....data.scan import SAMPLING_MHZ, Scan
from ....samples import rf as simulated
from ....ultrasound.rf.settings import BmodeSettings
from ...layers.metadata import metadata_of
from ...layers.outputs import NAMED, RESULT, Outputs, is_result, owner_of
from ...layers.placement import PIXEL, move, placement
from ...layers.scans import LayerData, from_layers, layer_data
from ...loading import wait_for
from ...scripts import layer_code

SETTINGS = "napari_mixtures.bmode"
"""The key in an RF layer's metadata for its `BmodeSettings`."""
MADE_WITH = "napari_mixtures.made_with"
"""The key in a picture's metadata for its RF's depth axis, and the keywords for `bmode`."""
CALIBRATED = "napari_mixtures.calibrated"
"""The key in an RF layer's metadata for the scale that `calibrate_lines` gave it."""


def may_be_rf(layer: Layer) -> bool:
    """Whether a layer is a grey image that no dock made."""
    return isinstance(layer, Image) and not layer.rgb and not is_result(layer)


def is_known_rf(layer: Layer) -> bool:
    """Whether a layer carries RF settings, or its file recorded a sampling rate."""
    return may_be_rf(layer) and (SETTINGS in layer.metadata or bool(recorded_rate(layer)))


def recorded_rate(layer: Layer) -> float | None:
    """The sampling rate in the header of a layer's file, in MHz."""
    metadata = metadata_of(layer)
    return None if metadata is None else metadata.scan.metadata.get(SAMPLING_MHZ)


def lines_of(layer: Image, depth_axis: int) -> tuple[Any, str]:
    """A layer as the RF for `bmode`, and Python for that. `depth_axis` is -1, -2 or 0."""
    rf, source = from_layers(layer), f"nm.from_layers({layer_code(layer)})"
    if depth_axis == -2:
        return rf.data.swapaxes(-1, -2), f"{source}.data.swapaxes(-1, -2)"
    return rf, source


def rf_behind(picture: Image | None, viewer: ViewerModel) -> Image | None:
    """The RF layer that a picture was made from, if it is still open."""
    if picture is None or MADE_WITH not in picture.metadata:
        return None
    owner = owner_of(picture)
    return next((layer for layer in viewer.layers if str(layer.unique_id) == owner), None)


def calibrate_lines(
    viewer: ViewerModel, rf: Image, depth_axis: int, settings: BmodeSettings
) -> None:
    """Give a linear array's lines their scale in mm, since napari uses no units beside pixels.

    A scale that the user set stays, and so does that of RF on which other layers may lie.
    """
    unscaled = (rf.scale == 1).all() and all(unit == PIXEL for unit in rf.units)
    replaceable = unscaled or np.array_equal(rf.metadata.get(CALIBRATED), rf.scale)
    alone = all(layer == rf or is_result(layer) for layer in viewer.layers)
    if settings.pitch_mm is None or not (replaceable and alone) or depth_axis == 0:
        return
    steps = (settings.pitch_mm, settings.sample_mm)[:: 1 if depth_axis == -1 else -1]
    rf.scale, rf.units = (*rf.scale[:-2], *steps), (*rf.units[:-2], "mm", "mm")
    rf.metadata[CALIBRATED] = rf.scale.copy()


def show_resampled(
    viewer: ViewerModel, source: Layer, group: str, name: str, resampled: LayerData
) -> Layer:
    """Add or update a result that is on another grid than its source, and hide the source."""
    if source not in viewer.layers:
        raise ValueError(f"'{source.name}' was removed, so its result was dropped.")
    data, style, kind = resampled
    tag = {RESULT: (str(source.unique_id), group, kind)}
    layer, fresh = Outputs(viewer, source, "", group).find(kind), Layer.create(data, style, kind)
    if layer is not None and layer.ndim == fresh.ndim and kind == "image":
        layer.data, layer.metadata = data, fresh.metadata | tag
        move(layer, placement(fresh))
        for key in ("contrast_limits_range", "contrast_limits"):
            setattr(layer, key, getattr(fresh, key))
    else:
        # Labels may have been painted on, so earlier ones stay.
        if layer is not None and kind == "image":
            viewer.layers.remove(layer)
        layer, fresh.name = fresh, f"{source.name} {name}"
        layer.metadata.update(tag)
        viewer.add_layer(layer)
    layer.metadata[NAMED] = layer.name
    source.visible, layer.visible = False, True
    viewer.reset_view(layers=[layer])
    return layer


def sample() -> list[LayerData]:
    """The simulated frame. Its lines are shown as far apart as they are at the beam's focus."""
    spacing = (2 * np.pi * simulated.FOCUS_MM / simulated.LINES, simulated.SETTINGS.sample_mm)
    scan = Scan(wait_for(simulated.ivus_rf).rf, "yx", spacing, "mm", name="IVUS RF")
    limit = float(np.quantile(np.abs(scan.data), 0.99))
    return layer_data(
        scan, contrast_limits=(-limit, limit), metadata={SETTINGS: simulated.SETTINGS}
    )

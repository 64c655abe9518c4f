"""The call that makes a picture's maps, from the picture or from the RF that it was made of."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from napari.layers import Image

from ....data.progress import Progress
from ....ultrasound.maps.compression import CompressedError
from ....ultrasound.maps.envelopes import envelope_maps
from ....ultrasound.maps.result import UltrasoundMaps
from ....ultrasound.maps.rf_spectra import spectral_maps
from ....ultrasound.rf.api import bmode
from ....ultrasound.rf.settings import APPLIES
from ...panels.picker import Picked
from ...scripts import Code, call_script
from .rf_layers import MADE_WITH, lines_of, rf_behind


@dataclass(frozen=True, eq=False)
class MapCall:
    """`make(progress)` takes time. `script` is the same for napari's console."""

    make: Callable[[Progress], UltrasoundMaps]
    script: str


def envelope_call(picked: Picked, options: dict[str, Any]) -> MapCall:
    """The call to `envelope_maps`, on the uncompressed envelope if the RF is open."""
    if (layer := rf_behind(picked.layer, picked.viewer)) is None:
        make = partial(_envelope, lambda: picked.scan, options)
        return MapCall(make, picked.python("envelope_maps", **options))
    depth_axis, settings = picked.layer.metadata[MADE_WITH]
    rf, source = lines_of(layer, depth_axis)
    linear = {
        name: value for name, value in settings.items() if name not in APPLIES["output"]["log"]
    }
    linear |= {"output": "linear", "interpolation": "nearest"}
    options = {name: value for name, value in options.items() if name != "dynamic_range_db"}
    options["linear"] = True
    code = ", ".join([source, *(f"{name}={value!r}" for name, value in linear.items())])
    script = call_script("envelope_maps", f"nm.bmode({code})", **options)
    return MapCall(partial(_envelope, partial(bmode, rf, **linear), options), script)


def spectral_call(picked: Picked, phantom: Image | None, options: dict[str, Any]) -> MapCall:
    """The call to `spectral_maps`, on the RF that the picked picture was made from."""
    if (layer := rf_behind(picked.layer, picked.viewer)) is None:
        raise ValueError("Spectra need RF. Start from RF lines, and keep their layer open.")
    depth_axis, settings = picked.layer.metadata[MADE_WITH]
    (rf, source), options = lines_of(layer, depth_axis), settings | options
    given, named = {}, {}
    if phantom is not None:
        given["phantom"], code = lines_of(phantom, depth_axis)
        named["phantom"] = Code(code)
    script = call_script("spectral_maps", source, **named, **options)
    return MapCall(
        lambda progress: spectral_maps(rf, progress=progress, **given, **options), script
    )


def _envelope(image: Callable, options: dict[str, Any], progress: Progress) -> UltrasoundMaps:
    try:
        return envelope_maps(image(), progress=progress, **options)
    except CompressedError as error:
        remedy = "Set Values to Log-compressed and enter the scanner's range, or to Envelope."
        raise ValueError(f"{error.finding} {remedy}") from None

"""The call that makes a picture's maps, from the picture or from the RF that it was made of."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from napari.layers import Image
from napari.viewer import ViewerModel

from ....data.progress import Progress
from ....ultrasound.maps.compression import CompressedError
from ....ultrasound.maps.envelopes import envelope_maps
from ....ultrasound.maps.result import UltrasoundMaps
from ....ultrasound.maps.rf_spectra import spectral_maps
from ....ultrasound.rf.api import bmode
from ....ultrasound.rf.settings import APPLIES
from ...layers.outputs import owner_of
from ...panels.picker import Picked
from ...scripts import Code, call_script
from ..rf.dock import MADE_WITH, lines_of


@dataclass(frozen=True, eq=False)
class Call:
    """`make(progress)` takes time. `script` is the same for napari's console."""

    make: Callable[[Progress], UltrasoundMaps]
    script: str


def rf_behind(picture: Image | None, viewer: ViewerModel) -> Image | None:
    """The layer that the RF to image dock made a picture of, if it is still open."""
    if picture is None or MADE_WITH not in picture.metadata:
        return None
    return next((one for one in viewer.layers if str(one.unique_id) == owner_of(picture)), None)


def envelope_call(picked: Picked, options: dict[str, Any]) -> Call:
    """Where there is RF, its envelope is used: that has been neither compressed nor averaged."""
    if (layer := rf_behind(picked.layer, picked.viewer)) is None:
        make = partial(_envelope, lambda: picked.scan, options)
        return Call(make, picked.python("envelope_maps", **options))
    samples, settings = picked.layer.metadata[MADE_WITH]
    rf, source = lines_of(layer, samples)
    linear = {name: one for name, one in settings.items() if name not in APPLIES["output"]["log"]}
    linear |= {"output": "linear", "interpolation": "nearest"}
    options = {name: one for name, one in options.items() if name != "dynamic_range_db"}
    options["linear"] = True
    code = ", ".join([source, *(f"{name}={value!r}" for name, value in linear.items())])
    script = call_script("envelope_maps", f"nm.bmode({code})", **options)
    return Call(partial(_envelope, partial(bmode, rf, **linear), options), script)


def spectral_call(picked: Picked, phantom: Image | None, options: dict[str, Any]) -> Call:
    if (layer := rf_behind(picked.layer, picked.viewer)) is None:
        raise ValueError("Spectra need RF. Make the picture in RF to image, and keep its RF open.")
    samples, settings = picked.layer.metadata[MADE_WITH]
    (rf, source), options = lines_of(layer, samples), settings | options
    given, named = {}, {}
    if phantom is not None:
        given["phantom"], code = lines_of(phantom, samples)
        named["phantom"] = Code(code)
    script = call_script("spectral_maps", source, **named, **options)
    return Call(lambda progress: spectral_maps(rf, progress=progress, **given, **options), script)


def _envelope(image: Callable, options: dict[str, Any], progress: Progress) -> UltrasoundMaps:
    try:
        return envelope_maps(image(), progress=progress, **options)
    except CompressedError as error:
        remedy = "Set Values to Log-compressed and enter the scanner's range, or to Envelope."
        raise ValueError(f"{error.finding} {remedy}") from None

"""A segmentation's maps as layers."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from operator import attrgetter, methodcaller
from typing import Any

from napari.utils.colormaps import Colormap

from ...data.scan import Array
from ...io.writing.maps import record_of
from ...segmentation.result import Segmentation
from .outputs import RECORD, Outputs
from .scans import label_colours, label_features

LABELS_OPACITY = 0.35
PER_CLASS = {"posterior": "probability", "fraction": "fraction"}
"""The maps that are a layer for each class: the word in its role, and that in its name."""


def gather_maps(result: Segmentation) -> dict[str, Array]:
    """Each map by its role. For an image in memory this computes them, so call it in the worker."""
    getters: dict[str, Callable[[Segmentation], Array]] = {
        f"posterior {one.id}": methodcaller("posterior", one.id) for one in result.model.classes
    }
    names = [
        "uncertainty",
        "detail",
        "labels",
        *["illumination"] * bool(result.source.illumination),
    ]
    getters |= {name: attrgetter(name) for name in names}
    maps = {role: result.pyramid(getter) for role, getter in getters.items()}
    if result.source.illumination and "c" not in result.scan.axes:
        maps["corrected"] = result.pyramid(attrgetter("corrected"))
    return maps


def gather_fractions(result: Segmentation) -> dict[str, Array]:
    """Each class's share of each pixel by its role, if that is more than its probability."""
    if not result.model.has_blends or result.survey.atlas is not None:
        return {}
    return {
        f"fraction {one.id}": result.pyramid(partial(_fraction, index))
        for index, one in enumerate(result.model.classes)
    }


def _fraction(index: int, result: Segmentation) -> Array:
    return result.fractions[index]


def show_maps(outputs: Outputs, result: Segmentation, maps: dict[str, Array]) -> None:
    """Only the labels start visible, and the image shows through them."""
    for role, style in _styles(outputs, result).items():
        if role in maps:
            outputs.show(role, maps[role], **style)
    record = record_of(result, None)
    for layer in outputs.shown:
        layer.metadata[RECORD] = record


def adding_maps(
    outputs: Callable[[], Outputs], result: Segmentation, maps: dict[str, Array]
) -> Iterator[None]:
    """Add, one at a time, the hidden layers that `show_maps` would otherwise add all at once.

    napari takes a tenth of a second or more over each.
    """
    for role, style in _styles(outputs(), result).items():
        if role in maps and role != "labels" and (own := outputs()).find(role) is None:
            own.show(role, maps[role], **style)
            yield


def _styles(outputs: Outputs, result: Segmentation) -> dict[str, dict[str, Any]]:
    """The keywords for `Outputs.show` of every role that there may be, from the lowest layer up."""
    classes = result.model.classes
    glow = {"visible": False, "contrast_limits": (0, 1), "blending": "additive"}
    like = {name: getattr(outputs.image, name) for name in ("contrast_limits", "colormap")}
    light = {"contrast_limits": (0.5, 1.5), "colormap": "twilight_shifted"}
    styles: dict[str, dict[str, Any]] = {
        "illumination": {"visible": False, **light},
        "corrected": {"visible": False, **like},
    }
    for (kind, title), one in product(PER_CLASS.items(), classes):
        colours = Colormap(["black", one.colour], name=f"mixtures {one.colour}")
        styles[f"{kind} {one.id}"] = {"name": f"{one.name} {title}", "colormap": colours, **glow}
    return styles | {
        "uncertainty": {"colormap": "inferno", **glow},
        "detail": {"colormap": "yellow", **glow},
        "labels": {
            "kind": "labels",
            "colormap": label_colours(classes),
            "features": label_features(classes),
            "opacity": LABELS_OPACITY,
        },
    }

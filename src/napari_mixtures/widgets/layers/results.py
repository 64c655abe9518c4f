"""A segmentation's maps as layers."""

from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial
from itertools import product
from operator import attrgetter, methodcaller
from typing import Any

from napari.utils.colormaps import Colormap

from ...data.scan import Array
from ...data.tissue_class import TissueClass
from ...io.writing.maps import record_of
from ...segmentation.painting.result import PaintedSegmentation
from ...segmentation.result import Segmentation
from .outputs import RECORD, Outputs
from .scans import label_colours, label_features

LABELS_OPACITY = 0.35
PER_CLASS = {"posterior": "probability", "fraction": "fraction"}
"""The maps that have a layer for each class: the word in its role, and that in its name."""


def optional_maps(result: Segmentation) -> list[str]:
    """Which of "uncertainty", "fractions" and "illumination" a result has."""
    painted = isinstance(result, PaintedSegmentation)
    present = {
        "uncertainty": True,
        "fractions": result.model.has_blends and result.survey.atlas is None and not painted,
        "illumination": bool(result.source.illumination),
    }
    return [name for name, is_present in present.items() if is_present]


def gather_maps(
    result: Segmentation, optional: Collection[str] = ("uncertainty", "illumination")
) -> dict[str, Any]:
    """The labels, probabilities, detail and these `optional_maps`, as pyramids by layer role.

    For an image in memory this computes them, so call it off the main thread.
    """
    wanted = set(optional) & set(optional_maps(result))
    getters: dict[str, Callable[[Segmentation], Array]] = {}
    for index, tissue in enumerate(result.classes):
        getters[f"posterior {tissue.id}"] = methodcaller("posterior", tissue.id)
        if "fractions" in wanted:
            getters[f"fraction {tissue.id}"] = partial(_fraction, index)
    names = ["detail", "labels", *(wanted - {"fractions"})]
    if "illumination" in wanted and "c" not in result.scan.axes:
        names.append("corrected")
    getters |= {name: attrgetter(name) for name in names}
    return {role: result.pyramid(getter) for role, getter in getters.items()}


def labels_style(classes: Sequence[TissueClass], untinted: Collection[int | None] = ()) -> dict:
    """The keywords for a Labels layer of classes. The `untinted` IDs are transparent."""
    colours = label_colours(classes)
    for class_id in {tissue.id for tissue in classes} & set(untinted):
        colours.color_dict[class_id] = colours.color_dict[class_id] * (1, 1, 1, 0)
    colours = type(colours)(color_dict=dict(colours.color_dict))
    return {"colormap": colours, "features": label_features(classes), "opacity": LABELS_OPACITY}


def show_maps(
    outputs: Outputs,
    result: Segmentation,
    maps: dict[str, Any],
    background: int | None = None,
    final: bool = True,
) -> None:
    """Add or update the layers. Only the labels start visible, and not their `background` class.

    Only `final` maps get the record for their files, since it needs the finished model.
    """
    for role, style in _styles(outputs, result, background).items():
        if role in maps:
            outputs.show(role, maps[role], **style)
    record = record_of(result, None) if final else None
    for layer in outputs.shown:
        layer.metadata[RECORD] = record


def adding_maps(
    outputs: Callable[[], Outputs], result: Segmentation, maps: dict[str, Any]
) -> Iterator[None]:
    """Add the hidden layers that `show_maps` would add, and yield after each.

    napari takes a tenth of a second or more over a layer, and answers the user in between.
    """
    for role, style in _styles(outputs(), result, None).items():
        if role in maps and role != "labels" and (present := outputs()).find(role) is None:
            present.show(role, maps[role], **style)
            yield


def _fraction(index: int, result: Segmentation) -> Array:
    return result.fractions[index]


def _styles(
    outputs: Outputs, result: Segmentation, background: int | None
) -> dict[str, dict[str, Any]]:
    """The keywords for `Outputs.show` of every role that there may be, from the lowest layer up."""
    additive = {"visible": False, "contrast_limits": (0, 1), "blending": "additive"}
    like_image = {name: getattr(outputs.image, name) for name in ("contrast_limits", "colormap")}
    light = {"contrast_limits": (0.5, 1.5), "colormap": "twilight_shifted"}
    styles: dict[str, dict[str, Any]] = {
        "illumination": {"visible": False, **light},
        "corrected": {"visible": False, **like_image},
    }
    for (kind, title), tissue in product(PER_CLASS.items(), result.classes):
        colours = Colormap(["black", tissue.colour], name=f"mixtures {tissue.colour}")
        name = f"{tissue.name} {title}"
        styles[f"{kind} {tissue.id}"] = {"name": name, "colormap": colours, **additive}
    return styles | {
        "uncertainty": {"colormap": "inferno", **additive},
        "detail": {"colormap": "yellow", **additive},
        "labels": {"kind": "labels", **labels_style(result.classes, [background])},
    }

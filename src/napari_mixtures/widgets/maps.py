"""A segmentation's maps as layers."""

from typing import Any

from napari.utils.colormaps import Colormap

from ..results import Segmentation
from ..scan import Array
from .layers import label_colours
from .outputs import Outputs

LABELS_OPACITY = 0.35


def gather_maps(result: Segmentation) -> dict[str, Array]:
    """Each map by its role. For an image in memory this computes them, so call it in the worker."""
    maps = {f"posterior {one.id}": result.posterior(one.id) for one in result.model.classes}
    return maps | {name: getattr(result, name) for name in ("uncertainty", "detail", "labels")}


def show_maps(outputs: Outputs, result: Segmentation, maps: dict[str, Array]) -> None:
    """Only the labels start visible, and the image shows through them."""
    classes = result.model.classes
    glow: dict[str, Any] = {"visible": False, "contrast_limits": (0, 1), "blending": "additive"}
    for one in classes:
        role = f"posterior {one.id}"
        if role in maps:
            colours = Colormap(["black", one.colour], name=f"mixtures {one.colour}")
            outputs.show(role, maps[role], name=f"{one.name} probability", colormap=colours, **glow)
    for role, colours in (("uncertainty", "inferno"), ("detail", "yellow")):
        if role in maps:
            outputs.show(role, maps[role], colormap=colours, **glow)
    if "labels" in maps:
        features = {"index": [one.id for one in classes], "class": [one.name for one in classes]}
        style = {
            "colormap": label_colours(classes),
            "features": features,
            "opacity": LABELS_OPACITY,
        }
        outputs.show("labels", maps["labels"], "labels", **style)

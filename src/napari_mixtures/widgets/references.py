"""Labels layers that hold reference materials, and the sample that comes with one."""

from collections.abc import Mapping
from dataclasses import replace

from napari.layers import Labels
from napari.utils.colormaps.standardize_color import rgb_to_hex

from ..model import TissueClass
from ..samples import polar
from ..spectral.signatures import Signatures
from .layers import label_colours, layer_data
from .samples import Layers

NAMES = "napari_mixtures.names"
"""The key in a layer's metadata for its labels' names, by ID."""


def as_painted(signatures: Signatures, layer: Labels) -> Signatures:
    """With the layer's colours, and the names that it holds."""
    ids, names = signatures.model.ids.tolist(), layer.metadata.get(NAMES, {})
    # With "show selected" on, the layer's own colormap hides every other label.
    colormap = layer.colormap.model_copy(update={"use_selection": False})
    colours = {one: str(rgb_to_hex(colormap.map(one))[0])[:7] for one in ids}
    return signatures.recoloured(colours).renamed({one: names[one] for one in ids if one in names})


def set_names(layer: Labels, names: Mapping[int, str]) -> None:
    layer.metadata[NAMES] = {**layer.metadata.get(NAMES, {}), **names}


def coast() -> Layers:
    """The bands as three layers that add up to a colour picture, under the reference strokes."""
    sample = polar.coast()
    limits = (0, int(sample.scan.data.max()))
    bands = layer_data(sample.scan, contrast_limits=limits, gamma=0.6)
    for (_, style, _), colour in zip(bands, polar.BANDS, strict=True):
        style["colormap"] = colour
    classes = [TissueClass(one, name, polar.COLOURS[one]) for one, name in polar.NAMES.items()]
    strokes = replace(sample.scan, data=sample.strokes, axes="yx", name="Coast references")
    return bands + layer_data(
        strokes, "labels", colormap=label_colours(classes), metadata={NAMES: dict(polar.NAMES)}
    )

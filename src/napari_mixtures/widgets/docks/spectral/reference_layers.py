"""Labels layers that hold reference materials, and the sample that comes with one."""

from dataclasses import replace

from napari.layers import Labels

from ....data.tissue_class import TissueClass
from ....samples import polar
from ....spectral.signatures import Signatures
from ...layers.scans import label_colours, layer_data
from ...layers.strokes import NAMES, classes_of, names_of
from ...loading import wait_for
from ...sample_menu import Layers


def as_painted(signatures: Signatures, layer: Labels) -> Signatures:
    """With the layer's colours, and the names that it holds."""
    ids, names = signatures.model.ids.tolist(), names_of(layer)
    colours = {painted.id: painted.colour for painted in classes_of(layer, ids)}
    return signatures.recoloured(colours).renamed({i: names[i] for i in ids if i in names})


def coast() -> Layers:
    """The bands as three layers that add up to a colour picture, under the reference strokes."""
    sample = wait_for(polar.coast)
    limits = (0, int(sample.scan.data.max()))
    bands = layer_data(sample.scan, contrast_limits=limits, gamma=0.6)
    for (_, style, _), colour in zip(bands, polar.BANDS, strict=True):
        style["colormap"] = colour
    classes = [TissueClass(i, name, polar.COLOURS[i]) for i, name in polar.NAMES.items()]
    strokes = replace(sample.scan, data=sample.strokes, axes="yx", name="Coast references")
    return bands + layer_data(
        strokes, "labels", colormap=label_colours(classes), metadata={NAMES: dict(polar.NAMES)}
    )

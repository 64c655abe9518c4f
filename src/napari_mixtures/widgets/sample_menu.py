"""The samples, as napari's File > Open Sample menu wants them."""

from dataclasses import replace

from ..data.tissue_class import TissueClass
from ..samples import ivus, shipped
from .layers import LayerData, label_colours, layer_data

Layers = list[LayerData]


def pullback() -> Layers:
    sample = ivus.pullback()
    truth = replace(sample.scan, data=sample.labels, name="IVUS true classes")
    colours = label_colours([TissueClass.numbered(k + 1) for k in range(len(sample.names))])
    return layer_data(truth, "labels", visible=False, colormap=colours) + layer_data(sample.scan)


def heart() -> Layers:
    return layer_data(shipped.heart())


def doppler() -> Layers:
    return layer_data(shipped.doppler())


def histology() -> Layers:
    return layer_data(shipped.histology())

"""The samples, as napari's File > Open Sample menu wants them."""

from dataclasses import replace

import numpy as np

from ..data.scan import Scan
from ..data.tissue_class import TissueClass
from ..samples import ivus, shipped
from ..samples.brain import brain as simulated_brain
from .layers.scans import LayerData, label_colours, layer_data
from .loading import wait_for

Layers = list[LayerData]


def pullback() -> Layers:
    sample = wait_for(ivus.pullback)
    truth = replace(sample.scan, data=sample.labels, name="IVUS true classes")
    colours = label_colours([TissueClass.numbered(k + 1) for k in range(len(sample.names))])
    return layer_data(truth, "labels", visible=False, colormap=colours) + layer_data(sample.scan)


def nuclei() -> Layers:
    from ..samples import experiment  # It brings in all of a project, which takes a second.

    count, radius = experiment.CONDITIONS["control"]
    image, _ = experiment.field(np.random.default_rng(0), count, radius / experiment.PIXEL, 1.0)
    return layer_data(Scan(image, "yx", (experiment.PIXEL,) * 2, "µm", name="Nuclei"))


def crowded() -> Layers:
    def simulate() -> Scan:
        from ..samples.crowded import crowded_cells  # scipy.stats is slow to import.

        return crowded_cells()[0]

    return layer_data(wait_for(simulate))


def brain() -> Layers:
    """A layer for each contrast, as two files would give."""
    scan = wait_for(simulated_brain).scan
    contrasts = zip(scan.data, scan.channel_names or (), strict=True)
    scans = [Scan(data, "zyx", scan.spacing, scan.unit, name=name) for data, name in contrasts]
    return [layer for contrast in reversed(scans) for layer in layer_data(contrast)]


def heart() -> Layers:
    return layer_data(shipped.heart())


def doppler() -> Layers:
    return layer_data(shipped.doppler())


def histology() -> Layers:
    return layer_data(shipped.histology())

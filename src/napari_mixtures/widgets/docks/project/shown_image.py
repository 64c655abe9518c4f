"""The one image of a project that is on show, as layers."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
from napari.layers import Image, Labels, Layer
from napari.utils.colormaps import CyclicLabelColormap
from napari.viewer import ViewerModel

from ....analysis.api import in_memory
from ....data.scan import Array, Scan
from ....data.tissue_class import TissueClass
from ....engine.tiles import GRID, Named
from ....io.label_chunks import labels_scan
from ....project.api import Project
from ....project.drawing import Drawing
from ....project.entry import Entry
from ...autosave import Autosave, SaveJob
from ...layers.outputs import Outputs
from ...layers.results import LABELS_OPACITY
from ...layers.scans import contrast_limits, label_colours, label_features, layer_data
from ...layers.strokes import NAMES, add_labels, paint_colours, set_names

IN_PROJECT = "napari_mixtures.project"
"""The key in an image layer's metadata for its project's folder and its name there."""
MASK = TissueClass(1, "Analysed", "#f5e6a8")
OPACITIES = {"strokes": 1.0, "accepted": LABELS_OPACITY, "mask": 0.2}
OUTLINES = ("#ffff00", "#ff66ff", "#00ffff", "#ffa030", "#ffffff", "#b0ff40", "#ff9090")
"""Many of napari's own colours are too dark to be seen as a thin line on the labels."""


def project_of(layer: Layer) -> tuple[Project, str] | None:
    """The project and the name of an image that the Project dock has opened."""
    if IN_PROJECT not in layer.metadata:
        return None
    path, name = layer.metadata[IN_PROJECT]
    return Project(path, create=False), name


@dataclass(frozen=True, eq=False)
class Opened:
    """All that is read of an image to show it, which is done off the main thread."""

    entry: Entry
    scan: Scan
    drawings: dict[str, Drawing]

    @classmethod
    def of(cls, project: Project, name: str) -> Self:
        entry = project.folder.entry(name)
        scan = entry.scan()
        scan = scan if scan.levels else in_memory(scan)
        kinds = ["mask", *["accepted"] * entry.metadata.accepted, "strokes"]
        drawings = {kind: Drawing.open(project.folder, entry, kind, scan) for kind in kinds}
        return cls(entry, scan, drawings)


class ShownImage:
    """`drawn` has the layers that are saved as they are painted on, by their kind."""

    def __init__(
        self,
        viewer: ViewerModel,
        opened: Opened,
        classes: Sequence[TissueClass],
        autosave: Autosave,
    ) -> None:
        self.viewer, self.entry, self.scan = viewer, opened.entry, opened.scan
        self.axes = "".join(axis for axis in GRID if axis in self.scan.axes)
        self.drawn: dict[str, Labels] = {}
        self.labels: Array | None = None
        """The model's labels, as they are on show, along the scan's axes."""
        self._drawings, self._classes, self._autosave = opened.drawings, classes, autosave
        mark = {IN_PROJECT: (str(self.entry.root), self.entry.name)}
        self.images: list[Image] = [
            viewer.add_image(data, **about)
            for data, about, _ in layer_data(self.scan, metadata=mark)
        ]
        if self.scan.data.dtype == np.uint8 and self.scan.size("c") == 1:
            # From 0 to 255, a dim image cannot be seen under its labels.
            self.images[0].contrast_limits = contrast_limits(self.scan)
        for kind, drawing in opened.drawings.items():
            small = isinstance(drawing.labels.array, np.ndarray)
            if self.entry.drawn(kind).ids or kind == "accepted" or (kind == "strokes" and small):
                self.layer(kind)

    @property
    def intact(self) -> bool:
        """Whether the user has left its layers in the viewer."""
        return all(one in self.viewer.layers for one in (*self.images, *self.drawn.values()))

    def layer(self, kind: str) -> Labels:
        """The layer of strokes, of the mask or of accepted labels. It is added if need be."""
        if kind not in self.drawn:
            labels, classes = (
                self._drawings[kind].labels,
                [MASK] if kind == "mask" else self._classes,
            )
            if labels.axes == self.axes:
                layer = add_labels(self.viewer, self.images[0], kind, labels.array, classes)
            else:
                layer = self._for_every_frame(kind, labels, classes)
            layer.opacity = OPACITIES[kind]
            layer.brush_size = int(np.clip(min(labels.array.shape[-2:]) // 80, 3, 10))
            layer.selected_label = classes[0].id if classes else 1
            self.drawn[kind] = layer
            self._autosave.watch([layer], kind, partial(_save_job, layer, self._drawings[kind]))
        return self.drawn[kind]

    def pick_up(self, kind: str) -> Labels:
        layer = self.viewer.layers.selection.active = self.layer(kind)
        layer.visible, layer.mode = True, "paint"
        return layer

    def plane(self) -> dict[str, int]:
        """The index on show along each of the image's axes that has a slider."""
        layer, dims = self.images[0], self.viewer.dims
        at = np.round(layer.world_to_data(dims.point)).astype(int)
        hidden = (axis - (dims.ndim - layer.ndim) for axis in dims.not_displayed)
        axes = {self.axes[i]: int(at[i]) for i in hidden if i >= 0}
        return {axis: min(max(i, 0), self.scan.size(axis) - 1) for axis, i in axes.items()}

    def name_classes(self, classes: Sequence[TissueClass]) -> bool:
        """Give the classes' present names and colours to the layers. False if they had them."""
        if classes == self._classes:
            return False
        self._classes = classes
        for kind, layer in self.drawn.items():
            if kind != "mask":
                set_names(layer, {one.id: one.name for one in classes})
                layer.colormap = paint_colours(classes)
        return True

    def show_labels(self, levels: list[Array], classes: Sequence[TissueClass]) -> None:
        """The model's labels, with any coarser copies."""
        style = {"colormap": label_colours(classes), "features": label_features(classes)}
        self._show("labels", levels, self.scan.label_axes, opacity=LABELS_OPACITY, **style)
        self.labels = levels[0]

    def show_objects(self, objects: Named | None) -> None:
        """Their outlines, in colours that tell neighbours apart."""
        if objects is not None:
            colours = CyclicLabelColormap(colors=["transparent", *OUTLINES])
            style = {"opacity": 1.0, "colormap": colours}
            self._show("objects", [objects.array], objects.axes, **style).contour = 2
        elif (old := self._outputs().find("objects")) is not None:
            self.viewer.layers.remove(old)

    def close(self) -> None:
        """Remove its layers, once all that is painted on them is saved."""
        self._autosave.release()
        with self.viewer.layers.batched_update():  # or napari rebuilds its scene for each
            self.viewer.layers.selection.clear()
            self._outputs().drop_others()
            for layer in (*self.drawn.values(), *self.images):
                if layer in self.viewer.layers:
                    self.viewer.layers.remove(layer)

    def _show(self, role: str, levels: list[Array], axes: str, **style: Any) -> Layer:
        layer = self._outputs().show(role, levels, "labels", axes=axes, **style)
        layers, strokes = self.viewer.layers, self.drawn.get("strokes")
        if strokes in layers and layers.index(strokes) < layers.index(layer):
            active = layers.selection.active
            layers.move(layers.index(layer), layers.index(strokes))
            layers.selection.active = active
        return layer

    def _outputs(self) -> Outputs:
        return Outputs(self.viewer, self.images[0], self.axes, "project")

    def _for_every_frame(self, kind: str, labels: Named, classes: Sequence[TissueClass]) -> Labels:
        ((_, about, _),) = layer_data(labels_scan(labels, self.scan), "labels")
        about["metadata"][NAMES] = {one.id: one.name for one in classes}
        about |= {"name": f"{self.entry.name} {kind}", "colormap": paint_colours(classes)}
        return self.viewer.add_labels(labels.array, **about)


def _save_job(layer: Labels, drawing: Drawing) -> SaveJob:
    drawing.labels = replace(drawing.labels, array=layer.data)
    return drawing.save

"""The one image of a project that is on show, as layers."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np
from napari.layers import Image, Labels, Layer
from napari.utils.colormaps import CyclicLabelColormap
from napari.viewer import ViewerModel

from ....analysis.api import in_memory
from ....analysis.step_cache import StepCache
from ....data.scan import Array, Scan
from ....data.tissue_class import TissueClass
from ....engine.tiles import GRID, NamedArray
from ....io.label_chunks import labels_scan
from ....project.adding import file_state, labels_beside
from ....project.api import Project
from ....project.drawing import Drawing
from ....project.entry import Entry
from ....project.metadata import ImageMetadata
from ...autosave import Autosave, SaveJob
from ...layers.corrections import Corrections
from ...layers.metadata import IN_PROJECT
from ...layers.outputs import Outputs
from ...layers.results import LABELS_OPACITY, labels_style
from ...layers.scans import LayerData, contrast_limits, layer_data
from ...layers.strokes import NAMES, add_labels, paint_colours, pick_up_brush, set_names
from ...panels.object_points import STYLES, add_points, placed_points, points_layers
from ...panels.picker import Picked

OWN_CLASSES: dict[str, Sequence[TissueClass]] = {
    "mask": [TissueClass(1, "Analysed", "#f5e6a8")],
    "regions": [],
}
"""For the drawings that do not hold the project's classes, what their labels stand for."""
OPACITIES = {"strokes": 1.0, "accepted": LABELS_OPACITY, "mask": 0.2, "regions": 0.3}
OUTLINES = ("#ffff00", "#ff66ff", "#00ffff", "#ffa030", "#ffffff", "#b0ff40", "#ff9090")
"""Many of napari's own colours are too dark to be seen as a thin line on the labels."""
IMAGE_DISPLAY = ("contrast_limits", "colormap", "gamma", "blending", "opacity", "visible")
LABELS_DISPLAY = ("contour", "opacity", "visible")
Display = dict[tuple[str, str], Any]
"""How the user has set the layers to be shown, by a layer's role and the attribute's name."""


def project_of(layer: Layer) -> tuple[Project, str] | None:
    """The project and the name of an image that the Project dock has opened."""
    if IN_PROJECT not in layer.metadata:
        return None
    path, name = layer.metadata[IN_PROJECT]
    return Project(path, create=False), name


@dataclass(frozen=True, eq=False)
class OpenedImage:
    """All that must be read to show an image. `read` is called off the main thread.

    Attributes
    ----------
    entry : Entry
    metadata : ImageMetadata
    scan : Scan
    layers : list of tuple
        The image as napari's layer tuples.
    drawings : dict of str to Drawing
        The mask, the regions, any accepted labels and the strokes.
    drawn_kinds : list of str
        Those of the `drawings` that get a layer as soon as the image is on show.
    changed : bool
        Whether the file's content is not the one that was annotated.
    label_files : list of Path
        The files beside it that are named as its labels, if it has no full or accepted labels.
    """

    entry: Entry
    metadata: ImageMetadata
    scan: Scan
    layers: list[LayerData]
    drawings: dict[str, Drawing]
    drawn_kinds: list[str]
    changed: bool
    label_files: list[Path]

    @classmethod
    def read(cls, project: Project, name: str) -> Self:
        entry = project.folder.entry(name)
        if changed := file_state(entry) == "changed":
            scan = entry.metadata.scale.applied_to(entry.read(entry.locate().path))
        else:
            scan = entry.scan()
        scan, metadata = scan if scan.levels else in_memory(scan), entry.metadata
        layers = layer_data(scan, metadata={IN_PROJECT: (str(entry.root), entry.name)})
        if scan.data.dtype == np.uint8 and scan.size("c") == 1:
            # From 0 to 255, a dim image cannot be seen under its labels.
            layers[0][1]["contrast_limits"] = contrast_limits(scan)
        kinds = ["mask", "regions", *["accepted"] * metadata.accepted, "strokes"]
        drawings = {kind: Drawing.open(project.folder, entry, kind, scan) for kind in kinds}
        # A large layer of strokes costs memory, and so waits until the user paints.
        is_small = isinstance(drawings["strokes"].labels.array, np.ndarray)
        always = ["accepted", "strokes"] if is_small else ["accepted"]
        drawn = [kind for kind in kinds if kind in always or entry.drawn(kind).ids]
        files = [] if entry.drawn("reference").ids or metadata.accepted else labels_beside(entry)
        return cls(entry, metadata, scan, layers, drawings, drawn, changed, files)


class ShownImage:
    """The layers of an opened image. What is drawn on them is saved, unless the image has changed.

    Attributes
    ----------
    opened : OpenedImage
    images : list of Image
        One layer, or one for each channel.
    picked : Picked
        The first of those, as the shared panels take it.
    drawn : dict of str to Labels
        The layers that can be painted on, by their kind.
    labels : array or None
        The model's labels as they are on show, along the scan's axes.
    held : StepCache
    """

    def __init__(
        self,
        viewer: ViewerModel,
        opened: OpenedImage,
        classes: Sequence[TissueClass],
        autosave: Autosave,
        display: Display,
    ) -> None:
        self.viewer, self.opened, self.entry, self.scan = viewer, opened, opened.entry, opened.scan
        self.drawn: dict[str, Labels] = {}
        self.labels: Array | None = None
        self.held = StepCache()
        self._classes, self._autosave, self._display = classes, autosave, display
        self._points: dict[str, Layer] = {}
        self._merges = dict.fromkeys(opened.drawings, 0)
        self._styled: dict[str, tuple[Layer, dict[str, Any]]] = {}
        """By role, each layer and how it was displayed at first."""
        self.images: list[Image] = [
            viewer.add_image(data, **keywords) for data, keywords, _ in opened.layers
        ]
        for number, layer in enumerate(self.images):
            self._apply_display(f"channel {number} of {len(self.images)} {layer.dtype}", layer)
        axes = "".join(axis for axis in GRID if axis in self.scan.axes)
        self.picked = Picked(viewer, self.images[0], axes, self.scan, None, ())
        for keyword in STYLES:
            if points := getattr(opened.metadata, keyword):
                add_points(self.picked, keyword, points)
        self.watch_points()
        for name, values in opened.metadata.corrections.items():
            Corrections.of(self.images[0]).set(name, values)
        self._saved_corrections = opened.metadata.corrections
        if not opened.changed:
            autosave.watch(self.images[:1], "corrections", self._corrections_job)

    @property
    def intact(self) -> bool:
        """Whether the user has left its layers in the viewer."""
        layers = (*self.images, *self.drawn.values(), *self._points.values())
        return all(layer in self.viewer.layers for layer in layers)

    def layer(self, kind: str) -> Labels:
        """The layer of strokes, mask, regions or accepted labels. It is added if need be."""
        if kind not in self.drawn:
            drawing = self.opened.drawings[kind]
            labels, classes = drawing.labels, OWN_CLASSES.get(kind, self._classes)
            if labels.axes == self.picked.axes:
                layer = add_labels(self.viewer, self.images[0], kind, labels.array, classes)
            else:
                layer = self._for_every_frame(kind, labels, classes)
            pick_up_brush(layer, classes)
            layer.opacity, layer.mode = OPACITIES[kind], "pan_zoom"
            self.drawn[kind] = layer
            self._apply_display(kind, layer)
            if self.opened.changed:
                layer.editable = False
            else:
                self._autosave.watch([layer], kind, partial(_save_job, layer, drawing))
        return self.drawn[kind]

    def pick_up(self, kind: str) -> Labels:
        """Make a drag on the image paint on the layer of this kind."""
        layer = self.viewer.layers.selection.active = self.layer(kind)
        layer.visible, layer.mode = True, "paint"
        return layer

    def watch_points(self) -> None:
        """Save from now on any new layer of points that split or merge this image's objects."""
        for keyword, layer in points_layers(self.viewer, self.images[0]).items():
            if keyword not in self._points:
                self._points[keyword] = layer
                if not self.opened.changed:
                    self._autosave.watch([layer], keyword, partial(self._points_job, keyword))

    def redraw_merged(self) -> None:
        """Redraw each layer into which a save has put another program's strokes."""
        for kind, layer in self.drawn.items():
            if self._merges[kind] != (merges := self.opened.drawings[kind].merges):
                self._merges[kind] = merges
                layer.refresh()

    def name_classes(self, classes: Sequence[TissueClass]) -> bool:
        """Give the classes' present names and colours to the layers. False if they had them."""
        if classes == self._classes:
            return False
        self._classes = classes
        for kind, layer in self.drawn.items():
            if kind not in OWN_CLASSES:
                set_names(layer, {tissue.id: tissue.name for tissue in classes})
                layer.colormap = paint_colours(classes)
        return True

    def show_labels(
        self, levels: list[Array], classes: Sequence[TissueClass], untinted: Collection[int]
    ) -> None:
        """Show the model's labels, with any coarser copies."""
        self._show("labels", levels, self.scan.label_axes, **labels_style(classes, untinted))
        self.labels = levels[0]

    def tint(self, classes: Sequence[TissueClass], untinted: Collection[int]) -> None:
        """Make the `untinted` classes of the model's labels transparent, and no others."""
        if (layer := self._outputs().find("labels")) is not None:
            layer.colormap = labels_style(classes, untinted)["colormap"]

    def show_objects(self, objects: NamedArray | None) -> Labels | None:
        """Show the outlines of numbered objects, or with None remove them."""
        if objects is not None:
            colours = CyclicLabelColormap(colors=["transparent", *OUTLINES])
            return self._show("objects", [objects.array], objects.axes, opacity=1, colormap=colours)
        if (old := self._outputs().find("objects")) is not None:
            self._note_display()
            self.viewer.layers.remove(old)
        return None

    def close(self) -> None:
        """Remove its layers, once all that is painted on them is saved."""
        self._autosave.release()
        self._note_display()
        with self.viewer.layers.batched_update():  # Otherwise napari rebuilds its scene for each.
            self.viewer.layers.selection.clear()
            self._outputs().drop_others()
            for layer in (*self._points.values(), *self.drawn.values(), *self.images):
                if layer in self.viewer.layers:
                    self.viewer.layers.remove(layer)

    def _show(self, role: str, levels: list[Array], axes: str, **style: Any) -> Layer:
        is_new = self._outputs().find(role) is None
        layer = self._outputs().show(role, levels, "labels", axes=axes, **style)
        if is_new:
            layer.contour = 2 if role == "objects" else 0
            self._apply_display(role, layer)
        layers, strokes = self.viewer.layers, self.drawn.get("strokes")
        if strokes in layers and layers.index(strokes) < layers.index(layer):
            active = layers.selection.active
            layers.move(layers.index(layer), layers.index(strokes))
            layers.selection.active = active
        return layer

    def _apply_display(self, role: str, layer: Layer) -> None:
        """Show a new layer as the user had the layer with its role on the images before."""
        names = IMAGE_DISPLAY if isinstance(layer, Image) else LABELS_DISPLAY
        for name in names:
            if (role, name) in self._display:
                setattr(layer, name, self._display[role, name])
        self._styled[role] = layer, {name: getattr(layer, name) for name in names}

    def _note_display(self) -> None:
        """Keep what the user has changed. Contrast that was left alone suits each image anew."""
        for role, (layer, first) in self._styled.items():
            for name, value in first.items():
                if (present := getattr(layer, name)) != value:
                    self._display[role, name] = first[name] = present

    def _outputs(self) -> Outputs:
        return Outputs(self.viewer, self.images[0], self.picked.axes, "project")

    def _points_job(self, keyword: str) -> SaveJob:
        entry, placed = self.entry, placed_points(self.picked).get(keyword, ())
        points = tuple(tuple(map(float, point)) for point in placed)
        if not self.intact:
            return lambda: False

        def save() -> bool:
            if changed := getattr(entry.metadata, keyword) != points:
                entry.update(lambda _: {keyword: points})
            return changed

        return save

    def _corrections_job(self) -> SaveJob:
        corrections = Corrections.of(self.images[0])
        present = {name: corrections[name] for name in self._saved_corrections}

        def save() -> bool:
            changed = {k: v for k, v in present.items() if v != self._saved_corrections[k]}
            if changed:
                self.entry.update(lambda _: changed)
                self._saved_corrections = present
            return bool(changed)

        return save

    def _for_every_frame(
        self, kind: str, labels: NamedArray, classes: Sequence[TissueClass]
    ) -> Labels:
        ((_, keywords, _),) = layer_data(labels_scan(labels, self.scan), "labels")
        keywords["metadata"][NAMES] = {tissue.id: tissue.name for tissue in classes}
        keywords |= {"name": f"{self.entry.name} {kind}", "colormap": paint_colours(classes)}
        return self.viewer.add_labels(labels.array, **keywords)


def _save_job(layer: Labels, drawing: Drawing) -> SaveJob:
    drawing.labels = replace(drawing.labels, array=layer.data)
    return drawing.save

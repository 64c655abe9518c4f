"""The Labels layer on which the strokes in a pullback's contours are shown and painted."""

from collections.abc import Mapping

import numpy as np
from napari.layers import Labels

from ....data.scan import arrange
from ....engine.tiles import GRID, NamedArray
from ....io.label_chunks import labelled_regions
from ....model.json_file import plain
from ....ultrasound.vessel.frames import frame_axis
from ....ultrasound.vessel.parts import ECHO_CLASSES
from ....ultrasound.vessel.plaque_strokes import decode, read_runs
from ...layers.outputs import owner_of
from ...layers.placement import grid_shape
from ...layers.state import revision
from ...layers.strokes import add_strokes, blank_labels
from .study import Study

SHOWN_STROKES = "napari_mixtures.plaque_strokes"
"""The key in the layer's metadata for the strokes that it last matched, and its revision then."""
Strokes = Mapping[int, np.ndarray]


class StrokeLayer:
    """Keeps the layer of a study's image equal to `Contours.strokes`. Removing it loses nothing."""

    def __init__(self, study: Study) -> None:
        self._picked, self._frames = study.picked, study.vessel.tracer.frames
        self._strokes = study.vessel.drawn.strokes
        image_id = str(self._picked.layer.unique_id)
        owned = (layer for layer in self._picked.viewer.layers if owner_of(layer) == image_id)
        self._layer = next((layer for layer in owned if SHOWN_STROKES in layer.metadata), None)

    def ensure(self) -> Labels:
        """The layer. If there is none, one is added with the study's strokes."""
        if self._layer is None:
            viewer, active = self._picked.viewer, self._picked.viewer.layers.selection.active
            self._layer = add_strokes(viewer, self._picked.layer, "plaque strokes", ECHO_CLASSES)
            viewer.layers.selection.active = active
            self._write(self._layer, self._strokes)
        return self._layer

    def show(self, strokes: Strokes) -> None:
        """Make the layer hold these strokes, unless it has changes that are yet to be taken."""
        if self._layer is None and not strokes:
            return
        layer = self.ensure()
        shown, seen = layer.metadata[SHOWN_STROKES]
        if seen == revision(layer) and plain(shown) != plain(strokes):
            self._write(layer, strokes)

    def take_changes(self) -> Strokes | None:
        """The layer's strokes if they were changed since the last call, or else None.

        A label that is no class of plaque is taken off the layer, and raises `ValueError`.
        """
        if (layer := self._layer) is None:
            return None
        shown, seen = layer.metadata[SHOWN_STROKES]
        if seen == revision(layer):
            return None
        labels = NamedArray(layer.data, self._picked.axes)
        along = GRID.index(frame_axis(self._frames.scan))
        spans = (region[along] for region in labelled_regions(labels))
        painted = sorted({frame for span in spans for frame in range(span.start, span.stop)})
        try:
            strokes = read_runs(self._frames, labels, painted)
        except ValueError:
            self._write(layer, shown)
            raise
        layer.metadata[SHOWN_STROKES] = strokes, revision(layer)
        return None if plain(strokes) == plain(shown) else strokes

    def _write(self, layer: Labels, strokes: Strokes) -> None:
        axes, data = self._picked.axes, blank_labels(grid_shape(layer))
        for frame, runs in strokes.items():
            place = {frame_axis(self._frames.scan): frame, "y": slice(None), "x": slice(None)}
            plane = decode(runs, self._frames.shape[1:])
            order = "".join(axis for axis in axes if axis in "yx")
            data[tuple(place.get(axis, 0) for axis in axes)] = arrange(plane, "yx", order)
        layer.data = data
        layer.metadata[SHOWN_STROKES] = strokes, revision(layer)

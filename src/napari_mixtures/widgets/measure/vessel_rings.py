"""A vessel's borders in the 3-D view, where napari would draw their labels as a solid."""

import numpy as np
from napari.layers import Labels, Vectors
from napari.viewer import ViewerModel

from ...ultrasound.vessel.result import LUMEN, PARTS, WALL, Vessel
from ..outputs import PAINTED_ON, owner_of
from ..placement import Pose, move, placement

RINGS = "napari_mixtures.rings"
"""The key in the labels' metadata for the rings' segments and colours."""
MOST_RINGS = 60
"""With more frames' borders, one could not see between them."""


def show_rings(viewer: ViewerModel, labels: Labels, vessel: Vessel, axes: str) -> None:
    """Let rings stand in for these labels whenever the view is 3-D. `axes` are the layer's."""
    followed = RINGS in labels.metadata
    along = "t" if dict(zip(axes, labels.data.shape, strict=True)).get("t", 1) > 1 else "z"
    labels.metadata[RINGS] = _segments(vessel, axes, along)
    if followed:
        labels.events.metadata()
    else:
        _Switch(viewer, labels)()


class _Switch:
    """The viewer keeps it for as long as the labels, since they may outlive the dock."""

    def __init__(self, viewer: ViewerModel, labels: Labels) -> None:
        self.viewer, self.labels = viewer, labels
        self.rings: Vectors | None = None
        self.standing_in = False
        self.events = [viewer.dims.events.ndisplay, labels.events.metadata]
        for event in self.events:
            event.connect(self, position="last")
        viewer.layers.events.removed.connect(self._let_go)

    def __call__(self, _: object = None) -> None:
        solid = self.viewer.dims.ndisplay == 3
        if solid and (self.labels.visible or self.standing_in):
            self._draw()
            self.labels.visible, self.standing_in = False, True
        elif not solid and self.standing_in and self.rings is not None:
            self.labels.visible, self.rings.visible, self.standing_in = True, False, False

    def _draw(self) -> None:
        segments, colours = self.labels.metadata[RINGS]
        layers, pose = self.viewer.layers, Pose.of(self.labels)
        # A line is as wide along every dimension, so the rings get a grid with equal steps.
        stretch = pose.steps / pose.steps[-1]
        place = Pose(pose.matrix / np.r_[stretch, 1], pose.units).keywords()
        if self.rings is None or self.rings not in layers:
            active = layers.selection.active
            self.rings = self.viewer.add_vectors(
                segments * stretch,
                name=f"{self.labels.name} borders",
                vector_style="line",
                edge_width=max(self.labels.data.shape[-2:]) / 200,
                blending="translucent_no_depth",
                opacity=1,
                metadata={PAINTED_ON: owner_of(self.labels)},
                **placement(self.labels) | place,
            )
            layers.selection.active = active
        move(self.rings, place)
        self.rings.data = segments * stretch
        self.rings.edge_color, self.rings.visible = colours, True

    def _let_go(self) -> None:
        if self.labels not in self.viewer.layers:
            for event in self.events:
                event.disconnect(self)
            self.viewer.layers.events.removed.disconnect(self._let_go)


def _segments(vessel: Vessel, axes: str, along: str) -> tuple[np.ndarray, list[str]]:
    """(segments, 2, dimensions): the start and the run of each piece of border, and its colour."""
    pieces, colours = [], list[str]()
    for name, part in (("vessel", WALL), ("lumen", LUMEN)):
        contours = vessel.contours[name]
        contours = contours.reshape(-1, *contours.shape[-2:])
        frames = np.unique(np.linspace(0, len(contours) - 1, MOST_RINGS).round().astype(int))
        y, x = np.moveaxis(contours[frames], -1, 0)
        places = {along: frames[:, None], "y": y, "x": x}
        starts = np.stack([np.broadcast_to(places.get(axis, 0), y.shape) for axis in axes], -1)
        both = np.stack([starts, np.roll(starts, -1, axis=1) - starts], 2).reshape(-1, 2, len(axes))
        pieces.append(both[np.isfinite(both).all(axis=(1, 2))])
        colours += [next(one.colour for one in PARTS if one.id == part)] * len(pieces[-1])
    return np.concatenate(pieces), colours

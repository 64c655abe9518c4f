"""Keeping strokes, contours and corrections in the recovery store while they are drawn."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any

import numpy as np
from napari.layers import Image, Labels, Layer, Shapes
from napari.viewer import ViewerModel
from qtpy.QtWidgets import QApplication

from ...data.scan import Array
from ...io.label_chunks import lazy_if_zarr
from ...model.json_file import plain
from ...project.recovery import RecoveryStore, StoredDrawing, image_key
from ..autosave import Autosave, SaveJob
from .alignment import axis_mapping, levels_of
from .calibrating import rescale
from .corrections import Corrections
from .geometry import geometry_of, spatial_dims
from .metadata import IN_PROJECT, TypedScale, metadata_of, no_pixels
from .placement import Pose, grid_shape
from .state import revision, was_painted
from .strokes import names_of


@dataclass(eq=False)
class _OpenDrawing:
    """A drawing in a viewer. `saved` describes what was last stored of it."""

    layer: Layer
    role: str
    stored: StoredDrawing | None
    saved: object = None
    store: RecoveryStore = field(default_factory=RecoveryStore)
    read: Callable[[], tuple[str, dict[str, Any] | None]] = lambda: ("", None)


class Recorder(Autosave):
    """Saves the drawings of all viewers, whether or not a dock is open. See `recorder`."""

    def __init__(self, application: QApplication) -> None:
        super().__init__(application)
        self._open: list[_OpenDrawing] = []
        application.aboutToQuit.connect(self.finish)

    def is_open(self, stored: StoredDrawing) -> bool:
        """Whether a stored drawing is in a viewer now, and so need not be offered."""
        return any(drawing.stored == stored for drawing in self._open)

    def keep_labels(
        self,
        viewer: ViewerModel,
        layer: Labels,
        image: Image,
        axes: str,
        role: str,
        stored: StoredDrawing | None = None,
    ) -> None:
        """Save a layer whenever it is painted on, with its class names and its image's scale.

        Parameters
        ----------
        viewer : ViewerModel
        layer : Labels
            It is ignored if it is kept already. One that is off the image raises `ValueError`.
        image : Image
        axes : str
            The image's dimensions.
        role : str
            A plural noun in lower case, such as "strokes".
        stored : StoredDrawing, optional
            The drawing that the layer was restored from, which it then replaces.
        """
        if any(drawing.layer == layer for drawing in self._open):
            return
        mapping, shape = axis_mapping(layer, image, axes), grid_shape(image)
        drawing = _OpenDrawing(layer, role, stored)
        unpainted = None if stored or was_painted(layer) else revision(layer)

        def prepare() -> SaveJob:
            if revision(layer) == unpainted:
                return lambda: False
            labels = layer.data
            if labels.shape != shape or not mapping.plain:
                labels = np.broadcast_to(mapping(lazy_if_zarr(labels)), shape)
            details = {"names": names_of(layer), "scale": _scale_of(image, axes)}
            return self._job(drawing, image, details, labels)

        self._keep(viewer, drawing, [layer, image], prepare)

    def keep_shapes(
        self,
        viewer: ViewerModel,
        layer: Shapes,
        image: Image,
        axes: str,
        role: str,
        stored: StoredDrawing | None = None,
    ) -> None:
        """As `keep_labels`, for shapes. Their vertices are stored as indices of the image."""
        if layer.ndim != image.ndim or any(drawing.layer == layer for drawing in self._open):
            return
        drawing = _OpenDrawing(layer, role, stored)

        def prepare() -> SaveJob:
            if not len(layer.data):
                return partial(_delete, drawing)
            target = Pose.of(image)
            matrix = np.linalg.solve(target.matrix, Pose.of(layer).converted(target.units).matrix)
            shapes = [(shape @ matrix[:-1, :-1].T + matrix[:-1, -1]) for shape in layer.data]
            details = {"shapes": plain(shapes), "shape_types": list(layer.shape_type)}
            return self._job(drawing, image, details | {"scale": _scale_of(image, axes)})

        self._keep(viewer, drawing, [layer, image], prepare)

    def keep_details(
        self,
        viewer: ViewerModel,
        image: Image,
        role: str,
        read: Callable[[], tuple[str, dict[str, Any] | None]],
        stored: StoredDrawing | None = None,
    ) -> None:
        """Save JSON values that belong to an image, such as contours, with the image's scale.

        `read` gives the image's axes and the values, or None for them if nothing is drawn. Emit
        ``image.events.metadata()`` when they change. The rest is as in `keep_labels`, except
        that a further call with a `stored` drawing goes on in that one.
        """
        for drawing in self._open:
            if drawing.layer == image and drawing.role == role:
                self.finish()
                drawing.stored, drawing.read = stored or drawing.stored, read
                return
        drawing = _OpenDrawing(image, role, stored, read=read)

        def prepare() -> SaveJob:
            axes, details = drawing.read()
            if details is None:
                return partial(_delete, drawing)
            return self._job(drawing, image, details | {"scale": _scale_of(image, axes)})

        self._keep(viewer, drawing, [image], prepare)

    def keep_corrections(
        self, viewer: ViewerModel, image: Image, axes: str, stored: StoredDrawing | None = None
    ) -> None:
        """Save an image's `Corrections` whenever they change, unless its project does that."""
        if IN_PROJECT in image.metadata:
            return
        corrections = Corrections.of(image)

        def read() -> tuple[str, dict[str, Any] | None]:
            return axes, {"corrections": corrections.keywords} if corrections.keywords else None

        self.keep_details(viewer, image, "corrections", read, stored)

    def _keep(
        self,
        viewer: ViewerModel,
        drawing: _OpenDrawing,
        layers: list[Layer],
        prepare: Callable[[], SaveJob],
    ) -> None:
        self._open.append(drawing)
        self.watch(layers, drawing.role, prepare, dirty=True)
        viewer.layers.events.removed.connect(self._on_removed)

    def _job(
        self,
        drawing: _OpenDrawing,
        image: Image,
        details: dict[str, Any],
        labels: Array | None = None,
    ) -> SaveJob:
        state, key = (revision(drawing.layer), details), key_job(image)

        def save() -> bool:
            if state == drawing.saved:
                return False
            drawing.stored = drawing.stored or drawing.store.new_drawing(key(), drawing.role)
            drawing.stored.save(details, labels)
            drawing.saved = state
            return True

        return save

    def _on_removed(self, event: Any) -> None:
        if any(drawing.layer == event.value for drawing in self._open):
            with suppress(OSError):  # `trouble` says so, and the save is tried again.
                self.release(event.value)
                self._open = [drawing for drawing in self._open if drawing.layer != event.value]


@cache
def recorder() -> Recorder:
    """The application's one `Recorder`."""
    return Recorder(QApplication.instance())


def key_job(image: Image) -> Callable[[], str]:
    """A function that gives an image layer's `image_key`, and may be called in the background."""
    metadata = metadata_of(image)
    if metadata is None or metadata.path is None or not metadata.path.exists():
        return partial(image_key, levels_of(image)[0])
    member = "" if metadata.member == "image" else metadata.member
    return partial(image_key, no_pixels(grid_shape(image)), metadata.path, member)


def restore_scale(viewer: ViewerModel, image: Image, details: dict[str, Any]) -> None:
    """Give an image the scale that was stored with a drawing, unless one has been typed since."""
    stored, metadata = details["scale"], metadata_of(image)
    axes, present = stored["axes"], _scale_of(image, stored["axes"])
    if metadata is not None and metadata.typed is not None:
        return
    steps = {}
    if stored["unit"] and (stored["unit"], stored["steps"]) != (present["unit"], present["steps"]):
        steps = dict(zip(spatial_dims(axes), stored["steps"], strict=True))
    interval = stored["frame_interval"]
    interval = None if interval == present["frame_interval"] else interval
    if steps or interval:
        rescale(viewer, image, axes, TypedScale(steps, stored["unit"], interval))


def _scale_of(image: Image, axes: str) -> dict[str, Any]:
    scan = geometry_of(image, axes)
    return {
        "axes": axes,
        "steps": list(scan.spacing),
        "unit": scan.unit,
        "frame_interval": scan.frame_interval,
    }


def _delete(drawing: _OpenDrawing) -> bool:
    if drawing.stored is None or drawing.saved is None:
        return False
    drawing.stored.delete()
    drawing.saved = None
    return True

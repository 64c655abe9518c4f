"""Guards against two faults of napari 0.10 that the docks' layers bring out."""

from napari.viewer import ViewerModel
from qtpy.QtCore import QObject
from qtpy.QtWidgets import QOpenGLWidget, QWidget

from .state import unwrapped


class CanvasGuard(QObject):
    """Applies the guards. Its parent is the canvas, since layers outlive their dock."""

    def __init__(self, viewer: ViewerModel, canvas: QOpenGLWidget) -> None:
        super().__init__(canvas)
        self._viewer = viewer = unwrapped(viewer)
        viewer.layers.events.removing.connect(self._make_context_current)
        for event in ("ndisplay", "ndim", "order"):
            getattr(viewer.dims.events, event).connect(self._set_view_direction)
        viewer.events.mouse_over_canvas.connect(self._set_view_direction)
        viewer.layers.events.inserting.connect(self._set_view_direction)
        self._set_view_direction()

    def _make_context_current(self) -> None:
        """napari sends OpenGL commands as it removes a layer, to whichever context is current.

        If that is the window's and not the canvas's, labels turn black or the next draw crashes.
        """
        self.parent().makeCurrent()

    def _set_view_direction(self) -> None:
        """napari learns the line of sight only when the pointer moves.

        Until then, in 3-D, the status bar raises TypeError for labels that have names.
        """
        viewer, dims = self._viewer, self._viewer.dims
        sight = viewer.scene.camera.calculate_nd_view_direction(dims.ndim, dims.displayed)
        viewer.cursor._view_direction = sight


def guard_canvas(viewer: ViewerModel, window: QWidget) -> None:
    """Guard the canvas in a viewer's window, unless that has been done."""
    canvas = window.findChild(QOpenGLWidget)
    if canvas is not None and canvas.findChild(CanvasGuard) is None:
        CanvasGuard(viewer, canvas)

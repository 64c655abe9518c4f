"""A dock's place in napari's window, and whether the user has closed it."""

from napari.viewer import ViewerModel
from qtpy.QtCore import QEvent, QObject, Qt, QTimer, Signal
from qtpy.QtWidgets import QDockWidget, QMainWindow, QWidget

from ..layers.canvas_guard import guard_canvas

WATCHED = (QEvent.Type.ParentChange, QEvent.Type.HideToParent, QEvent.Type.ShowToParent)


class Docking(QObject):
    """Knows whether a dock is open, and says when it is `reopened`. Behind a tab, it is open.

    napari closes a dock in two ways, and deletes it in neither: the cross takes it out of its
    frame, and the eye and the Plugins menu hide the frame.
    """

    reopened = Signal()

    def __init__(self, viewer: ViewerModel, dock: QWidget) -> None:
        super().__init__(dock)
        self._viewer, self._framed, self._was_open = viewer, False, True
        # Qt also hides a frame for a moment as it floats or docks it.
        self._settled = self._timer(self._announce)
        self._docked = self._timer(self._join_tabs)
        dock.installEventFilter(self)

    @property
    def is_open(self) -> bool:
        dock = self.parent()
        frame = dock.parentWidget()
        return not (
            _is_hidden_explicitly(dock)
            or (self._framed if frame is None else _is_hidden_explicitly(frame))
        )

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() in WATCHED and hasattr(self, "_settled"):
            self._settled.start()
            frame = self.parent().parentWidget()
            if event.type() == QEvent.Type.ParentChange and isinstance(frame, QDockWidget):
                self._enter(frame)
        return False

    def _enter(self, frame: QDockWidget) -> None:
        self._framed = True
        frame.installEventFilter(self)
        if (window := frame.parentWidget()) is not None:
            guard_canvas(self._viewer, window)
            self._docked.start()

    def _announce(self) -> None:
        was_open, self._was_open = self._was_open, self.is_open
        if self.is_open and not was_open:
            self.reopened.emit()

    def _join_tabs(self) -> None:
        """Make this dock a tab beside another of the plugin's, since stacked they lack height."""
        frame = self.parent().parentWidget()
        if not isinstance(frame, QDockWidget) or frame.isFloating() or not self.is_open:
            return
        window = frame.parentWidget()
        if not isinstance(window, QMainWindow):
            return
        for other in window.findChildren(QDockWidget):
            beside = window.dockWidgetArea(other) == window.dockWidgetArea(frame)
            docked = not (other is frame or other.isFloating() or other.isHidden())
            if beside and docked and other.findChild(Docking):
                window.tabifyDockWidget(other, frame)
                frame.show()
                frame.raise_()
                return

    def _timer(self, action: object) -> QTimer:
        timer = QTimer(self)
        timer.setSingleShot(True)
        timer.timeout.connect(action)
        return timer


def _is_hidden_explicitly(widget: QWidget) -> bool:
    """Hidden on purpose, and not merely yet to be shown."""
    return widget.isHidden() and widget.testAttribute(Qt.WidgetAttribute.WA_WState_ExplicitShowHide)

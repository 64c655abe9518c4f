"""A dock's result: holding it, noticing that it is out of date, and copying or exporting it."""

from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Generic, TypeVar

from magicgui.widgets import ComboBox, PushButton, Widget
from napari.layers import Layer
from qtpy.QtCore import QObject, QTimer, Signal
from qtpy.QtWidgets import QVBoxLayout, QWidget

from ...data.progress import Progress
from ..layers.state import layer_state
from .base import ERROR_COLOUR, Dock, native_of, text_line

T = TypeVar("T")
LAYER_EVENTS = {
    *("inserted", "removed", "data", "paint", "set_data", "metadata"),
    *("scale", "translate", "rotate", "shear", "affine", "units"),
}
"""The events of napari's layer list after which an input may have changed."""


class ResultHolder(QObject, Generic[T]):
    """The latest result of a dock, with a snapshot of the inputs that it was computed from.

    What the dock shows follows from comparing that snapshot with the present inputs:

    - If they are equal, the result is current. Its panels show, and it can be exported.
    - If a setting differs, or a layer was painted on, rescaled or removed, the result is out of
      date. Its panels are greyed out under the `notice`, and `require` raises.
    - If another image is chosen, its panels are hidden. If its image is removed, it is dropped.

    Parameters
    ----------
    dock : Dock
    action : str
        The text of the button that computes the result, for messages.
    script : callable
        Gives the Python that repeats a result, for `copy_button`.
    controls : sequence of Widget, optional
        The controls that the result depends on, besides the dock's image picker.
    inputs : callable, optional
        Gives anything else that it depends on, such as a loaded model. Call `refresh` when that
        changes. Values are compared with ``==``, and layers by `layer_state`, also inside lists,
        tuples and dicts.
    image : callable, optional
        Gives the layer that the result is about, if that is not the picker's image. The picker's
        controls then do not count as inputs.

    Attributes
    ----------
    value : object or None
        The latest result, even if it is out of date.
    notice : Label
        The line that says that it is out of date. Add it to the dock, above the panels.
    copy_button : PushButton
        Copy as Python.
    changed : Signal
        Emitted when the result, or whether it is current, has changed.
    outdated : Signal
        Emitted once for each change of the inputs that leaves the result out of date. Connect it
        to the dock's run method to redo the result at once.

    Examples
    --------
    In a dock's ``__init__``, and then in the method that its button calls::

        self.result = ResultHolder(self, "Despeckle", attrgetter("script"), [self.strength])
        self.add(..., self.result.notice, self.result.panel(table, self.result.copy_button))

        self.result.compute(work, self._show)
    """

    changed = Signal()
    outdated = Signal()

    def __init__(
        self,
        dock: Dock,
        action: str,
        script: Callable[[T], str],
        controls: Sequence[Widget] = (),
        inputs: Callable[[], object] = tuple,
        image: Callable[[], Layer | None] | None = None,
    ) -> None:
        super().__init__(dock.native)
        self.value: T | None = None
        self.action = action
        self.notice = text_line()
        self.notice.native.setStyleSheet(f"color: {ERROR_COLOUR}")
        self.notice.hide()
        self.copy_button = dock.button(
            "Copy as Python",
            "Copy the call that gives this result.",
            lambda: dock.copy(script(self.require())),
        )
        self._dock, self._inputs = dock, inputs
        self._image = image or (lambda: dock.picker.image.value)
        self._controls: list[Widget] = []
        self._panels: list[QWidget] = []
        self._computed_from: tuple[Any, ...] = ()
        self._last_seen: tuple[Any, ...] = ()
        self._was_current = False
        # Layers are looked at once they have settled, and not in the middle of napari's events.
        self._timer = QTimer(self)
        self._timer.setSingleShot(True)
        self._timer.timeout.connect(self.refresh)
        self._uses_picker = image is None
        self.depend_on(*(dock.picker.widgets if self._uses_picker else ()), *controls)
        dock.viewer.layers.events.connect(self._on_layer_event)
        dock.runner.busy_changed.connect(self._schedule_refresh)

    @property
    def current(self) -> T | None:
        """The result, or None if there is none or it is out of date."""
        is_current = self.value is not None and self._computed_from == self.snapshot()
        return self.value if is_current else None

    def require(self) -> T:
        """The current result. Otherwise a `ValueError` tells the user which button to press."""
        if (result := self.current) is not None:
            return result
        raise ValueError(
            self._out_of_date if self.is_for_this_image else f"Press {self.action} first."
        )

    def depend_on(self, *controls: Widget) -> None:
        """Count the values of further controls among the inputs."""
        self._controls += controls
        for control in controls:
            if isinstance(control, ComboBox):  # magicgui does not announce a change to None.
                control.native.currentIndexChanged.connect(self._schedule_refresh)
            else:
                control.changed.connect(self._schedule_refresh)

    def panel(self, *parts: Widget | QWidget) -> QWidget:
        """A column for the dock, which shows only with a result and is grey if that is outdated."""
        layout = QVBoxLayout(panel := QWidget())
        layout.setContentsMargins(0, 0, 0, 0)
        layout.setSpacing(4)
        for part in parts:
            layout.addWidget(native_of(part))
        panel.hide()
        self._panels.append(panel)
        return panel

    def snapshot(self) -> tuple[Any, ...]:
        """The present inputs in a form that can be compared. The image's unique ID is first."""
        image = self._image()
        layers = self._dock.picker.in_use()[2] if self._uses_picker else []
        values = [image, layers, [control.value for control in self._controls], self._inputs()]
        return (None if image is None else image.unique_id, self._comparable(values))

    def compute(self, work: Callable[[Progress], T], show: Callable[[T], object]) -> None:
        """Call `work(progress)` in the background, `show` its result, and then hold it.

        The inputs are noted now, so read the controls just before. `show` may be a generator, as
        in `Runner.start`. Call `hold` instead for work in several stages.
        """
        snapshot = self.snapshot()

        def deliver(result: T) -> Iterator[None]:
            if isinstance(steps := show(result), Generator):
                yield from steps
            self.hold(result, snapshot)

        self._dock.say("")
        self._dock.start(work, deliver)

    def hold(self, result: T | None, snapshot: tuple[Any, ...] | None = None) -> None:
        """Hold a result that was computed from a `snapshot` of the inputs, or with None drop it.

        Without a `snapshot` it replaces the held result and keeps its inputs, as after a renaming.
        """
        self.value = result
        self._computed_from = self._computed_from if snapshot is None else snapshot
        self._last_seen = self._computed_from
        self._update_panels()
        self.changed.emit()
        self._schedule_refresh()

    def export_button(
        self, text: str, tooltip: str, kinds: str, name: str, write: Callable[[T, Path], object]
    ) -> PushButton:
        """A button that asks for a file, and calls `write(result, path)` on the current result.

        `kinds` is the file dialog's filter, such as "Table (*.csv)", and `name` is the file name
        that it suggests. The dialog has asked before a file is replaced, so `write` may overwrite.
        """

        def export() -> None:
            result = self.require()
            if path := self._dock.ask_path(tooltip.rstrip("."), kinds, name):
                write(result, path)
                self._dock.say(f"Saved {path.name}.")

        return self._dock.button(text, tooltip, export)

    def refresh(self) -> None:
        """Compare the inputs again. Changes to controls and layers call this by themselves."""
        if self.value is None:
            return
        if all(layer.unique_id != self._computed_from[0] for layer in self._dock.viewer.layers):
            self.hold(None)
            return
        last_seen, self._last_seen = self._last_seen, self.snapshot()
        was_current = self._was_current
        self._update_panels()
        if self._was_current != was_current:
            self.changed.emit()
        if self.is_for_this_image and not self._was_current and last_seen != self._last_seen:
            self.outdated.emit()

    @property
    def is_for_this_image(self) -> bool:
        """Whether there is a result for the chosen image, current or not."""
        image = self._image()
        if self.value is None or image is None:
            return False
        return bool(image.unique_id == self._computed_from[0])

    @property
    def _out_of_date(self) -> str:
        return f"Out of date: a layer or a setting has changed. Press {self.action} again."

    def _update_panels(self) -> None:
        shown = self.is_for_this_image
        self._was_current = self.value is not None and self._last_seen == self._computed_from
        for panel in self._panels:
            panel.setVisible(shown)
            panel.setEnabled(self._was_current)
        self.notice.value = self._out_of_date
        self.notice.visible = shown and not self._was_current and not self._dock.runner.busy

    def _comparable(self, value: Any) -> Any:
        if isinstance(value, Layer):
            return layer_state(value) if value in self._dock.viewer.layers else None
        if isinstance(value, Mapping):
            return {key: self._comparable(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self._comparable(item) for item in value]
        return value

    def _on_layer_event(self, event: Any) -> None:
        if event.type in LAYER_EVENTS:
            self._schedule_refresh()

    def _schedule_refresh(self, *_: object) -> None:
        self._timer.start()

"""The base of every panel: controls that are bound to the settings of one step of a recipe."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeVar

from magicgui.widgets import ComboBox, Widget
from psygnal import Signal

W = TypeVar("W", bound=Widget)


class _Binding(NamedTuple):
    name: str
    read: Callable[[], Any]
    write: Callable[[Any], object]


class SettingsPanel:
    """Holds the settings of a step, and keeps some controls and those settings in agreement.

    Parameters
    ----------
    defaults : mapping
        Each setting's default, by the name of the step's field.

    Attributes
    ----------
    settings : dict
        The settings that differ from their defaults. One that has no control, such as one from a
        recipe file, is kept as it was given to `show`.
    changed : Signal
        Emitted when a control has changed a setting. `show` does not emit it.
    """

    changed = Signal()

    def __init__(self, defaults: Mapping[str, Any]) -> None:
        self.defaults = dict(defaults)
        self.settings: dict[str, Any] = {}
        self._bindings: list[_Binding] = []
        self._showing = False

    def __getitem__(self, name: str) -> Any:
        """The value of a setting, which may be its default."""
        return self.settings.get(name, self.defaults.get(name))

    def bind(
        self,
        name: str,
        control: W,
        read: Callable[[], Any] | None = None,
        write: Callable[[Any], object] | None = None,
    ) -> W:
        """Tie a control to a setting, and return the control.

        By default the setting is the control's value. Otherwise `read()` gives the setting from
        the controls, and `write(setting)` puts it into them.
        """
        binding = _Binding(
            name,
            read or (lambda: control.value),
            write or (lambda value: _set_value(control, value)),
        )
        self._bindings.append(binding)
        # magicgui does not announce a change to None.
        is_list = isinstance(control, ComboBox)
        changed = control.native.currentIndexChanged if is_list else control.changed
        changed.connect(lambda *_: self._on_control(binding))
        return control

    def choice(
        self,
        name: str,
        label: str,
        choices: Sequence[tuple[str, Any]],
        tooltip: str,
    ) -> ComboBox:
        """A bound drop-down list of (title, value). It also lists a value from elsewhere."""

        def listed(_: Widget) -> list[tuple[str, Any]]:
            known = any(value == self[name] for _, value in choices)
            return [*choices] if known else [*choices, (str(self[name]), self[name])]

        return self.bind(name, ComboBox(name=name, label=label, choices=listed, tooltip=tooltip))

    def show(self, settings: Mapping[str, Any]) -> None:
        """Replace all the settings, and set the controls to them. None stands for the default."""
        self.settings = {
            name: value
            for name, value in settings.items()
            if value != self.defaults.get(name) and (value is not None or name == "padding")
        }
        with self.showing():
            for binding in self._bindings:
                binding.write(self[binding.name])
        self.update_controls()

    def set(self, **settings: Any) -> None:
        """Change some settings, as the controls would."""
        self.show(self.settings | settings)
        self.changed.emit()

    def update_controls(self) -> None:
        """Show only the controls that have an effect with the present settings."""

    @contextmanager
    def showing(self) -> Iterator[None]:
        """Change controls without changing any setting."""
        before, self._showing = self._showing, True
        try:
            yield
        finally:
            self._showing = before

    def _on_control(self, binding: _Binding) -> None:
        if self._showing or (value := binding.read()) == self[binding.name]:
            return
        self.settings = {**self.settings, binding.name: value}
        if value == self.defaults.get(binding.name):
            del self.settings[binding.name]
        self.update_controls()
        self.changed.emit()


def set_visible(control: Widget, visible: bool) -> None:
    """Show or hide a control. One that is in no dock must not open as a window of its own."""
    if not visible or control.native.parent() is not None:
        control.visible = visible


def refill(control: Any) -> None:
    """List a control's choices anew. magicgui would put one with a new title last."""
    with control.changed.blocked():
        control.native.clear()
        control.reset_choices()


def _set_value(control: Any, value: Any) -> None:
    if isinstance(control, ComboBox):
        control.reset_choices()
    elif hasattr(control, "max"):
        control.max = max(control.max, value)
    control.value = value

"""Using a dock as a user does, and checking that every control on show has an effect."""

import numpy as np
from magicgui.widgets import CheckBox, ComboBox, Label, ProgressBar, Select
from magicgui.widgets.bases import RangedWidget, ValueWidget
from qtpy import QtWidgets
from superqt import QCollapsible

INPUTS = (
    QtWidgets.QAbstractSpinBox,
    QtWidgets.QCheckBox,
    QtWidgets.QComboBox,
    QtWidgets.QLineEdit,
    QtWidgets.QListWidget,
    QtWidgets.QSlider,
)


def unfold(dock):
    for section in dock.native.findChildren(QCollapsible):
        section.expand(animate=False)


def buttons(dock, text):
    """The buttons with this text that a user can reach and press."""
    found = dock.native.findChildren(QtWidgets.QPushButton)
    return [button for button in found if button.text() == text and _usable(button, dock)]


def press(dock, text):
    """Click the one button with this text. It must be on show and enabled."""
    QtWidgets.QApplication.processEvents()
    found = buttons(dock, text)
    assert len(found) == 1, f"{len(found)} buttons called {text!r} can be pressed"
    found[0].click()


def visible_controls(dock):
    """Every input that is on show and enabled, folded or not, by its label, text or tooltip.

    An input that is plain Qt, and no magicgui widget, is given as a QWidget.
    """
    unfold(dock)
    controls = {}
    for native in dock.native.findChildren(QtWidgets.QWidget):
        if not isinstance(native, INPUTS) or not _usable(native, dock):
            continue
        control = _outermost_control(native, dock)
        if isinstance(control, ValueWidget):
            name = getattr(control, "text", "") or control.label or control.tooltip
        else:
            name = control.toolTip() or type(control).__name__
        assert controls.setdefault(name, control) is control, f"two controls are called {name!r}"
    return controls


def another_value(control):
    """The next choice, the other state of a check box, or a number half as large again."""
    if isinstance(control, CheckBox):
        return not control.value
    if isinstance(control, Select):
        return list(control.choices if len(control.value) == 1 else control.choices[:1])
    if isinstance(control, ComboBox):
        return control.choices[(control.choices.index(control.value) + 1) % len(control.choices)]
    assert isinstance(control, RangedWidget), f"give a value for {control.label!r}"
    value = type(control.value)(control.value * 1.5) if control.value > 1 else control.value + 1
    return value if value <= control.max else control.min


def check_every_control(dock, rerun, observe, values=None, skip=(), holder=None):
    """Change each visible control in turn, rerun, and assert that what is observed differs.

    A control that is added to a dock is checked without this call being changed.

    Parameters
    ----------
    dock : Dock
    rerun : callable
        Presses the dock's button and waits for the result.
    observe : callable
        Gives what the user sees, such as layers' pixels and tables, as arrays, lists or dicts.
    values : dict, optional
        The value to try, by the control's name, where `another_value` would not do.
    skip : collection of str, optional
        The names of controls that are checked elsewhere, such as those an earlier call returned.
    holder : ResultHolder, optional
        It must stop being current upon each change, unless the change takes effect at once.

    Returns
    -------
    set of str
        The names of the controls that are on show.
    """
    values = values or {}
    rerun()
    before, controls = observe(), visible_controls(dock)
    assert set(values) <= set(controls), f"not on show: {set(values) - set(controls)}"
    ignored = []
    for name, control in controls.items():
        if name in skip:
            continue
        assert isinstance(control, ValueWidget), f"{name!r} needs a test of its own"
        original = control.value
        control.value = values[name] if name in values else another_value(control)
        assert control.value != original, f"{name!r} has no other value"
        if holder is not None and holder.current is not None:
            assert not _same(observe(), before), f"the old result passes for current after {name!r}"
        rerun()
        assert holder is None or holder.current is not None, f"{name}: {dock.status.value}"
        if _same(observe(), before):
            ignored.append(name)
        control.value = original
    assert not ignored, f"these controls had no effect: {ignored}"
    rerun()
    assert _same(observe(), before), "the result differs although every control was set back"
    return set(controls)


def _usable(widget, dock):
    return widget.isVisibleTo(dock.native) and widget.isEnabled()


def _outermost_control(native, dock):
    """A slider holds a spin box, and that holds a line of text. All are one control."""
    control, widget = native, native
    while widget is not dock.native:
        magic = getattr(widget, "_magic_widget", None)
        if isinstance(magic, ValueWidget) and not isinstance(magic, Label | ProgressBar):
            return magic
        control = widget if isinstance(widget, INPUTS) else control
        widget = widget.parentWidget()
    return control


def _same(first, second):
    try:
        np.testing.assert_equal(first, second)
    except AssertionError:
        return False
    return True

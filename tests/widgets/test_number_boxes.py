from magicgui.widgets import FloatSpinBox
from qtpy.QtWidgets import QLineEdit

from napari_mixtures.widgets.panels.number_boxes import name_minimum


def test_typing_replaces_the_words_wherever_the_cursor_is(qtbot):
    box = FloatSpinBox(min=0, max=10, step=0.01)
    qtbot.addWidget(box.native)
    name_minimum(box, "not set")
    box.native.findChild(QLineEdit).setCursorPosition(3)
    qtbot.keyClicks(box.native, "0.15\r")
    assert box.value == 0.15

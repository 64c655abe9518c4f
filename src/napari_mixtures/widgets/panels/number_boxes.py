"""Number boxes that show words, such as "Automatic", in place of their lowest value."""

from magicgui.widgets import FloatSpinBox, SpinBox
from qtpy.QtCore import QEvent, QObject
from qtpy.QtWidgets import QAbstractSpinBox


def name_minimum(box: SpinBox | FloatSpinBox, words: str) -> None:
    """Show `words` for a box's minimum, and let a number that is typed replace them.

    Qt by itself ignores digits that are typed after a click among the words.
    """
    box.native.setSpecialValueText(words)
    if box.native.findChild(_WordSelector) is None:
        box.native.installEventFilter(_WordSelector(box.native))


class _WordSelector(QObject):
    """Selects a box's words just before a key reaches it."""

    def eventFilter(self, box: QAbstractSpinBox, event: QEvent) -> bool:
        if event.type() == QEvent.Type.KeyPress and box.text() == box.specialValueText():
            box.selectAll()
        return False

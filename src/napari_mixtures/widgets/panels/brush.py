"""The choice of which class the brush paints, by its name and colour."""

from collections.abc import Iterable

from napari.layers import Labels
from qtpy.QtCore import Signal
from qtpy.QtGui import QColor, QIcon, QPixmap
from qtpy.QtWidgets import QComboBox

from ...data.tissue_class import TissueClass
from ..layers.strokes import classes_of, names_of, set_names

NEW = -1


class Brush(QComboBox):
    """Lists a layer's named labels, and follows its selected one. Typing renames that.

    `renamed` gives an ID and its new name; `chosen` says that the user means to paint.
    """

    renamed = Signal(int, str)
    chosen = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.layer: Labels | None = None
        self.setEditable(True)
        self.setCompleter(None)
        self.setInsertPolicy(QComboBox.InsertPolicy.NoInsert)
        self.setToolTip("The class that the brush paints. Type to rename it.")
        self.activated.connect(self._pick)
        self.lineEdit().editingFinished.connect(self._rename)

    def follow(self, layer: Labels | None) -> None:
        """List the labels of this layer from now on."""
        if self.layer is not None:
            self.layer.events.selected_label.disconnect(self.refresh)
        self.layer = layer
        if layer is not None:
            layer.events.selected_label.connect(self.refresh)
        self.refresh()

    def know(self, classes: Iterable[TissueClass]) -> None:
        """List these classes too. Those that are listed keep their names."""
        new = {tissue.id: tissue.name for tissue in classes if tissue.id not in self._ids()}
        if self.layer is not None and new:
            set_names(self.layer, new)
            self.refresh()

    def refresh(self) -> None:
        self.clear()
        if self.layer is None:
            return
        selected = int(self.layer.selected_label)
        for tissue in classes_of(self.layer, sorted({*self._ids(), selected} - {0})):
            swatch = QPixmap(12, 12)
            swatch.fill(QColor(tissue.colour))
            self.addItem(QIcon(swatch), tissue.name, tissue.id)
        self.addItem("New class…", NEW)
        self.setCurrentIndex(self.findData(selected))

    def _ids(self) -> list[int]:
        return list(names_of(self.layer))

    def _pick(self, index: int) -> None:
        if self.layer is None:
            return
        label = self.itemData(index)
        if label == NEW:
            label = max((self.itemData(i) for i in range(index)), default=0) + 1
            self.know([TissueClass.numbered(label)])
        self.layer.selected_label = label
        self.refresh()
        self.chosen.emit()

    def _rename(self) -> None:
        name, index = self.currentText().strip(), self.currentIndex()
        if name and index >= 0 and self.itemData(index) != NEW and name != self.itemText(index):
            self.renamed.emit(self.itemData(index), name)

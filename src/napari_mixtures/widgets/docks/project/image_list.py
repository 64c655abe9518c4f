"""The table of a project's images. A row is read from the disk only when it comes into view."""

import html
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple

from qtpy.QtCore import QAbstractTableModel, QModelIndex, QSize, Qt
from qtpy.QtGui import QColor, QPixmap
from qtpy.QtWidgets import QAbstractItemView, QHeaderView, QTableView

from ....analysis.recipe import Recipe
from ....project.entry import Entry
from ....project.folder import ProjectFolder
from ....project.results import StoredResult
from ....project.review import ReviewStatus
from ..base import ERROR_COLOUR

THUMBNAIL = QSize(56, 42)
SHOWN_ROWS, KEPT_ROWS = 6, 64
STATE_WIDTH = 104
Role = Qt.ItemDataRole


class Row(NamedTuple):
    status: ReviewStatus
    columns: str
    thumbnail: QPixmap


class ImageRows(QAbstractTableModel):
    """`names` are in the order on show. Labels of any other `recipe` are out of date."""

    def __init__(self) -> None:
        super().__init__()
        self.folder: ProjectFolder | None = None
        self.names: list[str] = []
        self.recipe: Recipe | None = None
        self.row = lru_cache(KEPT_ROWS)(_row)

    def show(self, folder: ProjectFolder | None, names: list[str]) -> None:
        self.beginResetModel()
        self.folder, self.names = folder, names
        self.row.cache_clear()
        self.endResetModel()

    def refresh(self) -> None:
        """Read the rows again, and leave their order."""
        self.row.cache_clear()
        if self.names:
            self.dataChanged.emit(self.index(0, 0), self.index(len(self.names) - 1, 1))

    def rowCount(self, parent: QModelIndex | None = None) -> int:
        return 0 if parent is not None and parent.isValid() else len(self.names)

    def columnCount(self, parent: QModelIndex | None = None) -> int:
        return 0 if parent is not None and parent.isValid() else 2

    def data(self, index: QModelIndex, role: int = Role.DisplayRole) -> Any:
        if self.folder is None or not index.isValid():
            return None
        status, columns, thumbnail = self.row(Entry(self.folder.path, self.names[index.row()]))
        first = index.column() == 0
        if role == Role.DisplayRole:
            name = status.image + " ✎" * status.painted
            return "\n".join(filter(None, [name, columns] if first else self._state(status)))
        if role == Role.DecorationRole and first:
            return thumbnail
        if role == Role.ToolTipRole:
            lines = (status.image, columns, "It has strokes." * status.painted, status.note)
            return f"<p>{'<br>'.join(map(html.escape, filter(None, lines)))}</p>"
        if role == Role.ForegroundRole and not first and status.note:
            return QColor(ERROR_COLOUR)
        return None

    def _state(self, status: ReviewStatus) -> list[str]:
        unreviewed = status.state == "unreviewed"
        state = f"Doubt {status.doubt:.3f}" if unreviewed else status.state.capitalize()
        if self.recipe is not None and status.is_outdated(self.recipe.digests):
            return ["Out of date" if unreviewed else state]
        count = status.objects
        return [state, "" if count is None else f"{count:,} object{'s' * (count != 1)}"]


class ImageList(QTableView):
    def __init__(self) -> None:
        super().__init__()
        self.rows = ImageRows()
        self.setModel(self.rows)
        self.setSelectionBehavior(QAbstractItemView.SelectionBehavior.SelectRows)
        self.setVerticalScrollMode(QAbstractItemView.ScrollMode.ScrollPerItem)
        self.setTextElideMode(Qt.TextElideMode.ElideMiddle)
        self.setShowGrid(False)
        self.setWordWrap(False)
        self.setIconSize(THUMBNAIL)
        self.setFixedHeight(SHOWN_ROWS * (THUMBNAIL.height() + 2) + 4)
        self.setStyleSheet("QTableView::item { padding: 0 2px; }")
        columns, rows = self.horizontalHeader(), self.verticalHeader()
        rows.setSectionResizeMode(QHeaderView.ResizeMode.Fixed)
        rows.setDefaultSectionSize(THUMBNAIL.height() + 2)
        columns.setDefaultSectionSize(STATE_WIDTH)
        columns.setSectionResizeMode(0, QHeaderView.ResizeMode.Stretch)
        columns.hide()
        rows.hide()

    @property
    def selected(self) -> list[str]:
        return [self.rows.names[index.row()] for index in self.selectionModel().selectedRows()]

    def select(self, name: str | None) -> None:
        if name in self.rows.names and name not in self.selected:
            self.selectRow(row := self.rows.names.index(name))
            self.scrollTo(self.rows.index(row, 0))


def _row(entry: Entry) -> Row:
    """It raises nothing, since Qt is drawing."""
    columns, picture = "", QPixmap()
    with suppress(ValueError, OSError):
        columns = ", ".join(" ".join(str(one).split()) for one in entry.metadata.columns.values())
        if (result := StoredResult.latest(entry)) is not None:
            picture.loadFromData(result.thumbnail())
    if picture.isNull():
        picture = QPixmap(THUMBNAIL)
        picture.fill(QColor(128, 128, 128, 40))
    fitted = (Qt.AspectRatioMode.KeepAspectRatio, Qt.TransformationMode.SmoothTransformation)
    return Row(ReviewStatus.of(entry), columns, picture.scaled(THUMBNAIL, *fitted))

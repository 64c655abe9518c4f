"""The table of a project's images. A row is read in the background when it comes into view."""

import html
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from qtpy.QtCore import QAbstractTableModel, QModelIndex, QSize, Qt, QTimer, Signal
from qtpy.QtGui import QColor, QImage, QPixmap
from qtpy.QtWidgets import QAbstractItemView, QHeaderView, QTableView

from ....measurement.wording import counted
from ....project.entry import Entry
from ....project.folder import ProjectFolder
from ....project.results import StoredResult
from ....project.review import ReviewStatus
from ...runner import Runner
from ..base import ERROR_COLOUR

THUMBNAIL = QSize(48, 36)
SHOWN_ROWS = 4
KEPT_ROWS = 64
STATE_WIDTH = 104
Role = Qt.ItemDataRole


class Row(NamedTuple):
    """An image's `status`, the text of its own `columns`, and a small picture of its result."""

    status: ReviewStatus
    columns: str
    thumbnail: QImage


class ImageRows(QAbstractTableModel):
    """The rows of the images.

    Attributes
    ----------
    names : list of str
        In the order on show.
    digests : mapping or None
        The `Recipe.digests` of the project, if known. Results of any others are out of date.
    shows_doubt : bool
        Whether one model labels all images, so that their doubts can be compared.
    loaded : Signal
        Emitted when some rows have been read.
    """

    loaded = Signal()

    def __init__(self, runner: Runner) -> None:
        super().__init__()
        self.folder: ProjectFolder | None = None
        self.names: list[str] = []
        self.digests: Mapping[str, str] | None = None
        self.shows_doubt = False
        self._runner = runner
        self._rows: dict[str, Row] = {}
        self._fresh: set[str] = set()
        self._wanted: dict[str, None] = {}
        self._timer = QTimer(self)
        self._timer.setSingleShot(True)
        self._timer.timeout.connect(self._read_wanted)

    @property
    def pending(self) -> bool:
        return self._timer.isActive() or self._runner.busy

    def show(self, folder: ProjectFolder | None, names: list[str]) -> None:
        self.beginResetModel()
        if folder != self.folder:
            self._runner.cancel()
            self._rows, self.digests = {}, None
        self.folder, self.names, self._fresh, self._wanted = folder, names, set(), {}
        self.endResetModel()

    def refresh(self) -> None:
        """Read the rows again, and leave their order."""
        self._fresh.clear()
        self._redraw()

    def row(self, name: str) -> Row | None:
        """An image's row as it was last read. If that may be old, it is read again."""
        if name not in self._fresh:
            self._wanted[name] = None
            self._timer.start()
        return self._rows.get(name)

    def rowCount(self, parent: QModelIndex | None = None) -> int:
        return 0 if parent is not None and parent.isValid() else len(self.names)

    def columnCount(self, parent: QModelIndex | None = None) -> int:
        return 0 if parent is not None and parent.isValid() else 2

    def data(self, index: QModelIndex, role: int = Role.DisplayRole) -> Any:
        if self.folder is None or not index.isValid():
            return None
        name, first = self.names[index.row()], index.column() == 0
        status, columns, thumbnail = self.row(name) or Row(ReviewStatus(name, ""), "", _blank())
        if role == Role.DisplayRole:
            title = f"{name} ✎" if status.painted else name
            return "\n".join(filter(None, [title, columns] if first else self._state(status)))
        if role == Role.DecorationRole and first:
            return QPixmap.fromImage(thumbnail)
        if role == Role.ToolTipRole:
            lines = (name, columns, "It has strokes." if status.painted else "", status.note)
            return f"<p>{'<br>'.join(map(html.escape, filter(None, lines)))}</p>"
        if role == Role.ForegroundRole and not first and status.note:
            return QColor(ERROR_COLOUR)
        return None

    def _state(self, status: ReviewStatus) -> list[str]:
        state, unreviewed = status.state.capitalize(), status.state == "unreviewed"
        if self.digests is not None and status.is_outdated(self.digests):
            return ["Out of date" if unreviewed else state]
        if unreviewed and (status.note or self.shows_doubt):
            state = f"Doubt {status.doubt:.3f}" if self.shows_doubt else "Check it"
        return [state, "" if status.objects is None else counted(status.objects, "object")]

    def _read_wanted(self) -> None:
        if self.folder is None or self._runner.busy or not self._wanted:
            return
        root, names = self.folder.path, list(self._wanted)[-KEPT_ROWS // 2 :]
        self._wanted = {}
        self._fresh.update(names)
        self._runner.start(lambda _: {name: _read(Entry(root, name)) for name in names}, self._take)

    def _take(self, rows: dict[str, Row]) -> None:
        older = [(name, row) for name, row in self._rows.items() if name not in rows]
        self._rows = dict([*older, *rows.items()][-KEPT_ROWS:])
        self._fresh &= set(self._rows)
        self._redraw()
        self.loaded.emit()
        self._timer.start()

    def _redraw(self) -> None:
        if self.names:
            self.dataChanged.emit(self.index(0, 0), self.index(len(self.names) - 1, 1))


class ImageList(QTableView):
    """Shows `rows`, which the `runner` reads."""

    def __init__(self, runner: Runner) -> None:
        super().__init__()
        self.rows = ImageRows(runner)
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


def _read(entry: Entry) -> Row:
    """This may hash the image's file. An image that cannot be read has that in its status."""
    columns, picture = "", QImage()
    with suppress(ValueError, OSError):
        columns = ", ".join(" ".join(str(cell).split()) for cell in entry.metadata.columns.values())
        if (result := StoredResult.latest(entry)) is not None:
            picture.loadFromData(result.thumbnail())
    fitted = (Qt.AspectRatioMode.KeepAspectRatio, Qt.TransformationMode.SmoothTransformation)
    thumbnail = _blank() if picture.isNull() else picture.scaled(THUMBNAIL, *fitted)
    return Row(ReviewStatus.of(entry), columns, thumbnail)


def _blank() -> QImage:
    picture = QImage(THUMBNAIL, QImage.Format.Format_ARGB32)
    picture.fill(QColor(128, 128, 128, 40))
    return picture

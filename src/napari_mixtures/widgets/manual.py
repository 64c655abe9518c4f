"""The manual's pages, which are installed with the package, in a window of their own."""

from pathlib import Path

from qtpy.QtCore import Qt, QUrl
from qtpy.QtGui import QImage, QTextCursor, QTextDocument, QTextTable
from qtpy.QtWidgets import QLabel, QTextBrowser, QWidget

PACKAGE = Path(__file__).parents[1]
FOLDER = PACKAGE / "manual" if (PACKAGE / "manual").is_dir() else PACKAGE.parents[1] / "docs"
"""A wheel holds a copy of what a checkout has in `docs`."""
SIZE = (860, 660)
"""Of the window, in pixels, for a screen of 1366 x 768."""


class ManualLink(QLabel):
    """A line of text that opens one page, such as "segment.md", in its `reader`."""

    def __init__(self, page: str) -> None:
        super().__init__(f'<a href="{page}" style="color: #4f8fe0">Manual</a>')
        self.page = page
        self.reader: ManualReader | None = None
        self.setAlignment(Qt.AlignmentFlag.AlignRight)
        self.setToolTip("Open this dock's page of the manual.")
        self.linkActivated.connect(self._open)

    def _open(self) -> None:
        self.reader = self.reader or ManualReader(self)
        self.reader.setSource(QUrl.fromLocalFile(str(FOLDER / self.page)))
        self.reader.show()
        self.reader.raise_()


class ManualReader(QTextBrowser):
    """Follows the links between pages. Alt+Left goes back."""

    def __init__(self, parent: QWidget) -> None:
        super().__init__(parent)
        self.setWindowFlag(Qt.WindowType.Window)
        self.setWindowTitle("Mixtures manual")
        self.setOpenExternalLinks(True)
        # Qt's dark blue links cannot be read on napari's dark theme.
        self.setStyleSheet("QTextBrowser { background: white; color: #1d232b; padding: 10px; }")
        self.resize(*SIZE)
        self.sourceChanged.connect(self._arrange)

    def loadResource(self, kind: int, name: QUrl) -> object:
        """Screenshots are wider than the window."""
        if kind != QTextDocument.ResourceType.ImageResource.value:
            return super().loadResource(kind, name)
        picture = QImage(self.source().resolved(name).toLocalFile())
        width = min(picture.width(), SIZE[0] - 60)
        return picture.scaledToWidth(width, Qt.TransformationMode.SmoothTransformation)

    def _arrange(self, source: QUrl) -> None:
        """Qt gives Markdown's tables no padding, and its headings no anchors."""
        document = self.document()
        for table in document.findChildren(QTextTable):
            style = table.format()
            style.setCellPadding(4)
            table.setFormat(style)
        block = document.begin()
        while block.isValid():
            words = "".join(
                letter for letter in block.text().lower() if letter.isalnum() or letter in " -_"
            )
            if block.blockFormat().headingLevel() and words.replace(" ", "-") == source.fragment():
                self.moveCursor(QTextCursor.MoveOperation.End)
                self.setTextCursor(QTextCursor(block))
                return
            block = block.next()

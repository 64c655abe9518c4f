"""The table of an image's classes, and the buttons that change them."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Protocol

import pandas as pd

from ...data.progress import Progress
from ...data.tissue_class import TissueClass
from ...engine.tiles import GRID
from ...measurement.summary import summary_for_display
from ...segmentation.painting.uncertainty import Place
from ..docks.base import ERROR_COLOUR, Dock, row, text_line
from .navigation import centre_on
from .picker import Picked
from .table import Table

VIEW_SIDE = 240
"""About how many of the image's pixels the view spans after Where next?."""


class ClassEditor(Protocol):
    """What a dock does when the buttons of a `ClassTable` are pressed."""

    def correct(self) -> None:
        """Go on from the classes on show, and pick up the brush."""

    def merge(self, ids: list[int]) -> None:
        """Join these classes."""

    def rename(self, class_id: int, name: str) -> None:
        """Give a class another name."""

    def uncertain_places(self) -> tuple[Picked, Callable[[Progress], list[Place]]]:
        """The image, and a job that finds where its labels are least certain."""

    def pick_up_brush(self) -> None:
        """Make a drag on the image paint, if there are strokes to add to."""


class ClassTable:
    """Add `buttons`, `warning` and `table` to a dock, whose `editor` carries out the buttons."""

    def __init__(self, dock: Dock, editor: ClassEditor) -> None:
        self._dock, self._editor = dock, editor
        self._ids: list[int] = []
        self._places: list[Place] = []
        self.correct_button = dock.button("Correct", "Paint where this is wrong.", editor.correct)
        self.next_button = dock.button("Where next?", "Go to the least certain region.", self._next)
        self.merge_button = dock.button(
            "Merge", "Join the classes that are selected in the table.", self._merge
        )
        self.buttons = row(self.correct_button, self.next_button, self.merge_button)
        self.warning = text_line()
        self.warning.native.setStyleSheet(f"color: {ERROR_COLOUR}")
        self.warning.hide()
        self.table = Table()
        self.table.setToolTip("Double-click a class to rename it.")
        self.table.renamed.connect(self._rename)

    def show(
        self,
        summary: pd.DataFrame,
        classes: Sequence[TissueClass],
        warning: str,
        *,
        can_correct: bool,
        can_merge: bool,
    ) -> None:
        """Show a table from `class_summary`, with a `warning` if its labels may be wrong."""
        self._ids, self._places = summary["id"].tolist(), []
        colours = {tissue.id: tissue.colour for tissue in classes}
        swatches = [colours.get(class_id, "grey") for class_id in self._ids]
        self.table.fill(summary_for_display(summary), swatches, names=True)
        self.warning.value, self.warning.visible = warning, bool(warning)
        self.correct_button.visible = can_correct
        self.merge_button.visible = can_merge and len(self._ids) > 2

    def _merge(self) -> None:
        if len(ids := [self._ids[index] for index in self.table.selected_rows]) < 2:
            raise ValueError("Ctrl-click two or more classes in the table, and press Merge.")
        self.table.clearSelection()
        self._editor.merge(ids)

    def _rename(self, index: int, name: str) -> None:
        self._dock.guarded(partial(self._editor.rename, self._ids[index], name))()

    def _next(self) -> None:
        picked, search = self._editor.uncertain_places()
        if self._places:
            self._visit(picked, self._places)
        else:
            self._dock.start(search, partial(self._visit, picked))

    def _visit(self, picked: Picked, places: list[Place]) -> None:
        if not places:
            self._dock.say("No region is in doubt.")
            return
        self._places = places[1:] + places[:1]
        centre_on(picked, dict(zip(GRID, places[0], strict=True)))
        side = min(VIEW_SIDE, max(picked.scan.size("y"), picked.scan.size("x")) / 2)
        viewer = picked.viewer
        viewer.scene.camera.zoom = min(viewer.canvas.size) / (side * picked.layer.extent.step[-1])
        self._editor.pick_up_brush()
        self._dock.say("The middle of the view is in doubt. Paint it, or press again for another.")

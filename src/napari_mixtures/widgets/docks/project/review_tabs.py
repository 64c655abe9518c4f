"""The Project dock's tabs for reviewing the images, and for the report."""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from qtpy.QtCore import QUrl
from qtpy.QtGui import QDesktopServices

from ....data.atomic import OutputExistsError
from ....data.progress import Progress
from ....engine.tiles import Named
from ....project.entry import Entry
from ....project.export import Exported
from ....project.results import accept
from ....project.review import ReviewStatus
from ...panels.table import Table
from ..base import row, text_line

if TYPE_CHECKING:
    from .dock import ProjectDock

STATES = {
    "unreviewed": "Strokes correct the model, for every image. Edits by hand change only this one.",
    "not run": "It has no labels yet.",
    "accepted": "Accepted. No run will change these labels. To edit them, paint or fill with the "
    "class that is chosen under Paint; what you erase is left out.",
    "excluded": "Excluded from the fit and from the tables.",
}


class ReviewTab:
    def __init__(self, dock: "ProjectDock") -> None:
        self.dock = dock
        self.accept_button = dock.button(
            "Accept", "Keep the labels on show for good, and go to the next image.", self.accept
        )
        self.edit_button = dock.button(
            "Edit by hand", "Accept the labels, and pick up the brush to correct them.", self.edit
        )
        self.withdraw_button = dock.button(
            "Take back", "Let the model label this image again.", self._withdraw
        )
        self.exclude_button = dock.button(
            "Exclude",
            "Leave this image out of the fit and the tables, or take it in.",
            self.exclude,
        )
        self.confirm_button = dock.button(
            "Confirm", "Use this image's annotations on the new content of its file.", self._confirm
        )
        self.about = text_line()
        buttons = (self.accept_button, self.withdraw_button, self.edit_button, self.exclude_button)
        self.parts = [row(self.confirm_button, *buttons), self.about]

    def follow(self) -> None:
        """Show where the present image stands."""
        dock = self.dock
        status = ReviewStatus.of(Entry(dock.opened().path, dock.chosen)) if dock.chosen else None
        state = status.state if status else ""
        accepted = dock.current is not None and "accepted" in dock.current.drawn
        self.accept_button.visible, self.withdraw_button.visible = not accepted, accepted
        self.confirm_button.visible = state == "changed"
        self.exclude_button.text = "Include" if state == "excluded" else "Exclude"
        self.about.value = f"{status.note} {STATES.get(state, '')}".strip() if status else ""

    def accept(self, stay: bool = False) -> None:
        dock, shown = self.dock, self.dock.on_show()
        if (labels := shown.labels) is None:
            raise ValueError(
                "There are no labels on show. Tick Live under Paint, or press Run all."
            )
        folder, named = dock.opened().folder, Named(labels, shown.scan.label_axes)

        def accepted(_: object) -> None:
            dock.images.rows.refresh()
            if stay:
                dock.show_image(shown.entry.name, self.edit)
            else:
                self._go_on()

        if isinstance(labels, np.ndarray):
            accept(folder, shown.entry, named)
            accepted(None)
        else:
            dock.work(lambda step: accept(folder, shown.entry, named, step), accepted)

    def edit(self) -> None:
        shown = self.dock.on_show()
        if "accepted" not in shown.drawn:
            self.accept(stay=True)
            return
        self.dock.painting.brush.follow(shown.pick_up("accepted"))

    def exclude(self) -> None:
        dock = self.dock
        entry = dock.opened().folder.entry(dock.chosen or dock.on_show().entry.name)
        entry.update(excluded=(excluded := not entry.metadata.excluded))
        dock.images.rows.refresh()
        if excluded:
            self._go_on()
        else:
            dock.step(0)

    def _confirm(self) -> None:
        dock = self.dock
        dock.opened().confirm(dock.chosen or "")
        dock.images.rows.refresh()
        dock.say("")
        dock.step(0)

    def _withdraw(self) -> None:
        dock = self.dock
        if dock.confirm("The model's labels will take the place of these, and of your edits."):
            dock.autosave.finish()
            dock.opened().withdraw(dock.on_show().entry.name)
            dock.images.rows.refresh()
            dock.step(0)

    def _go_on(self) -> None:
        """To the next image that is neither accepted nor excluded."""
        dock, names = self.dock, self.dock.images.rows.names
        at = names.index(dock.chosen) if dock.chosen in names else 0
        for name in (*names[at:], *names[:at]):
            if Entry(dock.opened().path, name).metadata.review == "unreviewed":
                dock.show_image(name)
                return
        dock.step(0)
        dock.say("Every image is reviewed. Press Export under Report.")


class ReportTab:
    def __init__(self, dock: "ProjectDock") -> None:
        self.dock = dock
        self.exported: Exported | None = None
        self.evaluate_button = dock.button(
            "How good is it?",
            "Leave out each painted image in turn, and compare its labels with its strokes, or "
            "with its full labels. Dice is 1 where they agree.",
            self.evaluate,
        )
        export = dock.button(
            "Export…", "Run all, and write the tables, the labels and the report.", self._export
        )
        self.open_button = dock.button("Open report", "In your browser.", self._open)
        copy = dock.button("Copy as Python", "Copy the calls that give this export.", self._copy)
        self.table = Table(most_rows=4)
        self.parts = [row(self.evaluate_button, export), row(self.open_button, copy), self.table]
        self.forget()

    def forget(self) -> None:
        self.exported, self.open_button.enabled = None, False
        self.table.hide()

    def evaluate(self) -> None:
        project = self.dock.opened()
        self.dock.work(lambda progress: project.evaluate(progress=progress), self._evaluated)

    def export(self, folder: Path, overwrite: bool = False) -> None:
        dock, project = self.dock, self.dock.opened()

        def work(progress: Progress) -> Exported | OutputExistsError:
            try:
                return project.export(folder, overwrite=overwrite, progress=progress)
            except OutputExistsError as error:
                return error

        def done(exported: Exported | OutputExistsError) -> None:
            if isinstance(exported, OutputExistsError):
                cause = str(exported).partition(". ")[0]
                if overwrite or not dock.confirm(f"{cause}. Replace such files?"):
                    raise ValueError(f"{cause}. Choose another folder.")
                self.export(folder, overwrite=True)
                return
            self.exported, self.open_button.enabled = exported, True
            said = f"The tables and report.html are in {exported.report.parent}."
            if exported.failed:
                dock.complain(f"{said} Images that failed are left out: {len(exported.failed)}.")
            else:
                dock.say(said)

        dock.work(work, done)

    def _evaluated(self, table: pd.DataFrame) -> None:
        if not table["dice"].count():
            raise ValueError(
                "Paint every class on two or more images, or load full labels under Images > More."
            )
        known = table.dropna(subset="dice")
        shown = known.sort_values("dice")[["image", "name", "dice", "against"]].round(2)
        self.table.fill(shown.set_axis(["Image", "Class", "Dice", "Against"], axis=1))
        means = known.groupby(["against", "id", "name"])["dice"].mean()
        each = (f"{name} {dice:.2f} against {kind}" for (kind, _, name), dice in means.items())
        self.dock.say(f"Mean Dice on unseen images: {'; '.join(each)}.")

    def _export(self) -> None:
        if folder := self.dock.ask_folder("A folder for the results"):
            self.export(folder)

    def _open(self) -> None:
        if self.exported is not None:
            QDesktopServices.openUrl(QUrl.fromLocalFile(str(self.exported.report)))

    def _copy(self) -> None:
        path = self.dock.opened().path
        folder = self.exported.report.parent if self.exported else path.with_name("results")
        self.dock.copy(
            f"import napari_mixtures as nm\n\nproject = nm.Project({str(path)!r})\n"
            f"result = project.export({str(folder)!r})\n"
        )

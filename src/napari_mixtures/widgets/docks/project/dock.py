"""The Project dock."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from magicgui.widgets import ComboBox, Widget
from napari.viewer import ViewerModel
from qtpy.QtCore import QEvent, QObject, Qt, QTimer
from qtpy.QtGui import QKeySequence, QShortcut
from qtpy.QtWidgets import (
    QApplication,
    QFileDialog,
    QMessageBox,
    QTabWidget,
    QVBoxLayout,
    QWidget,
)

from ....data.progress import Progress
from ....project.api import Project
from ....project.preview import Preview, preview
from ....project.results import Run, StoredResult
from ....project.review import ReviewStatus, most_doubtful_first
from ....samples.experiment import sample_project
from ...autosave import Autosave
from ...runner import Runner
from ..base import ERROR_COLOUR, Dock, row, text_line
from .image_list import ImageList
from .images_tab import ImagesTab
from .project_lock import ProjectLock
from .review_tabs import ReportTab, ReviewTab
from .settings_tabs import CountTab, PaintTab
from .shown_image import Opened, ShownImage

ENDING = ".mixtures"
REFRESH_MS = 700
"""How often the table is read again during a run."""
WELCOME = (
    "A project keeps the images of an experiment, every stroke that you paint, and the results. "
    "There is nothing to save."
)


class ProjectDock(Dock):
    """`chosen` is an image's name, and `current` has its layers once they are read."""

    PAGE = "projects.md"

    def __init__(self, napari_viewer: ViewerModel) -> None:
        super().__init__(napari_viewer)
        self.project: Project | None = None
        self.chosen: str | None = None
        self.current: ShownImage | None = None
        self._lock: ProjectLock | None = None
        self._long = False
        """Whether the job in hand is one that a stroke must not cancel."""
        self._in_hand: tuple[Any, ...] = ()
        """The brush, as it was on the last image."""
        self._passing = ""
        """A message that the next labels make void."""

        self.autosave = Autosave(self.native)
        self.autosave.saved.connect(lambda kind: self.guarded(partial(self._saved, kind))())
        self.autosave.troubled.connect(self._warn)
        self._reader = Runner(self.docking)
        self._reader.failed.connect(self._unreadable)
        self._ticker = QTimer(self.native)
        self._ticker.setInterval(REFRESH_MS)
        self.runner.busy_changed.connect(self._idle)
        self.runner.failed.connect(self._failed)

        self.title, self.unsaved = text_line(WELCOME), text_line()
        self.unsaved.native.setStyleSheet(f"color: {ERROR_COLOUR}; font-weight: bold")
        self.sample_button = self.button(
            "Try a sample…", "Make a project of simulated nuclei, in two conditions.", self._sample
        )
        new = self.button("New…", "Start a project, best beside its images.", self._new)
        old = self.button("Open…", "Choose a project's folder.", self._open)
        self.images = ImageList()
        self._ticker.timeout.connect(self.images.rows.refresh)
        self.images.selectionModel().currentRowChanged.connect(self._row_chosen)
        self.order = ComboBox(
            choices=[("By name", False), ("By doubt", True)],
            tooltip="Doubt is how poorly the model fits an image, plus how unsure its labels are.",
        )
        self.order.changed.connect(self.guarded(self.list_images))
        steps = []
        for text, key, by in (("◀", "PgUp", -1), ("▶", "PgDown", 1)):
            steps.append(self.button(text, f"Another image ({key}).", partial(self.step, by)))
            steps[-1].min_width = steps[-1].max_width = 30
            QShortcut(QKeySequence(key), self.native).activated.connect(steps[-1].native.click)
        self.run_button = self.button(
            "Run all", "Label and measure every image. It goes on where it was stopped.", self.run
        )

        self.listing, self.painting, self.counting = ImagesTab(self), PaintTab(self), CountTab(self)
        self.review, self.report = ReviewTab(self), ReportTab(self)
        self.tabs = QTabWidget()
        self.tabs.setStyleSheet("QTabBar::tab { padding: 3px 7px; min-width: 0; }")
        pages = {"Images": self.listing, "Paint": self.painting, "Count": self.counting}
        for title, tab in (pages | {"Review": self.review, "Report": self.report}).items():
            self.tabs.addTab(_page(tab.parts), title)  # type: ignore[attr-defined]
        self._moves = row(*steps, self.order, self.run_button)
        self._header = row(new, old, self.sample_button)
        self.add(
            self.title,
            self._header,
            self.unsaved,
            self.images,
            self._moves,
            self.tabs,
            self.activity,
        )
        self.keep_room_for_progress(True)
        self._warn()
        self._offer()

        self.viewer.layers.events.removing.connect(self._before_removal)
        QApplication.instance().aboutToQuit.connect(self.autosave.finish)
        self.docking.reopened.connect(self.guarded(self._reopened))
        self._leaving = _Leaving(self.native, self.guarded(self.close_project))

    # The project

    def open_project(self, path: str | Path, create: bool = False) -> None:
        project = Project(path, create=create)
        if self.project is not None and self.project.path == project.path:
            return
        lock = ProjectLock(project.path, self.native)
        try:
            self.close_project()
        except OSError:
            lock.release()
            raise
        self.project, self._lock = project, lock
        self._offer()
        self.list_images()
        names = self.images.rows.names
        self.tabs.setCurrentIndex(1 if names else 0)
        self.say("" if names else "Add a folder of images.")
        self.step(0)

    def close_project(self) -> None:
        self.put_away()
        self.runner.cancel()
        if self._lock is not None:
            self._lock.release()
        self.project = self._lock = self.chosen = self.images.rows.recipe = None
        self.images.rows.show(None, [])
        self.order.value = False
        self.report.forget()
        self._offer()

    def opened(self) -> Project:
        if self.project is None:
            raise ValueError("Start a project with New…, or open one.")
        return self.project

    def list_images(self) -> None:
        """Fill the table, in the chosen order."""
        if (project := self.project) is None:
            return
        if self.order.value and not self._long:
            self.work(lambda _: most_doubtful_first(project.folder.entries()), self._show_order)
        elif not self.order.value:
            self.images.rows.show(project.folder, project.names)
            self.images.select(self.chosen)

    def run(self) -> None:
        """Label and measure all the images, and go to the most doubtful."""
        project = self.opened()

        def work(progress: Progress) -> list[ReviewStatus]:
            project.run(progress=progress)
            return most_doubtful_first(project.folder.entries())

        def done(statuses: list[ReviewStatus]) -> None:
            with self.order.changed.blocked():
                self.order.value = True
            self.images.rows.recipe = None
            self._show_order(statuses)
            self.tabs.setCurrentIndex(3)
            self.show_image(statuses[0].image)
            failed = sum(status.state in ("failed", "changed") for status in statuses)
            said = "The most doubtful images are first. Accept, correct or exclude each."
            self.complain(f"Failed: {failed:,}. {said}") if failed else self.say(said)

        self.work(work, done)

    def work(self, work: Callable[[Progress], Any], deliver: Callable[[Any], object]) -> None:
        """Start a job on all that has been painted so far. Later strokes do not cancel it."""
        if self._long:
            raise ValueError("Wait for the job in hand, or press Cancel.")
        self.autosave.finish()
        if self.autosave.trouble:
            raise OSError("Nothing is run while strokes are not saved.")

        def done(result: Any) -> None:
            deliver(result)
            if not self.busy:
                self.relabel()

        self.say("")
        self.start(work, done)
        self._long = True
        self._ticker.start()

    @property
    def busy(self) -> bool:
        return self.runner.busy or self._reader.busy or self.autosave.pending

    # The image on show

    def show_image(self, name: str, then: Callable[[], object] | None = None) -> None:
        project = self.opened()
        self.put_away()
        self.chosen = name
        self.images.select(name)

        def show(opened: Opened) -> None:
            with self.viewer.layers.batched_update():
                shown = ShownImage(self.viewer, opened, project.classes, self.autosave)
            self.current = shown
            self.viewer.reset_view()
            self._offer()
            if self._in_hand and "strokes" in shown.drawn and "accepted" not in shown.drawn:
                layer = shown.drawn["strokes"]
                layer.selected_label, layer.brush_size, layer.mode = self._in_hand
            self.relabel()
            if then is not None:
                then()

        self._reader.start(lambda _: Opened.of(project, name), show)

    def step(self, by: int) -> None:
        """Go so many images down the table. 0 reads the present one again."""
        if names := self.images.rows.names:
            at = names.index(self.chosen) + by if self.chosen in names else 0
            self.show_image(names[at % len(names)])
        else:
            self.chosen = None
            self._offer()

    def put_away(self) -> None:
        """Take the image off show. If its strokes cannot be saved, it stays."""
        if (shown := self.current) is not None:
            self.autosave.release()
            if (layer := shown.drawn.get("strokes")) is not None and "accepted" not in shown.drawn:
                self._in_hand = (layer.selected_label, layer.brush_size, layer.mode)
            self.current = None
            self.painting.brush.follow(None)
            shown.close()
        self._reader.cancel()
        if not self._long:
            self.runner.cancel()

    def on_show(self) -> ShownImage:
        if self.current is None or not self.current.intact:
            self.opened()
            self.step(0)
            raise ValueError("No image was on show. Add one, or try again now.")
        return self.current

    def relabel(self) -> None:
        """Bring the labels on show up to date, and then their objects, unless Live is off."""
        project, shown = self.project, self.current
        if project is None or shown is None or not shown.intact:
            return
        live = self.painting.live.value and not self._long
        look = partial(preview, project.folder, shown.entry, shown.plane(), live)

        def labelled(seen: Preview) -> None:
            if self.current is not shown or not shown.intact:
                return
            self.name_classes()
            if seen.levels:
                shown.show_labels(seen.levels, project.folder.classes(seen.ids))
            shown.show_objects(seen.stored.labels("objects") if seen.stored else None)
            if self.status.value == self._passing:
                self.say("")
            self._passing = ""
            if seen.fit is not None:
                self.painting.options.classes.enabled = not seen.fit.model.is_painted
                self.start(partial(seen.measure, shown.entry), measured)
            self._refresh()

        def measured(found: tuple[Run, StoredResult]) -> None:
            self.images.rows.recipe = found[0].recipe
            if self.current is shown and shown.intact:
                shown.show_objects(found[1].labels("objects"))
            self._refresh()

        if self._long:
            self._reader.start(look, labelled)
        else:
            self.start(look, labelled)

    def name_classes(self) -> None:
        """Show the classes' present names and colours."""
        if self.current is not None and self.current.name_classes(self.opened().classes):
            self.painting.brush.refresh()
            self.counting.follow()

    def rescaled(self) -> None:
        self.listing.keep_scale()

    # Questions

    def ask_folder(self, title: str) -> Path | None:
        start = str(self.project.path.parent) if self.project else ""
        name = QFileDialog.getExistingDirectory(self.native, title, start)
        return Path(name) if name else None

    def confirm(self, question: str) -> bool:
        buttons = QMessageBox.StandardButton
        box = QMessageBox(QMessageBox.Icon.Question, "Project", question, parent=self.native)
        box.setTextFormat(Qt.TextFormat.PlainText)
        box.setStandardButtons(buttons.Ok | buttons.Cancel)
        box.setDefaultButton(buttons.Cancel)
        return box.exec() == buttons.Ok

    def _new(self) -> None:
        if path := self.ask_path("A new project", f"Project (*{ENDING})", f"study{ENDING}"):
            self.open_project(path.with_name(path.name.removesuffix(ENDING) + ENDING), create=True)

    def _open(self) -> None:
        if folder := self.ask_folder("A project's folder"):
            self.open_project(folder)

    def _sample(self) -> None:
        if folder := self.ask_folder("Where to put the sample"):
            self.work(lambda _: sample_project(folder / "mixtures-sample").path, self.open_project)

    # Keeping up

    def _offer(self) -> None:
        project = self.project
        self.title.value = WELCOME if project is None else project.path.name
        self.sample_button.visible = project is None
        for widget in (self.images, self._moves.native, self.tabs):
            widget.setVisible(project is not None)
        for tab in (self.listing, self.painting, self.counting, self.review):
            tab.follow()

    def _refresh(self) -> None:
        self.images.rows.refresh()
        self.review.follow()
        self.counting.name_counted()

    def _show_order(self, statuses: list[ReviewStatus]) -> None:
        self.images.rows.show(self.opened().folder, [one.image for one in statuses])
        self.images.select(self.chosen)

    def _row_chosen(self, index: Any) -> None:
        if index.isValid() and (name := self.images.rows.names[index.row()]) != self.chosen:
            self.guarded(partial(self.show_image, name))()

    def _saved(self, kind: str) -> None:
        if kind != "accepted":
            self.report.table.hide()
        self.images.rows.refresh()
        self.relabel()

    def _reopened(self) -> None:
        if self.current is None:
            self.step(0)

    def _idle(self, busy: bool) -> None:
        if self._long and not busy:
            self._long = False
            self._ticker.stop()
            self.images.rows.refresh()

    def _warn(self) -> None:
        self.unsaved.value, self.unsaved.visible = (
            self.autosave.trouble,
            bool(self.autosave.trouble),
        )

    def _unreadable(self, reason: str) -> None:
        self._offer()
        self.complain(reason)
        self._passing = reason

    def _failed(self, reason: str) -> None:
        self._passing = reason

    def _before_removal(self, event: Any) -> None:
        """A viewer that closes removes its layers, and then no timer fires again."""
        if (
            self.current is not None
            and self.viewer.layers[event.index] in self.current.drawn.values()
        ):
            self.autosave.finish()


class _Leaving(QObject):
    """Calls `action` when the cross takes a dock out of its frame. napari never deletes it."""

    def __init__(self, dock: QWidget, action: Callable[[], None]) -> None:
        super().__init__(dock)
        self._action = action
        dock.installEventFilter(self)

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() == QEvent.Type.ParentChange and watched.parent() is None:
            self._action()
        return False


def _page(parts: list[Any]) -> QWidget:
    column = QVBoxLayout(page := QWidget())
    column.setContentsMargins(2, 4, 2, 2)
    column.setSpacing(4)
    for part in parts:
        column.addWidget(part.native if isinstance(part, Widget) else part)
    column.addStretch(1)
    return page

"""The Project dock: a recipe on all the images of an experiment."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from magicgui.widgets import ComboBox
from napari.viewer import ViewerModel
from qtpy.QtCore import QEvent, QObject, Qt, QTimer
from qtpy.QtGui import QKeySequence, QShortcut
from qtpy.QtWidgets import QApplication, QFileDialog, QMessageBox, QTabWidget

from ....analysis.recipe import Recipe
from ....data.progress import Progress
from ....project.api import Project
from ....project.preview import Measured, Preview, preview
from ....project.results import fitted_recipe
from ....project.review import ReviewStatus, most_doubtful_first
from ....project.starting import ENDING, Started, project_path
from ....samples.experiment import sample_project
from ....samples.markers import write_marker_images
from ...autosave import Autosave
from ...panels.recipes import RecipeButtons
from ...runner import Runner
from ..base import ERROR_COLOUR, Dock, column, row, text_line
from .image_list import ImageList
from .images_tab import ImagesTab
from .project_lock import ProjectLock
from .review_tabs import ChangedNotice, ReportTab, ReviewTab
from .shown_image import Display, OpenedImage, ShownImage
from .step_tabs import MeasureTab, SegmentTab

REFRESH_MS = 700
"""How often the table is read again during a run."""
WELCOME = (
    "A project keeps the images of an experiment, every stroke that you paint, and the results. "
    "There is nothing to save."
)


class ProjectDock(Dock):
    """Shows one image of a project at a time. All its settings are kept in the project's folder.

    Attributes
    ----------
    project : Project or None
    chosen : str or None
        The name of the image in the table's current row.
    current : ShownImage or None
        That image's layers, once they are read.
    preview : Preview or None
        Its latest labels.
    measured : Measured or None
        Its tables. It is None while they are out of date, and their panels are then grey.
    """

    PAGE = "projects.md"

    def __init__(self, napari_viewer: ViewerModel) -> None:
        super().__init__(napari_viewer)
        self.project: Project | None = None
        self.chosen: str | None = None
        self.current: ShownImage | None = None
        self.preview: Preview | None = None
        self.measured: Measured | None = None
        self._lock: ProjectLock | None = None
        self._long_job = False
        """Whether the running job is one that a stroke must not cancel."""
        self._brush: tuple[Any, ...] = ()
        """The label, size and mode of the brush on the last image."""
        self._display: Display = {}
        self._view_shape: tuple[Any, ...] = ()
        self._background: set[int] = set()
        self._transient = ""
        """A message that the next labels make void."""

        self.autosave = Autosave(self.native)
        self.autosave.saved.connect(lambda kind: self.guarded(partial(self._on_saved, kind))())
        self.autosave.troubled.connect(self._show_save_trouble)
        self._reader, self._writer = Runner(self.docking), Runner(self.docking)
        self._reader.failed.connect(self._on_read_failed)
        self._writer.failed.connect(self.complain)
        self._ticker = QTimer(self.native)
        self._ticker.setInterval(REFRESH_MS)
        self.runner.busy_changed.connect(self._on_busy_changed)
        self.runner.failed.connect(self._on_failed)

        self.title, self.unsaved = text_line(WELCOME), text_line()
        self.unsaved.native.setStyleSheet(f"color: {ERROR_COLOUR}; font-weight: bold")
        self.sample_button = self.button(
            "Try a sample…", "Make a project of simulated nuclei, in two conditions.", self._sample
        )
        self.sample_images_button = self.button(
            "Write sample images…",
            "A folder of simulated cells in two conditions, with a marker and spots.",
            self._sample_images,
        )
        new = self.button("New…", "Start a project, best beside its images.", self._new)
        old = self.button("Open…", "Choose a project's folder.", self._open)
        self.images = ImageList(Runner(self.docking))
        self._ticker.timeout.connect(self.images.rows.refresh)
        self.images.selectionModel().currentRowChanged.connect(self._on_row_chosen)
        self.order = ComboBox(
            choices=[("By name", False), ("Worst first", True)],
            tooltip="Worst first puts failed and flagged images on top, and then the doubtful.",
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

        self.recipes = RecipeButtons(self, self._recipe_job, self._use_recipe)
        self.listing, self.segmenting = ImagesTab(self), SegmentTab(self)
        self.measuring = MeasureTab(self)
        self.review, self.report = ReviewTab(self), ReportTab(self)
        self.changed_notice = ChangedNotice(self)
        self.tabs = QTabWidget()
        self.tabs.setUsesScrollButtons(False)
        self.tabs.setStyleSheet("QTabBar::tab { padding: 3px 1px; margin: 0; min-width: 0; }")
        pages: dict[str, Any] = {"Images": self.listing, "Segment": self.segmenting}
        pages |= {"Measure": self.measuring, "Review": self.review, "Report": self.report}
        for title, tab in pages.items():
            page = column(*tab.parts)
            page.layout().setContentsMargins(2, 4, 2, 2)
            page.layout().addStretch(1)
            self.tabs.addTab(page, title)
        self._moves = row(*steps, self.order, self.run_button)
        self.add(
            self.title,
            row(new, old, self.sample_button),
            self.sample_images_button,
            self.unsaved,
            self.images,
            self._moves,
            self.changed_notice.widget,
            self.tabs,
        )
        self.pin_activity()
        self._show_save_trouble()
        self._update_tabs()

        self.images.rows.loaded.connect(self.review.show_image)
        self.viewer.layers.events.inserted.connect(self._on_layer_inserted)
        self.viewer.layers.events.removing.connect(self._on_layer_removing)
        QApplication.instance().aboutToQuit.connect(self.autosave.finish)
        self.docking.reopened.connect(self.guarded(self._on_reopened))
        self._closing = _ClosingFilter(self.native, self.guarded(self.close_project))

    # The project

    def open_project(self, path: str | Path, create: bool = False, show: str | None = None) -> None:
        """Open a project, and show its first image or the one with the name `show`."""
        project = Project(path, create=create)
        if self.project is not None and self.project.path == project.path:
            return
        lock = ProjectLock(project.path, self.native)
        try:
            self.close_project()
        except OSError:
            lock.release()
            raise
        self.project, self._lock, self.chosen = project, lock, show
        self._update_tabs()
        self.list_images()
        names = self.images.rows.names
        self.tabs.setCurrentIndex(1 if names else 0)
        self.say("" if names else "Add a folder of images.")
        self.step(0)

    def open_started(self, started: Started) -> None:
        """Open a project that Apply to a folder has made."""
        self.open_project(started.project.path, show=started.name)
        self.say(f"{self.listing.added_in_words(started.added)} Press Run all.")

    def close_project(self) -> None:
        self.put_away()
        self.runner.cancel()
        if self._lock is not None:
            self._lock.release()
        self.project = self._lock = self.chosen = None
        self._display, self._background, self._view_shape = {}, set(), ()
        self.images.rows.show(None, [])
        self.order.value = False
        self.report.forget()
        self._update_tabs()

    def opened(self) -> Project:
        if self.project is None:
            raise ValueError("Start a project with New…, or open one.")
        return self.project

    def list_images(self) -> None:
        """Fill the table, in the chosen order."""
        if (project := self.project) is None:
            return
        if self.order.value and not self._long_job:
            self.work(lambda _: most_doubtful_first(project.folder.entries()), self._show_order)
        elif not self.order.value:
            self.images.rows.show(project.folder, project.names)
            self.images.select(self.chosen)

    def run(self) -> None:
        """Label and measure all the images, and go to the one that most needs a look."""
        project = self.opened()

        def work(progress: Progress) -> list[ReviewStatus]:
            project.run(progress=progress)
            return most_doubtful_first(project.folder.entries())

        def done(statuses: list[ReviewStatus]) -> None:
            with self.order.changed.blocked():
                self.order.value = True
            self.images.rows.digests = None
            self._show_order(statuses)
            self.tabs.setCurrentIndex(3)
            self.show_image(statuses[0].image)
            advice = "Accept, correct or exclude each image, or export them as they are."
            if failed := sum(status.state in ("failed", "changed") for status in statuses):
                self.complain(f"Images that have no result, and come first: {failed:,}.")
            else:
                self.say(advice)

        self.work(work, done)

    # Jobs

    @property
    def busy(self) -> bool:
        runners = (self.runner, self._reader, self._writer)
        is_saving = self.autosave.pending or self.images.rows.pending
        return is_saving or any(runner.busy for runner in runners)

    def start(self, work: Callable[[Progress], Any], deliver: Callable[[Any], object]) -> None:
        """Start a job that changes nothing in the project, and that a stroke may cancel."""
        self._prepare_job()

        def done(result: Any) -> None:
            deliver(result)
            if self.measured is None:
                self.relabel()

        super().start(work, done)

    def work(self, work: Callable[[Progress], Any], deliver: Callable[[Any], object]) -> None:
        """Start a long job, which later strokes do not cancel, and then `relabel`."""
        self._prepare_job()

        def done(result: Any) -> None:
            deliver(result)
            if not (self.runner.busy or self._reader.busy):
                self.relabel()

        self.say("")
        super().start(work, done)
        self._long_job = True
        self._ticker.start()

    def write(self, work: Callable[[], Any], deliver: Callable[[Any], object]) -> None:
        """Make a small change to the project in the background, even during a long job."""
        if self._writer.busy:
            raise ValueError("The last change is still being saved. Try again.")

        def done(result: Any) -> None:
            self.images.rows.refresh()
            deliver(result)

        self.autosave.finish()
        self._writer.start(lambda _: work(), done)

    def _prepare_job(self) -> None:
        if self._long_job:
            raise ValueError("Wait for the running job, or press Cancel.")
        self.autosave.finish()
        if self.autosave.trouble:
            raise OSError("Nothing is run while strokes are not saved.")

    # The image on show

    def show_image(self, name: str, then: Callable[[], object] | None = None) -> None:
        """Read an image in the background, show it, and `then` call something."""
        project = self.opened()
        self.put_away()
        self.chosen = name
        self.images.select(name)

        def show(opened: OpenedImage) -> None:
            with self.viewer.layers.batched_update():
                classes = project.classes
                shown = ShownImage(self.viewer, opened, classes, self.autosave, self._display)
            self.current, scan = shown, opened.scan
            if self._view_shape != (shape := (scan.data.shape, scan.spacing, scan.origin)):
                self._view_shape = shape
                self.viewer.reset_view(layers=shown.images)
            # napari takes a tenth of a second to add a layer, so it handles events in between.
            self._reader.start(lambda _: shown, show_drawings)

        def show_drawings(shown: ShownImage) -> None:
            opened = shown.opened
            for kind in opened.drawn_kinds if shown.intact else ():
                shown.layer(kind)
            self.images.rows.refresh()
            self._update_tabs()
            paintable = not (opened.changed or opened.metadata.accepted)
            if self._brush and paintable and (layer := shown.drawn.get("strokes")) is not None:
                layer.selected_label, layer.brush_size, layer.mode = self._brush
            self.relabel()
            if then is not None:
                then()

        self._reader.start(lambda _: OpenedImage.read(project, name), show)

    def step(self, by: int) -> None:
        """Go so many images down the table. 0 reads the present one again."""
        if names := self.images.rows.names:
            index = names.index(self.chosen) + by if self.chosen in names else 0
            self.show_image(names[index % len(names)])
        else:
            self.chosen = None
            self._update_tabs()

    def put_away(self) -> None:
        """Take the image off show. If its strokes cannot be saved, it stays."""
        if (shown := self.current) is not None:
            self.autosave.release()
            layer = shown.drawn.get("strokes")
            if layer is not None and layer.editable and "accepted" not in shown.drawn:
                self._brush = (layer.selected_label, layer.brush_size, layer.mode)
            self.current = self.preview = self.measured = None
            self.segmenting.brush.follow(None)
            self.measuring.clear()
            shown.close()
        for tab in (self.segmenting, self.measuring):
            tab.results.hide()
        self._reader.cancel()
        if not self._long_job:
            self.runner.cancel()

    def on_show(self) -> ShownImage:
        """The image on show, if it can be worked on. Otherwise a `ValueError` says what to do."""
        if self.current is None or not self.current.intact:
            self.opened()
            self.step(0)
            raise ValueError("No image was on show. Add one, or try again now.")
        if self.current.opened.changed:
            raise ValueError("This image's file has changed. Press Confirm first.")
        return self.current

    def relabel(self) -> None:
        """Bring the labels on show up to date, and then their tables. Without Live, read them."""
        project, shown = self.project, self.current
        if project is None or shown is None or not shown.intact or shown.opened.changed:
            return
        self.measured = None
        for tab in (self.segmenting, self.measuring):
            tab.results.setEnabled(False)
        self.measuring.later.set_state(visible=True, current=False)
        live = self.segmenting.live.value and not self._long_job
        start = self._reader.start if self._long_job else super().start

        def show_labels(found: Preview) -> None:
            if self.current is not shown or not shown.intact:
                return
            self.preview = found
            self.name_classes()
            if found.levels:
                classes = project.folder.classes(found.ids)
                shown.show_labels(found.levels, classes, self._background)
            if self.status.value == self._transient:
                self.say("")
            start(found.measure, show_tables)

        def show_tables(measured: Measured) -> None:
            if self.current is shown and shown.intact:
                self._show_measured(shown, measured)

        plane = shown.picked.plane()
        start(partial(preview, project.folder, shown.entry, plane, live, shown.held), show_labels)

    def name_classes(self) -> None:
        """Show the classes' present names and colours."""
        if self.current is not None and self.current.name_classes(self.opened().classes):
            self.segmenting.brush.refresh()
            self.measuring.name_classes()

    def paint_regions(self) -> None:
        self.on_show().pick_up("regions")

    def rescaled(self) -> None:
        self.listing.keep_scale()

    # Questions

    def ask_folder(self, title: str) -> Path | None:
        start = str(self.project.path.parent) if self.project else ""
        name = QFileDialog.getExistingDirectory(self.native, title, start)
        return Path(name) if name else None

    def confirm(self, question: str, refusal: str = "Cancel") -> bool:
        buttons = QMessageBox.StandardButton
        box = QMessageBox(QMessageBox.Icon.Question, "Project", question, parent=self.native)
        box.setTextFormat(Qt.TextFormat.PlainText)
        box.setStandardButtons(buttons.Ok | buttons.Cancel)
        box.button(buttons.Cancel).setText(refusal)
        box.setDefaultButton(buttons.Cancel)
        return box.exec() == buttons.Ok

    def _new(self) -> None:
        if path := self.ask_path("A new project", f"Project (*{ENDING})", f"study{ENDING}"):
            self.open_project(project_path(path), create=True)

    def _open(self) -> None:
        if folder := self.ask_folder("A project's folder"):
            self.open_project(folder)

    def _sample(self) -> None:
        if folder := self.ask_folder("Where to put the sample"):
            self.work(lambda _: sample_project(folder / "mixtures-sample").path, self.open_project)

    def _sample_images(self) -> None:
        if folder := self.ask_folder("Where to put the images"):
            self.work(
                lambda _: write_marker_images(folder / "mixtures-markers"),
                lambda images: self.say(f"They are in {images}. Press New…, and add that folder."),
            )

    def _recipe_job(self) -> Callable[[Progress], Recipe]:
        return partial(fitted_recipe, self.opened().folder)

    def _use_recipe(self, recipe: Recipe, code: str) -> None:
        project = self.opened()
        if self.confirm("The recipe will replace this project's settings. Its strokes stay."):
            self.work(lambda _: project.set_recipe(recipe), lambda _: self._update_tabs())

    # Keeping up

    def _update_tabs(self) -> None:
        project = self.project
        self.title.value = WELCOME if project is None else project.path.name
        self.sample_button.visible = self.sample_images_button.visible = project is None
        for widget in (self.images, self._moves.native, self.tabs):
            widget.setVisible(project is not None)
        for tab in (self.listing, self.segmenting, self.measuring, self.review):
            tab.show_image()
        self.changed_notice.show_image()

    def _show_measured(self, shown: ShownImage, measured: Measured) -> None:
        assert self.preview is not None
        self.measured, rows = measured, self.images.rows
        rows.digests = measured.recipe.digests if measured.recipe else {}
        rows.shows_doubt = self.preview.fit is not None and self.preview.fit.shared
        rows.refresh()
        if measured.recipe is not None:
            self._background = set(self.preview.ids) - set(measured.foreground)
            shown.tint(self.opened().folder.classes(self.preview.ids), self._background)
        for tab in (self.segmenting, self.measuring):
            tab.show_result(measured)
            tab.results.setEnabled(True)
        self.review.show_image()
        self.report.check_inputs(measured.recipe)

    def _show_order(self, statuses: list[ReviewStatus]) -> None:
        self.images.rows.show(self.opened().folder, [status.image for status in statuses])
        self.images.select(self.chosen)

    def _show_save_trouble(self) -> None:
        self.unsaved.value = self.autosave.trouble
        self.unsaved.visible = bool(self.autosave.trouble)

    def _on_row_chosen(self, index: Any) -> None:
        if index.isValid() and (name := self.images.rows.names[index.row()]) != self.chosen:
            self.guarded(partial(self.show_image, name))()

    def _on_saved(self, kind: str) -> None:
        if kind in ("strokes", "mask"):
            self.report.table.hide()
        if self.current is not None:
            self.current.redraw_merged()
        self.images.rows.refresh()
        self.relabel()

    def _on_reopened(self) -> None:
        if self.current is None:
            self.step(0)

    def _on_busy_changed(self, busy: bool) -> None:
        if self._long_job and not busy:
            self._long_job = False
            self._ticker.stop()
            self.images.rows.refresh()

    def _on_read_failed(self, reason: str) -> None:
        self._update_tabs()
        self.complain(reason)
        self._transient = reason

    def _on_failed(self, reason: str) -> None:
        self._transient = reason
        if self.measured is None and self.current is not None and self.current.intact:
            self.current.show_objects(None)
            self.segmenting.results.hide()
            self.measuring.clear()

    def _on_layer_inserted(self) -> None:
        if self.current is not None:
            self.current.watch_points()

    def _on_layer_removing(self) -> None:
        """A viewer that closes removes its layers, and then no timer fires again."""
        if self.current is not None and self.autosave.pending:
            self.autosave.finish()


class _ClosingFilter(QObject):
    """Calls `action` when the cross takes a dock out of its frame. napari never deletes it."""

    def __init__(self, dock: QObject, action: Callable[[], None]) -> None:
        super().__init__(dock)
        self._action = action
        dock.installEventFilter(self)

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() == QEvent.Type.ParentChange and watched.parent() is None:
            self._action()
        return False

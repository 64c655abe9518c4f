"""The Project dock's first tab: which images there are, and what is known of each."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from magicgui.widgets import ComboBox, LineEdit
from qtpy.QtWidgets import QFileDialog, QInputDialog, QMenu

from ....data.progress import Progress
from ....io import read
from ....io.naming import legible
from ....project.adding import Added
from ....reports.project import CONDITION
from ...layers.geometry import geometry_of
from ...layers.metadata import STACKS
from ...panels.picker import MEANINGS
from ...panels.scale_editor import ScaleEditor, Subject
from ..base import form, row

if TYPE_CHECKING:
    from .dock import ProjectDock

OWN_IDS = "Its numbers are the classes' own"


class ImagesTab:
    def __init__(self, dock: "ProjectDock") -> None:
        self.dock = dock
        files = dock.button("Add files…", "Images are referred to, and not copied.", self._files)
        folder = dock.button(
            "Add folder…",
            "All its images. If it holds only folders, their names become the conditions.",
            self._folder,
        )
        more = dock.button("More", "Columns, masks, full labels and missing files.", lambda: None)
        self.menu = QMenu(more.native)
        actions: dict[str, Callable[[], object]] = {
            "Take columns from a CSV…": self._columns,
            "Give all images this image's scale": self.share_scale,
            "Load strokes for this image…": partial(self._load, "strokes"),
            "Load a mask for this image…": partial(self._load, "mask"),
            "Load full labels for this image…": partial(self._load, "reference"),
            "Find missing images…": self._find,
            "Choose this image's file…": self._choose_file,
            "Remove the selected images": self.remove,
        }
        for title, action in actions.items():
            self.menu.addAction(title).triggered.connect(lambda _=0, a=action: dock.guarded(a)())
        more.native.setMenu(self.menu)
        self.condition = LineEdit(
            label="Condition",
            tooltip="For the images that are selected above, such as control or treated. The "
            "report compares conditions.",
        )
        self.condition.native.editingFinished.connect(dock.guarded(self._set_condition))
        self.axes = ComboBox(
            label="Stack of",
            choices=self._axes_choices,
            tooltip="For the selected images. Slices are smoothed together, and frames are not.",
        )
        self.axes.native.activated.connect(lambda _: dock.guarded(self._set_axes)())
        self.scale = ScaleEditor(dock, self._subject, [self.axes])
        self.parts = [row(files, folder, more), form(self.condition, self.axes), self.scale.widget]
        self.axes.visible = False

    def follow(self) -> None:
        """Show what is known of the image on show."""
        shown = self.dock.current
        self.condition.value = str(shown.entry.metadata.columns.get(CONDITION, "")) if shown else ""
        self.axes.reset_choices()
        self.axes.visible = len(self.axes.choices) > 1
        if shown is not None:
            self.axes.value = shown.scan.axes
        self.scale.refresh()

    def add(self, paths: Sequence[Path]) -> None:
        dock, project = self.dock, self.dock.opened()

        def added(found: Added) -> None:
            dock.list_images()
            if found.names and dock.current is None:
                dock.show_image(found.names[0])
            skipped = [f"{legible(path.name)} ({why})" for path, why in found.skipped.items()]
            said = f"The project has {len(project.names):,} images."
            if skipped:
                said += (
                    f" Skipped {len(skipped)}: {', '.join(skipped[:3])}{'…' * bool(skipped[3:])}"
                )
            dock.say(said)

        dock.work(lambda progress: project.add_all(paths, progress=progress), added)

    def load(self, kind: str, path: Path, class_id: int | None = None) -> None:
        """Take the shown image's strokes, mask or full labels from a file."""
        dock, project, name = self.dock, self.dock.opened(), self.dock.on_show().entry.name
        own = {"strokes": project.set_strokes, "mask": project.set_mask}
        setter = own.get(kind) or partial(project.set_reference, class_id=class_id)
        dock.autosave.finish()

        def loaded(_: object) -> None:
            dock.show_image(name)
            dock.say(f"Loaded {legible(path.name)}.")

        dock.work(lambda _: setter(name, read(path)), loaded)

    def find_missing(self, folder: Path) -> None:
        dock, project = self.dock, self.dock.opened()

        def search(progress: Progress) -> str:
            found = project.find_missing(folder, progress=progress)
            return f"Found: {len(found):,}. Still missing: {len(project.missing()):,}."

        dock.work(search, self._changed)

    def keep_scale(self) -> None:
        """Save the scale that the user has just given to the layer."""
        shown = self.dock.on_show()
        typed = geometry_of(shown.images[0], shown.axes)
        steps = [typed.known_step(axis) for axis in shown.scan.spatial_axes] if typed.unit else None
        retimed = typed.frame_interval != shown.scan.frame_interval
        interval = typed.frame_interval if retimed else shown.entry.metadata.scale.frame_interval
        self.dock.opened().set_scale(shown.entry.name, steps, typed.unit, interval)
        self._changed("The scale is saved. More can give it to all the images.")

    def share_scale(self) -> None:
        project, scan = self.dock.opened(), self.dock.on_show().scan
        if not scan.unit:
            raise ValueError("This image has no scale. Press Set… first.")

        def rescale(name: str) -> None:
            axes = [axis for axis in project.folder.entry(name).metadata.axes if axis in "zyx"]
            steps = [scan.known_step(axis) for axis in axes]
            project.set_scale(name, steps, scan.unit, scan.frame_interval)

        self._for_each(project.names, rescale, "All the images have this scale.")

    def remove(self) -> None:
        dock, project, names = self.dock, self.dock.opened(), self._selected()
        dock.put_away()
        said = f"Removed {len(names):,}. What was painted is kept in {project.path / 'removed'}."

        def removed(_: object) -> None:
            dock.list_images()
            dock.step(0)
            dock.say(said)

        dock.work(lambda _: [project.remove(name) for name in names], removed)

    def _selected(self) -> list[str]:
        if not (names := self.dock.images.selected):
            raise ValueError("Select some images in the table first.")
        return names

    def _for_each(self, names: list[str], change: Callable[[str], object], said: str) -> None:
        def work(progress: Progress) -> str:
            for done, name in enumerate(names):
                progress(done / len(names))
                change(name)
            return said

        self.dock.autosave.finish()
        self.dock.work(work, self._changed)

    def _changed(self, said: str) -> None:
        self.dock.images.rows.refresh()
        self.dock.step(0)
        self.dock.say(said)

    def _set_condition(self) -> None:
        if not self.condition.native.isModified():
            return
        self.condition.native.setModified(False)
        for name in self._selected():
            self.dock.opened().set_columns(name, {CONDITION: self.condition.value.strip()})
        self.dock.images.rows.refresh()

    def _set_axes(self) -> None:
        change = partial(self.dock.opened().set_axes, axes=self.axes.value)
        names = self._selected()
        self.axes.value = self.dock.on_show().scan.axes  # until it has been done
        self._for_each(names, change, "")

    def _axes_choices(self, _: object) -> list[tuple[str, str]]:
        if (shown := self.dock.current) is None:
            return []
        own = shown.scan.axes
        plain = shown.scan.is_colour and own == "yxc"
        return [
            (f"{', '.join(MEANINGS[a] for a in axes if a in MEANINGS).capitalize()} ({axes})", axes)
            for axes in dict.fromkeys([own, *(() if plain or len(own) < 3 else STACKS[len(own)])])
        ]

    def _subject(self) -> Subject:
        shown = self.dock.current
        if shown is None or not shown.intact:
            return None, None, []
        return shown.images[0], shown.axes, [*shown.images, *shown.drawn.values()]

    def _files(self) -> None:
        names, _ = QFileDialog.getOpenFileNames(self.dock.native, "Add images")
        if names:
            self.add([Path(name) for name in names])

    def _folder(self) -> None:
        if folder := self.dock.ask_folder("Add a folder of images"):
            self.add([folder])

    def _columns(self) -> None:
        project = self.dock.opened()
        if path := self.dock.ask_path("A table with a row for each image", "Table (*.csv *.txt)"):
            said = "{:,} images have their columns."
            self.dock.work(lambda _: said.format(len(project.read_columns(path))), self._changed)

    def _load(self, kind: str) -> None:
        dock, entry = self.dock, self.dock.on_show().entry
        dock.autosave.finish()
        if entry.drawn(kind).ids and not dock.confirm(f"Replace the {kind} of this image?"):
            return
        if (path := dock.ask_path("A file on this image's pixels", "")) is None:
            return
        choices: dict[str, int | None] = {f"{c.id}: {c.name}": c.id for c in dock.opened().classes}
        chosen, sure = OWN_IDS, True
        if kind == "reference":
            titles = [*reversed(choices), OWN_IDS]
            question = ("Full labels", "Which class does the file mark?")
            chosen, sure = QInputDialog.getItem(dock.native, *question, titles, 0, False)
        if sure:
            self.load(kind, path, choices.get(chosen))

    def _find(self) -> None:
        if folder := self.dock.ask_folder("A folder that holds the missing images somewhere"):
            self.find_missing(folder)

    def _choose_file(self) -> None:
        name = self._selected()[0]
        if path := self.dock.ask_path(f"The file of {name}", ""):
            self._for_each([name], partial(self.dock.opened().relocate, path=path), "")

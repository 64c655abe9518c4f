"""The Project dock's first tab: which images there are, and what is known of each."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from magicgui.widgets import ComboBox, LineEdit
from qtpy.QtWidgets import QFileDialog, QInputDialog, QMenu

from ....data.progress import Progress
from ....data.scan import GUESSED_AXES
from ....io import read
from ....io.naming import printable_name
from ....io.outlines import is_outline_file
from ....io.outlines.reader import read_outlines
from ....measurement.wording import counted
from ....project.adding import Added
from ....reports.replicates import CONDITION
from ...layers.geometry import geometry_of
from ...layers.metadata import STACKS
from ...panels.picker import MEANINGS
from ...panels.scale_editor import ScaleEditor, Subject
from ..base import column, form, row, text_line

if TYPE_CHECKING:
    from .dock import ProjectDock

CLASS_IDS = "Its numbers are the classes' own"


class ImagesTab:
    """Adds and removes images, and sets their condition, axes and scale. Add its `parts`."""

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
            "Take objects from a folder of masks…": self._objects_from_folder,
            "Find missing images…": self.ask_to_find_missing,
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
        self.guessed = text_line("The file does not say what its planes are. Check Stack of.")
        self.parts = [row(files, folder, more), form(self.condition, self.axes), self.guessed]
        self.beside = text_line()
        measure = dock.button(
            "Use as objects",
            "Measure the numbered objects in such files, as from Cellpose, in every image.",
            partial(self.import_objects, None),
        )
        self.beside_button = dock.button(
            "Use as full labels…",
            "Judge the model by such files, for every image that has one. They are not fitted to.",
            self._use_labels_beside,
        )
        self._offer = column(self.beside, row(measure, self.beside_button))
        self.parts += [self.scale.widget, self._offer]
        self.axes.visible = False

    def show_image(self) -> None:
        """Show what is known of the image on show."""
        shown = self.dock.current
        self.condition.value = (
            str(shown.opened.metadata.columns.get(CONDITION, "")) if shown else ""
        )
        self.axes.reset_choices()
        self.axes.visible = len(self.axes.choices) > 1
        is_guessed = shown is not None and GUESSED_AXES in shown.scan.metadata
        self.guessed.visible = is_guessed and len(self.axes.choices) > 1
        if shown is not None:
            self.axes.value = shown.scan.axes
        self.scale.refresh()
        files = shown.opened.label_files if shown else []
        self._offer.setVisible(bool(files))
        self.beside.value = f"Labels lie beside this image: {', '.join(map(_name_of, files))}."

    def add(self, paths: Sequence[Path]) -> None:
        dock, project = self.dock, self.dock.opened()

        def added(found: Added) -> None:
            dock.list_images()
            if found.names and dock.current is None:
                dock.show_image(found.names[0])
            dock.say(self.added_in_words(found))

        dock.work(lambda progress: project.add_all(paths, progress=progress), added)

    def added_in_words(self, added: Added) -> str:
        """How many images the project has, and how many files were skipped."""
        said = f"The project has {counted(len(self.dock.opened().names), 'image')}."
        return said + _in_words(added.skipped)

    def load(self, kind: str, path: Path, class_id: int | None = None) -> None:
        """Take the shown image's strokes, mask or full labels from a file."""
        dock, project, name = self.dock, self.dock.opened(), self.dock.on_show().entry.name
        setters = {"strokes": project.set_strokes, "mask": project.set_mask}
        setter = setters.get(kind) or partial(project.set_reference, class_id=class_id)
        dock.autosave.finish()

        def loaded(_: object) -> None:
            dock.show_image(name)
            dock.say(f"Loaded {_name_of(path)}.")

        def load(_: Progress) -> None:
            if not is_outline_file(path):
                setter(name, read(path))
                return
            names = {tissue.id: tissue.name for tissue in project.classes}
            outlines = read_outlines(path, project.scan(name), names=names)
            if kind == "mask" or class_id is not None:
                setter(name, outlines.mask if kind == "mask" else outlines.labels)
                return
            setter(name, outlines.strokes)
            for tissue in outlines.stroke_classes:
                if tissue.id not in names:
                    project.set_class(tissue.id, tissue.name)

        dock.work(load, loaded)

    def import_objects(self, folder: Path | None) -> None:
        """Take another program's objects from a folder, or with None from beside the images."""
        project = self.dock.opened()

        def work(progress: Progress) -> str:
            added = project.import_objects(folder, progress=progress)
            said = f"Took the objects of {counted(len(added.names), 'image')}."
            return said + _in_words(added.skipped)

        self.dock.work(work, self._changed)

    def find_missing(self, folder: Path) -> None:
        dock, project = self.dock, self.dock.opened()

        def search(progress: Progress) -> str:
            found = project.find_missing(folder, progress=progress)
            return f"Found: {len(found):,}. Still missing: {len(project.missing()):,}."

        dock.work(search, self._changed)

    def keep_scale(self) -> None:
        """Save the scale that the user has just given to the layer."""
        shown = self.dock.on_show()
        typed = geometry_of(shown.images[0], shown.picked.axes)
        steps = [typed.known_step(axis) for axis in shown.scan.spatial_axes] if typed.unit else None
        retimed = typed.frame_interval != shown.scan.frame_interval
        interval = typed.frame_interval if retimed else shown.opened.metadata.scale.frame_interval
        save = partial(self.dock.opened().set_scale, shown.entry.name, steps, typed.unit, interval)
        said = "The scale is saved. More can give it to all the images."
        self.dock.write(save, lambda _: self._changed(said))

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
        project, names = self.dock.opened(), self._selected()
        cells = {CONDITION: self.condition.value.strip()}

        def save() -> None:
            for name in names:
                project.set_columns(name, cells)

        self.dock.write(save, lambda _: None)

    def _set_axes(self) -> None:
        change = partial(self.dock.opened().set_axes, axes=self.axes.value)
        names, stated = self._selected(), self.dock.on_show().scan.axes
        is_new, self.axes.value = self.axes.value != stated, stated  # until it has been done
        listed = self.dock.opened().folder.readable()
        alike = [entry.name for entry, metadata in listed.items() if metadata.axes == stated]
        question = f"{len(alike):,} images have the axes {stated}. Change them all?"
        if is_new and len(names) == 1 < len(alike) and self.dock.confirm(question, "Only this"):
            names = alike
        self._for_each(names, change, "")

    def _axes_choices(self, _: object) -> list[tuple[str, str]]:
        if (shown := self.dock.current) is None:
            return []
        stated = shown.scan.axes
        plain = len(stated) < 3 or (shown.scan.is_colour and stated == "yxc")
        return [
            (f"{', '.join(MEANINGS[a] for a in axes if a in MEANINGS).capitalize()} ({axes})", axes)
            for axes in dict.fromkeys([stated, *(() if plain else STACKS[len(stated)])])
        ]

    def _subject(self) -> Subject:
        shown = self.dock.current
        if shown is None or not shown.intact:
            return None, None, []
        return shown.images[0], shown.picked.axes, [*shown.images, *shown.drawn.values()]

    def _files(self) -> None:
        names, _ = QFileDialog.getOpenFileNames(self.dock.native, "Add images")
        if names:
            self.add([Path(name) for name in names])

    def _folder(self) -> None:
        if folder := self.dock.ask_folder("Add a folder of images"):
            self.add([folder])

    def _objects_from_folder(self) -> None:
        if folder := self.dock.ask_folder("A folder of masks that are named as the images"):
            self.import_objects(folder)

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
        class_id, is_sure = self._ask_class() if kind == "reference" else (None, True)
        if is_sure:
            self.load(kind, path, class_id)

    def _ask_class(self) -> tuple[int | None, bool]:
        """The class that a file of full labels marks, and whether the user has answered."""
        ids = {f"{tissue.id}: {tissue.name}": tissue.id for tissue in self.dock.opened().classes}
        question = ("Full labels", "Which class does the file mark?", [*reversed(ids), CLASS_IDS])
        chosen, is_sure = QInputDialog.getItem(self.dock.native, *question, 0, False)
        return ids.get(chosen), is_sure

    def _use_labels_beside(self) -> None:
        project = self.dock.opened()
        class_id, is_sure = self._ask_class()
        if is_sure:
            use = partial(project.use_labels_beside, class_id)
            said = "Images that were given full labels: {:,}. Press How good is it? under Report."
            self.dock.work(lambda progress: said.format(len(use(progress=progress))), self._changed)

    def ask_to_find_missing(self) -> None:
        if folder := self.dock.ask_folder("A folder that holds the missing images somewhere"):
            self.find_missing(folder)

    def _choose_file(self) -> None:
        name = self._selected()[0]
        if path := self.dock.ask_path(f"The file of {name}", ""):
            self._for_each([name], partial(self.dock.opened().relocate, path=path), "")


def _in_words(skipped: Mapping[Path, str]) -> str:
    """The number of skipped files and the first one's reason, to follow a sentence."""
    for path, why in skipped.items():
        such_as = ", such as" if len(skipped) > 1 else ":"
        return f" Skipped {len(skipped):,}{such_as} {_name_of(path)} ({why})."
    return ""


def _name_of(path: Path) -> str:
    return printable_name(path.name)
